"""The tools and a watch in the warehouse, against MuJoCo's own geometry."""

import math

import numpy as np
import pytest
from std_msgs.msg import Bool
from support import wait_for
from support.model import Reply

from sim.world import Pose

pytestmark = pytest.mark.heavy


@pytest.fixture
def node(simulator, start):
    node = start({"use_sim_time": True})
    for tool in ("get_scan", "get_map"):
        node.wait_for_tool(tool)
    node.wait_for_result("get_pose", frame="laser", reference="map")
    node.wait_for_distance(500, 900)
    return node


def park(simulator, node, truth, pose):
    """Returns get_pose's result, once the camera too shows the new place."""
    simulator("robot", pose)
    truth.place("robot", pose)
    result = node.wait_for_result("get_pose", lambda result: abs(result["yaw_deg"] - math.degrees(pose.yaw)) < 0.1)
    stamps = set()
    wait_for(lambda: stamps.add(node.ask()["evidence"][0]["stamp_ns"]) or len(stamps) > 2, "new frames")
    return result


def test_poses_and_distances_match_the_truth(simulator, node, truth):
    for pose in (Pose(0.5, 0.2, 0.15), Pose(-0.7, -0.4, 2.9)):
        position = park(simulator, node, truth, pose)["position_m"]
        assert math.dist((position["x"], position["y"]), pose[:2]) < 0.01

        camera, base = truth.data.camera("camera"), truth.data.body("robot")
        focal = truth.focal_length(1080)
        for x, y in [(520, 650), (500, 250), (250, 950), (800, 900)]:
            ray = np.array([(x - 500) * 1.92 / focal, (500 - y) * 1.08 / focal, -1])
            direction = camera.xmat.reshape(3, 3) @ ray / np.linalg.norm(ray)
            distance = truth.ray(camera.xpos, direction)
            point = base.xmat.reshape(3, 3).T @ (camera.xpos + direction * distance - base.xpos)

            result = node.call("measure_distance", x=x, y=y)
            assert result.get("range_m") == pytest.approx(distance, rel=0.02), result
            assert result["depth_m"] == pytest.approx(distance / np.linalg.norm(ray), rel=0.02)
            assert math.dist(result["point_robot_m"].values(), point) < 0.02 * distance
            print(f"range {result['range_m']:.3f} m, truth {distance:.3f} m")


def test_scan_and_map_agree_with_the_truth(simulator, node, truth):
    pose = Pose(1.5, 0.3, 0.1)
    park(simulator, node, truth, pose)
    scan, grid = node.call("get_scan")["nearest"], node.call("get_map")["nearest"]
    for quarter, side in enumerate(["ahead", "left", "behind", "right"]):
        angles = pose.yaw + np.radians(np.arange(-45, 45, 0.1) + quarter * 90)
        origin = np.array([pose.x, pose.y, 0.15])
        nearest = min(truth.ray(origin, np.array([math.cos(angle), math.sin(angle), 0])) for angle in angles)
        assert scan[side]["range_m"] == pytest.approx(nearest, rel=0.02), side
        assert grid[side]["range_m"] == pytest.approx(nearest, abs=0.08), side


def test_the_robot_patrols_until_it_is_parked(node):
    first = node.call("get_pose")["position_m"]["x"]
    node.wait_for_result("get_pose", lambda result: abs(result["position_m"]["x"] - first) > 0.05)


def test_zoom_gives_the_signs_own_pixels(simulator, node, truth, model):
    park(simulator, node, truth, Pose(0, 0, 0.3))
    park(simulator, node, truth, Pose(0, 0, 0))
    node.call("zoom", left=375, top=275, right=425, bottom=350)
    whole, zoomed = model.requests[-1].pictures
    rendered = truth.colour(1920, 1080)
    truth.close()
    assert whole.shape == (576, 1024, 3)
    # It is enlarged five times, which leaves the middle of each pixel as it was.
    assert np.array_equal(zoomed[2::5, 2::5], rendered[297:378, 720:816])


def test_a_watch_sees_a_worker_come_and_go_and_the_camera_stop(simulator, node, truth, robot, model):
    def sees_the_vest(request):
        red, green, _ = request.pictures[0].astype(int).transpose(2, 0, 1)
        return Reply("Yes, a worker." if (green - red > 100).sum() > 100 else "No.")

    park(simulator, node, truth, Pose(0, 0, 0.05))
    model.script(sees_the_vest)
    node.ask(None, watch="a person is in the aisle", id="aisle")
    for count, worker in enumerate([Pose(2.2, -0.9), Pose(0, 3.2), Pose(2.2, 0.9)], 1):
        simulator("worker", worker)
        wait_for(lambda count=count: len(node.alerts) == count, "an alert")
    robot.send("sim/camera", Bool(data=False))
    wait_for(lambda: len(node.alerts) == 4, "the last alert")

    assert [alert["type"] for alert in node.alerts] == ["triggered", "cleared", "triggered", "blind"]
    assert {alert["watch"] for alert in node.alerts} == {"aisle"}
    assert [len(alert["evidence"]) for alert in node.alerts] == [1, 1, 1, 0]
