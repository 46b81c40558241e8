"""A shift in little: questions, a watch and the memory, while cameras and the model server die and come back."""

import collections
import os
import random
from functools import partial

import pytest
from support import wait_for
from support.judge import is_table, table_judge
from support.model import Reply, calling
from support.pictures import noise, raw

pytestmark = pytest.mark.heavy

QUESTIONS = int(os.environ.get("LOOKOUT_SOAK_QUESTIONS", 300))
BATCH = 10
GRAIN = noise(320, 240) & 7
CALLS = [
    ("zoom", {"left": 0, "top": 0, "right": 500, "bottom": 500}),
    ("look_back", {"seconds": 5, "frames": 3}),
    ("read_topic", {"topic": "cam0/image_raw"}),
    ("find", {"from": "10m", "count": 3}),
]


def scene(seed):
    """No two are alike, so that the memory fills."""
    return noise(8, 6, seed).repeat(40, 0).repeat(40, 1) | GRAIN


def plug_in(robot, number):
    camera = robot.publish(f"cam{number}/image_raw", raw(scene(0)), hz=10, reliable=random.random() < 0.5)
    camera.show_each(lambda count: raw(scene(number * 1_000_000 + count)))
    return camera


def at_random(_picture):
    return random.choice(["yes [100, 100, 400, 900]", "no", "no", "cannot tell", "bananas"])


def fickle(request):
    if is_table(request):
        return table_judge(at_random)(request)
    if "tool" not in request.roles and random.random() < 0.3:
        return calling(random.choice(CALLS))
    faults = [Reply("Busy", status=503), Reply("The way", end="cut"), Reply("Nonsense", status=400)]
    return random.choice(faults) if random.random() < 0.05 else Reply("The way is clear for several metres.")


def is_steady(node, is_triggered):
    (watch,) = node.status["watches"]
    return not watch["blind"] and watch["triggered"] == is_triggered and watch["clear"] != is_triggered


def test_every_query_ends_once_and_nothing_grows(robot, start, model):
    random.seed(1)
    cameras = [plug_in(robot, number) for number in range(4)]
    model.script(fickle)
    # Small limits, so that all that is bounded is full by the end of the warm-up.
    limits = {"history.max_mb": 12, "journal.max_mb": 16, "memory.max_mb": 2, "conversation.max_bytes": 2000}
    node = start({**limits, "watch.conditions": ["a person is in the aisle"]})
    codes, samples = collections.Counter(), []

    for batch in range(QUESTIONS // BATCH):
        ids = [node.send(f"Question {batch}.{n}: is the way clear?", conversation=f"c{n % 3}") for n in range(BATCH)]
        victim = batch // 10 % 4
        if batch % 10 == 3:
            cameras[victim].unplug()
            node.wait_for_camera(cameras[victim], live=False)
            wait_for(lambda: node.status["watches"][0]["blind"], "the watch to miss the camera")
        elif batch % 10 == 5:
            cameras[victim] = plug_in(robot, victim)
        elif batch % 10 == 7:
            model.stop()
            node.ending(ids[-1], 60)
            model.start()
        codes.update(node.ending(id, 60).get("code", "answer") for id in ids)

        journal_mb = min(node.journal_files()).stat().st_size / 1e6
        request_mb = max((request.size for request in model.requests if not is_table(request)), default=0) / 1e6
        waiting = sum(camera["waiting"] for camera in node.status["watches"][0]["cameras"])
        stored_mb = sum(file.stat().st_size for file in node.home.rglob("memory.sqlite*")) / 1e6
        files = {"journal_mb": journal_mb, "stored_mb": stored_mb}
        samples.append({**node.resources(), **files, "request_mb": request_mb, "waiting": waiting})
        model.requests.clear()

    wait_for(lambda: len(node.responses) == QUESTIONS, "a response for each question")
    # Whatever the watch has been through, it follows a model that is steady again.
    for verdict, is_triggered in [("yes", True), ("no", False)]:
        model.script(table_judge(lambda _picture, verdict=verdict: verdict))
        wait_for(partial(is_steady, node, is_triggered), f"the watch to follow a steady {verdict}", 120)
    kinds = {"triggered", "cleared", "blind", "resumed"}
    wait_for(lambda: kinds <= {alert["type"] for alert in node.alerts}, "each kind of alert")
    third = len(samples) // 3
    middle, last = (
        {key: max(s[key] for s in part) for key in part[0]} for part in (samples[third:-third], samples[-third:])
    )
    print(
        f"\n{QUESTIONS} questions: {dict(codes)}; alerts: {dict(collections.Counter(a['type'] for a in node.alerts))}"
    )
    for key in ("memory_mb", "threads", "descriptors", "request_mb", "journal_mb", "stored_mb", "waiting"):
        print(f"{key:12} peak in the middle third {middle[key]:7.2f}, in the last {last[key]:7.2f}")

    assert codes["answer"] > QUESTIONS * 0.75
    assert set(codes) <= {"answer", "model_unreachable", "model_rejected", "reply_cut"}
    # Pools of threads and connections rise and fall with how many calls happen to overlap.
    assert last["threads"] <= middle["threads"] + 4
    assert last["descriptors"] <= middle["descriptors"] + 4
    assert last["memory_mb"] <= middle["memory_mb"] * 1.15
    assert last["request_mb"] <= middle["request_mb"] * 1.1
    assert last["journal_mb"] <= limits["journal.max_mb"]
    assert 0 < last["stored_mb"] <= limits["memory.max_mb"] and node.status["memory"]["fault"] is None
