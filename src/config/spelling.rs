//! Finds parameters that were meant for lookout but are misspelt.
//!
//! A file may be shared with other nodes, so an unknown name is not wrong in itself. But a
//! misspelt `access.forbidden` would protect nothing, so names that are close to ours are refused.

use strsim::damerau_levenshtein as distance;

/// The known name that an unknown one was probably meant to be.
pub fn intended_name<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let normalised = normalise(name);
    let candidates = known.filter(|known| is_in_group(name, known) || resembles(&normalised, known));
    candidates.min_by_key(|known| distance(&normalised, &normalise(known)))
}

/// Finds the known name that YAML has swallowed into its group's value. Without a plain space after the colon, YAML
/// reads `system:text` below `prompt:` as the value of `prompt`.
pub fn swallowed_name<'a>(group: &str, value: &str, mut known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let (word, _) = value.split_once([':', '=', '\u{ff1a}'])?;
    let name = format!("{group}.{}", word.trim());
    known.find(|known| *known == name)
}

/// Finds the known name that equals `name` once its group is removed, such as `llm.model` for `model`. This happens
/// when a line is not indented below its group.
pub fn name_with_group<'a>(name: &str, mut known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    known.find(|known| known.split_once('.').is_some_and(|(_, word)| word == name))
}

/// Whether a section of a parameter file was probably meant for the node, though it does not match.
pub fn is_misspelt_section(section: &str, node: &str) -> bool {
    let base_name = |name: &str| name.rsplit('/').next().unwrap_or_default().to_lowercase();
    let own = base_name(node);
    let given = base_name(section);
    if given == own {
        // With a different namespace, the section is another robot's. With no namespace, the user probably forgot it.
        // With ours, only the case can be wrong.
        return section.rfind('/').is_none_or(|slash| slash == 0) || section.eq_ignore_ascii_case(node);
    }
    // Nodes that differ in a number are siblings, such as lookout1 and lookout2.
    let stem = |name: &str| name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_').to_owned();
    stem(&given) != stem(&own) && (distance(&given, &own) == 1 || given == format!("{own}_node"))
}

/// Lowercases a name, and turns every kind of separator into a dot.
fn normalise(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', '-', '/', ' ', ':'], ".")
}

fn is_in_group(name: &str, known: &str) -> bool {
    name.contains('.') && name.split('.').next() == known.split('.').next()
}

fn resembles(normalised: &str, known: &str) -> bool {
    if distance(normalised, &normalise(known)) <= 1 {
        return true;
    }
    // A missed access rule is dangerous, so it is matched more loosely: with two typos, without its group
    // (`forbidden`), with an extra level (`lookout.access.forbidden`), or as the group alone (`access`).
    let Some(rule) = known.strip_prefix("access.") else { return false };
    let mut words = normalised.rsplit('.');
    let last = words.next().unwrap_or_default();
    let is_under_access = words.next().is_none_or(|group| distance(group, "access") <= 2);
    normalised == "access" || (is_under_access && distance(last, rule) <= 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KNOWN: [&str; 6] =
        ["access.forbidden", "access.readable", "cameras", "llm.model", "web.port", "use_sim_time"];

    #[test]
    fn a_slip_leads_to_the_name_that_was_meant() {
        for (name, meant) in [
            ("camera", "cameras"),
            ("Cameras", "cameras"),
            ("Access.forbidden", "access.forbidden"),
            ("acess.forbiden", "access.forbidden"),
            ("access_forbidden", "access.forbidden"),
            ("forbidden", "access.forbidden"),
            ("lookout.access.readable", "access.readable"),
            ("access", "access.readable"),
            ("lm.model", "llm.model"),
            ("llm.name", "llm.model"),
            ("web_port", "web.port"),
            ("use_sim_tim", "use_sim_time"),
        ] {
            assert_eq!(intended_name(name, KNOWN.into_iter()), Some(meant), "{name}");
        }
    }

    #[test]
    fn other_nodes_names_lead_nowhere() {
        for name in ["camera_name", "camera.fps", "model", "port", "web", "zones.forbidden", "amcl.alpha1", "image"] {
            assert_eq!(intended_name(name, KNOWN.into_iter()), None, "{name}");
        }
    }

    #[test]
    fn a_section_with_a_slip_is_told_from_another_nodes() {
        for section in ["lookuot", "/**/lokout", "lookout_node", "Lookout", "/lookout"] {
            assert!(is_misspelt_section(section, "/r1/lookout"), "{section}");
        }
        for section in ["/r2/lookout", "lookout2", "amcl", "rear_lookout"] {
            assert!(!is_misspelt_section(section, "/r1/lookout"), "{section}");
        }
    }
}
