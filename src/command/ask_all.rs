//! `lookout ask --all`: one question to every node on the domain at once, with each answer under its node's name.

use anyhow::ensure;
use serde_json::json;

use super::connection::{EngineConnection, Interrupted};
use super::list::list_nodes;
use super::target::TargetOptions;
use super::terminal;
use crate::engine::Query;
use crate::events::{Event, EventKind};

/// Prints a line for each node, in the order of their names. Fails unless all have answered.
pub fn run(query: &Query, target: &TargetOptions, as_json: bool) -> anyhow::Result<()> {
    ensure!(
        target.bag.is_none() && target.link().is_none(),
        "--all asks the nodes of this ROS domain, and takes no bag or link"
    );
    let names: Vec<_> = list_nodes()?.into_iter().map(|(name, _)| name).collect();
    ensure!(!names.is_empty(), "no node was found on this ROS domain");
    let ask = |name: &str| {
        let connection = EngineConnection::open(&target.for_node(name), false)?;
        connection.run(connection.client.ask(query.clone()))
    };
    let unanswered = std::thread::scope(|scope| {
        let asking: Vec<_> = names.iter().map(|name| (name, scope.spawn(|| ask(name)))).collect();
        let mut unanswered = Vec::new();
        for (name, thread) in asking {
            let ending = match thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                Err(error) if error.is::<Interrupted>() => return Err(error),
                ending => ending,
            };
            if !matches!(ending, Ok(Event { kind: EventKind::Answer(_), .. })) {
                unanswered.push(name.as_str());
            }
            if as_json { print_json(name, &ending) } else { print_words(name, &ending) }?;
        }
        Ok(unanswered)
    })?;
    ensure!(unanswered.is_empty(), "no answer from {}", unanswered.join(", "));
    Ok(())
}

/// Every line has the name, so that one robot's words cannot pass for another's.
fn print_words(name: &str, ending: &anyhow::Result<Event>) -> anyhow::Result<()> {
    let words = match ending {
        Ok(ending) => ending.kind.response().unwrap_or_default(),
        Err(error) => format!("error: {error:#}"),
    };
    for line in words.lines() {
        terminal::line(&format!("{name}: {line}"))?;
    }
    if let Ok(Event { kind: EventKind::Answer(answer), .. }) = ending {
        for warning in answer.summary.warnings_not_in(&answer.text) {
            terminal::warn(&format!("{name}: {warning}"));
        }
    }
    Ok(())
}

fn print_json(name: &str, ending: &anyhow::Result<Event>) -> anyhow::Result<()> {
    let mut json = match ending {
        Ok(ending) => json!(ending),
        Err(error) => json!({"type": "error", "message": format!("{error:#}")}),
    };
    json["node"] = name.into();
    terminal::json(&json)
}
