//! `lookout watch`.

use std::sync::Arc;

use anyhow::ensure;
use lookout::bag::Bag;
use lookout::engine::{Engine, Query, WatchRequest};
use lookout::events::{
    Alert, AlertKind, Incoming, Period, PeriodKind, Status, WatchStatus, WatchedCameraStatus, new_id,
};
use lookout::time_spec::local_time;

use crate::connection::Connection;
use crate::target::Target;
use crate::{ask, terminal};

/// A watch that is tied to this command ends this long after the command is killed.
const LEASE_S: f64 = 10.0;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("action").args(["condition", "list", "cancel"]))]
pub struct Watch {
    /// What to watch for. Without it, the alerts of all standing watches are printed
    condition: Vec<String>,
    /// Watch only this camera; may be repeated
    #[arg(long, value_name = "TOPIC", requires = "condition")]
    camera: Vec<String>,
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

impl Watch {
    pub fn run(self, target: &Target) -> anyhow::Result<()> {
        if let Some(bag) = target.open_bag()? {
            return self.look_through(target, bag);
        }
        let mut connection = Connection::open(target, false)?;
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
        let cameras = Some(self.camera.clone()).filter(|cameras| !cameras.is_empty());
        let is_taken = |status: Status| status.watches.iter().any(|watch| watch.id == id);
        ensure!(self.id.is_none() || !is_taken(fresh_status(&mut connection)?), "a watch {id:?} is standing already");
        let query = Query {
            id: Some(id.clone()),
            watch: Some(self.condition.join(" ")),
            cameras,
            lease_s: (!self.detach).then_some(LEASE_S),
            ..Query::default()
        };
        ask::outcome(connection.query(query, |incoming| self.show(incoming, Some(&id)))?)?;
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

    fn look_through(&self, target: &Target, bag: Arc<Bag>) -> anyhow::Result<()> {
        ensure!(
            !self.condition.is_empty() && !self.detach && self.id.is_none(),
            "with --bag, give a condition, and neither --id nor --detach"
        );
        let cameras = Some(self.camera.clone()).filter(|cameras| !cameras.is_empty());
        let request = WatchRequest { condition: self.condition.join(" "), cameras, lease: None };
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
            .block_on(async { anyhow::Ok(builder.start().await?.watch_bag(request, print).await?) });
        bag.notes().iter().for_each(|note| terminal::warn(note));
        outcome.and(printed)?;
        if kinds.is_empty() {
            terminal::note("The model saw it in no keyframe.");
        } else if !kinds.contains(&PeriodKind::Held) {
            terminal::note("The model saw it in no keyframe, but it may have held while the watch was blind.");
        }
        Ok(())
    }

    /// Goes on until something stops it, which is always an error: silence must mean "watching".
    fn print_alerts(&self, connection: &mut Connection, id: Option<&str>) -> anyhow::Result<()> {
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
        if id.is_some_and(|id| id != alert.watch) {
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
            watch.cameras.iter().try_for_each(|camera| terminal::line(&describe_camera(camera)))?;
        }
        Ok(())
    }
}

fn describe_camera(camera: &WatchedCameraStatus) -> String {
    let state = match (&camera.blind, camera.holds) {
        (Some(cause), _) => format!("blind: {}", terminal::brief(cause, 400)),
        (None, Some(true)) => "holds".into(),
        (None, Some(false)) => "clear".into(),
        (None, None) => "no verdict yet".into(),
    };
    let mut figures =
        format!("{:.1}% of {} s covered, {} calls", camera.coverage * 100.0, camera.coverage_over_s, camera.calls);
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
        (Some(cause), _) => format!("blind: {cause}"),
        (None, true) => "triggered".into(),
        (None, false) => "watching".into(),
    };
    format!("{}  {}  ({state})", watch.id, terminal::brief(&watch.condition, 100))
}

pub fn describe(alert: &Alert) -> String {
    let condition = terminal::brief(&alert.condition, 100);
    let text = terminal::brief(&alert.text, 400);
    let mut particulars: Vec<_> = alert.camera.iter().cloned().collect();
    particulars.extend(alert.frame_time.map(|time| format!("seen at {}", local_time(time))));
    particulars.extend(alert.gap.map(|gap| format!("from {}", local_time(gap.from))));
    particulars.extend(alert.gap.and_then(|gap| gap.to).map(|to| format!("to {}", local_time(to))));
    let particulars = if particulars.is_empty() { String::new() } else { format!("  [{}]", particulars.join(", ")) };
    format!("{}  {:9}  {condition}: {text}{particulars}", local_time(alert.time), alert.kind.name())
}

/// The latched status may be a second old, and lack a watch that has only just started.
fn fresh_status(connection: &mut Connection) -> anyhow::Result<Status> {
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
