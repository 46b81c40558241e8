//! Publishes what the engine reports.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;

use bytes::Bytes;
use serde::Serialize;
use serde_json::json;

use super::markers::Markers;
use super::rcl::{GenericPublisher, Node};
use super::{COMPRESSED_IMAGE, DEEP, EVIDENCE, STRING, publish, publish_text, without_nul};
use crate::events::{Listener, Report};
use lookout_cdr::{HeaderMsg, TimeMsg};

const MAX_WAITING_PICTURES: usize = 256;

/// The publishers. The node's thread owns them, so that they end with it.
pub struct ReportTopics {
    response: GenericPublisher,
    events: GenericPublisher,
    alerts: GenericPublisher,
    evidence: EvidencePublisher,
    markers: Option<Markers>,
}

/// Publishes on the topics, from any thread, for as long as they exist.
pub struct ReportPublisher {
    topics: Weak<ReportTopics>,
}

/// Pictures go out on a thread of their own, so that copying them does not hold up the question.
/// Both fields are `Some` until it is dropped.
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
    pub fn new(node: &Arc<Node>) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            evidence: EvidencePublisher::start(node)?,
            markers: Markers::new(node).inspect_err(|error| tracing::info!("~/markers is off: {error}")).ok(),
            response: GenericPublisher::new(node, "~/response", STRING, DEEP)?,
            events: GenericPublisher::new(node, "~/events", STRING, DEEP)?,
            alerts: GenericPublisher::new(node, "~/alerts", STRING, DEEP)?,
        }))
    }
}

impl EvidencePublisher {
    fn start(node: &Arc<Node>) -> anyhow::Result<Self> {
        let publisher = GenericPublisher::new(node, "~/evidence", COMPRESSED_IMAGE, EVIDENCE)?;
        let (sender, pictures) = sync_channel::<CompressedImage>(MAX_WAITING_PICTURES);
        let thread = std::thread::Builder::new().name("evidence".into()).spawn(move || {
            for picture in pictures.iter().filter(|_| publisher.has_subscribers()) {
                publish(&publisher, &picture);
            }
        })?;
        Ok(Self { pictures: Some(sender), thread: Some(thread) })
    }

    /// False if too many pictures are waiting.
    fn try_publish(&self, picture: CompressedImage) -> bool {
        self.pictures.as_ref().is_some_and(|pictures| pictures.try_send(picture).is_ok())
    }
}

/// A thread that is still inside the middleware when the process exits crashes it.
impl Drop for EvidencePublisher {
    fn drop(&mut self) {
        self.pictures = None;
        if let Some(thread) = self.thread.take() {
            // A panic has been printed already.
            let _ = thread.join();
        }
    }
}

impl ReportPublisher {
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
            Report::Picture { evidence, image, .. } => {
                if let Some(markers) = &topics.markers {
                    markers.add(evidence);
                }
                let header = HeaderMsg {
                    stamp: TimeMsg::from_nanos(evidence.stamp_ns),
                    frame_id: without_nul(&evidence.frame_id),
                };
                let picture = CompressedImage { header, format: evidence.format.clone(), data: image.data().clone() };
                if !topics.evidence.try_publish(picture) {
                    tracing::warn!("{} was left off ~/evidence, which cannot keep up", evidence.id);
                }
            }
            Report::Asked { .. } | Report::Recording { .. } | Report::Reply { .. } | Report::Checked { .. } => {}
        }
    }
}
