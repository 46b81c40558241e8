"""Bags, written by libraries that share no code with lookout, and the command that reads them."""

import json
import os
import subprocess

from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rclpy.serialization import serialize_message
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from . import BUILD
from .model import Reply, calling

# 2027-01-15 08:00:00 UTC.
START_S = 1_800_000_000
TYPES = get_typestore(Stores.ROS2_JAZZY)


def type_of(message):
    return f"{type(message).__module__.split('.')[0]}/msg/{type(message).__name__}"


def definition_of(name):
    return TYPES.generate_msgdef(name, ros_version=2)[0] if name in TYPES.fielddefs else ""


class Recording:
    """Messages, each with its seconds from the start."""

    def __init__(self):
        self.messages, self.types, self.latched = [], {}, set()

    def add(self, topic, seconds, message, latched=False):
        self.messages.append((START_S * 10**9 + round(seconds * 1e9), topic, serialize_message(message)))
        self.types[topic] = type_of(message)
        if latched:
            self.latched.add(topic)

    def stream(self, topic, make, seconds, hz=10, start=0):
        for number in range(round(start * hz), round(seconds * hz)):
            self.add(topic, number / hz, make(number / hz))
        return self

    def folder(self, path, storage="mcap", compression="none"):
        """A rosbag2 folder."""
        writer = Writer(path, version=9, storage_plugin=StoragePlugin[storage.upper()])
        writer.set_compression(CompressionMode[compression.upper()], CompressionFormat.ZSTD)
        with writer:
            connections = {
                topic: writer.add_connection(
                    topic, name, msgdef=definition_of(name), rihs01="-", offered_qos_profiles=[self._qos(topic)]
                )
                for topic, name in self.types.items()
            }
            for time, topic, data in sorted(self.messages, key=lambda message: message[0]):
                writer.write(connections[topic], time, data)
        return path

    def mcap(self, path, compression="none", chunk_size=100_000, **options):
        """One MCAP file."""
        with path.open("wb") as file:
            writer = McapWriter(file, chunk_size, CompressionType[compression.upper()], **options)
            writer.start("ros2")
            channels = {}
            for topic, name in self.types.items():
                schema = writer.register_schema(name, "ros2msg", definition_of(name).encode())
                # As Humble writes it.
                qos = {"offered_qos_profiles": f"- history: 3\n  durability: {1 if topic in self.latched else 2}"}
                channels[topic] = writer.register_channel(topic, "cdr", schema, qos)
            for time, topic, data in sorted(self.messages, key=lambda message: message[0]):
                writer.add_message(channels[topic], time, data, time)
            writer.finish()
        return path

    def _qos(self, topic):
        durability = QosDurability.TRANSIENT_LOCAL if topic in self.latched else QosDurability.VOLATILE
        never = QosTime(0, 0)
        reliable, automatic = QosReliability.RELIABLE, QosLiveliness.AUTOMATIC
        return Qos(QosHistory.KEEP_LAST, 1, reliable, durability, never, never, automatic, never, False)


class BagCommand:
    """The command where it does the work itself, with a scripted model and a home of its own."""

    def __init__(self, model, home):
        self.model, self.home = model, home
        self.parameters = {"llm.base_url": model.url, "llm.model": "scripted"}
        self.env = {**os.environ, "LOOKOUT_CACHE": str(home / "cache"), "ROS_HOME": str(home / "ros"), "TZ": "UTC"}
        # No test downloads from the real hub.
        self.env["HF_ENDPOINT"] = f"{model.url}/no-hub"

    def words(self, bag, *words):
        parameters = [f"-p{name}:={value}" for name, value in self.parameters.items()]
        return [str(word) for word in (BUILD / "lookout", *words, *(["--bag", bag] if bag else []), *parameters)]

    def run(self, bag, *words, input=""):
        return subprocess.run(
            self.words(bag, *words), env=self.env, input=input, capture_output=True, text=True, timeout=900
        )

    def lines(self, bag, *words):
        result = self.run(bag, *words, "--json")
        assert result.stdout, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def ask(self, bag, *words):
        return self.lines(bag, "ask", "What do you see?", *words)[0]

    def call(self, bag, name, words=(), **arguments):
        """Has the model call one tool, and returns its result: as JSON where it is."""
        self.model.script(calling((name, arguments)), Reply("Done."))
        self.ending = self.ask(bag, *words)
        (text,) = [m["content"] for m in self.model.requests[-1].body["messages"] if m["role"] == "tool"]
        return json.JSONDecoder().raw_decode(text)[0] if text.startswith("{") else text
