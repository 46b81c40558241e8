"""The recorded videos."""

import cv2

from . import sample


def read_video(name, *options):
    """Its frames as BGR, or whatever OpenCV gives under these options."""
    capture, items = cv2.VideoCapture(str(sample(f"video/{name}.mp4")), cv2.CAP_FFMPEG, options), []
    while (item := capture.read()[1]) is not None:
        items.append(item)
    return items
