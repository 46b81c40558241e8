//! Where a camera is on the robot: where it looks, and where the robot stood.
//!
//! A [`Placement`] records what TF said at the time of one frame, so that it is still known after TF has dropped that
//! time. A [`RobotPose`] is the robot's position and heading in the form that is shown and stored.

use glam::{DAffine3, DVec3};
use serde::{Deserialize, Serialize};

use super::conventions::{names_optical_frame, names_side};
use super::{CameraFrame, Pose, TfError, Transforms};
use crate::clock::Time;
use crate::doubt::{Check, Doubt, Observation};
use crate::text::rounded;

const LARGEST_ROBOT_M: f64 = 30.0;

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
    /// Transforms points from the camera's optical frame into the robot's frame.
    pub on_robot: Option<Pose>,
    /// The name of the map's frame, and the transform from the robot's frame into it.
    pub in_map: Option<Observation<(String, DAffine3)>>,
    /// Rotates the robot's axes into forward, left and up. See [`body_to_flu`].
    pub level: DAffine3,
}

impl RobotPose {
    /// Where the robot is now, unless TF cannot tell or is in doubt.
    pub fn now(tf: &Transforms) -> Option<Self> {
        let in_map = robot_in_map(tf, |robot, map| tf.lookup(robot, map))?;
        in_map.trusted().map(Self::new)
    }

    /// Like [`Self::now`], with the time that TF has reached.
    pub fn latest(tf: &Transforms, now: Time) -> Option<(Self, Time)> {
        let in_map = robot_in_map(tf, |robot, map| tf.lookup(robot, map))?;
        Some((Self::new(in_map.trusted()?), in_map.time.unwrap_or(now)))
    }

    fn new((frame, pose): &(String, DAffine3)) -> Self {
        let yaw_deg = rounded(pose.x_axis.truncate().to_angle().to_degrees(), 1);
        Self { frame: frame.clone(), x: rounded(pose.translation.x, 3), y: rounded(pose.translation.y, 3), yaw_deg }
    }
}

impl Placement {
    /// Looks up the camera and the robot at the time of `frame`, in the transforms that have come so far.
    pub fn of(frame: &CameraFrame, tf: &Transforms) -> Self {
        Self { on_robot: camera_on_robot(frame, tf).ok(), in_map: robot_in_map_at(frame, tf), level: body_to_flu(tf) }
    }

    /// Looks the frame up again, because more transforms may have come. If TF has dropped that time from its history,
    /// the earlier answer is kept.
    pub fn updated(self, frame: &CameraFrame, tf: &Transforms) -> Self {
        let Self { on_robot, in_map, level } = Self::of(frame, tf);
        Self { on_robot: on_robot.or(self.on_robot), in_map: in_map.or(self.in_map), level }
    }

    /// Like [`updated`](Self::updated), but first waits for transforms that may still be on their way.
    pub async fn caught_up(self, frame: &CameraFrame, tf: &Transforms) -> Self {
        tf.catch_up(&frame.frame.header.frame_id, frame.moment()).await;
        self.updated(frame, tf)
    }

    /// The camera's pose in the robot's forward, left and up axes, unless it is unknown or in doubt.
    pub(crate) fn levelled(&self) -> Option<DAffine3> {
        self.on_robot.as_ref()?.trusted().map(|pose| self.level * *pose)
    }

    /// Which way the camera looks, seen from the robot.
    pub fn facing(&self) -> Option<String> {
        self.levelled().map(|pose| describe_direction(pose.z_axis))
    }

    /// Where the robot stood. A pose that is in doubt is left out, because the picture is still useful without it.
    pub fn robot_pose(&self) -> Option<RobotPose> {
        self.in_map.as_ref()?.trusted().map(RobotPose::new)
    }

    /// The map's frame, and the transform from the camera's optical frame into it, unless that is in doubt.
    pub fn camera_in_map(&self) -> Option<(String, DAffine3)> {
        let (map, robot) = self.in_map.as_ref()?.trusted()?;
        Some((map.clone(), *robot * *self.on_robot.as_ref()?.trusted()?))
    }

    /// Any doubt about the camera's mount. The picture inherits it, because the mount decides how it is turned upright.
    pub fn doubt(&self) -> Doubt {
        self.on_robot.as_ref().map(|pose| pose.doubt.clone()).unwrap_or_default()
    }
}

/// Rotates the axes of the robot's body into forward, left and up. This is the identity unless the body's z axis points
/// down.
pub fn body_to_flu(tf: &Transforms) -> DAffine3 {
    if tf.is_body_inverted() { DAffine3::from_scale(DVec3::new(1.0, -1.0, -1.0)) } else { DAffine3::IDENTITY }
}

/// The transform from a frame's camera into the robot at the frame's time, or the reason why TF cannot give it.
pub fn camera_on_robot(frame: &CameraFrame, tf: &Transforms) -> Result<Pose, String> {
    let optical = optical_frame(&frame.frame.header.frame_id, tf)?;
    let pose = tf.lookup_at(&optical, &tf.robot_frame(), frame.moment()).map_err(|error| error.to_string())?;
    Ok(check_mount(&optical, pose))
}

/// Adds a doubt if a static transform puts a sensor farther from the body than any robot is large. That happens when
/// millimetres are given as metres.
pub fn check_mount(sensor: &str, pose: Pose) -> Pose {
    let is_static = pose.time.is_none();
    let metres = match pose.trusted() {
        Some(mount) if is_static => mount.translation.length(),
        _ => 0.0,
    };
    let doubt =
        Check::Range.doubt_if(metres > LARGEST_ROBOT_M, || format!("TF fixes {sensor} {metres:.0} m from the robot"));
    pose.with_doubt(&doubt)
}

/// The name of the map's frame, and the transform from the robot into it at a frame's time.
pub(crate) fn robot_in_map_at(frame: &CameraFrame, tf: &Transforms) -> Option<Observation<(String, DAffine3)>> {
    robot_in_map(tf, |robot, map| tf.lookup_at(robot, map, frame.moment()))
}

/// Which way a camera looks now, seen from the robot.
pub fn facing_now(frame_id: &str, tf: &Transforms) -> Option<String> {
    let pose = tf.lookup(&optical_frame(frame_id, tf).ok()?, &tf.robot_frame()).ok()?;
    Some(describe_direction((body_to_flu(tf) * *pose.trusted()?).z_axis))
}

fn robot_in_map(
    tf: &Transforms,
    lookup: impl Fn(&str, &str) -> Result<Pose, TfError>,
) -> Option<Observation<(String, DAffine3)>> {
    let robot = tf.robot_frame();
    let map = tf.map_frame_of(&robot);
    if map == robot {
        return None;
    }
    let pose = lookup(&robot, &map).ok()?;
    Some(pose.map(|pose| (map, pose)))
}

/// Finds the optical frame for an image's `frame_id`: the frame whose z axis looks out of the lens, and whose y axis
/// points down the picture.
///
/// An image should name that frame, but simulators often name the camera's link, whose x axis looks out. If neither the
/// frame nor exactly one of its children is named as optical, the frame is accepted only if its axes fit an optical
/// frame better than a link.
pub fn optical_frame(frame_id: &str, tf: &Transforms) -> Result<String, String> {
    if tf.is_empty() {
        return Err("there is no TF".into());
    }
    if names_optical_frame(frame_id) {
        return Ok(frame_id.to_owned());
    }
    let optical_children: Vec<_> =
        tf.children(frame_id).into_iter().filter(|child| names_optical_frame(child)).collect();
    if let [child] = optical_children.as_slice() {
        return Ok(child.clone());
    }
    let robot = tf.robot_frame();
    // Doubt is ignored, as this only decides what kind of frame it is. The caller gets any doubt when it looks up the
    // pose.
    let in_frame = |reference: &str| tf.lookup(frame_id, reference).map(Pose::ignore_doubt);
    let parent = tf.parent(frame_id);
    let pose = match in_frame(&robot) {
        Ok(pose) => body_to_flu(tf) * pose,
        // If the frame cannot be placed on the robot, use the map or the top of its tree, such as a lidar's frame.
        Err(error) => in_frame(&tf.map_frame_of(frame_id)).map_err(|_| error.to_string())?,
    };
    // The standard rotation from a camera's link to its optical frame: z along the link's x, and y downwards.
    let is_optical_in_parent = parent
        .and_then(|parent| in_frame(&parent).ok())
        .is_some_and(|pose| pose.z_axis.x > 0.99 && pose.y_axis.z < -0.99);
    // An optical frame's x axis is roughly horizontal, and its z axis seldom points up as a link's does.
    let is_level = pose.x_axis.z.abs() < 0.35 && pose.z_axis.z < 0.7;
    // An optical frame that looks sideways has the same axes as a link that looks ahead but is rolled by 90°. So a
    // frame that looks sideways is accepted only if its name says so.
    let looks_along_robot = pose.x_axis.x.abs() < 0.7;
    if is_optical_in_parent || (is_level && (looks_along_robot || names_side(frame_id, pose.z_axis.y))) {
        return Ok(frame_id.to_owned());
    }
    Err(format!("{frame_id} does not seem to be an optical frame"))
}

/// A unit vector in the robot's frame, in words.
pub(crate) fn describe_direction(direction: DVec3) -> String {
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
