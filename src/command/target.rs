//! [`TargetOptions`], the global options that choose what a subcommand works on: a running node, or a bag.
//!
//! For a node, they give an [`EngineClient`] and the node's data folder. For a bag, they give the [`EngineBuilder`]
//! of an engine that runs inside the command.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::Value;

use super::bag_time::moment_in;
use super::terminal;
use crate::bag::Bag;
use crate::client::EngineClient;
use crate::clock::Time;
use crate::config::{NodeContext, data_folder};
use crate::direct::{DirectNode, NodeAddress};
use crate::engine::{Engine, EngineBuilder};
use crate::sensors::absolute_topic;
use crate::time_spec::TimeSpec;

/// The error of a subcommand that needs DDS, in a build without ROS.
#[cfg(not(feature = "ros"))]
pub const WITHOUT_ROS: &str = "this lookout was built without ROS, so it cannot search for nodes; give the link to a \
                               node's page with --node, or a recording with --bag";
/// The node that is meant if the user names none.
pub const DEFAULT_NODE: &str = "/lookout";

/// The options that all subcommands share.
#[derive(Clone, clap::Args)]
pub struct TargetOptions {
    /// The node's full name, such as /robot7/lookout, or the link to its page [default: /lookout, or else the only one]
    #[arg(long, global = true, env = "LOOKOUT_NODE", hide_env_values = true, value_name = "NAME|LINK")]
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
    pub(super) params_file: Vec<PathBuf>,
    /// One such parameter, over those of the files; may be repeated
    #[arg(short = 'p', long = "param", global = true, value_name = "NAME:=VALUE")]
    pub(super) parameters: Vec<String>,
    /// Whether the default image-text model is used even if it must be downloaded first. Only `find` sets this.
    #[arg(skip)]
    pub(super) may_download: bool,
    /// Where a bag's engine keeps a journal, if a report is to be made from it.
    #[arg(skip)]
    pub(super) journal: Option<PathBuf>,
}

impl TargetOptions {
    /// The full name of the node that the user has named, or of the default node.
    pub fn node(&self) -> String {
        absolute_topic(self.node.as_deref().filter(|_| self.names_node()).unwrap_or(DEFAULT_NODE), "/")
    }

    /// Whether the user has named a node, with `--node` or `LOOKOUT_NODE`.
    pub fn names_node(&self) -> bool {
        self.node.as_ref().is_some_and(|node| !node.trim().is_empty()) && self.link().is_none()
    }

    /// The link to a node's page, if the user has given that in the place of a name.
    pub fn link(&self) -> Option<&str> {
        self.node.as_deref().map(str::trim).filter(|node| node.contains("://") || node.contains("token="))
    }

    /// These options, but for the node of this name.
    pub fn for_node(&self, name: &str) -> Self {
        Self { node: Some(name.to_owned()), ..self.clone() }
    }

    /// Whether the user has given parameters for an engine inside the command.
    pub fn has_parameters(&self) -> bool {
        !self.params_file.is_empty() || !self.parameters.is_empty()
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
        ensure!(self.link().is_none(), "this reads the node's files, so run it on the robot, and without a link");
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

    /// Makes a client that connects to the node in the background, on the current Tokio runtime.
    /// [`EngineClient::find`] waits for it.
    pub fn client_of_node(&self, wants_pictures: bool) -> anyhow::Result<EngineClient> {
        // A running node would ignore these parameters. Refuse them, or a user might believe that access rules apply.
        ensure!(!self.has_parameters(), "--params-file and -p go with --bag; a running node has its own parameters");
        let wait = Duration::from_secs(self.wait_s.into());
        if let Some(link) = self.link() {
            return Ok(EngineClient::new(DirectNode::connect(NodeAddress::of_link(link)?, wants_pictures), wait));
        }
        let (name, folder) = (self.node(), data_folder(NodeContext::named(&self.node())));
        #[cfg(not(feature = "ros"))]
        ensure!(crate::direct::is_listening(&folder), WITHOUT_ROS);
        let node = DirectNode::connect(NodeAddress::Socket { name, folder }, wants_pictures);
        #[cfg(feature = "ros")]
        let node = {
            use crate::ros::{NearestNode, RemoteOptions};
            let falls_back_to_only_node = !self.names_node();
            NearestNode::new(node, RemoteOptions { name: self.node(), falls_back_to_only_node, wants_pictures })
        };
        Ok(EngineClient::new(node, wait))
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
        Ok(Engine::builder_for_bag(self.config(forced)?, bag, at).journal_at(self.journal.clone()))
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
