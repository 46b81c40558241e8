//! Waiting for sensor data that may be on its way.
//!
//! The data that goes with a frame, such as its transforms and its depth, can arrive up to [`MAX_DELAY`] after it.

use std::time::Duration;

use tokio::sync::Notify;

use crate::clock::{Clock, Time};

/// How long after a frame its transforms and its depth may come. A large frame can push them out of
/// the transport's buffer, and DDS then sends them again.
pub const MAX_DELAY: Duration = Duration::from_secs(1);

/// Waits until `condition` holds, testing it at each notification. Returns `false` on timeout. Nothing can arrive while
/// the clock is stopped, so the condition is then tested only once.
pub(crate) async fn until(
    condition: impl Fn() -> bool,
    changed: &Notify,
    timeout: Duration,
    clock: &dyn Clock,
) -> bool {
    let keep_testing = async {
        loop {
            let notified = changed.notified();
            if condition() {
                return;
            }
            notified.await;
        }
    };
    if clock.is_stopped() { condition() } else { tokio::time::timeout(timeout, keep_testing).await.is_ok() }
}

/// Waits while `is_behind` says that data for a frame is still missing, but only until [`MAX_DELAY`] after the frame.
pub(crate) async fn while_behind(is_behind: impl Fn() -> bool, changed: &Notify, frame_time: Time, clock: &dyn Clock) {
    until(|| !is_behind(), changed, (frame_time + MAX_DELAY).since(clock.now()), clock).await;
}
