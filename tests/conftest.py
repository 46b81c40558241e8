import os
import subprocess
import sys

import pytest
import rclpy
from geometry_msgs.msg import Pose2D
from support import ROOT, is_listening, wait_for
from support.bag import BagCommand
from support.model import Model
from support.node import Node, free_port, stop
from support.pictures import RED, raw, solid
from support.robot import IS_FAST_DDS, Robot

from sim.world import World

# The ports of higher domains collide with the kernel's ephemeral ones.
DOMAINS = range(20, 100)


@pytest.fixture(scope="session", autouse=True)
def ros():
    """DDS stays on this machine, in a domain of this process's own."""
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "FASTRTPS_DEFAULT_PROFILES_FILE"):
        os.environ.pop(name, None)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    # Humble has no discovery range.
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    # The workers of one run count on from their parent's id, so that no two share a domain.
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    number = os.getppid() + int(worker.removeprefix("gw")) if worker else os.getpid()
    os.environ["ROS_DOMAIN_ID"] = str(DOMAINS[number % len(DOMAINS)])
    rclpy.init()
    yield
    rclpy.try_shutdown()


@pytest.fixture
def robot():
    robot = Robot()
    yield robot
    robot.close()


@pytest.fixture
def provider():
    return "openai-compatible"


@pytest.fixture
def model(provider):
    model = Model(provider)
    yield model
    model.stop()


@pytest.fixture
def camera(robot):
    return robot.publish("front/image_raw", raw(solid(RED)))


@pytest.fixture
def start(robot, model, tmp_path):
    """Starts a node. Afterwards, checks that it never panicked and that no query ended twice."""
    nodes = []

    def start(parameters=(), ready=True, robot=robot, home=None, **options):
        nodes.append(Node(robot, model, home or tmp_path / f"home{len(nodes)}", parameters, **options))
        return nodes[-1].ready() if ready else nodes[-1]

    yield start
    for node in nodes:
        stop(node.process)
        print(node.console[-5000:])
    for node in nodes:
        assert "panicked" not in node.console
        ended = [event["id"] for event in node.events if event["type"] in ("answer", "error")]
        assert len(ended) == len(set(ended))


@pytest.fixture
def node(start, camera):
    """A node with default settings and one red camera."""
    return start()


@pytest.fixture
def command(model, tmp_path):
    return BagCommand(model, tmp_path / "laptop")


@pytest.fixture(scope="module")
def truth():
    return World()


@pytest.fixture
def simulator_options():
    return []


@pytest.fixture
def simulator(robot, simulator_options):
    """Starts the warehouse in the robot's namespace, and returns a function that places its bodies."""
    rules = [f"__ns:={robot.namespace}", "/tf:=tf", "/tf_static:=tf_static"]
    command = [
        sys.executable,
        "-m",
        "sim",
        *simulator_options,
        "--ros-args",
        *(word for rule in rules for word in ("-r", rule)),
    ]
    # Any other range would add a small shared-memory segment beside the profile's.
    profile = {
        "FASTRTPS_DEFAULT_PROFILES_FILE": str(ROOT / "tests/support/simulator_dds.xml"),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
    }
    # Another middleware would ignore the profile, and take that range to mean the whole network.
    process = subprocess.Popen(command, cwd=ROOT, env={**os.environ, **(profile if IS_FAST_DDS else {})})
    yield lambda body, pose: robot.send(f"sim/{body}", Pose2D(x=float(pose.x), y=float(pose.y), theta=float(pose.yaw)))
    stop(process)


@pytest.fixture
def smolvlm():
    if not os.environ.get("LOOKOUT_SMOLVLM"):
        pytest.skip("needs the model that scripts/test installs")
    port = free_port()
    server = subprocess.Popen([ROOT / "scripts/lib/serve-smolvlm.sh", str(port)])

    try:
        wait_for(lambda: server.poll() is not None or is_listening(port), "the model server", 300)
        assert server.poll() is None
        yield {"llm.base_url": f"http://127.0.0.1:{port}/v1", "llm.model": "smolvlm"}
    finally:
        stop(server)
