"""A report's verdict: what the rig did, how the run ended, and what went wrong."""

import numpy as np

from controller.monitoring.report import Report
from controller.monitoring.timing import STAGE_NAMES
from controller.monitoring.verdict import (
    CHANGED_PLANT,
    Finding,
    Verdict,
    fault_finding,
    missed_finding,
)
from controller.safety.states import NOT_TRIPS, Fault, Mode
from plant_sim.profile import CartPole, Truck


def verdict_of(report: Report) -> Verdict:
    totals, period_s, findings = report.totals, report.header.period_s, _findings(report)
    length = f"{(len(report.spent) or totals.steps) * period_s:,.1f} s"  # with skipped ticks
    level, step = "idle", ""
    if not (report.timed and totals.steps):
        doing = f"A recording of {length}"
    elif not totals.armed_steps:
        doing = f"Never armed in {length}{_ending(report)}"
        step = "in the next run, `upright ctl status` says what prevents arming"
    else:
        doing = "Reversed" if isinstance(report.header.profile, Truck) else "Balanced"
        doing += f" for {totals.armed_steps * period_s:,.1f} s of {length}{_ending(report)}"
        level = "idle" if _ending(report) else "good"
    return Verdict("bad" if findings else level, doing, report.budget(), findings, step)


def _ending(report: Report) -> str:
    """Nothing for a run that was still at work when its time was up."""
    last = report.recent[-1]
    fault = last["fault"]
    if fault == Fault.STOP:
        return ", and was stopped by the operator"
    if fault not in NOT_TRIPS:
        return ", and ended in a fault"
    resting = last["mode"] == Mode.DISARMED and isinstance(report.header.profile, CartPole)
    return ", and ended disarmed" * bool(resting and report.totals.armed_steps)


def _findings(report: Report) -> list[Finding]:
    """What went wrong: trips, and then the commonest cause of missed ticks first."""
    found, period_s = [], report.header.period_s
    if report.trips:
        trip, count = report.trips[0], report.totals.trips
        tripped = "tripped" + f" {count:,} times, first" * (count > 1)
        found.append(fault_finding(f"{tripped} at {trip.rows['t'][-1]:,.2f} s", trip.fault))
    found += [
        missed_finding(report.causes[stage], STAGE_NAMES[stage], STAGE_NAMES[stage])
        for stage in np.argsort(-report.causes, kind="stable")
        if report.causes[stage]
    ]
    for event in [e for e in report.log.events if e.name == "demote" and e.tick > 0][:1]:
        what = f"at {event.tick * period_s:,.2f} s, the backup took over: {event.detail}"
        found.append(Finding(what, "check the policy with `upright evaluate`"))
    for change in report.changes[:1] + report.changes[1:][-1:]:
        remedy = CHANGED_PLANT * report.changes[-1].raised
        found.append(Finding(f"at {change.tick * period_s:,.2f} s, {change}", remedy))
    if loss := report.log.loss():
        found.append(Finding(loss, "check the recorder and its disk"))
    return found
