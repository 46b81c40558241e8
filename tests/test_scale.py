"""The usual load, and ten times it. The costs are printed, for scripts/soak, and not asserted."""

import os
import statistics

import numpy as np
import PIL.Image
import pytest
from std_msgs.msg import Bool
from support import sample, wait_for
from support.model import Reply
from support.pictures import RED, colour_of, raw, solid

pytestmark = pytest.mark.heavy


def report(node, what, seconds=5, **query):
    before, beats = node.resources(), len(node.statuses)
    wait_for(lambda: len(node.statuses) >= beats + seconds, "a status for each second")
    idle = (node.resources()["cpu_s"] - before["cpu_s"]) / seconds * 100
    timings = [node.ask(**query)["timings"] for _ in range(5)]
    own_ms = statistics.median(each["total_ms"] - each["model_ms"] for each in timings)
    print(
        f"\n{what:22} idle {idle:5.2f}% of a core, {own_ms:6.1f} ms a question, {node.resources()['memory_mb']:5.0f} MB"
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


@pytest.mark.skipif(not os.environ.get("LOOKOUT_BENCHMARK"), reason="runs only with LOOKOUT_BENCHMARK=1")
@pytest.mark.parametrize("photo", ["road_1920x1200.png"])
def test_four_moving_cameras_and_a_watch(robot, start, model, photo):
    scene = np.asarray(PIL.Image.open(sample(f"frames/{photo}")).convert("RGB").resize((1920, 1200)))
    pan = [*range(0, 120, 6), *range(120, 0, -6)]
    for number, view in enumerate([scene, scene[:, ::-1], scene[::-1], scene[::-1, ::-1]]):
        frames = [raw(view[top : top + 1080], frame=f"cam{number}") for top in pan]
        robot.publish(f"cam{number}/image_raw", frames[0], hz=5).show(*frames)
    model.script(Reply("No."))
    node = start()
    wait_for(lambda: len(node.look()) == 4, "every camera")
    model.script(Reply("No."))
    assert node.ask(None, watch="a person", conversation=None)["type"] == "answer"
    node.wait_for_seconds(65)
    before, memory = node.resources(), []
    for _ in range(10):
        node.wait_for_seconds(1)
        memory.append(node.resources()["memory_mb"])
    cpu = (node.resources()["cpu_s"] - before["cpu_s"]) * 10
    past = node.call("look_back", seconds=60, camera="cam0/image_raw")
    print(
        f"\nfour moving cameras: {statistics.median(memory):.0f} MiB, at most {max(memory):.0f}; {cpu:.0f}% of a core"
    )
    print(past)
