"""The `lookout` command."""

import functools
import json
import os
import pty
import select
import signal
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import PIL.Image
import pytest
from std_msgs.msg import String
from support import BUILD, wait_for
from support.model import Reply, calling, never
from support.node import free_port, stop
from support.pictures import BLUE, GREEN, RED, colour_of, file_of, raw, solid
from support.robot import Robot, needs_fast_dds


@pytest.fixture(params=["socket", "dds", "link"])
def door(request):
    return request.param


@pytest.fixture
def reached(start, camera, door):
    """A node that the command reaches in each of the three ways."""
    node = start({"web.port": free_port()} if door == "link" else {})
    node.door = door
    return node


def read_until(descriptor, words):
    seen = bytearray()

    def has_come():
        if select.select([descriptor], [], [], 0.05)[0]:
            seen.extend(os.read(descriptor, 4096))
        return words.encode() in seen

    wait_for(has_come, repr(words))
    return seen.decode()


def test_ask_waits_for_the_node_and_keeps_steps_off_standard_output(start, camera, model, tmp_path):
    model.script(calling(("get_image", {})), Reply("A red wall."))
    result = start(ready=False).command("ask", "What", "is", "there?", "--save", tmp_path / "seen")
    assert (result.returncode, result.stdout) == (0, "A red wall.\n")
    assert "→ get_image" in result.stderr
    assert "What is there?" in model.requests[0].text
    assert [file.read_bytes() for file in sorted((tmp_path / "seen").iterdir())] == model.requests[-1].files


def test_ask_saves_its_own_pictures(reached, model, tmp_path):
    model.script(calling(("zoom", {"left": 0, "top": 0, "right": 500, "bottom": 500})), Reply("A red wall."))
    assert reached.command("ask", "What is there?", "--save", tmp_path / "seen").stdout == "A red wall.\n"
    files = [file.read_bytes() for file in sorted((tmp_path / "seen").iterdir())]
    assert len(files) == 2 and files == model.requests[-1].files


def test_an_error_exits_non_zero(node, model):
    model.script(Reply("Wrong key", status=401))
    result = node.command("ask", "Hello?")
    assert (result.returncode, result.stdout) == (1, "")
    assert "error: the model server refused the key" in result.stderr
    result = node.command("ask", "Hello?", "--json")
    assert (result.returncode, json.loads(result.stdout)["code"]) == (1, "model_unauthorized")
    assert "cannot read absent.jpg" in node.command("ask", "Hello?", "--image", "absent.jpg").stderr
    for option in ("--image", "--audio"):
        result = node.command("ask", "Hello?", "--json", option, __file__)
        assert json.loads(result.stdout)["code"] == "bad_query" and f"cannot use {__file__}" in result.stderr


def test_a_wrong_node_name_gets_the_right_one(node):
    result = node.command("ask", "Hello?", "--node", "/nobody/lookout", "--wait", "10")
    assert result.returncode == 1
    assert node.name in result.stderr


def test_ask_says_that_its_node_was_restarted(node, start, model):
    node.door = "dds"
    model.script(never())
    process = node.start_command("ask", "Hello?")
    try:
        wait_for(lambda: model.requests, "the question")
        node.process.kill()
        start()
        assert "was restarted" in process.communicate(timeout=60)[1]
    finally:
        stop(process)


def test_ask_does_not_take_the_answer_to_another_question(reached, model):
    hold = threading.Event()
    model.script(Reply("Mine.", hold=hold), Reply("Theirs."))
    process = reached.start_command("ask", "Hello?")
    try:
        wait_for(lambda: model.requests, "the question")
        assert reached.ask()["text"] == "Theirs."
        hold.set()
        assert process.communicate(timeout=60)[0] == "Mine.\n"
    finally:
        stop(process)


def test_the_answer_streams_and_ctrl_c_cancels_it(reached, model):
    model.script(Reply("The way", end="stall"))
    process = reached.start_command("ask", "Hello?")
    try:
        read_until(process.stdout.fileno(), "The way")
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130
    finally:
        stop(process)
    assert wait_for(lambda: reached.responses, "the ending") == ["error: the query was cancelled"]


def test_ask_does_not_wait_for_ever_on_a_node_that_was_killed(reached, model):
    model.script(never())
    process = reached.start_command("ask", "Hello?")
    try:
        wait_for(lambda: model.requests, "the question")
        reached.process.kill()
        assert "has stopped answering" in process.communicate(timeout=60)[1]
    finally:
        stop(process)


def test_photos_come_upright_from_paths_and_urls(node, robot, model, tmp_path):
    exif = PIL.Image.Exif()
    exif[PIL.Image.ExifTags.Base.Orientation] = 6
    (tmp_path / "phone photo.jpg").write_bytes(file_of(np.hstack([solid(GREEN), solid(BLUE)]), "JPEG", exif=exif))
    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    file, url = tmp_path / "phone photo.jpg", f"http://127.0.0.1:{server.server_port}/phone%20photo.jpg"
    node.wait_for_camera(rear := robot.publish("rear/image_raw", raw(solid(BLUE))))

    node.command("ask", "Same?", "--camera", rear.topic, "--image", file, "--image", file.as_uri(), "--image", url)
    server.shutdown()
    server.server_close()
    live, *photos = model.requests[-1].pictures
    assert colour_of(live) == BLUE
    assert [(p.shape[:2], colour_of(p[:48]), colour_of(p[-48:])) for p in photos] == [((128, 48), GREEN, BLUE)] * 3


def test_a_schema_file_as_windows_saves_it(node, model, tmp_path):
    (schema := tmp_path / "schema.json").write_bytes('\ufeff{\r\n"type": "boolean"\r\n}\r\n'.encode())
    model.script(Reply("true"))
    assert node.command("ask", "Blocked?", "--schema", schema).stdout == "true\n"
    assert (
        json.loads(node.command("ask", "Blocked?", "--schema", '{"type": "boolean"}', "--json").stdout)["json"] is True
    )


def test_a_models_text_cannot_drive_the_terminal(node, model):
    model.script(Reply("A\x1b]0;owned\x07\x9b2J\u202eSafe\rDanger"))
    outputs = [node.command("ask", "\x1b[31mRed?", *words).stdout for words in ((), ("--json",))]
    outputs += [wait_for(lambda: node.command("log").stdout, "the journal"), node.console]
    assert not set("".join(outputs)) & set("\x1b\x07\x9b\u202e\r")
    assert json.loads(outputs[1])["text"].startswith("A\x1b]0;owned")


def test_chat_has_line_editing_and_a_memory(node, model):
    model.script(Reply("A forklift."), Reply("Slow", end="stall"), Reply("Yellow."))
    ours, theirs = pty.openpty()
    process = node.start_command("chat", stdin=theirs, stdout=theirs, stderr=theirs, env={**node.env, "TERM": "xterm"})
    try:
        read_until(ours, "> ")
        os.write(ours, b"hat is it?\x01W\r")
        read_until(ours, "A forklift.\r\n\x1b")
        os.write(ours, b"Wait.\r")
        read_until(ours, "Slow")
        process.send_signal(signal.SIGINT)
        read_until(ours, "> ")
        os.write(ours, b"Its colour?\r")
        read_until(ours, "Yellow.\r\n\x1b")
        os.write(ours, b"\x04")
        assert process.wait(20) == 0
    finally:
        stop(process)
        os.close(ours)
        os.close(theirs)
    assert "What is it?" in model.requests[-1].text
    assert model.requests[-1].roles == ["system", "user", "assistant", "user"]


def test_watch_prints_alerts_and_ends_its_watch(reached, model):
    model.script(Reply("Yes, red."))
    process = reached.start_command("watch", "the wall is red")
    try:
        assert "triggered  the wall is red: Yes, red." in read_until(process.stdout.fileno(), "\n")
    finally:
        stop(process)
    wait_for(lambda: [event for event in reached.events if event["type"] == "watch_ended"], "the watch to end")

    id = reached.command("watch", "--detach", "a door is open").stdout.strip()
    assert reached.command("watch", "--list").stdout.startswith(f"{id}  a door is open")
    assert reached.command("watch", "--cancel", id).returncode == 0
    assert reached.command("watch", "--list").stdout == ""
    assert reached.command("watch", "--cancel", id).returncode == 1


def test_cancelling_a_watch_fails_if_the_node_never_hears_of_it(start, camera, robot):
    cancels = robot.listen("lookout/cancel", String, lambda message: message.data)
    node = start({"watch.conditions": ["smoke"]}, args=["-r", "~/cancel:=elsewhere"])
    node.door = "dds"
    result = node.command("watch", "--cancel", "watch-1")
    assert (result.returncode, cancels) == (1, ["watch-1"])
    assert "may still be standing" in result.stderr


def capable(request):
    return calling(("ping", {})) if request.tools else Reply("Red." if request.colours == [RED] else "OK.")


@pytest.mark.parametrize(
    ("reply", "code", "line"),
    [
        (capable, 0, "ok    tools "),
        (Reply("Red."), 0, "warn  tools "),
        (Reply("I cannot see images."), 1, "fail  vision "),
        (Reply("Wrong key", status=401), 1, "fail  key "),
        (Reply("No such model", status=404), 1, "fail  model "),
    ],
)
def test_doctor_examines_the_model(node, camera, model, reply, code, line):
    model.script(reply)
    result = node.command("doctor")
    assert result.returncode == code
    assert line in result.stdout
    assert f"ok    camera  {camera.topic} " in result.stdout


def test_doctor_examines_the_node_and_the_cameras(node, camera, model):
    model.script(capable)
    node.wait_for_camera(camera)
    camera.freeze()
    node.wait_for_camera(camera, live=False)
    assert f"fail  camera  camera {camera.topic} is stale" in node.command("doctor").stdout
    assert node.command("doctor", "--node", "/nobody", "--wait", "1").stdout.startswith("fail  node    /nobody was not")


def test_a_question_to_a_paused_node_ends_with_the_cause(reached):
    process = reached.start_command("chat", stdin=subprocess.PIPE)
    try:
        read_until(process.stderr.fileno(), "Connected")
        with reached.paused():
            assert "the node is paused or down" in process.communicate("Anyone there?\n", timeout=60)[1]
    finally:
        stop(process)


@pytest.mark.parametrize(
    ("name", "position", "line"),
    [
        ("qwen3-vl", (800, 300), "ok    points  the model pointed at a test square, in thousandths"),
        ("claude", ("403", 101), "ok    points  the model pointed at a test square, in pixels"),
        ("Qwen2.5-VL-7B", (896, 227), "ok    points  the model pointed at a test square, in pixels"),
        ("renamed", (403, 101), "fail  points  the model points in pixels"),
        ("gemma", (300, 800), "fail  points  the model swaps x and y"),
        ("smol", (0.8, 0.3), "warn  points "),
    ],
)
def test_doctor_tests_how_the_model_points(start, camera, model, name, position, line):
    pointing = calling(("point", dict(zip("xy", position, strict=True))))
    model.script(lambda request: pointing if "point" in request.tools else capable(request))
    model.models = [name]
    assert line in start({"llm.model": ""}).command("doctor").stdout


def test_chats_own_commands_do_not_go_to_the_model(node, model):
    lines = ["/help", "First?", "/nwe", "/help me", "/new", "/front/image_raw is live?", " Exit ", "Too late?", ""]
    result = node.command("chat", input="\n".join(lines))
    assert (result.returncode, result.stdout) == (0, "All clear.\n" * 2)
    assert "forget the earlier questions" in result.stderr and "There is no command /nwe" in result.stderr
    assert [request.roles for request in model.requests] == [["system", "user"]] * 2


def test_a_type_is_a_schema(node, model):
    model.script(Reply("true"))
    assert node.command("ask", "--schema", "boolean", "Clear?").stdout == "true\n"
    assert "does not match the schema" in node.command("ask", "--schema", "integer", "How many?").stderr
    model.script(Reply("No idea."))
    result = node.command("ask", "--schema", "boolean", "Clear?")
    assert (result.returncode, result.stdout) == (1, "") and "cannot tell: No idea." in result.stderr


@pytest.mark.parametrize(("typed", "meant"), [("wacth", "watch"), ("aks", "ask")])
def test_a_misspelt_command_gets_a_suggestion(typed, meant):
    result = subprocess.run([BUILD / "lookout", typed, "smoke"], capture_output=True, text=True)
    assert result.returncode == 2 and f"'{meant}'" in result.stderr


def test_bash_completes_commands_and_options():
    complete = 'COMP_WORDS=(lookout "$@"); COMP_CWORD=$#; _lookout lookout "${!#}" ""; echo "${COMPREPLY[@]}"'
    script = f"source <({BUILD}/lookout completions bash); {complete}"
    for words, completed in ((["doc"], "doctor\n"), (["log", "--ht"], "--html\n")):
        assert subprocess.check_output(["bash", "-c", script, "bash", *words], text=True) == completed


def test_list_shows_the_robots_and_the_only_one_needs_no_name(start, camera):
    def lookout(*words):
        return subprocess.run([BUILD / "lookout", *words], env=first.env, capture_output=True, text=True)

    first = start()
    first.wait_for_camera(camera)
    waiting = first.start_command("ask", "Hello?", "--node", "/absent/lookout")
    other_robot = Robot()
    try:
        only = lookout("ask", "Hello?", "--wait", "30")
        assert only.stdout == "All clear.\n" and f"using {first.name}, the only node" in only.stderr
        wait_for(lambda: "Hello?" in lookout("log").stdout, "the only journal")

        second = start(robot=other_robot, home=first.home)
        lines = lookout("list").stdout.splitlines()
        assert [line.split()[0] for line in lines] == sorted([first.name, second.name])
        assert any(line.startswith(first.name) and "cameras: 1 of 1 live; model: scripted" in line for line in lines)
        for words in (["ask", "Hello?", "--wait", "6"], ["log"]):
            refusal = lookout(*words)
            assert refusal.returncode == 1 and first.name in refusal.stderr and second.name in refusal.stderr
    finally:
        stop(waiting)
        other_robot.close()


@needs_fast_dds
def test_what_the_middleware_prints_stays_off_standard_output(node, tmp_path):
    node.door = "dds"
    (tmp_path / "profile.xml").write_text("<not a profile")
    env = {**node.command_env, "FASTRTPS_DEFAULT_PROFILES_FILE": str(tmp_path / "profile.xml")}
    out, err = node.start_command("ask", "Hello?", env=env).communicate(timeout=60)
    assert out == "All clear.\n" and "XMLPARSER" in err
