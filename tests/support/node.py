"""The real executables, driven from outside."""

import contextlib
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import yaml
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import String

from . import BUILD, wait_for
from .model import Reply, calling

_ids = itertools.count()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def stop(process):
    if process.poll() is None:
        process.send_signal(signal.SIGINT)
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class Node:
    """lookout_node in a robot's namespace, with a home of its own."""

    def __init__(self, robot, model, home, parameters=(), env=(), args=(), command=None):
        self.robot, self.model, self.home, self.name = robot, model, home, robot.topic("lookout")
        self.env = {**os.environ, "ROS_HOME": str(home), **dict(env)}
        self.door = "socket"
        home.mkdir(exist_ok=True)
        values = {"llm.provider": model.provider, "llm.base_url": model.url, "llm.model": "scripted"}
        values.update(parameters)
        (home / "params.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": values}}))

        self._query = robot.node.create_publisher(String, "lookout/query", 1000)
        self._cancel = robot.node.create_publisher(String, "lookout/cancel", 1000)
        self.responses = robot.listen("lookout/response", String, lambda message: message.data)
        self.events, self.alerts = (robot.listen(f"lookout/{name}", String, _json) for name in ("events", "alerts"))
        self.statuses = robot.listen("lookout/status", String, _json, latched=True)

        ros_args = ["--ros-args", "-r", f"__ns:={robot.namespace or '/'}", "--params-file", "params.yaml", *args]
        command = command or [BUILD / "lookout_node"]
        with (home / "console.log").open("w") as log:
            self.process = subprocess.Popen([*command, *ros_args], cwd=home, env=self.env, stdout=log, stderr=log)

    @property
    def console(self):
        return (self.home / "console.log").read_text()

    @property
    def status(self):
        return self.statuses[-1]

    @property
    def link(self):
        return wait_for(lambda: re.search(r"http://\S+token=\w+", self.console), "the page's link")[0]

    @property
    def address(self):
        """What the command gets as --node. `door` says how it is to connect: "socket", "dds" or "link"."""
        return self.link if self.door == "link" else self.name

    @property
    def command_env(self):
        """With another home, the command finds no socket. With a link, it is not even in the node's domain."""
        elsewhere = {"ROS_HOME": str(self.home / "elsewhere")}
        return self.env | {"socket": {}, "dds": elsewhere, "link": elsewhere | {"ROS_DOMAIN_ID": "101"}}[self.door]

    def ready(self):
        def is_ready():
            assert self.process.poll() is None, self.console
            return self.statuses and self._query.get_subscription_count() and self._cancel.get_subscription_count()

        wait_for(is_ready, "the node")
        return self

    def listen_to_evidence(self):
        evidence = self.robot.listen("lookout/evidence", CompressedImage, depth=50)
        # DDS announces endpoints in order: when this one is served, the node knows of the other.
        status = self.robot.listen("lookout/status", String, latched=True)
        wait_for(lambda: status, "the subscription to be discovered")
        return evidence

    def send(self, text=None, **fields):
        """Sends a query, in a conversation of its own unless it names one, and returns its id."""
        id = fields.setdefault("id", f"q{next(_ids)}")
        self.send_text(json.dumps({"conversation": id, **({"text": text} if text else {}), **fields}))
        return id

    def send_text(self, text):
        self._query.publish(String(data=text))

    def cancel(self, id=""):
        self._cancel.publish(String(data=id))

    def events_of(self, id, *types):
        return [event for event in self.events if event["id"] == id and (not types or event["type"] in types)]

    def ending(self, id, seconds=30):
        (ending,) = wait_for(lambda: self.events_of(id, "answer", "error"), f"the ending of {id}", seconds)
        return ending

    def ask(self, text="What do you see?", **fields):
        return self.ending(self.send(text, **fields))

    def ask_plainly(self, text):
        """Returns the next message on ~/response."""
        wait_for(lambda: len(self.responses) == self.ended(), "earlier responses")
        count = len(self.responses)
        self.send_text(text)
        return wait_for(lambda: self.responses[count:], "a response")[0]

    def ended(self):
        return sum(event["type"] in ("answer", "error") for event in self.events)

    def look(self, **fields):
        """The pictures that go out with a question."""
        self.model.script(Reply("Seen."))
        ending = self.ask(**fields)
        assert ending["type"] == "answer", ending
        return self.model.requests[-1].pictures

    def call(self, name, query=(), **arguments):
        """Has the model call one tool, and returns its result: as JSON where it is."""
        self.model.script(calling((name, arguments)), Reply("Done."))
        (result,) = self.events_of(self.ask(**dict(query))["id"], "tool_result")
        return json.loads(result["text"]) if result["text"].startswith("{") else result["text"]

    def wait_for_result(self, name, condition=bool, query=(), **arguments):
        """Calls a tool until it succeeds with a result that meets the condition.

        A tool is offered as soon as it has a part of its data, and DDS may bring the rest seconds later.
        """
        results = []

        def is_met():
            results[:] = [self.call(name, query, **arguments)]
            return isinstance(results[0], dict) and condition(results[0])

        try:
            wait_for(is_met, f"a result of {name}")
        except TimeoutError as error:
            raise TimeoutError(f"{error}; the last was: {results[0]}") from None
        return results[0]

    def wait_for_distance(self, x, y, query=()):
        """The depth and the calibration are subscribed to a moment after the picture."""
        return self.wait_for_result("measure_distance", lambda result: "depth_m" in result, query, x=x, y=y)

    def offers(self, tool):
        self.model.script(Reply("Seen."))
        self.ask(cameras=[])
        return tool in self.model.requests[-1].tools

    def wait_for_tool(self, tool):
        wait_for(lambda: self.offers(tool), f"{tool} to be offered")

    def wait_for_camera(self, sensor, live=True):
        def is_so():
            cameras = self.statuses[seen:] and self.status["cameras"]
            return any(c["topic"] == sensor.topic and (c["stale"] is None) == live for c in cameras)

        seen = len(self.statuses)
        wait_for(is_so, f"{sensor.topic} to be {'live' if live else 'stale'}")

    def wait_for_seconds(self, count):
        """Lets time pass at the node, which sends a status each second."""
        target = len(self.statuses) + count
        wait_for(lambda: len(self.statuses) >= target, f"{count} statuses", count + 30)

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def wait_for_frame(self, sensor, message):
        """Shows a message, and waits until it is the camera's newest at the node."""
        message.header.frame_id = mark = f"mark{next(_ids)}"
        sensor.show(message)
        self.model.script(Reply("Seen."))

        def has_arrived():
            time.sleep(0.02)
            return any(seen["frame_id"] == mark for seen in self.ask(cameras=[sensor.topic])["evidence"])

        wait_for(has_arrived, f"the new frame on {sensor.topic}")

    def start_command(self, *words, **given):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": self.command_env}
        options |= given
        return subprocess.Popen(
            [BUILD / "lookout", "--node", self.address, "--wait", "30", *map(str, words)], **options
        )

    def command(self, *words, input=""):
        process = self.start_command(*words, stdin=subprocess.PIPE)
        try:
            out, err = process.communicate(input, timeout=60)
        finally:
            stop(process)
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    def journal_files(self):
        return list(self.home.rglob("journal.sqlite*"))

    def resources(self):
        process = Path(f"/proc/{self.process.pid}")
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        ticks = (process / "stat").read_text().rsplit(")", 1)[1].split()[11:13]
        return {
            "memory_mb": int(status["RssAnon"].split()[0]) / 1024,
            "threads": int(status["Threads"]),
            "descriptors": len(list((process / "fd").iterdir())),
            "cpu_s": sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"),
        }


def _json(message):
    return json.loads(message.data)
