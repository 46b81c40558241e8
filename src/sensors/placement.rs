//! Where a camera is on the robot: where it looks, and where the robot stood.

use glam::{DAffine3, DVec3};
use serde::{Deserialize, Serialize};

use super::conventions::{names_optical_frame, names_side};
use super::tf::Moment;
use super::{CameraFrame, Transforms};
use crate::text::rounded;

/// Where the robot stood.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RobotPose {
    /// The map's frame, or else the top of the robot's TF tree.
    pub frame: String,
    /// In metres.
    pub x: f64,
    /// In metres.
    pub y: f64,
    /// Its heading, anticlockwise from the frame's x axis.
    pub yaw_deg: f64,
}

/// What TF says of a camera at the time of one frame. Each part is `None` where it cannot tell.
#[derive(Debug, Clone, Default)]
pub struct Placement {
    /// Takes points from the camera's optical frame into the robot's.
    pub on_robot: Option<DAffine3>,
    /// The map's frame, and what takes points from the robot's frame into it.
    pub in_map: Option<(String, DAffine3)>,
}

impl RobotPose {
    /// Where the robot is now, unless TF cannot tell or has stopped.
    pub(crate) fn now(tf: &Transforms) -> Option<Self> {
        robot_in_map(tf, |robot, map| latest(robot, map, tf)).map(Self::new)
    }

    fn new((frame, pose): (String, DAffine3)) -> Self {
        let yaw_deg = rounded(pose.x_axis.truncate().to_angle().to_degrees(), 1);
        Self { frame, x: rounded(pose.translation.x, 3), y: rounded(pose.translation.y, 3), yaw_deg }
    }
}

impl Placement {
    pub fn of(frame: &CameraFrame, tf: &Transforms) -> Self {
        Self { on_robot: camera_on_robot(frame, tf).ok(), in_map: robot_in_map_at(frame, tf) }
    }

    /// Asks TF again, as more may have come. Where it no longer reaches back to the frame, what it said stays.
    pub fn updated(self, frame: &CameraFrame, tf: &Transforms) -> Self {
        let Self { on_robot, in_map } = Self::of(frame, tf);
        Self { on_robot: on_robot.or(self.on_robot), in_map: in_map.or(self.in_map) }
    }

    /// The same, once TF has caught up with the frame.
    pub async fn caught_up(self, frame: &CameraFrame, tf: &Transforms) -> Self {
        tf.catch_up(&frame.frame.header.frame_id, frame.moment()).await;
        self.updated(frame, tf)
    }

    /// Which way the camera looks, seen from the robot.
    pub fn facing(&self) -> Option<String> {
        self.on_robot.map(|pose| describe_direction(pose.z_axis))
    }

    pub fn robot_pose(&self) -> Option<RobotPose> {
        self.in_map.clone().map(RobotPose::new)
    }
}

impl CameraFrame {
    pub(crate) fn moment(&self) -> Moment {
        Moment { stamp_ns: self.frame.header.stamp_ns, time: self.time }
    }
}

/// Takes points from a frame's camera into the robot, or says why TF cannot tell.
pub fn camera_on_robot(frame: &CameraFrame, tf: &Transforms) -> Result<DAffine3, String> {
    let optical = optical_frame(&frame.frame.header.frame_id, tf)?;
    tf.lookup_at(&optical, &tf.robot_frame(), frame.moment()).map_err(|error| error.to_string())
}

/// The map's frame, and what takes points from the robot into it at a frame's time.
pub fn robot_in_map_at(frame: &CameraFrame, tf: &Transforms) -> Option<(String, DAffine3)> {
    robot_in_map(tf, |robot, map| tf.lookup_at(robot, map, frame.moment()).ok())
}

/// Which way a camera looks now, seen from the robot.
pub fn facing_now(frame_id: &str, tf: &Transforms) -> Option<String> {
    let pose = latest(&optical_frame(frame_id, tf).ok()?, &tf.robot_frame(), tf)?;
    Some(describe_direction(pose.z_axis))
}

fn robot_in_map(tf: &Transforms, lookup: impl Fn(&str, &str) -> Option<DAffine3>) -> Option<(String, DAffine3)> {
    let robot = tf.robot_frame();
    let map = Some(tf.reference_for(&robot)).filter(|map| *map != robot)?;
    lookup(&robot, &map).map(|pose| (map, pose))
}

fn latest(frame: &str, reference: &str, tf: &Transforms) -> Option<DAffine3> {
    tf.lookup(frame, reference).ok().filter(|pose| !pose.is_stale()).map(|pose| pose.transform)
}

/// The optical frame, whose z axis looks out and whose y axis points down the picture.
///
/// An image should carry that frame, but simulators often give the camera's link, whose x axis looks
/// out. Without a name that tells, a frame is taken for optical only if its axes fit that better
/// than they fit a link.
pub fn optical_frame(frame_id: &str, tf: &Transforms) -> Result<String, String> {
    if tf.is_empty() {
        return Err("there is no TF".into());
    }
    if names_optical_frame(frame_id) {
        return Ok(frame_id.to_owned());
    }
    if let [child] =
        tf.children(frame_id).into_iter().filter(|child| names_optical_frame(child)).collect::<Vec<_>>().as_slice()
    {
        return Ok(child.clone());
    }
    let robot = tf.robot_frame();
    let in_frame = |reference: &str| tf.lookup(frame_id, reference).map(|pose| pose.transform);
    let parent = tf.parent(frame_id);
    // Without a robot's frame, the top of the tree serves, such as a lidar's frame.
    let pose =
        in_frame(&robot).or_else(|error| in_frame(&tf.reference_for(frame_id)).map_err(|_| error.to_string()))?;
    let is_optical_in_parent = parent
        .and_then(|parent| in_frame(&parent).ok())
        .is_some_and(|pose| pose.z_axis.x > 0.99 && pose.y_axis.z < -0.99);
    let is_level = pose.x_axis.z.abs() < 0.35 && pose.z_axis.z < 0.7;
    // One that looks to the side is just what a rolled link that looks ahead would be.
    let looks_along_robot = pose.x_axis.x.abs() < 0.7;
    if is_optical_in_parent || (is_level && (looks_along_robot || names_side(frame_id, pose.z_axis.y))) {
        return Ok(frame_id.to_owned());
    }
    Err(format!("{frame_id} does not seem to be an optical frame"))
}

/// A unit vector in the robot's frame, in words.
pub fn describe_direction(direction: DVec3) -> String {
    const HEADINGS: [&str; 8] =
        ["forward", "forward-left", "left", "backward-left", "backward", "backward-right", "right", "forward-right"];
    let heading = HEADINGS[(direction.truncate().to_angle().to_degrees() / 45.0).round().rem_euclid(8.0) as usize];
    let vertical = if direction.z < 0.0 { "down" } else { "up" };
    match direction.z.abs().min(1.0).asin().to_degrees() {
        70.0.. => vertical.to_owned(),
        25.0.. => format!("{heading} and {vertical}"),
        _ => heading.to_owned(),
    }
}
