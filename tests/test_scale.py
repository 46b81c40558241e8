"""The usual load, and ten times it. The costs are printed, for scripts/soak, and not asserted."""

import statistics

import pytest
from std_msgs.msg import Bool
from support import wait_for
from support.pictures import RED, colour_of, raw, solid

pytestmark = pytest.mark.heavy


def report(node, what, seconds=5, **query):
    before, beats = node.resources(), len(node.statuses)
    wait_for(lambda: len(node.statuses) >= beats + seconds, "a status for each second")
    idle = (node.resources()["cpu_s"] - before["cpu_s"]) / seconds * 100
    timings = [node.ask(**query)["timings"] for _ in range(5)]
    time = statistics.median(each["total_ms"] - each["model_ms"] for each in timings)
    print(
        f"\n{what:22} idle {idle:5.2f}% of a core, {time:6.1f} ms a question, {node.resources()['memory_mb']:5.0f} MB"
    )


def test_no_camera(start):
    node = start()
    assert node.ask()["code"] == "no_evidence"
    report(node, "no camera", seconds=20, cameras=[])


@pytest.mark.parametrize("count", [2, 20])
def test_many_cameras(robot, start, model, count):
    for number in range(count):
        robot.publish(f"cam{number}/image_raw", raw(solid(RED, 320, 240)), hz=10)
    node = start({"llm.max_images": 20, "history.seconds": 0})
    wait_for(lambda: len(node.look()) == count, "every camera")
    report(node, f"{count} cameras")
    assert model.requests[-1].colours == [RED] * count


@pytest.mark.parametrize("size", [(2432, 1368), (7680, 4320)], ids=str)
def test_large_frames(robot, start, size):
    camera = robot.publish("cam/image_raw", raw(solid(RED, *size)), hz=0.5)
    node = start({"history.seconds": 0})
    node.wait_for_camera(camera)
    report(node, "{}x{} frames".format(*size))
    (picture,) = node.look()
    assert (picture.shape, colour_of(picture)) == ((576, 1024, 3), RED)


@pytest.mark.parametrize("count", [100, 1000])
def test_many_topics(robot, node, count):
    for number in range(count - 1):
        robot.node.create_publisher(Bool, f"switch{number}", 1)
    robot.publish("switch_last", Bool(data=True))
    wait_for(lambda: "switch_last" in node.call("list_topics", containing="_last"), "the last topic")
    report(node, f"{count} topics")
    assert node.call("read_topic", topic="switch_last")["message"] == {"data": True}
    assert "Too many to list" in node.call("list_topics")
