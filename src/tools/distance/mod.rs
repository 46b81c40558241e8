//! Distances to a spot in a picture. Where one cannot be trusted, the result is "unknown" and why.
//!
//! A spot is a ray of the camera. The sources are tried in turn: the camera's own depth, other
//! depth cameras, and point clouds. Range data is moved through TF to where the camera was when it
//! took the picture, and read along that ray.

mod cloud;
mod depth;
mod point_at;

use glam::{DAffine3, DVec2, DVec3};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::picture::{Annotation, Origin, Picture};
use super::{Context, Tool, metres, seconds};
use crate::frame::Frame;
use crate::message::Content;
use crate::sensors::conventions::{ImageTopic, is_map_frame};
use crate::sensors::placement::{Placement, camera_on_robot, optical_frame, robot_in_map_at};
use crate::sensors::{CameraFrame, Lens, Moment, SensorInput, Transforms};
use crate::text::rounded;
pub use point_at::PointAt;

pub struct MeasureDistance;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    x: f64,
    y: f64,
    /// Picture id; default the last shown
    image: Option<String>,
}

/// A spot in a camera's frame, and the ray through it.
struct Sight<'a> {
    colour: &'a CameraFrame,
    lens: Lens,
    /// From 0 to 1 across the frame, before any turn.
    spot: DVec2,
    ray: DVec3,
}

/// What a source has found.
struct Hit {
    /// In the camera's optical frame.
    point: DVec3,
    source: String,
    /// How far in time the source's data is from the picture, in seconds.
    gap_s: f64,
}

/// A hit, placed as far as TF can tell.
struct Measurement {
    hit: Hit,
    in_robot: Result<(String, DVec3), String>,
    /// In the map, or else in the top frame of the robot's tree.
    in_map: Option<(String, DVec3)>,
}

impl Tool for MeasureDistance {
    const NAME: &str = "measure_distance";
    const DESCRIPTION: &str = "The distance to a spot in a camera's picture: range_m in a straight line, depth_m along the \
                               camera's axis. Also its 3D point on the robot (x forward, y left, z up), in the camera (x \
                               right, y down, z forward) and in the map. {positions}";
    const READ_ONLY: bool = true;
    type Arguments = Arguments;

    fn available(&self, context: &Context) -> bool {
        let cameras = context.cameras.status();
        let newest = cameras.iter().filter_map(|camera| context.cameras.past(Some(&camera.topic)).ok()?.pop());
        let has_clouds = has_clouds(context);
        newest.into_iter().any(|frame| {
            has_clouds
                || frame.frame.is_depth()
                || context.cameras.depth_for(&frame).is_some_and(|(_, depth)| depth.is_some())
        })
    }

    async fn call(&self, arguments: Arguments, context: &Context) -> anyhow::Result<Content> {
        let picture = context.pictures.find(arguments.image.as_deref())?;
        let pixel = picture.locate(arguments.x, arguments.y, context.coordinates)?;
        let detail = format!("{} with a ring on the measured spot", picture.id);
        let marked = context.pictures.show_part(&picture, picture.region, Some(Annotation::ring(pixel)), detail);
        let (measured, marked) = futures::join!(measure(&picture, pixel, context), marked);
        Ok(Content::from(describe(&measured, &picture, context).to_string()).with_image(marked?))
    }
}

async fn measure(picture: &Picture, pixel: DVec2, context: &Context) -> Result<Measurement, String> {
    let Origin::Camera { colour, depth: pinned, placement } = &picture.origin else {
        let source = if picture.origin.camera_frame().is_some() { "is from memory" } else { "is not from a camera" };
        return Err(format!("{} {source}, so it has no depth", picture.id));
    };
    let SensorInput { cameras, robot, .. } = context.past.sensors_for(colour.time).await;
    let context = &Context { cameras, robot, ..context.clone() };
    context.cameras.wait_for_depth(colour).await;
    let own_depth = depth::own(colour, pinned.clone(), context);
    let lens = match (lens_of(colour, context), &own_depth) {
        // Aligned depth has the picture's intrinsics, and some drivers publish them only there.
        (Err(missing), Ok(own)) if own.claims_alignment(colour) && calibration_is_missing(colour, context) => {
            lens_from(&own.frame.topic, colour, context).map_err(|_| missing)?
        }
        // The intrinsics are subscribed to only if there is something to measure with.
        (Err(_), Err(no_depth)) if calibration_is_missing(colour, context) && !has_clouds(context) => {
            return Err(no_depth.clone());
        }
        (lens, _) => lens?,
    };
    let spot =
        colour.frame.turn.spot_in_frame(pixel / DVec2::new(picture.full_size.0.into(), picture.full_size.1.into()));
    let ray = lens.ray(spot).ok_or("the camera's calibration gives no ray for this spot, so far out in the picture")?;
    let hit = first_hit(&Sight { colour, lens, spot, ray }, own_depth, context).await?;
    Ok(place(hit, colour, placement, &context.robot.transforms).await)
}

async fn first_hit(sight: &Sight<'_>, own: Result<depth::OwnDepth, String>, context: &Context) -> Result<Hit, String> {
    let own_topic = own.as_ref().ok().map(|own| own.frame.topic.clone());
    let reason = match own {
        Ok(own) => match own.measure(sight, context).await {
            Ok(hit) => return Ok(hit),
            // Another sensor would give the distance of what is behind it.
            Err(reason) if reason == depth::TOO_CLOSE => return Err(reason),
            Err(reason) => reason,
        },
        Err(reason) => reason,
    };
    if let Some(hit) = depth::measure_with_others(sight, own_topic.as_deref(), context).await {
        return Ok(hit);
    }
    cloud::measure(sight, context).await.map_err(|reasons| match own_topic {
        None if !reasons.is_empty() => reasons.join("; "),
        _ => [reason].into_iter().chain(reasons).collect::<Vec<_>>().join("; "),
    })
}

fn has_clouds(context: &Context) -> bool {
    !context.robot.graph().clouds().is_empty() && !context.robot.transforms.is_empty()
}

fn calibration_is_missing(frame: &CameraFrame, context: &Context) -> bool {
    context.robot.calibration(&ImageTopic::parse(&frame.topic).camera_info()).is_none()
}

fn lens_of(frame: &CameraFrame, context: &Context) -> Result<Lens, String> {
    lens_from(&frame.topic, frame, context)
}

/// The lens of a frame, by the calibration that goes with `topic`.
fn lens_from(topic: &str, frame: &CameraFrame, context: &Context) -> Result<Lens, String> {
    let info = ImageTopic::parse(topic).camera_info();
    let calibration = context.robot.calibration(&info);
    let calibration =
        calibration.ok_or_else(|| format!("the intrinsics are missing: no camera_info has come on {info}"))?;
    calibration.lens(size_of(&frame.frame)?, ImageTopic::parse(&frame.topic).is_rectified())
}

fn size_of(frame: &Frame) -> Result<(u32, u32), String> {
    frame.check().map_err(|fault| fault.to_string())
}

/// As [`camera_in`], once TF has come.
async fn wait_for_camera_in(
    sensor: &str,
    then: Moment,
    colour: &CameraFrame,
    tf: &Transforms,
) -> Result<DAffine3, String> {
    tf.catch_up(sensor, then).await;
    tf.wait_for(|tf| camera_in(sensor, then, colour, tf)).await
}

/// Takes points from the camera at its frame's time into a sensor's frame at another.
fn camera_in(sensor: &str, then: Moment, colour: &CameraFrame, tf: &Transforms) -> Result<DAffine3, String> {
    let camera = optical_frame(&colour.frame.header.frame_id, tf)?;
    let fixed = tf.odometry_frame(&camera);
    let through_fixed =
        || Ok(tf.lookup_at(sensor, &fixed, then)?.inverse() * tf.lookup_at(&camera, &fixed, colour.moment())?);
    // If odometry cannot tell how the robot moved, the two must be from about one time.
    let is_simultaneous = then.time.abs_diff(colour.time) <= depth::GAP_ALLOWED;
    let pose = through_fixed()
        .or_else(|error| if is_simultaneous { tf.lookup_at(&camera, sensor, colour.moment()) } else { Err(error) });
    pose.map_err(|error| error.to_string())
}

async fn place(hit: Hit, colour: &CameraFrame, when_shown: &Placement, tf: &Transforms) -> Measurement {
    // TF may have come since the picture was shown, or may no longer reach back to it.
    let on_robot = tf.wait_for(|tf| camera_on_robot(colour, tf)).await;
    let on_robot = on_robot.or_else(|reason| when_shown.on_robot.ok_or(reason));
    let in_robot = on_robot.map(|pose| (tf.robot_frame(), pose.transform_point3(hit.point)));
    let robot_in_map = robot_in_map_at(colour, tf).or_else(|| when_shown.in_map.clone());
    let in_map =
        robot_in_map.zip(in_robot.as_ref().ok()).map(|((map, pose), (_, point))| (map, pose.transform_point3(*point)));
    Measurement { hit, in_robot, in_map }
}

fn describe(measured: &Result<Measurement, String>, picture: &Picture, context: &Context) -> Value {
    let Measurement { hit, in_robot, in_map } = match measured {
        Ok(measurement) => measurement,
        Err(reason) => return json!({"distance": "unknown", "reason": reason}),
    };
    let mut result = json!({
        "depth_m": rounded(hit.point.z, 3),
        "range_m": rounded(hit.point.length(), 3),
        "point_camera_m": metres(hit.point),
        "age_s": picture.origin.camera_frame().map(|frame| seconds(context.cameras.age(frame))),
        "source": hit.source,
    });
    if hit.gap_s > depth::GAP_ALLOWED.as_secs_f64() {
        result["source_gap_s"] = rounded(hit.gap_s, 1).into();
    }
    match in_robot {
        Ok((frame, point)) => {
            result["point_robot_m"] = metres(*point);
            result["robot_frame"] = json!(frame);
            result["point_map_m"] = match in_map {
                Some((map, point)) if is_map_frame(map) => metres(*point),
                _ => "unknown: TF does not say where the robot was in a map".into(),
            };
        }
        Err(reason) => result["point_robot_m"] = format!("unknown: {reason}").into(),
    }
    result
}
