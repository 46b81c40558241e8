//! Converts the engine's [`Status`] to the [`DiagnosticArray`] that is published on `/diagnostics`.

use lookout_cdr::{HeaderMsg, TimeMsg};
use serde::Serialize;

use super::without_nul;
use crate::events::Status;

/// The message type of `/diagnostics`.
pub const TYPE: &str = "diagnostic_msgs/msg/DiagnosticArray";
const OK: u8 = 0;
const WARN: u8 = 1;
const ERROR: u8 = 2;

/// `diagnostic_msgs/DiagnosticArray`.
#[derive(Serialize)]
pub struct DiagnosticArray {
    header: HeaderMsg,
    status: Vec<DiagnosticStatus>,
}

#[derive(Serialize)]
struct DiagnosticStatus {
    level: u8,
    name: String,
    message: String,
    hardware_id: String,
    values: Vec<(&'static str, String)>,
}

/// Builds one entry for each camera, each watch and each other part of the node. `node` is its full name.
pub fn describe(node: &str, status: &Status, stamp: TimeMsg) -> DiagnosticArray {
    let mut entries = Vec::new();
    let mut add = |name: &str, (level, message): (u8, &str), values: Vec<(&'static str, String)>| {
        entries.push(DiagnosticStatus {
            level,
            // The diagnostic aggregator would read a leading slash as a group with an empty name.
            name: without_nul(&format!("{}: {name}", node.trim_start_matches('/'))),
            message: without_nul(message),
            hardware_id: node.to_owned(),
            values: values.into_iter().map(|(key, value)| (key, without_nul(&value))).collect(),
        });
    };
    for camera in &status.cameras {
        let values = vec![
            ("rate_hz", format!("{:.2}", camera.rate_hz.unwrap_or(0.0))),
            ("age_s", camera.age_s.map_or("never".into(), |age| format!("{age:.2}"))),
            ("last_fault", camera.last_fault.clone().unwrap_or_default()),
        ];
        let fault = camera.stale.as_deref().or(camera.doubt.as_deref());
        // Cameras that are off on purpose have no fault.
        let level = match (&status.private, status.unlocated) {
            (None, _) => ERROR,
            (Some(_), true) => WARN,
            (Some(_), false) => OK,
        };
        add(&format!("camera {}", camera.topic), level_and_message(fault, level, "live"), values);
    }
    if status.cameras.is_empty() {
        add("cameras", (ERROR, "no camera was found"), Vec::new());
    }
    let model = &status.model;
    let healthy = if model.called { "answering" } else { "not called yet" };
    add("model", level_and_message(model.fault.as_deref(), ERROR, healthy), vec![("name", model.name.clone())]);
    let lengths = vec![("waiting", status.waiting.to_string()), ("running", status.running.to_string())];
    add("queue", (OK, &format!("{} waiting", status.waiting)), lengths);
    add("name", level_and_message(status.doubt.as_deref(), ERROR, "unique"), Vec::new());
    let limits = Some(status.limits.join("; ")).filter(|limits| !limits.is_empty());
    add("limits", level_and_message(limits.as_deref(), WARN, "none reached"), Vec::new());
    for watch in &status.watches {
        let values = vec![("triggered", watch.triggered.to_string()), ("calls", watch.calls.to_string())];
        let healthy = &watch.describe_off().unwrap_or_else(|| "watching".into());
        add(&format!("watch {}", watch.id), level_and_message(watch.blind.as_deref(), WARN, healthy), values);
    }
    if !status.watch_faults.is_empty() {
        add("watches", (WARN, &status.watch_faults.join("; ")), Vec::new());
    }
    if let Some(journal) = &status.journal {
        let healthy = journal.note.as_deref().unwrap_or("recording");
        add("journal", level_and_message(journal.fault.as_deref(), WARN, healthy), Vec::new());
    }
    if let Some(memory) = &status.memory {
        let mut values = vec![("keyframes", memory.keyframes.to_string())];
        if let Some(indexed) = memory.indexed {
            values.push(("indexed", indexed.to_string()));
        }
        add("memory", level_and_message(memory.fault.as_deref(), WARN, "recording"), values);
    }
    DiagnosticArray { header: HeaderMsg { stamp, frame_id: String::new() }, status: entries }
}

/// Reports a fault at `level` if there is one, and otherwise OK with the `healthy` message.
fn level_and_message<'a>(fault: Option<&'a str>, level: u8, healthy: &'a str) -> (u8, &'a str) {
    fault.map_or((OK, healthy), |fault| (level, fault))
}
