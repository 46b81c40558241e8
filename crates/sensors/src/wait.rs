//! Waiting for sensor data that may be on its way.

use std::time::Duration;

use tokio::sync::Notify;

use crate::clock::{Clock, Time};

/// How long after a frame its transforms and its depth may come. A large frame can push them out of
/// the transport's buffer, and DDS then sends them again.
pub const MAX_DELAY: Duration = Duration::from_secs(1);

/// Tests a condition at each notification, and returns whether it came to hold in time. Nothing
/// arrives while the clock is stopped, so then it does not wait.
pub async fn until(condition: impl Fn() -> bool, changed: &Notify, patience: Duration, clock: &dyn Clock) -> bool {
    let keep_testing = async {
        loop {
            let notified = changed.notified();
            if condition() {
                return;
            }
            notified.await;
        }
    };
    if clock.is_stopped() { condition() } else { tokio::time::timeout(patience, keep_testing).await.is_ok() }
}

/// Waits for as long as something that goes with a frame of this time is behind, and may still come.
pub async fn while_behind(is_behind: impl Fn() -> bool, changed: &Notify, frame_time: Time, clock: &dyn Clock) {
    until(|| !is_behind(), changed, (frame_time + MAX_DELAY).since(clock.now()), clock).await;
}
