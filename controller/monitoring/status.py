"""The fields of a status message that monitors use."""

from typing import Annotated

import msgspec

from controller.logs.blocks import Event
from plant_sim.profile import Profile


class LogHealth(msgspec.Struct):
    state: str
    rows: int
    lost: int


class Status(msgspec.Struct):
    run: int
    tick: int
    profile: Profile
    steps: int
    missed: int
    trips: int
    interventions: int
    state: str
    fault: str
    fault_detail: str
    obstacle: str
    policy: str
    demoted: str
    shadow: str
    link: str
    lockstep: bool
    realtime: bool
    values: dict[str, float]
    link_trouble: str
    link_errors: Annotated[int, msgspec.Meta(ge=0)]
    log: LogHealth
    # A replay or an older daemon lacks some of these.
    armed_steps: int | None = None
    cost: float | None = None
    force_rms_n: float | None = None
    episode: int = 0
    swing_ups: int = 0
    promotions: int = 0
    swing_up: str = ""
    experiment: str = ""
    revoked: str = ""
    target_m: float = 0.0
    arming: bool = False
    homed: bool = True
    motor_off: bool = False
    simulated: bool = False
    unattended: bool = False
    learning: bool = False
    ended: bool = False
    policy_file: bytes = b""
    last_trip: Event | None = None
    events: list[Event] = []
    trials: list[Event] = []
