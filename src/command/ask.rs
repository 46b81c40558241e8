//! `lookout ask`.

use std::path::{Path, PathBuf};

use crate::client::SentQuery;
use crate::engine::Query;
use crate::events::{Answer, ErrorCode, Event, EventKind};
use crate::message::{Audio, Image, MediaError};
use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::command::connection::EngineConnection;
use crate::command::target::TargetOptions;
use crate::command::terminal;

#[derive(clap::Args)]
pub struct AskCommand {
    /// The question
    #[arg(required_unless_present = "audio")]
    question: Vec<String>,
    /// Attach only this camera; may be repeated
    #[arg(long, value_name = "TOPIC")]
    camera: Vec<String>,
    /// Attach no camera
    #[arg(long, conflicts_with = "camera")]
    no_camera: bool,
    /// Attach a photo; may be repeated
    #[arg(long, value_name = "PATH|URL")]
    image: Vec<String>,
    /// Attach a WAV or MP3 recording; may be repeated
    #[arg(long, value_name = "PATH|URL")]
    audio: Vec<String>,
    /// Have the answer be a boolean, number, integer or string, or match a JSON Schema
    #[arg(long, value_name = "TYPE|FILE|JSON")]
    schema: Option<String>,
    /// Continue this conversation, not the one that plain questions share
    #[arg(long, value_name = "NAME")]
    conversation: Option<String>,
    /// Give up after this many seconds, waiting in the queue included
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<f64>,
    /// Neither read nor join a conversation
    #[arg(long, conflicts_with = "conversation")]
    no_remember: bool,
    /// Print the query's ending as JSON, with its evidence and cost
    #[arg(long)]
    json: bool,
    /// Save the pictures that the model saw in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

impl AskCommand {
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        let (images, audios) = (load_all(&self.image)?, load_all(&self.audio)?);
        let query = Query {
            text: Some(self.question.join(" ")),
            conversation: self.conversation,
            remember: self.no_remember.then_some(false),
            timeout_s: self.timeout,
            cameras: (self.no_camera || !self.camera.is_empty()).then_some(self.camera),
            images: Some(inline(&images)),
            audios: Some(inline(&audios)),
            schema: self.schema.as_deref().map(read_schema).transpose()?,
            ..Query::default()
        };
        if let Some(folder) = &self.save {
            std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        }
        let connection = EngineConnection::open(target, self.save.is_some())?;
        let mut sent = connection.client.send(query)?;
        let ending = QueryPrinter { is_quiet: self.json, ..QueryPrinter::default() }.follow(&connection, &mut sent)?;
        if self.json {
            terminal::json(&ending)?;
        }
        if let Some((folder, summary)) = self.save.as_ref().zip(ending.kind.summary()) {
            connection.save(&mut sent, &summary.evidence, folder)?;
        }
        // The node knows a bad file only by its place in the query.
        if matches!(&ending.kind, EventKind::Error(error) if error.code == ErrorCode::BadQuery) {
            check_each(&self.image, &images, |file| Image::from_bytes(file))?;
            check_each(&self.audio, &audios, |file| Audio::from_bytes(file.clone()))?;
        }
        outcome(ending).map(drop)
    }
}

/// The JSON of an answer, or the error in its place.
pub fn outcome(ending: Event) -> anyhow::Result<Option<Value>> {
    match ending.kind {
        EventKind::Answer(answer) => Ok(answer.json),
        EventKind::Error(error) => Err(error.into()),
        _ => bail!("the watch was cancelled"),
    }
}

/// A tool step as a line of text.
pub fn describe_step(event: &EventKind, most: usize) -> Option<String> {
    match event {
        EventKind::ToolCall { name, arguments, .. } => {
            Some(format!("  → {name} {}", terminal::brief(&arguments.to_string(), most)))
        }
        EventKind::ToolResult { text, duration_ms, .. } => {
            Some(format!("  ← {} ({duration_ms:.0} ms)", terminal::brief(text, most)))
        }
        _ => None,
    }
}

/// Shows a query as it unfolds: the answer on standard output, and the rest on standard error.
#[derive(Default)]
pub struct QueryPrinter {
    is_quiet: bool,
    /// What has been printed of the current step's text.
    printed: String,
}

impl QueryPrinter {
    pub fn follow(&mut self, connection: &EngineConnection, query: &mut SentQuery) -> anyhow::Result<Event> {
        let ending = connection.run(self.show_until_ending(query));
        if let Ok(Event { kind: EventKind::Answer(Answer { text, summary, .. }), .. }) = &ending {
            // If the deltas added up to something else, the whole answer is printed after them.
            let rest = text.strip_prefix(self.printed.trim_end()).map_or_else(|| format!("\n{text}"), str::to_owned);
            self.print(&rest)?;
            self.end_line()?;
            summary.warnings_not_in(text).for_each(terminal::warn);
        }
        self.end_line()?;
        if let (Ok(Event { kind: EventKind::Error(_), .. }), Some(bag)) = (&ending, &connection.bag) {
            bag.notes().iter().for_each(|note| terminal::warn(note));
        }
        ending
    }

    async fn show_until_ending(&mut self, query: &mut SentQuery) -> anyhow::Result<Event> {
        loop {
            let event = query.next_event().await?;
            match &event.kind {
                kind if kind.is_final() => return Ok(event),
                EventKind::Delta { text, .. } => self.print(text)?,
                other => {
                    self.end_line()?;
                    if let Some(step) = describe_step(other, 160) {
                        terminal::note(&step);
                    }
                }
            }
        }
    }

    fn print(&mut self, text: &str) -> std::io::Result<()> {
        if self.is_quiet {
            return Ok(());
        }
        self.printed.push_str(text);
        terminal::print(text)
    }

    fn end_line(&mut self) -> std::io::Result<()> {
        let printed = std::mem::take(&mut self.printed);
        if printed.is_empty() || printed.ends_with('\n') { Ok(()) } else { terminal::print("\n") }
    }
}

/// The files go as they are, which is smaller than a PNG of them; the node turns photos upright.
pub fn inline(files: &[Bytes]) -> Vec<String> {
    files.iter().map(|file| BASE64_STANDARD.encode(file)).collect()
}

fn check_each<T>(
    locations: &[String],
    files: &[Bytes],
    read: impl Fn(&Bytes) -> Result<T, MediaError>,
) -> anyhow::Result<()> {
    for (location, file) in locations.iter().zip(files) {
        read(file).with_context(|| format!("cannot use {location:.200}"))?;
    }
    Ok(())
}

fn read_schema(given: &str) -> anyhow::Result<Box<RawValue>> {
    if ["boolean", "number", "integer", "string"].contains(&given) && !Path::new(given).is_file() {
        return Ok(serde_json::value::to_raw_value(&json!({"type": given}))?);
    }
    let file = || load(given).context("--schema takes boolean, number, integer, string, JSON or a file");
    let text = if given.trim_start().starts_with('{') { given.to_owned() } else { String::from_utf8(file()?.into())? };
    serde_json::from_str(text.trim_start_matches('\u{feff}')).context("the schema is not JSON")
}

fn load_all(locations: &[String]) -> anyhow::Result<Vec<Bytes>> {
    locations.iter().map(|location| load(location)).collect()
}

fn load(location: &str) -> anyhow::Result<Bytes> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(crate::message::load(location))?)
}
