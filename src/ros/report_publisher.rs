//! Publishes what the agent reports.

use std::sync::mpsc::{SyncSender, sync_channel};

use parking_lot::Mutex;
use r2r::sensor_msgs::msg::CompressedImage;
use r2r::std_msgs::msg::{Header, String as Text};
use r2r::{Publisher, WrappedTypesupport};
use serde_json::json;

use super::{DEEP, EVIDENCE, convert, string_message, text};
use crate::agent::{Listener, Report};
use crate::message::Image;
use crate::tools::Evidence;

const MAX_WAITING_PICTURES: usize = 256;

pub struct ReportPublisher {
    response: Mutex<Publisher<Text>>,
    events: Mutex<Publisher<Text>>,
    alerts: Mutex<Publisher<Text>>,
    evidence: SyncSender<(Evidence, Image)>,
}

impl ReportPublisher {
    /// Pictures go out on a thread of their own, so that copying them does not hold up the question.
    /// It ends with the outbox.
    pub fn new(node: &mut r2r::Node) -> anyhow::Result<Self> {
        let publisher = node.create_publisher::<CompressedImage>("~/evidence", EVIDENCE)?;
        let (evidence, pictures) = sync_channel::<(Evidence, Image)>(MAX_WAITING_PICTURES);
        std::thread::Builder::new().name("evidence".into()).spawn(move || {
            let is_wanted = |_: &_| publisher.get_inter_process_subscription_count().is_ok_and(|count| count > 0);
            for (evidence, image) in pictures.iter().filter(is_wanted) {
                let header = Header { stamp: convert::time(evidence.stamp_ns), frame_id: text(&evidence.frame_id) };
                publish(&publisher, &CompressedImage { header, format: evidence.format, data: image.data().to_vec() });
            }
        })?;
        let mut publisher = |topic| node.create_publisher(topic, DEEP).map(Mutex::new);
        Ok(Self {
            response: publisher("~/response")?,
            events: publisher("~/events")?,
            alerts: publisher("~/alerts")?,
            evidence,
        })
    }
}

impl Listener for ReportPublisher {
    fn on_report(&self, report: &Report) {
        match report {
            Report::Event(event) => {
                publish(&self.events.lock(), &string_message(&json!(event).to_string()));
                if let Some(response) = event.kind.response() {
                    publish(&self.response.lock(), &string_message(&response));
                }
            }
            Report::Alert(alert, _) => publish(&self.alerts.lock(), &string_message(&json!(alert).to_string())),
            Report::Picture { evidence, image, .. } => {
                if self.evidence.try_send((evidence.clone(), image.clone())).is_err() {
                    tracing::warn!("{} was left off ~/evidence, which cannot keep up", evidence.id);
                }
            }
            Report::Asked { .. } | Report::Recording { .. } | Report::Checked { .. } => {}
        }
    }
}

pub fn publish<T: WrappedTypesupport + 'static>(publisher: &Publisher<T>, message: &T) {
    if let Err(error) = publisher.publish(message) {
        tracing::warn!("cannot publish a {}: {error}", std::any::type_name::<T>());
    }
}
