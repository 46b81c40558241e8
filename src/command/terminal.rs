//! Writes the command's output: results to standard output, and notes to standard error.
//!
//! Text from a model or another operator may hold escape sequences, which a terminal would execute. All output goes
//! through this module, which makes them harmless.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::OnceLock;

use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use crate::progress::NOTICE;

static OUTPUT: OnceLock<File> = OnceLock::new();

/// Keeps the real standard output for this module, and redirects all other writes to it to standard error.
/// Fast DDS prints its errors to standard output, where a script would take them for the answer.
pub fn reserve_output() -> io::Result<()> {
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    OUTPUT.get_or_init(|| output.into());
    Ok(rustix::stdio::dup2_stdout(io::stderr())?)
}

/// Standard output, as it was when the command began.
pub fn output() -> &'static File {
    OUTPUT.get().expect("`reserve_output` is called first")
}

/// Writes to standard output, without buffering.
pub fn print(text: &str) -> io::Result<()> {
    output().write_all(sanitise(text).as_bytes())
}

/// Writes a line to standard output.
pub fn line(text: &str) -> io::Result<()> {
    print(&format!("{text}\n"))
}

/// Writes a line of JSON to standard output. Characters that could control a terminal become `\u` escapes.
pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let mut json = serde_json::to_string(value)?;
    // Each round escapes all occurrences of one character, and there are only a few such characters.
    while let Some(unsafe_char) = json.chars().find(|&c| is_unsafe(c)) {
        json = json.replace(unsafe_char, &format!("\\u{:04x}", u32::from(unsafe_char)));
    }
    json.push('\n');
    Ok(output().write_all(json.as_bytes())?)
}

/// Writes a line to standard error.
pub fn note(text: &str) {
    // If standard error cannot be written, there is nowhere left to report that.
    let _ = writeln!(io::stderr(), "{}", sanitise(text));
}

/// Writes a warning to standard error.
pub fn warn(text: &str) {
    note(&format!("warning: {text}"));
}

/// Prints the library's notices, such as those about slow work, to standard error. Other log messages are dropped.
pub fn show_notices() {
    let lines = fmt::layer().without_time().with_level(false).with_target(false).with_writer(io::stderr);
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target(NOTICE, tracing::Level::INFO)).init();
}

/// Puts text on one line, and shortens it to `max_chars` characters.
pub fn brief(text: &str, max_chars: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() > max_chars { format!("{line:.0$}…", max_chars - 1) } else { line }
}

/// Whether the program that was reading our output has exited, as `head` does.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Replaces the characters that could control a terminal.
fn sanitise(text: &str) -> String {
    text.replace(['\r', '\0'], "").replace(is_unsafe, "\u{fffd}")
}

/// Whether this is a control code, or a Unicode mark that changes the direction of text.
fn is_unsafe(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
