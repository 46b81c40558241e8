//! Decides how each camera's frames are turned to set them upright.
//!
//! [`Turns`] keeps a [`Turn`], a multiple of 90°, for each camera. It uses the one that the user configured, or else
//! derives one from the camera's mount in TF.

use std::collections::HashMap;
use std::time::Duration;

use glam::DAffine3;
use lookout_frame::Turn;
use parking_lot::Mutex;

use super::Transforms;
use super::conventions::ImageTopic;
use super::placement::{Placement, body_to_flu, optical_frame};
use crate::clock::Time;

/// How long a camera's turn is used before TF is asked again.
const RECHECK_INTERVAL: Duration = Duration::from_millis(200);
/// At least this much of the unit "up" vector must lie in the picture's plane. A camera that looks within 30° of
/// straight down or up has less, and no rotation makes its picture upright.
const MIN_UP_COMPONENT: f64 = 0.5;
/// A camera that moves on the robot is turned only if, when first seen, its roll is within this angle of a quarter
/// turn.
const MOVING_START_DEG: f64 = 20.0;
/// If its roll ever differs from that turn by more than this, it is not turned any more.
const MOVING_LIMIT_DEG: f64 = 60.0;

/// The clockwise angle that would set the picture upright.
fn upright_deg(on_robot: DAffine3) -> Option<f64> {
    let (right, down) = (on_robot.x_axis.z, on_robot.y_axis.z);
    (right.hypot(down) >= MIN_UP_COMPONENT).then(|| (-right).atan2(-down).to_degrees())
}

/// The angle that is left of `degrees` after `turn`, from -180 to 180.
fn angle_from(turn: Turn, degrees: f64) -> f64 {
    (degrees - turn.degrees() + 180.0).rem_euclid(360.0) - 180.0
}

/// The turn of each camera.
pub struct Turns {
    /// Topics, each with the turn that the user configured for it.
    configured: Vec<(String, Turn)>,
    by_topic: Mutex<HashMap<String, CameraTurn>>,
}

#[derive(Default)]
struct CameraTurn {
    turn: Turn,
    /// When TF was last asked.
    checked: Option<Time>,
    /// Whether TF has placed it as a moving camera before.
    is_known_to_move: bool,
}

impl Turns {
    pub(crate) fn new(configured: Vec<(String, Turn)>) -> Self {
        Self { configured, by_topic: Mutex::default() }
    }

    /// The turn for a new frame.
    pub(crate) fn update(&self, topic: &str, frame_id: &str, tf: &Transforms, now: Time) -> Turn {
        let camera = ImageTopic::parse(topic).camera;
        let configured = self.configured.iter().find(|(other, _)| ImageTopic::parse(other).camera == camera);
        let mut by_topic = self.by_topic.lock();
        let state = by_topic.entry(topic.to_owned()).or_default();
        if let Some(&(_, turn)) = configured {
            state.turn = turn;
        } else if !tf.is_empty() && state.checked.is_none_or(|checked| now.since(checked) >= RECHECK_INTERVAL) {
            state.checked = Some(now);
            let optical = optical_frame(frame_id, tf).ok();
            if let Some(pose) = optical.and_then(|optical| tf.lookup(&optical, &tf.robot_frame()).ok()) {
                let is_moving = pose.time.is_some();
                // Doubt is ignored here, because each picture gets any doubt about the mount from its `Placement`.
                state.follow(upright_deg(body_to_flu(tf) * pose.ignore_doubt()), is_moving);
            }
        }
        state.turn
    }

    /// How far the scene is still rolled anticlockwise after the camera's turn. It is `None` if that is unknown, or at
    /// most 30° and so too little to mislead.
    pub fn remaining_roll_deg(&self, topic: &str, placement: &Placement) -> Option<f64> {
        let turn = self.by_topic.lock().get(topic).map_or_else(Turn::default, |state| state.turn);
        let upright = upright_deg(placement.levelled()?)?;
        let roll = angle_from(turn, upright);
        (roll.abs() > 30.0).then_some(roll)
    }

    /// Forgets the cameras whose topics `is_kept` rejects.
    pub(crate) fn keep_only(&self, is_kept: impl Fn(&str) -> bool) {
        self.by_topic.lock().retain(|topic, _| is_kept(topic));
    }
}

impl CameraTurn {
    /// Updates the turn from the angle that would set the picture upright.
    ///
    /// A fixed camera always gets the nearest turn. A moving one, as on a wrist or a mast, gets its turn when it is
    /// first seen, and can afterwards only lose it. That keeps its picture from flipping back and forth.
    fn follow(&mut self, upright: Option<f64>, is_moving: bool) {
        let nearest = upright.map_or_else(Turn::default, Turn::nearest);
        let is_within = |turn, limit| upright.is_none_or(|upright| angle_from(turn, upright).abs() <= limit);
        if !is_moving {
            self.turn = nearest;
        } else if !self.is_known_to_move {
            self.is_known_to_move = true;
            self.turn = if is_within(nearest, MOVING_START_DEG) { nearest } else { Turn::default() };
        } else if !is_within(self.turn, MOVING_LIMIT_DEG) {
            self.turn = Turn::default();
        }
    }
}
