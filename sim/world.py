"""The warehouse and its sensors. It knows nothing of ROS, so tests can ask it for the truth."""

from __future__ import annotations

import io
import math
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

SIGN_TEXT = "BAY 47"
LASER_ANGLES = np.linspace(-math.pi, math.pi, 720, endpoint=False)
LASER_RANGE_M = 8.0
LIDAR_RINGS = np.radians(np.linspace(-30, 16.5, 32))
MAP_RESOLUTION_M = 0.05
MAP_CORNER_M = (-6.2, -4.2)

Floats = NDArray[np.float64]


class Pose(NamedTuple):
    x: float
    y: float
    yaw: float = 0.0


def patrol(seconds: float) -> Pose:
    """Up and down the aisle, facing the red box."""
    return Pose(0.6 * math.sin(seconds / 6), 0.15 * math.sin(seconds / 4), 0.08 * math.sin(seconds / 5))


def step_towards(pose: Pose, goal: Pose, metres: float) -> Pose:
    """Moves in a straight line, and turns on the way."""
    distance = math.dist(pose[:2], goal[:2])
    if distance <= metres:
        return goal
    return Pose(*(start + (end - start) * metres / distance for start, end in zip(pose, goal, strict=True)))


class World:
    def __init__(self, scene: str = "warehouse.xml", textures: dict[str, bytes] | None = None) -> None:
        path = str(Path(__file__).with_name(scene))
        self.model = mujoco.MjModel.from_xml_path(path, {"sign.png": _sign(), **(textures or {})})
        self.data = mujoco.MjData(self.model)
        self._renderers: dict[tuple[int, int], mujoco.Renderer] = {}
        mujoco.mj_forward(self.model, self.data)

    def place(self, body: str, pose: Pose) -> None:
        index = self.model.body(body).mocapid[0]
        self.data.mocap_pos[index] = (pose.x, pose.y, 0)
        self.data.mocap_quat[index] = (math.cos(pose.yaw / 2), 0, 0, math.sin(pose.yaw / 2))
        mujoco.mj_forward(self.model, self.data)

    def colour(self, width: int, height: int, camera: str = "camera") -> NDArray[np.uint8]:
        renderer = self._renderer(width, height, camera)
        renderer.disable_depth_rendering()
        return np.asarray(renderer.render(), np.uint8)

    def depth(self, width: int, height: int, camera: str = "camera") -> NDArray[np.float32]:
        """Metres along the optical axis; infinite where the camera sees the sky."""
        renderer = self._renderer(width, height, camera)
        renderer.enable_depth_rendering()
        metres = np.asarray(renderer.render(), np.float32)
        metres[metres > 25] = np.inf
        return metres

    def focal_length(self, height: int, camera: str = "camera") -> float:
        return height / 2 / math.tan(math.radians(self.model.camera(camera).fovy[0]) / 2)

    def pixel_of(self, point: Floats) -> Floats:
        """Where the front camera sees a point of the world, from 0 to 1000 across and down."""
        camera = self.data.camera("camera")
        right, up, back = camera.xmat.reshape(3, 3).T @ (point - camera.xpos)
        focal = self.focal_length(1000)
        return np.array([500 + focal * 9 / 16 * right / -back, 500 - focal * up / -back])

    def scan(self) -> list[float]:
        laser = self.data.site("laser")
        turn = laser.xmat.reshape(3, 3)
        ranges = (self.ray(laser.xpos, turn @ (math.cos(angle), math.sin(angle), 0)) for angle in LASER_ANGLES)
        return [distance if distance < LASER_RANGE_M else math.inf for distance in ranges]

    def cloud(self) -> NDArray[np.float32]:
        """The 3D lidar's points in its own frame, ring by ring. A beam without a return is NaN."""
        lidar = self.data.site("lidar")
        up, around = (angles.ravel() for angles in np.meshgrid(LIDAR_RINGS, LASER_ANGLES, indexing="ij"))
        beams = np.column_stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
        in_world = (beams @ lidar.xmat.reshape(3, 3).T).ravel()
        groups, hit, ranges = np.array([0, 1, 1, 0, 0, 0], np.uint8), np.zeros(len(up), np.int32), np.zeros(len(up))
        mujoco.mj_multiRay(
            self.model, self.data, lidar.xpos, in_world, groups, True, -1, hit, ranges, None, len(up), 50
        )
        return np.asarray(beams * np.where(ranges > 0, ranges, np.nan)[:, None], np.float32)

    def occupancy(self) -> NDArray[np.int8]:
        """Rows of cells from the map's corner: 100 for anything fixed above the floor, -1 outside."""
        xs, ys = (np.arange(start + MAP_RESOLUTION_M / 2, -start, MAP_RESOLUTION_M) for start in MAP_CORNER_M)
        down = np.array([0.0, 0, -1])
        heights = np.array([[5 - self.ray(np.array([x, y, 5]), down, fixed_only=True) for x in xs] for y in ys])
        return np.select([heights > 0.1, np.isfinite(heights)], [100, 0], -1).astype(np.int8)

    def ray(self, origin: Floats, direction: Floats, fixed_only: bool = False) -> float:
        """The distance to the first surface, by geometry rather than by rendering."""
        groups = np.array([0, 1, not fixed_only, 0, 0, 0], np.uint8)
        distance = mujoco.mj_ray(self.model, self.data, origin, direction, groups, 1, -1, np.zeros(1, np.int32))
        return float(distance) if distance >= 0 else math.inf

    def close(self) -> None:
        for renderer in self._renderers.values():
            renderer.close()

    def _renderer(self, width: int, height: int, camera: str) -> mujoco.Renderer:
        if (width, height) not in self._renderers:
            # The buffer is cleared whole for each frame, so it is no larger than needed.
            self.model.vis.global_.offwidth, self.model.vis.global_.offheight = width, height
            self._renderers[width, height] = mujoco.Renderer(self.model, height, width)
        renderer = self._renderers[width, height]
        renderer.update_scene(self.data, camera)
        return renderer


def _sign() -> bytes:
    sign, file = Image.new("RGB", (128, 64), "white"), io.BytesIO()
    draw = ImageDraw.Draw(sign)
    draw.rectangle((0, 0, 127, 63), outline="black", width=4)
    draw.text((64, 32), SIGN_TEXT, fill="black", font=ImageFont.load_default(17), anchor="mm")
    sign.save(file, "PNG")
    return file.getvalue()
