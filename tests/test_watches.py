"""Watches through the node: their topics, the command, restarts and the webhook.

tests/engine has what a watch covers and when it is blind, on controlled time.
"""

import base64
import json
import signal

import pytest
from std_msgs.msg import Bool
from support import wait_for
from support.model import Reply, calling
from support.node import stop
from support.pictures import GREEN, RED, raw, solid
from support.webhook import Webhook

CONDITION = "the light is green"


def is_check(request):
    return "yes or no" in request.text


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
    assert node.ask_plainly(f'{{"watch": "{CONDITION}", "id": "light"}}') == f"Watch light has started: {CONDITION}"
    assert wait_for(lambda: node.status["watches"], "the list")[0]["condition"] == CONDITION
    evidence = node.listen_to_evidence()
    camera.show(raw(solid(GREEN)))
    alert = expect(node, "triggered")
    assert (alert["watch"], alert["text"]) == ("light", "Yes, it is green.")
    assert (alert["camera"], alert["frame_time"]) == (camera.topic, alert["evidence"][0]["time"])
    wait_for(lambda: model.requests[-1].files[0] in [bytes(picture.data) for picture in evidence], "the frame")
    listed = node.command("watch", "--list").stdout
    assert f"  {camera.topic}  100.0% of" in listed
    assert "examined at 64x48 after" in listed

    node.cancel("light")
    expect(node, "triggered", "ended")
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
    assert expect(again, "blind", "resumed", "triggered")["watch"] == "light"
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
    webhook.status = 503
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


def test_a_webhook_that_refuses_the_picture_gets_the_words(start, camera, model, webhook):
    model.script(judge)
    webhook.takes_pictures = False
    camera.show(raw(solid(GREEN)))
    start({"watch.webhook_env": "HOOK", "watch.conditions": [CONDITION]}, env={"HOOK": webhook.url})
    (body,) = wait_for(lambda: webhook.bodies, "the post")
    assert (body["alert"]["type"], body["image"]) == ("triggered", None)
