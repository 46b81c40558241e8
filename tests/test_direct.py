"""The command's connections without DDS: the socket in the data folder, and the page's link."""

import json
import os
import socket
import stat
import struct
import subprocess

import pytest
from support import BUILD, wait_for
from support.model import Reply, never
from support.node import free_port, stop
from support.robot import Robot


def socket_of(node):
    return wait_for(lambda: list(node.home.rglob("node.sock")), "the socket")[0]


def ask_without_dds(node):
    """Fast DDS complains of this profile as soon as it starts, and that shows whether it was used."""
    (node.home / "broken.xml").write_text("<not a profile")
    env = node.command_env | {"FASTRTPS_DEFAULT_PROFILES_FILE": str(node.home / "broken.xml")}
    out, err = node.start_command("ask", "Hello?", env=env).communicate(timeout=60)
    return out == "All clear.\n" and "XMLPARSER" not in err


@pytest.fixture
def linked(start, camera):
    node = start({"web.port": free_port()})
    node.door = "link"
    return node


def test_the_socket_is_private_and_works_in_a_deep_folder(start, camera, tmp_path):
    node = start(home=tmp_path / ("deep" * 40))
    assert stat.S_IMODE(socket_of(node).stat().st_mode) == 0o600
    assert ask_without_dds(node)


def test_a_socket_that_was_left_behind_or_deleted_is_made_again(node, start):
    path = socket_of(node)
    node.process.kill()
    node.process.wait()
    second = start(home=node.home)
    wait_for(lambda: ask_without_dds(second), "the next node's socket")
    path.unlink()
    wait_for(lambda: ask_without_dds(second), "a new socket")


def test_a_command_that_is_killed_takes_its_query_with_it(node, model):
    model.script(never())
    process = node.start_command("ask", "Hello?")
    wait_for(lambda: model.requests, "the question")
    process.kill()
    process.communicate()
    assert wait_for(lambda: node.responses, "the ending") == ["error: the query was cancelled"]


def test_a_chat_never_moves_to_another_robot_while_its_own_is_down(start, camera, model):
    at_root = Robot("")
    other, own = start(), start(robot=at_root)
    socket_of(own)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    process = subprocess.Popen([BUILD / "lookout", "chat"], env=own.env, text=True, **pipes)
    try:
        assert "Connected to /lookout" in process.stderr.readline()
        stop(own.process)
        assert other.name not in process.communicate("Hello?\n", timeout=60)[1].replace(f"--node: {other.name}", "")
        assert model.requests == []
    finally:
        stop(process)
        at_root.close()


def test_a_chat_outlives_a_restart(node, start):
    process = node.start_command("chat", stdin=subprocess.PIPE)
    try:
        assert "Connected" in process.stderr.readline()
        stop(node.process)
        start(home=node.home)
        assert process.communicate("Hello?\n", timeout=60)[0].endswith("All clear.\n")
    finally:
        stop(process)


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"\xff\xff\xff\xff", "too big"),
        (struct.pack(">I", 2) + b"{}", "expected"),
        (struct.pack(">I", 60) + b'{"greeting":{"protocol":"lookout/0","wants_pictures":false}}', "one version"),
    ],
)
def test_a_client_that_talks_nonsense_is_told_so_and_harms_no_other(node, sent, cause):
    folder = os.open(socket_of(node).parent, os.O_RDONLY)
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(30)
        client.connect(f"/proc/self/fd/{folder}/node.sock")
        client.sendall(sent)
        received = client.makefile("rb").read()
    os.close(folder)
    assert cause in json.loads(received[received.index(b'{"refusal"') :])["refusal"]
    assert ask_without_dds(node)


def test_a_link_serves_another_domain_and_bypasses_a_proxy(linked):
    linked.env["http_proxy"] = f"http://127.0.0.1:{free_port()}"
    assert ask_without_dds(linked)
    pasted = f"“{linked.link}” ".replace("?", "\\?")
    assert linked.command("ask", "Hello?", "--node", pasted).stdout == "All clear.\n"
    assert linked.command("list").stdout.startswith(f"{linked.name} at 127.0.0.1:")
    assert "run it on the robot" in linked.command("log").stderr


def test_a_bad_link_names_its_fault_and_never_the_token(linked):
    page, token = linked.link.split("?token=")
    for link, cause in [
        (f"{page}?token={token[::-1]}", "The token is missing or wrong"),
        (linked.link.replace("//", f"//me:{token}@"), "no user name or password"),
        (page, "the link has no token"),
        (linked.link.removeprefix("http://"), "http://"),
        (f"http://127.0.0.1:{free_port()}/?token={token}", "Connection refused"),
        (f"{linked.model.url}/?token={token}", "an older lookout, or none"),
    ]:
        result = linked.command("ask", "Hello?", "--node", link, "--wait", "1")
        assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
        assert token not in result.stderr and token[::-1] not in result.stderr
    help = subprocess.check_output([BUILD / "lookout", "--help"], env={**os.environ, "LOOKOUT_NODE": linked.link})
    assert token.encode() not in help


def test_replacing_the_token_ends_a_connection_that_is_open(linked, model):
    model.script(Reply("No."))
    process = linked.start_command("watch", "a person")
    try:
        wait_for(lambda: "has started" in process.stderr.readline(), "the watch")
        subprocess.run([BUILD / "lookout", "link", "--new"], env=linked.env, check=True, capture_output=True)
        assert "the link has been replaced" in process.communicate(timeout=60)[1]
        assert process.returncode == 1
    finally:
        stop(process)
