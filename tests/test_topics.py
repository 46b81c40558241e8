"""list_topics and read_topic, and the access rules that cover them and the cameras."""

import array
import math
import subprocess
import sys
from pathlib import Path

import map_msgs
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PointStamped
from map_msgs.msg import OccupancyGridUpdate
from sensor_msgs.msg import BatteryState, Imu, LaserScan, PointCloud2
from std_msgs.msg import Bool, Empty, Float32, Int64, String
from support import wait_for
from support.model import Reply, calling
from support.node import stop
from support.pictures import BLUE, GREEN, RED, compressed, file_of, raw, solid
from support.robot import transform


def read(node, topic):
    wait_for(lambda: f"/{topic} " in node.call("list_topics", containing=node.robot.topic(topic)), topic)
    return node.call("read_topic", topic=topic)


def test_messages_of_any_type_become_compact_json(node, robot):
    battery = BatteryState(voltage=24.1, temperature=math.nan, current=-math.inf, present=True, location="bay")
    robot.publish("battery", battery, reliable=False)
    robot.publish("imu", Imu(orientation_covariance=[float(n) for n in range(9)]))
    robot.publish("count", Int64(data=-(2**62)))
    robot.publish("tick", Empty())

    result = read(node, "battery")
    assert (result["type"], result["age_s"] < 1) == ("sensor_msgs/msg/BatteryState", True)
    expected = {"voltage": 24.1, "temperature": "NaN", "current": "-inf", "present": True, "location": "bay"}
    assert expected.items() <= result["message"].items()
    assert read(node, "imu")["message"]["orientation_covariance"] == list(range(9))
    assert read(node, "count")["message"] == {"data": -(2**62)}
    assert read(node, "tick")["type"] == "std_msgs/msg/Empty"


def test_long_arrays_are_summarised_and_pixels_never_become_text(node, robot):
    robot.publish("scan", LaserScan(ranges=[1.0, 3.0, math.inf, math.nan] * 100))
    robot.publish("cloud", PointCloud2(data=array.array("B", bytes(100_000)), is_dense=True))
    robot.publish("many", DiagnosticArray(status=[DiagnosticStatus(name="x" * 500)] * 200))

    summary = {"length": 400, "min": 1, "max": 3, "mean": 2, "inf_count": 100, "NaN_count": 100}
    assert read(node, "scan")["message"]["ranges"] == summary
    assert read(node, "front/image_raw")["message"]["data"] == "9216 bytes, not shown"
    assert read(node, "cloud")["message"]["is_dense"] is True
    assert read(node, "many")["message"]["status"]["length"] == 200


def test_a_latched_topic_gives_its_last_message_and_no_false_age(node, robot):
    robot.latch("mode", *(String(data=mode) for mode in ("docked", "undocking", "driving")))
    goal = PointStamped()
    goal.header.stamp = robot.node.get_clock().now().to_msg()
    goal.header.stamp.sec -= 600
    robot.latch("goal", goal)

    result = read(node, "mode")
    assert (result["message"], result["age_s"], "latched" in result) == ({"data": "driving"}, "unknown", True)
    assert 600 <= read(node, "goal")["age_s"] < 660


def test_silent_topics_give_a_result_and_leave_no_subscription(node, robot, model):
    names = [f"silent{number}" for number in range(6)]
    for name in names:
        robot.node.create_publisher(Bool, name, 1)
    robot.node.create_subscription(Bool, "unpublished", lambda _: None, 1)
    assert "it has no publisher" in read(node, "unpublished")
    assert "there is no topic" in node.call("read_topic", topic="/absent\0")

    model.script(calling(*(("read_topic", {"topic": name}) for name in names)), Reply("Silent."))
    results = node.events_of(node.ask()["id"], "tool_result")
    assert ["is silent: no message came in 6 s" in result["text"] for result in results] == [True] * 6
    wait_for(lambda: not any(map(robot.node.count_subscribers, names)), "the subscriptions to end")


def test_a_type_is_loaded_at_run_time_or_named_as_missing(node, start, robot):
    """map_msgs is generated for the tests, and is not sourced when lookout is built."""
    robot.publish("changes", OccupancyGridUpdate(x=3, data=[-1]))
    assert read(node, "changes")["message"]["data"] == [-1]

    stop(node.process)
    own = str(Path(map_msgs.__file__).parents[3])
    paths = [path for path in node.env["LD_LIBRARY_PATH"].split(":") if not own.startswith(path)]
    node = start(env={"LD_LIBRARY_PATH": ":".join(paths)})
    assert "map_msgs/msg/OccupancyGridUpdate is not installed; source the package map_msgs" in read(node, "changes")
    assert "~/ask is off" in node.console


def test_a_tool_has_a_deadline(start, camera, robot):
    robot.node.create_publisher(Bool, "silent", 1)
    assert read(start({"tools.timeout_s": 0.5}), "silent") == "error: the tool timed out after 500ms"


def test_a_topic_with_several_types_is_read_as_its_publishers(node, robot):
    """A process can give a topic only one type, so the mistaken subscriber is another."""
    topic = "/zzz" + robot.namespace
    script = f"import rclpy, std_msgs.msg as m; rclpy.init(); n = rclpy.create_node('mistaken'); \
        n.create_subscription(m.Bool, '{topic}', print, 1); rclpy.spin(n)"
    mistaken = subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL)
    try:
        robot.publish(topic, Int64(data=7))
        wait_for(lambda: len(dict(robot.node.get_topic_names_and_types())[topic]) == 2, "both types")
        wait_for(lambda: topic in node.call("list_topics", containing=topic), "the topic")
        assert node.call("read_topic", topic=topic)["message"] == {"data": 7}
    finally:
        stop(mistaken)


def test_forbidden_topics_are_never_listed_read_or_subscribed_to(robot, camera, start, model):
    secret = [
        robot.publish("cabin/image_raw", raw(solid(GREEN))),
        robot.publish("cabin/image_raw/compressed", compressed(file_of(solid(GREEN)), "png")),
        robot.publish("cabin/image_rect_color", raw(solid(GREEN))),
        robot.publish("private/scan", LaserScan(ranges=[1.0])),
        robot.publish("tf", transform("odom", "base_link")),
    ]
    robot.publish("alias", String(data="decoy"))
    robot.publish("speed", Float32(data=1.0))
    node = start({"access.forbidden": ["cabin/image_raw", "*/private/*", "tf"]}, args=["-r", "alias:=private/scan"])

    assert read(node, "speed")["message"] == {"data": 1.0}
    listed = node.call("list_topics", containing=robot.namespace + "/")
    assert [line.split()[0] for line in listed.splitlines()] == [camera.topic, robot.topic("speed")]
    assert not {"get_scan", "get_pose"} & set(model.requests[-1].tools)
    for sensor in secret:
        for name in (sensor.topic, sensor.topic.removeprefix(robot.namespace + "/"), f" {sensor.topic}/"):
            assert "no topic" in node.call("read_topic", topic=name)
        assert "no topic" in node.call("get_scan", topic=sensor.topic)
        assert "no camera" in node.call("look_back", seconds=1, camera=sensor.topic)
        assert sensor.publisher.get_subscription_count() == 0
    assert "no topic" in node.call("read_topic", topic="alias")
    assert all(request.colours == [RED] for request in model.requests)


@pytest.mark.parametrize("pattern", ["rear/*", "rear/image_raw"])
def test_readable_admits_nothing_else(robot, camera, start, model, pattern):
    robot.publish("rear/image_raw/compressed", compressed(file_of(solid(BLUE)), "png"))
    node = start({"access.readable": [pattern]})
    assert node.call("list_topics") == robot.topic("rear/image_raw/compressed sensor_msgs/CompressedImage")
    assert model.requests[-1].colours == [BLUE]
