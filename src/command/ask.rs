//! `lookout ask`. [`AskCommand`] sends one question with its files, and a [`QueryPrinter`] prints the answer as it
//! arrives. Other subcommands use the printer, and [`outcome`], too.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use bytes::Bytes;
use serde_json::Value;
use serde_json::value::RawValue;

use super::bag_report::BagReport;
use super::connection::EngineConnection;
use super::target::TargetOptions;
use super::terminal;
use crate::client::SentQuery;
use crate::engine::Query;
use crate::events::{Answer, ErrorCode, Event, EventKind};
use crate::message::{Audio, Image, MediaError};

/// The arguments of `lookout ask`.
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
    /// Ask every node on this ROS domain, and label each answer
    #[arg(long, conflicts_with = "save")]
    all: bool,
    /// Print the query's ending as JSON, with its evidence and cost
    #[arg(long)]
    json: bool,
    /// Save the pictures that the model saw in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    #[command(flatten)]
    pub report: BagReport,
}

impl AskCommand {
    /// Asks the question and prints the answer. Fails if the query ends in an error.
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        let (images, audios) = (load_all(&self.image)?, load_all(&self.audio)?);
        let query = Query {
            text: Some(self.question.join(" ")),
            conversation: self.conversation,
            remember: self.no_remember.then_some(false),
            timeout_s: self.timeout,
            cameras: (self.no_camera || !self.camera.is_empty()).then_some(self.camera),
            images: Some(to_base64(&images)),
            audios: Some(to_base64(&audios)),
            schema: self.schema.as_deref().map(read_schema).transpose()?,
            ..Query::default()
        };
        if self.all {
            return super::ask_all::run(&query, target, self.json);
        }
        if let Some(folder) = &self.save {
            std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        }
        let connection = EngineConnection::open_for_question(target, self.save.is_some(), !images.is_empty())?;
        let mut sent = connection.client.send(query)?;
        let ending = QueryPrinter { is_quiet: self.json, ..QueryPrinter::default() }.follow(&connection, &mut sent)?;
        if self.json {
            terminal::json(&ending)?;
        }
        if let Some((folder, summary)) = self.save.as_ref().zip(ending.kind.summary()) {
            connection.save(&mut sent, &summary.evidence, folder)?;
        }
        // The node's error identifies a bad file only by its position in the query. Checking here gives us its name.
        if matches!(&ending.kind, EventKind::Error(error) if error.code == ErrorCode::BadQuery) {
            check_each(&self.image, &images, |file| Image::from_bytes(file))?;
            check_each(&self.audio, &audios, |file| Audio::from_bytes(file.clone()))?;
        }
        outcome(ending)?;
        Ok(())
    }
}

/// The JSON of the answer that a query has ended in, if it has any.
pub fn outcome(ending: Event) -> anyhow::Result<Option<Value>> {
    Ok(answer_of(ending)?.json)
}

/// Turns a query's ending into a `Result`.
pub fn answer_of(ending: Event) -> anyhow::Result<Answer> {
    match ending.kind {
        EventKind::Answer(answer) => Ok(answer),
        EventKind::Error(error) => Err(error.into()),
        _ => bail!("the watch was cancelled"),
    }
}

/// Describes a tool call or its result in one line. Returns `None` for any other event.
pub fn describe_step(event: &EventKind, max_chars: usize) -> Option<String> {
    match event {
        EventKind::ToolCall { name, arguments, .. } => {
            Some(format!("  → {name} {}", terminal::brief(&arguments.to_string(), max_chars)))
        }
        EventKind::ToolResult { text, duration_ms, .. } => {
            Some(format!("  ← {} ({duration_ms:.0} ms)", terminal::brief(text, max_chars)))
        }
        _ => None,
    }
}

/// Prints a query's events as they arrive: the answer to standard output, and the rest to standard error.
#[derive(Default)]
pub struct QueryPrinter {
    /// Whether to leave out the answer's text, because the caller prints the ending as JSON.
    is_quiet: bool,
    /// What has been printed of the current step's text.
    printed: String,
}

impl QueryPrinter {
    /// Prints the query's events until it ends, and returns its ending.
    pub fn follow(&mut self, connection: &EngineConnection, query: &mut SentQuery) -> anyhow::Result<Event> {
        let ending = connection.run(self.show_until_ending(query));
        if let Ok(Event { kind: EventKind::Answer(Answer { text, summary, .. }), .. }) = &ending {
            match text.strip_prefix(self.printed.trim_end()) {
                Some(rest) => self.print(rest)?,
                // The final answer differs from the text that was streamed, so print it in full below that.
                None => self.print(&format!("\n{text}"))?,
            }
            self.end_line()?;
            for warning in summary.warnings_not_in(text) {
                terminal::warn(warning);
            }
        }
        self.end_line()?;
        if let (Ok(Event { kind: EventKind::Error(_), .. }), Some(bag)) = (&ending, &connection.bag) {
            for note in bag.notes() {
                terminal::warn(&note);
            }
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

/// Encodes files for a query. Photos are sent unchanged, as converting them to PNG would make them larger. The node
/// applies their EXIF rotation.
pub fn to_base64(files: &[Bytes]) -> Vec<String> {
    files.iter().map(|file| crate::llm::to_base64(file)).collect()
}

/// Fails, with its path or URL, on the first file that `read` rejects.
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

/// Reads the value of `--schema`: the name of a type, a JSON object, or the location of a file.
fn read_schema(given: &str) -> anyhow::Result<Box<RawValue>> {
    if let Some(schema) = Query::schema_of_type(given).filter(|_| !Path::new(given).is_file()) {
        return Ok(schema);
    }
    let text = if given.trim_start().starts_with('{') {
        given.to_owned()
    } else {
        let file = load(given).context("--schema takes boolean, number, integer, string, JSON or a file")?;
        String::from_utf8(file.into())?
    };
    serde_json::from_str(text.trim_start_matches('\u{feff}')).context("the schema is not JSON")
}

fn load_all(locations: &[String]) -> anyhow::Result<Vec<Bytes>> {
    locations.iter().map(|location| load(location)).collect()
}

fn load(location: &str) -> anyhow::Result<Bytes> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(runtime.block_on(crate::message::load(location))?)
}
