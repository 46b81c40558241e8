"""Runs a command at one end of a link that loses packets. Start it in a network namespace of its own.

Usage: lossy_link.py DESCRIPTOR ADDRESS LOSS COMMAND...; the descriptor is a datagram socket to the other end.
"""

import contextlib
import fcntl
import os
import random
import select
import signal
import struct
import subprocess
import sys

TUNSETIFF, TUN_WITHOUT_PACKET_INFO = 0x400454CA, 0x1001


def main(wire, address, loss, command):
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH", b"radio", TUN_WITHOUT_PACKET_INFO))
    steps = [
        "link set lo up",
        f"addr add {address}/24 dev radio",
        "link set radio up",
        "route add 224.0.0.0/4 dev radio",
    ]
    for step in steps:
        subprocess.run(["ip", *step.split()], check=True)

    # Shared memory would carry messages past the link.
    env = {**os.environ, "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}
    env.pop("ROS_LOCALHOST_ONLY", None)
    child, lost = subprocess.Popen(command, env=env), 0
    signal.signal(signal.SIGINT, lambda number, _: child.send_signal(number))
    os.set_blocking(wire, False)
    while child.poll() is None:
        for source in select.select([device, wire], [], [], 0.1)[0]:
            packet = os.read(source, 65536)
            if source == device and random.random() < loss:
                lost += 1
                continue
            with contextlib.suppress(BlockingIOError):
                os.write(wire if source == device else device, packet)
    print(f"lost {lost} packets", file=sys.stderr)
    return child.returncode


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2], float(sys.argv[3]), sys.argv[4:]))
