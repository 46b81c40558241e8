//! Splits a response's bytes into JSON [`events`], according to the provider's [`Framing`].

use std::io;

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use aws_smithy_eventstream::smithy::parse_response_headers;
use bytes::{Bytes, BytesMut};
use futures::stream::{BoxStream, Stream};
use futures::{StreamExt, TryStreamExt, future};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::codec::{Decoder, FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::{Fault, ModelError};

const MAX_JSON_BYTES: usize = 2 << 20;

/// How a provider delimits its events.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    ServerSentEvents,
    JsonLines,
    AwsEventStream,
}

/// Parses a response body into events. The end marker `[DONE]` is not JSON, and is passed on as `null`.
pub fn events(
    framing: Framing,
    body: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> BoxStream<'static, Result<Value, ModelError>> {
    let texts = match framing {
        Framing::ServerSentEvents => {
            let blocks = sse_stream::SseByteStream::new(body).map_err(cut_error);
            blocks.try_filter_map(|block| future::ok(block.data)).boxed()
        }
        Framing::JsonLines => FramedRead::new(StreamReader::new(body), LinesCodec::new()).map_err(cut_error).boxed(),
        Framing::AwsEventStream => {
            return FramedRead::new(StreamReader::new(body), AwsFrames(MessageFrameDecoder::new()))
                .map_err(cut_error)
                .boxed();
        }
    };
    let parse = |text: String| match text.trim() {
        "" => Ok(None),
        "[DONE]" => Ok(Some(Value::Null)),
        text => parse_json(text).map(Some),
    };
    texts.try_filter_map(move |text| future::ready(parse(text))).boxed()
}

/// Parses an event or a whole reply.
/// Parsed JSON takes many times the memory of its text, so the text's size is limited.
pub fn parse_json<T: DeserializeOwned>(text: &str) -> Result<T, ModelError> {
    if text.len() > MAX_JSON_BYTES {
        return Err(ModelError::new(
            Fault::Oversized,
            format!("one JSON message is larger than {} MiB", MAX_JSON_BYTES >> 20),
        ));
    }
    serde_json::from_str(text).map_err(|error| {
        let fault = if error.is_eof() { Fault::Cut } else { Fault::Garbled };
        ModelError::new(fault, error.to_string())
    })
}

fn cut_error(error: impl ToString) -> ModelError {
    ModelError::new(Fault::Cut, error.to_string())
}

/// Decodes AWS's binary event stream.
/// An event becomes `{"<event type>": <payload>}`, and an exception becomes `{"error": …}`.
struct AwsFrames(MessageFrameDecoder);

impl Decoder for AwsFrames {
    type Item = Value;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Value>> {
        let DecodedFrame::Complete(frame) = self.0.decode_frame(buffer).map_err(io::Error::other)? else {
            return Ok(None);
        };
        let headers = parse_response_headers(&frame).map_err(io::Error::other)?;
        let kind = headers.smithy_type.as_str();
        let payload: Value = parse_json(&String::from_utf8_lossy(frame.payload())).map_err(io::Error::other)?;
        Ok(Some(match headers.message_type.as_str() {
            "event" => json!({kind: payload}),
            _ => {
                let message = payload.get("originalMessage").unwrap_or(&payload["message"]);
                json!({"error": {"type": kind, "message": message}})
            }
        }))
    }
}
