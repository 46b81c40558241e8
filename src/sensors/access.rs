//! Which topics lookout may read.

use globset::{Glob, GlobSet, GlobSetBuilder};

use crate::frame::{ImageTopic, absolute_topic};

/// `access.readable` and `access.forbidden`. A `*` also matches slashes. The default allows nothing.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    readable: GlobSet,
    forbidden: GlobSet,
    /// The cameras of which a forbidden pattern names one form or transport.
    forbidden_cameras: GlobSet,
}

impl Policy {
    /// A pattern that starts with neither `/` nor `*` lies under `namespace`. As a leading slash is
    /// easily left out, a forbidden one also counts from the root.
    pub fn new(readable: &[String], forbidden: &[String], namespace: &str) -> Result<Self, globset::Error> {
        let resolve = |pattern: &String, namespace: &str| match pattern.trim() {
            wild if wild.starts_with('*') => wild.to_owned(),
            pattern => absolute_topic(pattern, namespace),
        };
        let forbidden: Vec<_> =
            forbidden.iter().flat_map(|glob| [resolve(glob, namespace), resolve(glob, "/")]).collect();
        Ok(Self {
            readable: compile(readable.iter().map(|pattern| resolve(pattern, namespace)))?,
            forbidden_cameras: compile(forbidden.iter().map(|pattern| ImageTopic::parse(pattern).camera))?,
            forbidden: compile(forbidden.iter().map(|pattern| ImageTopic::parse(pattern).base))?,
        })
    }

    /// Whether a topic, by its absolute name, may be read.
    pub fn allows(&self, topic: &str) -> bool {
        let image = ImageTopic::parse(topic);
        let readable = self.readable.is_match(topic) || self.readable.is_match(image.base);
        let is_image_name = image.camera != topic;
        let forbidden = self.forbidden.is_match(topic)
            || self.forbidden.is_match(image.base)
            || (is_image_name && self.forbidden_cameras.is_match(image.camera));
        readable && !forbidden
    }
}

fn compile(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(Glob::new(pattern.as_ref())?);
    }
    set.build()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(readable: &str, forbidden: &str) -> Policy {
        Policy::new(&[readable.into()], &[forbidden.into()], "/robot").unwrap()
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
    fn forbidden_wins_over_readable() {
        let policy = policy("sensors/*", "sensors/gps");
        assert!(policy.allows("/robot/sensors/imu/data"));
        assert!(!policy.allows("/robot/sensors/gps"));
        assert!(!policy.allows("/robot/battery"));
    }
}
