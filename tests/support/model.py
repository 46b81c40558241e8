"""A model server whose replies are scripted, in any provider's protocol."""

import base64
import contextlib
import json
import re
import select
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import pictures
from .dialects import DIALECTS


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    # "stop", "length", "cut" (the connection drops), "stall" or "error" (inside the stream).
    end: str = "stop"
    # Any status but 200 sends `text` as the error.
    status: int = 200
    headers: dict = field(default_factory=dict)
    # The reply waits for `hold` before it starts, and for `pause` after its first word.
    hold: threading.Event | None = None
    pause: threading.Event | None = None
    # Sent as it is, under the given headers.
    body: bytes | None = None


def calling(*calls, **fields):
    return Reply(calls=list(calls), **fields)


def never():
    return Reply(hold=threading.Event())


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


FILE = re.compile(r"(data:[\w/]+;base64,)?(iVBORw0KGgo|/9j/|UklGR)")


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    size: int
    hung_up: bool = False

    @property
    def files(self):
        return [base64.b64decode(text.split(",")[-1]) for text in strings(self.body) if FILE.match(text)]

    @property
    def pictures(self):
        return [pictures.pixels_of(file) for file in self.files if not file.startswith(b"RIFF")]

    @property
    def colours(self):
        return [pictures.colour_of(picture) for picture in self.pictures]

    @property
    def text(self):
        return "\n".join(text for text in strings(self.body) if not FILE.match(text))

    @property
    def tools(self):
        declared = json.dumps(self.body.get("tools") or self.body.get("toolConfig"))
        return re.findall(r'"name": "(\w+)"', declared)

    @property
    def roles(self):
        return [message["role"] for message in self.body["messages"]]


class Model:
    def __init__(self, provider="openai-compatible"):
        self.provider, self.dialect, self.port = provider, DIALECTS[provider], 0
        # With capabilities, it also answers as Ollama does about its models.
        self.requests, self.models, self.capabilities = [], ["scripted"], ["completion", "vision", "tools"]
        self.imitates_ollama = False
        self.connections = set()
        self.script(Reply("All clear."))
        self.start()
        self.url = f"http://127.0.0.1:{self.port}"

    def script(self, *replies):
        """Each is a Reply, or a function from the request to one. The last is repeated."""
        self._replies = list(replies)

    def reply_to(self, request):
        reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        self.requests.append(request)
        return reply(request) if callable(reply) else reply

    def start(self):
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.model, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.model = self.server.model
        self.model.connections.add(self.connection)
        # The node hangs up when a query is cancelled or has heard enough.
        with contextlib.suppress(ConnectionError):
            super().handle()
        self.model.connections.discard(self.connection)

    def do_GET(self):
        if self.path == "/api/version":
            is_ollama = self.model.capabilities is not None and not self.model.imitates_ollama
            return self._send(200, {"version": "0.24.0"}) if is_ollama else self._send(404, b"Not Found")
        names = self.model.models
        self._send(200, {"data": [{"id": name} for name in names], "models": [{"name": name} for name in names]})

    def do_POST(self):
        data = self.rfile.read(length := int(self.headers["Content-Length"]))
        if len(data) < length:
            raise ConnectionResetError
        if self.path == "/api/show":
            return self._send(200, {"capabilities": self.model.capabilities})
        request = Request(self.path, {k.lower(): v for k, v in self.headers.items()}, json.loads(data), length)
        reply = self.model.reply_to(request)
        self._wait(reply.hold, request)
        if reply.body is not None or reply.status != 200:
            return self._send(reply.status, reply.body or self.model.dialect.error(reply.text), reply.headers)
        self._stream(reply, request)

    def _stream(self, reply, request):
        dialect, number = self.model.dialect, len(self.model.requests)
        self._start(200, {"Content-Type": dialect.content_type, "Transfer-Encoding": "chunked"})
        words = re.findall(r"\s*\S+", reply.text)
        calls = [(f"call_{number}_{i}", name, arguments) for i, (name, arguments) in enumerate(reply.calls)]
        self._chunk(dialect.begin(reply.reasoning))
        for word in words:
            self._chunk(dialect.word(word))
            self._wait(reply.pause, request)
        self._chunk(dialect.calls(calls, reply.text))
        if reply.end == "stall":
            self._wait(threading.Event(), request)
        elif reply.end == "cut":
            raise ConnectionResetError
        self._chunk(dialect.fail() if reply.end == "error" else dialect.end(reply.end == "length", bool(calls)))
        self.wfile.write(b"0\r\n\r\n")

    def _chunk(self, events):
        if data := b"".join(map(self.model.dialect.frame, events)):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _wait(self, event, request):
        while event and not event.is_set():
            if select.select([self.connection], [], [], 0.01)[0]:
                request.hung_up = True
                raise ConnectionResetError

    def _send(self, status, body, headers=()):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._start(status, {"Content-Type": "application/json", "Content-Length": len(data), **dict(headers)})
        self.wfile.write(data)

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass
