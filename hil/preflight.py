"""What `upright doctor` looks at: this machine, the port, and the firmware behind it."""

import math
import os
import statistics
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from hil import conformance, packets
from hil.bridge import PATIENCE, check_wire_time
from hil.firmware.pinouts import BOARDS, edge_rate
from hil.packets import Opcode, Rates, Status
from hil.port import Port, PortError
from hil.rig import RETRY_US, Rig
from hil.units import Units
from plant_sim.actuator import actuator_of
from plant_sim.errors import UprightError
from plant_sim.profile import CartPole
from plant_sim.profile_file import load_profile
from plant_sim.runtime.realtime import PLANT_SIDE_PRIORITY, can_lock_memory

USB_SERIAL = Path("/sys/bus/usb-serial/devices")
WAKE_UPS, NAP_S = 400, 0.002
ROUND_TRIPS = 50
BATCH_US = 16_000
# A wake-up that is later than this share of a period eats into the time for the action.
JITTER_SHARE = 0.1
# A pole that has fallen from upright turns at twice its fall rate, and the cart can add to that.
SPIN_PER_FALL_RATE = 2.5

_RULE = "install deploy/99-upright.rules, which sets the adapter's latency timer to 1 ms"
_LIMITS = "in /etc/security/limits.conf and log in again, or use deploy/upright.service"


class Finding(NamedTuple):
    check: str
    verdict: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str = ""


@contextmanager
def urgency() -> Iterator[bool]:
    """Run as the bridge would, at real-time priority, if that is permitted."""
    before = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(PLANT_SIDE_PRIORITY))
    except PermissionError:
        permitted = False
    else:
        permitted = True
    try:
        yield permitted
    finally:
        os.sched_setscheduler(0, *before)


def examine_host(period_s: float) -> Iterator[Finding]:
    with urgency() as permitted:
        late_us = [_wake_up_us() for _ in range(WAKE_UPS)]
    if permitted:
        yield Finding("priority", "ok", "real-time priority is permitted")
    else:
        remedy = f"add `USER - rtprio 90` {_LIMITS}"
        yield Finding("priority", "warning", "real-time priority is not permitted", remedy)
    if can_lock_memory():
        yield Finding("memory", "ok", "memory can be locked")
    else:
        remedy = f"add `USER - memlock unlimited` {_LIMITS}; in Docker, add --cap-add IPC_LOCK"
        yield Finding("memory", "warning", "memory cannot be locked", remedy)
    yield judge_jitter(late_us, period_s)


def judge_jitter(late_us: list[float], period_s: float) -> Finding:
    p99_us, most_us = statistics.quantiles(late_us, n=100, method="inclusive")[-1], max(late_us)
    detail = f"wake-ups are late by {p99_us:.0f} µs at p99, and {most_us:.0f} µs at most"
    if p99_us <= JITTER_SHARE * period_s * 1e6 and most_us < period_s * 1e6:
        return Finding("jitter", "ok", detail)
    remedy = "get real-time priority, stop busy programs, or use a PREEMPT_RT kernel"
    return Finding("jitter", "warning", detail, remedy)


def judge_rates(profile: CartPole, rates: Rates | None = None) -> Iterator[Finding]:
    """Whether the firmware keeps up. Without its own `rates`, it is that of the profile's board."""
    if profile == load_profile("cartpole"):
        return  # It is the default, and describes no rig.
    board, sensors = BOARDS[profile.firmware.board], profile.sensors
    whose = "the firmware" if rates else f"the firmware for the {board.title}"
    edges, steps = rates or (edge_rate(profile), board.step_rate)
    speed_m_s = _top_speed_m_s(profile)
    counts = speed_m_s / sensors.cart_m_per_count
    faster = "a faster board, named in firmware.board"
    coarser = f"fit a coarser encoder, or use {faster}"
    if profile.motor.stepper:
        remedy = f"use fewer microsteps, a lower motor.top_speed_m_s, or {faster}"
        needs = [(f"the cart needs {counts:,.0f} steps", counts, steps, remedy)]
    else:
        needs = [(f"the cart's encoder gives {counts:,.0f} edges", counts, edges, coarser)]
    if sensors.pole_sensor == "encoder":
        counts = SPIN_PER_FALL_RATE * profile.fall_rate_hz / sensors.pole_rad_per_count
        needs.append((f"the pole's encoder gives {counts:,.0f} edges", counts, edges, coarser))
    # A firmware with no stepper is refused along with the limits, which name the true cause.
    shares = [(needed / most, what, most, remedy) for what, needed, most, remedy in needs if most]
    if shares:
        share, what, most, remedy = max(shares)
        detail = f"at top speed {what} a second, and {whose} keeps up with {most:,}"
        failed = share > 1 + 1e-9
        yield Finding("rates", "failed" if failed else "ok", detail, remedy * failed)


def _top_speed_m_s(profile: CartPole) -> float:
    """Drag may limit it, or a ramp, or the length of the track."""
    actuator, force_n = actuator_of(profile), profile.limits.force_n
    if profile.motor.stepper:
        return actuator.top_speed_m_s
    spare_n = force_n - actuator.cart.dry_friction_n
    return min(
        math.sqrt(2 * spare_n / actuator.mass_kg * profile.limits.travel_m),  # and as far to stop
        spare_n / actuator.drag_n_s_m if actuator.drag_n_s_m else math.inf,
        actuator.top_speed_m_s or math.inf,
    )


def examine_rig(profile: CartPole, port: Port, rehearsal: bool = False) -> Iterator[Finding]:
    """Stops at the first finding that makes the rest meaningless. It never applies a force.

    In a `rehearsal` the rates that count are those of the profile's board, not the simulated one's.
    """
    with closing(port):
        yield from open_and_examine(profile, port, rehearsal)


def open_and_examine(profile: CartPole, port: Port, rehearsal: bool = False) -> Iterator[Finding]:
    """As `examine_rig`, but the port stays open."""
    for finding in _examine(profile, port, rehearsal):
        # Stolen replies would be blamed on the cable or the firmware.
        if rival := port.rival(search=True):
            yield _failure("port", rival)
            return
        yield finding


def _examine(profile: CartPole, port: Port, rehearsal: bool) -> Iterator[Finding]:
    rig, check = Rig(port), "baud"
    try:
        check_wire_time(profile)
        check = "port"
        port.open()
        yield Finding(check, "ok", f"{port.name} is open")
        yield from _latency_timer(port.name)
        check, began_us = "handshake", port.now_us()
        rig.greet()
        took_s = (port.now_us() - began_us) / 1e6
        yield Finding(check, "ok", f"protocol version {packets.VERSION}, after {took_s:.1f} s")
        yield from judge_rates(profile, None if rehearsal else rig.rates())
        check = "limits"
        rig.insist(Units(profile).config(None))
        yield Finding(check, "ok", "the firmware adopts the profile's limits")
        check = "round trip"
        yield _round_trip(rig, profile)
        check = "contacts"
        yield (contacts := _contacts(rig))
        if contacts.verdict == "ok":
            check = "protocol"
            yield _protocol(rig)
    except conformance.Breach as breach:
        yield Finding(check, "failed", str(breach), "see docs/serial-protocol.md")
    except UprightError as error:
        yield _failure("port" if isinstance(error, PortError) else check, str(error))


def _failure(check: str, complaint: str) -> Finding:
    cause, _, remedy = complaint.rpartition("; ")
    return Finding(check, "failed", cause, remedy)


def _wake_up_us() -> float:
    began_s = time.monotonic()
    time.sleep(NAP_S)
    return (time.monotonic() - began_s - NAP_S) * 1e6


def _latency_timer(device: str) -> Iterator[Finding]:
    """Only FTDI adapters have one. Opening the port has already tried to shorten it."""
    setting = USB_SERIAL / Path(device).resolve().name / "latency_timer"
    if setting.is_file():
        held_ms = int(setting.read_text())
        detail = f"the adapter holds bytes for up to {held_ms} ms"
        slow = held_ms > 2
        yield Finding("latency timer", "warning" if slow else "ok", detail, _RULE * slow)


def _time_polls(rig: Rig, pauses_us: list[int]) -> list[int]:
    times_us = []
    for seq, pause_us in enumerate(pauses_us):
        rig.pause(pause_us)
        began_us = rig.port.now_us()
        if rig.poll(seq, RETRY_US):
            times_us.append(rig.port.now_us() - began_us)
    return sorted(times_us)


def _time_ticks(rig: Rig, period_us: int) -> list[int]:
    """As the bridge talks. A command gets no reply, and over TCP that can hold up the next poll."""
    times_us = []
    for seq in range(ROUND_TRIPS):
        began_us = rig.port.now_us()
        if rig.poll(seq, max(RETRY_US, period_us)):
            times_us.append(rig.port.now_us() - began_us)
            rig.command(seq, Opcode.STOP)
        rig.pause(began_us + period_us - rig.port.now_us())
    return sorted(times_us)


def _round_trip(rig: Rig, profile: CartPole) -> Finding:
    # Polls at every phase of an adapter's timer, and then polls that each just miss it.
    spread_us = _time_polls(rig, [BATCH_US * n // ROUND_TRIPS for n in range(ROUND_TRIPS)])
    chained_us = _time_polls(rig, [0] * 10)
    ticks_us = _time_ticks(rig, round(profile.period_s * 1e6))
    lost = ROUND_TRIPS - len(ticks_us)
    if not (spread_us and chained_us and ticks_us):
        raise UprightError("the rig answers no Poll; check the firmware")
    command_us = packets.wire_time_s(profile.serial.baud, packets.Command) * 1e6
    budget_us = PATIENCE * profile.period_s * 1e6 - command_us
    usual_us, worst_us = statistics.median(ticks_us), ticks_us[-1]
    detail = (
        f"{usual_us / 1e3:.1f} ms, and {worst_us / 1e3:.1f} ms at most, "
        f"of a budget of {budget_us / 1e3:.1f} ms"
    )
    held_us = statistics.median(chained_us)
    if abs(held_us / BATCH_US - 1) < 0.15 and spread_us[len(spread_us) // 10] < 0.7 * held_us:
        return Finding("round trip", "failed", f"replies come in 16 ms batches: {detail}", _RULE)
    if lost:
        detail += f"; {lost} of {ROUND_TRIPS} polls got no answer"
        remedy = "use a short, shielded cable, and keep it away from the motor's wires"
        return Finding("round trip", "failed" if lost > 2 else "warning", detail, remedy)
    if worst_us > budget_us:
        remedy = "raise serial.baud or period_s, and plug the rig in without a hub"
        often = ticks_us[-3] > budget_us
        return Finding("round trip", "failed" if often else "warning", detail, remedy)
    return Finding("round trip", "ok", detail)


def _contacts(rig: Rig) -> Finding:
    reading = conformance.Probe(rig).poll()
    for found, cause, remedy in (
        (
            reading.fault == packets.RigFault.ESTOP,
            "the emergency stop is open",
            "release it, or check its wiring: the contact is normally closed",
        ),
        (
            reading.status & Status.SWITCH,
            "a limit switch is open",
            "move the cart off the end, or bridge the input if there are no switches",
        ),
        (
            reading.fault == packets.RigFault.SENSOR,
            "the rig cannot read its angle",
            "check the sensor's wires, its supply and any magnet, and sensors.pole_sensor",
        ),
        (
            reading.status & Status.BLIND,
            "the potentiometer reads its dead arc",
            "let the pole hang, turn the dead arc to one side, or mend the wiper's wire",
        ),
    ):
        if found:
            return Finding("contacts", "failed", cause, remedy)
    return Finding("contacts", "ok", "the emergency stop and the limit switches are closed")


def _protocol(rig: Rig) -> Finding:
    if broken := conformance.breaches(rig):
        remedy = "mend any finding above, and then the firmware: see docs/serial-protocol.md"
        return Finding("protocol", "failed", "; ".join(broken), remedy)
    return Finding("protocol", "ok", f"{len(conformance.CHECKS)} checks passed, with no force")
