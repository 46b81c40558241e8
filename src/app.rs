//! Builds the node's parts, owns its tasks, and stops them in order.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::agent::{Agent, Listener, Parts};
use crate::config::{Config, NodeContext};
use crate::frame::Frame;
use crate::journal::{self, Journal};
use crate::llm::{self, Client, Model};
use crate::message::Image;
use crate::ros::{self, CONSOLE_ONLY, Node, Wiring};
use crate::sensors::camera::Cameras;
use crate::sensors::{Robot, Transforms};
use crate::tools::{self, PictureCache, Style, Tool, ToolRunner};
use crate::web::{self, Broadcast, Page};

/// Each step of shutdown may take this long, so that all three are over within 2 s.
const SHUTDOWN_STEP: Duration = Duration::from_millis(600);

/// The lookout node.
#[derive(Default)]
pub struct App {
    #[allow(clippy::type_complexity, reason = "it is only ever pushed to and drained")]
    extra_tools: Vec<Box<dyn FnOnce(&mut ToolRunner)>>,
}

impl App {
    /// A node with the built-in tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool. One with the name of a built-in tool takes its place.
    #[must_use]
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.extra_tools.push(Box::new(|toolbox| toolbox.add(tool)));
        self
    }

    /// Runs the node, with the process's `--ros-args`, until SIGINT or SIGTERM.
    pub fn run(self) -> ExitCode {
        ros::start_logging();
        // The async threads only pass messages on; pixels are worked on elsewhere.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let outcome = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
            let outcome = runtime.block_on(self.serve());
            runtime.shutdown_timeout(SHUTDOWN_STEP / 6);
            outcome
        });
        outcome.inspect_err(|error| tracing::error!("{error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
    }

    async fn serve(self) -> anyhow::Result<()> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut node = Node::create()?;
        let (name, remap, environment) =
            (node.full_name(), |topic: &str| node.remap(topic), |name: &str| std::env::var(name).ok());
        let mut config = Config::read(
            &node.parameters(),
            NodeContext { namespace: node.namespace(), remap: &remap, environment: &environment },
        )?;
        for location in &config.prompt_images {
            let photo = reference_photo(location, config.style).await.context("prompt.images")?;
            config.agent.system.artifact.images.push(photo);
        }
        let page = match config.web.clone() {
            Some(settings) => Some(Page::bind(settings).await.context("web.port: cannot listen")?),
            None => None,
        };

        let journal_path = (config.journal_bytes > 0).then(|| journal::path_of(&name));
        let journal =
            journal_path.clone().map(|path| Journal::start(path, config.journal_bytes).map(Arc::new)).transpose()?;
        let broadcast = Arc::new(Broadcast::default());
        let mut listeners: Vec<Arc<dyn Listener>> = vec![node.outbox()?, broadcast.clone()];
        listeners.extend(journal.clone().map(|journal| journal as Arc<dyn Listener>));
        let parameters = tokio::spawn(node.serve_parameters(std::mem::take(&mut config.effective))?);
        let wiring = self.wire(config, &node, listeners, journal.clone())?;

        let agent = wiring.agent.clone();
        let sources = web::Sources {
            node: name,
            agent: agent.clone(),
            cameras: wiring.cameras.clone(),
            broadcast,
            journal: journal_path,
        };
        let page = page.map(|page| {
            tracing::info!(target: CONSOLE_ONLY, "the operator's page is at {}", page.link());
            tokio::spawn(page.serve(sources))
        });
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let mut spinning = tokio::task::spawn_blocking(move || node.run(&wiring, &stopped));
        let failure = tokio::select! {
            _ = interrupt.recv() => None,
            _ = terminate.recv() => None,
            ended = &mut spinning => Some(ended),
        };

        // Queries end first, while their endings can still be published and recorded.
        tracing::info!("shutting down");
        let _ = tokio::time::timeout(SHUTDOWN_STEP, agent.stop()).await;
        parameters.abort();
        page.inspect(|page| page.abort());
        stop.cancel();
        let closing = tokio::task::spawn_blocking(move || journal.inspect(|journal| journal.close()));
        let _ = tokio::time::timeout(SHUTDOWN_STEP, closing).await;
        match failure {
            Some(ended) => ended.context("the ROS thread crashed")?,
            None => tokio::time::timeout(SHUTDOWN_STEP, spinning).await.unwrap_or(Ok(Ok(())))?,
        }
    }

    fn wire(
        self,
        config: Config,
        node: &Node,
        listeners: Vec<Arc<dyn Listener>>,
        journal: Option<Arc<Journal>>,
    ) -> anyhow::Result<Wiring> {
        let client = |model: &str| {
            let client = Client::new(llm::Settings { model: model.to_owned(), ..config.llm.clone() });
            client.map(|client| Arc::new(client) as Arc<dyn Model>).context("cannot set up the model's client")
        };
        let model = if config.llm.model.is_empty() { "the only model" } else { &config.llm.model };
        let model_name = format!("{model} at {}", config.llm.server());
        tracing::info!("using {model_name} ({})", config.llm.provider);

        let mut toolbox = ToolRunner::new(config.tool_timeout);
        tools::add_built_in(&mut toolbox);
        self.extra_tools.into_iter().for_each(|add| add(&mut toolbox));
        // Frames that the model has seen may take a quarter as much again as the history.
        let gallery_bytes = if config.history.window.is_zero() { 0 } else { config.history.max_bytes / 4 };
        let cameras = Arc::new(Cameras::new(config.cameras, config.history));
        let robot = Arc::new(Robot::new(node.reader(), Transforms::new(config.robot_frame, node.namespace())));
        let parts = Parts {
            model: client(&config.llm.model)?,
            watch_model: config.watch_model.as_deref().map(client).transpose()?,
            gallery: Arc::new(PictureCache::new(config.style, gallery_bytes)),
            cameras: cameras.clone(),
            robot: robot.clone(),
            model_name,
            toolbox,
            listeners,
        };
        Ok(Wiring { agent: Agent::start(config.agent, parts), cameras, robot, access: config.access, journal })
    }
}

/// The file's name tells the model what the photo shows.
async fn reference_photo(location: &str, style: Style) -> anyhow::Result<Image> {
    let photo = Image::load(location).await.with_context(|| format!("cannot use {location}"))?;
    let name = std::path::Path::new(location).file_stem().unwrap_or_default().to_string_lossy();
    Ok(tools::render(&Frame::compressed("png", photo.data().clone()), style)?
        .with_caption(format!("stored photo {name:?}, not live")))
}
