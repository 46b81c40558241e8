"""Photos that go with a question. Nothing that an operator has typed or attached may be lost in silence."""

import re

from playwright.sync_api import expect
from support.browser import ask, attach
from support.pictures import GREEN, RED, file_of, noise, solid


def limit_uploads(page, bytes_per_second):
    link = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": bytes_per_second}
    session = page.context.new_cdp_session(page)
    session.send("Network.enable")
    session.send("Network.emulateNetworkConditions", link)


def test_a_photo_goes_with_a_question(page, model):
    attach(page, "part.png", file_of(solid(GREEN)))
    ask(page, "Is this part there?")
    expect(page.locator(".answered figcaption").last).to_contain_text("a photo from the operator")
    assert model.requests[-1].colours == [RED, GREEN]
    expect(page.locator("#attachments")).to_be_empty()


def test_a_question_with_a_refused_photo_comes_back_to_the_box(page):
    attach(page, "part.png", file_of(solid(GREEN)))
    attach(page, "notes.png", b"not a picture")
    ask(page, "Is this part there?")
    expect(page.locator(".failed .error")).to_contain_text("is unusable")
    expect(page.get_by_label("Question", exact=True)).to_have_value("Is this part there?")
    expect(page.locator("#problem")).to_contain_text("back in the box")
    page.get_by_role("button", name="Remove notes.png").click()
    page.keyboard.press("Enter")
    expect(page.locator(".answered figcaption").last).to_contain_text("a photo from the operator")


def test_a_reload_names_the_photo_that_it_has_dropped(page):
    attach(page, "part.png", file_of(solid(GREEN)))
    page.reload()
    expect(page.locator("#problem")).to_have_text("The page was reloaded. Attach again: part.png.")
    page.reload()
    expect(page.locator("#health")).to_have_text("Connected")
    expect(page.locator("#problem")).to_be_empty()


def test_a_slow_upload_shows_its_progress_and_can_be_stopped(page, model):
    limit_uploads(page, 200_000)
    attach(page, "large.png", file_of(noise(1200, 1100)))
    ask(page, "Is this part there?")
    expect(page.locator("#upload")).to_contain_text(re.compile(r"Sending [1-9]\d?%"))
    page.get_by_role("button", name="Stop sending").click()
    expect(page.locator("#problem")).to_have_text("Not sent: you stopped it.")
    expect(page.locator("#upload")).to_be_hidden()
    expect(page.get_by_label("Question", exact=True)).to_have_value("Is this part there?")
    expect(page.get_by_role("button", name="Remove large.png")).to_be_visible()
    assert model.requests == []
