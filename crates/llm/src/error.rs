//! What can go wrong with a model, and what the operator can do about it.

use std::fmt;
use std::time::Duration;

use serde_json::Value;

const MAX_DETAIL_CHARS: usize = 400;

/// A failed model call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ModelError {
    /// The kind of failure.
    pub fault: Fault,
    /// The particulars, often in the server's words.
    pub detail: String,
    /// How long the server asked us to wait.
    pub retry_after: Option<Duration>,
}

/// The kinds of failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "`Fault::words` describes each")]
pub enum Fault {
    Unreachable,
    Loading,
    Busy,
    Unauthorized,
    Quota,
    UnknownModel,
    NoVision,
    NoAudio,
    NoTools,
    NoSchema,
    TooManyImages,
    Overflow,
    TurnOrder,
    Rejected,
    Timeout,
    Cut,
    Garbled,
    Empty,
    TokenLimit,
    Oversized,
    Filtered,
    UnparsedCall,
    Malformed,
    BrokeSchema,
}

impl Fault {
    /// What happened, and what to do.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Unreachable => ("cannot reach the model server", "start it, or correct llm.base_url"),
            Self::Loading => ("the model is still loading", "ask again shortly"),
            Self::Busy => ("the model server is busy or failing", "ask again shortly"),
            Self::Unauthorized => ("the model server refused the key", "check the variable that llm.api_key_env names"),
            Self::Quota => ("the account's quota or credit is spent", "see to it with the provider"),
            Self::UnknownModel => ("the model was not found", "check llm.model and llm.base_url"),
            Self::NoVision => ("the model does not take images", "set llm.model to a vision model"),
            Self::NoAudio => ("the model does not take audio", "ask in text, or use another provider"),
            Self::NoTools => ("the model does not take tools", "set llm.model to one that does"),
            Self::NoSchema => ("the model server refused the schema", "simplify it"),
            Self::TooManyImages => ("the request has too many images", "lower llm.max_images"),
            Self::Overflow => (
                "the request is too large for the model's context",
                "give the model a larger one (llm.context_tokens with the provider ollama, else at the server), or set \
                 tools.enabled to false",
            ),
            Self::TurnOrder | Self::Rejected => {
                ("the model server refused the request", "check llm.provider and llm.model")
            }
            Self::Timeout => ("the model timed out", "check the server's load, or raise llm.timeout_s"),
            Self::Cut => ("the model's reply was cut off before its end", "check the link, and ask again"),
            Self::Garbled => {
                ("the server's reply is not in the provider's format", "check llm.provider and llm.base_url")
            }
            Self::Empty => ("the model's reply was empty", "ask again, or in other words"),
            Self::TokenLimit => (
                "the model's reply was cut off by the token limit",
                "raise llm.max_tokens or the server's limit, or ask for less",
            ),
            Self::Oversized => ("the model's reply is too large", "ask for less, or set llm.max_tokens"),
            Self::Filtered => ("the model declined to answer", "ask in other words"),
            Self::UnparsedCall => (
                "the server left the model's tool call in its text",
                "give it this model's tool parser: --tool-call-parser in vLLM, --jinja in llama.cpp, a template with \
                 tools in Ollama",
            ),
            Self::Malformed => ("the model's reply was malformed", "ask again, or use another model"),
            Self::BrokeSchema => ("the model's reply did not match the schema", "ask again, or simplify the schema"),
        }
    }

    /// Servers agree on neither status nor error type, so their words decide first. llama.cpp,
    /// for one, reports a model without vision as a 500.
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
    /// An error without a delay.
    pub fn new(fault: Fault, detail: impl Into<String>) -> Self {
        Self { fault, detail: detail.into(), retry_after: None }
    }

    /// Reads an error body, which may also have come inside a stream under status 200.
    pub(super) fn from_server(status: u16, body: &str) -> Self {
        // Error bodies have no common form, so the message is looked for in several places.
        let json: Value = super::framing::parse_json(body).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        let places = ["/error/message", "/error", "/message", "/Message", "/detail"];
        let message = places.iter().find_map(|place| json.pointer(place)?.as_str()).unwrap_or(body).trim();
        let inner_status = json["error"]["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        let fault = Fault::diagnose(inner_status.filter(|code| status == 200 && *code >= 400).unwrap_or(status), body);

        // Gemini gives its delay in the body, as "45.8s".
        let details = json["error"]["details"].as_array().into_iter().flatten();
        let delay = details.filter_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok()).next();
        let detail = if status == 200 { message.to_owned() } else { format!("HTTP {status}: {message}") };
        Self { fault, detail, retry_after: delay.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()) }
    }
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, remedy) = self.fault.words();
        match self.detail.split_whitespace().collect::<Vec<_>>().join(" ").as_str() {
            "" => write!(f, "{what}; {remedy}"),
            detail => write!(f, "{what} ({detail:.MAX_DETAIL_CHARS$}); {remedy}"),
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
    fn gemini_gives_its_delay_in_the_body() {
        let error = ModelError::from_server(429, r#"{"error":{"details":[{},{"retryDelay":"1.5s"}]}}"#);
        assert_eq!(error.retry_after, Some(Duration::from_millis(1500)));
    }
}
