from types import SimpleNamespace

import pytest

from controller.daemon.daemon import Daemon
from controller.daemon.settings import Settings
from controller.safety.states import Mode
from testbed.harness import Rigged
from testbed.rigs import BENCH, inflict


@pytest.mark.parametrize("operated", [True, False])
def test_homing_and_lifting_do_not_use_up_a_run_that_is_there_to_drive(operated):
    rig = Rigged(BENCH, "emulator", real=True, hanging=True)
    machine, orders = rig.machine, ["arm", "home"] * operated

    def serve():
        if orders and machine.mode is Mode.DISARMED and machine.age > 2:
            inflict(rig, "lift", orders[-1] == "arm")
            assert rig.command(orders.pop()) == ""
        return ""

    daemon = Daemon.__new__(Daemon)
    vars(daemon).update(
        _settings=Settings(link="external", lockstep=True, seconds=1.0),
        _profile=BENCH,
        _controller=rig.controller,
        _cycle=rig.cycle,
        _stop=SimpleNamespace(raised=False),
        _first_obstacle="",
        _first_tick=0,
        _serve=serve,
        _wait_until=lambda condition: True,
    )
    assert daemon._loop(must_drive=True) == daemon._cut_short() == ""
    assert rig.armed == operated
    assert (machine.age if operated else rig.controller.record.tick) == 49
