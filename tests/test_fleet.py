"""Several robots, and a robot behind a discovery server."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest
from support import BUILD, ROOT, wait_for
from support.model import Reply
from support.node import stop
from support.pictures import RED
from support.robot import Robot, needs_fast_dds


@pytest.fixture
def fleet(start, camera):
    """A node with a camera, and one without."""
    other_robot = Robot()
    sound, blind = start(), start(robot=other_robot)
    sound.wait_for_camera(camera)
    yield sound, blind
    other_robot.close()


def test_list_names_the_robots_that_are_missing_or_unwell(fleet):
    sound, blind = fleet
    result = sound.command("list", sound.robot.namespace)
    assert result.returncode == 0 and f"version {sound.status['version']}" in result.stdout
    result = sound.command("list", sound.name, blind.name, "robot9")
    assert result.returncode == 1
    assert result.stderr.splitlines()[-3:] == [
        f"{blind.name} is unwell: it has no camera",
        "/robot9 is missing",
        "error: missing or unwell: 2 of 3",
    ]


def test_ask_all_labels_every_line_and_fails_unless_all_answer(fleet, model):
    sound, blind = fleet
    model.script(Reply("Clear.\nQuite clear."))
    result = sound.command("ask", "--all", "Is the way clear?")
    assert f"{sound.name}: Clear.\n{sound.name}: Quite clear.\n" in result.stdout
    assert all(line.startswith((sound.name, blind.name)) for line in result.stdout.splitlines())
    assert f"{blind.name}: error: " in result.stdout
    assert result.returncode == 1 and f"no answer from {blind.name}\n" in result.stderr
    endings = map(json.loads, sound.command("ask", "--all", "--json", "Clear?").stdout.splitlines())
    assert {ending["node"]: ending["type"] for ending in endings} == {sound.name: "answer", blind.name: "error"}


CAMERA = """
import rclpy, threading
from support.pictures import RED, raw, solid
from support.robot import Robot, needs_fast_dds
rclpy.init()
Robot("/turtle").publish("front/image_raw", raw(solid(RED)))
threading.Event().wait()
"""


@needs_fast_dds
def test_a_discovery_server_needs_no_setting_of_ours(start, model, tmp_path):
    program = shutil.which("fast-discovery-server")
    if not program:
        pytest.skip("needs Fast DDS's discovery server")
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # As a TurtleBot 4 sets it for anything but a terminal.
    variables = {"ROS_DISCOVERY_SERVER": f"127.0.0.1:{port}", "ROS_SUPER_CLIENT": "False"}
    env = {**os.environ, **variables, "ROS_HOME": str(tmp_path / "laptop")}
    # Fast DDS 3.2's server refuses any command line that does not start with the number of a mode. 42 is a plain
    # server. `fastdds discovery` would pass it, but that needs psutil, which the private ROS lacks.
    mode = ["42"] if subprocess.run([program, "-h"], capture_output=True).returncode else []
    server = subprocess.Popen([program, *mode, "-i", "0", "-l", "127.0.0.1", "-p", str(port)])
    camera = subprocess.Popen([sys.executable, "-c", CAMERA], env=env, cwd=ROOT / "tests")
    turtle = Robot("/turtle")
    try:
        node = start(ready=False, robot=turtle, env=variables)
        wait_for(lambda: "subscribing to /turtle/front/image_raw" in node.console, "the camera to be found")
        answer = subprocess.run([BUILD / "lookout", "ask", "Clear?", "--wait", "30"], env=env, capture_output=True)
        assert (answer.stdout, model.requests[-1].colours) == (b"All clear.\n", [RED])
        # This process is no client of the server, so hearing the node would mean that the server was not used.
        assert node.statuses == []
    finally:
        turtle.close()
        camera.kill()
        camera.wait()
        stop(server)
