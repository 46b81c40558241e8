//! The node's health, as `/diagnostics` has it.

use r2r::diagnostic_msgs::msg::{DiagnosticStatus, KeyValue};

use super::text;
use crate::agent::Status;
use crate::sensors::camera::CameraStatus;

const OK: u8 = DiagnosticStatus::OK as u8;
const WARN: u8 = DiagnosticStatus::WARN as u8;
const ERROR: u8 = DiagnosticStatus::ERROR as u8;

/// `journal` is `None` without a journal, and else holds its fault, if it has one.
pub fn describe(node: &str, status: &Status, journal: Option<Option<String>>) -> Vec<DiagnosticStatus> {
    let entry = |name: &str, (level, message): (u8, &str), values: &[(&str, String)]| DiagnosticStatus {
        level,
        name: text(&format!("{node}: {name}")),
        message: text(message),
        hardware_id: node.to_owned(),
        values: values.iter().map(|(key, value)| KeyValue { key: (*key).to_owned(), value: text(value) }).collect(),
    };
    let camera = |camera: &CameraStatus| {
        let values = [
            ("rate_hz", format!("{:.2}", camera.rate_hz.unwrap_or(0.0))),
            ("age_s", camera.age_s.map_or("never".into(), |age| format!("{age:.2}"))),
            ("last_fault", camera.last_fault.clone().unwrap_or_default()),
        ];
        entry(
            &format!("camera {}", camera.topic),
            camera.stale.as_deref().map_or((OK, "live"), |cause| (ERROR, cause)),
            &values,
        )
    };

    let mut entries: Vec<_> = status.cameras.iter().map(camera).collect();
    if entries.is_empty() {
        entries.push(entry("cameras", (ERROR, "no camera was found"), &[]));
    }
    let healthy = (OK, if status.model.called { "answering" } else { "not called yet" });
    entries.push(entry(
        "model",
        status.model.fault.as_deref().map_or(healthy, |fault| (ERROR, fault)),
        &[("name", status.model.name.clone())],
    ));
    let lengths = [("waiting", status.waiting.to_string()), ("running", status.running.to_string())];
    entries.push(entry("queue", (OK, &format!("{} waiting", status.waiting)), &lengths));
    for watch in &status.watches {
        let state = watch.blind.as_deref().map_or((OK, "watching"), |cause| (WARN, cause));
        entries.push(entry(&format!("watch {}", watch.id), state, &[("triggered", watch.triggered.to_string())]));
    }
    entries.extend(
        journal.map(|fault| entry("journal", fault.as_deref().map_or((OK, "recording"), |fault| (WARN, fault)), &[])),
    );
    entries
}
