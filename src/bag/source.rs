//! Reads any topic of a bag, as it stood at the clock's time.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use super::storage::{Take, Verify};
use super::{Bag, Listed, definitions};
use crate::blocking::off_thread;
use crate::clock::{Clock, Time};
use crate::sensors::conventions::{grid_updates_topic, is_costmap_name};
use crate::sensors::{AccessPolicy, MessageKind, ReadError, Reading, SensorInput, SensorMessage, Source, Topic};
use lookout_cdr::json as message_json;

/// A live read waits this long for a message, so an older one is not the topic's present.
const LONGEST_SILENCE: Duration = Duration::from_secs(6);

#[derive(Clone)]
pub struct BagSource {
    pub bag: Arc<Bag>,
    pub clock: Arc<dyn Clock>,
    pub access: Arc<AccessPolicy>,
}

#[async_trait]
impl Source for BagSource {
    /// A `Recording` feeds the input, as only it knows the moment.
    fn connect(&self, _: SensorInput) {}

    fn applies_map_updates(&self) -> bool {
        true
    }

    async fn read_json(&self, topic: &Topic) -> Result<Reading<Value>, ReadError> {
        let (source, topic) = (self.clone(), topic.clone());
        off_thread(move || {
            let Reading { message: listed, time, latched } = source.current(&topic)?;
            let read = || {
                let fields = definitions::fields_of(&source.bag.topics[&topic.name])?;
                anyhow::Ok(message_json::to_json(&fields, &source.bag.read(listed, Verify::Always)?)?)
            };
            Ok(Reading {
                message: read().map_err(|error| ReadError::failed(&topic, format!("{error:#}")))?,
                time,
                latched,
            })
        })
        .await
    }

    async fn read_message(&self, topic: &Topic, kind: MessageKind) -> Result<Reading<SensorMessage>, ReadError> {
        let (source, topic) = (self.clone(), topic.clone());
        off_thread(move || {
            let is_costmap = kind == MessageKind::Map && is_costmap_name(&topic.name);
            let Reading { message: listed, time, latched } = source.current(&topic).or_else(|error| {
                let whole = source.bag.last(&topic.name, source.clock.now(), 1).pop().filter(|_| is_costmap);
                whole.map(|listed| Reading { message: listed, time: Some(listed.time()), latched: false }).ok_or(error)
            })?;
            let message = source.bag.decode(kind, listed).map_err(|error| ReadError::failed(&topic, error))?;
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
    /// The message that holds now. A latched one holds at any time, even before it was recorded.
    fn current(&self, topic: &Topic) -> Result<Reading<Listed>, ReadError> {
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
        if age > LONGEST_SILENCE { Err(ReadError::Old { topic: topic.name.clone(), age }) } else { Ok(()) }
    }

    /// Nav2 sends a whole grid once, and from then on only what changed.
    fn apply_updates(&self, grid: &Topic, since: Time, reading: &mut Reading<SensorMessage>) {
        let topic = grid_updates_topic(&grid.name);
        let SensorMessage::Map(map) = &mut reading.message else { return };
        if !self.access.allows(&topic) {
            return;
        }
        for listed in self.bag.list(&topic, since..=self.clock.now(), Take::All) {
            if let Some(SensorMessage::MapUpdate(update)) =
                self.bag.decode_or_note(&topic, MessageKind::MapUpdate, listed)
            {
                map.apply(&update);
                reading.time = Some(listed.time());
            }
        }
    }
}
