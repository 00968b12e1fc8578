"""Each sketch's pins, instruction by instruction, through each driver's truth table."""

import functools
import itertools
import math
import subprocess
from typing import get_args

import pytest

from hil.firmware import h_bridges, toolchain
from hil.firmware.chip import Chip
from hil.firmware.h_bridges import HBridge, Pin, bridge_named
from hil.firmware.pinouts import pins_of
from hil.firmware.wiring import wiring_of
from hil.packets import FULL_SCALE, Command, Config, Opcode, Poll, encode
from hil.simulated.boards import simulated_rig
from plant_sim.drivers import DRIVERS as EVERY_DRIVER
from plant_sim.drivers import Kind
from plant_sim.physics import CartPolePhysics
from testbed.harness import ROOT, Rigged, changed
from testbed.rigs import BENCH, need_firmware
from testbed.sketches import AS5600

DRIVERS = {name: driver for name, driver in EVERY_DRIVER.items() if driver.kind != "step-dir"}
KINDS = [kind for kind in get_args(Kind) if kind != "step-dir"]
MILLISECOND = 16_000  # in cycles
BRAKE = (0, False)
VALUES = 8192, -24576, FULL_SCALE, -FULL_SCALE, 0, 1024, -1024, 16384
# Two inputs on D8 and D12, and the enable on D9 or tied high.
ON_DIRECTION_PINS = [HBridge(h_bridges.drv8871, ("D8", "D12"), {"D8": False, "D12": False})] + [
    HBridge(table, ("D8", "D12", enable), {"D8": False, "D12": False, "D9": False, "5V": True})
    for table in (h_bridges.half_bridges, h_bridges.tb6612, h_bridges.vnh5019)
    for enable in ("D9", "5V")
]


@pytest.fixture(autouse=True)
def _tools():
    need_firmware()


@functools.cache
def life(kind, portable=False):
    """The pins' states in each phase of a chip's life. A phase is a name, or a command's value."""
    profile = changed(BENCH, motor={"driver": kind}, sensors=AS5600 if portable else {})
    chip, seqs = Chip(profile), itertools.count(1)

    def run(milliseconds, *packets):
        chip.receive(b"".join(map(encode, packets)))
        chip.run(milliseconds * MILLISECOND, 0, 0)
        return chip.pin_changes()

    def command(opcode, value=0):
        return run(4, Poll(seq := next(seqs)), Command(seq, opcode, value))

    def boot():
        chip.boot(0, 0)
        return chip.pin_changes() + run(3, Config(20_000, 60_000, FULL_SCALE, FULL_SCALE, 0, 100))

    def while_driving(name, end):
        command(Opcode.IDLE)
        phases.append((VALUES[-1], command(Opcode.DRIVE, VALUES[-1])))
        phases.append((name, end()))

    phases = [("boot", boot())]
    phases += [(value, command(Opcode.DRIVE, value)) for value in VALUES]
    while_driving("stop", lambda: command(Opcode.STOP))
    while_driving("timeout", lambda: run(70))
    while_driving("reset", lambda: chip.hang() or run(30))
    assert chip.report.was_reset
    phases.append(("boot", boot()))
    while_driving("estop", lambda: chip.set_contacts(True, False) or run(2))
    return phases


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("name", DRIVERS)
def test_each_driver_gives_what_is_commanded_and_otherwise_brakes(name, portable):
    bridge, before = bridge_named(name), 0.0
    for phase, states in life(DRIVERS[name].kind, portable):
        outputs = [bridge.output(pins) for pins in states]
        assert not any(output.coasting for output in outputs)
        if isinstance(phase, str):
            assert outputs[-1] == BRAKE
        else:
            assert outputs[-1].duty == pytest.approx(phase / FULL_SCALE, abs=1 / 255)
        # Nothing on the way but the old command, the brake and the new one. analogWrite shows a
        # stale width for a few cycles, so the portable sketch is held to that only at boot.
        if not portable or phase == "boot":
            assert {output.duty for output in outputs} <= {before, 0, outputs[-1].duty}, phase
        before = outputs[-1].duty


@pytest.mark.parametrize("kind", KINDS)
def test_a_driver_that_is_wired_for_another_sketch_never_gets_power(kind):
    states = [pins for _, states in life(kind) for pins in states]
    for name, driver in DRIVERS.items():
        if (driver.kind == "pwm-dir") != (kind == "pwm-dir"):
            assert {bridge_named(name).output(pins) for pins in states} == {BRAKE}
    assert {bridge.output(pins).duty for bridge in ON_DIRECTION_PINS for pins in states} == {0}


def test_every_driver_brakes_while_optiboot_flashes_the_led(tmp_path):
    source = toolchain.ARDUINO / "bootloaders/optiboot/optiboot_atmega328.hex"
    subprocess.run(["avr-objcopy", "-Iihex", "-Obinary", source, tmp_path / "boot"], check=True)
    # As after the reset pin: ldi r16, EXTRF; out MCUSR, r16. Optiboot's jumps are relative, and
    # Debian's build is too long for its own place at the end of the flash.
    start = bytes.fromhex("02e0 04bf")
    chip = Chip(BENCH)
    chip.image = start + (tmp_path / "boot").read_bytes()
    chip.boot(0, 0)
    states = chip.pin_changes()
    assert {pins.get("D13") for pins in states} >= {Pin(True), Pin(False)}
    assert {bridge_named(name).output(pins) for name in DRIVERS for pins in states} == {BRAKE}


@pytest.mark.parametrize("name", ["DRV8871", "VNH5019"])
def test_a_rig_balances_through_its_driver(name):
    rig = Rigged(BENCH, "firmware", explore=1, truth=changed(BENCH, motor={"driver": name}))
    assert rig.run(100).armed and rig.stats.trips == 0 and rig.plant.bridge == bridge_named(name)


def test_without_its_resistors_a_drv8871_coasts_in_reset():
    cable = simulated_rig("firmware", changed(BENCH, motor={"driver": "DRV8871"}), hanging=True)
    board = cable.board
    board.bridge = board.bridge._replace(pulls={"D10": False, "D11": False})
    board.reboot(0, 20_000)
    cable.run_until(15_000)
    assert board.physics.coasting
    cable.run_until(30_000)
    assert not board.physics.coasting


@pytest.mark.parametrize("how, drag_n_s_m", [("coast", 8), ("short", 8 + 9.06 + 3)])
def test_a_coasting_cart_feels_no_drag_from_its_motor(how, drag_n_s_m):
    motor = {"delay_s": 0.0, "brake_drag_n_s_m": 3.0}
    plain = changed(BENCH, cart={"dry_friction_n": 0.0}, pole={"mass_kg": 1e-6}, motor=motor)
    physics = CartPolePhysics(plain, 0, hanging=True)
    physics.state = (0.0, 1.0, math.pi, 0.0)
    getattr(physics, how)(0)
    physics.advance(500_000)
    assert physics.state[0] == pytest.approx(0.37 / drag_n_s_m, rel=0.01)


def test_the_manual_and_the_simulation_have_the_wiring_that_is_printed():
    rows = [row.split("|") for row in (ROOT / "docs/firmware.md").read_text().splitlines()]
    for name, driver in EVERY_DRIVER.items():
        (row,) = [row for row in rows if len(row) == 6 and f"`{name}`" in row[1]]
        assert all(pin in row[3] for pin in f"{driver.tied_high}, {driver.tied_low}".split(", "))
        if name not in DRIVERS:
            continue
        profile = changed(BENCH, motor={"driver": name})
        wiring, roles = wiring_of(profile), {f"D{pin}": r for r, pin in pins_of(profile).items()}
        for pin, label in zip(bridge_named(name).wires, driver.inputs, strict=False):
            assert wiring[pin].startswith(label) and f"`{roles[pin]}` to {label}" in row[2]
