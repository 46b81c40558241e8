//! Distances from depth cameras, aligned with the picture or not.

use std::time::Duration;

use glam::{DAffine3, DQuat, DVec2};

use super::sight::{GAP_ALLOWED, Hit, Optics, SAME_MOMENT, Sight, Unknown, camera_in, has_calibration, size_of};
use crate::doubt::{Check, Doubt};
use crate::frame::{Decoded, DepthMap};
use crate::sensors::conventions::{ImageTopic, is_radial_depth};
use crate::sensors::patch::depth_at;
use crate::sensors::placement::optical_frame;
use crate::sensors::range::far_limit;
use crate::sensors::{Alignment, CameraFrame, Lens, Miss, RangeData, is_same_shape};
use crate::tools::{Context, off_thread};

/// A slow depth camera's frame may be up to one period from the picture, but no more than this.
const GAP_ALLOWED_WHEN_SLOW: Duration = Duration::from_secs(1);
/// How far apart two lenses' rays through one spot may be and still count as one: about half a degree.
const MAX_RAY_GAP: f64 = 0.01;
/// A camera that has moved and turned less than this still sees the same at each pixel.
const UNMOVED_M: f64 = 0.005;
const UNTURNED_RAD: f64 = 0.002;
/// Two calibrations of one lens differ by less than this share.
const SAME_FOCAL_LENGTH: f64 = 0.1;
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

    pub async fn measure(&self, sight: &Sight<'_>, context: &Context) -> Result<Hit, Unknown> {
        let (colour, depth) = (sight.colour, &self.frame);
        check_gap(depth, colour, context)?;
        if !self.claims_alignment(colour) {
            let words = format!("{} is not aligned with {}, and ", depth.topic, colour.topic);
            return through_tf(depth, sight, context).await.map_err(|unknown| unknown.after(&words));
        }
        let mut doubt = depth.doubt.clone();
        let (view, spot) = self.view_and_spot(sight, context, &mut doubt).await?;
        let motion = motion_between(depth, colour, context, &mut doubt).await?;
        let lens = DAffine3::from_translation(-view.origin) * motion * DAffine3::from_translation(sight.view.origin);
        let (_, turn, shift) = lens.to_scale_rotation_translation();
        let is_in_place = turn.angle_between(DQuat::IDENTITY) <= UNTURNED_RAD && shift.length() <= UNMOVED_M;

        let distance = if is_in_place && sight.aim.area.is_none() {
            let ray = Some(sight.aim.ray).filter(|ray| ray.z > 0.0);
            let ray = ray.ok_or_else(|| "a depth image cannot reach this far to the side".to_owned())?;
            let metres = depth_at(&decode(depth).await?, spot).map_err(describe_hole)?;
            f64::from(metres) / ray.z
        } else {
            let words = if is_in_place { "" } else { "its nearest depth was taken from another place, and " };
            along_ray(depth, view.lens, lens, sight).await.map_err(|unknown| unknown.after(words))?
        };
        Ok(Hit { distance, source: depth.topic.to_string(), gap: depth.apart_from(colour), doubt })
    }

    /// The lens of aligned depth, and the spot at which it has the picture's ray.
    async fn view_and_spot(
        &self,
        sight: &Sight<'_>,
        context: &Context,
        doubt: &mut Doubt,
    ) -> Result<(Optics, DVec2), String> {
        let (colour, depth) = (sight.colour, &self.frame);
        let has_same_shape = have_same_shape(colour, depth)?;
        if has_same_shape && self.alignment == Alignment::Vouched {
            return Ok((sight.view, sight.spot));
        }
        let info = |frame: &CameraFrame| ImageTopic::parse(&frame.topic).camera_info();
        let has_own_lens = info(depth) != info(colour) && has_calibration(depth, context);
        if !has_same_shape && !has_own_lens {
            return Err(format!(
                "{} is not aligned with {}: their pictures have different shapes",
                depth.topic, colour.topic
            ));
        }
        let view = match Optics::of(depth, if has_own_lens { &depth.topic } else { &colour.topic }, context).await {
            Ok(view) => view.inherit(doubt),
            Err(_) if has_same_shape => return Ok((sight.view, sight.spot)),
            Err(reason) => return Err(reason),
        };
        doubt.add(&check_aligned_lens(depth, &view.lens, context).await);
        let ray = sight.aim.ray;
        if has_same_shape && view.lens.ray(sight.spot).is_some_and(|own| own.distance(ray) <= MAX_RAY_GAP) {
            Ok((view, sight.spot))
        } else if has_own_lens {
            // It is cropped, or seen through another lens.
            Ok((
                view,
                view.lens.project(ray).ok_or_else(|| format!("this spot is outside the view of {}", depth.topic))?,
            ))
        } else {
            Err(format!("only one of {} and {} is rectified, so they differ at this spot", colour.topic, depth.topic))
        }
    }
}

/// Doubts the lens of a depth frame if its name says that it is aligned with a camera that has another one.
async fn check_aligned_lens(depth: &CameraFrame, lens: &Lens, context: &Context) -> Doubt {
    let is_rectified = |frame: &CameraFrame| ImageTopic::parse(&frame.topic).is_rectified();
    let must_match = |colour: &CameraFrame| {
        have_same_shape(colour, depth) == Ok(true) && is_rectified(depth) == is_rectified(colour)
    };
    let Some(colour) = context.cameras.aligned_by_name_with(depth).filter(must_match) else { return Doubt::default() };
    let view = Optics::of(&colour, &colour.topic, context).await;
    let zoom = view.map_or(1.0, |view| lens.width_in_radians() / view.regardless().lens.width_in_radians());
    Check::Calibration.doubt_if((zoom - 1.0).abs() > SAME_FOCAL_LENGTH, || {
        format!("{} is aligned with {} by its name, but their focal lengths differ", depth.topic, colour.topic)
    })
}

fn have_same_shape(a: &CameraFrame, b: &CameraFrame) -> Result<bool, String> {
    let shape =
        |frame: &CameraFrame| size_of(&frame.frame).map(|(width, height)| DVec2::new(width.into(), height.into()));
    Ok(is_same_shape(shape(a)?, shape(b)?))
}

fn describe_hole(miss: Miss) -> Unknown {
    match miss {
        Miss::NoReading => {
            "the depth camera has no reading at this spot (a hole, or only its far limit)".to_owned().into()
        }
        other => other.into(),
    }
}

/// How the camera moved between a picture and its aligned depth. One that TF does not have is taken to stand still.
async fn motion_between(
    depth: &CameraFrame,
    colour: &CameraFrame,
    context: &Context,
    doubt: &mut Doubt,
) -> Result<DAffine3, String> {
    let tf = &context.robot.transforms;
    let optical = optical_frame(&colour.frame.header.frame_id, tf).ok();
    let Some(optical) =
        optical.filter(|optical| depth.apart_from(colour) > SAME_MOMENT / 4 && tf.parent(optical).is_some())
    else {
        return Ok(DAffine3::IDENTITY);
    };
    tf.catch_up(&optical, depth.moment()).await;
    let motion = camera_in(&optical, depth.moment(), colour, tf);
    let motion =
        motion.map_err(|reason| format!("the camera may have moved between this picture and its depth: {reason}"))?;
    Ok(motion.inherit(doubt))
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
    let gap = depth.apart_from(colour);
    if Check::Simultaneity.fails(gap > period.unwrap_or_default().clamp(GAP_ALLOWED, GAP_ALLOWED_WHEN_SLOW)) {
        return Err(format!("the nearest frame on {} is {:.1} s from this picture", depth.topic, gap.as_secs_f64()));
    }
    Ok(())
}

pub async fn decode(depth: &CameraFrame) -> Result<DepthMap, String> {
    let frame = depth.frame.clone();
    let topic = depth.topic.clone();
    if is_radial_depth(&topic) {
        return Err(format!("{topic} holds distances along each ray, and not depth; use DepthPlanar"));
    }
    off_thread(move || match frame.decode() {
        Ok(Decoded::Depth(mut map)) => {
            if let Some(limit) = far_limit(map.readings()) {
                map.forget_from(limit);
            }
            Ok(map)
        }
        Ok(_) => Err(format!("{topic} does not hold depth")),
        Err(fault) => Err(format!("the frame on {topic} is unusable, as {fault}")),
    })
    .await
}

async fn through_tf(depth: &CameraFrame, sight: &Sight<'_>, context: &Context) -> Result<Hit, Unknown> {
    let tf = &context.robot.transforms;
    let mut doubt = depth.doubt.clone();
    let optical = tf.wait_for(|tf| optical_frame(&depth.frame.header.frame_id, tf)).await?;
    let lens = sight.lens_in(&optical, depth.moment(), tf).await?.inherit(&mut doubt);
    let view = Optics::of(depth, &depth.topic, context).await?.inherit(&mut doubt);
    doubt.add(&check_aligned_lens(depth, &view.lens, context).await);
    let distance = along_ray(depth, view.lens, DAffine3::from_translation(-view.origin) * lens, sight).await?;
    Ok(Hit { distance, source: depth.topic.to_string(), gap: depth.apart_from(sight.colour), doubt })
}

/// Reads depth as points. `camera` takes points from the picture's lens into the depth's.
async fn along_ray(depth: &CameraFrame, lens: Lens, camera: DAffine3, sight: &Sight<'_>) -> Result<f64, Unknown> {
    let map = decode(depth).await?;
    let aim = sight.aim;
    // Depth has a reading in every pixel, so no thing lies between them, and the picture need not tell.
    Ok(off_thread(move || aim.distance_in(&range_data(&map, &lens), camera, |_| true)).await?)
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
    RangeData::of_depth(points, (lens.width_in_radians() / size.x) as f32)
}
