//! From plain parameter values to one validated [`Config`]. docs/interface.md describes each.

mod model;
mod reader;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use serde_json::Value;

use crate::agent::{self, ConversationLimits, QueueLimits, WatchSettings};
use crate::frame::{FileFormat, MAX_SIDE, absolute_topic};
use crate::sensors::Policy;
use crate::sensors::camera::{HistoryLimits, Selection};
use crate::tools::Style;
use crate::{llm, web};
use reader::Reader;

/// Looks up an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Where the node stands.
#[derive(Clone, Copy)]
pub struct NodeContext<'a> {
    /// Its namespace.
    pub namespace: &'a str,
    /// Applies its remapping rules to an absolute topic.
    pub remap: &'a dyn Fn(&str) -> String,
    /// Its environment.
    pub environment: Environment<'a>,
}

/// Everything that the node is told.
#[derive(Debug)]
#[allow(missing_docs, reason = "each field is named for its parameters")]
pub struct Config {
    pub cameras: Selection,
    pub llm: llm::Settings,
    pub watch_model: Option<String>,
    /// Its system message has yet to be given `prompt_images`.
    pub agent: agent::Settings,
    pub prompt_images: Vec<String>,
    pub style: Style,
    pub history: HistoryLimits,
    pub access: Policy,
    pub tool_timeout: Duration,
    pub robot_frame: Option<String>,
    pub journal_bytes: usize,
    pub web: Option<web::Settings>,
    /// The value of every parameter, defaults included.
    pub effective: BTreeMap<String, Value>,
}

/// All that is wrong with the parameters, each fault with its parameter's name.
#[derive(Debug, thiserror::Error)]
#[error("bad parameters:\n  {}", .0.join("\n  "))]
pub struct ConfigError(Vec<String>);

impl Config {
    /// Names outside lookout's groups are left alone, as they may be another node's.
    pub fn read(values: &BTreeMap<String, Value>, setting: NodeContext<'_>) -> Result<Self, ConfigError> {
        let mut reader = Reader::new(values);
        let access = access(&mut reader, setting);
        let agent = agent(&mut reader, setting);
        let prompt_images = reader.list("prompt.images", &[]);
        if prompt_images.len() >= agent.max_images {
            reader.fault("prompt.images", "the reference photos leave no room for a camera within llm.max_images");
        }
        let formats = [("png", FileFormat::Png), ("jpeg", FileFormat::Jpeg), ("jpg", FileFormat::Jpeg)];
        let optional = |text: String| Some(text).filter(|text| !text.is_empty());
        Ok(Self {
            cameras: cameras(&mut reader, setting, &access),
            llm: model::read(&mut reader, setting.environment),
            watch_model: optional(reader.text("watch.model", "")),
            style: Style {
                format: reader.choice("image.format", &formats.map(|(name, format)| (name.to_owned(), format))),
                max_side: reader.count("image.max_side", 1024, 0..=MAX_SIDE),
            },
            history: HistoryLimits {
                window: reader.seconds("history.seconds", 60.0, 0.0),
                max_bytes: reader.megabytes("history.max_mb", 256.0),
            },
            tool_timeout: reader.seconds("tools.timeout_s", 15.0, 0.1),
            robot_frame: optional(reader.text("tools.robot_frame", "")),
            journal_bytes: journal_bytes(&mut reader),
            web: web(&mut reader),
            effective: reader.finish()?,
            agent,
            prompt_images,
            access,
        })
    }
}

fn agent(reader: &mut Reader<'_>, setting: NodeContext<'_>) -> agent::Settings {
    let conditions = reader.list("watch.conditions", &[]);
    if conditions.len() > WatchSettings::MAX_WATCHES {
        reader.fault("watch.conditions", format!("at most {} watches can stand at once", WatchSettings::MAX_WATCHES));
    }
    let system = reader.text("prompt.system", "");
    agent::Settings {
        system: if system.is_empty() { agent::SYSTEM_PROMPT.into() } else { system.into() },
        timeout: reader.seconds("llm.timeout_s", 120.0, 0.1),
        max_images: reader.count("llm.max_images", 8, 1..=500) as usize,
        max_steps: reader.count("tools.max_steps", 10, 1..=100) as usize,
        queue: QueueLimits {
            capacity: reader.count("queue.capacity", 128, 1..=1000) as usize,
            parallel: reader.count("queue.parallel", 4, 1..=64) as usize,
            max_wait: reader.seconds("queue.max_wait_s", 300.0, 0.1),
        },
        conversations: ConversationLimits {
            count: reader.count("conversation.max_count", 64, 1..=10_000) as usize,
            bytes: reader.count("conversation.max_bytes", 4000, 0..=1_000_000) as usize,
        },
        watch: WatchSettings {
            calls_per_hour: reader.count("watch.calls_per_hour", 600, 1..=100_000) as usize,
            cameras: Some(topics(reader, "watch.cameras", setting)).filter(|topics| !topics.is_empty()),
            conditions,
        },
    }
}

fn access(reader: &mut Reader<'_>, setting: NodeContext<'_>) -> Policy {
    let mut patterns = |name: &str| {
        let mut patterns = reader.list(name, &[]);
        patterns.retain(|pattern| {
            let checked = Policy::new(std::slice::from_ref(pattern), &[], "/");
            checked.map_err(|error| reader.fault(name, error)).is_ok()
        });
        // A pattern may be the name that a remapping rule replaces.
        let remapped: Vec<_> =
            patterns.iter().map(|pattern| (setting.remap)(&absolute_topic(pattern, setting.namespace))).collect();
        [patterns, remapped].concat()
    };
    let (mut readable, forbidden) = (patterns("access.readable"), patterns("access.forbidden"));
    if readable.is_empty() {
        readable.push("*".into());
    }
    Policy::new(&readable, &forbidden, setting.namespace).unwrap_or_else(|error| {
        reader.fault("access.forbidden", error);
        Policy::default()
    })
}

fn cameras(reader: &mut Reader<'_>, setting: NodeContext<'_>, access: &Policy) -> Selection {
    let mut depth_topics = Vec::new();
    for pair in reader.list("tools.depth_topics", &[]) {
        let resolve = |name| topic(name, setting);
        match pair.split_once('=').and_then(|(colour, depth)| resolve(colour).zip(resolve(depth))) {
            Some(pair) => depth_topics.push(pair),
            None => reader.fault("tools.depth_topics", format!("expected \"colour_topic=depth_topic\", not {pair:?}")),
        }
    }
    let topics = topics(reader, "cameras", setting);
    let allowed: Vec<_> = topics.iter().filter(|topic| access.allows(topic)).cloned().collect();
    for topic in topics.iter().filter(|topic| !allowed.contains(topic)) {
        // With none left, an empty list would mean "find them all".
        match allowed.is_empty() {
            true => reader.fault("cameras", format!("access.readable and access.forbidden do not allow {topic}")),
            false => {
                tracing::warn!("cameras: leaving out {topic}, which access.readable and access.forbidden do not allow")
            }
        }
    }
    Selection { namespace: setting.namespace.to_owned(), topics: allowed, depth_topics }
}

fn topics(reader: &mut Reader<'_>, name: &str, setting: NodeContext<'_>) -> Vec<String> {
    let mut topics = Vec::new();
    for given in reader.list(name, &[]) {
        match topic(&given, setting) {
            Some(topic) if topics.contains(&topic) => {}
            Some(topic) => topics.push(topic),
            None => reader.fault(name, format!("{given:?} is not the name of a topic")),
        }
    }
    topics
}

fn topic(name: &str, setting: NodeContext<'_>) -> Option<String> {
    let absolute = absolute_topic(name, setting.namespace);
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    absolute[1..].split('/').all(is_word).then(|| (setting.remap)(&absolute))
}

fn journal_bytes(reader: &mut Reader<'_>) -> usize {
    let bytes = reader.megabytes("journal.max_mb", 512.0);
    if (1..100_000).contains(&bytes) {
        reader.fault("journal.max_mb", "expected 0, or at least 0.1");
    }
    bytes
}

fn web(reader: &mut Reader<'_>) -> Option<web::Settings> {
    let (port, hosts) = (reader.count("web.port", 0, 0..=65_535) as u16, reader.list("web.hosts", &[]));
    let address = reader.text("web.address", "127.0.0.1").replace("localhost", "127.0.0.1");
    let address = address.parse().unwrap_or_else(|_| {
        reader.fault("web.address", format!("expected an IP address, not {address:?}"));
        IpAddr::V4(Ipv4Addr::LOCALHOST)
    });
    (port != 0).then(|| web::Settings { address: SocketAddr::new(address, port), hosts })
}
