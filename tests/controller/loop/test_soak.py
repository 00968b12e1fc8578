from testbed.harness import Rigged
from testbed.stress import soak


def test_random_fault_schedules_give_no_unsafe_force_and_lose_no_record(tmp_path):
    results = [soak(seed, tmp_path) for seed in range(25)]
    assert [problem for problems, _ in results for problem in problems] == []
    assert sum(rig.stats.trips for _, rig in results) > 15


def test_a_reversed_angle_encoder_does_not_hide_the_carts_speed_from_the_brake():
    rig = Rigged("cartpole", "emulator", "pid", faults=["reverse-pole@1"], explore=3, seed=1)
    errors_m_s = []
    while rig.run(1).tick < 10 or rig.armed:
        errors_m_s.append(abs(rig.world.state[1]) - abs(rig.controller.state[1]))
    assert rig.tick > 50 and max(errors_m_s) < 0.25
