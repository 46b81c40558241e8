"""The tools over MCP, through the official Python client."""

import base64
import contextlib
import json
import os
import re
import subprocess
import sys
import threading

import anyio
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from sensor_msgs.msg import BatteryState
from std_msgs.msg import String
from support import BUILD, ROOT, wait_for
from support.bag import Recording
from support.model import Reply, never
from support.node import free_port, stop
from support.pictures import BLUE, GREEN, RED, colour_of, noise, pixels_of, raw, solid

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["legacy", "auto"])
def mode(request):
    """The protocol with sessions, and the newest that both ends know."""
    return request.param


@pytest.fixture
def port():
    return free_port()


def over_stdio(node, **options):
    return Client(
        StdioServerParameters(command=str(BUILD / "lookout"), args=["mcp", "--node", node.name], env=node.command_env),
        **options,
    )


@pytest.fixture(params=["stdio", "http"])
def connect(request, mode, port):
    @contextlib.asynccontextmanager
    async def over_http(node, **options):
        token = re.search(r"token=(\w+)", node.console)[1]
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(f"http://127.0.0.1:{port}/mcp", http_client=http), **options) as client,
        ):
            yield client

    return lambda node, **options: (over_stdio if request.param == "stdio" else over_http)(node, mode=mode, **options)


def pictures(result):
    return [pixels_of(base64.b64decode(block.data)) for block in result.content if block.type == "image"]


def text(result):
    return "\n".join(block.text for block in result.content if block.type == "text")


async def tools(client):
    return {tool.name: tool for tool in (await client.session.list_tools()).tools}


async def test_an_assistant_sees_without_our_model_within_the_rules(start, robot, model, connect, port, mode):
    scene = solid(RED)
    scene[:, 32:] = BLUE
    camera = robot.publish("front/image_raw", raw(scene))
    cabin = robot.publish("cabin/image_raw", raw(solid(GREEN)))
    units_of_model = "pixels" if mode == "auto" else "thousandths"
    node = start({"web.port": port, "access.forbidden": ["cabin"], "tools.coordinates": units_of_model})
    node.wait_for_camera(camera)
    async with connect(node) as client:
        listed = await tools(client)
        assert {name for name, tool in listed.items() if not tool.annotations.read_only_hint} == {
            "ask",
            "watch",
            "cancel_watch",
        }
        assert "units" in listed["zoom"].input_schema["required"]
        assert "LaserScan" in text(await client.call_tool("get_scan"))

        whole = await client.call_tool("get_image")
        caption, image = whole.content
        assert caption.text.startswith(f"img1: camera {camera.topic}, ") and image.mime_type == "image/png"
        assert (pictures(whole)[0] == scene).all()
        await client.call_tool("get_image")
        right_half = {"left": 32, "top": 0, "right": 64, "bottom": 48, "image": "img1"}
        assert "give `units`" in text(await client.call_tool("zoom", right_half))
        half = await client.call_tool("zoom", right_half | {"units": "pixels"})
        assert colour_of(pictures(half)[0]) == BLUE

        refused = await client.call_tool("get_image", {"camera": cabin.topic})
        assert refused.is_error and "there is no camera" in text(refused)
        assert "cabin" not in text(await client.call_tool("get_status")) + text(await client.call_tool("list_topics"))
        assert "unknown tool" in text(await client.call_tool("drive"))

        camera.freeze()
        node.wait_for_camera(camera, live=False)
        corner = {"bbox": [0, 0, 500, 500], "units": "thousandths", "image": "img1"}
        assert re.match("warning: .* is stale", text(await client.call_tool("zoom", corner)))
        assert model.requests == []

        camera.start()
        node.wait_for_camera(camera)
        answer = await client.call_tool("ask", {"question": "Clear?"})
        assert (answer.content[-1].text, len(pictures(answer)), len(model.requests)) == ("All clear.", 1, 1)
        model.script(Reply("I cannot tell."))
        excuse = await client.call_tool("ask", {"question": "Clear?", "schema": {"type": "boolean"}})
        assert excuse.is_error and "the model cannot tell" in excuse.content[-1].text
    wait_for(lambda: '"left":500' in node.command("log").stdout, "the journal")


async def test_the_list_follows_the_robot_and_a_call_can_be_cancelled(start, robot, model, connect, port, mode):
    node, changed = start({"web.port": port}), anyio.Event()

    async def note(message):
        if "list_changed" in str(message):
            changed.set()

    async with connect(node, message_handler=note) as client, contextlib.AsyncExitStack() as stack:
        assert "get_image" in await tools(client)
        changes = await stack.enter_async_context(client.listen(tools_list_changed=True)) if mode == "auto" else None
        robot.publish("battery", BatteryState(voltage=24.0))
        robot.publish("front/image_raw", raw(solid(RED)))
        with anyio.fail_after(30):
            await (anext(aiter(changes)) if changes else changed.wait())
            while "battery" not in text(await client.call_tool("list_topics")):
                await anyio.sleep(0.1)
        assert json.loads(text(await client.call_tool("read_topic", {"topic": "battery"})))["message"]["voltage"] == 24

        model.script(never())
        async with anyio.create_task_group() as calls:
            calls.start_soon(client.call_tool, "ask", {"question": "Clear?"})
            await anyio.to_thread.run_sync(wait_for, lambda: model.requests, "the question")
            calls.cancel_scope.cancel()
        await anyio.to_thread.run_sync(wait_for, lambda: model.requests[0].hung_up, "the cancellation")

        watch = text(await client.call_tool("watch", {"condition": "smoke"})).split()[1]
        assert not (await client.call_tool("cancel_watch", {"id": watch})).is_error
        assert "there is no watch" in text(await client.call_tool("cancel_watch", {"id": watch}))
        await anyio.to_thread.run_sync(wait_for, lambda: node.alerts and node.alerts[-1]["type"] == "ended", "its end")
        with anyio.fail_after(30):
            while "alert ended" not in text(await client.call_tool("read_journal", {"text": "smoke"})):
                await anyio.sleep(0.1)


async def test_cancelling_a_watch_fails_if_the_node_never_hears_of_it(start, camera, robot):
    cancels = robot.listen("lookout/cancel", String, lambda message: message.data)
    node = start({"watch.conditions": ["smoke"]}, args=["-r", "~/cancel:=elsewhere"])
    node.door = "dds"
    async with over_stdio(node) as client:
        assert not (await client.call_tool("get_image")).is_error
        result = await client.call_tool("cancel_watch", {"id": "watch-1"})
    assert (result.is_error, cancels) == (True, ["watch-1"])
    assert "may still be standing" in text(result)


async def test_the_port_needs_its_token(start, port):
    start({"web.port": port})
    async with httpx2.AsyncClient(trust_env=False) as http:
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert (await http.post(f"http://127.0.0.1:{port}/mcp", json={}, headers=headers)).status_code == 401


async def test_the_command_outlives_the_node(start, camera):
    node = start()
    async with over_stdio(node) as client:
        assert pictures(await client.call_tool("get_image"))
        stop(node.process)
        gone = await client.call_tool("get_image")
        assert gone.is_error and node.name in text(gone)
        start()
        with anyio.fail_after(60):
            while not pictures(await client.call_tool("get_image")):
                pass


async def test_a_bag_is_served_at_its_moment(command, model, tmp_path, mode):
    recording = Recording().stream("/cam/image_raw", lambda seconds: raw(solid(GREEN if 3 <= seconds < 4 else RED)), 20)
    program, *words = command.words(recording.mcap(tmp_path / "run.mcap"), "mcp", "--at", 10)
    async with Client(StdioServerParameters(command=program, args=words, env=command.env), mode=mode) as client:
        assert "watch" not in await tools(client)
        assert "(10.0 s into the recording)" in text(await client.call_tool("get_image"))
        visit = await client.call_tool("look_back", {"seconds": 10, "frames": 1})
        assert colour_of(pictures(visit)[0]) == GREEN
    assert model.requests == []


@pytest.mark.parametrize("step", ["before it begins", "after a call", "during a call"])
def test_the_command_exits_cleanly_when_its_input_closes(node, model, step):
    process = node.start_command("mcp", stdin=subprocess.PIPE)

    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)

    if step != "before it begins":
        client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        send(id=0, method="initialize", params=client)
        process.stdout.readline()
        send(method="notifications/initialized")
        send(id=1, method="tools/call", params={"name": "get_image"})
        assert "img1" in process.stdout.readline()
    if step == "during a call":
        model.script(never())
        send(id=2, method="tools/call", params={"name": "ask", "arguments": {"question": "Clear?"}})
        wait_for(lambda: model.requests, "the question")
    _, errors = process.communicate(timeout=30)
    assert process.returncode == 0, errors
    wait_for(lambda: all(request.hung_up for request in model.requests), "the cancellation")


async def test_an_assistant_that_starts_before_the_robot_gets_every_tool(tmp_path):
    words = ["mcp", "--node", "/absent/lookout", "--wait", "1"]
    env = {**os.environ, "ROS_HOME": str(tmp_path)}
    async with Client(StdioServerParameters(command=str(BUILD / "lookout"), args=words, env=env)) as client:
        assert {"get_image", "zoom", "get_map", "watch", "cancel_watch"} <= set(await tools(client))
        assert "/absent/lookout is not running" in text(await client.call_tool("get_image"))


async def test_a_result_fits_in_a_megabyte_and_its_captions_have_the_true_size(start, robot):
    views = [noise(480, 270, seed).repeat(4, 0).repeat(4, 1) // 2 + seed * 30 for seed in range(5)]
    camera = robot.publish("front/image_raw", raw(views[0]), hz=1)
    camera.show(*map(raw, views))
    node = start({"image.max_side": 0})
    node.wait_for_camera(camera)

    def has_four_past_pictures():
        node.call("look_back", {"cameras": []}, seconds=30, frames=4)
        return len(node.model.requests[-1].files) == 4

    camera.wait_for_frames(4)
    wait_for(has_four_past_pictures, "the history to fill")
    async with over_stdio(node) as client:
        for name, arguments, count in [("get_image", {}, 1), ("look_back", {"seconds": 30, "frames": 4}, 4)]:
            result = await client.call_tool(name, arguments)
            assert len(result.model_dump_json()) < 1_000_000 and len(pictures(result)) == count
            for picture in pictures(result):
                assert picture.shape[1] <= 1092 and f", {picture.shape[1]}x{picture.shape[0]}" in text(result)


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_typescript_client_sees_and_hears_of_progress(start, camera, model, port, transport):
    node, hold = start({"web.port": port}), threading.Event()
    model.script(Reply("Slow but sure.", hold=hold))
    target = [node.link] if transport == "http" else [BUILD / "lookout", "mcp", "--node", node.name]
    words = [
        sys.executable,
        "-m",
        "deno",
        "run",
        "--quiet",
        "--allow-all",
        ROOT / "tests/support/assistant.ts",
        *target,
    ]
    env = node.env | {"DENO_NO_UPDATE_CHECK": "1"}
    with subprocess.Popen(words, env=env, stdout=subprocess.PIPE, text=True) as assistant:
        assert "measure_distance" in json.loads(assistant.stdout.readline())
        assert colour_of(pixels_of(base64.b64decode(assistant.stdout.readline()))) == RED
        assert assistant.stdout.readline() == "progress\n"
        hold.set()
        assert assistant.stdout.read().endswith("Slow but sure.\n")
