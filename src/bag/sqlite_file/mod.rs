//! [`SqliteFile`] is the [`Storage`] for a `.db3` file, of any version of rosbag2.
//!
//! It reads through SQLite for as long as that works. Once SQLite fails on a damaged file, it switches to a
//! [`Salvage`], from the file `salvage`, which finds the messages in the raw pages.

mod salvage;

use std::collections::HashMap;
use std::fs::File;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, bail};
use bytes::Bytes;
use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, Row};
use url::Url;

use super::file_format::{IndexEntry, Storage, Take, TopicDescription, Verify};
use super::losses::FileLosses;
use crate::clock::Time;
use crate::frame::check_decoded_bytes;
use crate::progress;
use crate::storage::cache;
use salvage::Salvage;

/// The size of SQLite's page cache for each file. It is small because a bag can have thousands of files.
const CACHED_KIB: i64 = 256;

/// One open SQLite file of a bag.
pub struct SqliteFile {
    connection: Mutex<Connection>,
    file: File,
    /// Every topic in the file's `topics` table by its id, including those without messages.
    described: HashMap<i64, TopicDescription>,
    topics: Vec<TopicDescription>,
    span: Option<RangeInclusive<Time>>,
    is_cut_short: bool,
    /// Set once SQLite has failed on damage, and used instead of SQLite from then on. Holds `None` if salvaging failed
    /// too.
    salvage: OnceLock<Option<Salvage>>,
    losses: FileLosses,
}

impl SqliteFile {
    /// Opens the file without changing it, and salvages it if SQLite cannot list its topics and their times.
    pub fn open(path: &Path, losses: FileLosses) -> anyhow::Result<Self> {
        let logs: Vec<_> =
            ["-wal", "-journal"].into_iter().filter(|end| file_length(&with_suffix(path, end)) > 0).collect();
        let (connection, file) = if logs.is_empty() { open_unchanged(path)? } else { open_recovered(path, &logs)? };
        // This query fails if the file is shorter than its header says, which is how we notice that it needs salvaging.
        // It must come before the pragma, which makes SQLite read such a file regardless, so that we can get its
        // topics.
        let span = read_span(&connection);
        connection.pragma_update(None, "writable_schema", true)?;
        let mut described = HashMap::new();
        let listed = read_topics(&connection, &mut described);
        if described.is_empty()
            && let Err(error) = &listed
        {
            bail!("it is not a bag, or its list of topics is lost: {error}");
        }
        connection.pragma_update(None, "cache_size", -CACHED_KIB)?;

        let mut is_cut_short = !logs.is_empty();
        let contents = match (listed, span) {
            (Ok(()), Ok(span)) => topics_in_use(&connection, &described).map(|topics| (topics, span)),
            (Err(error), _) | (_, Err(error)) => Err(error),
        };
        let (topics, span, salvage) = match contents {
            Ok((topics, span)) => (topics, span, OnceLock::new()),
            Err(_) => {
                let salvage = Salvage::new(&file, &described, &losses)?;
                is_cut_short |= !has_last_row(&connection, &salvage);
                let topics = described.values().filter(|topic| salvage.index.has(&topic.name)).cloned().collect();
                (topics, salvage.index.span(), Some(salvage).into())
            }
        };
        Ok(Self { connection: Mutex::new(connection), file, described, topics, span, is_cut_short, salvage, losses })
    }

    /// Salvages a file whose damage showed only after it was opened, and reports any messages lost from its end.
    fn start_salvage(&self) -> Option<Salvage> {
        let salvage = match Salvage::new(&self.file, &self.described, &self.losses) {
            Ok(salvage) => salvage,
            Err(error) => {
                self.losses.add_anywhere(error);
                return None;
            }
        };
        if let Some(span) = &self.span
            && !has_last_row(&self.connection.lock(), &salvage)
        {
            let last_salvaged = salvage.last().map_or(*span.start(), |(_, time)| time);
            self.losses.add_between(last_salvaged, *span.end());
        }
        Some(salvage)
    }

    fn select(&self, topic: &str, interval: &RangeInclusive<Time>, take: Take) -> rusqlite::Result<Vec<IndexEntry>> {
        let (order, limit) = match take {
            Take::All => ("ASC", -1),
            Take::First(count) => ("ASC", count as i64),
            Take::Last(count) => ("DESC", count as i64),
        };
        let is_in_use = self.topics.iter().any(|one| one.name == topic);
        let connection = self.connection.lock();
        let mut select = connection.prepare(&format!(
            "SELECT timestamp, id FROM messages WHERE topic_id = ? AND timestamp BETWEEN ? AND ?
             ORDER BY timestamp {order}, id {order} LIMIT ?"
        ))?;
        let mut entries = Vec::new();
        for (&id, _) in self.described.iter().filter(|(_, one)| is_in_use && one.name == topic) {
            let values = [id, interval.start().as_nanos(), interval.end().as_nanos(), limit];
            let to_entry = |row: &Row<'_>| Ok(IndexEntry::of_row(Time::from_nanos(row.get(0)?), row.get(1)?));
            for entry in select.query_map(values, to_entry)? {
                entries.push(entry?);
            }
        }
        Ok(take.apply(entries))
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
        self.is_cut_short
    }

    fn list(&self, topic: &str, interval: &RangeInclusive<Time>, take: Take) -> Vec<IndexEntry> {
        if !matches!(self.salvage.get(), Some(Some(_)))
            && let Ok(entries) = self.select(topic, interval, take)
        {
            return entries;
        }
        let salvage = self.salvage.get_or_init(|| self.start_salvage());
        salvage.as_ref().map(|salvage| salvage.index.list(topic, interval, take)).unwrap_or_default()
    }

    fn read(&self, entry: IndexEntry, _: Verify) -> anyhow::Result<Bytes> {
        let id = entry.position.cast_signed();
        if let Some(Some(salvage)) = self.salvage.get() {
            return Ok(salvage.read(&self.file, id)?.into());
        }
        let connection = self.connection.lock();
        let length: i64 =
            connection.query_row("SELECT length(data) FROM messages WHERE id = ?", [id], |row| row.get(0))?;
        check_decoded_bytes(length.cast_unsigned())?;
        let data: Vec<u8> = connection.query_row("SELECT data FROM messages WHERE id = ?", [id], |row| row.get(0))?;
        Ok(data.into())
    }
}

/// Opens the file read-only. Without `immutable`, even a reader creates files beside the bag.
fn open_unchanged(path: &Path) -> anyhow::Result<(Connection, File)> {
    let url = Url::from_file_path(path).ok().context("its path is not absolute")?;
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    Ok((Connection::open_with_flags(format!("{url}?immutable=1"), flags)?, File::open(path)?))
}

/// Opens a copy of the file with its logs applied. A recorder that was killed leaves its last messages in a write-ahead
/// log or a journal. Applying those writes to the database, and we never write to a bag.
fn open_recovered(path: &Path, logs: &[&str]) -> anyhow::Result<(Connection, File)> {
    let _bar = progress::start(&format!("recovering a copy of {}, which was not closed", path.display()), 1);
    let folder = tempfile::tempdir_in(cache::folder("bags")?)?;
    let copy = folder.path().join("bag.db3");
    for end in logs.iter().chain(&[""]) {
        // `fs::copy` would carry a read-only mode over.
        std::io::copy(&mut File::open(with_suffix(path, end))?, &mut File::create(with_suffix(&copy, end))?)?;
    }
    // Changing the journal mode applies the logs. If it fails, the file is damaged too, and we read what we can.
    let _ = Connection::open(&copy)?.pragma_update(None, "journal_mode", "DELETE");
    open_unchanged(&copy)
}

fn with_suffix(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

fn file_length(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

fn read_span(connection: &Connection) -> rusqlite::Result<Option<RangeInclusive<Time>>> {
    let select = "SELECT (SELECT min(timestamp) FROM messages), (SELECT max(timestamp) FROM messages)";
    let (start, end): (Option<i64>, Option<i64>) = connection.query_row(select, [], |row| row.try_into())?;
    Ok(start.zip(end).map(|(start, end)| Time::from_nanos(start)..=Time::from_nanos(end)))
}

/// Reads the `topics` table into a map by id. After an error, `into` has the topics that were read before it.
///
/// Older bags lack some of the data: message definitions came with Iron, and QoS profiles with Foxy.
fn read_topics(connection: &Connection, into: &mut HashMap<i64, TopicDescription>) -> rusqlite::Result<()> {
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
    for topic in topics {
        let (id, topic) = topic?;
        into.insert(id, topic);
    }
    Ok(())
}

/// The topics that have messages. The table has no index by topic, so this scans it, until every topic has been seen.
fn topics_in_use(
    connection: &Connection,
    topics: &HashMap<i64, TopicDescription>,
) -> rusqlite::Result<Vec<TopicDescription>> {
    let mut unseen = topics.clone();
    let mut in_use = Vec::new();
    let mut select = connection.prepare("SELECT DISTINCT topic_id FROM messages")?;
    let mut rows = select.query([])?;
    while !unseen.is_empty()
        && let Some(row) = rows.next()?
    {
        in_use.extend(unseen.remove(&row.get(0)?));
    }
    Ok(in_use)
}

/// Whether the salvage has the last message that was written. If SQLite cannot tell which message that is, we assume
/// that it was lost.
fn has_last_row(connection: &Connection, salvage: &Salvage) -> bool {
    let last = connection.query_row("SELECT max(id) FROM messages", [], |row| row.get::<_, Option<i64>>(0));
    last.is_ok_and(|last| last == salvage.last().map(|(id, _)| id))
}
