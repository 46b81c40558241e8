//! Reads the parameters that make up [`SensorSettings`]: which sensors are used, and which topics may be read.

use std::sync::Arc;

use super::NodeContext;
use super::reader::Reader;
use crate::frame::Turn;
use crate::sensors::places::Places;
use crate::sensors::{AccessPolicy, CameraSelection, HistoryLimits, PictureBudget, SensorSettings, absolute_topic};

/// Reads the sensor settings. Topic names are resolved against the node's namespace and remapping rules.
pub fn read(reader: &mut Reader<'_>, node: NodeContext<'_>, places: Arc<Places>) -> SensorSettings {
    let access = access(reader, node);
    let tf_topics_in = |namespace| ["tf", "tf_static"].map(|name| (node.remap)(&absolute_topic(name, namespace)));
    SensorSettings {
        cameras: CameraSelection {
            namespace: node.namespace().to_owned(),
            topics: allowed_cameras(reader, node, &access),
            depth_topics: pairs(reader, "tools.depth_topics", "colour_topic=depth_topic", node),
            ignores_depth: !reader.flag("tools.depth", true),
            uses_sim_time: reader.flag("use_sim_time", false),
            is_recorded: false,
        },
        history: HistoryLimits {
            window: reader.seconds("history.seconds", 60.0, 0.0),
            budget: PictureBudget::new(reader.megabytes("history.max_mb", 256.0)),
        },
        robot_frame: reader.optional_text("tools.robot_frame"),
        turns: turns(reader, node),
        detections: pairs(reader, "watch.detections", "camera_topic=detections_topic", node),
        ignored_stamps: topics(reader, "image.ignore_stamps", node),
        own_tf: tf_topics_in(node.namespace()),
        shared_tf: tf_topics_in("/"),
        access,
        places,
    }
}

fn access(reader: &mut Reader<'_>, node: NodeContext<'_>) -> AccessPolicy {
    let mut patterns = |name: &str| {
        let mut valid = Vec::new();
        for pattern in reader.list(name) {
            match AccessPolicy::check_pattern(&pattern) {
                Ok(_) => valid.push(pattern),
                Err(cause) => reader.fault(name, cause),
            }
        }
        valid
    };
    let mut readable = patterns("access.readable");
    let forbidden = patterns("access.forbidden");
    if readable.is_empty() {
        readable.push("*".into());
    }
    AccessPolicy::new(&readable, &forbidden, node.namespace(), node.remap).unwrap_or_else(|error| {
        reader.fault("access.forbidden", error);
        AccessPolicy::default()
    })
}

fn allowed_cameras(reader: &mut Reader<'_>, node: NodeContext<'_>, access: &AccessPolicy) -> Vec<String> {
    let (allowed, excluded): (Vec<_>, Vec<_>) =
        topics(reader, "cameras", node).into_iter().partition(|topic| access.allows(topic));
    for topic in excluded {
        // If no named camera is left, we must fail: an empty list would mean "use every camera".
        if allowed.is_empty() {
            reader.fault("cameras", format!("access.readable and access.forbidden do not allow {topic}"));
        } else {
            tracing::warn!("cameras: leaving out {topic}, which access.readable and access.forbidden do not allow");
        }
    }
    allowed
}

/// Reads a list of `topic=topic` entries. `form` shows the syntax in the error message.
fn pairs(reader: &mut Reader<'_>, name: &str, form: &str, node: NodeContext<'_>) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    for entry in reader.list(name) {
        match entry.split_once('=').and_then(|(first, second)| resolve(first, node).zip(resolve(second, node))) {
            Some(pair) => pairs.push(pair),
            None => reader.fault(name, format!("expected {form:?}, not {entry:?}")),
        }
    }
    pairs
}

/// Reads `image.turns`, a list of `topic=degrees` entries.
fn turns(reader: &mut Reader<'_>, node: NodeContext<'_>) -> Vec<(String, Turn)> {
    let turn = |degrees: &str| {
        let degrees: f64 = degrees.trim().parse().ok()?;
        (degrees % 90.0 == 0.0).then(|| Turn::nearest(degrees))
    };
    let mut turns = Vec::new();
    for entry in reader.list("image.turns") {
        match entry.split_once('=').and_then(|(topic, degrees)| resolve(topic, node).zip(turn(degrees))) {
            Some(pair) => turns.push(pair),
            None => {
                reader.fault("image.turns", format!("expected \"topic=degrees\" with 0, 90, 180 or 270, not {entry:?}"))
            }
        }
    }
    turns
}

/// Reads a list of topics, and returns their absolute, remapped names without duplicates.
pub fn topics(reader: &mut Reader<'_>, name: &str, node: NodeContext<'_>) -> Vec<String> {
    let mut topics = Vec::new();
    for given in reader.list(name) {
        match resolve(&given, node) {
            Some(topic) if topics.contains(&topic) => {}
            Some(topic) => topics.push(topic),
            None => reader.fault(name, format!("{given:?} is not the name of a topic")),
        }
    }
    topics
}

/// The absolute, remapped name of a topic, or `None` if `name` is not a legal topic name.
fn resolve(name: &str, node: NodeContext<'_>) -> Option<String> {
    let absolute = absolute_topic(name, node.namespace());
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    absolute[1..].split('/').all(is_word).then(|| (node.remap)(&absolute))
}
