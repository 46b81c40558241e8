//! `lookout watch`.

use anyhow::{bail, ensure};
use lookout::engine::Query;
use lookout::events::{Alert, EventKind, Status, WatchStatus, new_id};
use lookout::ros::{Incoming, Interest};

use crate::connection::{Connection, Target};
use crate::{ask, terminal};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("action").args(["condition", "list", "cancel"]))]
pub struct Watch {
    /// What to watch for. Without it, the alerts of all standing watches are printed
    condition: Vec<String>,
    /// Watch only this camera; may be repeated
    #[arg(long, value_name = "TOPIC", requires = "condition")]
    camera: Vec<String>,
    /// Leave the watch standing, and exit. Otherwise it ends with this command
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
        let mut connection = Connection::open(target, Interest::TextOnly)?;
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

        let id = new_id();
        let cameras = Some(self.camera.clone()).filter(|cameras| !cameras.is_empty());
        let query = Query { id: Some(id.clone()), watch: Some(self.condition.join(" ")), cameras, ..Query::default() };
        ask::outcome(connection.query(query, |incoming| self.show(incoming, Some(&id)))?)?;
        if self.detach {
            return Ok(terminal::line(&id)?);
        }
        terminal::note(&format!("Watch {id} has started. Ctrl-C ends it."));
        self.print_alerts(&mut connection, Some(&id)).inspect_err(|_| connection.cancel(&id))
    }

    /// Goes on until something stops it, which is always an error: silence must mean "watching".
    fn print_alerts(&self, connection: &mut Connection, id: Option<&str>) -> anyhow::Result<()> {
        loop {
            connection.listen()?.into_iter().try_for_each(|incoming| self.show(incoming, id))?;
        }
    }

    fn show(&self, incoming: Incoming, id: Option<&str>) -> anyhow::Result<()> {
        match incoming {
            Incoming::Alert(alert) if id.is_some_and(|id| id != alert.watch) => Ok(()),
            Incoming::Alert(alert) if self.json => terminal::json(&alert),
            Incoming::Alert(alert) => Ok(terminal::line(&describe(&alert))?),
            Incoming::Event(event) if Some(event.id.as_str()) == id && matches!(event.kind, EventKind::WatchEnded) => {
                bail!("the watch was cancelled from elsewhere")
            }
            Incoming::Event(event) if id.is_none() && matches!(event.kind, EventKind::WatchEnded) => {
                terminal::note(&format!("Watch {} was cancelled.", event.id));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn print_list(&self, status: &Status) -> anyhow::Result<()> {
        let print = |watch| if self.json { terminal::json(watch) } else { Ok(terminal::line(&summary(watch))?) };
        status.watches.iter().try_for_each(print)
    }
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
    let (condition, text) = (terminal::brief(&alert.condition, 100), terminal::brief(&alert.text, 400));
    format!("{}  {:9}  {condition}: {text}", terminal::local_time(alert.time), alert.kind.name())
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
