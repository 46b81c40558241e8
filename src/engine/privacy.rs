//! Pausing, and forgetting: on request, and by age. The sensors themselves keep out what is private.
//!
//! Only a request that has come through the node's socket or its page may pause, resume or forget.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::{Inner, rounds};
use crate::agent::{AnswerBody, ForgetRequest};
use crate::blocking::on_own_thread;
use crate::events::{ErrorCode, Failure, Forgetting, Report};
use crate::storage::{self, Erased, private_file};
use crate::time_spec::TimeSpec;

/// lookout is paused for as long as a file of this name is in its data folder.
const PAUSE_FILE: &str = "paused";
/// How often what has passed `max_days` is deleted.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(600);

/// Whether the last run was paused. If the folder cannot be read, it may have been.
pub(super) fn was_paused(folder: &Path) -> bool {
    folder.join(PAUSE_FILE).try_exists().unwrap_or_else(|error| error.kind() != io::ErrorKind::NotADirectory)
}

/// Pauses or resumes. A pause applies at once, even if it cannot be stored.
pub(super) async fn set_paused(engine: &Inner, is_paused: bool) -> Result<AnswerBody, Failure> {
    let path = engine.data_folder()?.join(PAUSE_FILE);
    engine.agent.sensors.set_paused(is_paused);
    let state = if is_paused { "paused" } else { "no longer paused" };
    tracing::info!("lookout is {state}");
    let stored = on_own_thread(move || match is_paused {
        true => private_file::replace(&path, b""),
        false if path.exists() => std::fs::remove_file(path),
        false => Ok(()),
    });
    stored.await.map_err(|error| {
        Failure::new(ErrorCode::Internal, format!("lookout is {state}, but only until it restarts: {error}"))
    })?;
    Ok(AnswerBody { text: format!("lookout is {state}."), json: Some(json!({"paused": is_paused})) })
}

/// Deletes what a request covers from the files, and all recent pictures and conversations from RAM. `own_id` is the id
/// of the request, whose record stays in the journal.
pub(super) async fn forget(engine: &Inner, request: ForgetRequest, own_id: &str) -> Result<AnswerBody, Failure> {
    let folder = engine.data_folder()?;
    let forgetting = resolve(engine, request).map_err(|cause| Failure::new(ErrorCode::BadQuery, cause))?;
    // A running query would store its pictures again.
    engine.queue.cancel_and_wait(|id| id != own_id).await;
    engine.agent.sensors.forget_pictures();
    engine.watches.forget(&forgetting);
    engine.pictures.clear();
    engine.agent.conversations.clear();
    if engine.rounds.forget(&forgetting)
        && let Some(open) = engine.rounds.current()
    {
        // Reports are made from the journal, so it too must learn which checks had failed.
        engine.reporter.report(&Report::Round(open.round, None));
    }
    let forgotten = Report::Forgotten(forgetting.clone());

    let (rounds, journal, past) = (engine.rounds.clone(), engine.journal.clone(), engine.past.clone());
    let (own_id, in_folder) = (own_id.to_owned(), folder.to_owned());
    // Each file is tried, even if another fails.
    let erasing = on_own_thread(move || {
        let records = crate::journal::erase(journal.as_deref(), &in_folder, &forgetting, &own_id);
        let keyframes = past.erase(&in_folder, &forgetting);
        let round = rounds.save();
        anyhow::Ok((records?, keyframes?, round?))
    });
    let erased = erasing.await;
    // This comes last, as a browser then loads its cards from the journal again.
    engine.reporter.report(&forgotten);
    let (records, keyframes, ()) =
        erased.map_err(|error| Failure::new(ErrorCode::Internal, format!("not all is forgotten: {error:#}")))?;
    Ok(describe(&records, &keyframes, &storage::damaged_files(folder)))
}

fn resolve(engine: &Inner, ForgetRequest { from, to, place }: ForgetRequest) -> Result<Forgetting, String> {
    let parse =
        |text: Option<String>| text.map(|text| text.parse::<TimeSpec>()).transpose().map_err(|error| error.to_string());
    let (from, to) = TimeSpec::interval(parse(from)?, parse(to)?, None, engine.clock.timestamp(engine.clock.now()));
    if from.zip(to).is_some_and(|(from, to)| from > to) {
        return Err("from is later than to".into());
    }
    let places = &engine.site.places;
    let place = place.map(|name| places.named(&name).map(|place| (places.frame.clone(), place.area.clone())));
    Ok(Forgetting { from, to, place: place.transpose()?, is_expiry: false })
}

fn describe(records: &Erased, keyframes: &Erased, damaged: &[std::path::PathBuf]) -> AnswerBody {
    let mut lines = vec![format!(
        "Forgotten: {} of the journal's records, {} of the memory's pictures, and all recent pictures and conversations.",
        records.deleted, keyframes.deleted
    )];
    let unplaced = records.unplaced + keyframes.unplaced;
    if unplaced > 0 {
        lines.push(format!("Kept: {unplaced} that have no position on the map. Forget those by time."));
    }
    lines.extend(damaged.iter().map(|path| format!("Kept: {}, which is damaged. Delete it by hand.", path.display())));
    let json =
        json!({"records": records.deleted, "keyframes": keyframes.deleted, "unplaced": unplaced, "damaged": damaged});
    AnswerBody { text: lines.join("\n"), json: Some(json) }
}

/// Deletes what has passed `journal.max_days` or `memory.max_days`, for as long as the engine runs.
pub(super) async fn keep_expiring(engine: Arc<Inner>) {
    loop {
        let now = engine.clock.now();
        let (journal, past) = (engine.journal.clone(), engine.past.clone());
        if let Some(max_age) = journal.as_ref().and_then(|journal| journal.max_age()) {
            let to = Some(engine.clock.timestamp(now - max_age));
            let forgetting = Forgetting { to, is_expiry: true, ..Forgetting::default() };
            if engine.rounds.forget(&forgetting)
                && let Err(error) = rounds::save(&engine).await
            {
                tracing::warn!("cannot delete the open round's results that have passed max_days: {error}");
            }
            engine.reporter.report(&Report::Forgotten(forgetting));
        }
        let expiring = on_own_thread(move || [journal.map_or(Ok(()), |journal| journal.expire()), past.expire()]);
        for error in expiring.await.into_iter().filter_map(Result::err) {
            tracing::warn!("cannot delete what has passed max_days, and will try again: {error}");
        }
        tokio::time::sleep(EXPIRY_INTERVAL).await;
    }
}

impl Inner {
    /// Fails while no picture may be taken.
    pub(super) async fn refuse_if_private(&self) -> Result<(), Failure> {
        match self.agent.sensors.settled_withheld().await {
            Some(cause) => Err(Failure::new(ErrorCode::Private, format!("no picture is taken or shown, as {cause}"))),
            None => Ok(()),
        }
    }

    /// The data folder. An engine on a bag has none, as the folder belongs to the running node.
    pub(super) fn data_folder(&self) -> Result<&Path, Failure> {
        self.folder.as_deref().ok_or_else(|| Failure::new(ErrorCode::BadQuery, "that needs a running node, and no bag"))
    }
}
