"""Real ports: an emulated rig on a pty, other programs on it, replugs, and a serial server."""

import errno
import fcntl
import os
import pty
import socket
import subprocess
import sys
import termios
import threading
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from serial.tools import list_ports_linux

from hil import preflight
from hil.bridge import Bridge
from hil.port import PortError, SerialPort
from hil.simulated.boards import simulated_rig
from hil.simulated.terminal import Terminal
from plant_sim.messages import Action, Drive, Lost, Poll, Sample
from testbed.harness import changed, eventually
from testbed.network import relay
from testbed.rigs import BENCH

NOBODY = 65534
# A long period, so that a busy machine loses no tick.
SLOW = changed(BENCH, period_s=0.1)


@contextmanager
def plugged_in(link):
    stop = SimpleNamespace(raised=False)
    thread = threading.Thread(target=Terminal(simulated_rig("emulator", SLOW), link, stop).serve)
    thread.start()
    try:
        eventually(link.exists)
        yield link
    finally:
        stop.raised = True
        thread.join()


@contextmanager
def own_pty():
    master, slave = pty.openpty()
    try:
        yield master, os.ttyname(slave)
    finally:
        os.close(master)
        os.close(slave)


@contextmanager
def serial_monitor(device):
    """A program that holds the port with no lock."""
    descriptor = os.open(device, os.O_RDWR | os.O_NOCTTY)
    with subprocess.Popen(["sleep", "999"], stdin=descriptor) as process:
        os.close(descriptor)
        try:
            # Popen returns a moment before the kernel shows the new command line.
            eventually(Path(f"/proc/{process.pid}/cmdline").read_bytes)
            yield f"`sleep 999` (pid {process.pid})"
        finally:
            process.kill()


@contextmanager
def unprivileged():
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


def let_in(port):
    """Only root gets past an exclusive port, and the tests may not be root's."""
    fcntl.ioctl(port._fd, termios.TIOCNXCL)


def connected(link):
    bridge = Bridge(SLOW, SerialPort(str(link), 115200))
    bridge.connect()
    return closing(bridge)


def reason(bridge):
    answer = bridge.sample(Poll(1, 0), 0)
    return answer.reason if isinstance(answer, Lost) else ""


def test_an_open_port_keeps_other_programs_out_until_it_is_closed():
    with own_pty() as (_, device):
        os.chmod(device, 0o666)  # noqa: PTH101
        with closing(SerialPort(device, 115200)) as port:
            port.open()
            with unprivileged(), pytest.raises(OSError) as refusal:
                os.open(device, os.O_RDWR | os.O_NOCTTY)
        assert refusal.value.errno == errno.EBUSY
        with unprivileged():
            os.close(os.open(device, os.O_RDWR | os.O_NOCTTY))


def test_the_emulator_can_be_opened_again_after_its_host_was_killed(runtime_dir):
    runtime_dir.chmod(0o777)
    with unprivileged(), plugged_in(runtime_dir / "rig") as link, ExitStack() as stack:
        port = stack.enter_context(connected(link)).rig.port
        with open(os.devnull) as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), port._fd)  # Closes the port, and leaves it exclusive.

        def reopened():
            try:
                return stack.enter_context(connected(link))
            except PortError:
                return None

        eventually(reopened, 10)


def test_doctor_names_a_program_that_has_the_port_open(cli, monkeypatch):
    monkeypatch.setattr(preflight, "WAKE_UPS", 5)
    with own_pty() as (_, device), serial_monitor(device) as name:
        code, _, err = cli("doctor", "--link", device)
    assert code == 1 and name in err and "cable" not in err


def test_doctor_names_a_program_that_opens_the_port_meanwhile(runtime_dir):
    with plugged_in(runtime_dir / "rig") as link:
        findings = preflight.examine_rig(SLOW, port := SerialPort(str(link), 115200))
        assert next(findings).verdict == "ok"
        let_in(port)
        with serial_monitor(link) as name:
            [finding] = findings
    assert finding[:2] == ("port", "failed") and name in finding.detail


def test_the_program_that_serves_a_pty_is_no_rival():
    code = "import os; print(os.ttyname(os.openpty()[1]), flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as server:
        with closing(SerialPort(server.stdout.readline().strip(), 115200)) as port:
            port.open()
            assert port.rival(search=True) == ""
        server.communicate("\n")


def test_a_rival_is_blamed_at_once_and_looked_up_only_once_the_motor_is_off(
    runtime_dir, monkeypatch
):
    with plugged_in(runtime_dir / "rig") as link, connected(link) as bridge:
        port, clock_us = bridge.rig.port, [0]
        eventually(lambda: isinstance(bridge.sample(Poll(1, 0), 0), Sample))
        let_in(port)
        with monkeypatch.context() as patch, serial_monitor(link) as name:
            patch.setattr(port, "now_us", lambda: clock_us[0])
            patch.setattr(bridge.rig, "poll", lambda *_: None)  # The rival takes every reply.
            bridge.act(Action(1, 0, Drive.DRIVE, 0.1), 0)
            clock_us[0] = round(SLOW.timeout_s * 1e6)
            assert reason(bridge).startswith(f"another program also has {link} open")
            clock_us[0] *= 2
            assert reason(bridge).startswith(f"{name} also has {link} open")
        eventually(lambda: not reason(bridge), 10)


def test_bytes_that_a_rival_took_are_not_an_unplugged_cable(monkeypatch):
    with own_pty() as (_, device), closing(SerialPort(device, 115200)) as port:
        port.open()
        monkeypatch.setattr("select.select", lambda readers, *_: (readers, [], []))
        assert port.read(0) == b""


def test_after_a_replug_the_reason_is_true_and_only_the_same_device_is_taken(
    runtime_dir, monkeypatch
):
    usb = SimpleNamespace(vid=0x2341, pid=0x0043, serial_number="rig")
    monkeypatch.setattr(list_ports_linux, "SysFS", lambda _: usb)
    with ExitStack() as stack:
        with plugged_in(runtime_dir / "ttyACM0") as link:
            bridge = stack.enter_context(connected(link))
        with plugged_in(runtime_dir / "ttyACM1"):
            assert "has gone away" in reason(bridge) and "handshake" not in reason(bridge)
            eventually(lambda: "no such device" in reason(bridge), 10)
            assert all("/dev/serial/by-id" in reason(bridge) for _ in range(5))
        usb.serial_number = "printer"
        with plugged_in(link):
            eventually(lambda: "another device" in reason(bridge), 10)
            usb.serial_number = "rig"
            eventually(lambda: not reason(bridge), 10)


@pytest.mark.parametrize(
    "url, cause",
    [
        ("loop://", "no file descriptor"),
        ("rfc2217://127.0.0.1:{}", "no file descriptor"),
        ("socket://127.0.0.1", "socket://HOST:PORT"),
        ("socket://127.0.0.1:{}", "refused"),
    ],
)
def test_a_url_that_cannot_work_is_refused_with_the_cause(url, cause):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(PortError, match=cause):
            SerialPort(url.format(deaf.getsockname()[1]), 115200).open()


def test_a_socket_holds_back_neither_polls_nor_acknowledgements(runtime_dir):
    with plugged_in(runtime_dir / "rig") as link, relay(link) as url, connected(url) as bridge:
        ours = bridge.rig.port._socket
        assert ours.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        ours.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
        eventually(lambda: not reason(bridge), 10)
        assert ours.getsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK)
