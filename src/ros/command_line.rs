//! Checks the node's command line.

use anyhow::{bail, ensure};

use super::rcl::Arguments;

/// Refuses arguments that were meant for ROS but would be ignored, as a file of access rules could be.
pub fn check(arguments: &Arguments) -> anyhow::Result<()> {
    let unknown = arguments.unknown();
    ensure!(unknown.is_empty(), "bad ROS arguments: {unknown:?} mean nothing to ROS; a parameter is -p NAME:=VALUE");
    let is_for_ros =
        |word: &&String| word.contains(":=") || ["-p", "--param", "--params-file"].contains(&word.as_str());
    if let Some(word) = arguments.not_for_ros().iter().skip(1).find(is_for_ros) {
        bail!("bad ROS arguments: {word:?} must come after --ros-args");
    }
    Ok(())
}
