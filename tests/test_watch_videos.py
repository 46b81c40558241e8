"""What a watch catches in labelled videos, in real time, with a real small model. It takes four minutes."""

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
    # What is caught in real time depends on the machine's speed.
    pytest.mark.skipif(not os.environ.get("LOOKOUT_BENCHMARK"), reason="runs only with LOOKOUT_BENCHMARK=1"),
]

FPS = 5
# What docs/watches.md advises for a local model.
BUDGET = 100_000
# Each video's condition, and the labelled intervals in which this model finds it when it is shown every second.
VIDEOS = {"people_one_by_one": ("a person is in view", 6), "cars_overhead": ("a car is in view", 2)}


def read_labelled(name):
    frames = [frame[..., ::-1] for frame in read_video(name)]
    labels = json.loads(sample(f"video/{name}.json").read_text())
    return frames, labels["person"] if labels["person"]["visible"] else labels["queries"][0]


class Player:
    """Shows the video as a camera. A frame that is held gets a sensor's noise, or it would pass for frozen."""

    def __init__(self, robot, frames):
        self.frames, self.index, self.random = frames, 0, np.random.default_rng(0)
        robot.publish("cam/image_raw", self.frame(0), hz=FPS).show_each(self.frame)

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


@pytest.mark.parametrize("name", VIDEOS)
def test_a_small_model_finds_in_real_time_what_it_finds_in_single_frames(smolvlm, robot, start, name):
    condition, findable = VIDEOS[name]
    frames, labels = read_labelled(name)
    player = Player(robot, frames)
    node = start({**smolvlm, "watch.calls_per_hour": BUDGET})
    node.ending(node.send("This loads the model."), 150)
    node.ask(None, watch=condition)
    wait_for(lambda: any(watch["clear"] for watch in node.status["watches"]), "the first verdict", 120)
    player.play()
    statuses = len(node.statuses)
    wait_for(lambda: len(node.statuses) > statuses and node.status["watches"][0]["clear"], "the last verdict", 120)

    (watch,) = node.status["watches"]
    triggers = [alert for alert in node.alerts if alert["type"] == "triggered"]
    seen_at = [float(alert["evidence"][0]["frame_id"]) for alert in triggers]
    hits = sum(any(start <= at < end for at in seen_at) for start, end in labels["visible"])
    false = sum(not any(start <= at < end for start, end in labels["visible"] + labels["marginal"]) for at in seen_at)
    delays = [datetime.fromisoformat(a["time"]) - datetime.fromisoformat(a["frame_time"]) for a in triggers]
    print(
        f"\nRESULT {name}: {hits} of {len(labels['visible'])}, {false} false, alerts at {seen_at}, "
        f"{watch['calls']} calls, longest delay {max(delays, default=None)}. {watch['pace']}",
        *(alert["text"] for alert in node.alerts if alert["type"] == "blind"),
        sep="\nRESULT   blind: ",
    )
    assert (hits >= findable, false, watch["frames_per_call"]) == (True, 0, 1)
