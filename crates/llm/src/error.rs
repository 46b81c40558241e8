//! What can go wrong in a model call, and what the user can do about it.
//!
//! A [`ModelError`] has a [`Fault`], which a program can match on, and prints as a cause followed by a remedy.

use std::fmt;
use std::time::Duration;

use serde_json::Value;

const MAX_DETAIL_CHARS: usize = 400;

/// A failed model call.
///
/// It prints as a cause and a remedy. The remedies name lookout's settings, such as `llm.model`. A program with other
/// settings can word its own message from [`Self::fault`] and [`Self::detail`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ModelError {
    /// The kind of failure.
    pub fault: Fault,
    /// More about the failure, often the server's own message. It may be empty.
    pub detail: String,
    /// How long the server asked us to wait.
    pub retry_after: Option<Duration>,
}

/// The kinds of failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The request could not be sent, or got no response.
    Unreachable,
    /// The server is still loading the model.
    Loading,
    /// The server is overloaded, is limiting our rate, or had an internal error.
    Busy,
    /// The API key is missing or was refused.
    Unauthorized,
    /// The account has run out of quota or credit.
    Quota,
    /// The server has no such model, or no model was named and the server does not list exactly one.
    UnknownModel,
    /// The model does not accept images, or the server drops them.
    NoVision,
    /// The model or its provider does not accept audio.
    NoAudio,
    /// The model does not accept tools.
    NoTools,
    /// The server refused the answer's schema.
    NoSchema,
    /// The request has more images than the server accepts.
    TooManyImages,
    /// The request is too large for the model's context, or for the server.
    Overflow,
    /// The server refused the order of the messages. See [`Request::needs_bridge`](crate::Request::needs_bridge).
    TurnOrder,
    /// The request was refused for a reason that no other fault covers.
    Rejected,
    /// The call did not end in time.
    Timeout,
    /// The reply broke off before its end.
    Cut,
    /// The response is not in the provider's format.
    Garbled,
    /// The reply has neither text nor a tool call.
    Empty,
    /// The reply was cut off by a limit on its tokens.
    TokenLimit,
    /// The reply exceeds this crate's limits on size or on the number of tool calls.
    Oversized,
    /// The model declined to answer, or a content filter blocked the reply.
    Filtered,
    /// The reply's text has a tool call that the server did not parse, and that cannot be recovered.
    UnparsedCall,
    /// The server reports that the model's output was invalid, such as a broken tool call or endless repetition.
    Malformed,
    /// The reply does not match the answer's schema.
    BrokeSchema,
}

impl Fault {
    /// What happened, and what to do.
    fn cause_and_remedy(self) -> (&'static str, &'static str) {
        match self {
            Self::Unreachable => ("cannot reach the model server", "start it, or correct llm.base_url"),
            Self::Loading => ("the model is still loading", "ask again shortly"),
            Self::Busy => ("the model server is busy or failing", "ask again shortly"),
            Self::Unauthorized => ("the model server refused the key", "check the variable that llm.api_key_env names"),
            Self::Quota => {
                ("the account's quota or credit is spent", "add credit or raise the quota with the provider")
            }
            Self::UnknownModel => ("the model was not found", "check llm.model and llm.base_url"),
            Self::NoVision => {
                ("the model does not take images", "set llm.model to a vision model; llama.cpp also needs its --mmproj")
            }
            Self::NoAudio => ("the model does not take audio", "ask in text, or use another provider"),
            Self::NoTools => ("the model does not take tools", "set llm.model to one that does"),
            Self::NoSchema => ("the model server refused the schema", "simplify it"),
            Self::TooManyImages => ("the request has too many images", "lower llm.max_images"),
            Self::Overflow => (
                "the request is too large for the model's context",
                "give the model a larger context (llm.context_tokens with the provider ollama, else at the server), \
                 or set tools.enabled to false",
            ),
            Self::TurnOrder | Self::Rejected => {
                ("the model server refused the request", "check llm.provider and llm.model")
            }
            Self::Timeout => ("the model timed out", "check the server's load, or raise llm.timeout_s"),
            Self::Cut => {
                ("the model's reply was cut off before its end", "check the network connection, and ask again")
            }
            Self::Garbled => {
                ("the server's reply is not in the provider's format", "check llm.provider and llm.base_url")
            }
            Self::Empty => ("the model's reply was empty", "ask again, or rephrase the question"),
            Self::TokenLimit => (
                "the model's reply was cut off by the token limit",
                "raise llm.max_tokens or the server's limit, or ask for less",
            ),
            Self::Oversized => ("the model's reply is too large", "ask for less, or set llm.max_tokens"),
            Self::Filtered => ("the model declined to answer", "rephrase the question"),
            Self::UnparsedCall => (
                "the server left the model's tool call in its text",
                "give it this model's tool parser: --tool-call-parser in vLLM, --jinja in llama.cpp, a template with \
                 tools in Ollama",
            ),
            Self::Malformed => ("the model's reply was malformed", "ask again, or use another model"),
            Self::BrokeSchema => ("the model's reply did not match the schema", "ask again, or simplify the schema"),
        }
    }

    /// Classifies an error response. Servers agree on neither status codes nor error types, so the message's text
    /// mostly takes priority over the status. For example, llama.cpp reports a model without vision as a 500.
    fn diagnose(status: u16, text: &str) -> Self {
        let text = text.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        let refuses =
            says(&["not support", "n't support", "unsupported", "only supported", "no endpoints", "not enabled"]);
        match status {
            _ if says(&["spend_limit", "api usage limits", "billing_", "credit_balance"]) => Self::Quota,
            401 | 403 => Self::Unauthorized,
            402 => Self::Quota,
            _ if says(&["insufficient_quota", "credit balance", "perday"]) => Self::Quota,
            _ if says(&["modelnotready", "model is not ready"]) => Self::Loading,
            408 | 429 => Self::Busy,
            _ if says(&["api key not valid", "invalid api key", "authentication_error"]) => Self::Unauthorized,
            _ if says(&["loading model", "model is loading", "currently loading"]) => Self::Loading,
            _ if says(&["expected last role", "role 'user' after role 'tool'", "result blocks cannot be provided"]) => {
                Self::TurnOrder
            }
            _ if says(&["image"]) && says(&["at most", "too many", "only supports one", "more than", "maximum of"]) => {
                Self::TooManyImages
            }
            413 => Self::Overflow,
            _ if says(&["context length", "context size", "context window", "context_length", "is too long"]) => {
                Self::Overflow
            }
            _ if says(&["input token count", "length exceeds", "maximum model length"]) => Self::Overflow,
            _ if says(&["audio"]) && refuses => Self::NoAudio,
            _ if says(&["not a multimodal", "missing data required for image"]) => Self::NoVision,
            _ if says(&["image", "vision", "multimodal"]) && refuses => Self::NoVision,
            _ if says(&[
                "response_format",
                "json_schema",
                "jsonschema",
                "mime type",
                "grammar",
                ".format",
                "outputconfig",
                "schema is too complex",
            ]) =>
            {
                Self::NoSchema
            }
            _ if says(&["tool", "function call"])
                && (refuses || says(&["requires", "not allowed", "not permitted"])) =>
            {
                Self::NoTools
            }
            _ if status == 404 || says(&["is pinned to", "model_not_found"]) => Self::UnknownModel,
            409 | 500 | 502.. => Self::Busy,
            200 if says(&[
                "overloaded",
                "server_error",
                "api_error",
                "rate_limit",
                "throttl",
                "unavailable",
                "internal",
                "timeout_error",
                "modelstreamerror",
            ]) =>
            {
                Self::Busy
            }
            _ => Self::Rejected,
        }
    }
}

impl ModelError {
    /// An error with no [`Self::retry_after`].
    pub fn new(fault: Fault, detail: impl Into<String>) -> Self {
        Self { fault, detail: detail.into(), retry_after: None }
    }

    /// Parses a server's error body. `status` is 200 for an error that arrived inside a successful response.
    pub(super) fn from_server(status: u16, body: &str) -> Self {
        Self::from_server_about("", status, body)
    }

    /// Like [`Self::from_server`], for a request to the model of this name.
    pub(super) fn from_server_about(model: &str, status: u16, body: &str) -> Self {
        // Error bodies have no common form, so the message is looked for in several places.
        let json: Value = super::framing::parse_json(body).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        let places = ["/error/message", "/error", "/message", "/Message", "/detail"];
        let message = places.iter().find_map(|place| json.pointer(place)?.as_str()).unwrap_or(body).trim();
        let inner_status = json["error"]["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        let real_status = match inner_status {
            Some(code) if status == 200 && code >= 400 => code,
            _ => status,
        };
        let fault = Fault::diagnose(real_status, &without_name(body, model));
        let detail = if status == 200 { message.to_owned() } else { format!("HTTP {status}: {message}") };
        Self { fault, detail, retry_after: gemini_retry_delay(json) }
    }

    /// Whether the server has refused the request outright, in a message with any of these words.
    pub(super) fn refuses_any_of(&self, words: &[&str], model: &str) -> bool {
        let message = without_name(&self.detail, model).to_lowercase();
        let is_refusal = message.starts_with("http 400") || message.starts_with("http 422");
        is_refusal && words.iter().any(|word| message.contains(word))
    }
}

/// A server's message without the model's name. A name such as `llama3.2-vision` or `qwen3-thinking` would otherwise be
/// taken for what the message is about. A part of it that is one plain word stays, as the message may need that word.
fn without_name(message: &str, model: &str) -> String {
    // The server may add a registry or a tag to the name, or leave them out.
    let parts = model.split(['/', ':']).filter(|part| part.len() > 2 && part.contains(['-', '.', '_']));
    parts.fold(message.to_owned(), |message, part| message.replace(part, ""))
}

/// Gemini gives its retry delay in the error's body rather than in a header, in the form "45.8s".
fn gemini_retry_delay(body: &Value) -> Option<Duration> {
    let details = body["error"]["details"].as_array()?;
    let seconds = details.iter().find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok())?;
    Duration::try_from_secs_f64(seconds).ok()
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cause, remedy) = self.fault.cause_and_remedy();
        let detail = self.detail.split_whitespace().collect::<Vec<_>>().join(" ");
        if detail.is_empty() {
            write!(f, "{cause}; {remedy}")
        } else {
            write!(f, "{cause} ({detail:.MAX_DETAIL_CHARS$}); {remedy}")
        }
    }
}

impl std::error::Error for ModelError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_words_name_the_fault() {
        for (status, body, fault) in [
            (500, r#"{"error":{"message":"image input is not supported - hint: mmproj"}}"#, Fault::NoVision),
            (404, r#"{"error":{"message":"No endpoints found that support image input"}}"#, Fault::NoVision),
            (400, r#"{"error":"llava does not support tools"}"#, Fault::NoTools),
            (400, r#"{"message":"\"auto\" tool choice requires --enable-auto-tool-choice"}"#, Fault::NoTools),
            (400, r#"{"message":"At most 1 image(s) may be provided in one request."}"#, Fault::TooManyImages),
            (400, r#"{"error":{"message":"prompt is too long: 210000 tokens"}}"#, Fault::Overflow),
            (400, r#"{"error":{"message":"The input token count (9) exceeds the maximum"}}"#, Fault::Overflow),
            (429, r#"{"error":{"code":"insufficient_quota"}}"#, Fault::Quota),
            (429, r#"{"message":"Too many tokens for images, please wait"}"#, Fault::Busy),
            (400, r#"[{"error":{"message":"API key not valid."}}]"#, Fault::Unauthorized),
            (200, r#"{"error":{"code":502,"message":"Provider returned error"}}"#, Fault::Busy),
            (200, r#"{"error":{"code":402,"message":"Add funds"}}"#, Fault::Quota),
            (400, r#"{"message":"The decoder prompt is longer than the maximum model length"}"#, Fault::Overflow),
            (400, r#"{"message":"Conversation blocks and tool result blocks cannot be provided"}"#, Fault::TurnOrder),
            (429, r#"{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}"#, Fault::Quota),
            (400, r#"{"error":{"message":"You have reached your specified API usage limits."}}"#, Fault::Quota),
            (403, r#"{"error":{"details":{"error_code":"linked_billing_required"}}}"#, Fault::Quota),
            (200, r#"{"error":{"type":"billing_error","message":"Check your payment details"}}"#, Fault::Quota),
            (200, r#"{"error":{"type":"timeout_error","message":"Request timed out"}}"#, Fault::Busy),
            (200, r#"{"error":{"type":"modelStreamErrorException","message":"Try again"}}"#, Fault::Busy),
            (400, r#"{"error":{"message":"Schema is too complex for compilation"}}"#, Fault::NoSchema),
            (400, r#"{"error":"the input length exceeds the context length"}"#, Fault::Overflow),
            (502, "<html>Bad Gateway</html>", Fault::Busy),
            (400, "nonsense", Fault::Rejected),
        ] {
            assert_eq!(ModelError::from_server(status, body).fault, fault, "{body}");
        }
    }

    #[test]
    fn a_models_name_is_not_what_a_message_is_about() {
        let body = r#"{"error":"registry.ollama.ai/library/llama3.2-vision:latest does not support tools"}"#;
        assert_eq!(ModelError::from_server_about("llama3.2-vision", 400, body).fault, Fault::NoTools);
        let error = ModelError::from_server(400, "qwen3-vl:4b-thinking does not support tools");
        assert!(!error.refuses_any_of(&["think"], "qwen3-vl:4b-thinking") && error.refuses_any_of(&["tool"], "tool"));
    }

    #[test]
    fn gemini_gives_its_delay_in_the_body() {
        let error = ModelError::from_server(429, r#"{"error":{"details":[{},{"retryDelay":"1.5s"}]}}"#);
        assert_eq!(error.retry_after, Some(Duration::from_millis(1500)));
    }
}
