"""From logs to a fit, with the checks that refuse a recording which cannot give one."""

import math
from collections.abc import Sequence

from controller.identification import shooting
from controller.identification.profiles import GRAVITY_M_S2, assumed_profile, first_guess
from controller.identification.rough import Mismatch, check_conventions, rough_fit
from controller.identification.shooting import Fit
from controller.logs.reader import Log
from controller.recordings import checks
from controller.recordings import recording as recordings
from controller.recordings.recording import Recording
from plant_sim.profile import CartPole

LEAST_S = 5.0
# No effect comes before its cause, but a logger that reads the command and the encoders at
# different moments can make it seem to. Beyond this, the column is misaligned.
EARLIEST_S = -0.0075


def sampled(logs: Sequence[Log], base: CartPole | None) -> Recording:
    return recordings.sample(recordings.read(logs, base, "reading"), logs[0].header.period_s)


class Late(Mismatch):
    def __init__(self, delay_s: float, period_s: float, imported: bool) -> None:
        self.rows = rows_late(delay_s, period_s)
        remedy = f"import again with --late {self.rows}" if imported else "check the rig's echo"
        super().__init__(
            f"the cart moves {-1e3 * delay_s:.0f} ms before its command, so that column is "
            f"misaligned; {remedy}"
        )


def rows_late(delay_s: float, period_s: float) -> int:
    return max(1, math.ceil(-delay_s / period_s - 0.25)) if delay_s < EARLIEST_S else 0


def assume(
    recording: Recording, period_s: float, name: str, command: str, end_stop_m: float | None
) -> CartPole:
    """A base profile for a recording that was read with none."""
    checks.check_driven(recording, period_s, LEAST_S)
    rough = rough_fit(recording, period_s)
    check_conventions(rough, GRAVITY_M_S2, imported=True)
    return assumed_profile(name, recording, period_s, rough, command, end_stop_m)


def identify(recording: Recording, period_s: float, base: CartPole, imported: bool) -> Fit:
    checks.check_driven(recording, period_s, LEAST_S)
    rough = rough_fit(recording, period_s, signed=not imported)
    check_conventions(rough, base.gravity_m_s2, imported)
    fit = shooting.fit(base, recording, period_s, first_guess(base, rough))
    if fit.values.delay_s + fit.errors.delay_s < EARLIEST_S:
        raise Late(fit.values.delay_s, period_s, imported)
    if imported and abs(fit.values.offset_rad) > 0.99 * shooting.MOST_OFFSET_RAD:
        raise Mismatch("zero is not upright; check --upright in the import")
    return fit
