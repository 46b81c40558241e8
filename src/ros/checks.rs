//! The services of the site's checks and rounds, and the topics of their results.
//!
//! [`TriggerServices`] answers `~/checks/NAME`, `~/checks/NAME/start`, `~/round/start` and `~/round/end`.
//! [`ResultTopics`] publishes `~/results` and `~/checks/NAME/value`.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use futures::StreamExt;
use lookout_cdr as cdr;
use serde_json::json;

use super::rcl::{GenericPublisher, Node, QosProfile, RclError, RequestId, Service};
use super::{DEEP_QOS, STRING, publish, publish_text, without_nul};
use crate::engine::{Caller, Engine, EngineRequest, QueryHandle, Task};
use crate::events::{CheckResult, EventKind};
use crate::sensors::conventions::legal_name;
use crate::site::Site;

/// One `std_srvs/Trigger` for each task that a mission can start without a message of its own.
pub struct TriggerServices {
    /// Each with its task, and whether it responds as soon as that has begun.
    services: Vec<(Service, Task, bool)>,
    /// The requests that wait for their queries, each with the index of its service.
    waiting: Vec<(usize, RequestId, QueryHandle)>,
    /// Wakes the spin thread when a query has an event.
    waker: Waker,
}

/// The publishers of results.
pub struct ResultTopics {
    results: GenericPublisher,
    /// For each numeric check, by its name. It is set once the site is known.
    values: OnceLock<HashMap<String, GenericPublisher>>,
}

fn service_name(check: &str) -> String {
    format!("~/checks/{}", legal_name(check, "check"))
}

impl TriggerServices {
    /// Offers the services. A site without checks has none.
    pub fn new(node: &Arc<Node>, site: &Site, waker: Waker) -> Result<Self, RclError> {
        let mut tasks = Vec::new();
        for name in site.checks.iter().map(|check| &check.info.name) {
            tasks.push((service_name(name), Task::Check(name.clone()), false));
            // Nav2's route server gives a service half a second, which is too little for a model.
            tasks.push((format!("{}/start", service_name(name)), Task::Check(name.clone()), true));
        }
        if !tasks.is_empty() {
            tasks.extend([
                ("~/round/start".into(), Task::StartRound, false),
                ("~/round/end".into(), Task::EndRound, false),
            ]);
        }
        let offer = |(name, task, responds_at_start): (String, Task, bool)| {
            Ok((Service::new(node, &name, "std_srvs/srv/Trigger")?, task, responds_at_start))
        };
        Ok(Self {
            services: tasks.into_iter().map(offer).collect::<Result<_, RclError>>()?,
            waiting: Vec::new(),
            waker,
        })
    }

    /// The services for the spin thread to wait on.
    pub fn services(&self) -> impl Iterator<Item = &Service> {
        self.services.iter().map(|(service, ..)| service)
    }

    /// Starts a query for each new request, and answers those whose queries have ended.
    pub fn spin(&mut self, engine: &Engine) {
        for (index, (service, task, _)) in self.services.iter().enumerate() {
            while let Some((request, _)) = service.take() {
                let query = engine.ask(EngineRequest { caller: Caller::Program, ..EngineRequest::new(task.clone()) });
                self.waiting.push((index, request, query));
            }
        }
        for (index, request, mut query) in std::mem::take(&mut self.waiting) {
            match event_to_respond_to(&mut query, self.services[index].2, &self.waker) {
                Some(ending) => self.services[index].0.respond(request, cdr::encode(&response_to(&ending))),
                None => self.waiting.push((index, request, query)),
            }
        }
    }
}

fn event_to_respond_to(query: &mut QueryHandle, responds_at_start: bool, waker: &Waker) -> Option<EventKind> {
    while let Poll::Ready(Some(event)) = query.poll_next_unpin(&mut Context::from_waker(waker)) {
        if event.is_final() || (responds_at_start && matches!(event, EventKind::Accepted { .. })) {
            return Some(event);
        }
    }
    None
}

/// A `Trigger`'s `success` and `message`. A check succeeds only if it is `ok`, and a round's end only if all were.
fn response_to(ending: &EventKind) -> (bool, String) {
    let success = match ending {
        EventKind::Answer(answer) => answer.json.as_ref().is_some_and(|json| {
            json.get("status").is_none_or(|status| status == "ok")
                && json.get("passed").is_none_or(|passed| passed == true)
        }),
        EventKind::Accepted { .. } => true,
        _ => false,
    };
    (success, without_nul(&ending.response().unwrap_or_default()))
}

impl ResultTopics {
    /// Creates `~/results`.
    pub fn new(node: &Arc<Node>) -> Result<Self, RclError> {
        Ok(Self { results: GenericPublisher::new(node, "~/results", STRING, DEEP_QOS)?, values: OnceLock::new() })
    }

    /// Creates the topic of each numeric check. They exist before the first result, so that a plot can subscribe.
    pub fn add_values(&self, node: &Arc<Node>, site: &Site) -> Result<(), RclError> {
        let mut values = HashMap::new();
        for check in site.checks.iter().filter(|check| check.kind.is_numeric()) {
            let topic = format!("{}/value", service_name(&check.info.name));
            let publisher = GenericPublisher::new(node, &topic, "std_msgs/msg/Float64", QosProfile::reliable(10))?;
            values.insert(check.info.name.clone(), publisher);
        }
        self.values.get_or_init(|| values);
        Ok(())
    }

    /// Publishes a result, and its value if it has one.
    pub fn publish(&self, result: &CheckResult) {
        publish_text(&self.results, &json!(result).to_string());
        if let Some((publisher, value)) =
            self.values.get().and_then(|all| all.get(&result.check)).zip(result.value.as_f64())
        {
            publish(publisher, &value);
        }
    }
}
