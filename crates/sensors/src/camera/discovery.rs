//! From image topics to cameras: which topics are one camera, and which depth belongs to it.
//!
//! [`cameras`] takes an [`ImageTopicInfo`] for each topic, and the user's [`CameraSelection`]. It returns the
//! [`CameraTopics`] of each camera, with its [`CameraRole`] and its [`DepthSource`]. It keeps no state.

use std::collections::{BTreeMap, HashMap};

use lookout_frame::Channel;

use crate::conventions::{ImageTopic, device_of, is_confidence_map, is_on_device, names_alignment, repeats_view};
use crate::{MessageKind, Publishers, Qos, Subscription, Topic, absolute_topic};

/// An image topic that has a publisher.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ImageTopicInfo {
    pub topic: String,
    pub kind: MessageKind,
    pub publishers: Publishers,
    /// Whether its namespace or TF shows that it belongs to another robot. If so, it is used only if the user names it.
    pub is_other_robots: bool,
}

impl ImageTopicInfo {
    /// Returns `None` unless the topic carries images or video, and has a publisher.
    pub fn of(topic: &Topic) -> Option<Self> {
        let kind = MessageKind::of(&topic.kind).filter(|kind| kind.is_camera())?;
        Some(Self { topic: topic.name.clone(), kind, publishers: topic.publishers.clone()?, is_other_robots: false })
    }

    /// A subscription that matches the publishers.
    /// It is never latched, because an old frame that a publisher has kept would look new when it arrives.
    pub fn subscription(&self) -> Subscription {
        Subscription { topic: self.topic.clone(), kind: self.kind, qos: Qos { latched: false, ..self.publishers.qos } }
    }
}

/// Which cameras the user wants.
#[derive(Debug, Clone, Default)]
pub struct CameraSelection {
    /// The node's namespace.
    pub namespace: String,
    /// The absolute topics of the cameras to use. If there are none, the cameras under the namespace are discovered.
    pub topics: Vec<String>,
    /// Colour topics, each with the depth topic that the user says is aligned to it.
    pub depth_topics: Vec<(String, String)>,
    /// Whether to leave depth topics alone, unless `topics` names them.
    pub ignores_depth: bool,
    /// Whether stamps are in simulated time.
    pub uses_sim_time: bool,
    /// Whether the frames come from a bag.
    pub is_recorded: bool,
}

/// The depth that goes with a camera.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DepthSource {
    /// The depth topic.
    pub topic: String,
    /// What is known of its alignment with the colour picture.
    pub alignment: Alignment,
}

/// What reason we have to believe that depth is aligned with a colour picture, pixel for pixel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Alignment {
    /// None so far. Only the frames' headers can show that it is aligned.
    Unstated,
    /// The depth topic's name says so, as `aligned_depth_to_color` does.
    Named,
    /// The user says so in `tools.depth_topics`, or the picture is itself the depth frame.
    Vouched,
}

/// One camera, as the topics that carry its pictures.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct CameraTopics {
    /// The camera's stable name: the folder that its topics share, or the topic itself if the user has named it.
    pub key: String,
    /// The best first. There is at least one.
    pub topics: Vec<String>,
    pub role: CameraRole,
    pub depth: Option<DepthSource>,
}

/// Why a camera is in the list, which decides whether it can be a view.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CameraRole {
    /// The user has named it in `cameras`.
    Configured,
    /// It was discovered under the node's namespace.
    Found,
    /// It repeats the view of another camera, so it is shown only on request.
    Repeat,
    /// It is the depth of another camera.
    Depth,
}

impl CameraTopics {
    /// Whether an absolute name is the camera's key or one of its topics.
    pub fn answers_to(&self, absolute: &str) -> bool {
        self.key == absolute || self.topics.iter().any(|topic| topic == absolute)
    }
}

/// The `frame_id` of each camera from which we have had a frame or a `camera_info`, by the camera's folder.
pub(super) type FrameIds = HashMap<String, String>;

/// The cameras to use: those that the user has named, or else those under the namespace. The depth camera of each is
/// in the list too.
pub(super) fn cameras(
    selection: &CameraSelection,
    advertised: &[ImageTopicInfo],
    frame_ids: &FrameIds,
) -> Vec<CameraTopics> {
    let (mut depths, colours): (Vec<_>, Vec<_>) = group_by_camera(advertised).into_iter().partition(is_depth);
    if selection.ignores_depth {
        depths.clear();
    }
    let mut cameras: Vec<CameraTopics> = if selection.topics.is_empty() {
        own_cameras(&selection.namespace, advertised, &colours, &depths)
    } else {
        selection.topics.iter().map(|topic| single_topic(topic, CameraRole::Configured)).collect()
    };

    for index in 0..cameras.len() {
        let Some((depth, alignment)) = depth_of(&cameras[index], selection, &colours, &depths, frame_ids) else {
            continue;
        };
        let topic = depth.topics[0].clone();
        let depth = CameraTopics { role: CameraRole::Depth, ..depth };
        match cameras.iter_mut().find(|camera| camera.answers_to(&topic)) {
            // It was listed as a camera of its own, but turns out to be this camera's depth.
            Some(known) if known.role == CameraRole::Found => *known = depth,
            Some(_) => {}
            None => cameras.push(depth),
        }
        cameras[index].depth = Some(DepthSource { topic, alignment });
    }
    cameras
}

/// This robot's cameras, sorted by key. A depth camera is included only if its device has no colour camera.
fn own_cameras(
    namespace: &str,
    advertised: &[ImageTopicInfo],
    colours: &[CameraTopics],
    depths: &[CameraTopics],
) -> Vec<CameraTopics> {
    let has_no_colour =
        |depth: &&CameraTopics| !colours.iter().any(|colour| is_on_device(&colour.topics[0], &depth.key));
    let mut found: Vec<_> = colours.iter().chain(depths.iter().filter(has_no_colour)).cloned().collect();
    let namespace = absolute_topic("", namespace);
    let is_own = |camera: &CameraTopics| {
        let is_other_robots = advertised.iter().any(|info| info.is_other_robots && info.topic == camera.topics[0]);
        camera.topics[0].starts_with(&namespace) && !is_other_robots
    };
    found.retain(|camera| is_own(camera) && !is_confidence_map(&camera.key));
    found.sort_by(|a, b| a.key.cmp(&b.key));
    for camera in &mut found {
        if colours.iter().any(|other| repeats_view(&camera.key, &other.key)) {
            camera.role = CameraRole::Repeat;
        }
    }
    found
}

/// A camera for a topic that the user has named. It has no other topic to fall back on.
fn single_topic(topic: &str, role: CameraRole) -> CameraTopics {
    CameraTopics { key: topic.to_owned(), topics: vec![topic.to_owned()], role, depth: None }
}

fn group_by_camera(advertised: &[ImageTopicInfo]) -> Vec<CameraTopics> {
    let mut groups = BTreeMap::<&str, Vec<String>>::new();
    for ImageTopicInfo { topic, .. } in advertised {
        groups.entry(ImageTopic::parse(topic).camera).or_default().push(topic.clone());
    }
    let camera = |(key, mut topics): (&str, Vec<String>)| {
        // If no transport looks usable, all are kept. The name may be misleading, and if it is not, the user gets an
        // error that says what is wrong with the frames.
        if topics.iter().any(|topic| ImageTopic::parse(topic).has_usable_transport()) {
            topics.retain(|topic| ImageTopic::parse(topic).has_usable_transport());
        }
        topics.sort_by_key(|topic| ImageTopic::parse(topic).rank);
        CameraTopics { key: key.to_owned(), topics, role: CameraRole::Found, depth: None }
    };
    groups.into_iter().map(camera).collect()
}

/// The depth camera that goes with `camera`. Unless the user has named one, it must be on the same device or have the
/// same `frame_id`.
fn depth_of(
    camera: &CameraTopics,
    selection: &CameraSelection,
    colours: &[CameraTopics],
    depths: &[CameraTopics],
    frame_ids: &FrameIds,
) -> Option<(CameraTopics, Alignment)> {
    if selection.ignores_depth || camera.role == CameraRole::Repeat {
        return None;
    }
    let colour = ImageTopic::parse(&camera.topics[0]);
    let configured = selection.depth_topics.iter().find(|(topic, _)| ImageTopic::parse(topic).camera == colour.camera);
    if let Some((_, depth)) = configured {
        return Some((single_topic(depth, CameraRole::Depth), Alignment::Vouched));
    }
    if is_depth(camera) {
        return None;
    }

    let is_on_its_device = |depth: &CameraTopics| is_on_device(&camera.topics[0], &depth.key);
    let is_named_aligned = |depth: &CameraTopics| is_on_its_device(depth) && names_alignment(&depth.key, colour.camera);
    // Some drivers give all their cameras the same `frame_id`. So a shared `frame_id` counts only if no other colour
    // camera has it too, and the depth is not on another colour camera's device instead of this one's.
    let others =
        || colours.iter().filter(|other| other.key != colour.camera && !repeats_view(&other.key, colour.camera));
    let is_unique = |frame_id: &&String| others().all(|other| frame_ids.get(&other.key) != Some(frame_id));
    let unique_frame_id = frame_ids.get(colour.camera).filter(is_unique);
    let shares_frame_id = |depth: &CameraTopics| {
        let is_taken = !is_on_its_device(depth) && others().any(|other| is_on_device(&other.topics[0], &depth.key));
        unique_frame_id.is_some() && frame_ids.get(&depth.key) == unique_frame_id && !is_taken
    };

    // We prefer depth that seems aligned, then depth on the camera's device, then the most specific device folder, and
    // last a name that says that it is aligned.
    let rank = |depth: &&CameraTopics| {
        let seems_aligned = is_named_aligned(depth) || shares_frame_id(depth);
        (seems_aligned, is_on_its_device(depth), device_of(&depth.key).len(), is_named_aligned(depth))
    };
    let candidates = depths.iter().filter(|depth| is_on_its_device(depth) || shares_frame_id(depth));
    let mut best = candidates.max_by_key(rank)?.clone();
    // Depth lines up with the picture only if both are rectified or neither is, so such topics go first.
    best.topics.sort_by_key(|topic| ImageTopic::parse(topic).is_rectified() != colour.is_rectified());
    let alignment = if is_named_aligned(&best) { Alignment::Named } else { Alignment::Unstated };
    Some((best, alignment))
}

fn is_depth(camera: &CameraTopics) -> bool {
    ImageTopic::parse(&camera.topics[0]).channel() == Channel::Depth
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(selection: &CameraSelection, topics: &[&str]) -> Vec<CameraTopics> {
        let publishers = Publishers { nodes: Vec::new(), qos: Qos { reliable: true, latched: false } };
        let advertise = |topic: &&str| ImageTopicInfo {
            topic: topic.to_string(),
            kind: MessageKind::Image,
            publishers: publishers.clone(),
            is_other_robots: false,
        };
        cameras(selection, &topics.iter().map(advertise).collect::<Vec<_>>(), &FrameIds::new())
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
            ("/oak/rgb/image_rect", "/oak/stereo/image_raw", &["/oak/rgb/image_raw"]),
            ("/depth_camera/image_raw", "/depth_camera/depth/image_raw", &[]),
            ("/rgbd_camera/image", "/rgbd_camera/depth_image", &[]),
        ] {
            let cameras = found(&CameraSelection::default(), &[others, &[depth, colour]].concat());
            let best: Vec<_> = cameras.iter().map(|camera| (camera.topics[0].as_str(), camera.role)).collect();
            assert_eq!(best, [(colour, CameraRole::Found), (depth, CameraRole::Depth)]);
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
            let cameras = found(&CameraSelection::default(), &[&colour[0], &colour[1], &depth[0], &depth[1]]);
            assert!(cameras.iter().filter_map(|camera| Some(&camera.depth.as_ref()?.topic)).eq(&depth), "{cameras:?}");
        }
    }

    #[test]
    fn only_transports_that_can_work_are_kept() {
        let transports = ["", "/compressed", "/compressedDepth", "/theora"];
        let topics =
            ["/cam/color/image_raw", "/cam/depth/image_raw"].map(|base| transports.map(|end| format!("{base}{end}")));
        let cameras =
            found(&CameraSelection::default(), &topics.iter().flatten().map(String::as_str).collect::<Vec<_>>());
        assert_eq!(cameras[0].topics, ["/cam/color/image_raw", "/cam/color/image_raw/compressed"]);
        assert_eq!(cameras[1].topics, ["/cam/depth/image_raw", "/cam/depth/image_raw/compressedDepth"]);
    }

    #[test]
    fn a_namespace_is_not_a_prefix_of_its_neighbour() {
        let selection = CameraSelection { namespace: "/robot1".into(), ..CameraSelection::default() };
        let cameras = found(&selection, &["/robot1/cam/image_raw", "/robot10/cam/image_raw", "/cam/image_raw"]);
        assert_eq!(cameras.iter().map(|camera| &camera.key).collect::<Vec<_>>(), ["/robot1/cam"]);
    }

    #[test]
    fn the_user_can_name_the_depth_topic() {
        let selection = CameraSelection {
            depth_topics: vec![("/a/image".into(), "/z/image_rect".into())],
            ..CameraSelection::default()
        };
        let cameras = found(&selection, &["/a/image", "/a/depth/image", "/z/image_raw", "/z/image_rect"]);
        assert_eq!(
            cameras[0].depth,
            Some(DepthSource { topic: "/z/image_rect".into(), alignment: Alignment::Vouched })
        );
        assert_eq!(
            cameras.iter().map(|camera| camera.role).collect::<Vec<_>>(),
            [CameraRole::Found, CameraRole::Depth]
        );
        assert_eq!(cameras[1].topics, ["/z/image_rect"]);
    }
}
