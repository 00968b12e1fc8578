"""Seeded faults for a simulated rig, written NAME[=VALUE][@SECONDS]."""

import math
import random
from collections.abc import Iterable
from typing import NamedTuple

from plant_sim.errors import UprightError


class Kind(NamedTuple):
    default: float
    least: float
    most: float


# docs/emulator.md says what each one does.
KINDS = {
    "drop": Kind(1e-4, 0, 1),
    "insert": Kind(1e-4, 0, 1),
    "flip": Kind(1e-4, 0, 1),
    "lose": Kind(0.002, 0, 1),
    "text": Kind(0.05, 0, 1),
    "delay": Kind(0.005, 0, 10),
    "batch": Kind(0.016, 0, 1),
    "boot": Kind(3, 0, 60),
    "reboot": Kind(0.5, 0, 60),
    "unplug": Kind(1, 0, 1e9),
    "freeze-cart": Kind(1, 0, 1),
    "freeze-pole": Kind(1, 0, 1),
    "reverse-cart": Kind(1, 0, 1),
    "reverse-pole": Kind(1, 0, 1),
    "reverse-motor": Kind(1, 0, 1),
    "miswired": Kind(1, -1, 1),
    "miswired-zero": Kind(1, -1, 1),
    "drift": Kind(0.014, -0.2, 0.2),
    "wrap": Kind(1, 0, 1),
    "absolute": Kind(1, 0, 1),
    "push": Kind(0.3, -20, 20),
    "version": Kind(2, 0, 255),
    "hang": Kind(1, 0, 1),
    "estop": Kind(1, 0, 1),
    "sensor": Kind(1, 0, 1),
    "switches": Kind(0.005, 0, 1),
    "open-switch": Kind(1, 0, 1),
    "jam": Kind(1, 0, 1),
    "lift": Kind(1, 0, 1),
    "flaws": Kind(1, 0, 4),
    "belt": Kind(1, 0, 4),
    "stiction": Kind(1, 0, 4),
    "cable": Kind(1, 0, 4),
    "tilt": Kind(1, -4, 4),
    "uneven-friction": Kind(1, -4, 4),
    "pivot": Kind(1, 0, 4),
    "lag": Kind(1, 0, 4),
    "dead-band": Kind(1, 0, 4),
    "creep": Kind(1, -100, 100),
}


class Injection(NamedTuple):
    at_us: int
    name: str
    value: float


def parse(text: str) -> Injection:
    head, _, when = text.partition("@")
    name, _, amount = head.partition("=")
    name = name.strip().lower()
    if name not in KINDS:
        raise UprightError(f"unknown fault {name!r}; choose from {', '.join(KINDS)}")
    kind = KINDS[name]
    try:
        value, at_s = float(amount or kind.default), float(when or 0)
    except ValueError:
        value = at_s = math.nan
    if not (kind.least <= value <= kind.most and 0 <= at_s <= 1e9):
        raise UprightError(
            f"bad fault {text!r}; write {name}=VALUE@SECONDS, "
            f"with a value from {kind.least:g} to {kind.most:g}"
        )
    return Injection(round(at_s * 1e6), name, value)


class Injector:
    """A schedule. Once a fault is due, its value stays in `active` until the next of its name."""

    def __init__(self, texts: Iterable[str] = (), seed: int = 0) -> None:
        self._waiting = sorted(map(parse, texts), reverse=True)
        self.active = dict.fromkeys(KINDS, 0.0)
        self.rng = random.Random(seed)

    @property
    def next_us(self) -> float:
        return self._waiting[-1].at_us if self._waiting else math.inf

    def includes(self, name: str) -> bool:
        return any(fault.name == name for fault in self._waiting)

    def add(self, fault: Injection) -> None:
        self._waiting = sorted([*self._waiting, fault], reverse=True)

    def take(self) -> Injection:
        fault = self._waiting.pop()
        self.active[fault.name] = fault.value
        return fault

    def spoil(self, data: bytes) -> bytes:
        """One frame after the line's noise."""
        active, chance = self.active, self.rng.random
        if active["lose"] and chance() < active["lose"]:
            return b""
        if not (active["drop"] or active["insert"] or active["flip"]):
            return data
        spoilt = bytearray()
        for byte in data:
            if chance() < active["insert"]:
                spoilt.append(self.rng.randrange(256))
            if chance() < active["flip"]:
                byte ^= 1 << self.rng.randrange(8)
            if chance() >= active["drop"]:
                spoilt.append(byte)
        return bytes(spoilt)
