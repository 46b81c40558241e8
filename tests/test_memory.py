"""Measuring in remembered pictures, after a restart."""

import functools
import json
import math
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta

import cv2
import numpy as np
import pytest
from nav_msgs.msg import Odometry
from support import sample, wait_for
from support.node import stop
from support.pictures import camera_info, raw
from support.robot import transform

from sim.messages import ODOM_IN_MAP
from sim.patrol import Patrol
from sim.plant import Plant
from sim.world import Pose

pytestmark = pytest.mark.heavy

MEMORY = {"memory.max_mb": 200}
# Down the aisle to the blue box, and back to the red one, with a look at the shelves on each side.
# It keeps clear of them all, as nothing stops the simulated robot, and its camera sees through what is within 0.1 m.
LAP = [Pose(-1.5, -0.5, 3), Pose(-0.5, 0.6, 1.6), Pose(1.5, -1.2, 0.4), Pose(4.5, -1.2, 0.5), Pose(1, -1.2, -2)]


def tool(node, name, conversation="memory", **arguments):
    return node.ask(None, tool=name, arguments=arguments, conversation=conversation, allow_doubt=True)


def query_memory(node, sql):
    (path,) = node.home.rglob("memory.sqlite")
    with closing(sqlite3.connect(path)) as memory:
        return memory.execute(sql).fetchall()


def bytes_for_eight_hours(node):
    largest = query_memory(node, "SELECT max(length(data) + length(geometry)) FROM ranges")[0][0]
    return largest * 8 * 3600


def keyframes_of(node):
    """The time and the stamp of each remembered picture."""
    rows = query_memory(node, "SELECT time_ns, about FROM keyframes JOIN pictures ON id = keyframe")
    return [(datetime.fromtimestamp(ns / 1e9).astimezone(), json.loads(about)["stamp_ns"]) for ns, about in rows]


def pose_in_map(odometry):
    position, turn = odometry.pose.pose.position, odometry.pose.pose.orientation
    at = complex(*ODOM_IN_MAP[:2]) + complex(position.x, position.y) * np.exp(1j * ODOM_IN_MAP.yaw)
    stamp_ns = odometry.header.stamp.sec * 10**9 + odometry.header.stamp.nanosec
    return stamp_ns, Pose(at.real, at.imag, 2 * math.atan2(turn.z, turn.w) + ODOM_IN_MAP.yaw)


def true_point(world, pose, x, y):
    """Where the ray through a spot of the front camera's picture ends, if it does."""
    world.place("robot", pose)
    camera, focal = world.data.camera("camera"), world.focal_length(1000)
    ray = camera.xmat.reshape(3, 3) @ np.array([(x - 500) * 16 / 9 / focal, (500 - y) / focal, -1])
    distance = world.ray(camera.xpos, ray / np.linalg.norm(ray))
    return camera.xpos + ray / np.linalg.norm(ray) * distance if math.isfinite(distance) else None


def true_view(world, pose, point):
    """How far inside the front camera's picture a point lies, as a share, and how much nearer a surface hides it."""
    world.place("robot", pose)
    camera, focal = world.data.camera("camera"), world.focal_length(1000)
    ray = point - camera.xpos
    right, up, back = camera.xmat.reshape(3, 3).T @ ray
    inset = 0.5 - max(abs(right) * 9 / 16, abs(up)) * focal / -back / 1000 if back < 0 else -1
    distance = np.linalg.norm(ray)
    return inset, distance - world.ray(camera.xpos, ray / distance)


@pytest.mark.parametrize("simulator_options", [["--plant", "--width", "960"]])
def test_after_three_laps_and_a_restart_spots_are_placed_on_the_map_or_unknown(simulator, start, robot, tmp_path):
    poses = robot.listen("odom", Odometry, pose_in_map)
    patrol = Patrol(robot.node, lambda condition: wait_for(condition, "the patrol", 60))
    simulator("robot", LAP[-1])
    node = start({"use_sim_time": True, **MEMORY}, home=tmp_path / "home")
    node.wait_for_distance(500, 900)
    # A node's very first picture may come before any TF, and is then not on the map.
    laps_start = datetime.now().astimezone()
    for lap in range(3):
        for goal in LAP:
            patrol.drive_to(goal._replace(y=goal.y + lap / 10, yaw=goal.yaw + lap / 7))
            node.wait_for_seconds(1)
    stop(node.process)
    laps_end = datetime.now().astimezone()
    laps = {"from": laps_start.isoformat(), "to": laps_end.isoformat()}
    stopped, node.events = node.status["memory"]["keyframes"], []
    node = start({"use_sim_time": True, "history.seconds": 60, **MEMORY}, home=tmp_path / "home")

    world, chance, spots = Plant(), random.Random(1), []
    pictures = [seen for seen in tool(node, "find", count=20, **laps)["evidence"] if "from memory" in seen["caption"]]
    assert stopped > 20 and len(pictures) >= 18
    while len(spots) < 400:
        picture, x, y = pictures[len(spots) % len(pictures)], chance.randint(0, 1000), chance.randint(0, 1000)
        if (truth := true_point(world, dict(poses)[picture["stamp_ns"]], x, y)) is not None:
            spots.append((datetime.fromisoformat(picture["time"]), x, y, truth))

    def measure(spot, name="measure_distance", **arguments):
        (taken, x, y, _), margin = spot, timedelta(seconds=0.01)
        call = functools.partial(tool, node, conversation=threading.current_thread().name)
        # Each call adds pictures to the conversation, so the one to measure in is found anew.
        interval = {"from": (taken - margin).isoformat(), "to": (taken + margin).isoformat()}
        (seen,) = call("find", count=1, **interval)["evidence"]
        return call(name, x=x, y=y, image=seen["id"], **arguments)

    # A measurement mostly waits for a scan to check the depth camera by, so several run at once.
    with ThreadPoolExecutor(4) as pool:
        results = zip(spots, (answer["json"] for answer in pool.map(measure, spots)), strict=True)
    measured = [(spot, result) for spot, result in results if isinstance(result.get("point_map_m"), dict)]
    errors = [math.dist(result["point_map_m"].values(), truth) for (*_, truth), result in measured]
    print(f"RESULT {len(errors)} of 400 measured; median {np.median(errors):.3f} m, worst {max(errors):.3f} m")
    assert len(errors) >= 0.9 * 400 and max(errors) <= 0.15
    for spot, _ in measured[:5]:
        mark = measure(spot, "point_at", label="the box")["evidence"][-1]["mark"]
        assert mark["frame"] == "map" and math.dist(mark["point_m"], spot[-1]) <= 0.15

    pose_at, looks = dict(poses), []
    keyframes = [(time, stamp) for time, stamp in keyframes_of(node) if time > laps_start]
    for (taken, *_, point), result in measured:
        later = [(time, stamp) for time, stamp in keyframes if time - taken > timedelta(seconds=10)]
        views = [(time, *true_view(world, pose_at[stamp], point)) for time, stamp in later]
        # The node's limits are a border of 8% and a surface 0.5 m nearer. Close to either, both answers are right.
        # Keyframes from after the laps may have been stored after the measurement.
        is_plain = any(inset > 0.09 and hiding < 0.05 and time < laps_end for time, inset, hiding in views)
        is_possible = any(inset > 0.07 and hiding < 0.65 for _, inset, hiding in views)
        looks.append((isinstance(result.get("spot_looked_at_again"), dict), is_plain, is_possible))
    plain = [is_told for is_told, is_plain, _ in looks if is_plain]
    unseen = [is_told for is_told, _, is_possible in looks if not is_possible]
    print(f"RESULT looked at again: {sum(plain)} of {len(plain)} spots in view, {sum(unseen)} of {len(unseen)} hidden")
    assert min(len(plain), len(unseen)) >= 30
    assert sum(plain) >= 0.9 * len(plain) and not any(unseen)


@pytest.mark.parametrize("name", ["bottles", "lab_room", "laptop_box"])
def test_a_real_depth_camera_is_remembered_in_its_room_and_gives_what_it_gave_live(start, robot, tmp_path, name):
    lens = json.loads(sample(f"depth/{name}.json").read_text())
    (colour,) = sample("depth").glob(f"{name}_color.*")
    depth = cv2.imread(str(sample(f"depth/{name}_depth.png")), cv2.IMREAD_UNCHANGED) * lens["depth_scale_m"]
    info = camera_info(*(lens[key] for key in ("width", "height", "fx", "fy", "cx", "cy")))
    robot.latch("tf_static", transform("base_link", "camera_optical"))
    robot.publish("rs/color/camera_info", info, hz=5)
    robot.publish("rs/aligned_depth_to_color/image_raw", raw(depth.astype(np.float32), "32FC1"), hz=5)
    camera = robot.publish("rs/color/image_raw", raw(cv2.imread(str(colour)), "bgr8"), hz=5)

    def measure_all(node, image):
        spots = [(x, y) for x in range(50, 1000, 100) for y in range(50, 1000, 100)]
        return [tool(node, "measure_distance", x=x, y=y, image=image(node))["json"].get("range_m") for x, y in spots]

    def has_ranges():
        return query_memory(node, "SELECT count(*) FROM ranges")[0][0]

    node = start(MEMORY, home=tmp_path / "home")
    wait_for(has_ranges, "range data in the memory", 60)
    live = measure_all(node, lambda node: tool(node, "get_image")["evidence"][0]["id"])
    camera.unplug()
    stop(node.process)
    node = start(MEMORY, home=tmp_path / "home")
    remembered = measure_all(node, lambda node: tool(node, "find", count=1, camera=camera.topic)["evidence"][0]["id"])

    both = [(a, b) for a, b in zip(live, remembered, strict=True) if a and b]
    worst, size = max(abs(a - b) for a, b in both), bytes_for_eight_hours(node)
    print(f"RESULT {len(both)} of {sum(map(bool, live))} live spots; worst {worst:.3f} m; {size / 1e9:.2f} GB in 8 h")
    assert len(both) >= 0.7 * sum(map(bool, live)) and worst <= 0.15
