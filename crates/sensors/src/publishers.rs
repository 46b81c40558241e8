//! Dates the messages on one sensor's topic, and notices when several sensors share the topic.
//!
//! [`Senders`] keeps a `Sender` for each publisher, which learns from its messages what clock its stamps are on. Given
//! a [`ReceivedMessage`], it returns a [`Dated`]: the message's time, and any doubt about it.

use std::time::Duration;

use lookout_frame::Header;

use super::frame_rate::FrameRate;
use super::lag::LagEstimator;
use super::moment::{SAME_CLOCK, TRANSPORT_JITTER, check_stamps, delay_on_wall_clock};
use super::{Arrival, Moment, Stamp};
use crate::clock::Time;
use crate::doubt::{Check, Doubt};
use crate::text::list_some;

const MAX_SENDERS: usize = 16;
/// How long a sender's stamps are doubted after one has gone backwards. Some stamps around that one must be wrong, but
/// we cannot tell which.
const DOUBT_AFTER_GOING_BACK: Duration = Duration::from_secs(5);

/// A message's arrival, with what the rest of the robot knows about its time.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ReceivedMessage<'a> {
    pub topic: &'a str,
    /// Its `sent_ns` is `None` where stamps need not follow the wall clock, as in simulated time.
    pub arrival: Arrival,
    /// The nodes that publish the topic.
    pub nodes: &'a [String],
    /// How far the message's stamp is behind the present on TF's clock, if the stamp is on that clock.
    pub delay_by_tf: Option<Duration>,
    /// Whether `image.ignore_stamps` names the topic.
    pub ignores_stamp: bool,
    /// Whether the message is from a bag. It then keeps the time at which it was recorded, because that time is used to
    /// find it again.
    pub is_recorded: bool,
}

/// When a message was taken, as far as can be told.
pub(crate) struct Dated {
    pub moment: Moment,
    /// The part of the message's age that might only be an offset between clocks. That part raises a doubt, but does
    /// not count towards making the sensor stale.
    pub unproven_age: Duration,
    pub doubt: Doubt,
}

/// The senders that have been heard on one topic, the most recently heard last.
pub(crate) struct Senders {
    /// What kind of sensor it is, such as "camera".
    noun: &'static str,
    senders: Vec<Sender>,
}

/// One sensor on a topic, identified by its publisher and its `frame_id`. A bag or a relay has a single publisher for
/// all the sensors behind it, so the publisher alone is not enough.
struct Sender {
    publisher: u128,
    frame_id: String,
    first_heard: Time,
    rate: FrameRate,
    last_stamp_ns: i64,
    /// Whether its stamp has ever increased from one message to the next.
    has_advanced: bool,
    is_on_wall_clock: bool,
    /// When its stamp last went back, while that was on the wall clock.
    went_back: Option<Time>,
    lag: LagEstimator,
}

impl Senders {
    /// No senders yet. `noun` names the kind of sensor in doubts.
    pub fn of(noun: &'static str) -> Self {
        Self { noun, senders: Vec::new() }
    }

    /// Notes a message, and dates it.
    pub fn date(&mut self, header: &Header, delivery: ReceivedMessage<'_>) -> Dated {
        let arrival = delivery.arrival;
        let known = self.senders.iter().position(|sender| sender.is(header, arrival));
        let sender = known.map_or_else(|| Sender::new(header, arrival), |index| self.senders.remove(index));
        if self.senders.len() == MAX_SENDERS {
            self.senders.remove(0);
        }
        let sender = self.senders.push_mut(sender);
        sender.rate.record(arrival.time);
        let dated = sender.date(header.stamp_ns, delivery);
        Dated { doubt: dated.doubt.and(&self.check_count(delivery)), ..dated }
    }

    /// Whether a message repeats its sender's previous stamp, although that sender's stamps have advanced before.
    pub fn has_stopped_stamp(&self, header: &Header, arrival: Arrival) -> bool {
        let sender = self.senders.iter().find(|sender| sender.is(header, arrival));
        sender.is_some_and(|sender| sender.has_advanced && sender.last_stamp_ns == header.stamp_ns)
    }

    /// Doubts the topic if more than one sender is active. A sender that stopped before this message's sender began
    /// does not count: it has been replaced, as when a driver restarts.
    fn check_count(&self, ReceivedMessage { topic, arrival, nodes, .. }: ReceivedMessage<'_>) -> Doubt {
        let newest_start = self.senders.last().map(|newest| newest.first_heard);
        let is_sending = |sender: &&Sender| {
            let last = sender.rate.last().unwrap_or(sender.first_heard);
            let overlaps = newest_start.is_none_or(|start| last >= start);
            overlaps && arrival.time.since(last) <= sender.rate.stale_after()
        };
        let sending: Vec<_> = self.senders.iter().filter(is_sending).collect();
        Check::Publishers.doubt_if(sending.len() > 1, || {
            let mut frames: Vec<_> = sending.iter().map(|sender| sender.frame_id.clone()).collect();
            frames.sort_unstable();
            let names = if nodes.len() > 1 { nodes } else { &frames };
            describe_publishers(&format!("{} {topic}", self.noun), sending.len(), names)
        })
    }
}

/// Says that several sensors share a topic.
pub(crate) fn describe_publishers(sensor: &str, count: usize, names: &[String]) -> String {
    let names = list_some(names, ", ", 4);
    format!("{sensor} has {count} publishers ({names}), so a message may be from any of them")
}

impl Sender {
    fn new(header: &Header, arrival: Arrival) -> Self {
        Self {
            publisher: arrival.publisher,
            frame_id: header.frame_id.clone(),
            first_heard: arrival.time,
            rate: FrameRate::default(),
            last_stamp_ns: 0,
            has_advanced: false,
            is_on_wall_clock: false,
            went_back: None,
            lag: LagEstimator::default(),
        }
    }

    fn is(&self, header: &Header, arrival: Arrival) -> bool {
        self.publisher == arrival.publisher && self.frame_id == header.frame_id
    }

    fn date(&mut self, stamp_ns: i64, delivery: ReceivedMessage<'_>) -> Dated {
        let ReceivedMessage { topic, arrival, delay_by_tf, .. } = delivery;
        let previous = std::mem::replace(&mut self.last_stamp_ns, stamp_ns);
        self.has_advanced |= previous > 0 && stamp_ns > previous;
        if stamp_ns <= 0 || stamp_ns == previous || delivery.ignores_stamp {
            return Dated { moment: Moment::at(arrival.time), unproven_age: Duration::ZERO, doubt: Doubt::default() };
        }

        if self.is_on_wall_clock && Time::from_nanos(previous).since(Time::from_nanos(stamp_ns)) > TRANSPORT_JITTER {
            self.went_back = Some(arrival.time);
        }
        let on_wall_clock = delay_on_wall_clock(stamp_ns, arrival, self.is_on_wall_clock && stamp_ns > previous);
        self.is_on_wall_clock = on_wall_clock.is_some();
        let proven = self.proven_lag(stamp_ns, arrival);
        let delay = on_wall_clock.or(delay_by_tf).unwrap_or_default().max(proven);

        let is_erratic = self.went_back.is_some_and(|time| arrival.time.since(time) < DOUBT_AFTER_GOING_BACK);
        let backwards = Check::Stamps.doubt_if(is_erratic, || {
            format!("the stamps on {topic} go backwards (to do without them, name the topic in image.ignore_stamps)")
        });
        let doubt = check_stamps(topic, delay - proven).and(&backwards);
        let stamp = if self.is_on_wall_clock { Stamp::Wall(stamp_ns) } else { Stamp::Other(stamp_ns) };
        let age = if delivery.is_recorded { Duration::ZERO } else { delay };
        let unproven_age = if doubt.is_empty() { Duration::ZERO } else { age.saturating_sub(proven) };
        Dated { moment: Moment { time: arrival.time - age, stamp }, unproven_age, doubt }
    }

    /// The part of a message's delay that is certainly real: a clock's offset is constant, so any growth must be lag.
    /// That holds only for a clock that keeps real time, which a simulator's or a bag's need not.
    fn proven_lag(&mut self, stamp_ns: i64, arrival: Arrival) -> Duration {
        let Some(sent_ns) = arrival.sent_ns else { return Duration::ZERO };
        let lag = self.lag.measure(sent_ns.saturating_sub(stamp_ns), arrival.time);
        if self.lag.skew() <= SAME_CLOCK { lag } else { Duration::ZERO }
    }
}
