import ctypes
import json
import os
import pty
import resource
import subprocess
import sys
from contextlib import ExitStack

import pytest

from controller.commissioning.station import Station
from hil import preflight
from hil.port import SerialPort
from hil.simulated.boards import port_for
from plant_sim.errors import UprightError
from plant_sim.profile_file import save_profile
from testbed.harness import changed, environment
from testbed.rigs import BENCH, need_firmware
from testbed.sketches import RIGS, STEPPER


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr(preflight, "WAKE_UPS", 5)


@pytest.fixture
def own_pty():
    master, slave = pty.openpty()
    yield os.ttyname(slave)
    os.close(master)
    os.close(slave)


@pytest.mark.parametrize("faults", [[], ["--fault=boot", "--fault=wrap"]])
def test_a_sound_rig_passes(cli, board, faults):
    result = cli.json("doctor", "--link", board, "--plant", "bench", *faults)
    verdicts = {finding["check"]: finding["verdict"] for finding in result["findings"]}
    assert result["ok"] and {"priority", "memory", "jitter"} < set(verdicts)
    assert all(verdicts[check] == "ok" for check in ("port", "handshake", "round trip", "protocol"))


@pytest.mark.parametrize(
    "fault, check, cause, remedy",
    [
        ("batch", "round trip", "16 ms batches", "latency timer"),
        ("delay=0.018", "round trip", "of a budget of 16.9 ms", "raise serial.baud"),
        ("lose=0.15@0.1", "round trip", "got no answer", "cable"),
        ("version", "handshake", "protocol version 2", "flash"),
        ("lose=1", "handshake", "is silent", "power"),
        ("estop", "contacts", "emergency stop is open", "release"),
        ("open-switch", "contacts", "limit switch is open", "bridge the input"),
        ("unplug=9", "port", "unplugged", "cable"),
    ],
)
def test_each_cause_is_named_with_its_remedy(cli, fault, check, cause, remedy):
    code, out, err = cli("doctor", "--link", "emulator", "--fault", fault, "--json")
    first = next(found for found in json.loads(out)["findings"] if found["verdict"] == "failed")
    assert code == 1 and first["check"] == check and cause in err
    assert cause in first["detail"] and remedy in first["remedy"]


FINE_CART = changed(BENCH, sensors={"cart_m_per_count": 1.2e-5})


@pytest.mark.parametrize("link", [[], ["--link", "emulator"]])
@pytest.mark.parametrize(
    "profile, cause",
    [
        (FINE_CART, "cart's encoder gives 35,"),
        (changed(BENCH, sensors={"pole_counts_per_turn": 20_000}), "pole's encoder"),
        (changed(STEPPER, sensors={"cart_m_per_count": 2.5e-5}), "steps a second"),
    ],
)
def test_a_rig_that_would_outrun_its_firmware_fails(cli, tmp_path, profile, cause, link):
    save_profile(profile, tmp_path / "uno.toml")
    code, _, err = cli("doctor", "--plant", tmp_path / "uno.toml", *link)
    assert code == 1 and cause in err and "firmware.board" in err
    save_profile(changed(profile, firmware={"board": "pico"}), tmp_path / "pico.toml")
    assert cli.json("doctor", "--plant", tmp_path / "pico.toml", *link)["ok"]


def test_a_firmwares_own_rates_count_for_more_than_the_profiles_board():
    need_firmware()
    hopeful = changed(FINE_CART, firmware={"board": "teensy"})
    findings = preflight.examine_rig(hopeful, port_for("firmware", hopeful, 0, []))
    [failed] = [finding for finding in findings if finding.verdict == "failed"]
    assert failed.check == "rates" and "keeps up with 25,000" in failed.detail


@pytest.mark.parametrize(
    "name, cause", [("firmware as5600", "cannot read"), ("firmware potentiometer", "dead arc")]
)
def test_an_angle_sensor_that_does_not_read_is_named(name, cause):
    need_firmware()
    port = port_for("firmware", RIGS[name], 0, [])
    port.cable.board.chip.wiring.trouble = 1
    port.cable.board.reboot(0, 0)
    *_, last = preflight.examine_rig(RIGS[name], port)
    assert last.verdict == "failed" and cause in last.detail


def test_commissioning_judges_the_rates_again_on_what_it_has_measured():
    need_firmware()
    with ExitStack() as stack:
        station = Station(port_for("firmware", BENCH, 0, []), True, stack)
        station.port.open()
        station.check_rates(BENCH)
        with pytest.raises(UprightError, match="keeps up with 25,000"):
            station.check_rates(FINE_CART)


def test_a_steady_delay_is_not_taken_for_batching(cli):
    assert cli.json("doctor", "--link", "emulator", "--fault", "delay=0.0124")["ok"]


def test_a_link_that_holds_a_poll_back_after_a_command_fails(monkeypatch):
    port = port_for("emulator", BENCH, 0, [])
    command = preflight.Rig.command

    def unacknowledged(rig, *words):
        """As with Nagle's algorithm, nothing follows a command until the delayed ACK."""
        command(rig, *words)
        port.cable._down._free_us += 40_000

    monkeypatch.setattr(preflight.Rig, "command", unacknowledged)
    found = next(f for f in preflight.examine_rig(BENCH, port) if f.check == "round trip")
    assert found.verdict == "failed" and "of a budget" in found.detail


def test_a_port_without_permission_is_named(own_pty):
    os.chmod(own_pty, 0)  # noqa: PTH101
    user = os.geteuid()
    os.seteuid(user or 65534)  # Root may open anything.
    try:
        [finding] = preflight.examine_rig(BENCH, SerialPort(own_pty, 115200))
    finally:
        os.seteuid(user)
    assert "permission denied" in finding.detail and "dialout" in finding.remedy


def test_a_slow_ftdi_timer_is_named(own_pty, tmp_path, monkeypatch):
    monkeypatch.setattr(preflight, "USB_SERIAL", tmp_path)
    (folder := tmp_path / own_pty.rpartition("/")[2]).mkdir()
    for held_ms, verdict in (16, "warning"), (1, "ok"):
        (folder / "latency_timer").write_text(f"{held_ms}\n")
        findings = preflight.examine_rig(BENCH, SerialPort(own_pty, 115200))
        assert [next(findings), next(findings)][1][:2] == ("latency timer", verdict)
        findings.close()


def test_a_baud_rate_too_low_for_the_period_is_named():
    slow = changed(BENCH, serial={"baud": 9600})
    [finding] = preflight.examine_rig(slow, port_for("emulator", slow, 0, []))
    assert finding.verdict == "failed" and "serial.baud" in finding.remedy


def test_a_lack_of_privilege_and_late_wake_ups_are_warnings_with_remedies(monkeypatch):
    def refuse(_, policy, __):
        if policy == os.SCHED_FIFO:
            raise PermissionError

    monkeypatch.setattr(os, "sched_setscheduler", refuse)
    priority = next(preflight.examine_host(0.02))
    assert priority.verdict == "warning" and "rtprio" in priority.remedy
    assert preflight.judge_jitter([50] * 400, 0.02).verdict == "ok"
    assert preflight.judge_jitter([50] * 390 + [5000] * 10, 0.02).verdict == "warning"


def test_doctor_and_run_agree_that_root_without_the_capability_cannot_lock_memory():
    def drop_capability():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536))
        ctypes.CDLL(None).prctl(24, 14)  # PR_CAPBSET_DROP, CAP_IPC_LOCK

    code = """
from hil import preflight
from plant_sim.runtime.realtime import go_realtime
preflight.WAKE_UPS = 5
print(list(preflight.examine_host(0.02))[1].verdict, "locked memory" in go_realtime(1))
"""
    words = [sys.executable, "-c", code]
    said = subprocess.check_output(words, env=environment(), preexec_fn=drop_capability)
    assert said.split() == [b"warning", b"True"]
