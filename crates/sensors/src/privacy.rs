//! Keeps out every picture, depth frame and point cloud that may be from a private place, or from a pause.
//!
//! [`Privacy`] stands where messages come in, so nothing behind it can keep, show or send what it has refused. It does
//! not judge by where the robot was last seen. It holds each message until TF has shown that the robot was outside
//! from before the message was taken until after it came. [`Withheld`] says why nothing is let in at present.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::places::Places;
use super::tf::{PathError, STALE_AFTER};
use super::{Arrival, SensorMessage, Transforms};
use crate::clock::{Clock, Time};
use crate::wait::MAX_DELAY;

/// Between two of its poses, the robot may have been anywhere that it could reach at this speed, in metres a second.
const TOP_SPEED: f64 = 3.0;
/// A pose that is older than this counts as unknown. It is shorter than the silence that makes a camera stale, so that
/// a loss of TF is not mistaken for a fault of the cameras.
const POSE_TIMEOUT: Duration = Duration::from_millis(1500);
/// Past this, a message is dropped unless it is its topic's only one.
const MAX_HELD_BYTES: usize = 48 << 20;
const MAX_HELD_MESSAGES: usize = 2048;

/// Why no picture is taken at present. It prints as a clause, such as "the robot is in the private place lab".
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Withheld {
    /// An operator has paused lookout.
    #[error("lookout is paused")]
    Paused,
    /// The robot is in the private place of this name.
    #[error("the robot is in the private place {0}")]
    Inside(String),
    /// The robot has just left it, or is so near that it may have been inside between two poses.
    #[error("the robot is at the edge of the private place {0}")]
    AtEdge(String),
    /// There are private places, and TF does not say where the robot is, for this reason.
    #[error("the robot may be in a private place, as its position is unknown: {0}")]
    Unlocated(String),
}

/// Decides which messages are let in.
pub struct Privacy {
    places: Arc<Places>,
    clock: Arc<dyn Clock>,
    state: Mutex<PrivacyState>,
}

#[derive(Default)]
struct PrivacyState {
    is_paused: bool,
    resumed_at: Option<Time>,
    /// In the order in which they came.
    held: VecDeque<HeldMessage>,
}

/// A message that has come, and has yet to be let in.
pub(super) struct HeldMessage {
    pub topic: String,
    pub message: SensorMessage,
    pub arrival: Arrival,
    /// Its stamp, unless it has none or that is ignored.
    pub stamp_ns: Option<i64>,
    /// How long before it was sent it was stamped, if its stamp is on the wall clock.
    pub delay: Duration,
}

enum Ruling {
    Admit,
    Wait,
    Refuse,
}

impl Privacy {
    pub(super) fn new(places: Arc<Places>, clock: Arc<dyn Clock>) -> Self {
        Self { places, clock, state: Mutex::default() }
    }

    /// Refuses everything from now on, or ends that.
    pub(super) fn set_paused(&self, is_paused: bool) {
        let mut state = self.state.lock();
        if state.is_paused && !is_paused {
            state.resumed_at = Some(self.clock.now());
        }
        state.is_paused = is_paused;
    }

    /// Whether any message is waiting for TF.
    pub fn is_holding(&self) -> bool {
        !self.state.lock().held.is_empty()
    }

    /// Why a picture that was taken now would be refused, if it would.
    pub(super) fn withheld(&self, tf: &Transforms) -> Option<Withheld> {
        if self.state.lock().is_paused {
            return Some(Withheld::Paused);
        }
        if !self.places.has_private() {
            return None;
        }
        let now = self.clock.now();
        let latest = match tf.lookup(&tf.robot_frame(), &self.places.frame) {
            Ok(pose) => pose.time.unwrap_or(now),
            Err(_) => return Some(Withheld::Unlocated(format!("TF does not place it in {}", self.places.frame))),
        };
        if now.since(latest) > POSE_TIMEOUT {
            return Some(Withheld::Unlocated("TF has stopped".into()));
        }
        match tf.robot_path(&self.places.frame, latest - MAX_DELAY..=latest, None) {
            Ok(path) => self.check_path(&path).err(),
            Err(error) => Some(Withheld::Unlocated(error.to_string())),
        }
    }

    /// Why a scan or another topic's message that has just come is refused, if it is. These do not wait for TF, so the
    /// robot must also be too far from a private place to have entered it since its last pose.
    pub(super) fn withholds_reading(&self, tf: &Transforms) -> Option<Withheld> {
        self.withheld(tf).or_else(|| {
            let pose = tf.lookup(&tf.robot_frame(), &self.places.frame).ok()?;
            let reach = TOP_SPEED * self.clock.now().since(pose.time?).as_secs_f64();
            let (place, distance) = self.places.nearest_private(pose.trusted()?.translation.truncate())?;
            (distance < reach).then(|| Withheld::AtEdge(place.name.clone()))
        })
    }

    /// Adds a message to those that are held. [`Self::release`] lets it in, if it may.
    pub(super) fn hold(&self, new: HeldMessage) {
        let held = &mut self.state.lock().held;
        let bytes: usize = held.iter().map(HeldMessage::bytes).sum();
        // The newest is dropped and not the oldest, which is the next that TF will reach.
        let is_full = bytes + new.bytes() > MAX_HELD_BYTES || held.len() >= MAX_HELD_MESSAGES;
        if !is_full || held.iter().all(|other| other.topic != new.topic) {
            held.push_back(new);
        }
    }

    /// Returns the held messages that may be let in, and drops those that never may.
    pub(super) fn release(&self, tf: &Transforms) -> Vec<HeldMessage> {
        let mut state = self.state.lock();
        let mut admitted = Vec::new();
        for message in std::mem::take(&mut state.held) {
            match self.rule_on(&message, &state, tf) {
                Ruling::Admit => admitted.push(message),
                Ruling::Wait => state.held.push_back(message),
                Ruling::Refuse => {}
            }
        }
        admitted
    }

    fn rule_on(&self, message: &HeldMessage, state: &PrivacyState, tf: &Transforms) -> Ruling {
        let arrived = message.arrival.time;
        // A driver may stamp a frame when it sends it, well after the shutter has closed.
        let earliest = arrived - message.delay - MAX_DELAY;
        if state.is_paused || state.resumed_at.is_some_and(|resumed| earliest < resumed) {
            return Ruling::Refuse;
        }
        if !self.places.has_private() {
            return Ruling::Admit;
        }
        match tf.robot_path(&self.places.frame, earliest..=arrived, message.stamp_ns) {
            Ok(path) if self.check_path(&path).is_ok() => Ruling::Admit,
            Err(PathError::NotYet) if self.clock.now().since(arrived) <= STALE_AFTER => Ruling::Wait,
            _ => Ruling::Refuse,
        }
    }

    /// Fails unless the robot was outside at each position, and had no time to go in and come back between two.
    fn check_path(&self, path: &[(Time, glam::DVec2)]) -> Result<(), Withheld> {
        let mut later: Option<(Time, f64)> = None;
        for &(time, position) in path.iter().rev() {
            let Some((place, distance)) = self.places.nearest_private(position) else { continue };
            match later {
                None if distance == 0.0 => return Err(Withheld::Inside(place.name.clone())),
                Some((later_time, later_distance))
                    if distance == 0.0
                        || distance + later_distance < TOP_SPEED * later_time.since(time).as_secs_f64() =>
                {
                    return Err(Withheld::AtEdge(place.name.clone()));
                }
                _ => later = Some((time, distance)),
            }
        }
        Ok(())
    }
}

impl HeldMessage {
    fn bytes(&self) -> usize {
        match &self.message {
            SensorMessage::Frame(frame) => frame.bytes(),
            SensorMessage::PointCloud(cloud) => cloud.data.len(),
            _ => 0,
        }
    }
}
