//! Puts one request to the model. A call that hangs, loops or is broken off costs little, and is still counted.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::form::Form;
use crate::agent::Settings;
use crate::events::{Report, Reporter};
use crate::llm::{Fault, ModelError, ModelOptions, Request, Usage};
use crate::message::Content;
use crate::watch::Dependencies;
use crate::watch::monitor::WatchCall;

/// A call that takes three times as long as usual may be lost. But this much is never taken for that.
const LEAST_SLOW: Duration = Duration::from_secs(5);
/// A call is given up after six times the usual, but no sooner than this.
const LEAST_TIMEOUT: Duration = Duration::from_secs(30);
/// What is taken for usual before the first call has been timed.
const ASSUMED_TIME: Duration = Duration::from_secs(4);
/// The cap on a reply's tokens, unless `llm.max_tokens` is set. It grows only for a model that thinks for longer.
const FIRST_TOKEN_CAP: u32 = 1024;
const LAST_TOKEN_CAP: u32 = 16_384;
/// The cap is this much higher for each answer that is asked for.
const TOKENS_PER_ANSWER: u32 = 16;

/// What came of a request.
pub struct Heard {
    /// The reply, or as much of it as came before the error.
    pub text: String,
    pub error: Option<ModelError>,
    pub took: Duration,
    /// Whether the model spent all its tokens on thinking. The next request allows it more.
    pub needs_more_tokens: bool,
}

pub struct Asker {
    token_cap: AtomicU32,
}

impl Default for Asker {
    fn default() -> Self {
        Self { token_cap: FIRST_TOKEN_CAP.into() }
    }
}

impl Asker {
    /// If the reply is slow to come and `pay_for_copy` agrees, the request is sent again, and the first reply counts.
    pub async fn ask(
        &self,
        with: &Dependencies,
        settings: &Settings,
        (call, form, system): (&WatchCall, &Form, Content),
        pay_for_copy: impl Fn() -> bool,
    ) -> Heard {
        let cap = self.token_cap.load(Ordering::Relaxed);
        let answers = (form.pictures.len() * form.conditions.len()) as u32;
        let stated = &settings.watch.model;
        let options = ModelOptions {
            max_tokens: stated.max_tokens.or(Some(cap + answers * TOKENS_PER_ANSWER)),
            // A temperature of zero keeps a small model's one word steady, but can send a long reply into a loop.
            is_steady: form.is_plain,
            ..stated.clone()
        };
        let messages = form.messages(system);
        let timeout =
            call.usual_time.map_or(Duration::MAX, |usual| LEAST_TIMEOUT.max(usual * 6)).min(settings.model_timeout);
        let send = || send(with, &call.watch, Request::new(&options, &messages), timeout);
        let copy = async {
            sleep(LEAST_SLOW.max(call.usual_time.unwrap_or(ASSUMED_TIME) * 3)).await;
            if pay_for_copy() { Some(send().await) } else { None }
        };
        let heard = tokio::select! {
            biased;
            heard = send() => heard,
            Some(heard @ Heard { error: None, .. }) = copy => heard,
        };

        let has_only_thought =
            heard.text.is_empty() && heard.error.as_ref().is_some_and(|error| error.fault == Fault::TokenLimit);
        if has_only_thought && stated.max_tokens.is_none() && cap < LAST_TOKEN_CAP {
            self.token_cap.store(cap * 4, Ordering::Relaxed);
            return Heard { needs_more_tokens: true, ..heard };
        }
        heard
    }
}

async fn send(with: &Dependencies, watch: &str, request: Request<'_>, timeout: Duration) -> Heard {
    let started = Instant::now();
    let mut bill = Bill { reporter: &with.reporter, watch, reply: String::new(), usage: Some(Usage::of_call(0, 0)) };
    let outcome = with.model.call(request, timeout, &mut |text| bill.reply.push_str(text)).await;
    match &outcome {
        Ok(reply) => (bill.reply, bill.usage) = (reply.turn.content.text.clone(), Some(reply.usage)),
        Err(error) => {
            let has_run =
                matches!(error.fault, Fault::Timeout | Fault::TokenLimit | Fault::Empty | Fault::Filtered | Fault::Cut);
            bill.usage.take_if(|_| !has_run && bill.reply.is_empty());
        }
    }
    Heard { text: bill.reply.clone(), error: outcome.err(), took: started.elapsed(), needs_more_tokens: false }
}

/// Records a call however it ends, as one that is dropped midway is paid for too. Its tokens are then unknown.
struct Bill<'a> {
    reporter: &'a Reporter,
    watch: &'a str,
    reply: String,
    /// `None` if the server refused the call.
    usage: Option<Usage>,
}

impl Drop for Bill<'_> {
    fn drop(&mut self) {
        if let Some(usage) = self.usage {
            self.reporter.report(&Report::Checked {
                watch: self.watch.to_owned(),
                reply: std::mem::take(&mut self.reply),
                usage,
            });
        }
    }
}
