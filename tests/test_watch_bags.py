"""A watch over a bag decides as one on a robot does. tests/test_bags.py has its plain periods."""

import re
import time

import numpy as np
from geometry_msgs.msg import Quaternion
from support import wait_for
from support.bag import Recording
from support.judge import is_check, table_judge
from support.model import Reply
from support.pictures import GREEN, camera_info, noise, raw
from support.robot import transform
from vision_msgs.msg import Detection2D, Detection2DArray

FRONT = "/front/image_raw"
OPTICAL = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)


def wall(seed, scale=8):
    """Blocks, of which none is green."""
    return (noise(8, 6, seed) | (128, 0, 0)).astype(np.uint8).repeat(scale, 0).repeat(scale, 1)


def passing(visits):
    """A moving camera's frame at each time, with a visitor in these intervals."""

    def frame(seconds):
        pixels = wall(round(seconds * 10))
        if any(start <= seconds < end for start, end in visits):
            pixels[12:36, 24:40] = GREEN
        return raw(pixels)

    return frame


def held(periods):
    return [(round(p["from_offset_s"]), round(p["to_offset_s"]), p["alert"]) for p in periods if p["type"] == "held"]


def test_a_recording_predicts_the_robots_alerts(command, start, robot, model, tmp_path):
    visits = [(2, 3.5), (6, 11), (14, 15.5), (18, 23)]
    frame = passing(visits)
    model.script(table_judge())
    bag = Recording().stream(FRONT, frame, 26).mcap(tmp_path / "run.mcap")
    predicted = held(command.lines(bag, "watch", "--as-on-robot", "--for-s", 2.5, "a visitor"))

    camera = robot.publish("front/image_raw", frame(0), hz=10)
    node = start({})
    node.ask(None, watch="a visitor", for_s=2.5)
    started = time.monotonic()
    camera.show_each(lambda _: frame(time.monotonic() - started))
    wait_for(lambda: time.monotonic() - started > 23 and len(node.alerts) >= 4, "both long visits", 60)
    assert [alert["type"] for alert in node.alerts] == ["triggered", "cleared"] * 2
    assert [is_alert for _, _, is_alert in predicted] == [True, True]
    assert np.allclose([period[:2] for period in predicted], [visits[1], visits[3]], atol=1)


def test_a_bag_is_watched_each_second_unless_the_robots_pace_is_asked_for(command, model, tmp_path):
    bag = Recording().stream(FRONT, passing([(101, 103)]), 120).mcap(tmp_path / "run.mcap")
    model.script(table_judge())
    assert held(command.lines(bag, "watch", "a visitor")) == [(101, 103, True)]
    assert sum(map(is_check, model.requests)) < 20

    model.script(lambda _: Reply("No."))
    model.requests.clear()
    said = command.run(bag, "watch", "--as-on-robot", "a visitor").stderr
    assert re.search(r"Whatever stays in view for 7\.\d s", said) and len(model.requests) <= 20 + 120 / 6


def test_looking_back_is_a_period_without_an_alert_and_each_has_its_place(command, model, tmp_path):
    def is_away(seconds):
        return 6 <= seconds < 12

    def colour(seconds):
        pixels = wall(is_away(seconds))
        if seconds >= 2 and not is_away(seconds):
            pixels[12:36, 24:40] = GREEN
        return raw(pixels)

    depth = np.full((48, 64), 6, np.float32) + np.mgrid[:48, :64][1].astype(np.float32) / 100
    depth[12:36, 24:40] = 3
    recording = Recording().stream(FRONT, colour, 18)
    recording.stream("/front/aligned_depth_to_color/image_raw", lambda _: raw(depth, "32FC1"), 18)
    recording.stream("/tf", lambda seconds: transform("map", "base_link", x=10, yaw=1.5 * is_away(seconds)), 18)
    recording.add("/tf_static", 0, transform("base_link", "camera_optical", rotation=OPTICAL), latched=True)
    recording.add("/front/camera_info", 0, camera_info(64, 48, 50, 50, 31.5, 23.5))
    model.script(table_judge())
    periods = command.lines(recording.mcap(tmp_path / "run.mcap"), "watch", "a visitor")
    assert held(periods) == [(2, 6, True), (12, 18, False)]
    assert np.allclose([period["evidence"][0]["mark"]["point_m"] for period in periods], [13, 0, 0], atol=0.05)


def test_recorded_detections_lead_to_a_speck(command, model, tmp_path):
    def frame(seconds):
        pixels = wall(round(seconds * 5), 80)
        if 3 <= seconds < 4:
            pixels[300:310, 500:506] = GREEN
        return raw(pixels)

    speck = Detection2D()
    speck.bbox.center.position.x, speck.bbox.center.position.y, speck.bbox.size_x, speck.bbox.size_y = (
        503.0,
        305.0,
        6.0,
        10.0,
    )
    recording = Recording().stream(FRONT, frame, 7, hz=5)
    recording.stream("/found", lambda seconds: Detection2DArray(detections=[speck] * (3 <= seconds < 4)), 7, hz=5)
    bag = recording.mcap(tmp_path / "run.mcap")
    model.script(table_judge())
    assert "saw it in no frame" in command.run(bag, "watch", "a visitor").stderr
    assert held(command.lines(bag, "watch", "-p", f"watch.detections:={FRONT}=/found", "a visitor")) == [(3, 4, True)]


def test_one_refused_frame_is_blind_and_a_model_that_keeps_failing_ends_the_run(command, model, tmp_path):
    bag = Recording().stream(FRONT, passing([(2, 4), (8, 20)]), 20).mcap(tmp_path / "run.mcap")
    plain, judge, refusal = ["-p", "watch.frames_per_call:=1"], table_judge(), Reply("Not that one", status=400)
    model.script(judge, refusal, judge)
    assert [period["type"] for period in command.lines(bag, "watch", *plain, "a visitor")] == ["blind", "held", "held"]

    model.script(*[judge] * 10, refusal)
    result = command.run(bag, "watch", *plain, "a visitor")
    assert (result.returncode, result.stdout.count(" held "), "Not that one" in result.stderr) == (1, 2, True)
