"""The entry point. Each module in `commands` is one command, and each package there a group."""

import gc
import logging
import os
import pkgutil
import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from controller.cli import commands
from plant_sim.errors import UprightError

if TYPE_CHECKING:
    import typer

_EXTRAS = {
    "gymnasium": "gym",
    "mcap": "mcap",
    "prometheus_client": "prometheus",
    "distributed": "dask",
}
# These run the real-time loop, or talk to it.
_LINUX_COMMANDS = frozenset(
    {"agent", "bridge", "calibrate", "commission", "ctl", "demo", "doctor"}
    | {"emulate", "excite", "learner", "monitor", "plant", "record", "run"}
)
# For --help. A command that is not named here comes last.
_JOBS = {
    "Set up a rig": ("demo", "doctor", "firmware", "commission", "calibrate", "excite", "identify"),
    "Run and watch it": ("run", "ctl", "monitor", "agent", "keys"),
    "Learn a policy": ("train", "evaluate", "predict", "reproduce"),
    "Work with logs": ("report", "replay", "inspect", "import", "export"),
    "Start one part of a run alone": ("plant", "emulate", "bridge", "record", "learner"),
}


def build(package: ModuleType, words: list[str]) -> "typer.Typer":
    """The commands in `package`. If `words` names one, the others are not even imported."""
    import typer

    app = typer.Typer(
        cls=_by_job() if package is commands else None,
        help=package.__doc__,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        callback=lambda: None,
    )
    found = {
        module.name.strip("_").replace("_", "-"): module
        for module in pkgutil.iter_modules(package.__path__)
    }
    for name in [words[0]] if words and words[0] in found else found:
        module = import_module(f"{package.__name__}.{found[name].name}")
        if found[name].ispkg:
            app.add_typer(build(module, words[1:]), name=name)
        else:
            app.command(name, context_settings=getattr(module, "CONTEXT", {}))(module.command)
    return app


def _by_job() -> type["typer.core.TyperGroup"]:
    from typer.core import TyperGroup

    class ByJob(TyperGroup):
        def format_commands(self, ctx: Any, formatter: Any) -> None:
            left = dict(self.commands)
            width = max(map(len, left))
            for job, names in (_JOBS | {"Others": tuple(left)}).items():
                # The first sentence, whole: click would cut it to the line.
                rows = [
                    (name.ljust(width), left.pop(name).get_short_help_str(limit=200))
                    for name in names
                    if name in left
                ]
                if rows:
                    with formatter.section(job):
                        formatter.write_dl(rows)

    return ByJob


def run(words: list[str]) -> int:
    """Run one command line and return its exit code. An expected error is one line."""
    try:
        if _needs_linux(words) and not _on_linux():
            raise UprightError(f"`upright {words[0]}` needs Linux; run it on a Linux machine")
        if words[:2] == ["ctl", "stop"] and "--help" not in words:
            return _stop(words[2:])
        return _dispatch(words)
    except KeyboardInterrupt:
        return 130
    except UprightError as error:
        problem = str(error)
    except OSError as error:
        problem = ": ".join(map(str, filter(None, [error.filename, error.strerror]))) or str(error)
    except UnicodeEncodeError as error:
        around = error.object[max(0, error.start - 40) : error.end + 20]
        problem = f"the name in {around!a} is not valid {error.encoding}; use another name"
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get(str(error.name).partition(".")[0])
        if extra is None:
            raise
        problem = f"this needs {error.name}; install upright with its [{extra}] extra"
    return _complain(problem)


def _dispatch(words: list[str]) -> int:
    import typer

    try:
        return build(commands, words)(words or ["--help"], "upright", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _complain(f"{error.format_message()} See --help.", 2)


def _stop(options: list[str]) -> int:
    """The emergency stop, without typer, which would double the time to braking.

    A mistyped option is complained of only after the stop.
    """
    from argparse import ArgumentParser
    from pathlib import Path

    from controller.cli.stop import stop

    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for name, kind in (("--runtime-dir", Path), ("--connect", str), ("--keys", Path)):
        parser.add_argument(name, type=kind, nargs="?")
    given, rest = parser.parse_known_args(options)
    stop(given.runtime_dir, given.connect, given.keys, "--json" in rest)
    unknown = [word for word in rest if word.startswith("-") and word not in ("--json", "--")]
    return _complain(f"No such option: {unknown[0]}. See --help.", 2) if unknown else 0


def _needs_linux(words: list[str]) -> bool:
    names = {word.partition("=")[0] for word in words}
    if not words or "--help" in names:
        return False
    return words[0] in _LINUX_COMMANDS or (
        words[0] == "replay" and bool(names & {"--live", "--telemetry"})
    )


def _on_linux() -> bool:
    try:
        import_module("fcntl")
    except ImportError:
        return False
    return sys.platform == "linux" and hasattr(os, "sched_setscheduler")


def _complain(problem: str, code: int = 1) -> int:
    print("upright:", *problem.split(), file=sys.stderr)
    return code


def _open_streams() -> None:
    """A closed standard stream becomes the null device, or a rig's port could take its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
        if mode == "w":
            getattr(sys, name).reconfigure(errors="backslashreplace")


def main() -> None:
    _open_streams()
    # The matrices here are tiny: BLAS threads would only spin beside the loop.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="upright: %(message)s")
    logging.getLogger("upright").setLevel(logging.INFO)
    code = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError as error:
        # Python flushes once more as it exits, and would report the same failure at length.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = code or _complain(f"cannot print the result: {error.strerror}")
    gc.freeze()  # Collecting all of numba's objects at exit would take a quarter of a second.
    sys.exit(code)
