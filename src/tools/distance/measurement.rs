//! Takes a [`Measurement`] of a target in a picture.
//!
//! The range sensors are tried in turn until one gives a [`Hit`]. If no check doubts that hit, TF places it on the
//! robot and in the map, as a [`LocatedHit`].

use std::time::Duration;

use glam::{DAffine3, DVec3};
use serde_json::{Value, json};

use super::sight::{Hit, MAX_TIME_GAP, NoDistance, Optics, Sight, Target, has_calibration};
use super::{cloud, cross_check, depth, has_clouds};
use crate::doubt::{Check, Doubt, Observation};
use crate::sensors::conventions::is_map_frame;
use crate::sensors::placement::{Placement, camera_on_robot};
use crate::sensors::range::is_real_range;
use crate::sensors::{CameraFrame, SensorInput, Transforms};
use crate::text::rounded;
use crate::tools::picture::{Origin, Picture};
use crate::tools::{Context, metres, seconds};

/// A lidar contradicts a depth camera at a spot if the camera's distance exceeds the lidar's by this fraction plus this
/// many metres.
const NEARER_FRACTION: f64 = 0.1;
const NEARER_M: f64 = 0.1;

/// The outcome of measuring. A distance that is in doubt is withheld, as a model would use it despite any warning.
pub struct Measurement {
    /// The hit, or why there is none.
    pub found: Result<LocatedHit, String>,
    pub doubt: Doubt,
    /// Whether this picture is too old for the range data, so that a current one might work.
    pub needs_new_picture: bool,
}

/// A hit, with its position in each frame that TF can give.
pub struct LocatedHit {
    range_m: f64,
    /// In the camera's optical frame.
    point: DVec3,
    source: String,
    gap: Duration,
    /// The robot's frame and the point in it, or why that is unknown.
    in_robot: Result<(String, DVec3), String>,
    is_body_inverted: bool,
    /// The map's frame and the point in it. Without a map, the top frame of the robot's tree is used.
    pub in_map: Option<(String, DVec3)>,
}

impl Measurement {
    /// A measurement that failed for this reason.
    pub fn unknown(reason: impl Into<String>) -> Self {
        Self { found: Err(reason.into()), doubt: Doubt::default(), needs_new_picture: false }
    }

    /// Measures a target in a picture that the model has seen.
    pub async fn take(picture: &Picture, target: Target, context: &Context) -> Self {
        let Origin::Camera { colour, depth: pinned, placement } = &picture.origin else {
            let source =
                if picture.origin.camera_frame().is_some() { "is from memory" } else { "is not from a camera" };
            return Self::unknown(format!("{} {source}, so it has no depth", picture.id));
        };
        Self::in_frame(colour, pinned.clone(), placement, (target, picture.full_size), context).await
    }

    /// Measures a target in a camera's frame. `pinned` is the depth that was kept with the frame, and `size` is that of
    /// the upright frame.
    pub async fn in_frame(
        colour: &CameraFrame,
        pinned: Option<CameraFrame>,
        placement: &Placement,
        (target, size): (Target, (u32, u32)),
        context: &Context,
    ) -> Self {
        let SensorInput { cameras, robot, .. } = context.past.sensors_for(colour.time).await;
        let context = &Context { cameras, robot, ..context.clone() };
        context.cameras.wait_for_depth(colour).await;
        let paired_depth = depth::find_paired(colour, pinned, context);

        let mut measurement = Self { doubt: colour.doubt.clone(), ..Self::unknown("") };
        let found = async {
            let optics = optics_of(colour, &paired_depth, context).await?.inherit(&mut measurement.doubt);
            let sight = Sight::new(colour, optics, target, size)?;
            let hit = measurement.find_hit(&sight, paired_depth, context).await?;
            measurement.doubt.add(&hit.doubt);
            measurement.doubt.add(&Check::Range.doubt_if(!is_real_range(hit.distance), || {
                format!(
                    "{} gives {} m, which no sensor can measure, so its unit may be wrong",
                    hit.source,
                    rounded(hit.distance, 3)
                )
            }));
            Ok::<_, String>((hit, sight))
        };
        let found = found.await;
        measurement.found = match (measurement.doubt.describe(), found) {
            (Some(reason), _) | (None, Err(reason)) => Err(reason),
            (None, Ok((hit, sight))) => Ok(measurement.place(hit, &sight, placement, &context.robot.transforms).await),
        };
        measurement
    }

    /// Tries the camera's paired depth, then other depth cameras, and then point clouds.
    async fn find_hit(
        &mut self,
        sight: &Sight<'_>,
        paired: Result<depth::PairedDepth, String>,
        context: &Context,
    ) -> Result<Hit, String> {
        let paired_topic = paired.as_ref().ok().map(|paired| paired.frame.topic.clone());
        let by_paired = match paired {
            Ok(paired) => paired.measure(sight, context).await,
            Err(reason) => Err(reason.into()),
        };
        let reason = match by_paired {
            Ok(hit) => return Ok(cross_check(hit, sight, context).await),
            Err(NoDistance { reason, is_final: true }) => return Err(reason),
            Err(NoDistance { reason, .. }) => reason,
        };
        if let Some(hit) = depth::measure_with_others(sight, paired_topic.as_deref(), context).await {
            return Ok(cross_check(hit, sight, context).await);
        }
        let topics = context.robot.graph().clouds();
        let Some(first) = topics.first() else { return Err(reason) };
        let clouds = context.robot.clouds.nearest(sight.colour.moment(), topics.len()).await;
        let cloud::CloudResult { hit, mut reasons, needs_new_picture } = cloud::measure(sight, clouds, context).await;
        if let Some(hit) = hit {
            return Ok(hit);
        }
        self.needs_new_picture = needs_new_picture;
        if reasons.is_empty() {
            reasons.push(format!("no point cloud has come on {}", first.topic));
        }
        // On a robot that measures by lidar alone, the lack of a depth camera is not worth a mention.
        if paired_topic.is_some() {
            reasons.insert(0, reason);
        }
        Err(reasons.join("; "))
    }

    /// Places a hit on the robot and in the map. `when_shown` is where the camera was known to be when the picture was
    /// shown.
    async fn place(&mut self, hit: Hit, sight: &Sight<'_>, when_shown: &Placement, tf: &Transforms) -> LocatedHit {
        // Missing transforms may have arrived since the picture was shown, so look again. If TF has expired instead,
        // the earlier placement still serves.
        let placement_error = tf.wait_for(|tf| camera_on_robot(sight.colour, tf)).await.err();
        let Placement { on_robot, in_map, level } = when_shown.clone().updated(sight.colour, tf);
        let point = sight.optics.origin + sight.aim.ray * hit.distance;
        let in_robot = match on_robot {
            Some(pose) => self.if_trusted(pose).map(|pose| (tf.robot_frame(), pose.transform_point3(point))),
            None => Err(placement_error.unwrap_or_default()),
        };
        let mut point_in_map = None;
        if let Ok((_, point_on_robot)) = &in_robot
            && let Some(robot_in_map) = in_map
            && let Ok((map, pose)) = self.if_trusted(robot_in_map)
        {
            point_in_map = Some((map, pose.transform_point3(*point_on_robot)));
        }
        let is_body_inverted = level != DAffine3::IDENTITY;
        LocatedHit {
            range_m: hit.distance,
            point,
            source: hit.source,
            gap: hit.gap,
            in_robot,
            is_body_inverted,
            in_map: point_in_map,
        }
    }

    /// An observation's value, or the reason to doubt it. Any doubt is also added to this measurement's.
    fn if_trusted<T>(&mut self, observation: Observation<T>) -> Result<T, String> {
        let cause = observation.doubt.describe();
        let value = observation.inherit(&mut self.doubt);
        cause.map_or(Ok(value), Err)
    }

    /// The result as the model gets it.
    pub fn describe(&self, picture: &Picture, context: &Context) -> Value {
        let found = match &self.found {
            Ok(found) => found,
            Err(reason) => return json!({"distance": "unknown", "reason": reason}),
        };
        let mut result = json!({
            "depth_m": rounded(found.point.z, 3),
            "range_m": rounded(found.range_m, 3),
            "point_camera_m": metres(found.point),
            "age_s": picture.origin.camera_frame().map(|frame| seconds(context.cameras.age(frame))),
            "source": found.source,
        });
        if found.gap > MAX_TIME_GAP {
            result["source_gap_s"] = rounded(found.gap.as_secs_f64(), 1).into();
        }
        match &found.in_robot {
            Ok((frame, point)) => {
                result["point_robot_m"] = metres(*point);
                result["robot_frame"] = json!(frame);
                if found.is_body_inverted {
                    result["robot_axes"] = json!("on this robot, y is right and z is down");
                }
                result["point_map_m"] = match &found.in_map {
                    Some((map, point)) if is_map_frame(map) => metres(*point),
                    _ => "unknown: TF does not say where the robot was in a map".into(),
                };
            }
            Err(reason) => result["point_robot_m"] = format!("unknown: {reason}").into(),
        }
        result
    }
}

/// The optics of the picture's camera, or the most useful reason why they are unknown.
async fn optics_of(
    colour: &CameraFrame,
    paired_depth: &Result<depth::PairedDepth, String>,
    context: &Context,
) -> Result<Observation<Optics>, String> {
    let optics = Optics::of(colour, &colour.topic, context).await;
    match (optics, paired_depth) {
        // Aligned depth has the picture's intrinsics, and some drivers publish them only there.
        (Err(missing), Ok(paired)) if paired.claims_alignment(colour) && !has_calibration(colour, context) => {
            Optics::of(colour, &paired.frame.topic, context).await.map_err(|_| missing)
        }
        // We subscribe to the intrinsics only if there is something to measure with. So the lack of depth is the real
        // cause.
        (Err(_), Err(no_depth)) if !has_clouds(context) => Err(no_depth.clone()),
        (optics, _) => optics,
    }
}

/// Cross-checks a depth camera's hit against the robot's scanners and lidars, and adds any doubt to it.
async fn cross_check(hit: Hit, sight: &Sight<'_>, context: &Context) -> Hit {
    let at_the_spot = async {
        let clouds = cross_check::clouds_near(sight.colour.moment(), context).await;
        cloud::measure(sight, clouds, context).await.hit
    };
    let (overall, by_lidar) = futures::join!(cross_check::check_depth(&hit.source, context), at_the_spot);
    // A lidar that reads farther may just have missed a thin thing. A lidar that reads nearer has hit something that
    // the depth camera sees through.
    let is_nearer =
        |lidar: &Hit| lidar.doubt.is_empty() && lidar.distance * (1.0 + NEARER_FRACTION) + NEARER_M < hit.distance;
    let disagreement = by_lidar.filter(is_nearer).map(|lidar| {
        format!("{} gives {:.2} m here, and {} gives {:.2} m", hit.source, hit.distance, lidar.source, lidar.distance)
    });
    Hit { doubt: overall.and(&hit.doubt).and(&Check::Witnesses.doubt(disagreement)), ..hit }
}
