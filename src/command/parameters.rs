//! The parameters of an engine that runs inside the command, as on a bag: those of `--params-file` and `-p`, and the
//! defaults that differ from a node's.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use serde_json::{Value, json};

use super::target::{DEFAULT_NODE, TargetOptions};
use crate::config::{Config, NodeContext, Section, parameters_for};
use crate::past::search::{DEFAULT_MODEL, has_default_model};
use crate::sensors::absolute_topic;

/// The default of `tools.timeout_s` on a bag, where a tool may have hours of frames to read.
const BAG_TOOL_TIMEOUT_S: f64 = 600.0;

impl TargetOptions {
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
        let names_no_model = values.get("memory.model").is_none_or(|model| model == "");
        if names_no_model && (self.may_download || has_default_model()) {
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
