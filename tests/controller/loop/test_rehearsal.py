import pytest

from controller.logs.record import STAGES
from hil import packets
from hil.bridge import Bridge
from hil.rehearsal import LEAD_US, RehearsingPort
from hil.simulated.boards import simulated_rig
from hil.simulated.virtual_port import VirtualPort
from plant_sim.messages import Poll
from plant_sim.profile_file import load_profile
from testbed.harness import Rigged, changed

BENCH = load_profile("bench")


def test_a_rehearsal_changes_nothing():
    plain, rehearsed = (Rigged(BENCH, "emulator", "pid", explore=0.5) for _ in range(2))
    plain.run(200)
    for _ in range(200):
        rehearsed.run(1).controller.rehearse()
    kept = [name for name in plain.rows().dtype.names if name not in STAGES]
    assert rehearsed.stats.summary()["armed_steps"] > 100
    assert list(map(repr, rehearsed.rows()[kept])) == list(map(repr, plain.rows()[kept]))


@pytest.mark.parametrize(("baud", "wakes"), [(115_200, 1), (12_000_000, 0)])
def test_the_bridge_wakes_the_daemon_once_just_before_a_slow_reading(baud, wakes):
    profile, woken_us = changed(BENCH, serial={"baud": baud}), []
    port = VirtualPort(simulated_rig("emulator", profile))
    bridge = Bridge(profile, RehearsingPort(port, profile, lambda: woken_us.append(port.now_us())))
    bridge.connect()
    woken_us.clear()
    began_us = port.now_us()
    assert bridge.sample(Poll(1, 0), 0).seq == 0
    assert port.now_us() - began_us == pytest.approx(
        1e6 * packets.wire_time_s(baud, packets.Poll, packets.Reading), abs=3
    )
    assert [port.now_us() - at for at in woken_us] == pytest.approx([LEAD_US] * wakes, abs=3)
