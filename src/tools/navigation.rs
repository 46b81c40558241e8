//! Tools that say where the robot is, and what is around it.

use anyhow::ensure;
use glam::{DAffine2, DAffine3};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::topics::provenance;
use super::{Context, Tool, metres, off_thread, seconds};
use crate::message::Content;
use crate::sensors::placement::{describe_direction, optical_frame};
use crate::sensors::{Graph, Map, MessageKind, Pose, Reading, Topic, Transforms};
use crate::text::rounded;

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
            let reference = given(&arguments.reference).unwrap_or_else(|| tf.reference_for(&frame));
            let pose = tf.lookup(&frame, &reference)?;
            ensure!(frame != reference, "TF has nothing above {frame}, so it cannot say where that is");
            Ok((frame, reference, pose))
        };
        let (frame, reference, pose) = context.robot.transforms.wait_for(locate).await?;

        let (_, rotation, position) = pose.transform.to_scale_rotation_translation();
        let (yaw, pitch, roll) = rotation.to_euler(glam::EulerRot::ZYX);
        let degrees = |radians: f64| rounded(radians.to_degrees(), 1);
        let mut result = json!({
            "frame": frame,
            "reference": reference,
            "position_m": metres(position),
            "yaw_deg": degrees(yaw),
            "pitch_deg": degrees(pitch),
            "roll_deg": degrees(roll),
            "age_s": pose.age.map_or(json!("static"), seconds),
        });
        // An optical frame's yaw is that of the picture's right edge, which a model would take for its view.
        if optical_frame(&frame, &context.robot.transforms).is_ok_and(|optical| optical == frame) {
            let look = pose.transform.z_axis;
            result["looks_yaw_deg"] = degrees(look.truncate().to_angle()).into();
            result["looks_pitch_deg"] = degrees(-look.z.clamp(-1.0, 1.0).asin()).into();
            let tf = &context.robot.transforms;
            if let Ok(on_robot) = tf.lookup(&frame, &tf.robot_frame()) {
                result["facing"] = describe_direction(on_robot.transform.z_axis).into();
            }
        }
        let Some(age) = pose.age else {
            // A static transform is how the robot was built, and would be there on a dead one.
            return Ok(Content::from(result.to_string()).without_observation());
        };
        if !pose.is_stale() {
            return Ok(result.to_string().into());
        }
        result["stale"] = json!("TF has stopped: this is where it was then, not where it is now");
        let cause = format!("the pose of {frame} is stale: TF has not moved on for {} s", age.as_secs());
        Ok(Content::from(result.to_string()).with_stale_reading(cause))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TopicArguments {
    topic: Option<String>,
}

pub struct GetScan;

impl Tool for GetScan {
    const NAME: &str = "get_scan";
    const DESCRIPTION: &str = "The laser scan from above, the nearest obstacle in each 90° quarter (ahead, left, right, behind), \
                               and the nearest in a 0.6 m path straight ahead and behind.";
    const OBSERVES: bool = true;
    const READ_ONLY: bool = true;
    type Arguments = TopicArguments;

    fn available(&self, context: &Context) -> bool {
        context.robot.graph().of_kind(MessageKind::Scan, None).is_ok()
    }

    async fn call(&self, arguments: TopicArguments, context: &Context) -> anyhow::Result<Content> {
        let graph = context.robot.graph();
        let topic = graph.of_kind(MessageKind::Scan, arguments.topic.as_deref())?;
        let reading = context.robot.read_scan(topic).await?;
        let header = reading.message.header.clone();
        let mounted = context.robot.transforms.wait_for(|tf| mount_of(&header.frame_id, tf)).await;

        let mut result = provenance(&topic.name, &reading, context);
        let mount = mounted.as_ref().map_or(DAffine3::IDENTITY, |(_, mount)| *mount);
        let (obstacles, pixels) = off_thread(move || reading.message.analyse(mount)).await;
        let centre = match mounted {
            Ok((robot, _)) => {
                result["frame"] = json!(robot);
                obstacles.describe(&mut result);
                "robot"
            }
            Err(error) => {
                result["frame"] = json!(header.frame_id);
                result["robot_sides"] = json!(format!("unknown, as the scanner may be turned on the robot: {error}"));
                obstacles.describe_unmounted(&mut result);
                "scanner"
            }
        };
        let about = format!("scan {} from above, the {centre} facing up; blue arrow {centre}, {LEGEND}", topic.name);
        Ok(Content::from(result.to_string()).with_image(context.pictures.show_drawing(pixels, header, about).await?))
    }
}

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
        let (map, mut result) = read_map(topic, &graph, context).await?;
        let header = map.header.clone();
        let locate = |tf: &Transforms| current_pose(&tf.robot_frame(), &header.frame_id, tf);
        let pose = context.robot.transforms.wait_for(locate).await;

        result["frame"] = json!(header.frame_id);
        result["robot"] = match &pose {
            Ok(pose) => {
                json!({"position_m": metres(pose.transform.translation), "yaw_deg": rounded(pose.yaw().to_degrees(), 1)})
            }
            Err(error) => json!(format!("unknown, and not drawn: {error}")),
        };
        let flat =
            pose.ok().map(|pose| DAffine2::from_angle_translation(pose.yaw(), pose.transform.translation.truncate()));
        let is_costmap = graph.is_costmap(topic);
        let (obstacles, pixels) = off_thread(move || map.analyse(flat, is_costmap)).await?;
        if let Some(obstacles) = obstacles {
            obstacles.describe(&mut result);
        }
        let about = format!("map {} from above, x to the right and y up; blue arrow robot, {LEGEND}", topic.name);
        let drawing = context.pictures.show_drawing(pixels, header, about).await?;
        let content = Content::from(result.to_string()).with_image(drawing);
        Ok(if result.get("stale").is_some() {
            content.with_stale_reading(format!("the costmap {} is stale: its publisher sends nothing new", topic.name))
        } else if flat.is_none() && result.get("latched").is_some() {
            // A stored map without the robot in it says nothing about the present.
            content.without_observation()
        } else {
            content
        })
    }
}

/// The grid as it is now, and the start of a result that says how old it is.
async fn read_map(topic: &Topic, graph: &Graph, context: &Context) -> anyhow::Result<(Map, Value)> {
    // A bag applies the updates itself.
    if !graph.is_changing_grid(topic) || context.past.recording().is_some() {
        let reading = context.robot.read_map(topic).await?;
        let result = provenance(&topic.name, &reading, context);
        return Ok((reading.message, result));
    }
    let costmap = context.robot.costmaps.read(topic).await?;
    let reading = Reading { message: (), time: costmap.refreshed, latched: costmap.refreshed.is_none() };
    let mut result = provenance(&topic.name, &reading, context);
    if !costmap.is_current {
        result["stale"] = json!("its publisher sends nothing new, so obstacles may have changed");
    } else if costmap.has_latched_cells {
        result["note"] = json!("only changes are sent, so places that the robot has not seen lately may be older");
    }
    Ok((costmap.map, result))
}

const LEGEND: &str = "black obstacle, red ring nearest, white free, grey unknown";

/// The robot's frame, and where a scanner sits in it.
fn mount_of(scanner: &str, tf: &Transforms) -> anyhow::Result<(String, DAffine3)> {
    let robot = tf.robot_frame();
    let mount = if scanner == robot { DAffine3::IDENTITY } else { current_pose(scanner, &robot, tf)?.transform };
    Ok((robot, mount))
}

fn current_pose(frame: &str, reference: &str, tf: &Transforms) -> anyhow::Result<Pose> {
    ensure!(!tf.is_empty(), "there is no TF");
    let pose = tf.lookup(frame, reference)?;
    ensure!(!pose.is_stale(), "TF is stale, last heard {} s ago", pose.age.unwrap_or_default().as_secs());
    Ok(pose)
}
