//! Posts alerts to a URL, in order, and keeps retrying through an outage.
//!
//! The [`Webhook`] listens for alerts and puts them in an [`Outbox`]. A background [`Poster`] sends them one by one.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use reqwest::StatusCode;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::events::{Alert, KeptImage, Listener, Report};
use crate::llm::client_for;
use crate::message::Image;
use crate::sensors::{PictureBudget, PictureShelf};

/// Past this many waiting alerts, the oldest are dropped.
const MAX_ALERTS: usize = 1000;
const POST_TIMEOUT: Duration = Duration::from_secs(30);
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_max_delay(Duration::from_secs(30)).without_max_times();
/// How long the last alerts may hold up a shutdown.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// A [`Listener`] that queues each alert for posting. Dropping it stops the posting.
#[derive(Clone)]
pub struct WebhookConfig {
    /// A secret, as anyone who has it can post.
    pub url: Url,
    /// The node's full name, which tells one robot's alerts from another's.
    pub node: String,
}

impl fmt::Debug for WebhookConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebhookConfig").field("node", &self.node).finish_non_exhaustive()
    }
}

pub struct Webhook {
    outbox: watch::Sender<Outbox>,
    fault: Arc<Mutex<Option<String>>>,
    _task: AbortOnDropHandle<()>,
}

struct Outbox {
    /// Oldest first. An alert stays here while it is being posted.
    waiting: VecDeque<(u64, Alert)>,
    /// The pictures of the waiting alerts, by the alerts' numbers. In a long outage, the oldest alerts lose theirs.
    pictures: PictureShelf<u64, KeptImage>,
    last_number: u64,
    /// How many alerts were evicted or refused since the last successful post.
    dropped: usize,
}

enum PostError {
    /// Another try may succeed.
    Transient(String),
    /// The server rejected the request, and would reject it again.
    Refused(StatusCode),
}

/// The background task that empties the outbox.
struct Poster {
    config: WebhookConfig,
    http: reqwest::Client,
    outbox: watch::Sender<Outbox>,
    fault: Arc<Mutex<Option<String>>>,
}

impl Webhook {
    /// Starts the background task. The pictures of waiting alerts count against `budget`.
    pub fn start(config: WebhookConfig, budget: &PictureBudget) -> reqwest::Result<Arc<Self>> {
        let outbox = watch::Sender::new(Outbox {
            waiting: VecDeque::new(),
            pictures: budget.shelf(),
            last_number: 0,
            dropped: 0,
        });
        let fault = Arc::<Mutex<_>>::default();
        let poster = Poster { http: client_for(&config.url)?, config, outbox: outbox.clone(), fault: fault.clone() };
        Ok(Arc::new(Self { outbox, fault, _task: AbortOnDropHandle::new(tokio::spawn(poster.run())) }))
    }

    /// Why the last post failed, if it did.
    pub fn fault(&self) -> Option<String> {
        let waiting = self.outbox.borrow().waiting.len();
        self.fault.lock().as_ref().map(|fault| format!("{fault}; {waiting} alerts are waiting"))
    }

    /// Gives the alerts that are waiting a moment to go out.
    pub async fn close(&self) {
        let mut outbox = self.outbox.subscribe();
        let is_sent =
            tokio::time::timeout(SHUTDOWN_TIMEOUT, outbox.wait_for(|outbox| outbox.waiting.is_empty())).await.is_ok();
        if !is_sent {
            tracing::warn!("{} alerts were not posted to the webhook", self.outbox.borrow().waiting.len());
        }
    }
}

impl Listener for Webhook {
    fn on_report(&self, report: &Report) {
        if let Report::Alert(alert, image) = report {
            self.outbox.send_modify(|outbox| outbox.push(alert.clone(), image.clone()));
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

    /// The alert to post next. There must be one.
    fn first(&self) -> (Alert, Option<Image>) {
        let (number, alert) = &self.waiting[0];
        (alert.clone(), self.pictures.get(number).map(|KeptImage(image)| image.clone()))
    }
}

impl Poster {
    async fn run(self) {
        let mut outbox = self.outbox.subscribe();
        let mut backoff = BACKOFF.build();
        loop {
            let next = outbox.wait_for(|outbox| !outbox.waiting.is_empty()).await;
            let Ok(((alert, image), dropped)) = next.map(|outbox| (outbox.first(), outbox.dropped)) else { return };
            let mut outcome = self.post(&alert, image.as_ref(), dropped).await;
            // Chat services limit the size of a body, and the words matter more than the picture.
            if image.is_some() && matches!(outcome, Err(PostError::Refused(_))) {
                outcome = self.post(&alert, None, dropped).await;
            }
            match outcome {
                Ok(()) => {
                    *self.fault.lock() = None;
                    self.pop(|count| count - dropped);
                    backoff = BACKOFF.build();
                }
                Err(PostError::Refused(status)) => {
                    self.set_fault(format!("the webhook refused an alert with HTTP {status}"));
                    self.pop(|count| count + 1);
                }
                Err(PostError::Transient(cause)) => {
                    self.set_fault(format!("cannot post to the webhook: {cause}"));
                    tokio::time::sleep(backoff.next().unwrap_or_default()).await;
                }
            }
        }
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

    async fn post(&self, alert: &Alert, image: Option<&Image>, dropped: usize) -> Result<(), PostError> {
        let request = self.http.post(self.config.url.clone()).json(&body(&self.config.node, alert, image, dropped));
        // reqwest's error messages can contain the URL, which is a secret, so they are not passed on.
        let status = match request.timeout(POST_TIMEOUT).send().await {
            Ok(response) => response.status(),
            Err(error) if error.is_timeout() => return Err(PostError::Transient("it does not answer".into())),
            Err(_) => return Err(PostError::Transient("it cannot be reached".into())),
        };
        match status {
            _ if status.is_success() => Ok(()),
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => {
                Err(PostError::Transient(format!("HTTP {status}")))
            }
            _ if status.is_server_error() => Err(PostError::Transient(format!("HTTP {status}"))),
            _ => Err(PostError::Refused(status)),
        }
    }

    fn set_fault(&self, fault: String) {
        let earlier = self.fault.lock().replace(fault.clone());
        if earlier.as_ref() != Some(&fault) {
            tracing::warn!("{fault}");
        }
    }
}

/// The JSON to post. Slack and similar services show `text`, and ignore the other fields.
fn body(node: &str, alert: &Alert, image: Option<&Image>, dropped: usize) -> Value {
    let camera = alert.camera.as_ref().map(|camera| format!(" on {camera}")).unwrap_or_default();
    let time = alert.frame_time.unwrap_or(alert.time).strftime("%F %T UTC");
    let mut text =
        format!("{node}: \"{}\" is {}{camera} at {time}: {}", alert.condition, alert.kind.name(), alert.text);
    for remark in [alert.describe_place(), alert.describe_other_watches()].into_iter().flatten() {
        text += &format!(" ({remark})");
    }
    if dropped > 0 {
        text += &format!(" ({dropped} other alerts could not be posted)");
    }
    // Without escaping, the model's words could form a link or notify a whole channel.
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('@', "@\u{200b}");
    let image =
        image.map(|image| format!("data:{};base64,{}", image.kind().mime(), crate::llm::to_base64(image.data())));
    json!({"text": text, "mrkdwn": false, "node": node, "alert": alert, "image": image, "dropped": dropped})
}
