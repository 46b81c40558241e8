//! The engine's tasks, which can be started from any thread and are stopped together.

use futures::FutureExt;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone)]
pub struct Tasks {
    runtime: Handle,
    tracker: TaskTracker,
    stopping: CancellationToken,
}

impl Tasks {
    /// The tasks will run on the current Tokio runtime.
    pub fn new() -> Self {
        Self { runtime: Handle::current(), tracker: TaskTracker::new(), stopping: CancellationToken::new() }
    }

    /// The task must end soon after [`Self::stopping`] does.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn_on(task, &self.runtime);
    }

    /// The task is dropped when the others are told to end.
    pub fn spawn_until_stopped(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn(self.stopping.clone().run_until_cancelled_owned(task).map(drop));
    }

    /// The time on the runtime's timer, from any thread.
    pub fn now(&self) -> tokio::time::Instant {
        let _in_runtime = self.runtime.enter();
        tokio::time::Instant::now()
    }

    pub async fn stopping(&self) {
        self.stopping.cancelled().await;
    }

    /// Tells every task to end, and waits until it has.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}
