"""Every camera and range sensor of the simulated robot, against MuJoCo's own rays; and a real lidar."""

import json
import math

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import Quaternion
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import PointCloud2
from support import sample, wait_for
from support.model import Reply, calling
from support.pictures import camera_info, compressed, difference
from support.robot import transform
from visualization_msgs.msg import MarkerArray

from sim.world import Pose, patrol

pytestmark = pytest.mark.heavy

NEARBY = [(0, 0), *((dx * step, dy * step) for step in (3, 7) for dx, dy in [(-1, 0), (1, 0), (0, -1), (0, 1)])]
BOX_MIDDLE = [(dx, dy) for dx in range(-15, 16) for dy in range(-15, 16)]
# The topic, the size of its frame, and its source of distances.
CAMERAS = {
    "camera": ("camera/color/image_raw", (640, 360), "camera/aligned_depth_to_color/image_raw"),
    "rear": ("rear/color/image_raw", (480, 360), "rear/depth/image_raw"),
    "rolled": ("rolled/image_raw", (480, 360), "points"),
}


@pytest.fixture
def simulator_options():
    return ["--all-sensors", "--width", "640"]


@pytest.fixture
def node(simulator, start):
    node = start({"use_sim_time": True})
    node.wait_for_result("get_pose", frame="lidar", reference="map")
    wait_for(lambda: [seen["pose"] is not None for seen in node.ask()["evidence"]] == [True] * 3, "all cameras")
    return node


def true_point(truth, name, x, y):
    camera, (width, height) = truth.data.camera(name), CAMERAS[name][1]
    if name == "rolled":
        x, y = 1000 - y, x
    ray = np.array([(x - 500) * width / 1000, (500 - y) * height / 1000, -truth.focal_length(height, name)])
    direction = camera.xmat.reshape(3, 3) @ ray / np.linalg.norm(ray)
    distance = truth.ray(camera.xpos, direction)
    return distance, camera.xpos + direction * distance


def test_each_camera_is_upright_and_says_where_it_faces(simulator, node, truth, model):
    simulator("robot", Pose(0, 0))
    truth.place("robot", Pose(0, 0))
    evidence = wait_for(lambda: (seen := node.ask()["evidence"])[2]["pose"]["x"] == 0 and seen, "the robot to park")
    assert [seen["facing"] for seen in evidence] == ["forward", "backward", "left"]
    assert difference(model.requests[-1].pictures[2], np.rot90(truth.colour(480, 360, "rolled"))).max() == 0
    truth.close()


@pytest.mark.parametrize("name", CAMERAS)
def test_a_past_frame_of_the_moving_robot_is_measured_within_two_percent(node, robot, truth, model, name):
    topic, _, source = CAMERAS[name]
    node.wait_for_distance(500, 700, {"cameras": [topic]})
    odometry = robot.listen("odom", Odometry)
    wait_for(lambda: len(odometry) > 25, "the robot to move on")
    model.script(calling(("look_back", {"seconds": 4.5, "until": 3.5, "frames": 1, "camera": topic})), Reply("Done."))
    past = node.ask(conversation="one", cameras=[topic])["evidence"][-1]
    assert past["age_s"] > 3
    pose = patrol(past["stamp_ns"] / 1e9)
    truth.place("robot", pose)
    assert math.dist((past["pose"]["x"], past["pose"]["y"]), pose[:2]) < 0.002

    def measure(**target):
        return node.call("measure_distance", {"conversation": "one", "cameras": []}, image=past["id"], **target)

    errors, boxes = [], 0
    spots = [(x, y) for x in range(53, 1000, 97) for y in range(211, 900, 71)]
    for x, y in spots:
        result = measure(x=x, y=y)
        if "give a box" in result.get("reason", ""):
            result = measure(left=x - 30, top=y - 30, right=x + 30, bottom=y + 30)
            if "range_m" in result:
                boxes += result["source"] == robot.topic(source)
                truths = [true_point(truth, name, x + dx, y + dy) for dx, dy in BOX_MIDDLE]
                assert any(result["range_m"] == pytest.approx(far, rel=0.02) for far, _ in truths), (x, y, result)
        elif "range_m" in result and result["source"] == robot.topic(source):
            # At an outline, the truth is that of either side: the depth may be a frame from the picture.
            truths = [true_point(truth, name, x + dx, y + dy) for dx, dy in NEARBY]
            errors.append(min(math.dist(result["point_map_m"].values(), point) / far for far, point in truths))
            assert any(result["range_m"] == pytest.approx(far, rel=0.02) for far, _ in truths), (x, y, result)
    print(f"RESULT {source}: {len(errors)} spots and {boxes} boxes of {len(spots)}, largest error {max(errors):.2%}")
    assert max(errors) < 0.02
    # The rolled camera looks into shelves, where much is too thin for the lidar's rings or hidden from it.
    assert len(errors) + boxes > len(spots) / 3


def test_what_the_model_points_at_is_marked_on_the_map(simulator, node, robot, truth):
    markers = robot.listen("lookout/markers", MarkerArray, latched=True)
    simulator("robot", Pose(0.5, 0))
    truth.place("robot", Pose(0.5, 0))
    wait_for(lambda: node.ask()["evidence"][0]["pose"]["x"] == 0.5, "the robot to park")
    node.call("point_at", {"cameras": [CAMERAS["camera"][0]]}, label="red box", x=500, y=650)
    sphere, text = wait_for(lambda: markers, "the markers")[-1].markers
    position = sphere.pose.position
    assert (sphere.header.frame_id, sphere.type, text.text) == ("map", sphere.SPHERE, "red box")
    assert math.dist((position.x, position.y, position.z), true_point(truth, "camera", 500, 650)[1]) < 0.02


def test_a_recorded_lidar_finds_the_car_at_forty_metres(robot, start):
    def parameters(name):
        return next(iter(json.loads(sample(f"messages/road_{name}.json").read_text()).values()))["param"]

    lens = parameters("intrinsic")
    (fx, _, cx), (_, fy, cy), _ = lens["cam_K"]["data"]
    info = camera_info(1920, 1080, fx, fy, cx, cy, distortion_model="plumb_bob", d=lens["cam_dist"]["data"][0])
    in_lidar = np.linalg.inv(parameters("extrinsic")["sensor_calib"]["data"])
    turn = cv2.Rodrigues(in_lidar[:3, :3])[0].ravel()
    angle = np.linalg.norm(turn)
    x, y, z = turn / angle * math.sin(angle / 2)
    rotation = Quaternion(x=x, y=y, z=z, w=math.cos(angle / 2))
    picture = compressed(sample("frames/road_1920x1200.png").read_bytes(), "png")
    picture.header.frame_id = "center_camera"

    robot.latch("tf_static", transform("top_center_lidar", "center_camera", *in_lidar[:3, 3], rotation=rotation))
    robot.publish("cam/image_raw/compressed", picture, hz=4)
    robot.publish("cam/camera_info", info)
    robot.publish("points", deserialize_message(sample("messages/road_lidar_derived.cdr").read_bytes(), PointCloud2))
    node = start()
    result = node.wait_for_distance(990 / 1.92, 642 / 1.2)
    print(f"RESULT the car: {result}")
    assert result["depth_m"] == pytest.approx(40, rel=0.02)
    assert node.call("measure_distance", x=500, y=50)["distance"] == "unknown"
