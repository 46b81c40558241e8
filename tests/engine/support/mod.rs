//! An engine between a simulated robot and a scripted model.

mod embedder;
mod judge;
mod model;
mod pictures;
mod robot;
mod visits;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use lookout::clock::{Clock, Time, TokioClock};
use lookout::config::{Config, NodeContext, data_folder};
use lookout::engine::{Engine, EngineBuilder, EngineRequest, ForgetRequest, QueryHandle, Question, Task};
use lookout::events::{Alert, Answer, EventKind, Listener, QueryError, Report, new_id};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

pub use embedder::*;
pub use judge::*;
pub use model::*;
pub use pictures::*;
pub use robot::*;
pub use visits::*;

/// In 2027.
pub const START: Time = Time::from_nanos(1_800_000_000_000_000_000);
pub const FRONT: &str = "/front/image_raw";
pub const REAR: &str = "/rear/image_raw";

thread_local! {
    /// A test has its own thread, and its engines share one time, so that a second starts later than the first.
    static EPOCH: Instant = Instant::now();
}

pub struct Rig {
    pub engine: Engine,
    pub robot: Arc<Robot>,
    pub model: Arc<ScriptedModel>,
    pub reports: Arc<Reports>,
    /// Where the engine stores its files.
    pub folder: PathBuf,
    pub clock: Arc<dyn Clock>,
    _own_home: Home,
}

#[derive(Default)]
pub struct Reports(pub Mutex<Vec<Report>>);

impl Listener for Reports {
    fn on_report(&self, report: &Report) {
        if matches!(report, Report::Event(_) | Report::Alert(..) | Report::Checked { .. }) {
            self.0.lock().push(report.clone());
        }
    }
}

/// A `ROS_HOME` that is deleted after the test.
pub struct Home(pub PathBuf);

impl Home {
    pub fn new() -> Self {
        Self(Path::new(env!("CARGO_TARGET_TMPDIR")).join(new_id()))
    }

    /// Writes a site file, and returns its path.
    pub fn site_file(&self, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::create_dir_all(&self.0).unwrap();
        std::fs::write(self.0.join("site.yaml"), contents).unwrap();
        self.0.join("site.yaml")
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

impl Rig {
    /// An engine with no sensors yet, and no journal.
    pub async fn start(parameters: Value) -> Self {
        Self::build(parameters, None, |builder| builder).await
    }

    /// The same with a red camera in front.
    pub async fn with_camera(parameters: Value) -> (Self, Camera) {
        let rig = Self::start(parameters).await;
        let camera = rig.robot.camera(FRONT, solid(RED));
        (rig, camera)
    }

    pub async fn build(
        mut parameters: Value,
        home: Option<&Home>,
        customise: impl FnOnce(EngineBuilder) -> EngineBuilder,
    ) -> Self {
        if home.is_none() {
            parameters["journal.max_mb"] = json!(0);
        }
        let own_home = Home::new();
        let home = home.unwrap_or(&own_home).0.to_string_lossy().into_owned();
        let environment = |name: &str| (name == "ROS_HOME").then(|| home.clone());
        let node = NodeContext { environment: &environment, ..NodeContext::named("/lookout") };
        let config = Config::read(&serde_json::from_value(parameters).unwrap(), node).unwrap();
        let clock: Arc<dyn Clock> = Arc::new(TokioClock::starting_at(START + EPOCH.with(Instant::elapsed)));
        let robot = Robot::new(clock.clone());
        let model = Arc::new(ScriptedModel::default());
        let reports = Arc::new(Reports::default());
        let builder =
            Engine::builder(config, clock.clone(), robot.clone()).model(model.clone()).listener(reports.clone());
        let engine = customise(builder).start().await.unwrap();
        Self { engine, robot, model, reports, folder: data_folder(node), clock, _own_home: own_home }
    }

    /// Sends a JSON query. It has a text and a conversation of its own, unless it gives them.
    pub fn send(&self, mut query: Value) -> QueryHandle {
        let fields = query.as_object_mut().unwrap();
        if !fields.contains_key("watch") && !fields.contains_key("doctor") {
            fields.entry("text").or_insert(json!("What do you see?"));
        }
        fields.entry("conversation").or_insert(json!(new_id()));
        self.engine.ask_text(&query.to_string())
    }

    pub async fn answer(&self, query: Value) -> Answer {
        self.send(query).result().await.unwrap()
    }

    pub async fn error(&self, query: Value) -> QueryError {
        self.send(query).result().await.unwrap_err()
    }

    /// Asks all cameras a plain question.
    pub async fn look(&self) -> Result<Answer, QueryError> {
        self.engine.ask(Question::new("What do you see?")).result().await
    }

    /// Has the model call one tool, and returns its result: as JSON where it is.
    pub async fn call(&self, query: Value, name: &str, arguments: Value) -> Value {
        self.model.script([calling([(name, arguments)]), saying("Done.")]);
        let events: Vec<_> = self.send(query).collect().await;
        let result = events.iter().find_map(|event| match event {
            EventKind::ToolResult { text, .. } => Some(serde_json::from_str(text).unwrap_or_else(|_| json!(text))),
            _ => None,
        });
        result.unwrap_or_else(|| panic!("no tool was called: {events:?}"))
    }

    /// Gives the engine a task that must succeed.
    pub async fn order(&self, task: Task) -> Answer {
        self.engine.ask(EngineRequest::new(task)).result().await.unwrap()
    }

    /// Forgets all that was seen in a place.
    pub async fn forget_place(&self, place: &str) {
        self.order(Task::Forget(ForgetRequest { place: Some(place.into()), ..ForgetRequest::default() })).await;
    }

    /// Whether any file of the node has these bytes.
    pub fn stores(&self, bytes: &[u8]) -> bool {
        let files = self.folder.read_dir().unwrap().filter_map(|file| std::fs::read(file.unwrap().path()).ok());
        files.into_iter().any(|file| file.windows(bytes.len()).any(|window| window == bytes))
    }

    /// The events of a query so far, as JSON.
    pub fn events_of(&self, id: &str) -> Vec<Value> {
        let of_query = |report: &Report| match report {
            Report::Event(event) if event.id == id => Some(json!(event)),
            _ => None,
        };
        self.reports.0.lock().iter().filter_map(of_query).collect()
    }

    pub fn alerts(&self) -> Vec<Alert> {
        let alert = |report: &Report| if let Report::Alert(alert, _) = report { Some(alert.clone()) } else { None };
        self.reports.0.lock().iter().filter_map(alert).collect()
    }

    /// Why a camera is stale, if it is.
    pub fn staleness(&self, topic: &str) -> Option<String> {
        self.engine.cameras().select(Some(&[topic.into()])).unwrap().remove(0).stale
    }
}

pub fn boolean() -> Value {
    json!({"type": "boolean"})
}

/// Lets controlled time pass.
pub async fn pass(seconds: f64) {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
}

/// Lets controlled time pass until the condition holds.
pub async fn until(what: &str, condition: impl Fn() -> bool) {
    for _ in 0..12_000 {
        if condition() {
            return;
        }
        pass(0.01).await;
    }
    panic!("waited two minutes for {what}");
}

pub fn deltas(events: &[EventKind]) -> Vec<&str> {
    events
        .iter()
        .filter_map(|event| if let EventKind::Delta { text, .. } = event { Some(text.as_str()) } else { None })
        .collect()
}

#[track_caller]
pub fn assert_has(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "{words:?} is not in {text:?}");
}
