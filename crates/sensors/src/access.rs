//! Which topics lookout may read.
//!
//! An [`AccessPolicy`] is compiled from the glob patterns in `access.readable` and `access.forbidden`. A topic may be
//! read if it matches a readable pattern and no forbidden one. A forbidden pattern is interpreted broadly: naming one
//! topic of a camera also forbids that camera's other image topics.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::absolute_topic;
use super::conventions::ImageTopic;

/// The compiled patterns of `access.readable` and `access.forbidden`. A `*` also matches slashes. The default policy
/// allows nothing.
#[derive(Debug, Clone, Default)]
pub struct AccessPolicy {
    readable: GlobSet,
    forbidden: Vec<ForbiddenPattern>,
}

#[derive(Debug, Clone)]
struct ForbiddenPattern {
    /// The pattern as the user wrote it.
    text: String,
    /// The topics that the pattern names, and all topics below them.
    topics: GlobSet,
    /// The cameras that those topics belong to: `/cabin` for `/cabin/image_raw/compressed`.
    cameras: GlobSet,
}

impl AccessPolicy {
    /// Compiles the patterns. A pattern that starts with neither `/` nor `*` is relative to `namespace`. `remap`
    /// applies the node's remapping rules, because a pattern may name a topic that has been remapped.
    pub fn new(
        readable: &[String],
        forbidden: &[String],
        namespace: &str,
        remap: &dyn Fn(&str) -> String,
    ) -> Result<Self, globset::Error> {
        let spellings = |pattern: &str| [resolve(pattern, namespace), remap(&absolute_topic(pattern, namespace))];
        let forbid = |pattern: &String| {
            // Forbidding errs on the safe side: a missing first slash or a wrong case still forbids.
            let names: Vec<_> = spellings(pattern).into_iter().chain([resolve(pattern, "/")]).collect();
            let parsed = || names.iter().map(|name| ImageTopic::parse(name));
            let topics = parsed().flat_map(|name| [name.base.to_owned(), format!("{}/*", name.base)]);
            let cameras = parsed().map(|name| name.camera);
            Ok(ForbiddenPattern {
                text: pattern.clone(),
                topics: compile(topics, true)?,
                cameras: compile(cameras, true)?,
            })
        };
        Ok(Self {
            readable: compile(readable.iter().flat_map(|pattern| spellings(pattern)), false)?,
            forbidden: forbidden.iter().map(forbid).collect::<Result<_, _>>()?,
        })
    }

    /// Rejects a pattern that cannot match any topic, because it would silently protect nothing.
    pub fn check_pattern(pattern: &str) -> Result<(), String> {
        compile([pattern], false).map_err(|error| error.to_string())?;
        // The closing brackets that are still expected, the innermost last.
        let mut closers = Vec::new();
        for character in pattern.chars() {
            let inside = closers.last().copied();
            match character {
                '[' => closers.push(']'),
                '{' => closers.push('}'),
                _ if inside == Some(character) => _ = closers.pop(),
                'a'..='z' | 'A'..='Z' | '0'..='9' | '_' | '*' | '?' => {}
                '-' | '!' | '^' if inside == Some(']') => {}
                ',' if inside == Some('}') => {}
                '/' if inside != Some(']') => {}
                ',' | ';' | ' ' | '/' => {
                    return Err(format!("{pattern:?} is one pattern that holds a list; write [\"/a/*\", \"/b/*\"]"));
                }
                '"' | '\'' | '“' | '”' | '‘' | '’' => {
                    return Err(format!(
                        "{pattern:?} has the quotation mark {character} in it; use plain quotes, once"
                    ));
                }
                _ => return Err(format!("{pattern:?} has {character:?} in it, which no topic's name has")),
            }
        }
        if pattern.contains("//") || pattern.trim_end_matches('/').is_empty() {
            return Err(format!("{pattern:?} has a slash with no name after it"));
        }
        Ok(())
    }

    /// Whether a topic, by its absolute name, may be read.
    pub fn allows(&self, topic: &str) -> bool {
        let is_readable = self.readable.is_match(topic) || self.readable.is_match(ImageTopic::parse(topic).base);
        is_readable && !self.forbids(topic)
    }

    pub(super) fn forbids(&self, topic: &str) -> bool {
        self.forbidden.iter().any(|pattern| pattern.forbids(topic))
    }

    /// The forbidden patterns that match none of these topics.
    pub(crate) fn unused_patterns(&self, topics: &[String]) -> Vec<String> {
        let unused = self.forbidden.iter().filter(|pattern| !topics.iter().any(|topic| pattern.forbids(topic)));
        unused.map(|pattern| pattern.text.clone()).collect()
    }
}

impl ForbiddenPattern {
    fn forbids(&self, topic: &str) -> bool {
        let image = ImageTopic::parse(topic);
        let is_image_name = image.camera != topic;
        self.topics.is_match(topic)
            || self.topics.is_match(image.base)
            || (is_image_name && self.cameras.is_match(image.camera))
    }
}

/// Makes a pattern absolute, unless it starts with a wildcard or with a list of absolute names.
fn resolve(pattern: &str, namespace: &str) -> String {
    if pattern.starts_with('*') || pattern.starts_with("{/") {
        return pattern.trim_end_matches('/').to_owned();
    }
    absolute_topic(pattern, namespace)
}

fn compile(patterns: impl IntoIterator<Item = impl AsRef<str>>, ignore_case: bool) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(GlobBuilder::new(pattern.as_ref()).case_insensitive(ignore_case).build()?);
    }
    set.build()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(readable: &str, forbidden: &str) -> AccessPolicy {
        AccessPolicy::check_pattern(forbidden).unwrap();
        AccessPolicy::new(&[readable.into()], &[forbidden.into()], "/robot", &str::to_owned).unwrap()
    }

    #[test]
    fn forbidding_one_form_of_a_camera_forbids_them_all() {
        for pattern in ["/cabin/image_raw", "/cabin/image_raw/compressed", "cabin/image_raw", "/cabin/*", "*cabin*"] {
            let policy = policy("*", pattern);
            for topic in ["/cabin/image_raw", "/cabin/image_raw/compressed", "/cabin/image_rect_color"] {
                assert!(!policy.allows(topic), "{pattern} lets {topic} through");
            }
            assert!(policy.allows("/front/image_raw"), "{pattern}");
        }
    }

    #[test]
    fn unusual_names_have_siblings_too() {
        assert!(!policy("*", "/cabin/compressed").allows("/cabin"));
        for topic in
            ["/zed/n/rgb_raw_gray/image_raw_gray", "/zed/n/left/gray/rect/image", "/zed/n/stereo/image_rect_color"]
        {
            assert!(!policy("*", "/zed/n/rgb/image_rect_color").allows(topic), "{topic}");
        }
    }

    #[test]
    fn a_pattern_forbids_what_it_plainly_means() {
        for pattern in ["/cabin", "/cabin/", "/Cabin/*", "{/cabin,/bunk}/*", "/{bunk,cabin}/*", "/cab[h-j]n/*"] {
            assert!(!policy("*", pattern).allows("/cabin/color/image_raw"), "{pattern}");
            assert!(policy("*", pattern).allows("/cabinet/color/image_raw"), "{pattern}");
        }
    }

    #[test]
    fn a_pattern_that_can_match_nothing_is_refused() {
        for (pattern, cause) in [
            ("“/front/*”", "quotation mark"),
            ("'/front/*'", "quotation mark"),
            ("/rear/*, /front/*", "holds a list"),
            ("/rear/* /front/*", "holds a list"),
            ("[/front/*]", "holds a list"),
            ("/front/.*", "no topic's name has"),
            ("/front-cam/*", "no topic's name has"),
            ("~/front/*", "no topic's name has"),
            ("/front/*\u{200b}", "no topic's name has"),
            ("\\front\\*", "no topic's name has"),
            ("//front/*", "no name after it"),
            ("/cabin/[a", "glob"),
        ] {
            assert!(AccessPolicy::check_pattern(pattern).unwrap_err().contains(cause), "{pattern}");
        }
    }

    #[test]
    fn forbidden_wins_over_readable() {
        let policy = policy("sensors/*", "sensors/gps");
        assert!(policy.allows("/robot/sensors/imu/data"));
        assert!(!policy.allows("/robot/sensors/gps"));
        assert!(!policy.allows("/robot/battery"));
    }
}
