//! What checks and rounds report: a [`CheckResult`] for each check, and a [`InspectionRound`] when one starts or ends.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Evidence;
use crate::sensors::places::Places;

/// How a check has ended. The order is that of a report: the most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckStatus {
    /// The value is outside its limits, or not the expected one.
    Failed,
    /// There is no value that can be trusted.
    CannotTell,
    /// The robot was not at the check's place.
    NotVisited,
    /// The value is as it should be.
    Ok,
}

/// The JSON of `~/results`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CheckResult {
    /// The check's name.
    pub check: String,
    /// The id of the round that was open when the check began.
    pub round: Option<String>,
    /// How it has ended.
    pub status: CheckStatus,
    /// The model's answer. It is null unless the status is `ok` or `failed`.
    pub value: Value,
    /// The value with the limit that it breaks, or why there is no value.
    pub text: String,
    /// The check's place.
    pub place: Option<String>,
    /// When the check began.
    pub time: Timestamp,
    /// The id of the query that ran it, under which the journal has each step.
    pub query: Option<String>,
    /// The model that answered.
    #[serde(default)]
    pub model: Option<String>,
    /// The pictures that the model saw.
    pub evidence: Vec<Evidence>,
    /// The last of them, as the JPEG that is kept for reports.
    pub picture: Option<Evidence>,
}

/// What a report needs to know of a check.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[allow(missing_docs, reason = "docs/site.md describes the fields")]
pub struct CheckInfo {
    pub name: String,
    pub place: Option<String>,
    pub ask: String,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub expect: Option<Value>,
}

/// An inspection round. It has the checks and the places as they were at its start, as the site file may change.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InspectionRound {
    /// Its name, which begins with its local date and time.
    pub id: String,
    /// When it began.
    pub started: Timestamp,
    /// `None` while it is open, and if the node was killed while it waited for its last checks.
    pub ended: Option<Timestamp>,
    /// The checks that it should cover.
    pub checks: Vec<CheckInfo>,
    /// The places, for its map.
    pub places: Places,
    /// The digest of the site file that it began with.
    #[serde(default)]
    pub site_digest: String,
    /// The robot's map at its end.
    pub map: Option<MapPicture>,
    /// How each check stood at its end, so that a failure is still known after its result has been deleted. While the
    /// round is open, this has only the failures that were forgotten.
    #[serde(default)]
    pub statuses: BTreeMap<String, CheckStatus>,
}

/// Where the picture of a map lies. The picture's first row is the one at the origin.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MapPicture {
    /// The digest of its PNG.
    pub digest: String,
    /// The map's TF frame.
    pub frame: String,
    /// The position of its origin, in metres.
    pub x: f64,
    /// Likewise.
    pub y: f64,
    /// How it is turned about its origin.
    pub yaw_deg: f64,
    /// In metres.
    pub width: f64,
    /// In metres.
    pub height: f64,
}

impl CheckStatus {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::CannotTell => "cannot_tell",
            Self::NotVisited => "not_visited",
            Self::Ok => "ok",
        }
    }

    /// Its name for people.
    pub fn words(self) -> String {
        self.name().replace('_', " ")
    }

    /// Decides between two results of one check in one round: a value outweighs none, and a failure outweighs a pass.
    pub(crate) fn weight(self) -> u8 {
        match self {
            Self::NotVisited => 0,
            Self::CannotTell => 1,
            Self::Ok => 2,
            Self::Failed => 3,
        }
    }
}

impl CheckResult {
    /// A result that has no value and no pictures.
    pub(crate) fn new(check: &CheckInfo, status: CheckStatus, text: String, time: Timestamp) -> Self {
        let (check, place) = (check.name.clone(), check.place.clone());
        let (round, query, model, picture) = (None, None, None, None);
        Self {
            check,
            round,
            status,
            value: Value::Null,
            text,
            place,
            time,
            query,
            model,
            evidence: Vec::new(),
            picture,
        }
    }

    /// The result in one line, such as "pressure failed: 4.6 is above the maximum of 4".
    pub fn describe(&self) -> String {
        format!("{} {}: {}", self.check, self.status.name(), self.text)
    }
}

impl InspectionRound {
    /// A round that begins at this time.
    pub(crate) fn new(checks: Vec<CheckInfo>, places: Places, site_digest: String, started: Timestamp) -> Self {
        let local = started.to_zoned_datetime(jiff::tz::TimeZone::system());
        let id = format!("{}-{:.4}", local.strftime("%Y%m%d-%H%M%S"), super::new_id());
        Self { id, started, ended: None, checks, places, site_digest, map: None, statuses: BTreeMap::new() }
    }
}
