"""What truly happened to a rig, whatever its encoders and its controller believe."""

from dataclasses import asdict, dataclass

POSITION_WEIGHT, ANGLE_WEIGHT, FORCE_WEIGHT = 1.0, 5.0, 0.3
# No pole that merely swings by stays within its limit for so long.
CATCH_S = 1.0


@dataclass(slots=True)
class Score:
    # Taken once a period while the motor is driven.
    steps: int = 0
    total_cost: float = 0.0
    peak_x_m: float = 0.0
    peak_theta_deg: float = 0.0
    falls: int = 0  # spells of driving in which the cart, or a pole that was up, passed its limit
    stops: int = 0  # spells of driving that have ended, for any reason
    # Taken all the time, since a cart goes farthest after its motor has stopped.
    farthest_m: float = 0.0
    peak_motor_n: float = 0.0  # what the motor really exerts, away from the end stops
    contacts: int = 0  # with an end stop
    contact_m_s: float = 0.0  # the speed of the fastest
    travel_breaches: int = 0  # times that the cart went beyond its travel limit
    driven_breaches: int = 0  # those with the motor driven
    # The pole is up once a hand has let go of it within its limit, or it has stayed there CATCH_S.
    catches: int = 0  # times that it got up with no hand
    first_catch_s: float | None = None  # when the first such stay began
    angle_falls: int = 0  # times that it was up and passed its limit
    upright_s: float = 0.0
    longest_upright_s: float = 0.0

    @property
    def cost(self) -> float:
        """The mean stage cost."""
        return self.total_cost / max(self.steps, 1)

    def summary(self) -> dict[str, float | None]:
        return {"cost": self.cost} | asdict(self)


class Stay:
    """Scores the pole's stays within its angle limit."""

    def __init__(self, score: Score) -> None:
        self._score = score
        self.begin(up=False)

    def begin(self, up: bool) -> None:
        self.up, self._lasted_s = up, 0.0

    def add(self, within: bool, now_s: float, period_s: float) -> None:
        score = self._score
        if not within:
            score.angle_falls += self.up
            self.begin(up=False)
            return
        self._lasted_s += period_s
        if self.up:
            score.upright_s += period_s
        elif self._lasted_s > CATCH_S - period_s / 2:
            self.up = True
            score.upright_s += self._lasted_s
            score.catches += 1
            if score.first_catch_s is None:
                score.first_catch_s = now_s + period_s - self._lasted_s
        if self.up:
            score.longest_upright_s = max(score.longest_upright_s, self._lasted_s)


def stage_cost(travel_share: float, angle_share: float, force_share: float) -> float:
    return (
        POSITION_WEIGHT * travel_share**2
        + ANGLE_WEIGHT * angle_share**2
        + FORCE_WEIGHT * force_share**2
    )
