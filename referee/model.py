"""A rig as a MuJoCo model. All its fast physics is here, so that Python need not see each step.

MuJoCo's Euler step is a leapfrog step whose positions are half a step ahead of its speeds. Drag is
explicit, and half a step of it is added to the mass, which makes it the trapezoidal rule.
"""

import math

import mujoco

from referee.rigs import GRAVITY_M_S2, Rig
from referee.stepper import spring_of

STEP_S = 0.001
# The most of the belt's oscillation that one step may cover.
BELT_STEP_RAD = 0.7
# With play and no stretch, the belt is still this compliant.
LEAST_STRETCH_M_N = 1e-5
BELT_N_S_M_KG = 5.4  # damping, for each kilogram of cart
STICTION_FADES_M_S = 0.018
DETENTS_PER_TURN = 12
WARMING_S = 60.0
MOTOR_GROUP = 1  # of actuators: switched off, the motor's circuit is open


def has_belt(rig: Rig) -> bool:
    return bool(rig.flaws.play_m or rig.flaws.stretch_m_n)


def step_for(rig: Rig) -> float:
    """The longest step that divides a millisecond and resolves the belt and a stepper's field."""
    stiffness_n_m = has_belt(rig) * _belt_n_m(rig) + spring_of(rig)[0]
    if not stiffness_n_m:
        return STEP_S
    reduced_kg = rig.cart_kg * rig.rotor_share * (1 - rig.rotor_share)
    rate_rad_s = math.sqrt(stiffness_n_m / reduced_kg)
    return STEP_S / math.ceil(rate_rad_s * STEP_S / BELT_STEP_RAD)


def control_per_volt(rig: Rig) -> float:
    """MuJoCo's motor has one constant, the geometric mean of ours. This restores the force."""
    return math.sqrt(rig.torque_n_m_a / rig.back_emf_v_s_rad)


def build(rig: Rig, step_s: float) -> mujoco.MjModel:
    """The joints are cart, pole and, with a belt, rotor. The first control is the motor's."""
    flaws, belt = rig.flaws, has_belt(rig)
    rotor_kg = rig.cart_kg * rig.rotor_share
    # The rotor has inertia along the track, but no weight.
    drag_n_s_m = spring_of(rig)[1] if rig.pull_out_n else rig.back_emf_n_s_m
    rotor_armature = rotor_kg + 0.5 * step_s * drag_n_s_m
    cart_armature = 0.5 * step_s * rig.viscous_n_s_m + (0 if belt else rotor_armature)
    rotor = f"""
        <body>
          <joint name="rotor" type="slide" axis="1 0 0" armature="{rotor_armature}"/>
          <inertial pos="0 0 0" mass="1e-9" diaginertia="1 1 1"/>
        </body>"""
    tendon = f"""
        <fixed stiffness="{_belt_n_m(rig)}" damping="{BELT_N_S_M_KG * rig.cart_kg}"
               springlength="{-flaws.play_m / 2} {flaws.play_m / 2}">
          <joint joint="rotor" coef="1"/> <joint joint="cart" coef="-1"/>
        </fixed>"""
    inertia = rig.inertia_kg_m2
    along, down = GRAVITY_M_S2 * math.sin(flaws.tilt_rad), GRAVITY_M_S2 * math.cos(flaws.tilt_rad)
    return mujoco.MjModel.from_xml_string(f"""
    <mujoco>
      <option timestep="{step_s}" jacobian="dense" gravity="{along} 0 {-down}">
        <flag eulerdamp="disable" contact="disable" equality="disable" sensor="disable"
              island="disable"/>
      </option>
      <size memory="64K"/>
      <default>
        <joint solreffriction="{2 * step_s} 1" solimpfriction="0.9999 0.9999 0.001"
               solreflimit="0.002 1" solimplimit="0.99 0.99 0.001"/>
      </default>
      <worldbody>
        <body>
          <joint name="cart" type="slide" axis="1 0 0" armature="{cart_armature}"
                 range="{-rig.end_stop_m} {rig.end_stop_m}"
                 frictionloss="{rig.dry_friction_n * (1 + flaws.stiction)}"
                 damping="{rig.viscous_n_s_m * (1 - flaws.direction)}"
                 stiffness="{flaws.cable_n_m}" springref="{rig.cable_slack_m}"/>
          <inertial pos="0 0 0" mass="{rig.cart_kg - rotor_kg}" diaginertia="1 1 1"/>
          <body>
            <joint axis="0 1 0" damping="{rig.pivot_n_m_s}" frictionloss="{flaws.pivot_n_m}"/>
            <inertial pos="0 0 {rig.centre_of_mass_m}" mass="{rig.pole_kg}"
                      diaginertia="{inertia} {inertia} {inertia}"/>
          </body>
        </body>
        {rotor if belt else ""}
      </worldbody>
      <tendon>{tendon if belt else ""}</tendon>
      <actuator>{_motor(rig, "rotor" if belt else "cart", step_s)}{_friction(rig)}</actuator>
    </mujoco>""")


def _belt_n_m(rig: Rig) -> float:
    return 1 / max(rig.flaws.stretch_m_n, LEAST_STRETCH_M_N)


def _motor(rig: Rig, joint: str, step_s: float) -> str:
    if rig.pull_out_n:
        stiffness_n_m, damping_n_s_m = spring_of(rig)
        return f"""
        <intvelocity joint="{joint}" kp="{stiffness_n_m}" kv="{damping_n_s_m}" actrange="-1e3 1e3"
                     forcerange="{-rig.pull_out_n} {rig.pull_out_n}"/>"""
    flaws, ohms = rig.flaws, rig.resistance_ohm
    shaft = f'joint="{joint}" gear="{1 / rig.pulley_radius_m}" resistance="{ohms}"'
    # Temperature is counted in units of the rise that the cold stall's heat would hold.
    stall_w = (rig.supply_v * control_per_volt(rig)) ** 2 / ohms
    thermal = f"{1 / stall_w} 0 {WARMING_S} {flaws.warming} 0 0" if flaws.warming else "0"
    # MuJoCo uses each step's final current throughout the step, which would shorten the lag.
    lag_s = flaws.lag_s and step_s / math.log1p(step_s / flaws.lag_s)
    motor = f"""
        <dcmotor {shaft} group="{MOTOR_GROUP}" inductance="0 {lag_s}" thermal="{thermal}"
                 motorconst="{rig.torque_n_m_a} {rig.back_emf_v_s_rad}"/>"""
    # Detents are felt with the circuit open too.
    detent_n_m = flaws.cogging_n * rig.pulley_radius_m
    detents = f"""
        <dcmotor {shaft} input="none" motorconst="0 0"
                 cogging="{detent_n_m} {DETENTS_PER_TURN} {rig.cogging_phase_rad}"/>"""
    return motor + (detents if flaws.cogging_n else "")


def _friction(rig: Rig) -> str:
    """The joint has breakaway friction and the backward drag; these forces make up the rest."""
    flaws, forces = rig.flaws, ""
    if relief_n := rig.dry_friction_n * flaws.stiction:
        forces += _clamped(0, relief_n / STICTION_FADES_M_S, -relief_n, relief_n)
    if flaws.direction:
        # Dry friction that differs by direction is even friction plus a constant force.
        bias_n = -flaws.direction * rig.dry_friction_n
        far_n = math.copysign(1e6, -flaws.direction)
        drag_n_s_m = 2 * flaws.direction * rig.viscous_n_s_m
        forces += _clamped(bias_n, -drag_n_s_m, *sorted((bias_n, far_n)))
    return forces


def _clamped(force_n: float, slope_n_s_m: float, low_n: float, high_n: float) -> str:
    """A force on the cart that is linear in its speed, within bounds."""
    # Its control stays 0. With a gain of 0, MuJoCo would read a rising slope as a damping ratio.
    return f"""
        <general joint="cart" gainprm="1" biastype="affine" biasprm="{force_n} 0 {slope_n_s_m}"
                 forcerange="{low_n} {high_n}"/>"""
