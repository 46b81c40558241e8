"""The command on a recording, with no node."""

import array
import importlib
import os
import shutil
import sqlite3

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import Quaternion
from map_msgs.msg import OccupancyGridUpdate
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import BatteryState
from std_msgs.msg import String
from support import ROOT, sample
from support.bag import START_S, Recording
from support.judge import is_check
from support.model import Reply
from support.pictures import (
    BLUE,
    GREEN,
    RED,
    camera_info,
    colour_of,
    compressed,
    difference,
    file_of,
    noise,
    pixels_of,
    raw,
    solid,
)
from support.robot import transform
from support.video import read_video

FRONT = "/front/image_raw"
OPTICAL = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)


def colours(seconds):
    """Red, with a green second at 10 s, and blue from 20 s on."""
    return raw(solid(GREEN if 10 <= seconds < 11 else RED if seconds < 20 else BLUE))


def stamped(message, seconds):
    header = message.transforms[0].header if hasattr(message, "transforms") else message.header
    header.stamp.sec, header.stamp.nanosec = START_S + int(seconds), round(seconds % 1 * 1e9)
    return message


@pytest.fixture(scope="module")
def drive():
    """Half a minute at a metre a second, towards a wall at 40 m."""
    recording = Recording().stream(FRONT, lambda seconds: stamped(colours(seconds), seconds), 30)
    recording.stream("/tf", lambda seconds: stamped(transform("map", "base_link", x=seconds), seconds), 30, hz=20)
    depth = "/front/aligned_depth_to_color/image_raw"
    # The sky is at the sensor's far limit. Without it, a wall that has no noise could be that limit.
    is_sky = np.mgrid[:48, :64][0] < 8
    recording.stream(depth, lambda s: stamped(raw(np.float32(np.where(is_sky, 100, 40 - s)), "32FC1"), s), 30)
    recording.stream("/battery", lambda seconds: BatteryState(voltage=30.0 - seconds), 20, hz=1)
    # These are recorded once, and late.
    recording.add("/tf_static", 3, transform("base_link", "camera_optical", rotation=OPTICAL), latched=True)
    recording.add("/front/camera_info", 4, camera_info(64, 48, 50, 50, 31.5, 23.5))
    recording.add("/mission", 5, String(data="patrol"), latched=True)
    return recording


@pytest.fixture(scope="module")
def bag(drive, tmp_path_factory):
    return drive.folder(tmp_path_factory.mktemp("bags") / "last night #1?")


def split(recording, path):
    path.mkdir()
    for number, (start, end) in enumerate([(0, 10.45), (10.45, 12), (12, 99)]):
        part = Recording()
        part.messages = [one for one in recording.messages if start <= one[0] / 1e9 - START_S < end]
        part.types, part.latched = dict(list(recording.types.items())[:: 1 if number else -1]), recording.latched
        part.mcap(path / f"run_{number * 5}.mcap")
    return path


def as_humble(recording, path):
    (file,) = recording.folder(path, "sqlite3").glob("*.db3")
    with sqlite3.connect(file) as database:
        database.executescript("DROP TABLE message_definitions; PRAGMA journal_mode = WAL")
    database.close()
    return path


FORMS = {
    "mcap": lambda recording, path: recording.folder(path),
    "mcap file": lambda recording, path: recording.mcap(path),
    "zstd chunks": lambda recording, path: recording.mcap(path, "zstd"),
    "lz4 chunks": lambda recording, path: recording.mcap(path, "lz4"),
    "no chunks": lambda recording, path: recording.mcap(path, use_chunking=False),
    "split": split,
    "sqlite": lambda recording, path: recording.folder(path, "sqlite3"),
    "humble": as_humble,
    "zstd file": lambda recording, path: recording.folder(path, "sqlite3", "file"),
    "zstd messages": lambda recording, path: recording.folder(path, "sqlite3", "message"),
}


def files_in(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_moment_and_is_left_as_it_was(command, model, drive, tmp_path, form):
    (tmp_path / "bags").mkdir()
    bag = FORMS[form](drive, tmp_path / "bags" / "run")
    before = files_in(tmp_path / "bags")
    result = command.call(bag, "read_topic", ["--at", 10.5], topic="battery")
    assert (result["message"]["voltage"], result["age_s"], model.requests[-1].colours) == (20, 0.5, [GREEN])
    (seen,) = command.ending["evidence"]
    assert (seen["time"], seen["offset_s"], seen["age_s"]) == ("2027-01-15T08:00:10.5Z", 10.5, 0)
    assert (seen["pose"]["x"], seen["facing"]) == (10.5, "forward")
    assert "taken 2027-01-15 08:00:10 (10.5 s into the recording)" in seen["caption"]
    assert not [warning for warning in command.ending["warnings"] if "bag" in warning or "cut" in warning]
    assert files_in(tmp_path / "bags") == before
    assert not (command.home / "ros").exists()


def test_a_moment_can_be_given_in_any_form(command, model, bag):
    for at, colour in [("0", RED), ("8:00:10", GREEN), ("2027-01-15T09:00:10.2+01:00", GREEN), ("29.95", BLUE)]:
        assert command.ask(bag, "--at", at)["type"] == "answer"
        assert model.requests[-1].colours == [colour], at
    assert command.ask(bag / "metadata.yaml")["evidence"][0]["offset_s"] == 29.9
    assert "which runs for 29.95 s, from 2027-01-15 08:00:00" in command.run(bag, "ask", "?", "--at", 45).stderr
    assert "is not a time" in command.run(bag, "ask", "?", "--at", "noon").stderr


def test_what_is_latched_holds_at_any_time_and_what_is_old_does_not(command, bag):
    for at in (0, 29):
        assert command.call(bag, "read_topic", ["--at", at], topic="/mission")["message"] == {"data": "patrol"}
        assert command.ending["evidence"][0]["facing"] == "forward"
        assert command.call(bag, "get_pose", ["--at", at])["position_m"]["x"] == at
    assert "its last message is 10 s old" in command.call(bag, "read_topic", ["--at", 29], topic="/battery")


def test_a_latched_message_is_no_younger_for_being_written_again(command, tmp_path):
    recording = Recording().stream(FRONT, lambda _: raw(solid(RED)), 5)
    recording.add("/battery", 4, stamped(BatteryState(voltage=24.0), -600), latched=True)
    assert command.call(recording.mcap(tmp_path / "split.mcap"), "read_topic", topic="/battery")["age_s"] == "unknown"


def test_the_whole_bag_is_the_past_and_can_be_measured_in(command, model, bag):
    result = command.call(bag, "look_back", ["-p", "history.seconds:=5"], seconds=3600, frames=3)
    assert set(model.requests[-1].colours[1:]) >= {RED, GREEN}
    assert [[round(age) for age in interval] for interval in result["unchanged_s_ago"]] == [[30, 20], [19, 10], [10, 0]]

    look_back = ("look_back", {"seconds": 25, "until": 15, "frames": 1})
    model.script(Reply(calls=[look_back]), Reply(calls=[("measure_distance", {"x": 500, "y": 500})]), Reply("Done."))
    visit = command.ask(bag)["evidence"][1]
    assert model.requests[-1].colours[1] == GREEN and visit["pose"]["x"] == visit["offset_s"]
    assert f'"depth_m":{40 - visit["offset_s"]}' in model.requests[-1].text
    assert '"point_map_m":{"x":40.0,' in model.requests[-1].text


def test_a_camera_that_had_stopped_or_frozen_is_stale_and_a_dark_or_slow_one_is_not(command, tmp_path):
    def sensor(seconds):
        return raw(solid((100, 100, 100), 128) + noise(128, seed=round(min(seconds, 12) * 10)) // 32)

    recording = Recording().stream("/frozen/image_raw", sensor, 30).stream("/dead/image_raw", colours, 15)
    recording.stream("/dark/image_raw", lambda _: raw(solid((5, 5, 5))), 30).stream("/slow/image_raw", colours, 30, 0.2)
    recording.stream("/late/image_raw", colours, 30, start=29.5)
    ending = command.ask(recording.mcap(tmp_path / "run.mcap"), "--at", 29)
    assert [seen["camera"] for seen in ending["evidence"]] == ["/dark/image_raw", "/slow/image_raw"]
    for words in (
        "/dead/image_raw is stale: no frame for 14 s",
        "has repeated one frame for 17 s",
        "has sent no frame",
    ):
        assert words in ending["text"]


def test_the_rules_of_a_parameter_file_apply_and_a_lookouts_own_pictures_are_no_camera(command, model, tmp_path):
    recording = Recording().stream("/r7/front/image_raw", colours, 5).stream("/r7/cabin/image_raw", colours, 5)
    recording.stream("/r7/tf", lambda seconds: stamped(transform("map", "base_link", x=2), seconds), 5)
    recording.add("/r7/lookout/evidence", 4.9, compressed(file_of(solid(BLUE)), "png"))
    recording.add("/r7/lookout/events", 4.9, String(data="{}"))
    bag = recording.mcap(tmp_path / "run.mcap")
    file = tmp_path / "params.yaml"
    file.write_text("\ufeff/**:\r\n  ros__parameters:\r\n    access:\r\n      forbidden: ['*cabin*']\r\n")
    files = ["--params-file", ROOT / "config/lookout.yaml", "--params-file", file]
    assert command.call(bag, "list_topics", files).split() [::2] == ["/r7/front/image_raw", "/r7/tf"]  # fmt: skip
    assert [(seen["camera"], seen["pose"]["x"]) for seen in command.ending["evidence"]] == [("/r7/front/image_raw", 2)]
    assert len(command.lines(bag, "find")) == 2
    assert len(command.lines(bag, "find", *files)) == 1
    assert "did you mean access.forbidden" in command.run(bag, "ask", "?", "-p", "acess.forbidden:=[a]").stderr


def test_a_costmap_has_its_updates(command, tmp_path):
    grid = OccupancyGrid(data=array.array("b", [0] * 400))
    grid.header.frame_id, grid.info.width, grid.info.height, grid.info.resolution = "map", 20, 20, 0.5
    recording = Recording().stream("/tf", lambda s: stamped(transform("map", "base_link", x=2.25, y=5.25), s), 30)
    recording.add("/global_costmap/costmap", 0, grid, latched=True)
    for second in range(20):
        cell = array.array("b", [100 if second >= 10 else 0])
        recording.add(
            "/global_costmap/costmap_updates", second, OccupancyGridUpdate(x=10, y=10, width=1, height=1, data=cell)
        )
    bag = recording.mcap(tmp_path / "run.mcap")
    early, late = (command.call(bag, "get_map", ["--at", at]) for at in (9, 15))
    assert early["age_s"] == late["age_s"] == 0 and late["obstacle_straight_ahead_m"] == 3 != early.get(
        "obstacle_straight_ahead_m"
    )
    assert "its last message is 10 s old" in command.call(bag, "get_map", ["--at", 29])


def cut(path, share):
    os.truncate(path, int(path.stat().st_size * share))


@pytest.mark.parametrize("form", ["mcap", "zstd chunks", "no chunks", "sqlite", "zstd file"])
def test_a_bag_that_was_cut_short_gives_what_it_has_and_says_so(command, model, tmp_path, form):
    recording = Recording().stream(FRONT, lambda seconds: raw(noise(seed=round(seconds * 10))), 30)
    bag = FORMS[form](recording, tmp_path / "run")
    if bag.is_dir():
        (bag / "metadata.yaml").unlink()
    cut(next(bag.iterdir()) if bag.is_dir() else bag, 0.7)
    ending = command.ask(bag)
    offset = ending["evidence"][0]["offset_s"]
    assert 18 < offset < 22 and "was cut short" in ending["warnings"][0]
    assert difference(model.requests[-1].pictures[0], noise(seed=round(offset * 10))).max() == 0
    assert "was cut short" in command.run(bag, "watch", "a visitor", "--at", 1).stderr
    assert "was cut short" in command.run(bag, "doctor").stdout


@pytest.mark.parametrize("form", ["zstd chunks", "sqlite"])
def test_what_follows_a_damaged_stretch_is_still_watched(command, model, tmp_path, form):
    def frame(seconds):
        return raw(solid(GREEN) if 25 <= seconds < 27 else noise(seed=round(seconds * 10)))

    bag = FORMS[form](Recording().stream(FRONT, frame, 30), tmp_path / "run")
    path = next(bag.glob("*.db3")) if bag.is_dir() else bag
    data = bytearray(path.read_bytes())
    start, end = (int(len(data) * share) // 4096 * 4096 for share in (0.1, 0.3))
    data[start:end] = bytes(end - start)
    path.write_bytes(data)
    model.script(lambda request: Reply("Yes." if (request.pictures[0] == GREEN).all() else "No."))
    blind, held = command.lines(bag, "watch", "it is green")
    assert (blind["type"], held["type"]) == ("blind", "held")
    assert 2 < blind["from_offset_s"] < blind["to_offset_s"] < 12 and 25 <= held["from_offset_s"] <= 26
    assert "cannot be read" in command.run(bag, "watch", "it is green").stderr


def test_two_recordings_in_one_folder_are_not_mixed_in_silence(command, drive, tmp_path):
    for name in ("robot1", "robot2"):
        drive.mcap(tmp_path / f"{name}.mcap")
    assert "at the same time" in command.ask(tmp_path)["warnings"][0]


def test_a_lagging_cameras_frame_has_the_pose_of_its_stamp(command, tmp_path):
    recording = Recording().stream(FRONT, lambda seconds: stamped(colours(seconds), seconds - 4), 20, start=4)
    recording.stream("/tf", lambda seconds: stamped(transform("map", "base_link", x=seconds), seconds), 20, hz=20)
    assert command.ask(recording.mcap(tmp_path / "run.mcap"), "--at", 13)["evidence"][0]["pose"]["x"] == 9


@pytest.mark.parametrize(("hz", "delay_s"), [(1, 0), (20, 0.4)])
def test_tf_that_is_slow_or_was_recorded_late_gives_the_pose_of_the_frame(command, tmp_path, hz, delay_s):
    recording = Recording().stream(FRONT, lambda seconds: stamped(colours(seconds), seconds), 25, start=1)
    for stamp in np.arange(0, 25, 1 / hz):
        recording.add("/tf", stamp + delay_s, stamped(transform("odom", "base_link", x=stamp), stamp))
    bag = recording.mcap(tmp_path / "run.mcap")
    pictures = command.ask(bag, "--at", 13.4)["evidence"] + command.lines(bag, "find", "--from", 5)
    assert len(pictures) == 4
    for picture in pictures:
        assert picture["pose"]["x"] == pytest.approx(picture["stamp_ns"] / 1e9 - START_S, abs=0.125)
    near = command.lines(bag, "find", "--near", "10,0", "--radius", 0.3)
    assert [round(picture["stamp_ns"] / 1e9 - START_S) for picture in near] == [10]


def test_a_time_is_taken_only_if_its_meaning_is_plain(command, bag):
    for at in (13.5, START_S + 13.5, "16.45s ago"):
        assert command.ask(bag, "--at", at)["evidence"][0]["offset_s"] == 13.5
    for words in (["ask", "?", "--at", "13.5s"], ["find", "--from", "13.5s"]):
        result = command.run(bag, *words)
        assert result.returncode == 1 and "write 13.5 to count seconds from its start" in result.stderr
    assert [hit["offset_s"] for hit in command.lines(bag, "find", "--at", 12, "--from", "1.5s ago")] == [11]
    assert "later than the present" in command.run(bag, "find", "--from", 100).stderr
    assert "within 2 m of 100, 100" in command.run(bag, "find", "--near", "100,100").stderr


def test_a_saved_picture_replaces_no_other(command, bag, tmp_path):
    for at in (1, 10, 10):
        command.run(bag, "ask", "?", "--at", at, "--save", tmp_path / "seen")
    saved = {file.name: colour_of(pixels_of(file.read_bytes())) for file in (tmp_path / "seen").iterdir()}
    assert saved == {"img1.png": RED, "img1-2.png": GREEN}


def test_what_a_killed_recorder_left_in_its_log_is_read(command, drive, tmp_path):
    (file,) = as_humble(drive, tmp_path / "run").glob("*.db3")
    recorder = sqlite3.connect(file)
    recorder.execute("UPDATE messages SET timestamp = timestamp + 5e9 WHERE timestamp > ?", [(START_S + 25) * 10**9])
    recorder.commit()
    shutil.copytree(tmp_path / "run", tmp_path / "killed")
    recorder.close()
    before = files_in(tmp_path / "killed")
    ending = command.ask(tmp_path / "killed")
    assert ending["evidence"][0]["offset_s"] == 34.9 and "was cut short" in ending["warnings"][0]
    assert files_in(tmp_path / "killed") == before


def test_what_is_no_bag_is_refused_with_its_cause(command, tmp_path):
    (tmp_path / "old.bag").write_bytes(b"#ROSBAG V2.0\n")
    (tmp_path / "notes.mcap").write_text("Bay 47")
    (tmp_path / "none").mkdir()
    for name, cause in [
        ("old.bag", f"rosbags-convert --src '{tmp_path}/old.bag' --dst '{tmp_path}/old'"),
        ("notes.mcap", "neither MCAP nor SQLite"),
        ("none", "no .mcap or .db3"),
        ("absent", "No such file"),
    ]:
        result = command.run(tmp_path / name, "ask", "?")
        assert result.returncode == 1 and cause in result.stderr


def test_watch_lists_when_it_held_and_when_it_was_blind(command, model, tmp_path):
    recording = Recording().stream(FRONT, colours, 14).stream(FRONT, colours, 19, start=17)
    bag = recording.stream(FRONT, lambda _: raw(solid(GREEN)), 25, start=19).mcap(tmp_path / "run.mcap")
    model.script(lambda request: Reply("Yes, green." if GREEN in request.colours else "No."))
    periods = [(p["type"], p["from_offset_s"], p["to_offset_s"]) for p in command.lines(bag, "watch", "it is green")]
    assert periods == [("held", 10, 11), ("blind", 13.9, 17), ("held", 19, 24.9)]
    assert sum(map(is_check, model.requests)) == 5
    assert (
        command.run(bag, "watch", "green", "--at", 12).stdout
        == f"2027-01-15 08:00:10  held   10.0 to 11.0 s  {FRONT}: Yes, green.\n"
    )
    for reply in (Reply("bad key", status=401), Reply("I cannot tell.")):
        model.script(reply)
        assert command.run(bag, "watch", "green").returncode == 1


def test_chat_follows_up_on_one_moment(command, model, bag):
    assert command.run(bag, "chat", "--at", 10, input="First?\nSecond?\n").stdout.count("All clear.") == 2
    assert "First?" in model.requests[-1].text and model.requests[-1].colours == [GREEN]


def test_without_a_model_find_searches_by_time_and_place(command, model, bag, tmp_path):
    (found,) = command.lines(bag, "find", "--near", "10,0", "--radius", 0.5, "--save", tmp_path / "found")
    assert (found["offset_s"], found["camera"], found["pose"]["x"]) == (10, FRONT, 10)
    assert (tmp_path / "found" / f"{found['id']}.png").exists()
    again = command.run(bag, "find", "--from", 10.5, "--to", "08:00:25")
    assert [line.split()[3] for line in again.stdout.splitlines()] == ["20.0", "11.0"] and "looking" not in again.stderr
    assert [found["offset_s"] for found in command.lines(bag, "find", "--at", 5)] == [0]
    assert "searches by time and place" in command.run(bag, "find", "a", "box", "-p", "memory.model:=?").stderr
    assert not model.requests


def test_any_moment_of_a_video_is_decoded_from_its_keyframe(command, model, tmp_path):
    packets, frames = read_video("office_walk", cv2.CAP_PROP_FORMAT, -1), read_video("office_walk")
    recording = Recording().stream("/cam/h264", lambda s: compressed(packets[round(s * 5)], "h264"), 40, hz=5)
    bag = recording.mcap(tmp_path / "run.mcap")
    for at in (0, 13.4, 39.8):
        command.ask(bag, "--at", at)
        assert difference(model.requests[-1].pictures[0], frames[round(at * 5)][..., ::-1]).mean() < 2
    command.call(bag, "look_back", seconds=40)
    for seen, picture in zip(command.ending["evidence"], model.requests[-1].pictures, strict=True):
        assert difference(picture, frames[round(seen["offset_s"] * 5)][..., ::-1]).mean() < 2


def test_each_common_type_reads_the_same_without_its_definition(command, model, tmp_path):
    def filled(message):
        for number, field in enumerate(message.get_fields_and_field_types(), 1):
            value = getattr(message, field)
            if hasattr(value, "get_fields_and_field_types"):
                filled(value)
            elif type(value) in (int, float, str):
                setattr(message, field, type(value)(number))
        return message

    recording = Recording()
    for line in (ROOT / "src/bag/common_types.txt").read_text().splitlines():
        package, name = line.split(":")[0].split("/")
        recording.add(f"/{package}/{name}", 0, filled(getattr(importlib.import_module(f"{package}.msg"), name)()))
    results = []
    for bag in (recording.folder(tmp_path / "new", "sqlite3"), as_humble(recording, tmp_path / "old")):
        calls = [("read_topic", {"topic": topic}) for topic in recording.types]
        model.script(*(Reply(calls=calls[start::4]) for start in range(4)), Reply("Done."))
        command.ask(bag, "--no-camera")
        results.append([m["content"] for m in model.requests[-1].body["messages"] if m["role"] == "tool"])
    assert len(results[0]) == len(recording.types) and not [text for text in results[0] if text.startswith("error")]
    # Jazzy added a field at the end of Range.
    assert [text.replace(',"variance":7.0', "") for text in results[0]] == results[1]


@pytest.mark.parametrize(
    ("name", "topic", "words"),
    [
        ("cdr_test_mcap", "/array_topic", "float32_values"),
        ("message_compression", "/rosout", "'level': "),
        ("service_events_mcap", "/test_topic1", "string_value"),
        ("split_mcap", "/AAA", "'data': '"),
        ("talker_db3_no_definitions", "/topic", "Hello, world! 9"),
        ("talker_mcap", "/topic", "Hello, world! 9"),
        ("velodyne_packets_db3", "/velodyne_packets", "does not define the type velodyne_msgs/VelodyneScan"),
        ("zstd_file_mcap", "/rosout", "'level': "),
    ],
)
def test_recorded_bags_are_read(command, name, topic, words):
    before = files_in(bag := sample(f"bags/{name}"))
    assert words in str(command.call(bag, "read_topic", ["--no-camera"], topic=topic))
    assert command.ending["warnings"] == [] and files_in(bag) == before


def test_recorded_bags_that_cannot_be_used_say_why(command):
    assert "holds no message" in command.run(sample("bags/empty_db3"), "ask", "?").stderr
    assert "rosbags-convert" in command.run(sample("bags/ouster_ros1_profile.mcap"), "ask", "?").stderr


@pytest.mark.parametrize("section", ["/**", "/r7/lookout"])
def test_the_rules_of_a_robot_with_a_namespace_apply_without_its_name(command, tmp_path, section):
    recording = Recording().stream("/r7/front/image_raw", colours, 2).stream("/r7/cabin/image_raw", colours, 2)
    file = tmp_path / "params.yaml"
    file.write_text(f"{section}:\n  ros__parameters:\n    access.forbidden: ['cabin/*']\n")
    evidence = command.ask(recording.mcap(tmp_path / "run.mcap"), "--params-file", file)["evidence"]
    assert [seen["camera"] for seen in evidence] == ["/r7/front/image_raw"]


def test_a_still_stretch_is_found_by_its_time(command, tmp_path):
    bag = Recording().stream(FRONT, lambda _: raw(solid(GREEN)), 200, hz=2).mcap(tmp_path / "run.mcap")
    assert [found["offset_s"] for found in command.lines(bag, "find", "--from", 100, "--to", 160)] == [150, 120]
    assert "before that time is from 2027-01-15 08:01:30" in command.run(bag, "find", "--from", 95, "--to", 99).stderr
    # The bag ends before nine, and a model counts seconds from its start as the command does.
    assert len(command.lines(bag, "find", "--from", "08:02:40", "--to", "09:00")) == 1
    assert len(command.call(bag, "find", **{"from": 100, "to": 130})["results"]) == 1


def test_a_watch_follows_a_camera_from_one_of_its_topics_to_another(command, model, tmp_path):
    def colour(seconds):
        return solid(GREEN if 2 <= seconds < 15 else BLUE)

    recording = Recording().stream(f"{FRONT}/compressed", lambda s: compressed(file_of(colour(s)), "png"), 20)
    bag = recording.stream(FRONT, lambda seconds: raw(colour(seconds)), 20, start=8).mcap(tmp_path / "run.mcap")
    model.script(lambda request: Reply("Yes." if GREEN in request.colours else "No."))
    held = [period for period in command.lines(bag, "watch", "green") if period["type"] == "held"]
    assert [round(period["to_offset_s"]) for period in held] == [15]


def test_a_place_is_sought_in_the_map_and_not_in_the_odometry_before_it(command, tmp_path):
    recording = Recording().stream(FRONT, colours, 25)
    recording.stream("/tf", lambda seconds: stamped(transform("odom", "base_link"), seconds), 25)
    recording.stream("/tf", lambda seconds: stamped(transform("map", "odom", x=30), seconds), 25, start=15)
    result = command.run(recording.mcap(tmp_path / "run.mcap"), "find", "--near", "0,0")
    assert (result.returncode, result.stdout) == (1, "") and "have no pose in the map" in result.stderr


def test_topics_without_messages_are_left_out_of_a_sqlite_bag(command, tmp_path):
    recording = Recording().stream("/front/image_raw", lambda _: raw(solid(RED)), 2)
    recording.types |= {f"/unused_{number}/image_raw": "sensor_msgs/msg/Image" for number in range(40)}
    answer = command.ask(recording.folder(tmp_path / "run", "sqlite3"))
    assert ([seen["camera"] for seen in answer["evidence"]], answer["warnings"]) == (["/front/image_raw"], [])
