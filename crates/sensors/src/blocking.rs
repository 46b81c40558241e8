//! Heavy work, kept off the async threads.
//!
//! [`off_thread`] is for short jobs that need the CPU, and limits how many run at once. [`on_own_thread`] has no limit.
//! [`with_cpu_time`] measures a job, for loops that keep to a share of the CPU.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::sync::Semaphore;

/// Each job may hold a decoded frame, so only a few run at once.
static WORKERS: Semaphore = Semaphore::const_new(4);

/// Runs heavy work on a blocking thread. A panic in it is passed on to the caller.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let permit = WORKERS.acquire().await;
    on_own_thread(move || {
        // The work continues even if the caller is cancelled, so the closure must own the permit.
        let _permit = permit;
        work()
    })
    .await
}

/// Like [`off_thread`], but outside its limit on concurrent jobs. Use this for background work and for work that waits
/// for the disk, which should neither queue behind the heavy jobs nor delay them.
pub async fn on_own_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let job = tokio::task::spawn_blocking(work);
    job.await.unwrap_or_else(|error| {
        std::panic::resume_unwind(error.try_into_panic().unwrap_or_else(|error| Box::new(error)))
    })
}

/// Runs `work` on this thread, and also returns the CPU time that it took. Unlike the time on the clock, that does not
/// grow when the machine is busy.
pub fn with_cpu_time<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let before = used();
    (work(), used().saturating_sub(before))
}
