import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from controller.logs import tally
from controller.logs.quantiles import QUANTILES
from controller.monitoring.timeline import SLOTS, Timeline

times = st.integers(0, 30).map(float) | st.floats(0, 1e7)


@given(st.lists(st.lists(times, min_size=1, max_size=30), min_size=1, max_size=5))
def test_quantiles_and_counts_equal_numpys(batches):
    counted, values = tally.Tally(), np.concatenate(batches)
    for batch in batches:
        counted.add(np.array([*batch, np.nan]))
        assert len(counted)
    expected = np.quantile(values, list(QUANTILES.values())).tolist()
    assert list(counted.quantiles().values()) == expected
    edges = tally.log_edges_us(values.max(), 8)
    assert counted.at_most(edges).tolist() == [(values <= edge).sum() for edge in edges]
    assert counted.histogram(edges).sum() == len(values)


def test_a_timeline_keeps_its_size_and_every_spike():
    timeline, t_s = Timeline(0.02), 5 + np.arange(100_000) * 0.02
    y = np.zeros(len(t_s))
    y[[17, 99_999]] = 3, -4
    for part in np.array_split(np.arange(len(t_s)), 9):
        timeline.add(t_s[part], {"y": y[part]})
    times_s, (least, most) = timeline.times_s(), timeline.extremes("y")
    assert SLOTS / 2 <= len(times_s) <= SLOTS and times_s[0] == 5
    assert (most[0], least[-1]) == (3, -4)
    assert np.count_nonzero(most) == np.count_nonzero(least) == 1
