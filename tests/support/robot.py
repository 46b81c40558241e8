"""The rest of the ROS graph: sensors that publish, and topics that are listened to."""

import contextlib
import itertools
import math
import os
import queue
import threading
import time

import pytest
import rclpy
from geometry_msgs.msg import Quaternion, TransformStamped, Vector3
from rclpy.exceptions import InvalidHandle
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import serialize_message
from rclpy.utilities import get_rmw_implementation_identifier
from tf2_msgs.msg import TFMessage

from . import wait_for

_numbers = itertools.count()

IS_FAST_DDS = get_rmw_implementation_identifier().startswith("rmw_fastrtps")
needs_fast_dds = pytest.mark.skipif(not IS_FAST_DDS, reason="needs Fast DDS")


def qos(depth, reliable=True, latched=False):
    return QoSProfile(
        depth=depth,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )


def transform(parent, child, x=0, y=0, z=0, yaw=0, rotation=None, second=0):
    link = TransformStamped(child_frame_id=child)
    link.header.frame_id, link.header.stamp.sec = parent, second
    link.transform.translation = Vector3(x=float(x), y=float(y), z=float(z))
    link.transform.rotation = rotation or Quaternion(z=math.sin(yaw / 2), w=math.cos(yaw / 2))
    return TFMessage(transforms=[link])


class Sensor:
    """Publishes a message at a rate until it is stopped."""

    def __init__(self, node, topic, message, hz, reliable):
        self._node, self._hz, self.sent = node, hz, 0
        self.publisher = node.create_publisher(type(message), topic, qos(2, reliable))
        self.topic = self.publisher.topic_name
        self.show(message)
        self.start()

    def show(self, *messages):
        """Several messages take turns."""
        self._messages = itertools.cycle([serialize_message(message) for message in messages])

    def show_each(self, make):
        """Makes each message as it is sent, from its number."""
        self._messages = map(make, itertools.count())

    def wait_for_frames(self, count):
        target = self.sent + count
        wait_for(lambda: self.sent >= target, f"{count} messages on {self.topic}", 120)

    def start(self):
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def freeze(self):
        """Stays in the graph, like a driver that has hung."""
        self._stopped.set()
        self._thread.join()

    def unplug(self):
        self.freeze()
        self._node.destroy_publisher(self.publisher)

    def _run(self):
        due = time.monotonic()
        while not self._stopped.wait(due - time.monotonic()):
            self.publisher.publish(next(self._messages))
            self.sent += 1
            due = max(due + 1 / self._hz, time.monotonic())


class Robot:
    """Each has a namespace of its own, so that nothing an earlier test left in the graph can matter."""

    def __init__(self, namespace=None):
        self.namespace = f"/robot_{os.getpid()}_{next(_numbers)}" if namespace is None else namespace
        self.node = rclpy.create_node("rig", namespace=self.namespace, start_parameter_services=False)
        self._sensors = []
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._is_closing = False
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()

    def topic(self, name):
        return f"{self.namespace}/{name}"

    def publish(self, topic, message, hz=20, reliable=True):
        self._sensors.append(Sensor(self.node, topic, message, hz, reliable))
        return self._sensors[-1]

    def latch(self, topic, *messages):
        publisher = self.node.create_publisher(type(messages[0]), topic, qos(10, latched=True))
        for message in messages:
            publisher.publish(message)

    def send(self, topic, message):
        publisher = self.node.create_publisher(type(message), topic, 10)
        wait_for(publisher.get_subscription_count, f"a subscriber to {topic}")
        publisher.publish(message)

    def listen(self, topic, kind, convert=lambda message: message, latched=False, depth=2000):
        """A list that grows as messages come."""
        heard = []
        self.node.create_subscription(kind, topic, lambda m: heard.append(convert(m)), qos(depth, latched=latched))
        return heard

    def on_executor(self, function, *arguments):
        """Calls a function between the executor's callbacks, and returns its result."""
        results = queue.Queue()
        self._executor.create_task(lambda: results.put(function(*arguments)))
        return results.get(timeout=30)

    def close(self):
        for sensor in self._sensors:
            sensor.freeze()
        self._is_closing = True
        self._executor.wake()
        self._thread.join()
        self._executor.shutdown()
        self.node.destroy_node()

    def _spin(self):
        while not self._is_closing:
            # A sensor may be unplugged just as the executor gathers its handles.
            with contextlib.suppress(InvalidHandle):
                self._executor.spin_once(0.2)
