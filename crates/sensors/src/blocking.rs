//! Heavy work, kept off the async threads.

use tokio::sync::Semaphore;

/// Each job may hold a decoded frame, so only a few run at once.
static WORKERS: Semaphore = Semaphore::const_new(4);

/// Runs heavy work on a blocking thread. A panic in it is passed on to the caller.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let permit = WORKERS.acquire().await;
    on_own_thread(move || {
        // The work goes on if the caller is cancelled, so it is the work that holds the permit.
        let _permit = permit;
        work()
    })
    .await
}

/// The same for a standing job, or one that waits for the disk. It neither waits for the others nor holds them up.
pub async fn on_own_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let job = tokio::task::spawn_blocking(work);
    job.await.unwrap_or_else(|error| {
        std::panic::resume_unwind(error.try_into_panic().unwrap_or_else(|error| Box::new(error)))
    })
}
