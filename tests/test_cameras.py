"""Finding cameras, following them, and never passing an old frame off as current."""

import struct
import zlib

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from rosgraph_msgs.msg import Clock
from support import wait_for
from support.model import Reply
from support.pictures import BLUE, GREEN, RED, compressed, file_of, noise, raw, solid


def test_one_camera_counts_once_and_depth_is_no_second_view(robot, start, model):
    sensors = [
        robot.publish("cam/color/image_raw", raw(solid(GREEN))),
        robot.publish("cam/color/image_raw/compressed", compressed(file_of(solid(BLUE), "JPEG"), "jpeg")),
        robot.publish("cam/color/image_rect_color", raw(solid(RED))),
        robot.publish("cam/aligned_depth_to_color/image_raw", raw(np.full((48, 64), 1500, np.uint16), "16UC1")),
        robot.publish("cam/color/image_raw/nitros/nitros_image_rgb8", raw(solid(GREEN))),
    ]
    node = start()
    node.listen_to_evidence()
    node.wait_for_camera(sensors[2])
    node.wait_for_camera(sensors[3])
    node.look()
    node.wait_for_camera(sensors[2])

    assert node.ask()["warnings"] == []
    assert model.requests[-1].colours == [RED]
    assert [sensor.publisher.get_subscription_count() for sensor in sensors] == [0, 0, 1, 1, 0]


def test_a_silent_form_gives_way_to_one_that_works(robot, start, model):
    rectified = robot.publish("cam/image_rect_color", raw(solid(GREEN)))
    rectified.freeze()
    plain = robot.publish("cam/image_raw", raw(solid(RED)))
    node = start()
    assert node.ask()["warnings"] == []
    rectified.start()
    node.wait_for_camera(rectified)
    node.look()
    assert [request.colours for request in model.requests] == [[RED], [GREEN]]
    wait_for(lambda: plain.publisher.get_subscription_count() == 0, "the raw topic to be let go")


def test_cameras_come_and_go(node, robot, camera, model):
    rear = robot.publish("rear/image_raw/compressed", compressed(file_of(solid(BLUE)), "png"))
    node.wait_for_camera(rear)
    node.look()
    assert model.requests[-1].colours == [RED, BLUE]

    camera.unplug()
    node.wait_for_camera(camera, live=False)
    answer = node.ask()
    assert model.requests[-1].colours == [BLUE]
    assert answer["text"].startswith(f"[camera {camera.topic} is stale: no frame for ")
    assert answer["text"] == "".join(delta["text"] for delta in node.events_of(answer["id"], "delta"))
    assert answer["warnings"][0] in model.requests[-1].text


def test_a_missing_camera_is_reported_with_those_that_exist(start, camera):
    node = start({"cameras": ["frnt/image_raw"]})
    assert f"frnt/image_raw has no publisher; the image topics are {camera.topic}" in node.ask()["message"]
    assert node.ask(cameras=["/nowhere"])["code"] == "unknown_camera"


def test_the_publishers_reliability_is_followed_through_restarts(robot, start, model):
    node = start({"cameras": ["cam/image_raw"]})
    for reliable, colour in [(False, RED), (True, GREEN), (False, BLUE), (True, RED)]:
        camera = robot.publish("cam/image_raw", raw(solid(colour)), reliable=reliable)
        node.wait_for_frame(camera, raw(solid(colour)))
        assert model.requests[-1].colours == [colour]
        wait_for(lambda r=reliable: node.status["cameras"][0]["reliable"] == r, "the status")
        camera.unplug()


@pytest.mark.heavy
def test_a_reliable_five_megapixel_camera_needs_no_dds_settings(robot, start):
    pixels = noise(2592, 1944)
    camera = robot.publish("cam/image_raw", raw(pixels), hz=2)
    node = start({"image.max_side": 0, "llm.max_images": 1})
    node.wait_for_camera(camera)
    (picture,) = node.look()
    # Noise does not compress, so this PNG is past the limit for one image, and goes as JPEG.
    assert picture.shape == pixels.shape
    assert abs(picture.mean() - pixels.mean()) < 1


def test_a_jpeg_that_fits_is_passed_through(robot, start, model):
    small, large = file_of(noise(), "JPEG"), file_of(solid(RED, 2048, 1024), "JPEG")
    robot.publish("a/image/compressed", compressed(small, "jpeg"))
    node = start({"image.format": "jpeg"})
    node.wait_for_camera(robot.publish("b/image/compressed", compressed(large, "jpeg")))
    assert node.look()[1].shape == (512, 1024, 3)
    passed, scaled = model.requests[-1].files
    assert (passed, scaled[:2]) == (small, b"\xff\xd8")


def png_bomb():
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    return file_of(solid(RED))[:12] + header + struct.pack(">I", zlib.crc32(header)) + file_of(solid(RED))[33:]


JPEG = file_of(noise(320, 240), "JPEG")
BAD_FRAMES = {
    'the encoding "h264"': raw(solid(RED), "h264"),
    "the buffer is too short": raw(solid(RED), height=49),
    "shorter than a row": raw(solid(RED), step=10),
    "the frame is empty": raw(solid(RED), width=0),
    "too large: 4000000000x4000000000": raw(solid(RED), width=4_000_000_000, height=4_000_000_000),
    "the data is empty": compressed(b"", "jpeg"),
    "it has no end marker": compressed(JPEG[: len(JPEG) // 2], "jpeg"),
    "JPEG data is truncated": compressed(JPEG[: len(JPEG) // 2] + JPEG[-2:], "jpeg"),
    "PNG data is truncated": compressed(file_of(noise())[:2000], "png"),
    "too large: 60000x60000": compressed(png_bomb(), "png"),
    "is not JPEG, PNG, TIFF": compressed(b"GIF89a", "gif"),
    "H.264 without start codes": compressed(b"video", "h264"),
    "RVL data is truncated": compressed(bytes(12) + struct.pack("<II", 8000, 8000), "16UC1; compressedDepth rvl"),
}


def test_bad_frames_cost_nothing_but_themselves(robot, start, model):
    cameras = {cause: robot.publish(f"bad{i}/image", bad) for i, (cause, bad) in enumerate(BAD_FRAMES.items())}
    node = start({"llm.max_images": 20})
    wait_for(lambda: len(node.status["cameras"]) == len(cameras), "all cameras")
    error = node.ask(cameras=[camera.topic for camera in cameras.values()])
    assert (error["code"], model.requests[-1].pictures) == ("no_evidence", [])
    for cause, camera in cameras.items():
        assert any(f"{camera.topic} " in warning and cause in warning for warning in error["warnings"]), cause
        assert any(f"{camera.topic}:" in line and cause in line for line in node.console.splitlines()), cause

    for cause, camera in cameras.items():
        is_raw = hasattr(BAD_FRAMES[cause], "encoding")
        node.wait_for_frame(camera, raw(solid(GREEN)) if is_raw else compressed(file_of(solid(GREEN)), "png"))
        assert model.requests[-1].colours == [GREEN]


@pytest.mark.parametrize("clock", ["wall", "stopped", "absent"])
def test_a_stopped_camera_is_stale_whatever_the_clock_says(robot, start, model, camera, clock):
    if clock == "stopped":
        robot.publish("/clock", Clock())
    node = start({"use_sim_time": clock != "wall"})
    assert node.ask()["text"] == "All clear."

    camera.freeze()
    node.wait_for_camera(camera, live=False)
    error = node.ask()
    assert error["code"] == "no_evidence"
    assert f"camera {camera.topic} is stale" in error["message"]
    assert (model.requests[-1].pictures, node.events_of(error["id"], "delta")) == ([], [])

    camera.start()
    node.wait_for_camera(camera)
    assert node.ask()["text"] == "All clear."


def test_a_latched_frame_is_not_current(robot, start):
    robot.latch("cam/image_raw", raw(solid(RED)))
    assert start().ask()["code"] == "no_evidence"


def test_a_bag_that_loops_shows_its_newest_frame(node, camera, model):
    for second, colour in [(2_000_000_000, GREEN), (5, BLUE)]:
        frame = raw(solid(colour))
        frame.header.stamp.sec = second
        node.wait_for_frame(camera, frame)
        assert model.requests[-1].colours == [colour]


def test_diagnostics_give_rate_age_and_last_fault(robot, node, camera):
    arrays = robot.listen("/diagnostics", DiagnosticArray)

    def entry(name):
        own = [s for array in arrays for s in array.status if s.name == f"{node.name[1:]}: {name}"]
        return {"level": own[-1].level, **{pair.key: pair.value for pair in own[-1].values}} if own else {}

    name = f"camera {camera.topic}"
    wait_for(lambda: 15 < float(entry(name).get("rate_hz", 0)) < 25, "the camera's rate")
    assert (entry(name)["level"], entry(name)["last_fault"], entry("queue")["waiting"]) == (b"\0", "", "0")
    camera.show(raw(solid(RED), "h264"))
    wait_for(lambda: entry(name)["level"] == b"\2", "the camera's fault")
    assert "h264" in entry(name)["last_fault"]
    assert float(entry(name)["age_s"]) >= 2
    node.model.script(Reply("Bad key", status=401))
    node.ask()
    wait_for(lambda: entry("model")["level"] == b"\2", "the model's fault")
