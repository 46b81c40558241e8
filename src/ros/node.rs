//! The ROS node, and the loop of the one thread that owns it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use r2r::diagnostic_msgs::msg::DiagnosticArray;
use r2r::std_msgs::msg::{Header, String as Text};
use r2r::{Publisher, QosProfile};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::arguments::Arguments;
use super::reader::Reader;
use super::report_publisher::{ReportPublisher, publish};
use super::sensors::Sensors;
use super::{DEEP, LATCHED, diagnostics, drain, graph, logging, parameters, string_message};
use crate::agent::{Agent, Listener};
use crate::frame::absolute_topic;
use crate::journal::Journal;
use crate::sensors::camera::Cameras;
use crate::sensors::{Graph, Policy, Robot, TopicReader};

/// A message wakes the spin at once. This only bounds the wait for timers and for shutdown.
const SPIN: Duration = Duration::from_millis(250);
/// A large graph is surveyed less often, so that it takes no more of a core than a small one.
const SURVEY_INTERVAL: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(2));
const SURVEY_REST: u32 = 400;
const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// Time for the last endings to be delivered, as r2r cannot wait for their acknowledgement.
const LINGER: Duration = Duration::from_millis(200);

/// lookout's place in the ROS graph.
pub struct Node {
    context: r2r::Context,
    inner: r2r::Node,
    arguments: Arguments,
    name: String,
    namespace: String,
    uses_sim_time: bool,
    has_own_tf: bool,
}

/// What the node feeds and reports on.
#[allow(missing_docs, reason = "the names say it")]
pub struct Wiring {
    pub agent: Arc<Agent>,
    pub cameras: Arc<Cameras>,
    pub robot: Arc<Robot>,
    pub access: Policy,
    pub journal: Option<Arc<Journal>>,
}

impl Node {
    /// Joins the graph, under the name and namespace that the process's arguments give.
    pub fn create() -> anyhow::Result<Self> {
        let arguments = Arguments::parse()?;
        let context = r2r::Context::create()?;
        let mut inner = r2r::Node::create(context.clone(), "lookout", "").context("cannot create the ROS node")?;
        logging::attach(&mut inner)?;
        graph::pad(&mut inner)?;
        let (name, namespace) = (inner.name()?, inner.namespace()?);
        let uses_sim_time = match arguments.parameters(&inner.fully_qualified_name()?).get("use_sim_time") {
            None => false,
            Some(value) => {
                value.as_bool().with_context(|| format!("use_sim_time: expected true or false, not {value}"))?
            }
        };
        Ok(Self { context, inner, arguments, name, namespace, uses_sim_time, has_own_tf: false })
    }

    /// Its namespace.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Its name, with the namespace.
    pub fn full_name(&self) -> String {
        absolute_topic(&self.name, &self.namespace)
    }

    /// The parameters that it was given.
    pub fn parameters(&self) -> BTreeMap<String, Value> {
        self.arguments.parameters(&self.full_name())
    }

    /// What an absolute topic name becomes under its remapping rules.
    pub fn remap(&self, topic: &str) -> String {
        self.arguments.remap(topic, &self.name, &self.namespace)
    }

    /// Offers these values to `ros2 param`, for as long as the future is polled.
    pub fn serve_parameters(
        &mut self,
        mut values: BTreeMap<String, Value>,
    ) -> anyhow::Result<impl Future<Output = ()> + Send + use<>> {
        values.insert("use_sim_time".into(), self.uses_sim_time.into());
        Ok(parameters::serve(&mut self.inner, &values)?)
    }

    /// Creates the publishers for the agent's reports.
    pub fn outbox(&mut self) -> anyhow::Result<Arc<dyn Listener>> {
        Ok(Arc::new(ReportPublisher::new(&mut self.inner)?))
    }

    /// Reads topics for the tools.
    pub fn reader(&self) -> Box<dyn TopicReader> {
        Box::new(Reader::new(self.context.clone(), self.uses_sim_time))
    }

    /// Spins until `stop`. This blocks, so give it a thread.
    pub fn run(mut self, wiring: &Wiring, stop: &CancellationToken) -> anyhow::Result<()> {
        let mut queries = self.inner.subscribe::<Text>("~/query", DEEP)?;
        let mut cancels = self.inner.subscribe::<Text>("~/cancel", DEEP)?;
        let diagnostics = self.inner.create_publisher("/diagnostics", QosProfile::default())?;
        // Last, so that whoever hears a status has discovered the other topics too.
        let status = self.inner.create_publisher("~/status", LATCHED)?;
        let mut sensors = Sensors::new(wiring.cameras.clone(), wiring.robot.clone());
        tracing::info!("ready for questions on {}", self.remap(&format!("{}/query", self.full_name())));

        let (mut next_survey, mut next_status) = (Instant::now(), Instant::now());
        while !stop.is_cancelled() {
            let now = Instant::now();
            if now >= next_survey {
                self.survey(wiring, &mut sensors)?;
                next_survey = now + (now.elapsed() * SURVEY_REST).clamp(SURVEY_INTERVAL.0, SURVEY_INTERVAL.1);
            }
            if now >= next_status {
                self.report(wiring, &status, &diagnostics);
                next_status = now + STATUS_INTERVAL;
            }
            self.inner.spin_once(SPIN);
            sensors.deliver();
            drain(&mut queries).for_each(|query| _ = wiring.agent.submit(&query.data));
            drain(&mut cancels).for_each(|id| wiring.agent.cancel(&id.data));
        }
        std::thread::sleep(LINGER);
        Ok(())
    }

    fn survey(&mut self, wiring: &Wiring, sensors: &mut Sensors) -> anyhow::Result<()> {
        let all = graph::topics(&self.inner)?;
        // Robots that share a domain often keep their TF in their namespace. /tf is then another's.
        let own_tf = ["tf", "tf_static"].map(|name| absolute_topic(name, &self.namespace));
        if !self.has_own_tf && all.iter().any(|(name, _)| own_tf.contains(name)) {
            self.has_own_tf = true;
            wiring.robot.transforms.clear();
        }
        // Our own topics, and other lookouts', hold what other operators asked and were shown.
        let own_topics = ["query", "cancel", "response", "events", "evidence", "alerts", "status"];
        let nodes = graph::lookouts(&all).into_iter().map(String::from).chain([self.full_name()]);
        let own: Vec<_> = nodes
            .flat_map(|node| own_topics.map(|topic| format!("{node}/{topic}")))
            .map(|topic| self.remap(&topic))
            .collect();
        // Subscribing to a name that a rule remaps would reach another topic than the policy allowed.
        let readable = all.into_iter().filter(|(name, _)| !own.contains(name) && self.remap(name) == *name);
        let graph = Arc::new(Graph::new(readable, &wiring.access, &self.namespace));

        let tf = ["tf", "tf_static"]
            .map(|name| self.remap(&absolute_topic(name, if self.has_own_tf { &self.namespace } else { "/" })));
        sensors.follow(&mut self.inner, &graph, [&tf[0], &tf[1]]);
        wiring.robot.set_graph(graph);
        Ok(())
    }

    fn report(&self, wiring: &Wiring, status: &Publisher<Text>, diagnostics: &Publisher<DiagnosticArray>) {
        let now = self.inner.get_ros_clock().lock().ok().and_then(|mut clock| clock.get_now().ok()).unwrap_or_default();
        let header = Header { stamp: r2r::Clock::to_builtin_time(&now), frame_id: String::new() };
        let (current, journal) = (wiring.agent.status(), wiring.journal.as_ref().map(|journal| journal.fault()));
        publish(status, &string_message(&json!(current).to_string()));
        publish(
            diagnostics,
            &DiagnosticArray { header, status: diagnostics::describe(&self.full_name(), &current, journal) },
        );
    }
}
