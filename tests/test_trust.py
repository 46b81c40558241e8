"""Never a confident wrong answer, on an untidy robot. tests/engine has more inputs of each kind."""

import time

import numpy as np
import pytest
from support import wait_for
from support.model import Reply, calling
from support.node import stop
from support.pictures import BLUE, GREEN, RED, raw, solid

BOOLEAN = {"type": "boolean"}


def test_listing_topics_grounds_no_answer(node, camera, model):
    node.wait_for_camera(camera)
    camera.freeze()
    node.wait_for_camera(camera, live=False)
    for query in ({"schema": BOOLEAN}, {}):
        model.script(calling(("list_topics", {})), Reply("true"))
        assert node.ask("Is the door open?", **query).get("code") == "no_evidence"


def test_a_program_gets_an_error_for_a_stale_camera(node, robot, camera, model):
    node.wait_for_camera(rear := robot.publish("rear/image_raw", raw(solid(BLUE))))
    rear.freeze()
    node.wait_for_camera(rear, live=False)
    model.script(Reply("true"))
    assert rear.topic in node.ask(schema=BOOLEAN).get("message", "")
    assert node.ask(schema=BOOLEAN, cameras=[camera.topic])["json"] is True


@pytest.mark.parametrize("is_new", [False, True], ids=["a known camera", "its first frames"])
def test_a_frame_that_waited_out_a_pause_has_its_true_age(robot, camera, start, is_new):
    if is_new:
        camera.freeze()
    node = start()
    wait_for(camera.publisher.get_subscription_count, "the subscription")
    node.wait_for_camera(camera, live=not is_new)
    clock = robot.publish("clock", raw(solid(RED)).header)
    with node.paused():
        if is_new:
            camera.start()
        camera.wait_for_frames(5)
        camera.freeze()
        frozen = time.monotonic()
        clock.wait_for_frames(100)
        id = node.send("And now?")
    assert node.ending(id).get("code") == "no_evidence"
    node.wait_for_seconds(2)
    # The pause lasted 5 s. How long the query then takes to arrive depends on the middleware.
    assert wait_for(lambda: node.status["cameras"][0]["age_s"], "the frame's age") > time.monotonic() - frozen - 2

    camera.start()
    node.wait_for_camera(camera)


def test_growing_lag_makes_a_camera_stale(node, camera):
    node.wait_for_camera(camera)
    started = time.time()

    def lagging(_):
        frame = raw(solid(RED))
        stamp = (started + time.time()) / 2
        frame.header.stamp.sec, frame.header.stamp.nanosec = int(stamp), int(stamp % 1 * 1e9)
        return frame

    camera.show_each(lagging)
    wait_for(lambda: node.status["cameras"][0]["age_s"] > 4, "the lag to grow well past the limit")
    assert "its frames lag by" in node.ask()["message"]


@pytest.mark.parametrize("is_ignored", [False, True])
def test_a_steady_lag_is_in_doubt_unless_the_stamps_are_ignored(start, camera, model, is_ignored):
    def late(_):
        frame = raw(solid(RED))
        frame.header.stamp.sec = int(time.time()) - 12
        return frame

    camera.show_each(late)
    node = start({"image.ignore_stamps": [camera.topic]} if is_ignored else {})
    node.wait_for_seconds(2)
    model.script(Reply("true"))
    ending = node.ask(schema=BOOLEAN)
    assert (ending.get("json"), ending.get("code")) == ((True, None) if is_ignored else (None, "unreliable_evidence"))


def test_a_noisy_camera_that_repeats_a_frame_is_stale(node, camera):
    random = np.random.default_rng(0)
    frames = [raw(random.normal(120, 2, (48, 64, 3)).astype(np.uint8)) for _ in range(10)]
    camera.show(*frames)
    node.wait_for_camera(camera)
    camera.wait_for_frames(20)
    camera.show(frames[0])
    node.wait_for_camera(camera, live=False)
    assert "it is frozen" in node.ask()["message"]


def test_a_lazy_drivers_first_dark_frames_are_not_sent(robot, start, model):
    node = start({"cameras": ["lazy/image_raw"]})
    id = node.send("What is there?")
    camera = robot.publish("lazy/image_raw", raw(solid((4, 4, 4))), hz=10)
    camera.freeze()
    wait_for(camera.publisher.get_subscription_count, "the subscription")
    camera.show_each(lambda number: raw(solid((4, 4, 4) if number < 5 else GREEN)))
    camera.start()
    assert (node.ending(id)["type"], model.requests[-1].colours) == ("answer", [GREEN])


def test_a_camera_that_comes_back_slower_is_live_by_its_third_frame(node, robot, camera):
    node.wait_for_camera(camera)
    camera.wait_for_frames(20)
    camera.unplug()
    node.wait_for_camera(camera, live=False)
    slow = robot.publish("front/image_raw", raw(solid(GREEN)), hz=0.25)
    wait_for(slow.publisher.get_subscription_count, "the subscription")
    slow.wait_for_frames(3)
    node.wait_for_seconds(1)
    wait_for(lambda: node.status["cameras"][0]["age_s"] > 2.2, "the frame to age")
    assert node.status["cameras"][0]["stale"] is None


def test_a_watch_notices_a_person_on_a_thermal_camera(robot, start, model):
    room = np.full((60, 80), 29315, np.uint16)
    camera = robot.publish("cam/image_raw", raw(room, "mono16"))
    model.script(lambda request: Reply("Yes." if np.ptp(request.pictures[-1]) > 3 else "No."))
    node = start({"watch.conditions": ["a person is there"]})
    wait_for(lambda: any(watch["clear"] for watch in node.status["watches"]), "the first verdict")
    room[20:40, 30:40] = 30715
    camera.show(raw(room, "mono16"))
    assert wait_for(lambda: node.alerts, "the alert")[0]["type"] == "triggered"


def test_two_drivers_on_one_topic_are_said(node, robot, camera, model):
    other = robot.publish("front/image_raw", raw(solid(BLUE)))
    wait_for(lambda: node.ask()["text"].startswith(f"[camera {camera.topic} has 2 publishers"), "the notice")
    assert camera.topic in node.ask(schema=BOOLEAN)["message"]
    assert "has 2 publishers" in node.command("doctor").stdout
    other.freeze()
    wait_for(lambda: node.ask()["text"] == "All clear.", "the doubt to pass")


def test_a_second_node_of_the_same_name_is_said_by_all(node, start):
    second = start()
    for each in (node, second):
        wait_for(lambda each=each: "two nodes have the same name" in each.console, "the node to say so")
    for words in [("ask", "Hello?"), ("doctor",)] * 3:
        result = node.command(*words)
        assert (result.returncode, "two nodes have the same name" in result.stdout + result.stderr) == (1, True)

    second.process.kill()
    node.wait_for_seconds(1)
    wait_for(lambda: node.status["doubt"] is None, "the conflict to pass")
    assert node.command("ask", "Hello?").stdout == "All clear.\n"
    # The killed node is still in the graph, and must not be taken for a namesake.
    stop(node.process)
    third = start(ready=False)
    assert third.command("ask", "Hello?").stdout == "All clear.\n"
    assert "same name" not in third.console


@pytest.mark.parametrize("count", [80, pytest.param(600, marks=pytest.mark.heavy)])
def test_short_lived_topics_do_not_push_out_live_cameras(node, robot, camera, model, count):
    for batch in range(count // 40):
        passing = [robot.publish(f"a{batch}_{number}/image", raw(solid(GREEN)), hz=5) for number in range(40)]
        wait_for(lambda p=passing: sum(bool(s.publisher.get_subscription_count()) for s in p) >= 20, "subscriptions")
        passing[-1].wait_for_frames(2)
        for sensor in passing:
            sensor.unplug()
    node.wait_for_camera(robot.publish("z/image_raw", raw(solid(BLUE))))
    wait_for(lambda: node.look() and model.requests[-1].colours == [RED, BLUE], "the live cameras alone")
    assert "the limit of 64 cameras is reached" in node.console
