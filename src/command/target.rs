//! What the command speaks to: a running node, or an engine of its own on a bag.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::bag::Bag;
use crate::client::Client;
use crate::clock::Time;
use crate::config::{Config, NodeContext, Section, data_folder, parameters_for};
use crate::engine::{Engine, EngineBuilder};
use crate::past::search::DEFAULT_MODEL;
use crate::sensors::absolute_topic;
use crate::time_spec::{TimeSpec, local_time};
use anyhow::{Context, bail, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};

use crate::command::terminal;

#[cfg(not(feature = "ros"))]
pub const WITHOUT_ROS: &str =
    "this lookout was built without ROS, so it works only on a recording; give one with --bag";
const DEFAULT_NODE: &str = "/lookout";
/// In a bag, a tool may have hours of frames to read.
const BAG_TOOL_TIMEOUT_S: f64 = 600.0;
/// The end of a bag can be given to the second.
const ROUNDING_S: f64 = 1.0;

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
    /// The moment of the bag: seconds from its start, a time of day, RFC 3339 or Unix time [default: its end, or its last frame]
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
    pub fn node(&self) -> String {
        absolute_topic(self.node.as_deref().unwrap_or(DEFAULT_NODE), "/")
    }

    pub fn names_node(&self) -> bool {
        self.node.is_some()
    }

    pub fn names_moment(&self) -> bool {
        self.at.is_some()
    }

    /// The node's data folder on this machine. If no node is named, it is the only one that has this file.
    pub fn folder_with(&self, file: &str) -> anyhow::Result<PathBuf> {
        let folder = data_folder(NodeContext::named(&self.node()));
        if self.names_node() {
            return Ok(folder);
        }
        let mut found = folders_with(file, &data_folder(NodeContext::named("/")));
        let names = found.iter().filter_map(|folder| node_of_folder(folder));
        ensure!(found.len() < 2, "choose a node with --node: {}", names.collect::<Vec<_>>().join(", "));
        Ok(found.pop().unwrap_or(folder))
    }

    /// Starts looking for the node.
    #[cfg(feature = "ros")]
    pub fn client_of_node(&self, wants_pictures: bool) -> anyhow::Result<Client> {
        use crate::ros::{RemoteNode, RemoteOptions};
        // Parameters would be ignored, and a user who gives access rules must not believe that they apply.
        let has_parameters = !self.params_file.is_empty() || !self.parameters.is_empty();
        ensure!(!has_parameters, "--params-file and -p go with --bag; a running node has its own parameters");
        let options = RemoteOptions { name: self.node(), takes_only_node: !self.names_node(), wants_pictures };
        let node = RemoteNode::connect(options).with_context(|| format!("cannot look for {}", self.node()))?;
        Ok(Client::new(node, std::time::Duration::from_secs(self.wait_s.into())))
    }

    #[cfg(not(feature = "ros"))]
    pub fn client_of_node(&self, _wants_pictures: bool) -> anyhow::Result<Client> {
        bail!(WITHOUT_ROS)
    }

    pub fn open_bag(&self) -> anyhow::Result<Option<Arc<Bag>>> {
        let Some(path) = &self.bag else { return Ok(None) };
        // Each file of a bag stays open, and the usual soft limit is 1,024. If it stays that, the error says so.
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        Ok(Some(Arc::new(Bag::open(path).with_context(|| format!("cannot read the bag {}", path.display()))?)))
    }

    /// The moment that `--at` names.
    pub fn moment(&self, bag: &Bag) -> anyhow::Result<Option<Time>> {
        self.at.map(|at| moment_in(bag, at)).transpose()
    }

    /// `forced` are parameters that the command needs, whatever was given.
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
        if node == DEFAULT_NODE && !self.names_node() {
            values.entry("access.forbidden".into()).and_modify(extend_to_any_namespace);
        }
        // A robot's file may name a variable that only the robot has. No alert is posted from here.
        values.remove("watch.webhook_env");
        values.extend(forced.iter().map(|(name, value)| (name.to_string(), value.clone())));
        Ok(Config::read(&values, NodeContext::named(&node))?)
    }
}

/// The lookout node that these sections are for, if they name one. Passing its section over would drop its access rules.
fn only_node_of(sections: &[Section]) -> anyhow::Result<Option<String>> {
    let names = sections.iter().map(|section| absolute_topic(&section.nodes, "/"));
    let mut names: BTreeSet<_> =
        names.filter(|name| name.ends_with(DEFAULT_NODE) && **name != *"/**/lookout").collect();
    let is_unclear = names.len() > 1 || names.iter().any(|name| name.contains('*'));
    let listed = Vec::from_iter(names.iter().cloned()).join(", ");
    ensure!(names.contains(DEFAULT_NODE) || !is_unclear, "the parameters are for {listed}; name one node with --node");
    Ok(names.take(DEFAULT_NODE).or_else(|| names.pop_first()))
}

/// A relative pattern lies under the robot's namespace. Where that is not known, it forbids under every one.
fn extend_to_any_namespace(patterns: &mut Value) {
    match patterns {
        Value::Array(patterns) => patterns.iter_mut().for_each(extend_to_any_namespace),
        Value::String(pattern) if pattern.trim().starts_with(char::is_alphabetic) => {
            *pattern = format!("*{}", pattern.trim())
        }
        _ => {}
    }
}

/// The full name of the node whose data folder this is.
pub fn node_of_folder(folder: &Path) -> Option<String> {
    Some(format!("/{}", folder.strip_prefix(data_folder(NodeContext::named("/"))).ok()?.display()))
}

fn folders_with(file: &str, top: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(top).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let below = folders.flat_map(|folder| folders_with(file, &folder.path()));
    top.join(file).exists().then(|| top.to_owned()).into_iter().chain(below).collect()
}

/// In a bag, `90s` could count from either end.
pub fn refuse_length(time: TimeSpec) -> anyhow::Result<()> {
    if let TimeSpec::Length(length) = time {
        let seconds = length.as_secs_f64();
        bail!("in a bag, write {seconds} to count seconds from its start, or \"{seconds}s ago\" to count back");
    }
    Ok(())
}

pub fn moment_in(bag: &Bag, at: TimeSpec) -> anyhow::Result<Time> {
    refuse_length(at)?;
    let (start, end) = (bag.start().as_timestamp(), bag.end().as_timestamp());
    let rounding = jiff::SignedDuration::from_secs_f64(ROUNDING_S);
    let reference = if matches!(at, TimeSpec::OfDay(_)) { end + rounding } else { end };
    let time = at.in_recording(start, reference);
    ensure!(
        (start - rounding..=end + rounding).contains(&time),
        "that moment, {}, is not in the bag, which runs for {} s, from {} to {}",
        local_time(time),
        bag.offset_s(bag.end()),
        local_time(start),
        local_time(end)
    );
    Ok(Time::from_timestamp(time.clamp(start, end)))
}
