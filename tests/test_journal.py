"""The journal, read as users read it: with `lookout log`."""

import contextlib
import json
import os
import sqlite3
import subprocess
import threading
from pathlib import Path

import pytest
from diagnostic_msgs.msg import DiagnosticArray
from support import BUILD, wait_for
from support.model import Reply, calling, never
from support.node import free_port, stop
from support.pictures import noise, raw
from support.robot import Robot


def log(node, *words):
    return [json.loads(line) for line in node.command("log", "--json", *words).stdout.splitlines()]


def recorded(node, id):
    def ended():
        return [r for r in log(node, id) if r["events"] and r["events"][-1]["type"] in ("answer", "error")]

    return wait_for(ended, f"{id} in the journal")[0]


def journal_fault(node):
    arrays = node.robot.listen("/diagnostics", DiagnosticArray)

    def faults():
        return [
            s.message for a in arrays for s in a.status if s.name == f"{node.name[1:]}: journal" and s.level != b"\0"
        ]

    return wait_for(faults, "the journal's diagnostic")[0]


def test_everything_is_recorded_and_survives_a_kill(node, start, model, tmp_path):
    model.script(calling(("zoom", {"left": 0, "top": 0, "right": 500, "bottom": 500})), Reply("Red'); DROP TABLE--"))
    answer = node.ask("What's there?")
    record = recorded(node, answer["id"])
    assert record["text"] == "What's there?"
    assert record["events"] == [event for event in node.events_of(answer["id"]) if event["type"] != "delta"]
    assert [path.stat().st_mode & 0o077 for path in (node.journal_files()[0], node.home / "lookout")] == [0, 0]

    files = model.requests[-1].files
    model.script(never())
    unanswered = node.send("And now?")
    wait_for(lambda: log(node, unanswered), "the open query")
    node.process.kill()
    node.process.wait()

    lines = node.command("log").stdout.splitlines()
    assert lines[0].endswith("What's there?  →  Red'); DROP TABLE--")
    assert lines[1].endswith("(not ended)")
    assert "200 tokens in, 14 out" in node.command("log", answer["id"]).stdout
    for id, expected in ((answer["id"], files), ("call_1_0", files[1:])):
        node.command("log", id, "--save", tmp_path / id)
        assert [file.read_bytes() for file in sorted((tmp_path / id).iterdir())] == expected

    again = start(home=node.home, ready=False)
    wait_for(lambda: "ready for questions" in again.console, "the restart")
    assert len(log(again)) == 2


def test_a_kill_in_the_middle_of_writing_leaves_a_sound_file(robot, start):
    robot.publish("cam/image_raw", raw(noise(400, 300)))
    node = start({"journal.max_mb": 5})
    ids = []

    def is_writing():
        if len(ids) - node.ended() < 20:
            ids.append(node.send("Again?", conversation="one"))
        return node.ended() > 30 and len(node.journal_files()) == 2

    wait_for(is_writing, "a transaction to be open")
    node.process.kill()
    node.process.wait()
    assert log(node)
    with contextlib.closing(sqlite3.connect(min(node.journal_files()))) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_alerts_and_the_cost_of_checks_are_recorded(start, camera, model, tmp_path):
    model.script(Reply("Yes."))
    node = start({"watch.frames_per_call": 1})
    node.ask(None, watch="it is red", id="red")
    records = wait_for(lambda: len(found := log(node, "red")) == 3 and found, "the alert")
    assert [record["kind"] for record in records] == ["query", "check", "alert"]
    assert records[1]["events"][0]["usage"] == {"input_tokens": 100, "output_tokens": 7}
    node.command("log", "red", "--save", tmp_path / "saved")
    assert [file.read_bytes() for file in (tmp_path / "saved").iterdir()] == model.requests[0].files


def test_the_oldest_records_make_room_and_a_lower_limit_shrinks_the_file(robot, start):
    robot.publish("cam/image_raw", raw(noise(200, 150)))
    node = start({"journal.max_mb": 2})
    ids = [node.ask()["id"] for _ in range(50)]
    recorded(node, ids[-1])
    stop(node.process)
    kept = [record["id"] for record in log(node, "-n", "100")]
    assert 10 < len(kept) < 25
    assert kept == ids[-len(kept) :]
    assert sum(file.stat().st_size for file in node.journal_files()) <= 2_000_000

    again = start({"journal.max_mb": 0.5}, home=node.home, ready=False)
    wait_for(lambda: min(again.journal_files()).stat().st_size <= 500_000, "the file to shrink")
    assert log(again)[-1]["id"] == ids[-1]


def test_a_limit_of_zero_stores_nothing(start, camera):
    node = start({"journal.max_mb": 0})
    node.ask()
    assert node.journal_files() == []
    assert "there is no journal" in node.command("log").stderr


@pytest.mark.parametrize(("options", "cause"), [("size=300k", "disk is full"), ("ro", "Read-only")])
def test_a_bad_disk_costs_a_warning_and_no_answer(robot, start, options, cause):
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    robot.publish("cam/image_raw", raw(noise(200, 150)))
    mount = f'mkdir lookout && mount -t tmpfs -o {options} none lookout && exec "$0" "$@"'
    node = start(command=["unshare", "-rm", "sh", "-c", mount, BUILD / "lookout_node"])
    assert [node.ask()["text"] for _ in range(8)] == ["All clear."] * 8
    assert cause in journal_fault(node)
    assert "cannot write the journal" in node.console


def test_a_node_that_starts_on_a_full_disk_recovers_once_there_is_room(robot, start):
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    camera = robot.publish("cam/image_raw", raw(noise()))
    fill = 'mkdir lookout && mount -t tmpfs -o size=8m none lookout && fallocate -l 8m lookout/full && exec "$0" "$@"'
    command = ["unshare", "-rm", "sh", "-c", fill, BUILD / "lookout_node"]
    node = start({"memory.max_mb": 2, "web.port": free_port()}, command=command)
    assert "cannot use the memory" in node.status["memory"]["fault"]

    disk = Path(f"/proc/{node.process.pid}/cwd/lookout")
    (disk / "full").unlink()
    wait_for(lambda: node.status["memory"]["fault"] is None, "the memory")
    camera.show(raw(noise(seed=1)))
    wait_for(lambda: node.status["memory"]["keyframes"], "a keyframe")
    wait_for(lambda: list(disk.rglob("link.json")), "the page's link")


def test_a_journal_of_a_later_version_is_left_untouched(node, start):
    recorded(node, node.ask()["id"])
    stop(node.process)
    (file,) = node.journal_files()
    with contextlib.closing(sqlite3.connect(file)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
        database.execute("PRAGMA user_version = 99")
    before = file.read_bytes()
    again = start(home=node.home, ready=False)
    assert "version 99" in journal_fault(again)
    assert "version 99" in again.command("log").stderr
    assert file.read_bytes() == before


def test_two_nodes_with_one_home_do_not_collide(node, start):
    neighbour = Robot()
    try:
        other = start(robot=neighbour, home=node.home)
        for each in (node, other):
            record = recorded(each, each.ask(cameras=[])["id"])
            assert log(each) == [record]
    finally:
        neighbour.close()


def test_nothing_is_lost_to_a_reader(node, robot):
    recorded(node, node.ask()["id"])
    with contextlib.closing(sqlite3.connect(min(node.journal_files()), isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM records").fetchall()
        ids = []
        for _ in range(12):
            ids.append(node.ask()["id"])
            node.wait_for_seconds(1)
    recorded(node, ids[-1])
    assert [record["id"] for record in log(node)][1:] == ids


@pytest.mark.parametrize("kept", [0.5, 0])
def test_a_journal_that_is_truncated_under_the_node_begins_anew(node, model, kept):
    recorded(node, node.ask()["id"])
    model.script(Reply("Late.", hold=(release := threading.Event())))
    id = node.send("Asked before the damage?")
    wait_for(lambda: node.command("log", id, "--save", node.home / "saved").stderr, "its picture")
    (file,) = node.journal_files()
    os.truncate(file, int(file.stat().st_size * kept))
    damaged = file.read_bytes()
    release.set()
    assert recorded(node, id)["text"] == "Asked before the damage?"
    assert [aside.read_bytes() for aside in file.parent.glob("*damaged*")] == ([damaged] if kept else [])
