"""Publishes the warehouse robot's sensors. Run it with `python -m sim`; it needs no display.

The robot patrols until a Pose2D on sim/robot parks it. One on sim/worker or sim/box moves that,
and a Bool on sim/camera switches the camera. A Pose2D on sim/goal makes the robot drive there, and
sim/arrived says when it has. With --plant, an Int32 on sim/lap sets the equipment as on that lap.
"""

from __future__ import annotations

import argparse
import contextlib
import time
from functools import partial
from typing import Any

import rclpy
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Pose2D
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.utilities import remove_ros_args
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Bool, Int32

from . import messages
from .plant import LAPS, START, Plant
from .world import Pose, World, patrol, step_towards

DEPTH_SIZE = (640, 360)
SMALL_SIZE = (480, 360)
SPEED_M_S = 2.0
# As in tf2's broadcaster.
TF_DEPTH = 100
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Simulator:
    def __init__(self, node: Node, world: World, width: int, rate: float, has_all_sensors: bool) -> None:
        self.node, self.world, self.size = node, world, (width, width * 9 // 16)
        self.has_all_sensors = has_all_sensors
        self.started = time.monotonic()
        self.placed: dict[str, Pose] = {}
        self.goal: Pose | None = None
        self.stride_m = SPEED_M_S / rate
        self.camera_is_on = True
        self.publishers: dict[str, Any] = {}
        self.readings: dict[str, Any] = {}
        self.read_in: dict[str, Pose] = {}

        self.publish("map", messages.grid(self.world), LATCHED)
        self.publish("/tf_static", messages.fixed_transforms(self.world), LATCHED)
        for body in ("robot", "worker", "box"):
            node.create_subscription(Pose2D, f"sim/{body}", partial(self.place, body), 10)
        node.create_subscription(Bool, "sim/camera", self.switch_camera, 10)
        node.create_subscription(Pose2D, "sim/goal", self.set_goal, 10)
        self.arrivals = node.create_publisher(Pose2D, "sim/arrived", 10)
        if isinstance(world, Plant):
            self.placed["robot"] = START
            node.create_subscription(Int32, "sim/lap", partial(self.show_lap, world), 10)
        node.create_timer(1 / rate, self.step)

    def place(self, body: str, pose: Pose2D) -> None:
        self.placed[body] = Pose(pose.x, pose.y, pose.theta)
        self.goal = None if body == "robot" else self.goal

    def set_goal(self, goal: Pose2D) -> None:
        self.goal = Pose(goal.x, goal.y, goal.theta)

    def show_lap(self, plant: Plant, number: Int32) -> None:
        plant.show(LAPS[number.data])
        self.read_in = {}

    def switch_camera(self, switch: Bool) -> None:
        self.camera_is_on = switch.data

    def step(self) -> None:
        seconds = time.monotonic() - self.started
        stamp = Time(sec=int(seconds), nanosec=int(seconds % 1 * 1e9))
        if self.goal:
            self.placed["robot"] = step_towards(self.placed.get("robot", patrol(seconds)), self.goal, self.stride_m)
        poses = {"robot": patrol(seconds), **self.placed}
        if poses != self.read_in:
            self.read_sensors(poses)

        self.publish("/clock", Clock(clock=stamp))
        for topic, message in self.readings.items():
            if self.camera_is_on or not topic.startswith("camera/"):
                message.header.stamp = stamp
                self.publish(topic, message)
        # These go last, as a picture would push them out of Fast DDS's small shared-memory segment.
        odometry = messages.odometry(poses["robot"], stamp)
        self.publish("odom", odometry)
        self.publish("/tf", messages.moving_transforms(odometry), TF_DEPTH)
        if self.goal and poses["robot"] == self.goal:
            self.arrivals.publish(Pose2D(x=self.goal.x, y=self.goal.y, theta=self.goal.yaw))

    def read_sensors(self, poses: dict[str, Pose]) -> None:
        for body, pose in poses.items():
            self.world.place(body, pose)
        self.read_in = poses
        self.readings = {
            "scan": messages.scan(self.world),
            "camera/color/camera_info": messages.camera_info(self.world, *self.size),
            "camera/aligned_depth_to_color/image_raw": messages.image(self.world.depth(*DEPTH_SIZE), "32FC1"),
            "camera/color/image_raw": messages.image(self.world.colour(*self.size), "rgb8"),
        }
        if self.has_all_sensors:
            self.read_other_sensors()

    def read_other_sensors(self) -> None:
        world = self.world
        self.readings["points"] = messages.cloud(world)
        for folder, camera in (("rear/color", "rear"), ("rolled", "rolled"), ("rear/depth", "rear_depth")):
            is_depth = camera == "rear_depth"
            pixels = world.depth(*SMALL_SIZE, camera) if is_depth else world.colour(*SMALL_SIZE, camera)
            self.readings[f"{folder}/camera_info"] = messages.camera_info(world, *SMALL_SIZE, camera)
            self.readings[f"{folder}/image_raw"] = messages.image(pixels, "32FC1" if is_depth else "rgb8", camera)

    def publish(self, topic: str, message: Any, qos: QoSProfile | int = 2) -> None:
        if topic not in self.publishers:
            self.publishers[topic] = self.node.create_publisher(type(message), topic, qos)
        self.publishers[topic].publish(message)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sim", description=__doc__)
    parser.add_argument("--width", type=int, default=1920, help="of the colour image, which is 16:9")
    parser.add_argument("--rate", type=float, default=5, help="of all sensors, in Hz")
    parser.add_argument(
        "--all-sensors", action="store_true", help="add a rear camera with unaligned depth, a rolled one and a 3D lidar"
    )
    parser.add_argument("--plant", action="store_true", help="add dials and other equipment to inspect")
    arguments = parser.parse_args(remove_ros_args()[1:])

    rclpy.init()
    world = Plant() if arguments.plant else World()
    simulator = Simulator(rclpy.create_node("warehouse"), world, arguments.width, arguments.rate, arguments.all_sensors)
    with contextlib.closing(simulator.world), contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(simulator.node)


if __name__ == "__main__":
    main()
