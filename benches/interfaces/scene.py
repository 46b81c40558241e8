"""The robot that the benchmark asks about, at a usual size and at ten times that: live, and as a bag."""

import array
import math
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from geometry_msgs.msg import Quaternion
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import JointState, LaserScan
from std_msgs.msg import Bool, Header
from support.bag import Recording
from support.pictures import camera_info, noise, raw
from support.robot import Robot, transform

CAMERA_HZ = 5
# A read waits for the topic's next message. At this rate, the wait does not hide lookout's own time.
FAST_HZ = 200
BAG_SECONDS = 6
OPTICAL = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)


@dataclass(frozen=True)
class Size:
    name: str
    width: int
    height: int
    beams: int
    map_side: int
    joints: int
    topics: int
    records: int
    reported_questions: int


SIZES = [
    Size("usual", 640, 480, beams=720, map_side=1265, joints=20, topics=50, records=10_000, reported_questions=70),
    Size(
        "tenfold",
        2024,
        1518,
        beams=7200,
        map_side=4000,
        joints=200,
        topics=500,
        records=100_000,
        reported_questions=700,
    ),
]


def pictures(size: Size) -> list[Any]:
    """Views of a pattern that moves, with enough noise to compress about as a photo does."""
    y, x = np.mgrid[: size.height, : size.width]

    def view(step: int) -> Any:
        waves = [
            np.sin((x + step * size.width / 16) / size.width * turns + y / size.height * 3) for turns in (5, 9, 14)
        ]
        return raw((np.dstack(waves) * 90 + 120).astype(np.uint8) + noise(size.width, size.height, step) // 40)

    return [view(step) for step in range(7)]


def floor_plan(side: int) -> Any:
    """Aisles between shelves, with the robot's origin in the middle of one."""
    cells = np.zeros((side, side), np.int8)
    cells[(side // 2 + 40) % 80 :: 80] = cells[:, (side // 2 + 200) % 400 :: 400] = 100
    grid = OccupancyGrid(header=Header(frame_id="map"), data=array.array("b", cells.tobytes()))
    grid.info.width = grid.info.height = side
    grid.info.resolution = 0.05
    grid.info.origin.position.x = grid.info.origin.position.y = -side * 0.025
    return grid


class Scene:
    def __init__(self, size: Size) -> None:
        self.size = size
        self.pictures = pictures(size)
        width, height = size.width, size.height
        step = math.tau / size.beams
        # The robot stands in a square room, 3 m from each wall.
        ranges = [3 / max(abs(math.cos(beam * step)), abs(math.sin(beam * step))) for beam in range(size.beams)]
        scan = LaserScan(header=Header(frame_id="laser"), angle_increment=step, range_max=10.0, ranges=ranges)
        joints = JointState(name=[f"joint{n}" for n in range(size.joints)], position=[0.5] * size.joints)
        self.streams = {
            "cam/aligned_depth_to_color/image_raw": (
                raw(np.full((height, width), 3000, np.uint16), "16UC1"),
                CAMERA_HZ,
            ),
            "cam/color/camera_info": (camera_info(width, height, width, width, width / 2, height / 2), CAMERA_HZ),
            "tf": (transform("map", "base_link"), 20),
            "scan": (scan, FAST_HZ),
            "joint_states": (joints, FAST_HZ),
        }
        mounts = transform("base_link", "camera_optical", z=1, rotation=OPTICAL)
        mounts.transforms += transform("base_link", "laser", z=0.2).transforms
        self.latched = {"tf_static": mounts, "map": floor_plan(size.map_side)}

    def publish(self, namespace: str) -> None:
        """Runs until it is killed. In a process of its own, copying large frames does not delay the clients."""
        rclpy.init()
        robot = Robot(namespace)
        robot.publish("cam/color/image_raw", self.pictures[0], CAMERA_HZ).show(*self.pictures)
        for topic, (message, hz) in self.streams.items():
            robot.publish(topic, message, hz)
        for topic, message in self.latched.items():
            robot.latch(topic, message)
        for number in range(self.size.topics):
            robot.node.create_publisher(Bool, f"switch{number}", 1)
        threading.Event().wait()

    def record(self, path: Path) -> None:
        bag = Recording()
        for number in range(BAG_SECONDS * CAMERA_HZ):
            bag.add("/cam/color/image_raw", number / CAMERA_HZ, self.pictures[number % len(self.pictures)])
            for topic, (message, _) in self.streams.items():
                bag.add(f"/{topic}", number / CAMERA_HZ, message)
        for topic, message in self.latched.items():
            bag.add(f"/{topic}", 0, message, latched=True)
        for number in range(self.size.topics):
            bag.add(f"/switch{number}", 0, Bool())
        bag.mcap(path)
