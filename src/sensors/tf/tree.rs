//! The links between frames, each with its recent transforms.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use glam::{DAffine3, DQuat, DVec3};
use transforms::Registry;
use transforms::geometry::{Quaternion, Transform, Vector3};
use transforms::time::{Stamp, Timestamp};

use super::{LONGEST_BUFFER, Moment, STALE_AFTER, StampedTransform, TfError, last_word, plain};
use crate::clock::Time;
use crate::sensors::conventions::is_map_frame;
use crate::wait::MAX_DELAY;

/// Transforms closer together than this add nothing but memory.
const SPACING_NS: u64 = 15_000_000;
/// How far past a link's last transform that is still used: just enough for a link at 10 Hz.
const MAX_EXTRAPOLATION: Duration = Duration::from_millis(125);
/// A stamp that goes back by more than this means that a bag has looped or a simulator was reset.
const CLOCK_JUMP_NS: u64 = 1_000_000_000;
pub const MAX_FRAMES: usize = 4096;
/// How long it is reported that frames were dropped for lack of room.
const LIMIT_REPORTED: Duration = Duration::from_secs(300);

pub struct Tree {
    pub registry: Registry,
    /// By child frame.
    pub edges: HashMap<String, Edge>,
    /// When frames were last dropped for lack of room.
    overflowed: Option<Time>,
}

pub struct Edge {
    pub parent: String,
    /// The newest stamp and its arrival; `None` if static.
    pub heard: Option<(u64, Time)>,
    /// When the stamp last changed.
    pub advanced: Time,
    first_heard: Time,
    /// Whether its publisher sets no stamps, so that the times of arrival stand in for them.
    is_unstamped: bool,
    /// Whether it corrects the odometry in the map, and so is not the robot's own motion.
    is_localiser: bool,
    /// The stamps between which it was silent for so long that it may have been anywhere.
    outages: Vec<Range<u64>>,
}

impl Tree {
    pub fn new(buffer: Duration) -> Self {
        Self { registry: Registry::with_max_age(buffer), edges: HashMap::new(), overflowed: None }
    }

    pub fn add(&mut self, new: &StampedTransform, time: Time) {
        let (parent, child) = (plain(&new.parent), plain(&new.child));
        let is_unstamped = new.stamp_ns == Some(0);
        let stamp_ns = if is_unstamped { Some(time.as_nanos().cast_unsigned()) } else { new.stamp_ns };
        let (DVec3 { x, y, z }, q) = (new.translation, new.rotation.normalize());
        let rotation = Quaternion::from_wxyz(q.w, q.x, q.y, q.z);
        let stamp = stamp_ns.map_or(Stamp::Static, |ns| Stamp::At(Timestamp::from_nanos(ns)));
        let Ok(transform) = Transform::new(parent, child, Vector3::new(x, y, z), rotation, stamp) else { return };

        self.drop_contradicted(parent, child, stamp_ns);
        let last = self.edges.get(child).and_then(|edge| edge.heard).zip(stamp_ns);
        if last.is_some_and(|((last, heard), stamp)| {
            (1..SPACING_NS).contains(&(stamp - last)) && time.since(heard) < MAX_EXTRAPOLATION
        }) {
            return;
        }
        if self.edges.len() >= MAX_FRAMES && !self.edges.contains_key(child) {
            self.make_room(time);
        }
        if self.registry.add_transform(transform).is_err() {
            return;
        }
        let edge = self.edges.entry(child.to_owned()).or_insert_with(|| Edge::new(parent, child, time));
        edge.is_unstamped = is_unstamped;
        stamp_ns.inspect(|&stamp| edge.hear(stamp, time));
    }

    /// Takes points from a frame into its parent, at a moment.
    pub fn link_at(&self, child: &str, moment: Moment) -> Option<DAffine3> {
        let edge = &self.edges[child];
        let at = |stamp| {
            let link = self.registry.get_transform(&edge.parent, child, Timestamp::from_nanos(stamp));
            link.ok().map(|link| to_affine(&link))
        };
        let Some((latest, _)) = edge.heard else { return at(1) };
        let asked = edge.stamp_at(moment)?;
        let last_known = match edge.outages.iter().find(|outage| outage.contains(&asked)) {
            // Some links are sent only now and then while they rest.
            Some(outage) if at(outage.start) != at(outage.end) => outage.start,
            _ => asked.min(latest),
        };
        at(last_known).filter(|_| Duration::from_nanos(asked - last_known) <= edge.slack())
    }

    pub fn limit_reached(&self, now: Time) -> Option<String> {
        (now.since(self.overflowed?) < LIMIT_REPORTED).then(describe_limit)
    }

    /// Drops what a new transform contradicts, which would otherwise outlive it as "the latest".
    fn drop_contradicted(&mut self, parent: &str, child: &str, stamp_ns: Option<u64>) {
        let Some(edge) = self.edges.get(child) else { return };
        let step_back = edge.heard.zip(stamp_ns).map_or(0, |((newest, _), stamp)| newest.saturating_sub(stamp));
        if step_back == 0 && edge.parent == parent && edge.heard.is_some() == stamp_ns.is_some() {
            return;
        }
        let outdated =
            |name: &String, edge: &mut Edge| name == child || (step_back > CLOCK_JUMP_NS && edge.heard.is_some());
        for (name, _) in self.edges.extract_if(outdated) {
            self.registry.remove_frame(&name);
        }
    }

    /// Drops some frames that have no children: first the silent ones, and then the newest.
    fn make_room(&mut self, now: Time) {
        if self.overflowed.replace(now).is_none_or(|last| now.since(last) >= LIMIT_REPORTED) {
            tracing::warn!("{}", describe_limit());
        }
        let parents: HashSet<_> = self.edges.values().map(|edge| edge.parent.as_str()).collect();
        let mut leaves: Vec<_> = self.edges.iter().filter(|(name, _)| !parents.contains(name.as_str())).collect();
        leaves.sort_by_key(|(_, edge)| {
            let is_silent = edge.heard.is_some_and(|(_, time)| now.since(time) > STALE_AFTER);
            (!is_silent, Reverse(edge.first_heard))
        });
        let dropped: Vec<_> = leaves.iter().take(MAX_FRAMES / 8).map(|(name, _)| (*name).clone()).collect();
        for name in dropped {
            self.edges.remove(&name);
            self.registry.remove_frame(&name);
        }
    }

    pub fn frames(&self) -> Vec<&str> {
        let mut frames: Vec<_> = self.edges.iter().flat_map(|(child, edge)| [child.as_str(), &edge.parent]).collect();
        frames.sort_unstable();
        frames.dedup();
        frames
    }

    /// The frame, its parent, and so on to the root.
    pub fn ancestry<'a>(&'a self, frame: &'a str) -> Vec<&'a str> {
        std::iter::successors(Some(frame), |name| Some(&self.edges.get(*name)?.parent)).take(MAX_FRAMES + 1).collect()
    }

    /// The child frame of each link between two frames.
    pub fn path<'a>(&'a self, from: &'a str, to: &'a str) -> Result<Vec<&'a str>, TfError> {
        let frames = self.frames();
        if let Some(name) = [from, to].into_iter().find(|name| !frames.contains(name)) {
            let known = frames[..frames.len().min(40)].join(", ");
            return Err(TfError::UnknownFrame { name: name.chars().take(128).collect(), known });
        }
        let up = self.ancestry(from);
        let down = self.ancestry(to);
        match up.iter().rev().zip(down.iter().rev()).take_while(|(a, b)| a == b).count() {
            0 => Err(TfError::Disconnected(from.to_owned(), to.to_owned())),
            shared => Ok([&up[..up.len() - shared], &down[..down.len() - shared]].concat()),
        }
    }
}

impl Edge {
    fn new(parent: &str, child: &str, time: Time) -> Self {
        Self {
            parent: parent.to_owned(),
            heard: None,
            advanced: time,
            first_heard: time,
            is_unstamped: false,
            is_localiser: is_map_frame(parent) && (is_map_frame(child) || last_word(child).contains("odom")),
            outages: Vec::new(),
        }
    }

    /// The stamp is no earlier than the last.
    fn hear(&mut self, stamp: u64, time: Time) {
        let Some((last, _)) = self.heard.replace((stamp, time)).filter(|(last, _)| *last < stamp) else { return };
        self.advanced = time;
        if !self.is_localiser && Duration::from_nanos(stamp - last) > STALE_AFTER {
            self.outages.retain(|outage| Duration::from_nanos(stamp - outage.end) < LONGEST_BUFFER);
            self.outages.push(last..stamp);
        }
    }

    /// Whether the link has yet to reach a moment, but is near enough to do so soon.
    pub fn is_behind(&self, moment: Moment) -> bool {
        let lag = |((latest, _), asked): ((u64, Time), u64)| Duration::from_nanos(asked.saturating_sub(latest));
        self.heard.zip(self.stamp_at(moment)).map(lag).is_some_and(|lag| self.slack() < lag && lag <= MAX_DELAY)
    }

    /// How long the last transform holds. A localiser's is slow to change.
    fn slack(&self) -> Duration {
        if self.is_localiser { STALE_AFTER } else { MAX_EXTRAPOLATION }
    }

    /// The stamp that a moving link has at a moment.
    fn stamp_at(&self, moment: Moment) -> Option<u64> {
        let (latest, heard) = self.heard?;
        // The clock has been set back since, so its stamps are those of another run.
        if self.first_heard.since(moment.time) > STALE_AFTER {
            return None;
        }
        let by_stamp = u64::try_from(moment.stamp_ns).ok().filter(|&stamp| stamp > 0 && !self.is_unstamped);
        // Unless both have stamps, the times of arrival must do.
        by_stamp.or_else(|| latest.checked_add_signed(moment.time.as_nanos() - heard.as_nanos()))
    }
}

pub fn to_affine(transform: &Transform) -> DAffine3 {
    let (t, q) = (transform.translation(), transform.rotation());
    DAffine3::from_rotation_translation(DQuat::from_xyzw(q.x, q.y, q.z, q.w), DVec3::new(t.x, t.y, t.z))
}

fn describe_limit() -> String {
    format!("the limit of {MAX_FRAMES} TF frames is reached: silent ones give way to live ones")
}
