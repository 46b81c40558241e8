"""Pictures to publish, and ways to look at those that come back."""

import array
import base64
import io

import numpy as np
import PIL.Image
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

RED, GREEN, BLUE = (220, 20, 20), (20, 200, 20), (20, 20, 220)


def solid(colour, width=64, height=48):
    return np.full((height, width, 3), colour, np.uint8)


def noise(width=64, height=48, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def raw(pixels, encoding="rgb8", frame="camera_optical", **fields):
    height, width = pixels.shape[:2]
    fields = {"width": width, "height": height, "step": pixels.nbytes // max(height, 1), **fields}
    return Image(header=Header(frame_id=frame), encoding=encoding, data=array.array("B", pixels.tobytes()), **fields)


def compressed(data, format):
    return CompressedImage(format=format, data=array.array("B", bytes(data)))


def camera_info(width, height, fx, fy, cx, cy, **fields):
    return CameraInfo(width=width, height=height, k=[float(v) for v in (fx, 0, cx, 0, fy, cy, 0, 0, 1)], **fields)


def file_of(pixels, format="PNG", **options):
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def inline(data):
    return base64.b64encode(data).decode()


def pixels_of(file):
    return np.asarray(PIL.Image.open(io.BytesIO(file)).convert("RGB"))


def colour_of(pixels):
    """Whichever of RED, GREEN and BLUE the picture is, give or take JPEG; else its mean."""
    mean = pixels.reshape(-1, 3).mean(0)
    return next((colour for colour in (RED, GREEN, BLUE) if abs(mean - colour).max() < 4), tuple(mean))


def difference(a, b):
    assert a.shape == b.shape
    return abs(a.astype(int) - b.astype(int))
