"""What a released version stored opens whole.

tests/released holds the data folder of a node of each release, as a kill left it. That of 0.2.0 was asked two
questions, the second while another program held its journal. It had a watch whose one alert had been marked as seen.
"""

import json
import os
import shutil
import sqlite3
import urllib.request
from contextlib import closing

import pytest
from support import ROOT, sample, wait_for
from support.node import free_port

RELEASED = ROOT / "tests/released/0.2.0"
TOKEN = "0123456789abcdef0123456789abcdef"


@pytest.fixture
def start_on(start, robot, tmp_path):
    def start_on(stored, parameters=(), home=tmp_path / "home", ready=True):
        folder = home / "lookout" / f"domain{os.environ['ROS_DOMAIN_ID']}" / robot.topic("lookout").lstrip("/")
        shutil.copytree(stored, folder, copy_function=shutil.copyfile)
        return start({"memory.max_mb": 10, **dict(parameters)}, home=home, ready=ready), folder

    return start_on


def remembered(node):
    found = node.ask(None, tool="find", arguments={"count": 20}, allow_doubt=True)
    assert len(found["evidence"]) == node.status["memory"]["keyframes"], found
    return found["evidence"]


def test_every_file_of_a_killed_node_is_taken_in(start_on):
    port = free_port()
    node, folder = start_on(RELEASED, {"web.port": port})

    wait_for(lambda: not (folder / "journal-backlog.sqlite").exists(), "the backlog to be taken in")
    log = node.command("log").stdout
    assert all(words in log for words in ["What do you see?", "A red box.", "And now?", "An orange box."]), log
    with closing(sqlite3.connect(folder / "journal.sqlite")) as journal:
        assert journal.execute("SELECT count(*) FROM artifacts").fetchone() == (4,)

    assert [picture["size"] for picture in remembered(node)] == [[64, 48]] * 3
    assert [(watch["id"], watch["condition"]) for watch in node.status["watches"]] == [("box", "a box is in view")]

    request = urllib.request.Request(f"http://127.0.0.1:{port}/api/state", headers={"Authorization": f"Bearer {TOKEN}"})
    # The restart raises one `blind`. The trigger from before it has been read.
    wait_for(lambda: node.alerts, "the alert about the restart")
    (group,) = json.load(urllib.request.urlopen(request))["alerts"]
    assert group["unread"] == 1


def test_the_memory_and_the_watches_of_a_patrol_open_whole(start_on):
    node, _ = start_on(sample("stored/0.2.0"))
    assert sorted(picture["pose"]["x"] for picture in remembered(node)) == [0, 3, 6, 8.854]
    assert [watch["id"] for watch in node.status["watches"]] == ["night"]


def test_a_kill_during_the_migration_of_the_memory_loses_nothing(start_on, tmp_path):
    stored = shutil.copytree(RELEASED, tmp_path / "stored", copy_function=shutil.copyfile)
    # This makes the migration write more than SQLite caches, and then stall halfway.
    with closing(sqlite3.connect(stored / "memory.sqlite")) as memory:
        memory.executescript("""
            CREATE TABLE filler (data);
            CREATE VIEW endless AS WITH RECURSIVE ones AS (SELECT 1 UNION ALL SELECT 1 FROM ones) SELECT * FROM ones;
            CREATE TRIGGER stall AFTER UPDATE ON keyframes BEGIN
                INSERT INTO filler VALUES (zeroblob(8000000));
                SELECT count(*) FROM endless;
            END;
        """)
    node, folder = start_on(stored, ready=False)
    wait_for(lambda: sum(file.stat().st_size for file in folder.glob("memory.sqlite*")) > 4e6, "the migration")
    node.process.kill()
    node.process.wait()

    with closing(sqlite3.connect(folder / "memory.sqlite")) as memory:
        assert memory.execute("PRAGMA user_version").fetchone() == (1,)
        memory.executescript("DROP TRIGGER stall; DROP VIEW endless; DROP TABLE filler")
    node, _ = start_on(folder, home=tmp_path / "again")
    assert [picture["size"] for picture in remembered(node)] == [[64, 48]] * 3


def test_a_picture_that_stood_in_for_earlier_ones_is_found_and_forgotten_by_their_times(start_on, tmp_path):
    stored = shutil.copytree(RELEASED, tmp_path / "stored", copy_function=shutil.copyfile)
    with closing(sqlite3.connect(stored / "memory.sqlite")) as memory, memory:
        memory.execute("UPDATE keyframes SET earlier_ns = json_array(1700000000000000000) WHERE id = 2")
    node, _ = start_on(stored)
    night = ["--from", "2023-11-14T22:00:00Z", "--to", "2023-11-14T23:00:00Z"]
    assert len(json.loads(node.command("find", *night, "--json").stdout)["looked_the_same_at"]) == 1
    assert "1 of the memory's pictures" in node.command("forget", *night).stdout
