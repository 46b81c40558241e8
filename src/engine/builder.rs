//! [`EngineBuilder`] assembles an [`Engine`] from its configuration and its [`Input`], and starts it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context as _;
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};

use super::{Engine, Inner, privacy, rounds, sampling};
use crate::agent::{Agent, Conversations, QueryQueue};
use crate::bag::{Bag, Recording};
use crate::blocking::off_thread;
use crate::clock::{Clock, ManualClock, Time};
use crate::config::Config;
use crate::events::{Alert, Listener, Report, Reporter, new_id};
use crate::frame::Frame;
use crate::journal::{self, Journal, JournalReader, JournalSettings, ReadJournal};
use crate::llm::{AdaptiveModel, Model};
use crate::message::Image;
use crate::past::Past;
use crate::past::search::{Embedder, ImageTextModel};
use crate::sensors::{NoSource, PictureBudget, SensorInput, Source};
use crate::site::Rounds;
use crate::tasks::Tasks;
use crate::tools::picture_ids::{self, PictureIds};
use crate::tools::{self, PictureCache, Style, Tool, ToolRunner};
use crate::watch::{self as watches, WatchStore, WatchTool, Watches, Webhook};

/// How far a listening client may fall behind before it is told that it has lost alerts.
const MAX_UNREAD_ALERTS: usize = 1024;

/// An [`Engine`] that has yet to start.
pub struct EngineBuilder {
    config: Config,
    input: Input,
    model: Option<Arc<dyn Model>>,
    embedder: Option<Arc<dyn Embedder>>,
    listeners: Vec<Arc<dyn Listener>>,
    journal_path: Option<PathBuf>,
    pictures: Option<Arc<PictureCache>>,
    pub(crate) tools: ToolRunner,
    /// For the status.
    pub(crate) middleware: Option<String>,
}

/// Where the sensors come from.
pub(super) enum Input {
    Live { clock: Arc<dyn Clock>, source: Arc<dyn Source> },
    Recorded { bag: Arc<Bag>, at: Time },
    Nothing,
}

impl EngineBuilder {
    pub(super) fn new(config: Config, input: Input) -> Self {
        Self {
            config,
            input,
            model: None,
            embedder: None,
            listeners: Vec::new(),
            journal_path: None,
            pictures: None,
            tools: ToolRunner::default(),
            middleware: None,
        }
    }

    /// Adds a tool. If a built-in tool has the same name, the new tool replaces it.
    #[must_use]
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.add(tool);
        self
    }

    /// Uses this model instead of the server that the configuration names.
    #[must_use]
    pub fn model(mut self, model: Arc<dyn Model>) -> Self {
        self.model = Some(model);
        self
    }

    /// Ranks pictures with this model instead of SigLIP. It is used only if `memory.model` is set, which gives it its
    /// name.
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

    /// Gives the engine of a bag a journal, which it would otherwise not have.
    pub(crate) fn journal_at(self, journal_path: Option<PathBuf>) -> Self {
        Self { journal_path, ..self }
    }

    /// Goes on with the pictures of another engine on the same bag, so that their ids stay valid.
    pub(crate) fn pictures_of(self, other: &Engine) -> Self {
        Self { pictures: Some(other.0.pictures.clone()), ..self }
    }

    /// Starts the engine, and its configured watches, on the current Tokio runtime.
    pub async fn start(self) -> anyhow::Result<Engine> {
        let Self {
            mut config,
            input,
            model,
            embedder,
            mut listeners,
            journal_path,
            pictures,
            tools: extra_tools,
            middleware,
        } = self;
        let is_live = matches!(input, Input::Live { .. });
        if !is_live {
            config.store_nothing();
            config.journal = journal_path.map(|path| JournalSettings { path, max_bytes: usize::MAX, max_age: None });
        }
        let store = WatchStore::open(config.watch.file.clone());
        if let Some(calls) = store.changed_budget(config.watch.calls_per_hour) {
            tracing::info!("watch.calls_per_hour is {calls}, the value that was set while the node last ran");
            let change = BTreeMap::from([("watch.calls_per_hour".to_owned(), calls.into())]);
            config.settings =
                config.parameters.change(&change).context("cannot restore the stored value of watch.calls_per_hour")?;
        }
        for location in &config.prompt_images {
            let photo = reference_photo(location, config.settings.style).await.context("prompt.images")?;
            config.settings.system.artifact.images.push(photo);
        }
        let model = match model {
            Some(model) => model,
            None => config.client()?,
        };
        let model = Arc::new(AdaptiveModel::new(model, config.server.origin()));
        tracing::info!("using {} ({})", model.describe(&config.settings.model.model), config.server.provider);

        let budget = config.picture_budget().clone();
        // A user who has turned the history off wants no earlier frames kept for follow-up questions either.
        let follow_up_budget =
            if config.sensors.history.window.is_zero() { PictureBudget::new(0) } else { budget.clone() };
        let ids = if is_live { resume_picture_ids(&config.folder) } else { PictureIds::default() };
        let pictures = pictures.unwrap_or_else(|| Arc::new(PictureCache::new(&follow_up_budget, ids)));
        let tasks = Tasks::new();
        let image_text_model = config.memory.model.clone().map(|name| Arc::new(ImageTextModel::new(name, embedder)));
        let (sensors, past) = match input {
            Input::Live { clock, source } => {
                let sensors = SensorInput::new(config.sensors, &clock, source.clone());
                sensors.set_paused(privacy::was_paused(&config.folder));
                source.connect(sensors.clone());
                (sensors.clone(), Past::of_robot(sensors, config.memory, image_text_model, &tasks).await)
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
                (sensors.clone(), Past::of_bag(sensors, recording, image_text_model))
            }
        };
        let clock = sensors.clock.clone();
        let past = Arc::new(past);

        let mut journal = None;
        if let Some(settings) = config.journal {
            let started = Arc::new(Journal::start(settings, clock.clone())?);
            listeners.push(started.clone());
            journal = Some(started);
        }
        let mut webhook = None;
        if let Some(settings) = config.watch.webhook.take() {
            let started = Webhook::start(settings, &budget).context("watch.webhook_env")?;
            listeners.push(started.clone());
            webhook = Some(started);
        }
        let alerts = broadcast::Sender::new(MAX_UNREAD_ALERTS);
        listeners.push(Arc::new(alerts.clone()));
        let reporter = Reporter(listeners.into());

        let settings = watch::Sender::new(Arc::new(config.settings));
        let queue = Arc::new(QueryQueue::new(config.queue));
        let watch_dependencies = Arc::new(watches::Dependencies {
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
        let watches = Watches::start(watch_dependencies.clone(), store);

        let mut tools = ToolRunner::default();
        tools::add_built_in(&mut tools);
        if is_live {
            tools.add(WatchTool(watches.clone()));
        }
        if let Some(journal) = journal.as_ref().filter(|_| is_live) {
            tools.add(ReadJournal(journal.path().to_owned()));
        }
        if !past.can_rank() {
            tools.add(tools::FindWithoutWords);
        }
        tools.extend(extra_tools);
        let folder = is_live.then_some(config.folder);
        let engine = Arc::new(Inner {
            check_tools: tools.without(&["look_back", "find", "watch", "read_journal"]),
            site: config.site,
            rounds: Arc::new(Rounds::open(folder.as_deref())),
            folder,
            run: new_id(),
            middleware,
            parameters: Mutex::new(config.parameters),
            agent: Agent { model, tools, sensors, conversations: Conversations::new(config.conversations) },
            admission: Mutex::default(),
            clock,
            settings,
            queue,
            watches,
            watch_dependencies,
            pictures,
            past,
            reporter,
            alerts,
            journal,
            webhook,
            tasks,
        });
        if is_live {
            engine.tasks.spawn(sampling::run(engine.clone()));
            engine.tasks.spawn_until_stopped(privacy::keep_expiring(engine.clone()));
        }
        engine.tasks.spawn(rounds::restart_if_outdated(engine.clone()));
        if is_live && !engine.site.checks.is_empty() {
            engine.tasks.spawn_until_stopped(rounds::check_at_stops(engine.clone()));
        }
        if is_live && engine.past.wants_keyframes() {
            engine.tasks.spawn(sampling::keep_compressing(engine.clone()));
        }
        Ok(Engine(engine))
    }
}

/// Passes alerts to the clients that are listening.
impl Listener for broadcast::Sender<Arc<Alert>> {
    fn on_report(&self, report: &Report) {
        if let Report::Alert(alert, _) = report {
            // It fails only if none is listening.
            let _ = self.send(Arc::new(alert.clone()));
        }
    }
}

/// Continues the picture ids of the last run, so that no id is used twice. Older releases wrote no file of reserved
/// ids, so without that file we continue after the last id in the journal.
fn resume_picture_ids(folder: &Path) -> PictureIds {
    let in_journal = || JournalReader::open(&folder.join(journal::FILE_NAME))?.last_picture_number();
    PictureIds::resume(folder.join(picture_ids::FILE_NAME), || in_journal().unwrap_or(0))
}

/// Loads one of `prompt.images`. Its caption has the file's name, which tells the model what the photo shows.
async fn reference_photo(location: &str, style: Style) -> anyhow::Result<Image> {
    let photo = Image::load(location).await.with_context(|| format!("cannot use {location}"))?;
    let scaled = off_thread(move || tools::render(&Frame::compressed("png", photo.data().clone()), style)).await?;
    let name = Path::new(location).file_stem().unwrap_or_default().to_string_lossy();
    Ok(scaled.with_caption(format!("stored photo {name:?}, not live")))
}
