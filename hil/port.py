"""The host's end of a serial link."""

import errno
import fcntl
import os
import select
import socket
import termios
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

import serial

from hil.rivals import Rivals, holders
from plant_sim.errors import UprightError
from plant_sim.runtime.realtime import now_us

_CHUNK_BYTES = 4096
_CONNECT_S = 2.0
# A serial server that acknowledges nothing for this long is connected to afresh.
_SILENCE_MS = 2000
_ADVICE: dict[int | None, str] = {
    errno.ENOENT: "no such device; check the cable and the name, which a replug can change "
    "unless it is /dev/upright or under /dev/serial/by-id",
    errno.EACCES: "permission denied; join the group that owns it (often dialout)",
    errno.EAGAIN: "it is busy; stop the program that has it open",
    errno.EBUSY: "it is busy; stop the program that has it open",
}


class PortError(UprightError):
    """The port cannot be opened, or has gone away."""


class Port(Protocol):
    name: str

    def open(self) -> None: ...
    def close(self) -> None: ...
    def now_us(self) -> int: ...

    def rival(self, search: bool) -> str:
        """A complaint, if another program has the port open. `search` names it, which is slow."""

    def follow(self, now_us: int) -> None:
        """Let time pass until the plant's clock reads `now_us`, if it does not pass by itself."""

    def write(self, data: bytes) -> None:
        """Send without waiting. What does not fit is dropped: it would be stale on arrival."""

    def read(self, until_us: int) -> bytes:
        """The next bytes to arrive, or none at `until_us`."""


class WrappedPort:
    """A port with another's methods, of which a subclass replaces some.

    They are bound once, since forwarding each call would take a good part of the tick.
    """

    def __init__(self, port: Port) -> None:
        self._port, self.name = port, port.name
        self.open, self.close, self.rival = port.open, port.close, port.rival
        self.now_us, self.follow = port.now_us, port.follow
        self.write: Callable[[bytes], None] = port.write
        self.read: Callable[[int], bytes] = port.read


class SerialPort:
    """A serial device, or `socket://HOST:PORT` for one behind a serial server."""

    def __init__(self, name: str, baud: int) -> None:
        self.name, self._baud = name, baud
        self._opened = ExitStack()
        self._fd = -1
        self._socket: socket.socket | None = None
        self._rivals: Rivals | None = None
        self._identity: str | None = None

    def open(self) -> None:
        remote = self.name.lower().startswith("socket://")
        try:
            self._fd = self._connect() if remote else self._open_device()
        except (OSError, ValueError, termios.error) as error:
            self.close()
            cause = _ADVICE.get(getattr(error, "errno", None), f"{error}; check --link")
            raise self._refusal(cause) from None

    def close(self) -> None:
        with suppress(OSError, termios.error):
            self._opened.close()
        self._fd, self._socket, self._rivals = -1, None, None

    def rival(self, search: bool) -> str:
        names = self._rivals.present(search) if self._rivals else ""
        return names and f"{names} also has {self.name} open; close that program"

    def now_us(self) -> int:
        return now_us()

    def follow(self, now_us: int) -> None:
        pass

    def write(self, data: bytes) -> None:
        # pyserial's own write either blocks or spins on a full buffer.
        try:
            os.write(self._fd, data)
        except BlockingIOError:
            pass
        except OSError:
            raise self._gone() from None

    def read(self, until_us: int) -> bytes:
        try:
            if not select.select([self._fd], [], [], max(0, until_us - now_us()) / 1e6)[0]:
                return b""
            data = os.read(self._fd, _CHUNK_BYTES)
            if self._socket:
                # A server with Nagle's algorithm on holds the rest of a reply until this ACK.
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        except BlockingIOError:
            return b""
        except (OSError, ValueError):
            raise self._gone() from None
        # A terminal that is still there also reads as empty, if another program took the bytes.
        if not data and not os.isatty(self._fd):
            raise self._gone()
        return data

    def _open_device(self) -> int:
        port = serial.serial_for_url(
            self.name, self._baud, timeout=0, exclusive=True, do_not_open=True
        )
        if not isinstance(port, serial.Serial):
            raise self._refusal(
                "this kind of URL has no file descriptor for a tick to wait on; "
                "use a device, or socket://HOST:PORT with the server in raw mode"
            )
        # Both are checked first, because opening a port resets the board behind it.
        device = Path(port.port).resolve(strict=True)
        if names := holders(device):
            raise self._refusal(f"it is busy, as {names} has it open; close that program")
        identity = _usb_identity(device)
        if self._identity not in (None, identity):
            raise self._refusal("it is now another device; plug the rig back in, or start again")
        port.open()
        self._opened.callback(port.close)
        self._identity, descriptor = identity, int(port.fileno())
        # pyserial's lock binds only programs that ask for it. This keeps out all but root's.
        fcntl.ioctl(descriptor, termios.TIOCEXCL)
        self._opened.callback(fcntl.ioctl, descriptor, termios.TIOCNXCL)
        self._rivals = self._opened.enter_context(closing(Rivals(device)))
        # FTDI adapters otherwise hold bytes for 16 ms. Ptys have no such setting.
        with suppress(ValueError):
            port.set_low_latency_mode(True)
        return descriptor

    def _connect(self) -> int:
        url = urlsplit(self.name)
        if not url.hostname or not url.port:
            raise self._refusal("it lacks a host or a port; write socket://HOST:PORT")
        self._socket = socket.create_connection((url.hostname, url.port), _CONNECT_S)
        self._opened.enter_context(self._socket)
        self._socket.setblocking(False)
        # Nothing answers a command, so Nagle's algorithm would hold the next poll for its ACK.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _SILENCE_MS)
        return self._socket.fileno()

    def _refusal(self, cause: str) -> PortError:
        return PortError(f"cannot open serial port {self.name}: {cause}")

    def _gone(self) -> PortError:
        return PortError(f"serial port {self.name} has gone away; check the cable")


def _usb_identity(device: Path) -> str:
    """Vendor, product and serial number, as far as the device has them."""
    from serial.tools.list_ports_linux import SysFS

    found = SysFS(str(device))
    return f"{found.vid}:{found.pid}:{found.serial_number}"
