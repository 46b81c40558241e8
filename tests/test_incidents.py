"""Looking into an incident afterwards: reports of a bag, an assistant on a bag, a video, a photo, and the usage."""

import json
import subprocess
import sys

import cv2
import pytest
from mcp import Client, StdioServerParameters
from support import ROOT, wait_for
from support.bag import Recording
from support.model import Reply
from support.pictures import BLUE, GREEN, RED, file_of, raw, solid


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def bag(tmp_path):
    colours = [RED, GREEN, BLUE]
    return (
        Recording().stream("/cam/image_raw", lambda s: raw(solid(colours[int(s / 4)])), 12).mcap(tmp_path / "run.mcap")
    )


def sees_green(request):
    return Reply("Yes, it is green." if GREEN in request.colours else "No.")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            ["ask", "Is it green?", "--at", "5"],
            ["Is it green?", "Yes, it is green.", "scripted, for questions: 1 calls"],
        ),
        (["find", "--from", "3"], ["Pictures from that time"]),
        (["watch", "it is green"], ["triggered", "cleared", "scripted, for watches"]),
    ],
)
def test_work_on_a_bag_ends_in_one_file(command, model, bag, tmp_path, words, expected):
    model.script(sees_green)
    result = command.run(bag, *words, "--html", tmp_path / "incident.html")
    assert result.returncode == 0, result.stderr
    html = (tmp_path / "incident.html").read_text()
    assert all(text in html for text in ["run.mcap", "data:image/jpeg", *expected]) and "no longer kept" not in html
    assert "is the bag itself" in command.run(bag, *words, "--html", bag).stderr


@pytest.mark.anyio
async def test_an_assistant_is_told_the_bags_times_and_moves_its_moment(command, bag):
    program, *words = command.words(bag, "mcp")
    async with Client(StdioServerParameters(command=program, args=words, env=command.env)) as client:
        (tool,) = [tool for tool in (await client.list_tools()).tools if tool.name == "set_moment"]
        assert "from 2027-01-15 08:00:00 (0 s) to 2027-01-15 08:00:11 (11.9 s)" in tool.description
        captions = []
        for at in ("5", "08:00:01"):
            assert not (await client.call_tool("set_moment", {"at": at})).is_error
            captions.append((await client.call_tool("get_image", {})).content[0].text)
        assert "img1" in captions[0] and "5.0 s into" in captions[0]
        assert "img2" in captions[1] and "1.0 s into" in captions[1]
        assert "is not in the bag" in (await client.call_tool("set_moment", {"at": "99"})).content[0].text


def test_a_video_is_refused_with_the_command_that_converts_it(command, model, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "clip.mp4"), cv2.VideoWriter_fourcc(*"mp4v"), 10, (64, 48))
    for number in range(30):
        video.write(solid(RED if number < 15 else BLUE)[..., ::-1].copy())
    video.release()
    assert "python examples/video_to_bag.py" in command.run(tmp_path / "clip.mp4", "ask", "What?").stderr
    subprocess.run(
        [sys.executable, ROOT / "examples/video_to_bag.py", tmp_path / "clip.mp4", tmp_path / "clip"], check=True
    )
    for at, channel in (("1", 0), ("2", 2)):
        command.ask(tmp_path / "clip", "--at", at)
        assert model.requests[-1].pictures[0][0, 0].argmax() == channel


def test_a_photo_is_answered_with_no_node_and_no_bag(command, model, tmp_path):
    (tmp_path / "photo.png").write_bytes(file_of(solid(GREEN)))
    model.script(sees_green)
    assert command.run(None, "ask", "Green?", "--image", tmp_path / "photo.png").stdout.strip() == "Yes, it is green."


def test_the_log_totals_usage_by_model_and_by_use_and_finds_alerts_by_camera(start, camera, model):
    model.script(Reply("Yes."))
    node = start({"watch.model": "small"})
    assert node.ask()["model"] == "scripted"
    node.ask(None, watch="it is red")
    assert wait_for(lambda: node.alerts, "an alert")[0]["model"] == "small"
    wait_for(lambda: "triggered" in node.command("log", "--text", "front").stdout, "the alert to be found")
    costs = [json.loads(line) for line in node.command("log", "--usage", "--json").stdout.splitlines()]
    assert [(cost["model"], cost["use"]) for cost in costs] == [("scripted", "questions"), ("small", "watches")]
    assert all(cost["input_tokens"] == 100 * cost["calls"] > 0 for cost in costs)


def test_a_report_keeps_each_conversation_together_and_leaves_out_searches(node, tmp_path):
    for question, conversation in [("Anna 1", "a"), ("Ben 1", "b"), ("Anna 2", "a")]:
        node.ask(question, conversation=conversation)
    node.ask(None, id="search-1", tool="find")
    wait_for(lambda: "search-1" in node.command("log").stdout, "the journal")
    node.command("log", "--html", tmp_path / "log.html")
    html = (tmp_path / "log.html").read_text()
    assert html.index("One conversation, of 2") < html.index("Anna 1") < html.index("Anna 2") < html.index("Ben 1")
    assert html.count("<article") == 3
