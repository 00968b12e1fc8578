"""The three live views, fed with telemetry on virtual time."""

import json
import pickle
import re
import shutil
import subprocess

import pytest

from controller.logs.blocks import Event
from controller.monitoring import metrics, terminal, web
from controller.monitoring.summary import TIMINGS
from controller.monitoring.watch import Watch
from plant_sim.errors import UprightError
from plant_sim.profile_file import load_profile
from testbed.harness import ROOT, Rigged, changed, require
from testbed.monitoring import delayed_run, scrape, screen, telemetry, watching, weaken


def view(watch):
    return json.loads(web.routes(watch)["/view.json"]().body)


def test_waiting_then_healthy_then_stale():
    watch = Watch("ipc://somewhere")
    watch.update([], 99.0)
    assert "WAITING" in screen(watch) and view(watch)["level"] == "waiting"
    assert scrape(watch) == {"up": 0}
    with pytest.raises(UprightError, match="no daemon at ipc://somewhere"):
        watch.summary()

    watch.update(telemetry(Rigged().run(50)), 100.0)
    watch.update([], 100.9)
    assert "HEALTHY" in screen(watch) and view(watch)["level"] == "good"
    assert scrape(watch)["up"] == scrape(watch)["mode armed"] == 1

    watch.update([], 107.0)
    assert "STALE" in screen(watch) and "nothing heard for 7 s" in view(watch)["verdict"]
    assert "armed" not in terminal.one_line(watch)
    assert scrape(watch)["up"] == 0 and "mode armed" not in scrape(watch)


def test_it_agrees_with_the_report(cli, tmp_path):
    rig = delayed_run(300, wake={50: 45}, policy={100: 25})
    report, watch = cli.json("report", rig.save(tmp_path / "a.log")), watching(rig)
    for key in "steps", "missed", "trips", "interventions", "missed_by_stage", *TIMINGS:
        assert watch.summary()[key] == report[key]
    assert "3 missed in the last minute; the daemon was stalled" in screen(watch)
    found = scrape(watch)
    assert found["jitter_seconds_count"] == 300 and found["jitter_seconds_bucket 0.02"] == 298
    assert found["blamed_ticks_total policy"] == 1 and found["missed_ticks_total"] == 3
    assert list(map(sum, view(watch)["histogram"][1])) == [300, 300]


def test_the_buckets_have_an_edge_at_any_budget():
    profile = changed(load_profile("truck"), period_s=0.007)
    assert "step_seconds_bucket 0.007" in scrape(watching(Rigged(profile).run(11)))


def test_the_summary_has_the_runs_cost():
    rig = Rigged("bench", explore=1).run(50)
    summary = watching(rig).summary()
    assert summary["cost"] > 0 and rig.stats.effort().items() <= summary.items()


def test_the_alarm_shows_in_every_view():
    watch = watching(weaken(Rigged("bench", explore=2)).run(250))
    assert "the plant has changed" in screen(watch) and "TROUBLE" in terminal.one_line(watch)
    assert "the plant has changed" in view(watch)["verdict"]
    assert "alarm: the plant has changed" in view(watch)["events"]
    assert scrape(watch)["plant_changed"] == 1 and watch.summary()["plant_changed"]


@pytest.mark.parametrize(
    ("status", "words", "metric"),
    [
        ({"state": "fault", "fault": "angle"}, "fault: angle", "fault angle"),
        ({"demoted": "it was slow"}, "backup is in control: it was slow", "backup_active"),
        ({"log": {"state": "failing", "rows": 9, "lost": 1}}, "log is failing", "log_failing"),
        ({"link_trouble": "unplugged", "link_errors": 1}, "link: unplugged", "link_errors_total"),
    ],
)
def test_each_trouble_is_named(status, words, metric):
    watch = watching(Rigged().run(5), **status)
    assert "TROUBLE" in screen(watch) and words in screen(watch) and scrape(watch)[metric] == 1


def test_trouble_is_forgotten_after_a_minute_and_memory_levels_off():
    rig = Rigged("truck").run(5)
    watch, sizes, levels = watching(rig), [], []
    rig.stall(1).note(Event(5, "fault", "timeout"))
    for _ in range(12):
        since = rig.values[-1][0] + 1
        watch.update(telemetry(rig.run(500), since), 100.0)
        levels.append(len(watch.verdict().findings))
        sizes.append(len(pickle.dumps(watch)))
    assert levels[0] == levels[4] == 2 and levels[-1] == 0
    assert sizes[-1] < 1.01 * sizes[6] and watch.run.dropped == 0


def test_a_new_run_replaces_the_old_even_if_its_ticks_come_first():
    watch = watching(weaken(Rigged(explore=2)).run(200))
    messages = telemetry(Rigged("truck").run(20), run=2)
    watch.update([message for message in messages if message["type"] != "status"], 200.0)
    assert watch.verdict().level == "stale"
    watch.update(messages, 200.1)
    assert watch.verdict().level == "good" and "steering" in screen(watch)
    assert len(view(watch)["trace"]["steer"]) == scrape(watch)["jitter_seconds_count"] == 19


def test_a_log_that_is_replayed_again_is_followed_again():
    watch = watching(Rigged().run(200))
    watch.update(telemetry(Rigged().run(20)), 200.0)
    assert watch.live and scrape(watch)["jitter_seconds_count"] == 19


def test_ticks_lost_on_the_way_are_not_called_missed():
    watch, messages = Watch(""), telemetry(Rigged().run(100))
    watch.update(messages[:30] + messages[50:], 1.0)
    assert watch.verdict().level == "good" and "did not hear 20 ticks" in screen(watch)


def test_foreign_messages_do_no_harm():
    watch = watching(Rigged().run(5))
    watch.update([{}, {"type": "tick", "tick": 9}, {"type": "event", "tick": 10}], 100.0)
    assert watch.verdict().level == "good"
    with pytest.raises(UprightError, match="one version"):
        watch.update([{"type": "status", "tick": 1}], 100.0)


def test_the_terminal_fits_80_by_24_and_names_stay_text():
    name = "[red]x[/] :smile:"
    rig = Rigged(changed(load_profile("truck"), name=name)).run(300)
    text = screen(watching(rig, policy="\x1b]0;t\x07" + "長" * 99, link_trouble="\x1b[2J"))
    assert name in text and "\x1b" not in text and len(text.splitlines()) <= 24
    assert "p99.9" in text and "±70" in text


def promtool(*words, text=None):
    require(shutil.which("promtool"), "prometheus")
    done = subprocess.run(["promtool", *map(str, words)], input=text, capture_output=True)
    assert done.returncode == 0, done.stdout.decode() + done.stderr.decode()


def test_promtool_accepts_the_metrics_and_the_rules_use_only_those():
    watch = watching(Rigged().run(20), policy='a"b\\c\nd', state="fault", fault="angle")
    promtool("check", "metrics", text=metrics.routes(watch)["/metrics"]().body)
    found, rules = scrape(watch), (ROOT / "deploy/prometheus/alerts.yml").read_text()
    assert any('a"b\\c\nd' in key for key in found)
    assert set(re.findall(r"upright_(\w+)", rules)) <= {key.split()[0] for key in found}


def test_promtool_accepts_the_rules_and_they_fire():
    promtool("check", "config", ROOT / "deploy/prometheus/prometheus.yml")
    promtool("test", "rules", ROOT / "tests/controller/monitoring/alerts_test.yml")
