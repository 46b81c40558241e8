//! From a target in a picture to its distance and its place: the sources in turn, and then the checks.

use std::time::Duration;

use glam::{DAffine3, DVec3};
use serde_json::{Value, json};

use super::sight::{GAP_ALLOWED, Hit, Optics, Sight, Target, Unknown, has_calibration};
use super::{cloud, depth, has_clouds, witnesses};
use crate::doubt::{Check, Doubt, Observation};
use crate::sensors::conventions::is_map_frame;
use crate::sensors::placement::{Placement, camera_on_robot};
use crate::sensors::range::is_real_range;
use crate::sensors::{CameraFrame, SensorInput, Transforms};
use crate::text::rounded;
use crate::tools::picture::{Origin, Picture};
use crate::tools::{Context, metres, seconds};

/// A lidar contradicts a depth camera at a spot if it is nearer by this share and this distance together.
const NEARER_SHARE: f64 = 0.1;
const NEARER_M: f64 = 0.1;

/// How a measurement ended. A number that is in doubt is withheld, as a model would use it regardless.
pub struct Measurement {
    pub found: Result<LocatedHit, String>,
    pub doubt: Doubt,
    /// Whether a picture of the present could be measured, where this one is too old.
    pub needs_new_picture: bool,
}

/// A hit, placed as far as TF can tell.
pub struct LocatedHit {
    range_m: f64,
    /// In the camera's optical frame.
    point: DVec3,
    source: String,
    gap: Duration,
    in_robot: Result<(String, DVec3), String>,
    is_body_inverted: bool,
    /// In the map, or else in the top frame of the robot's tree.
    pub in_map: Option<(String, DVec3)>,
}

impl Measurement {
    pub fn unknown(reason: impl Into<String>) -> Self {
        Self { found: Err(reason.into()), doubt: Doubt::default(), needs_new_picture: false }
    }

    pub async fn take(picture: &Picture, target: Target, context: &Context) -> Self {
        let Origin::Camera { colour, depth: pinned, placement } = &picture.origin else {
            let source =
                if picture.origin.camera_frame().is_some() { "is from memory" } else { "is not from a camera" };
            return Self::unknown(format!("{} {source}, so it has no depth", picture.id));
        };
        Self::in_frame(colour, pinned.clone(), placement, (target, picture.full_size), context).await
    }

    /// `pinned` is depth that was kept with the frame. The target comes with the size of the upright frame.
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
        let own_depth = depth::own(colour, pinned, context);

        let mut measurement = Self { doubt: colour.doubt.clone(), ..Self::unknown("") };
        let found = async {
            let view = viewpoint_of(colour, &own_depth, context).await?.inherit(&mut measurement.doubt);
            let sight = Sight::new(colour, view, target, size)?;
            let hit = measurement.find_hit(&sight, own_depth, context).await?;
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

    /// The camera's own depth goes first, then other depth cameras, and then point clouds.
    async fn find_hit(
        &mut self,
        sight: &Sight<'_>,
        own: Result<depth::OwnDepth, String>,
        context: &Context,
    ) -> Result<Hit, String> {
        let own_topic = own.as_ref().ok().map(|own| own.frame.topic.clone());
        let by_own = match own {
            Ok(own) => own.measure(sight, context).await,
            Err(reason) => Err(reason.into()),
        };
        let reason = match by_own {
            Ok(hit) => return Ok(with_witnesses(hit, sight, context).await),
            Err(Unknown { reason, is_final: true }) => return Err(reason),
            Err(Unknown { reason, .. }) => reason,
        };
        if let Some(hit) = depth::measure_with_others(sight, own_topic.as_deref(), context).await {
            return Ok(with_witnesses(hit, sight, context).await);
        }
        let topics = context.robot.graph().clouds();
        let Some(first) = topics.first() else { return Err(reason) };
        let clouds = context.robot.clouds.nearest(sight.colour.moment(), topics.len()).await;
        let cloud::CloudResult { hit, mut reasons, needs_new_picture } = cloud::measure(sight, clouds, context).await;
        hit.ok_or_else(|| {
            self.needs_new_picture = needs_new_picture;
            if reasons.is_empty() {
                reasons.push(format!("no point cloud has come on {}", first.topic));
            }
            own_topic.map(|_| reason).into_iter().chain(reasons).collect::<Vec<_>>().join("; ")
        })
    }

    async fn place(&mut self, hit: Hit, sight: &Sight<'_>, when_shown: &Placement, tf: &Transforms) -> LocatedHit {
        // TF may have come since the picture was shown, or may no longer reach back to it.
        let not_placed = tf.wait_for(|tf| camera_on_robot(sight.colour, tf)).await.err();
        let Placement { on_robot, in_map, level } = when_shown.clone().updated(sight.colour, tf);
        let point = sight.view.origin + sight.aim.ray * hit.distance;
        let in_robot = match on_robot {
            Some(pose) => self.if_trusted(pose).map(|pose| (tf.robot_frame(), pose.transform_point3(point))),
            None => Err(not_placed.unwrap_or_default()),
        };
        let robot_in_map = in_map.filter(|_| in_robot.is_ok()).and_then(|pose| self.if_trusted(pose).ok());
        let in_map = robot_in_map
            .zip(in_robot.as_ref().ok())
            .map(|((map, pose), (_, point))| (map, pose.transform_point3(*point)));
        let is_body_inverted = level != DAffine3::IDENTITY;
        LocatedHit {
            range_m: hit.distance,
            point,
            source: hit.source,
            gap: hit.gap,
            in_robot,
            is_body_inverted,
            in_map,
        }
    }

    /// Inherits an observation's doubt, and gives that in the place of its value.
    fn if_trusted<T>(&mut self, observation: Observation<T>) -> Result<T, String> {
        let cause = observation.doubt.describe();
        let value = observation.inherit(&mut self.doubt);
        cause.map_or(Ok(value), Err)
    }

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
        if found.gap > GAP_ALLOWED {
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

async fn viewpoint_of(
    colour: &CameraFrame,
    own_depth: &Result<depth::OwnDepth, String>,
    context: &Context,
) -> Result<Observation<Optics>, String> {
    let view = Optics::of(colour, &colour.topic, context).await;
    match (view, own_depth) {
        // Aligned depth has the picture's intrinsics, and some drivers publish them only there.
        (Err(missing), Ok(own)) if own.claims_alignment(colour) && !has_calibration(colour, context) => {
            Optics::of(colour, &own.frame.topic, context).await.map_err(|_| missing)
        }
        // The intrinsics are subscribed to only if there is something to measure with.
        (Err(_), Err(no_depth)) if !has_clouds(context) => Err(no_depth.clone()),
        (view, _) => view,
    }
}

/// A depth camera's hit, with the doubt that the robot's scanners and lidars have about it.
async fn with_witnesses(hit: Hit, sight: &Sight<'_>, context: &Context) -> Hit {
    let at_the_spot = async {
        let clouds = witnesses::clouds_near(sight.colour.moment(), context).await;
        cloud::measure(sight, clouds, context).await.hit
    };
    let (overall, by_lidar) = futures::join!(witnesses::check_depth(&hit.source, context), at_the_spot);
    // A lidar that is farther has only missed a thin thing. One that is nearer has seen what the camera looks through.
    let is_nearer =
        |lidar: &Hit| lidar.doubt.is_empty() && lidar.distance * (1.0 + NEARER_SHARE) + NEARER_M < hit.distance;
    let disagreement = by_lidar.filter(is_nearer).map(|lidar| {
        format!("{} gives {:.2} m here, and {} gives {:.2} m", hit.source, hit.distance, lidar.source, lidar.distance)
    });
    Hit { doubt: overall.and(&hit.doubt).and(&Check::Witnesses.doubt(disagreement)), ..hit }
}
