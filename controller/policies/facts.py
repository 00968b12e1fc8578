"""What a policy holds, in plain values."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from controller.policies import file, network
from controller.policies.law import NAMES
from controller.policies.laws import (
    compensated,
    docking,
    integrating,
    mixture,
    pid,
    predictions,
    srv,
    stress,
    swing,
)
from controller.policies.policy import Policy
from plant_sim.runtime.jit import Matrix, Vector

Facts = dict[str, Any]

SHARE_STATES = 10_000
NUDGE = 1e-6  # in SI units


def policy_facts(data: bytes, name: str) -> Facts:
    """Of a policy file's content. A law that has no reader here is described from the outside."""
    stored = file.decode(data, name)
    binding = stored.binding
    facts: Facts = {
        "kind": stored.kind,
        "law": stored.law,
        "plant": binding.plant,
        "period_s": binding.period_s,
        "units": dict(zip(binding.channels, binding.units, strict=False)),
        "action_unit": binding.action_unit,
        "action_limit": binding.action_limit,
        "weights": len(stored.weights) // 8,
        "notes": stored.notes,
        "runs": stored.law in NAMES,  # or else it needs a newer release
    }
    if not facts["runs"]:
        return facts
    return facts | _READERS.get(stored.law, _response)(Policy(stored, name))


def expert_shares(weights: Vector, states: Matrix) -> Matrix:
    """Each expert's part in a mixture's action, for each state."""
    metric, centres, _, curvatures, _, _ = mixture.unpack(weights)
    closeness = np.abs(states * metric @ centres.T) - 0.5 * centres**2 @ metric
    return softmax(closeness + np.log(curvatures), axis=1)


def shares_in(policy: Policy, states: Matrix) -> Matrix | None:
    """The same for any policy whose gates read the plant's state, and None for another.

    Each state is taken alone, as if nothing had been integrated or remembered before it.
    """
    law, weights = policy.stored.law, policy.weights
    if law == "srv":
        return None if srv.header_of(weights).mixing == network.MLP else _priors(policy, states)
    if law == "integrating":
        law, weights = "compensated", weights[integrating.HEADER :]
    if law == "compensated":
        origin = weights[compensated.ORIGIN : compensated.PUSH_N]
        return expert_shares(weights[compensated.HEADER :], states - origin)
    return expert_shares(weights, states) if law == "mixture" else None


def _priors(policy: Policy, states: Matrix) -> Matrix:
    """The shares of the experts of an SRV policy's ACTION network."""
    weights = policy.weights
    shape, _ = srv.layout(weights)
    priors_at = srv.FRAMES + srv.ACTION * shape.frame + network.PRIOR
    priors = np.empty((len(states), shape.experts))
    for row, state in enumerate(states.tolist()):
        policy.reset()
        policy.call(weights, policy.memory, tuple(state), 0.0)
        priors[row] = policy.memory[priors_at : priors_at + shape.experts]
    if srv.header_of(weights).mixing == network.WINNER:
        return np.eye(shape.experts)[priors.argmax(axis=1)]
    return priors


def _named(names: Sequence[str], values: Vector) -> dict[str, float]:
    return dict(zip(names, values.tolist(), strict=False))


def _by_channel(policy: Policy, values: Vector) -> dict[str, float]:
    return _named(policy.stored.binding.channels, values)


def _response(policy: Policy) -> Facts:
    """The first action after a reset at the zero state, and its slope along each channel."""

    def first_action(state: Vector) -> float:
        policy.reset()
        return policy.call(policy.weights, policy.memory, tuple(state.tolist()), 0.0)

    rises = np.array([first_action(nudge) - first_action(-nudge) for nudge in NUDGE * np.eye(4)])
    slopes = _by_channel(policy, rises / (2 * NUDGE))
    return {"action_at_zero": first_action(np.zeros(4)), "gains_at_zero": slopes}


def _linear(policy: Policy) -> Facts:
    return {"gains": _by_channel(policy, policy.weights[:4])}


def _stress(policy: Policy) -> Facts:
    wave = _named(("amplitude", "half_cycle_steps"), policy.weights[stress.AMPLITUDE :])
    return _linear(policy) | {"square_wave": wave}


def _pid(policy: Policy) -> Facts:
    names = "k_p", "k_i", "k_d", "lean_rad_m", "lean_rad_s_m"
    return {"pid": _named(names, policy.weights[: pid.PERIOD_S])}


def _whole_pid(policy: Policy) -> Facts:
    shaping = _named(("smoothing", "quiet_n"), policy.weights[pid.SMOOTHING :])
    return _pid(policy) | ({"output": shaping} if shaping else {})


def _docking(policy: Policy) -> Facts:
    names = "k_p", "k_i", "k_d", "look_ahead_m", "hitch_per_heading", "max_hitch_rad"
    return {"pid": _named(names, policy.weights[: docking.WEIGHTS])}


def _experts(weights: Vector, inputs: Sequence[str]) -> Facts:
    # Training sets each gate's width to the RMS of that input in its data.
    metric, centres, gains, _, _, change_price = mixture.unpack(weights)
    widths = np.divide(1, np.sqrt(metric), np.zeros(4), where=metric > 0)
    states = np.random.default_rng(0).normal(0, widths, (SHARE_STATES, 4))
    shares = expert_shares(weights, states).mean(axis=0)
    return {
        "shares_over": f"{SHARE_STATES:,} normal random states, with the gates' widths as their sd",
        "gate_widths": _named(inputs, widths),
        "change_price": change_price,
        "experts": [
            {"share": share, "gains": _named(inputs, row), "centre": _named(inputs, centre)}
            for share, row, centre in zip(shares.tolist(), gains, centres, strict=True)
        ],
    }


def _mixture(policy: Policy) -> Facts:
    return _experts(policy.weights, policy.stored.binding.channels)


def _compensated(policy: Policy, start: int = 0) -> Facts:
    weights = policy.weights[start:]
    return {
        "origin": _by_channel(policy, weights[compensated.ORIGIN : compensated.PUSH_N]),
        "friction_push_n": float(weights[compensated.PUSH_N]),
        "full_push_speed_m_s": float(weights[compensated.FULL_SPEED_M_S]),
    } | _experts(weights[compensated.HEADER :], policy.stored.binding.channels)


def _integrating(policy: Policy) -> Facts:
    integrator = _named(("share_per_step", "reach_m", "limit_m"), policy.weights)
    return {"integrator": integrator} | _compensated(policy, integrating.HEADER)


def _predictions(policy: Policy) -> Facts:
    sizes = predictions.Header._make(map(int, policy.weights[: predictions.HEADER]))
    inputs = predictions.input_count(sizes.nodes, sizes.observed + sizes.acted, sizes.decays)
    tables = sizes.observed * predictions.OBSERVED_WIDTH + sizes.acted * predictions.ACTED_WIDTH
    answers = sizes.decays + (inputs + predictions.READOUTS) * sizes.nodes
    experts = policy.weights[predictions.HEADER + tables + answers :]
    readouts = [f"readout_{n + 1}" for n in range(predictions.READOUTS)]
    return {"td_network": {"nodes": sizes.nodes, "inputs": inputs}} | _experts(experts, readouts)


def _srv(policy: Policy) -> Facts:
    """The ACTION network. Its output is the action, or else sets a PID's K_P."""
    weights, header = policy.weights, srv.header_of(policy.weights)
    shape, start = srv.layout(weights)
    facts: Facts = {"network_sets": "k_p" if header.schedules else "the action"}
    if header.schedules:
        facts |= (_docking if header.truck else _pid)(policy)
        facts["spans"] = {"k_p": header.span, "k_d": header.span_d}
    if header.mixing == network.MLP:
        return facts | {"hidden_units": shape.experts}

    rbfs = weights[srv.HEADER : start].reshape(-1, srv.RBF)
    states = rbfs[:, srv.CENTRE : srv.PRECISION] * header.scale
    inputs = list(policy.stored.binding.channels)
    if header.truck:
        states[:, 3] += states[:, 2]
        inputs[-1:] = ["hitch"]
    priors = _priors(policy, states)

    net = weights[start + srv.ACTION * shape.size :]
    gains = net[shape.experts_at : shape.extras_at].reshape(-1, network.INPUTS)
    gains = gains * header.span / (*header.scale, 1.0)
    if header.mirrored and header.schedules:
        inputs = [f"|{name}|" for name in inputs]
    elif header.mirrored:  # An action that is odd in the state has no bias, nor a truck's x.
        gains[:, -1] = 0.0
        gains[:, 0] *= not header.truck
    return facts | {
        "shares_over": f"the centres of the {len(states)} RBFs",
        "experts": [
            {"share": share, "gains": _named([*inputs, "bias"], row)}
            for share, row in zip(priors.mean(axis=0).tolist(), gains, strict=True)
        ],
    }


def _energy(policy: Policy) -> Facts:
    names = ["fall_rate_hz", "push_n", "gain", "goal", "lead_s", "stiffness_n_m", "damping_n_s_m"]
    names += ["late_stiffness_n_m", "late_damping_n_s_m"]
    return {"energy_shaping": _named(names, policy.weights)}


def _swing(policy: Policy) -> Facts:
    """Gains are on the scaled features, and give the force's share before its tanh."""
    weights = policy.weights
    scales = _named(("force_n", "travel_m", "speed_m_s", "fall_rate_hz"), weights)
    reach = scales["travel_m"], scales["speed_m_s"], np.pi, 2 * scales["fall_rate_hz"]
    states = np.random.default_rng(0).uniform(-1, 1, (SHARE_STATES, 4)) * reach
    gates, gains = np.hsplit(weights[swing.HEADER :].reshape(-1, swing.BLOCK), 2)
    shares = softmax(swing.features_of(weights, states)[1] @ gates.T, axis=1).mean(axis=0)
    return {
        "scales": scales,
        "shares_over": f"{SHARE_STATES:,} uniform random states, all round the circle",
        "experts": [
            {
                "share": share,
                "gains": _named(swing.FEATURES, row),
                "gate": _named(swing.FEATURES, gate),
            }
            for share, row, gate in zip(shares.tolist(), gains, gates, strict=True)
        ],
    }


_READERS: dict[str, Callable[[Policy], Facts]] = {
    "compensated": _compensated,
    "docking": _docking,
    "energy": _energy,
    "integrating": _integrating,
    "linear": _linear,
    "mixture": _mixture,
    "pid": _whole_pid,
    "predictions": _predictions,
    "srv": _srv,
    "stress": _stress,
    "swing": _swing,
}
