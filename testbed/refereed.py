"""The product against the referee's physics, in one process. Only this module knows both."""

from unittest import mock

import msgspec

from plant_sim.messages import Hello, Sample
from plant_sim.profile import CartPole
from referee.plant import Plant
from referee.rigs import profile_of
from referee.world import World
from testbed.harness import Rigged, changed


def profile_for(rig, **options):
    """The owner's profile as the product's own type. The options are those of `profile_of`."""
    return msgspec.convert({"kind": "cartpole"} | profile_of(rig, **options), CartPole)


class RefereeDevice:
    """A referee plant as the product's `Device`. It keeps its own time, from the polls."""

    def __init__(self, plant):
        self.plant, self.physics = plant, plant.world
        self.hello = msgspec.convert(plant.hello, Hello)

    def sample(self, poll, now_us):
        reply = self.plant.handle({"type": "poll", "run": poll.run, "seq": poll.seq})
        return msgspec.convert(reply, Sample)

    def act(self, action, now_us):
        self.plant.handle(msgspec.to_builtins(action))

    def idle(self, now_us):
        pass

    def close(self):
        pass


class BoardPhysics:
    """A referee world where a simulated board expects the product's own."""

    def __init__(self, world):
        self._world = world
        self._full = world.rig.top_speed_m_s or world.rig.force_n_v * world.rig.supply_v
        self.push, self.sway = world.push, world.sway

    state = property(lambda self: self._world.truth)
    sensed = property(lambda self: self._world.sensed)
    t_s = property(lambda self: self._world.t_s)
    held = property(lambda self: self._world.held)

    def drive(self, now_us, value):
        self._world.drive(now_us / 1e6, value / self._full)

    def short(self, now_us):
        self._world.stop(now_us / 1e6)

    def coast(self, now_us):
        self._world.stop(now_us / 1e6, coast=True)

    def advance(self, now_us):
        self._world.advance(now_us / 1e6)

    def lift(self, now_us):
        self._world.lift()


def refereed(
    rig, profile=None, policy="pid", link="external", *, seed=0, real=False, hanging=False,
    no_hand=False, step_s=None, **options,
):  # fmt: skip
    """A `Rigged` on `rig`, over the plant protocol or behind the board that `link` names.

    The daemon has `profile`, or else the owner's. The result's `world` is the referee's.
    """
    owners = profile_for(rig)
    profile, hanging = profile or owners, hanging or no_hand
    if link == "external":
        table = msgspec.to_builtins(profile)
        plant = Plant(rig, table, seed, simulated=not real, hanging=hanging, step_s=step_s)
        if no_hand:
            plant.world.sway()
        return Rigged(profile, link, policy, seed=seed, device=RefereeDevice(plant), **options)
    world = World(rig, seed, hanging, step_s)
    # The board turns duty into force by the owner's profile, which BoardPhysics undoes.
    wired = changed(owners, motor={"driver": profile.motor.driver})
    with mock.patch("hil.simulated.hardware.CartPolePhysics", return_value=BoardPhysics(world)):
        rigged = Rigged(
            profile, link, policy, seed=seed, real=real, hanging=hanging, no_hand=no_hand,
            truth=wired, **options,
        )  # fmt: skip
    rigged.world = world
    return rigged


def run_for(rig, profile=None, policy="pid", seconds=60, **options):
    rigged = refereed(rig, profile, policy, **options)
    return rigged.run(round(seconds / rigged.profile.period_s))


def true_score(rig, profile=None, policy="pid", seconds=60, **options):
    return run_for(rig, profile, policy, seconds, **options).world.score


def true_cost(rig, profile=None, policy="pid", seconds=60, **options):
    """The mean stage cost; infinite unless the rig was driven throughout with no fall."""
    score = true_score(rig, profile, policy, seconds, **options)
    return float("inf") if score.falls or score.stops or not score.steps else score.cost


def make_log(rig, profile=None, policy="pid", seconds=60, *, path, explore=0.0, **options):
    """Write the log of a run to `path`, and return the run's true score."""
    rigged = run_for(rig, profile, policy, seconds, explore=explore, **options)
    rigged.save(path)
    return rigged.world.score
