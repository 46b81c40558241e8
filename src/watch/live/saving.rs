//! Carries the watches and their budget over a restart. [`Watches`] saves them as it runs, and [`restore`] builds a
//! [`Monitor`] from what was saved.

use std::time::Duration;

use super::{LiveState, Watches};
use crate::events::new_id;
use crate::watch::Dependencies;
use crate::watch::definition::Definition;
use crate::watch::monitor::{CallBudget, Monitor, WatchProgress};
use crate::watch::store::{SavedWatches, StoredBudget, StoredWatch};

/// The longest time between saves. After a kill, the announced gap therefore starts at most this much too early.
const MAX_SAVE_INTERVAL: Duration = Duration::from_secs(30);
/// The shortest time between saves, to spare the disk. Every model call asks for a save, so that a node which keeps
/// crashing still keeps to its budget.
const MIN_SAVE_INTERVAL: Duration = Duration::from_secs(1);

/// A monitor with the configured watches, and with those that were stored.
pub fn restore(deps: &Dependencies, SavedWatches { watches: mut stored, budget }: SavedWatches) -> Monitor {
    let (clock, now, settings) = (&deps.clock, deps.clock.now(), deps.monitor_settings());
    let progress_of = |stored: StoredWatch| WatchProgress {
        examined_until: clock.time_of(stored.examined_until),
        is_triggered: stored.triggered,
        last_placed_sighting: stored.last_placed_sighting.map(|time| clock.time_of(time)),
        found_cameras: stored.found_cameras,
        small_things: stored.small_things,
        is_stop_announced: stored.is_stop_announced,
    };
    let mut watches = Vec::new();
    for (number, request) in (1..).zip(&deps.config.watches) {
        let definition =
            Definition { is_configured: true, ..Definition::new(format!("watch-{number}"), request.clone()) };
        if let Some(advice) = definition.advice() {
            tracing::warn!("watch.conditions, number {number}: {advice}");
        }
        let is_same =
            |old: &mut StoredWatch| old.definition.is_configured && old.definition.condition == definition.condition;
        let earlier = stored.extract_if(.., is_same).next();
        watches.push((definition, earlier.map(progress_of)));
    }
    // Any configured watch that is still in `stored` has been removed from the parameters, so it is dropped.
    for old in stored.into_iter().filter(|old| !old.definition.is_configured) {
        let mut definition = old.definition.clone();
        match watches.iter().find(|(other, _)| other.id == definition.id) {
            // The user cancelled a configured watch and started it again by hand. One copy is enough.
            Some((other, _)) if other.is_equivalent(&definition) => continue,
            Some(_) => definition.id = new_id(),
            None => {}
        }
        watches.push((definition, Some(progress_of(old))));
    }

    let budget = match budget {
        Some(StoredBudget { calls_saved, time, .. }) => {
            CallBudget::with_saved(calls_saved.max(0.0), settings.calls_per_hour, clock.time_of(time).min(now))
        }
        None => CallBudget::full(settings.calls_per_hour, now),
    };
    let mut monitor = Monitor::new(settings, deps.config.has_named_cameras, budget, now);
    monitor.restore(watches, now);
    monitor
}

impl Watches {
    /// Saves on request, when a parameter changes, and at regular intervals. Never returns.
    pub(super) async fn keep_saving(&self) {
        let mut settings = self.deps.settings.clone();
        loop {
            self.save().await;
            tokio::time::sleep(MIN_SAVE_INTERVAL).await;
            tokio::select! {
                () = self.needs_saving.notified() => {}
                Ok(()) = settings.changed() => {}
                () = tokio::time::sleep(MAX_SAVE_INTERVAL - MIN_SAVE_INTERVAL) => {}
            }
        }
    }

    /// Saves the watches and the budget now.
    pub(super) async fn save(&self) {
        self.store.save(|| self.contents()).await;
    }

    fn contents(&self) -> SavedWatches {
        let Dependencies { clock, config, .. } = &*self.deps;
        self.update(|LiveState { monitor, leases, .. }, now| {
            let to_store = |(definition, progress): (&Definition, WatchProgress)| StoredWatch {
                definition: definition.clone(),
                examined_until: clock.timestamp(progress.examined_until),
                triggered: progress.is_triggered,
                last_placed_sighting: progress.last_placed_sighting.map(|time| clock.timestamp(time)),
                found_cameras: progress.found_cameras,
                small_things: progress.small_things,
                is_stop_announced: progress.is_stop_announced,
            };
            let without_lease = monitor.progress().filter(|(definition, _)| !leases.contains_key(&definition.id));
            let budget = monitor.budget();
            let is_untouched =
                budget.calls_per_hour == config.calls_per_hour && budget.saved(now) >= budget.capacity().into();
            let stored_budget = StoredBudget {
                calls_per_hour: budget.calls_per_hour,
                configured: config.calls_per_hour,
                calls_saved: budget.saved(now),
                time: clock.timestamp(now),
            };
            SavedWatches {
                watches: without_lease.map(to_store).collect(),
                budget: (!is_untouched).then_some(stored_budget),
            }
        })
    }
}
