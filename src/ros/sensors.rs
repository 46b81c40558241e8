//! Standing subscriptions to cameras, calibrations and TF, kept in step with the graph.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::LocalBoxStream;
use r2r::sensor_msgs::msg::{CameraInfo, CompressedImage, Image};
use r2r::tf2_msgs::msg::TFMessage;

use super::graph::Offer;
use super::{convert, drain};
use crate::sensors::camera::{Advertised, Cameras};
use crate::sensors::{Graph, Robot, types};

/// r2r cannot end a subscription to a silent topic, so their number has a limit.
const MAX_SUBSCRIPTIONS: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Sensor {
    Raw,
    Compressed,
    Calibration,
    Tf,
    StaticTf,
}

type Key = (String, Sensor, Offer);
/// Polling it delivers messages to where they belong.
type Deliveries = LocalBoxStream<'static, ()>;

pub struct Sensors {
    cameras: Arc<Cameras>,
    robot: Arc<Robot>,
    /// With whether each is still wanted.
    subscriptions: HashMap<Key, (Deliveries, Rc<Cell<bool>>)>,
}

impl Sensors {
    pub fn new(cameras: Arc<Cameras>, robot: Arc<Robot>) -> Self {
        Self { cameras, robot, subscriptions: HashMap::new() }
    }

    /// `tf` holds the names that `/tf` and `/tf_static` have for this node.
    pub fn follow(&mut self, node: &mut r2r::Node, graph: &Graph, tf: [&str; 2]) {
        let images = graph.topics().filter(|topic| topic.kind == types::IMAGE || topic.kind == types::COMPRESSED_IMAGE);
        let advertised = images.filter_map(|topic| {
            let (reliable, compressed) =
                (Offer::of(node, &topic.name, &topic.kind)?.reliable, topic.kind != types::IMAGE);
            Some(Advertised { topic: topic.name.clone(), compressed, reliable })
        });
        // Never latched: a frame that a publisher has kept would arrive looking new.
        let camera = |Advertised { topic, compressed, reliable }| {
            (topic, if compressed { Sensor::Compressed } else { Sensor::Raw }, Offer { reliable, latched: false })
        };
        let mut wanted: Vec<Key> = self.cameras.survey(advertised.collect()).into_iter().map(camera).collect();

        let calibrations = self.cameras.calibration_topics();
        self.robot.keep_calibrations(&calibrations);
        let calibrations = calibrations.iter().map(|topic| (topic.as_str(), types::CAMERA_INFO, Sensor::Calibration));
        for (name, kind, sensor) in
            calibrations.chain([(tf[0], types::TF, Sensor::Tf), (tf[1], types::TF, Sensor::StaticTf)])
        {
            let Some(offer) = graph.of_type(kind, Some(name)).ok().and_then(|_| Offer::of(node, name, kind)) else {
                continue;
            };
            wanted.push((name.to_owned(), sensor, Offer { latched: offer.latched && sensor != Sensor::Tf, ..offer }));
            // One volatile publisher must not cost the transforms that the others have latched.
            if sensor == Sensor::StaticTf {
                wanted.push((name.to_owned(), sensor, Offer { reliable: true, latched: true }));
            }
        }

        self.subscriptions.iter().for_each(|(key, (_, is_wanted))| is_wanted.set(wanted.contains(key)));
        for key in wanted {
            if !self.subscriptions.contains_key(&key) && self.subscriptions.len() < MAX_SUBSCRIPTIONS {
                let is_wanted = Rc::new(Cell::new(true));
                let deliveries = self
                    .subscribe(node, &key, is_wanted.clone())
                    .inspect_err(|error| tracing::warn!("cannot subscribe to {}: {error}", key.0));
                self.subscriptions
                    .insert(key, (deliveries.unwrap_or_else(|_| futures::stream::empty().boxed_local()), is_wanted));
                if self.subscriptions.len() == MAX_SUBSCRIPTIONS {
                    tracing::warn!(
                        "{MAX_SUBSCRIPTIONS} subscriptions are open; topics that appear from now on are not followed"
                    );
                }
            }
        }
    }

    /// Delivers what the last spin took. An unwanted subscription is dropped once it has a message,
    /// as only then will r2r end it; until then it is kept, in case it is wanted again.
    pub fn deliver(&mut self) {
        self.subscriptions.retain(|_, (deliveries, is_wanted)| drain(deliveries).count() == 0 || is_wanted.get());
    }

    fn subscribe(
        &self,
        node: &mut r2r::Node,
        (topic, sensor, offer): &Key,
        is_wanted: Rc<Cell<bool>>,
    ) -> r2r::Result<Deliveries> {
        tracing::info!("subscribing to {topic} ({})", if offer.reliable { "reliable" } else { "best effort" });
        let (cameras, robot, name) = (self.cameras.clone(), self.robot.clone(), topic.clone());
        let is_static = *sensor == Sensor::StaticTf;
        if matches!(sensor, Sensor::Tf | Sensor::StaticTf) {
            robot.transforms.expect_more();
        }
        // A depth of one, so that a frame that had to wait is replaced, not passed off as new.
        Ok(match sensor {
            Sensor::Raw => (node.subscribe_native::<Image>(topic, offer.qos(1))?)
                .map(move |message| cameras.receive(&name, convert::frame_in_place(message)))
                .boxed_local(),
            Sensor::Compressed => (node.subscribe::<CompressedImage>(topic, offer.qos(1))?)
                .map(move |message| cameras.receive(&name, message.into()))
                .boxed_local(),
            Sensor::Calibration => (node.subscribe::<CameraInfo>(topic, offer.qos(1))?)
                .map(move |message| robot.set_calibration(&name, convert::calibration(message)))
                .boxed_local(),
            Sensor::Tf | Sensor::StaticTf => (node.subscribe::<TFMessage>(topic, offer.qos(100))?)
                .map(move |message| {
                    // Transforms name no topic, so those of a tree that was left must be kept out here.
                    let links = message.transforms.into_iter().filter(|_| is_wanted.get());
                    links.for_each(|link| robot.transforms.add(&convert::link(link, is_static)));
                })
                .boxed_local(),
        })
    }
}
