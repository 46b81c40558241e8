//! Handles a picture queue that grows faster than the model empties it. The [`Monitor`] reports a watch as blind when
//! its frames are overdue, and evicts the oldest pictures when there are too many.

use std::time::Duration;

use super::watch::Watch;
use super::{CauseKind, Monitor, PictureResult, Verdict};
use crate::clock::Time;

/// A watch is blind once a frame has waited this much longer than is normal at the current pace.
const OVERDUE_MARGIN: Duration = Duration::from_secs(30);
/// A backlog delays the verdicts on current frames, so it is limited to what the model can work off in this time.
const MAX_CATCH_UP_TIME: Duration = Duration::from_secs(20);
/// Limits the backlog's memory. Each pixel takes about two bytes.
const MAX_BACKLOG_PIXELS: usize = 32_000_000;

impl Monitor {
    /// Evicts the oldest pictures while the backlog is too long. Their time is announced as not covered.
    pub(super) fn drop_backlog(&mut self, now: Time) {
        let per_call = self.capability.pictures_per_call;
        let by_speed = MAX_CATCH_UP_TIME.div_duration_f64(self.pace().latency);
        // However slow the model is, leave room for a whole sweep and its close-ups to wait while the previous sweep is
        // answered.
        let max_calls = by_speed.min(self.budget.capacity().into()).max(4.0 * self.calls_per_sweep(now).max(1.0));
        let max_pictures =
            (MAX_BACKLOG_PIXELS / (self.settings.min_side as usize).pow(2)).max(4 * self.cameras.len().max(per_call));
        // The oldest pictures are those of the call in flight. So during a call, only the memory limit evicts any.
        let max_calls = if self.model.is_busy() { f64::INFINITY } else { max_calls };
        while self.queue.calls_needed(per_call) > max_calls || self.queue.iter().count() > max_pictures {
            let Some(oldest) = self.queue.iter().next().cloned() else { return };
            let verdict = match self.model.fault() {
                Some(fault) => Verdict::Unknown(CauseKind::ModelFault, fault.to_owned()),
                None => Verdict::Unknown(CauseKind::Behind, self.describe_backlog(now)),
            };
            for watch in oldest.watches {
                self.record(PictureResult::new(oldest.id, watch, verdict.clone()), now);
            }
        }
    }

    /// Whether the watch's oldest waiting picture is overdue.
    pub(super) fn is_behind(&self, watch: &Watch, now: Time) -> bool {
        let oldest = self.queue.iter().find(|picture| picture.watches.contains(&watch.number));
        // While all is well, a frame can wait for the rest of its own sweep and for a part of the one before.
        let pace = self.pace();
        let usual_wait = (pace.call_interval().max(self.promised_interval(now)) + pace.latency) * 2;
        let usual_wait = if self.model.has_latency() { usual_wait } else { Duration::ZERO };
        oldest.is_some_and(|picture| now.since(picture.picked_at) > usual_wait + OVERDUE_MARGIN)
    }

    /// Tells the user why frames are waiting: a slow model, or a spent budget.
    pub(super) fn describe_backlog(&self, now: Time) -> String {
        if self.budget.saved(now) >= 1.0 {
            return "frames are waiting too long for their verdicts, as the model is busy or slow".into();
        }
        format!(
            "frames are waiting too long for their verdicts, as the budget of {} model calls an hour is spent; raise \
             watch.calls_per_hour",
            self.budget.calls_per_hour
        )
    }
}
