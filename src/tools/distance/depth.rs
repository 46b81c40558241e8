//! Distances from depth cameras, aligned with the picture or not.

use std::time::Duration;

use glam::{DAffine3, DQuat, DVec2, DVec3, Vec3};

use super::{Hit, Sight, calibration_is_missing, camera_in, lens_from, lens_of, size_of, wait_for_camera_in};
use crate::frame::{Decoded, DepthMap};
use crate::sensors::conventions::ImageTopic;
use crate::sensors::placement::optical_frame;
use crate::sensors::{Alignment, CameraFrame, Lens, RangeData, Transforms, is_same_shape};
use crate::tools::{Context, off_thread};

/// How far apart in time the picture and its depth may be: a slow depth camera gets more room.
pub const GAP_ALLOWED: Duration = Duration::from_millis(250);
const GAP_ALLOWED_WHEN_SLOW: Duration = Duration::from_secs(1);
pub const TOO_CLOSE: &str = "something at this spot is too close for the depth camera to measure";
/// In aligned depth, the patch is 5 by 5 pixels.
const PATCH_RADIUS: u32 = 2;
const MIN_READINGS: usize = 7;
/// In other depth, the readings around the spot may be this many pixels from it.
const REACH_PIXELS: f64 = 3.0;
/// How far apart two rays may be and still count as one: about half a degree.
const MAX_RAY_GAP: f64 = 0.01;
/// A camera that has moved less than this still has the same distances.
const UNMOVED_M: f64 = 0.02;
const MAX_OTHERS: usize = 4;

/// The depth that is paired with a camera.
pub struct OwnDepth {
    pub frame: CameraFrame,
    alignment: Alignment,
}

/// The pinned frame may have left the history, and a nearer one may have arrived since.
pub fn own(colour: &CameraFrame, pinned: Option<CameraFrame>, context: &Context) -> Result<OwnDepth, String> {
    let (source, kept) = context.cameras.depth_for(colour).ok_or_else(|| {
        format!("no depth topic or point cloud was found for {}; tools.depth_topics can name one", colour.topic)
    })?;
    let frame = pinned.into_iter().chain(kept).min_by_key(|depth| depth.apart_from(colour));
    let frame = frame.ok_or_else(|| format!("{} has sent no usable frame", source.topic))?;
    Ok(OwnDepth { frame, alignment: source.alignment })
}

impl OwnDepth {
    /// Whether the user, its name or its `frame_id` says that it looks from where the camera does.
    pub fn claims_alignment(&self, colour: &CameraFrame) -> bool {
        let frame_id = &self.frame.frame.header.frame_id;
        self.alignment != Alignment::Unstated || (*frame_id == colour.frame.header.frame_id && !frame_id.is_empty())
    }

    pub async fn measure(&self, sight: &Sight<'_>, context: &Context) -> Result<Hit, String> {
        let (colour, depth) = (sight.colour, &self.frame);
        check_gap(depth, colour, context)?;
        if !self.claims_alignment(colour) {
            return through_tf(depth, sight, context)
                .await
                .map_err(|reason| format!("{} is not aligned with {}, and {reason}", depth.topic, colour.topic));
        }
        let shape =
            |frame: &CameraFrame| size_of(&frame.frame).map(|(width, height)| DVec2::new(width.into(), height.into()));
        let has_same_shape = is_same_shape(shape(colour)?, shape(depth)?);
        let info = |frame: &CameraFrame| ImageTopic::parse(&frame.topic).camera_info();
        let has_own_lens = info(depth) != info(colour) && !calibration_is_missing(depth, context);
        if !has_same_shape && !has_own_lens {
            return Err(format!(
                "{} is not aligned with {}: their pictures have different shapes",
                depth.topic, colour.topic
            ));
        }
        let lens = lens_from(if has_own_lens { &depth.topic } else { &colour.topic }, depth, context);
        let is_same_ray = |lens: &Lens| lens.ray(sight.spot).is_some_and(|ray| ray.distance(sight.ray) <= MAX_RAY_GAP);
        let (spot, lens) = match lens {
            _ if has_same_shape && self.alignment == Alignment::Vouched => (sight.spot, sight.lens),
            Ok(lens) if has_same_shape && is_same_ray(&lens) => (sight.spot, lens),
            // Cropped, or through another lens, but from the same place.
            Ok(lens) if has_own_lens => {
                let outside = || format!("this spot is outside the view of {}", depth.topic);
                (lens.project(sight.ray).ok_or_else(outside)?, lens)
            }
            Ok(_) => {
                return Err(format!(
                    "only one of {} and {} is rectified, so they differ at this spot",
                    colour.topic, depth.topic
                ));
            }
            Err(_) if has_same_shape => (sight.spot, sight.lens),
            Err(reason) => return Err(reason),
        };
        let Some(motion) = motion_between(depth, colour, &context.robot.transforms).await else {
            return Ok(hit(aligned(depth, spot, sight.ray).await?, depth, colour));
        };
        let measured = along_ray(depth, lens, motion, sight).await;
        measured.map_err(|reason| format!("the camera moved between this picture and its nearest depth, and {reason}"))
    }
}

/// How the camera moved between a picture and its aligned depth, if TF shows that it did.
async fn motion_between(depth: &CameraFrame, colour: &CameraFrame, tf: &Transforms) -> Option<DAffine3> {
    let optical = optical_frame(&colour.frame.header.frame_id, tf).ok()?;
    tf.catch_up(&optical, depth.moment()).await;
    let motion = camera_in(&optical, depth.moment(), colour, tf).ok()?;
    let (_, rotation, translation) = motion.to_scale_rotation_translation();
    (rotation.angle_between(DQuat::IDENTITY) > MAX_RAY_GAP || translation.length() > UNMOVED_M).then_some(motion)
}

/// Tries the depth cameras that are not paired with this one, but that TF places.
pub async fn measure_with_others(sight: &Sight<'_>, own: Option<&str>, context: &Context) -> Option<Hit> {
    let colour = sight.colour;
    // Careless drivers give every camera one `frame_id`, so that alone proves nothing here.
    let is_other = |depth: &CameraFrame| {
        Some(&*depth.topic) != own
            && depth.frame.header.frame_id != colour.frame.header.frame_id
            && check_gap(depth, colour, context).is_ok()
    };
    for depth in context.cameras.depths_near(colour).into_iter().filter(is_other).take(MAX_OTHERS) {
        if let Ok(hit) = through_tf(&depth, sight, context).await {
            return Some(hit);
        }
    }
    None
}

fn check_gap(depth: &CameraFrame, colour: &CameraFrame, context: &Context) -> Result<(), String> {
    let status = context.cameras.status().into_iter().find(|camera| *camera.topic == *depth.topic);
    let period = status.and_then(|status| Duration::try_from_secs_f64(1.0 / status.rate_hz?).ok());
    match depth.apart_from(colour) {
        gap if gap <= period.unwrap_or_default().clamp(GAP_ALLOWED, GAP_ALLOWED_WHEN_SLOW) => Ok(()),
        gap => Err(format!("the nearest frame on {} is {:.1} s from this picture", depth.topic, gap.as_secs_f64())),
    }
}

fn hit(point: DVec3, depth: &CameraFrame, colour: &CameraFrame) -> Hit {
    Hit { point, source: depth.topic.to_string(), gap_s: depth.apart_from(colour).as_secs_f64() }
}

async fn decode(depth: &CameraFrame) -> Result<DepthMap, String> {
    let frame = depth.frame.clone();
    match off_thread(move || frame.decode()).await {
        Ok(Decoded::Depth(map)) => Ok(map),
        Ok(_) => Err(format!("{} does not hold depth", depth.topic)),
        Err(fault) => Err(format!("the frame on {} is unusable, as {fault}", depth.topic)),
    }
}

/// Reads depth that shares the camera's optical frame, at the spot where it has this ray.
async fn aligned(depth: &CameraFrame, spot: DVec2, ray: DVec3) -> Result<DVec3, String> {
    let metres = patch_median(&decode(depth).await?, spot)?;
    (ray.z > 0.0)
        .then(|| ray / ray.z * f64::from(metres))
        .ok_or_else(|| "a depth image cannot reach this far to the side".into())
}

/// The median is a real reading, so a patch across an edge gives one side, never the air between.
fn patch_median(map: &DepthMap, spot: DVec2) -> Result<f32, &'static str> {
    let around = |position: f64, side: u32| {
        let centre = ((position * f64::from(side)) as u32).min(side - 1);
        centre.saturating_sub(PATCH_RADIUS)..=centre + PATCH_RADIUS
    };
    let (width, height) = map.size();
    let patch = around(spot.y, height).flat_map(|y| around(spot.x, width).map(move |x| (x, y)));
    let reading = |(x, y)| if map.is_too_close(x, y) { Some(f32::NEG_INFINITY) } else { map.at(x, y) };
    let mut readings: Vec<f32> = patch.filter_map(reading).collect();
    if readings.len() < MIN_READINGS {
        return Err("the depth camera has no reading at this spot (a hole)");
    }
    readings.sort_by(f32::total_cmp);
    Some(readings[(readings.len() - 1) / 2]).filter(|median| median.is_finite()).ok_or(TOO_CLOSE)
}

async fn through_tf(depth: &CameraFrame, sight: &Sight<'_>, context: &Context) -> Result<Hit, String> {
    let tf = &context.robot.transforms;
    let optical = tf.wait_for(|tf| optical_frame(&depth.frame.header.frame_id, tf)).await?;
    let camera = wait_for_camera_in(&optical, depth.moment(), sight.colour, tf).await?;
    along_ray(depth, lens_of(depth, context)?, camera, sight).await
}

/// Reads depth that was taken from elsewhere. `camera` takes points from the picture's frame into the depth's.
async fn along_ray(depth: &CameraFrame, lens: Lens, camera: DAffine3, sight: &Sight<'_>) -> Result<Hit, String> {
    let map = decode(depth).await?;
    let ray = sight.ray;
    let distance = off_thread(move || range_data(&map, &lens).distance(camera.as_affine3a(), ray.as_vec3())).await;
    Ok(hit(ray * f64::from(distance.map_err(|miss| miss.to_string())?), depth, sight.colour))
}

fn range_data(map: &DepthMap, lens: &Lens) -> RangeData {
    let (width, height) = map.size();
    let size = DVec2::new(width.into(), height.into());
    let point = |(x, y): (u32, u32)| {
        let metres = map.at(x, y)?;
        let ray = lens.ray((DVec2::new(x.into(), y.into()) + 0.5) / size).filter(|ray| ray.z > 0.0)?;
        Some((ray / ray.z).as_vec3() * metres)
    };
    let points = (0..height).flat_map(|y| (0..width).map(move |x| (x, y))).filter_map(point).collect();
    RangeData { points, up: Vec3::Y, reach: (lens.width_in_radians() / size.x * REACH_PIXELS) as f32 }
}
