"""The main job: a question in, the camera's pixels to the model, an answer out."""

import json
import signal
import threading

import pytest
from rcl_interfaces.msg import Log
from support import BUILD, wait_for
from support.model import Reply, calling, never
from support.pictures import BLUE, GREEN, RED, difference, file_of, inline, noise, pixels_of, raw, solid
from support.robot import Robot


def test_the_model_gets_the_published_pixels(robot, model, start):
    frame = raw(noise(320, 240))
    frame.header.stamp.sec = 1234
    camera = robot.publish("front/image_raw", frame)
    node = start({"cameras": [camera.topic]})
    evidence = node.listen_to_evidence()

    assert node.ask_plainly("Is the way clear?") == "All clear."

    (request,) = model.requests
    (file,) = request.files
    assert file.startswith(b"\x89PNG")
    assert difference(pixels_of(file), noise(320, 240)).max() == 0
    assert "Is the way clear?" in request.text
    assert f"img1: camera {camera.topic}, " in request.text
    (published,) = wait_for(lambda: evidence, "evidence")
    assert (bytes(published.data), published.format, published.header) == (file, "png", frame.header)


def test_events_tell_the_story_in_order(node, model, camera):
    model.script(calling(("get_image", {})), Reply("A red wall."))
    answer = node.ask()

    types = [event["type"] for event in node.events_of(answer["id"])]
    assert types == ["accepted", "tool_call", "tool_result", "delta", "delta", "delta", "answer"]
    assert "".join(event["text"] for event in node.events_of(answer["id"], "delta")) == answer["text"] == "A red wall."
    assert [(seen["id"], seen["camera"]) for seen in answer["evidence"]] == [
        ("img1", camera.topic),
        ("img2", camera.topic),
    ]
    assert answer["usage"] == {"input_tokens": 200, "output_tokens": 14}
    assert answer["warnings"] == []
    assert 'tool "get_image" took' in node.console


def test_results_come_in_call_order_and_then_the_images(robot, model, start):
    slow = robot.publish("large/image_raw", raw(solid(BLUE, 1280, 960)), hz=5)
    quick = robot.publish("small/image_raw", raw(solid(GREEN)))
    node = start()
    node.wait_for_camera(slow)
    node.wait_for_camera(quick)
    calls = [
        ("get_image", {"camera": slow.topic}),
        ("get_image", {"camera": [7]}),
        ("teleport", {}),
        ("get_image", {"camera": quick.topic}),
    ]
    model.script(calling(*calls), Reply("Blue and green."))

    assert node.ask(cameras=[])["text"] == "Blue and green."

    request = model.requests[-1]
    assert request.roles == ["system", "user", "assistant", "tool", "tool", "tool", "tool", "user"]
    *results, images = request.body["messages"][3:]
    assert [result["tool_call_id"] for result in results] == [f"call_1_{index}" for index in range(4)]
    assert slow.topic in results[0]["content"]
    assert results[1]["content"].startswith("error: bad arguments: camera")
    assert results[2]["content"].startswith('error: unknown tool "teleport"; the tools are get_image')
    assert quick.topic in results[3]["content"]
    assert request.colours == [BLUE, GREEN]
    assert [part["text"].strip()[-9:] for part in images["content"] if part["type"] == "text"] == [
        "call_1_0)",
        "call_1_3)",
    ]


def test_broken_arguments_go_back_to_the_model(node, model):
    model.script(calling(("zoom", '{"left": 1,')), Reply("Sorry."))
    assert node.ask()["text"] == "Sorry."
    *_, call, result = model.requests[-1].body["messages"]
    assert json.loads(call["tool_calls"][0]["function"]["arguments"]) == {}
    assert "not valid JSON" in result["content"]


def test_a_model_that_is_down_gives_an_error_and_then_recovers(node, model):
    model.stop()
    assert node.ask_plainly("Hello?").startswith(f"error: cannot reach the model server ({model.url}")
    model.start()
    assert node.ask_plainly("Hello?") == "All clear."


def test_photos_go_with_the_camera(node):
    photos = [inline(file_of(solid(GREEN), "JPEG")), "data:image/png;base64," + inline(file_of(solid(BLUE)))]
    node.look(images=photos)
    assert node.model.requests[-1].colours == [RED, GREEN, BLUE]


def test_the_node_opens_no_path_or_url_from_a_query(node, model, tmp_path):
    photo = tmp_path / "private.png"
    photo.write_bytes(file_of(solid(GREEN)))
    for location in (str(photo), photo.as_uri(), f"{model.url}/private.png"):
        assert node.ask(images=[location])["code"] == "bad_query"
    assert node.ask(schema={"$ref": f"{model.url}/schema.json"})["code"] == "bad_query"
    assert model.requests == []
    assert model.connections == set()


def test_logs_reach_rosout(robot, node):
    logs = robot.listen("/rosout", Log, latched=True)
    id = node.ask()["id"]
    (line,) = wait_for(lambda: [log for log in logs if f'"{id}" answered' in log.msg], "the log line")
    assert (line.name, line.level) == (node.name[1:].replace("/", "."), 20)
    assert line.msg in node.console


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_every_query_and_then_the_node(node, model, number):
    model.script(never())
    ids = [node.send("Slow?", conversation="one") for _ in range(3)]
    wait_for(lambda: model.requests and node.events_of(ids[-1]), "the queries to be under way")
    node.process.send_signal(number)
    assert node.process.wait(20) == 0
    assert [node.ending(id)["code"] for id in ids] == ["shutting_down"] * 3


def test_an_integrator_can_add_a_tool(start, model, camera):
    node = start(command=[BUILD / "examples/custom_tool"])
    assert node.call("paint_sample", zone="B") == "The paint of zone B."
    assert model.requests[-1].colours == [RED, (0, 130, 70)]
    (spec,) = (tool["function"] for tool in model.requests[-1].body["tools"] if "paint" in tool["function"]["name"])
    assert spec["parameters"]["required"] == ["zone"]
    assert spec["parameters"]["properties"]["zone"]["description"] == "The zone's letter"
    assert node.call("paint_sample", zone="C") == "error: the zones are A and B"


def test_two_robots_on_one_domain_keep_to_themselves(node, start, model):
    neighbour = Robot(node.robot.namespace + "0")
    try:
        neighbour.publish("front/image_raw", raw(solid(BLUE)))
        other = start(robot=neighbour)
        other.look()
        node.look(text="A secret.")
        assert [request.colours for request in model.requests] == [[BLUE], [RED]]
        assert other.ended() == node.ended() == 1
        assert "may be read" in other.call("read_topic", topic=node.name + "/events")
    finally:
        neighbour.close()


def test_deltas_are_published_before_the_reply_has_ended(node, model):
    model.script(Reply("One two.", pause=(rest := threading.Event())))
    id = node.send("Count.")
    assert wait_for(lambda: node.events_of(id, "delta"), "a delta")[0]["text"] == "One"
    rest.set()
    assert node.ending(id)["text"] == "One two."
