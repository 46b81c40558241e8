"""A real vision model, which would notice swapped channels even if the tests swapped them too."""

import math
import os
import socket
import subprocess

import pytest
from nav_msgs.msg import Odometry
from support import ROOT, wait_for
from support.node import free_port, stop

from sim.messages import odometry
from sim.world import Pose

pytestmark = pytest.mark.heavy


@pytest.fixture
def smolvlm():
    if not os.environ.get("LOOKOUT_SMOLVLM"):
        pytest.skip("needs the model that scripts/test installs")
    port = free_port()
    server = subprocess.Popen([ROOT / "scripts/lib/serve-smolvlm.sh", str(port)])

    def is_listening():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(is_listening, "the model server", 300)
        yield {"llm.base_url": f"http://127.0.0.1:{port}/v1", "llm.model": "smolvlm"}
    finally:
        stop(server)


def test_it_names_the_colours_of_the_simulated_boxes(smolvlm, simulator, robot, start):
    node, heard = start(smolvlm), robot.listen("odom", Odometry)
    for pose, colour, other in [(Pose(0.5, 0, 0), "red", "blue"), (Pose(-0.5, 0, math.pi), "blue", "red")]:
        simulator("robot", pose)

        def steps_there(pose=pose):
            return sum(message.pose == odometry(pose, message.header.stamp).pose for message in heard)

        wait_for(lambda: steps_there() > 10, "the robot to have been parked for ten frames")
        answer = node.ending(node.send("What color is the large box in the middle of the aisle?"), 150)
        print(answer["text"])
        assert colour in answer["text"].lower()
        assert other not in answer["text"].lower()
        assert answer["usage"]["input_tokens"] > 0
