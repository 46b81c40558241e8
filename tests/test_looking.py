"""zoom and look_back."""

import pytest
from support.pictures import BLUE, GREEN, RED, difference, file_of, inline, noise, raw, solid


def test_zoom_cuts_the_very_frame_that_was_seen(robot, start, model):
    pixels = noise(400, 200)
    camera = robot.publish("cam/image_raw", raw(pixels))
    node = start({"image.max_side": 200, "history.seconds": 60})
    (seen,) = node.ask(conversation="one")["evidence"]
    assert seen["size"] == [200, 100]
    node.wait_for_frame(camera, raw(solid(GREEN)))

    later = {"conversation": "one"}
    node.call("zoom", later, left=250, top=500, right=750, bottom=1000, image=seen["id"])
    assert f"shown then: {seen['id']}" in model.requests[-1].text
    assert difference(model.requests[-1].pictures[-1], pixels[100:, 100:300]).max() == 0

    node.call("zoom", {**later, "cameras": []}, left=500, top=0, right=1000, bottom=100)
    assert difference(model.requests[-1].pictures[-1], pixels[100:110, 200:300]).max() == 0

    elsewhere = node.call("zoom", left=0, top=0, right=9, bottom=9, image=seen["id"])
    assert "does not exist or is no longer kept" in elsewhere


def test_zoom_works_on_a_photo(start, camera, model):
    pixels, node = noise(400, 200), start({"image.max_side": 100})
    node.call("zoom", {"images": [inline(file_of(pixels))]}, left=750, top=0, right=1000, bottom=250)
    assert difference(model.requests[-1].pictures[-1], pixels[:50, 300:]).max() == 0


def test_zoom_says_what_is_wrong_with_a_region(node, model):
    assert "left must be less than right" in node.call("zoom", left=600, top=0, right=400, bottom=100)
    assert "from 0 to 1000" in node.call("zoom", left=0, top=0, right=1920, bottom=1080)
    assert "missing field `bottom`" in node.call("zoom", left=0, top=0, right=1)
    node.call("zoom", left=999.9, top=999.9, right=1000, bottom=1000)
    assert model.requests[-1].pictures[-1].shape == (1, 1, 3)


def test_look_back_shows_the_past_with_true_ages_after_the_camera_has_died(node, camera, model):
    node.wait_for_camera(camera)
    for colour in (RED, GREEN, BLUE):
        camera.show(raw(solid(colour)))
        camera.wait_for_frames(40)
    camera.unplug()
    node.wait_for_camera(camera, live=False)

    everything = node.call("look_back", seconds=3600, frames=2)
    reach, newest = (frame["age_s"] for frame in everything["frames"])
    assert model.requests[-1].colours == [RED, BLUE]
    assert everything["history_reaches_s"] == reach > newest + 5.8
    assert newest >= 2
    assert "is stale" in everything["note"]

    nearer = node.call("look_back", {"cameras": []}, seconds=newest + 4.5, frames=2)
    assert nearer["frames"][0]["age_s"] == pytest.approx(newest + 4.5, abs=0.5)

    result = node.call("look_back", {"conversation": "one"}, seconds=3600, frames=3)
    first, middle, last = (frame["age_s"] for frame in result["frames"])
    assert model.requests[-1].colours == [RED, GREEN, BLUE]
    assert middle == pytest.approx((first + last) / 2, abs=0.5)
    past = result["frames"][1]["image"]
    node.call("zoom", {"conversation": "one"}, left=0, top=0, right=500, bottom=500, image=past)
    assert model.requests[-1].colours == [GREEN]


def test_without_history_there_is_only_the_newest_frame(start, camera):
    result = start({"history.seconds": 0}).call("look_back", seconds=30)
    assert len(result["frames"]) == 1
    assert result["history_reaches_s"] < 2


def test_only_tools_that_can_work_are_offered(node, model):
    node.look()
    assert model.requests[-1].tools == ["get_image", "zoom", "look_back", "list_topics", "read_topic", "watch"]
