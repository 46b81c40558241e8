//! The action `~/ask`.
//!
//! In ROS, an action is three services and two topics under `<name>/_action`, which [`AskServer`] serves. Each goal is
//! one query of the engine, tracked as an [`ActiveGoal`]. The query's events become feedback, and its answer or error
//! becomes the result. `goal` turns a goal into a query, and `messages` has the other message types.

mod goal;
mod messages;

use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures::StreamExt;
use lookout_cdr::{self as cdr, TimeMsg};

use super::parameters::serve;
use super::publish;
use super::rcl::{GenericPublisher, GenericSubscription, Node, QosProfile, RclError, RequestId, Service};
use crate::clock::Time;
use crate::engine::{Engine, QueryHandle};
use crate::events::{ErrorCode, EventKind};
use goal::Goal;
use messages::{AskResult, Feedback, GoalId, GoalInfo, cancel_code, status};

const TYPE: &str = "lookout_interfaces/action/Ask";
/// How long a result is kept if no client has fetched it.
const RESULT_LIFETIME: Duration = Duration::from_secs(900);
/// How long a result is kept after it was fetched, in case the client asks again.
const FETCHED_RESULT_LIFETIME: Duration = Duration::from_secs(10);
/// When the result arrives, clients drop any feedback that they have not read yet. So we send the result no sooner than
/// this after a tool's step. A real model takes longer than that to answer, so it costs no time.
const TOOL_STEP_HEAD_START: Duration = Duration::from_millis(50);
/// The last delta comes just before the result, so any wait after it delays every goal. The result repeats its text, so
/// each delta adds only this much to the wait: enough for an idle client to read it.
const DELTA_HEAD_START: Duration = Duration::from_millis(1);
const MAX_RESULTS: usize = 1024;
/// The most requests that may wait for one goal's result.
const MAX_WAITING_REQUESTS: usize = 16;

/// The server of the action.
pub struct AskServer {
    send_goal: Service,
    cancel_goal: Service,
    get_result: Service,
    feedback: GenericPublisher,
    status: GenericPublisher,
    /// `/clock`, if the node uses simulated time.
    sim_clock: Option<GenericSubscription>,
    /// The last time that was taken from it.
    sim_time: TimeMsg,
    /// Wakes the spin thread when a query has an event.
    waker: Waker,
    goals: Vec<ActiveGoal>,
    is_status_outdated: bool,
}

/// A goal that is running, or whose result is still kept.
struct ActiveGoal {
    info: GoalInfo,
    status: i8,
    query: QueryHandle,
    /// The result, and when it expires.
    result: Option<(AskResult, Instant)>,
    /// The requests for the result that have not been answered yet.
    waiting: Vec<RequestId>,
    /// The earliest time at which to send the result.
    result_due: Instant,
}

impl AskServer {
    /// Creates the action's services and topics. This fails if `lookout_interfaces` is not installed.
    pub fn new(node: &Arc<Node>, waker: Waker, uses_sim_time: bool) -> Result<Self, RclError> {
        let action = node.remap(&format!("{}/ask", node.full_name()));
        let name = |part: &str| format!("{action}/_action/{part}");
        let feedback_type = format!("{TYPE}_FeedbackMessage");
        let sim_clock =
            || GenericSubscription::new(node, "/clock", "rosgraph_msgs/msg/Clock", QosProfile::best_effort(1));
        Ok(Self {
            sim_clock: uses_sim_time.then(sim_clock).transpose()?,
            sim_time: TimeMsg::default(),
            feedback: GenericPublisher::new(node, &name("feedback"), &feedback_type, QosProfile::reliable(1000))?,
            status: GenericPublisher::new(
                node,
                &name("status"),
                "action_msgs/msg/GoalStatusArray",
                QosProfile::latched(1),
            )?,
            get_result: Service::new(node, &name("get_result"), &format!("{TYPE}_GetResult"))?,
            cancel_goal: Service::new(node, &name("cancel_goal"), "action_msgs/srv/CancelGoal")?,
            send_goal: Service::new(node, &name("send_goal"), &format!("{TYPE}_SendGoal"))?,
            waker,
            goals: Vec::new(),
            is_status_outdated: false,
        })
    }

    /// The services for the spin thread to wait on.
    pub fn services(&self) -> [&Service; 3] {
        [&self.send_goal, &self.cancel_goal, &self.get_result]
    }

    /// When [`Self::spin`] must run again to send a result that is being held back, if there is one.
    pub fn next_due(&self) -> Option<Instant> {
        let held_back = self.goals.iter().filter(|goal| goal.result.is_some() && !goal.waiting.is_empty());
        held_back.map(|goal| goal.result_due).min()
    }

    /// Sends the last results. Call this at shutdown, after the engine has ended its queries.
    pub fn finish(&mut self, engine: &Engine) {
        self.spin(engine);
        while let Some(due) = self.next_due() {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            self.spin(engine);
        }
    }

    /// Serves the requests that have arrived, and sends any new feedback, results and status.
    pub fn spin(&mut self, engine: &Engine) {
        let goals = &mut self.goals;
        serve(&self.send_goal, |(id, goal)| {
            self.is_status_outdated = true;
            // As in rcl_action, a goal is stamped by the node's clock. Clients cancel by that time.
            let now = match &self.sim_clock {
                Some(clock) => {
                    let newest = clock.take_now().and_then(|message| cdr::decode(&message.cdr).ok());
                    self.sim_time = newest.unwrap_or(self.sim_time);
                    self.sim_time
                }
                None => TimeMsg::from_nanos(Time::wall().as_nanos()),
            };
            (accept(goals, engine, GoalInfo { id, accepted: now }, goal), now)
        });
        serve(&self.cancel_goal, |wanted| {
            self.is_status_outdated = true;
            cancel(goals, wanted)
        });
        self.take_result_requests();
        for index in 0..self.goals.len() {
            self.forward_events(index);
        }
        self.evict_old_results();
        if std::mem::take(&mut self.is_status_outdated) {
            publish(&self.status, &self.goals.iter().map(|goal| (goal.info, goal.status)).collect::<Vec<_>>());
        }
    }

    fn take_result_requests(&mut self) {
        while let Some((request, cdr)) = self.get_result.take() {
            let id = cdr::decode::<GoalId>(&cdr).unwrap_or_default();
            match self.goals.iter_mut().find(|goal| goal.info.id == id) {
                Some(goal) if goal.waiting.len() < MAX_WAITING_REQUESTS => goal.waiting.push(request),
                _ => self.get_result.respond(request, cdr::encode(&(status::UNKNOWN, AskResult::default()))),
            }
        }
    }

    /// Passes on a goal's new events, and its result once it has one.
    fn forward_events(&mut self, index: usize) {
        let goal = &mut self.goals[index];
        while goal.result.is_none()
            && let Poll::Ready(Some(event)) = goal.query.poll_next_unpin(&mut Context::from_waker(&self.waker))
        {
            if let Some(feedback) = Feedback::of(&event) {
                publish(&self.feedback, &(goal.info.id, feedback));
                let now = Instant::now();
                goal.result_due = match event {
                    EventKind::Delta { .. } => {
                        (goal.result_due.max(now) + DELTA_HEAD_START).min(now + TOOL_STEP_HEAD_START)
                    }
                    _ => now + TOOL_STEP_HEAD_START,
                };
            }
            let Some(result) = AskResult::of(&event) else { continue };
            goal.status = match event {
                EventKind::Answer(_) => status::SUCCEEDED,
                EventKind::Error(error) if error.code == ErrorCode::Cancelled && goal.status == status::CANCELING => {
                    status::CANCELED
                }
                _ => status::ABORTED,
            };
            // Nav2 waits only 20 ms for the result of a goal that it has halted, and wants no more feedback.
            if goal.status == status::CANCELED {
                goal.result_due = Instant::now();
            }
            goal.result = Some((result, Instant::now() + RESULT_LIFETIME));
            self.is_status_outdated = true;
        }
        if let Some((result, expiry)) = &mut goal.result
            && goal.result_due <= Instant::now()
        {
            for request in goal.waiting.drain(..) {
                self.get_result.respond(request, cdr::encode(&(goal.status, &result)));
                *expiry = Instant::now() + FETCHED_RESULT_LIFETIME;
            }
        }
    }

    /// Drops the goals whose results have expired. If more than [`MAX_RESULTS`] remain, it also evicts those that would
    /// expire first.
    fn evict_old_results(&mut self) {
        let mut expiries: Vec<_> = self.goals.iter().filter_map(|goal| Some(goal.result.as_ref()?.1)).collect();
        expiries.sort_unstable_by(|a, b| b.cmp(a));
        let cutoff = expiries.get(MAX_RESULTS).map_or(Instant::now(), |&last| last.max(Instant::now()));
        let count = self.goals.len();
        self.goals.retain(|goal| goal.result.as_ref().is_none_or(|(_, expiry)| *expiry > cutoff));
        self.is_status_outdated |= self.goals.len() != count;
    }
}

/// Starts a goal, and returns whether it was accepted. Only a duplicate id is rejected. An invalid goal is
/// accepted and then aborted, because a rejection cannot tell the client why.
fn accept(goals: &mut Vec<ActiveGoal>, engine: &Engine, info: GoalInfo, goal: Goal) -> bool {
    if goals.iter().any(|known| known.info.id == info.id) {
        return false;
    }
    let query = match goal.into_request(uuid::Uuid::from_bytes(info.id).simple().to_string()) {
        Ok(request) => engine.ask(request),
        Err(refusal) => engine.refuse(refusal),
    };
    goals.push(ActiveGoal {
        info,
        status: status::EXECUTING,
        query,
        result: None,
        waiting: Vec::new(),
        result_due: Instant::now(),
    });
    true
}

/// Serves a `CancelGoal` request, and returns its code and the goals being cancelled. An id selects that goal, and a
/// time selects every goal accepted up to then. A request with neither selects all goals.
fn cancel(goals: &mut [ActiveGoal], wanted: GoalInfo) -> (i8, Vec<GoalInfo>) {
    let has_id = wanted.id != GoalId::default();
    let has_time = wanted.accepted != TimeMsg::default();
    let is_chosen = |goal: &ActiveGoal| {
        let is_earlier = has_time && goal.info.accepted.as_nanos() <= wanted.accepted.as_nanos();
        goal.info.id == wanted.id || is_earlier || (!has_id && !has_time)
    };
    let mut cancelling = Vec::new();
    for goal in goals.iter_mut().filter(|goal| goal.result.is_none() && is_chosen(goal)) {
        goal.status = status::CANCELING;
        goal.query.cancel();
        cancelling.push(goal.info);
    }
    // As in rcl_action, a request for several goals succeeds even if there is none.
    let code = if !cancelling.is_empty() || has_time || !has_id {
        cancel_code::ACCEPTED
    } else if goals.iter().any(|goal| goal.info.id == wanted.id) {
        cancel_code::GOAL_ENDED
    } else {
        cancel_code::UNKNOWN_GOAL
    };
    (code, cancelling)
}
