//! Takes a [`Measurement`] of a target in a picture.
//!
//! The range sensors are tried in turn until one gives a [`Hit`]. If no check doubts that hit, TF places it on the
//! robot and in the map, as a [`LocatedHit`].

use std::sync::Arc;
use std::time::Duration;

use glam::{DAffine3, DVec2, DVec3};
use serde_json::{Value, json};

use crate::doubt::{Check, Doubt, Observation};
use crate::ranging::{
    Aim, Hit, MAX_TIME_GAP, NoDistance, Optics, Sight, StoredRanges, Target, cloud, cross_check, depth, optics_of,
};
use crate::sensors::conventions::is_map_frame;
use crate::sensors::placement::{Placement, camera_on_robot};
use crate::sensors::range::is_real_range;
use crate::sensors::{CameraFrame, SensorInput, Transforms};
use crate::text::rounded;
use crate::tools::picture::{Origin, Picture};
use crate::tools::{Context, metres, off_thread, seconds};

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
    /// For a box, the nearest point of anything in it, likewise.
    nearest: Option<DVec3>,
    /// A box's width and height, at the distance of its middle.
    size_m: Option<DVec2>,
    source: String,
    gap: Duration,
    /// In the robot's frame, or why that is unknown. A remembered picture has none, as the robot has moved on.
    in_robot: Option<Result<PlacedHit, String>>,
    is_body_inverted: bool,
    /// In the map's frame. Without a map, the top frame of the robot's tree is used.
    in_map: Option<PlacedHit>,
}

/// A hit's points in one TF frame.
struct PlacedHit {
    frame: String,
    point: DVec3,
    nearest: Option<DVec3>,
}

impl Measurement {
    /// A measurement that failed for this reason.
    pub fn unknown(reason: impl Into<String>) -> Self {
        Self { found: Err(reason.into()), doubt: Doubt::default(), needs_new_picture: false }
    }

    /// Measures a target in a picture that the model has seen.
    pub async fn take(picture: &Picture, target: Target, context: &Context) -> Self {
        match &picture.origin {
            Origin::Camera { colour, depth: pinned, placement } => {
                Self::in_frame(colour, pinned.clone(), placement, (target, picture.full_size), context).await
            }
            Origin::Memory { colour, ranges: Some(ranges), .. } => {
                Self::in_memory(colour, ranges.clone(), (target, picture.full_size), context).await
            }
            Origin::Memory { .. } => {
                Self::unknown(format!("{} is from memory, and no range data was kept with it", picture.id))
            }
            Origin::File { .. } => Self::unknown(format!("{} is not from a camera, so it has no depth", picture.id)),
        }
    }

    /// Measures a target in a remembered picture.
    async fn in_memory(
        colour: &CameraFrame,
        ranges: Arc<StoredRanges>,
        (target, size): (Target, (u32, u32)),
        context: &Context,
    ) -> Self {
        let mut doubt = Doubt::default();
        if ranges.is_depth() {
            doubt = cross_check::check_depth(&ranges.geometry.source, context.past.sensors()).await;
        }
        let (frame, geometry) = (colour.frame.clone(), ranges.geometry.clone());
        let found = off_thread(move || ranges.measure(&frame, target, size)).await.map_err(|unknown| unknown.reason);
        let found = found.map(|(hit, aim)| {
            doubt.add(&hit.doubt);
            doubt.add(&check_range(&hit));
            let located = LocatedHit::new(hit, aim, &geometry.optics);
            LocatedHit { in_map: geometry.camera_in_map.map(|(map, camera)| located.moved(map, camera)), ..located }
        });
        Self { found: doubt.describe().map_or(found, Err), doubt, needs_new_picture: false }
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
        let sensors = &context.past.sensors_for(colour.time).await;
        sensors.cameras.wait_for_depth(colour).await;
        let paired_depth = depth::find_paired(colour, pinned, sensors);

        let mut measurement = Self { doubt: colour.doubt.clone(), ..Self::unknown("") };
        let found = async {
            let optics = optics_of(colour, &paired_depth, sensors).await?.inherit(&mut measurement.doubt);
            let sight = Sight::new(colour, optics, target, size)?;
            let hit = measurement.find_hit(&sight, paired_depth, sensors).await?;
            measurement.doubt.add(&hit.doubt);
            measurement.doubt.add(&check_range(&hit));
            Ok::<_, String>((hit, sight))
        };
        let found = found.await;
        measurement.found = match (measurement.doubt.describe(), found) {
            (Some(reason), _) | (None, Err(reason)) => Err(reason),
            (None, Ok((hit, sight))) => Ok(measurement.place(hit, &sight, placement, &sensors.robot.transforms).await),
        };
        measurement
    }

    /// Tries the camera's paired depth, then other depth cameras, and then point clouds.
    async fn find_hit(
        &mut self,
        sight: &Sight<'_>,
        paired: Result<depth::PairedDepth, String>,
        sensors: &SensorInput,
    ) -> Result<Hit, String> {
        let paired_topic = paired.as_ref().ok().map(|paired| paired.frame.topic.clone());
        let by_paired = match paired {
            Ok(paired) => paired.measure(sight, sensors).await,
            Err(reason) => Err(reason.into()),
        };
        let reason = match by_paired {
            Ok(hit) => return Ok(cross_check(hit, sight, sensors).await),
            Err(NoDistance { reason, is_final: true }) => return Err(reason),
            Err(NoDistance { reason, .. }) => reason,
        };
        if let Some(hit) = depth::measure_with_others(sight, paired_topic.as_deref(), sensors).await {
            return Ok(cross_check(hit, sight, sensors).await);
        }
        let topics = sensors.robot.graph().clouds();
        let Some(first) = topics.first() else { return Err(reason) };
        let clouds = sensors.robot.clouds.nearest(sight.colour.moment(), topics.len()).await;
        let cloud::CloudResult { hit, mut reasons, needs_new_picture } = cloud::measure(sight, clouds, sensors).await;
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
        let mut located = LocatedHit::new(hit, sight.aim, &sight.optics);
        let camera = on_robot.ok_or(placement_error.unwrap_or_default()).and_then(|pose| self.if_trusted(pose));
        if let Ok(camera) = camera
            && let Some(robot_in_map) = in_map
            && let Ok((map, robot)) = self.if_trusted(robot_in_map)
        {
            located.in_map = Some(located.moved(map, robot * camera));
        }
        located.in_robot = Some(camera.map(|camera| located.moved(tf.robot_frame(), camera)));
        located.is_body_inverted = level != DAffine3::IDENTITY;
        located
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
        if let Some(size) = found.size_m {
            result["size_m"] = json!({"width": rounded(size.x, 2), "height": rounded(size.y, 2)});
        }
        match &found.in_robot {
            Some(Ok(PlacedHit { frame, point, .. })) => {
                result["point_robot_m"] = metres(*point);
                result["robot_frame"] = json!(frame);
                if found.is_body_inverted {
                    result["robot_axes"] = json!("on this robot, y is right and z is down");
                }
            }
            Some(Err(reason)) => result["point_robot_m"] = format!("unknown: {reason}").into(),
            None => result["note"] = "range_m and depth_m are from where the robot stood then".into(),
        }
        let in_map = found
            .in_map
            .as_ref()
            .filter(|placed| is_map_frame(&placed.frame) || placed.frame == context.robot.places().frame);
        if !matches!(found.in_robot, Some(Err(_))) {
            let unknown = || "unknown: TF does not say where the robot was in a map".into();
            result["point_map_m"] = in_map.map_or_else(unknown, |placed| metres(placed.point));
        }
        if let Some(nearest) = found.nearest {
            result["nearest_in_box"] = json!({"range_m": rounded(nearest.length(), 3)});
            let in_robot = found.in_robot.as_ref().and_then(|placed| placed.as_ref().ok());
            for (name, placed) in [("point_robot_m", in_robot), ("point_map_m", in_map)] {
                if let Some(point) = placed.and_then(|placed| placed.nearest) {
                    result["nearest_in_box"][name] = metres(point);
                }
            }
        }
        result
    }

    /// The map's frame, and the target's point in it.
    pub fn point_in_map(&self) -> Option<(String, DVec3)> {
        let placed = self.found.as_ref().ok()?.in_map.as_ref()?;
        Some((placed.frame.clone(), placed.point))
    }
}

impl LocatedHit {
    /// A hit that is known only in the camera's frame so far.
    fn new(Hit { reading, source, gap, .. }: Hit, aim: Aim, optics: &Optics) -> Self {
        Self {
            range_m: reading.distance,
            point: optics.origin + aim.ray * reading.distance,
            nearest: reading.nearest.map(|point| optics.origin + point),
            size_m: aim.size.map(|size| size * reading.distance),
            source,
            gap,
            in_robot: None,
            is_body_inverted: false,
            in_map: None,
        }
    }

    /// Its points in another frame, into which `camera` takes those of the optical frame.
    fn moved(&self, frame: String, camera: DAffine3) -> PlacedHit {
        let nearest = self.nearest.map(|point| camera.transform_point3(point));
        PlacedHit { frame, point: camera.transform_point3(self.point), nearest }
    }
}

fn check_range(Hit { reading, source, .. }: &Hit) -> Doubt {
    Check::Range.doubt_if(!is_real_range(reading.distance), || {
        format!(
            "{source} gives {} m, which no sensor can measure, so its unit may be wrong",
            rounded(reading.distance, 3)
        )
    })
}

/// Cross-checks a depth camera's hit against the robot's scanners and lidars, and adds any doubt to it.
async fn cross_check(hit: Hit, sight: &Sight<'_>, sensors: &SensorInput) -> Hit {
    let at_the_spot = async {
        let clouds = cross_check::clouds_near(sight.colour.moment(), sensors).await;
        cloud::measure(sight, clouds, sensors).await.hit
    };
    let (overall, by_lidar) = futures::join!(cross_check::check_depth(&hit.source, sensors), at_the_spot);
    Hit { doubt: overall.and(&hit.doubt).and(&cross_check::check_spot(&hit, by_lidar.as_ref())), ..hit }
}
