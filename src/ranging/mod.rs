//! Finds the distance along a camera's line of sight, from the robot's depth cameras and lidars.
//!
//! A [`Sight`] is the line of sight to a [`Target`] in a frame. A range sensor answers it with a [`Hit`].
//! [`StoredRanges`] keeps what that takes with a remembered picture.
//!
//! - `sight`: turns a target into rays of the camera, and moves those through TF into a range sensor's frame.
//! - `depth`: reads a distance from a depth camera.
//! - `cloud`: reads a distance from a point cloud.
//! - `cross_check`: cross-checks depth cameras, laser scanners and lidars against each other.
//! - `stored`: chooses the range data to keep with a picture, and measures in it later.
//! - `packing`: makes that data small.

pub mod cloud;
pub mod cross_check;
pub mod depth;
mod packing;
mod sight;
mod stored;

use crate::doubt::Observation;
use crate::sensors::{CameraFrame, SensorInput};
pub use sight::{Aim, Hit, MAX_TIME_GAP, NoDistance, Optics, Sight, Target};
pub use stored::StoredRanges;

/// Whether there is a point cloud topic, and TF with which to relate it to a camera.
pub fn has_clouds(sensors: &SensorInput) -> bool {
    !sensors.robot.graph().clouds().is_empty() && !sensors.robot.transforms.is_empty()
}

/// The optics of a picture's camera, or the most useful reason why they are unknown.
pub async fn optics_of(
    colour: &CameraFrame,
    paired_depth: &Result<depth::PairedDepth, String>,
    sensors: &SensorInput,
) -> Result<Observation<Optics>, String> {
    let optics = Optics::of(colour, &colour.topic, sensors).await;
    match (optics, paired_depth) {
        // Aligned depth has the picture's intrinsics, and some drivers publish them only there.
        (Err(missing), Ok(paired)) if paired.claims_alignment(colour) && !sight::has_calibration(colour, sensors) => {
            Optics::of(colour, &paired.frame.topic, sensors).await.map_err(|_| missing)
        }
        // We subscribe to the intrinsics only if there is something to measure with. So the lack of depth is the real
        // cause.
        (Err(_), Err(no_depth)) if !has_clouds(sensors) => Err(no_depth.clone()),
        (optics, _) => optics,
    }
}
