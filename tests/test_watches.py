"""Watches through the node: their topics, the command, restarts and the webhook.

tests/engine has what a watch covers and when it is blind, on controlled time.
"""

import base64
import json
import re
import signal

import pytest
from std_msgs.msg import Bool
from support import wait_for
from support.judge import is_check, table_judge
from support.model import Reply, calling
from support.node import stop
from support.pictures import GREEN, RED, noise, raw, solid
from support.webhook import Webhook
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

CONDITION = "the light is green"


def judge(request):
    if not is_check(request):
        return Reply("An answer.")
    return Reply("Yes, it is green." if GREEN in request.colours else "No.")


def expect(node, *types):
    wait_for(lambda: len(node.alerts) >= len(types), f"the alerts {types}", 45)
    assert [alert["type"] for alert in node.alerts] == list(types)
    return node.alerts[-1]


@pytest.fixture
def webhook():
    with Webhook() as webhook:
        yield webhook


def test_a_watch_is_acknowledged_listed_and_cancelled(node, camera, model):
    model.script(judge)
    started, pace = node.ask_plainly(f'{{"watch": "{CONDITION}", "id": "light"}}').splitlines()
    assert started == f"Watch light has started: {CONDITION}"
    assert re.fullmatch(r"Whatever stays in view for 7\.\d s is examined.* would make that 1 s.", pace)
    assert wait_for(lambda: node.status["watches"], "the list")[0]["condition"] == CONDITION
    evidence = node.listen_to_evidence()
    camera.show(raw(solid(GREEN)))
    alert = expect(node, "triggered")
    assert (alert["watch"], alert["text"]) == ("light", "Yes, it is green.")
    assert (alert["camera"], alert["frame_time"]) == (camera.topic, alert["evidence"][0]["time"])
    wait_for(lambda: model.requests[-1].files[0] in [bytes(picture.data) for picture in evidence], "the frame")
    listed = node.command("watch", "--list").stdout
    assert re.search(rf"  {camera.topic}  [\d.]+% of \d+ s covered, every 7.\d s in motion", listed)
    assert "examined at 64x48 after" in listed

    node.cancel("light")
    expect(node, "triggered", "ended")
    wait_for(lambda: node.events_of("light", "watch_ended") and not node.status["watches"], "the watch to end")
    assert node.ask(None, watch=CONDITION, cameras=["/absent"])["code"] == "unknown_camera"


def test_the_command_says_the_pace_and_the_terms(node, robot, model):
    model.script(table_judge())
    for number in range(3):
        node.wait_for_camera(robot.publish(f"cam{number}/image_raw", raw(solid(RED))))
    said = node.command("watch", "--detach", "--for-s", 5, "--hours", "0-23:59", "someone is loitering").stderr
    assert re.search(r"for 3\.\d s is examined. A watch.calls_per_hour of 2200 would make that 1 s", said)
    assert all(words in said for words in ["held for 5 s", "hours 00:00-23:59", "give it in for_s"])


def test_a_detectors_box_is_cut_from_the_full_frame(start, robot, model):
    """The camera moves, so nothing but the detector can point at the speck."""
    visitor = Detection2D(results=[ObjectHypothesisWithPose(), ObjectHypothesisWithPose()], id="7")
    visitor.results[1].hypothesis.class_id, visitor.results[1].hypothesis.score = "person", 0.9
    box = visitor.bbox
    box.center.position.x, box.center.position.y, box.size_x, box.size_y = 503.0, 305.0, 6.0, 10.0

    def frame(number):
        pixels = (noise(8, 6, number) | (128, 0, 0)).astype("uint8").repeat(80, 0).repeat(80, 1)
        pixels[300:310, 500:506] = GREEN
        return raw(pixels)

    robot.publish("front/image_raw", frame(0)).show_each(frame)
    model.script(table_judge())
    node = start({"watch.detections": ["front/image_raw=front/detections"], "watch.conditions": [CONDITION]})
    wait_for(lambda: any(watch["clear"] for watch in node.status["watches"]), "a no for the whole frame")
    assert "detections has no publisher" in node.status["watch_faults"][0]

    robot.publish("front/detections", Detection2DArray(detections=[visitor]))
    (seen,) = expect(node, "triggered")["evidence"]
    assert "close-up" in seen["caption"] and seen["size"] == [448, 448]
    assert [round(side / 10) for side in seen["mark"]["box"]] == [49, 48, 51, 52]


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
    assert [request.body["model"] for request in model.requests] == ["cheap", "cheap", "scripted"]
    node.process.send_signal(signal.SIGTERM)
    wait_for(lambda: node.alerts and node.alerts[-1]["text"] == "the node is shutting down", "the last alert")


def test_the_clear_topic_is_true_only_while_the_watch_sees_nothing(node, robot, camera, model):
    model.script(judge)
    heard = robot.listen("lookout/watches/watch_3rd_aisle/clear", Bool)

    def says(value):
        count = len(heard)
        wait_for(lambda: len(heard) > count and heard[-1].data == value, f"clear to be {value}")

    node.ask(None, watch=CONDITION, id="3rd aisle")
    says(True)
    for spoil, mend in [
        (lambda: camera.show(raw(solid(GREEN))), lambda: camera.show(raw(solid(RED)))),
        (camera.freeze, camera.start),
    ]:
        spoil()
        says(False)
        mend()
        says(True)
    node.cancel("3rd aisle")
    says(False)


def test_a_watch_outlives_a_kill_and_its_gap_is_announced(node, start, camera, model):
    model.script(judge)
    assert node.command("watch", "--detach", "--id", "light", CONDITION).stdout == "light\n"
    node.process.kill()
    node.process.wait()
    camera.show(raw(solid(GREEN)))

    again = start(home=node.home)
    assert expect(again, "blind", "triggered", "resumed")["watch"] == "light"
    assert "restarted" in again.alerts[0]["text"]
    assert again.alerts[0]["gap"]["from"] < again.alerts[0]["gap"]["to"]


def test_the_watch_of_a_command_that_is_killed_ends(node, model):
    model.script(judge)
    command = node.start_command("watch", CONDITION)
    wait_for(lambda: node.status["watches"], "the watch")
    node.wait_for_seconds(12)
    assert (len(node.status["watches"]), node.alerts) == (1, [])
    command.kill()
    assert "stopped renewing" in expect(node, "ended")["text"]


def test_the_webhook_gets_alerts_in_order_through_an_outage_and_its_url_is_secret(start, camera, model, webhook):
    model.script(lambda request: Reply("Yes <!channel>") if GREEN in request.colours else Reply("No."))
    webhook.status, webhook.retry_after = 503, 1
    node = start({"watch.webhook_env": "HOOK"}, env={"HOOK": webhook.url})
    node.ask(None, watch=CONDITION, id="light")
    camera.show(raw(solid(GREEN)))
    expect(node, "triggered")
    picture = model.requests[-1].files[0]
    camera.show(raw(solid(RED)))
    expect(node, "triggered", "cleared")
    assert "HTTP 503" in wait_for(lambda: node.status["watch_faults"], "the fault")[0]

    webhook.status = 200
    wait_for(lambda: len(webhook.bodies) == 2, "the posts", 45)
    stop(node.process)
    assert [body["alert"]["type"] for body in webhook.bodies] == ["triggered", "cleared", "blind"]
    first = webhook.bodies[0]
    assert first["image"] == "data:image/png;base64," + base64.b64encode(picture).decode()
    assert f'"{CONDITION}" is triggered on {camera.topic}' in first["text"]
    assert first["text"].endswith("Yes &lt;!channel&gt;")
    assert webhook.secret not in node.console + json.dumps([node.statuses, node.alerts])


@pytest.mark.parametrize("status", [408, 429, 503])
def test_a_webhook_that_is_busy_gets_the_alert_later(start, camera, model, webhook, status):
    model.script(judge)
    webhook.status = status
    camera.show(raw(solid(GREEN)))
    node = start({"watch.webhook_env": "HOOK", "watch.conditions": [CONDITION]}, env={"HOOK": webhook.url})
    wait_for(lambda: f"HTTP {status}" in str(node.status["watch_faults"]), "the fault")
    webhook.status = 200
    (body,) = wait_for(lambda: webhook.bodies, "the post")
    assert (body["alert"]["type"], body["dropped"]) == ("triggered", 0)


@pytest.mark.parametrize("status", [413, 500, 503])
def test_a_webhook_that_fails_on_the_picture_gets_the_words(start, camera, model, webhook, status):
    model.script(judge)
    webhook.status_of_pictures = status
    camera.show(raw(solid(GREEN)))
    start({"watch.webhook_env": "HOOK", "watch.conditions": [CONDITION]}, env={"HOOK": webhook.url})
    (body,) = wait_for(lambda: webhook.bodies, "the post")
    assert (body["alert"]["type"], body["image"]) == ("triggered", None)
