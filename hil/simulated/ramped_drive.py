"""The emulator's motor output: a duty as commanded, or after a RampConfig a level that it ramps."""

import math

from hil.packets import FULL_SCALE, RAMP_US, RampConfig
from hil.simulated.hardware import Hardware

CHECK_US = 1000
SMOOTHING = 8  # in checks


class RampedDrive:
    def __init__(self, hardware: Hardware) -> None:
        self.config: RampConfig | None = None
        self.level = 0.0
        self.next_us = math.inf  # when `check` is due
        self.jogging = False
        self._hardware = hardware
        self._value: float | None = None  # None on the way to rest
        self._braking = 0
        self._summed_us = self._cart = 0
        self._asked = self._seen = 0.0

    @property
    def slowing(self) -> bool:
        return self._value is None and bool(self.level)

    def configure(self, now_us: int, config: RampConfig | None) -> None:
        if config is None and not self._hardware.stepper:
            self.cut(now_us)
        # A stepper that gets a plain Config still has to slow down.
        self.config = config or (self.config if self._hardware.stepper else None)

    def drive(self, now_us: int, value: float) -> None:
        if self.config is None:
            self._hardware.drive(now_us, value)
            return
        if self.next_us == math.inf:
            self.next_us, self._summed_us = now_us + CHECK_US, now_us
            self._asked = self._seen = 0.0
            self._cart = self._count(now_us)
            self._hardware.drive(now_us, 0)
        self._sum(now_us)
        # It never falls on the move, or a limit of 0 would leave the cart no brake.
        self._braking = max(self._braking if self.level else 0, self.config.drive_limit)
        self._value = value

    def short(self, now_us: int) -> None:
        self._sum(now_us)
        self._value = None
        if not self.level:
            self.next_us = math.inf
            self._hardware.short(now_us)

    def cut(self, now_us: int) -> None:
        """End a ramp at once."""
        self._value = None
        if self.next_us < math.inf:
            self.level = 0.0
            self.short(now_us)

    def check(self) -> None:
        config, now_us = self.config, int(self.next_us)
        assert config
        self.next_us += CHECK_US
        self._sum(now_us)
        if self._value is None and not self.level:
            self.short(now_us)
        elif self._hardware.stepper:
            self._hardware.step(now_us, config.top_rate * self.level / FULL_SCALE)
        else:
            self._bound(config, self._count(now_us))
            dead_band = math.copysign(config.dead_band, self.level) if self.level else 0
            self._hardware.drive(now_us, self.level + dead_band)

    def _sum(self, now_us: int) -> None:
        share, self._summed_us = (now_us - self._summed_us) / RAMP_US, now_us
        if self._value is None:
            self._clamp(max(0.0, abs(self.level) - share * self._braking))
        elif self.config:
            self.level += share * self._value
            self._clamp(FULL_SCALE - self.config.dead_band)

    def _bound(self, config: RampConfig, cart: int) -> None:
        self._asked += self.level - self._asked / SMOOTHING
        self._seen += config.emf * (cart - self._cart) - self._seen / SMOOTHING
        self._cart = cart
        jogging = self.jogging and self._value is not None
        bound = abs(self._seen) / SMOOTHING + (config.jog_headroom if jogging else config.headroom)
        if abs(self._asked) / SMOOTHING > bound:
            self._clamp(bound)

    def _clamp(self, most: float) -> None:
        self.level = max(-most, min(most, self.level))

    def _count(self, now_us: int) -> int:
        self._hardware.physics.advance(now_us)
        return self._hardware.counts(now_us)[0]
