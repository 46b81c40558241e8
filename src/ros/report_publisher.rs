//! Publishes the engine's reports on `~/response`, `~/events`, `~/alerts`, `~/results`, `~/evidence` and `~/markers`.
//!
//! The node owns the publishers, in [`ReportTopics`]. The engine gets a [`ReportPublisher`], which refers to them
//! weakly.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;

use bytes::Bytes;
use lookout_cdr::{HeaderMsg, TimeMsg};
use serde::Serialize;
use serde_json::json;

use super::checks::ResultTopics;
use super::markers::Markers;
use super::rcl::{GenericPublisher, Node};
use super::{COMPRESSED_IMAGE, DEEP_QOS, EVIDENCE_QOS, STRING, publish, publish_text, without_nul};
use crate::events::{Listener, Report};

const MAX_WAITING_PICTURES: usize = 256;

/// The publishers. The spin thread owns them, so that they are destroyed when it ends.
pub struct ReportTopics {
    response: GenericPublisher,
    events: GenericPublisher,
    alerts: GenericPublisher,
    evidence: EvidencePublisher,
    markers: Option<Markers>,
    pub results: ResultTopics,
}

/// A [`Listener`] that publishes from any thread. It does nothing once the [`ReportTopics`] have been dropped.
pub struct ReportPublisher {
    topics: Weak<ReportTopics>,
}

/// Publishes pictures on a thread of its own, so that copying them does not delay the query. Both fields are `Some`
/// until this is dropped.
struct EvidencePublisher {
    pictures: Option<SyncSender<CompressedImage>>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Serialize)]
struct CompressedImage {
    header: HeaderMsg,
    format: String,
    data: Bytes,
}

impl ReportTopics {
    /// Creates the publishers, and starts the thread for `~/evidence`.
    pub fn new(node: &Arc<Node>) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            evidence: EvidencePublisher::start(node)?,
            markers: Markers::new(node).inspect_err(|error| tracing::info!("~/markers is off: {error}")).ok(),
            results: ResultTopics::new(node)?,
            response: GenericPublisher::new(node, "~/response", STRING, DEEP_QOS)?,
            events: GenericPublisher::new(node, "~/events", STRING, DEEP_QOS)?,
            alerts: GenericPublisher::new(node, "~/alerts", STRING, DEEP_QOS)?,
        }))
    }
}

impl EvidencePublisher {
    fn start(node: &Arc<Node>) -> anyhow::Result<Self> {
        let publisher = GenericPublisher::new(node, "~/evidence", COMPRESSED_IMAGE, EVIDENCE_QOS)?;
        let (sender, pictures) = sync_channel::<CompressedImage>(MAX_WAITING_PICTURES);
        let thread = std::thread::Builder::new().name("evidence".into()).spawn(move || {
            for picture in pictures {
                if publisher.has_subscribers() {
                    publish(&publisher, &picture);
                }
            }
        })?;
        Ok(Self { pictures: Some(sender), thread: Some(thread) })
    }

    /// Queues a picture. Returns false, and drops the picture, if the queue is full.
    fn try_publish(&self, picture: CompressedImage) -> bool {
        self.pictures.as_ref().is_some_and(|pictures| pictures.try_send(picture).is_ok())
    }
}

/// Joins the thread, because the process crashes if it exits while a thread is still inside the middleware.
impl Drop for EvidencePublisher {
    fn drop(&mut self) {
        self.pictures = None;
        if let Some(thread) = self.thread.take() {
            // If the thread panicked, the panic has been printed already.
            let _ = thread.join();
        }
    }
}

impl ReportPublisher {
    /// Creates a listener that does not keep `topics` alive.
    pub fn new(topics: &Arc<ReportTopics>) -> Self {
        Self { topics: Arc::downgrade(topics) }
    }
}

impl Listener for ReportPublisher {
    fn on_report(&self, report: &Report) {
        let Some(topics) = self.topics.upgrade() else { return };
        match report {
            Report::Event(event) => {
                publish_text(&topics.events, &json!(event).to_string());
                if let Some(response) = event.kind.response() {
                    publish_text(&topics.response, &response);
                }
            }
            Report::Alert(alert, _) => publish_text(&topics.alerts, &json!(alert).to_string()),
            Report::Picture { evidence, image, .. } | Report::WatchPicture { evidence, image, .. } => {
                if let Some(markers) = &topics.markers {
                    markers.add(evidence);
                }
                let header = HeaderMsg {
                    stamp: TimeMsg::from_nanos(evidence.stamp_ns),
                    frame_id: without_nul(&evidence.frame_id),
                };
                let picture = CompressedImage { header, format: evidence.format.clone(), data: image.data().clone() };
                if !topics.evidence.try_publish(picture) {
                    tracing::warn!(
                        "{} was not published on ~/evidence, as too many pictures are waiting to be sent",
                        evidence.id
                    );
                }
            }
            Report::CheckResult(result, _) => topics.results.publish(result),
            Report::Forgotten(forgetting) => topics.markers.iter().for_each(|markers| markers.forget(forgetting)),
            Report::Round(..)
            | Report::Asked { .. }
            | Report::Recording { .. }
            | Report::Reply { .. }
            | Report::Repeated { .. }
            | Report::Checked { .. } => {}
        }
    }
}
