"""Every encoding, through the node, against OpenCV."""

import struct

import cv2
import numpy as np
import pytest
from support.model import Model
from support.node import Node, stop
from support.pictures import RED, colour_of, compressed, difference, file_of, raw, solid
from support.robot import Robot

WIDTH, HEIGHT = 410, 96
_y, _x = np.mgrid[:HEIGHT, :WIDTH]
# No two channels alike, and a vertical line that any slip in the row length would slant.
RGB = np.dstack([30 + _x // 2, 30 + _y * 2, 230 - _x // 3 - _y // 2]).astype(np.uint8)
RGB[:, 200:204] = (240, 30, 30)
BGR, GREY = RGB[..., ::-1], RGB[..., 0]
METRES = (1 + _x / 200).astype(np.float32)


@pytest.fixture(scope="module")
def see(tmp_path_factory):
    """Publishes a message, and returns the picture that the model gets of it."""
    robot, model = Robot(), Model()
    blanks = [raw(RGB), compressed(file_of(RGB), "png")]
    cameras = {type(blank): robot.publish(f"{type(blank).__name__}/image", blank) for blank in blanks}
    node = Node(robot, model, tmp_path_factory.mktemp("home"), {"journal.max_mb": 0}).ready()

    def see(message):
        node.wait_for_frame(cameras[type(message)], message)
        see.words = model.requests[-1].text
        return model.requests[-1].pictures[0]

    yield see
    stop(node.process)
    robot.close()
    model.stop()


def with_alpha(pixels, alpha):
    return np.dstack([pixels, np.full(pixels.shape[:2], alpha, pixels.dtype)])


def widened(pixels, bits=16):
    return pixels.astype(np.uint16) << (bits - 8)


def padded(pixels, encoding, padding, **fields):
    """Rows with `padding` bytes after each, and a buffer longer than declared."""
    rows = np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1)
    message = raw(
        np.pad(rows, ((0, 0), (0, padding)), constant_values=255), encoding, width=WIDTH, height=HEIGHT, **fields
    )
    message.data.extend(b"\xff" * padding)
    return message


def mosaic(pattern):
    channels = np.array(["rgb".index(letter) for letter in pattern]).reshape(2, 2)
    return np.take_along_axis(RGB, channels[_y % 2, _x % 2][..., None], 2)[..., 0]


def cases():
    """The encoding, its samples, what they should look like, and the tolerance in 8-bit steps."""
    grey = cv2.cvtColor(GREY, cv2.COLOR_GRAY2RGB)
    for name, pixels in {"rgb": RGB, "bgr": BGR, "rgba": with_alpha(RGB, 0), "bgra": with_alpha(BGR, 9)}.items():
        yield f"{name}8", pixels, RGB, 0
        yield f"{name}16", widened(pixels), RGB, 0
    yield "mono8", GREY, grey, 0
    yield from (("mono16", widened(GREY, bits), grey, 0) for bits in (10, 12, 16))
    yield "rgba16", with_alpha(widened(RGB, 12), 65535), RGB, 0
    yield "8UC1", GREY, grey, 0
    yield "8UC3", BGR, RGB, 0
    yield "8UC4", with_alpha(BGR, 0), RGB, 0
    yield "16UC3", widened(BGR), RGB, 0
    yield "16UC4", widened(with_alpha(BGR, 0)), RGB, 0
    yield "16SC3", BGR.astype(np.int16), RGB, 0
    yield "32SC1", GREY.astype(np.int32), grey, 0
    yield "32FC3", BGR.astype(np.float32) / 255, RGB, 0
    yield "64FC4", with_alpha(BGR, 0) / 255, RGB, 0
    # Both demosaic bilinearly, and round differently.
    for pattern in ("rggb", "bggr", "gbrg", "grbg"):
        expected = cv2.cvtColor(mosaic(pattern), getattr(cv2, f"COLOR_Bayer{pattern.upper()}2RGB"))
        yield f"bayer_{pattern}8", mosaic(pattern), expected, 1
        yield f"bayer_{pattern}16", widened(mosaic(pattern), 12), expected, 1
    # The fixed-point matrices differ in their last bits.
    for names, kind in ((("uyvy", "yuv422"), "UYVY"), (("yuyv", "yuv422_yuy2"), "YUYV")):
        packed = cv2.cvtColor(RGB, getattr(cv2, f"COLOR_RGB2YUV_{kind}"))
        yield from ((name, packed, cv2.cvtColor(packed, getattr(cv2, f"COLOR_YUV2RGB_{kind}")), 2) for name in names)
    planes = cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_I420)
    u, v = planes[HEIGHT:].reshape(2, HEIGHT // 2, WIDTH // 2)
    for name, chroma in (("nv12", (u, v)), ("nv21", (v, u))):
        frame = np.vstack([planes[:HEIGHT], np.dstack(chroma).reshape(-1, WIDTH)])
        yield name, frame, cv2.cvtColor(frame, getattr(cv2, f"COLOR_YUV2RGB_{name.upper()}")), 2


@pytest.mark.parametrize("padding", [0, 18])
@pytest.mark.parametrize(("encoding", "samples", "expected", "tolerance"), [pytest.param(*c, id=c[0]) for c in cases()])
def test_raw_encodings(see, encoding, samples, expected, tolerance, padding):
    # OpenCV copies a mosaic's border from its neighbours, rather than interpolating it.
    inner = np.s_[1:-1, 1:-1] if encoding.startswith("bayer") else np.s_[:]
    assert difference(see(padded(samples, encoding, padding)), expected)[inner].max() <= tolerance
    if samples.itemsize > 1:
        swapped = padded(samples.byteswap(), encoding, padding, is_bigendian=1)
        assert difference(see(swapped), expected)[inner].max() <= tolerance


@pytest.mark.parametrize("padding", [0, 18])
def test_nv24(see, padding):
    """OpenCV has no NV24, so the same planes go to it as NV12 with chroma of full size."""
    doubled = cv2.cvtColor(RGB.repeat(2, 0).repeat(2, 1), cv2.COLOR_RGB2YUV_I420)
    expected = cv2.cvtColor(doubled, cv2.COLOR_YUV2RGB_I420)[::2, ::2]
    chroma = np.dstack(doubled[HEIGHT * 2 :].reshape(2, HEIGHT, WIDTH)).reshape(HEIGHT, -1)
    message = padded(doubled[: HEIGHT * 2 : 2, ::2], "nv24", padding)
    del message.data[HEIGHT * message.step :]
    message.data.extend(np.pad(chroma, ((0, 0), (0, padding * 2))).tobytes())
    assert difference(see(message), expected).max() <= 2


@pytest.mark.parametrize(
    ("format", "extension", "samples"),
    [
        ("rgb8; png compressed bgr8", ".png", BGR),
        ("bgr16; png compressed bgr16", ".png", widened(BGR)),
        ("bgra8; png compressed bgr8", ".png", with_alpha(BGR, 0)),
        # A node that hands OpenCV its RGB as it is says so in the second half.
        ("rgb8; png compressed rgb8", ".png", RGB),
        ("bgr8; tiff compressed ", ".tiff", BGR),
        # image_transport does not reorder RGB for TIFF, as it does for JPEG and PNG.
        ("rgb8; tiff compressed ", ".tiff", RGB),
        ("tiff", ".tiff", BGR),
        ("jpeg", ".png", BGR),
        ("", ".png", BGR),
    ],
)
def test_lossless_files_under_any_format_string(see, format, extension, samples):
    assert difference(see(compressed(cv2.imencode(extension, samples)[1], format)), RGB).max() == 0


@pytest.mark.parametrize("format", ["rgb8; jpeg compressed bgr8", "bgr8; jpeg compressed bgr8", "jpg", "MJPG"])
def test_jpeg(see, format):
    file = cv2.imencode(".jpg", BGR)[1]
    # Decoders may differ by a few steps in how they round and upsample chroma.
    assert difference(see(compressed(file, format)), cv2.imdecode(file, cv2.IMREAD_COLOR)[..., ::-1]).max() <= 4
    assert colour_of(see(compressed(file_of(solid(RED), "JPEG"), format))) == RED


@pytest.mark.parametrize(
    "quirk",
    [
        pytest.param(lambda file: file + bytes(5000), id="padding after the end"),
        pytest.param(lambda file: file[:-2] + bytes(7) + file[-2:], id="padding before the end"),
        pytest.param(lambda file: file[: file.index(b"\xff\xc4")] + file[file.index(b"\xff\xda") :], id="no tables"),
        pytest.param(lambda file: file.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1), id="bytes between segments"),
    ],
)
def test_jpeg_as_webcams_send_it(see, quirk):
    file = cv2.imencode(".jpg", BGR)[1].tobytes()
    expected = cv2.imdecode(np.frombuffer(quirk(file), np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    assert difference(see(compressed(quirk(file), "jpeg")), expected).max() <= 4


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (compressed(cv2.imencode(".jpg", GREY)[1], "16UC1; jpeg compressed "), "squeezed into 8 bits"),
        (raw(METRES * 1000, "32FC1"), "its unit may be wrong"),
    ],
    ids=["an 8-bit JPEG", "millimetres as floats"],
)
def test_depth_that_shows_no_true_distances_is_in_doubt(see, message, words):
    see(message)
    assert words in see.words


def test_a_compressed_mosaic_is_demosaiced(see):
    file = cv2.imencode(".png", mosaic("grbg"))[1]
    expected = see(raw(mosaic("grbg"), "bayer_grbg8"))
    assert difference(see(compressed(file, "bayer_grbg8; png compressed ")), expected).max() == 0


@pytest.mark.parametrize("bits", [8, 16])
def test_a_mosaic_that_image_transport_made_grey_stays_grey(see, bits):
    file = cv2.imencode(".jpg", cv2.cvtColor(mosaic("rggb"), cv2.COLOR_BayerRGGB2GRAY))[1]
    picture = see(compressed(file, f"bayer_rggb{bits}; jpeg compressed mono8"))
    assert difference(picture, cv2.imdecode(file, cv2.IMREAD_COLOR)).max() <= 1


@pytest.mark.parametrize("target", ["", "bayer_rggb8"], ids=["ROS 1", "jpeg_compress_bayer"])
def test_a_mosaic_that_image_transport_left_in_a_jpeg_is_demosaiced(see, target):
    file = cv2.imencode(".jpg", mosaic("rggb"), [cv2.IMWRITE_JPEG_QUALITY, 100])[1]
    expected = see(raw(mosaic("rggb"), "bayer_rggb8"))
    assert difference(see(compressed(file, f"bayer_rggb8; jpeg compressed {target}")), expected).max() <= 2


def rvl(values):
    """Wilson's codec, as compressed_depth_image_transport writes it."""
    nibbles, previous, flat, at = [], 0, [int(value) for value in values.ravel()], 0

    def write(number):
        while number > 7:
            nibbles.append(number & 7 | 8)
            number >>= 3
        nibbles.append(number)

    while at < len(flat):
        for is_reading in (False, True):
            end = next((i for i in range(at, len(flat)) if bool(flat[i]) != is_reading), len(flat))
            write(end - at)
            for value in flat[at:end] if is_reading else ():
                write((value - previous) * 2 if value >= previous else (previous - value) * 2 - 1)
                previous = value
            at = end
    digits = "".join(f"{nibble:x}" for nibble in nibbles)
    words = [int(digits[i : i + 8].ljust(8, "0"), 16) for i in range(0, len(digits), 8)]
    return struct.pack(f"<II{len(words)}I", values.shape[1], values.shape[0], *words)


def depth_forms():
    metres, millimetres = METRES.copy(), np.round(METRES * 1000).astype(np.uint16)
    metres[:8], metres[4:6], metres[6:8], millimetres[:8] = np.nan, np.inf, -np.inf, 0
    a, b = 10100.0, -1009.0
    inverse = np.where(np.isfinite(metres), np.round(a / METRES + b), 0).astype(np.uint16)
    header = struct.pack("<iff", 0, a, b)
    yield "16UC1", raw(millimetres, "16UC1")
    yield "32FC1", raw(metres, "32FC1")
    yield "32FC1 big-endian", padded(metres.byteswap(), "32FC1", 8, is_bigendian=1)
    yield "png", compressed(cv2.imencode(".png", millimetres)[1], "16UC1; png compressed ")
    yield "tiff", compressed(cv2.imencode(".tiff", metres)[1], "32FC1; tiff compressed ")
    for encoding, values in (("16UC1", millimetres), ("32FC1", inverse)):
        for suffix in ("", " png", " rvl"):
            payload = rvl(values) if suffix == " rvl" else cv2.imencode(".png", values)[1].tobytes()
            yield encoding + suffix, compressed(header + payload, f"{encoding}; compressedDepth{suffix}")


@pytest.mark.parametrize("message", [pytest.param(message, id=name) for name, message in depth_forms()])
def test_depth_becomes_colour_with_its_scale_and_its_holes(see, message):
    picture = see(message).astype(int)
    assert "red is 1.02 m or nearer" in see.words
    assert "blue 3.0" in see.words
    assert picture[:8].max() == 0
    # Only floats can say "too close".
    assert ("too close" in see.words) == (
        "32FC1" in getattr(message, "encoding", "") or "tiff" in getattr(message, "format", "")
    )
    assert picture[8:].sum(2).min() > 150
    assert [picture[50, x].argmax() for x in (0, WIDTH // 2, WIDTH - 1)] == [0, 1, 2]


@pytest.mark.parametrize("encoding", ["yuv422", "yuyv", "rgb8", "mjpeg"])
def test_a_padded_jpeg_in_a_raw_image_is_decoded(see, encoding):
    file = cv2.imencode(".jpg", BGR)[1]
    message = raw(np.pad(file.ravel(), (0, WIDTH * HEIGHT * 2 - file.size)).reshape(HEIGHT, -1), encoding, width=WIDTH)
    assert difference(see(message), cv2.imdecode(file, cv2.IMREAD_COLOR)[..., ::-1]).max() <= 4


def test_a_person_on_a_thermal_camera_stands_out(see):
    picture = see(raw(np.where(abs(_x - 200) < 10, 30715, 29315).astype(np.uint16), "mono16")).astype(int)
    assert picture[50, 200, 0] - picture[50, 10, 0] > 200
