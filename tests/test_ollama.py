"""Real models in a live Ollama, through each of the four protocols that it speaks."""

import os
import subprocess

import pytest
from sensor_msgs.msg import BatteryState
from support import is_listening, wait_for
from support.node import free_port, stop
from support.pictures import BLUE, RED, raw, solid

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(not os.environ.get("LOOKOUT_OLLAMA"), reason="needs Ollama: run scripts/test --ollama"),
    pytest.mark.parametrize("provider", ["ollama", "openai-compatible", "openai", "anthropic"]),
]
CONTEXT_TOKENS = 4096


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    port = free_port()
    env = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": str(CONTEXT_TOKENS)}
    with (tmp_path_factory.mktemp("ollama") / "server.log").open("w") as log:
        server = subprocess.Popen([os.environ["LOOKOUT_OLLAMA"], "serve"], env=os.environ | env, stdout=log, stderr=log)
    try:
        wait_for(lambda: is_listening(port), "Ollama")
        yield f"http://127.0.0.1:{port}"
    finally:
        stop(server)


@pytest.fixture
def start_with(start, ollama, provider):
    def start_with(name, parameters=()):
        values = {"llm.base_url": ollama, "llm.model": name, "llm.context_tokens": CONTEXT_TOKENS, "llm.timeout_s": 300}
        values |= {"llm.max_tokens": 100, "tools.max_steps": 3}
        if provider != "anthropic":
            values["llm.temperature"] = 0
        else:
            values["llm.extra_body"] = {"temperature": 0}
        return start(values | dict(parameters))

    return start_with


def ask(node, text, **fields):
    ending = node.ending(node.send(text, **fields), 320)
    print("RESULT", node.model.provider, repr(ending.get("text") or ending["message"]), ending["timings"]["total_ms"])
    return ending


@pytest.mark.parametrize("schema", [None, {"type": "number"}], ids=["words", "schema"])
def test_a_tool_is_called_and_its_result_is_used(start_with, robot, provider, schema):
    robot.publish("battery", BatteryState(voltage=23.5))
    node = start_with("smollm")
    wait_for(lambda: "read_topic" in node.status["tools"], "the topic")
    answer = ask(node, "Use read_topic on the topic battery. What is the voltage?", cameras=[], schema=schema)
    result = node.events_of(answer["id"], "tool_result")[0]
    assert (result["name"], result["is_error"]) == ("read_topic", False)
    # Ollama enforces no schema in Anthropic's protocol, and this model does not keep to one by itself.
    if schema and provider == "anthropic" and answer.get("code") in ("schema_mismatch", "cannot_tell"):
        return
    assert "23.5" in answer["text"] and answer["usage"]["input_tokens"] > 0
    assert "tool_call" not in "".join(delta["text"] for delta in node.events_of(answer["id"], "delta"))


def test_a_model_that_cannot_see_gives_no_answer_about_a_picture(start_with, camera):
    node = start_with("smollm", {"tools.enabled": False})
    assert ask(node, "What do you see?")["code"] == "no_vision"
    assert ask(node, "Say OK.", cameras=[])["type"] == "answer"


def test_a_picture_is_seen(start_with, camera):
    node = start_with("smolvlm")
    for colour, name in [(RED, "red"), (BLUE, "blue")]:
        camera.show(raw(solid(colour, 320, 240)))
        camera.wait_for_frames(20)
        assert name in ask(node, "What color is the picture?")["text"].lower()
