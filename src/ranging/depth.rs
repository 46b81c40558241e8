//! Reads distances from depth cameras.
//!
//! [`PairedDepth`] is the depth that belongs to the picture's camera. If it is aligned with the picture and the camera
//! has not moved, a spot is read straight from its pixels. Otherwise, and for a box, the depth is turned into points
//! and the ray is cast into them. [`measure_with_others`] does the same with the robot's other depth cameras.

use std::time::Duration;

use glam::{DAffine3, DQuat, DVec2};

use super::sight::{
    Hit, MAX_TIME_GAP, NoDistance, Optics, Reading, SAME_MOMENT, Sight, camera_in, has_calibration, size_of,
};
use crate::blocking::off_thread;
use crate::doubt::{Check, Doubt};
use crate::frame::{Decoded, DepthMap};
use crate::sensors::SensorInput;
use crate::sensors::conventions::{ImageTopic, is_radial_depth};
use crate::sensors::patch::depth_at;
use crate::sensors::placement::optical_frame;
use crate::sensors::range::far_limit;
use crate::sensors::{Alignment, CameraFrame, Lens, Miss, RangeData, is_same_shape};

/// A slow depth camera's frame may be up to one of its periods from the picture, but never more than this.
const MAX_TIME_GAP_WHEN_SLOW: Duration = Duration::from_secs(1);
/// Two lenses agree at a spot if their rays through it differ by no more than this, which is about half a degree.
const MAX_RAY_GAP: f64 = 0.01;
/// A camera that has moved and turned less than this still sees the same at each pixel.
const UNMOVED_M: f64 = 0.005;
const UNTURNED_RAD: f64 = 0.002;
/// Two calibrations of the same lens differ in focal length by less than this fraction.
const FOCAL_LENGTH_TOLERANCE: f64 = 0.1;
/// How many depth cameras are tried besides the paired one.
const MAX_OTHER_CAMERAS: usize = 4;

/// A frame from the depth topic that is paired with a camera.
pub struct PairedDepth {
    pub frame: CameraFrame,
    alignment: Alignment,
}

/// A depth frame, and how it lies to a picture.
pub(super) struct DepthView {
    pub frame: CameraFrame,
    pub lens: Lens,
    /// Takes points from the picture's lens into the depth camera's.
    pub camera: DAffine3,
    /// If the two are aligned, the target's spot in the depth frame.
    aligned_spot: Option<DVec2>,
    pub doubt: Doubt,
}

/// Finds the paired depth frame that is nearest in time to `colour`. `pinned` is the one that was kept with the
/// picture. It may have left the history since, but a nearer one may also have arrived, so both are considered.
pub fn find_paired(
    colour: &CameraFrame,
    pinned: Option<CameraFrame>,
    sensors: &SensorInput,
) -> Result<PairedDepth, String> {
    let (source, kept) = sensors.cameras.depth_for(colour).ok_or_else(|| {
        format!("no depth topic or point cloud was found for {}; tools.depth_topics can name one", colour.topic)
    })?;
    let frame = pinned.into_iter().chain(kept).min_by_key(|depth| depth.apart_from(colour));
    let frame = frame.ok_or_else(|| format!("{} has sent no usable frame", source.topic))?;
    Ok(PairedDepth { frame, alignment: source.alignment })
}

impl PairedDepth {
    /// Whether the depth is said to be aligned with the picture: by the user, by its topic's name, or by having the
    /// same `frame_id`.
    pub fn claims_alignment(&self, colour: &CameraFrame) -> bool {
        let frame_id = &self.frame.frame.header.frame_id;
        self.alignment != Alignment::Unstated || (*frame_id == colour.frame.header.frame_id && !frame_id.is_empty())
    }

    /// The distance to the target according to this depth frame.
    pub async fn measure(&self, sight: &Sight<'_>, sensors: &SensorInput) -> Result<Hit, NoDistance> {
        let (colour, depth) = (sight.colour, &self.frame);
        let view = self.view(sight, sensors).await?;
        let (_, turn, shift) = view.camera.to_scale_rotation_translation();
        let is_in_place = turn.angle_between(DQuat::IDENTITY) <= UNTURNED_RAD && shift.length() <= UNMOVED_M;
        let words = match view.aligned_spot {
            Some(spot) if is_in_place && sight.aim.area.is_none() => {
                let ray = sight.aim.ray;
                let points_forward = ray.z > 0.0;
                if !points_forward {
                    return Err("a depth image cannot reach this far to the side".to_owned().into());
                }
                let metres = depth_at(&decode(depth).await?, spot).map_err(describe_hole)?;
                return Ok(view.into_hit(Reading { distance: f64::from(metres) / ray.z, nearest: None }, colour));
            }
            Some(_) if is_in_place => String::new(),
            Some(_) => "its nearest depth was taken from another place, and ".into(),
            None => self.describe_misalignment(colour),
        };
        view.cast_ray(sight).await.map_err(|unknown| unknown.with_prefix(&words))
    }

    /// How this depth frame lies to the picture.
    pub(super) async fn view(&self, sight: &Sight<'_>, sensors: &SensorInput) -> Result<DepthView, String> {
        let (colour, depth) = (sight.colour, &self.frame);
        check_gap(depth, colour, sensors)?;
        if !self.claims_alignment(colour) {
            let view = view_through_tf(depth, sight, sensors).await;
            return view.map_err(|reason| self.describe_misalignment(colour) + &reason);
        }
        let mut doubt = depth.doubt.clone();
        let (optics, spot) = self.optics_and_spot(sight, sensors, &mut doubt).await?;
        let motion = motion_between(depth, colour, sensors, &mut doubt).await?;
        let camera =
            DAffine3::from_translation(-optics.origin) * motion * DAffine3::from_translation(sight.optics.origin);
        Ok(DepthView { frame: depth.clone(), lens: optics.lens, camera, aligned_spot: Some(spot), doubt })
    }

    fn describe_misalignment(&self, colour: &CameraFrame) -> String {
        format!("{} is not aligned with {}, and ", self.frame.topic, colour.topic)
    }

    /// The optics of aligned depth, and the spot in the depth image through which the target's ray passes.
    async fn optics_and_spot(
        &self,
        sight: &Sight<'_>,
        sensors: &SensorInput,
        doubt: &mut Doubt,
    ) -> Result<(Optics, DVec2), String> {
        let (colour, depth) = (sight.colour, &self.frame);
        let has_same_shape = have_same_shape(colour, depth)?;
        if has_same_shape && self.alignment == Alignment::Vouched {
            return Ok((sight.optics, sight.spot));
        }
        let info = |frame: &CameraFrame| ImageTopic::parse(&frame.topic).camera_info();
        let has_own_lens = info(depth) != info(colour) && has_calibration(depth, sensors);
        if !has_same_shape && !has_own_lens {
            return Err(format!(
                "{} is not aligned with {}: their pictures have different shapes",
                depth.topic, colour.topic
            ));
        }
        let calibrated_topic = if has_own_lens { &depth.topic } else { &colour.topic };
        let optics = match Optics::of(depth, calibrated_topic, sensors).await {
            Ok(optics) => optics.inherit(doubt),
            Err(_) if has_same_shape => return Ok((sight.optics, sight.spot)),
            Err(reason) => return Err(reason),
        };
        doubt.add(&check_aligned_lens(depth, &optics.lens, sensors).await);
        let ray = sight.aim.ray;
        if has_same_shape && optics.lens.ray(sight.spot).is_some_and(|own| own.distance(ray) <= MAX_RAY_GAP) {
            Ok((optics, sight.spot))
        } else if has_own_lens {
            // The depth is cropped, or has a different lens model, so the ray is at another of its pixels.
            let spot =
                optics.lens.project(ray).ok_or_else(|| format!("this spot is outside the view of {}", depth.topic))?;
            Ok((optics, spot))
        } else {
            Err(format!("only one of {} and {} is rectified, so they differ at this spot", colour.topic, depth.topic))
        }
    }
}

/// Doubts a depth frame's lens if its topic's name says that it is aligned with a camera, but that camera has a
/// different focal length.
async fn check_aligned_lens(depth: &CameraFrame, lens: &Lens, sensors: &SensorInput) -> Doubt {
    let is_rectified = |frame: &CameraFrame| ImageTopic::parse(&frame.topic).is_rectified();
    let must_match = |colour: &CameraFrame| {
        have_same_shape(colour, depth) == Ok(true) && is_rectified(depth) == is_rectified(colour)
    };
    let Some(colour) = sensors.cameras.aligned_by_name_with(depth).filter(must_match) else { return Doubt::default() };
    let optics = Optics::of(&colour, &colour.topic, sensors).await;
    let zoom = optics.map_or(1.0, |optics| lens.width_in_radians() / optics.ignore_doubt().lens.width_in_radians());
    Check::Calibration.doubt_if((zoom - 1.0).abs() > FOCAL_LENGTH_TOLERANCE, || {
        format!("{} is aligned with {} by its name, but their focal lengths differ", depth.topic, colour.topic)
    })
}

/// Whether two frames have the same aspect ratio.
fn have_same_shape(a: &CameraFrame, b: &CameraFrame) -> Result<bool, String> {
    let shape =
        |frame: &CameraFrame| size_of(&frame.frame).map(|(width, height)| DVec2::new(width.into(), height.into()));
    Ok(is_same_shape(shape(a)?, shape(b)?))
}

fn describe_hole(miss: Miss) -> NoDistance {
    match miss {
        Miss::NoReading => {
            "the depth camera has no reading at this spot (a hole, or only its far limit)".to_owned().into()
        }
        other => other.into(),
    }
}

/// How the camera moved between a picture and its aligned depth. A camera that is not in TF is assumed to stand still.
async fn motion_between(
    depth: &CameraFrame,
    colour: &CameraFrame,
    sensors: &SensorInput,
    doubt: &mut Doubt,
) -> Result<DAffine3, String> {
    let tf = &sensors.robot.transforms;
    let Ok(optical) = optical_frame(&colour.frame.header.frame_id, tf) else { return Ok(DAffine3::IDENTITY) };
    let is_simultaneous = depth.apart_from(colour) <= SAME_MOMENT / 4;
    if is_simultaneous || tf.parent(&optical).is_none() {
        return Ok(DAffine3::IDENTITY);
    }
    tf.catch_up(&optical, depth.moment()).await;
    let motion = camera_in(&optical, depth.moment(), colour, tf);
    let motion =
        motion.map_err(|reason| format!("the camera may have moved between this picture and its depth: {reason}"))?;
    Ok(motion.inherit(doubt))
}

/// Tries the other depth cameras, which TF must relate to the picture's camera. `paired_topic` is the one to skip.
pub async fn measure_with_others(sight: &Sight<'_>, paired_topic: Option<&str>, sensors: &SensorInput) -> Option<Hit> {
    for depth in others(sight.colour, paired_topic, sensors) {
        if let Ok(view) = view_through_tf(&depth, sight, sensors).await
            && let Ok(hit) = view.cast_ray(sight).await
        {
            return Some(hit);
        }
    }
    None
}

/// The frames of the other depth cameras that are from the time of a picture.
pub(super) fn others(colour: &CameraFrame, paired_topic: Option<&str>, sensors: &SensorInput) -> Vec<CameraFrame> {
    // Careless drivers give every camera the same `frame_id`. Unpaired depth with the picture's `frame_id` could
    // therefore be mounted anywhere, so it is skipped.
    let is_other = |depth: &CameraFrame| {
        Some(&*depth.topic) != paired_topic
            && depth.frame.header.frame_id != colour.frame.header.frame_id
            && check_gap(depth, colour, sensors).is_ok()
    };
    sensors.cameras.depths_near(colour).into_iter().filter(is_other).take(MAX_OTHER_CAMERAS).collect()
}

/// Refuses a depth frame that is too far in time from the picture.
fn check_gap(depth: &CameraFrame, colour: &CameraFrame, sensors: &SensorInput) -> Result<(), String> {
    let status = sensors.cameras.status().into_iter().find(|camera| *camera.topic == *depth.topic);
    let period = status.and_then(|status| Duration::try_from_secs_f64(1.0 / status.rate_hz?).ok());
    let gap = depth.apart_from(colour);
    let allowed = period.unwrap_or_default().clamp(MAX_TIME_GAP, MAX_TIME_GAP_WHEN_SLOW);
    if Check::Simultaneity.fails(gap > allowed) {
        return Err(format!("the nearest frame on {} is {:.1} s from this picture", depth.topic, gap.as_secs_f64()));
    }
    Ok(())
}

/// Decodes a depth frame. Readings at a simulator's far limit are removed, as they mean that nothing is in range.
pub async fn decode(depth: &CameraFrame) -> Result<DepthMap, String> {
    let frame = depth.frame.clone();
    let topic = depth.topic.clone();
    if is_radial_depth(&topic) {
        return Err(format!("{topic} holds distances along each ray, and not depth; use DepthPlanar"));
    }
    off_thread(move || match frame.decode() {
        Ok(Decoded::Depth(mut map)) => {
            if let Some(limit) = far_limit(map.values()) {
                map.discard_beyond(limit);
            }
            Ok(map)
        }
        Ok(_) => Err(format!("{topic} does not hold depth")),
        Err(fault) => Err(format!("the frame on {topic} is unusable, as {fault}")),
    })
    .await
}

/// How depth that is not aligned with the picture lies to it, according to TF.
pub(super) async fn view_through_tf(
    depth: &CameraFrame,
    sight: &Sight<'_>,
    sensors: &SensorInput,
) -> Result<DepthView, String> {
    let tf = &sensors.robot.transforms;
    let mut doubt = depth.doubt.clone();
    let optical = tf.wait_for(|tf| optical_frame(&depth.frame.header.frame_id, tf)).await?;
    let lens = sight.lens_in(&optical, depth.moment(), tf).await?.inherit(&mut doubt);
    let optics = Optics::of(depth, &depth.topic, sensors).await?.inherit(&mut doubt);
    doubt.add(&check_aligned_lens(depth, &optics.lens, sensors).await);
    let camera = DAffine3::from_translation(-optics.origin) * lens;
    Ok(DepthView { frame: depth.clone(), lens: optics.lens, camera, aligned_spot: None, doubt })
}

impl DepthView {
    /// Turns the depth into points, and casts the target's ray into them.
    async fn cast_ray(self, sight: &Sight<'_>) -> Result<Hit, NoDistance> {
        let (map, aim, lens, camera) = (decode(&self.frame).await?, sight.aim, self.lens, self.camera);
        // Unlike a lidar, depth has a reading in every pixel. Nothing can hide between readings, so there is no need to
        // compare the picture's colours.
        let reading = off_thread(move || aim.read(&range_data(&map, &lens), camera, |_| true)).await?;
        Ok(self.into_hit(reading, sight.colour))
    }

    fn into_hit(self, reading: Reading, colour: &CameraFrame) -> Hit {
        Hit { reading, source: self.frame.topic.to_string(), gap: self.frame.apart_from(colour), doubt: self.doubt }
    }
}

/// The 3D point of each pixel that has a reading.
pub(super) fn range_data(map: &DepthMap, lens: &Lens) -> RangeData {
    let (width, height) = map.size();
    let pixels = (0..height).flat_map(|y| (0..width).map(move |x| (x, y)));
    let points = pixels.filter_map(|(x, y)| lens.depth_point(map, x, y)).collect();
    RangeData::of_depth(points, (lens.width_in_radians() / f64::from(width)) as f32)
}
