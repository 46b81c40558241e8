//! Parses the text on `~/query`, which is a plain question or a JSON object.
//!
//! [`Query`] is the JSON form. [`Query::parse`] turns the text into a
//! [`EngineRequest`], or into a [`Refusal`] that says what is wrong with it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::request::{MAX_LIST, MAX_NAME_BYTES, MAX_TEXT_BYTES, too_long};
use super::{Attachment, Caller, EngineRequest, ForgetRequest, Question, Task, ToolRequest, WatchRequest};
use crate::events::{ErrorCode, Failure};
use crate::time_spec::Hours;
use crate::tools::Coordinates;

/// The largest query, with its images and audio.
pub const MAX_QUERY_BYTES: usize = 32 << 20;
/// The fields of a [`Query`], by which we recognise a query whose JSON is broken.
const FIELDS: [&str; 25] = [
    "text",
    "watch",
    "doctor",
    "tool",
    "tools",
    "test_alert",
    "arguments",
    "allow_doubt",
    "units",
    "id",
    "conversation",
    "remember",
    "cameras",
    "images",
    "audios",
    "schema",
    "timeout_s",
    "lease_s",
    "for_s",
    "hours",
    "place",
    "check",
    "round",
    "pause",
    "forget",
];
/// The first this many [`FIELDS`] mark an object as a query even if words follow it.
const DECISIVE_FIELDS: usize = 3;
/// The quotes that people type or paste, and the backslash that may escape them.
const QUOTES: [char; 12] = ['"', '\'', '`', '\\', '“', '”', '„', '‘', '’', '‚', '«', '»'];
/// The longest `timeout_s`, `lease_s` or `for_s`: a day.
const MAX_SECONDS: f64 = 86_400.0;

/// A query as JSON. docs/interface.md describes the fields.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "see above")]
pub struct Query {
    #[serde(deserialize_with = "name")]
    pub id: Option<String>,
    pub text: Option<String>,
    pub watch: Option<String>,
    pub doctor: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_alert: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_doubt: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub units: Option<Coordinates>,
    #[serde(deserialize_with = "name")]
    pub conversation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remember: Option<bool>,
    #[serde(deserialize_with = "list")]
    pub cameras: Option<Vec<String>>,
    #[serde(deserialize_with = "list")]
    pub images: Option<Vec<String>>,
    #[serde(deserialize_with = "list")]
    pub audios: Option<Vec<String>>,
    /// Kept as text until its length is checked, as parsed JSON takes many times the memory.
    pub schema: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub for_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hours: Option<Hours>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round: Option<RoundStep>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forget: Option<ForgetRequest>,
}

/// The values of a query's `round`.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names say it")]
pub enum RoundStep {
    Start,
    End,
}

/// A query that cannot become a request.
#[derive(Debug)]
pub struct Refusal {
    /// The sender's id, if it can be made out, so that the sender hears of the refusal.
    pub id: Option<String>,
    /// The start of the query, for the journal.
    pub text: String,
    /// What is wrong with it.
    pub failure: Failure,
}

impl Refusal {
    /// As much of a query's text as a refusal keeps.
    pub(crate) fn excerpt(text: &str) -> String {
        text.chars().take(200).collect()
    }
}

impl Query {
    /// Reads a plain question or a JSON query.
    pub fn parse(message: &str) -> Result<EngineRequest, Refusal> {
        let refuse = |failure| Refusal { id: id_of(message), text: Refusal::excerpt(message), failure };
        if message.len() > MAX_QUERY_BYTES {
            let cause =
                format!("the query has {} bytes, past the limit of {} MiB", message.len(), MAX_QUERY_BYTES >> 20);
            return Err(refuse(Failure::new(ErrorCode::QueryTooLarge, cause)));
        }
        Self::read(message.trim_start_matches('\u{feff}').trim()).and_then(Self::into_request).map_err(refuse)
    }

    fn read(message: &str) -> Result<Self, Failure> {
        let is_json = serde_json::from_str::<IgnoredAny>(message).is_ok();
        if is_json && message.starts_with('{') {
            let query = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(message));
            return query.map_err(|error| malformed(format!("{:.300}", error.to_string())));
        }
        if !is_meant_as_query(message) {
            return Ok(Self { text: Some(message.to_owned()), ..Self::default() });
        }
        if is_json && message.starts_with('[') {
            return Err(malformed("it is a list; send one object in each message"));
        }
        if is_json {
            return Err(malformed("it is JSON inside a JSON string, so it was encoded twice"));
        }
        // Parsing it as a map gives more exact errors than `IgnoredAny` alone does.
        let error = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(message).err().map(|error| error.to_string());
        let advice =
            if message.contains(['“', '”', '‘', '’']) { "; JSON needs plain double quotes" } else { "" };
        Err(malformed(format!("it is not valid JSON: {:.300}{advice}", error.unwrap_or_default())))
    }

    /// The schema for the name of a type, which people may give in the place of JSON.
    pub(crate) fn schema_of_type(name: &str) -> Option<Box<RawValue>> {
        let is_type = ["boolean", "number", "integer", "string"].contains(&name);
        is_type.then(|| serde_json::value::to_raw_value(&serde_json::json!({"type": name})).ok())?
    }

    /// Turns the fields into a request.
    pub fn into_request(self) -> Result<EngineRequest, Failure> {
        let inline = |files: Option<Vec<String>>| files.into_iter().flatten().map(Attachment::Base64).collect();
        let is_stateless = self.remember == Some(false);
        let question = Question {
            text: String::new(),
            conversation: (!is_stateless).then(|| self.conversation.unwrap_or_default()),
            cameras: self.cameras,
            images: inline(self.images),
            audios: inline(self.audios),
            schema: self.schema.as_deref().map(|schema| read_json("schema", schema)).transpose()?,
            spot: None,
        };
        let caller = if is_stateless || question.schema.is_some() { Caller::Program } else { Caller::Person };
        let has_extras = !question.images.is_empty() || !question.audios.is_empty() || question.schema.is_some();
        let lease = duration("lease_s", self.lease_s)?;
        let (must_last, hours) = (duration("for_s", self.for_s)?, self.hours);
        let (doctor, tools) = (self.doctor == Some(true), self.tools == Some(true));
        let (is_watch, is_tool) = (self.watch.is_some(), self.tool.is_some());
        if !is_watch && (lease.is_some() || must_last.is_some() || hours.is_some() || self.place.is_some()) {
            return Err(malformed("only a watch takes lease_s, for_s, hours or place"));
        }
        if !is_tool && self.arguments.is_some() {
            return Err(malformed("only a tool takes arguments"));
        }
        if !is_tool && self.allow_doubt.is_some() {
            return Err(malformed("only a tool takes allow_doubt"));
        }
        if !is_tool && self.units.is_some() {
            return Err(malformed("only a tool takes units"));
        }
        let test_alert = self.test_alert == Some(true);
        let round = self.round.map(|step| match step {
            RoundStep::Start => Task::StartRound,
            RoundStep::End => Task::EndRound,
        });
        let site_tasks =
            [self.check.map(Task::Check), round, self.pause.map(Task::Pause), self.forget.map(Task::Forget)];
        let mut site_tasks: Vec<_> = site_tasks.into_iter().flatten().collect();
        let asks = [self.text.is_some(), is_watch, is_tool, doctor, tools, test_alert];
        if asks.iter().filter(|is_asked| **is_asked).count() + site_tasks.len() > 1 {
            return Err(malformed(
                "give only one of text, watch, doctor, tool, tools, test_alert, check, round, pause and forget",
            ));
        }

        let task = if let Some(task) = site_tasks.pop() {
            if has_extras || question.cameras.is_some() {
                return Err(malformed("check, round, pause and forget take no cameras, images, audios or schema"));
            }
            task
        } else if let Some(condition) = self.watch {
            if has_extras {
                return Err(malformed("a watch takes no images, audios or schema"));
            }
            Task::Watch(WatchRequest {
                condition,
                cameras: question.cameras,
                duration: must_last,
                hours,
                place: self.place,
                lease,
            })
        } else if let Some(name) = self.tool {
            if has_extras || question.cameras.is_some() {
                return Err(malformed("a tool takes no cameras, images, audios or schema, only its arguments"));
            }
            let arguments = match &self.arguments {
                Some(arguments) => read_json("arguments", arguments)?,
                None => serde_json::json!({}),
            };
            let allows_doubt = self.allow_doubt == Some(true);
            Task::Tool(ToolRequest {
                name,
                arguments,
                conversation: question.conversation,
                allows_doubt,
                units: self.units,
            })
        } else if doctor {
            Task::Doctor
        } else if test_alert {
            Task::TestAlert
        } else if tools {
            Task::ListTools
        } else {
            Task::Question(Question { text: self.text.unwrap_or_default(), ..question })
        };
        Ok(EngineRequest { id: self.id, task, timeout: duration("timeout_s", self.timeout_s)?, caller })
    }
}

/// Reads a field that is in seconds. Zero is the same as leaving the field out.
fn duration(field: &str, seconds: Option<f64>) -> Result<Option<Duration>, Failure> {
    match seconds {
        None | Some(0.0) => Ok(None),
        Some(seconds @ 0.0..=MAX_SECONDS) => Ok(Some(Duration::from_secs_f64(seconds))),
        Some(other) => Err(malformed(format!("{field} must be from 0 to {MAX_SECONDS}, not {other}"))),
    }
}

fn read_json(field: &str, json: &RawValue) -> Result<Value, Failure> {
    // The real limit is checked later, on the JSON without white space. This looser one leaves room for indentation.
    if json.get().len() > MAX_TEXT_BYTES * 16 {
        return Err(too_long(field, json.get().len()));
    }
    serde_json::from_str(json.get()).map_err(|error| malformed(format!("{field}: {error}")))
}

/// Whether text that is not a valid JSON object was meant to be one. If we took such text as a plain question, it would
/// get an answer, while its cameras, schema or watch were silently ignored.
fn is_meant_as_query(message: &str) -> bool {
    let message = &message[..message.floor_char_boundary(MAX_TEXT_BYTES)];
    let is_wrapping = |c: char| c.is_whitespace() || QUOTES.contains(&c) || c == '[' || c == '(';
    let unfenced = message.trim_start_matches('`').trim_start_matches("json").trim_start_matches("data:");
    let unwrapped = unfenced.trim_start_matches(is_wrapping);
    let has_field = |field: &&str| value_of(field, message).is_some();
    if !unwrapped.starts_with('{') {
        // The opening brace may have been left out, as in `"watch": "a person"}`.
        let opens_with = |field: &&&str| unwrapped.strip_prefix(**field).is_some_and(|rest| rest.starts_with(QUOTES));
        return unwrapped.len() < message.len() && FIELDS.iter().filter(opens_with).any(has_field);
    }
    // A complete object followed by words is a question about that object, unless it has a decisive field.
    let mut values = serde_json::Deserializer::from_str(unwrapped).into_iter::<IgnoredAny>();
    let is_quoted_in_prose = values.next().is_some_and(|first| first.is_ok())
        && unwrapped[values.byte_offset()..].contains(char::is_alphabetic);
    let fields = if is_quoted_in_prose { &FIELDS[..DECISIVE_FIELDS] } else { &FIELDS[..] };
    fields.iter().any(has_field)
}

/// What follows a field's name and its colon, in text that may be broken JSON.
fn value_of<'a>(field: &str, text: &'a str) -> Option<&'a str> {
    text.match_indices(field).find_map(|(start, _)| {
        let is_whole_word = !text[..start].ends_with(|c: char| c.is_alphanumeric() || c == '_');
        let rest = text[start + field.len()..].trim_start_matches(QUOTES).trim_start();
        if is_whole_word { rest.strip_prefix([':', '=']) } else { None }
    })
}

/// The `id` of a refused query, if it can be found. The JSON may be broken.
fn id_of(message: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Envelope {
        #[serde(default, deserialize_with = "name")]
        id: Option<String>,
    }
    if let Ok(envelope) = serde_json::from_str::<Envelope>(message) {
        return envelope.id;
    }
    let value = value_of("id", message)?.trim_start().trim_start_matches(QUOTES);
    let id = value.split(|c: char| QUOTES.contains(&c) || c == ',' || c == '}').next()?.trim();
    (1..=MAX_NAME_BYTES).contains(&id.len()).then(|| id.to_owned())
}

fn malformed(cause: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorCode::BadQuery, format!("the query is malformed: {cause}"))
}

/// Deserialises a short string. A number is taken as its digits, and a blank string as `None`.
fn name<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let raw = <&RawValue>::deserialize(input)?.get();
    // Avoid parsing a value that is surely too long. One byte of text takes at most six of JSON, as an escape, and the
    // quotes take two more.
    let value = if raw.len() <= MAX_NAME_BYTES * 6 + 2 { raw.parse().ok() } else { None };
    match value {
        Some(Value::Null) => Ok(None),
        Some(Value::Number(number)) => Ok(Some(number.to_string())),
        Some(Value::String(text)) if text.len() <= MAX_NAME_BYTES => {
            let text = text.trim();
            Ok((!text.is_empty()).then(|| text.to_owned()))
        }
        _ => Err(de::Error::custom(format!("expected a string of at most {MAX_NAME_BYTES} bytes"))),
    }
}

/// Deserialises a short list of strings. A single string is taken as a list of one.
fn list<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    struct ShortList;

    impl<'de> de::Visitor<'de> for ShortList {
        type Value = Option<Vec<String>>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a list of strings")
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(None)
        }

        fn visit_str<E>(self, only: &str) -> Result<Self::Value, E> {
            Ok(Some(vec![only.to_owned()]))
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
            let mut list = Vec::new();
            while let Some(item) = items.next_element()? {
                if list.len() == MAX_LIST {
                    return Err(de::Error::custom(format!("more than {MAX_LIST} entries")));
                }
                list.push(item);
            }
            Ok(Some(list))
        }
    }
    input.deserialize_any(ShortList)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn question(message: &str) -> Question {
        match Query::parse(message).map(|request| request.task) {
            Ok(Task::Question(question)) => question,
            _ => panic!("{message:?} is no question"),
        }
    }

    #[test]
    fn text_that_only_resembles_json_is_a_question() {
        for text in [
            "{what is this?}",
            "[1, 2]",
            "42",
            "\"quoted\"",
            "null",
            "{exit: 3}",
            r#"{"id": 1} means what?"#,
            "watch: is anyone wearing one?",
            "Read the text: what does it say?",
            r#"The sign says {"text": "exit"}. Is that right?"#,
        ] {
            assert_eq!(question(text).text, text);
        }
    }

    #[test]
    fn a_query_with_a_slip_in_its_json_is_no_question() {
        for (message, cause) in [
            (r#"{"watch": "a person",}"#, "trailing comma"),
            (r#"{"text": "Clear?" "cameras": ["/front"]}"#, "expected `,`"),
            ("{'text': 'Clear?'}", "key must be a string"),
            ("{ text: Clear? }", "key must be a string"),
            ("{“text”: “Clear?”}", "key must be a string"),
            ("{‘watch’: ‘a person’}", "plain double quotes"),
            (r#"{"watch": "a person""#, "EOF while parsing"),
            (r#"{"watch": "a person"};"#, "trailing characters"),
            (r#"{"watch": "a person"} thanks"#, "trailing characters"),
            (r#""watch": "a person"}"#, "not valid JSON"),
            (r#""{\"watch\": \"a person\"}""#, "encoded twice"),
            (r#"{\"watch\": \"a person\"}"#, "not valid JSON"),
            (r#"'{"watch": "a person"}'"#, "not valid JSON"),
            (r#"[{"watch": "a person"}]"#, "a list"),
            ("```json\n{\"watch\": \"a person\"}\n```", "not valid JSON"),
            (r#"{"note": 1, "watch": "a person""#, "EOF while parsing"),
            (r#"{"text": "a", "text": "b"}"#, "duplicate field"),
            (r#"{"text": "a", "timeout_s": -1}"#, "timeout_s must be"),
        ] {
            let failure = Query::parse(message).expect_err(message).failure;
            assert!(failure.code == ErrorCode::BadQuery && failure.message.contains(cause), "{message}: {failure}");
        }
    }

    #[test]
    fn queries_as_people_save_them_read_like_clean_ones() {
        let question = question("\u{feff}{\r\n\"text\": \"Clear?\", \"cameras\": \"/front\", \"images\": null}\r\n");
        assert_eq!((question.text.as_str(), question.cameras), ("Clear?", Some(vec!["/front".into()])));
    }

    #[test]
    fn a_bad_object_keeps_its_id_and_names_the_fault() {
        for (message, fault) in [
            (r#"{"id": 7, "txt": "?"}"#, "txt"),
            (r#"{"id": "7", "text": "?", "cameras": 3}"#, "cameras"),
            (r#"{"id": "7", "text": "?""#, "EOF"),
            (r#""{\"id\": \"7\", \"text\": \"?\"}""#, "twice"),
        ] {
            let refusal = Query::parse(message).unwrap_err();
            assert_eq!(refusal.id.as_deref(), Some("7"));
            assert!(refusal.failure.code == ErrorCode::BadQuery && refusal.failure.message.contains(fault));
        }
    }
}
