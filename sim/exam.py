"""Writes an exam for `lookout eval`, from the warehouse's ground truth: `python -m sim.exam FOLDER`.

Each scene is a short bag. The answers come from the geometry, and from no model.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from builtin_interfaces.msg import Time
from mcap.writer import Writer
from rclpy.serialization import serialize_message

from . import messages
from .world import SIGN_TEXT, Pose, World

COLOUR_SIZE, DEPTH_SIZE = (1920, 1080), (640, 360)
RATE_HZ = 2
START_S = 1_800_000_000
OUT_OF_SIGHT = Pose(0, 3.2)
IN_THE_AISLE = Pose(2, 0.6)


class Scene(NamedTuple):
    """The robot stands still. The worker is in the aisle during `visit`, in seconds from the start."""

    robot: Pose
    seconds: int = 1
    visit: tuple[float, float] = (0, 0)


class Question(NamedTuple):
    tag: str
    scene: Scene
    text: str
    expected: bool | str | float
    tolerance: float | None = None


def questions(world: World) -> Iterator[Question]:
    for robot in (Pose(0, 0.5), Pose(1.5, 0.9), Pose(3, 0.9), Pose(4.5, 0.9)):
        yield Question("fine print", Scene(robot), "What does the small sign on the wall ahead say?", SIGN_TEXT)

    for robot in (Pose(-1.5, 0), Pose(-0.3, 0.2), Pose(0.7, -0.1), Pose(1.3, 0)):
        metres = distance_to_red_box(world, robot)
        text = "How many metres is the red box from the camera?"
        yield Question("distance", Scene(robot), text, round(metres, 2), round(0.1 + metres / 20, 2))

    sides = ["left", "left", "right", "right"]
    for side, robot in zip(sides, (Pose(0, 0, -0.4), Pose(0.5, 0.9), Pose(0, 0, 0.4), Pose(0.5, -0.9)), strict=True):
        x, y, _ = world.data.geom("red_box").xpos
        is_left = math.atan2(y - robot.y, x - robot.x) > robot.yaw
        text = f"Is the red box to the {side} of straight ahead?"
        yield Question("direction", Scene(robot), text, is_left == (side == "left"))

    for seconds, visit in ((60, (20, 21)), (60, (0, 0)), (30, (4, 7)), (30, (0, 0))):
        text = f"Did a person come by in the last {seconds} seconds?"
        yield Question("past visit", Scene(Pose(-0.5, 0), seconds, visit), text, visit[1] > visit[0])


def distance_to_red_box(world: World, robot: Pose) -> float:
    """Along the ray from the camera to the middle of the box."""
    world.place("robot", robot)
    camera = world.data.camera("camera").xpos
    towards = world.data.geom("red_box").xpos - camera
    return world.ray(camera, towards / np.linalg.norm(towards))


def record(world: World, scene: Scene) -> Iterator[tuple[str, Time, Any]]:
    world.place("robot", scene.robot)
    views = {}
    for worker in (OUT_OF_SIGHT, IN_THE_AISLE):
        world.place("worker", worker)
        views[worker] = {
            "/camera/color/image_raw/compressed": messages.png(world.colour(*COLOUR_SIZE)),
            "/camera/color/camera_info": messages.camera_info(world, *COLOUR_SIZE),
            "/camera/aligned_depth_to_color/image_raw": messages.image(world.depth(*DEPTH_SIZE), "32FC1"),
        }
    world.place("worker", OUT_OF_SIGHT)
    yield "/tf_static", Time(sec=START_S), messages.fixed_transforms(world)
    for seconds in np.arange(scene.seconds * RATE_HZ + 1) / RATE_HZ:
        stamp = Time(sec=START_S + int(seconds), nanosec=int(seconds % 1 * 1e9))
        yield "/tf", stamp, messages.moving_transforms(messages.odometry(scene.robot, stamp))
        is_visited = scene.visit[0] <= seconds < scene.visit[1]
        for topic, message in views[IN_THE_AISLE if is_visited else OUT_OF_SIGHT].items():
            message.header.stamp = stamp
            yield topic, stamp, message


def write_bag(path: Path, recorded: Iterator[tuple[str, Time, Any]]) -> None:
    """The types are common ones, so the bag needs no definitions."""
    with path.open("wb") as file:
        writer = Writer(file)
        writer.start("ros2")
        channels: dict[str, int] = {}
        for topic, stamp, message in recorded:
            if topic not in channels:
                name = f"{type(message).__module__.split('.')[0]}/msg/{type(message).__name__}"
                channels[topic] = writer.register_channel(topic, "cdr", writer.register_schema(name, "ros2msg", b""))
            time = stamp.sec * 10**9 + stamp.nanosec
            writer.add_message(channels[topic], time, serialize_message(message), time)
        writer.finish()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sim.exam", description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(World()) as world, (folder / "exam.jsonl").open("w") as file:
        for number, (tag, scene, text, expected, tolerance) in enumerate(questions(world), 1):
            bag = f"scene{number}.mcap"
            write_bag(folder / bag, record(world, scene))
            line = {"tag": tag, "bag": bag, "question": text, "expected": expected, "tolerance": tolerance}
            print(json.dumps({key: value for key, value in line.items() if value is not None}), file=file)
    print(folder / "exam.jsonl")


if __name__ == "__main__":
    main()
