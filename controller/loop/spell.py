"""What departs from the incumbent policy for a while: a candidate, or more exploration.

Each ends at a tick that is named beforehand, so nothing outside has to live to end it.
"""

from controller.policies.policy import Policy

SPELL_COMMANDS = frozenset({"candidate", "spell", "explore"})


class Spells:
    def __init__(self) -> None:
        self.candidate: Policy | None = None
        self.noise_n = 0.0
        self.flat = False  # whether the noise is the same for every policy, whatever its own sigma
        self.tried_until = self.explored_until = -1  # the last tick of each

    def obey(self, name: str, detail: str, policy: Policy | None) -> None:
        """`detail` is a candidate's name, "until tick 99", or "1.5 N [flat] until tick 99"."""
        words = detail.split()
        if name == "candidate":
            self.candidate, self.tried_until = policy, -1
        elif name == "spell":
            self.tried_until = int(words[-1])
        else:
            self.noise_n, self.explored_until = float(words[0]), int(words[-1])
            self.flat = "flat" in words

    def end(self) -> None:
        self.tried_until = self.explored_until = -1
