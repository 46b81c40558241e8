"""The action ~/ask, as a program uses it."""

import functools
import json
import queue
import signal
import statistics
import subprocess
import sys
import threading
import time

import pytest
from action_msgs.msg import GoalStatus
from action_msgs.srv import CancelGoal
from builtin_interfaces.msg import Time
from lookout_interfaces.action import Ask
from rclpy.action import ActionClient
from rosgraph_msgs.msg import Clock
from support import ROOT, wait_for
from support.model import Reply, calling, never
from support.pictures import BLUE, raw, solid


class Client:
    """Makes its requests on the executor's thread.

    rclpy's ActionClient sends a request before it notes it, so a quick response to another thread's is dropped.
    """

    def __init__(self, robot):
        self._robot, self._action = robot, ActionClient(robot.node, Ask, "lookout/ask")
        assert self._action.wait_for_server(30)

    def send(self, goal, on_feedback=None):
        return self._robot.on_executor(self._action.send_goal_async, goal, on_feedback)

    def result(self, handle):
        return self._robot.on_executor(handle.get_result_async)

    def cancel(self, handle):
        return self._robot.on_executor(handle.cancel_goal_async)


class Goal:
    def __init__(self, client, **fields):
        self._client, self.feedback = client, []
        goal = Ask.Goal(**{"text": "Is the door open?", **fields})
        sent = client.send(goal, lambda message: self.feedback.append(message.feedback))
        self.handle = wait_for(sent.result, "the goal to be accepted")

    def ending(self):
        ended = wait_for(self._client.result(self.handle).result, "the result")
        return ended.status, ended.result


@pytest.fixture
def client(robot, node):
    return Client(robot)


def test_the_client_in_the_docs_works(node, robot, model):
    script = ROOT / "examples/ask.py"
    assert script.read_text().split("rclpy.init()")[1] in (ROOT / "docs/interface.md").read_text()
    command = [sys.executable, script, "--ros-args", "-r", f"__ns:={robot.namespace}"]

    def last_line():
        """Fast DDS writes its own log to stdout too."""
        return subprocess.check_output(command, text=True, timeout=60).splitlines()[-1]

    model.script(Reply("true"))
    assert last_line() == "True"
    model.script(Reply("Bad key", status=401))
    assert last_line().startswith("cannot tell: the model server refused")


def test_a_goal_has_feedback_and_a_result_with_evidence(client, node, robot, camera, model):
    node.wait_for_camera(robot.publish("rear/image_raw", raw(solid(BLUE))))
    model.script(calling(("get_image", {}), ("teleport", {})), Reply("It is\0 open."))
    goal = Goal(client, cameras=[camera.topic])
    # rclpy drops any feedback that it has not read when the result comes.
    wait_for(lambda: len(goal.feedback) == 7, "the feedback")
    status, result = goal.ending()

    assert (status, result.text, result.json, result.error_code) == (GoalStatus.STATUS_SUCCEEDED, "It is open.", "", "")
    (answer,) = wait_for(lambda: [event for event in node.events if event["type"] == "answer"], "the event")
    seen = [(each.id, each.camera, each.digest, [each.width, each.height]) for each in result.evidence]
    assert seen == [(each["id"], each["camera"], each["digest"], each["size"]) for each in answer["evidence"]]
    assert (result.evidence[0].header.frame_id, result.evidence[0].age_s < 2) == ("camera_optical", True)
    assert [(each.type, each.tool, each.is_error) for each in goal.feedback[:4]] == [
        ("tool_call", "get_image", False),
        ("tool_call", "teleport", False),
        ("tool_result", "get_image", False),
        ("tool_result", "teleport", True),
    ]
    assert [(each.text, each.step) for each in goal.feedback[4:]] == [("It", 1), (" is", 1), (" open.", 1)]


def test_the_result_leaves_a_client_time_to_read_a_tools_feedback(client, model):
    release, arrivals = threading.Event(), queue.Queue()
    model.script(calling(("list_topics", {}), hold=release), Reply("Open."))
    client.result(Goal(client).handle).add_done_callback(lambda _: arrivals.put(time.monotonic()))
    wait_for(lambda: model.requests, "the model call")
    released = time.monotonic()
    release.set()
    assert arrivals.get(timeout=30) - released >= 0.05


def test_an_error_aborts_the_goal(client, model):
    model.script(never())
    for fields, code in [
        ({"text": " "}, "bad_query"),
        ({"schema": "{'type': 'boolean'}"}, "bad_query"),
        ({"timeout_s": float("nan")}, "bad_query"),
        ({"cameras": ["/absent"]}, "unknown_camera"),
        ({"timeout_s": 0.5}, "timeout"),
    ]:
        status, result = Goal(client, **fields).ending()
        assert (status, result.error_code, result.text) == (GoalStatus.STATUS_ABORTED, code, "")
        assert result.error_msg


def test_a_model_that_cannot_tell_aborts_the_goal_with_its_words(client, model):
    model.script(Reply("I cannot tell, the room is not visible"), Reply("false"))
    status, result = Goal(client, schema='{"type": "boolean"}').ending()
    assert (status, result.error_code, result.json) == (GoalStatus.STATUS_ABORTED, "cannot_tell", "")
    assert "the room is not visible" in result.error_msg


def test_a_goal_can_be_cancelled(client, model):
    model.script(never(), Reply("false"))
    goal = Goal(client)
    wait_for(lambda: model.requests, "the model call")
    assert len(wait_for(client.cancel(goal.handle).result, "the cancel").goals_canceling) == 1
    status, result = goal.ending()
    assert (status, result.error_code) == (GoalStatus.STATUS_CANCELED, "cancelled")
    wait_for(lambda: model.requests[0].hung_up, "the model call to be dropped")
    assert json.loads(Goal(client, schema='{"type": "boolean"}').ending()[1].json) is False


def test_a_goal_is_stateless_unless_it_names_a_conversation(client, node, model):
    node.ask_plainly("A person's secret.")
    model.script(never(), Reply("Open."))
    node.send_text("A slow question in the shared conversation.")
    wait_for(lambda: len(model.requests) == 2, "the slow question")
    for conversation, roles in [("", 2), ("", 2), ("mission", 2), ("mission", 4)]:
        assert Goal(client, conversation=conversation).ending()[1].text == "Open."
        assert len(model.requests[-1].roles) == roles


def test_many_goals_at_once_each_end(client, model):
    goals = [client.send(Ask.Goal(text=f"Question {number}?")) for number in range(8)]
    results = [client.result(wait_for(goal.result, "a goal")) for goal in goals]
    assert [wait_for(result.result, "a result").result.text for result in results] == ["All clear."] * 8


def test_shutting_down_aborts_a_goal(client, node, model):
    model.script(never())
    result = client.result(Goal(client).handle)
    wait_for(lambda: model.requests, "the model call")
    node.wait_for_seconds(1)
    node.process.send_signal(signal.SIGTERM)
    assert wait_for(result.result, "the result").result.error_code == "shutting_down"


def test_a_type_is_a_schema(client, model):
    model.script(Reply("true"))
    status, result = Goal(client, schema="boolean").ending()
    assert (status, result.json) == (GoalStatus.STATUS_SUCCEEDED, "true")


def test_cancelling_all_of_no_goals_succeeds(client, robot):
    service = robot.node.create_client(CancelGoal, "lookout/ask/_action/cancel_goal")
    assert service.wait_for_service(30)
    response = wait_for(service.call_async(CancelGoal.Request()).result, "the response")
    assert (response.return_code, response.goals_canceling) == (CancelGoal.Response.ERROR_NONE, [])


def test_a_goal_is_stamped_by_the_simulators_clock(start, robot, camera):
    clock = robot.publish("clock", Clock(clock=Time(sec=42)))
    start({"use_sim_time": True}, args=["-r", f"/clock:={clock.topic}"])
    client = Client(robot)
    wait_for(lambda: Goal(client).handle.stamp.sec == 42, "a goal with the simulator's time")


@pytest.mark.heavy
def test_a_goal_is_accepted_and_halted_within_the_20_ms_that_nav2_waits(client, model):
    def timed(request):
        """Until the executor has the response, as a behaviour tree would."""
        began, arrived = time.monotonic(), queue.Queue()
        request().add_done_callback(lambda future: arrived.put((future.result(), time.monotonic() - began)))
        return arrived.get(timeout=30)

    accepting, halting = [], []
    for _ in range(21):
        # The halt comes just after a tool's feedback, when a result would otherwise be held back.
        accepted, feedback = threading.Event(), queue.Queue()
        call = calling(("list_topics", {}), hold=accepted)
        # The last goal's second request may arrive only now, so each request is answered by what it holds.
        model.script(lambda request, call=call: never() if request.body["messages"][-1]["role"] == "tool" else call)
        goal, took = timed(functools.partial(client.send, Ask.Goal(text="Is it open?"), feedback.put))
        accepting.append(took)
        accepted.set()
        assert [feedback.get(timeout=30).feedback.type for _ in range(2)] == ["tool_call", "tool_result"]
        client.cancel(goal)
        ended, took = timed(functools.partial(client.result, goal))
        assert ended.status == GoalStatus.STATUS_CANCELED
        halting.append(took)
    print(f"RESULT slowest: accepted in {max(accepting) * 1000:.1f} ms, halted in {max(halting) * 1000:.1f} ms")
    assert statistics.median(accepting) < 0.02 and statistics.median(halting) < 0.02
