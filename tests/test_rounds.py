"""Three laps past six checks in the simulated plant, live and from their bag."""

import array
import csv
import io
import json
import time
from functools import partial

import PIL.Image
import pytest
from nav_msgs.msg import OccupancyGrid
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Float64, String
from support import ROOT, wait_for
from support.bag import Recording
from support.inspector import Inspector
from support.node import stop
from tf2_msgs.msg import TFMessage

from sim.patrol import Patrol
from sim.plant import DIALS, LAPS, STOPS

pytestmark = pytest.mark.heavy

SITE = ROOT / "sim/site.yaml"
DIAL_CHECKS = {"boiler-pressure": "boiler", "pump-pressure": "pump", "oil-temperature": "gearbox"}
ALL_OK = dict.fromkeys([*DIAL_CHECKS, "boiler-lamp", "belt-guard", "extinguishers"], "ok")
EXPECTED = [
    ALL_OK,
    ALL_OK | {"boiler-lamp": "failed", "oil-temperature": "failed"},
    ALL_OK
    | {
        "boiler-pressure": "cannot_tell",
        "pump-pressure": "failed",
        "belt-guard": "failed",
        "extinguishers": "not_visited",
    },
]


@pytest.fixture
def simulator_options():
    return ["--plant", "--width", "1024"]


def record(robot):
    """Records the robot's topics from now on, with the camera as JPEG."""
    recording, started = Recording(), time.monotonic()

    def as_jpeg(image):
        file = io.BytesIO()
        PIL.Image.frombytes("RGB", (image.width, image.height), image.data).save(file, "JPEG", quality=92)
        return CompressedImage(header=image.header, format="jpeg", data=array.array("B", file.getvalue()))

    def keep(topic, kind, name, convert=lambda message: message, latched=False):
        robot.listen(
            topic, kind, lambda m: recording.add(name, time.monotonic() - started, convert(m), latched), latched
        )

    keep("camera/color/image_raw", Image, "/camera/color/image_raw/compressed", as_jpeg)
    keep("/clock", Clock, "/clock")
    keep("tf", TFMessage, "/tf")
    keep("tf_static", TFMessage, "/tf_static", latched=True)
    keep("map", OccupancyGrid, "/map", latched=True)
    return recording


def assert_right(rounds):
    assert [round["checks"] for round in rounds] == EXPECTED
    for round, lap in zip(rounds, LAPS, strict=True):
        for result in round["results"]:
            if (dial := DIAL_CHECKS.get(result["check"])) and result["value"] is not None:
                error = abs(result["value"] - lap.readings[dial]) / DIALS[dial].top
                print(f"{result['check']}: {result['value']}, which is off by {error:.2%} of its scale")
                assert error < 0.02


def test_a_patrol_gives_the_right_status_for_each_check_and_so_does_its_bag(
    simulator, start, robot, model, command, tmp_path
):
    def start_node():
        node = start({"use_sim_time": True, "site.file": str(SITE)}, home=tmp_path / "home")
        wait_for(lambda: any(camera["stale"] is None for camera in node.status["cameras"]), "the camera")
        return node

    def has_results(since, place, count):
        return sum(result["place"] == place for result in results[since:]) >= count

    model.script(Inspector())
    results = robot.listen("lookout/results", String, lambda message: json.loads(message.data))
    pressures = robot.listen("lookout/checks/pump_pressure/value", Float64, lambda message: message.data)
    patrol = Patrol(robot.node, lambda condition: wait_for(condition, "the patrol", 60))
    node, recording, endings = start_node(), record(robot), []
    for number, lap in enumerate(LAPS):
        patrol.begin_lap(number)
        assert patrol.trigger("lookout/round/start").success
        for name, pose in STOPS.items():
            if name == lap.skipped:
                continue
            if (number, name) == (1, "gearbox"):
                # Between two places, as a new node would check the place that the robot stands at again.
                patrol.drive_to(pose._replace(x=0))
                stop(node.process)
                node.events, node = [], start_node()
            since, count = len(results), 2 if name in ("boiler", "pump") else 1
            patrol.drive_to(pose)
            wait_for(partial(has_results, since, name, count), f"the results at {name}")
        endings.append(patrol.trigger("lookout/round/end"))
    wait_for(lambda: results[-1]["status"] == "not_visited", "the missed check")

    assert [ending.success for ending in endings] == [True, False, False]
    assert pressures == pytest.approx([lap.readings["pump"] for lap in LAPS], abs=0.12)
    assert not any(
        "minimum" in request.text or '"max' in json.dumps(request.body["messages"]) for request in model.requests
    )
    ids = list(dict.fromkeys(result["round"] for result in results))
    stop(node.process)
    assert_right([json.loads(node.command("round", "report", id, "--json").stdout) for id in ids])

    node.command("round", "report", "--html", tmp_path / "round.html", "--csv", tmp_path / "round.csv")
    rows = list(csv.DictReader((tmp_path / "round.csv").open()))
    assert [{row["check"]: row["status"] for row in rows if row["round"] == id} for id in ids] == EXPECTED
    html = (tmp_path / "round.html").read_text()
    assert html.index("is above the maximum of 4") < html.index("oil-temperature")
    # Five pictures of this round, six of the last, and the map.
    assert (html.count("data:image/jpeg"), html.count("data:image/png"), html.count('class="trend"')) == (11, 1, 4)

    command.parameters["site.file"] = SITE
    bag = recording.mcap(tmp_path / "patrol.mcap")
    assert_right(command.lines(bag, "round", "report", "--lap-at", "boiler", "--html", tmp_path / "bag.html"))
    assert (tmp_path / "bag.html").read_text().count("data:image/") == 12
