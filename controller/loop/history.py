"""What a run's events come to: the profile and policy in force, and the events worth listing."""

from collections import deque

import msgspec

from controller.logs.blocks import Event, Header
from controller.loop.refit import Refit

MOST_DETAIL = 300
# A trial's inner steps, and commands that the change of mode after them repeats.
_UNLISTED = frozenset({"spell", "explore", "jogs", "finish", "stop", "home", "revoke"})


class History:
    """Takes a run's events in order. It keeps the last `most` of each list, or else all."""

    def __init__(self, header: Header, most: int | None = None) -> None:
        self.profile = header.profile
        self.policy_name, self.policy = header.policy_name, header.policy
        self.simulated = False
        self.last_trip: Event | None = None
        self.listed: deque[Event] = deque(maxlen=most)
        self.trials: deque[Event] = deque(maxlen=most)  # and each load of a policy
        self._restarting = False  # after an episode that reached its end

    def see(self, event: Event) -> None:
        brief = Event(max(0, event.tick), event.name, event.detail[:MOST_DETAIL])
        match event.name:
            case "plant":
                self.simulated = event.detail == "simulated"
            case "refit":
                self.profile = msgspec.msgpack.decode(event.refit, type=Refit).profile
            case "load":
                self.policy_name, self.policy = event.detail, event.policy
                self.trials.append(brief)
            case "trial":
                self.trials.append(brief)
            case "fault" if event.detail.partition(":")[0] not in ("stop", "finished"):
                self.last_trip = brief
        if not self._is_routine(event):
            self.listed.append(brief)

    def _is_routine(self, event: Event) -> bool:
        restarting = self._restarting
        finished = event.name == "fault" and event.detail.startswith("finished")
        self._restarting = finished or (restarting and event.name == "disarmed")
        if finished or (restarting and event.name in ("disarmed", "armed")):
            return True
        return event.name in _UNLISTED or (
            event.name in ("candidate", "disarm") and not event.detail
        )
