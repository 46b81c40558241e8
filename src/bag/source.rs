//! [`BagSource`] is the [`Source`] through which tools read any topic of a bag, as it stood at the clock's time.

use std::sync::Arc;

use async_trait::async_trait;
use lookout_cdr::json::to_json;
use serde_json::Value;

use super::file_format::{Take, Verify};
use super::{Bag, ListedMessage, definitions};
use crate::blocking::off_thread;
use crate::clock::{Clock, Time};
use crate::sensors::conventions::{grid_updates_topic, is_costmap_name};
use crate::sensors::{
    AccessPolicy, MessageKind, READ_TIMEOUT, ReadError, Reading, SensorInput, SensorMessage, Source, Topic,
};

/// Answers a read with the message that was current at the clock's time.
#[derive(Clone)]
pub struct BagSource {
    pub bag: Arc<Bag>,
    pub clock: Arc<dyn Clock>,
    pub access: Arc<AccessPolicy>,
}

#[async_trait]
impl Source for BagSource {
    /// Does nothing: the `Recording` feeds the sensors, because it knows which messages the moment needs.
    fn connect(&self, _: SensorInput) {}

    fn applies_map_updates(&self) -> bool {
        true
    }

    async fn read_json(&self, topic: &Topic) -> Result<Reading<Value>, ReadError> {
        let (source, topic) = (self.clone(), topic.clone());
        off_thread(move || {
            let Reading { message: listed, time, latched } = source.current(&topic)?;
            let message =
                source.json_of(&topic, listed).map_err(|error| ReadError::failed(&topic, format!("{error:#}")))?;
            Ok(Reading { message, time, latched })
        })
        .await
    }

    async fn read_message(&self, topic: &Topic, kind: MessageKind) -> Result<Reading<SensorMessage>, ReadError> {
        let (source, topic) = (self.clone(), topic.clone());
        off_thread(move || {
            let is_costmap = kind == MessageKind::Map && is_costmap_name(&topic.name);
            let Reading { message: listed, time, latched } = match source.current(&topic) {
                Ok(reading) => reading,
                // A costmap's last whole grid may be old while its updates are recent, so we check its age below.
                Err(error) if is_costmap => {
                    let whole = source.bag.last(&topic.name, source.clock.now(), 1).pop().ok_or(error)?;
                    Reading { message: whole, time: Some(whole.time()), latched: false }
                }
                Err(error) => return Err(error),
            };
            let message =
                source.bag.decode(&topic.name, kind, listed).map_err(|error| ReadError::failed(&topic, error))?;
            let mut reading = Reading { message, time, latched: latched && !is_costmap };
            source.apply_updates(&topic, listed.time(), &mut reading);
            if is_costmap {
                source.check_age(&topic, reading.time.unwrap_or(listed.time()))?;
            }
            Ok(reading)
        })
        .await
    }
}

impl BagSource {
    fn json_of(&self, topic: &Topic, listed: ListedMessage) -> anyhow::Result<Value> {
        let fields = definitions::fields_of(&self.bag.topics[&topic.name])?;
        Ok(to_json(&fields, &self.bag.read(listed, Verify::Always)?)?)
    }

    /// The topic's current message. A latched message is valid at any time, even before it was recorded.
    fn current(&self, topic: &Topic) -> Result<Reading<ListedMessage>, ReadError> {
        let now = self.clock.now();
        let latched = self.bag.topics[&topic.name].is_latched.unwrap_or(topic.kind == MessageKind::Map.type_name());
        let Some(last) = self.bag.last(&topic.name, now, 1).pop() else {
            let first = self.bag.next(&topic.name, now, 1).pop().filter(|_| latched);
            let first =
                first.ok_or_else(|| ReadError::failed(topic, "its first message was recorded after this moment"))?;
            return Ok(Reading { message: first, time: None, latched });
        };
        if !latched {
            self.check_age(topic, last.time())?;
        }
        Ok(Reading { message: last, time: Some(last.time()), latched })
    }

    fn check_age(&self, topic: &Topic, time: Time) -> Result<(), ReadError> {
        let age = self.clock.now().since(time);
        if age > READ_TIMEOUT { Err(ReadError::Old { topic: topic.name.clone(), age }) } else { Ok(()) }
    }

    /// Applies the updates that were recorded since a grid. Nav2 sends a whole grid once, and then only what changed.
    fn apply_updates(&self, grid: &Topic, since: Time, reading: &mut Reading<SensorMessage>) {
        let topic = grid_updates_topic(&grid.name);
        let SensorMessage::Map(map) = &mut reading.message else { return };
        if !self.access.allows(&topic) {
            return;
        }
        for listed in self.bag.list(&topic, since..=self.clock.now(), Take::All) {
            if let Some(SensorMessage::MapUpdate(update)) =
                self.bag.decode_or_record_loss(&topic, MessageKind::MapUpdate, listed)
            {
                map.apply(&update);
                reading.time = Some(listed.time());
            }
        }
    }
}
