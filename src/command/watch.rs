//! `lookout watch`.

use std::sync::Arc;

use crate::bag::Bag;
use crate::client::{Client, Inbox, Incoming};
use crate::engine::{BagPace, Engine, Query, Task};
use crate::events::{Alert, AlertKind, Period, PeriodKind, Status, WatchStatus, WatchedCameraStatus, new_id};
use crate::time_spec::{Hours, local_time};
use anyhow::{Context, ensure};
use futures::StreamExt;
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
        let connection = EngineConnection::open(target, false)?;
        let (client, inbox) = (&connection.client, &mut connection.client.listen());
        connection.run(async {
            if self.list {
                self.print_list(&fresh_status(inbox).await?)
            } else if let Some(id) = &self.cancel {
                ensure!(is_standing(id, inbox).await?, "there is no watch {id:?}; `lookout watch --list` names them");
                client.cancel(id);
                Ok(())
            } else if self.condition.is_empty() {
                self.follow_all(client, inbox).await
            } else {
                self.start(client, inbox).await
            }
        })
    }

    async fn follow_all(&self, client: &Client, inbox: &mut Inbox) -> anyhow::Result<()> {
        let standing = fresh_status(&mut client.listen()).await?.watches;
        ensure!(!standing.is_empty(), "no watch is standing; give a condition to start one");
        for watch in &standing {
            terminal::note(&summary(watch));
        }
        self.print_alerts(client, inbox, None).await
    }

    async fn start(&self, client: &Client, inbox: &mut Inbox) -> anyhow::Result<()> {
        if let Some(id) = &self.id {
            ensure!(!is_standing(id, inbox).await?, "a watch {id:?} is standing already");
        }
        let id = self.id.clone().unwrap_or_else(new_id);
        let query = Query { id: Some(id.clone()), lease_s: (!self.detach).then_some(LEASE_S), ..self.query() };
        let answer = ask::outcome(client.ask(query).await?)?;
        let status = answer.and_then(|json| WatchStatus::deserialize(&json["status"]).ok());
        for note in status.iter().flat_map(WatchStatus::notes) {
            terminal::note(&note);
        }
        if self.detach {
            for fault in client.status().iter().flat_map(|status| &status.watch_faults) {
                terminal::note(fault);
            }
            return Ok(terminal::line(&id)?);
        }
        terminal::note(&format!("Watch {id} has started. Ctrl-C ends it."));
        let _tied = TiedWatch { client, id: &id };
        self.print_alerts(client, inbox, Some(&id)).await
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
    async fn print_alerts(&self, client: &Client, inbox: &mut Inbox, id: Option<&str>) -> anyhow::Result<()> {
        loop {
            match (receive(inbox).await?, id) {
                (Incoming::Status(_), Some(id)) => client.renew(id)?,
                (Incoming::Alert(alert), _) => self.show(&alert, id)?,
                _ => {}
            }
        }
    }

    fn show(&self, alert: &Alert, id: Option<&str>) -> anyhow::Result<()> {
        if id.is_some_and(|id| !alert.is_about(id)) {
            return Ok(());
        }
        if self.json {
            terminal::json(alert)?;
        } else {
            terminal::line(&describe(alert))?;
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
async fn fresh_status(inbox: &mut Inbox) -> anyhow::Result<Status> {
    loop {
        if let Incoming::Status(status) = receive(inbox).await? {
            return Ok(status);
        }
    }
}

async fn is_standing(id: &str, inbox: &mut Inbox) -> anyhow::Result<bool> {
    Ok(fresh_status(inbox).await?.watches.iter().any(|watch| watch.id == id))
}

async fn receive(inbox: &mut Inbox) -> anyhow::Result<Incoming> {
    inbox.next().await.context("the connection to the node has closed")?
}

/// Cancels a watch when its command ends, for whatever reason.
struct TiedWatch<'a> {
    client: &'a Client,
    id: &'a str,
}

impl Drop for TiedWatch<'_> {
    fn drop(&mut self) {
        self.client.cancel(self.id);
    }
}
