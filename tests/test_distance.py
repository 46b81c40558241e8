"""measure_distance, on depth whose truth is known."""

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import Quaternion
from support import wait_for
from support.pictures import RED, camera_info, file_of, inline, raw, solid
from support.robot import transform

INFO = camera_info(640, 480, 500, 500, 319.5, 239.5)
COLOUR = raw(solid(RED, 320, 240))
OPTICAL = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)


def wall(millimetres=1500, frame="camera_optical", size=(120, 160)):
    depth = np.full(size, millimetres, np.uint16)
    depth[:30, :40] = 0
    depth[60, 120] = 9000
    return raw(depth, "16UC1", frame)


def measured(node, x=750, y=500):
    return node.wait_for_distance(x, y)


@pytest.mark.parametrize(
    ("colour", "depth", "info", "parameters"),
    [
        ("rs/color/image_raw", "rs/aligned_depth_to_color/image_raw", "rs/color/camera_info", {}),
        ("zed/rgb/image_rect_color", "zed/depth/depth_registered", "zed/depth/camera_info", {}),
        ("oak/rgb/image_raw", "oak/stereo/image_raw", "oak/rgb/camera_info", {"cameras": ["oak/rgb/image_raw"]}),
        ("gz/image", "gz/depth_image", "gz/camera_info", {}),
        ("eye/image", "tof/range", "eye/camera_info", {"tools.depth_topics": ["eye/image=tof/range"]}),
    ],
)
def test_depth_is_found_by_each_vendors_names(robot, start, model, colour, depth, info, parameters):
    for topic, message in ((colour, COLOUR), (depth, wall()), (info, INFO)):
        robot.publish(topic, message)
    result = measured(start(parameters))
    assert (result["depth_m"], result["range_m"]) == (1.5, 1.575)
    assert result["point_camera_m"] == {"x": 0.48, "y": 0, "z": 1.5}

    _, marked = model.requests[-1].pictures
    ring = np.argwhere((marked == (255, 0, 255)).all(2))
    assert np.allclose(ring.mean(0), (120, 240), atol=1)
    assert tuple(marked[120, 240]) == RED


@pytest.fixture
def rig(robot):
    topics = {"cam/image_raw": COLOUR, "cam/depth/image_raw": wall(), "cam/camera_info": INFO}
    return [robot.publish(topic, message) for topic, message in topics.items()]


def reason(node, query=(), **spot):
    result = node.call("measure_distance", query, **{"x": 500, "y": 500, **spot})
    return result["reason"] if isinstance(result, dict) and result.get("distance") == "unknown" else ""


def test_what_cannot_be_measured_is_unknown_with_its_reason(rig, start):
    (_, depth, info), node = rig, start()
    measured(node)
    assert "a hole" in reason(node, x=100, y=100)
    assert "not from a camera" in reason(node, {"images": [inline(file_of(solid(RED)))]})
    for sensor, message, words, good in [
        (depth, wall(frame="depth_optical"), "not aligned", wall()),
        (depth, wall(size=(90, 160)), "different shapes", wall()),
        (depth, raw(solid(RED, 160, 120)), "does not hold depth", wall()),
        (info, camera_info(640, 480, 0, 0, 0, 0), "not calibrated", INFO),
    ]:
        sensor.show(message)
        wait_for(lambda words=words: words in reason(node), words)
        sensor.show(good)
    depth.freeze()
    wait_for(lambda: "s from this picture" in reason(node), "the depth to fall behind")


def test_missing_intrinsics_are_unknown(rig, start):
    rig[2].unplug()
    node = start()
    node.wait_for_tool("measure_distance")
    wait_for(lambda: "intrinsics are missing" in reason(node), "the reason")


def test_an_earlier_picture_is_measured_with_the_depth_of_its_time(rig, start):
    node = start({"history.max_mb": 4})
    measured(node)
    (seen,) = node.ask(conversation="one")["evidence"]
    rig[1].show(wall(3000))
    rig[1].wait_for_frames(40)
    assert node.call("measure_distance", {"conversation": "one"}, x=500, y=500, image=seen["id"])["depth_m"] == 1.5
    assert measured(node)["depth_m"] == 3


def test_a_spot_in_a_zoomed_picture_is_the_same_spot(rig, start):
    node = start()
    whole = measured(node, 750, 750)
    node.call("zoom", {"conversation": "one"}, left=500, top=500, right=1000, bottom=1000)
    zoomed = node.call("measure_distance", {"conversation": "one", "cameras": []}, x=500, y=500)
    assert zoomed["point_camera_m"] == whole["point_camera_m"]


def test_lens_distortion_is_undone(rig, start):
    distortion = [-0.3, 0.1, 0.002, -0.001, 0.0]
    rig[2].show(camera_info(640, 480, 500, 500, 319.5, 239.5, distortion_model="plumb_bob", d=distortion))
    ((x, y),) = cv2.undistortPoints(np.array([[[575.5, 431.5]]]), np.reshape(INFO.k, (3, 3)), np.array(distortion))[0]
    point = measured(start(), 900, 900)["point_camera_m"]
    assert (point["x"], point["y"]) == pytest.approx((x * 1.5, y * 1.5), abs=0.002)


def test_tf_places_the_point_in_the_robots_frame(rig, robot, start):
    robot.latch("tf_static", transform("base_link", "camera_optical", x=0.2, z=0.7, rotation=OPTICAL))
    robot.publish("tf", transform("odom", "base_link"))
    node = start()
    wait_for(lambda: measured(node)["point_robot_m"] == {"x": 1.7, "y": -0.48, "z": 0.7}, "the point")


def test_a_tilted_link_is_not_taken_for_an_optical_frame(rig, robot, start):
    rig[0].show(raw(solid(RED, 320, 240), frame="camera_link"))
    rig[1].show(wall(frame="camera_link"))
    robot.latch("tf_static", transform("base_link", "camera_link", rotation=Quaternion(y=0.5, w=0.866)))
    node = start()
    wait_for(lambda: "does not seem to be an optical frame" in measured(node)["point_robot_m"], "the reason")


def test_raw_depth_serves_a_rectified_picture_only_where_they_agree(robot, start):
    robot.publish("cam/image_rect_color", COLOUR)
    robot.publish("cam/depth/image_raw", wall())
    lens = {"distortion_model": "plumb_bob", "d": [-0.3, 0.0, 0.0, 0.0, 0.0]}
    robot.publish("cam/camera_info", camera_info(640, 480, 500, 500, 319.5, 239.5, **lens))
    node = start()
    assert measured(node, 520, 520)["depth_m"] == 1.5
    assert "is rectified" in reason(node, x=950, y=950)
