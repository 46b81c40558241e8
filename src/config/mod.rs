//! Turns plain parameter values into one validated [`Config`]. docs/interface.md describes each parameter.
//!
//! [`Config::read`] resolves the values against a [`NodeContext`], and reports all faults at once in a [`ConfigError`].
//!
//! - `files`: parses parameter files and `NAME:=VALUE` into [`Section`]s, and picks those for a node.
//! - `reader`: converts values to their types, and collects the faults.
//! - `spelling`: detects misspelt names of parameters and sections.
//! - `live`: the parameters that can change while the engine runs. All others are fixed at the start.
//! - `sensors`: the parameters for cameras, other sensors and access rules.
//! - `server`: the parameters for the model's server and its key.
//! - `watch`: the `watch.` parameters.

mod files;
mod live;
mod reader;
mod sensors;
mod server;
mod spelling;
mod watch;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use serde_json::Value;

use crate::agent::{ConversationLimits, QueueLimits, Settings};
use crate::journal::{self, JournalSettings};
use crate::llm::{Client, Model, Server};
use crate::past::MemoryConfig;
use crate::sensors::SensorSettings;
use crate::site::Site;
use crate::watch::WatchConfig;
pub use files::{Section, parameters_for};
pub use live::Parameter;
pub(crate) use live::Parameters;
use reader::Reader;

/// Looks up an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The facts about a node that are needed to resolve its parameters.
#[derive(Clone, Copy)]
pub struct NodeContext<'a> {
    /// The node's full name, such as `/robot7/lookout`.
    pub name: &'a str,
    /// Applies the node's remapping rules to an absolute topic.
    pub remap: &'a dyn Fn(&str) -> String,
    /// The node's environment.
    pub environment: Environment<'a>,
}

impl<'a> NodeContext<'a> {
    /// A node of this full name, with no remapping and the process's environment.
    pub fn named(name: &'a str) -> Self {
        Self { name, remap: &str::to_owned, environment: &|variable| std::env::var(variable).ok() }
    }

    fn namespace(&self) -> &'a str {
        match self.name.rsplit_once('/') {
            Some((namespace, _)) if !namespace.is_empty() => namespace,
            _ => "/",
        }
    }
}

/// An engine's validated configuration.
#[derive(Debug)]
pub struct Config {
    pub(crate) sensors: SensorSettings,
    pub(crate) server: Server,
    /// The system message has no reference photos yet. The engine loads `prompt_images` into it when it starts.
    pub(crate) settings: Settings,
    pub(crate) prompt_images: Vec<String>,
    pub(crate) queue: QueueLimits,
    pub(crate) conversations: ConversationLimits,
    pub(crate) watch: WatchConfig,
    pub(crate) site: Arc<Site>,
    pub(crate) journal: Option<JournalSettings>,
    pub(crate) memory: MemoryConfig,
    pub(crate) folder: PathBuf,
    web: Option<WebSettings>,
    pub(crate) parameters: Parameters,
}

/// The `web.` parameters.
#[derive(Debug, Clone)]
pub struct WebSettings {
    /// Where to listen.
    pub address: SocketAddr,
    /// Host names by which the page may be reached, besides `localhost`.
    pub hosts: Vec<String>,
    /// The folder that stores the page's link, and the record of which alerts have been seen.
    pub folder: PathBuf,
}

/// Everything that is wrong with the parameters. Each fault starts with its parameter's name.
#[derive(Debug, thiserror::Error)]
#[error("bad parameters:\n  {}", .0.join("\n  "))]
pub struct ConfigError(pub Vec<String>);

impl Config {
    /// Validates the parameters. An unknown name is an error only if it resembles one of lookout's, because any other
    /// may be meant for another node.
    pub fn read(values: &BTreeMap<String, Value>, node: NodeContext<'_>) -> Result<Self, ConfigError> {
        let mut reader = Reader::new(values);
        let prompt_images = reader.list("prompt.images");
        let server = server::read(&mut reader, node.environment);
        let fixed = reader.read_so_far();
        let site = site(&mut reader, node);
        let sensors = sensors::read(&mut reader, node, site.places.clone());
        let has_named_cameras = !sensors.cameras.topics.is_empty();
        let settings = live::read(&mut reader, &fixed);
        Ok(Self {
            sensors,
            server,
            prompt_images,
            queue: QueueLimits {
                capacity: reader.count("queue.capacity", 128, 1..=1000) as usize,
                parallel: reader.count("queue.parallel", 4, 1..=64) as usize,
                max_wait: reader.seconds("queue.max_wait_s", 300.0, 0.1),
            },
            conversations: ConversationLimits {
                count: reader.count("conversation.max_count", 64, 1..=10_000) as usize,
                bytes: reader.count("conversation.max_bytes", 4000, 0..=1_000_000) as usize,
            },
            watch: watch::read(&mut reader, node, &settings.watch, has_named_cameras, &site.places),
            site: Arc::new(site),
            settings,
            journal: journal(&mut reader, node),
            memory: memory(&mut reader, node),
            folder: data_folder(node),
            web: web(&mut reader, node),
            parameters: reader.refuse_misspelt_names().finish()?,
        })
    }

    /// A client for the model's server, which several engines can share.
    pub fn client(&self) -> anyhow::Result<Arc<dyn Model>> {
        Ok(Arc::new(Client::new(self.server.clone()).context("cannot set up the model's client")?))
    }

    /// The value of `llm.model`.
    pub fn model_name(&self) -> &str {
        &self.settings.model.model
    }

    /// Turns off the journal, the stored memory, the configured and stored watches, and the webhook. An engine that is
    /// not live must not touch these, because they belong to the running node.
    pub(crate) fn store_nothing(&mut self) {
        self.journal = None;
        self.memory.max_bytes = 0;
        self.watch = WatchConfig { watches: Vec::new(), file: None, webhook: None, ..self.watch.clone() };
    }

    /// The memory budget that all pictures held in RAM share.
    pub(crate) fn picture_budget(&self) -> &crate::sensors::PictureBudget {
        &self.sensors.history.budget
    }

    /// Where to serve the operator's page, if anywhere.
    pub fn web(&self) -> Option<&WebSettings> {
        self.web.as_ref()
    }
}

/// The folder in which a node stores its files. The path includes the ROS domain and the node's full name, so that no
/// two nodes share a folder.
pub fn data_folder(node: NodeContext<'_>) -> PathBuf {
    let variable = |name| (node.environment)(name).filter(|value| !value.is_empty());
    let home = match variable("ROS_HOME") {
        Some(ros_home) => PathBuf::from(ros_home),
        None => std::env::home_dir().unwrap_or_default().join(".ros"),
    };
    let domain = variable("ROS_DOMAIN_ID").unwrap_or_else(|| "0".into());
    home.join("lookout").join(format!("domain{domain}")).join(node.name.trim_start_matches('/'))
}

fn site(reader: &mut Reader<'_>, node: NodeContext<'_>) -> Site {
    let Some(file) = reader.optional_text("site.file") else { return Site::default() };
    // No shell has expanded a path in a parameter file.
    let in_home = file.strip_prefix("~/").zip((node.environment)("HOME"));
    let path = in_home.map_or_else(|| PathBuf::from(&file), |(rest, home)| PathBuf::from(home).join(rest));
    Site::read(&path).unwrap_or_else(|faults| {
        faults.iter().for_each(|fault| reader.fault("site.file", fault));
        Site::default()
    })
}

/// Reads a `max_days`, for which zero is no limit.
fn max_age(reader: &mut Reader<'_>, name: &str) -> Option<Duration> {
    let days = reader.number(name, 0.0, 0.0..=36_500.0);
    (days > 0.0).then(|| Duration::from_secs_f64(days * 86_400.0))
}

fn journal(reader: &mut Reader<'_>, node: NodeContext<'_>) -> Option<JournalSettings> {
    let max_bytes = reader.megabytes("journal.max_mb", 512.0);
    if (1..100_000).contains(&max_bytes) {
        reader.fault("journal.max_mb", "expected 0, or at least 0.1");
    }
    let max_age = max_age(reader, "journal.max_days");
    (max_bytes > 0).then(|| JournalSettings { path: data_folder(node).join(journal::FILE_NAME), max_bytes, max_age })
}

fn memory(reader: &mut Reader<'_>, node: NodeContext<'_>) -> MemoryConfig {
    let max_bytes = reader.megabytes("memory.max_mb", 0.0);
    if (1..2_000_000).contains(&max_bytes) {
        reader.fault("memory.max_mb", "expected 0, or at least 2");
    }
    MemoryConfig {
        path: data_folder(node).join(crate::past::memory::FILE_NAME),
        max_bytes,
        max_age: max_age(reader, "memory.max_days"),
        model: reader.optional_text("memory.model"),
        index_share: reader.number("memory.index_share", 0.25, 0.01..=1.0),
    }
}

fn web(reader: &mut Reader<'_>, node: NodeContext<'_>) -> Option<WebSettings> {
    let port = reader.count("web.port", 0, 0..=65_535) as u16;
    let hosts = reader.list("web.hosts");
    let address = reader.text("web.address", "127.0.0.1");
    let address = if address == "localhost" { "127.0.0.1" } else { &address };
    let address = address.parse().unwrap_or_else(|_| {
        reader.fault("web.address", format!("expected an IP address, not {address:?}"));
        IpAddr::V4(Ipv4Addr::LOCALHOST)
    });
    (port != 0).then(|| WebSettings { address: SocketAddr::new(address, port), hosts, folder: data_folder(node) })
}
