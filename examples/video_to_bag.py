"""Turns a video file into a bag that lookout can read. It needs `pip install opencv-python-headless rosbags`.

The bag has one camera, /video/image_raw/compressed, and ends at the time at which the file was last changed.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import cv2
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

IMAGE = "sensor_msgs/msg/CompressedImage"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("bag", type=Path, help="a folder that does not exist yet")
    arguments = parser.parse_args()
    video = cv2.VideoCapture(str(arguments.video))
    if not video.isOpened():
        parser.error(f"cannot read {arguments.video}")
    length_s = video.get(cv2.CAP_PROP_FRAME_COUNT) / video.get(cv2.CAP_PROP_FPS)
    start_ns = arguments.video.stat().st_mtime_ns - round(length_s * 1e9)

    store = get_typestore(Stores.ROS2_JAZZY)
    stamp, header, image = (store.types[name] for name in ("builtin_interfaces/msg/Time", "std_msgs/msg/Header", IMAGE))
    with Writer(arguments.bag, version=9, storage_plugin=StoragePlugin.MCAP) as bag:
        topic = bag.add_connection("/video/image_raw/compressed", IMAGE, typestore=store)
        while (frame := video.read()[1]) is not None:
            time_ns = start_ns + round(video.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
            message = image(header(stamp(*divmod(time_ns, 10**9)), "video"), "jpeg", cv2.imencode(".jpg", frame)[1])
            bag.write(topic, time_ns, store.serialize_cdr(message, IMAGE))


if __name__ == "__main__":
    main()
