//! The node's parameters, from its command line and its files.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use globset::GlobBuilder;
use serde_json::Value;

use super::rcl::{Arguments, Section};
use crate::config::spelling::is_misspelt_section;

/// Refuses arguments that were meant for ROS but would be ignored, as a file of access rules could be.
pub fn check(arguments: &Arguments) -> anyhow::Result<()> {
    let unknown = arguments.unknown();
    ensure!(unknown.is_empty(), "bad ROS arguments: {unknown:?} mean nothing to ROS; a parameter is -p NAME:=VALUE");
    let is_for_ros =
        |word: &&String| word.contains(":=") || ["-p", "--param", "--params-file"].contains(&word.as_str());
    if let Some(word) = arguments.not_for_ros().iter().skip(1).find(is_for_ros) {
        bail!("bad ROS arguments: {word:?} must come after --ros-args");
    }
    Ok(())
}

/// The parameters of every section that matches the node, later sections over earlier ones.
pub fn parameters(sections: Vec<Section>, node: &str) -> anyhow::Result<BTreeMap<String, Value>> {
    let (own, others): (Vec<_>, Vec<_>) = sections.into_iter().partition(|section| names_node(&section.nodes, node));
    let values: BTreeMap<_, _> = own.into_iter().flat_map(|section| section.parameters).collect();
    for section in others.iter().filter(|section| is_misspelt_section(&section.nodes, node)) {
        let is_missed_rule = |name: &&String| name.starts_with("access.") && !is_set(values.get(*name));
        if let Some(rule) = section.parameters.keys().find(is_missed_rule) {
            bail!(
                "bad parameters: the section {:?} sets {rule}, but does not match this node, {node}; name it /** or {node}",
                section.nodes
            );
        }
    }
    Ok(values)
}

fn is_set(list: Option<&Value>) -> bool {
    let items = list.map_or(&[][..], |list| list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice));
    items.iter().any(|item| item.as_str().is_some_and(|text| !text.is_empty()))
}

/// As in rclcpp, `*` is one word and `**` any number. A bare name also matches in any namespace.
fn names_node(pattern: &str, full_name: &str) -> bool {
    let absolute = if pattern.starts_with('/') { pattern.to_owned() } else { format!("/**/{pattern}") };
    GlobBuilder::new(&absolute)
        .literal_separator(true)
        .build()
        .is_ok_and(|glob| glob.compile_matcher().is_match(full_name))
}

#[cfg(test)]
mod tests {
    use super::names_node;

    #[test]
    fn sections_match_as_in_rclcpp() {
        for pattern in
            ["/**", "**", "/**/lookout", "/*/lookout", "/robot/*", "/robot/lookout", "robot/lookout", "lookout"]
        {
            assert!(names_node(pattern, "/robot/lookout"), "{pattern}");
        }
        for pattern in ["/*", "/lookout", "/other/**", "/**/amcl", "out"] {
            assert!(!names_node(pattern, "/robot/lookout"), "{pattern}");
        }
    }
}
