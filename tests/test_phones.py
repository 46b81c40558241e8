"""Alerts in the services that people have on their phones: a real ntfy, and the others' published rules."""

import email
import json
import os
import re
import subprocess
import urllib.request

import pytest
from support import is_listening, wait_for
from support.model import Reply
from support.node import free_port, stop
from support.pictures import noise, pixels_of, raw
from support.webhook import Webhook

# Long, not ASCII, and full of what each service would take for markup.
WORDS = "Yes. Pâté @everyone <!channel> [a](b) **c** " + "🔥*" * 2000


@pytest.fixture
def webhook():
    with Webhook() as webhook:
        yield webhook


@pytest.fixture
def watch(start, robot, model):
    """Starts a node whose watch triggers at once, on a picture that is large as a file."""

    def watch(url, format, **parameters):
        model.script(Reply(WORDS))
        robot.publish("front/image_raw", raw(noise(1280, 960)), hz=2)
        parameters = {f"watch.{name}": value for name, value in parameters.items()}
        parameters |= {"watch.webhook_env": "HOOK", "watch.webhook_format": format, "watch.conditions": ["a fire"]}
        return start(parameters | {"watch.frames_per_call": 1, "watch.min_side": 1280}, env={"HOOK": url})

    return watch


@pytest.fixture
def ntfy(tmp_path, request):
    """The URL of a topic. Attachments are off unless the server is given a folder for them."""
    if not os.environ.get("LOOKOUT_NTFY"):
        pytest.skip("needs ntfy, which scripts/test installs if it has micromamba")
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    options = ["--attachment-cache-dir", tmp_path / "attachments"] if request.param == "with attachments" else []
    server = subprocess.Popen([os.environ["LOOKOUT_NTFY"], "serve", "-l", f"127.0.0.1:{port}", "-B", url, *options])
    wait_for(lambda: is_listening(port), "ntfy")
    yield f"{url}/robot7"
    stop(server)


def open_url(url):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30)


@pytest.mark.parametrize("ntfy", ["with attachments", "without"], indirect=True)
def test_ntfy_shows_the_words_and_the_picture_if_it_can(watch, ntfy, tmp_path):
    with open_url(f"{ntfy}/json") as phone:
        watch(ntfy, "ntfy")
        message = next(event for event in map(json.loads, phone) if event["event"] == "message")
    assert '"a fire" is triggered' in message["message"] and "Pâté @everyone" in message["message"]
    assert (message["priority"], "attachment" in message) == (4, (tmp_path / "attachments").exists())
    if "attachment" in message:
        # ntfy tells its subscribers before it has stored the message, and serves no attachment until it has.
        wait_for(lambda: open_url(f"{ntfy}/json?poll=1").read(), "ntfy to store the message")
        picture = open_url(message["attachment"]["url"]).read()
        assert message["attachment"]["type"] == "image/jpeg" and len(picture) <= 100_000 and pixels_of(picture).size


def test_discord_gets_a_small_picture_and_no_markup_or_mention(watch, webhook):
    watch(webhook.url, "discord")
    _, _, kind, data = wait_for(lambda: webhook.posts, "the post")[0]
    form = email.message_from_bytes(f"Content-Type: {kind}\n\n".encode() + data).get_payload()
    parts = {part.get_param("name", header="Content-Disposition"): part for part in form}
    message = json.loads(parts["payload_json"].get_payload(decode=True))
    assert len(message["content"].encode("utf-16-le")) // 2 <= 2000 and message["allowed_mentions"] == {"parse": []}
    assert r"\[a\](b) \*\*c\*\*" in message["content"]
    assert parts["files[0]"].get_filename().endswith(".jpeg") and len(data) < 110_000
    assert pixels_of(parts["files[0]"].get_payload(decode=True)).size


def test_teams_gets_an_adaptive_card_of_plain_text(watch, webhook):
    watch(webhook.url, "teams")
    (body,) = wait_for(lambda: webhook.bodies, "the post")
    (attachment,) = body["attachments"]
    assert (body["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    (block,) = attachment["content"]["body"]
    assert block["type"] == "RichTextBlock" and '"a fire" is triggered' in block["inlines"][0]["text"]
    assert len(webhook.posts[0][3]) < 28_000


def test_a_chat_hears_of_no_brief_blindness_but_of_a_node_that_stops(watch, webhook, robot):
    node = watch(webhook.url, "slack")
    wait_for(lambda: webhook.bodies, "the post")
    (camera,) = robot._sensors
    camera.freeze()
    wait_for(lambda: node.alerts and node.alerts[-1]["type"] == "blind", "the blindness")
    camera.start()
    wait_for(lambda: node.alerts[-1]["type"] == "resumed", "its end")
    stop(node.process)
    assert [re.search(r'" is (\w+)', body["text"])[1] for body in webhook.bodies] == ["triggered", "blind"]
    assert "&lt;!channel&gt;" in webhook.bodies[0]["text"] and "image" not in webhook.bodies[0]


def test_the_kinds_of_alert_can_be_chosen(watch, webhook):
    node = watch(webhook.url, "json", webhook_alerts=["blind"])
    wait_for(lambda: node.alerts, "the alert")
    stop(node.process)
    assert [body["alert"]["type"] for body in webhook.bodies] == ["blind"]


def test_a_service_that_asks_for_a_pause_gets_it(watch, webhook):
    webhook.status, webhook.retry_after = 429, 4
    watch(webhook.url, "discord")
    wait_for(lambda: len(webhook.posts) >= 2, "a second try")
    assert webhook.posts[1][0] - webhook.posts[0][0] >= 4


def test_doctor_posts_a_test_only_when_asked_and_it_is_no_alert(start, camera, webhook):
    node = start({"watch.webhook_env": "HOOK"}, env={"HOOK": webhook.url})
    assert "webhook" not in node.command("doctor").stdout and not webhook.posts
    assert "ok    webhook it took a test with a picture" in node.command("doctor", "--test-alert").stdout
    assert [(body["alert"], "this is a test" in body["text"]) for body in webhook.bodies] == [(None, True)]
    webhook.status = 404
    result = node.command("doctor", "--test-alert")
    assert "fail  webhook the webhook refused an alert with HTTP 404" in result.stdout
    assert webhook.secret not in result.stdout + result.stderr
