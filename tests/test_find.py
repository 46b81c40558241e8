"""Finding by description, with the real SigLIP."""

import functools
import json
import math
import os
import subprocess
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from sensor_msgs.msg import Image
from support import sample, wait_for
from support.bag import Recording
from support.model import Reply, calling
from support.pictures import BLUE, RED, raw, solid
from support.video import read_video
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from sim.world import Pose

pytestmark = pytest.mark.heavy


@pytest.fixture
def siglip():
    if not os.environ.get("LOOKOUT_SIGLIP"):
        pytest.skip("needs the model that scripts/test installs")
    return Path(os.environ["LOOKOUT_SIGLIP"])


@pytest.fixture
def hub(siglip, tmp_path):
    """Serves the model as Hugging Face does."""
    folder = tmp_path / "hub/google/siglip-base-patch16-224/resolve"
    folder.mkdir(parents=True)
    (folder / "main").symlink_to(siglip)
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "hub")
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


def test_the_model_is_downloaded_once_and_the_index_is_kept(command, hub, tmp_path):
    bag = (
        Recording()
        .stream("/cam/image_raw", lambda s: raw(solid(RED if s < 2 else BLUE)), 4)
        .mcap(tmp_path / "run.mcap")
    )
    command.env["HF_ENDPOINT"] = f"{hub}/nowhere"
    assert "cannot download its config.json" in command.run(bag, "find", "blue").stderr
    command.env["HF_ENDPOINT"] = hub
    first, second = (command.run(bag, "find", f"the colour {colour}") for colour in ("blue", "red"))
    assert "model.safetensors (813 MB)" in first.stderr and "indexing 2 keyframes" in first.stderr
    assert "downloading" not in second.stderr and "indexing" not in second.stderr
    assert (first.stdout.split()[3], second.stdout.split()[3]) == ("2.0", "0.0")


def test_nine_of_ten_things_in_a_real_walk_are_among_the_first_four(command, siglip, tmp_path):
    frames, labels = read_video("office_walk"), json.loads(sample("video/office_walk.json").read_text())
    recording = Recording().stream("/cam/image_raw", lambda s: raw(frames[round(s * 5)], "bgr8"), len(frames) / 5, hz=5)
    bag = recording.mcap(tmp_path / "walk.mcap")
    ranks = {}
    for query in labels["queries"]:
        found = command.lines(bag, "find", query["text"], "-p", f"memory.model:={siglip}")
        is_right = [any(start <= one["offset_s"] < end for start, end in query["visible"]) for one in found]
        ranks[query["text"]] = is_right.index(True) + 1 if any(is_right) else None
    print(f"RESULT {ranks}")
    assert sum(rank is not None for rank in ranks.values()) >= 9


@pytest.mark.parametrize("simulator_options", [["--width", "960"]])
def test_after_a_patrol_and_a_kill_the_blue_box_is_placed(simulator, start, robot, siglip, tmp_path):
    parameters = {"memory.max_mb": 100, "memory.model": str(siglip), "memory.index_share": 0.5, "use_sim_time": True}
    node = start(parameters, home=tmp_path / "home")
    # The box is at (-3, 0), and in view only from the third stop.
    stops = [Pose(0, 0, 0), Pose(1, 0, 1.5), Pose(-1, 0.2, math.pi), Pose(1, 0.5, -1.5), Pose(-1.5, 0, 0.3)]
    for stop in stops:
        simulator("robot", stop)
        wait_for(lambda stop=stop: np.isclose(node.wait_for_result("get_pose")["position_m"]["x"], stop.x), "the robot")
        node.wait_for_seconds(2)
    node.process.kill()
    node.process.wait()

    node = start(parameters, home=tmp_path / "home")
    markers = robot.listen("lookout/markers", MarkerArray, latched=True)
    wait_for(
        lambda: node.status["memory"]["indexed"] == node.status["memory"]["keyframes"] >= len(stops), "the index", 180
    )
    # candle's own threads would not count towards the share of a core.
    threads = subprocess.getoutput(f"cat /proc/{node.process.pid}/task/*/comm")
    assert "lookout_node" in threads and "candle" not in threads
    best = json.loads(node.command("find", "a blue box", "-n", 1, "--json").stdout)
    print(f"RESULT {best['pose']}, {node.resources()}")
    assert math.dist((best["pose"]["x"], best["pose"]["y"]), stops[2][:2]) < 1
    assert wait_for(lambda: markers, "a marker")[-1].markers[0].pose.position.x == best["pose"]["x"]


@pytest.mark.parametrize("simulator_options", [["--width", "960"]])
def test_a_question_gives_the_same_pictures_live_and_from_a_bag(simulator, start, robot, model, command, tmp_path):
    recording, started = Recording(), time.time()

    def record(topic, kind, latched=False):
        def add(message):
            recording.add(robot.topic(topic), time.time() - started, message, latched)

        robot.listen(topic, kind, add, latched=latched)

    simulator("robot", Pose(0, 0))
    node = start({"use_sim_time": True})
    node.wait_for_result("get_pose", lambda pose: pose["position_m"]["x"] == 0)
    node.wait_for_seconds(2)
    since = time.time()
    record("camera/color/image_raw", Image)
    record("tf", TFMessage)
    record("tf_static", TFMessage, latched=True)
    for worker in (Pose(0, 3.2), Pose(2, 0.4), Pose(0, 3.2)):
        simulator("worker", worker)
        node.wait_for_seconds(3)

    def pictures(ask):
        model.script(calling(("look_back", {"seconds": seconds, "frames": 1})), Reply("Someone came by."))
        return [(seen["camera"], seen["digest"], seen["pose"], seen["facing"]) for seen in ask()["evidence"]]

    seconds = time.time() - since
    live = pictures(lambda: node.ask("Did anyone come by?"))
    bag = recording.mcap(tmp_path / "run.mcap")
    # The recording may have stopped between its last frame and that frame's TF.
    assert pictures(lambda: command.ask(bag, "--at", "400ms ago")) == live
    assert len({digest for _, digest, _, _ in live}) == 2
