//! The text on `~/query`: a plain question, or a JSON object.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::events::Failure;

/// The largest query, with its images and audio.
pub const MAX_QUERY_BYTES: usize = 32 << 20;
const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_NAME_BYTES: usize = 128;
const MAX_LIST: usize = 64;

/// A query as JSON. docs/interface.md describes the fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "see above")]
pub struct Query {
    #[serde(deserialize_with = "name")]
    pub id: Option<String>,
    pub text: Option<String>,
    pub watch: Option<String>,
    pub doctor: Option<bool>,
    #[serde(deserialize_with = "name")]
    pub conversation: Option<String>,
    #[serde(deserialize_with = "list")]
    pub cameras: Option<Vec<String>>,
    #[serde(deserialize_with = "list")]
    pub images: Option<Vec<String>>,
    #[serde(deserialize_with = "list")]
    pub audios: Option<Vec<String>>,
    pub schema: Option<Value>,
}

/// What a query asks for.
pub(super) enum Task {
    Answer(Question),
    Watch { condition: String, cameras: Option<Vec<String>> },
    Doctor,
}

pub(super) struct Question {
    pub text: String,
    pub conversation: String,
    pub cameras: Option<Vec<String>>,
    pub images: Vec<String>,
    pub audios: Vec<String>,
    pub schema: Option<Value>,
}

/// A fresh id for a query or a watch.
pub fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].to_owned()
}

/// Returns the sender's id, if it gave a usable one, even when the rest is wrong.
pub(super) fn parse(message: &str) -> (Option<String>, Result<Task, Failure>) {
    if message.len() > MAX_QUERY_BYTES {
        let cause = format!("the query has {} bytes, past the limit of {} MiB", message.len(), MAX_QUERY_BYTES >> 20);
        return (id_of(message), Err(Failure::new("query_too_large", cause)));
    }
    let message = message.trim_start_matches('\u{feff}').trim();
    match serde_json::from_str(message) {
        Ok(object @ Value::Object(_)) => match serde_path_to_error::deserialize::<_, Query>(object) {
            Ok(query) => (query.id.clone(), query.into_task()),
            Err(error) => (id_of(message), Err(malformed(format!("{:.300}", error.to_string())))),
        },
        Err(error) if is_meant_as_query(message) => (None, Err(malformed(format!("it is not valid JSON: {error}")))),
        _ => (None, Query { text: Some(message.to_owned()), ..Query::default() }.into_task()),
    }
}

/// Whether text is in braces and opens with one of our fields. Taken as a question, it would lose
/// its cameras or schema, or start no watch, and still get an answer.
fn is_meant_as_query(message: &str) -> bool {
    let inside = message.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    let Some((key, _)) = inside.and_then(|inside| inside.split_once(':')) else { return false };
    Query::deserialize(json!({key.trim().trim_matches(['"', '\'', '“', '”']): null})).is_ok()
}

fn id_of(message: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Envelope {
        #[serde(deserialize_with = "name")]
        id: Option<String>,
    }
    serde_json::from_str::<Envelope>(message).ok()?.id
}

impl Query {
    fn into_task(self) -> Result<Task, Failure> {
        let (images, audios) = (self.images.unwrap_or_default(), self.audios.unwrap_or_default());
        let has_extras = !images.is_empty() || !audios.is_empty() || self.schema.is_some();
        match (self.text, self.watch, self.doctor.unwrap_or(false)) {
            (None, None, true) => Ok(Task::Doctor),
            (None, Some(_), false) if has_extras => Err(malformed("a watch takes no images, audios or schema")),
            (None, Some(condition), false) => {
                Ok(Task::Watch { condition: bounded("watch", condition)?, cameras: self.cameras })
            }
            (text, None, false) => {
                let spoken = (!audios.is_empty()).then(|| "Answer the question in the recording.".to_owned());
                let text =
                    bounded("question", text.filter(|text| !text.trim().is_empty()).or(spoken).unwrap_or_default())?;
                if let Some(schema) = &self.schema {
                    bounded("schema", schema.to_string())?;
                }
                let conversation = self.conversation.unwrap_or_default();
                Ok(Task::Answer(Question {
                    text,
                    conversation,
                    cameras: self.cameras,
                    images,
                    audios,
                    schema: self.schema,
                }))
            }
            _ => Err(malformed("give only one of text, watch and doctor")),
        }
    }
}

fn bounded(what: &str, text: String) -> Result<String, Failure> {
    match text.trim() {
        "" => Err(Failure::new("bad_query", format!("the {what} is empty"))),
        long if long.len() > MAX_TEXT_BYTES => {
            let cause = format!("the {what} has {} bytes, past the limit of {} KiB", long.len(), MAX_TEXT_BYTES >> 10);
            Err(Failure::new("query_too_large", cause))
        }
        text => Ok(text.to_owned()),
    }
}

fn malformed(cause: impl std::fmt::Display) -> Failure {
    Failure::new("bad_query", format!("the query is malformed: {cause}"))
}

/// A short string. A number is taken as its digits.
fn name<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(input)? {
        Value::Null => Ok(None),
        Value::Number(number) => Ok(Some(number.to_string())),
        Value::String(text) if text.len() <= MAX_NAME_BYTES => {
            Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
        }
        _ => Err(serde::de::Error::custom(format!("expected a string of at most {MAX_NAME_BYTES} bytes"))),
    }
}

/// A list of strings. One string is taken as a list of one.
fn list<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    match Value::deserialize(input)? {
        Value::String(only) => Ok(Some(vec![only])),
        Value::Array(items) if items.len() > MAX_LIST => {
            Err(serde::de::Error::custom(format!("more than {MAX_LIST} entries")))
        }
        other => serde_json::from_value(other).map_err(serde::de::Error::custom),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn question(message: &str) -> Question {
        match parse(message).1 {
            Ok(Task::Answer(question)) => question,
            _ => panic!("{message:?} is no question"),
        }
    }

    #[test]
    fn text_that_only_resembles_json_is_a_question() {
        for text in ["{what is this?}", "[1, 2]", "42", "\"quoted\"", "null", "{exit: 3}", r#"{"id": 1} means what?"#] {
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
        ] {
            let is_named = |failure: Failure| failure.code == "bad_query" && failure.message.contains(cause);
            assert!(parse(message).1.is_err_and(is_named), "{message}");
        }
    }

    #[test]
    fn queries_as_people_save_them_read_like_clean_ones() {
        let question = question("\u{feff}{\r\n\"text\": \" Clear? \", \"cameras\": \"/front\", \"images\": null}\r\n");
        assert_eq!((question.text.as_str(), question.cameras), ("Clear?", Some(vec!["/front".into()])));
    }

    #[test]
    fn a_bad_object_keeps_its_id_and_names_the_field() {
        for (message, field) in
            [(r#"{"id": 7, "txt": "?"}"#, "txt"), (r#"{"id": "7", "text": "?", "cameras": 3}"#, "cameras")]
        {
            let (id, task) = parse(message);
            assert_eq!(id.as_deref(), Some("7"));
            assert!(task.is_err_and(|failure| failure.code == "bad_query" && failure.message.contains(field)));
        }
    }
}
