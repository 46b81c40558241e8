//! Reads and checks the node's command line.

use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::rcl::RosArguments;
use crate::config::Section;

pub fn read() -> anyhow::Result<RosArguments> {
    let words: Vec<_> = std::env::args_os().collect();
    let explain = |error: anyhow::Error| {
        // ROS's own words for a slip in a parameter file seldom say what to change.
        let mut files = words.array_windows().filter(|[flag, _]| flag == "--params-file");
        match files.find_map(|[_, file]| Section::read_file(Path::new(file)).err()) {
            Some(cause) => error.context(format!("{cause:#}")),
            None => error,
        }
    };
    let arguments =
        RosArguments::parse(words.clone()).map_err(|error| explain(error.into())).context("bad ROS arguments")?;
    check(&arguments)?;
    Ok(arguments)
}

/// Refuses arguments that were meant for ROS but would be ignored, as a file of access rules could be.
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
