"""Conversations, the queue, and cancelling."""

import json
import threading

import pytest
from std_msgs.msg import String
from support import wait_for
from support.model import Reply, calling, never
from support.pictures import GREEN, raw, solid


def echo(request):
    content = request.body["messages"][-1]["content"]
    return Reply(content if isinstance(content, str) else content[-1]["text"])


def test_a_follow_up_sees_its_own_conversation_as_text(node, model):
    model.script(Reply("A forklift."), Reply("Nothing."), Reply("Yellow."))
    node.ask_plainly("What is ahead?")
    node.ask("What is behind?")
    node.ask_plainly("What colour is it?")
    request = model.requests[-1]
    assert (request.roles, len(request.files)) == (["system", "user", "assistant", "user"], 1)
    assert "s ago) What is ahead?" in request.text
    assert "A forklift." in request.text
    assert "behind?" not in request.text


def test_requests_stay_flat(node, robot, model):
    for name in ("left", "right"):
        node.wait_for_camera(robot.publish(f"{name}/image_raw", raw(solid(GREEN))))
    for number in range(200):
        node.ask(f"Question {number}: is the way clear?", conversation="shift")
    assert {len(request.files) for request in model.requests} == {3}
    assert model.requests[199].size <= model.requests[0].size + 4000
    assert model.requests[199].size <= model.requests[19].size + 1000


def test_a_burst_ends_in_order(node, model):
    model.script(echo)
    questions = [f"Question {number}?" for number in range(100)]
    for question in questions:
        node.send_text(question)
    wait_for(lambda: len(node.responses) == 100, "100 responses", 60)
    assert node.responses == questions


def test_conversations_run_side_by_side_up_to_a_limit(start, camera, model):
    node = start({"queue.parallel": 2, "queue.capacity": 4})
    model.script(Reply("Done.", hold=(release := threading.Event())))
    ids = [node.send(f"Question {n}", conversation=name) for n, name in enumerate("aabcd")]

    assert node.ending(ids[4])["code"] == "queue_full"
    wait_for(lambda: (node.status["running"], node.status["waiting"], len(model.requests)) == (2, 2, 2), "two to run")
    assert sorted(echo(request).text for request in model.requests) == ["Question 0", "Question 2"]
    release.set()
    assert [node.ending(id)["text"] for id in ids[:4]] == ["Done."] * 4


def test_waiting_has_a_deadline(start, camera, model):
    node = start({"queue.max_wait_s": 0.5})
    model.script(never())
    node.send("First.", conversation="one")
    assert node.ask(conversation="one")["code"] == "queue_timeout"


@pytest.mark.parametrize("stage", ["delta", "tool_call"])
def test_cancel_stops_a_query_wherever_it_is(node, robot, model, stage):
    robot.node.create_publisher(String, "silent", 1)
    wait_for(lambda: "silent" in node.call("list_topics", containing="silent"), "the topic")
    slow = {"delta": Reply("The way", end="stall"), "tool_call": calling(("read_topic", {"topic": "silent"}))}
    model.script(slow[stage], Reply("All clear."))
    running, waiting, last = (node.send("Slow?", conversation="one") for _ in range(3))
    wait_for(lambda: node.events_of(running, stage) and node.events_of(last), stage)

    for id in (waiting, running):
        node.cancel(id)
        assert node.ending(id)["code"] == "cancelled"
    assert node.ending(last)["text"] == "All clear."
    assert node.events_of(running, "tool_result") == []
    assert model.requests[-1].roles == ["system", "user"]
    wait_for(lambda: robot.node.count_subscribers("silent") == 0, "the read to stop")


def test_an_empty_cancel_stops_all_queries_but_no_watch(node, model):
    node.ask(None, watch="a door is open", id="door")
    model.script(never())
    ids = [node.send("Slow?", conversation=name) for name in "aab"]
    wait_for(lambda: node.events_of(ids[-1]), "the queries")
    node.cancel()
    assert [node.ending(id)["code"] for id in ids] == ["cancelled"] * 3
    assert node.events_of("door", "watch_ended") == []


def test_an_id_in_use_is_refused_under_another(node, model):
    model.script(Reply("First.", hold=(release := threading.Event())))
    node.send("First?", id="same")
    node.send("Second?", id="same")
    assert 'the id "same" is already in use' in wait_for(lambda: node.responses, "the refusal")[0]
    release.set()
    assert node.ending("same")["text"] == "First."


def test_bad_queries_get_an_error_and_lookalikes_an_answer(node, model):
    model.script(echo)
    for query, cause in [
        (" \r\n", "the question is empty"),
        ("{}", "the question is empty"),
        ('{"txt": "Hello?"}', "unknown field `txt`"),
        ('{"watch": "a person",}', "trailing comma"),
        ('{"text": 5}', "text: invalid type"),
        ('{"text": "a", "watch": "b"}', "only one of"),
        (json.dumps({"text": "a", "audios": ["AAAA"]}), "audios[0] is unusable"),
        (json.dumps({"text": "a", "images": ["AAAA"] * 9}), "leaves room for 8"),
        ("x" * 20_000, "past the limit of 16 KiB"),
    ]:
        response = node.ask_plainly(query)
        assert response.startswith("error: ")
        assert cause in response
    for question in ["{what is this?}", '{"text": "cut off', "[1, 2]", "42"]:
        assert node.ask_plainly(question) == question
    assert node.ask_plainly('\ufeff{\r\n  "text": "Größe? 大きさ"\r\n}\r\n') == "Größe? 大きさ"


@pytest.mark.heavy
def test_a_query_past_the_size_limit_is_refused_under_its_id(node):
    assert node.ending(node.send("Look.", images=["A" * 34_000_000]), 90)["code"] == "query_too_large"
