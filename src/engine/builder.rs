//! Puts an engine together from its configuration.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context as _;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Engine, Inner, sampling};
use crate::agent::{Agent, Conversations, QueryQueue};
use crate::bag::{Bag, Recording};
use crate::blocking::off_thread;
use crate::clock::{Clock, ManualClock, Time};
use crate::config::Config;
use crate::events::{Listener, Reporter, new_id};
use crate::frame::Frame;
use crate::journal::{self, Journal, JournalReader};
use crate::llm::{AdaptiveModel, Model};
use crate::message::Image;
use crate::past::Past;
use crate::past::search::{Embedder, ImageTextModel};
use crate::sensors::{NoSource, PictureBudget, SensorInput, Source};
use crate::tasks::Tasks;
use crate::tools::picture_ids::{self, PictureIds};
use crate::tools::{self, PictureCache, Style, Tool, ToolRunner};
use crate::watch::{self as watches, WatchStore, WatchTool, Watches, Webhook};

/// An [`Engine`] that has yet to start.
pub struct EngineBuilder {
    config: Config,
    input: Input,
    model: Option<Arc<dyn Model>>,
    embedder: Option<Arc<dyn Embedder>>,
    listeners: Vec<Arc<dyn Listener>>,
    pub(crate) tools: ToolRunner,
}

/// Where the sensors come from.
pub(super) enum Input {
    Live { clock: Arc<dyn Clock>, source: Arc<dyn Source> },
    Recorded { bag: Arc<Bag>, at: Time },
    Nothing,
}

impl EngineBuilder {
    pub(super) fn new(config: Config, input: Input) -> Self {
        Self { config, input, model: None, embedder: None, listeners: Vec::new(), tools: ToolRunner::default() }
    }

    /// Adds a tool. One with the name of a built-in tool takes its place.
    #[must_use]
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.add(tool);
        self
    }

    /// Uses this model, and not the server that the configuration names.
    #[must_use]
    pub fn model(mut self, model: Arc<dyn Model>) -> Self {
        self.model = Some(model);
        self
    }

    /// Ranks pictures with this model, and not with SigLIP. `memory.model` must give it a name.
    #[must_use]
    pub fn embedder(mut self, embedder: Arc<dyn Embedder>) -> Self {
        self.embedder = Some(embedder);
        self
    }

    /// Adds a listener for all queries and watches.
    #[must_use]
    pub fn listener(mut self, listener: Arc<dyn Listener>) -> Self {
        self.listeners.push(listener);
        self
    }

    /// Starts the engine, and its configured watches, on the current Tokio runtime.
    pub async fn start(self) -> anyhow::Result<Engine> {
        let Self { mut config, input, model, embedder, mut listeners, tools: extra_tools } = self;
        let is_live = matches!(input, Input::Live { .. });
        if !is_live {
            config.store_nothing();
        }
        let store = WatchStore::open(config.watch.file.clone());
        if let Some(calls) = store.changed_budget(config.watch.calls_per_hour) {
            tracing::info!("watch.calls_per_hour is {calls}, as it was last set while the node ran");
            let change = BTreeMap::from([("watch.calls_per_hour".to_owned(), calls.into())]);
            config.settings = config.parameters.change(&change).context("the stored budget of the watches")?;
        }
        for location in &config.prompt_images {
            let photo = reference_photo(location, config.settings.style).await.context("prompt.images")?;
            config.settings.system.artifact.images.push(photo);
        }
        let model = model.map_or_else(|| config.client(), Ok)?;
        let model = Arc::new(AdaptiveModel::new(model, config.server.origin()));
        tracing::info!("using {} ({})", model.describe(&config.settings.model.model), config.server.provider);

        let budget = config.picture_budget().clone();
        // A user who has turned the history off wants no earlier frames kept for follow-up questions either.
        let for_follow_ups =
            if config.sensors.history.window.is_zero() { PictureBudget::new(0) } else { budget.clone() };
        let ids = if is_live { resume_picture_ids(&config.folder) } else { PictureIds::default() };
        let pictures = Arc::new(PictureCache::new(&for_follow_ups, ids));
        let tasks = Tasks::new();
        let ranker = config.memory.model.clone().map(|name| Arc::new(ImageTextModel::new(name, embedder)));
        let (sensors, past) = match input {
            Input::Live { clock, source } => {
                let sensors = SensorInput::new(config.sensors, &clock, source.clone());
                source.connect(sensors.clone());
                (sensors.clone(), Past::of_robot(sensors, config.memory, ranker, &tasks).await)
            }
            Input::Nothing => {
                let clock: Arc<dyn Clock> = Arc::new(ManualClock::at(Time::wall()));
                let sensors = SensorInput::new(config.sensors, &clock, Arc::new(NoSource));
                (sensors.clone(), Past::of_robot(sensors, config.memory, None, &tasks).await)
            }
            Input::Recorded { bag, at } => {
                let recording = Arc::new(Recording::new(bag, config.sensors));
                let for_moment = recording.clone();
                let sensors = off_thread(move || for_moment.sensors_at(for_moment.after_start_up(at))).await;
                (sensors.clone(), Past::of_bag(sensors, recording, ranker))
            }
        };
        let clock = sensors.clock.clone();
        let past = Arc::new(past);

        let journal =
            config.journal.map(|settings| Journal::start(settings, clock.clone()).map(Arc::new)).transpose()?;
        listeners.extend(journal.clone().map(|journal| journal as Arc<dyn Listener>));
        let webhook = config
            .watch
            .webhook
            .take()
            .map(|config| Webhook::start(config, &budget))
            .transpose()
            .context("watch.webhook_env")?;
        listeners.extend(webhook.clone().map(|webhook| webhook as Arc<dyn Listener>));
        let reporter = Reporter(listeners.into());

        let settings = watch::Sender::new(Arc::new(config.settings));
        let queue = Arc::new(QueryQueue::new(config.queue));
        let for_watches = Arc::new(watches::Dependencies {
            config: config.watch,
            settings: settings.subscribe(),
            clock: clock.clone(),
            model: model.clone(),
            sensors: sensors.clone(),
            past: past.clone(),
            pictures: pictures.clone(),
            reporter: reporter.clone(),
            queue: queue.clone(),
            tasks: tasks.clone(),
        });
        let watches = Watches::start(for_watches.clone(), store);

        let mut tools = ToolRunner::default();
        tools::add_built_in(&mut tools);
        if is_live {
            tools.add(WatchTool(watches.clone()));
        }
        tools.extend(extra_tools);
        let engine = Arc::new(Inner {
            run: new_id(),
            parameters: Mutex::new(config.parameters),
            agent: Agent { model, tools, sensors, conversations: Conversations::new(config.conversations) },
            admission: Mutex::default(),
            clock,
            settings,
            queue,
            watches,
            for_watches,
            pictures,
            past,
            reporter,
            journal,
            webhook,
            tasks,
        });
        if is_live {
            engine.tasks.spawn(sampling::run(engine.clone()));
        }
        Ok(Engine(engine))
    }
}

/// Releases that reserved no ids have left theirs only in the journal.
fn resume_picture_ids(folder: &Path) -> PictureIds {
    let in_journal = || JournalReader::open(&folder.join(journal::FILE_NAME))?.last_picture_number();
    PictureIds::resume(folder.join(picture_ids::FILE_NAME), || in_journal().unwrap_or(0))
}

/// The file's name tells the model what the photo shows.
async fn reference_photo(location: &str, style: Style) -> anyhow::Result<Image> {
    let photo = Image::load(location).await.with_context(|| format!("cannot use {location}"))?;
    let scaled = off_thread(move || tools::render(&Frame::compressed("png", photo.data().clone()), style)).await?;
    let name = Path::new(location).file_stem().unwrap_or_default().to_string_lossy();
    Ok(scaled.with_caption(format!("stored photo {name:?}, not live")))
}
