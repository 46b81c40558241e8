"""What the simulated sensors read, as ROS messages."""

from __future__ import annotations

import array
import io
import math
from collections.abc import Sequence
from typing import Any

import PIL.Image
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Quaternion, TransformStamped
from nav_msgs.msg import OccupancyGrid, Odometry
from numpy.typing import NDArray
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, LaserScan, PointCloud2, PointField
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from .world import LASER_ANGLES, LASER_RANGE_M, MAP_CORNER_M, MAP_RESOLUTION_M, Pose, World

CAMERAS = ("camera", "rear", "rear_depth", "rolled")
# Odometry starts wherever a robot was switched on, which is not the map's origin.
ODOM_IN_MAP = Pose(-1.0, 0.5, 0.3)


def optical_frame(camera: str) -> str:
    return f"{camera}_optical_frame"


def image(pixels: NDArray[Any], encoding: str, camera: str = "camera") -> Image:
    height, width = pixels.shape[:2]
    message = Image(header=Header(frame_id=optical_frame(camera)), width=width, height=height, encoding=encoding)
    message.step, message.data = pixels.nbytes // height, array.array("B", pixels.tobytes())
    return message


def png(pixels: NDArray[Any]) -> CompressedImage:
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, "PNG")
    header = Header(frame_id=optical_frame("camera"))
    return CompressedImage(header=header, format="png", data=array.array("B", file.getvalue()))


def camera_info(world: World, width: int, height: int, camera: str = "camera") -> CameraInfo:
    focal, cx, cy = world.focal_length(height, camera), (width - 1) / 2, (height - 1) / 2
    info = CameraInfo(
        header=Header(frame_id=optical_frame(camera)), width=width, height=height, distortion_model="plumb_bob"
    )
    info.k = [focal, 0.0, cx, 0.0, focal, cy, 0.0, 0.0, 1.0]
    info.p = [focal, 0.0, cx, 0.0, 0.0, focal, cy, 0.0, 0.0, 0.0, 1.0, 0.0]
    return info


def scan(world: World) -> LaserScan:
    message = LaserScan(header=Header(frame_id="laser"), range_min=0.1, range_max=LASER_RANGE_M, ranges=world.scan())
    message.angle_min, message.angle_max = float(LASER_ANGLES[0]), float(LASER_ANGLES[-1])
    message.angle_increment = float(LASER_ANGLES[1] - LASER_ANGLES[0])
    return message


def cloud(world: World) -> PointCloud2:
    points = world.cloud()
    message = PointCloud2(header=Header(frame_id="lidar"), height=1, width=len(points), point_step=12)
    message.fields = [
        PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
        for index, name in enumerate("xyz")
    ]
    message.row_step, message.data = points.nbytes, array.array("B", points.tobytes())
    return message


def grid(world: World) -> OccupancyGrid:
    cells = world.occupancy()
    message = OccupancyGrid(header=Header(frame_id="map"), data=array.array("b", cells.tobytes()))
    message.info.resolution = MAP_RESOLUTION_M
    message.info.height, message.info.width = cells.shape
    message.info.origin.position.x, message.info.origin.position.y = MAP_CORNER_M
    return message


def odometry(robot: Pose, stamp: Time) -> Odometry:
    dx, dy, turn = robot.x - ODOM_IN_MAP.x, robot.y - ODOM_IN_MAP.y, ODOM_IN_MAP.yaw
    message = Odometry(header=Header(stamp=stamp, frame_id="odom"), child_frame_id="base_link")
    message.pose.pose.position.x = dx * math.cos(turn) + dy * math.sin(turn)
    message.pose.pose.position.y = dy * math.cos(turn) - dx * math.sin(turn)
    message.pose.pose.orientation = _about_z(robot.yaw - turn)
    return message


def moving_transforms(odom: Odometry) -> TFMessage:
    position, rotation = odom.pose.pose.position, odom.pose.pose.orientation
    links = [
        _link("map", "odom", (ODOM_IN_MAP.x, ODOM_IN_MAP.y, 0), _about_z(ODOM_IN_MAP.yaw)),
        _link("odom", "base_link", (position.x, position.y, 0), rotation),
    ]
    for link in links:
        link.header.stamp = odom.header.stamp
    return TFMessage(transforms=links)


def fixed_transforms(world: World) -> TFMessage:
    links = []
    for name in ("laser", "lidar"):
        site = world.model.site(name)
        w, x, y, z = map(float, site.quat)
        links.append(_link("base_link", name, site.pos, Quaternion(x=x, y=y, z=z, w=w)))
    for name in CAMERAS:
        camera = world.model.camera(name)
        w, x, y, z = map(float, camera.quat)
        # MuJoCo's cameras look along -z. This is their rotation, after half a turn about x.
        links.append(_link("base_link", optical_frame(name), camera.pos, Quaternion(x=w, y=z, z=-y, w=-x)))
    return TFMessage(transforms=links)


def _link(parent: str, child: str, position: Sequence[float], rotation: Quaternion) -> TransformStamped:
    link = TransformStamped(header=Header(frame_id=parent), child_frame_id=child)
    translation = link.transform.translation
    translation.x, translation.y, translation.z = map(float, position)
    link.transform.rotation = rotation
    return link


def _about_z(yaw: float) -> Quaternion:
    return Quaternion(z=math.sin(yaw / 2), w=math.cos(yaw / 2))
