//! [`Tasks`] tracks the engine's background tasks, which can be started from any thread and are stopped together.

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// A group of tasks. Clones share the group.
#[derive(Clone)]
pub struct Tasks {
    runtime: Handle,
    tracker: TaskTracker,
    stopping: CancellationToken,
}

impl Tasks {
    /// Creates an empty group, whose tasks will run on the current Tokio runtime.
    pub fn new() -> Self {
        Self { runtime: Handle::current(), tracker: TaskTracker::new(), stopping: CancellationToken::new() }
    }

    /// Starts a task that handles shutdown itself. The task must end soon after [`Self::stopping`] completes.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn_on(task, &self.runtime);
    }

    /// Starts a task that needs no clean-up, and is simply dropped when the group stops.
    pub fn spawn_until_stopped(&self, task: impl Future<Output = ()> + Send + 'static) {
        let stopping = self.stopping.clone();
        self.spawn(async move {
            stopping.run_until_cancelled_owned(task).await;
        });
    }

    /// The time on the runtime's timer, which tests can pause. This works from any thread, even one outside the
    /// runtime.
    pub fn now(&self) -> tokio::time::Instant {
        let _in_runtime = self.runtime.enter();
        tokio::time::Instant::now()
    }

    /// Completes once [`Self::stop`] has been called.
    pub async fn stopping(&self) {
        self.stopping.cancelled().await;
    }

    /// Tells every task to end, and waits until all have.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}
