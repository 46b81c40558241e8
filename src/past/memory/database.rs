//! [`MemoryDatabase`] reads and writes the memory's SQLite file.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, params};
use serde_json::json;

use super::{Embedding, KeyframeRecord, StoredPicture};
use crate::clock::Time;
use crate::ranging::StoredRanges;
use crate::storage::{self, Database, Schema, StorageError, WriteMode};

static SCHEMA: Schema = Schema {
    name: "memory",
    migrations: &[include_str!("schema.sql"), include_str!("to_version_2.sql")],
    // The keyframe that leaves the shortest gap goes first.
    evictions: |_, _| {
        Ok(&[
            "DELETE FROM keyframes WHERE id = (SELECT id FROM keyframes WHERE gap_ns NOT NULL ORDER BY gap_ns LIMIT 1)
             RETURNING id",
            "DELETE FROM keyframes WHERE id = (SELECT min(id) FROM keyframes) RETURNING id",
        ])
    },
    write_mode: WriteMode::WriteAhead,
    busy_timeout: Duration::from_secs(5),
};

/// The memory's tables.
pub struct MemoryDatabase(Database);

impl MemoryDatabase {
    /// Opens the file, or creates it. Without a path, nothing goes to disk.
    pub fn open(path: Option<&Path>, max_bytes: usize) -> Result<Self, StorageError> {
        Database::open(&SCHEMA, path, max_bytes).map(Self)
    }

    /// All records, each with its embedding by this model if it has one.
    pub fn records(&self, model: Option<&str>) -> Result<Vec<KeyframeRecord>, StorageError> {
        let mut cameras = HashMap::<String, Arc<str>>::new();
        let mut select = self.0.prepare(
            "SELECT id, camera, time_ns, earlier_ns, pose, vector,
                    id IN (SELECT keyframe FROM ranges) AS has_ranges
             FROM keyframes LEFT JOIN embeddings ON keyframe = id AND model = ? ORDER BY id",
        )?;
        let records = select.query_and_then([model], |row| {
            let text = |column| row.get::<_, String>(column);
            let camera = cameras.entry(text("camera")?).or_insert_with_key(|camera| camera.as_str().into());
            Ok(KeyframeRecord {
                id: row.get("id")?,
                camera: camera.clone(),
                time: Time::from_nanos(row.get("time_ns")?),
                earlier: serde_json::from_str(&text("earlier_ns")?)?,
                pose: serde_json::from_str(&text("pose")?)?,
                embedding: row.get::<_, Option<Vec<u8>>>("vector")?.as_deref().map(Embedding::from_bytes),
                has_ranges: row.get("has_ranges")?,
            })
        })?;
        records.collect()
    }

    /// Adds a record and returns its id.
    pub fn add(
        &mut self,
        record: &KeyframeRecord,
        picture: &StoredPicture,
        ranges: Option<&StoredRanges>,
    ) -> Result<i64, StorageError> {
        let transaction = self.0.begin_write()?;
        transaction.execute(
            "INSERT INTO keyframes (camera, time_ns, pose, first_pose, earlier_ns) VALUES (?, ?, ?, 'null', '[]')",
            params![&*record.camera, record.time.as_nanos(), json!(record.pose).to_string()],
        )?;
        let id = transaction.last_insert_rowid();
        let about = json!(picture.about).to_string();
        transaction.execute("INSERT INTO pictures VALUES (?, ?, 0, x'', ?)", params![id, about, &picture.jpeg[..]])?;
        if let Some(StoredRanges { geometry, data }) = ranges {
            transaction
                .execute("INSERT INTO ranges VALUES (?, ?, ?)", params![id, json!(geometry).to_string(), data])?;
        }
        transaction.commit()?;
        Ok(id)
    }

    /// A record's picture, or `None` if the record has been evicted.
    pub fn picture(&self, id: i64) -> Result<Option<StoredPicture>, StorageError> {
        let select = "SELECT about, jpeg FROM pictures WHERE keyframe = ?";
        let row: Option<(String, Vec<u8>)> = self.0.query_row(select, [id], |row| row.try_into()).optional()?;
        let Some((about, jpeg)) = row else { return Ok(None) };
        Ok(Some(StoredPicture { about: serde_json::from_str(&about)?, jpeg: jpeg.into() }))
    }

    /// A record's range data, if it has any.
    pub fn ranges(&self, id: i64) -> Result<Option<StoredRanges>, StorageError> {
        let mut select = self.0.prepare_cached("SELECT geometry, data FROM ranges WHERE keyframe = ?")?;
        let row: Option<(String, Vec<u8>)> = select.query_row([id], |row| row.try_into()).optional()?;
        let Some((geometry, data)) = row else { return Ok(None) };
        Ok(Some(StoredRanges { geometry: serde_json::from_str(&geometry)?, data }))
    }

    /// Stores a record's embedding. It does nothing if the record has been evicted meanwhile.
    pub fn set_embedding(&self, id: i64, model: &str, embedding: &Embedding) -> Result<(), StorageError> {
        let insert = "INSERT OR REPLACE INTO embeddings SELECT id, ?, 0, ? FROM keyframes WHERE id = ?";
        self.0.execute(insert, params![model, embedding.to_bytes(), id])?;
        Ok(())
    }

    /// Thins the records while the file is too large, and returns their ids.
    pub fn make_room(&mut self) -> Result<Vec<i64>, StorageError> {
        self.0.make_room(0)
    }

    /// Deletes the records from before a date, and returns their ids.
    pub fn expire(&self, oldest: Time) -> Result<Vec<i64>, StorageError> {
        let delete = |connection: &Connection| {
            let mut delete = connection.prepare("DELETE FROM keyframes WHERE time_ns < ? RETURNING id")?;
            delete.query_map([oldest.as_nanos()], |row| row.get(0))?.collect()
        };
        Ok(storage::delete_overwriting(&self.0, delete)?)
    }

    /// Deletes records, and writes the file anew.
    pub fn erase(&self, ids: &[i64]) -> Result<(), StorageError> {
        Ok(storage::erase_rows(&self.0, "DELETE FROM keyframes WHERE id = ?", ids)?)
    }
}
