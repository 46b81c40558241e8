//! Narrows a search for words down to a few records, without reading every record's events.
//!
//! The words may be in a record's question, or in its outcome: the answer, the error or the alert. An index holds just
//! the outcomes, which are a small part of the events. It is no part of the journal's format: SQLite keeps it up to
//! date even when an older release writes, and a journal without it is searched correctly, only more slowly.

use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;

/// An event's words, and which events are outcomes. A query uses the index only if it repeats both exactly.
const WORDS: &str = "json_extract(json, '$.type', '$.code', '$.text', '$.message', '$.camera', '$.cameras', '$.place', \
                     '$.evidence[0].facing')";
const IS_OUTCOME: &str =
    "json_extract(json, '$.type') NOT IN ('accepted', 'reply', 'tool_call', 'tool_result', 'check')";
/// Each word takes a pass over the index, and after a few there is little left to rule out.
const MAX_WORDS: usize = 3;

/// Adds that index to a journal, and one of the records' kinds, unless they are there.
pub fn create_indexes(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch(&format!(
        "CREATE INDEX IF NOT EXISTS outcomes ON events ({WORDS}, record) WHERE {IS_OUTCOME};
         CREATE INDEX IF NOT EXISTS records_by_kind ON records (kind)"
    ))
}

/// An SQL condition on `records` that holds for every record with all the words of `text`, and for few others.
pub fn condition(connection: &Connection, text: &str) -> rusqlite::Result<String> {
    // Only runs of letters and digits are looked for, as JSON escapes some other characters.
    let text = text.to_lowercase();
    let mut words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.sort_by_key(|word| std::cmp::Reverse(word.len()));

    let mut conditions = vec!["true".to_owned()];
    for (number, word) in words.into_iter().take(MAX_WORDS).map(str::to_owned).enumerate() {
        // SQLite's own functions know the case of ASCII letters only.
        let has_word = format!("has_word_{number}");
        connection.create_scalar_function(&*has_word, 1, FunctionFlags::SQLITE_UTF8, move |call| {
            Ok(call.get_raw(0).as_str().is_ok_and(|text| text.to_lowercase().contains(&word)))
        })?;
        conditions.push(format!(
            "({has_word}(text) OR number IN (SELECT record FROM events WHERE {IS_OUTCOME} AND {has_word}({WORDS})))"
        ));
    }
    Ok(conditions.join(" AND "))
}
