"""What a process asks of Linux in order to keep time. Any system can import this."""

import ctypes
import gc
import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from plant_sim.errors import UprightError

DAEMON_PRIORITY = 80
# Above the daemon, so that an action goes out ahead of the daemon's bookkeeping.
PLANT_SIDE_PRIORITY = 81

# Linux keeps wake-ups within the microseconds written here, for as long as it is open.
LATENCY_REQUEST = Path("/dev/cpu_dma_latency")

_MCL_CURRENT_FUTURE_ONFAULT = 7
_PR_SET_TIMERSLACK = 29


def now_us() -> int:
    return time.monotonic_ns() // 1000


def check_core(cpu: int | None) -> None:
    """Refuse a core that this process cannot move to.

    Only trying tells: an isolated core is outside the inherited affinity, and yet usable.
    """
    if cpu is None:
        return
    inherited = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, range(os.sysconf("SC_NPROCESSORS_CONF")))
        usable = os.sched_getaffinity(0)
    finally:
        os.sched_setaffinity(0, inherited)
    if cpu not in usable:
        raise UprightError(f"no core {cpu}; choose from {sorted(usable)}")


def lock_memory() -> bool:
    """Lock this process's present and future pages, if no limit applies to that."""
    import resource

    # Under a finite limit, locking future pages would turn some later allocation into a crash.
    # Under a limit of zero the call succeeds only with CAP_IPC_LOCK, which lifts every limit.
    soft, hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    resource.setrlimit(
        resource.RLIMIT_MEMLOCK, (hard if hard == resource.RLIM_INFINITY else 0, hard)
    )
    locked = not _libc().mlockall(_MCL_CURRENT_FUTURE_ONFAULT)
    if not locked:
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (soft, hard))
    return locked


def can_lock_memory() -> bool:
    locked = lock_memory()
    _libc().munlockall()
    return locked


def go_realtime(priority: int, cpu: int | None = None) -> list[str]:
    """Take SCHED_FIFO and lock memory where permitted; return what was not.

    Threads started later inherit the scheduling, so call this before the first socket that is on
    the control path. Every real-time process shares one core, by default the last: a wake-up on
    the same core costs less than one across cores.
    """
    check_core(cpu)
    gc.collect()
    gc.freeze()
    gc.disable()
    _libc().prctl(_PR_SET_TIMERSLACK, ctypes.c_ulong(1))
    missing = []
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))
        cpu = max(os.sched_getaffinity(0)) if cpu is None else cpu
    except PermissionError:
        missing.append("real-time priority")
    if cpu is not None:
        os.sched_setaffinity(0, {cpu})
    if not lock_memory():
        missing.append("locked memory")
    return missing


@contextmanager
def cores_awake() -> Iterator[None]:
    """Where permitted, no idle core sleeps meanwhile. Waking one can take milliseconds."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(LATENCY_REQUEST.open("r+b", buffering=0)).write(bytes(4))
        yield


def share_core(pids: list[int], cpu: int | None = None) -> None:
    """Move every thread of these processes to one core, by default the one this thread is on.

    In lockstep they only ever take turns, and waking another core would double the cost of each.
    """
    cores = {_libc().sched_getcpu() if cpu is None else cpu}
    for pid in pids:
        with suppress(OSError):  # It has just ended.
            for thread in Path(f"/proc/{pid}/task").iterdir():
                os.sched_setaffinity(int(thread.name), cores)


def keep_plant_time(cpu: int | None) -> None:
    """Real-time settings for a process on the plant's side of the daemon."""
    if missing := go_realtime(PLANT_SIDE_PRIORITY, cpu):
        logging.getLogger("upright").warning(privilege_notice(missing))


def privilege_notice(missing: list[str]) -> str:
    return f"running without {' or '.join(missing)}; `upright doctor` has the remedy"


def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
