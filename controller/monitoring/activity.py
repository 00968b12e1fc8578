"""What a status says that the rig is doing, what is wrong with it, and what it is waiting for."""

from controller.monitoring.status import Status
from controller.monitoring.verdict import DEMOTED, Finding, Verdict, fault_finding
from plant_sim.profile import Truck

TRIP_SHOWN_S = 60.0
_RESET = "run `upright ctl reset`"
# Not even a simulated or unattended plant starts again by itself after these.
_LATCHING = "encoder", "swing"


def activity(status: Status, just_driven: bool) -> Verdict:
    """An episode that reaches its end is followed by the next, so `just_driven` covers the gap."""
    off = ", with the motor off" * status.motor_off
    if status.ended:
        return Verdict("ended", f"The run has ended{off}", step="start another with `upright run`")
    if status.state == "armed" or (just_driven and (status.fault == "finished" or status.arming)):
        return Verdict("good", _driving(status))
    if status.state == "swinging":
        return Verdict("good", f"Swinging up with {status.swing_up}")
    if status.state == "homing":
        return Verdict("idle", "Homing", step="keep clear of the cart until it stops")
    if status.fault in ("stop", "finished"):
        doing = "Stopped by the operator" if status.fault == "stop" else "The episode is over"
        return Verdict("idle", doing + off, step=f"{_RESET} to go on")
    if status.fault:
        recovers = (status.simulated or status.unattended) and status.fault not in _LATCHING
        step = "it will arm again by itself" if recovers else f"then {_RESET}"
        return Verdict("bad", f"Tripped{off}", step=step)
    if status.link_trouble:
        return Verdict("idle", "Waiting for the plant", step="start the plant" * (not status.steps))
    if not status.homed:
        return Verdict("idle", f"Not homed{off}", step="run `upright ctl home`")
    if status.arming:
        return Verdict("idle", f"Waiting to arm{off}", step=status.obstacle or "hold it still")
    by_hand = not (status.simulated or status.swing_up)
    step = "run `upright ctl arm`" + ", and hold the pole upright" * by_hand
    return Verdict("idle", f"Disarmed{off}", step=step)


def troubles(status: Status) -> list[Finding]:
    """The most urgent first."""
    found, trip, period_s = [], status.last_trip, status.profile.period_s
    if status.ended and not status.motor_off:
        found.append(Finding("the plant did not confirm the brake", "see that the cart is still"))
    if status.link_trouble and status.steps:
        found.append(Finding(f"link: {status.link_trouble}", "check the plant and its cable"))
    if status.fault not in ("", "stop", "finished"):
        fault = ": ".join(filter(None, [status.fault, status.fault_detail]))
        found.append(fault_finding("fault", fault))
    # A simulated plant starts again by itself, too soon for a person to have seen why.
    elif trip and (ago_s := max(0, status.tick - trip.tick) * period_s) < TRIP_SHOWN_S:
        found.append(fault_finding(f"tripped {ago_s:.0f} s ago", trip.detail))
    if status.revoked:
        found.append(Finding(f"it no longer recovers unattended: {status.revoked}"))
    if status.demoted:
        found.append(Finding(f"the backup is in control: {status.demoted}", DEMOTED))
    if status.log.state == "failing":
        found.append(Finding("the log is failing", "check the recorder and its disk"))
    return found


def _driving(status: Status) -> str:
    doing = "Reversing" if isinstance(status.profile, Truck) else "Balancing"
    doing += f" at {status.target_m:+.3g} m" * bool(status.target_m)
    return f"{doing} with {status.policy}" + f", and {status.experiment}" * bool(status.experiment)
