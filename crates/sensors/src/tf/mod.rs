//! The transform tree, built from `/tf` and `/tf_static`.
//!
//! [`Transforms`] takes in each [`StampedTransform`], and answers where one frame is in another. The answer is a
//! [`Pose`], which carries any doubt about it, or a [`TfError`].
//!
//! - `tree`: all frames, and the path between two of them. It has one link for each child frame.
//! - `link`: one frame's link to its parent. It has one track for each publisher, so that conflicts are noticed.
//! - `track`: the history of one publisher's transforms for one link.
//! - `rigid`: the translation and rotation that a track stores.
//! - `body`: finds the robot's own frames in the tree.
//! - `path`: where the robot has been over an interval.

mod body;
mod link;
mod path;
mod rigid;
#[cfg(test)]
mod tests;
mod track;
mod tree;

use std::sync::Arc;
use std::time::Duration;

use glam::{DAffine3, DQuat, DVec3};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Arrival, Moment};
use crate::clock::{Clock, Time};
use crate::doubt::{Check, Doubt, Observation};
use crate::wait;
pub use path::PathError;
use rigid::Rigid;
use track::{LinkRole, Track};
use tree::{FrameChain, Tree};

/// Transforms are kept this much longer than camera frames, as a slow model may ask about a frame well after it was
/// shown.
const BUFFER_MARGIN: Duration = Duration::from_secs(30);
const LONGEST_BUFFER: Duration = Duration::from_secs(150);
/// If a moving link has not been updated for this long, its frame could be anywhere.
pub const STALE_AFTER: Duration = Duration::from_secs(2);
/// How long a new subscription may take to hear from every publisher. Fast DDS offers a latched message again with each
/// heartbeat, and those are 3 s apart, so this must be longer.
const SUBSCRIBING_TIME: Duration = Duration::from_secs(5);
/// How often the static transforms are read again while two of them contradict each other.
const REREAD_INTERVAL: Duration = Duration::from_secs(30);

/// One transform of `/tf` or `/tf_static`.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "the names say it")]
pub struct StampedTransform {
    pub parent: String,
    pub child: String,
    pub translation: DVec3,
    pub rotation: DQuat,
    /// `None` for a static transform, and zero if the publisher sets none.
    pub stamp_ns: Option<u64>,
}

/// A transform that takes points from one frame into another. Its `time` is `None` if all links between the two frames
/// are static.
pub type Pose = Observation<DAffine3>;

/// Why there is no pose.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum TfError {
    #[error("TF has no frame {name:?}; its frames are: {known}")]
    UnknownFrame { name: String, known: String },
    #[error("TF does not connect {0} with {1}")]
    Disconnected(String, String),
    #[error("TF has no transform to {0} for that time")]
    NotAtThatTime(String),
}

/// All transforms received so far, and the lookups on them.
pub struct Transforms {
    /// The frame of the robot's body, if the user has named it.
    robot_frame: Option<String>,
    /// The frame of the site's places, which counts as the map's.
    site_frame: Option<String>,
    namespace: String,
    /// How long transforms are kept.
    buffer: Duration,
    tree: Mutex<Tree>,
    clock: Arc<dyn Clock>,
    /// Until this time, a new subscription may not have heard from every publisher.
    discovery_until: Mutex<Time>,
    /// When we last asked to resubscribe to the static transforms.
    last_reread: Mutex<Option<Time>>,
    /// Notified for each transform that arrives.
    changed: Notify,
}

impl Transforms {
    /// An empty tree. Without a `robot_frame`, the usual names are tried.
    pub(super) fn new(robot_frame: Option<String>, namespace: &str, history: Duration, clock: Arc<dyn Clock>) -> Self {
        Self {
            robot_frame,
            site_frame: None,
            namespace: namespace.to_owned(),
            buffer: (history + BUFFER_MARGIN).min(LONGEST_BUFFER),
            tree: Mutex::default(),
            discovery_until: Mutex::new(clock.now()),
            last_reread: Mutex::default(),
            changed: Notify::new(),
            clock,
        }
    }

    /// Gives poses in this frame, where TF has it, whatever it is called.
    pub(super) fn with_site_frame(self, site_frame: Option<String>) -> Self {
        Self { site_frame, ..self }
    }

    /// Notes that a TF topic has just been subscribed to, so that [`Self::wait_for`] waits for its publishers.
    pub(super) fn note_new_subscription(&self) {
        *self.discovery_until.lock() = self.clock.now() + SUBSCRIBING_TIME;
    }

    /// Whether to resubscribe to the static transforms, in order to settle a conflict between two of them.
    ///
    /// One of the two may be from a node that has exited, as after a restart with a new calibration. A new subscription
    /// receives only the transforms whose publishers still run, and a later call of this function forgets the others.
    pub(super) fn should_resubscribe_static(&self) -> bool {
        let now = self.clock.now();
        let mut last_reread = self.last_reread.lock();
        let mut tree = self.tree.lock();
        if let Some(time) = *last_reread
            && now.since(time) > SUBSCRIBING_TIME
        {
            for link in tree.links.values_mut() {
                link.forget_static_before(time);
            }
        }
        let is_due = last_reread.is_none_or(|time| now.since(time) > REREAD_INTERVAL);
        let is_wanted = is_due && tree.links.values().any(|link| link.has_static_conflict(now));
        if is_wanted {
            *last_reread = Some(now);
        }
        is_wanted
    }

    /// Runs a lookup. If it fails while a new subscription is still discovering publishers, it is retried as transforms
    /// arrive.
    pub async fn wait_for<T, E>(&self, lookup: impl Fn(&Self) -> Result<T, E>) -> Result<T, E> {
        let timeout = self.discovery_until.lock().since(self.clock.now());
        wait::until(|| lookup(self).is_ok(), &self.changed, timeout, &*self.clock).await;
        lookup(self)
    }

    /// Whether the transforms that place `frame` or the robot at `moment` are missing, but may still arrive.
    pub fn is_behind(&self, frame: &str, moment: Moment) -> bool {
        let robot = self.robot_frame();
        let tree = self.tree.lock();
        let links = [tree.ancestry(normalise(frame)), tree.ancestry(&robot)].concat();
        links.into_iter().filter_map(|child| tree.links.get(child)).any(|link| link.latest_track().is_behind(moment))
    }

    /// Waits for as long as [`Self::is_behind`] holds, up to a short timeout.
    pub async fn catch_up(&self, frame: &str, moment: Moment) {
        wait::while_behind(|| self.is_behind(frame, moment), &self.changed, moment.time, &*self.clock).await;
    }

    /// Forgets all transforms.
    pub(super) fn clear(&self) {
        *self.tree.lock() = Tree::default();
    }

    /// Stores a transform, and wakes the lookups that are waiting.
    pub(super) fn add(&self, new: &StampedTransform, arrival: Arrival) {
        self.tree.lock().add(new, arrival, self.buffer);
        self.changed.notify_waiters();
    }

    /// A warning for the user, if frames were recently evicted because the tree was full.
    pub(super) fn limit_reached(&self) -> Option<String> {
        self.tree.lock().limit_reached(self.clock.now())
    }

    /// The current doubts about all links.
    pub fn doubt(&self) -> Doubt {
        let now = self.clock.now();
        let mut doubt = Doubt::default();
        for (child, link) in &self.tree.lock().links {
            doubt.add(&link.check(now, child));
        }
        doubt
    }

    /// Whether no transform has been heard.
    pub fn is_empty(&self) -> bool {
        self.tree.lock().links.is_empty()
    }

    /// Where `frame` is in `reference`, at the latest time for which the links between them are known.
    pub fn lookup(&self, frame: &str, reference: &str) -> Result<Pose, TfError> {
        let (frame, reference) = (normalise(frame), normalise(reference));
        let now = self.clock.now();
        let tree = self.tree.lock();
        let path = tree.path(frame, reference)?;
        let time = latest_common_time(&tree, &path, now);
        let at = time.unwrap_or(now);
        let (pose, doubt) = compose(&path, |child| {
            let link = &tree.links[child];
            Ok((link.latest_track().pose_near(at), link.check(at, child)))
        })?;
        let age = now.since(at);
        let staleness = Check::Age.doubt_if(age > STALE_AFTER, || {
            format!("the pose of {frame} is stale: TF has not moved on for {} s", age.as_secs())
        });
        Ok(Observation::new(pose, time, doubt.and(&staleness)))
    }

    /// Where `frame` was in `reference` at a moment.
    pub fn lookup_at(&self, frame: &str, reference: &str, moment: Moment) -> Result<Pose, TfError> {
        let tree = self.tree.lock();
        let path = tree.path(normalise(frame), normalise(reference))?;
        // Each link is read at the moment itself, so that one which is seldom published does not make the rest old.
        let (pose, doubt) = compose(&path, |child| {
            tree.links[child].at(moment, child).ok_or_else(|| TfError::NotAtThatTime(child.to_owned()))
        })?;
        let is_static = path.links().all(|child| tree.links[child].is_static());
        let time = if is_static { None } else { Some(moment.time) };
        Ok(Observation::new(pose, time, doubt))
    }

    /// Takes points from one frame at one moment into another frame at another moment. The robot's odometry gives the
    /// motion in between.
    pub fn lookup_across(&self, from: (&str, Moment), into: (&str, Moment)) -> Result<Pose, TfError> {
        let fixed = self.odometry_frame(from.0);
        let mut doubt = Doubt::default();
        let source = self.lookup_at(from.0, &fixed, from.1)?.inherit(&mut doubt);
        let target = self.lookup_at(into.0, &fixed, into.1)?.inherit(&mut doubt);
        let tree = self.tree.lock();
        for child in tree.path(normalise(from.0), &fixed)?.links() {
            doubt.add(&tree.links[child].latest_track().check_continuity(from.1.time, into.1.time, child));
        }
        Ok(Observation::new(target.inverse() * source, Some(from.1.time), doubt))
    }

    /// The parent of a frame, or `None` for a root or an unknown frame.
    pub fn parent(&self, frame: &str) -> Option<String> {
        Some(self.tree.lock().links.get(normalise(frame))?.parent().to_owned())
    }

    /// The frames whose parent is `frame`.
    pub fn children(&self, frame: &str) -> Vec<String> {
        let tree = self.tree.lock();
        tree.links
            .iter()
            .filter(|(_, link)| link.parent() == normalise(frame))
            .map(|(child, _)| child.clone())
            .collect()
    }

    /// The pose, in `frame`, of each frame that is joined to it by static links alone. Poses in doubt are left out.
    pub fn fixed_neighbours(&self, frame: &str) -> Vec<DAffine3> {
        let frames: Vec<_> = self.tree.lock().frames().map(str::to_owned).collect();
        let poses = frames.iter().filter_map(|other| self.lookup(other, frame).ok());
        poses.filter(|pose| pose.time.is_none()).filter_map(|pose| pose.trusted().copied()).collect()
    }
}

/// The latest time for which all moving links of a path are known, or `None` if the path is static.
fn latest_common_time(tree: &Tree, path: &FrameChain<'_>, now: Time) -> Option<Time> {
    let moving: Vec<&Track> = path
        .links()
        .map(|child| tree.links[child].latest_track())
        .filter(|track| track.role != LinkRole::Static)
        .collect();
    let others_advance = moving.iter().any(|track| track.has_advanced());
    let last_known = || moving.iter().map(|track| (track.role, track.last_known(others_advance)));
    // A localiser's correction stays valid for a while, so it limits the time only once it is stale, or if no other
    // link moves.
    let limits_time = |&(role, time): &(LinkRole, Time)| role == LinkRole::Motion || now.since(time) > STALE_AFTER;
    let time = last_known().filter(limits_time).map(|(_, time)| time).min();
    time.or_else(|| last_known().map(|(_, time)| time).min())
}

/// Multiplies the links of a path into one transform, and collects their doubts. `read` gives each link's transform,
/// by its child frame.
fn compose(
    path: &FrameChain<'_>,
    read: impl Fn(&str) -> Result<(Rigid, Doubt), TfError>,
) -> Result<(DAffine3, Doubt), TfError> {
    let mut doubt = Doubt::default();
    let mut into_common_ancestor = |links: &[&str]| {
        let mut pose = DAffine3::IDENTITY;
        for child in links {
            let (link, link_doubt) = read(child)?;
            doubt.add(&link_doubt);
            pose = link.to_affine() * pose;
        }
        Ok::<_, TfError>(pose)
    };
    let pose = into_common_ancestor(&path.from_reference)?.inverse() * into_common_ancestor(&path.from_frame)?;
    Ok((pose, doubt))
}

/// A frame's name without white space around it, or the leading slash that drivers from ROS 1 add.
fn normalise(frame: &str) -> &str {
    frame.trim().trim_start_matches('/')
}
