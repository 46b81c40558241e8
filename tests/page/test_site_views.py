"""Places, pausing and rounds in the operator's page."""

import pytest
from playwright.sync_api import expect
from support.browser import HOSTILE, ask, expect_loaded
from support.model import Reply
from support.site import SITE, Stand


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
        model.script(
            lambda request, value=value: Reply(
                f"{HOSTILE!r}".replace('"', "").replace("'", '"') if "label" in request.text else value
            )
        )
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
