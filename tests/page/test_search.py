"""Searching the past's pictures in the operator's page."""

from playwright.sync_api import expect
from support.browser import change_state, show_view
from support.pictures import BLUE, noise, raw, solid
from support.robot import transform


def search(page):
    """Returns the arguments that the page gives the `find` tool."""
    with page.expect_request("**/api/query*") as request:
        page.get_by_role("button", name="Search the past").click()
    return request.value.post_data_json["arguments"]


def test_a_search_without_words_has_a_plain_heading_and_rings_on_the_map(page, node, robot, camera):
    robot.publish("tf", transform("map", "base_link", x=1))
    node.wait_for_result("get_pose")
    # A frame from before the first transform has no pose.
    node.wait_for_seconds(2)
    camera.show(raw(solid(BLUE)))
    node.wait_for_seconds(3)
    show_view(page, "Search")
    search(page)
    expect(page.locator("#found figure")).not_to_have_count(0)
    expect(page.locator("#map circle.unconfirmed").first).to_have_attribute("cx", "1")
    expect(page.locator("#found .question")).not_to_contain_text("Tool")


def test_a_search_offers_more_than_its_first_eight_pictures(page, node, robot):
    for seed in range(9):
        camera = robot.publish(f"side{seed}/image_raw", raw(noise(64, 48, seed)), hz=5)
    node.wait_for_camera(camera)
    node.wait_for_result("find", lambda result: result["keyframes_searched"] > 8)
    show_view(page, "Search")
    search(page)
    expect(page.locator("#found figure")).to_have_count(8)
    page.get_by_role("button", name="More pictures").click()
    expect(page.locator("#found figure").nth(8)).to_be_attached()
    expect(page.get_by_role("button", name="More pictures")).to_be_hidden()


def test_an_order_can_be_chosen_only_for_a_search_by_words(page):
    # The page sends words only to a node that has an index. This stands in for one, which would need a model.
    change_state(page, lambda state: state["status"].update(memory={"indexed": 1}))
    page.reload()
    expect(page.locator("#health")).to_have_text("Connected")
    show_view(page, "Search")
    expect(page.get_by_label("Order of pictures")).to_be_disabled()
    page.get_by_label("Search for").fill("a pallet jack")
    with page.expect_request("**/api/query*") as request:
        page.get_by_label("Order of pictures").select_option("Latest")
    assert request.value.post_data_json["arguments"] == {"text": "a pallet jack", "order": "latest", "count": 8}
    page.get_by_label("Search for").fill("")
    assert search(page) == {"count": 8}
    page.unroute_all(behavior="ignoreErrors")
