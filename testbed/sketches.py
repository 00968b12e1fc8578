"""A simulated rig for each sketch, motor and angle sensor, for the tests of the protocol."""

from hil.rig import Rig
from hil.simulated.boards import simulated_rig
from hil.simulated.faults import Injection
from hil.simulated.virtual_port import VirtualPort
from plant_sim.profile_file import load_profile
from testbed.harness import changed
from testbed.rigs import BENCH, need_firmware

STEPPER = load_profile("stepper")
AS5600 = {"pole_sensor": "as5600", "pole_counts_per_turn": 4096}
POTENTIOMETER = {"pole_sensor": "potentiometer", "pole_counts_per_turn": 1024, "dead_arc_deg": 20.0}
# The last five get the portable sketch.
RIGS = {
    "emulator": BENCH,
    "emulator stepper": STEPPER,
    "firmware": BENCH,
    "firmware as5600": changed(BENCH, sensors=AS5600),
    "firmware potentiometer": changed(BENCH, sensors=POTENTIOMETER, motor={"driver": "DRV8871"}),
    "firmware stepper": STEPPER,
    "firmware stepper as5600": changed(STEPPER, sensors=AS5600),
    "firmware stepper potentiometer": changed(STEPPER, sensors=POTENTIOMETER),
}


def connect(name, *faults, profile=None):
    board = name.split()[0]
    if board == "firmware":
        need_firmware()
    port = VirtualPort(simulated_rig(board, profile or RIGS[name], faults=faults, hanging=True))
    port.open()
    return Rig(port)


def inflict(probe, name, value=1):
    port = probe.rig.port
    port.cable.inject(Injection(port.now_us(), name, value))
    probe.rig.pause(4000)
