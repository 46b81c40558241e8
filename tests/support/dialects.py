"""How each provider streams a reply. Every reply costs 100 tokens in and 7 out."""

import json
import struct
import zlib

SIGNATURE = "c2lnbmVkLWJ5LXRoZS1tb2RlbA=="


def halves(arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return text[: len(text) // 2], text[len(text) // 2 :]


class ServerSentEvents:
    content_type = "text/event-stream"

    def frame(self, event):
        return f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()

    def error(self, message):
        return {"error": {"message": message}}

    def fail(self):
        return [{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}]


class ChatCompletions(ServerSentEvents):
    path, key_header = "/v1/chat/completions", "authorization"

    def delta(self, finish_reason=None, **delta):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    def begin(self, reasoning):
        return [self.delta(role="assistant", content=None, reasoning_content=reasoning)]

    def word(self, word):
        return [self.delta(content=word)]

    def calls(self, calls, text):
        for index, (id, name, arguments) in enumerate(calls):
            first, second = halves(arguments)
            yield self.delta(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": first}}])
            yield self.delta(tool_calls=[{"index": index, "function": {"arguments": second}}])

    def end(self, too_long, has_calls):
        usage = {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 7}}
        return [self.delta("length" if too_long else "tool_calls" if has_calls else "stop"), usage, "[DONE]"]


class Responses(ServerSentEvents):
    path, key_header = "/v1/responses", "authorization"

    def done(self, **item):
        return {"type": "response.output_item.done", "item": item}

    def begin(self, reasoning):
        if reasoning:
            yield {"type": "response.reasoning_summary_text.delta", "delta": reasoning}
            summary = [{"type": "summary_text", "text": reasoning}]
            yield self.done(type="reasoning", id="rs_1", summary=summary, encrypted_content=SIGNATURE)

    def word(self, word):
        return [{"type": "response.output_text.delta", "delta": word}]

    def calls(self, calls, text):
        if text:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            yield self.done(type="message", id="msg_1", role="assistant", status="completed", content=content)
        for id, name, arguments in calls:
            yield self.done(type="function_call", call_id=id, name=name, arguments="".join(halves(arguments)))

    def end(self, too_long, has_calls):
        details = {"reason": "max_output_tokens"} if too_long else None
        response = {"usage": {"input_tokens": 100, "output_tokens": 7}, "incomplete_details": details, "error": None}
        return [{"type": "response.incomplete" if too_long else "response.completed", "response": response}]

    def fail(self):
        return [{"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Overloaded"}}}]


class Anthropic(ServerSentEvents):
    path, key_header = "/v1/messages", "authorization"

    def start(self, index, **block):
        return {"type": "content_block_start", "index": index, "content_block": block}

    def delta(self, index, **delta):
        return {"type": "content_block_delta", "index": index, "delta": delta}

    def begin(self, reasoning):
        yield {"type": "message_start", "message": {"usage": {"input_tokens": 60, "cache_read_input_tokens": 40}}}
        yield {"type": "ping"}
        if reasoning:
            yield self.start(0, type="thinking", thinking="", signature="")
            yield self.delta(0, type="thinking_delta", thinking=reasoning)
            yield self.delta(0, type="signature_delta", signature=SIGNATURE)
        yield self.start(1, type="text", text="")

    def word(self, word):
        return [self.delta(1, type="text_delta", text=word)]

    def calls(self, calls, text):
        for index, (id, name, arguments) in enumerate(calls, 2):
            yield self.start(index, type="tool_use", id=id, name=name, input={})
            yield from (self.delta(index, type="input_json_delta", partial_json=half) for half in halves(arguments))

    def end(self, too_long, has_calls):
        delta = {"stop_reason": "max_tokens" if too_long else "tool_use" if has_calls else "end_turn"}
        return [{"type": "message_delta", "delta": delta, "usage": {"output_tokens": 7}}, {"type": "message_stop"}]


class Gemini(ServerSentEvents):
    path, key_header = "/v1/models/scripted:streamGenerateContent?alt=sse", "x-goog-api-key"

    def parts(self, *parts, **candidate):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **candidate}]}

    def begin(self, reasoning):
        return [self.parts({"text": reasoning, "thought": True})] if reasoning else []

    def word(self, word):
        return [self.parts({"text": word})]

    def calls(self, calls, text):
        for index, (_, name, arguments) in enumerate(calls):
            signature = {"thoughtSignature": SIGNATURE} if index == 0 else {}
            yield self.parts({"functionCall": {"name": name, "args": arguments}, **signature})

    def end(self, too_long, has_calls):
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 5, "thoughtsTokenCount": 2}
        return [{**self.parts({"text": ""}, finishReason="MAX_TOKENS" if too_long else "STOP"), "usageMetadata": usage}]

    def fail(self):
        return [{"error": {"code": 503, "message": "Overloaded", "status": "UNAVAILABLE"}}]


class Ollama:
    content_type, path, key_header = "application/x-ndjson", "/api/chat", "authorization"

    def frame(self, event):
        return json.dumps(event).encode() + b"\n"

    def error(self, message):
        return {"error": message}

    def message(self, **message):
        return {"message": {"role": "assistant", "content": "", **message}, "done": False}

    def begin(self, reasoning):
        return [self.message(thinking=reasoning)] if reasoning else []

    def word(self, word):
        return [self.message(content=word)]

    def calls(self, calls, text):
        return [self.message(tool_calls=[{"function": {"name": name, "arguments": args}}]) for _, name, args in calls]

    def end(self, too_long, has_calls):
        reason = "length" if too_long else "stop"
        return [{**self.message(), "done": True, "done_reason": reason, "prompt_eval_count": 100, "eval_count": 7}]

    def fail(self):
        return [{"error": "Overloaded"}]


class Bedrock:
    content_type = "application/vnd.amazon.eventstream"
    path, key_header = "/model/scripted/converse-stream", "authorization"

    def frame(self, event):
        name, payload = event[0], json.dumps(event[1]).encode()
        kind = "exception" if name.endswith("Exception") else "event"
        fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
        headers = b"".join(
            struct.pack(f">B{len(k)}sBH{len(v)}s", len(k), k.encode(), 7, len(v), v.encode()) for k, v in fields.items()
        )
        prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
        message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
        return message + struct.pack(">I", zlib.crc32(message))

    def error(self, message):
        return {"message": message}

    def delta(self, index, **delta):
        return "contentBlockDelta", {"contentBlockIndex": index, "delta": delta}

    def begin(self, reasoning):
        yield "messageStart", {"role": "assistant"}
        if reasoning:
            yield self.delta(0, reasoningContent={"text": reasoning})
            yield self.delta(0, reasoningContent={"signature": SIGNATURE})

    def word(self, word):
        return [self.delta(1, text=word)]

    def calls(self, calls, text):
        for index, (id, name, arguments) in enumerate(calls, 2):
            yield (
                "contentBlockStart",
                {"contentBlockIndex": index, "start": {"toolUse": {"toolUseId": id, "name": name}}},
            )
            yield from (self.delta(index, toolUse={"input": half}) for half in halves(arguments))

    def end(self, too_long, has_calls):
        yield "messageStop", {"stopReason": "max_tokens" if too_long else "tool_use" if has_calls else "end_turn"}
        yield "metadata", {"usage": {"inputTokens": 100, "outputTokens": 7}}

    def fail(self):
        return [("throttlingException", {"message": "Overloaded"})]


DIALECTS = {
    "openai-compatible": ChatCompletions(),
    "openai": Responses(),
    "anthropic": Anthropic(),
    "gemini": Gemini(),
    "ollama": Ollama(),
    "bedrock": Bedrock(),
}
