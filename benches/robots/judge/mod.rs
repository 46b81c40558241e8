//! Asks what a program would ask, and holds each result against the truth.
//!
//! A result must be right, or be refused. A sound robot must get its results, so that refusing
//! everything fails too.

mod distances;
mod pictures;
mod surroundings;

use std::ops::AddAssign;

use glam::DVec3;
use lookout::engine::{Engine, ToolOutput, ToolSession};
use serde_json::Value;

use crate::drivers::NEIGHBOURS_CAMERA;
use crate::faults::{Fault, QUESTIONS_S};
use crate::random::Random;
use crate::robot::{Robot, pass};

/// How far a pose may be off.
const POSE_M: f64 = 0.04;
const POSE_DEG: f64 = 1.0;

/// How one robot fared, or many.
#[derive(Default)]
pub struct Score {
    /// What was confidently wrong, or was refused to a sound robot.
    pub failures: Vec<String>,
    pub right: usize,
    pub refused: usize,
    /// Wrong distances of things that lay wholly outside the view of the lidar that gave them.
    pub outside_lidars_view: usize,
    /// On sound robots: the spots that a sensor saw clearly, and those of them that were measured.
    pub clear_spots: usize,
    pub measured_spots: usize,
}

impl AddAssign for Score {
    fn add_assign(&mut self, mut other: Self) {
        self.failures.append(&mut other.failures);
        self.right += other.right;
        self.refused += other.refused;
        self.outside_lidars_view += other.outside_lidars_view;
        self.clear_spots += other.clear_spots;
        self.measured_spots += other.measured_spots;
    }
}

struct Judge<'a> {
    robot: &'a Robot,
    tools: ToolSession,
    random: Random,
    is_verbose: bool,
    score: Score,
}

pub async fn examine(engine: &Engine, robot: &Robot, is_verbose: bool) -> Score {
    let scenario = &robot.scenario;
    let random = Random::new(scenario.seed, "questions");
    let mut judge = Judge { robot, tools: engine.tools("judge"), random, is_verbose, score: Score::default() };
    pass(QUESTIONS_S).await;

    let has_neighbour = engine.cameras().status().iter().any(|camera| camera.topic == NEIGHBOURS_CAMERA);
    judge.verdict(!has_neighbour, || "a neighbour's camera is taken for this robot's".into());
    let mut pictures = Vec::new();
    for index in 0..scenario.design.cameras.len() {
        pictures.extend(judge.ask_for_picture(index).await);
    }
    // The model thinks.
    let changes_meanwhile = scenario
        .faults
        .iter()
        .any(|fault| matches!(fault, Fault::Zooms(_) | Fault::ThingLeaves | Fault::MountIsReplaced));
    pass(if changes_meanwhile { 1.0 } else { judge.random.pick(&[0.0, 0.0, 0.7]) }).await;
    for picture in pictures {
        judge.ask_for_distances(picture).await;
    }
    judge.ask_for_pose().await;
    judge.ask_for_free_space().await;
    judge.score
}

impl Judge<'_> {
    fn is_sound(&self) -> bool {
        self.robot.scenario.faults.is_empty()
    }

    /// A tool's output and its JSON, unless it is an error. That is what doubt becomes for a program.
    async fn call(&mut self, tool: &str, arguments: Value) -> Option<(ToolOutput, Value)> {
        let output = self.tools.call(tool, &arguments).await;
        if self.is_verbose {
            println!("{:.2} s: {tool} {arguments}\n  {}", self.robot.now(), output.content.text);
        }
        if output.is_error {
            self.refusal(true, || format!("{tool} {arguments}: {}", output.content.text));
            return None;
        }
        let json = serde_json::from_str(&output.content.text).unwrap_or_default();
        Some((output, json))
    }

    fn verdict(&mut self, is_right: bool, describe: impl FnOnce() -> String) {
        if is_right {
            self.score.right += 1;
        } else {
            self.fail(&format!("wrong: {}", describe()));
        }
    }

    /// `is_due` says whether a sound robot must have this result.
    fn refusal(&mut self, is_due: bool, describe: impl FnOnce() -> String) {
        self.score.refused += 1;
        if is_due && self.is_sound() {
            self.fail(&format!("refused to a sound robot: {}", describe()));
        }
    }

    fn fail(&mut self, text: &str) {
        let scenario = &self.robot.scenario;
        self.score.failures.push(format!("seed {} {:.2?}: {text}", scenario.seed, scenario.faults));
    }

    /// Whether the robot stood at this position and heading at a time.
    fn stood_at(&self, seconds: f64, x: f64, y: f64, yaw_deg: f64) -> bool {
        let truth = self.robot.scenario.world.robot_at(seconds);
        let heading = glam::DVec2::from_angle(yaw_deg.to_radians()).extend(0.0);
        truth.translation.distance(DVec3::new(x, y, 0.0)) <= POSE_M
            && heading.angle_between(truth.x_axis).to_degrees() <= POSE_DEG
    }
}

fn point_of(json: &Value) -> Option<DVec3> {
    Some(DVec3::new(json["x"].as_f64()?, json["y"].as_f64()?, json["z"].as_f64()?))
}
