"""Finding by description, with the real SigLIP."""

import json
import math
import os
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from sensor_msgs.msg import Image
from support import sample, wait_for
from support.bag import Recording
from support.model import Reply, calling
from support.pictures import BLUE, RED, difference, raw, solid
from support.video import read_video
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from sim.world import Pose

pytestmark = pytest.mark.heavy
REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"


@pytest.fixture
def siglip():
    if not os.environ.get("LOOKOUT_SIGLIP"):
        pytest.skip("needs the model that scripts/test installs")
    return Path(os.environ["LOOKOUT_SIGLIP"])


class Hub(BaseHTTPRequestHandler):
    """Serves one revision of the model as Hugging Face does. `server.spoil` may change a file on its way."""

    def do_GET(self):
        folder, name = self.path.rsplit("/", 1)
        if folder != f"/google/siglip-base-patch16-224/resolve/{REVISION}":
            return self.send_error(404)
        start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        self.server.asked.append((name, start))
        data = (self.server.folder / name).read_bytes()[start:]
        self.send_response(206)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(self.server.spoil(name, data))


@pytest.fixture
def hub(siglip, command):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.folder, server.asked, server.spoil = siglip, [], lambda name, data: data
    threading.Thread(target=server.serve_forever, daemon=True).start()
    command.env["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
    yield server
    server.shutdown()


def test_the_model_is_downloaded_once_and_the_index_is_kept(command, hub, tmp_path):
    bag = (
        Recording()
        .stream("/cam/image_raw", lambda s: raw(solid(RED if s < 2 else BLUE)), 4)
        .mcap(tmp_path / "run.mcap")
    )
    command.call(bag, "find", text="blue")
    assert hub.asked == [], "a question must not start a download"

    hub.spoil = lambda name, data: data.replace(b"siglip", b"SIGLIP")
    assert "config.json: it does not match its checksum" in command.run(bag, "find", "blue").stderr
    hub.spoil = lambda name, data: data[:1000] if name == "tokenizer.json" else data
    assert "cannot download its tokenizer.json" in command.run(bag, "find", "blue").stderr
    hub.spoil = lambda name, data: data
    first, second = (command.run(bag, "find", f"the colour {colour}") for colour in ("blue", "red"))
    assert ("tokenizer.json", 1000) in hub.asked
    assert "model.safetensors (813 MB)" in first.stderr and "indexing 2 keyframes" in first.stderr
    assert "downloading" not in second.stderr and "indexing" not in second.stderr
    assert (first.stdout.split()[3], second.stdout.split()[3]) == ("2.0", "0.0")


# For how many of a video's queries plain SigLIP has a right frame among the first four, as scripts/bench-find measures.
PLAIN_SIGLIP = {"office_walk": 9, "bottles_moved": 5, "cars_overhead": 5, "people_one_by_one": 7}


@pytest.mark.parametrize("name", PLAIN_SIGLIP)
def test_in_a_real_video_as_much_is_found_as_by_plain_siglip(command, siglip, tmp_path, name):
    frames, labels = read_video(name), json.loads(sample(f"video/{name}.json").read_text())
    recording = Recording().stream("/cam/image_raw", lambda s: raw(frames[round(s * 5)], "bgr8"), len(frames) / 5, hz=5)
    bag = recording.mcap(tmp_path / "video.mcap")
    ranks, latest = {}, 0
    for query in labels["queries"]:
        words = ["find", query["text"], "-p", f"memory.model:={siglip}"]
        best, newest = (
            [one["offset_s"] for one in command.lines(bag, *words, "--order", order)] for order in ("best", "latest")
        )
        is_right = [any(start <= seconds < end for start, end in query["visible"]) for seconds in best]
        ranks[query["text"]] = is_right.index(True) + 1 if any(is_right) else None
        latest += any(query["visible"][-1][0] <= seconds < query["visible"][-1][1] for seconds in newest)
    print(f"RESULT {name}: {ranks}; with order latest, the last sighting is shown for {latest} of {len(ranks)}")
    assert sum(rank is not None for rank in ranks.values()) >= PLAIN_SIGLIP[name]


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
        views = [(seen["camera"], seen["pose"], seen["facing"]) for seen in ask()["evidence"]]
        return views, model.requests[-1].pictures

    seconds = time.time() - since
    live_views, (live_now, live_visit) = pictures(lambda: node.ask("Did anyone come by?"))
    bag = recording.mcap(tmp_path / "run.mcap")
    # The recording may have stopped between its last frame and that frame's TF.
    views, (now, visit) = pictures(lambda: command.ask(bag, "--at", "400ms ago"))
    assert views == live_views and np.array_equal(now, live_now)
    # A node keeps its past frames as JPEG, and a bag has the originals.
    assert difference(visit, live_visit).mean() < difference(visit, now).mean() / 4
