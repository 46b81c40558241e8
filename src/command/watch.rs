//! `lookout watch`.

use std::sync::Arc;

use crate::bag::Bag;
use crate::engine::{BagPace, Engine, Query, Task};
use crate::events::{Alert, AlertKind, Incoming, Period, PeriodKind, Status, WatchStatus, WatchedCameraStatus, new_id};
use crate::time_spec::{Hours, local_time};
use anyhow::ensure;
use serde::Deserialize;

use crate::command::connection::EngineConnection;
use crate::command::target::TargetOptions;
use crate::command::{ask, terminal};

/// A watch that is tied to this command ends this long after the command is killed.
const LEASE_S: f64 = 10.0;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("action").args(["condition", "list", "cancel"]))]
pub struct WatchCommand {
    /// What to watch for. Without it, the alerts of all standing watches are printed
    condition: Vec<String>,
    /// Watch only this camera; may be repeated
    #[arg(long, value_name = "TOPIC", requires = "condition")]
    camera: Vec<String>,
    /// Raise an alert only once the condition has held for this long
    #[arg(long, value_name = "SECONDS", requires = "condition", value_parser = parse_seconds)]
    for_s: Option<f64>,
    /// Watch only in these hours of the robot's day, such as 22:00-06:00
    #[arg(long, requires = "condition")]
    hours: Option<Hours>,
    /// With --bag, look only as often as the robot would, by its budget and the model's speed
    #[arg(long, requires = "condition")]
    as_on_robot: bool,
    /// The watch's id, which also names its topic. The default is a random one
    #[arg(long, requires = "condition")]
    id: Option<String>,
    /// Leave the watch standing, also over a restart of the node, and exit. Otherwise it ends with this command
    #[arg(long, requires = "condition")]
    detach: bool,
    /// List the standing watches
    #[arg(long)]
    list: bool,
    /// Cancel a watch
    #[arg(long, value_name = "ID")]
    cancel: Option<String>,
    /// Print JSON, an object to a line
    #[arg(long)]
    json: bool,
}

impl WatchCommand {
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        if let Some(bag) = target.open_bag()? {
            return self.look_through(target, bag);
        }
        ensure!(!self.as_on_robot, "--as-on-robot needs --bag");
        let mut connection = EngineConnection::open(target, false)?;
        if self.list {
            return self.print_list(&fresh_status(&mut connection)?);
        }
        if let Some(id) = &self.cancel {
            let is_standing = |status: Status| status.watches.iter().any(|watch| watch.id == *id);
            ensure!(
                is_standing(fresh_status(&mut connection)?),
                "there is no watch {id:?}; `lookout watch --list` names them"
            );
            connection.cancel(id);
            return Ok(());
        }
        if self.condition.is_empty() {
            let standing = fresh_status(&mut connection)?.watches;
            ensure!(!standing.is_empty(), "no watch is standing; give a condition to start one");
            standing.iter().for_each(|watch| terminal::note(&summary(watch)));
            return self.print_alerts(&mut connection, None);
        }

        let id = self.id.clone().unwrap_or_else(new_id);
        let is_taken = |status: Status| status.watches.iter().any(|watch| watch.id == id);
        ensure!(self.id.is_none() || !is_taken(fresh_status(&mut connection)?), "a watch {id:?} is standing already");
        let query = Query { id: Some(id.clone()), lease_s: (!self.detach).then_some(LEASE_S), ..self.query() };
        let answer = ask::outcome(connection.query(query, |incoming| self.show(incoming, Some(&id)))?)?;
        let status = answer.and_then(|json| WatchStatus::deserialize(&json["status"]).ok());
        status.iter().flat_map(WatchStatus::notes).for_each(|note| terminal::note(&note));
        if self.detach {
            connection
                .transport
                .status()
                .iter()
                .flat_map(|status| &status.watch_faults)
                .for_each(|fault| terminal::note(fault));
            return Ok(terminal::line(&id)?);
        }
        terminal::note(&format!("Watch {id} has started. Ctrl-C ends it."));
        self.print_alerts(&mut connection, Some(&id)).inspect_err(|_| connection.cancel(&id))
    }

    fn query(&self) -> Query {
        Query {
            watch: Some(self.condition.join(" ")),
            cameras: Some(self.camera.clone()).filter(|cameras| !cameras.is_empty()),
            for_s: self.for_s,
            hours: self.hours,
            ..Query::default()
        }
    }

    fn look_through(&self, target: &TargetOptions, bag: Arc<Bag>) -> anyhow::Result<()> {
        ensure!(
            !self.condition.is_empty() && !self.detach && self.id.is_none(),
            "with --bag, give a condition, and neither --id nor --detach"
        );
        let Task::Watch(request) = self.query().into_request()?.task else { unreachable!("the query has a `watch`") };
        let pace = if self.as_on_robot { BagPace::AsOnRobot } else { BagPace::Thorough };
        let mut kinds = Vec::new();
        let mut printed = Ok(());
        let print = |period: Period| {
            kinds.push(period.kind);
            if printed.is_ok() {
                printed = if self.json {
                    terminal::json(&period)
                } else {
                    terminal::line(&describe_period(&period)).map_err(Into::into)
                };
            }
        };
        // It runs to the very end, so that the time after a camera's last frame is listed as blind.
        let until = target.moment(&bag)?.unwrap_or(bag.end());
        let builder = Engine::builder_for_bag(target.config(&[])?, bag.clone(), until);
        let outcome = tokio::runtime::Runtime::new()?
            .block_on(async { anyhow::Ok(builder.start().await?.watch_bag(request, pace, print).await?) });
        bag.notes().iter().for_each(|note| terminal::warn(note));
        let status = outcome?;
        printed?;
        [Some(&status.pace), status.advice.as_ref()].into_iter().flatten().for_each(|note| terminal::note(note));
        let never = match self.for_s {
            Some(seconds) => format!("The model never saw it for {seconds} s on end"),
            None => "The model saw it in no frame".into(),
        };
        if kinds.is_empty() {
            terminal::note(&format!("{never}."));
        } else if !kinds.contains(&PeriodKind::Held) {
            terminal::note(&format!("{never}, but it may have held while the watch was blind."));
        }
        Ok(())
    }

    /// Goes on until something stops it, which is always an error: silence must mean "watching".
    fn print_alerts(&self, connection: &mut EngineConnection, id: Option<&str>) -> anyhow::Result<()> {
        loop {
            for incoming in connection.listen()? {
                if let (Incoming::Status(_), Some(id)) = (&incoming, id) {
                    connection.transport.renew(id)?;
                }
                self.show(incoming, id)?;
            }
        }
    }

    fn show(&self, incoming: Incoming, id: Option<&str>) -> anyhow::Result<()> {
        let Incoming::Alert(alert) = incoming else { return Ok(()) };
        if id.is_some_and(|id| !alert.is_about(id)) {
            return Ok(());
        }
        if self.json {
            terminal::json(&alert)?;
        } else {
            terminal::line(&describe(&alert))?;
        }
        ensure!(id.is_none() || alert.kind != AlertKind::Ended, "the watch was cancelled from elsewhere");
        Ok(())
    }

    fn print_list(&self, status: &Status) -> anyhow::Result<()> {
        status.watch_faults.iter().for_each(|fault| terminal::note(fault));
        for watch in &status.watches {
            if self.json {
                terminal::json(watch)?;
                continue;
            }
            terminal::line(&summary(watch))?;
            watch.notes().iter().try_for_each(|note| terminal::line(&format!("  {note}")))?;
            watch.cameras.iter().try_for_each(|camera| terminal::line(&describe_camera(camera)))?;
        }
        Ok(())
    }
}

fn parse_seconds(text: &str) -> Result<f64, &'static str> {
    text.parse().map_err(|_| "give a number of seconds without a unit, such as 30")
}

fn describe_camera(camera: &WatchedCameraStatus) -> String {
    let state = match (&camera.blind, camera.holds) {
        (Some(cause), _) => format!("blind: {}", terminal::brief(cause, 400)),
        (None, Some(true)) => "holds".into(),
        (None, Some(false)) => "last seen clear".into(),
        (None, None) => "no verdict yet".into(),
    };
    let WatchedCameraStatus { interval_s, coverage, coverage_over_s, calls, .. } = camera;
    let mut figures = format!(
        "{:.1}% of {coverage_over_s} s covered, every {interval_s} s in motion, {calls} calls",
        coverage * 100.0
    );
    if let (Some((width, height)), Some(delay)) = (camera.size, camera.delay_s) {
        figures += &format!(", examined at {width}x{height} after {delay} s");
    }
    format!("  {}  {figures}  ({state})", camera.topic)
}

fn describe_period(period: &Period) -> String {
    let Period { camera, from_offset_s, to_offset_s, .. } = period;
    let kind = if period.kind == PeriodKind::Held { "held" } else { "blind" };
    let text = terminal::brief(&period.text, 400);
    format!("{}  {kind:5}  {from_offset_s:.1} to {to_offset_s:.1} s  {camera}: {text}", local_time(period.from))
}

fn summary(watch: &WatchStatus) -> String {
    let state = match (&watch.blind, watch.triggered) {
        _ if watch.off => "outside its hours".into(),
        (Some(cause), _) => format!("blind: {cause}"),
        (None, true) => "triggered".into(),
        (None, false) if watch.cameras.iter().any(|camera| camera.holds == Some(true)) => "seen, and counting".into(),
        (None, false) => "watching".into(),
    };
    format!("{}  {}  ({state})", watch.id, terminal::brief(&watch.condition, 100))
}

pub fn describe(alert: &Alert) -> String {
    let condition = terminal::brief(&alert.condition, 100);
    let text = terminal::brief(&alert.text, 400);
    let mut particulars: Vec<_> = alert.describe_other_watches().into_iter().chain(alert.camera.clone()).collect();
    particulars.extend(alert.describe_place());
    particulars.extend(alert.frame_time.map(|time| format!("seen at {}", local_time(time))));
    particulars.extend(alert.gap.map(|gap| format!("from {}", local_time(gap.from))));
    particulars.extend(alert.gap.and_then(|gap| gap.to).map(|to| format!("to {}", local_time(to))));
    let particulars = if particulars.is_empty() { String::new() } else { format!("  [{}]", particulars.join(", ")) };
    format!("{}  {:9}  {condition}: {text}{particulars}", local_time(alert.time), alert.kind.name())
}

/// The latched status may be a second old, and lack a watch that has only just started.
fn fresh_status(connection: &mut EngineConnection) -> anyhow::Result<Status> {
    loop {
        if let Some(status) = connection
            .listen()?
            .into_iter()
            .find_map(|incoming| if let Incoming::Status(status) = incoming { Some(status) } else { None })
        {
            return Ok(status);
        }
    }
}
