//! When the robot is at a place. [`check_stand`] judges one pose, and [`Stops`] follows the poses of a patrol.

use std::collections::BTreeSet;
use std::time::Duration;

use glam::DVec2;

use crate::clock::Time;
use crate::sensors::RobotPose;
use crate::sensors::places::{Area, Place, Places};

/// The robot is at rest once it has kept within the two tolerances below for this long. That also lets the picture
/// settle.
const REST_TIME: Duration = Duration::from_secs(1);
const REST_TOLERANCE_M: f64 = 0.03;
const REST_TOLERANCE_DEG: f64 = 2.0;
/// How far from a place's `yaw_deg` the robot may face. It is twice Nav2's default tolerance for a goal.
const HEADING_TOLERANCE_DEG: f64 = 30.0;

/// Fails unless a pose is in a place, and faces the way that the place asks for. The error says how it is off.
pub fn check_stand(place: &Place, pose: &RobotPose) -> Result<(), String> {
    let distance = place.area.distance_to(DVec2::new(pose.x, pose.y));
    if distance > 0.0 {
        return Err(format!("{distance:.2} m outside {}", place.name));
    }
    match place.area {
        Area::Circle { yaw_deg: Some(wanted), .. } if turn_between(pose.yaw_deg, wanted) > HEADING_TOLERANCE_DEG => {
            Err(format!("at {}, but turned {:.0}° from its yaw_deg", place.name, turn_between(pose.yaw_deg, wanted)))
        }
        _ => Ok(()),
    }
}

/// Notices each visit in which the robot comes to rest at a place. It reads no clock, so it serves a bag too.
#[derive(Default)]
pub struct Stops {
    /// The pose near which the robot has been, and since when.
    resting: Option<(RobotPose, Time)>,
    /// The places at which the robot has come to rest, and that it has not left since.
    visiting: BTreeSet<String>,
}

impl Stops {
    /// Takes the robot's latest pose with its time, if that is known. Returns the places at which it has just stopped.
    ///
    /// Rest is timed by the poses, so that a robot whose TF has stalled does not seem to stand still.
    pub fn observe(&mut self, places: &Places, pose: Option<(RobotPose, Time)>) -> Vec<String> {
        let Some((pose, now)) = pose.filter(|(pose, _)| pose.frame == places.frame) else {
            self.resting = None;
            return Vec::new();
        };
        let is_near = |(earlier, _): &(RobotPose, Time)| {
            (pose.x - earlier.x).hypot(pose.y - earlier.y) <= REST_TOLERANCE_M
                && turn_between(pose.yaw_deg, earlier.yaw_deg) <= REST_TOLERANCE_DEG
        };
        self.resting = self.resting.take().filter(is_near);
        let (_, since) = self.resting.get_or_insert_with(|| (pose.clone(), now));
        let is_at_rest = now.since(*since) >= REST_TIME;

        let mut stops = Vec::new();
        for place in &places.all {
            if check_stand(place, &pose).is_err() {
                self.visiting.remove(&place.name);
            } else if is_at_rest && self.visiting.insert(place.name.clone()) {
                stops.push(place.name.clone());
            }
        }
        stops
    }
}

fn turn_between(a_deg: f64, b_deg: f64) -> f64 {
    ((a_deg - b_deg + 180.0).rem_euclid(360.0) - 180.0).abs()
}
