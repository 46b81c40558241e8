"""The ways in to a node. Each function returns a `Door`, which does one job and returns once it has the result."""

import http.client
import json
import queue
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from lookout_interfaces.action import Ask
from rclpy.action import ActionClient
from std_msgs.msg import String
from support import BUILD, wait_for
from support.node import Node

QUESTION = "What do you see?"
TIMEOUT_S = 60
HANDSHAKE = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


@dataclass(frozen=True)
class Job:
    """A question in which the scripted model calls one tool, or none. MCP calls that tool itself."""

    tool: str | None
    arguments: dict[str, Any] = field(default_factory=dict)


Door = Callable[[Job], None]


def topic(node: Node) -> Door:
    responses: queue.Queue[str] = queue.Queue()
    node.robot.node.create_subscription(String, "lookout/response", lambda message: responses.put(message.data), 1000)
    # The subscription is known to be connected once it has heard something.
    wait_for(lambda: node.ask() and not responses.empty(), "a response")

    def ask(_: Job) -> None:
        while not responses.empty():
            responses.get()
        node.send(QUESTION)
        responses.get(timeout=TIMEOUT_S)

    return ask


def action(node: Node) -> Door:
    client = ActionClient(node.robot.node, Ask, "lookout/ask")
    assert client.wait_for_server(TIMEOUT_S)

    def ask(_: Job) -> None:
        results: queue.Queue[Any] = queue.Queue()
        sent = client.send_goal_async(Ask.Goal(text=QUESTION))
        sent.add_done_callback(lambda goal: goal.result().get_result_async().add_done_callback(results.put))
        assert not results.get(timeout=TIMEOUT_S).result().result.error_code

    return ask


def command(name_or_link: str, env: dict[str, str]) -> Door:
    def ask(_: Job) -> None:
        words = [BUILD / "lookout", "--node", name_or_link, "ask", "--no-remember", QUESTION]
        subprocess.run(words, env=env, capture_output=True, check=True)

    return ask


class PageClient:
    """Requests to the operator's page, over one connection."""

    def __init__(self, link: str) -> None:
        url = urlsplit(link)
        self.connection = http.client.HTTPConnection(url.netloc)
        self.headers = {
            "Authorization": f"Bearer {url.query.removeprefix('token=')}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }

    def request(self, path: str, body: Any = None) -> bytes:
        self.connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, self.headers)
        response = self.connection.getresponse()
        data = response.read()
        assert response.status < 300, data
        if session := response.headers["Mcp-Session-Id"]:
            self.headers["Mcp-Session-Id"] = session
        return data


def page(node: Node, link: str) -> Door:
    """Asks, and fetches the finished card. A browser adds the interval at which it polls."""
    client = PageClient(link)

    def ask(_: Job) -> None:
        client.connection.close()
        query = json.loads(client.request("/api/query", {"text": QUESTION, "remember": False}))["id"]
        node.ending(query)
        assert b"Done." in client.request(f"/api/records?id_prefix={query}")

    return ask


def mcp(send: Callable[[dict[str, Any]], bytes]) -> Door:
    """`send` sends a JSON-RPC message, and returns the reply if the message has an id."""
    send({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": HANDSHAKE})
    send({"jsonrpc": "2.0", "method": "notifications/initialized"})

    last_picture = ""

    def call(job: Job) -> None:
        nonlocal last_picture
        arguments = job.arguments if job.tool else {"question": QUESTION}
        if arguments.keys() & {"x", "left", "tip_x"}:
            arguments = arguments | {"image": last_picture, "units": "thousandths"}
        parameters = {"name": job.tool or "ask", "arguments": arguments}
        reply = send({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters})
        assert b'"isError":false' in reply[-200:], reply[:1000]
        if job.tool == "get_image":
            last_picture = re.findall(r"img\d+", reply[:300].decode())[0]

    return call


def mcp_over_http(link: str) -> Door:
    client = PageClient(link)
    return mcp(lambda message: client.request("/mcp", message))


def mcp_over_stdio(server: subprocess.Popen[bytes]) -> Door:
    def send(message: dict[str, Any]) -> bytes:
        assert server.stdin and server.stdout
        server.stdin.write(json.dumps(message).encode() + b"\n")
        server.stdin.flush()
        while "id" in message:
            line = server.stdout.readline()
            if b'"method"' not in line[:40]:
                return line
        return b""

    return mcp(send)
