#!/usr/bin/env python3
"""A behaviour tree that asks lookout whether a room is empty before it enters.

There are three outcomes, and each has its own branch. "Cannot tell" must not fall in with "no", and least of all
with "yes". The three leaves only print: put your robot's own behaviours in their place.
"""

import json
import time

import rclpy
from action_msgs.msg import GoalStatus
from lookout_interfaces.action import Ask
from py_trees.behaviour import Behaviour
from py_trees.common import Status
from py_trees.composites import Selector, Sequence
from rclpy.action import ActionClient
from rclpy.node import Node


class AskLookout(Behaviour):
    """Asks a yes-or-no question. It always succeeds, and leaves `verdict` as True, False or None for "cannot tell"."""

    def __init__(self, node: Node, question: str, timeout_s: float = 30.0) -> None:
        super().__init__(question)
        self.client = ActionClient(node, Ask, "lookout/ask")
        self.goal = Ask.Goal(text=question, schema="boolean", timeout_s=timeout_s)

    def initialise(self) -> None:
        self.verdict: bool | None = None
        self.reason = "lookout did not answer"
        self.sent = self.result = None
        # lookout keeps the goal's timeout. This one is for when lookout is absent, or dies.
        self.deadline = time.monotonic() + self.goal.timeout_s + 1

    def update(self) -> Status:
        if self.sent is None and self.client.server_is_ready():
            self.sent = self.client.send_goal_async(self.goal)
        if self.result is None and self.sent is not None and self.sent.done():
            self.result = self.sent.result().get_result_async()
        if self.result is None or not self.result.done():
            return Status.RUNNING if time.monotonic() < self.deadline else Status.SUCCESS

        ended = self.result.result()
        if ended.status == GoalStatus.STATUS_SUCCEEDED:
            self.verdict = json.loads(ended.result.json)
        self.reason = f"{ended.result.error_code}: {ended.result.error_msg}"
        return Status.SUCCESS

    def terminate(self, new_status: Status) -> None:
        """Cancels the goal if the tree has halted this behaviour."""
        if self.status == Status.RUNNING and self.sent is not None:
            self.sent.add_done_callback(lambda accepted: accepted.result().cancel_goal_async())


class VerdictIs(Behaviour):
    def __init__(self, ask: AskLookout, verdict: bool) -> None:
        super().__init__(f"the answer is {verdict}")
        self.ask, self.verdict = ask, verdict

    def update(self) -> Status:
        return Status.SUCCESS if self.ask.verdict is self.verdict else Status.FAILURE


class Say(Behaviour):
    def update(self) -> Status:
        print(self.name)
        return Status.SUCCESS


class CallOperator(Behaviour):
    def __init__(self, ask: AskLookout) -> None:
        super().__init__("call the operator")
        self.ask = ask

    def update(self) -> Status:
        print(f"calling the operator: {self.ask.reason}")
        return Status.SUCCESS


def build_tree(node: Node) -> Behaviour:
    ask = AskLookout(node, "Is the room ahead empty of people?")
    branches = [
        Sequence("yes", memory=True, children=[VerdictIs(ask, True), Say("entering the room")]),
        Sequence("no", memory=True, children=[VerdictIs(ask, False), Say("waiting outside")]),
        CallOperator(ask),
    ]
    return Sequence("enter the room", memory=True, children=[ask, Selector("decide", memory=True, children=branches)])


def main() -> None:
    rclpy.init()
    node = rclpy.create_node("door_mission")
    tree = build_tree(node)
    tree.tick_once()
    while tree.status == Status.RUNNING:
        rclpy.spin_once(node, timeout_sec=0.1)
        tree.tick_once()


if __name__ == "__main__":
    main()
