"""Validates request bodies against the providers' own SDKs.

Validating with the SDKs' types directly would pass almost anything, as their lists are checked
lazily and unknown keys are let through. So each is exported as JSON Schema, and closed.
"""

import functools
import json

import jsonschema
from pydantic import TypeAdapter


def validate(provider, body):
    """Raises ValueError if the provider's SDK does not describe this body."""
    try:
        _validator(provider)(body)
    except Exception as error:
        raise ValueError(f"{provider}: {str(error)[:3000]}") from None


@functools.cache
def _validator(provider):
    if provider == "openai-compatible":
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Body
    elif provider == "openai":
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Body
    elif provider == "anthropic":
        return _anthropic()
    else:
        return {"gemini": _gemini, "ollama": _ollama, "bedrock": _bedrock}[provider]()
    schema = TypeAdapter(Body).json_schema()
    if provider == "openai-compatible":
        # Other servers add these. The first is sent only if it came, and the second only if llm.thinking is set.
        schema["$defs"]["ChatCompletionAssistantMessageParam"]["properties"]["reasoning_content"] = {"type": "string"}
        schema["properties"]["chat_template_kwargs"] = {"type": "object"}
    return _closed(schema)


def _closed(schema):
    def close(node):
        if isinstance(node, dict) and node.get("type") == "object" and "properties" in node:
            node.setdefault("additionalProperties", False)
        for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
            close(child)

    close(schema)
    return jsonschema.Draft202012Validator(schema).validate


def _anthropic():
    from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming as Beta
    from anthropic.types.message_create_params import MessageCreateParamsStreaming as Stable

    @functools.cache
    def validator(is_beta):
        return _closed(TypeAdapter(Beta if is_beta else Stable).json_schema())

    return lambda body: validator("thinking" in body)(body)


def _gemini():
    from google.genai import types
    from pydantic import create_model

    # The SDK has a type for each field of the request, but none for the whole.
    fields = {
        "contents": (list[types.Content], ...),
        "systemInstruction": (types.Content, None),
        "tools": (list[types.Tool], None),
        "generationConfig": (types.GenerationConfig, None),
    }
    envelope = create_model("Request", __config__={"extra": "forbid"}, **fields)
    return lambda body: envelope.model_validate_json(json.dumps(body))


def _ollama():
    from ollama._types import ChatRequest

    schema = ChatRequest.model_json_schema()
    # The SDK also takes any mapping as a message, and lacks four fields that the server has.
    schema["properties"]["messages"] = {"type": "array", "items": {"$ref": "#/$defs/Message"}}
    schema["properties"]["options"] = {"$ref": "#/$defs/Options"}
    schema["properties"] |= {"truncate": {"type": "boolean"}, "shift": {"type": "boolean"}}
    schema["$defs"]["Message"]["properties"]["tool_call_id"] = {"type": "string"}
    schema["$defs"]["ToolCall"]["properties"]["id"] = {"type": "string"}
    # On the wire an image is its base64, and a tool's parameters are any JSON Schema.
    schema["$defs"] |= {"Image": {"type": "string"}, "Parameters": {"type": "object"}}
    return _closed(schema)


def _bedrock():
    from botocore.session import Session
    from botocore.validate import validate_parameters

    shape = Session().get_service_model("bedrock-runtime").operation_model("ConverseStream").input_shape
    return lambda body: validate_parameters({"modelId": "scripted", **body}, shape)
