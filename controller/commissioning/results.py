"""The files that commissioning leaves: the profile, the policies, a run's options and a page."""

from html import escape
from pathlib import Path

import msgspec

from controller.commissioning.fitting import Fitted
from controller.commissioning.proving import Setup
from hil.simulated.boards import BOARDS
from plant_sim.errors import UprightError
from plant_sim.profile import CartPole
from plant_sim.profile_file import profile_toml
from plant_sim.runtime.files import new_file

PROFILE, BALANCE, SWING_UP = "rig.toml", "balance.policy", "swing-up.policy"
RUN, REPORT = "run.toml", "report.html"

PROVEN = "The rig has swung up and balanced with it."
UNPROVEN = "The rig has NOT balanced with it."
ROUGH = "Only its signs, scales, track and pole are measured; the motor's values are rough."

_COMMENTS = {
    "period_s": "between two control steps",
    "cart.mass_kg": "as given, unless the pole's pull showed more",
    "cart.end_stop_m": "half of the track, as given",
    "cart.viscous_n_s_m": "fitted, with the motor's back-EMF in it",
    "cart.dry_friction_n": "fitted",
    "cart.friction_bias": "fitted: how much higher friction is towards +x",
    "cart.constant_force_n": "fitted: towards +x, from a cable or a tilt",
    "pole.mass_kg": "as given",
    "pole.centre_of_mass_m": "from the fitted swing, for a pole of the usual shape",
    "pole.inertia_kg_m2": "likewise",
    "pole.viscous_n_m_s": "fitted",
    "motor.supply_v": "not measured; only shares of it matter",
    "motor.resistance_ohm": "1, so that torque_n_m_a is newtons per volt",
    "motor.torque_n_m_a": "fitted, from how fast the motor moves the cart's mass",
    "motor.pulley_radius_m": "1, for the same reason",
    "motor.back_emf_v_s_rad": "counted in cart.viscous_n_s_m",
    "motor.dead_band_v": "fitted",
    "motor.delay_s": "fitted",
    "motor.sign": "measured",
    "motor.driver": "as in the firmware",
    "sensors.cart_m_per_count": "the track, over the counts from end to end",
    "sensors.pole_counts_per_turn": "as given, and borne out by the pole's swing",
    "sensors.pole_sign": "measured",
    "sensors.angle_offset_deg": "fitted",
    "limits.force_n": "leaves room within the envelope for the error of the motor's fit",
    "limits.travel_m": "either side of the centre; the rest is room to stop in",
    "limits.homing_share": "of force_n; it must overcome friction",
    "uncertainty.mass": "these are from the fit, and the safety filter allows for them",
    "cost.force": "raise it and train again for a gentler policy",
    "serial.baud": "as in the firmware",
}
# What differs on a ramped rig, whose motion shows no forces.
_RAMPED_COMMENTS = {key: "" for key in _COMMENTS if key.startswith("cart.")} | {
    "motor.torque_n_m_a": "as in the draft, or from the first probe: no ramp shows it",
    "motor.back_emf_v_s_rad": "fitted: the volts for each m/s",
    "motor.dead_band_v": "fitted, with the friction in it",
    "limits.force_n": "leaves room within the envelope for friction",
}


def check_folder(folder: Path, link: str) -> None:
    """Refuse, before anything moves, what could not be written afterwards."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UprightError(f"{folder} already exists; choose another --out or remove it")
    _run_options(folder, link)


def save_profile(folder: Path, profile: CartPole, standing: str) -> None:
    lines = [f"# Written by `upright commission`. {standing}", "# docs/profiles.md has every key."]
    section, comments = "", _COMMENTS | (_RAMPED_COMMENTS if profile.ramped else {})
    for line in profile_toml(profile).decode().split("\n"):
        if line.startswith("["):
            section = line.strip("[]") + "."
        comment = comments.get(section + line.partition(" = ")[0])
        lines.append(f"{line:<31} # {comment}" if comment else line)
    _write(folder / PROFILE, "\n".join(lines))


def save_policies(folder: Path, setup: Setup) -> None:
    setup.balance.save(folder / BALANCE, overwrite=True)
    setup.swing_up.save(folder / SWING_UP, overwrite=True)


def save_run(folder: Path, link: str) -> None:
    head = "# For `upright run --config`. Its paths are absolute: edit them if this folder moves.\n"
    _write(folder / RUN, head + _run_options(folder, link).decode())


def save_report(folder: Path, page: str, fitted: Fitted, figures: dict[str, str]) -> None:
    """`page` is the report of the last log. The figures and the fit go in under its heading."""
    fit = [
        (name, f"{value:.4g}", f"{low:.4g} to {high:.4g}")
        for name, (value, _, low, high) in fitted.parameters.items()
    ]
    left = "{force_n:.2f} N, {x_mm:.2f} mm and {theta_deg:.2f}° RMS".format(**fitted.misfit)
    cards = _card("Commissioning", [*figures.items(), ("left unexplained by the fit", left)])
    cards += _card("The fit, with 95% ranges", fit)
    page = page.replace("</header>", f"</header><div class=grid>{cards}</div>", 1)
    _write(folder / REPORT, page)


def _run_options(folder: Path, link: str) -> bytes:
    folder = folder.absolute()
    if link not in BOARDS and "://" not in link:
        link = str(Path(link).absolute())
    files = {"plant": PROFILE, "policy": BALANCE, "swing_up": SWING_UP}
    options = {"link": link} | {key: str(folder / name) for key, name in files.items()}
    return msgspec.toml.encode(options)


def _card(heading: str, rows: list[tuple[str, str]] | list[tuple[str, str, str]]) -> str:
    cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
    table = "".join(f"<tr>{row}</tr>" for row in cells)
    return f"<section><h2>{heading}</h2><table><tbody>{table}</tbody></table></section>"


def _write(path: Path, text: str) -> None:
    with new_file(path, overwrite=True) as scratch:
        scratch.write_text(text, "utf-8", "replace")
