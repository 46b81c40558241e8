"""The same scenarios against every provider. Each request is validated against the provider's SDK."""

import copy
import io
import json
import wave

import jsonschema
import pytest
from support import schemas, wait_for
from support.dialects import DIALECTS, SIGNATURE
from support.model import Reply, calling, never
from support.pictures import BLUE, GREEN, RED, file_of, inline, noise, raw, solid

KEY = "sk-very/secret+0123456789"
BLOCKED = {"type": "object", "properties": {"blocked": {"type": "boolean"}}, "required": ["blocked"]}


@pytest.fixture(params=DIALECTS)
def provider(request):
    return request.param


@pytest.fixture(autouse=True)
def every_request_is_valid(model):
    yield
    for request in model.requests:
        assert request.path == model.dialect.path
        schemas.validate(model.provider, request.body)


def recording():
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(1600))
    return file.getvalue()


def turns(request):
    return request.body.get("messages") or request.body.get("input") or request.body["contents"]


def has_schema(request):
    return "blocked" in json.dumps([value for value in request.body.values() if isinstance(value, dict)])


def test_a_conversation_with_tools_and_reasoning(robot, camera, start, model, provider, tmp_path):
    (photo := tmp_path / "dock.png").write_bytes(file_of(solid(GREEN)))
    rear = robot.publish("rear/image_raw", raw(solid(BLUE)))
    node = start({"prompt.images": [str(photo)], "llm.max_tokens": 777})
    node.wait_for_camera(rear)
    calls = [("get_image", {"camera": rear.topic}), ("get_image", {"camera": "/absent"}), ("get_image", {})]
    model.script(calling(*calls, text="Let me see.", reasoning="Hmm."), Reply("Rot und grün.", reasoning="Private."))

    answer = node.ask(cameras=[camera.topic], conversation="one")

    assert answer["text"] == "Rot und grün."
    assert answer["usage"] == {"input_tokens": 200, "output_tokens": 14}
    assert "".join(delta["text"] for delta in node.events_of(answer["id"], "delta")) == "Let me see.Rot und grün."
    assert "Private" not in json.dumps(node.events)
    first, second = model.requests
    assert (first.colours, second.colours) == ([GREEN, RED], [GREEN, RED, BLUE, RED])
    assert turns(second)[: len(turns(first))] == turns(first)
    assert "777" in json.dumps({key: value for key, value in first.body.items() if value is not turns(first)})
    assert {"openai-compatible": "Let me see.", "ollama": "Hmm."}.get(provider, SIGNATURE) in second.text
    # Only these take images inside a result, as do Claude and Nova on Bedrock.
    is_last_turn_a_result = any(
        word in json.dumps(turns(second)[-1]) for word in ("call_output", "tool_result", "functionR")
    )
    assert is_last_turn_a_result == (provider in ("openai", "anthropic", "gemini"))

    node.ask("And before?", conversation="one", cameras=[])
    assert "Rot und grün." in model.requests[-1].text
    assert SIGNATURE not in model.requests[-1].text
    assert model.requests[-1].colours == [GREEN]


def test_the_validation_can_fail(node, model, provider):
    node.ask()
    outer, inner = (copy.deepcopy(model.requests[0]) for _ in range(2))
    outer.body["temprature"] = turns(inner)[-1]["contnt"] = "x"
    for spoilt in (outer, inner):
        with pytest.raises(ValueError, match=provider):
            schemas.validate(provider, spoilt.body)


def test_a_schema_gives_a_valid_answer_or_an_error(node, model):
    model.script(Reply('{"is_blocked": true}'), Reply('```json\n{"blocked": true}\n```'))
    answer = node.ask(schema=BLOCKED)
    assert json.loads(answer["text"]) == answer["json"] == {"blocked": True}
    assert [delta["text"] for delta in node.events_of(answer["id"], "delta")] == [answer["text"]]
    assert [(bool(request.tools), has_schema(request)) for request in model.requests] == [(True, False), (False, True)]

    # The step that has the schema is told of the calls and their pictures, though it has no tools.
    model.script(calling(("get_image", {}), reasoning="Hmm."), Reply("It is blocked."), Reply('{"blocked": true}'))
    assert node.ask(schema=BLOCKED)["json"] == {"blocked": True}
    last = model.requests[-1]
    assert (last.tools, has_schema(last), last.colours) == ([], True, [RED, RED])
    assert "get_image returned: img" in last.text and "call_" not in json.dumps(turns(last))

    model.script(Reply("It is blocked."))
    error = node.ask(schema=BLOCKED)
    assert (error["code"], node.events_of(error["id"], "delta")) == ("schema_mismatch", [])


def enforced_schema(request):
    """The schema that the server is asked to enforce, wherever its provider has it."""

    def find(value):
        if isinstance(value, dict):
            for key in ("schema", "responseJsonSchema"):
                if key in value:
                    return json.loads(value[key]) if isinstance(value[key], str) else value[key]
            return next(filter(None, map(find, value.values())), None)

    return request.body.get("format") or find(request.body)


@pytest.mark.parametrize("has_tools", [True, False], ids=["tools", "no tools"])
def test_a_servers_grammar_lets_the_model_say_what_it_sees_or_that_it_cannot_tell(start, camera, model, has_tools):
    node = start({"tools.enabled": has_tools})
    gauge = {"$ref": "#/$defs/bar", "$defs": {"bar": {"type": "number", "minimum": 2.0}}}

    def wanting_to_say(words, wanted):
        def reply(request):
            if request.tools:
                return Reply(words)
            is_allowed = jsonschema.Draft202012Validator(enforced_schema(request)).is_valid(wanted)
            return Reply(json.dumps(wanted if is_allowed else {"answer": 2.0}))

        model.script(reply)
        return node.ask(schema=gauge)

    assert wanting_to_say("It reads 3.1 bar.", {"answer": 3.1})["json"] == 3.1
    low = wanting_to_say("It reads 0.15 bar.", {"answer": 0.15})
    assert low["code"] == "schema_mismatch" and "0.15 is less than the minimum of 2" in low["message"]
    excuse = wanting_to_say("Steam fills the room.", {"cannot_tell": "steam hides the gauge"})
    assert (excuse["code"], excuse["message"]) == ("cannot_tell", "the model cannot tell: steam hides the gauge")

    wait_for(lambda: "failed: cannot_tell" in node.console, "the log")
    assert "0.15 " not in node.console and "steam" not in node.console.lower()
    wait_for(lambda: 'model: {"cannot_tell": "steam' in node.command("log", excuse["id"]).stdout, "the journal")


def test_audio_is_sent_or_refused_by_name(node, model, provider):
    ending = node.ask(audios=[inline(recording())])
    if provider == "anthropic":
        assert (ending["code"], model.requests) == ("no_audio", [])
        assert "anthropic" in ending["message"]
    else:
        assert ending["text"] == "All clear."
        assert recording() in model.requests[0].files


def test_one_image_at_most(start, camera, model):
    node = start({"llm.max_images": 1})
    model.script(calling(("get_image", {}), ("get_image", {}), reasoning="Hmm."), Reply("Red."))
    assert len(node.ask()["evidence"]) == 2
    assert [len(request.files) for request in model.requests] == [1, 1]
    assert model.requests[1].text.count("left out: a request holds at most 1") == 2
    assert (SIGNATURE in model.requests[1].text) == (model.provider in ("openai", "anthropic", "gemini"))
    assert ("anthropic-beta" in model.requests[1].headers) == (model.provider == "anthropic")


def test_a_picture_past_the_limits_is_made_to_fit(start, model, provider):
    node = start({"image.max_side": 0})
    (picture,) = node.look(images=[inline(file_of(noise(8400, 400), "JPEG"))], cameras=[])
    side, size = {"openai": (2048, 20e6), "anthropic": (8000, 3.9e6), "bedrock": (8000, 3.75e6)}.get(
        provider, (8400, 1e7)
    )
    assert 1000 < picture.shape[1] <= side
    assert picture.shape[1] / picture.shape[0] == pytest.approx(21, 0.02)
    assert len(model.requests[0].files[0]) <= size


def test_each_fault_ends_the_query_once(start, camera, model):
    node = start({"tools.max_steps": 3})
    for reply, code, calls in [
        (Reply("Incorrect API key", status=401), "model_unauthorized", 1),
        (Reply("no such model", status=404), "model_unknown", 1),
        (Reply("image input is not supported", status=500), "no_vision", 1),
        (Reply("insufficient_quota", status=429), "model_quota", 1),
        (Reply("Slow down", status=429, headers={"Retry-After": 3600}), "model_unavailable", 1),
        (Reply("prompt is too long", status=400), "context_overflow", 1),
        (Reply("nonsense", status=400), "model_rejected", 1),
        (Reply(body=b"<html>Sign in</html>", headers={"Content-Type": "text/html"}), "reply_garbled", 1),
        (Reply(body=b'{"error": {"message": "nonsense"}}'), "model_rejected", 1),
        (Reply("The way is", end="cut"), "reply_cut", 1),
        (Reply("The way is", end="error"), "model_unavailable", 1),
        (Reply("The way is", end="length"), "token_limit", 1),
        (calling(("watch", {"condition": "x"}), end="length"), "token_limit", 1),
        (Reply(""), "reply_empty", 2),
        (Reply("\0"), "reply_empty", 2),
        (Reply("x" * 100_000), "reply_too_large", 1),
        (calling(("list_topics", {})), "too_many_steps", 3),
    ]:
        model.script(reply)
        before = len(model.requests)
        error = node.ask()
        assert (error.get("code"), len(model.requests) - before) == (code, calls), error
        assert "".join(delta["text"] for delta in node.events_of(error["id"], "delta")) in ("", "The way is")
        assert bool(node.events_of(error["id"], "tool_call")) == (code == "too_many_steps")

    model.script(Reply("All\0 clear."))
    assert node.ask_plainly("And now?") == "All clear."
    assert len(node.responses) == 18


def test_transient_faults_are_retried(node, model):
    model.script(Reply("Loading model", status=503), Reply(end="cut"), Reply(end="error"), Reply("All clear."))
    answer = node.ask()
    assert "".join(delta["text"] for delta in node.events_of(answer["id"], "delta")) == answer["text"] == "All clear."
    assert len(model.requests) == 4


def test_a_stall_ends_by_the_deadline(start, camera, model):
    node = start({"llm.timeout_s": 2})
    for reply, words in [(never(), "no answer had begun"), (Reply("The way", end="stall"), "stalled")]:
        model.script(reply)
        error = node.ask()
        assert error["code"] == "timeout"
        assert words in error["message"]
        wait_for(lambda: model.requests[-1].hung_up, "the node to hang up")
    model.script(Reply("All clear."))
    assert node.ask()["text"] == "All clear."


def test_a_model_without_tools_answers_from_the_frames(node, model):
    model.script(lambda request: Reply("it does not support tools", status=400) if request.tools else Reply("Red."))
    for _ in range(2):
        answer = node.ask()
        assert (answer["text"], model.requests[-1].colours) == ("Red.", [RED])
        assert "does not take tools" in answer["warnings"][0]
    assert len(model.requests) == 3


def test_a_named_key_is_sent_and_never_shown(start, camera, model):
    node = start({"llm.api_key_env": "SITE_KEY"}, env={"SITE_KEY": KEY + "\n"}, args=["--log-level", "lookout:=debug"])
    model.script(Reply(f"Busy for {KEY}", status=503), Reply("x" * 380 + f" {KEY} is wrong", status=401))
    assert "[key]" in node.ask()["message"]
    assert KEY in model.requests[0].headers[model.dialect.key_header]
    assert "[key]" in wait_for(lambda: node.status["model"]["fault"], "the status")
    wait_for(lambda: "[key]" in node.command("log", "--json").stdout, "the journal")
    stored = b"".join(file.read_bytes() for file in node.journal_files()).decode("latin-1")
    assert KEY[:8] not in node.console + json.dumps([node.events, node.responses, node.status]) + stored


def test_the_usual_keys_go_to_no_other_server(start, camera, model):
    names = "OPENAI_API_KEY ANTHROPIC_API_KEY GOOGLE_API_KEY GEMINI_API_KEY OLLAMA_API_KEY AWS_BEARER_TOKEN_BEDROCK"
    start(env=dict.fromkeys(names.split(), KEY)).look()
    assert KEY not in repr(model.requests[0])


def test_a_call_that_was_left_in_the_text_is_run_or_named(node, model):
    call = '<tool_call>{"name": "get_image", "arguments": {}}</tool_call>'
    model.script(Reply(f"Let me see. {call}"), Reply("Red."))
    answer = node.ask()
    assert (answer["text"], model.requests[-1].colours) == ("Red.", [RED, RED])
    assert "".join(delta["text"] for delta in node.events_of(answer["id"], "delta")) == "Let me see. Red."
    model.script(Reply("<tool_call> <function=get_image> </function> </tool_call>"))
    error = node.ask()
    assert "--tool-call-parser" in error["message"] and node.events_of(error["id"], "delta") == []


@pytest.mark.parametrize("level", [False, "high"])
def test_thinking_is_asked_for_in_the_providers_words(start, camera, model, provider, level):
    start({"llm.thinking": level}).look()
    off, high = {
        "openai-compatible": (
            '"none", "chat_template_kwargs": {"enable_thinking": false}',
            '"reasoning_effort": "high"',
        ),
        "openai": ('"reasoning": {"effort": "none"}', '"reasoning": {"effort": "high"}'),
        "anthropic": ('"thinking": {"type": "disabled"}', '{"type": "adaptive"}, "output_config": {"effort": "high"}'),
        "gemini": ('"thinkingLevel": "MINIMAL"', '"thinkingLevel": "HIGH"'),
        "ollama": ('"think": false', '"think": "high"'),
        "bedrock": ('"reasoning_effort": "none"', '"reasoning_effort": "high"'),
    }[provider]
    assert (high if level else off) in json.dumps(model.requests[0].body)


def test_a_watch_is_steady_where_the_model_takes_a_temperature(node, model, provider):
    def has_temperature(request):
        return '"temperature": 0' in json.dumps(request.body)

    refusal = Reply("Unsupported parameter: 'temperature' is not supported with this model.", status=400)
    model.script(lambda request: refusal if has_temperature(request) else Reply("Yes."))
    node.ask(None, watch="it is red")
    assert wait_for(lambda: node.alerts, "an alert")[0]["type"] == "triggered"
    node.ask()
    _, *after_the_test = model.requests
    assert [has_temperature(request) for request in after_the_test] == [True, False, False][provider == "anthropic" :]
