//! `lookout place`. [`PlaceCommand`] prints a site file's entry for where the robot stands, and saves what it sees.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::to_raw_value;

use super::connection::EngineConnection;
use super::target::TargetOptions;
use super::{ask, files, terminal};
use crate::engine::Query;
use crate::sensors::conventions::legal_name;

/// The arguments of `lookout place`.
#[derive(clap::Args)]
pub struct PlaceCommand {
    /// The place's name
    name: String,
    /// Save only this camera's picture; may be repeated
    #[arg(long, value_name = "TOPIC")]
    camera: Vec<String>,
    /// The folder for the reference picture
    #[arg(long, value_name = "DIR", default_value = ".")]
    save: PathBuf,
}

/// What is needed of `get_pose`'s result.
#[derive(Deserialize)]
struct Stand {
    reference: String,
    position_m: Position,
    yaw_deg: f64,
}

#[derive(Deserialize)]
struct Position {
    x: f64,
    y: f64,
}

impl PlaceCommand {
    /// Prints the entry alone on standard output, so that it can be appended to the file.
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        let name = self.name.trim();
        let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || "-_ ".contains(letter));
        ensure!(is_plain && name.starts_with(char::is_alphanumeric), "use letters, digits, spaces, - and _ in a name");
        let connection = EngineConnection::open(target, true)?;
        let pose = connection.answer(Query { tool: Some("get_pose".into()), ..Query::default() })?;
        let Stand { reference, position_m: Position { x, y }, yaw_deg } =
            serde_json::from_value(pose.json.unwrap_or_default())?;
        terminal::line(&format!("  {name}: {{x: {x:.2}, y: {y:.2}, yaw_deg: {yaw_deg:.0}}}"))?;
        terminal::note(&format!("Put that below `places:`. It is in the frame {reference}, which must be the file's."));

        let mut cameras = self.camera.clone();
        if cameras.is_empty() {
            let views = connection.client.status()?.cameras.into_iter().filter(|camera| camera.is_view);
            cameras = views.map(|camera| camera.topic).collect();
        }
        for camera in &cameras {
            let stem =
                if cameras.len() == 1 { name.into() } else { format!("{name}-{}", legal_name(camera, "camera")) };
            self.save_picture(&connection, camera, &stem)
                .with_context(|| format!("no picture of {camera} is saved"))?;
        }
        Ok(())
    }

    fn save_picture(&self, connection: &EngineConnection, camera: &str, stem: &str) -> anyhow::Result<()> {
        let query = Query {
            tool: Some("get_image".into()),
            arguments: Some(to_raw_value(&json!({"camera": camera}))?),
            ..Query::default()
        };
        let mut query = connection.client.send(query)?;
        let answer = ask::answer_of(connection.run(query.ending())?)?;
        let picture = answer.summary.evidence.first().context("the node sent none")?;
        files::save(&self.save, &format!("{stem}.{}", picture.format), &connection.run(query.file_of(picture))?)
    }
}
