"""A real vision model, which would notice swapped channels even if the tests swapped them too."""

import math

import pytest
from nav_msgs.msg import Odometry
from support import wait_for

from sim.messages import odometry
from sim.world import Pose

pytestmark = pytest.mark.heavy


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
