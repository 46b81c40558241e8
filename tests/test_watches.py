"""Standing watches: silence must mean "watched, and nothing happened"."""

import signal
import time

import numpy as np
from support import wait_for
from support.model import Reply, calling, never
from support.pictures import BLUE, GREEN, RED, compressed, file_of, noise, raw, solid

CONDITION = "the light is green"


def is_check(request):
    return "yes or no" in request.text


def judge(request):
    if not is_check(request):
        return Reply("An answer.")
    return Reply("Yes, it is green." if request.colours == [GREEN] else "No.")


def expect(node, *types):
    wait_for(lambda: len(node.alerts) >= len(types), f"the alerts {types}", 45)
    assert [alert["type"] for alert in node.alerts] == list(types)
    return node.alerts[-1]


def test_a_watch_is_acknowledged_listed_and_cancelled(node, camera, model):
    model.script(judge)
    assert node.ask_plainly(f'{{"watch": "{CONDITION}", "id": "light"}}') == f"Watch light has started: {CONDITION}"
    assert wait_for(lambda: node.status["watches"], "the list")[0]["condition"] == CONDITION
    evidence = node.listen_to_evidence()
    camera.show(raw(solid(GREEN)))
    alert = expect(node, "triggered")
    assert (alert["watch"], alert["text"], alert["evidence"][0]["camera"]) == (
        "light",
        "Yes, it is green.",
        camera.topic,
    )
    wait_for(lambda: model.requests[-1].files[0] in [bytes(picture.data) for picture in evidence], "the frame")

    node.cancel("light")
    wait_for(lambda: node.events_of("light", "watch_ended") and not node.status["watches"], "the watch to end")
    assert node.ask(None, watch=CONDITION, cameras=["/absent"])["code"] == "unknown_camera"


def test_the_model_can_start_a_watch_once(node, model):
    def keen(request):
        is_done = is_check(request) or request.roles.count("tool") == 2
        return Reply("No more.") if is_done else calling(("watch", {"condition": CONDITION}))

    model.script(keen)
    first, second = node.events_of(node.ask()["id"], "tool_result")
    assert ("has started" in first["text"], "standing already" in second["text"]) == (True, True)
    assert [watch["condition"] for watch in wait_for(lambda: node.status["watches"], "the watch")] == [CONDITION]


def test_a_configured_watch_uses_its_own_model_and_goes_blind_with_the_node(start, camera, model):
    camera.show(raw(solid(GREEN)))
    model.script(judge)
    node = start({"watch.conditions": [CONDITION], "watch.model": "cheap"})
    wait_for(lambda: any(watch["triggered"] for watch in node.status["watches"]), "the watch")
    node.ask()
    assert [request.body["model"] for request in model.requests] == ["cheap", "scripted"]
    node.process.send_signal(signal.SIGTERM)
    wait_for(lambda: node.alerts and node.alerts[-1]["text"] == "the node is shutting down", "the last alert")


def test_a_still_noisy_scene_costs_one_call_a_minute(robot, start, model):
    random = np.random.default_rng(0)
    scene = np.linspace(40, 200, 320)[None, :, None] + np.zeros((240, 1, 3))
    frames = [raw(np.clip(random.normal(scene, 12), 0, 255).astype(np.uint8)) for _ in range(41)]
    camera = robot.publish("cam/image_raw", frames[0], hz=10)
    camera.show(*frames)
    model.script(Reply("No."))
    node = start({"watch.conditions": [CONDITION]})
    camera.wait_for_frames(600)
    assert (len(model.requests), node.alerts) == (1, [])


def test_checks_are_two_seconds_apart_and_a_brief_event_between_them_is_seen(node, camera, model):
    times = []
    model.script(lambda request: times.append(time.monotonic()) or judge(request))
    node.ask(None, watch=CONDITION)
    wait_for(lambda: times, "the first check")
    camera.show(raw(solid(GREEN)))
    camera.wait_for_frames(20)
    camera.show(raw(solid(RED)))
    expect(node, "triggered", "cleared")
    assert min(np.diff(times)) >= 2


def test_each_loss_of_sight_is_told_and_so_is_its_return(node, camera, model):
    model.script(judge)
    node.ask(None, watch=CONDITION)
    wait_for(lambda: model.requests, "the first check")
    told = []
    for reply, colour, cause in [(Reply("Perhaps."), BLUE, "no verdict"), (Reply("Down", status=500), RED, "HTTP 500")]:
        model.script(reply, judge)
        camera.show(raw(solid(colour)))
        told += ["blind", "resumed"]
        expect(node, *told)
        assert cause in node.alerts[-2]["text"]

    camera.freeze()
    assert "is stale" in expect(node, *told, "blind")["text"]
    camera.show(raw(solid(GREEN)))
    camera.start()
    expect(node, *told, "blind", "resumed", "triggered")


def test_a_spent_budget_is_blindness(start, camera, model):
    model.script(judge)
    node = start({"watch.calls_per_hour": 1})
    node.ask(None, watch=CONDITION)
    wait_for(lambda: model.requests, "the only check")
    camera.show(raw(solid(GREEN)))
    assert "budget" in expect(node, "blind")["text"]
    assert len(model.requests) == 1


def test_questions_go_first_and_a_starved_watch_says_so(node, model):
    model.script(never())
    node.ask(None, watch=CONDITION)
    wait_for(lambda: model.requests, "the first check")
    question = node.send("This takes long.")
    wait_for(lambda: model.requests[0].hung_up, "the check to give way")
    assert "waited 30s for a verdict" in expect(node, "blind")["text"]
    assert len(model.requests) == 2

    model.script(judge)
    node.cancel(question)
    expect(node, "blind", "resumed")


def test_one_camera_is_enough_to_trigger(node, robot, camera, model):
    model.script(judge)
    rear = robot.publish("rear/image_raw", raw(solid(GREEN)))
    node.wait_for_camera(rear)
    node.ask(None, watch=CONDITION)
    assert expect(node, "triggered")["evidence"][0]["camera"] == rear.topic
    camera.show(raw(solid(BLUE)))
    wait_for(lambda: model.requests[-1].colours == [BLUE], "the other camera's check")
    rear.show(raw(solid(RED)))
    assert expect(node, "triggered", "cleared")["evidence"][0]["camera"] == rear.topic


def test_what_happens_during_a_question_is_checked_after_it(node, camera, model):
    model.script(never(), never(), judge)
    node.ask(None, watch=CONDITION)
    wait_for(lambda: model.requests, "the first check")
    question = node.send("This takes long.")
    wait_for(lambda: len(model.requests) == 2, "the question")
    for colour in (GREEN, RED):
        camera.show(raw(solid(colour)))
        camera.wait_for_frames(20)
    node.cancel(question)
    expect(node, "triggered", "cleared")
    assert [request.colours for request in model.requests[2:]] == [[RED], [GREEN], [RED]]


def test_frames_that_do_not_decode_are_blindness(robot, start, model):
    file = file_of(noise())
    camera = robot.publish("cam/image/compressed", compressed(file, "png"))
    model.script(Reply("No."))
    node = start({"watch.conditions": [CONDITION]})
    wait_for(lambda: model.requests, "the first check")
    camera.show(compressed(file[:2000], "png"))
    assert "PNG data is truncated" in expect(node, "blind")["text"]
    camera.show(compressed(file, "png"))
    expect(node, "blind", "resumed")
