//! From image topics to cameras: which topics are one camera, and which depth belongs to it.

use std::collections::{BTreeMap, HashMap};

use crate::conventions::{ImageTopic, device_of, is_confidence_map, is_on_device, names_alignment, repeats_view};
use crate::{MessageKind, Publishers, Qos, Subscription, Topic, absolute_topic};
use lookout_frame::Channel;

/// An image topic that has a publisher.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ImageTopicInfo {
    pub topic: String,
    pub kind: MessageKind,
    pub publishers: Publishers,
    /// Whether its namespace or TF shows that it is another robot's. It is then a camera only if the user names it.
    pub is_other_robots: bool,
}

impl ImageTopicInfo {
    pub fn of(topic: &Topic) -> Option<Self> {
        let kind = MessageKind::of(&topic.kind).filter(|kind| kind.is_camera())?;
        Some(Self { topic: topic.name.clone(), kind, publishers: topic.publishers.clone()?, is_other_robots: false })
    }

    /// It is never latched, as a frame that a publisher has kept would arrive looking new.
    pub fn subscription(&self) -> Subscription {
        Subscription { topic: self.topic.clone(), kind: self.kind, qos: Qos { latched: false, ..self.publishers.qos } }
    }
}

/// Which cameras the user wants.
#[derive(Debug, Clone, Default)]
pub struct CameraSelection {
    /// The node's namespace.
    pub namespace: String,
    /// Absolute topics. If there are none, the cameras under the namespace are found.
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
pub struct CameraTopics {
    pub key: String,
    pub topics: Vec<String>,
    pub role: CameraOrigin,
    pub depth: Option<DepthSource>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CameraOrigin {
    Configured,
    Found,
    /// It repeats the view of another camera, so it is shown only on request.
    Repeat,
    /// The depth of another camera.
    Depth,
}

impl CameraTopics {
    pub fn answers_to(&self, absolute: &str) -> bool {
        self.key == absolute || self.topics.iter().any(|topic| topic == absolute)
    }
}

/// The `frame_id` of each camera that has told it, by the camera's folder.
pub type FrameIds = HashMap<String, String>;

pub fn cameras(selection: &CameraSelection, advertised: &[ImageTopicInfo], frames: &FrameIds) -> Vec<CameraTopics> {
    let (mut depths, colours): (Vec<_>, Vec<_>) = group(advertised).into_iter().partition(is_depth);
    if selection.ignores_depth {
        depths.clear();
    }
    let mut cameras: Vec<CameraTopics> = if selection.topics.is_empty() {
        let is_alone =
            |depth: &&CameraTopics| !colours.iter().any(|colour| is_on_device(&colour.topics[0], &depth.key));
        let namespace = absolute_topic("", &selection.namespace);
        let mut found: Vec<_> = colours.iter().chain(depths.iter().filter(is_alone)).cloned().collect();
        let is_own = |camera: &CameraTopics| {
            let is_other_robots = advertised.iter().any(|info| info.is_other_robots && info.topic == camera.topics[0]);
            camera.topics[0].starts_with(&namespace) && !is_other_robots
        };
        found.retain(|camera| is_own(camera) && !is_confidence_map(&camera.key));
        found.sort_by(|a, b| a.key.cmp(&b.key));
        for camera in
            found.iter_mut().filter(|camera| colours.iter().any(|other| repeats_view(&camera.key, &other.key)))
        {
            camera.role = CameraOrigin::Repeat;
        }
        found
    } else {
        selection.topics.iter().map(|topic| single(topic, CameraOrigin::Configured)).collect()
    };

    for index in 0..cameras.len() {
        let Some((depth, alignment)) = depth_of(&cameras[index], selection, (&colours, &depths), frames) else {
            continue;
        };
        let topic = depth.topics[0].clone();
        match cameras.iter_mut().find(|camera| camera.answers_to(&topic)) {
            Some(known) if known.role == CameraOrigin::Found => {
                *known = CameraTopics { role: CameraOrigin::Depth, ..depth }
            }
            Some(_) => {}
            None => cameras.push(CameraTopics { role: CameraOrigin::Depth, ..depth }),
        }
        cameras[index].depth = Some(DepthSource { topic, alignment });
    }
    cameras
}

fn single(topic: &str, role: CameraOrigin) -> CameraTopics {
    CameraTopics { key: topic.to_owned(), topics: vec![topic.to_owned()], role, depth: None }
}

fn group(advertised: &[ImageTopicInfo]) -> Vec<CameraTopics> {
    let mut groups = BTreeMap::<&str, Vec<String>>::new();
    for ImageTopicInfo { topic, .. } in advertised {
        groups.entry(ImageTopic::parse(topic).camera).or_default().push(topic.clone());
    }
    let camera = |(key, mut topics): (&str, Vec<String>)| {
        // A camera with no other topic keeps it, as its name may mislead. Else it gets an error.
        if topics.iter().any(|topic| ImageTopic::parse(topic).has_usable_transport()) {
            topics.retain(|topic| ImageTopic::parse(topic).has_usable_transport());
        }
        topics.sort_by_key(|topic| ImageTopic::parse(topic).rank);
        CameraTopics { key: key.to_owned(), topics, role: CameraOrigin::Found, depth: None }
    };
    groups.into_iter().map(camera).collect()
}

fn depth_of(
    camera: &CameraTopics,
    selection: &CameraSelection,
    (colours, depths): (&[CameraTopics], &[CameraTopics]),
    frames: &FrameIds,
) -> Option<(CameraTopics, Alignment)> {
    if selection.ignores_depth || camera.role == CameraOrigin::Repeat {
        return None;
    }
    let colour = ImageTopic::parse(&camera.topics[0]);
    let vouched = selection.depth_topics.iter().find(|(topic, _)| ImageTopic::parse(topic).camera == colour.camera);
    if let Some((_, depth)) = vouched {
        return Some((single(depth, CameraOrigin::Depth), Alignment::Vouched));
    }
    if is_depth(camera) {
        return None;
    }
    let is_on_its_device = |depth: &CameraTopics| is_on_device(&camera.topics[0], &depth.key);
    // Careless drivers give every camera one `frame_id`, so a match counts only if no other camera has a claim.
    let others =
        || colours.iter().filter(|other| other.key != colour.camera && !repeats_view(&other.key, colour.camera));
    let frame = frames.get(colour.camera).filter(|frame| others().all(|other| frames.get(&other.key) != Some(frame)));
    let shares_frame = |depth: &CameraTopics| {
        let is_taken = !is_on_its_device(depth) && others().any(|other| is_on_device(&other.topics[0], &depth.key));
        frame.is_some() && frames.get(&depth.key) == frame && !is_taken
    };
    let is_named = |depth: &CameraTopics| is_on_its_device(depth) && names_alignment(&depth.key, colour.camera);
    let candidates = depths.iter().filter(|depth| is_on_its_device(depth) || shares_frame(depth));
    let rank = |depth: &&CameraTopics| {
        (is_named(depth) || shares_frame(depth), is_on_its_device(depth), device_of(&depth.key).len(), is_named(depth))
    };
    let mut best = candidates.max_by_key(rank)?.clone();
    best.topics.sort_by_key(|topic| ImageTopic::parse(topic).is_rectified() != colour.is_rectified());
    let alignment = if is_named(&best) { Alignment::Named } else { Alignment::Unstated };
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
            assert_eq!(best, [(colour, CameraOrigin::Found), (depth, CameraOrigin::Depth)]);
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
            [CameraOrigin::Found, CameraOrigin::Depth]
        );
        assert_eq!(cameras[1].topics, ["/z/image_rect"]);
    }
}
