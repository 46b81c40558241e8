"""Watches and alerts in the operator's page."""

import re
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect
from support import wait_for
from support.browser import HOSTILE, expect_loaded, show_view, watch
from support.model import Reply
from support.pictures import BLUE, RED, raw, solid
from support.robot import transform

# A watch that starts in the middle of a round of sampling gets its first frame 0.25 s later, and says so.
COVERED_THROUGHOUT = r"(100|9\d)% of [\d.]+ s covered"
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
    expect(other.locator(".watch > header .badge")).to_have_text("triggered, now ended")
    node = restart(node)
    other = open_page()
    expect(other.locator("#triggered")).to_have_text("1 triggered, 1 unread")
    other.get_by_role("button", name="Mark seen").click()
    expect(page).to_have_title(re.compile("^lookout"))
    restart(node)
    expect(open_page().locator("#triggered")).to_have_text("No watch")


def test_an_unread_trigger_stays_on_top_when_its_watch_has_cleared_and_gone_blind(page, node, robot, model, camera):
    robot.publish("tf", transform("map", "base_link", x=1))
    node.wait_for_result("get_pose")
    # A frame from before the first transform has no pose.
    node.wait_for_seconds(2)
    model.script(Reply("Yes."))
    watch(page, "smoke")
    badge = page.locator(".watch > header .badge")
    expect(badge).to_have_text("triggered")
    model.script(Reply("No."))
    camera.show(raw(solid(BLUE)), raw(solid(RED)))
    expect(badge).to_have_text("triggered, now watching", timeout=60_000)
    camera.freeze()

    expect(page.locator("#triggered")).to_have_text("1 triggered, 2 unread, 1 blind")
    expect(badge).to_have_text("triggered, now blind")
    expect(page.locator(".watch .latest")).to_contain_text("triggered")
    expect(page.locator("#map circle")).to_have_attribute("cx", "1")
    page.get_by_role("button", name="Mark seen").click()
    expect(page.locator("#triggered")).to_have_text("1 blind")
    expect(badge).to_have_text("blind")


def test_on_a_phone_a_new_trigger_comes_into_view_and_the_header_leads_to_it(open_page, node, model, camera):
    model.script(Reply("Yes."))
    for number in range(7):
        node.ask(None, watch=f"condition {number}")
    page = open_page(size=(390, 640), has_touch=True, is_mobile=True)
    expect(page.locator(".watch.unread")).to_have_count(7, timeout=60_000)
    show_view(page, "Alerts")
    page.get_by_role("button", name="Mark seen").first.tap()
    node.ask(None, watch="smoke")

    smoke = page.locator(".watch.unread", has_text="smoke").locator("> header")
    expect(smoke).to_have_count(1, timeout=60_000)
    expect(smoke).to_be_in_viewport(ratio=0.99, timeout=5000)
    page.locator(".watch").last.scroll_into_view_if_needed()
    expect(smoke).not_to_be_in_viewport()
    page.locator("#triggered").tap()
    expect(smoke).to_be_in_viewport(ratio=0.99)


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
    expect(page.locator(".coverage")).to_have_text([re.compile(rf"^rear, {COVERED_THROUGHOUT}")] * 2)
    assert [alert["type"] for alert in node.alerts] == ["ended"]


def test_the_page_says_the_pace_and_keeps_a_watchs_terms_over_a_restart(page, node):
    page.get_by_text("How long, when and where").click()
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


def test_a_blind_watch_says_why_and_how_much_it_has_lost(page, node, camera):
    watch(page, "smoke")
    expect(page.locator(".coverage")).to_have_text(re.compile(rf"^front, {COVERED_THROUGHOUT}"))
    camera.freeze()
    expect(page.locator(".watch .cause")).to_contain_text("front is stale: no frame for")
    expect(page.locator("#triggered")).to_have_text("1 unread, 1 blind")
    node.wait_for_seconds(4)
    camera.start()
    expect(page.locator(".coverage")).to_have_text(re.compile(r"^front, [1-8]?\d% of"))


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
