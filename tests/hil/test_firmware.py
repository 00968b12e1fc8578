"""The compiled sketch under simavr, in the whole loop and on a real pty."""

import math
import re
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from controller.safety.states import Fault, Mode
from hil.firmware.chip import Chip
from hil.firmware.pinouts import edge_rate
from hil.packets import Decoder, Poll, encode
from hil.port import SerialPort
from hil.rig import Rig
from hil.simulated.boards import simulated_rig
from hil.simulated.faults import KINDS
from hil.simulated.terminal import Terminal
from plant_sim.errors import UprightError
from testbed.harness import ROOT, Rigged, changed
from testbed.rigs import BENCH, brake_delay_us, need_firmware
from testbed.sketches import RIGS, connect


@pytest.fixture(autouse=True)
def _tools():
    need_firmware()


@pytest.mark.parametrize(
    "plant, faults",
    [(BENCH, ["wrap"]), (changed(BENCH, period_s=0.01), ["drift"]), ("cartpole", ["boot"])],
)
def test_the_firmware_balances_without_losing_a_count(plant, faults):
    rig = Rigged(plant, "firmware", explore=1, faults=faults).run(300)
    assert rig.armed and (rig.stats.missed, rig.stats.trips) == (0, 0)
    assert 0.004 < rig.controller.sample.latency_s < 0.005
    assert abs(rig.rows()["dt"][5:] / rig.profile.period_s - 1).max() < 0.03
    rig.command("disarm")
    (x, theta), true = (
        rig.run(round(2 / rig.profile.period_s)).controller.sample.values,
        rig.world.state,
    )
    sensors = rig.profile.sensors
    assert abs(x - true[0]) <= sensors.cart_m_per_count / 2
    assert abs(math.remainder(theta - true[2], math.tau)) <= sensors.pole_rad_per_count / 2


@pytest.mark.parametrize("name, rate", [("firmware", 25_000), ("firmware as5600", 12_000)])
def test_a_sketch_counts_as_many_edges_as_it_claims_while_it_talks(name, rate):
    assert connect(name).rates() == (rate, 0) == (edge_rate(RIGS[name]), 0)
    chip, sent, each = Chip(RIGS[name]), b"", rate // 100
    chip.boot(0, 0)
    for turn in range(1, 21):
        chip.receive(encode(Poll(turn)))
        sent += chip.run(160_000, each * turn, (1 - each) * turn)
    chip.receive(encode(Poll(0)))
    samples = Decoder().packets(sent + chip.run(160_000, 20 * each, 20 - 20 * each))
    assert len(samples) == 21 and samples[-1].cart == 20 * each and not samples[-1].fault
    assert name == "firmware as5600" or samples[-1].pole == 20 - 20 * each


def test_the_firmware_brakes_within_three_periods_of_its_last_command():
    assert all(59_500 <= brake_delay_us("firmware", False, seed) <= 60_000 for seed in range(3))


def test_the_chips_watchdog_cuts_the_motor_of_a_hung_firmware():
    assert brake_delay_us("firmware", True, 0) <= 16_100
    rig = Rigged(BENCH, "firmware", faults=["hang@1"], real=True).run(2)
    rig.command("arm")
    assert rig.run(45).armed and rig.run(50).machine.fault is Fault.TIMEOUT
    assert rig.machine.mode is Mode.FAULT and rig.controller.sample and rig.plant.motor is None


def test_the_firmware_answers_on_a_real_pty(tmp_path):
    stop, ready = SimpleNamespace(raised=False), threading.Event()
    terminal = Terminal(simulated_rig("firmware", BENCH), tmp_path / "rig", stop)
    (thread := threading.Thread(target=terminal.serve, args=[ready.set])).start()
    try:
        assert ready.wait(60)
        with closing(SerialPort(str(tmp_path / "rig"), 115200)) as port:
            port.open()
            rig = Rig(port)
            assert rig.greet(60_000_000).version == 1 and rig.poll(5, 60_000_000).seq == 5
    finally:
        stop.raised = True
        thread.join()


def test_the_firmware_command_writes_a_sketch_and_its_image(cli, tmp_path):
    fast = (ROOT / "deploy/rig.toml").read_text().replace("250000", "500000")
    fast = fast.replace('"pwm-dir"', '"ibt2"')
    (tmp_path / "fast.toml").write_text(fast)
    (tmp_path / "odd.toml").write_text(fast.replace("500000", "230400"))
    assert "230400" in cli.error("firmware", tmp_path / "a", "--plant", tmp_path / "odd.toml")
    result = cli.json("firmware", tmp_path / "a", "--plant", tmp_path / "fast.toml")
    assert result["baud"] == 500000 and result["wiring"]["5V"] == "R_EN, L_EN"
    assert "DRIVER = TWO_PWM;" in (tmp_path / "a/a.ino").read_text()
    assert "BAUD = 500000;" in (tmp_path / "a/a.ino").read_text()
    assert (tmp_path / "a/firmware.hex").read_text().endswith(":00000001FF\n")
    assert "already exists" in cli.error("firmware", tmp_path / "a")


def test_without_the_toolchain_the_packages_are_named(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UprightError, match=r"gcc-avr.*libsimavr-dev"):
        simulated_rig("firmware", BENCH)


def test_the_manual_lists_every_fault_with_its_default():
    rows = re.findall(
        r"^\| `([a-z-]+)` \| ([\d.]+) \|", (ROOT / "docs/emulator.md").read_text(), re.M
    )
    assert {name: float(value) for name, value in rows} == {n: k.default for n, k in KINDS.items()}
