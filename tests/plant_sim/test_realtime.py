import os
import subprocess
import sys
from pathlib import Path

import pytest

from plant_sim.errors import UprightError
from plant_sim.runtime.realtime import check_core, cores_awake
from testbed.harness import environment


def python(code):
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_core_outside_the_inherited_affinity_is_usable():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        check_core(max(cores))
        assert os.sched_getaffinity(0) == {min(cores)}
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.parametrize("cpu", [-1, 9999, 10**30])
def test_a_core_that_does_not_exist_is_refused(cpu):
    with pytest.raises(UprightError, match=f"no core {cpu}; choose from"):
        check_core(cpu)


def test_importing_needs_nothing_of_linux():
    code = """
import ctypes, sys
sys.modules["resource"] = ctypes.CDLL = None
from plant_sim.runtime.realtime import now_us
print(now_us())
"""
    assert int(python(code)[0]) > 0


def test_cores_are_kept_awake_only_meanwhile_and_only_where_permitted(tmp_path, monkeypatch):
    monkeypatch.setattr("plant_sim.runtime.realtime.LATENCY_REQUEST", request := tmp_path / "qos")
    with cores_awake():
        assert not request.exists()
    request.touch()
    with cores_awake():
        assert request.read_bytes() == bytes(4)
        held = len(list(Path("/proc/self/fd").iterdir()))
    assert len(list(Path("/proc/self/fd").iterdir())) == held - 1
