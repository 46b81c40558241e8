//! Reads a server's response, up to a size limit.
//!
//! [`receive`] reads a model's streamed reply into a [`PartialReply`]. [`text`] and [`json()`] read any other response.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::framing::{self, Framing};
use super::partial_reply::{Finish, PartialReply};
use super::providers::Protocol;
use super::{Fault, ModelError, OnText};

/// The largest response that is read. Long reasoning needs this much, as each token comes wrapped in its own event.
const MAX_STREAM_BYTES: usize = 32 << 20;
/// How long to wait for the token counts once the model has finished.
const USAGE_TIMEOUT: Duration = Duration::from_secs(1);

/// Reads a model's reply, and passes its text to `on_text` as it arrives.
pub async fn receive(
    protocol: &dyn Protocol,
    response: Response,
    on_text: OnText<'_>,
) -> Result<PartialReply, ModelError> {
    let framing = protocol.facts().framing;
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if content_type.starts_with("text/html") {
        return Err(ModelError::new(Fault::Garbled, "it is a web page"));
    }
    let events = if content_type.starts_with("application/json") && framing != Framing::JsonLines {
        // The body is a single JSON value: either an error with status 200, or a reply that was not streamed.
        futures::stream::iter([json(response).await]).boxed()
    } else {
        framing::events(framing, limited_body(response))
    };
    assemble(protocol, events, on_text).await.map_err(|error| {
        if error.detail.contains(TOO_LONG) { ModelError { fault: Fault::Oversized, ..error } } else { error }
    })
}

async fn assemble(
    protocol: &dyn Protocol,
    mut events: BoxStream<'_, Result<Value, ModelError>>,
    on_text: OnText<'_>,
) -> Result<PartialReply, ModelError> {
    let mut reply = PartialReply::default();
    while !reply.closed {
        let next = match reply.finish {
            None => events.try_next().await?,
            // The model has finished and only the token counts may follow, so a stall or a broken stream is harmless.
            Some(_) => match tokio::time::timeout(USAGE_TIMEOUT, events.try_next()).await {
                Ok(Ok(event)) => event,
                Ok(Err(_)) | Err(_) => None,
            },
        };
        match next {
            None => break,
            // This is the end marker, `[DONE]`.
            Some(Value::Null) => {
                reply.finish.get_or_insert(Finish::Complete);
                break;
            }
            Some(event) if !event["error"].is_null() || event["type"] == "error" => {
                return Err(ModelError::from_server(200, &event.to_string()));
            }
            Some(event) => {
                protocol.read(&event, &mut reply).map_err(|error| ModelError::new(Fault::Garbled, error.to_string()))?
            }
        }
        reply.flush(on_text)?;
    }
    Ok(reply)
}

/// The start of the size error from [`limited_body`].
/// The framing libraries keep only an error's text, so we match that.
const TOO_LONG: &str = "the stream is longer than";

/// The response's body, as a stream that fails after [`MAX_STREAM_BYTES`].
fn limited_body(response: Response) -> impl Stream<Item = io::Result<Bytes>> {
    let mut total = 0;
    response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(error.without_url()))?;
        total += chunk.len();
        if total > MAX_STREAM_BYTES {
            return Err(io::Error::other(format!("{TOO_LONG} {} MiB", MAX_STREAM_BYTES >> 20)));
        }
        Ok(chunk)
    })
}

/// Reads a whole body as text. Invalid UTF-8 is replaced.
pub async fn text(response: Response) -> Result<String, ModelError> {
    let body = limited_body(response).map_ok(Vec::from).try_concat().await;
    let body = body.map_err(|error| ModelError::new(Fault::Cut, error.to_string()))?;
    Ok(String::from_utf8_lossy(&body).into_owned())
}

/// Reads a whole body as JSON.
pub async fn json<T: DeserializeOwned>(response: Response) -> Result<T, ModelError> {
    framing::parse_json(&text(response).await?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Provider, Reply};

    async fn read(provider: Provider, chunks: &[&[u8]]) -> Result<Reply, ModelError> {
        let chunks: Vec<_> = chunks.iter().map(|chunk| Ok(Bytes::copy_from_slice(chunk))).collect();
        let events = framing::events(provider.protocol().facts().framing, futures::stream::iter(chunks));
        assemble(provider.protocol(), events, &mut |_| {}).await?.into_reply(&[], &mut |_| {})
    }

    fn sample(name: &str) -> Vec<u8> {
        std::fs::read(format!("{}/captures/{name}", std::env::var("LOOKOUT_SAMPLES").unwrap())).unwrap()
    }

    #[tokio::test]
    #[ignore = "needs LOOKOUT_SAMPLES"]
    async fn recorded_streams_parse_split_at_any_byte() {
        let call = [("get_camera_image", r#"{"camera": "front"}"#)];
        for (name, text, calls, input_tokens) in [
            ("llama-server/image_stream.sse", "Red", &[][..], 149),
            ("llama-server/tool_call_stream.sse", "", &call, 0),
            ("transformers-serve/image_stream.sse", "The circle is red.", &[], 81),
        ] {
            let stream = sample(name);
            for split in 0..stream.len() {
                let Reply { turn, usage, .. } =
                    read(Provider::OpenAiCompatible, &[&stream[..split], &stream[split..]]).await.unwrap();
                assert_eq!((turn.content.text.as_str(), usage.input_tokens), (text, input_tokens));
                assert!(
                    turn.calls
                        .iter()
                        .map(|call| (call.name.as_str(), call.arguments.as_str()))
                        .eq(calls.iter().copied())
                );
            }
        }
    }

    #[test]
    #[ignore = "needs LOOKOUT_SAMPLES"]
    fn recorded_errors_are_recognised() {
        for (status, name, fault) in [
            (400, "llama-server/overflow.json", Fault::Overflow),
            (503, "llama-server/loading.json", Fault::Loading),
            (400, "llama-server/bad_image.json", Fault::Rejected),
            (400, "transformers-serve/unknown_model.json", Fault::UnknownModel),
        ] {
            assert_eq!(
                ModelError::from_server(status, &String::from_utf8(sample(name)).unwrap()).fault,
                fault,
                "{name}"
            );
        }
    }

    #[tokio::test]
    async fn a_stream_cut_at_any_byte_is_never_an_answer() {
        let stream =
            ": ping\r\n\r\ndata: {\"choices\":[{\"delta\":{\"content\":\"Grün\"}}]}\r\n\r\ndata: [DONE]\n\n".as_bytes();
        for cut in 0..stream.len() {
            let error = read(Provider::OpenAiCompatible, &[&stream[..cut]]).await.unwrap_err();
            assert_eq!(error.fault, Fault::Cut, "cut at {cut}");
            let whole = read(Provider::OpenAiCompatible, &[&stream[..cut], &stream[cut..]]).await.unwrap();
            assert_eq!(whole.turn.content.text, "Grün");
        }
    }

    #[tokio::test]
    async fn gateways_odd_fragments_give_the_right_calls() {
        let start = |index: Value, id: &str, arguments: Value| json!({"index": index, "id": id, "function": {"name": "f", "arguments": arguments}});
        let more =
            |index: Value, id: &str, text: &str| json!({"index": index, "id": id, "function": {"arguments": text}});
        for fragments in [
            vec![start(json!(0), "a", json!("{\"n\":1}")), start(json!(0), "b", json!("{\"n\":2}"))],
            vec![start(json!(null), "", json!({"n": 1})), start(json!(null), "", json!({"n": 2}))],
            vec![
                start(json!(0), "a", json!("{\"n\"")),
                start(json!(0), "x", json!(":1}")),
                start(json!(1), "b", json!("{\"n\":2}")),
            ],
            vec![
                start(json!(0), "a", json!("")),
                start(json!(1), "b", json!("{\"n\"")),
                more(json!(0), "x", "{\"n\":1}"),
                more(json!(1), "y", ":2}"),
            ],
        ] {
            let event = |fragment| format!("data: {}\n\n", json!({"choices": [{"delta": {"tool_calls": [fragment]}}]}));
            let stream = fragments.iter().map(event).collect::<String>() + "data: [DONE]\n\n";
            let calls = read(Provider::OpenAiCompatible, &[stream.as_bytes()]).await.unwrap().turn.calls;
            assert_eq!(
                calls.iter().map(|call| &call.arguments).collect::<Vec<_>>(),
                ["{\"n\":1}", "{\"n\":2}"],
                "{stream}"
            );
            assert_ne!(calls[0].id, calls[1].id);
        }
    }
}
