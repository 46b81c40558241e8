//! The lookout node: an engine in a ROS graph, with the operator's page and a socket for the command.
//!
//! [`App`] starts these, and shuts them down in order on a signal. `allocator` keeps the process's memory use
//! low.

mod allocator;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::client::LocalEngine;
use crate::clock::{Clock, SystemClock};
use crate::config::{Config, NodeContext, data_folder};
use crate::direct;
use crate::engine::Engine;
use crate::ros::{self, CONSOLE_ONLY, LookoutNode};
use crate::tools::{Tool, ToolRunner};
use crate::web::Page;

/// The unit of the timeouts at shutdown. Stopping the queries and the ROS thread may take one each, and closing the
/// journal and the webhook two, so that the process exits within 3 s.
const SHUTDOWN_STEP: Duration = Duration::from_millis(600);

/// The lookout node.
#[derive(Default)]
pub struct App {
    tools: ToolRunner,
}

impl App {
    /// A node with the built-in tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool. If a built-in tool has the same name, the new tool replaces it.
    #[must_use]
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.add(tool);
        self
    }

    /// Runs the node, with the process's `--ros-args`, until SIGINT or SIGTERM.
    ///
    /// Call it from `main`, as it sets up the whole process. With a discovery server, it starts the program again in
    /// the same process, so whatever `main` does before this call is done twice.
    pub fn run(self) -> ExitCode {
        allocator::use_one_arena();
        ros::start_logging();
        match self.run_on_runtime() {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                tracing::error!("{error:#}");
                ExitCode::FAILURE
            }
        }
    }

    fn run_on_runtime(self) -> anyhow::Result<()> {
        ros::become_super_client().context("cannot become a super client of the discovery server")?;
        // Two threads are enough, because async tasks only pass messages on. Pixels are processed on other threads.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let outcome = runtime.block_on(self.serve());
        runtime.shutdown_timeout(SHUTDOWN_STEP / 6);
        outcome
    }

    async fn serve(self) -> anyhow::Result<()> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let clock: Arc<dyn Clock> = Arc::new(SystemClock::default());
        let node = LookoutNode::create(&clock)?;
        let name = node.full_name();
        let remap = |topic: &str| node.remap(topic);
        let config = Config::read(node.parameters(), NodeContext { remap: &remap, ..NodeContext::named(&name) })?;
        let page = match config.web().cloned() {
            Some(settings) => {
                Some(Page::bind(settings, config.picture_budget()).await.context("web.port: cannot listen")?)
            }
            None => None,
        };

        let mut builder = Engine::builder(config, clock, node.source()).listener(node.report_publisher());
        for listener in page.iter().flat_map(Page::listeners) {
            builder = builder.listener(listener);
        }
        builder.tools = self.tools;
        builder.middleware = Some(node.middleware());
        let engine = builder.start().await?;
        let local = LocalEngine { name: name.clone(), engine: engine.clone() };
        let folder = data_folder(NodeContext::named(&name));
        let _socket = AbortOnDropHandle::new(tokio::spawn(direct::serve_socket(folder, local)));
        let _page = page.map(|page| {
            // The link grants access to the page. Under a service manager, the console is a log that other users can
            // read, so the link can be hidden.
            if std::env::var_os("LOOKOUT_HIDE_LINK").is_some() {
                tracing::info!("`lookout link` prints the link to the operator's page");
            } else {
                tracing::info!(target: CONSOLE_ONLY, "the operator's page is at {}", page.url());
            }
            AbortOnDropHandle::new(tokio::spawn(page.serve(name, engine.clone())))
        });

        let stop = CancellationToken::new();
        let mut spinning = tokio::task::spawn_blocking({
            let engine = engine.clone();
            let stop = stop.clone();
            move || node.run(&engine, &stop)
        });
        let early_exit = tokio::select! {
            _ = interrupt.recv() => None,
            _ = terminate.recv() => None,
            () = allocator::keep_trimming() => None,
            ended = &mut spinning => Some(ended),
        };

        // Stop the queries first, while their errors can still be published and written to the journal.
        tracing::info!("shutting down");
        let _ = timeout(SHUTDOWN_STEP, engine.stop_queries()).await;
        stop.cancel();
        let _ = timeout(SHUTDOWN_STEP * 2, engine.stop()).await;
        match early_exit {
            Some(ended) => ended.context("the ROS thread crashed")?,
            None => timeout(SHUTDOWN_STEP, spinning).await.unwrap_or_else(|_| exit_at_once())?,
        }
    }
}

/// Exits without running destructors, for when the ROS thread is stuck. An ordinary exit would destroy the middleware's
/// static objects while that thread is using them, and crash.
#[allow(unsafe_code)]
fn exit_at_once() -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(0) }
}
