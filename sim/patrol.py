"""Drives the plant's robot past its checks, as a mission would. Run it with `python -m sim.patrol`.

Each lap is one inspection round. lookout is told only when that starts and ends; it notices the stops itself.
"""

from __future__ import annotations

import argparse
import math
import time
from collections.abc import Callable

import rclpy
from geometry_msgs.msg import Pose2D
from rclpy.node import Node
from std_msgs.msg import Int32
from std_srvs.srv import Trigger

from .plant import LAPS, START, STOPS
from .world import Pose

# lookout needs a second to see that the robot is at rest, and then takes its pictures.
REST_S = 2.5


class Patrol:
    """`wait_until` must return once its condition holds, with the node being spun meanwhile."""

    def __init__(self, node: Node, wait_until: Callable[[Callable[[], object]], object]) -> None:
        self.node, self.wait_until = node, wait_until
        self.arrivals: list[Pose2D] = []
        self.goals = node.create_publisher(Pose2D, "sim/goal", 10)
        self.laps = node.create_publisher(Int32, "sim/lap", 10)
        node.create_subscription(Pose2D, "sim/arrived", self.arrivals.append, 10)
        wait_until(lambda: self.goals.get_subscription_count() and self.laps.get_subscription_count())

    def begin_lap(self, number: int) -> None:
        self.laps.publish(Int32(data=number))
        self.drive_to(START)

    def drive_to(self, goal: Pose) -> None:
        self.arrivals.clear()
        self.goals.publish(Pose2D(x=float(goal.x), y=float(goal.y), theta=goal.yaw))
        self.wait_until(lambda: any(math.dist((at.x, at.y), goal[:2]) < 1e-6 for at in self.arrivals))

    def trigger(self, service: str) -> Trigger.Response:
        client = self.node.create_client(Trigger, service)
        self.wait_until(client.service_is_ready)
        response = client.call_async(Trigger.Request())
        self.wait_until(response.done)
        self.node.destroy_client(client)
        return response.result()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sim.patrol", description=__doc__)
    parser.add_argument("--laps", type=int, default=len(LAPS))
    laps = parser.parse_args().laps
    rclpy.init()
    node = rclpy.create_node("patrol")

    def spin_until(condition: Callable[[], object]) -> None:
        while not condition():
            rclpy.spin_once(node, timeout_sec=0.05)

    patrol = Patrol(node, spin_until)
    for number in range(laps):
        patrol.begin_lap(number % len(LAPS))
        print(patrol.trigger("lookout/round/start").message, flush=True)
        for name, stop in STOPS.items():
            if name != LAPS[number % len(LAPS)].skipped:
                patrol.drive_to(stop)
                time.sleep(REST_S)
        print(patrol.trigger("lookout/round/end").message, flush=True)


if __name__ == "__main__":
    main()
