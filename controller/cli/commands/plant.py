from controller.cli.options import (
    Connect,
    Cpu,
    Hanging,
    Keys,
    Lockstep,
    Plant,
    RuntimeDir,
    Seed,
    address_of,
)


def command(
    plant: Plant = "cartpole",
    lockstep: Lockstep = False,
    hanging: Hanging = False,
    seed: Seed = 0,
    cpu: Cpu = None,
    runtime_dir: RuntimeDir = None,
    connect: Connect = None,
    keys: Keys = None,
) -> None:
    """Run the simulated plant alone, for `run --link external`."""
    from plant_sim.runtime.realtime import keep_plant_time
    from plant_sim.runtime.signals import StopSignal

    stop = StopSignal()
    with stop.starting():
        from plant_sim.profile_file import load_profile
        from plant_sim.runtime.transport import new_context
        from plant_sim.server import Server
        from plant_sim.simulator import Simulator

        simulator = Simulator(load_profile(plant), seed, lockstep, hanging)
    if not lockstep:
        keep_plant_time(cpu)
    with new_context() as context:
        Server(context, address_of("control", connect, runtime_dir), keys).serve(simulator, stop)
