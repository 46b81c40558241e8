"""A camera, a model and a node under /robot7, until SIGINT. Usage: python -m support.remote_robot HOME."""

import contextlib
import signal
import sys
from pathlib import Path

import rclpy
from rclpy.signals import SignalHandlerOptions

from .model import Model, Reply
from .node import Node, stop
from .pictures import RED, raw, solid
from .robot import Robot

if __name__ == "__main__":
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    robot, model = Robot("/robot7"), Model()
    robot.publish("front/image_raw", raw(solid(RED)))
    model.script(Reply("The aisle is clear as far as the red box."))
    node = Node(robot, model, Path(sys.argv[1]))
    with contextlib.suppress(KeyboardInterrupt):
        signal.pause()
    stop(node.process)
    robot.close()
