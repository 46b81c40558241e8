//! `lookout watch`. [`WatchCommand`] starts, lists or cancels a node's watches, and prints their alerts.
//! With `--bag`, it runs one watch over the recording instead, and prints the periods in which the condition held.
//!
//! `describe` formats the lines that are printed.

mod describe;

use std::sync::Arc;

use anyhow::ensure;
use serde_json::Value;

use super::bag_report::BagReport;
use super::connection::EngineConnection;
use super::target::TargetOptions;
use super::{ask, terminal};
use crate::bag::Bag;
use crate::client::{EngineClient, Inbox, Incoming, fresh_status, receive};
use crate::engine::{BagPace, Engine, Query, Task};
use crate::events::{Alert, AlertKind, Period, PeriodKind, Status, new_id};
use crate::time_spec::Hours;
use describe::{describe_camera, describe_period, describe_watch};

pub use describe::describe_alert;

/// The lease of a watch that is not detached. The command keeps renewing it, so if the command is killed, the node ends
/// the watch after this long.
const LEASE_S: f64 = 10.0;

/// The arguments of `lookout watch`.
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
    /// Count only what is in this place of the site file
    #[arg(long, value_name = "NAME", requires = "condition")]
    place: Option<String>,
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
    #[command(flatten)]
    pub report: BagReport,
}

impl WatchCommand {
    /// Does what the arguments ask for. Following alerts goes on until Ctrl-C or an error.
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        if let Some(bag) = target.open_bag()? {
            return self.watch_bag(target, bag);
        }
        ensure!(!self.as_on_robot, "--as-on-robot needs --bag");
        let connection = EngineConnection::open(target, false)?;
        let client = &connection.client;
        let inbox = &mut client.listen();
        connection.run(async {
            if self.list {
                self.print_list(&fresh_status(inbox).await?)
            } else if let Some(id) = &self.cancel {
                let has_ended = client.end_watch(id, inbox).await?;
                ensure!(has_ended, "there is no watch {id:?}; `lookout watch --list` names them");
                Ok(())
            } else if self.condition.is_empty() {
                self.follow_all(client, inbox).await
            } else {
                self.start(client, inbox).await
            }
        })
    }

    /// Prints the standing watches, and then the alerts of all of them.
    async fn follow_all(&self, client: &EngineClient, inbox: &mut Inbox) -> anyhow::Result<()> {
        // Waiting for a status discards alerts, so that is done on a second inbox.
        let standing = fresh_status(&mut client.listen()).await?.watches;
        ensure!(!standing.is_empty(), "no watch is standing; give a condition to start one");
        for watch in &standing {
            terminal::note(&describe_watch(watch));
        }
        self.print_alerts(client, inbox, None).await
    }

    /// Starts a watch on the node.
    /// With `--detach` it prints the watch's id and returns; otherwise it prints the alerts.
    async fn start(&self, client: &EngineClient, inbox: &mut Inbox) -> anyhow::Result<()> {
        if let Some(id) = &self.id {
            ensure!(!fresh_status(inbox).await?.has_watch(id), "a watch {id:?} is standing already");
        }
        let id = self.id.clone().unwrap_or_else(new_id);
        let query = Query { id: Some(id.clone()), lease_s: (!self.detach).then_some(LEASE_S), ..self.query() };
        let answer = ask::outcome(client.ask(query).await?)?.unwrap_or_default();
        for note in answer["notes"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            terminal::note(note);
        }
        if self.detach {
            for fault in client.status().iter().flat_map(|status| &status.watch_faults) {
                terminal::note(fault);
            }
            return Ok(terminal::line(&id)?);
        }
        terminal::note(&format!("Watch {id} has started. Ctrl-C ends it."));
        let _cancel_on_exit = CancelWatchOnDrop { client, id: &id };
        self.print_alerts(client, inbox, Some(&id)).await
    }

    fn query(&self) -> Query {
        Query {
            watch: Some(self.condition.join(" ")),
            cameras: (!self.camera.is_empty()).then(|| self.camera.clone()),
            for_s: self.for_s,
            hours: self.hours,
            place: self.place.clone(),
            ..Query::default()
        }
    }

    /// Runs the watch over a bag, and prints the periods in which the condition held or the watch was blind.
    fn watch_bag(&self, target: &TargetOptions, bag: Arc<Bag>) -> anyhow::Result<()> {
        ensure!(
            !self.condition.is_empty() && !self.detach && self.id.is_none(),
            "with --bag, give a condition, and neither --id nor --detach"
        );
        let Task::Watch(request) = self.query().into_request()?.task else { unreachable!("the query has a `watch`") };
        let pace = if self.as_on_robot { BagPace::AsOnRobot } else { BagPace::Thorough };
        let mut kinds = Vec::new();
        // The callback cannot fail, so its first error is kept until the watch has finished.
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
        // Unlike other subcommands, default to the bag's end and not to its last frame, so that the time after that
        // frame is listed as blind.
        let until = target.moment(&bag)?.unwrap_or(bag.end());
        let builder =
            Engine::builder_for_bag(target.config(&[])?, bag.clone(), until).journal_at(target.journal.clone());
        let outcome = tokio::runtime::Runtime::new()?.block_on(async {
            let engine = builder.start().await?;
            let outcome = engine.watch_bag(request, pace, print).await;
            engine.stop().await;
            anyhow::Ok(outcome?)
        });
        for note in bag.notes() {
            terminal::warn(&note);
        }
        let status = outcome?;
        printed?;
        terminal::note(&status.pace);
        if let Some(advice) = &status.advice {
            terminal::note(advice);
        }
        let never_seen = match self.for_s {
            Some(seconds) => format!("The model never saw it for {seconds} s on end"),
            None => "The model saw it in no frame".into(),
        };
        if kinds.is_empty() {
            terminal::note(&format!("{never_seen}."));
        } else if !kinds.contains(&PeriodKind::Held) {
            terminal::note(&format!("{never_seen}, but it may have held while the watch was blind."));
        }
        Ok(())
    }

    /// Prints the alerts of the watch `id` and renews its lease with each status. Without an id, prints all alerts.
    ///
    /// This returns only with an error.
    /// A user takes silence to mean that nothing was seen, so it must never stop quietly.
    async fn print_alerts(&self, client: &EngineClient, inbox: &mut Inbox, id: Option<&str>) -> anyhow::Result<()> {
        loop {
            match (receive(inbox).await?, id) {
                (Incoming::Status(_), Some(id)) => client.renew(id)?,
                (Incoming::Alert(alert), _) => self.print_alert(&alert, id)?,
                _ => {}
            }
        }
    }

    fn print_alert(&self, alert: &Alert, id: Option<&str>) -> anyhow::Result<()> {
        if id.is_some_and(|id| !alert.is_about(id)) {
            return Ok(());
        }
        if self.json {
            terminal::json(alert)?;
        } else {
            terminal::line(&describe_alert(alert))?;
        }
        ensure!(
            id.is_none() || alert.kind != AlertKind::Ended,
            "the watch was cancelled from elsewhere, or this command was paused; --detach starts one that stays"
        );
        Ok(())
    }

    fn print_list(&self, status: &Status) -> anyhow::Result<()> {
        for fault in &status.watch_faults {
            terminal::note(fault);
        }
        for watch in &status.watches {
            if self.json {
                terminal::json(watch)?;
                continue;
            }
            terminal::line(&describe_watch(watch))?;
            for note in watch.notes() {
                terminal::line(&format!("  {note}"))?;
            }
            for camera in &watch.cameras {
                terminal::line(&describe_camera(camera))?;
            }
        }
        Ok(())
    }
}

fn parse_seconds(text: &str) -> Result<f64, &'static str> {
    text.parse().map_err(|_| "give a number of seconds without a unit, such as 30")
}

/// Cancels a watch when its command ends, for whatever reason.
struct CancelWatchOnDrop<'a> {
    client: &'a EngineClient,
    id: &'a str,
}

impl Drop for CancelWatchOnDrop<'_> {
    fn drop(&mut self) {
        self.client.cancel(self.id);
    }
}
