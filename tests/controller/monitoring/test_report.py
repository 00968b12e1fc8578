import json
import re
import tracemalloc

import msgspec
import numpy as np
import pytest

from controller.logs import tally
from controller.logs.quantiles import QUANTILES
from controller.logs.reader import Log, read_log
from controller.logs.record import STAGES
from controller.monitoring.report import MOST_MISSES, Report
from controller.monitoring.summary import TIMINGS
from controller.monitoring.timing import KINDS, SKIPPED, STAGE_NAMES, Stopwatch
from plant_sim.profile_file import load_profile
from testbed.harness import Rigged, changed
from testbed.monitoring import delayed_run, weaken, write_log

MIXED = {"wake": {50: 45, 300: 250}, "policy": {100: 47}, "sample": {150: 55}}


@pytest.fixture
def mixed(tmp_path):
    return delayed_run(500, **MIXED).save(tmp_path / "mixed.log")


@pytest.fixture
def clean(tmp_path):
    return delayed_run(100).save(tmp_path / "clean.log")


def blamed(summary):
    return {stage: count for stage, count in summary["missed_by_stage"].items() if count}


def test_quantiles_equal_numpys_with_skipped_ticks_in_the_tail(cli, mixed):
    rows, expected = read_log(mixed), {key: [] for key in TIMINGS}
    for row in rows:
        for behind in range(row["skipped"] + 1):
            expected["jitter_us"].append(float(row["jitter_us"]) + behind * 20_000)
            expected["step_us"].append(sum(float(row[s]) for s in STAGES) + behind * 20_000)
    expected["latency_us"] = rows["latency_us"][~rows["missed"]]
    summary = cli.json("report", mixed)
    assert len(expected["jitter_us"]) == 500 > summary["steps"]
    for key, values in expected.items():
        found = list(summary[key].values())
        assert found == pytest.approx(np.quantile(values, list(QUANTILES.values())), abs=1e-3)
    assert summary["jitter_us"]["max"] == pytest.approx(250_000, rel=0.02)
    assert summary["jitter_us"]["p99"] > 100_000 > rows["jitter_us"].max()


def test_it_agrees_with_the_daemons_own_totals(cli, tmp_path):
    rig = delayed_run(500, **MIXED)
    summary, totals = cli.json("report", rig.save(tmp_path / "a.log")), rig.stats.summary()
    assert totals["missed"] and totals["trips"]
    for key, value in totals.items():
        if key in TIMINGS:
            assert summary[key].keys() == value.keys()
            for name in "p50", "max":
                assert summary[key][name] == pytest.approx(value[name], rel=0.02)
        else:
            assert summary[key] == value


def test_cost_and_force_are_those_of_the_armed_steps(cli, tmp_path, monkeypatch):
    chunks = Log.chunks
    monkeypatch.setattr(Log, "chunks", lambda log: chunks(log, 25))
    profile = changed(load_profile("bench"), cost={"position": 2.0, "force_change": 4.0})
    rig = Rigged(profile, explore=1).run(10)
    assert not rig.command("target", "0.05")
    rig.run(90).world.push(5.0)
    log, page = rig.run(200).save(tmp_path / "a.log"), tmp_path / "a.html"
    rows = read_log(log)
    armed, force = rows["mode"] == 2, rows["force"] / 7.5
    costs = (
        2 * ((rows["x"] - rows["target"]) / 0.13) ** 2 + 5 * (rows["theta"] / np.radians(12)) ** 2
    )
    costs += 0.3 * force**2 + 4 * np.diff(force, prepend=0) ** 2
    expected = {
        "armed_steps": armed.sum(),
        "cost": costs[armed].mean(),
        "force_rms_n": np.sqrt(np.mean(rows["force"][armed] ** 2)),
    }
    assert rows["target"].max() > 0.01
    assert 0 < armed.sum() < len(rows) and rig.stats.effort() == pytest.approx(expected, rel=1e-5)
    assert rig.stats.effort().items() <= cli.json("report", log).items()
    for text in cli("report", log, "--html", page)[1], page.read_text():
        assert f"{expected['cost']:.4g}" in text and f"{expected['force_rms_n']:.3g} N" in text


@pytest.mark.parametrize(
    ("delays", "stage"),
    [
        ({"wake": {50: 45}}, "wake-up"),
        ({"wake": {50: 900}}, "wake-up"),
        ({"wake": {51: 100}, "policy": {50: 15}}, "wake-up"),
        ({"policy": {50: 25}}, "policy"),
        ({"policy": {50: 70}}, "policy"),
        ({"policy": dict.fromkeys(range(50, 90), 21)}, "policy"),
        ({"sample": {50: 70}}, "sample"),
        ({"sample": dict.fromkeys(range(99), 15), "policy": dict.fromkeys(range(99), 8)}, "sample"),
    ],
)
def test_the_stage_with_the_delay_gets_all_the_blame(cli, tmp_path, delays, stage):
    log = delayed_run(150, **delays).save(tmp_path / "a.log")
    summary = cli.json("report", log)
    assert blamed(summary) == {stage: summary["missed"]}
    assert f"missed in {stage}" in cli("report", log)[1]


def test_a_slow_serial_link_is_blamed(cli, tmp_path):
    rig = Rigged("bench", "emulator", faults=["delay=0.025@1", "delay=0@1.5"]).run(150)
    summary = cli.json("report", rig.save(tmp_path / "a.log"))
    assert blamed(summary)["sample"] >= 20 and set(blamed(summary)) <= {"sample", "send"}


def test_an_outage_is_one_entry_wherever_the_chunks_end(tmp_path, monkeypatch):
    chunks = Log.chunks
    monkeypatch.setattr(Log, "chunks", lambda log: chunks(log, 25))
    rig = Rigged("bench", "emulator", faults=["unplug=2@1"]).run(200)
    report = Report(Log(rig.save(tmp_path / "a.log")))
    listed = [(KINDS[miss.kind], miss.ticks) for miss in report.misses]
    assert sum(ticks for _, ticks in listed) == report.totals.missed and len(listed) <= 2
    assert listed[-1][0] == "sample lost or late" and listed[-1][1] >= 100
    assert report.budget().share >= 1 > report.timings["step_us"].quantiles()["p50"] / 20_000


def test_an_action_lost_on_the_way_is_blamed_on_sending(cli, tmp_path):
    rig = Rigged().run(20)
    rig.link.drop_actions = True
    rig.run(1).link.drop_actions = False
    assert blamed(cli.json("report", rig.run(20).save(tmp_path / "a.log"))) == {"send": 1}


def test_a_slow_stage_is_named_before_it_costs_a_tick(cli, tmp_path):
    log = delayed_run(100, policy=dict.fromkeys(range(100), 8)).save(tmp_path / "a.log")
    out = cli("report", log)[1]
    assert "0 missed" in out and "the slowest stage is policy: its p99 is 40." in out


def test_blame_reaches_across_batches_but_not_across_lost_rows(mixed):
    rows, stopwatch = read_log(mixed), Stopwatch(0.02)
    whole = Stopwatch(0.02).add(rows).misses
    singly = sum(stopwatch.add(row).misses.by_stage() for row in rows.reshape(-1, 1))
    assert singly.tolist() == whole.by_stage().tolist()
    assert [STAGE_NAMES[stage] for stage in whole.stage[whole.kind == SKIPPED]] == [
        "wake-up", "policy", "sample", "wake-up",
    ]  # fmt: skip
    apart = Stopwatch(0.02).add(rows[(rows["tick"] <= 100) | (rows["tick"] > 150)]).misses
    assert STAGE_NAMES[apart.stage[apart.kind == SKIPPED][1]] == "wake-up"


def test_a_trip_keeps_the_seconds_before_it_across_chunks(mixed, monkeypatch):
    chunks = Log.chunks
    monkeypatch.setattr(Log, "chunks", lambda log: chunks(log, 25))
    report = Report(Log(mixed))
    trip = report.trips[-1]
    assert trip.fault == "timeout" and len(report.trips) == report.totals.trips
    assert trip.rows["tick"][-1] == 312 and len(trip.rows) == 151
    assert (np.diff(trip.rows["tick"]) > 0).all()


def test_the_alarm_is_reported(cli, tmp_path):
    log, page = weaken(Rigged(explore=2)).run(200).save(tmp_path / "a.log"), tmp_path / "a.html"
    code, out, _ = cli("report", log, "--html", page, "--max-alarms", 0)
    assert code == 3 and "the plant has changed: the cart answers the motor at 70%" in out
    assert "the plant has changed" in page.read_text()
    assert cli.json("report", log)["plant_changes"][0]["motor"] == pytest.approx(0.7, abs=0.01)


@pytest.mark.parametrize(
    ("option", "passes", "fails"),
    [
        ("--max-missed", "17", "16"),
        ("--max-trips", "9", "0"),
        ("--max-jitter-us", "p50=100", "100"),
        ("--max-step-us", "MAX=3e5", "max=2e5"),
    ],
)
def test_thresholds_set_the_exit_code(cli, mixed, option, passes, fails):
    assert cli.json("report", mixed, option, passes)["violations"] == []
    code, out, _ = cli("report", mixed, option, fails, "--json")
    assert code == 3 and "over the limit" in json.loads(out)["violations"][0]
    assert not re.search(r"\.\d\d", json.loads(out)["violations"][0])


@pytest.mark.parametrize("text", ["nan", "p98=5", "-1", "2ms", ""])
def test_a_bad_threshold_is_refused(cli, clean, text):
    assert "write microseconds" in cli.error("report", clean, f"--max-latency-us={text}")


def test_a_threshold_is_not_met_by_a_log_that_cannot_show_it(cli, clean, tmp_path):
    assert cli("report", clean, "--max-missed", 0)[0] == 0
    clean.write_bytes(clean.read_bytes()[:-3000])
    assert cli("report", clean)[0] == 0 and cli("report", clean, "--max-missed", 0)[0] == 3
    lockstep = Rigged().run(10).save(tmp_path / "lockstep.log")
    assert cli("report", lockstep, "--max-jitter-us", 100)[0] == 3


def test_two_logs_are_compared(cli, mixed, clean, tmp_path):
    both = cli.json("report", mixed, "--compare", clean, "--html", tmp_path / "both.html")
    assert "Too little to compare" in both.pop("comparison")["conclusion"]
    assert both.pop("compare") == cli.json("report", clean) and both == cli.json("report", mixed)
    assert "mixed.log against clean.log" in (tmp_path / "both.html").read_text()


def test_a_page_replaces_nothing_unasked_and_never_a_log(cli, mixed, clean, tmp_path):
    page = tmp_path / "a.html"
    page.write_text("mine")
    assert "already exists" in cli.error("report", clean, "--html", page)
    assert "is a log" in cli.error("report", clean, "--html", mixed, "--overwrite")
    assert cli("report", clean, "--html", page, "--overwrite")[0] == 0
    assert page.read_text().startswith("<!doctype html>")


def test_a_log_without_timing_says_so(cli, tmp_path):
    layout = (("t", "<f8"), ("x", "<f8"), ("theta", "<f8"))
    header = msgspec.structs.replace(Rigged().header, layout=layout, profile=None)
    rows = np.array([(k / 50, 0.1, 0.0) for k in range(9)], list(layout))
    log = write_log(tmp_path / "a.log", header, [rows])
    code, out, _ = cli("report", log, "--html", tmp_path / "a.html")
    assert code == 0 and out.splitlines()[0] == "9 steps" and "no timing" in out.splitlines()[1]
    assert "<div class='verdict idle'><h2>A recording" in (tmp_path / "a.html").read_text()
    summary = cli.json("report", log)
    assert summary["missed"] is None and summary["jitter_us"]["p99"] is None
    assert summary["armed_steps"] is summary["cost"] is summary["force_rms_n"] is None
    assert cli("report", log, "--max-missed", 0)[0] == 3
    assert cli("report", log, "--compare", log)[1].startswith("Nothing was measured in both")


@pytest.mark.parametrize(("plant", "ticks"), [("cartpole", 0), ("cartpole", 1), ("truck", 200)])
def test_short_logs_and_the_truck_have_a_page(cli, tmp_path, plant, ticks):
    log = Rigged(plant).run(ticks).save(tmp_path / "a.log")
    summary = cli.json("report", log, "--html", tmp_path / "a.html")
    assert (summary["steps"], summary["trips"]) == (ticks, 0)
    if plant == "truck" or not ticks:
        assert summary["cost"] is summary["force_rms_n"] is None


def test_an_absurd_stall_is_refused(cli, tmp_path):
    rig = Rigged().run(5)
    rows = rig.rows()
    rows["skipped"][2] = 2**32 - 1
    assert "at a stretch" in cli.error("report", write_log(tmp_path / "a.log", rig.header, [rows]))


def test_memory_does_not_grow_with_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(tally, "MERGE_AT", 1000)
    rig = delayed_run(2000, plant="truck")
    rows, peaks = rig.rows(), []
    rows["missed"][::20] = True
    for repeats in 70, 210:
        log = Log(write_log(tmp_path / f"{repeats}.log", rig.header, [rows] * repeats))
        tracemalloc.start()
        report = Report(log, plotted=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        log.path.unlink()
    assert peaks[1] < 1.05 * peaks[0]
    assert len(report.misses) == MOST_MISSES < report.summary()["missed"] == 210 * 100
