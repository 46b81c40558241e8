"""Places, pausing and rounds in the operator's page."""

import json

import pytest
from playwright.sync_api import expect
from support.browser import HOSTILE, ask, expect_loaded, show_view
from support.model import Reply
from support.site import SITE, Stand

FITS_ITS_WIDTH = "(node) => node.scrollWidth <= node.clientWidth"


@pytest.fixture
def parameters(tmp_path):
    (tmp_path / "site.yaml").write_text(SITE)
    return {"site.file": str(tmp_path / "site.yaml")}


@pytest.fixture
def stand(robot):
    return Stand(robot)


@pytest.fixture
def node(start_with_page, stand):
    return stand.wait_until_seen_by(start_with_page())


def test_the_map_has_the_places_and_no_picture_is_shown_in_a_private_one_or_a_pause(page, node, stand):
    expect(page.locator("#map-areas text")).to_have_text(["hall", "pump", "lab"])
    expect_loaded(page.locator(".camera img"), 64)
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#seeing")).to_have_text("Paused")
    expect(page.locator(".camera img[src]")).to_have_count(0)
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".camera img[src]")).to_have_count(1)
    stand.move(node, 9)
    expect(page.locator("#seeing")).to_have_text("Private place")
    expect(page.locator(".camera img[src], #camera-faults li, #faults li")).to_have_count(0)


def test_what_is_forgotten_leaves_an_open_page(page, node, model):
    model.script(Reply("A secret."))
    ask(page, "What is there?")
    expect(page.locator("#chat .card").last).to_contain_text("robot in pump")
    assert node.command("forget", "--place", "hall").returncode == 0
    expect(page.locator("#chat")).to_contain_text("Forgotten")
    expect(page.locator("#chat")).not_to_contain_text("A secret.")


def test_a_round_is_started_followed_and_saved_and_an_earlier_one_can_be_chosen(page, model):
    page.get_by_role("button", name="Rounds").click()
    for value, counts in [("3", "2 ok"), ("5", "1 failed, 1 ok")]:
        model.script(lambda request, value=value: Reply(value if "gauge" in request.text else json.dumps(HOSTILE)))
        page.get_by_role("button", name="Start round").click()
        expect(page.locator("#round .question").first).to_have_text(counts)
        page.get_by_role("button", name="End round").click()
        expect(page.locator("#round")).not_to_contain_text("not ended")
    pressure = page.locator("#round .check").first
    expect(pressure).to_contain_text("5 is above the maximum of 4.75")
    expect_loaded(pressure.locator("img"), 64, 64)
    expect(pressure.locator(".trend circle")).to_have_count(2)
    with page.expect_download() as download:
        page.get_by_role("button", name="Save report").click()
    assert download.value.path().read_text().count("data:image/jpeg") == 4

    page.get_by_label("Round", exact=True).select_option(index=2)
    expect(page.locator("#round .badge").first).to_have_text("passed")
    assert page.title() != "1"


@pytest.mark.parametrize("size", [(320, 568), (568, 320)], ids=["upright", "on its side"])
def test_a_small_phone_has_room_for_every_tab_and_its_view(open_page, model, size):
    model.script(Reply("3"))
    page = open_page(size=size, has_touch=True, is_mobile=True)
    show_view(page, "Rounds")
    page.get_by_role("button", name="Start round").click()
    expect(page.locator("#round img")).not_to_have_count(0)
    for control in page.locator("#views button, #top > :is(button, span)").all():
        expect(control).to_be_in_viewport(ratio=0.99)
        assert control.evaluate(FITS_ITS_WIDTH), control.inner_text()
    for name, panel in (("Questions", "chat"), ("Cameras", "cameras"), ("Alerts", "watches"), ("Rounds", "rounds")):
        show_view(page, name)
        assert page.locator(f"#{panel}-panel").bounding_box()["height"] > size[1] / 3
        assert page.locator(f"#{panel}-panel").evaluate(FITS_ITS_WIDTH)
    show_view(page, "Search")
    page.get_by_role("button", name="Search the past").click()
    expect(page.locator("#found img").first).to_be_in_viewport(ratio=0.99)
