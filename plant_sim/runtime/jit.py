"""Compiled kernels with fixed signatures and a cache that cannot go stale."""

import functools
import hashlib
import logging
import os
import re
import shutil
import time
import typing
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from numba import types
from numba.core import event
from numpy.typing import NDArray

Vector = Annotated[NDArray[np.float64], types.float64[::1]]
Matrix = Annotated[NDArray[np.float64], types.float64[:, ::1]]
State = tuple[float, float, float, float]
"""A plant's state, in the order of its profile's channels."""

F = TypeVar("F", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_CACHE = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("upright"))
_PACKAGES = "controller", "hil", "plant_sim"
KEPT_VERSIONS, KEPT_S = 3, 3600.0
_SCALARS = {
    float: types.float64,
    int: types.int64,
    bool: types.boolean,
    np.random.Generator: types.NumPyRandomGeneratorType("NumPyRandomGeneratorType"),
}
# fastmath would make isfinite(nan) true. With numpy's error model a division by zero gives a
# non-finite value, which the guard handles, where Python's would raise inside the loop.
_OPTIONS = {"fastmath": False, "error_model": "numpy"}

warnings.filterwarnings("ignore", category=numba.NumbaExperimentalFeatureWarning)


def kernel(function: F) -> F:
    """Compile `function` now, for exactly its annotated argument types, and cache it on disk.

    Arguments may be float, int, bool, `Vector`, `Matrix`, a numpy Generator, a Callable (another
    kernel), tuples and NamedTuples of these, or `Annotated[anything, numba_type]`.
    """
    hints = typing.get_type_hints(function, include_extras=True)
    signature = tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")
    folder = _cache_folder(Path(function.__code__.co_filename))
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        with event.install_listener("numba:compile", _ANNOUNCER):
            compiled = numba.njit([signature], cache=bool(folder), **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = users_folder
    if folder and compiled.stats.cache_misses:
        _seal(folder)
    return cast(F, compiled)


def inner(function: F) -> F:
    """A helper that only kernels call. It is compiled into them and cached with them."""
    return cast(F, numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function))


@functools.cache
def direct(compiled: F) -> F:
    """A kernel's entry point without numba's type dispatch, for calls made every tick.

    Numbers and tuple lengths are still checked; arrays must already be contiguous float64.
    """
    dispatcher: Any = compiled
    return cast(F, dispatcher.get_overload(dispatcher.signatures[0]))


@inner
def clip(value: float, limit: float) -> float:
    """Clamp to ±limit. Unlike min and max, this lets NaN through for the guard to see."""
    if value > limit:
        return limit
    return -limit if value < -limit else value


def _numba_type(hint: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return arguments[1]
    if origin is tuple:
        return types.BaseTuple.from_types([_numba_type(item) for item in arguments])
    if origin is Callable:
        return types.FunctionType(_numba_type(arguments[1])(*map(_numba_type, arguments[0])))
    if hint in _SCALARS:
        return _SCALARS[hint]
    fields = typing.get_type_hints(hint, include_extras=True).values()
    return types.BaseTuple.from_types([_numba_type(field) for field in fields], hint)


@functools.cache
def _version_folder() -> Path:
    """A folder named after all of the packages' source.

    numba's own check sees only the kernel's file, and so misses a changed callee or constant.
    """
    digest = hashlib.sha256()
    for path in sorted(path for name in _PACKAGES for path in (_ROOT / name).rglob("*.py")):
        if path.is_file():  # An editor's lock may be a dangling link.
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    folder = _CACHE / f"kernels-{digest.hexdigest()[:16]}"
    with suppress(OSError):
        new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        if new:
            _delete_old_versions()
    return folder


def _delete_old_versions() -> None:
    """Keep those used last, for other installations, and any that a process may be filling."""
    # The cache also holds the firmware's builds, and NUMBA_CACHE_DIR may hold anything.
    ours = [
        (path.stat().st_mtime, path)
        for path in _CACHE.iterdir()
        if re.fullmatch(r"\w+-[0-9a-f]{16}", path.name) and any(path.rglob("*.nbi"))
    ]
    for used_s, path in sorted(ours)[:-KEPT_VERSIONS]:
        if used_s < time.time() - KEPT_S:
            shutil.rmtree(path, ignore_errors=True)


@functools.cache
def _cache_folder(source: Path) -> Path | None:
    """Where the kernels of `source` go, cleared of damaged files; None if it cannot be written."""
    folder = _version_folder() / source.stem
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, _ in _unsealed(folder):
            path.unlink(missing_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def _seal(folder: Path) -> None:
    """End each new file with its checksum, which numba's unpickling never reaches.

    numba checks nothing itself, and would run damaged machine code.
    """
    with suppress(OSError):
        for path, data in _unsealed(folder):
            scratch = path.with_suffix(f".{os.getpid()}")
            scratch.write_bytes(data + _checksum(data))
            scratch.replace(path)


def _unsealed(folder: Path) -> Iterator[tuple[Path, bytes]]:
    for path in list(folder.glob("*/*.nb[ic]")):
        with suppress(FileNotFoundError):  # Another process may be at the same work.
            data = path.read_bytes()
            if data[-4:] != _checksum(data[:-4]):
                yield path, data


def _checksum(data: bytes) -> bytes:
    # Not from zero, or a few zeroed bytes would pass.
    return zlib.crc32(data, 1).to_bytes(4)


class _Announcer(event.Listener):
    """Says once why a first run is slow."""

    said = False

    def on_start(self, _: object) -> None:
        if not self.said:
            self.said = True
            logging.getLogger("upright").info("compiling kernels; later runs start at once")

    def on_end(self, _: object) -> None:
        pass


_ANNOUNCER = _Announcer()
