//! The life of a request: admitted or refused, queued, run, and ended exactly once.
//!
//! [`admit`] returns the caller's [`QueryHandle`], and spawns [`run`]. That waits for the request's turn, calls
//! [`perform`] under the timeout and cancellation, and reports the outcome through [`end`].

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use serde_json::json;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::checks::CheckRun;
use super::{Diagnosis, EngineRequest, Inner, QueryHandle, Refusal, Task, doctor, privacy, rounds, tool_query};
use crate::agent::{AnswerBody, QueryScope, QueueTicket};
use crate::events::{Answer, ErrorCode, EventKind, Failure, QueryError, QueryReporter, Summary, new_id};
use crate::text::milliseconds;
use crate::tools::Context;

/// Queues a request. If it is invalid or cannot be queued, it ends at once with an error that says why.
pub(super) fn admit(engine: &Arc<Inner>, request: Result<EngineRequest, Refusal>) -> QueryHandle {
    let received = engine.tasks.now();
    let _one_at_a_time = engine.admission.lock();
    let (id, request) = with_unused_id(engine, request.and_then(validated));
    let (sender, receiver) = unbounded_channel();
    let pictures = Arc::default();
    let events = QueryReporter {
        id: id.clone(),
        reporter: engine.reporter.clone(),
        handle: sender,
        pictures: vec![Arc::downgrade(&pictures)],
    };

    let text = request.as_ref().map_or_else(|refusal| refusal.text.clone(), EngineRequest::describe);
    events.asked(&text, engine.clock.timestamp(engine.clock.now()));
    let queued = request.map_err(|refusal| refusal.failure).and_then(|request| {
        let ticket = engine.queue.join(&id, &request)?;
        Ok((request, ticket))
    });
    let cancellation = match queued {
        Ok((request, ticket)) => {
            // A request outside any conversation is shown as one of its own.
            let conversation = request.conversation().unwrap_or(&id).to_owned();
            events.event(EventKind::Accepted { text, conversation });
            let cancellation = ticket.cancellation().clone();
            engine.tasks.spawn(run(engine.clone(), request, events, ticket, received));
            cancellation
        }
        Err(failure) => {
            end(&events, Err(failure), Summary::default());
            CancellationToken::new()
        }
    };
    QueryHandle { id, events: receiver, cancellation, pictures }
}

/// Refuses a request that not just anyone may make.
pub(super) fn unprivileged(request: EngineRequest) -> Result<EngineRequest, Refusal> {
    if !request.task.is_privileged() {
        return Ok(request);
    }
    let cause = "pause, resume and forget are not taken over ROS; run the command on the robot as the node's user, or \
                 give the link to the page as --node";
    Err(Refusal { text: request.describe(), id: request.id, failure: Failure::new(ErrorCode::BadQuery, cause) })
}

fn validated(mut request: EngineRequest) -> Result<EngineRequest, Refusal> {
    match request.validate() {
        Ok(()) => Ok(request),
        Err(failure) => Err(Refusal { text: Refusal::excerpt(&request.describe()), id: request.id, failure }),
    }
}

/// Chooses the query's id. A request whose id is already in use is refused under a fresh id, because clients would
/// otherwise mistake its error for the end of the other query.
fn with_unused_id(engine: &Inner, request: Result<EngineRequest, Refusal>) -> (String, Result<EngineRequest, Refusal>) {
    let (wanted, text) = match &request {
        Ok(request) => (request.id.clone(), request.describe()),
        Err(refusal) => (refusal.id.clone(), refusal.text.clone()),
    };
    match wanted {
        Some(id) if engine.queue.contains(&id) || engine.watches.contains(&id) => {
            let failure = Failure::new(ErrorCode::BadQuery, format!("the id {id:?} is already in use"));
            (new_id(), Err(Refusal { id: None, text, failure }))
        }
        wanted => (wanted.unwrap_or_else(new_id), request),
    }
}

async fn run(
    engine: Arc<Inner>,
    request: EngineRequest,
    events: QueryReporter,
    ticket: QueueTicket,
    received: Instant,
) {
    let mut summary = Summary::default();
    let EngineRequest { task, timeout, .. } = request;
    let outcome = if let Task::Check(name) = &task {
        run_check(&engine, name, &ticket, &events, &mut summary, timeout.map(|timeout| (received, timeout))).await
    } else {
        let work = async {
            if task.waits_for_turn() {
                ticket.wait_for_turn().await?;
            }
            summary.timings.queue_ms = milliseconds(received.elapsed());
            perform(&engine, task, timeout, &events, &mut summary).await
        };
        until_interrupted(&engine, &ticket, timeout.map(|timeout| (received, timeout)), work).await
    };
    summary.timings.total_ms = milliseconds(received.elapsed());
    for warning in engine.past.warnings() {
        summary.warn(&warning);
    }
    // Free the id before the final event, so that a client can reuse it as soon as it receives that event. Keep the
    // ticket until afterwards, so that the conversation's next query cannot end before this one.
    ticket.release_id();
    end(&events, outcome, summary);
}

/// Runs a query's work, unless the node stops, the query is cancelled or its timeout passes first.
async fn until_interrupted<T>(
    engine: &Inner,
    ticket: &QueueTicket,
    timeout: Option<(Instant, Duration)>,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let deadline = async {
        let Some((received, timeout)) = timeout else { return std::future::pending().await };
        tokio::time::sleep_until(received + timeout).await;
        format!("the query had no answer within its timeout_s of {timeout:?}")
    };
    tokio::select! {
        biased;
        () = engine.tasks.stopping() => Err(Failure::new(ErrorCode::ShuttingDown, "the node is shutting down")),
        () = ticket.cancellation().cancelled() => Err(Failure::new(ErrorCode::Cancelled, "the query was cancelled")),
        cause = deadline => Err(Failure::new(ErrorCode::Timeout, cause)),
        outcome = AssertUnwindSafe(work).catch_unwind() => outcome.unwrap_or_else(|_| {
            Err(Failure::new(ErrorCode::Internal, "lookout hit a bug; the node's console says where"))
        }),
    }
}

/// Runs work that must not stop halfway, in a task of its own. It goes on if its query is cancelled or times out.
pub(super) async fn despite_cancelling<T: Send + 'static>(
    engine: &Inner,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, Failure> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    engine.tasks.spawn(async move { drop(sender.send(work.await)) });
    receiver.await.map_err(|error| Failure::new(ErrorCode::Internal, error))
}

/// A check has a result however its work ends, so that a round shows why it has no value.
async fn run_check(
    engine: &Inner,
    name: &str,
    ticket: &QueueTicket,
    events: &QueryReporter,
    summary: &mut Summary,
    timeout: Option<(Instant, Duration)>,
) -> Result<AnswerBody, Failure> {
    let check = engine.site.check(name).map_err(|cause| Failure::new(ErrorCode::BadQuery, cause))?;
    let run = CheckRun::begin(engine, check);
    let finding = until_interrupted(engine, ticket, timeout, run.ask(ticket, events, summary)).await;
    run.finish(finding, &events.id, summary).await
}

async fn perform(
    engine: &Arc<Inner>,
    task: Task,
    timeout: Option<Duration>,
    events: &QueryReporter,
    summary: &mut Summary,
) -> Result<AnswerBody, Failure> {
    let settings = engine.settings();
    match task {
        Task::Question(question) => {
            let asked_at = engine.clock.now() - Duration::from_secs_f64(summary.timings.queue_ms / 1000.0);
            engine.refuse_if_private().await?;
            let coordinates = engine.coordinates_of_model(&settings).await;
            let context = Context { coordinates, asked_at, ..engine.context(&settings, question.conversation.clone()) };
            let scope = QueryScope { settings: &settings, context: &context, events, tools: &engine.agent.tools };
            engine.agent.begin(question, scope, summary).await?.run().await
        }
        Task::Tool(call) => tool_query::perform(engine, call, events, summary).await,
        Task::ListTools => {
            engine.agent.sensors.cameras.settle(None).await;
            let tools = engine.describe_tools();
            let names: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
            Ok(AnswerBody { text: names.join(", "), json: Some(json!(tools)) })
        }
        Task::Watch(_) if engine.past.recording().is_some() => Err(Failure::new(
            ErrorCode::BadQuery,
            "a live watch cannot run on a bag; use `lookout watch --bag` to look through the recording",
        )),
        Task::Watch(watch) => {
            let started = engine.watches.add(&events.id, watch, timeout).await?;
            Ok(AnswerBody {
                text: started.acknowledgement,
                json: Some(json!({"watch": events.id, "notes": started.notes})),
            })
        }
        Task::Doctor => {
            let findings =
                doctor::examine(&engine.agent, &settings, engine.coordinates_of_model(&settings).await).await;
            Ok(answer_with(&findings))
        }
        Task::Check(_) => unreachable!("`run` hands a check to `run_check`"),
        Task::StartRound => rounds::start(engine).await,
        Task::EndRound => Ok(rounds::sum_up(&rounds::end(engine).await?, events)),
        Task::Pause(is_paused) => privacy::set_paused(engine, is_paused).await,
        Task::Forget(request) => {
            let (for_task, id) = (engine.clone(), events.id.clone());
            despite_cancelling(engine, async move { privacy::forget(&for_task, request, &id).await }).await?
        }
        Task::TestAlert => Ok(answer_with(&[doctor::test_webhook(engine.webhook.as_deref()).await])),
    }
}

fn answer_with(findings: &[Diagnosis]) -> AnswerBody {
    let lines: Vec<_> = findings.iter().map(Diagnosis::to_string).collect();
    AnswerBody { text: lines.join("\n"), json: Some(json!(findings)) }
}

/// Logs the outcome, and reports it as the query's final event.
fn end(events: &QueryReporter, outcome: Result<AnswerBody, Failure>, summary: Summary) {
    let id = &events.id;
    events.event(match outcome {
        Ok(AnswerBody { text, json }) => {
            tracing::info!("query {id:?} answered in {:.0} ms", summary.timings.total_ms);
            EventKind::Answer(Answer { text, json, summary })
        }
        Err(Failure { code, message }) => {
            let cause = if code.may_quote_model() { &code.to_string() } else { &message };
            tracing::warn!("query {id:?} failed: {cause}");
            EventKind::Error(QueryError { code, message, summary })
        }
    });
}
