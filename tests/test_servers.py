"""The ways in which particular servers differ, and what keeps a key from straying."""

import json
import time

import pytest
from support import schemas, wait_for
from support.model import Model, Reply, calling
from support.pictures import BLUE, GREEN, RED, raw, solid


def stream(*deltas, finish="stop"):
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": finish}]
    body = "".join(f": keep-alive\n\ndata: {json.dumps({'choices': [choice]})}\n\n" for choice in choices)
    return Reply(body=body.encode(), headers={"Content-Type": "text/event-stream"})


def counted(message, finish="stop", **usage):
    return Reply(body=json.dumps({"choices": [{"message": message, "finish_reason": finish}], "usage": usage}).encode())


def tool_call(name):
    return {"tool_calls": [{"id": "one", "function": {"name": name, "arguments": "{}"}}]}


def test_mistral_gets_an_assistant_turn_between_results_and_images(node, model):
    def mistral(request):
        if ("tool", "user") in zip(request.roles, request.roles[1:], strict=False):
            return Reply("Unexpected role 'user' after role 'tool'", status=400)
        return Reply("Red.") if "tool" in request.roles else calling(("get_image", {}))

    model.script(mistral)
    assert node.ask()["text"] == "Red."
    assert model.requests[-1].roles[-4:] == ["assistant", "tool", "assistant", "user"]
    assert node.ask()["text"] == "Red."
    assert len(model.requests) == 5


def test_signatures_through_chat_completions_are_echoed(node, model):
    extra, details = {"google": {"thought_signature": "abc"}}, [{"type": "reasoning.encrypted", "data": "xyz"}]
    call = {"function": {"name": "get_image", "arguments": {}}, "extra_content": extra}
    model.script(stream({"reasoning_details": details}, {"tool_calls": [call]}), Reply("Red."))
    assert node.ask()["text"] == "Red."
    assistant, result = model.requests[-1].body["messages"][2:4]
    assert (assistant["tool_calls"][0]["extra_content"], assistant["reasoning_details"]) == (extra, details)
    assert assistant["tool_calls"][0]["id"] == result["tool_call_id"] != ""


def test_a_server_that_does_not_stream_is_understood(node, model):
    choice = {"message": {"content": "<think>Hmm.</think> Red."}, "finish_reason": "stop"}
    model.script(Reply(body=json.dumps({"choices": [choice]}).encode()))
    assert node.ask()["text"] == "Red."


def test_an_endless_line_is_cut_off(node, model):
    model.script(Reply(body=b"data: " + b"x" * 40_000_000, headers={"Content-Type": "text/event-stream"}))
    assert node.ask()["code"] == "reply_too_large"


def test_a_servers_cap_on_images_is_learnt(node, robot, model):
    rear = robot.publish("rear/image_raw", raw(solid(BLUE)))
    node.wait_for_camera(rear)

    def one_image(request):
        if len(request.files) > 1:
            return Reply("At most 1 image(s) may be provided in one request.", status=400)
        is_comparing = "Compare" in request.text and "tool" not in request.roles
        return calling(("get_image", {"camera": rear.topic})) if is_comparing else Reply("Fine.")

    model.script(one_image)
    answers = [node.ask(text, conversation="one") for text in ("First?", "Second?", "Compare them.")]
    assert [answer["text"] for answer in answers] == ["Fine."] * 3
    assert [len(answer["evidence"]) for answer in answers] == [1, 1, 2]
    assert [request.colours for request in model.requests] == [[RED, BLUE], [RED], [RED], [RED], [BLUE]]


def test_overflow_sheds_old_conversation(node, model):
    for number in range(4):
        node.ask(f"Question {number}?", conversation="one")
    overflow = Reply("request exceeds the available context size", status=400)
    model.script(lambda request: overflow if len(request.roles) > 4 else Reply("Fits."))
    answer = node.ask(conversation="one")
    assert answer["text"] == "Fits."
    assert "forgotten" in answer["warnings"][0]
    assert [f"Question {number}?" in model.requests[-1].text for number in range(4)] == [False, False, False, True]


def test_an_overflow_that_is_not_the_conversations_costs_none_of_it(node, model):
    node.ask("Remember this.", conversation="one")
    model.script(Reply("Payload too large", status=413))
    assert node.ask(conversation="one")["code"] == "context_overflow"
    node.look(conversation="one")
    assert "Remember this." in model.requests[-1].text


@pytest.mark.parametrize(("tokens", "code"), [(4100, None), (900, "context_overflow")])
def test_a_server_that_counts_fewer_tokens_for_more_messages_has_dropped_some(node, model, tokens, code):
    node.ask()
    model.script(
        counted(tool_call("list_topics"), prompt_tokens=4000), counted({"content": "No."}, prompt_tokens=tokens)
    )
    assert node.ask().get("code") == code


@pytest.mark.parametrize(("tokens", "code"), [(255, None), (256, "token_limit")])
def test_a_call_that_ends_at_the_token_limit_is_not_run(start, camera, model, tokens, code):
    model.script(counted(tool_call("get_image"), "tool_calls", completion_tokens=tokens), Reply("Red."))
    assert start({"llm.max_tokens": 256}).ask().get("code") == code


def test_a_filtered_reply_is_no_answer(node, model):
    model.script(stream({"content": "The sign says"}, finish="content_filter: RECITATION"))
    assert node.ask()["code"] == "model_refused"


@pytest.mark.parametrize(
    "words", ["response_format is not available", "tools are not supported with structured output"]
)
def test_a_schema_that_the_server_refuses_is_still_enforced(node, model, words):
    refusal = Reply(words, status=400)
    model.script(
        Reply("Bays 1 and 2."), lambda request: refusal if "response_format" in request.body else Reply("[1, 2]")
    )
    assert (node.ask(schema={"type": "array"})["json"], len(model.requests)) == ([1, 2], 3)
    assert node.ask(schema={"type": "string"})["code"] == "schema_mismatch"


@pytest.mark.parametrize(
    "schema", [{"$ref": "#"}, {"allOf": [{"$ref": "#"}]}, {"not": {"$ref": "#"}}, {"type": "nonsense"}]
)
def test_a_strange_schema_costs_only_its_query(node, model, schema):
    model.script(Reply("{}"))
    node.ask(schema=schema)
    assert node.ask()["text"] == "{}"


def test_the_servers_delay_is_kept_and_the_frame_taken_anew(node, camera, model):
    times = []

    def busy(request):
        times.append(time.monotonic())
        camera.show(raw(solid(GREEN)))
        return Reply("Slow down", status=429, headers={"Retry-After": 2}) if len(times) == 1 else Reply("Green.")

    model.script(busy)
    assert len(node.ask()["evidence"]) == 1
    assert times[1] - times[0] >= 2
    assert [request.colours for request in model.requests] == [[RED], [GREEN]]


def test_a_model_that_never_finishes_loading_says_so(start, camera, model):
    model.script(Reply("Loading model", status=503))
    assert start({"llm.timeout_s": 3}).ask()["code"] == "model_loading"
    assert len(model.requests) > 1


def test_no_model_name_works_only_where_there_is_one(start, camera, model):
    model.models = ["llava", "moondream"]
    node = start({"llm.model": ""})
    assert "lists 2 models: llava, moondream" in node.ask()["message"]
    model.models = ["llava"]
    node.look()
    assert model.requests[-1].body["model"] == "llava"


@pytest.mark.parametrize("provider", ["ollama", "openai-compatible", "openai", "anthropic"])
def test_ollama_may_not_ignore_the_picture(node, model):
    model.capabilities = ["completion"]
    assert (node.ask()["code"], model.requests) == ("no_vision", [])
    assert node.ask(cameras=[])["text"] == "All clear."
    assert node.ask()["code"] == "no_vision"
    model.capabilities.append("vision")
    node.call("get_image")
    assert model.requests[-1].colours == [RED, RED]


@pytest.mark.parametrize("provider", ["ollama"])
def test_ollama_may_not_truncate_and_gets_a_message_for_each_picture(node, robot, model):
    node.wait_for_camera(robot.publish("rear/image_raw", raw(solid(BLUE))))
    node.call("list_topics")
    body = model.requests[-1].body
    assert (body["truncate"], body["shift"], body["options"]) == (False, False, {"num_ctx": 16384})
    assert body["keep_alive"] == "24h"
    _, front, rear, *_, call, result = body["messages"]
    assert (len(front["images"]), len(rear["images"])) == (1, 1)
    assert "img2: camera " + robot.topic("rear") in rear["content"]
    assert call["tool_calls"][0]["id"] == result["tool_call_id"]


@pytest.mark.parametrize(
    ("tokens_per_picture", "reply", "ending", "tests"),
    [(0, "A cat.", "no_vision", 2), (64, "Red.", None, 1), (64, "A wall.", None, 2), (3000, "A wall.", None, 0)],
)
def test_a_server_that_drops_pictures_is_found_out_once(node, model, tokens_per_picture, reply, ending, tests):
    def count(request):
        tokens = len(request.text) // 4 + tokens_per_picture * len(request.files)
        return counted({"content": reply}, prompt_tokens=tokens)

    model.capabilities = None
    model.script(count)
    assert node.ask().get("code") == ending
    assert len(model.requests) == 1 + tests
    assert (node.ask().get("code"), len(model.requests)) == (ending, 1 + tests + (not ending))


@pytest.mark.parametrize(
    ("colour", "ending"),
    [("Red.", None), ("Let me think.", None), ("No image was shared.", "no_vision"), ("Blue.", "no_vision")],
)
def test_without_a_count_of_tokens_the_test_picture_decides(node, model, colour, ending):
    model.capabilities = None
    model.script(stream({"content": "A cat."}), Reply("Busy", status=503))
    assert node.ask()["text"] == "A cat."
    model.script(stream({"content": "A cat."}), stream({"content": colour}))
    assert node.ask().get("code") == ending


def test_a_server_that_comes_back_with_a_blind_model_is_found_out(node, model):
    def counting(tokens_per_picture):
        return lambda request: counted(
            {"content": "A cat."}, prompt_tokens=len(request.text) // 4 + tokens_per_picture * len(request.files)
        )

    model.capabilities = None
    model.script(counting(3000))
    assert node.ask()["text"] == "A cat."
    model.stop()
    assert node.ask()["type"] == "error"
    model.script(counting(0))
    model.start()
    assert node.ask().get("code") == "no_vision"


@pytest.mark.parametrize("count", ["true", "constant", "none"])
def test_a_server_that_drops_pictures_only_beside_tools_is_found_out(start, camera, model, count):
    def reply(request):
        seen = [] if request.tools else request.files
        if "What color" in request.text:
            text = "Red." if seen else "I don't see an image."
        else:
            text = "true" if seen else "false"
        tokens = {"true": len(request.text) // 4 + 64 * len(seen), "constant": 100, "none": 0}[count]
        return counted({"content": text}, prompt_tokens=tokens)

    model.capabilities = None
    model.script(reply)
    node = start()
    assert "fail  vision  the server drops the pictures of requests that offer tools" in node.command("doctor").stdout
    error = node.ask("Is anyone there?", schema={"type": "boolean"})
    assert error["code"] == "no_vision" and "tools.enabled" in error["message"]


def test_reasoning_and_calls_that_a_server_leaves_in_the_text_are_no_answer(node, model):
    call = {"type": "function", "function": {"name": "get_image", "parameters": {}}}
    model.script(Reply(json.dumps(call)), Reply("[THINK]Is it red? It is.[/THINK]Yes"))
    answer = node.ask()
    assert (answer["text"], len(answer["evidence"])) == ("Yes", 2)
    assert [delta["text"] for delta in node.events_of(answer["id"], "delta")] == ["Yes"]


def test_pictures_give_way_when_they_alone_overflow(start, robot, model):
    node = start()
    for name in ("front", "rear"):
        node.wait_for_camera(robot.publish(f"{name}/image_raw", raw(solid(RED, 1024, 768)), hz=5))

    def holding(most, *replies):
        def reply(request):
            is_over = sum(picture.size // 3 for picture in request.pictures) > most
            return Reply("the input length exceeds the context length", status=400) if is_over else next(script)

        script = iter(replies)
        model.script(reply)
        return node.ask()

    answer = holding(400_000, calling(("get_image", {})), Reply("Fits."))
    assert [seen["size"] for seen in answer["evidence"]] == [[512, 384]] * 3
    assert "512x384" in answer["evidence"][0]["caption"] and len(model.requests[-1].files) == 1
    assert [warning.split(",")[0] for warning in answer["warnings"]] == [
        "the pictures were scaled down",
        "pictures were left out",
    ]
    assert "llm.context_tokens" in holding(1000)["message"]


@pytest.mark.parametrize("key", ["reasoning_content", "reasoning"])
def test_reasoning_goes_back_with_its_tool_call(node, model, key):
    call = {"function": {"name": "get_image", "arguments": {}}}
    model.script(stream({key: "Hm"}, {key: "m."}, {"tool_calls": [call]}), stream({"content": "Red."}))
    answer = node.ask()
    assert model.requests[-1].body["messages"][2][key] == "Hmm."
    assert answer["usage"]["uncounted_calls"] == 2
    wait_for(lambda: "tokens unknown" in node.command("log", answer["id"]).stdout, "the journal")


@pytest.mark.parametrize(
    ("provider", "event", "code"),
    [
        ("openai-compatible", {"choices": [{"finish_reason": "repetition"}]}, "reply_garbled"),
        ("gemini", {"candidates": [{"finishReason": "MALFORMED_RESPONSE"}]}, "reply_garbled"),
        ("gemini", {"candidates": [{"finishReason": "UNEXPECTED_TOOL_CALL"}]}, "reply_garbled"),
        (
            "anthropic",
            {"type": "message_delta", "delta": {"stop_reason": "schema_enforcement_failed"}},
            "schema_mismatch",
        ),
    ],
)
def test_a_reply_that_the_server_calls_broken_is_tried_once_more(node, model, event, code):
    model.script(Reply(body=f"data: {json.dumps(event)}\n\n".encode(), headers={"Content-Type": "text/event-stream"}))
    assert (node.ask()["code"], len(model.requests)) == (code, 2)


@pytest.mark.parametrize("provider", ["bedrock"])
def test_bedrock_gets_a_cap_and_cache_points_and_is_waited_for(start, camera, model):
    node = start({"llm.model": "us.anthropic.claude-opus-5-6", "llm.timeout_s": 3})
    node.call("get_image")
    body, point = model.requests[-1].body, {"cachePoint": {"type": "default"}}
    assert (body["inferenceConfig"], body["system"][-1], body["messages"][-1]["content"][-1]) == (
        {"maxTokens": 8192},
        point,
        point,
    )
    schemas.validate("bedrock", body)
    model.script(Reply("Not yet", status=429, headers={"x-amzn-errortype": "ModelNotReadyException:http://aws"}))
    assert node.ask()["code"] == "model_loading"


@pytest.mark.parametrize("provider", ["anthropic"])
def test_anthropic_is_asked_to_cache_and_gets_a_schema_that_it_takes(node, model):
    schema = {"type": "object", "properties": {"count": {"type": "integer", "minimum": 1}}}
    model.script(calling(("get_image", {})), Reply("I count 2."), Reply('{"count": 2}'))
    assert node.ask(schema=schema)["json"] == {"count": 2}
    first, second, third = (request.body for request in model.requests)
    assert first["system"][0]["cache_control"] == second["cache_control"] and "cache_control" not in first
    fields = {"count": {"type": "number"}, "cannot_tell": {"type": "string"}}
    closed = {"type": "object", "properties": fields, "additionalProperties": False}
    assert third["output_config"]["format"]["schema"] == closed


@pytest.mark.parametrize("provider", ["openai"])
def test_openai_gets_a_bare_value_inside_an_object(start, camera, model):
    model.script(Reply('{"answer": false}'))
    assert start({"tools.enabled": False}).ask(schema={"type": "boolean"})["json"] is False
    (request,) = model.requests
    assert request.body["text"]["format"]["schema"]["properties"]["answer"] == {"type": "boolean"}


def test_extra_fields_are_merged_into_each_request(start, camera, model):
    start({"llm.extra_body": '{"top_k": 20, "stream_options": null}', "llm.extra_body.provider.sort": "price"}).look()
    body = model.requests[0].body
    assert (body["top_k"], body["provider"], "stream_options" in body) == (20, {"sort": "price"}, False)


@pytest.mark.parametrize(
    ("provider", "name", "inside"),
    [("bedrock", "us.anthropic.claude-opus-5-6", True), ("gemini", "gemini-2.5-pro", False)],
)
def test_the_model_decides_where_tool_images_go(start, camera, model, name, inside):
    start({"llm.model": name}).call("get_image")
    body = model.requests[-1].body
    first_block = (body.get("messages") or body["contents"])[2]
    assert ("iVBOR" in json.dumps(first_block), model.requests[-1].colours) == (inside, [RED, RED])


@pytest.mark.parametrize("provider", ["openai"])
def test_openai_is_told_to_store_nothing(node, model):
    node.look()
    assert model.requests[0].body["store"] is False


def test_azure_gets_its_header_and_version(start, camera, model):
    path = "/openai/deployments/eyes/chat/completions?api-version=2026-10-01"
    start({"llm.base_url": model.url + path, "llm.api_key_env": "KEY"}, env={"KEY": "secret"}).look()
    assert (model.requests[0].path, model.requests[0].headers["api-key"]) == (path, "secret")


def test_neither_a_redirect_nor_a_proxy_gets_the_key(start, camera, model):
    other = Model()
    try:
        model.script(Reply(status=307, headers={"Location": f"{other.url}/v1/chat/completions"}))
        node = start({"llm.api_key_env": "KEY"}, env={"KEY": "secret", "http_proxy": other.url, "no_proxy": ""})
        assert "redirects are not followed" in node.ask()["message"]
        assert (len(model.requests), other.requests) == (1, [])
    finally:
        other.stop()


@pytest.mark.parametrize(
    "parameters",
    [
        {"llm.api_key_env": "gsk_SecretValue"},
        {"llm.api_key": "SecretValue"},
        {"llm.base_url": "http://me:SecretValue@127.0.0.1:1/v1"},
        {"llm.base_url": "http://127.0.0.1:1/v1?key=SecretValue"},
    ],
)
def test_a_key_given_as_a_parameter_is_refused_and_not_repeated(start, parameters):
    node = start(parameters, ready=False)
    wait_for(lambda: node.process.poll() == 1, "the node to refuse")
    assert "llm.api_key_env" in node.console
    assert "SecretValue" not in node.console


def test_a_server_that_imitates_ollama_is_not_taken_for_blind(node, model):
    model.imitates_ollama, model.capabilities = True, ["completion"]
    model.script(counted({"content": "A wall."}, prompt_tokens=9000))
    assert node.ask()["text"] == "A wall."


@pytest.mark.parametrize(
    ("provider", "asked", "refused", "words", "used"),
    [
        ("openai", "off", '"effort": "none"', "Unsupported value: 'reasoning.effort' does not support 'none'", '"low"'),
        ("anthropic", "off", '"disabled"', "thinking.type.disabled is not supported for this model", '"low"'),
        ("gemini", "off", '"MINIMAL"', "Thinking level MINIMAL is not supported for this model", '"low"'),
        ("ollama", "low", '"think"', '"qwen3-vl:8b-instruct" does not support thinking', "the server's own setting"),
    ],
)
def test_a_level_of_thinking_that_is_refused_gives_way_to_the_nearest(
    start, camera, model, asked, refused, words, used
):
    model.script(lambda request: Reply(words, status=400) if refused in json.dumps(request.body) else Reply("Clear."))
    node = start({"llm.thinking": asked})
    first = node.ask()
    assert first["warnings"] == [f'the server refuses llm.thinking "{asked}" for this model, so {used} was used']
    count = len(model.requests)
    assert (node.ask()["warnings"], len(model.requests)) == (first["warnings"], count + 1)


def test_a_refusal_of_tools_passes_on_the_servers_remedy(start, camera, model):
    words = "Function tools with reasoning_effort are not supported in /v1/chat/completions. Please use /v1/responses."
    model.script(lambda request: Reply(words, status=400) if request.tools else Reply("Red."))
    node = start()
    assert words in node.ask()["warnings"][0] and words in node.command("doctor").stdout


@pytest.mark.parametrize("provider", ["bedrock"])
def test_nova_gets_no_cache_point_after_a_result(start, camera, model):
    start({"llm.model": "us.amazon.nova-pro-v1:0"}).call("get_image")
    body = model.requests[-1].body
    assert "cachePoint" in body["system"][-1] and "cachePoint" not in json.dumps(body["messages"])


@pytest.mark.parametrize("provider", ["bedrock"])
def test_a_key_in_a_file_is_renewed_without_a_restart(start, camera, model, tmp_path):
    file = tmp_path / "key"
    file.write_text("first-key\n")
    node = start({"llm.api_key_file": str(file)})
    for written, sent in [("first-key\n", "first-key"), ("\ufeffsecond-key\r\n", "second-key"), ("", "second-key")]:
        file.write_text(written)
        assert node.ask()["type"] == "answer"
        assert model.requests[-1].headers["authorization"] == f"Bearer {sent}"
    model.script(Reply("The key second-key has expired", status=403))
    assert "The key [key] has expired" in node.ask()["message"]


@pytest.mark.parametrize(
    ("name", "size"), [("qwen2.5vl:7b", (1316, 728)), ("claude-sonnet-5-6", (1398, 786)), ("gemma", (1920, 1080))]
)
def test_a_model_that_points_in_pixels_gets_the_size_that_its_server_uses(start, robot, model, name, size):
    robot.publish("front/image_raw", raw(solid(RED, 1920, 1080)), hz=5)
    (picture,) = start({"llm.model": name, "image.max_side": 0}).look()
    assert picture.shape[1::-1] == size and f"{size[0]}x{size[1]}" in model.requests[-1].text
