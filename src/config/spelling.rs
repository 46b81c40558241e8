//! Finds parameters that were meant for lookout but are misspelt.
//!
//! A file may be shared with other nodes, so an unknown name is not wrong in itself. But a
//! misspelt `access.forbidden` would protect nothing, so names that are close to ours are refused.

use strsim::damerau_levenshtein as distance;

/// The known name that an unknown one was probably meant to be.
pub fn intended_name<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let plain = normalise(name);
    let candidates = known.filter(|known| is_in_group(name, known) || resembles(&plain, known));
    candidates.min_by_key(|known| distance(&plain, &normalise(known)))
}

/// The known name that has become part of its group's value. Without a plain space after the
/// colon, YAML reads `system:text` below `prompt:` as the text of `prompt`.
pub fn swallowed_name<'a>(group: &str, value: &str, mut known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let (word, _) = value.split_once([':', '=', '\u{ff1a}'])?;
    let name = format!("{group}.{}", word.trim());
    known.find(|known| *known == name)
}

/// The known name of which this is the last word, as when a line has slipped out of its group.
pub fn name_with_group<'a>(name: &str, mut known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    known.find(|known| known.split_once('.').is_some_and(|(_, word)| word == name))
}

/// Names the first character that looks like a space or like nothing, but is a letter to YAML.
/// Such characters come with text that is pasted from a web page or a chat.
pub fn describe_odd_space(text: &str) -> Option<String> {
    let is_invisible = |c: char| matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}');
    let odd = text.chars().find(|&c| (c.is_whitespace() && !c.is_ascii()) || is_invisible(c))?;
    let kind = if matches!(odd, '\u{a0}' | '\u{202f}') { "a no-break space" } else { "an unusual space" };
    Some(format!("{kind} (U+{:04X}), which YAML does not take for a space; type it again", u32::from(odd)))
}

/// Whether a section of a parameter file was probably meant for the node, though it does not match.
pub fn is_misspelt_section(section: &str, node: &str) -> bool {
    let base_name = |name: &str| name.rsplit('/').next().unwrap_or_default().to_lowercase();
    let own = base_name(node);
    let given = base_name(section);
    if given == own {
        // Under another namespace it is another robot's. Without one, the namespace was forgotten.
        return section.rfind('/').is_none_or(|slash| slash == 0) || section.eq_ignore_ascii_case(node);
    }
    // Nodes that differ in a number are siblings, such as lookout1 and lookout2.
    let stem = |name: &str| name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_').to_owned();
    stem(&given) != stem(&own) && (distance(&given, &own) == 1 || given == format!("{own}_node"))
}

/// Without case, and with one kind of separator.
fn normalise(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', '-', '/', ' ', ':'], ".")
}

fn is_in_group(name: &str, known: &str) -> bool {
    name.contains('.') && name.split('.').next() == known.split('.').next()
}

fn resembles(plain: &str, known: &str) -> bool {
    if distance(plain, &normalise(known)) <= 1 {
        return true;
    }
    // An access rule gets a wider margin. It may also have lost its group, gained a level, or lost its name.
    let Some(rule) = known.strip_prefix("access.") else { return false };
    let mut words = plain.rsplit('.');
    let last = words.next().unwrap_or_default();
    let is_under_access = words.next().is_none_or(|group| distance(group, "access") <= 2);
    plain == "access" || (is_under_access && distance(last, rule) <= 2)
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
