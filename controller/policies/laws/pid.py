"""The paper's incremental PID on the pole's angle, under an outer loop that holds the cart.

The outer loop asks for a lean towards the centre, and e is the angle less that lean. The
derivative acts on the measured angle, so the cart's acceleration is not fed back through it.
"""

from controller.policies.law import GAIN_D, GAIN_I, GAIN_P, PRIVATE
from plant_sim.runtime.jit import State, Vector, inner, kernel

K_P, K_I, K_D, LEAN_RAD_M, LEAN_RAD_S_M, PERIOD_S, WEIGHTS = range(7)
# Two more weights may follow. One is the share of the last force that is kept, a low-pass filter.
# Below the other no force is given: friction can then hold the rig, with no chatter and no wind-up.
SMOOTHING, QUIET_N, MOST_WEIGHTS = range(WEIGHTS, WEIGHTS + 3)
OUTPUT, ERROR, SLOPE, MEMORY = range(PRIVATE, PRIVATE + 4)


def memory_size(weights: Vector) -> int:
    if not WEIGHTS <= len(weights) <= MOST_WEIGHTS:
        raise ValueError(f"a PID has {WEIGHTS} to {MOST_WEIGHTS} weights")
    return MEMORY


@inner
def increment(
    memory: Vector, k_p: float, k_i: float, k_d: float, error: float, slope: float, base: float
) -> float:
    """u = base + K_P[(e − e₁) + K_I e + K_D(d − d₁)], where d is the change of e per step."""
    change = error - memory[ERROR] + k_i * error + k_d * (slope - memory[SLOPE])
    memory[OUTPUT] = base + k_p * change
    memory[ERROR], memory[SLOPE] = error, slope
    memory[GAIN_P], memory[GAIN_I], memory[GAIN_D] = k_p, k_i, k_d
    return memory[OUTPUT]


@inner
def cascade(
    weights: Vector, memory: Vector, state: State, applied: float, k_p: float, k_d: float
) -> float:
    x, v, theta, omega = state
    error = theta + weights[LEAN_RAD_M] * x + weights[LEAN_RAD_S_M] * v
    # Anti-windup: the output tracks what was applied at the integrator's own pace. Following it
    # at once would turn exploration noise into a random walk and lose every clamped kick.
    base = memory[OUTPUT] + weights[K_I] * (applied - memory[OUTPUT])
    return increment(memory, k_p, weights[K_I], k_d, error, omega * weights[PERIOD_S], base)


@kernel
def act(weights: Vector, memory: Vector, state: State, applied: float) -> float:
    force_n = cascade(weights, memory, state, applied, weights[K_P], weights[K_D])
    if len(weights) > SMOOTHING:
        force_n += weights[SMOOTHING] * (applied - force_n)
    if len(weights) > QUIET_N and abs(force_n) < weights[QUIET_N]:
        return 0.0
    return force_n
