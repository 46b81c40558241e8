"""Bags that are damaged or oddly timed. What can be read is used, and the rest never passes for "nothing was seen"."""

import json
import os
import sqlite3
import struct

import numpy as np
import pytest
import zstandard
from mcap.reader import make_reader
from mcap.writer import IndexType
from std_msgs.msg import String
from support.bag import START_S, Recording
from support.model import Reply, calling
from support.pictures import BLUE, GREEN, RED, compressed, difference, file_of, noise, raw, solid
from support.robot import transform

FRONT = "/front/image_raw"
NO_INDEX = {"index_types": IndexType.NONE, "repeat_channels": False, "repeat_schemas": False}
FORMS = {
    "plain": lambda recording, path: recording.mcap(path),
    "no checksums": lambda recording, path: recording.mcap(path, enable_crcs=False),
    "no index": lambda recording, path: recording.mcap(path, **NO_INDEX),
    "no index, no checksums": lambda recording, path: recording.mcap(path, enable_crcs=False, **NO_INDEX),
    "no index, zstd": lambda recording, path: recording.mcap(path, "zstd", **NO_INDEX),
    "no index, lz4": lambda recording, path: recording.mcap(path, "lz4", **NO_INDEX),
    "no chunks": lambda recording, path: recording.mcap(path, use_chunking=False),
    "sqlite": lambda recording, path: next(recording.folder(path, "sqlite3").glob("*.db3")),
}


def scene(seconds):
    """Grey with a little noise, which no two frames share. It is green from 25 to 27 s."""
    return solid(GREEN) if 25 <= seconds < 27 else solid((90, 90, 90)) + noise(seed=round(seconds * 10)) // 16


@pytest.fixture(scope="module")
def visit():
    return Recording().stream(FRONT, lambda seconds: raw(scene(seconds)), 30)


@pytest.fixture
def watch(command, model):
    """Watches for green, and returns the periods."""

    def watch(bag):
        model.script(lambda request: Reply("Yes." if GREEN in request.colours else "No."))
        result = command.run(bag, "watch", "it is green", "--json")
        assert result.returncode == 0, result.stderr
        periods = map(json.loads, result.stdout.splitlines())
        return sorted((period["type"], period["from_offset_s"], period["to_offset_s"]) for period in periods)

    return watch


def overwrite(path, position, data):
    with path.open("r+b") as file:
        file.seek(position)
        file.write(data)


def share_of(path, share):
    return int(path.stat().st_size * share) // 4096 * 4096


def chunks_of(path):
    with path.open("rb") as file:
        return make_reader(file).get_summary().chunk_indexes


@pytest.mark.parametrize("damage", [bytes(65536), np.random.default_rng(0).bytes(65536)], ids=["zeros", "garbage"])
@pytest.mark.parametrize("form", FORMS)
def test_a_hole_is_blind_and_what_follows_it_is_read(watch, model, visit, tmp_path, form, damage):
    bag = FORMS[form](visit, tmp_path / "run")
    overwrite(bag, share_of(bag, 0.2), damage)
    *blind, held = watch(bag)
    assert held == ("held", 25, 27)
    assert blind and all(kind == "blind" and 3 < start <= end < 10 for kind, start, end in blind)


@pytest.mark.parametrize("form", ["no index", "no index, zstd"])
def test_damage_to_the_first_chunk_does_not_cost_the_list_of_topics(watch, tmp_path, form):
    recording = Recording().stream(FRONT, lambda seconds: raw(scene(seconds).repeat(3, 0).repeat(3, 1)), 30)
    bag = recording.mcap(tmp_path / "run", "zstd" if "zstd" in form else "none", 1_000_000, **NO_INDEX)
    overwrite(bag, 50_000, bytes(4096))
    blind, held = watch(bag)
    assert (blind, held[0]) == (("blind", 0, 0), "held")


def test_a_damaged_length_loses_only_its_chunk(watch, visit, tmp_path):
    position = chunks_of(visit.mcap(tmp_path / "indexed"))[3].chunk_start_offset
    bag = visit.mcap(tmp_path / "run")
    overwrite(bag, position + 1, struct.pack("<Q", 10**9))
    blind, held = watch(bag)
    assert blind[0] == "blind" and blind[2] - blind[1] < 1.5 and held == ("held", 25, 27)


@pytest.mark.parametrize("part", ["message index", "summary"])
def test_a_damaged_index_loses_nothing(watch, visit, tmp_path, part):
    bag = visit.mcap(tmp_path / "run")
    chunks, data = chunks_of(bag), bag.read_bytes()
    if part == "summary":
        # Nine zeros parse as an empty record, so without nine of its records the summary merely seems shorter.
        first = data.rindex(struct.pack("<QQ", chunks[-9].message_start_time, chunks[-9].message_end_time)) - 9
        (length,) = struct.unpack_from("<Q", data, first + 1)
        overwrite(bag, first, bytes((9 + length) * 9))
    else:
        for chunk in chunks[-9:]:
            (position,) = chunk.message_index_offsets.values()
            overwrite(bag, position + 15, bytes(chunk.message_index_length - 15))
    assert watch(bag) == [("held", 25, 27)]


def test_pixels_that_fail_their_checksum_are_not_shown(command, visit, tmp_path):
    bag = visit.mcap(tmp_path / "run")
    overwrite(bag, bag.read_bytes().index(scene(10).tobytes()) + 512, bytes(4096))
    ending = command.ask(bag, "--at", 10)
    assert all(seen["offset_s"] < 10 for seen in ending["evidence"]) and "checksum" in ending["warnings"][0]


@pytest.mark.parametrize("form", ["plain", "no index, zstd", "no chunks", "sqlite"])
def test_an_end_that_a_power_loss_left_as_zeros_is_blind(command, model, watch, visit, tmp_path, form):
    bag = FORMS[form](visit, tmp_path / "run")
    overwrite(bag, share_of(bag, 0.6), bytes(bag.stat().st_size - share_of(bag, 0.6)))
    ((kind, _, end),) = watch(bag)
    assert kind == "blind" and 16 < end < 19
    offset = command.ask(bag)["evidence"][0]["offset_s"]
    assert difference(model.requests[-1].pictures[0], scene(offset)).max() == 0


@pytest.mark.parametrize("size", [(8, 8), (32, 32), (160, 120)], ids=str)
def test_a_db3_that_has_lost_the_inner_pages_of_its_table_gives_what_it_has(command, model, tmp_path, size):
    """SQLite writes them once the root page is full, which is near the end here."""
    count = {8: 10_000, 32: 620, 160: 620}[size[0]]
    recording = Recording().stream(FRONT, lambda s: raw(noise(*size, seed=round(s * count / 60))), 60, count / 60)
    bag = FORMS["sqlite"](recording, tmp_path / "run")
    os.truncate(bag, int(bag.stat().st_size * 0.6))
    ending = command.ask(bag)
    offset = ending["evidence"][0]["offset_s"]
    assert 33 < offset < 38 and "was cut short" in ending["warnings"][-1]
    assert difference(model.requests[-1].pictures[0], noise(*size, seed=round(offset * count / 60))).max() == 0


def test_a_damaged_index_of_a_db3_loses_nothing(watch, visit, tmp_path):
    bag = FORMS["sqlite"](visit, tmp_path / "run")
    database = sqlite3.connect(bag)
    (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'timestamp_idx'").fetchone()
    database.close()
    overwrite(bag, (page - 1) * 4096, bytes(4096))
    assert watch(bag) == [("held", 25, 27)]


def test_a_missing_last_part_is_blind(watch, tmp_path):
    bag = Recording().stream(FRONT, lambda seconds: raw(scene(seconds)), 10).folder(tmp_path / "run")
    metadata = bag / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("- run.mcap", "- run.mcap\n  - run_1.mcap"))
    assert watch(bag) == [("blind", 9.9, 9.9)]


def test_a_search_over_a_damaged_stretch_says_so_each_time_and_gives_a_program_no_answer(
    command, model, visit, tmp_path
):
    bag = visit.mcap(tmp_path / "run", "zstd")
    overwrite(bag, chunks_of(bag)[5].chunk_start_offset + 1000, bytes(4096))
    for _ in ("indexed", "from the cache"):
        assert "cannot be read" in command.run(bag, "find", "-n", 1).stderr
    schema = ["--schema", '{"type": "boolean"}']
    for call, code in [
        (("look_back", {"seconds": 30}), "unreliable_evidence"),
        (("find", {"count": 1}), "unreliable_evidence"),
        (("look_back", {"seconds": 10}), None),
    ]:
        model.script(calling(call), Reply("false"))
        assert command.ask(bag, *schema).get("code") == code


def test_what_unpacks_past_the_limit_is_refused(command, tmp_path):
    recording = Recording().stream(FRONT, lambda _: raw(solid(RED)), 1)
    recording.stream("/rear/image_raw", lambda _: raw(solid(RED)), 1, hz=1)
    time, topic, _ = recording.messages.pop()
    recording.messages.append((time, topic, zstandard.compress(bytes(1 << 20)) * 3000))
    ending = command.ask(recording.mcap(tmp_path / "message"))
    assert "the limit of 256 MiB" in ending["warnings"][-1]

    bag = recording.mcap(tmp_path / "chunk", "zstd")
    overwrite(bag, chunks_of(bag)[0].chunk_start_offset + 25, struct.pack("<Q", 3 << 30))
    assert "3072 MiB when decoded, past the limit of 256 MiB" in str(command.ask(bag)["warnings"])


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("stray_s", [-START_S, 20 - START_S, -86_400], ids=["zero", "1970", "yesterday"])
def test_stray_times_do_not_stretch_the_bag(command, model, watch, tmp_path, storage, stray_s):
    recording = Recording().stream(FRONT, lambda seconds: raw(scene(seconds)), 30)
    recording.add("/tf_static", stray_s, transform("map", "base_link", x=7), latched=True)
    recording.add("/mission", stray_s, String(data="patrol"), latched=True)
    recording.add("/battery", stray_s, String(data="full"))
    recording.add("/log", 10**9, String(data="from the future"))
    bag = recording.folder(tmp_path / "run", storage)
    assert command.call(bag, "read_topic", ["--at", 26], topic="/mission")["message"] == {"data": "patrol"}
    (seen,) = command.ending["evidence"]
    assert (seen["offset_s"], seen["pose"]["x"], model.requests[-1].colours) == (26, 7, [GREEN])
    assert "its last message is" in command.call(bag, "read_topic", ["--at", 1], topic="/battery")
    assert watch(bag) == [("held", 25, 27)]


def test_simulated_time_begins_at_zero_only_if_the_recording_does(command, tmp_path):
    for first_s in (0, 50):
        recording = Recording().stream(FRONT, lambda _: raw(solid(RED)), 10)
        recording.add("/tf_static", -first_s, transform("map", "base_link"), latched=True)
        recording.messages = [(time - (START_S - first_s) * 10**9, *rest) for time, *rest in recording.messages]
        (seen,) = command.ask(recording.mcap(tmp_path / f"{first_s}.mcap"), "--at", 5)["evidence"]
        assert (seen["offset_s"], seen["time"]) == (5, f"1970-01-01T00:00:{first_s + 5:02}Z")


def test_frames_from_before_the_clock_was_set_are_not_dropped_in_silence(watch, tmp_path):
    recording = Recording().stream(FRONT, lambda seconds: raw(scene(seconds)), 5)
    recording.add(FRONT, -START_S, raw(solid(GREEN)))
    assert watch(recording.mcap(tmp_path / "run")) == [("blind", 0, 0)]


@pytest.mark.parametrize("node", ["/lookout", "/r7/inspector"])
def test_a_lookouts_pictures_are_no_camera_without_its_other_topics(command, tmp_path, node):
    recording = Recording().stream(FRONT, lambda _: raw(solid(RED)), 5)
    recording.add(f"{node}/evidence", 4.9, compressed(file_of(solid(BLUE)), "png"))
    recording.add(f"{node}/response", 4.9, String(data="The aisle is clear."))
    assert node not in command.call(recording.mcap(tmp_path / "run"), "list_topics")
    assert [seen["camera"] for seen in command.ending["evidence"]] == [FRONT]


def test_the_default_moment_is_the_last_frame_if_the_bag_goes_on(command, watch, tmp_path):
    recording = Recording().stream(FRONT, lambda _: raw(solid(RED)), 10)
    recording.add("/log", 13, String(data="shutting down"))
    bag = recording.mcap(tmp_path / "run")
    (seen,) = command.ask(bag)["evidence"]
    assert (seen["offset_s"], seen["age_s"]) == (9.9, 0)
    assert "the last frame, at 9.9 s of 13 s, counts as now; --at" in command.run(bag, "ask", "?").stderr
    assert command.ask(bag, "--at", 13)["code"] == "no_evidence"
    assert watch(bag) == [("blind", 9.9, 13)]

    bag = recording.stream("/rear/image_raw", lambda _: raw(solid(BLUE)), 5).mcap(tmp_path / "two")
    result = command.run(bag, "ask", "?")
    assert "/rear/image_raw is stale" in result.stdout and "--at names an earlier moment" in result.stderr
