"""The cameras and the map in the operator's page, and its layout on three screens."""

import json
import math
import re

import numpy as np
import pytest
from geometry_msgs.msg import Quaternion
from nav_msgs.msg import OccupancyGrid
from playwright.sync_api import expect
from support import wait_for
from support.browser import ask, change_state, expect_loaded, show_view
from support.model import Reply, calling
from support.pictures import BLUE, GREEN, RED, camera_info, raw, solid
from support.robot import transform

OPTICAL = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)
# Both boxes are read at once, as the page around them may still be moving.
PLACE_ON_MAP = """(shape) => {
  const [box, map] = [shape, document.querySelector("#map-picture")].map((each) => each.getBoundingClientRect());
  return [(box.x + box.width / 2 - map.x) / map.width, (box.y + box.height / 2 - map.y) / map.height];
}"""


def mount(robot, yaw):
    robot.latch(
        "tf_static",
        transform("base_link", "mount", yaw=yaw),
        transform("mount", "camera_optical", rotation=OPTICAL),
    )


def test_a_camera_is_named_by_where_it_faces_and_marked_when_stale(page, robot, camera):
    expect_loaded(page.locator(".camera img"), 64)
    expect(page.locator(".camera .name")).to_have_text("front")
    assert page.locator(".camera").bounding_box()["width"] == page.locator("#cameras").bounding_box()["width"]
    mount(robot, math.pi)
    expect(page.locator(".camera .name")).to_have_text("Backward")
    camera.freeze()
    expect(page.locator("#seeing")).to_have_text("Backward is stale")
    expect(page.locator("#camera-faults")).to_contain_text("no frame for")
    camera.start()
    expect(page.locator(".camera.stale")).to_have_count(0)


def test_cameras_with_like_topics_have_telling_names_that_stay_when_one_leaves(page, robot):
    topics = ("dock/camera", "bay/camera", "arm/left", "mast/left")
    cameras = [robot.publish(f"{topic}/image_raw", raw(solid(BLUE)), hz=5) for topic in topics]
    names = page.locator(".camera .name")
    expect(names).to_have_count(5)
    assert sorted(names.all_inner_texts()) == ["arm left", "bay", "dock", "front", "mast left"]

    # The node takes five minutes to forget a camera that has left. This does it at once.
    def forget_bay_and_mast(state):
        gone = (cameras[1].topic, cameras[3].topic)
        state["status"]["cameras"] = [each for each in state["status"]["cameras"] if each["topic"] not in gone]

    change_state(page, forget_bay_and_mast)
    expect(names).to_have_count(3)
    assert sorted(names.all_inner_texts()) == ["arm left", "dock", "front"]
    page.unroute_all(behavior="ignoreErrors")


def test_the_tiles_stay_fresh_behind_the_large_view_and_back_closes_it(open_page, node):
    page = open_page(size=(390, 720), has_touch=True, is_mobile=True)
    link = page.url
    show_view(page, "Cameras")
    expect_loaded(page.locator(".camera img"), 64)
    page.locator(".camera").tap()
    node.wait_for_seconds(6)
    expect(page.locator(".camera.stale")).to_have_count(0, timeout=2000)
    page.go_back()
    expect(page.locator("#large-view")).to_be_hidden()
    assert page.url == link

    # Close leaves no entry in the history that a later Back would have to pass.
    page.locator(".camera").tap()
    page.get_by_role("button", name="Close").tap()
    wait_for(lambda: page.evaluate("history.state") is None, "the entry to go")
    page.go_back()
    assert page.url != link


def test_a_picture_that_is_not_renewed_shows_its_own_age(page):
    expect_loaded(page.locator(".camera img"), 64)
    page.evaluate("Object.defineProperty(document, 'hidden', { value: true }) && 0")
    expect(page.locator(".camera.stale")).to_have_count(1)
    assert float(page.locator(".camera .age").inner_text().split()[0]) >= 4
    expect(page.locator("#seeing")).to_have_text("Camera live")


def test_a_spot_is_asked_about_and_measured_in_the_frame_that_the_operator_saw(page, node, robot, model, camera):
    depth = robot.publish("front/aligned_depth_to_color/image_raw", raw(np.full((240, 320), 1500, np.uint16), "16UC1"))
    robot.publish("front/camera_info", camera_info(320, 240, 250, 250, 159.5, 119.5))
    node.wait_for_frame(camera, raw(solid(GREEN, 320, 240)))
    node.wait_for_distance(500, 500)
    page.locator(".camera").click()
    expect_loaded(page.locator("#aim img"), 320)
    box = page.locator("#aim img").bounding_box()
    page.mouse.click(box["x"] + box["width"] * 0.75, box["y"] + box["height"] * 0.25)
    expect(page.get_by_label("Question", exact=True)).to_be_focused()

    # The robot drives on while the operator types.
    depth.show(raw(np.full((240, 320), 4000, np.uint16), "16UC1"))
    node.wait_for_frame(camera, raw(solid(BLUE, 320, 240)))
    node.wait_for_seconds(3)
    model.script(calling(("measure_distance", {"x": 750, "y": 250})), Reply("Near."))
    ask(page, "How far is that?")
    expect(page.locator(".mine .answer")).to_have_text("Near.")

    now, pointed, _ = model.requests[-1].pictures
    assert (tuple(now[0, 0]), tuple(pointed[-1, 0])) == (BLUE, GREEN)
    assert tuple(pointed[60, 240]) == GREEN and (pointed[45:75, 225:255] == (255, 0, 255)).all(2).any()
    assert any(f"the ring, at x {x} and y {y}" in model.requests[-1].text for x in (749, 750) for y in (249, 250))
    assert json.loads(page.locator(".mine .step pre").text_content())["depth_m"] == 1.5


def test_a_spot_can_be_chosen_with_the_keyboard_and_a_follow_up_knows_it(page, model):
    page.locator(".camera").press("Enter")
    expect_loaded(page.locator("#aim img"), 64)
    for key in ("Tab", "ArrowRight", "ArrowRight", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_label("Question", exact=True)).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".answered .question")).to_have_text("What is this?")
    assert "at x 550 and y 475" in model.requests[-1].text

    ask(page, "How far is it?")
    expect(page.locator(".answered .question")).to_have_count(2)
    assert "How far is it?" in model.requests[-1].text and "at x 550 and y 475" in model.requests[-1].text


def test_the_map_shows_the_robot_and_what_was_marked(page, node, robot, model, camera):
    cells = np.zeros((100, 200), np.int8)
    grid = OccupancyGrid(data=cells.ravel().tolist())
    grid.header.frame_id, grid.info.resolution, grid.info.height, grid.info.width = "map", 0.1, *cells.shape
    grid.info.origin.position.x = -5.0
    robot.latch("map", grid)
    mount(robot, 0)
    tf = robot.publish("tf", transform("map", "base_link", x=5, y=2, yaw=math.pi / 2))
    camera.show(raw(solid(RED, 320, 240)))
    robot.publish("front/depth/image_raw", raw(np.full((240, 320), 6000, np.uint16), "16UC1"))
    robot.publish("front/camera_info", camera_info(320, 240, 250, 250, 159.5, 119.5))
    node.wait_for_result("measure_distance", lambda result: isinstance(result.get("point_map_m"), dict), x=500, y=500)
    node.call("point_at", label="a crate", x=500, y=500)

    expect(page.locator(".mark").last).to_have_text("a crate at 5.0, 8.0 in map")
    expect(page.locator("#map-picture")).to_have_attribute("href", re.compile("^data:"))
    expect(page.locator("#map-picture")).to_be_visible()
    for shape, share_from_top in (("#map-robot", 0.8), ("#map circle", 0.2)):
        expect(page.locator(shape)).to_be_visible()
        assert page.locator(shape).evaluate(PLACE_ON_MAP) == pytest.approx([0.5, share_from_top], abs=0.02)
    tf.freeze()
    expect(page.locator("#map-caption")).to_contain_text("The robot's place is unknown.")
    expect(page.locator("#map-robot")).to_be_hidden()


def test_the_map_has_the_unread_trigger_and_the_latest_of_many_marks(page, node, robot, model, camera):
    robot.publish("tf", transform("map", "base_link", x=1))
    node.wait_for_result("get_pose")
    # A frame from before the first transform has no pose.
    node.wait_for_seconds(2)
    model.script(Reply("Yes."))
    node.ask(None, watch="smoke")
    expect(page.locator("#map circle")).to_have_attribute("cx", "1")
    page.reload()
    page.locator("#map circle").click()
    expect(page.locator(".alert.unread")).to_be_visible()

    add_marks = """() => {
      for (let x = 40; x > 0; x--) {
        const card = Object.assign(document.createElement("article"), { card: { time: new Date(x * 1000) } });
        card.appendChild(document.createElement("figure")).dataset.place = JSON.stringify({ frame: "map", x, y: 5 });
        document.querySelector("#matches").append(card);
      }
    }"""
    page.evaluate(add_marks)
    expect(page.locator("#map-caption")).to_contain_text("Only the latest 30")
    assert sorted(int(dot.get_attribute("cx")) for dot in page.locator("#map circle").all()) == [1, *range(12, 41)]


@pytest.fixture
def side_cameras(robot, model):
    """Name it before the node. A watch misses a camera for good only if that was live when the watch began."""
    model.script(Reply("Yes."))
    return [robot.publish(f"side{number}/image_raw", raw(solid(BLUE)), hz=5) for number in range(7)]


@pytest.mark.parametrize("parameters", [{"watch.conditions": [f"condition {number}" for number in range(5)]}])
def test_what_matters_is_in_view_on_a_laptop_a_tablet_and_a_phone(side_cameras, open_page, node):
    node.wait_for_camera(side_cameras[-1])
    wait_for(lambda: all(watch["triggered"] for watch in node.status["watches"]), "five alerts")
    side_cameras[-1].freeze()
    for size in ((1280, 800), (820, 1180), (390, 720)):
        page = open_page(size=size)
        expect(page.locator("#seeing")).to_have_text("side6 is stale")
        expect(page.locator(".watch .cause:visible")).to_have_count(5 if size[0] > 390 else 0)
        for part in ("#seeing", "#triggered", "#health", "#question", "#send"):
            expect(page.locator(part)).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.body.scrollWidth <= innerWidth")
        for pill, cards, count in (("#seeing", ".camera", 8), ("#triggered", ".watch > header", 5)):
            page.locator(pill).click()
            for index in range(count if size[0] > 390 else 3):
                expect(page.locator(cards).nth(index)).to_be_in_viewport(ratio=0.99)
        page.close()
