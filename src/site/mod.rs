//! The site: its places, the checks at them, and inspection rounds. docs/site.md describes them for users.
//!
//! A [`Site`] is what the site file says. Each of its [`SiteCheck`]s is a question with limits. [`Rounds`] knows which
//! round is open, and [`Stops`] notices when the robot has come to rest at a place. The engine runs the checks.
//!
//! - `yaml`: parses the file into values that know their lines.
//! - `file`: turns those values into a [`Site`], and finds every fault in them.
//! - `check`: a check, and how an answer is judged against its limits.
//! - `stops`: when the robot is at a place, and at rest.
//! - `rounds`: the open round, which is stored so that it outlives a restart.
//! - `history`: [`RoundLog`], a round with its results, as a report shows it.

mod check;
mod file;
mod history;
mod rounds;
mod stops;
mod yaml;

use std::sync::Arc;

use crate::events::InspectionRound;
use crate::sensors::places::Places;
use crate::text::list_some;
pub use check::{AnswerKind, SiteCheck};
pub use history::{CheckOutcome, RoundLog};
pub use rounds::{RoundTicket, Rounds, RunningRound};
pub use stops::{Stops, check_stand};

/// The contents of the site file. Without a file, it has no places and no checks.
#[derive(Debug, Default)]
pub struct Site {
    /// The places, which the sensors know too.
    pub places: Arc<Places>,
    /// The checks, in the file's order.
    pub checks: Vec<SiteCheck>,
    /// The digest of the file's text, by which a change is noticed.
    pub digest: String,
}

impl Site {
    /// The check of this name. The error lists the names that there are.
    pub fn check(&self, name: &str) -> Result<&SiteCheck, String> {
        let found = self.checks.iter().find(|check| check.info.name.eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| {
            let names: Vec<_> = self.checks.iter().map(|check| &check.info.name).collect();
            match &names[..] {
                [] => "there are no checks; name them in the file of site.file".into(),
                names => format!("there is no check \"{name:.80}\"; the checks are {}", list_some(names, ", ", 30)),
            }
        })
    }

    /// A round of all checks. It fails if there are none, as an empty round would pass.
    pub fn new_round(&self, started: jiff::Timestamp) -> Result<InspectionRound, &'static str> {
        if self.checks.is_empty() {
            return Err("there are no checks; name them in the file of site.file");
        }
        let checks = self.checks.iter().map(|check| check.info.clone()).collect();
        Ok(InspectionRound::new(checks, Places::clone(&self.places), self.digest.clone(), started))
    }

    /// The checks that belong to a place.
    pub fn checks_at<'a>(&'a self, place: &'a str) -> impl Iterator<Item = &'a SiteCheck> {
        self.checks.iter().filter(move |check| check.info.place.as_deref() == Some(place))
    }
}
