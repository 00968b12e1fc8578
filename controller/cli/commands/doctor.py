from typing import Annotated

from typer import Option

from controller.cli.options import Injections, Json, Plant, Seed, emit
from plant_sim.errors import UprightError


def command(
    link: Annotated[
        str | None,
        Option(help="A serial device or pyserial URL; emulator or firmware. Default: no rig."),
    ] = None,
    plant: Plant = "cartpole",
    seed: Seed = 0,
    fault: Injections = None,
    as_json: Json = False,
) -> None:
    """Check this machine, and a rig's port and firmware. It never moves the motor."""
    from contextlib import ExitStack

    from hil.preflight import Finding, examine_host, examine_rig, judge_rates, urgency
    from hil.simulated.boards import BOARDS, port_for
    from hil.stopping import stoppable
    from plant_sim.profile import CartPole
    from plant_sim.profile_file import cart_pole, load_profile

    profile = load_profile(plant)
    findings: list[Finding] = []
    if link or fault:
        rig = cart_pole(profile, "a serial link")
        port = port_for(link or "", rig, seed, fault or ())
        with ExitStack() as stack:
            if link not in BOARDS:
                port = stack.enter_context(stoppable(port, "doctor"))
                stack.enter_context(urgency())
            findings += examine_rig(rig, port, rehearsal=link in BOARDS)
    elif isinstance(profile, CartPole):
        findings += judge_rates(profile)
    findings += examine_host(profile.period_s)

    lines = []
    for check, verdict, detail, remedy in findings:
        lines.append(f"{verdict:8}{check:15}{detail}")
        lines += [f"{'':23}remedy: {remedy}"] if remedy else []
    failed = [finding for finding in findings if finding.verdict == "failed"]
    result = {"ok": not failed, "findings": [finding._asdict() for finding in findings]}
    emit(result, as_json, "\n".join(lines))
    if failed:
        raise UprightError(f"{failed[0].detail}; {failed[0].remedy}")
