//! `lookout find`. It calls the tool of that name, so no vision model is needed.

use std::path::PathBuf;

use crate::engine::Query;
use crate::events::Evidence;
use crate::events::{Answer, EventKind};
use crate::time_spec::{TimeSpec, local_time};
use crate::tools::limits_of_search;
use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};

use crate::command::connection::EngineConnection;
use crate::command::target::{TargetOptions, refuse_length};
use crate::command::{ask, terminal};

/// The command waits for a bag's whole index.
const NO_HURRY_S: f64 = 86_400.0;

#[derive(clap::Args)]
pub struct FindCommand {
    /// What to look for, such as "a pallet jack". Without it, pictures are spread over the time and the place
    text: Vec<String>,
    /// Only from this time on: "10m ago", a time of day, RFC 3339 or, in a bag, seconds from its start
    #[arg(long, value_name = "TIME")]
    from: Option<TimeSpec>,
    /// Only up to this time
    #[arg(long, value_name = "TIME")]
    to: Option<TimeSpec>,
    /// Only where the robot stood near this point of the map
    #[arg(long, value_name = "X,Y", value_parser = point, allow_hyphen_values = true)]
    near: Option<[f64; 2]>,
    /// How near, in metres
    #[arg(long, value_name = "METRES", requires = "near", default_value_t = 2.0)]
    radius: f64,
    /// Only this camera
    #[arg(long, value_name = "TOPIC")]
    camera: Option<String>,
    /// How many pictures to list
    #[arg(short = 'n', long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=20))]
    count: u8,
    /// Print JSON, a picture to a line
    #[arg(long)]
    json: bool,
    /// Save the pictures in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

impl FindCommand {
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        if target.bag.is_some() {
            [self.from, self.to].into_iter().flatten().try_for_each(refuse_length)?;
        }
        // No vision model is called, so a key that is missing for one must not matter.
        let forced =
            [("tools.timeout_s", json!(NO_HURRY_S)), ("llm.provider", Value::Null), ("llm.api_key_env", Value::Null)];
        let connection = EngineConnection::open_with(target, self.save.is_some(), &forced)?;
        let bag = connection.bag.as_ref();
        // A time of day is in this machine's zone, which need not be the robot's.
        let now = bag.map_or_else(jiff::Timestamp::now, |bag| bag.end().as_timestamp());
        let (from, to) = TimeSpec::interval(self.from, self.to, bag.map(|bag| bag.start().as_timestamp()), now);
        let time = |given, resolved: Option<jiff::Timestamp>| match (given?, bag) {
            // The robot's clock may differ from this one, so it counts back for itself.
            (TimeSpec::Seconds(seconds), None) => Some(seconds.to_string()),
            (TimeSpec::Ago(length) | TimeSpec::Length(length), _) => Some(format!("{}ms", length.as_millis())),
            _ => resolved.map(|time| time.to_string()),
        };
        let arguments = json!({
            "text": self.text.join(" "),
            "from": time(self.from, from),
            "to": time(self.to, to),
            "x": self.near.map(|[x, _]| x),
            "y": self.near.map(|[_, y]| y),
            "radius_m": self.radius,
            "camera": self.camera,
            "count": self.count,
        });
        let query = Query {
            tool: Some("find".into()),
            arguments: Some(serde_json::value::to_raw_value(&arguments)?),
            remember: Some(false),
            allow_doubt: Some(true),
            ..Query::default()
        };
        let mut sent = connection.client.send(query)?;
        let ending = connection.run(sent.ending())?;
        ending.kind.summary().iter().flat_map(|summary| &summary.warnings).for_each(|warning| terminal::warn(warning));
        let EventKind::Answer(answer) = ending.kind else { return ask::outcome(ending).map(drop) };
        self.print(&answer)?;
        self.save.map_or(Ok(()), |folder| connection.save(&mut sent, &answer.summary.evidence, &folder))
    }

    fn print(&self, answer: &Answer) -> anyhow::Result<()> {
        let result = answer.json.as_ref().context("the node's result cannot be read")?;
        if let Some(cause) = result["not_ranked"].as_str() {
            bail!("{cause}; without a description, find searches by time and place");
        }
        let hits = result["results"].as_array().map_or(&[][..], Vec::as_slice);
        for hit in hits {
            match answer.summary.evidence.iter().find(|picture| hit["image"] == picture.id) {
                Some(picture) if self.json => terminal::json(&as_json(picture, hit))?,
                Some(picture) => terminal::line(&describe(picture, hit))?,
                None => terminal::warn(&format!("the picture of {} is left out: {}", hit["time"], hit["error"])),
            }
        }
        limits_of_search(result).for_each(|limit| terminal::warn(&limit));
        ensure!(!hits.is_empty(), "no keyframe matches; {}", self.why_none(result));
        if result.get("note").is_some() {
            terminal::note(
                "These are ranked by likeness, even if the thing was never seen. --save DIR keeps the pictures.",
            );
        }
        Ok(())
    }

    fn why_none(&self, result: &Value) -> String {
        match (result["reaches_back_to"].as_str(), result["last_before"].as_str(), self.near) {
            (None, ..) => "none is kept; `lookout doctor` tells whether there is a camera".into(),
            (_, Some(time), _) => format!("the last before that time is from {time}"),
            (Some(oldest), _, Some([x, y])) => {
                format!("they reach back to {oldest}, and none of that time is within {} m of {x}, {y}", self.radius)
            }
            (Some(oldest), ..) => format!("they reach back to {oldest}"),
        }
    }
}

fn as_json(picture: &Evidence, hit: &Value) -> Value {
    let mut line = json!(picture);
    for key in ["likeness", "looked_the_same_at"] {
        hit.get(key).inspect(|&value| line[key] = value.clone());
    }
    line
}

fn describe(picture: &Evidence, hit: &Value) -> String {
    let pose = picture.pose.as_ref();
    let columns = [
        Some(picture.id.clone()),
        picture.time.map(local_time),
        picture.offset_s.map(|offset| format!("{offset:.1} s")),
        picture.camera.clone(),
        pose.map(|pose| format!("at ({:.1}, {:.1}) in {}, heading {:.0}°", pose.x, pose.y, pose.frame, pose.yaw_deg)),
        hit["likeness"].as_f64().map(|likeness| format!("likeness {likeness:.3}")),
        hit["looked_the_same_at"][0].as_str().map(|time| format!("(looked the same at {time})")),
    ];
    columns.into_iter().flatten().collect::<Vec<_>>().join("  ")
}

fn point(text: &str) -> Result<[f64; 2], String> {
    let number = |text: &str| text.trim_matches([' ', '(', ')']).parse().ok().filter(|number: &f64| number.is_finite());
    let point = text.split_once(',').and_then(|(x, y)| Some([number(x)?, number(y)?]));
    point.ok_or_else(|| "expected two numbers, such as 3.5,-2".into())
}
