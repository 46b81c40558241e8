"""Cameras that send video packets, or image_transport's zstd."""

import array
import gzip
import struct

import cv2
import numpy as np
import pytest
from ffmpeg_image_transport_msgs.msg import FFMPEGPacket
from foxglove_msgs.msg import CompressedVideo
from std_msgs.msg import Header
from support import wait_for
from support.pictures import compressed, difference, noise
from support.video import read_video


def as_compressed_image(data, name):
    message = compressed(data, "h264")
    message.header.frame_id = name
    return message


KINDS = {
    "compressed": as_compressed_image,
    "foxglove": lambda data, name: CompressedVideo(frame_id=name, format="h264", data=array.array("B", data)),
    "ffmpeg": lambda data, name: FFMPEGPacket(
        header=Header(frame_id=name), encoding="libx264", data=array.array("B", data)
    ),
}


@pytest.mark.parametrize(
    ("name", "transport"),
    [
        ("bottles_moved", "compressed"),
        ("cars_overhead", "foxglove"),
        ("office_walk", "ffmpeg"),
        ("people_one_by_one", "compressed"),
    ],
)
def test_recorded_video_matches_ffmpeg_though_packets_are_lost(robot, start, model, name, transport):
    packets = [packet.tobytes() for packet in read_video(name, cv2.CAP_PROP_FORMAT, -1)[:200]]
    frames = read_video(name)[:200]
    messages = [KINDS[transport](packet, str(number)) for number, packet in enumerate(packets) if number % 60 != 40]
    camera = robot.publish(f"cam/image_raw/{transport}", messages[0], hz=30)
    camera.show(*messages)
    node = start({"image.max_side": 0})
    errors = {}

    def has_compared_many():
        for evidence in node.ask()["evidence"]:
            number = int(evidence["frame_id"])
            # Converters differ on luma below black: FFmpeg extrapolates, where OpenCV and lookout clip.
            is_lit = cv2.cvtColor(frames[number], cv2.COLOR_BGR2GRAY) > 24
            errors[number] = difference(model.requests[-1].pictures[0], frames[number][..., ::-1])[is_lit].max()
        return len(errors) >= 60

    wait_for(has_compared_many, "sixty frames", 60)
    print(f"largest difference: {max(errors.values())}")
    assert max(errors.values()) <= 4


def stored_in_zstd(data):
    """A zstd frame of one uncompressed block."""
    return b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(data)) + (len(data) << 3 | 1).to_bytes(3, "little") + data


@pytest.mark.parametrize("compress", [gzip.compress, stored_in_zstd])
def test_the_zstd_transport(robot, start, compress):
    pixels = noise(64, 48)
    header = struct.pack("<IIBII", 48, 64, 0, 64 * 3, 4) + b"bgr8"
    robot.publish("cam/image_raw/zstd", compressed(header + compress(pixels[..., ::-1].tobytes()), "zstd"))
    (picture,) = start().look()
    assert np.array_equal(picture, pixels)
