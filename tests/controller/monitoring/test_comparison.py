import numpy as np
import pytest
from scipy.signal import lfilter

from controller.logs.tally import Batches
from controller.monitoring.comparison import contrast, mean_of
from plant_sim.profile_file import load_profile
from testbed.harness import Rigged, changed


def batches_of(values, pieces=1):
    batches = Batches()
    for piece in np.array_split(values, pieces):
        batches.add(piece)
    return batches


def test_batch_means_do_not_depend_on_how_the_stream_came():
    values = np.arange(100_003.0)
    whole, pieces = (batches_of(values, count).means(10) for count in (1, 777))
    assert whole == pytest.approx(pieces) and whole == pytest.approx(
        np.arange(5e3, 1e5, 1e4), abs=100
    )


@pytest.mark.parametrize(("ratio", "least", "most"), [(1.0, 0.0, 0.06), (0.4, 0.8, 1.0)])
def test_its_confidence_holds_for_costs_that_linger(ratio, least, most):
    """A minute of ticks with a memory of a second: taken as independent, most would differ."""
    rng, found = np.random.default_rng(0), []
    for _ in range(400):
        first, second = lfilter([1], [1, -0.98], rng.normal(size=(2, 3300)))[:, 300:] ** 2
        found.append(contrast("cost", *(mean_of(batches_of(v)) for v in (ratio * first, second))))
    assert least <= np.mean([each.better is not None for each in found]) <= most
    ranges = [each for each in found if each.ratio_high is not None]
    assert np.mean([each.ratio_low < ratio < each.ratio_high for each in ranges]) > 0.94
    assert all((each.better is None) == (each.ratio_low < 1 < each.ratio_high) for each in ranges)


def test_a_few_trips_that_fall_evenly_prove_nothing():
    def trips(count):
        return mean_of(batches_of(np.arange(3000) % (3000 // count) == 7), rare=True)

    assert not contrast("trips", trips(10), trips(20)).better
    assert contrast("trips", trips(10), trips(100)).better == "first"


def test_runs_of_different_lengths_are_compared_by_their_rates(cli, tmp_path):
    calm = Rigged("bench", explore=0.5).run(2200).save(tmp_path / "calm.log")
    rough = Rigged("bench", explore=1.5, seed=1).run(1100).save(tmp_path / "rough.log")
    found = cli.json("report", rough, "--compare", calm)
    cost = found["comparison"]["cost"]
    assert (cost["first"], cost["second"]) == pytest.approx(
        (found["cost"], found["compare"]["cost"]), rel=1e-5
    )
    assert cost["better"] == "second" and 1 < cost["ratio_low"] < cost["ratio"]
    assert found["comparison"]["trips"]["better"] is None and "step_us" not in found["comparison"]
    lines = cli("report", rough, "--compare", calm)[1].splitlines()
    assert lines[0].startswith("calm.log is better on cost") and "exploration" in lines[1]
    assert cli("report", calm, "--compare", calm)[1].startswith("Neither run is better")

    priced = Rigged(changed(load_profile("bench"), cost={"position": 9.0})).run(9)
    found = cli.json("report", calm, "--compare", priced.save(tmp_path / "b.log"))["comparison"]
    assert "cost" not in found and "price the cost differently" in found["cautions"][-1]
