//! What the names of topics and frames mean, by the conventions of ROS, `image_transport`, `image_proc`, Nav2 and the
//! camera vendors. All such knowledge is in this file.
//!
//! [`ImageTopic`] splits an image topic's name into its camera and its transport. The functions each answer one
//! question about a name.

use std::collections::{BTreeSet, HashMap};

use lookout_frame::Channel;

/// The sub-topics that `image_transport` adds to an image topic.
const TRANSPORTS: [&str; 7] = ["compressed", "compressedDepth", "zstd", "ffmpeg", "foxglove", "h264", "theora"];

/// The endings under which drivers and `image_proc` publish the same camera, the best for a model first. Rectified
/// colour is best, because depth and `camera_info` describe its pixels.
const FORMS: [&str; 14] = [
    "image_rect_color",
    "color/rect/image",
    "color/raw/image",
    "gray/rect/image",
    "gray/raw/image",
    "image_color",
    "image_raw_color",
    "image_raw",
    "image",
    "image_rect_raw",
    "image_rect",
    "image_mono",
    "image_rect_gray",
    "image_raw_gray",
];

/// A ZED camera publishes its left sensor in each of these folders, and also in their `_raw` and `_gray` variants.
const ZED_STREAMS: [&str; 3] = ["rgb", "left", "stereo"];

/// Resolves a topic as people type it: a name without its leading slash lies under `namespace`.
pub fn absolute_topic(name: &str, namespace: &str) -> String {
    let name = name.trim().trim_end_matches('/');
    if name.starts_with('/') { name.to_owned() } else { format!("{}/{name}", namespace.trim_end_matches('/')) }
}

/// An image topic's name, taken apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ImageTopic<'a> {
    /// The name without its transport: `/front/image_raw` for `/front/image_raw/compressed`.
    pub base: &'a str,
    /// What all topics of the same camera share: `/front`.
    pub camera: &'a str,
    /// The transport, such as `compressed`. It is empty for a raw topic.
    pub transport: &'a str,
    /// Among the topics of one camera, the lowest rank is the best to subscribe to.
    pub rank: (usize, usize, usize),
}

impl<'a> ImageTopic<'a> {
    /// Takes an absolute topic name apart.
    pub fn parse(name: &'a str) -> Self {
        let strip = |name: &'a str, endings: &[&str]| {
            let parent = |ending: &str| name.strip_suffix(ending)?.strip_suffix('/');
            endings.iter().enumerate().find_map(|(index, ending)| Some((parent(ending)?, index)))
        };
        // Isaac ROS repeats a topic below `nitros`, once for each pixel format that its own nodes may ask for.
        let nitros = name.split_once("/nitros/").filter(|(_, format)| format.starts_with("nitros_"));
        let with_transport = strip(name, &TRANSPORTS).or(nitros.map(|(base, _)| (base, TRANSPORTS.len())));
        let (base, transport_rank) = with_transport.map_or((name, 0), |(base, index)| (base, index + 1));
        let transport = name[base.len()..].trim_start_matches('/');
        let (camera, form) = strip(base, &FORMS).unwrap_or((base, FORMS.len()));
        if !camera.contains("/zed") {
            // `image_proc`'s `image_rect` is grey, but an OAK's is in colour, and its depth is aligned with that.
            let form = if base.ends_with("/rgb/image_rect") { 1 } else { form };
            return Self { base, camera, transport, rank: (0, form, transport_rank) };
        }
        let camera = camera.trim_end_matches("_gray").trim_end_matches("_raw");
        let (camera, stream) = strip(camera, &ZED_STREAMS).unwrap_or((camera, 0));
        Self { base, camera, transport, rank: (stream, form, transport_rank) }
    }

    /// Whether lookout can decode this transport, and it suits the topic's pictures.
    ///
    /// `image_transport` advertises every transport for every topic. Subscribing to one that does not suit the pictures
    /// makes the driver log an error for each frame.
    pub(crate) fn has_usable_transport(&self) -> bool {
        match self.transport {
            "" | "zstd" => true,
            "compressed" | "ffmpeg" | "foxglove" | "h264" => self.channel() != Channel::Depth,
            "compressedDepth" => self.channel() == Channel::Depth,
            _ => false,
        }
    }

    /// Whether the name says that lens distortion has been removed.
    pub fn is_rectified(&self) -> bool {
        ["image_rect", "/rect/", "/depth/depth_registered", "/stereo/image_raw"]
            .iter()
            .any(|word| self.base.contains(word))
    }

    /// Whether `camera` is this topic's camera, or a depth camera on the same device.
    pub(crate) fn shares_device_with(&self, camera: &str) -> bool {
        let is_depth = ImageTopic::parse(camera).channel() == Channel::Depth;
        camera == self.camera || (is_depth && is_on_device(self.base, camera))
    }

    /// The topic on which, by convention, the camera's calibration is published.
    pub fn camera_info(&self) -> String {
        format!("{}/camera_info", self.base.rsplit_once('/').map_or("", |(folder, _)| folder))
    }

    /// What the pixels measure, going by the name. The last word that names a kind of sensor decides, so
    /// `/depth_camera/ir/image` is infrared.
    pub fn channel(&self) -> Channel {
        let name = self.base.to_ascii_lowercase();
        if is_warped_colour(&name) {
            return Channel::Unstated;
        }
        // OAK cameras publish depth as `stereo/image_raw`.
        if name.contains("depth_to_") || name.contains("depth_aligned") || name.ends_with("/stereo/image_raw") {
            return Channel::Depth;
        }
        let kind = |word: &str| match word.trim_end_matches(|c: char| c.is_ascii_digit()) {
            "depth" => Some(Channel::Depth),
            "ir" | "infra" | "infrared" | "amplitude" | "intensity" | "confidence" => Some(Channel::Intensity),
            "thermal" | "temperature" | "lwir" | "tir" | "lepton" | "boson" => Some(Channel::Thermal),
            "color" | "colour" | "rgb" => Some(Channel::Unstated),
            _ => None,
        };
        // `depth_camera` names a device, whose `image_raw` is its colour picture.
        let name = name.replace("depth_cam", "cam");
        name.rsplit(['/', '_']).find_map(kind).unwrap_or_default()
    }
}

/// Whether a name is that of a colour picture warped into the depth camera's view, as a Kinect publishes.
fn is_warped_colour(name: &str) -> bool {
    ["rgb_to_depth", "color_to_depth"].iter().any(|word| name.contains(word))
}

/// Whether `camera` only repeats the view of the colour camera `other` on the same device: in infrared, warped, or as a
/// smaller preview.
pub(crate) fn repeats_view(camera: &str, other: &str) -> bool {
    let is_main = |stream: &str| matches!(stream, "color" | "colour" | "rgb");
    let Some((device, _)) = other.rsplit_once('/').filter(|(_, stream)| is_main(stream)) else { return false };
    let Some(stream) = camera.strip_prefix(device).filter(|stream| stream.starts_with('/')) else { return false };
    let is_beside_it = stream.matches('/').count() == 1;
    camera == format!("{other}/preview")
        || (is_beside_it && (is_warped_colour(stream) || ImageTopic::parse(stream).channel() == Channel::Intensity))
}

/// Whether a frame's name says that it is optical. Boston Dynamics' Spot ends the names of its optical frames in
/// `_fisheye` or `_image_sensor` instead.
pub fn names_optical_frame(frame: &str) -> bool {
    frame.to_lowercase().contains("optical") || frame.ends_with("_fisheye") || frame.ends_with("_image_sensor")
}

/// Whether a frame is named after the side that it looks to ("left" or "right"), and is not named as a link. `leftward`
/// is the y component of its viewing direction on the robot.
pub(crate) fn names_side(frame: &str, leftward: f64) -> bool {
    !frame.contains("link") && frame.contains(if leftward > 0.0 { "left" } else { "right" })
}

/// The standard name of a robot's body.
pub(crate) const BASE_LINK: &str = "base_link";
/// The standard name of the point on the ground below the body.
pub(crate) const BASE_FOOTPRINT: &str = "base_footprint";
/// The usual names of a robot's body, the likeliest first.
pub(crate) const BODY_FRAMES: [&str; 4] = [BASE_LINK, BASE_FOOTPRINT, "body", "base"];

/// The part of a name after its last slash: `base_link` for `robot1/base_link`.
pub(crate) fn base_name(frame: &str) -> &str {
    frame.rsplit('/').next().unwrap_or(frame)
}

/// Whether a frame is fixed in the world (REP 105).
pub fn is_map_frame(frame: &str) -> bool {
    matches!(base_name(frame), "map" | "world")
}

/// Whether a link is the one by which a localiser corrects the odometry (REP 105).
pub(crate) fn is_localiser_link(parent: &str, child: &str) -> bool {
    is_map_frame(parent) && (is_map_frame(child) || base_name(child).contains("odom"))
}

/// Whether a frame's name says that its z axis points down: north-east-down, or forward-right-down (REP 103).
pub(crate) fn names_downward_frame(frame: &str) -> bool {
    frame.to_lowercase().split(['/', '_']).any(|word| matches!(word, "ned" | "frd"))
}

/// Whether a node plays a bag, and so sends the stamps of another time.
pub(crate) fn is_bag_player(node: &str) -> bool {
    base_name(node).starts_with("rosbag2_player")
}

/// Whether `topic` is the unfiltered version of the scan `other`. Such a scan shows the robot's own body as obstacles.
pub(crate) fn is_unfiltered_scan(topic: &str, other: &str) -> bool {
    topic.strip_prefix(other).is_some_and(|ending| ["_raw", "/raw", "_unfiltered"].contains(&ending))
}

/// Whether a topic describes how the robot is built. Such a topic reads the same whether or not the robot is working.
pub fn is_description(topic: &str) -> bool {
    let name = base_name(topic);
    name.contains("robot_description") || name == "tf_static"
}

/// Whether a point cloud's name says that a mapper or a filter made it. Such a cloud is old or incomplete.
pub(crate) fn is_derived_cloud(topic: &str) -> bool {
    let words = ["map", "costmap", "octomap", "rtabmap", "voxel", "obstacles", "ground", "clearing", "debug", "submap"];
    topic.to_lowercase().split(['/', '_']).any(|word| words.contains(&word))
}

/// Whether a depth topic holds distances along each pixel's ray, as AirSim's does, and not along the axis (REP 118).
pub fn is_radial_depth(topic: &str) -> bool {
    topic.contains("DepthPerspective")
}

/// Whether a camera is a confidence map, which rates the pixels of a depth image and shows no scene.
pub(crate) fn is_confidence_map(camera: &str) -> bool {
    camera.contains("confidence")
}

/// Whether a depth topic's name says that it is aligned with a camera. Drivers align depth with
/// their main colour stream, and not with the device's other streams.
pub(crate) fn names_alignment(depth: &str, camera: &str) -> bool {
    let is_main_stream = !camera.ends_with("/left") && !camera.ends_with("/preview");
    is_main_stream && ["depth_to_color", "depth_to_rgb", "depth_registered"].iter().any(|word| depth.contains(word))
}

/// The folder of a depth camera's device: `/cam` for `/cam/aligned_depth_to_color`.
pub(crate) fn device_of(depth: &str) -> &str {
    let mut folder = depth;
    while let Some((parent, word)) = folder.rsplit_once('/')
        && (matches!(word, "depth" | "depth_image" | "depth_registered" | "stereo") || word.contains("depth_to_"))
    {
        folder = parent;
    }
    folder
}

/// Whether an image topic is from the same device as the depth camera `depth`. It is if it lies in that device's
/// folder, either directly or under stream names such as `color`.
pub(crate) fn is_on_device(topic: &str, depth: &str) -> bool {
    let is_stream = |word: &str| matches!(word, "color" | "colour" | "rgb" | "left" | "preview");
    match ImageTopic::parse(topic).camera.strip_prefix(device_of(depth)) {
        Some("") => true,
        Some(below) => below.strip_prefix('/').is_some_and(|words| words.split('/').all(is_stream)),
        None => false,
    }
}

/// The topics that a lookout node has under its own name. They hold what other operators asked and were shown.
const LOOKOUT_TOPICS: [&str; 10] =
    ["markers", "query", "cancel", "renew", "response", "events", "evidence", "alerts", "status", "results"];

/// The full names of the lookout nodes that some topics show. Each topic comes with its type. A bag often has only a
/// few of a node's topics, so any one of three signs is enough: the usual name, the pictures, or the three outputs.
pub fn lookout_nodes<'a>(topics: impl IntoIterator<Item = (&'a str, &'a str)>) -> BTreeSet<String> {
    let types: HashMap<_, _> = topics.into_iter().collect();
    let type_of = |node: &str, name: &str| types.get(format!("{node}/{name}").as_str()).copied();
    let is_lookout = |node: &&str| {
        node.ends_with("/lookout")
            || type_of(node, "evidence").and_then(crate::MessageKind::of) == Some(crate::MessageKind::CompressedImage)
            || ["events", "alerts", "status"].iter().all(|name| type_of(node, name).is_some())
    };
    let split = types.keys().filter_map(|topic| topic.rsplit_once('/'));
    let candidates = split.filter(|(_, name)| LOOKOUT_TOPICS.contains(name)).map(|(node, _)| node);
    candidates.filter(is_lookout).map(String::from).collect()
}

/// The topics that a lookout node of this name has. Those of its checks are picked from the `known` topics.
pub fn topics_of_lookout(node: &str, known: &[&String]) -> Vec<String> {
    let checks = format!("{node}/checks/");
    let of_checks = known.iter().filter(|topic| topic.starts_with(&checks)).map(|topic| (*topic).clone());
    LOOKOUT_TOPICS.iter().map(|name| format!("{node}/{name}")).chain(of_checks).collect()
}

/// Whether a topic is named as a costmap. Nav2 publishes its costmaps and their layers under `global_costmap` and
/// `local_costmap`.
pub fn is_costmap_name(topic: &str) -> bool {
    topic.contains("costmap")
}

/// The topic on which Nav2 publishes the same costmap as a `nav2_msgs/Costmap`.
pub(crate) fn costmap_raw_topic(grid: &str) -> String {
    format!("{grid}_raw")
}

/// The topic with the changed parts of a grid.
pub fn grid_updates_topic(grid: &str) -> String {
    format!("{grid}_updates")
}

/// The grid that a topic of updates belongs to.
pub(crate) fn grid_of_updates(updates: &str) -> &str {
    updates.strip_suffix("_updates").unwrap_or(updates)
}

/// Whether a message type's name suggests that it carries a camera's pictures.
pub(crate) fn is_camera_type(type_name: &str) -> bool {
    let name = type_name.to_lowercase();
    name.contains("image_transport")
        || ["image", "video", "imagestamped", "h264packet"].iter().any(|end| name.ends_with(end))
}

/// Turns a name into a legal part of a topic's name. ROS allows only letters, digits and underscores there, forbids a
/// leading digit, and hides a topic if a part starts with an underscore. `prefix` goes first if the name cannot.
pub fn legal_name(name: &str, prefix: &str) -> String {
    let mut words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.first().is_none_or(|word| word.starts_with(|c: char| c.is_ascii_digit())) {
        words.insert(0, prefix);
    }
    words.join("_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forms_and_transports_share_a_camera() {
        for name in ["/a/image_raw", "/a/image_raw/compressed", "/a/image_rect_color", "/a/image/theora"] {
            assert_eq!(ImageTopic::parse(name).camera, "/a", "{name}");
        }
        assert_eq!(ImageTopic::parse("/a/debug_view/compressed").camera, "/a/debug_view");
    }

    #[test]
    fn names_tell_depth_from_brightness() {
        for (name, channel) in [
            ("/camera/aligned_depth_to_color/image_raw", Channel::Depth),
            ("/device_0/sensor_0/Depth_0/image/data", Channel::Depth),
            ("/rgbd_camera/depth_image", Channel::Depth),
            ("/depth_camera/depth/image_raw", Channel::Depth),
            ("/depth_camera/image_raw", Channel::Unstated),
            ("/camera/infra1/image_rect_raw", Channel::Intensity),
            ("/lepton3/image_raw", Channel::Thermal),
            ("/stairs/image_raw", Channel::Unstated),
        ] {
            assert_eq!(ImageTopic::parse(name).channel(), channel, "{name}");
        }
    }
}
