"""Checks, private places, pausing and forgetting, through DDS, the command, the page, MCP and a bag."""

import csv
import json
import urllib.error
import urllib.request

import pytest
import yaml
from std_msgs.msg import String
from std_srvs.srv import Trigger
from support import wait_for
from support.bag import START_S, Recording
from support.model import Reply, never
from support.node import free_port
from support.pictures import BLUE, GREEN, RED, colour_of, pixels_of, raw, solid
from support.robot import transform
from support.site import SITE, Stand


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site.yaml").write_text(SITE)
    return str(tmp_path / "site.yaml")


@pytest.fixture
def stand(robot):
    return Stand(robot)


@pytest.fixture
def node(start, site, stand):
    return stand.wait_until_seen_by(start({"site.file": site, "web.port": free_port()}))


def trigger(robot, name):
    client = robot.node.create_client(Trigger, f"lookout/{name}")
    assert client.wait_for_service(30)
    response = client.call_async(Trigger.Request())
    wait_for(response.done, f"the response of {name}")
    return response.result().success, response.result().message


def test_a_check_succeeds_only_if_it_is_ok_and_the_model_never_sees_its_limits(node, robot, model, stand):
    results = robot.listen("lookout/results", String, lambda message: json.loads(message.data))
    for reply, status in [
        (Reply("3.1"), "ok"),
        (Reply("4.9"), "failed"),
        (Reply("I cannot tell; it is hidden."), "cannot_tell"),
        (Reply("about three or so, maybe four"), "cannot_tell"),
        (Reply("no such model", status=404), "cannot_tell"),
    ]:
        model.script(reply)
        success, message = trigger(robot, "checks/pressure")
        assert success == (status == "ok") and message.startswith(f"pressure {status}"), message
        assert (node.command("check", "pressure").returncode == 0) == success
    assert not any(limit in request.text for request in model.requests for limit in ("2.25", "4.75"))
    assert not {"look_back", "find", "watch", "read_journal"} & set(model.requests[0].tools)

    model.script(never())
    assert trigger(robot, "checks/label/start")[0]
    wait_for(lambda: "label say" in model.requests[-1].text, "the check to reach the model")
    node.cancel()
    wait_for(lambda: results[-1]["check"] == "label", "the result of the cancelled check")
    assert node.ask(None, check="pressure", timeout_s=0.5)["json"]["status"] == "cannot_tell"
    assert "the checks are pressure, label" in node.ask(None, check="presure")["message"]
    stand.move(node, 3)
    assert node.ask(None, check="pressure")["json"]["status"] == "not_visited"
    wait_for(lambda: results[-1]["status"] == "not_visited", "the result")
    assert {"check", "round", "status", "value", "text", "evidence"} <= results[-1].keys()


def test_a_report_keeps_a_models_words_as_text(node, model, tmp_path):
    hostile = '=HYPERLINK("http://x")<script>go()</script>'
    model.script(lambda request: Reply(json.dumps(hostile) if "label say" in request.text else "-3"))
    assert node.command("round", "start").returncode == 0
    wait_for(lambda: set(((node.status["round"] or {}).get("checks") or {}).values()) == {"ok", "failed"}, "the checks")
    ended = node.command("round", "end")
    assert ended.returncode == 1 and "1 failed, 1 ok" in ended.stdout
    assert "no round is open" in node.command("round", "end").stderr

    files = ["--html", tmp_path / "round.html", "--csv", tmp_path / "round.csv"]
    wait_for(lambda: "not ended" not in node.command("round", "report", *files).stdout, "the journal")
    assert [row["value"] for row in csv.DictReader((tmp_path / "round.csv").open())] == ["-3", f"'{hostile}"]
    assert "<script" not in (tmp_path / "round.html").read_text()


def test_place_prints_an_entry_that_can_be_pasted_and_saves_the_view(node, stand, tmp_path):
    stand.move(node, 3)
    printed = node.command("place", "valve 7", "--save", tmp_path)
    assert yaml.safe_load(f"places:\n{printed.stdout}")["places"] == {"valve 7": {"x": 3, "y": 0, "yaw_deg": 0}}
    assert colour_of(pixels_of((tmp_path / "valve 7.png").read_bytes())) == RED


def test_in_a_private_place_no_door_gives_a_picture(node, stand, model):
    stand.move(node, 9)
    stand.camera.show(stand.seeing(GREEN))
    stand.camera.wait_for_frames(30)
    assert node.ask()["code"] == "private" and "private place lab" in node.command("ask", "What is there?").stderr
    address, token = node.link.split("/?token=")
    headers = {"Authorization": f"Bearer {token}"}
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(
            urllib.request.Request(f"{address}/api/camera?topic={stand.camera.topic}&side=200", headers=headers)
        )
    calls = [
        {
            "id": 0,
            "method": "initialize",
            "params": {
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "clientInfo": {"name": "a", "version": "1"},
            },
        },
        {"method": "notifications/initialized"},
        {"id": 1, "method": "tools/call", "params": {"name": "get_image", "arguments": {}}},
    ]
    assistant = node.start_command("mcp", stdin=-1)
    assistant.stdin.write("".join(json.dumps({"jsonrpc": "2.0", **call}) + "\n" for call in calls))
    assistant.stdin.flush()
    result = next(reply for reply in map(json.loads, assistant.stdout) if reply.get("id") == 1)["result"]
    assistant.communicate(timeout=30)
    assert result["isError"] and "private place lab" in result["content"][0]["text"]

    stand.camera.show(stand.seeing(BLUE))
    stand.camera.wait_for_frames(2)
    stand.move(node, 1)
    node.call("look_back")
    assert BLUE in model.requests[-1].colours and all(GREEN not in request.colours for request in model.requests)


def test_pause_and_forget_work_on_the_robot_and_with_the_link_but_not_over_dds(node, model):
    model.script(Reply("a secret of the hall"))
    node.ask()
    node.door = "dds"
    for words in (["pause"], ["forget", "--place", "hall"]):
        assert "not taken over ROS" in node.command(*words).stderr
    node.door = "link"
    assert node.command("pause").returncode == 0 and node.ask()["code"] == "private"
    node.door = "dds"
    assert node.command("resume").returncode == 1 and node.ask()["code"] == "private"
    node.door = "socket"
    assert node.command("resume").returncode == 0 and node.ask(cameras=[])["type"] == "answer"

    assert node.command("forget").returncode == 2
    assert "a secret" in node.command("log").stdout
    assert node.command("forget", "--from", "1h").returncode == 0
    assert not any(b"a secret" in file.read_bytes() for file in node.journal_files())


def test_a_bag_gives_no_frame_from_a_private_place(command, model, site, tmp_path):
    def is_inside(seconds):
        return 8 <= 2 + seconds / 2 <= 12

    def pose(seconds):
        message = transform("map", "base_link", x=2 + seconds / 2, second=START_S + int(seconds))
        message.transforms[0].header.stamp.nanosec = round(seconds % 1 * 1e9)
        return message

    recording = Recording().stream("/tf", pose, 30)
    recording.stream("/front/image_raw", lambda s: raw(solid(GREEN if is_inside(s) else (RED, BLUE)[int(s) % 2])), 30)
    bag = recording.mcap(tmp_path / "drive.mcap")
    command.parameters["site.file"] = site
    assert command.ask(bag, "--at", "15")["code"] == "private"
    command.call(bag, "look_back", seconds=29)
    command.call(bag, "find", count=8)
    model.script(Reply("No."))
    periods = command.lines(bag, "watch", "something is green")
    assert any("private place lab" in period["text"] for period in periods)
    colours = [colour for request in model.requests for colour in request.colours]
    assert colours.count(RED) > 5 and GREEN not in colours
