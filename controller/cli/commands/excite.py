from pathlib import Path
from typing import Annotated

from typer import Option

from controller.cli.options import Json, Lockstep, Plant, RuntimeDir, Seed, emit
from plant_sim.errors import UprightError


def command(
    log: Annotated[Path, Option(help="The new log.")],
    plant: Plant = "cartpole",
    link: Annotated[str, Option(help="As for `upright run`.")] = "sim",
    seconds: Annotated[
        float, Option(min=1, max=600, help="Stop after driving for this long.")
    ] = 60.0,
    strength: Annotated[float, Option(min=0.1, max=1, help="Scales the moves and noise.")] = 1.0,
    lockstep: Lockstep = False,
    seed: Seed = 0,
    runtime_dir: RuntimeDir = None,
    as_json: Json = False,
) -> None:
    """Record a log for `identify` and `train --from`: bounded moves, behind the safety filter."""
    from plant_sim.runtime.signals import StopSignal

    stop = StopSignal()
    with stop.starting():  # Importing may compile kernels.
        from controller.identification.excited_run import excite
        from controller.monitoring.summary import describe

    totals, failure = excite(
        plant,
        strength,
        stop,
        link=link,
        log=str(log),
        seconds=seconds,
        lockstep=lockstep,
        seed=seed,
        runtime_dir=runtime_dir and str(runtime_dir),
        json=as_json,
    )
    emit(totals, as_json, describe(totals))
    if failure:
        raise UprightError(failure)
