"""Recorded messages from real robots, against calculations that share nothing with lookout's."""

import json
import math
import sqlite3

import cv2
import numpy as np
import pytest
import yaml
from nav_msgs.msg import OccupancyGrid, Odometry
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CompressedImage, Image, LaserScan
from support import sample, wait_for
from support.pictures import camera_info, compressed, difference, raw
from support.robot import transform
from tf2_msgs.msg import TFMessage


def message(name, kind):
    return deserialize_message(sample(f"messages/{name}.cdr").read_bytes(), kind)


def decoded(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


def nearest_by_side(x, y):
    sides = {"ahead": x > abs(y), "left": y > abs(x), "behind": -x > abs(y), "right": -y > abs(x)}
    return {side: np.hypot(x, y)[inside].min() for side, inside in sides.items() if inside.any()}


def ranges_found(result):
    return {side: value["range_m"] for side, value in result["nearest"].items() if isinstance(value, dict)}


def assert_nearest(result, expected):
    assert ranges_found(result) == pytest.approx(expected, abs=0.002)


def scan_points(scan):
    ranges = np.array(scan.ranges)
    angles = scan.angle_min + scan.angle_increment * np.arange(len(ranges))
    valid = (ranges >= scan.range_min) & (ranges < scan.range_max)
    return ranges[valid] * np.cos(angles[valid]), ranges[valid] * np.sin(angles[valid])


@pytest.mark.parametrize("name", ["spot_hand_color_rgb8", "spot_frontleft_mono8"])
def test_raw_frames_arrive_unchanged(robot, start, name):
    frame = message(name, Image)
    robot.publish("cam/image", frame, hz=5)
    (picture,) = start().look()
    assert (picture == np.reshape(frame.data, (frame.height, frame.width, -1))).all()


@pytest.mark.parametrize("name", ["spot_hand_color_jpeg", "spot_frontleft_jpeg", "raspicam_jpg"])
def test_jpeg_frames_match_opencv(robot, start, name):
    frame = message(name, CompressedImage)
    robot.publish("cam/image/compressed", frame, hz=5)
    (picture,) = start({"image.max_side": 0}).look()
    assert difference(picture, decoded(frame.data)).max() <= 4


def test_a_ten_bit_mosaic_is_not_black(robot, start):
    mosaic = cv2.imread(str(sample("frames/chart_bayer_rggb16_1920x1080.png")), cv2.IMREAD_UNCHANGED)
    robot.publish("cam/image_raw", raw(mosaic, "bayer_rggb16"), hz=2)
    (picture,) = start({"image.max_side": 0}).look()
    assert difference(picture, cv2.cvtColor(mosaic, cv2.COLOR_BayerRGGB2RGB) >> 2)[1:-1, 1:-1].max() <= 1


def test_the_three_forms_of_spots_depth_are_the_same(robot, start):
    forms = {"16uc1": Image, "png": CompressedImage, "compressed_depth": CompressedImage}
    frames = {form: message(f"spot_depth_{form}", kind) for form, kind in forms.items()}
    millimetres = np.frombuffer(frames["16uc1"].data, "<u2").reshape(240, 424)
    y, x = np.argwhere(cv2.erode(np.uint8(millimetres > 0), np.ones((9, 9))))[5000].tolist()
    spot = {"x": (x + 0.5) / 0.424, "y": (y + 0.5) / 0.24}
    for form, frame in frames.items():
        robot.publish(f"as_{form}/camera_info", camera_info(424, 240, 200, 200, 211.5, 119.5))
        robot.publish(f"as_{form}/image", frame, hz=5)
    node = start()
    wait_for(lambda: len(node.look()) == 3, "three pictures")
    first, *others = node.look()
    assert all(np.array_equal(first, other) for other in others)
    assert np.array_equal(first.max(2) == 0, millimetres == 0)

    patch = np.sort(millimetres[y - 2 : y + 3, x - 2 : x + 3], None)
    for form in forms:
        query = {"cameras": [f"as_{form}/image"]}
        result = node.wait_for_distance(**spot, query=query)
        assert result["depth_m"] == patch[12] / 1000


def test_mono16_on_a_depth_topic_is_depth(robot, start, model):
    robot.publish("device_0/sensor_0/Depth_0/image/data", message("realsense_depth_mono16", Image), hz=5)
    start().look()
    assert "depth as colour: red is" in model.requests[-1].text


@pytest.mark.parametrize("scene", ["lab_room", "bottles", "laptop_box"])
def test_depth_pairs(robot, start, scene):
    lens = json.loads(sample(f"depth/{scene}.json").read_text())
    depth = cv2.imread(str(sample(f"depth/{scene}_depth.png")), cv2.IMREAD_UNCHANGED)
    (colour,) = sample("depth").glob(f"{scene}_color.*")
    robot.publish("cam/color/image_raw/compressed", compressed(colour.read_bytes(), colour.suffix[1:]), hz=5)
    robot.publish("cam/aligned_depth_to_color/image_raw", raw(depth, "16UC1"), hz=5)
    robot.publish(
        "cam/color/camera_info", camera_info(*(lens[key] for key in ("width", "height", "fx", "fy", "cx", "cy")))
    )
    node = start({"image.max_side": 200})
    node.wait_for_distance(500, 600)

    outcomes = []
    for x, y in [(x, y) for x in range(31, 1000, 186) for y in range(31, 1000, 186)]:
        u, v = x * lens["width"] / 1000, y * lens["height"] / 1000
        patch = depth[int(v) - 2 : int(v) + 3, int(u) - 2 : int(u) + 3]
        result = node.call("measure_distance", x=x, y=y)
        if not patch.any():
            assert result["distance"] == "unknown"
        elif "distance" in result:
            is_edge = np.ptp(patch) > np.median(patch) * 0.04
            assert is_edge, (x, y, result)
        elif patch.all():
            z = np.median(patch) / 1000
            point = [(u - 0.5 - lens["cx"]) / lens["fx"] * z, (v - 0.5 - lens["cy"]) / lens["fy"] * z, z]
            assert list(result["point_camera_m"].values()) == pytest.approx(point, abs=0.001)
            assert result["range_m"] == pytest.approx(math.hypot(*point), abs=0.001)
        outcomes.append("depth_m" in result)
    assert sum(outcomes) > 15


@pytest.mark.parametrize("name", ["laser_scan_indoor", "turtlebot3_scan"])
def test_scans(node, robot, name):
    scan = message(name, LaserScan)
    robot.publish("scan", scan)
    robot.latch("tf_static", transform("base_link", scan.header.frame_id))
    result = node.wait_for_result("get_scan", lambda result: result["frame"] == "base_link")
    x, y = scan_points(scan)
    # Beams on a diagonal may count to either side.
    lower, upper = (
        nearest_by_side(x * math.cos(e) - y * math.sin(e), x * math.sin(e) + y * math.cos(e)) for e in (-1e-4, 1e-4)
    )
    found = ranges_found(result)
    assert found.keys() == lower.keys()
    assert all(min(abs(found[side] - lower[side]), abs(found[side] - upper[side])) < 0.001 for side in found)


def test_the_map(node, robot):
    about = yaml.safe_load(sample("maps/ekumen_hq_room_309.yaml").read_text())
    grey = cv2.imread(str(sample(f"maps/{about['image']}")), cv2.IMREAD_GRAYSCALE)
    rows, columns = np.nonzero((255 - grey[::-1]) / 255 > about["occupied_thresh"])
    x, y = ((cells + 0.5) * about["resolution"] + about["origin"][i] for i, cells in enumerate((columns, rows)))
    turned = (x - 1.0 + 1j * (y - 0.3)) * np.exp(-0.6j)

    grid = message("ekumen_map_derived", OccupancyGrid)
    robot.latch("map", grid)
    robot.publish("tf", transform(grid.header.frame_id, "base_link", x=1.0, y=0.3, yaw=0.6))
    node.wait_for_tool("get_map")
    node.wait_for_tool("get_pose")
    assert_nearest(node.call("get_map"), nearest_by_side(turned.real, turned.imag))


def test_the_turtlebot_bag_played_and_looped(node, robot):
    bag = sqlite3.connect(f"{sample('bags/turtlebot3_gazebo/bag_list_0.db3').as_uri()}?immutable=1", uri=True)

    def recorded(topic, kind):
        select = "SELECT data FROM messages JOIN topics ON topics.id = topic_id WHERE name = ? ORDER BY timestamp"
        return [deserialize_message(data, kind) for (data,) in bag.execute(select, [topic])]

    (fixed, *_), moving, odometry = (
        recorded("/tf_static", TFMessage),
        recorded("/tf", TFMessage),
        recorded("/odom", Odometry),
    )
    scan = recorded("/scan", LaserScan)[-1]
    bag.close()
    robot.latch("tf_static", fixed)
    robot.publish("scan", scan)
    publisher = robot.node.create_publisher(TFMessage, "tf", 2000)
    wait_for(publisher.get_subscription_count, "the node to follow TF")

    for played in (moving, moving[:400]):
        for transforms in played:
            publisher.publish(transforms)
        stamp = [link for m in played for link in m.transforms if link.header.frame_id == "odom"][-1].header.stamp
        (pose,) = (m.pose.pose for m in odometry if m.header.stamp == stamp)
        expected = pytest.approx((pose.position.x, pose.position.y), abs=0.001)

        def has_arrived(result, expected=expected):
            return tuple(result["position_m"].values())[:2] == expected

        result = node.wait_for_result("get_pose", has_arrived)
        yaw = math.degrees(2 * math.atan2(pose.orientation.z, pose.orientation.w))
        assert math.remainder(result["yaw_deg"] - yaw, 360) == pytest.approx(0, abs=0.1)

    (mount,) = (link.transform.translation for link in fixed.transforms if link.child_frame_id == "base_scan")
    x, y = scan_points(scan)
    result = node.wait_for_result("get_scan", lambda result: result["frame"] == "base_link")
    assert_nearest(result, nearest_by_side(x + mount.x, y + mount.y))
