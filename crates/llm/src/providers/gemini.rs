//! [`Gemini`], Google's `streamGenerateContent` API. Each event is a [`GeminiEvent`].

use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ArrangedRequest, Protocol, ProtocolFacts, arguments_object, arguments_text, sum_counts, without_nulls};
use crate::framing::Framing;
use crate::message::{AssistantTurn, Content, Message, Part, ToolResult};
use crate::partial_reply::{Finish, PartialReply};
use crate::{Fault, Limits, Server, Thinking, ToolSpec, Usage};

pub struct Gemini;

impl Protocol for Gemini {
    fn facts(&self) -> ProtocolFacts {
        ProtocolFacts {
            name: "gemini",
            base_url: "https://generativelanguage.googleapis.com",
            key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
            framing: Framing::ServerSentEvents,
            // The API allows 7 MB of base64 for an image, and 20 MB for a request.
            limits: Limits {
                image_side: 8192,
                image_bytes: 5_000_000,
                request_bytes: 14_000_000,
                images: 500,
                audio: true,
            },
        }
    }

    fn endpoint(&self, http: &reqwest::Client, call: &ArrangedRequest<'_>) -> RequestBuilder {
        let method = format!("{}:streamGenerateContent", call.model.trim_start_matches("models/"));
        let mut url = call.server.versioned_url(&["models", &method]);
        url.query_pairs_mut().append_pair("alt", "sse");
        http.post(url)
    }

    fn list_models(&self, http: &reqwest::Client, server: &Server) -> Option<RequestBuilder> {
        Some(http.get(server.versioned_url(&["models"])))
    }

    fn authorise(&self, request: RequestBuilder, _server: &Server, key: &str) -> RequestBuilder {
        request.header("x-goog-api-key", key)
    }

    fn takes_images_in_results(&self, model: &str) -> bool {
        !is_before_gemini_3(model)
    }

    fn body(&self, call: &ArrangedRequest<'_>) -> Value {
        let mut contents = Vec::new();
        // Consecutive tool results share one turn, which may hold nothing else. Every other message has its own turn.
        for run in call.request.messages.chunk_by(|a, b| matches!((a, b), (Message::Tool(_), Message::Tool(_)))) {
            let convert = |message: &Message| match message {
                Message::Assistant(turn) => assistant(call, turn),
                Message::Tool(result) => vec![function_response(call, result)],
                other => parts(call, other.content()),
            };
            let role = match run[0] {
                Message::System(_) => continue,
                Message::Assistant(_) => "model",
                _ => "user",
            };
            contents.push(json!({"role": role, "parts": run.iter().flat_map(convert).collect::<Vec<_>>()}));
        }
        let declarations: Vec<_> = call.request.tools.iter().map(function_declaration).collect();
        let config = without_nulls(json!({
            "responseMimeType": call.request.schema.map(|_| "application/json"),
            "responseJsonSchema": call.request.schema,
            "maxOutputTokens": call.request.options.max_tokens,
            "temperature": call.request.options.temperature,
            "thinkingConfig": call.request.options.thinking.map(|level| thinking_config(call.model, level)),
        }));
        json!({
            "systemInstruction": call.system_text().map(|text| json!({"parts": [{"text": text}]})),
            "tools": (!declarations.is_empty()).then(|| json!([{"functionDeclarations": declarations}])),
            "contents": contents,
            "generationConfig": config,
        })
    }

    fn read(&self, event: &Value, reply: &mut PartialReply) -> serde_json::Result<()> {
        let event = GeminiEvent::deserialize(event)?;
        if let Some(counts) = event.usage_metadata {
            reply.usage = Usage::of_call(
                sum_counts([counts.prompt_token_count]),
                sum_counts([counts.candidates_token_count, counts.thoughts_token_count]),
            );
        }
        let candidate = event.candidates.into_iter().flatten().next().unwrap_or_default();
        for raw_part in candidate.content.and_then(|content| content.parts).into_iter().flatten() {
            let part = ReplyPart::deserialize(&raw_part)?;
            if let Some(call) = part.function_call {
                reply.start_call(None, call.id, call.name).arguments = arguments_text(&call.args);
            } else if part.thought != Some(true) {
                reply.push_text(part.text.as_deref());
            }
            if part.text.as_deref() != Some("") || part.thought_signature.is_some() {
                reply.echo.push(raw_part);
            }
        }
        let block_reason = event.prompt_feedback.and_then(|feedback| feedback.block_reason);
        if let Some(reason) = candidate.finish_reason.or(block_reason) {
            reply.finish = Some(match reason.as_str() {
                "STOP" => Finish::Complete,
                "MAX_TOKENS" | "CONTINUATION" => Finish::Failed(Fault::TokenLimit, reason),
                "MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE" | "UNEXPECTED_TOOL_CALL" | "TOO_MANY_TOOL_CALLS" => {
                    Finish::Failed(Fault::Malformed, reason)
                }
                "OTHER" => Finish::Failed(Fault::Cut, reason),
                "MISSING_THOUGHT_SIGNATURE" => Finish::Failed(Fault::Rejected, reason),
                _ => Finish::Failed(Fault::Filtered, reason),
            });
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GeminiEvent {
    candidates: Option<Vec<GeminiCandidate>>,
    prompt_feedback: Option<PromptFeedback>,
    usage_metadata: Option<GeminiUsage>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct GeminiCandidate {
    content: Option<CandidateContent>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct CandidateContent {
    /// Kept as they came, to be sent back unchanged.
    parts: Option<Vec<Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReplyPart {
    text: Option<String>,
    thought: Option<bool>,
    thought_signature: Option<String>,
    function_call: Option<FunctionCall>,
}

#[derive(Deserialize)]
struct FunctionCall {
    id: Option<String>,
    name: Option<String>,
    #[serde(default)]
    args: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PromptFeedback {
    block_reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GeminiUsage {
    prompt_token_count: Option<u64>,
    candidates_token_count: Option<u64>,
    thoughts_token_count: Option<u64>,
}

/// Older models take a budget of tokens. Newer ones take a level, and cannot turn thinking off altogether.
fn thinking_config(model: &str, level: Thinking) -> Value {
    let (budget, name) = match level {
        Thinking::Off => (0, "MINIMAL"),
        Thinking::Low => (1024, "LOW"),
        Thinking::Medium => (8192, "MEDIUM"),
        Thinking::High => (24_576, "HIGH"),
    };
    if is_before_gemini_3(model) { json!({"thinkingBudget": budget}) } else { json!({"thinkingLevel": name}) }
}

fn is_before_gemini_3(model: &str) -> bool {
    ["gemini-1", "gemini-2", "robotics-er-1"].iter().any(|older| model.contains(older))
}

fn function_declaration(spec: &ToolSpec) -> Value {
    json!({"name": spec.name, "description": spec.description, "parametersJsonSchema": spec.parameters})
}

fn parts(call: &ArrangedRequest<'_>, content: &Content) -> Vec<Value> {
    let inline = |mime: &str, file| json!({"inlineData": {"mimeType": mime, "data": call.media.base64(file)}});
    let part = |part| match part {
        Part::Text(text) => json!({"text": text}),
        Part::Image(image) => inline(image.kind().mime(), image.data()),
        Part::Audio(audio) => inline(audio.kind().mime(), audio.data()),
    };
    content.parts().map(part).collect()
}

fn assistant(call: &ArrangedRequest<'_>, turn: &AssistantTurn) -> Vec<Value> {
    if !turn.echo.is_empty() {
        return turn.echo.clone();
    }
    let mut parts = parts(call, &turn.content);
    for tool_call in &turn.calls {
        let arguments = arguments_object(tool_call);
        parts.push(json!({"functionCall": {"id": tool_call.id, "name": tool_call.name, "args": arguments}}));
    }
    parts
}

fn function_response(call: &ArrangedRequest<'_>, result: &ToolResult) -> Value {
    let (texts, images): (Vec<_>, Vec<_>) =
        parts(call, &result.content).into_iter().partition(|part| part.get("text").is_some());
    let text = texts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n");
    let key = if result.is_error { "error" } else { "output" };
    let mut response = json!({"name": result.name, "response": {key: text}});
    // Send the id only if a replayed call has it. If Gemini gave the call no id, we made one up, which the echo lacks.
    let replays_call_id = |message: &Message| match message {
        Message::Assistant(turn) if turn.echo.is_empty() => turn.calls.iter().any(|call| call.id == result.call_id),
        Message::Assistant(turn) => turn.echo.iter().any(|part| part["functionCall"]["id"] == *result.call_id),
        _ => false,
    };
    if call.request.messages.iter().any(replays_call_id) {
        response["id"] = json!(result.call_id);
    }
    if !images.is_empty() {
        response["parts"] = images.into();
    }
    json!({"functionResponse": response})
}
