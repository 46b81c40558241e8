"""What the tests stand the node among: a robot on real DDS, and a scripted model on real HTTP."""

import os
import socket
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release"


def wait_for(condition, what, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.005)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def sample(name):
    if not os.environ.get("LOOKOUT_SAMPLES"):
        pytest.skip("needs recorded data: set LOOKOUT_SAMPLES")
    return Path(os.environ["LOOKOUT_SAMPLES"]) / name
