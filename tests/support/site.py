"""A small site, and a robot that stands in it."""

import time

from . import wait_for
from .pictures import RED, raw, solid
from .robot import transform

SITE = """
places:
  hall: {polygon: [[0, -2], [4, -2], [4, 2], [0, 2]]}
  pump: {x: 1, y: 0, yaw_deg: 0}
  lab: {polygon: [[8, -2], [12, -2], [12, 2], [8, 2]], private: true}
checks:
  pressure: {place: pump, ask: "What does the gauge read?", type: number, min: 2.25, max: 4.75}
  label: {place: pump, ask: "What does the label say?", type: string}
"""


class Stand:
    """It starts at the pump, and sees red."""

    def __init__(self, robot):
        self.x = 1
        robot.latch("tf_static", transform("base_link", "camera_optical"))
        robot.publish("tf", self._pose()).show_each(lambda _: self._pose())
        self.camera = robot.publish("front/image_raw", self.seeing(RED))

    def seeing(self, colour):
        image = raw(solid(colour))
        image.header.frame_id = "camera_optical"
        return image

    def move(self, node, x):
        """Returns once the node knows, and outside the lab has a picture from there."""
        self.x = x
        if x >= 8:
            wait_for(lambda: "in the private place" in (node.status["private"] or ""), "the private place")
        else:
            self.wait_until_seen_by(node)

    def wait_until_seen_by(self, node):
        def is_seen():
            time.sleep(0.1)
            pictures = node.ask(None, tool="get_image", remember=False)["evidence"]
            return pictures and (pictures[0]["pose"] or {}).get("x") == self.x

        wait_for(is_seen, f"a picture from x = {self.x}")
        return node

    def _pose(self):
        message = transform("map", "base_link", x=self.x)
        stamp = message.transforms[0].header.stamp
        stamp.sec, stamp.nanosec = divmod(time.time_ns(), 10**9)
        return message
