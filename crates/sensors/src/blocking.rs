//! Heavy work, kept off the async threads.
//!
//! [`off_thread`] is for short jobs that need the CPU, and limits how many run at once. [`on_own_thread`] has no limit.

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
