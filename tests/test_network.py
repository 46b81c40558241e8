"""An operator on another machine, played by a network namespace."""

import os
import re
import socket
import subprocess
import sys

import pytest
from support import BUILD, ROOT
from support.node import stop
from support.pictures import RED, colour_of, pixels_of

LOSS = 0.1


def test_answers_and_evidence_cross_a_link_that_loses_a_tenth_of_its_packets(tmp_path):
    if not os.access("/dev/net/tun", os.W_OK) or subprocess.run(["unshare", "-rn", "true"], check=False).returncode:
        pytest.skip("needs network namespaces and /dev/net/tun")

    def at(end, address, *command, **options):
        link = ["unshare", "-rn", sys.executable, "-m", "support.lossy_link", str(end.fileno()), address, str(LOSS)]
        return subprocess.Popen([*link, *command], pass_fds=[end.fileno()], cwd=ROOT / "tests", text=True, **options)

    near, far = socket.socketpair(type=socket.SOCK_DGRAM)
    robot = at(far, "10.77.0.1", sys.executable, "-m", "support.remote_robot", tmp_path / "home")
    try:
        for number in range(3):
            saved = tmp_path / str(number)
            ask = [BUILD / "lookout", "--node", "/robot7/lookout", "--wait", "90", "ask", "Clear?", "--save", saved]
            operator = at(near, "10.77.0.2", *ask, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
            answer, notes = operator.communicate()
            assert (operator.returncode, answer) == (0, "The aisle is clear as far as the red box.\n"), notes
            assert [colour_of(pixels_of(file.read_bytes())) for file in saved.iterdir()] == [RED]
            assert int(re.search(r"lost (\d+) packets", notes)[1]) > 0
    finally:
        stop(robot)
        near.close()
        far.close()
