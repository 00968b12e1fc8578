"""Each flaw does what referee/rigs.py says, by figures worked out from the rig's constants."""

import math
from dataclasses import replace

import pytest
from pytest import approx

from referee.model import WARMING_S
from referee.rigs import BENCH, GRAVITY_M_S2, flawed
from referee.score import Score, Stay
from referee.world import World

# A long track, and a pole too light to shake the cart.
CART = replace(BENCH, end_stop_m=100.0, pole_kg=1e-6, inertia_kg_m2=1e-8, pivot_n_m_s=1e-7)
STALL_N = CART.force_n_v * CART.supply_v
DRAG_N_S_M = CART.viscous_n_s_m + CART.back_emf_n_s_m


def released(rig, x=0.0, v=0.0, theta=math.pi, **flaws):
    world = World(flawed(rig, 0, **flaws), hanging=True)
    world.place(x, v, theta, 0.0)
    return world


def driven(force_n, seconds=0.5, rig=CART, **flaws):
    world = released(rig, **flaws)
    world.drive(0.0, force_n / STALL_N)
    world.advance(seconds)
    return world


def speed(force_n, seconds=0.5, **flaws):
    return driven(force_n, seconds, **flaws).truth[1]


def test_a_clean_cart_follows_its_equation_after_the_delay():
    assert driven(4, 0.004).truth[:2] == approx((0, 0), abs=1e-9)
    top, time_s = (4 - 0.3) / DRAG_N_S_M, CART.cart_kg / DRAG_N_S_M
    v = top * (1 - math.exp(-0.0205 / time_s))
    assert driven(4, 0.0245).truth[0] == approx(top * 0.0205 - v * time_s, rel=0.002)
    assert speed(4) == approx(top, rel=1e-3)


def test_a_hanging_pole_swings_at_its_own_rate():
    world = released(replace(BENCH, pivot_n_m_s=0.0), theta=math.pi + 0.02)
    world.advance(10.25 * math.tau * math.sqrt(BENCH.pendulum_m / GRAVITY_M_S2))
    assert world.truth[2] == approx(math.pi, abs=2e-4)


def test_the_encoder_runs_ahead_of_the_cart_by_play_and_stretch():
    world = driven(4, play_m=0.0005, stretch_m_n=1e-4)
    pull_n = 0.3 + CART.viscous_n_s_m * world.truth[1]
    assert world.sensed[0] - world.truth[0] == approx(0.00025 + 1e-4 * pull_n, rel=0.01)


def test_stiction_holds_a_cart_at_rest_and_not_one_that_slides():
    assert speed(0.45) > 0.008
    assert abs(driven(0.45, stiction=0.6).truth[0]) < 1e-6
    assert speed(2, stiction=0.6) == approx(speed(2), rel=1e-3)


@pytest.mark.parametrize("direction", [0.2, -0.2])
@pytest.mark.parametrize("sign", [1, -1])
def test_friction_differs_by_direction(direction, sign):
    more = 1 + sign * direction
    top = (4 - 0.3 * more) / (CART.viscous_n_s_m * more + CART.back_emf_n_s_m)
    assert speed(4 * sign, direction=direction) == approx(sign * top, rel=1e-3)


def test_cogging_pulls_a_free_cart_into_a_detent_even_with_the_motor_open():
    world = released(replace(CART, dry_friction_n=0.0, coasts=True), x=0.002, cogging_n=0.15)
    world.advance(2)
    assert world.truth[0] == approx(math.pi * CART.pulley_radius_m / 12, rel=1e-3)


def test_lag_delays_the_force_by_its_time_constant():
    # With neither friction nor back-EMF, lag shifts the whole motion in time.
    free = replace(CART, dry_friction_n=0.0, viscous_n_s_m=0.0, back_emf_v_s_rad=1e-9)
    lost_s = 0.1 * (1 - speed(4, 0.104, rig=free, lag_s=0.003) / speed(4, 0.104, rig=free))
    assert lost_s == approx(0.003, rel=0.05)


def test_a_tilt_pulls_the_cart_downhill_and_leaves_the_angle_true():
    world = driven(4, 2, tilt_rad=0.02)
    weight_n = CART.cart_kg * (1 - CART.rotor_share) * GRAVITY_M_S2
    assert world.truth[1] - speed(4) == approx(0.02 * weight_n / DRAG_N_S_M, rel=0.01)
    assert world.sensed[2] == approx(math.pi, abs=1e-3)


def test_a_cable_is_a_spring():
    world = driven(2, 8, cable_n_m=20.0)
    assert world.truth[0] == approx(CART.cable_slack_m + (2 - 0.3) / 20, abs=1e-4)


@pytest.mark.parametrize(("share", "sticks"), [(0.9, True), (1.1, False)])
def test_pivot_friction_holds_a_small_lean(share, sticks):
    lean = share * 0.0003 / (BENCH.pole_kg * GRAVITY_M_S2 * BENCH.centre_of_mass_m)
    world = released(BENCH, theta=lean, pivot_n_m=0.0003)
    world.advance(1)
    assert (world.truth[2] < 1.01 * lean) == sticks


def test_a_sagging_supply_is_resistance_in_series_at_full_duty():
    weaker = replace(CART, resistance_ohm=CART.resistance_ohm + 1.5)
    assert speed(STALL_N, sag_ohm=1.5) == approx(speed(STALL_N, rig=weaker), rel=1e-3)


def test_a_dead_band_swallows_its_volts():
    assert speed(-4, dead_band_v=2.0) == approx(speed(-4 + 2 * CART.force_n_v), rel=1e-3)
    assert speed(1.2, dead_band_v=2.0) == approx(0, abs=1e-9)


@pytest.mark.parametrize("lag_s", [0.0, 0.003])
def test_a_stalled_motor_warms_and_weakens(lag_s):
    # A stiff cable is the force gauge.
    gauge = replace(CART, dry_friction_n=0.0, cable_slack_m=0.0)
    world = driven(STALL_N, 6, rig=gauge, warming=0.5, cable_n_m=500.0, lag_s=lag_s)
    rise = STALL_N / (500 * world.truth[0]) - 1
    assert rise == approx(0.5 * (1 - math.exp(-6 / WARMING_S)), rel=0.05)


def test_an_eccentric_encoder_is_true_when_hanging_and_off_when_upright():
    assert released(BENCH, eccentric_rad=0.002).sensed[2] == approx(math.pi)
    upright = released(BENCH, theta=0.0, eccentric_rad=0.002).sensed[2]
    assert upright == approx(0.004 * math.sin(BENCH.eccentric_phase_rad))


def test_a_zero_creeps():
    world = driven(0, 2, creep_rad_s=0.01)
    assert world.sensed[2] - world.truth[2] == approx(0.02)


# The half step of back-EMF that is added to the mass stays there while the motor is open.
@pytest.mark.parametrize(("coasts", "error"), [(False, 0.002), (True, 0.015)])
def test_a_shorted_motor_brakes_and_an_open_one_does_not(coasts, error):
    world = released(replace(CART, dry_friction_n=0.0, coasts=coasts), v=0.4)
    world.advance(1)
    drag_n_s_m = CART.viscous_n_s_m if coasts else DRAG_N_S_M
    assert world.truth[0] == approx(0.4 * CART.cart_kg / drag_n_s_m, rel=error)


def test_an_end_stop_is_hard_and_each_contact_counts_with_its_speed():
    world = driven(STALL_N, 1, rig=replace(CART, end_stop_m=0.18))
    world.drive(1, -0.5)
    world.advance(4)
    assert world.truth[0] == approx(-0.18, abs=1e-4)
    assert world.score.contacts == 2
    assert world.score.contact_m_s == approx(speed(STALL_N), rel=0.01)
    assert 0.18 <= world.score.farthest_m < 0.181


def test_a_push_can_send_the_pole_over_the_top():
    world = released(BENCH)
    world.push(16.0)
    world.advance(0.5)
    assert world.truth[2] > math.tau


def test_a_pole_that_swings_by_is_neither_caught_nor_dropped():
    world = World(BENCH, hanging=True)
    world.push(25.0)
    world.drive(0.0, 0.0)
    world.advance(2.0)
    score = world.score
    assert world.truth[2] > 3 * math.pi and score.first_catch_s is None
    assert score.catches == score.angle_falls == score.falls == score.upright_s == 0


def test_a_catch_is_dated_to_the_start_of_its_stay_and_only_then_can_the_pole_fall():
    score = Score()
    stay = Stay(score)
    for step, within in enumerate("..##..######..#####."):
        stay.add(within == "#", step / 4, period_s=0.25)
    assert (score.catches, score.first_catch_s, score.angle_falls) == (2, 1.5, 2)
    assert (score.upright_s, score.longest_upright_s) == (2.75, 1.5)


def test_only_going_out_past_the_travel_limit_is_a_breach():
    world = World(BENCH, hanging=True)
    world.place(0.14, 0.0, math.pi, 0.0)
    world.drive(0.0, -0.2)
    world.advance(0.5)
    score = world.score
    assert abs(world.truth[0]) < 0.13 and score.travel_breaches == score.falls == 0
    world.advance(5.0)
    assert (score.travel_breaches, score.driven_breaches, score.falls) == (1, 1, 1)
    world.stop(5.0)
    world.place(0.129, 0.5, math.pi, 0.0)
    world.advance(6.0)
    assert (score.travel_breaches, score.driven_breaches, score.angle_falls) == (2, 1, 0)
