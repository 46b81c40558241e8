//! Reads distances from point clouds. [`measure`] tries each cloud, and sums them up in a [`CloudResult`].
//!
//! A lidar's rings are far apart, and a thin thing can lie wholly between them. So a spot gets a distance only if a
//! return lies on it, and the picture shows the same thing at the returns around it. A box gives the thing's extent, so
//! it can use all the returns on the thing.

use std::cell::LazyCell;
use std::time::Duration;

use glam::{DAffine3, DVec2, DVec3, Vec3};

use super::sight::{Aim, Hit, MAX_TIME_GAP, NoDistance, Reading, Sight};
use crate::blocking::off_thread;
use crate::doubt::{Check, Doubt};
use crate::frame::{Colour, Pixels};
use crate::sensors::SensorInput;
use crate::sensors::conventions::names_optical_frame;
use crate::sensors::{CloudReading, Lens, Miss, RangeData};

/// A return within this angle of a spot is on it: half a degree, which is about as well as a model points.
const ON_THE_SPOT: f32 = 0.009;
/// Two pixels show the same thing if no channel differs by more than a sixth of its value, plus a camera's noise.
const COLOUR_TOLERANCE_DIVISOR: u8 = 6;
const COLOUR_NOISE: u8 = 6;

/// What the clouds say about a target.
#[derive(Default)]
pub struct CloudResult {
    /// The nearest surface that any cloud has there.
    pub hit: Option<Hit>,
    /// The reason for each cloud that has no distance.
    pub reasons: Vec<String>,
    /// Whether a cloud was too much newer than the picture. Clouds are subscribed to on demand, so the first picture is
    /// often older than all of them, and a new one would work.
    pub needs_new_picture: bool,
}

/// Measures a target in each cloud, and keeps the nearest hit.
pub async fn measure(sight: &Sight<'_>, clouds: Vec<CloudReading>, sensors: &SensorInput) -> CloudResult {
    let mut result = CloudResult::default();
    for reading in clouds {
        let gap = reading.moment.apart_from(sight.colour.moment());
        let measured = if Check::Simultaneity.fails(gap > MAX_TIME_GAP) {
            result.needs_new_picture |= reading.moment.time > sight.colour.time;
            Err(format!("it has no cloud from within {:.1} s of this picture", gap.as_secs_f64()).into())
        } else {
            measure_in(&reading, gap, sight, sensors).await
        };
        match measured {
            Ok(hit) if result.hit.as_ref().is_none_or(|other| hit.reading.distance < other.reading.distance) => {
                result.hit = Some(hit)
            }
            Ok(_) => {}
            Err(unknown) => result.reasons.push(format!("{}: {}", reading.topic, unknown.reason)),
        }
    }
    result
}

/// Measures a target in one cloud. `gap` is the time between the cloud and the picture.
async fn measure_in(
    reading: &CloudReading,
    gap: Duration,
    sight: &Sight<'_>,
    sensors: &SensorInput,
) -> Result<Hit, NoDistance> {
    let (camera, up, doubt) = view(reading, sight, sensors).await?;
    let (cloud, frame, lens, aim) = (reading.cloud.clone(), sight.colour.frame.clone(), sight.optics.lens, sight.aim);
    let pixels = move || frame.decode().ok().map(|decoded| decoded.into_picture().0);
    let found = off_thread(move || read(cloud.plausible_points()?, up, camera, (&lens, aim), pixels)).await?;
    Ok(Hit { reading: found, source: reading.topic.clone(), gap, doubt })
}

/// The transform from the picture's lens into a cloud's frame, that frame's vertical axis, and any doubt about both.
pub(super) async fn view(
    reading: &CloudReading,
    sight: &Sight<'_>,
    sensors: &SensorInput,
) -> Result<(DAffine3, Vec3, Doubt), String> {
    let sensor = &reading.cloud.header.frame_id;
    let tf = &sensors.robot.transforms;
    if tf.is_above_robot(sensor) {
        return Err(format!("it is in the frame {sensor}, and so is not one sensor's view"));
    }
    if tf.is_on_other_robot(sensor) {
        return Err("it is another robot's".into());
    }
    let mut doubt = reading.doubt.clone();
    let camera = sight.lens_in(sensor, reading.moment, tf).await?.inherit(&mut doubt);
    Ok((camera, if names_optical_frame(sensor) { Vec3::Y } else { Vec3::Z }, doubt))
}

/// Reads a target in a cloud's points. `pixels` gives the frame as the camera sent it. It blocks.
pub(super) fn read(
    points: Vec<Vec3>,
    up: Vec3,
    camera: DAffine3,
    (lens, aim): (&Lens, Aim),
    pixels: impl FnOnce() -> Option<Pixels>,
) -> Result<Reading, NoDistance> {
    let (data, picture) = (RangeData::of_cloud(points, up), LazyCell::new(pixels));
    let looks_the_same =
        |point: Vec3| picture.as_ref().is_some_and(|pixels| look_alike(pixels, lens, aim.ray, point.as_dvec3()));
    let reading = aim.read(&data, camera, looks_the_same)?;
    if aim.area.is_none() {
        let around = data.returns_around(camera.as_affine3a(), (aim.ray * reading.distance).as_vec3());
        if Check::Target.fails(!are_on_the_thing(&around, aim.ray.as_vec3(), looks_the_same)) {
            return Err(Miss::BetweenReadings.into());
        }
    }
    Ok(reading)
}

/// Whether the returns around a ray are on the thing that the picture shows there.
///
/// The lidar has a different viewpoint from the camera, so even a return on the spot may come from behind a thin thing
/// that the lidar missed. A thing that thin does not also cover the returns of the next ring, so the picture has
/// another colour at those.
fn are_on_the_thing(returns: &[Vec3], ray: Vec3, looks_the_same: impl Fn(Vec3) -> bool) -> bool {
    let (on_spot, beside): (Vec<Vec3>, Vec<Vec3>) =
        returns.iter().partition(|point| point.angle_between(ray) <= ON_THE_SPOT);
    !on_spot.is_empty() && beside.into_iter().all(looks_the_same)
}

/// Whether a picture has the same colour in two directions.
fn look_alike(pixels: &Pixels, lens: &Lens, a: DVec3, b: DVec3) -> bool {
    let colour_of = |point: DVec3| lens.project(point).map(|spot| colour_at(pixels, spot));
    let is_same = |(a, b): (u8, u8)| a.abs_diff(b) <= a.max(b) / COLOUR_TOLERANCE_DIVISOR + COLOUR_NOISE;
    let (Some(a), Some(b)) = (colour_of(a), colour_of(b)) else { return false };
    a.into_iter().zip(b).all(is_same)
}

fn colour_at(pixels: &Pixels, spot: DVec2) -> Colour {
    let (width, height) = pixels.size();
    let index = |position: f64, side: u32| ((position * f64::from(side)) as u32).min(side - 1) as usize;
    pixels.rgb().as_chunks().0[index(spot.y, height) * width as usize + index(spot.x, width)]
}
