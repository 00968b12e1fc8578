"""The files in deploy/, moved under a temporary root."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from controller.cli.commands.run import command as run_command
from controller.daemon.settings import Settings
from plant_sim.profile_file import load_profile
from testbed.harness import COMMAND, ROOT, changed, environment, require
from testbed.live import Live

UNITS = "upright-emulator.service", "upright.service"
BOARDS_TXT = Path("/usr/share/arduino/hardware/arduino/avr/boards.txt")


@pytest.fixture
def root(runtime_dir):
    """What docs/deployment.md installs, with the emulator in place of the rig."""
    for folder in "etc/upright", "opt/upright/bin", "var/log/upright", "run/upright-emulator":
        (runtime_dir / folder).mkdir(parents=True)
    for name in *UNITS, "run.toml", "rig.toml":
        text = (ROOT / "deploy" / name).read_text()
        text = text.replace("/dev/upright", "/run/upright-emulator/rig.pty")
        text = re.sub(r"/(opt|etc|run|var/log)/upright", rf"{runtime_dir}\g<0>", text)
        (runtime_dir / "etc/upright" / name).write_text(text)
    program = runtime_dir / "opt/upright/bin/upright"
    program.write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    program.chmod(0o755)
    return runtime_dir


def setting(root, unit, key):
    return re.search(rf"^{key}=(.*)", (root / "etc/upright" / unit).read_text(), re.M)[1]


def values(key):
    return re.findall(rf"^{key}=(.*)", (ROOT / "deploy/upright.service").read_text(), re.M)


def rules():
    return (ROOT / "deploy/99-upright.rules").read_text()


def launch(root, unit, stack):
    """Start a unit's command line as systemd would, and return it with its notification socket."""
    notices = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    notices.bind(str(root / unit))
    notices.settimeout(120)
    variables = dict(pair.split("=") for pair in setting(root, unit, "Environment").split())
    del variables["XDG_CACHE_HOME"]  # A cache of its own would compile everything again.
    variables |= {"NOTIFY_SOCKET": str(root / unit), "UPRIGHT_PARENT_PID": str(os.getpid())}
    words = shlex.split(setting(root, unit, "ExecStart"))
    process = subprocess.Popen(words, env=environment(**variables), stdout=subprocess.DEVNULL)
    stack.callback(process.wait)
    stack.callback(process.terminate)
    return process, notices


def test_systemd_accepts_the_units(root):
    require(shutil.which("systemd-analyze"), "systemd")
    words = ["systemd-analyze", "verify", *(root / "etc/upright" / unit for unit in UNITS)]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0 and "upright" not in done.stderr, done.stderr


def test_the_units_command_lines_report_readiness_and_feed_the_watchdog(root):
    with ExitStack() as stack:
        emulator, notices = launch(root, UNITS[0], stack)
        assert notices.recv(99) == b"READY=1"
        live = stack.enter_context(closing(Live(root / "run/upright")))
        live.daemon, notices = launch(root, UNITS[1], stack)
        assert [notices.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        status = live.wait(lambda status: "not homed" in status["obstacle"])
        assert status["state"] == "disarmed" and abs(status["values"]["theta"]) > 3
        emulator.send_signal(signal.SIGUSR1)
        live.wait(lambda status: abs(status["values"]["theta"]) < 0.1)
        live.daemon.terminate()
        while notices.recv(99) != b"STOPPING=1":
            pass
        assert live.daemon.wait(60) == 0
    assert emulator.returncode == 0 and len(list((root / "var/log/upright").iterdir())) == 1


@pytest.mark.parametrize(
    "link, plugged, starts",
    [("/dev/upright", False, False), ("/dev/upright", True, True), ("/dev/ttyAMA0", False, True)],
)
def test_only_an_absent_rig_skips_the_start(tmp_path, link, plugged, starts):
    def moved(text):
        return text.replace("/dev/", f"{tmp_path}/").replace("/etc/upright/", f"{tmp_path}/")

    options = (ROOT / "deploy/run.toml").read_text().replace("/dev/upright", link)
    (tmp_path / "run.toml").write_text(moved(options))
    if plugged:
        (tmp_path / "upright").touch()
    [condition] = values("ExecCondition")
    # To systemd, 1 to 254 mean "skip"; only 255 is a failure.
    assert subprocess.call(shlex.split(moved(condition))) == (0 if starts else 1)


def test_enabling_the_service_ties_it_to_the_rigs_device(tmp_path):
    require(shutil.which("systemctl"), "systemd")
    (units := tmp_path / "etc/systemd/system").mkdir(parents=True)
    shutil.copy(ROOT / "deploy/upright.service", units)
    subprocess.run(["systemctl", f"--root={tmp_path}", "enable", "upright"], check=True)
    assert (units / "dev-upright.device.wants/upright.service").is_symlink()
    assert 'SYMLINK+="upright", TAG+="systemd"' in rules()


def test_the_module_of_each_allowed_usb_device_is_loaded_first():
    modules = {"char-ttyACM": "cdc_acm", "char-ttyUSB": "usbserial"}
    groups = re.findall(r"char-tty\w+", " ".join(values("DeviceAllow")))
    loaders = {f"modprobe@{modules[group]}.service" for group in groups}
    assert loaders and all(loaders <= set(" ".join(values(k)).split()) for k in ("Wants", "After"))


def test_the_rule_knows_every_uno_that_arduino_lists():
    require(BOARDS_TXT.exists(), "arduino-core-avr")
    listed = BOARDS_TXT.read_text().lower()
    vendors, products = (re.findall(rf"^uno\.{k}id\.\d+=0x(\w+)", listed, re.M) for k in "vp")
    matched = re.findall(r'^ATTRS{idVendor}=="(\w+)", ATTRS{idProduct}=="([\w|]+)"', rules(), re.M)
    known = {(vendor, product) for vendor, some in matched for product in some.split("|")}
    assert vendors and set(zip(vendors, products, strict=True)) <= known


def test_brltty_is_called_off_before_the_rule_narrows_to_terminals():
    # brltty's rules act on the USB device, and start it through SYSTEMD_WANTS.
    for_any_device = rules().partition('SUBSYSTEM!="tty"')[0]
    assert re.search(r'^SUBSYSTEM=="usb".*1a86/7523.*ENV{SYSTEMD_WANTS}=""$', for_any_device, re.M)


def test_the_installation_puts_the_units_program_on_the_path():
    program = values("ExecStart")[0].split()[0]
    assert f"ln -sf {program} /usr/local/bin/" in (ROOT / "docs/deployment.md").read_text()


def test_every_option_of_run_can_come_from_a_file():
    options = set(run_command.__annotations__) - {"context", "config", "return"}
    assert options == set(Settings.__struct_fields__)


def test_the_profile_to_copy_is_bench_on_a_faster_line():
    bench = changed(load_profile("bench"), name="my-rig", serial={"baud": 250_000})
    assert load_profile(ROOT / "deploy/rig.toml") == bench
