"""Queries and cancels as they cross DDS. The queue itself is tested in tests/engine."""

import json
import threading

import pytest
from std_msgs.msg import String
from support import wait_for
from support.model import Reply, calling, never
from support.pictures import file_of, inline, noise


def echo(request):
    content = request.body["messages"][-1]["content"]
    return Reply(content if isinstance(content, str) else content[-1]["text"])


def test_a_burst_ends_in_order(node, model):
    model.script(echo)
    questions = [f"Question {number}?" for number in range(100)]
    for question in questions:
        node.send_text(question)
    wait_for(lambda: len(node.responses) == 100, "100 responses", 60)
    assert node.responses == questions


def test_an_empty_cancel_stops_all_queries_but_no_watch(node, model):
    node.ask(None, watch="a door is open", id="door")
    model.script(never())
    ids = [node.send("Slow?", conversation=name) for name in "aab"]
    wait_for(lambda: node.events_of(ids[-1]), "the queries")
    node.cancel()
    assert [node.ending(id)["code"] for id in ids] == ["cancelled"] * 3
    assert node.events_of("door", "watch_ended") == []


@pytest.mark.heavy
def test_a_query_past_the_size_limit_is_refused_under_its_id(node):
    assert node.ending(node.send("Look.", images=["A" * 34_000_000]), 90)["code"] == "query_too_large"


def test_cancelling_a_query_ends_its_read(node, robot, model):
    robot.node.create_publisher(String, "silent", 1)
    wait_for(lambda: "silent" in node.call("list_topics", containing="silent"), "the topic")
    model.script(calling(("read_topic", {"topic": "silent"})))
    id = node.send("Slow?")
    wait_for(lambda: robot.node.count_subscribers("silent"), "the read to begin")
    node.cancel(id)
    assert node.ending(id)["code"] == "cancelled"
    wait_for(lambda: robot.node.count_subscribers("silent") == 0, "the read to stop")


def test_a_cancel_covers_all_that_was_sent_before_it_and_nothing_after(node, model):
    node.look()
    model.script(lambda request: Reply("Here.") if "Later?" in request.text else never())
    photo = inline(file_of(noise(400, 300)))
    for images in ([], [photo]) * 5:
        earlier = [node.send("Slow?", images=images) for _ in range(5)]
        node.cancel()
        later = node.send("Later?")
        assert [node.ending(id, 10)["code"] for id in earlier] == ["cancelled"] * 5
        assert node.ending(later)["text"] == "Here."
    node.cancel(id := node.send("Slow?", images=[photo]))
    assert node.ending(id, 10)["code"] == "cancelled"


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ('{"watch": "a person"', "EOF while parsing"),
        ('{"watch": "a person"};', "trailing characters"),
        ("{\u2018watch\u2019: \u2018a person\u2019}", "plain double quotes"),
        (json.dumps(json.dumps({"watch": "a person"})), "encoded twice"),
    ],
)
def test_a_query_with_a_slip_is_no_question(node, model, query, cause):
    assert cause in node.ask_plainly(query)
    assert wait_for(lambda: node.events, "the error")[-1]["code"] == "bad_query"
    assert model.requests == []


def test_a_recursive_schema_holds_no_worker(node, model):
    branch = {"type": "array", "items": {"$ref": "#"}}
    model.script(Reply("[" * 10 + '"leaf"' + "]" * 10))
    before = node.resources()["memory_mb"]
    id = node.send("Nest?", schema={"anyOf": [branch] * 10 + [{"type": "boolean"}]})
    wait_for(lambda: node.events_of(id, "error") or node.resources()["memory_mb"] > before + 200, "the ending")
    assert [error["code"] for error in node.events_of(id, "error")] == ["schema_mismatch"]


def test_a_chat_outlives_many_conversations_of_one_question(node, model):
    for text in ("Remember the pallet.", "And the door."):
        node.ask(text, conversation="chat")
    for _ in range(64):
        node.ask()
    node.ask(conversation="chat")
    assert "Remember the pallet." in model.requests[-1].text


def test_long_answers_at_once_do_not_flood_a_subscriber(node, model):
    model.script(Reply("word " * 1000))
    ids = [node.send("Count.") for _ in range(4)]
    for id in ids:
        text = node.ending(id)["text"]
        assert "".join(delta["text"] for delta in node.events_of(id, "delta")) == text
    assert len(node.events) < 1000


@pytest.mark.heavy
def test_memory_returns_after_large_queries(node, model):
    model.script(Reply("Seen.", hold=(release := threading.Event())))
    idle = node.resources()["memory_mb"]
    ids = []
    for _ in range(40):
        ids.append(node.send("Listen.", audios=["UklGRgAAAABXQVZF" + "A" * (30 << 20)], cameras=[]))
        wait_for(lambda: node.events_of(ids[-1]), "the query to arrive", 120)
    release.set()
    assert {node.ending(id, 120).get("code") for id in ids} == {None, "queue_full"}
    model.requests.clear()
    # Fast DDS keeps one receive buffer of that size.
    wait_for(lambda: node.resources()["memory_mb"] < idle + 30 + 15, "the memory to return")
