//! Where a camera is on the robot: which way is up in its frames, and where it looks.

use std::collections::HashMap;
use std::time::Duration;

use glam::{DAffine3, DVec3};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::conventions::{ImageTopic, names_optical_frame, names_side};
use super::tf::Moment;
use super::{CameraFrame, Transforms};
use crate::clock::Time;
use crate::frame::Turn;
use crate::text::rounded;

/// How long a camera's turn is used before TF is asked again.
const TURN_KEPT: Duration = Duration::from_millis(200);
/// A camera that looks within 30° of straight down or up has no upright.
const LEAST_UP: f64 = 0.5;
/// A moving camera is turned only if it starts this near to a quarter turn, and for as long as it
/// has never been farther from it than the second angle.
const MOVING_START_DEG: f64 = 20.0;
const MOVING_LIMIT_DEG: f64 = 60.0;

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

impl Placement {
    pub fn of(frame: &CameraFrame, tf: &Transforms) -> Self {
        if tf.is_empty() {
            return Self::default();
        }
        let robot = tf.robot_frame();
        let moment = frame.moment();
        let optical = optical_frame(&frame.frame.header.frame_id, tf).ok();
        let map = Some(tf.reference_for(&robot)).filter(|map| *map != robot);
        Self {
            on_robot: optical.and_then(|optical| tf.lookup_at(&optical, &robot, moment).ok()),
            in_map: map.and_then(|map| tf.lookup_at(&robot, &map, moment).ok().map(|pose| (map, pose))),
        }
    }

    /// Which way the camera looks, seen from the robot.
    pub fn facing(&self) -> Option<String> {
        self.on_robot.map(|pose| describe_direction(pose.z_axis))
    }

    /// How far the scene still leans anticlockwise in a picture with this turn, if that would mislead.
    pub fn lean_deg(&self, turn: Turn) -> Option<f64> {
        Some(angle_from(turn, upright_deg(self.on_robot?)?)).filter(|lean| lean.abs() > 30.0)
    }

    pub fn robot_pose(&self) -> Option<RobotPose> {
        let (frame, pose) = self.in_map.clone()?;
        let yaw_deg = rounded(pose.x_axis.truncate().to_angle().to_degrees(), 1);
        Some(RobotPose { frame, x: rounded(pose.translation.x, 3), y: rounded(pose.translation.y, 3), yaw_deg })
    }
}

impl CameraFrame {
    pub(crate) fn moment(&self) -> Moment {
        Moment { stamp_ns: self.frame.header.stamp_ns, time: self.time }
    }
}

/// The optical frame, whose z axis looks out and whose y axis points down the picture.
///
/// An image should carry that frame, but simulators often give the camera's link, whose x axis looks
/// out. Without a name that tells, a frame is taken for optical only if it would be an odd link.
pub fn optical_frame(frame_id: &str, tf: &Transforms) -> Result<String, String> {
    if names_optical_frame(frame_id) {
        return Ok(frame_id.to_owned());
    }
    if let [child] =
        tf.children(frame_id).into_iter().filter(|child| names_optical_frame(child)).collect::<Vec<_>>().as_slice()
    {
        return Ok(child.clone());
    }
    let robot = tf.robot_frame();
    let in_frame = |reference: &str| tf.lookup(frame_id, reference, None).map(|pose| pose.transform);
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

/// The clockwise angle that would set the picture upright.
fn upright_deg(on_robot: DAffine3) -> Option<f64> {
    let (right, down) = (on_robot.x_axis.z, on_robot.y_axis.z);
    (right.hypot(down) >= LEAST_UP).then(|| (-right).atan2(-down).to_degrees())
}

/// From -180 to 180.
fn angle_from(turn: Turn, degrees: f64) -> f64 {
    (degrees - turn.degrees() + 180.0).rem_euclid(360.0) - 180.0
}

/// The turn of each camera.
pub struct Turns {
    /// Topics, each with the turn that the user gave it.
    given: Vec<(String, Turn)>,
    by_topic: Mutex<HashMap<String, CameraTurn>>,
}

#[derive(Default)]
struct CameraTurn {
    turn: Turn,
    checked: Option<Time>,
    /// Whether TF has placed it as a moving camera before.
    is_known_to_move: bool,
}

impl Turns {
    pub fn new(given: Vec<(String, Turn)>) -> Self {
        Self { given, by_topic: Mutex::default() }
    }

    /// The turn for a new frame.
    pub fn update(&self, topic: &str, frame_id: &str, tf: &Transforms, now: Time) -> Turn {
        let camera = ImageTopic::parse(topic).camera;
        let given = self.given.iter().find(|(other, _)| ImageTopic::parse(other).camera == camera);
        let mut by_topic = self.by_topic.lock();
        let state = by_topic.entry(topic.to_owned()).or_default();
        if let Some(&(_, turn)) = given {
            state.turn = turn;
        } else if !tf.is_empty() && state.checked.is_none_or(|checked| now.since(checked) >= TURN_KEPT) {
            state.checked = Some(now);
            let optical = optical_frame(frame_id, tf).ok();
            if let Some(pose) = optical.and_then(|optical| tf.lookup(&optical, &tf.robot_frame(), None).ok()) {
                state.follow(upright_deg(pose.transform), pose.age.is_some());
            }
        }
        state.turn
    }

    /// The turn of a camera's newest frame.
    pub fn of(&self, topic: &str) -> Turn {
        self.by_topic.lock().get(topic).map_or_else(Turn::default, |state| state.turn)
    }

    pub fn keep_only(&self, is_kept: impl Fn(&str) -> bool) {
        self.by_topic.lock().retain(|topic, _| is_kept(topic));
    }
}

impl CameraTurn {
    /// A camera on a wrist or a mast changes its turn at most once, back to none, and so never flips to and fro.
    fn follow(&mut self, upright: Option<f64>, is_moving: bool) {
        let nearest = upright.map_or_else(Turn::default, Turn::nearest);
        let is_within = |turn, limit| upright.is_none_or(|upright| angle_from(turn, upright).abs() <= limit);
        if !is_moving {
            self.turn = nearest;
        } else if !std::mem::replace(&mut self.is_known_to_move, true) {
            self.turn = if is_within(nearest, MOVING_START_DEG) { nearest } else { Turn::default() };
        } else if !is_within(self.turn, MOVING_LIMIT_DEG) {
            self.turn = Turn::default();
        }
    }
}
