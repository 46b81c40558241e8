//! The memory's SQLite file, kept within its size limit.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, params};
use serde_json::json;

use super::{Embedding, KeyframeRecord, MemoryError, StoredPicture, VERSION};
use crate::clock::Time;
use crate::frame::Pixels;
use crate::private_file;
use crate::sensors::keyframes::Thumbnail;

const PAGE_BYTES: usize = 4096;
/// The write-ahead log grows to this before it is folded in, or to a twentieth of a small limit.
const LOG_BYTES: usize = 4 << 20;
/// What one write can add to the log, or to the file, on top of that.
const WRITE_BYTES: usize = 128 << 10;

pub struct MemoryDatabase {
    connection: Connection,
    /// The pages in use stay below this.
    budget: usize,
}

impl MemoryDatabase {
    /// Opens the file, or creates it. Without a path, nothing goes to disk.
    pub fn open(path: Option<&Path>, max_bytes: usize) -> Result<Self, MemoryError> {
        path.map(private_file::create_if_missing).transpose()?;
        let mut connection = path.map_or_else(Connection::open_in_memory, Connection::open)?;
        let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if version > VERSION {
            return Err(MemoryError::Version(version));
        }
        // With a write-ahead log, a kill loses nothing, and no keyframe waits for the disk.
        let log_bytes = LOG_BYTES.min(max_bytes / 20);
        connection.execute_batch(&format!(
            "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
             PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = {log_bytes}; PRAGMA wal_autocheckpoint = {}",
            (log_bytes / PAGE_BYTES).max(1)
        ))?;
        if version == 0 {
            let transaction = connection.transaction()?;
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.commit()?;
        }
        let mut database = Self { connection, budget: max_bytes.saturating_sub(log_bytes + WRITE_BYTES * 3) };
        // The limit may have been lowered since the last run.
        database.make_room(Time::from_nanos(i64::MIN))?;
        database
            .connection
            .prepare("PRAGMA incremental_vacuum")?
            .query_map([], |_| Ok(()))?
            .try_for_each(|step| step)?;
        database.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
        Ok(database)
    }

    /// All records, each with its embedding by this model if it has one.
    pub fn records(&self, model: Option<&str>) -> Result<Vec<KeyframeRecord>, MemoryError> {
        let mut cameras = HashMap::<String, Arc<str>>::new();
        let mut select = self.connection.prepare(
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

    /// Adds a record, in the place of another if one is named, and returns its id.
    pub fn add(
        &mut self,
        record: &KeyframeRecord,
        picture: &StoredPicture,
        thumbnail: &Thumbnail,
        replaced: Option<i64>,
    ) -> Result<i64, MemoryError> {
        let transaction = self.connection.transaction()?;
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

    pub fn picture(&self, id: i64) -> Result<Option<StoredPicture>, MemoryError> {
        let select = "SELECT about, jpeg FROM pictures WHERE keyframe = ?";
        let row: Option<(String, Vec<u8>)> =
            self.connection.query_row(select, [id], |row| row.try_into()).optional()?;
        row.map(|(about, jpeg)| Ok(StoredPicture { about: serde_json::from_str(&about)?, jpeg: jpeg.into() }))
            .transpose()
    }

    pub fn thumbnail(&self, id: i64) -> Option<Thumbnail> {
        let select = "SELECT thumbnail_width, thumbnail FROM pictures WHERE keyframe = ?";
        let (width, rgb): (u32, Vec<u8>) = self.connection.query_row(select, [id], |row| row.try_into()).ok()?;
        let height = u32::try_from(rgb.len()).ok()?.checked_div(width.checked_mul(3)?)?;
        let is_whole = height > 0 && (width * height * 3) as usize == rgb.len();
        is_whole.then(|| Pixels::new(width, height, Bytes::from(rgb)).into())
    }

    /// It does nothing if the record has given way meanwhile.
    pub fn set_embedding(&self, id: i64, model: &str, embedding: &Embedding) -> Result<(), MemoryError> {
        let insert = "INSERT OR REPLACE INTO embeddings SELECT id, ?, 0, ? FROM keyframes WHERE id = ?";
        self.connection.execute(insert, params![model, embedding.to_bytes(), id])?;
        Ok(())
    }

    /// Drops the oldest records while the file is too large or they are from before `oldest`, and returns their ids.
    pub fn make_room(&mut self, oldest: Time) -> Result<Vec<i64>, MemoryError> {
        const DROP_OLDEST: &str = "DELETE FROM keyframes WHERE id = (SELECT min(id) FROM keyframes) AND (time_ns < ?1
            OR (SELECT (page_count - freelist_count) * page_size
                FROM pragma_page_count, pragma_freelist_count, pragma_page_size) > ?2) RETURNING id";
        let limits = [oldest.as_nanos(), self.budget.try_into().unwrap_or(i64::MAX)];
        let transaction = self.connection.transaction()?;
        let drop_oldest = || transaction.query_row(DROP_OLDEST, limits, |row| row.get(0)).optional().transpose();
        let dropped = std::iter::from_fn(drop_oldest).collect::<Result<_, _>>()?;
        transaction.commit()?;
        Ok(dropped)
    }
}
