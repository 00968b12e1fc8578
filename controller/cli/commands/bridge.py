from typing import Annotated

from typer import Argument, Option

from controller.cli.options import (
    Connect,
    Cpu,
    Hanging,
    Injections,
    Keys,
    Lockstep,
    Plant,
    RuntimeDir,
    Seed,
    address_of,
)
from plant_sim.errors import UprightError


def command(
    port: Annotated[
        str, Argument(help="A serial device or pyserial URL; in lockstep, emulator or firmware.")
    ],
    plant: Plant = "cartpole",
    lockstep: Lockstep = False,
    hanging: Hanging = False,
    seed: Seed = 0,
    fault: Injections = None,
    cpu: Cpu = None,
    runtime_dir: RuntimeDir = None,
    connect: Connect = None,
    keys: Keys = None,
    simulated: Annotated[bool, Option("--simulated", hidden=True)] = False,
) -> None:
    """Run the serial bridge alone, for `run --link external`."""
    import time
    from contextlib import ExitStack
    from pathlib import Path

    from plant_sim.runtime.realtime import keep_plant_time
    from plant_sim.runtime.signals import StopSignal

    stop = StopSignal()
    with stop.starting():  # Importing may compile kernels.
        from hil.beat import OnTheBeat
        from hil.bridge import Bridge
        from hil.rehearsal import RehearsingPort
        from hil.simulated.boards import BOARDS, port_for, simulated_rig
        from hil.simulated.virtual_port import VirtualPort
        from hil.stopping import StopLatch, stoppable
        from plant_sim.profile_file import cart_pole, load_profile
        from plant_sim.runtime.transport import new_context
        from plant_sim.server import Device, Server

    profile = cart_pole(load_profile(plant), "a serial link")
    if lockstep != (port in BOARDS):
        raise UprightError(f"--lockstep goes with {' or '.join(BOARDS)}, and only with those")
    if hanging and not lockstep:
        raise UprightError("--hanging is for a simulated board in lockstep; drop it")
    device: Device
    with ExitStack() as stack:
        with stop.starting():
            if not lockstep:
                keep_plant_time(cpu)
            context = stack.enter_context(new_context())
            server = Server(context, address_of("control", connect, runtime_dir), keys)
            if lockstep:
                cable = simulated_rig(port, profile, seed, fault or (), hanging, homed=True)
                device = bridge = Bridge(profile, VirtualPort(cable), simulated=True, lockstep=True)
            else:
                serial = port_for(port, profile, seed, fault or ())
                # `upright run` starts the emulator at the same moment, and watches over it.
                while simulated and not Path(port).exists():
                    time.sleep(0.005)
                if simulated and not str(Path(port).resolve()).startswith("/dev/pts/"):
                    raise UprightError(f"{port} is no emulator; a real rig is never armed unasked")
                held = stack.enter_context(stoppable(serial, "bridge"))
                bridge = Bridge(profile, RehearsingPort(held, profile, server.wake), simulated)
                device = OnTheBeat(StopLatch(bridge, held))
            bridge.connect()
        server.serve(device, stop)
