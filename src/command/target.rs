//! [`TargetOptions`], the global options that choose what a subcommand works on: a running node, or a bag.
//!
//! For a node, they give a [`EngineClient`] and the node's data folder. For a bag, they give the [`Config`] and the
//! [`EngineBuilder`] of an engine that runs inside the command.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};

use super::terminal;
use crate::bag::Bag;
use crate::client::EngineClient;
use crate::clock::Time;
use crate::config::{Config, NodeContext, Section, data_folder, parameters_for};
use crate::engine::{Engine, EngineBuilder};
use crate::past::search::DEFAULT_MODEL;
use crate::sensors::absolute_topic;
use crate::time_spec::{TimeSpec, local_time};

/// The error of a subcommand that needs a node, in a build without ROS.
#[cfg(not(feature = "ros"))]
pub const WITHOUT_ROS: &str =
    "this lookout was built without ROS, so it works only on a recording; give one with --bag";
const DEFAULT_NODE: &str = "/lookout";
/// The default of `tools.timeout_s` on a bag, where a tool may have hours of frames to read.
const BAG_TOOL_TIMEOUT_S: f64 = 600.0;
/// How far outside a bag `--at` may lie. Users give the bag's start or end rounded to the second.
const TIME_TOLERANCE_S: f64 = 1.0;

/// The options that all subcommands share.
#[derive(Clone, clap::Args)]
pub struct TargetOptions {
    /// The node's full name, such as /robot7/lookout [default: /lookout, or else the only one]
    #[arg(long, global = true, env = "LOOKOUT_NODE")]
    node: Option<String>,
    /// How many seconds to wait for the node to appear
    #[arg(long = "wait", global = true, value_name = "SECONDS", default_value_t = 10)]
    pub wait_s: u32,
    /// Work on a recording, with no node: a rosbag2 folder, or an MCAP or SQLite file
    #[arg(long, global = true, value_name = "PATH")]
    pub bag: Option<PathBuf>,
    /// The moment of the bag: seconds from its start, a time of day, RFC 3339 or Unix
    /// time [default: its end, or its last frame]
    #[arg(long, global = true, value_name = "TIME", requires = "bag")]
    at: Option<TimeSpec>,
    /// The node's parameters, where the command does the work itself; may be repeated
    #[arg(long, global = true, value_name = "FILE")]
    params_file: Vec<PathBuf>,
    /// One such parameter, over those of the files; may be repeated
    #[arg(short = 'p', long = "param", global = true, value_name = "NAME:=VALUE")]
    parameters: Vec<String>,
}

impl TargetOptions {
    /// The full name of the node that the user has named, or of the default node.
    pub fn node(&self) -> String {
        absolute_topic(self.node.as_deref().unwrap_or(DEFAULT_NODE), "/")
    }

    /// Whether the user has named a node, with `--node` or `LOOKOUT_NODE`.
    pub fn names_node(&self) -> bool {
        self.node.is_some()
    }

    /// Whether the user has given `--at`.
    pub fn names_moment(&self) -> bool {
        self.at.is_some()
    }

    /// The node's data folder on this machine.
    ///
    /// If the user has named no node, this is the only data folder that contains `file`, or the default node's if none
    /// does. It fails if several do.
    pub fn folder_with(&self, file: &str) -> anyhow::Result<PathBuf> {
        let folder = data_folder(NodeContext::named(&self.node()));
        if self.names_node() {
            return Ok(folder);
        }
        let mut found = folders_with(file, &data_folder(NodeContext::named("/")));
        if found.len() > 1 {
            let names: Vec<_> = found.iter().filter_map(|folder| node_of_folder(folder)).collect();
            bail!("choose a node with --node: {}", names.join(", "));
        }
        Ok(found.pop().unwrap_or(folder))
    }

    /// Makes a client that looks for the node in the background. [`EngineClient::find`] waits for it.
    #[cfg(feature = "ros")]
    pub fn client_of_node(&self, wants_pictures: bool) -> anyhow::Result<EngineClient> {
        use crate::ros::{RemoteNode, RemoteOptions};
        // A running node would ignore these parameters. Refuse them, or a user might believe that access rules apply.
        let has_parameters = !self.params_file.is_empty() || !self.parameters.is_empty();
        ensure!(!has_parameters, "--params-file and -p go with --bag; a running node has its own parameters");
        let options = RemoteOptions { name: self.node(), falls_back_to_only_node: !self.names_node(), wants_pictures };
        let node = RemoteNode::connect(options).with_context(|| format!("cannot look for {}", self.node()))?;
        Ok(EngineClient::new(node, std::time::Duration::from_secs(self.wait_s.into())))
    }

    /// Always fails, as a node cannot be reached without ROS.
    #[cfg(not(feature = "ros"))]
    pub fn client_of_node(&self, _wants_pictures: bool) -> anyhow::Result<EngineClient> {
        bail!(WITHOUT_ROS)
    }

    /// Opens the bag that `--bag` names, if any.
    pub fn open_bag(&self) -> anyhow::Result<Option<Arc<Bag>>> {
        let Some(path) = &self.bag else { return Ok(None) };
        // All files of a bag stay open, which can exceed the usual soft limit of 1,024. If raising the limit fails and
        // the bag needs more, opening it reports that.
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        Ok(Some(Arc::new(Bag::open(path).with_context(|| format!("cannot read the bag {}", path.display()))?)))
    }

    /// The moment that `--at` names.
    pub fn moment(&self, bag: &Bag) -> anyhow::Result<Option<Time>> {
        self.at.map(|at| moment_in(bag, at)).transpose()
    }

    /// Prepares an engine on the bag, for which the moment of `--at` is the present. See [`Self::config`] for `forced`.
    pub fn engine_for(&self, bag: Arc<Bag>, forced: &[(&str, Value)]) -> anyhow::Result<EngineBuilder> {
        let named = self.moment(&bag)?;
        let at = named.unwrap_or_else(|| bag.default_moment());
        if named.is_none() && at < bag.end() {
            terminal::note(&format!(
                "the last frame, at {} s of {} s, counts as now; --at names another moment",
                bag.offset_s(at),
                bag.offset_s(bag.end())
            ));
        }
        Ok(Engine::builder_for_bag(self.config(forced)?, bag, at))
    }

    /// The configuration of an engine that runs inside the command, from `--params-file` and `-p`.
    /// `forced` are parameters that the subcommand depends on. They override the user's.
    pub fn config(&self, forced: &[(&str, Value)]) -> anyhow::Result<Config> {
        let mut sections = Vec::new();
        for file in &self.params_file {
            sections.extend(Section::read_file(file)?);
        }
        for assignment in &self.parameters {
            sections.push(Section::of_assignment(assignment)?);
        }
        let node =
            if self.names_node() { self.node() } else { only_node_of(&sections)?.unwrap_or_else(|| self.node()) };
        let mut values = BTreeMap::from([("tools.timeout_s".to_owned(), json!(BAG_TOOL_TIMEOUT_S))]);
        values.extend(parameters_for(sections, &node)?);
        if values.get("memory.model").is_none_or(|model| model == "") {
            values.insert("memory.model".into(), json!(DEFAULT_MODEL));
        }
        let is_namespace_unknown = node == DEFAULT_NODE && !self.names_node();
        if is_namespace_unknown && let Some(patterns) = values.get_mut("access.forbidden") {
            extend_to_any_namespace(patterns);
        }
        // The command posts no alerts, and the webhook's environment variable may be set only on the robot.
        values.remove("watch.webhook_env");
        values.extend(forced.iter().map(|(name, value)| (name.to_string(), value.clone())));
        Ok(Config::read(&values, NodeContext::named(&node))?)
    }
}

/// The lookout node that these sections name, if any. It fails if it is unclear which node is meant.
///
/// The engine takes that name so that the node's section applies. Otherwise its access rules would silently be ignored.
fn only_node_of(sections: &[Section]) -> anyhow::Result<Option<String>> {
    let names = sections.iter().map(|section| absolute_topic(&section.nodes, "/"));
    let mut names: BTreeSet<_> =
        names.filter(|name| name.ends_with(DEFAULT_NODE) && **name != *"/**/lookout").collect();
    let is_unclear = names.len() > 1 || names.iter().any(|name| name.contains('*'));
    let listed = Vec::from_iter(names.iter().cloned()).join(", ");
    ensure!(names.contains(DEFAULT_NODE) || !is_unclear, "the parameters are for {listed}; name one node with --node");
    Ok(names.take(DEFAULT_NODE).or_else(|| names.pop_first()))
}

/// Makes each relative pattern of `access.forbidden` match in every namespace.
///
/// Such a pattern is relative to the robot's namespace. When we do not know that, it is safer to forbid too much.
fn extend_to_any_namespace(patterns: &mut Value) {
    match patterns {
        Value::Array(patterns) => {
            for pattern in patterns {
                extend_to_any_namespace(pattern);
            }
        }
        Value::String(pattern) if pattern.trim().starts_with(char::is_alphabetic) => {
            *pattern = format!("*{}", pattern.trim())
        }
        _ => {}
    }
}

/// The full name of the node whose data folder this is.
pub fn node_of_folder(folder: &Path) -> Option<String> {
    let relative = folder.strip_prefix(data_folder(NodeContext::named("/"))).ok()?;
    Some(format!("/{}", relative.display()))
}

/// The folders that contain `file`, among `top` and all folders below it.
fn folders_with(file: &str, top: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    if top.join(file).exists() {
        found.push(top.to_owned());
    }
    let Ok(entries) = std::fs::read_dir(top) else { return found };
    for entry in entries.flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(folders_with(file, &entry.path()));
        }
    }
    found
}

/// Refuses a duration without "ago", such as `90s`. In a bag, it could count from the start or back from the end.
pub fn refuse_bare_duration(time: TimeSpec) -> anyhow::Result<()> {
    if let TimeSpec::Length(length) = time {
        let seconds = length.as_secs_f64();
        bail!("in a bag, write {seconds} to count seconds from its start, or \"{seconds}s ago\" to count back");
    }
    Ok(())
}

/// Resolves a time that the user has given to a moment of the bag. It fails if the time is outside the bag.
pub fn moment_in(bag: &Bag, at: TimeSpec) -> anyhow::Result<Time> {
    refuse_bare_duration(at)?;
    let (start, end) = (bag.start().as_timestamp(), bag.end().as_timestamp());
    let tolerance = jiff::SignedDuration::from_secs_f64(TIME_TOLERANCE_S);
    // A time of day means its last occurrence up to the reference. Without the tolerance, one just past the end of the
    // bag would fall on the day before.
    let reference = if matches!(at, TimeSpec::OfDay(_)) { end + tolerance } else { end };
    let time = at.in_recording(start, reference);
    ensure!(
        (start - tolerance..=end + tolerance).contains(&time),
        "that moment, {}, is not in the bag, which runs for {} s, from {} to {}",
        local_time(time),
        bag.offset_s(bag.end()),
        local_time(start),
        local_time(end)
    );
    Ok(Time::from_timestamp(time.clamp(start, end)))
}
