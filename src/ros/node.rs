//! The ROS node, and the loop of the thread that spins it.
//!
//! A [`LookoutNode`] is created before the engine, because the engine needs its parameters and sensors. Its
//! [`Endpoints`] need the engine, so they are created when the loop starts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::action::AskServer;
use super::checks::TriggerServices;
use super::name_conflict::NameConflict;
use super::parameters::ParameterServices;
use super::queries::QueryTopics;
use super::rcl::{self, GenericPublisher, WaitSet};
use super::report_publisher::{ReportPublisher, ReportTopics};
use super::sensor_subscriptions::SensorSubscriptions;
use super::source::RosSource;
use super::status::StatusPublisher;
use super::watch_topics::WatchTopics;
use super::{SpinWaker, command_line, logging};
use crate::clock::Clock;
use crate::config::{Section, parameters_for};
use crate::engine::Engine;
use crate::events::Listener;
use crate::sensors::Source;

/// How long the node stays up at shutdown, so that its last answers and errors are delivered.
const LINGER: Duration = Duration::from_millis(200);

/// lookout's node in the ROS graph.
pub struct LookoutNode {
    inner: Arc<rcl::Node>,
    parameters: BTreeMap<String, Value>,
    uses_sim_time: bool,
    wait_set: WaitSet,
    source: Arc<dyn Source>,
    sensors: SensorSubscriptions,
    reports: Arc<ReportTopics>,
    /// Logs go to `/rosout` for as long as this publisher exists.
    _rosout: Option<Arc<GenericPublisher>>,
}

/// The topics and services that take requests for the engine, and report its status.
struct Endpoints {
    parameters: ParameterServices,
    /// `None` if `lookout_interfaces` is not installed.
    action: Option<AskServer>,
    triggers: TriggerServices,
    queries: QueryTopics,
    watches: WatchTopics,
    name_conflict: NameConflict,
    status: StatusPublisher,
}

impl LookoutNode {
    /// Joins the graph, under the name and namespace that the process's arguments give.
    pub fn create(clock: &Arc<dyn Clock>) -> anyhow::Result<Self> {
        let inner = rcl::Node::new("lookout", command_line::read()?).context("cannot create the ROS node")?;
        let rosout = logging::attach(&inner)?;
        let sections = inner.arguments.parameter_sections().into_iter();
        let sections = sections.map(|(nodes, parameters)| Section { nodes, parameters }).collect();
        let parameters = parameters_for(sections, &inner.full_name())?;
        let uses_sim_time = parameters.get("use_sim_time") == Some(&Value::Bool(true));
        let wait_set = WaitSet::new(&inner)?;
        let (source, requests) = RosSource::new(SpinWaker(wait_set.guard_condition()), clock, uses_sim_time);
        let sensors = SensorSubscriptions::new(&inner, clock, requests);
        let reports = ReportTopics::new(&inner)?;
        let source = Arc::new(source);
        Ok(Self { inner, parameters, uses_sim_time, wait_set, source, sensors, reports, _rosout: rosout })
    }

    /// The node's name, including its namespace.
    pub fn full_name(&self) -> String {
        self.inner.full_name()
    }

    /// The name of the middleware in use, such as `rmw_fastrtps_cpp`.
    pub fn middleware(&self) -> String {
        rcl::middleware()
    }

    /// The parameters that the command line and the parameter files give this node.
    pub fn parameters(&self) -> &BTreeMap<String, Value> {
        &self.parameters
    }

    /// Applies the node's remapping rules to an absolute topic name.
    pub fn remap(&self, topic: &str) -> String {
        self.inner.remap(topic)
    }

    /// The source from which the engine gets sensor messages.
    pub fn source(&self) -> Arc<dyn Source> {
        self.source.clone()
    }

    /// A listener that publishes the engine's reports on the node's topics.
    pub fn report_publisher(&self) -> Arc<dyn Listener> {
        Arc::new(ReportPublisher::new(&self.reports))
    }

    /// Spins the node until `stop` is cancelled. This blocks, so run it on a thread of its own.
    pub fn run(mut self, engine: &Engine, stop: &CancellationToken) -> anyhow::Result<()> {
        let mut endpoints = self.create_endpoints(engine)?;
        let query = self.remap(&format!("{}/query", self.full_name()));
        tracing::info!("ready for questions on {query}, through {}", self.middleware());
        while !stop.is_cancelled() {
            self.spin(&mut endpoints, engine)?;
            self.wait(&endpoints)?;
        }
        if let Some(action) = &mut endpoints.action {
            action.finish(engine);
        }
        endpoints.triggers.spin(engine);
        endpoints.watches.publish(engine);
        std::thread::sleep(LINGER);
        Ok(())
    }

    fn create_endpoints(&self, engine: &Engine) -> anyhow::Result<Endpoints> {
        let node = &self.inner;
        let waker: Waker = Arc::new(SpinWaker(self.wait_set.guard_condition())).into();
        self.reports.results.add_values(node, engine.site())?;
        Ok(Endpoints {
            parameters: ParameterServices::new(node)?,
            triggers: TriggerServices::new(node, engine.site(), waker.clone())?,
            action: AskServer::new(node, waker, self.uses_sim_time)
                .inspect_err(|error| tracing::info!("~/ask is off: {error}"))
                .ok(),
            queries: QueryTopics::new(node)?,
            watches: WatchTopics::new(node)?,
            name_conflict: NameConflict::new(node, engine.status().run)?,
            // This is created last, so that a client which receives a status has discovered all other endpoints too.
            status: StatusPublisher::new(node, self.uses_sim_time)?,
        })
    }

    /// Handles everything that has arrived. Sensors and name conflicts go first, so that a query takes account of the
    /// messages that arrived together with it.
    fn spin(&mut self, endpoints: &mut Endpoints, engine: &Engine) -> anyhow::Result<()> {
        self.sensors.spin()?;
        endpoints.name_conflict.spin();
        let conflict = endpoints.name_conflict.describe();
        if let Some(input) = self.sensors.input()
            && input.doubt().describe() != conflict
        {
            if let Some(conflict) = &conflict {
                tracing::error!("{conflict}");
            }
            input.set_doubt(conflict);
            endpoints.status.next_due = Instant::now();
        }
        endpoints.queries.spin(engine);
        if let Some(action) = &mut endpoints.action {
            action.spin(engine);
        }
        endpoints.triggers.spin(engine);
        endpoints.watches.spin(engine);
        endpoints.parameters.spin(engine);
        endpoints.status.spin(engine);
        Ok(())
    }

    /// Blocks until a message or request arrives, the thread is woken, or periodic work is due.
    fn wait(&mut self, endpoints: &Endpoints) -> anyhow::Result<()> {
        let mut subscriptions: Vec<_> = self.sensors.subscriptions().collect();
        subscriptions.extend(endpoints.queries.subscriptions());
        subscriptions.extend([&endpoints.watches.renewals, &endpoints.name_conflict.statuses]);
        let mut services = Vec::from(endpoints.parameters.services());
        services.extend(endpoints.action.iter().flat_map(AskServer::services));
        services.extend(endpoints.triggers.services());

        let mut due = self.sensors.next_due().min(endpoints.status.next_due);
        if let Some(action_due) = endpoints.action.as_ref().and_then(AskServer::next_due) {
            due = due.min(action_due);
        }
        if let Some(watches_due) = endpoints.watches.next_due() {
            due = due.min(watches_due);
        }
        Ok(self.wait_set.wait(&subscriptions, &services, due.saturating_duration_since(Instant::now()))?)
    }
}
