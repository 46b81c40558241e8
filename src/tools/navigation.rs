//! Tools that say where the robot is, and what is around it.

use anyhow::ensure;
use glam::{DAffine2, DAffine3};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::topics::provenance;
use super::{Context, Tool, metres, off_thread, seconds};
use crate::message::Content;
use crate::robot::{Pose, rounded, types};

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
    type Arguments = PoseArguments;

    fn available(&self, context: &Context) -> bool {
        !context.robot.transforms.is_empty()
    }

    async fn call(&self, arguments: PoseArguments, context: &Context) -> anyhow::Result<Content> {
        let transforms = &context.robot.transforms;
        let given = |name: Option<String>| name.filter(|name| !name.trim().is_empty());
        let frame = given(arguments.frame).unwrap_or_else(|| transforms.robot_frame());
        let reference = given(arguments.reference).unwrap_or_else(|| transforms.reference_for(&frame));
        let pose = transforms.lookup(&frame, &reference, None)?;
        ensure!(frame != reference, "TF has nothing above {frame}, so it cannot say where that is");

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
        if pose.is_stale() {
            result["stale"] = json!("TF has stopped: this is where it was then, not where it is now");
        }
        Ok(result.to_string().into())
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
    const DESCRIPTION: &str = "The laser scan from above, and the nearest obstacle ahead, left, right and behind.";
    type Arguments = TopicArguments;

    fn available(&self, context: &Context) -> bool {
        context.robot.graph().of_type(types::SCAN, None).is_ok()
    }

    async fn call(&self, arguments: TopicArguments, context: &Context) -> anyhow::Result<Content> {
        let graph = context.robot.graph();
        let topic = graph.of_type(types::SCAN, arguments.topic.as_deref())?;
        let reading = context.robot.reader.scan(topic).await?;
        let (mut result, scan) = (provenance(&topic.name, &reading), reading.message);
        let (header, robot) = (scan.header.clone(), context.robot.transforms.robot_frame());

        let mount = match current_pose(&header.frame_id, &robot, context) {
            Ok(pose) => {
                result["frame"] = json!(robot);
                pose.transform
            }
            Err(error) => {
                result["frame"] = json!(header.frame_id);
                result["note"] =
                    json!(format!("directions are the scanner's, which may be turned on the robot: {error}"));
                DAffine3::IDENTITY
            }
        };
        let (surroundings, pixels) = off_thread(move || scan.survey(mount)).await;
        surroundings.describe(&mut result);
        let about = format!("scan {} from above, the robot facing up; {LEGEND}", topic.name);
        Ok(Content::from(result.to_string()).with_image(context.album.show_drawing(pixels, header, about).await?))
    }
}

pub struct GetMap;

impl Tool for GetMap {
    const NAME: &str = "get_map";
    const DESCRIPTION: &str = "The map from above with the robot in it, and the nearest mapped obstacles.";
    type Arguments = TopicArguments;

    fn available(&self, context: &Context) -> bool {
        context.robot.graph().of_type(types::MAP, None).is_ok()
    }

    async fn call(&self, arguments: TopicArguments, context: &Context) -> anyhow::Result<Content> {
        let graph = context.robot.graph();
        let topic = graph.of_type(types::MAP, arguments.topic.as_deref())?;
        let reading = context.robot.reader.map(topic).await?;
        let (mut result, map) = (provenance(&topic.name, &reading), reading.message);
        let header = map.header.clone();

        let pose = current_pose(&context.robot.transforms.robot_frame(), &header.frame_id, context);
        result["frame"] = json!(header.frame_id);
        result["robot"] = match &pose {
            Ok(pose) => {
                json!({"position_m": metres(pose.transform.translation), "yaw_deg": rounded(pose.yaw().to_degrees(), 1)})
            }
            Err(error) => json!(format!("unknown, and not drawn: {error}")),
        };
        let flat =
            pose.ok().map(|pose| DAffine2::from_angle_translation(pose.yaw(), pose.transform.translation.truncate()));
        let (surroundings, pixels) = off_thread(move || map.survey(flat)).await?;
        if let Some(surroundings) = surroundings {
            surroundings.describe(&mut result);
        }
        let about = format!("map {} from above, x to the right and y up; {LEGEND}", topic.name);
        Ok(Content::from(result.to_string()).with_image(context.album.show_drawing(pixels, header, about).await?))
    }
}

const LEGEND: &str = "blue arrow robot, black obstacle, red ring nearest, white free, grey unknown";

fn current_pose(frame: &str, reference: &str, context: &Context) -> anyhow::Result<Pose> {
    ensure!(!context.robot.transforms.is_empty(), "there is no TF");
    let pose = context.robot.transforms.lookup(frame, reference, None)?;
    ensure!(!pose.is_stale(), "TF is stale, last heard {} s ago", pose.age.unwrap_or_default().as_secs());
    Ok(pose)
}
