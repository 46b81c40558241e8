"""Watches and alerts in the operator's page."""

import re
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect
from support import wait_for
from support.browser import HOSTILE, expect_loaded, watch
from support.model import Reply
from support.pictures import BLUE, raw, solid

HIDE_AND_RECORD = """
Object.defineProperty(document, "hidden", { value: true });
document.hasFocus = () => false;
globalThis.heard = [];
globalThis.Notification = class {
  static permission = "granted";
  constructor(title) { heard.push(title); }
};
OscillatorNode.prototype.stop = () => heard.push("beep");
"""


@pytest.fixture(autouse=True)
def says_no(model):
    model.script(Reply("No."))


def test_an_alert_reaches_a_hidden_tab_and_stays_unread_until_it_is_seen(page, open_page, node, model, camera, restart):
    watch(page, HOSTILE)
    expect(page.locator("#triggered")).to_have_text("Nothing triggered")
    page.evaluate(f"() => {{ {HIDE_AND_RECORD} }}")
    model.script(Reply(f"Yes {HOSTILE}"))
    camera.show(raw(solid(BLUE)))
    expect(page).to_have_title(re.compile(r"^\(1\) lookout"))
    assert page.evaluate("heard") == ["beep", HOSTILE]

    other = open_page()
    other.get_by_text("1 unread", exact=True).click()
    expect(other.locator(".alert.unread")).to_contain_text(f"Yes {HOSTILE}")
    expect(other.locator(".alert figcaption")).to_contain_text(camera.topic)
    expect_loaded(other.locator(".alert img"), 64)
    assert other.locator("#watches :is(script, img[src=x])").count() == 0

    other.get_by_role("button", name="Cancel").click()
    expect(other.locator(".watch > header .badge")).to_have_text("ended")
    node = restart(node)
    other = open_page()
    expect(other.locator("#triggered")).to_have_text("1 unread")
    other.get_by_role("button", name="Mark seen").click()
    expect(page).to_have_title(re.compile("^lookout"))
    restart(node)
    expect(open_page().locator("#triggered")).to_have_text("No watch")


def test_a_double_click_cancels_one_watch_which_can_be_restarted(page, node, robot, camera):
    robot.publish("rear/image_raw", raw(solid(BLUE)))
    page.get_by_label("Camera to watch").select_option(label="rear")
    for condition in ("smoke", "a spill"):
        watch(page, condition)
        expect(page.locator(".watch .condition").last).to_have_text(condition)
    watch(page, " Smoke ")
    expect(page.locator("#problem")).to_have_text("Not watching: that is being watched for already.")

    page.get_by_role("button", name="Cancel").first.dblclick(delay=300)
    expect(page.locator(".watch > header .badge")).to_have_text(["ended", "watching"])
    # It is restarted under its own id, which the check for queries that end twice must not see.
    node.events.clear()
    page.get_by_role("button", name="Restart").click()
    expect(page.locator(".watch > header .badge")).to_have_text(["watching", "watching"])
    expect(page.locator(".coverage")).to_have_text([re.compile(r"^rear, 100% of [\d.]+ s covered")] * 2)
    assert [alert["type"] for alert in node.alerts] == ["ended"]


def test_the_page_says_the_pace_and_keeps_a_watchs_terms_over_a_restart(page, node):
    page.get_by_text("How long and when").click()
    page.get_by_label("Seconds that it must hold").fill("5")
    page.get_by_label("Hours").fill("10pm-6am")
    watch(page, "someone is loitering")
    expect(page.locator("#problem")).to_contain_text("as in 22:00-06:00")
    later = datetime.now().astimezone() + timedelta(hours=2)
    hours = f"{later:%H}:00-{later:%H}:30"
    page.get_by_label("Hours").fill(hours)
    watch(page, "someone is loitering")
    expect(page.locator("#watch-pace")).to_have_text(
        re.compile(r"for 7\.\d s is examined.* of 4400 would make that 1 s")
    )

    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".watch > header .badge")).to_have_text("ended")
    node.events.clear()
    page.get_by_role("button", name="Restart").click()
    expect(page.locator(".watch > header .badge")).to_have_text("off")
    expect(page.locator(".watch .terms")).to_contain_text(f"For 5 s. In the hours {hours}. The model sees single")


def test_a_blind_watch_says_why_and_how_much_it_has_lost(page, camera):
    watch(page, "smoke")
    expect(page.locator(".coverage")).to_have_text(re.compile(r"^front, 100% of [\d.]+ s covered"))
    camera.freeze()
    expect(page.locator(".watch .cause")).to_contain_text("front is stale: no frame for")
    expect(page.locator("#triggered")).to_have_text("1 unread, 1 blind")
    camera.start()
    expect(page.locator(".coverage")).to_have_text(re.compile(r"^front, \d\d?% of"))


def test_many_alerts_and_many_questions_do_not_push_each_other_out(node, model, restart, open_page):
    node.ask("The first question?")
    model.script(Reply("Yes."))
    for number in range(12):
        node.ending(node.send(watch="smoke", id="smoke", conversation=None))
        wait_for(lambda count=number * 2 + 1: len(node.alerts) == count, "the watch to trigger")
        node.cancel("smoke")
        wait_for(lambda: node.events[-1]["type"] == "watch_ended", "the watch to end")
        node.events.clear()
    for _ in range(25):
        node.ask()
    restart(node)

    page = open_page()
    page.get_by_text("12 unread", exact=True).last.click()
    expect(page.locator(".alert")).to_have_count(20)
    page.get_by_role("button", name="Older alerts").click()
    expect(page.locator(".alert .badge")).to_have_text(["ended", "triggered"] * 12)
    page.get_by_role("button", name="Older questions").click()
    expect(page.locator("#chat .question").first).to_have_text("The first question?")


@pytest.mark.parametrize("parameters", [{"watch.conditions": [f"condition {number}" for number in range(16)]}])
def test_a_refused_watch_says_why_and_a_restarted_one_is_not_doubled(page, node, restart):
    watch(page, "smoke")
    expect(page.locator("#problem")).to_contain_text(re.compile("Not watching: .*16"))
    expect(page.get_by_label("Condition")).to_have_value("smoke")
    page.get_by_role("button", name="Cancel").first.click()
    page.get_by_role("button", name="Restart").click()
    expect(page.get_by_role("button", name="Cancel")).to_have_count(16)
    assert len(restart(node).status["watches"]) == 16
