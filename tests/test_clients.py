"""No client of the page's port takes memory or descriptors without a limit."""

import contextlib
import http.client
import json
import re
import select
import socket
from pathlib import Path

import pytest
from support import wait_for
from support.node import free_port
from support.pictures import noise, raw

MAX_CONNECTIONS, MAX_SESSIONS = 128, 64
INITIALIZE = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


class Port:
    def __init__(self, start):
        self.number = free_port()
        self.node = start({"web.port": self.number, "journal.max_mb": 0})
        self.token = re.search(r"token=(\w+)", self.node.console)[1]
        self.sockets = []

    def open(self, start=b""):
        """A connection that sends this, and then neither sends nor reads."""
        self.sockets.append(client := socket.socket())
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.settimeout(30)
        client.connect(("127.0.0.1", self.number))
        client.sendall(start)
        return client

    def head(self, line, length=0):
        fields = ["Host: 127.0.0.1", f"Authorization: Bearer {self.token}", f"Content-Length: {length}"]
        return "\r\n".join([f"{line} HTTP/1.1", *fields, "", ""]).encode()

    def request(self, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.number, timeout=10)) as client:
            client.request("POST" if body else "GET", path, body, {"Authorization": f"Bearer {self.token}", **headers})
            response = client.getresponse()
            return response, response.read()

    def mcp(self, message, session=None):
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        headers |= {"Mcp-Session-Id": session} if session else {}
        return self.request("/mcp", json.dumps({"jsonrpc": "2.0", **message}), **headers)

    def start_session(self):
        session = self.mcp({"id": 0, "method": "initialize", "params": INITIALIZE})[0].headers["Mcp-Session-Id"]
        self.mcp({"method": "notifications/initialized"}, session)
        return session

    def count_sockets(self):
        """Those that the node has open."""
        count = 0
        for descriptor in Path(f"/proc/{self.node.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                count += descriptor.readlink().name.startswith("socket:")
        return count


@pytest.fixture
def port(start, robot):
    camera = robot.publish("front/image_raw", raw(noise(400, 300)))
    port = Port(start)
    port.node.wait_for_camera(camera)
    yield port
    for client in port.sockets:
        client.close()


def test_silent_connections_are_capped_and_lock_nobody_out(port):
    before = port.count_sockets()
    for number in range(600):
        port.open([b"", b"GET / HT", port.head("GET /api/state")][number % 3])
    assert port.request("/api/state")[0].status == 200
    assert port.count_sockets() <= before + MAX_CONNECTIONS


def test_a_connection_that_goes_silent_at_any_step_is_closed(port):
    digest = port.node.ask()["evidence"][0]["digest"]
    before = port.count_sockets()
    unread_pictures = port.head(f"GET /api/picture/{digest}") * 50
    starts = [b"", b"GET / HT", port.head("GET /api/state"), port.head("POST /api/query", 100) + b"{", unread_pictures]
    for start in starts * 4:
        port.open(start)
    wait_for(lambda: port.count_sockets() >= before + 20, "the connections")
    wait_for(lambda: port.count_sockets() <= before, "the connections to be closed")


def test_uploads_are_limited_singly_and_together(port):
    assert b" 413 " in port.open(port.head("POST /api/query", 33 << 20)).recv(100)
    unfinished = port.head("POST /api/query", 32 << 20) + bytes(31 << 20)
    for _ in range(5):
        # The refusal closes the connection, perhaps before all has been sent.
        with contextlib.suppress(ConnectionError):
            port.open(unfinished)
    (refused,), _, _ = select.select(port.sockets[1:], [], [], 10)
    assert b" 503 " in refused.recv(100)
    assert port.request("/api/query", '{"text": "Clear?"}')[0].status == 200


def test_mcp_results_that_were_read_are_not_kept(port):
    session = port.start_session()

    def memory_after(calls):
        for id in calls:
            assert len(port.mcp({"id": id, "method": "tools/call", "params": {"name": "get_image"}}, session)[1]) > 4e5
        return port.node.resources()["memory_mb"]

    # Kept, the later results would take 70 MB.
    warm = memory_after(range(1, 200))
    assert memory_after(range(200, 350)) < warm + 20


def test_the_mcp_session_that_was_used_longest_ago_makes_room(port):
    used, unused = port.start_session(), port.start_session()
    ping = {"id": 1, "method": "ping"}
    port.mcp(ping, used)
    for _ in range(MAX_SESSIONS - 1):
        port.start_session()
    assert [port.mcp(ping, session)[0].status for session in (used, unused)] == [200, 404]
