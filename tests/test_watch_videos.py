"""What a watch catches in labelled videos, with a real small model. It takes a quarter of an hour."""

import json
import os
import time
from datetime import datetime

import numpy as np
import pytest
from support import sample, wait_for
from support.pictures import raw
from support.video import read_video

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(not os.environ.get("LOOKOUT_BENCHMARK"), reason="runs only with LOOKOUT_BENCHMARK=1"),
]

FPS = 5
VIDEOS = {"people_one_by_one": "a person is in view", "cars_overhead": "a car is in view"}


def read_labelled(name):
    frames = [frame[..., ::-1] for frame in read_video(name)]
    labels = json.loads(sample(f"video/{name}.json").read_text())
    return frames, labels["person"] if labels["person"]["visible"] else labels["queries"][0]


class Player:
    """Shows the video as a camera. A frame that is held gets a sensor's noise, or it would pass for frozen."""

    def __init__(self, robot, frames):
        self.frames, self.index, self.random = frames, 0, np.random.default_rng(0)
        self.camera = robot.publish("cam/image_raw", self.frame(0), hz=FPS)
        self.camera.show_each(self.frame)

    def frame(self, _):
        pixels = self.frames[self.index]
        message = raw(pixels ^ self.random.integers(0, 2, pixels.shape, np.uint8))
        message.header.frame_id = str(self.index / FPS)
        return message

    def play(self):
        started = time.monotonic()
        for index in range(len(self.frames)):
            self.index = index
            time.sleep(max(0, started + (self.index + 1) / FPS - time.monotonic()))

    def step(self, node):
        """Holds each second's frame until it has had its verdict, so that no check has two."""
        for index in range(0, len(self.frames), FPS):
            self.index = index
            self.camera.wait_for_frames(3)
            wait_for_verdicts(node)


def wait_for_verdicts(node):
    seen = len(node.statuses)

    def is_done():
        cameras = node.status["watches"][0]["cameras"]
        return len(node.statuses) > seen and cameras and not cameras[0]["waiting"] and cameras[0]["calls"]

    wait_for(is_done, "the verdicts", 600)


@pytest.mark.parametrize("name", VIDEOS)
@pytest.mark.parametrize("mode", ["single frames", "batches"])
def test_the_alerts_against_the_labels(smolvlm, robot, start, name, mode):
    frames, labels = read_labelled(name)
    player = Player(robot, frames)
    budget = {"watch.calls_per_hour": 100_000} if mode == "single frames" else {}
    node = start({**smolvlm, **budget})
    node.ending(node.send("This loads the model."), 150)
    node.ask(None, watch=VIDEOS[name])
    wait_for(lambda: node.status["watches"], "the watch")
    wait_for_verdicts(node)
    player.step(node) if mode == "single frames" else player.play()
    wait_for_verdicts(node)

    triggers = [alert for alert in node.alerts if alert["type"] == "triggered" and alert["frame_time"]]
    seen_at = [float(alert["evidence"][0]["frame_id"]) for alert in triggers]
    hits = sum(any(start <= at < end for at in seen_at) for start, end in labels["visible"])
    false = sum(not any(start <= at < end for start, end in labels["visible"] + labels["marginal"]) for at in seen_at)
    delays = [datetime.fromisoformat(a["time"]) - datetime.fromisoformat(a["frame_time"]) for a in triggers]
    print(
        f"\nRESULT {name}, {mode}: {hits} hits, {len(labels['visible']) - hits} misses, {false} false alerts, "
        f"{len(triggers)} alerts at {seen_at}, {node.status['watches'][0]['calls']} calls, "
        f"longest delay {max(delays, default=None)}",
        *(alert["text"] for alert in node.alerts if alert["type"] == "blind"),
        sep="\nRESULT   blind: ",
    )
    assert false == 0
