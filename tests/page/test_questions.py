"""Asking in the operator's page, in a real browser."""

import re
import sqlite3
import threading

import pytest
from playwright.sync_api import expect
from support import wait_for
from support.browser import HOSTILE, ask, expect_loaded
from support.model import Reply, calling, never
from support.pictures import BLUE, raw, solid


def wait_for_journal(node, words):
    wait_for(lambda: words in node.command("log").stdout, "the journal")


MINUTE_OF_LAST_QUESTION = """
new Date(document.querySelector("#chat").lastChild.card.time).toLocaleString("sv").slice(0, 16).replace(" ", "T")
"""


def test_a_question_gets_a_streamed_answer_beside_its_steps_and_evidence(page, model, camera):
    zoom = calling(("zoom", {"left": 0, "top": 0, "right": 500, "bottom": 500}))
    model.script(zoom, Reply("A red wall.", pause=(rest := threading.Event())))
    ask(page, "What is ahead?")

    expect(page.locator(".open .answer")).to_have_text("A")
    page.get_by_text("left: 0, top: 0, right: 500, bottom: 500").click()
    rest.set()
    expect(page.locator(".answered .answer")).to_have_text("A red wall.")
    expect(page.locator(".step pre")).to_be_visible()
    expect_loaded(page.locator(".evidence img"), 64, 400)
    expect(page.locator("figcaption").first).to_contain_text(re.compile(rf"img1\s+\d+:\d\d:\d\d.*{camera.topic}", re.S))

    page.locator(".picture").last.click()
    expect(page.locator("#viewer img")).to_have_js_property("naturalWidth", 512)
    page.get_by_role("button", name="Close").click()
    expect(page.locator(".picture").last).to_be_focused()


def test_the_notice_of_a_stale_camera_stands_apart_from_the_models_words(page, node, robot, model):
    rear = robot.publish("rear/image_raw", raw(solid(BLUE)), hz=5)
    node.wait_for_camera(rear)
    rear.freeze()
    node.wait_for_camera(rear, live=False)
    model.script(Reply("The way is free."))
    ask(page, "Is the way free?")
    expect(page.locator(".answered .notice")).to_contain_text(f"{rear.topic} is stale")
    expect(page.locator(".answered .answer")).to_have_text("The way is free.")


def test_markdown_is_rendered_and_nothing_else(page, model):
    table = "| Side | Metres |\n|:--|--:|\n| left | 2 |"
    model.script(
        Reply(f"### Aisle\n**Not** clear {HOSTILE}\n\n{table}\n\n![x](http://127.0.0.1:1/x) [go](javascript:go)")
    )
    ask(page, HOSTILE)
    expect(page.locator(".answered .answer strong")).to_have_text("Not")
    expect(page.locator(".answer td")).to_have_text(["left", "2"])
    expect(page.locator(".answer")).to_contain_text(HOSTILE)
    expect(page.locator(".question")).to_have_text(HOSTILE)
    assert page.locator("#chat :is(script, a, .answer img, .question img)").count() == 0


def test_a_reload_in_mid_answer_keeps_its_start_its_stop_button_and_the_conversation(page, model):
    model.script(Reply("A pallet."), Reply("NOT clear", end="stall"), Reply("Yes."))
    ask(page, "What is ahead?")
    ask(page, "Is it clear?")
    expect(page.locator(".open .answer")).to_have_text("NOT clear")
    page.get_by_label("Question", exact=True).fill("Half a thou")
    page.reload()

    expect(page.locator(".mine .answer")).to_have_text(["A pallet.", "NOT clear"])
    expect(page.get_by_label("Question", exact=True)).to_have_value("Half a thou")
    page.get_by_role("button", name="Stop").press("Enter")
    expect(page.locator(".failed .error")).to_have_text("the query was cancelled")
    expect(page.get_by_label("Question", exact=True)).to_be_focused()
    ask(page, "Is it wooden?")
    expect(page.locator(".answered")).to_have_count(2)
    assert "A pallet." in model.requests[-1].text

    page.get_by_role("button", name="New conversation").click()
    ask(page, "And now?")
    expect(page.locator(".answered.starts-conversation")).to_have_count(1)
    assert model.requests[-1].roles == ["system", "user"]


@pytest.mark.parametrize("parameters", [{}, {"journal.max_mb": 0}], ids=["journal", "no journal"])
def test_a_question_is_shown_after_a_reload_at_once(page):
    page.get_by_label("Question", exact=True).fill("Anything?")
    with page.expect_request("**/api/query*"):
        page.keyboard.press("Enter")
    page.reload()
    expect(page.locator(".mine .answer")).to_have_text("All clear.")
    expect_loaded(page.locator(".evidence img"), 64)


def test_a_restart_keeps_the_link_the_cards_and_the_conversation(page, node, model, restart):
    model.script(Reply("A pallet."), never(), Reply("Yes."))
    ask(page, "What is ahead?")
    ask(page, "Will this be cut off?")
    wait_for_journal(node, "cut off")
    node.process.kill()
    expect(page.locator("#health")).to_have_text("No connection")
    expect(page.locator(".camera.stale")).to_have_count(1)
    restart(node)

    expect(page.locator(".failed .error")).to_contain_text("it was cut off")
    expect(page.get_by_role("button", name="Stop")).to_be_hidden()
    expect_loaded(page.locator(".answered .evidence img"), 64)
    ask(page, "Is it wooden?")
    expect(page.locator(".answered .answer")).to_have_text(["A pallet.", "Yes."])
    assert re.search(r"\(asked \d+ s ago\) What is ahead\?.*A pallet\.", model.requests[-1].text, re.S)


def test_the_questions_of_others_do_not_scroll_ones_own_away(page, open_page, node):
    ask(page, "Mine?")
    expect(page.locator(".mine.answered")).to_have_count(1)
    other = open_page()
    ask(other, "Theirs?")
    for number in range(8):
        node.ask(f"Script {number}?")
    expect(page.locator(".answered")).to_have_count(10)
    expect(page.locator(".mine .question")).to_have_text("Mine?")
    expect(page.locator(".mine .question")).to_be_in_viewport()
    expect(other.locator(".mine .question")).to_have_text("Theirs?")
    page.get_by_label("Only mine").check()
    expect(page.locator("#chat .question")).to_have_text(["Mine?"])


def test_older_questions_can_be_reached_and_searched(node, model, restart, open_page):
    model.script(Reply("A Gabelstapler ÜBER the line."), Reply("All clear."))
    for number in range(45):
        node.ask(f"Question {number}?")
    restart(node)
    page = open_page()
    for count in (20, 40):
        expect(page.locator("#chat .question")).to_have_count(count)
        page.get_by_role("button", name="Older questions").click()
    expect(page.locator("#chat .question")).to_have_text([f"Question {number}?" for number in range(45)])
    expect(page.get_by_role("button", name="Older questions")).to_be_hidden()

    page.get_by_role("button", name="Search", exact=True).click()
    page.get_by_label("Search for").fill("über gabelstapler")
    page.keyboard.press("Enter")
    expect(page.locator("#matches .question")).to_have_text(["Question 0?"])
    expect(page.locator("#found")).to_have_attribute("data-empty", re.compile("needs memory.model"))
    page.get_by_label("Search for").fill("")
    page.keyboard.press("Enter")
    expect(page.locator("#found figure")).not_to_have_count(0)
    expect(page.locator("#chat .question")).to_have_count(45)
    for end in ("From", "To"):
        page.get_by_label(end, exact=True).fill(page.evaluate(MINUTE_OF_LAST_QUESTION))
    page.get_by_label("Search for").fill("Question 44")
    page.keyboard.press("Enter")
    expect(page.locator("#matches .question")).to_have_text(["Question 44?"])


def test_a_conversation_is_saved_without_the_questions_of_others(page, node):
    save = page.get_by_role("button", name="Save the conversation")
    expect(save).to_be_hidden()
    node.ask("Theirs?")
    ask(page, "Mine?")
    expect(page.locator(".mine.answered")).to_have_count(1)
    wait_for_journal(node, "Mine?")
    with page.expect_download() as download:
        save.click()
    assert download.value.suggested_filename.endswith(".html")
    report = download.value.path().read_text()
    assert "Mine?" in report and "Theirs?" not in report


def test_the_keyboard_passes_a_long_list_in_a_few_keys(node, open_page):
    for _ in range(20):
        node.ask()
    page = open_page()
    expect(page.locator("#chat .card")).to_have_count(20)
    for key in ("Shift+Tab", "Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="New conversation")).to_be_focused()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_label("Question", exact=True)).to_be_focused()


def test_a_double_click_asks_once_and_is_no_error(page, model):
    page.get_by_label("Question", exact=True).fill("Anything?")
    page.get_by_role("button", name="Ask").dblclick(delay=150)
    expect(page.locator(".mine .answer")).to_have_text(["All clear."])
    expect(page.locator("#problem")).to_be_empty()
    assert len(model.requests) == 1


def test_a_question_of_spaces_is_not_sent(page, node):
    ask(page, "   ")
    expect(page.locator("#problem")).to_have_text("Not sent: the question is empty.")
    assert node.events == []


def test_a_dropped_picture_and_a_broken_journal_are_shown(node, restart, open_page):
    node.ask()
    wait_for_journal(node, "All clear.")
    journal = sqlite3.connect(min(node.journal_files()), isolation_level=None)
    journal.execute("DELETE FROM artifacts")
    node = restart(node)
    page = open_page()
    expect(page.locator(".missing")).to_have_text("The picture is no longer kept.")

    journal.execute("PRAGMA user_version = 99")
    journal.close()
    restart(node)
    expect(page.locator("#faults")).to_contain_text("its format is version 99")
    ask(page, "Still there?")
    expect(page.locator(".mine .answer")).to_have_text("All clear.")


def test_a_question_that_a_reload_has_cut_off_comes_back_to_the_box(page):
    page.route("**/api/query*", lambda route: None)
    with page.expect_request("**/api/query*"):
        ask(page, "Is this the part?")
    page.reload()
    expect(page.locator("#problem")).to_contain_text("Not sent: the page was reloaded first")
    expect(page.get_by_label("Question", exact=True)).to_have_value("Is this the part?")
