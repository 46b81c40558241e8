//! Sends one request to the model.
//!
//! The [`ModelCaller`] limits what a bad call can cost: it resends a slow request, times out one that hangs, and caps
//! the tokens of a reply that loops. Usage is reported even for a call that is aborted.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::prompt::CheckPrompt;
use crate::agent::Settings;
use crate::events::{FrameOrigin, Report, Reporter};
use crate::llm::{Fault, ModelError, ModelOptions, Request, Usage};
use crate::message::Content;
use crate::watch::Dependencies;
use crate::watch::monitor::WatchCall;

/// A request is sent again after three times the usual latency, but no sooner than this.
const MIN_RESEND_DELAY: Duration = Duration::from_secs(5);
/// A call times out after six times the usual latency, but no sooner than this.
const MIN_TIMEOUT: Duration = Duration::from_secs(30);
/// Stands in for the usual latency when deciding on a resend, if no latency is known.
const ASSUMED_LATENCY: Duration = Duration::from_secs(4);
/// The cap on a reply's tokens, unless `llm.max_tokens` is set. Each time a model spends it all on thinking, the cap is
/// quadrupled, up to `MAX_TOKEN_CAP`.
const INITIAL_TOKEN_CAP: u32 = 1024;
const MAX_TOKEN_CAP: u32 = 16_384;
/// The cap is this much higher for each answer that is asked for.
const TOKENS_PER_ANSWER: u32 = 16;

/// The reply to one request, or its error.
pub struct CallResponse {
    /// The reply, or as much of it as came before the error.
    pub text: String,
    /// Why the call failed, if it did.
    pub error: Option<ModelError>,
    /// How long the request took.
    pub took: Duration,
    /// Whether the model spent all its tokens on thinking. The next request allows it more.
    pub needs_more_tokens: bool,
}

/// Sends the watches' requests, and remembers the token cap that the model has needed.
pub struct ModelCaller {
    token_cap: AtomicU32,
}

impl Default for ModelCaller {
    fn default() -> Self {
        Self { token_cap: INITIAL_TOKEN_CAP.into() }
    }
}

impl ModelCaller {
    /// Sends the prompt. If the reply is slow and `pay_for_resend` returns true, the request is sent a second time, and
    /// the first reply to arrive is used. An error from the second request is ignored.
    pub async fn ask(
        &self,
        deps: &Dependencies,
        settings: &Settings,
        call: &WatchCall,
        prompt: &CheckPrompt,
        system: Content,
        pay_for_resend: impl Fn() -> bool,
    ) -> CallResponse {
        let cap = self.token_cap.load(Ordering::Relaxed);
        let answers = (prompt.pictures.len() * prompt.conditions.len()) as u32;
        let configured = &settings.watch.model;
        let options = ModelOptions {
            max_tokens: configured.max_tokens.or(Some(cap + answers * TOKENS_PER_ANSWER)),
            // A temperature of zero keeps a small model's one word steady, but can send a long reply into a loop.
            is_steady: prompt.is_single_question,
            ..configured.clone()
        };
        let messages = prompt.messages(system);
        let timeout = match call.usual_time {
            Some(usual) => MIN_TIMEOUT.max(usual * 6).min(settings.model_timeout),
            None => settings.model_timeout,
        };
        let send = || send(deps, &call.watch_id, &prompt.origins, Request::new(&options, &messages), timeout);
        let resend = async {
            sleep(MIN_RESEND_DELAY.max(call.usual_time.unwrap_or(ASSUMED_LATENCY) * 3)).await;
            if pay_for_resend() { Some(send().await) } else { None }
        };
        let response = tokio::select! {
            biased;
            response = send() => response,
            Some(response @ CallResponse { error: None, .. }) = resend => response,
        };

        let has_only_thought =
            response.text.is_empty() && response.error.as_ref().is_some_and(|error| error.fault == Fault::TokenLimit);
        if has_only_thought && configured.max_tokens.is_none() && cap < MAX_TOKEN_CAP {
            self.token_cap.store(cap * 4, Ordering::Relaxed);
            return CallResponse { needs_more_tokens: true, ..response };
        }
        response
    }
}

async fn send(
    deps: &Dependencies,
    watch: &str,
    frames: &[FrameOrigin],
    request: Request<'_>,
    timeout: Duration,
) -> CallResponse {
    let started = Instant::now();
    let model = deps.model.name_of(&request.options.model);
    let mut guard = UsageGuard {
        reporter: &deps.reporter,
        watch,
        frames,
        model,
        reply: String::new(),
        usage: Some(Usage::of_call(0, 0)),
    };
    let outcome = deps.model.call(request, timeout, &mut |text| guard.reply.push_str(text)).await;
    match &outcome {
        Ok(reply) => (guard.reply, guard.usage) = (reply.turn.content.text.clone(), Some(reply.usage)),
        Err(error) => {
            let has_run =
                matches!(error.fault, Fault::Timeout | Fault::TokenLimit | Fault::Empty | Fault::Filtered | Fault::Cut);
            if !has_run && guard.reply.is_empty() {
                guard.usage = None;
            }
        }
    }
    CallResponse { text: guard.reply.clone(), error: outcome.err(), took: started.elapsed(), needs_more_tokens: false }
}

/// Reports a call's usage when dropped. A call that is aborted midway still costs money, so it is counted too, with
/// zero tokens as the real number is unknown.
struct UsageGuard<'a> {
    reporter: &'a Reporter,
    watch: &'a str,
    frames: &'a [FrameOrigin],
    model: String,
    reply: String,
    /// `None` if the server refused the call.
    usage: Option<Usage>,
}

impl Drop for UsageGuard<'_> {
    fn drop(&mut self) {
        if let Some(usage) = self.usage {
            self.reporter.report(&Report::Checked {
                watch: self.watch.to_owned(),
                model: std::mem::take(&mut self.model),
                reply: std::mem::take(&mut self.reply),
                usage,
                frames: self.frames.to_vec(),
            });
        }
    }
}
