"""Changed plants, and logs whose timing is known."""

import io
import itertools
from contextlib import closing
from types import SimpleNamespace

import msgspec
import numpy as np
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console

from controller.daemon.pacing import wall_clock
from controller.daemon.status import status_of
from controller.daemon.telemetry import Telemetry
from controller.logs.blocks import Kind, pack
from controller.logs.journal import BLOCK_S, Journal
from controller.logs.record import STAGES
from controller.logs.writer import Writer
from controller.loop.cycle import Cycle
from controller.loop.experiments import Order
from controller.monitoring import metrics, terminal
from controller.monitoring.watch import Watch
from controller.policies.builtin import policy_for
from controller.policies.laws import pid
from controller.policies.policy import Policy
from plant_sim.profile_file import load_profile
from testbed.harness import Rigged, changed

MINUTE_ROWS, DAY_ROWS = 3000, 4_320_000  # of `bench`


def longer_pole(profile, times=1.5):
    pole = profile.pole
    return changed(
        profile,
        pole={
            "centre_of_mass_m": pole.centre_of_mass_m * times,
            "inertia_kg_m2": pole.inertia_kg_m2 * times**2,
        },
    )


def weaken(rig, share=0.7):
    """From now on the motor gives this share of the force that the rig says it applied."""
    drive = rig.world.drive
    rig.world.drive = lambda now_us, force_n: drive(now_us, share * force_n)
    return rig


class Clock:
    """Virtual time that passes a little at each reading, and a lot where a delay is injected."""

    def __init__(self, rig):
        self.now_ns, self._rig = 0, rig
        self._steps_ns = itertools.cycle(np.random.default_rng(0).integers(3e3, 4e4, 997).tolist())

    def __call__(self):
        self.now_ns += next(self._steps_ns)
        return self.now_ns

    def sleep(self, seconds):
        self.now_ns += round(seconds * 1e9)

    def slowed(self, function, delays_ms):
        """`function`, taking `delays_ms[tick]` longer."""

        def slow(*arguments):
            self.sleep(delays_ms.get(self._rig.tick, 0) / 1e3)
            return function(*arguments)

        return slow


def delayed_run(ticks, *, wake=(), sample=(), policy=(), plant="cartpole", **options):
    """The daemon's own pacing and tick, with delays in ms by tick, on a virtual clock."""
    rig = Rigged(plant, **options)
    clock = Clock(rig)
    rig.header = msgspec.structs.replace(rig.header, lockstep=False)
    rig.journal = Journal(rig.header, lambda block: rig.blocks.append(block) or True)
    rig.blocks.clear()
    rig.link.ask = clock.slowed(rig.link.ask, dict(sample))
    rig.controller.decide = clock.slowed(rig.controller.decide, dict(policy))
    act = rig.link.act

    def act_if_in_time(*action):
        if dict(policy).get(rig.tick, 0) < rig.profile.period_s * 1e3:
            act(*action)

    rig.link.act = act_if_in_time
    rig.cycle = Cycle(rig.controller, rig.link, [rig.journal, rig], timed=False, clock_ns=clock)
    rig.stats = rig.cycle.stats
    sleep = clock.slowed(clock.sleep, dict(wake))
    for beat in wall_clock(rig.profile.period_s, clock_ns=clock, sleep=sleep):
        rig.tick = beat[0]
        if rig.tick >= ticks:
            return rig
        rig.cycle.tick(*beat)
        rig.tick += 1
    raise AssertionError("pacing never ends")


def write_log(path, header, batches, events=()):
    """A log of exactly these rows, a block for each batch."""
    with path.open("wb") as file:
        file.write(pack(Kind.HEADER, 0, msgspec.msgpack.encode(header)))
        count = 0
        for rows in batches:
            file.write(pack(Kind.ROWS, count, rows.tobytes()))
            count += len(rows)
        for event in events:
            file.write(pack(Kind.EVENT, count, msgspec.msgpack.encode(event)))
        file.write(pack(Kind.END, count))
    return path


def write_day(path, count=DAY_ROWS):
    """Ten different minutes of the emulated `bench` rig, repeated with fresh timings.

    It is written in the recorder's own blocks and segments.
    """
    rigs = [Rigged("bench", "emulator", explore=1, seed=seed) for seed in range(10)]
    minutes = [rig.run(MINUTE_ROWS + 1).rows()[:MINUTE_ROWS] for rig in rigs]
    header, rng = rigs[0].header, np.random.default_rng(0)
    size = round(BLOCK_S / header.period_s)
    with closing(Writer(path, msgspec.msgpack.encode(header))) as writer:
        for minute in range(count // MINUTE_ROWS):
            rows, first = minutes[minute % len(minutes)].copy(), minute * MINUTE_ROWS
            rows["tick"] += first
            rows["t"] += first * header.period_s
            rows["t_plant"] += first * header.period_s
            rows["episode"] += minute
            for stage in STAGES:
                rows[stage] = rng.lognormal(3, 1, len(rows)).round(3)
            rows["missed"] = rng.random(len(rows)) < 1e-4
            for at in range(0, MINUTE_ROWS, size):
                writer.write(pack(Kind.ROWS, first + at, rows[at : at + size].tobytes()))
        writer.write(pack(Kind.END, count // MINUTE_ROWS * MINUTE_ROWS))
    return path


def telemetry(rig, since=0, **status):
    """What a daemon would have published for `rig`: events, a status, ticks and a status."""
    messages = []
    socket = SimpleNamespace(send=lambda data, _: messages.append(msgspec.msgpack.decode(data)))
    publisher = Telemetry(socket, rig.header)
    fields = rig.stats.counts() | status_of(rig.controller, rig.header)
    fields |= rig.cycle.experiments.status() | {
        "homed": rig.cycle.homed,
        "motor_off": rig.cycle.motor_off,
        "link_trouble": "" if rig.controller.sample else "no sample came",
    }
    fields |= status
    for event in rig.events:
        publisher.note(event)
    messages[:] = [message for message in messages if message["tick"] >= since]
    publisher.status(fields)
    for values in rig.values:
        if values[0] >= since:
            publisher.add(values)
    publisher.status(fields)
    return messages


def watching(rig, **status):
    watch = Watch("ipc://somewhere")
    watch.update(telemetry(rig, **status), 100.0)
    return watch


def improved():
    """A detuned PID that `pid` beats in a trial, and which then loses one against that."""
    good = policy_for("pid", load_profile("bench"))
    weights = good.weights.copy()
    weights[pid.K_P] *= 0.6
    poor = Policy.build("pid", "pid", load_profile("bench"), weights)
    rig = Rigged("bench", policy=poor, filtered=False).run(5)
    experiments = rig.cycle.experiments
    for name, candidate in ("good", good), ("poor", poor):
        incumbent = rig.run(1).controller.policy_id
        experiments.obey(Order("try", incumbent, name=name, policy=candidate.to_bytes()))
        while experiments.running:
            rig.run(1)
        if candidate is good:
            experiments.obey(Order("promote", incumbent))
    return rig.run(5)


def screen(watch):
    console = Console(file=io.StringIO(), width=80)
    console.print(terminal.screen(watch))
    return console.file.getvalue()


def scrape(watch):
    families = text_string_to_metric_families(metrics.routes(watch)["/metrics"]().body.decode())
    return {
        " ".join([sample.name.removeprefix("upright_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }
