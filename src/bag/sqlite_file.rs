//! A `.db3` file, of any version of rosbag2.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::Context;
use bytes::Bytes;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use url::Url;

use super::storage::{Entry, Listing, ScannedIndex, Storage, Take, TopicDescription};
use crate::clock::Time;
use crate::{cache, progress};

pub struct SqliteFile {
    connection: Mutex<Connection>,
    topics: Vec<TopicDescription>,
    ids: HashMap<String, i64>,
    span: Option<RangeInclusive<Time>>,
    /// Only for a file that is damaged, whose own index cannot be trusted.
    scanned: Option<ScannedIndex>,
    was_not_closed: bool,
}

impl SqliteFile {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let logs: Vec<_> = ["-wal", "-journal"].into_iter().filter(|end| length(&beside(path, end)) > 0).collect();
        let connection = if logs.is_empty() { open_unchanged(path)? } else { open_recovered(path, &logs)? };
        let span = span(&connection);
        let is_damaged =
            span.as_ref().is_err_and(|error| error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt));
        // This makes SQLite read a file that is shorter than its header says.
        connection.pragma_update(None, "writable_schema", is_damaged)?;
        let mut topics = topics(&connection).context("it is not a bag, or its list of topics is lost")?;
        let scanned = is_damaged.then(|| scan(&connection, &topics)).transpose()?;
        let span = scanned.as_ref().map_or(span, |index| Ok(index.span()))?;
        topics.retain(|id, topic| match &scanned {
            Some(index) => index.has(&topic.name),
            None => connection.query_row("SELECT 1 FROM messages WHERE topic_id = ?", [id], |_| Ok(())).is_ok(),
        });
        Ok(Self {
            connection: Mutex::new(connection),
            ids: topics.iter().map(|(id, topic)| (topic.name.clone(), *id)).collect(),
            topics: topics.into_values().collect(),
            span,
            scanned,
            was_not_closed: !logs.is_empty(),
        })
    }
}

impl Storage for SqliteFile {
    fn topics(&self) -> &[TopicDescription] {
        &self.topics
    }

    fn span(&self) -> Option<RangeInclusive<Time>> {
        self.span.clone()
    }

    fn is_cut_short(&self) -> bool {
        self.was_not_closed || self.scanned.is_some()
    }

    fn list(&self, topic: &str, interval: &RangeInclusive<Time>, take: Take) -> anyhow::Result<Listing> {
        if let Some(index) = &self.scanned {
            return Ok(index.list(topic, interval, take).into());
        }
        let Some(&id) = self.ids.get(topic) else { return Ok(Listing::default()) };
        let (order, limit) = match take {
            Take::All => ("ASC", -1),
            Take::First(count) => ("ASC", count as i64),
            Take::Last(count) => ("DESC", count as i64),
        };
        let connection = self.connection.lock();
        let mut select = connection.prepare(&format!(
            "SELECT timestamp, id FROM messages WHERE topic_id = ? AND timestamp BETWEEN ? AND ?
             ORDER BY timestamp {order}, id {order} LIMIT ?"
        ))?;
        let entries = select.query_map([id, interval.start().as_nanos(), interval.end().as_nanos(), limit], entry)?;
        Ok(take.apply(entries.collect::<Result<Vec<_>, _>>()?).into())
    }

    fn read(&self, entry: Entry) -> anyhow::Result<Bytes> {
        let select = "SELECT data FROM messages WHERE id = ?";
        Ok(self
            .connection
            .lock()
            .query_row(select, [entry.position.cast_signed()], |row| row.get::<_, Vec<u8>>(0))?
            .into())
    }
}

/// Without `immutable`, even a reader creates files beside the bag.
fn open_unchanged(path: &Path) -> anyhow::Result<Connection> {
    let url = Url::from_file_path(path).ok().context("its path is not absolute")?;
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    Ok(Connection::open_with_flags(format!("{url}?immutable=1"), flags)?)
}

/// A recorder that was killed leaves its last messages in a log. Applying that writes, so it is done on a copy.
fn open_recovered(path: &Path, logs: &[&str]) -> anyhow::Result<Connection> {
    let _bar = progress::start(&format!("recovering a copy of {}, which was not closed", path.display()), 1);
    let folder = tempfile::tempdir_in(cache::folder("bags")?)?;
    let copy = folder.path().join("bag.db3");
    for end in logs.iter().chain(&[""]) {
        // `fs::copy` would carry a read-only mode over.
        std::io::copy(&mut std::fs::File::open(beside(path, end))?, &mut std::fs::File::create(beside(&copy, end))?)?;
    }
    // If this fails, the file is damaged too, and is read as far as it goes.
    let _ = Connection::open(&copy)?.pragma_update(None, "journal_mode", "DELETE");
    open_unchanged(&copy)
}

fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

fn length(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

fn span(connection: &Connection) -> rusqlite::Result<Option<RangeInclusive<Time>>> {
    let select = "SELECT (SELECT min(timestamp) FROM messages), (SELECT max(timestamp) FROM messages)";
    let (start, end): (Option<i64>, Option<i64>) = connection.query_row(select, [], |row| row.try_into())?;
    Ok(start.zip(end).map(|(start, end)| Time::from_nanos(start)..=Time::from_nanos(end)))
}

/// By id. Definitions came with Iron, and the QoS with Foxy.
fn topics(connection: &Connection) -> rusqlite::Result<HashMap<i64, TopicDescription>> {
    let definition = |type_name: &str| {
        let select =
            "SELECT encoded_message_definition FROM message_definitions WHERE topic_type = ? AND encoding = 'ros2msg'";
        connection.query_row(select, [type_name], |row| row.get(0)).ok()
    };
    let mut select = connection.prepare("SELECT * FROM topics")?;
    let topics = select.query_map([], |row| {
        let text = |column: &str| row.get::<_, String>(column);
        let type_name = text("type")?;
        let qos = text("offered_qos_profiles").unwrap_or_default();
        let topic = TopicDescription::new(
            &text("name")?,
            &type_name,
            &text("serialization_format")?,
            definition(&type_name),
            &qos,
        );
        Ok((row.get("id")?, topic))
    })?;
    topics.collect()
}

/// Reads the rows in the order in which they were written, up to the first that is lost.
fn scan(connection: &Connection, topics: &HashMap<i64, TopicDescription>) -> rusqlite::Result<ScannedIndex> {
    let mut index = ScannedIndex::default();
    let mut select = connection.prepare("SELECT timestamp, id, topic_id FROM messages ORDER BY id")?;
    for (entry, topic) in select.query_map([], |row| Ok((entry(row)?, row.get(2)?)))?.map_while(Result::ok) {
        topics.get(&topic).inspect(|topic| index.add(&topic.name, entry));
    }
    index.sort();
    Ok(index)
}

fn entry(row: &rusqlite::Row<'_>) -> rusqlite::Result<Entry> {
    Ok(Entry { time: Time::from_nanos(row.get(0)?), chunk: None, position: row.get::<_, i64>(1)?.cast_unsigned() })
}
