//! From image topics to cameras: which topics are one camera, and which depth belongs to it.

use std::collections::BTreeMap;

use crate::frame::{Channel, ImageTopic, absolute_topic};

/// An image topic that has a publisher.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Advertised {
    /// Its absolute name.
    pub topic: String,
    /// `CompressedImage` rather than `Image`.
    pub compressed: bool,
    /// Whether all its publishers are reliable.
    pub reliable: bool,
}

/// Which cameras the user wants.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// The node's namespace.
    pub namespace: String,
    /// Absolute topics; none finds those under the namespace.
    pub topics: Vec<String>,
    /// Colour topics, each with the depth topic that the user says is aligned to it.
    pub depth_topics: Vec<(String, String)>,
}

/// The depth that goes with a camera.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DepthSource {
    /// The depth topic.
    pub topic: String,
    /// What is known of its alignment with the colour picture.
    pub alignment: Alignment,
}

/// Who says that depth is aligned with a picture.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Alignment {
    /// No one: the frames' headers must show it.
    Unstated,
    /// The topic's name.
    Named,
    /// The user.
    Vouched,
}

/// The topics that carry one camera's pictures, the best first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Camera {
    pub key: String,
    pub topics: Vec<String>,
    pub role: Role,
    pub depth: Option<DepthSource>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Configured,
    Found,
    /// The depth of another camera.
    Depth,
}

impl Camera {
    pub fn answers_to(&self, absolute: &str) -> bool {
        self.key == absolute || self.topics.iter().any(|topic| topic == absolute)
    }
}

pub fn cameras(selection: &Selection, advertised: &[Advertised]) -> Vec<Camera> {
    let groups = group(advertised);
    let mut cameras: Vec<Camera> = if selection.topics.is_empty() {
        let inside = absolute_topic("", &selection.namespace);
        let has_colour = |depth: &Camera| groups.iter().any(|other| !is_depth(other) && same_device(other, depth));
        let is_own = |camera: &&Camera| camera.topics[0].starts_with(&inside);
        // A confidence map rates a depth image, and shows no scene.
        let is_extra = |camera: &Camera| camera.key.contains("confidence") || (is_depth(camera) && has_colour(camera));
        groups.iter().filter(is_own).filter(|camera| !is_extra(camera)).cloned().collect()
    } else {
        selection.topics.iter().map(|topic| single(topic, Role::Configured)).collect()
    };

    for index in 0..cameras.len() {
        let Some((depth, alignment)) = depth_of(&cameras[index], selection, &groups) else { continue };
        let topic = depth.topics[0].clone();
        match cameras.iter_mut().find(|camera| camera.answers_to(&topic)) {
            Some(known) if known.role == Role::Found => *known = Camera { role: Role::Depth, ..depth },
            Some(_) => {}
            None => cameras.push(Camera { role: Role::Depth, ..depth }),
        }
        cameras[index].depth = Some(DepthSource { topic, alignment });
    }
    cameras
}

fn single(topic: &str, role: Role) -> Camera {
    Camera { key: topic.to_owned(), topics: vec![topic.to_owned()], role, depth: None }
}

fn group(advertised: &[Advertised]) -> Vec<Camera> {
    let mut groups = BTreeMap::<&str, Vec<String>>::new();
    for Advertised { topic, .. } in advertised {
        groups.entry(ImageTopic::parse(topic).camera).or_default().push(topic.clone());
    }
    let camera = |(key, mut topics): (&str, Vec<String>)| {
        // The `compressed` transport makes 8-bit JPEG of depth, so it comes last there.
        topics.sort_by_key(|topic| {
            let parsed = ImageTopic::parse(topic);
            (parsed.channel() == Channel::Depth && topic.ends_with("/compressed"), parsed.rank)
        });
        Camera { key: key.to_owned(), topics, role: Role::Found, depth: None }
    };
    groups.into_iter().map(camera).collect()
}

fn depth_of(camera: &Camera, selection: &Selection, groups: &[Camera]) -> Option<(Camera, Alignment)> {
    let key = ImageTopic::parse(&camera.topics[0]).camera;
    if let Some((_, depth)) = selection.depth_topics.iter().find(|(colour, _)| ImageTopic::parse(colour).camera == key)
    {
        return Some((single(depth, Role::Depth), Alignment::Vouched));
    }
    if is_depth(camera) {
        return None;
    }
    let candidates = groups.iter().filter(|other| is_depth(other) && same_device(camera, other));
    let is_named = |depth: &Camera| names_alignment(&depth.key, key);
    let mut best = candidates.max_by_key(|depth| (device_of(depth).len(), is_named(depth)))?.clone();
    let is_rectified = |topic: &str| ImageTopic::parse(topic).is_rectified();
    best.topics
        .sort_by_key(|topic| (topic.ends_with("/compressed"), is_rectified(topic) != is_rectified(&camera.topics[0])));
    let alignment = if is_named(&best) { Alignment::Named } else { Alignment::Unstated };
    Some((best, alignment))
}

fn is_depth(camera: &Camera) -> bool {
    ImageTopic::parse(&camera.topics[0]).channel() == Channel::Depth
}

/// A driver's word for alignment speaks of its colour stream, not of the others on the device.
fn names_alignment(depth: &str, camera: &str) -> bool {
    let is_main_stream = !camera.ends_with("/left") && !camera.ends_with("/preview");
    is_main_stream && ["depth_to_color", "depth_to_rgb", "depth_registered"].iter().any(|word| depth.contains(word))
}

/// The folder of the device: `/cam` for `/cam/aligned_depth_to_color/image_raw`.
fn device_of(depth: &Camera) -> &str {
    let mut folder = depth.key.as_str();
    while let Some((parent, word)) = folder.rsplit_once('/')
        && (matches!(word, "depth" | "depth_image" | "depth_registered" | "stereo") || word.contains("depth_to_"))
    {
        folder = parent;
    }
    folder
}

/// Whether a camera lies in the depth's device folder, under nothing but the names of streams.
fn same_device(camera: &Camera, depth: &Camera) -> bool {
    let below = ImageTopic::parse(&camera.topics[0]).camera.strip_prefix(device_of(depth));
    let is_stream = |word: &str| matches!(word, "color" | "colour" | "rgb" | "left" | "preview");
    below.is_some_and(|below| {
        below.is_empty() || below.strip_prefix('/').is_some_and(|words| words.split('/').all(is_stream))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(selection: &Selection, topics: &[&str]) -> Vec<Camera> {
        let advertise = |topic: &&str| Advertised { topic: topic.to_string(), compressed: false, reliable: true };
        cameras(selection, &topics.iter().map(advertise).collect::<Vec<_>>())
    }

    #[test]
    fn each_vendor_gives_one_view_with_its_depth() {
        for (colour, depth, others) in [
            (
                "/cam/cam/color/image_raw",
                "/cam/cam/aligned_depth_to_color/image_raw",
                &["/cam/cam/depth/image_rect_raw", "/cam/cam/color/image_raw/compressed"][..],
            ),
            (
                "/zed/n/rgb/image_rect_color",
                "/zed/n/depth/depth_registered",
                &[
                    "/zed/n/rgb_raw/image_raw_color",
                    "/zed/n/left/image_rect_color",
                    "/zed/n/rgb_raw_gray/image_raw_gray",
                    "/zed/n/stereo/image_rect_color",
                    "/zed/n/confidence/confidence_map",
                ],
            ),
            ("/zed/n/rgb/color/rect/image", "/zed/n/depth/depth_registered", &["/zed/n/rgb/gray/raw/image"]),
            ("/ni/rgb/image_rect_color", "/ni/depth_registered/image_rect", &["/ni/depth_registered/image_raw"]),
            ("/oak/rgb/image_raw", "/oak/stereo/image_raw", &["/oak/stereo/image_raw/compressedDepth"]),
            ("/depth_camera/image_raw", "/depth_camera/depth/image_raw", &[]),
            ("/rgbd_camera/image", "/rgbd_camera/depth_image", &[]),
        ] {
            let cameras = found(&Selection::default(), &[others, &[depth, colour]].concat());
            let best: Vec<_> = cameras.iter().map(|camera| (camera.topics[0].as_str(), camera.role)).collect();
            assert_eq!(best, [(colour, Role::Found), (depth, Role::Depth)]);
            assert_eq!(cameras[0].depth.as_ref().unwrap().topic, depth);
        }
    }

    #[test]
    fn depth_stays_with_its_own_device() {
        for devices in
            [["/front_depth", "/rear_depth"], ["/depth1", "/depth2"], ["/cam", "/cam/left"], ["/cam", "/cam2"]]
        {
            let colour = devices.map(|device| format!("{device}/color/image_raw"));
            let depth = devices.map(|device| format!("{device}/aligned_depth_to_color/image_raw"));
            let cameras = found(&Selection::default(), &[&colour[0], &colour[1], &depth[0], &depth[1]]);
            assert!(cameras.iter().filter_map(|camera| Some(&camera.depth.as_ref()?.topic)).eq(&depth), "{cameras:?}");
        }
    }

    #[test]
    fn a_namespace_is_not_a_prefix_of_its_neighbour() {
        let selection = Selection { namespace: "/robot1".into(), ..Selection::default() };
        let cameras = found(&selection, &["/robot1/cam/image_raw", "/robot10/cam/image_raw", "/cam/image_raw"]);
        assert_eq!(cameras.iter().map(|camera| &camera.key).collect::<Vec<_>>(), ["/robot1/cam"]);
    }

    #[test]
    fn the_user_can_name_the_depth_topic() {
        let selection =
            Selection { depth_topics: vec![("/a/image".into(), "/z/image_rect".into())], ..Selection::default() };
        let cameras = found(&selection, &["/a/image", "/a/depth/image", "/z/image_raw", "/z/image_rect"]);
        assert_eq!(
            cameras[0].depth,
            Some(DepthSource { topic: "/z/image_rect".into(), alignment: Alignment::Vouched })
        );
        assert_eq!(cameras.iter().map(|camera| camera.role).collect::<Vec<_>>(), [Role::Found, Role::Depth]);
        assert_eq!(cameras[1].topics, ["/z/image_rect"]);
    }
}
