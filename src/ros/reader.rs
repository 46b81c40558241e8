//! Takes one message from any topic.
//!
//! Each read has a hidden node of its own, as dropping a node is r2r's only way to end a
//! subscription to a silent topic. So nothing is left behind, and large messages stay off the
//! thread that serves the cameras.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use r2r::WrappedTypesupport;
use r2r::nav_msgs::msg::OccupancyGrid;
use r2r::sensor_msgs::msg::LaserScan;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::graph::Offer;
use super::{cdr, convert, drain, introspection};
use crate::sensors::{Map, ReadError, Reading, Scan, Topic, TopicReader};

const MAX_READS: usize = 8;
/// Long enough for a topic at 0.2 Hz.
const PATIENCE: Duration = Duration::from_secs(6);
const SPIN: Duration = Duration::from_millis(50);
/// Stamps before this, in 2001, are not from a wall clock.
const EARLIEST_WALL_TIME: Duration = Duration::from_secs(1_000_000_000);

pub struct Reader {
    context: r2r::Context,
    uses_sim_time: bool,
    slots: Arc<Semaphore>,
}

impl Reader {
    pub fn new(context: r2r::Context, uses_sim_time: bool) -> Self {
        Self { context, uses_sim_time, slots: Arc::new(Semaphore::new(MAX_READS)) }
    }

    /// `parse` gives the message and its stamp.
    async fn read<T: Send + 'static>(
        &self,
        topic: &Topic,
        parse: impl FnOnce(&[u8]) -> anyhow::Result<(T, i64)> + Send + 'static,
    ) -> Result<Reading<T>, ReadError> {
        let failed = |cause: anyhow::Error| ReadError::Failed { topic: topic.name.clone(), cause: cause.to_string() };
        let slot = self.slots.clone().acquire_owned().await;
        let (context, wanted, abandoned) = (self.context.clone(), topic.clone(), CancellationToken::new());
        let _stop_if_dropped = abandoned.clone().drop_guard();
        let taken = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            let Some((bytes, offer)) = take(context, &wanted, &abandoned)? else { return Ok(None) };
            Ok(Some((Instant::now(), parse(&bytes)?, offer.latched)))
        });
        let taken = taken.await.map_err(anyhow::Error::from).flatten().map_err(failed)?;
        let (received, (message, stamp_ns), latched) =
            taken.ok_or(ReadError::Silent { topic: topic.name.clone(), waited: PATIENCE })?;
        Ok(Reading { message, latched, time: if latched { self.time_by_stamp(stamp_ns) } else { Some(received) } })
    }

    /// A simulator's clock may have stopped or been reset, so only the wall clock can date a stamp.
    fn time_by_stamp(&self, stamp_ns: i64) -> Option<Instant> {
        let stamp = Duration::from_nanos(stamp_ns.try_into().ok()?);
        let is_wall_time = !self.uses_sim_time && stamp > EARLIEST_WALL_TIME;
        let age = (SystemTime::UNIX_EPOCH + stamp).elapsed().ok().filter(|_| is_wall_time)?;
        Instant::now().checked_sub(age)
    }
}

/// The newest message, serialised; `None` if none comes.
fn take(
    context: r2r::Context,
    topic: &Topic,
    abandoned: &CancellationToken,
) -> anyhow::Result<Option<(Vec<u8>, Offer)>> {
    let mut node = r2r::Node::create(context, &format!("_lookout_reader_{}", crate::agent::new_id()), "")?;
    let offer = Offer::of(&node, &topic.name, &topic.kind).ok_or_else(|| anyhow::anyhow!("it has no publisher"))?;
    let mut messages = node.subscribe_raw(&topic.name, &topic.kind, offer.qos(1))?;
    let (mut newest, mut deadline) = (None, Instant::now() + PATIENCE);
    while Instant::now() < deadline && !abandoned.is_cancelled() {
        node.spin_once(SPIN);
        match drain(&mut messages).last() {
            // A latched publisher sends all that it has kept, oldest first: wait for the last.
            Some(message) if offer.latched => {
                (newest, deadline) = (Some(message), deadline.min(Instant::now() + SPIN * 10))
            }
            Some(message) => return Ok(Some((message, offer))),
            None if newest.is_some() => break,
            None => {}
        }
    }
    Ok(newest.map(|message| (message, offer)))
}

#[async_trait]
impl TopicReader for Reader {
    async fn json(&self, topic: &Topic) -> Result<Reading<Value>, ReadError> {
        let unknown = || ReadError::UnknownType { topic: topic.name.clone(), kind: topic.kind.clone() };
        let fields = introspection::fields_of(&topic.kind).ok_or_else(unknown)?;
        self.read(topic, move |bytes| {
            let json = cdr::to_json(&fields, bytes)?;
            let part = |name: &str| json["header"]["stamp"][name].as_i64().unwrap_or(0);
            let stamp_ns = part("sec").saturating_mul(1_000_000_000).saturating_add(part("nanosec"));
            Ok((json, stamp_ns))
        })
        .await
    }

    async fn scan(&self, topic: &Topic) -> Result<Reading<Scan>, ReadError> {
        self.read(topic, |bytes| {
            let scan = convert::scan(LaserScan::from_serialized_bytes(bytes)?);
            let stamp_ns = scan.header.stamp_ns;
            Ok((scan, stamp_ns))
        })
        .await
    }

    async fn map(&self, topic: &Topic) -> Result<Reading<Map>, ReadError> {
        self.read(topic, |bytes| {
            let map = convert::map(OccupancyGrid::from_serialized_bytes(bytes)?);
            let stamp_ns = map.header.stamp_ns;
            Ok((map, stamp_ns))
        })
        .await
    }
}
