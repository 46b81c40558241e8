//! Parses parameter files and `NAME:=VALUE` assignments, as ROS does.
//!
//! Both give [`Section`]s, and [`parameters_for`] merges the sections that apply to one node.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use globset::GlobBuilder;
use serde_json::{Map, Value};

use super::spelling::is_misspelt_section;
use crate::text::describe_odd_space;

/// The parameters of one section of a file, or of the command line.
pub struct Section {
    /// The pattern for the nodes that the section applies to, such as `/**`.
    pub nodes: String,
    /// The values, keyed by full name, such as `llm.model`.
    pub parameters: BTreeMap<String, Value>,
}

impl Section {
    /// Reads the sections of a file without the help of ROS.
    pub fn read_file(path: &Path) -> anyhow::Result<Vec<Self>> {
        let read = || {
            let text = std::fs::read_to_string(path)?;
            let sections = Self::collect_below("", serde_saphyr::from_str(text.trim_start_matches('\u{feff}'))?)?;
            ensure!(!sections.is_empty(), "it has no ros__parameters under a node's name, such as /**");
            Ok(sections)
        };
        read()
            .map_err(|error| with_likely_cause(error, path))
            .with_context(|| format!("cannot read {}", path.display()))
    }

    /// A section for all nodes, from `NAME:=VALUE`. The value is YAML.
    pub fn of_assignment(assignment: &str) -> anyhow::Result<Self> {
        let (name, text) =
            assignment.split_once(":=").with_context(|| format!("expected NAME:=VALUE, not {assignment:?}"))?;
        let value = match serde_saphyr::from_str(text) {
            // Text that is not YAML, or that YAML reads as null or as a mapping, is kept as plain text.
            Err(_) | Ok(Value::Null | Value::Object(_)) => text.into(),
            Ok(value) => value,
        };
        Ok(Self { nodes: "/**".into(), parameters: [(name.trim().to_owned(), value)].into() })
    }

    /// Collects the sections below one level of the YAML. `nodes` is the path to that level: a node's name may be
    /// spread over several levels, one for each namespace.
    ///
    /// As in ROS, a value outside `ros__parameters` is an error, and so is a name without a value. Both usually come
    /// from wrong indentation.
    fn collect_below(nodes: &str, level: Map<String, Value>) -> anyhow::Result<Vec<Self>> {
        let mut sections = Vec::new();
        for (key, value) in level {
            let path = if nodes.is_empty() { key.clone() } else { format!("{nodes}/{}", key.trim_start_matches('/')) };
            match value {
                Value::Object(_) if key == "ros__parameters" && !nodes.is_empty() => {
                    let parameters: BTreeMap<_, _> = flatten("", value).into_iter().collect();
                    if let Some((name, _)) = parameters.iter().find(|(_, value)| value.is_null()) {
                        bail!("{name:?} has no value; check the indentation of the line after it");
                    }
                    sections.push(Self { nodes: nodes.to_owned(), parameters });
                }
                Value::Object(below) => sections.extend(Self::collect_below(&path, below)?),
                _ if key == "ros__parameters" => bail!("{path:?} holds no parameters; indent them below it"),
                _ => bail!("{path:?} is not below a node's ros__parameters; check the indentation and the spelling"),
            }
        }
        Ok(sections)
    }
}

/// If the file has an unusual space that YAML treats as a letter, adds the line of the first one to the error. Editors
/// do not show such spaces, so the error alone would make no sense.
fn with_likely_cause(error: anyhow::Error, path: &Path) -> anyhow::Error {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        if let Some(space) = describe_odd_space(line) {
            return error.context(format!("line {number} has {space}"));
        }
    }
    error
}

/// Turns nested groups into a list of values with dotted names.
fn flatten(name: &str, value: Value) -> Vec<(String, Value)> {
    let Value::Object(group) = value else { return vec![(name.trim_start_matches('.').to_owned(), value)] };
    group.into_iter().flat_map(|(key, value)| flatten(&format!("{name}.{key}"), value)).collect()
}

/// Merges the sections that match the node. Later sections override earlier ones.
///
/// Fails if an access rule is set only in a section whose name looks like a misspelling of the node's, because the node
/// would then run without that rule.
pub fn parameters_for(sections: Vec<Section>, node: &str) -> anyhow::Result<BTreeMap<String, Value>> {
    for section in &sections {
        if let Some(space) = describe_odd_space(&section.nodes) {
            bail!("bad parameters: the name of the section {:?} has {space}", section.nodes);
        }
    }
    let (own, others): (Vec<_>, Vec<_>) = sections.into_iter().partition(|section| matches_node(&section.nodes, node));
    let values: BTreeMap<_, _> = own.into_iter().flat_map(|section| section.parameters).collect();
    for section in others.iter().filter(|section| is_misspelt_section(&section.nodes, node)) {
        let is_missed_rule = |name: &&String| name.starts_with("access.") && !has_entries(values.get(*name));
        if let Some(rule) = section.parameters.keys().find(is_missed_rule) {
            bail!(
                "bad parameters: the section {:?} sets {rule}, but does not match this node, {node}; name it /** or {node}",
                section.nodes
            );
        }
    }
    Ok(values)
}

fn has_entries(list: Option<&Value>) -> bool {
    let Some(list) = list else { return false };
    let items = list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice);
    items.iter().any(|item| item.as_str().is_some_and(|text| !text.is_empty()))
}

/// Whether a section's pattern matches a node. As in rclcpp, `*` matches one part of the name and `**` any number of
/// parts. A pattern without a leading slash matches in any namespace.
fn matches_node(pattern: &str, full_name: &str) -> bool {
    let absolute = if pattern.starts_with('/') { pattern.to_owned() } else { format!("/**/{pattern}") };
    GlobBuilder::new(&absolute)
        .literal_separator(true)
        .build()
        .is_ok_and(|glob| glob.compile_matcher().is_match(full_name))
}

#[cfg(test)]
mod tests {
    use super::matches_node;

    #[test]
    fn sections_match_as_in_rclcpp() {
        for pattern in
            ["/**", "**", "/**/lookout", "/*/lookout", "/robot/*", "/robot/lookout", "robot/lookout", "lookout"]
        {
            assert!(matches_node(pattern, "/robot/lookout"), "{pattern}");
        }
        for pattern in ["/*", "/lookout", "/other/**", "/**/amcl", "out"] {
            assert!(!matches_node(pattern, "/robot/lookout"), "{pattern}");
        }
    }
}
