//! Distances from point clouds.
//!
//! Clouds are subscribed to only when wanted, so the nearest may be seconds from the picture. TF
//! makes up for the robot's motion. It cannot for things that move, so the spot must look the same
//! at both times.

use glam::{DVec2, DVec3, Vec3};

use super::depth::GAP_ALLOWED;
use super::{Hit, Sight, camera_in, wait_for_camera_in};
use crate::frame::{Frame, Region};
use crate::sensors::conventions::names_optical_frame;
use crate::sensors::placement::optical_frame;
use crate::sensors::{CloudReading, Moment, RangeData};
use crate::tools::{Context, off_thread};

/// The patch that is compared, as a share of the picture's width.
const PATCH: f64 = 0.01;
/// How much its mean colour may differ, of 255.
const SAME_COLOUR: f64 = 20.0;

/// The nearest surface that any cloud has on the ray, or else each cloud's reason.
pub async fn measure(sight: &Sight<'_>, context: &Context) -> Result<Hit, Vec<String>> {
    let topics = context.robot.graph().clouds();
    if topics.is_empty() {
        return Err(Vec::new());
    }
    let mut reasons = Vec::new();
    let mut hits = Vec::new();
    for reading in context.robot.clouds.nearest(sight.colour.time, topics.len()).await {
        match measure_in(&reading, sight, context).await {
            Ok(hit) => hits.push(hit),
            Err(reason) => reasons.push(format!("{}: {reason}", reading.topic)),
        }
    }
    if hits.is_empty() && reasons.is_empty() {
        reasons.push(format!("no point cloud has come on {}", topics[0].topic));
    }
    hits.into_iter().min_by(|a, b| a.point.length().total_cmp(&b.point.length())).ok_or(reasons)
}

async fn measure_in(reading: &CloudReading, sight: &Sight<'_>, context: &Context) -> Result<Hit, String> {
    let cloud = reading.cloud.clone();
    let sensor = &reading.cloud.header.frame_id;
    let tf = &context.robot.transforms;
    if tf.is_above_robot(sensor) {
        return Err(format!("it is in the frame {sensor}, and so is not one sensor's view"));
    }
    let then = Moment { stamp_ns: cloud.header.stamp_ns, time: reading.time };
    let camera = wait_for_camera_in(sensor, then, sight.colour, tf).await?;
    let up = if names_optical_frame(sensor) { Vec3::Y } else { Vec3::Z };
    let ray = sight.ray;
    let distance = off_thread(move || {
        let data = RangeData::of_cloud(cloud.points()?, up);
        data.distance(camera.as_affine3a(), ray.as_vec3()).map_err(|miss| miss.to_string())
    });
    let point = ray * f64::from(distance.await?);

    let gap = reading.time.abs_diff(sight.colour.time);
    if gap > GAP_ALLOWED && !is_unchanged(point, reading, sight, context).await.unwrap_or(false) {
        return Err(format!(
            "its nearest cloud is {:.1} s from this picture, and the camera does not show the spot unchanged by \
             then; get a new picture, and measure in that",
            gap.as_secs_f64()
        ));
    }
    Ok(Hit { point, source: reading.topic.clone(), gap_s: gap.as_secs_f64() })
}

/// Whether the point looks the same in the frame of the cloud's time. `None` if that frame cannot tell.
async fn is_unchanged(point: DVec3, reading: &CloudReading, sight: &Sight<'_>, context: &Context) -> Option<bool> {
    let past = context.cameras.recall(Some(&sight.colour.topic)).ok()?;
    let frames = context.cameras.past(Some(&sight.colour.topic)).ok()?;
    let nearest = frames.into_iter().min_by_key(|frame| frame.time.abs_diff(reading.time));
    // A still scene keeps no frame of that time, but the newest shows the same.
    let changes = past.coverage.still.gaps_in(&(reading.time..past.newest.time - GAP_ALLOWED * 2));
    let witness = nearest.filter(|frame| frame.time.abs_diff(reading.time) <= GAP_ALLOWED * 2);
    let witness = witness.or(Some(past.newest).filter(|newest| changes.is_empty() && newest.time > reading.time))?;
    let tf = &context.robot.transforms;
    let optical = optical_frame(&witness.frame.header.frame_id, tf).ok()?;
    let spot =
        sight.lens.project(camera_in(&optical, witness.moment(), sight.colour, tf).ok()?.transform_point3(point))?;
    let (first, first_spot) = (sight.colour.frame.clone(), sight.spot);
    off_thread(move || {
        Some((mean_colour(&first, first_spot)? - mean_colour(&witness.frame, spot)?).abs().max_element() <= SAME_COLOUR)
    })
    .await
}

fn mean_colour(frame: &Frame, spot: DVec2) -> Option<DVec3> {
    let (pixels, _) = frame.decode().ok()?.into_picture();
    let (width, height) = pixels.size();
    let side = ((f64::from(width) * PATCH) as u32).clamp(1, height);
    let start = |position: f64, length: u32| {
        ((position * f64::from(length)) as u32).saturating_sub(side / 2).min(length - side)
    };
    let patch =
        pixels.crop(Region { left: start(spot.x, width), top: start(spot.y, height), width: side, height: side });
    let colours = patch.rgb().as_chunks().0.iter().map(|colour| DVec3::from_array(colour.map(f64::from)));
    Some(colours.sum::<DVec3>() / f64::from(side * side))
}
