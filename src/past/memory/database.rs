//! [`MemoryDatabase`] reads and writes the memory's SQLite file.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, params};
use serde_json::json;

use super::{Embedding, KeyframeRecord, StoredPicture};
use crate::clock::Time;
use crate::frame::Pixels;
use crate::sensors::keyframes::Thumbnail;
use crate::storage::{self, Database, Schema, StorageError, WriteMode};

static SCHEMA: Schema = Schema {
    name: "memory",
    migrations: &[include_str!("schema.sql")],
    evictions: |_, _| Ok(&["DELETE FROM keyframes WHERE id = (SELECT min(id) FROM keyframes) RETURNING id"]),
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
            "SELECT id, camera, time_ns, pose, first_pose, earlier_ns, vector, is_inherited IS 1 AS is_inherited
             FROM keyframes LEFT JOIN embeddings ON keyframe = id AND model = ? ORDER BY id",
        )?;
        let records = select.query_and_then([model], |row| {
            let text = |column| row.get::<_, String>(column);
            let camera = cameras.entry(text("camera")?).or_insert_with_key(|camera| camera.as_str().into());
            Ok(KeyframeRecord {
                id: row.get("id")?,
                camera: camera.clone(),
                time: Time::from_nanos(row.get("time_ns")?),
                pose: serde_json::from_str(&text("pose")?)?,
                first_pose: serde_json::from_str(&text("first_pose")?)?,
                earlier: serde_json::from_str(&text("earlier_ns")?)?,
                embedding: row.get::<_, Option<Vec<u8>>>("vector")?.as_deref().map(Embedding::from_bytes),
                is_embedding_inherited: row.get("is_inherited")?,
            })
        })?;
        records.collect()
    }

    /// Adds a record and returns its id. If it replaces another, that one is deleted and passes on its embedding.
    pub fn add(
        &mut self,
        record: &KeyframeRecord,
        picture: &StoredPicture,
        thumbnail: &Thumbnail,
        replaced: Option<i64>,
    ) -> Result<i64, StorageError> {
        let transaction = self.0.begin_write()?;
        transaction.execute(
            "INSERT INTO keyframes (camera, time_ns, pose, first_pose, earlier_ns) VALUES (?, ?, ?, ?, ?)",
            params![
                &*record.camera,
                record.time.as_nanos(),
                json!(record.pose).to_string(),
                json!(record.first_pose).to_string(),
                json!(record.earlier).to_string()
            ],
        )?;
        let id = transaction.last_insert_rowid();
        transaction.execute(
            "UPDATE embeddings SET keyframe = ?, is_inherited = 1 WHERE keyframe = ?",
            params![id, replaced],
        )?;
        transaction.execute("DELETE FROM keyframes WHERE id = ?", [replaced])?;
        let pixels = thumbnail.pixels();
        transaction.execute(
            "INSERT INTO pictures VALUES (?, ?, ?, ?, ?)",
            params![id, json!(picture.about).to_string(), pixels.size().0, pixels.rgb(), &picture.jpeg[..]],
        )?;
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

    /// A record's thumbnail, or `None` if it is missing or cannot be read.
    pub fn thumbnail(&self, id: i64) -> Option<Thumbnail> {
        let select = "SELECT thumbnail_width, thumbnail FROM pictures WHERE keyframe = ?";
        let (width, rgb): (u32, Vec<u8>) = self.0.query_row(select, [id], |row| row.try_into()).ok()?;
        let height = u32::try_from(rgb.len()).ok()?.checked_div(width.checked_mul(3)?)?;
        let is_whole = height > 0 && (width * height * 3) as usize == rgb.len();
        is_whole.then(|| Pixels::new(width, height, Bytes::from(rgb)).into())
    }

    /// Stores a record's embedding. It does nothing if the record has been evicted meanwhile.
    pub fn set_embedding(&self, id: i64, model: &str, embedding: &Embedding) -> Result<(), StorageError> {
        let insert = "INSERT OR REPLACE INTO embeddings SELECT id, ?, 0, ? FROM keyframes WHERE id = ?";
        self.0.execute(insert, params![model, embedding.to_bytes(), id])?;
        Ok(())
    }

    /// Evicts the oldest records while the file is too large, and returns their ids.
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
