import re
from pathlib import Path

import msgspec
import numpy as np
import pytest

from hil.packets import FULL_SCALE
from hil.units import Units
from plant_sim.actuator import actuator_of
from plant_sim.errors import UprightError
from plant_sim.plausibility import absurdity
from plant_sim.profile import Motor, Profile
from plant_sim.profile_file import BUILT_IN, load_profile, save_profile
from testbed.harness import ROOT, Rigged, changed

BENCH = (BUILT_IN / "bench.toml").read_text()
STORED = Path(__file__).with_name("format-1.toml")


@pytest.mark.parametrize(
    "old, new, named",
    [
        ("mass_kg = 0.370", "mas_kg = 0.370", "`mas_kg` - at `cart`; did you mean `mass_kg`"),
        ("[limits]", "[limit]", "did you mean `limits`"),
        ("[cart]", "delay_s = 0\n[cart]", "`delay_s`; move it under [motor]"),
        ("supply_v = 12.0", "", "`supply_v` - at `motor`"),
        ("period_s = 0.02", "", "period_s"),
        ("mass_kg = 0.0764", "mass_kg = -1", "pole.mass_kg"),
        ("mass_kg = 0.0764", "mass_kg = nan", "pole.mass_kg"),
        ("mass_kg = 0.0764", "mass_kg = inf", "pole.mass_kg"),
        ("mass_kg = 0.0764", 'mass_kg = "76 g"', "pole.mass_kg"),
        ("period_s = 0.02", "period_s = 20", "period_s"),
        ("delay_s = 0.004", 'driver = "A9999"', "motor.driver must be one of pwm-dir, "),
        ("delay_s = 0.004", 'driver = "A4988"', "motor.supply_v is not a key of a stepper"),
        ("delay_s = 0.004", "force_per_volt_n = 1", "motor.resistance_ohm is not a key of a motor"),
        ("delay_s = 0.004", "drag_n_s_m = 9", "motor.drag_n_s_m is not a key of a DC motor"),
        ("[uncertainty]", "acceleration_m_s2 = 3\n[uncertainty]", "only for a rig that is told"),
        ("delay_s = 0.004", "sign = 0", "motor.sign"),
        ("delay_s = 0.004", "dead_band_v = 12", "motor.dead_band_v"),
        ("dry_friction_n = 0.3", "dry_friction_n = 8", "cart.dry_friction_n"),
        ("force_n = 7.5", "force_n = 9", "limits.force_n is more than the 7.574 N"),
        ("force_n = 7.5", "force_n = 10.1", "limits.force_n"),
        ("angle_deg = 12.0", "angle_deg = 12.1", "limits.angle_deg"),
        ("travel_m = 0.13", "travel_m = 2.5", "limits.travel_m"),
        ("travel_m = 0.13", "travel_m = 0.18", "limits.travel_m"),
        ("force_n = 7.5", "force_n = 7.7", "limits.force_n is more than the 7.574 N"),
        ("inertia_kg_m2 = 0.0012", "inertia_kg_m2 = 1200", "units of pole.inertia_kg_m2"),
        ("inertia_kg_m2 = 0.0012", "inertia_kg_m2 = 12", "59 s to swing"),
        ("centre_of_mass_m = 0.18", "centre_of_mass_m = 180", "pole.centre_of_mass_m"),
        ("centre_of_mass_m = 0.18", "centre_of_mass_m = 5e-324", "pole.centre_of_mass_m"),
        ("0.18\ninertia_kg_m2 = 0.0012", "0.00018\ninertia_kg_m2 = 0", "between two control"),
        ("0.18\ninertia_kg_m2 = 0.0012", "1e-200\ninertia_kg_m2 = 0", "between two control"),
        ("mass_kg = 0.370", "mass_kg = 370", "units of cart.mass_kg"),
        ("mass_kg = 0.0764", "mass_kg = 76.4", "units of pole.mass_kg"),
        ("viscous_n_m_s = 0.0005", "viscous_n_m_s = 500", "units of pole.viscous_n_m_s"),
        ("torque_n_m_a = 0.1336", "torque_n_m_a = 133.6", "torque_n_m_a"),
        ("back_emf_v_s_rad = 0.2842", "back_emf_v_s_rad = 29.8", "back_emf_v_s_rad"),
        ("[cart]", "gravity_m_s2 = 981\n[cart]", "units of gravity_m_s2"),
        ("[pole]", "constant_force_n = -7.3\n[pole]", "both ways against 7.6 N"),
        ("dry_friction_n = 0.3", "dry_friction_n = 5\nfriction_bias = -0.6", "against 8 N"),
        ("[pole]", "friction_bias = 20\n[pole]", "cart.friction_bias"),
        ("[pole]", "[cost]\nforce = 0\n[pole]", "cost.force"),
        ("[pole]", "[cost]\nangel = 1\n[pole]", "did you mean `angle`"),
        ("format = 1", "format = 2", "format"),
        ("mass_kg = 0.370", "mass_kg = 0,370", "line 8"),
    ],
)
def test_a_bad_profile_is_refused_with_the_name_of_the_key(tmp_path, old, new, named):
    assert old in BENCH
    (tmp_path / "rig.toml").write_text(BENCH.replace(old, new))
    with pytest.raises(UprightError, match=re.escape(named)):
        load_profile(tmp_path / "rig.toml")


@pytest.mark.parametrize("typed", [7.575, 7.58, 7.6])
def test_a_limit_that_is_the_motors_force_rounded_up_is_that_force(tmp_path, typed):
    (tmp_path / "rig.toml").write_text(BENCH.replace("force_n = 7.5", f"force_n = {typed}"))
    profile = load_profile(tmp_path / "rig.toml")
    assert profile.limits.force_n == pytest.approx(12 * 0.1336 / 10.69 / 0.0198)
    assert FULL_SCALE - 1 <= Units(profile).command(typed) <= FULL_SCALE


def test_a_log_opens_whatever_its_profile_describes():
    absurd = changed(load_profile("bench"), pole={"inertia_kg_m2": 900.0})
    assert absurdity(absurd)
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(absurd), type=Profile) == absurd


def test_a_profile_saved_on_windows_is_the_same(tmp_path):
    (tmp_path / "rig.toml").write_text(BENCH, "utf-8-sig", newline="\r\n")
    assert load_profile(tmp_path / "rig.toml") == load_profile("bench")


@pytest.mark.parametrize("plant", ["cartpole", "bench", "truck", STORED])
def test_a_saved_profile_loads_unchanged(tmp_path, plant):
    save_profile(load_profile(plant), tmp_path / "rig.toml")
    assert load_profile(tmp_path / "rig.toml") == load_profile(plant)


def test_the_stored_sample_opens_and_everything_follows_from_it():
    profile = load_profile(STORED)
    assert (profile.motor.force_n_v, profile.motor.back_emf_n_s_m) == pytest.approx((0.5, 2))
    rig = Rigged(profile, "emulator", explore=1).run(500)
    assert rig.armed and (rig.stats.missed, rig.stats.trips) == (0, 0)


def test_the_manual_names_every_key():
    manual = (ROOT / "docs/profiles.md").read_text()
    for plant in "bench", "truck":
        for name, value in msgspec.to_builtins(load_profile(plant)).items():
            keys = [f"{name}.{key}" for key in value] if isinstance(value, dict) else [name]
            assert all(f"`{key}`" in manual for key in keys), keys


def test_force_and_volts_are_inverses_across_the_dead_band():
    motor = Motor(12, resistance_ohm=2, torque_n_m_a=0.01, pulley_radius_m=0.01, dead_band_v=1)
    volts, forces = [-5.0, -0.5, 0.0, 1.0, 3.0], [-2, 0, 0, 0, 1]
    assert [motor.force_n(v) for v in volts] == motor.force_n(np.array(volts)).tolist() == forces
    assert [motor.volts(f) for f in forces] == [-5, 0, 0, 0, 3]
    assert motor.volts(np.array(forces)).tolist() == [-5, 0, 0, 0, 3]


def test_force_per_volt_and_drag_describe_the_same_motor(tmp_path):
    bench = load_profile("bench")
    old = BENCH[BENCH.index("resistance_ohm") : BENCH.index("delay_s")]
    new = f"force_per_volt_n = {bench.motor.force_n_v}\ndrag_n_s_m = {bench.motor.back_emf_n_s_m}\n"
    (tmp_path / "a.toml").write_text(BENCH.replace(old, new))
    assert actuator_of(load_profile(tmp_path / "a.toml")) == actuator_of(bench)


def test_a_saved_profile_has_no_key_of_another_motor(tmp_path):
    save_profile(load_profile("stepper"), tmp_path / "a.toml")
    assert load_profile(tmp_path / "a.toml") == load_profile("stepper")
    assert "supply_v" not in (tmp_path / "a.toml").read_text()
