//! The methods of [`Engine`] that the operator's page needs besides questions: the robot's pose and map, a frame to
//! point at, the cameras that are gone, and conversations that continue after a restart.

use serde_json::{Value, json};

use super::Engine;
use crate::blocking::on_own_thread;
use crate::events::EventKind;
use crate::journal::{Filter, JournalReader};
use crate::sensors::placement::facing_now;
use crate::sensors::{CameraFrame, GoneCamera, Map, MessageKind, RobotPose};
use crate::tools::HeldFrame;

/// How many journal records are read to resume a conversation. Even if they are short, this is more than fit in the
/// default `conversation.max_bytes`.
const RESUMED_EXCHANGES: usize = 200;

impl Engine {
    /// Where the robot is now, unless TF cannot tell or has stopped.
    pub fn robot_pose(&self) -> Option<RobotPose> {
        RobotPose::now(&self.0.agent.sensors.robot.transforms)
    }

    /// The robot's map. A costmap does not count, as it would soon be out of date.
    pub async fn map(&self) -> anyhow::Result<Map> {
        let robot = &self.0.agent.sensors.robot;
        let graph = robot.graph();
        let topic = graph.of_kind(MessageKind::Map, None)?;
        anyhow::ensure!(!graph.is_costmap(topic), "the robot has only a costmap");
        Ok(robot.read_map(topic).await?.message)
    }

    /// Keeps a recent frame with its depth and the robot's pose, for a later question about a [`Spot`](super::Spot) in
    /// it.
    pub fn hold(&self, frame: CameraFrame) -> HeldFrame {
        HeldFrame::new(frame, &self.0.agent.sensors)
    }

    /// Whether a held frame is from before the last `forget`, and must therefore be dropped.
    pub fn has_forgotten(&self, frame: &HeldFrame) -> bool {
        frame.time() <= self.0.agent.sensors.forgotten_at()
    }

    /// Restores a conversation from the journal, unless the engine already has it.
    pub async fn resume_conversation(&self, name: &str) {
        let conversations = &self.0.agent.conversations;
        let Some(path) = self.journal_path().map(ToOwned::to_owned) else { return };
        if conversations.contains(name) {
            return;
        }
        let filter = Filter { conversation: Some(name.to_owned()), ..Filter::default() };
        // A read error is ignored below, because the status already reports a broken journal.
        let records = on_own_thread(move || JournalReader::open(&path)?.select(&filter, RESUMED_EXCHANGES)).await;
        let now = self.0.clock.now();
        let exchanges = records.unwrap_or_default().into_iter().filter_map(|record| {
            let EventKind::Answer(answer) = record.ending()? else { return None };
            let age = self.0.clock.timestamp(now).duration_since(record.time).unsigned_abs();
            Some((now - age, record.text, answer.text))
        });
        conversations.restore(name, exchanges.collect());
    }

    /// The cameras that sent frames in this run and have since disappeared. Each is a JSON object with its `topic`, the
    /// way it was `facing`, and the `time` of its last frame.
    pub fn gone_cameras(&self) -> Vec<Value> {
        let tf = &self.0.agent.sensors.robot.transforms;
        let describe = |camera: GoneCamera| {
            let facing = facing_now(&camera.frame_id, tf);
            json!({"topic": camera.topic, "facing": facing, "time": self.0.clock.timestamp(camera.last_seen)})
        };
        self.cameras().gone().into_iter().map(describe).collect()
    }

    /// Which way a camera looks.
    pub(super) fn facing_of(&self, topic: &str) -> Option<String> {
        let newest = self.cameras().past(Some(topic)).ok()?.pop()?;
        facing_now(&newest.frame.header.frame_id, &self.0.agent.sensors.robot.transforms)
    }
}
