"""What one moment of a large bag costs. It writes 11 GB."""

import os
import statistics
import subprocess
import time

import pytest
from mcap.writer import CompressionType, Writer
from rclpy.serialization import serialize_message
from support.bag import START_S, definition_of, type_of
from support.pictures import noise, raw, solid
from support.robot import transform

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(not os.environ.get("LOOKOUT_BENCHMARK"), reason="runs only with LOOKOUT_BENCHMARK=1"),
]


def write(path, gigabytes, size, compression):
    """A raw camera at 30 Hz and TF at 90 Hz, in chunks of rosbag2's default size. Returns the seconds."""
    frames = [raw(solid((90, 120, 60), *size) + noise(*size, seed) // 16) for seed in range(7)]
    data = [serialize_message(frame) for frame in frames]
    with path.open("wb") as file:
        writer = Writer(file, 768 * 1024, CompressionType[compression.upper()])
        writer.start("ros2")
        camera, tf = (
            writer.register_channel(topic, "cdr", writer.register_schema(name, "ros2msg", definition_of(name).encode()))
            for topic, name in [("/cam/image_raw", type_of(frames[0])), ("/tf", "tf2_msgs/msg/TFMessage")]
        )
        tick = 0
        while file.tell() < gigabytes * 1e9:
            now, link = START_S * 10**9 + tick * 10**9 // 90, transform("map", "base_link", x=tick / 90)
            link.transforms[0].header.stamp.sec, link.transforms[0].header.stamp.nanosec = divmod(now, 10**9)
            writer.add_message(tf, now, serialize_message(link), now)
            if tick % 3 == 0:
                writer.add_message(camera, now, data[tick // 3 % 7], now)
            tick += 1
        writer.finish()
        os.fsync(file.fileno())
    return tick / 90


def cost(command, bag, at):
    """The whole command's seconds, MiB of memory and MiB read from disk, with the bag out of the page cache."""
    with bag.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    words = ["/usr/bin/time", "-f", "%M %I", *command.words(bag, "ask", "What do you see?", "--at", at)]
    started = time.monotonic()
    result = subprocess.run(words, env=command.env, capture_output=True, text=True, check=True)
    assert result.stdout == "All clear.\n"
    kibibytes, blocks = map(int, result.stderr.split())
    return time.monotonic() - started, kibibytes / 1024, blocks / 2048


@pytest.mark.parametrize(("size", "compression"), [((1920, 1080), "none"), ((640, 480), "none"), ((640, 480), "zstd")])
def test_a_moment_costs_the_same_in_a_large_bag(command, tmp_path, size, compression):
    costs = []
    for gigabytes in (1, 10):
        bag = tmp_path / "large.mcap"
        seconds = write(bag, gigabytes, size, compression)
        runs = [cost(command, bag, seconds * share) for share in (0.5, 0.6, 0.7, 0.8, 0.9)]
        times, memory, read = zip(*runs, strict=True)
        bag.unlink()
        print(f"\nRESULT {size} {compression}, {gigabytes} GB: {statistics.median(times):.3f} s, {max(memory):.0f} MiB")
        print(f"RESULT   {statistics.median(read):.0f} MiB read")
        assert max(memory) < 200
        costs.append((max(memory), statistics.median(read)))
    # Ten times the bag may cost a larger index, and nothing that grows with its frames.
    (small_memory, small_read), (large_memory, large_read) = costs
    assert large_memory < small_memory * 1.25 and 0 < large_read < small_read * 2
