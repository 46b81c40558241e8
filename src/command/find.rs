//! `lookout find`. [`FindCommand`] searches past pictures by description, time and place.
//!
//! It calls the `find` tool directly, so it needs no vision model.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};

use super::bag_report::BagReport;
use super::bag_time::refuse_bare_duration;
use super::connection::EngineConnection;
use super::target::TargetOptions;
use super::{ask, terminal};
use crate::engine::Query;
use crate::events::{Answer, EventKind, Evidence};
use crate::past::search::Order;
use crate::time_spec::{TimeSpec, local_time};
use crate::tools::limits_of_search;

/// The timeout of the tool on a bag. It is a whole day, so that even a long bag can be indexed before the search.
const INDEXING_TIMEOUT_S: f64 = 86_400.0;

/// The arguments of `lookout find`.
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
    #[arg(long, value_name = "X,Y", value_parser = parse_point, allow_hyphen_values = true)]
    near: Option<[f64; 2]>,
    /// Only where the robot stood in this place of the site file
    #[arg(long, value_name = "NAME", conflicts_with = "near")]
    place: Option<String>,
    /// How near, in metres
    #[arg(long, value_name = "METRES", requires = "near", default_value_t = 2.0)]
    radius: f64,
    /// Only this camera
    #[arg(long, value_name = "TOPIC")]
    camera: Option<String>,
    /// Which come first: the best matches, or the latest or earliest likely sightings
    #[arg(long, value_enum)]
    order: Option<Order>,
    /// How many pictures to list
    #[arg(short = 'n', long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=20))]
    count: u8,
    /// Print JSON, a picture to a line
    #[arg(long)]
    json: bool,
    /// Save the pictures in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    #[command(flatten)]
    pub report: BagReport,
}

impl FindCommand {
    /// Prints a line for each picture that is found. Fails if there is none.
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        if target.bag.is_some() {
            for time in [self.from, self.to].into_iter().flatten() {
                refuse_bare_duration(time)?;
            }
        }
        // No vision model is called, so a missing API key must not be an error.
        let forced = [
            ("tools.timeout_s", json!(INDEXING_TIMEOUT_S)),
            ("llm.provider", Value::Null),
            ("llm.api_key_env", Value::Null),
            ("llm.api_key_file", Value::Null),
        ];
        let mut target = target.clone();
        target.may_download = true;
        let connection = EngineConnection::open_with(&target, self.save.is_some(), &forced)?;
        let bag = connection.bag.as_ref();
        // Times of day are resolved here, because they are meant in this machine's time zone and not the robot's.
        let now = bag.map_or_else(jiff::Timestamp::now, |bag| bag.end().as_timestamp());
        let (from, to) = TimeSpec::interval(self.from, self.to, bag.map(|bag| bag.start().as_timestamp()), now);
        let time_argument = |given, resolved: Option<jiff::Timestamp>| match (given?, bag) {
            // Relative times are sent as they are, because the robot's clock may differ from this machine's.
            (TimeSpec::Seconds(seconds), None) => Some(seconds.to_string()),
            (TimeSpec::Ago(length) | TimeSpec::Length(length), _) => Some(format!("{}ms", length.as_millis())),
            _ => resolved.map(|time| time.to_string()),
        };
        let mut arguments = json!({
            "text": self.text.join(" "),
            "from": time_argument(self.from, from),
            "to": time_argument(self.to, to),
            "x": self.near.map(|[x, _]| x),
            "y": self.near.map(|[_, y]| y),
            "radius_m": self.radius,
            "camera": self.camera,
            "count": self.count,
        });
        if let Some(place) = &self.place {
            arguments["place"] = json!(place);
        }
        if let Some(order) = self.order {
            arguments["order"] = json!(order);
        }
        let query = Query {
            tool: Some("find".into()),
            arguments: Some(serde_json::value::to_raw_value(&arguments)?),
            remember: Some(false),
            allow_doubt: Some(true),
            ..Query::default()
        };
        let mut sent = connection.client.send(query)?;
        let ending = connection.run(sent.ending())?;
        if let Some(summary) = ending.kind.summary() {
            for warning in &summary.warnings {
                terminal::warn(warning);
            }
        }
        let EventKind::Answer(answer) = ending.kind else {
            ask::outcome(ending)?;
            return Ok(());
        };
        self.print(&answer)?;
        if let Some(folder) = &self.save {
            connection.save(&mut sent, &answer.summary.evidence, folder)?;
        }
        Ok(())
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
        for limit in limits_of_search(result) {
            terminal::warn(&limit);
        }
        ensure!(!hits.is_empty(), "no keyframe matches; {}", self.explain_no_match(result));
        if result.get("note").is_some() {
            terminal::note(
                "These are ranked by likeness, even if the thing was never seen. --save DIR keeps the pictures.",
            );
        }
        Ok(())
    }

    fn explain_no_match(&self, result: &Value) -> String {
        match (result["reaches_back_to"].as_str(), result["last_before"].as_str(), self.near) {
            (None, ..) => "no keyframes are stored; `lookout doctor` tells whether there is a camera".into(),
            (_, Some(time), _) => format!("the last keyframe before that time is from {time}"),
            (Some(oldest), _, Some([x, y])) => {
                format!("the oldest is from {oldest}, and none in that period is within {} m of {x}, {y}", self.radius)
            }
            (Some(oldest), ..) => format!("the oldest is from {oldest}"),
        }
    }
}

/// A picture's evidence, plus the fields that only the tool's result has.
fn as_json(picture: &Evidence, hit: &Value) -> Value {
    let mut line = json!(picture);
    for key in ["likeness", "looked_the_same_at"] {
        if let Some(value) = hit.get(key) {
            line[key] = value.clone();
        }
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
        picture.place.as_ref().map(|place| format!("in {place}")),
        hit["likeness"].as_f64().map(|likeness| format!("likeness {likeness:.3}")),
        hit["looked_the_same_at"][0].as_str().map(|time| format!("(looked the same at {time})")),
    ];
    columns.into_iter().flatten().collect::<Vec<_>>().join("  ")
}

fn parse_point(text: &str) -> Result<[f64; 2], String> {
    let number = |text: &str| text.trim_matches([' ', '(', ')']).parse().ok().filter(|number: &f64| number.is_finite());
    let point = text.split_once(',').and_then(|(x, y)| Some([number(x)?, number(y)?]));
    point.ok_or_else(|| "expected two numbers, such as 3.5,-2".into())
}
