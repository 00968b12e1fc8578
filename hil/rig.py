"""The host's conversation with a rig, in packets and counts: handshake, poll and command."""

from typing import TypeVar

from hil import packets
from hil.packets import (
    Adopted,
    Command,
    Config,
    Hello,
    Ident,
    Packet,
    Poll,
    RampAdopted,
    RampConfig,
    Reading,
)
from hil.port import Port
from plant_sim.errors import UprightError

# Opening a port may reboot the board, which then says nothing useful for up to 3 s.
BOOT_US = 5_000_000
RETRY_US = 100_000

P = TypeVar("P", bound=Packet)


# What to change in the profile when a rig will not grant a limit.
_KEYS = {
    "period_us": "period_s",
    "timeout_us": "period_s",
    "drive_limit": "limits.force_n",
    "cart_travel": "limits.travel_m",
    "top_rate": "motor.top_speed_m_s",
}
_FLASH = "check motor.driver, and flash what `upright firmware` writes for this profile"


class Mismatch(UprightError):
    """The rig answers, but is not one that this host and profile can drive."""


class Rig:
    def __init__(self, port: Port) -> None:
        self.port = port
        self.decoder = packets.Decoder()

    def greet(self, patience_us: int = BOOT_US) -> Ident:
        """Say hello until the rig answers, or explain why it does not."""
        until_us = self.port.now_us() + patience_us
        errors = self.decoder.errors
        while self.port.now_us() < until_us:
            if ident := self.identify(RETRY_US):
                return ident
        if self.decoder.errors > errors:
            problem = "sends only junk; check the baud rate and the firmware"
        else:
            problem = "is silent; check the power, the baud rate and the firmware"
        raise UprightError(f"{self.port.name} {problem}")

    def identify(self, wait_us: int) -> Ident | None:
        ident = self._ask(Hello(packets.VERSION), Ident, wait_us)
        if ident and ident.version != packets.VERSION:
            raise Mismatch(
                f"{self.port.name} speaks protocol version {ident.version}, not "
                f"{packets.VERSION}; flash the firmware that came with this release"
            )
        return ident

    def configure(self, config: Config | RampConfig, wait_us: int) -> Adopted | RampAdopted | None:
        if isinstance(config, RampConfig):
            return self._ask(config, RampAdopted, wait_us)
        return self._ask(config, Adopted, wait_us)

    def agree(self, config: Config | RampConfig, wait_us: int) -> bool:
        """Whether the rig has answered. The safety filter counts on exactly these limits."""
        adopted = self.configure(config, wait_us)
        if adopted and not adopted.drive_limit and config.drive_limit:
            raise Mismatch(f"{self.port.name} is built for another kind of motor; {_FLASH}")
        for field, asked, given in zip(config._fields, config, adopted or config, strict=True):
            if given == asked or (given < asked and field == "jog_limit"):
                continue
            remedy = "check the firmware"
            if given < asked and field in _KEYS:
                remedy = f"lower {_KEYS[field]} to {100 * given // asked}% of its value"
            raise Mismatch(f"{self.port.name} adopts {field} {given}, not {asked}; {remedy}")
        return adopted is not None

    def insist(self, config: Config | RampConfig) -> None:
        if any(self.agree(config, RETRY_US) for _ in range(BOOT_US // RETRY_US)):
            return
        if isinstance(config, RampConfig) and self.identify(RETRY_US):
            raise Mismatch(
                f"the firmware on {self.port.name} has no ramps, which a stepper or a strong "
                f"gearmotor needs; {_FLASH}"
            )
        raise UprightError(f"{self.port.name} does not accept its limits; check the firmware")

    def rates(self) -> packets.Rates | None:
        """None from a firmware that does not say, and that counts the question as an error."""
        return self._ask(packets.Query(), packets.Rates, RETRY_US)

    def poll(self, seq: int, wait_us: int) -> Reading | None:
        return self._ask(Poll(seq), Reading, wait_us, seq)

    def command(self, seq: int, opcode: int, value: int = 0) -> None:
        self.port.write(packets.encode(Command(seq, opcode, value)))

    def pause(self, wait_us: int) -> list[Packet]:
        """Let time pass, and return what has arrived meanwhile."""
        until_us, arrived = self.port.now_us() + wait_us, []
        while self.port.now_us() < until_us:
            arrived += self.decoder.packets(self.port.read(until_us))
        return arrived

    def _ask(
        self, request: Packet, kind: type[P], wait_us: int, seq: int | None = None
    ) -> P | None:
        until_us = self.port.now_us() + wait_us
        self.port.write(packets.encode(request))
        while True:
            for packet in self.decoder.packets(self.port.read(until_us)):
                if isinstance(packet, kind) and getattr(packet, "seq", None) == seq:
                    return packet
            if self.port.now_us() >= until_us:
                return None
