//! The tools that say where the robot is: [`GetPose`] in numbers, and [`GetMap`] as a drawing of the map.

use anyhow::ensure;
use glam::{DAffine2, DAffine3};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::scan::LEGEND;
use super::topics::provenance;
use super::{Context, Tool, metres, off_thread, seconds};
use crate::doubt::{Check, Doubt, Observation};
use crate::message::Content;
use crate::sensors::placement::{facing_now, optical_frame};
use crate::sensors::{Graph, Map, MessageKind, Pose, Reading, STALE_AFTER, Topic, Transforms};
use crate::text::rounded;

/// The `get_pose` tool.
pub struct GetPose;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PoseArguments {
    /// Default the robot
    frame: Option<String>,
    /// Default the map
    reference: Option<String>,
}

impl Tool for GetPose {
    const NAME: &str = "get_pose";
    const DESCRIPTION: &str = "The position and heading of the robot, or of another TF frame.";
    const OBSERVES: bool = true;
    const READ_ONLY: bool = true;
    type Arguments = PoseArguments;

    fn available(&self, context: &Context) -> bool {
        !context.robot.transforms.is_empty()
    }

    async fn call(&self, arguments: PoseArguments, context: &Context) -> anyhow::Result<Content> {
        let given = |name: &Option<String>| name.clone().filter(|name| !name.trim().is_empty());
        let locate = |tf: &Transforms| {
            let frame = given(&arguments.frame).unwrap_or_else(|| tf.robot_frame());
            let reference = given(&arguments.reference).unwrap_or_else(|| tf.map_frame_of(&frame));
            let pose = tf.lookup(&frame, &reference)?;
            ensure!(frame != reference, "TF has nothing above {frame}, so it cannot say where that is");
            Ok((frame, reference, pose))
        };
        let (frame, reference, pose) = context.robot.transforms.wait_for(locate).await?;
        let age = pose.time.map(|time| context.clock.now().since(time));
        let mut doubt = Doubt::default();
        let pose = pose.inherit(&mut doubt);

        let (_, rotation, position) = pose.to_scale_rotation_translation();
        let (yaw, pitch, roll) = rotation.to_euler(glam::EulerRot::ZYX);
        let degrees = |radians: f64| rounded(radians.to_degrees(), 1);
        let mut result = json!({
            "frame": frame,
            "reference": reference,
            "position_m": metres(position),
            "yaw_deg": degrees(yaw),
            "pitch_deg": degrees(pitch),
            "roll_deg": degrees(roll),
            "age_s": age.map_or(json!("static"), seconds),
        });
        let places = context.robot.places();
        if let Some(place) = places.point(&reference, position.x, position.y).and_then(|point| places.name_at(point)) {
            result["place"] = place.into();
        }
        // An optical frame's x axis points to the right of the picture, so its yaw is not where the camera looks.
        // A model would assume that it is, so we also give the direction of the z axis.
        if optical_frame(&frame, &context.robot.transforms).is_ok_and(|optical| optical == frame) {
            let look = pose.z_axis;
            result["looks_yaw_deg"] = degrees(look.truncate().to_angle()).into();
            result["looks_pitch_deg"] = degrees(-look.z.clamp(-1.0, 1.0).asin()).into();
            if let Some(facing) = facing_now(&frame, &context.robot.transforms) {
                result["facing"] = facing.into();
            }
        }
        let is_stale = age.is_some_and(|age| age > STALE_AFTER);
        if is_stale {
            result["stale"] = json!("TF has stopped: this is where it was then, not where it is now");
        }
        let content = Content::from(result.to_string()).with_doubt(&doubt);
        // A static transform is not an observation: it says how the robot was built, and
        // is there even if the robot is dead.
        Ok(if is_stale || age.is_none() { content.without_observation() } else { content })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TopicArguments {
    topic: Option<String>,
}

/// The `get_map` tool.
pub struct GetMap;

impl Tool for GetMap {
    const NAME: &str = "get_map";
    const DESCRIPTION: &str = "The map from above with the robot in it, and the nearest mapped obstacles.";
    const OBSERVES: bool = true;
    const READ_ONLY: bool = true;
    type Arguments = TopicArguments;

    fn available(&self, context: &Context) -> bool {
        context.robot.graph().of_kind(MessageKind::Map, None).is_ok()
    }

    async fn call(&self, arguments: TopicArguments, context: &Context) -> anyhow::Result<Content> {
        let graph = context.robot.graph();
        let topic = graph.of_kind(MessageKind::Map, arguments.topic.as_deref())?;
        let mut doubt = Doubt::default();
        let (map, mut result) = read_map(topic, &graph, context).await?.inherit(&mut doubt);
        let is_current = doubt.is_empty();
        let header = map.header.clone();
        let pose = context.robot.transforms.wait_for(|tf| robot_in(&header.frame_id, tf)).await;
        // A doubtful pose is not drawn, as a robot in the wrong place misleads more than a map without one.
        let pose = match pose {
            Ok(pose) => {
                doubt.add(&pose.doubt);
                pose.trusted().copied().ok_or_else(|| pose.doubt.to_string())
            }
            Err(error) => Err(error.to_string()),
        };

        let yaw = |pose: &DAffine3| pose.x_axis.truncate().to_angle();
        result["frame"] = json!(header.frame_id);
        result["robot"] = match &pose {
            Ok(pose) => json!({"position_m": metres(pose.translation), "yaw_deg": rounded(yaw(pose).to_degrees(), 1)}),
            Err(error) => json!(format!("unknown, and not drawn: {error}")),
        };
        let pose_2d = pose.ok().map(|pose| DAffine2::from_angle_translation(yaw(&pose), pose.translation.truncate()));
        let is_costmap = graph.is_costmap(topic);
        let robot = context.robot.clone();
        let (obstacles, pixels) = off_thread(move || map.analyse(pose_2d, is_costmap, robot.places())).await?;
        if let Some(obstacles) = obstacles {
            obstacles.describe(&mut result);
        }
        let outlines = if context.robot.places().all.is_empty() { "" } else { ", green outlines named places" };
        let about =
            format!("map {} from above, x to the right and y up; blue arrow robot, {LEGEND}{outlines}", topic.name);
        let drawing = context.pictures.show_drawing(pixels, header, about).await?;
        let content = Content::from(result.to_string()).with_image(drawing).with_doubt(&doubt);
        // A stored map without the robot in it says nothing about the present.
        let is_stored_alone = pose_2d.is_none() && result.get("latched").is_some();
        Ok(if is_current && !is_stored_alone { content } else { content.without_observation() })
    }
}

/// Reads the current grid. With it comes the start of the tool's result, which says how old the grid is.
async fn read_map(topic: &Topic, graph: &Graph, context: &Context) -> anyhow::Result<Observation<(Map, Value)>> {
    if !graph.is_changing_grid(topic) || context.robot.reads_maps_up_to_date() {
        let reading = context.robot.read_map(topic).await?;
        let result = provenance(&topic.name, &reading, context);
        return Ok(Observation::new((reading.message, result), reading.time, Doubt::default()));
    }
    let costmap = context.robot.costmaps.read(topic).await?;
    let reading = Reading { message: (), time: costmap.refreshed, latched: costmap.refreshed.is_none() };
    let mut result = provenance(&topic.name, &reading, context);
    if !costmap.is_current {
        result["stale"] = json!("its publisher sends nothing new, so obstacles may have changed");
    } else if costmap.has_latched_cells {
        result["note"] = json!("only changes are sent, so places that the robot has not seen lately may be older");
    }
    let doubt = Check::Age.doubt_if(!costmap.is_current, || {
        format!("the costmap {} is stale: its publisher sends nothing new", topic.name)
    });
    Ok(Observation::new((costmap.map, result), costmap.refreshed, doubt))
}

fn robot_in(frame: &str, tf: &Transforms) -> anyhow::Result<Pose> {
    ensure!(!tf.is_empty(), "there is no TF");
    Ok(tf.lookup(&tf.robot_frame(), frame)?)
}
