//! Reads and checks the node's command line.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::rcl::RosArguments;
use crate::config::Section;

/// Parses the process's arguments. Fails if ROS rejects them, or would silently ignore some.
pub fn read() -> anyhow::Result<RosArguments> {
    let words: Vec<_> = std::env::args_os().collect();
    let arguments = RosArguments::parse(words.clone())
        .map_err(|error| with_parameter_file_error(error.into(), &words))
        .context("bad ROS arguments")?;
    check(&arguments)?;
    Ok(arguments)
}

/// Adds our own parser's error for the first parameter file that it cannot read. ROS's message for a mistake in such a
/// file seldom says what to change.
fn with_parameter_file_error(error: anyhow::Error, words: &[OsString]) -> anyhow::Error {
    for [flag, file] in words.array_windows() {
        if flag == "--params-file"
            && let Err(cause) = Section::read_file(Path::new(file))
        {
            return error.context(format!("{cause:#}"));
        }
    }
    error
}

/// Refuses arguments that were meant for ROS, but that ROS would ignore. An ignored parameter file could hold the
/// access rules, and the node would then run without them.
fn check(arguments: &RosArguments) -> anyhow::Result<()> {
    let unknown = arguments.unknown();
    ensure!(unknown.is_empty(), "bad ROS arguments: {unknown:?} mean nothing to ROS; a parameter is -p NAME:=VALUE");
    let is_for_ros =
        |word: &&String| word.contains(":=") || ["-p", "--param", "--params-file"].contains(&word.as_str());
    if let Some(word) = arguments.not_for_ros().iter().skip(1).find(is_for_ros) {
        bail!("bad ROS arguments: {word:?} must come after --ros-args");
    }
    Ok(())
}
