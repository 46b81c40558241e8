//! The lines of text that `lookout watch` prints for a watch, one of its cameras, an alert, and a period of a bag.

use crate::command::terminal;
use crate::events::{Alert, Period, PeriodKind, WatchStatus, WatchedCameraStatus};
use crate::time_spec::local_time;

/// One camera of a watch: its coverage, its pace and its last verdict. The line is indented, to go below the watch's.
pub fn describe_camera(camera: &WatchedCameraStatus) -> String {
    let state = match (&camera.blind, camera.holds) {
        (Some(cause), _) => format!("blind: {}", terminal::brief(cause, 400)),
        (None, Some(true)) => "holds".into(),
        (None, Some(false)) => "last seen clear".into(),
        (None, None) => "no verdict yet".into(),
    };
    let WatchedCameraStatus { interval_s, coverage, coverage_over_s, calls, .. } = camera;
    let mut figures = format!(
        "{:.1}% of {coverage_over_s} s covered, every {interval_s} s in motion, {calls} calls",
        coverage * 100.0
    );
    if let (Some((width, height)), Some(delay)) = (camera.size, camera.delay_s) {
        figures += &format!(", examined at {width}x{height} after {delay} s");
    }
    format!("  {}  {figures}  ({state})", camera.topic)
}

/// A period of a bag in which the condition held, or the watch was blind.
pub fn describe_period(period: &Period) -> String {
    let Period { camera, from_offset_s, to_offset_s, .. } = period;
    let kind = if period.kind == PeriodKind::Held { "held" } else { "blind" };
    let text = terminal::brief(&period.text, 400);
    format!("{}  {kind:5}  {from_offset_s:.1} to {to_offset_s:.1} s  {camera}: {text}", local_time(period.from))
}

/// A watch's id, condition and state.
pub fn describe_watch(watch: &WatchStatus) -> String {
    let state = watch.describe_off().unwrap_or_else(|| match (&watch.blind, watch.triggered) {
        (Some(cause), _) => format!("blind: {cause}"),
        (None, true) => "triggered".into(),
        (None, false) if watch.cameras.iter().any(|camera| camera.holds == Some(true)) => "seen, and counting".into(),
        (None, false) => "watching".into(),
    });
    format!("{}  {}  ({state})", watch.id, terminal::brief(&watch.condition, 100))
}

/// An alert, with its camera, place and times in brackets.
pub fn describe_alert(alert: &Alert) -> String {
    let condition = terminal::brief(&alert.condition, 100);
    let text = terminal::brief(&alert.text, 400);
    let mut details: Vec<_> = alert.describe_other_watches().into_iter().chain(alert.camera.clone()).collect();
    details.extend(alert.describe_place());
    details.extend(alert.frame_time.map(|time| format!("seen at {}", local_time(time))));
    details.extend(alert.gap.map(|gap| format!("from {}", local_time(gap.from))));
    details.extend(alert.gap.and_then(|gap| gap.to).map(|to| format!("to {}", local_time(to))));
    let details = if details.is_empty() { String::new() } else { format!("  [{}]", details.join(", ")) };
    format!("{}  {:9}  {condition}: {text}{details}", local_time(alert.time), alert.kind.name())
}
