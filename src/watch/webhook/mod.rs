//! Posts alerts to a URL, in order, and keeps retrying through an outage.
//!
//! The [`Webhook`] listens for alerts and puts them in an [`Outbox`]. A background [`Poster`] sends them one by one.
//!
//! - `format`: what is posted to each kind of service.
//! - `lasting`: holds back a blindness that may soon be over.

mod format;
mod lasting;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use reqwest::StatusCode;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::blocking::off_thread;
use crate::events::{Alert, AlertKind, Forgetting, KeptImage, Listener, Report};
use crate::llm::http::{client_for, retry_after};
use crate::message::Image;
use crate::sensors::{PictureBudget, PictureShelf};
use format::Notice;
pub use format::WebhookFormat;
use lasting::LastingBlindness;

/// Past this many waiting alerts, the oldest are dropped.
const MAX_ALERTS: usize = 1000;
const POST_TIMEOUT: Duration = Duration::from_secs(30);
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_max_delay(Duration::from_secs(30)).without_max_times();
/// A server that asks for a longer pause is tried again after this long.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);
/// How long the last alerts may hold up a shutdown.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// Where alerts are posted, and which.
#[derive(Clone)]
pub struct WebhookConfig {
    /// A secret, as anyone who has it can post.
    pub url: Url,
    /// The node's full name, which tells one robot's alerts from another's.
    pub node: String,
    pub format: WebhookFormat,
    /// The kinds of alert to post.
    pub alerts: Vec<AlertKind>,
}

impl fmt::Debug for WebhookConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebhookConfig").field("node", &self.node).finish_non_exhaustive()
    }
}

/// A [`Listener`] that queues each alert for posting. Dropping it stops the posting.
pub struct Webhook {
    poster: Arc<Poster>,
    _task: AbortOnDropHandle<()>,
}

struct Outbox {
    /// Oldest first. An alert stays here while it is being posted.
    waiting: VecDeque<(u64, Alert)>,
    /// The pictures of the waiting alerts, by the alerts' numbers. In a long outage, the oldest alerts lose theirs.
    pictures: PictureShelf<u64, KeptImage>,
    last_number: u64,
    blindness: LastingBlindness,
    /// How many alerts were evicted or refused since the last successful post.
    dropped: usize,
}

enum PostError {
    /// The server cannot be reached or asks us to wait, whatever is posted. It may have said for how long.
    Unavailable(String, Option<Duration>),
    /// The post timed out or the server failed on it. Another try may succeed, or a smaller post.
    Failed(String),
    /// The server rejected the request, and would reject it again.
    Refused(StatusCode),
}

/// The background task that empties the outbox.
struct Poster {
    config: WebhookConfig,
    http: reqwest::Client,
    outbox: watch::Sender<Outbox>,
    fault: Mutex<Option<String>>,
}

impl Webhook {
    /// Starts the background task. The pictures of waiting alerts count against `budget`.
    pub fn start(config: WebhookConfig, budget: &PictureBudget) -> reqwest::Result<Arc<Self>> {
        let outbox = watch::Sender::new(Outbox {
            waiting: VecDeque::new(),
            pictures: budget.shelf(),
            last_number: 0,
            blindness: LastingBlindness::new(Instant::now()),
            dropped: 0,
        });
        let poster = Arc::new(Poster { http: client_for(&config.url)?, config, outbox, fault: Mutex::default() });
        let for_task = poster.clone();
        let task = tokio::spawn(async move { _ = tokio::join!(for_task.run(), for_task.release_when_due()) });
        Ok(Arc::new(Self { poster, _task: AbortOnDropHandle::new(task) }))
    }

    /// Why the last post failed, if it did.
    pub fn fault(&self) -> Option<String> {
        let waiting = self.poster.outbox.borrow().waiting.len();
        self.poster.fault.lock().as_ref().map(|fault| format!("{fault}; {waiting} alerts are waiting"))
    }

    /// Posts a test at once, with a picture if the service can show one. Returns whether it had the picture.
    pub async fn test(&self, picture: Image) -> Result<bool, String> {
        self.poster.post(None, Some(picture), 0).await.map_err(|error| error.to_string())
    }

    /// Gives the alerts that are waiting a moment to go out. A blindness that is being held back goes too, as nothing
    /// could tell of it once the node has stopped.
    pub async fn close(&self) {
        while self.poster.release_blindness() {}
        let mut outbox = self.poster.outbox.subscribe();
        let is_sent =
            tokio::time::timeout(SHUTDOWN_TIMEOUT, outbox.wait_for(|outbox| outbox.waiting.is_empty())).await.is_ok();
        if !is_sent {
            tracing::warn!("{} alerts were not posted to the webhook", outbox.borrow().waiting.len());
        }
    }
}

impl Listener for Webhook {
    fn on_report(&self, report: &Report) {
        if let Report::Forgotten(forgetting) = report {
            self.poster.outbox.send_modify(|outbox| outbox.forget(forgetting));
        }
        let Report::Alert(alert, image) = report else { return };
        let config = &self.poster.config;
        self.poster.outbox.send_modify(|outbox| {
            let due = if config.format.is_chat() {
                outbox.blindness.pass(alert, Instant::now())
            } else {
                Some(alert.clone())
            };
            if let Some(alert) = due.filter(|alert| config.alerts.contains(&alert.kind)) {
                outbox.push(alert, image.clone());
            }
        });
    }
}

impl fmt::Display for PostError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unavailable(cause, _) | Self::Failed(cause) => write!(f, "cannot post to the webhook: {cause}"),
            Self::Refused(status) => write!(f, "the webhook refused an alert with HTTP {status}"),
        }
    }
}

impl Outbox {
    fn push(&mut self, alert: Alert, image: Option<Image>) {
        if self.waiting.len() >= MAX_ALERTS {
            // Evict the second oldest, as the oldest may be being posted right now.
            self.waiting.remove(1);
            self.dropped += 1;
        }
        self.last_number += 1;
        self.waiting.push_back((self.last_number, alert));
        self.pictures.put(image.map(|image| (self.last_number, KeptImage(image))), 1);
    }

    /// Drops the pictures and the model's words of the waiting alerts that are to be forgotten. People are still told
    /// that those were raised.
    fn forget(&mut self, forgetting: &Forgetting) {
        for (number, alert) in &mut self.waiting {
            if !alert.evidence.is_empty() && forgetting.covers_record(alert.time, &alert.evidence) {
                (alert.text, alert.evidence) = ("what was seen has since been forgotten".into(), Vec::new());
                self.pictures.retain(|other, _| other != number);
            }
        }
    }

    /// The alert to post next. There must be one.
    fn first(&self) -> (Alert, Option<Image>) {
        let (number, alert) = &self.waiting[0];
        (alert.clone(), self.pictures.get(number).map(|KeptImage(image)| image.clone()))
    }
}

impl Poster {
    async fn run(&self) {
        let mut outbox = self.outbox.subscribe();
        let mut backoff = BACKOFF.build();
        loop {
            let next = outbox.wait_for(|outbox| !outbox.waiting.is_empty()).await;
            let Ok(((alert, image), dropped)) = next.map(|outbox| (outbox.first(), outbox.dropped)) else { return };
            let outcome = self.post(Some(&alert), image, dropped).await;
            self.set_fault(outcome.as_ref().err().map(PostError::to_string));
            match outcome {
                Ok(_) => {
                    self.pop(|count| count - dropped);
                    backoff = BACKOFF.build();
                }
                Err(PostError::Refused(_)) => self.pop(|count| count + 1),
                Err(PostError::Unavailable(_, Some(pause))) => {
                    tokio::time::sleep(pause.clamp(Duration::from_secs(1), MAX_RETRY_AFTER)).await;
                }
                Err(_) => tokio::time::sleep(backoff.next().unwrap_or_default()).await,
            }
        }
    }

    /// Queues each blindness that has lasted.
    async fn release_when_due(&self) {
        let mut outbox = self.outbox.subscribe();
        loop {
            let due = outbox.borrow_and_update().blindness.next_due();
            tokio::select! {
                biased;
                _ = outbox.changed() => {}
                () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    self.release_blindness();
                }
            }
        }
    }

    /// Queues the oldest blindness that is being held back, and returns whether there was one.
    fn release_blindness(&self) -> bool {
        self.outbox.send_if_modified(|outbox| {
            let Some(blind) = outbox.blindness.release() else { return false };
            if self.config.alerts.contains(&AlertKind::Blind) {
                outbox.push(blind, None);
            }
            true
        })
    }

    /// Removes the oldest alert and its picture. `new_dropped` computes the new `dropped` count from the current one.
    fn pop(&self, new_dropped: impl FnOnce(usize) -> usize) {
        self.outbox.send_modify(|outbox| {
            if let Some((posted, _)) = outbox.waiting.pop_front() {
                outbox.pictures.retain(|number, _| *number > posted);
            }
            outbox.dropped = new_dropped(outbox.dropped);
        });
    }

    /// Posts an alert, or a test, and returns whether its picture went too. The words matter more than the picture, so
    /// if that may be the reason for a failure, they are sent alone at once.
    async fn post(&self, alert: Option<&Alert>, picture: Option<Image>, dropped: usize) -> Result<bool, PostError> {
        let notice = Notice { node: &self.config.node, alert, dropped };
        let format = self.config.format;
        if let Some(picture) = off_thread(move || format.prepare(picture?)).await {
            match self.send(&notice, Some(&picture)).await {
                Err(PostError::Failed(_) | PostError::Refused(_)) => {}
                outcome => return outcome.map(|()| true),
            }
        }
        self.send(&notice, None).await.map(|()| false)
    }

    async fn send(&self, notice: &Notice<'_>, picture: Option<&Image>) -> Result<(), PostError> {
        let request = self.config.format.request(&self.http, &self.config.url, notice, picture);
        // reqwest's error messages can contain the URL, which is a secret, so they are not passed on.
        let response = request.timeout(POST_TIMEOUT).send().await.map_err(|error| match error {
            _ if error.is_connect() => PostError::Unavailable("it cannot be reached".into(), None),
            _ if error.is_timeout() => PostError::Failed("it does not answer".into()),
            _ => PostError::Failed("the connection has broken".into()),
        })?;
        let (status, pause) = (response.status(), retry_after(response.headers()));
        match status {
            _ if status.is_success() => Ok(()),
            _ if status == StatusCode::TOO_MANY_REQUESTS || (status.is_server_error() && pause.is_some()) => {
                Err(PostError::Unavailable(format!("HTTP {status}"), pause))
            }
            _ if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => {
                Err(PostError::Failed(format!("HTTP {status}")))
            }
            _ => Err(PostError::Refused(status)),
        }
    }

    fn set_fault(&self, fault: Option<String>) {
        let earlier = std::mem::replace(&mut *self.fault.lock(), fault.clone());
        if let Some(fault) = fault.filter(|fault| earlier.as_ref() != Some(fault)) {
            tracing::warn!("{fault}");
        }
    }
}
