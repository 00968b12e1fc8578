"""Load, repetition and tables."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from testbed.harness import COMMAND, ROOT, environment

BUSY_PROCESSES = 4


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder for files and sockets, so that no benchmark meets a daemon or a rig in use."""
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        for name in ("UPRIGHT_RUNTIME_DIR", "UPRIGHT_STOP_GROUP", "XDG_STATE_HOME"):
            os.environ[name] = folder
        yield Path(folder)


@contextmanager
def busy() -> Iterator[None]:
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100_000))"
    processes = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(BUSY_PROCESSES)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def output(command: list[Any], **options: Any) -> str:
    options = {"env": environment(), "cwd": ROOT} | options
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def upright(*words: Any, **options: Any) -> dict[str, Any]:
    return json.loads(output([*COMMAND, *words, "--json"], **options))


def peer(module: str, *words: Any) -> dict[str, Any]:
    """What a module in `benchmarks.peers` measures, in a process of its own."""
    return json.loads(output([sys.executable, "-m", f"benchmarks.peers.{module}", *words]))


def cyclictest(seconds: float, priority: int) -> list[Any]:
    return ["cyclictest", "-m", "-v", "-p", priority, "-i", 20_000, "-l", round(seconds * 50)]


def cyclictest_us(text: str) -> list[int]:
    cells = (line.split(":") for line in text.splitlines())
    return [int(row[2]) for row in cells if len(row) == 3 and row[0].strip().isdigit()]


def wall_s(job: Callable[..., object], *arguments: object) -> float:
    started_s = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - started_s


def interleave(repeats: int, **runs: Callable[[], Any]) -> dict[str, list[Any]]:
    """Each run in turn, `repeats` times over, so that a noisy minute falls on all of them."""
    results: dict[str, list[Any]] = {name: [] for name in runs}
    for _ in range(repeats):
        for name, run in runs.items():
            results[name].append(run())
    return results


def compare(what: str, ours: list[float], theirs: list[float], unit: str) -> None:
    """One table row. The ratio is the median of each repeat's own."""
    ratio = statistics.median(a / b for a, b in zip(ours, theirs, strict=True))
    figures = (f"{statistics.median(values):,.4g} {unit}" for values in (ours, theirs))
    row(what, *figures, _fraction(ratio))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def _fraction(ratio: float) -> str:
    return f"1/{1 / ratio:,.{1 if ratio > 0.1 else 0}f}" if 0 < ratio <= 0.5 else f"{ratio:.2f}×"
