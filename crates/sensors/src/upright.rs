//! Decides how each camera's frames are turned to set them upright.

use std::collections::HashMap;
use std::time::Duration;

use glam::DAffine3;
use parking_lot::Mutex;

use super::Transforms;
use super::conventions::ImageTopic;
use super::placement::{Placement, level_of_body, optical_frame};
use crate::clock::Time;
use lookout_frame::Turn;

/// How long a camera's turn is used before TF is asked again.
const TURN_KEPT: Duration = Duration::from_millis(200);
/// A camera that looks within 30° of straight down or up has no upright.
const LEAST_UP: f64 = 0.5;
/// A moving camera is turned only if it starts this near to a quarter turn, and for as long as it
/// has never been farther from it than the second angle.
const MOVING_START_DEG: f64 = 20.0;
const MOVING_LIMIT_DEG: f64 = 60.0;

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
            if let Some(pose) = optical.and_then(|optical| tf.lookup(&optical, &tf.robot_frame()).ok()) {
                let is_moving = pose.time.is_some();
                // A picture gets any doubt about its mount from its own placement.
                state.follow(upright_deg(level_of_body(tf) * pose.regardless()), is_moving);
            }
        }
        state.turn
    }

    /// How far the scene is still rolled anticlockwise after a camera's turn, if that would mislead.
    pub fn remaining_roll_deg(&self, topic: &str, placement: &Placement) -> Option<f64> {
        let turn = self.by_topic.lock().get(topic).map_or_else(Turn::default, |state| state.turn);
        Some(angle_from(turn, upright_deg(placement.levelled()?)?)).filter(|roll| roll.abs() > 30.0)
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
