//! Writes reports, within the size limit.
//!
//! SQLite runs with a rollback journal. A write-ahead log would grow past the limit for as long as
//! a reader held it, and keeps a second copy of every picture.

use std::collections::HashSet;
use std::fs::{DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use jiff::Timestamp;
use rusqlite::{Connection, TransactionBehavior, params};
use serde_json::{Value, json};

use super::{JournalError, VERSION};
use crate::agent::Report;
use crate::message::Image;
use crate::tools::Evidence;

pub struct Writer {
    path: PathBuf,
    /// The pages in use stay below this, which leaves room for the rollback journal.
    budget: usize,
    /// Opened anew after a failure, as the disk may have been mended.
    connection: Option<Connection>,
    /// The queries that have not ended. Other pictures are watches', kept only with an alert.
    open: HashSet<String>,
}

/// About how much room a report needs.
pub fn size_of(report: &Report) -> usize {
    let content = match report {
        Report::Picture { image, .. } | Report::Alert(_, Some(image)) => image.data().len(),
        Report::Recording { audio, .. } => audio.data().len(),
        Report::Asked { text, .. } => text.len(),
        Report::Event(event) => json!(event).to_string().len(),
        Report::Alert(..) | Report::Checked { .. } => 0,
    };
    content + content / 100 + 1024
}

impl Writer {
    pub fn new(path: PathBuf, max_bytes: usize) -> Self {
        Self { path, budget: max_bytes - (max_bytes / 10).max(32 << 10), connection: None, open: HashSet::new() }
    }

    pub fn write(&mut self, batch: &[(Timestamp, Report)]) -> Result<(), JournalError> {
        let mut wanted = Vec::new();
        for entry in batch {
            match &entry.1 {
                Report::Asked { id, .. } => _ = self.open.insert(id.clone()),
                Report::Event(event) if event.kind.is_final() => _ = self.open.remove(&event.id),
                Report::Picture { id, .. } if !self.open.contains(id) => continue,
                _ => {}
            }
            wanted.push(entry);
        }
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        let mut rest = wanted.as_slice();
        while !rest.is_empty() {
            // Room is made for a part of the budget at a time, so that the newest records are what is left.
            let mut total = 0;
            let fitting = rest.iter().take_while(|(_, report)| {
                total += size_of(report);
                total <= self.budget / 4
            });
            let (part, later) = rest.split_at(fitting.count().max(1));
            self.write_part(&mut connection, part)?;
            rest = later;
        }
        self.connection = Some(connection);
        Ok(())
    }

    fn write_part(&self, connection: &mut Connection, part: &[&(Timestamp, Report)]) -> Result<(), JournalError> {
        let needed: usize = part.iter().map(|(_, report)| size_of(report)).sum();
        let has_room = needed <= self.budget / 2 && self.make_room(connection, needed)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for (time, report) in part {
            insert(&Rows { connection: &transaction, time: *time, keeps_files: has_room }, report)?;
        }
        transaction.commit()?;
        self.make_room(connection, 0).map(drop)
    }

    fn connect(&self) -> Result<Connection, JournalError> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.path.parent().unwrap_or(&self.path))?;
        // SQLite would create the file readable by all. An existing one is not opened here, as
        // closing it would release the locks of this process's readers.
        if !self.path.exists() {
            OpenOptions::new().append(true).create(true).mode(0o600).open(&self.path)?;
        }
        let mut connection = Connection::open(&self.path)?;
        let version =
            |connection: &Connection| connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        let found = version(&connection)?;
        if found > VERSION {
            return Err(JournalError::Version(found));
        }
        connection
            .execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if version(&transaction)? < VERSION {
            transaction.execute_batch(include_str!("schema.sql"))?;
        }
        transaction.commit()?;
        // The limit may have been lowered since the last run.
        self.make_room(&mut connection, 0)?;
        connection.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.try_for_each(|step| step)?;
        Ok(connection)
    }

    /// Drops the oldest records, but never the newest. It has a transaction of its own, as pages
    /// that are freed and used again within one are copied to the rollback journal.
    fn make_room(&self, connection: &mut Connection, needed: usize) -> Result<bool, JournalError> {
        const USED: &str = "SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        const DROP_OLDEST: &str = "DELETE FROM records
            WHERE number = (SELECT min(number) FROM records) AND number < (SELECT max(number) FROM records)";
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let fits = || transaction.query_row(USED, [], |row| Ok(row.get::<_, i64>(0)? as usize + needed <= self.budget));
        while !fits()? && transaction.execute(DROP_OLDEST, [])? > 0 {}
        let fits = fits()?;
        transaction.commit()?;
        Ok(fits)
    }
}

fn insert(rows: &Rows<'_>, report: &Report) -> rusqlite::Result<()> {
    match report {
        Report::Asked { id, text } => rows.record("query", id, text),
        Report::Event(event) => rows.event("query", &event.id, &json!(event)),
        Report::Picture { id, call_id, evidence, image } => {
            rows.picture("query", id, call_id.as_deref(), evidence, image)
        }
        Report::Recording { id, call_id, audio } => {
            let digest = Evidence::digest_of(audio.data());
            let name = format!("audio-{digest:.8}.{}", audio.kind().extension());
            rows.artifact("query", id, call_id.as_deref(), [&name, &digest, audio.kind().mime()], audio.data())
        }
        Report::Alert(alert, image) => {
            rows.record("alert", &alert.watch, &alert.condition)?;
            rows.event("alert", &alert.watch, &json!(alert))?;
            alert
                .evidence
                .iter()
                .zip(image)
                .try_for_each(|(evidence, image)| rows.picture("alert", &alert.watch, None, evidence, image))
        }
        Report::Checked { watch, usage } => {
            rows.record("check", watch, "")?;
            rows.event("check", watch, &json!({"type": "check", "usage": usage}))
        }
    }
}

/// Events and artifacts go to the newest record of their kind and id, if that has not been dropped.
struct Rows<'a> {
    connection: &'a Connection,
    time: Timestamp,
    keeps_files: bool,
}

const OF_RECORD: &str = "FROM records WHERE kind = ?1 AND id = ?2 ORDER BY number DESC LIMIT 1";

impl Rows<'_> {
    fn record(&self, kind: &str, id: &str, text: &str) -> rusqlite::Result<()> {
        let sql = "INSERT INTO records (kind, id, time, text) VALUES (?, ?, ?, ?)";
        self.connection.execute(sql, [kind, id, &self.time.to_string(), text]).map(drop)
    }

    fn event(&self, kind: &str, id: &str, json: &Value) -> rusqlite::Result<()> {
        self.connection
            .execute(&format!("INSERT INTO events SELECT number, ?3 {OF_RECORD}"), params![kind, id, json])
            .map(drop)
    }

    fn picture(
        &self,
        kind: &str,
        id: &str,
        call_id: Option<&str>,
        evidence: &Evidence,
        image: &Image,
    ) -> rusqlite::Result<()> {
        self.artifact(kind, id, call_id, [&evidence.file_name(), &evidence.digest, image.kind().mime()], image.data())
    }

    fn artifact(
        &self,
        kind: &str,
        id: &str,
        call_id: Option<&str>,
        about: [&str; 3],
        data: &[u8],
    ) -> rusqlite::Result<()> {
        let [name, digest, mime] = about;
        if !self.keeps_files {
            tracing::warn!("{name} is too large for the journal; raise journal.max_mb to keep such files");
            return Ok(());
        }
        let sql = format!("INSERT INTO artifacts SELECT number, ?3, ?4, ?5, ?6, ?7 {OF_RECORD}");
        self.connection.execute(&sql, params![kind, id, call_id, name, digest, mime, data]).map(drop)
    }
}
