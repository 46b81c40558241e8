//! All output goes through here, so that text from a model or another operator stays text.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::OnceLock;

use crate::progress::NOTICE;
use anyhow::Context;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

static OUTPUT: OnceLock<File> = OnceLock::new();

/// Keeps standard output for this module alone. Fast DDS prints its errors there, where a program
/// would read them as the answer. They go to standard error instead.
pub fn reserve_output() -> io::Result<()> {
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    OUTPUT.get_or_init(|| output.into());
    Ok(rustix::stdio::dup2_stdout(io::stderr())?)
}

/// Standard output, as it was when the command began.
pub fn output() -> &'static File {
    OUTPUT.get().expect("`main` reserves it first")
}

/// Writes to standard output, at once.
pub fn print(text: &str) -> io::Result<()> {
    output().write_all(harmless(text).as_bytes())
}

/// Writes a line to standard output.
pub fn line(text: &str) -> io::Result<()> {
    print(&format!("{text}\n"))
}

/// Writes a line of JSON, with what a terminal might obey as escapes.
pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let escape = |c: char| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    Ok(line(&serde_json::to_string(value)?.chars().map(escape).collect::<String>())?)
}

/// Writes a line to standard error.
pub fn note(text: &str) {
    // There is nowhere to report a failure to.
    let _ = writeln!(io::stderr(), "{}", harmless(text));
}

pub fn warn(text: &str) {
    note(&format!("warning: {text}"));
}

/// Shows what the library says of work that takes long.
pub fn show_notices() {
    let lines = fmt::layer().without_time().with_level(false).with_target(false).with_writer(io::stderr);
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target(NOTICE, tracing::Level::INFO)).init();
}

/// One line of at most this many characters.
pub fn brief(text: &str, most: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() > most { format!("{line:.0$}…", most - 1) } else { line }
}

/// Writes a file into a folder, and says so.
/// Ids begin again in each run, so another picture may have this name. This one then gets a number.
pub fn save(folder: &Path, name: &str, data: &[u8]) -> anyhow::Result<()> {
    let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
    let mut path = folder.join(name);
    let mut number = 1;
    while std::fs::read(&path).is_ok_and(|other| other != data) {
        number += 1;
        path = folder.join(format!("{stem}-{number}{extension}"));
    }
    std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::write(&path, data))
        .with_context(|| format!("cannot write {}", path.display()))?;
    note(&format!("saved {}", path.display()));
    Ok(())
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn harmless(text: &str) -> String {
    text.replace(['\r', '\0'], "").replace(is_unsafe, "\u{fffd}")
}

/// Control codes, and the marks that make text read backwards.
fn is_unsafe(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
