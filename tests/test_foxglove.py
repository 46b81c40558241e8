"""Recordings in Foxglove's own schemas, and types that only look like a camera's."""

import cv2
import foxglove
import pytest
from foxglove.messages import CompressedImage, RawImage, Timestamp
from mcap.writer import Writer
from support import sample
from support.bag import START_S
from support.pictures import BLUE, RED, solid


def as_raw(pixels, **header):
    height, width, _ = pixels.shape
    return RawImage(width=width, height=height, encoding="rgb8", step=width * 3, data=pixels.tobytes(), **header)


def as_png(pixels, **header):
    return CompressedImage(data=cv2.imencode(".png", pixels[..., ::-1])[1].tobytes(), format="png", **header)


@pytest.mark.parametrize("encode", [as_raw, as_png])
def test_protobuf_from_the_sdk(command, model, tmp_path, encode):
    context = foxglove.Context()
    with foxglove.open_mcap(tmp_path / "run.mcap", context=context):
        channel = foxglove.Channel(
            "/front", schema=type(encode(solid(RED))).get_schema(), message_encoding="protobuf", context=context
        )
        for second, colour in enumerate([RED, RED, BLUE, BLUE]):
            message = encode(solid(colour), frame_id="lens", timestamp=Timestamp(START_S + second, 5))
            channel.log(message.encode(), log_time=(START_S + second) * 10**9 + 10**6)
    (evidence,) = command.ask(tmp_path / "run.mcap", "--at", "1.5")["evidence"]
    assert (evidence["frame_id"], evidence["stamp_ns"]) == ("lens", (START_S + 1) * 10**9 + 5)
    assert model.requests[-1].colours == [RED]


def test_json_from_the_sdk(command):
    (evidence,) = command.ask(sample("bags/foxglove_json.mcap"))["evidence"]
    assert (evidence["camera"], evidence["frame_id"]) == ("/image/compressed", "camera")


@pytest.mark.parametrize(
    ("schema", "encoding", "words"),
    [
        ("theora_image_transport/msg/Packet", "cdr", "unsupported type: /cam (theora_image_transport/msg/Packet)"),
        ("acme.Image", "protobuf", "unsupported type: /cam (acme.Image)"),
        ("foxglove.RawImage", "flatbuffer", "encoded as flatbuffer"),
    ],
)
def test_a_camera_that_cannot_be_read_is_named(command, tmp_path, schema, encoding, words):
    with (tmp_path / "run.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start()
        channel = writer.register_channel("/cam", encoding, writer.register_schema(schema, encoding, b""))
        writer.add_message(channel, START_S * 10**9, b"\0\1\0\0", 0)
        writer.finish()
    result = command.run(tmp_path / "run.mcap", "ask", "What do you see?")
    assert result.returncode == 1 and words in result.stderr
