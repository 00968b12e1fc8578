"""A bare pyserial loop with a linear law, at the daemon's priority and on its core.

python -m benchmarks.peers.serial_loop PROFILE PORT
"""

import sys
import time
from contextlib import suppress
from itertools import count

import serial

from controller.policies.builtin import lqr
from hil import packets
from hil.units import Units, Zero
from plant_sim.profile_file import load_profile
from plant_sim.runtime.realtime import DAEMON_PRIORITY, go_realtime

READING_BYTES = len(packets.encode(packets.Reading(*[1] * 10)))


def main(plant, link):
    profile, decoder, zero = load_profile(plant), packets.Decoder(), Zero(0, 0)
    units, period_s, gains = Units(profile), profile.period_s, lqr(profile).weights.tolist()
    port = serial.Serial(link, profile.serial.baud, timeout=period_s)
    port.write(packets.encode(units.config(zero)))
    port.read(100)
    go_realtime(DAEMON_PRIORITY)
    began_s, last_x, last_theta = time.monotonic(), 0.0, 0.0
    for seq in count():
        time.sleep(max(0.0, began_s + seq * period_s - time.monotonic()))
        port.write(packets.encode(packets.Poll(seq)))
        for reading in decoder.packets(port.read(READING_BYTES)):
            x, theta = units.pose(reading.cart, reading.pole, zero)
            state = x, (x - last_x) / period_s, theta, (theta - last_theta) / period_s
            force_n = sum(gain * value for gain, value in zip(gains, state, strict=False))
            command = packets.Command(seq, packets.Opcode.DRIVE, units.command(force_n))
            port.write(packets.encode(command))
            last_x, last_theta = x, theta


if __name__ == "__main__":
    with suppress(serial.SerialException):  # The rig has timed enough, and is gone.
        main(*sys.argv[1:])
