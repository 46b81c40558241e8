//! The transform tree.
//!
//! [`Transforms`] answers where one frame is in another, as an [`Observation`]. Its `Tree` has a
//! `Link` for each frame. A link keeps a `Track` for each of its publishers, so that two which
//! disagree are noticed, and a track keeps that publisher's transforms in the order of their stamps.

mod body;
mod link;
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
use rigid::Rigid;
use track::LinkRole;
use tree::{FrameChain, Tree};

/// Transforms are kept for as long as frames are, and this much more for a slow model to look at one.
const BUFFER_MARGIN: Duration = Duration::from_secs(30);
const LONGEST_BUFFER: Duration = Duration::from_secs(150);
/// After this long without news of a moving link, its frame may be anywhere.
pub const STALE_AFTER: Duration = Duration::from_secs(2);
/// How long a new subscription may take to hear all publishers: longer than the 3 s between Fast
/// DDS's heartbeats, which are what offer a latched message again.
const FILLING: Duration = Duration::from_secs(5);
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

/// What takes points from one frame into another. It has no time if all links between them are static.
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

/// The transforms that have been heard.
pub struct Transforms {
    robot_frame: Option<String>,
    namespace: String,
    buffer: Duration,
    tree: Mutex<Tree>,
    clock: Arc<dyn Clock>,
    filling_until: Mutex<Time>,
    /// When the static transforms were last read again.
    reread: Mutex<Option<Time>>,
    heard: Notify,
}

impl Transforms {
    /// An empty tree. Without a `robot_frame`, the usual names are tried.
    pub(super) fn new(robot_frame: Option<String>, namespace: &str, history: Duration, clock: Arc<dyn Clock>) -> Self {
        Self {
            robot_frame,
            namespace: namespace.to_owned(),
            buffer: (history + BUFFER_MARGIN).min(LONGEST_BUFFER),
            tree: Mutex::default(),
            filling_until: Mutex::new(clock.now()),
            reread: Mutex::default(),
            heard: Notify::new(),
            clock,
        }
    }

    /// Notes that a TF topic has just been subscribed to.
    pub(super) fn expect_more(&self) {
        *self.filling_until.lock() = self.clock.now() + FILLING;
    }

    /// Whether to subscribe to the static transforms anew. Of two that contradict each other, one
    /// may be from a node that has ended, as after a restart with a new calibration. Only those
    /// whose publishers still run are sent again, and the others are then forgotten.
    pub(super) fn wants_static_again(&self) -> bool {
        let now = self.clock.now();
        let mut reread = self.reread.lock();
        let mut tree = self.tree.lock();
        if let Some(time) = reread.filter(|time| now.since(*time) > FILLING) {
            tree.links.values_mut().for_each(|link| link.forget_static_before(time));
        }
        let is_due = reread.is_none_or(|time| now.since(time) > REREAD_INTERVAL);
        let is_wanted = is_due && tree.links.values().any(|link| link.has_static_rival(now));
        if is_wanted {
            *reread = Some(now);
        }
        is_wanted
    }

    /// Repeats a failed lookup as transforms come, for as long as the tree may still be filling.
    pub async fn wait_for<T, E>(&self, lookup: impl Fn(&Self) -> Result<T, E>) -> Result<T, E> {
        let patience = self.filling_until.lock().since(self.clock.now());
        wait::until(|| lookup(self).is_ok(), &self.heard, patience, &*self.clock).await;
        lookup(self)
    }

    /// Whether transforms that place a frame or the robot at a moment may still be on their way.
    pub fn is_behind(&self, frame: &str, moment: Moment) -> bool {
        let robot = self.robot_frame();
        let tree = self.tree.lock();
        let links = [tree.ancestry(plain(frame)), tree.ancestry(&robot)].concat();
        links.into_iter().filter_map(|child| tree.links.get(child)).any(|link| link.main().is_behind(moment))
    }

    /// Waits for such transforms.
    pub async fn catch_up(&self, frame: &str, moment: Moment) {
        wait::while_behind(|| self.is_behind(frame, moment), &self.heard, moment.time, &*self.clock).await;
    }

    /// Forgets all transforms.
    pub(super) fn clear(&self) {
        *self.tree.lock() = Tree::default();
    }

    pub(super) fn add(&self, new: &StampedTransform, arrival: Arrival) {
        self.tree.lock().add(new, arrival, self.buffer);
        self.heard.notify_waiters();
    }

    /// Says that frames have lately been dropped for lack of room, if they have.
    pub(super) fn limit_reached(&self) -> Option<String> {
        self.tree.lock().limit_reached(self.clock.now())
    }

    /// The doubts that there are now about any link.
    pub fn doubt(&self) -> Doubt {
        let now = self.clock.now();
        self.tree.lock().links.iter().fold(Doubt::default(), |doubt, (child, link)| doubt.and(&link.check(now, child)))
    }

    /// Whether no transform has been heard.
    pub fn is_empty(&self) -> bool {
        self.tree.lock().links.is_empty()
    }

    /// Where `frame` is in `reference`, at the latest time that TF can tell.
    pub fn lookup(&self, frame: &str, reference: &str) -> Result<Pose, TfError> {
        let (frame, reference) = (plain(frame), plain(reference));
        let now = self.clock.now();
        let tree = self.tree.lock();
        let path = tree.path(frame, reference)?;
        let moving =
            || path.links().map(|child| tree.links[child].main()).filter(|track| track.role != LinkRole::Static);
        let others_advance = moving().any(|track| track.has_advanced());
        // A localiser's correction holds for a while, so it holds the rest back only once it is stale.
        let holds_back = |&(role, time): &(LinkRole, Time)| role == LinkRole::Motion || now.since(time) > STALE_AFTER;
        let last_known = || moving().map(|track| (track.role, track.last_known(others_advance)));
        let time = last_known().filter(holds_back).map(|(_, time)| time).min();
        let time = time.or_else(|| last_known().map(|(_, time)| time).min());

        let at = time.unwrap_or(now);
        let pose = compose(&path, |child| {
            let link = &tree.links[child];
            Ok((link.main().around(at), link.check(at, child)))
        })?;
        let age = now.since(at);
        let staleness = Check::Age.doubt_if(age > STALE_AFTER, || {
            format!("the pose of {frame} is stale: TF has not moved on for {} s", age.as_secs())
        });
        Ok(Observation::new(pose.0, time, pose.1.and(&staleness)))
    }

    /// Where `frame` was in `reference` at a moment.
    pub fn lookup_at(&self, frame: &str, reference: &str, moment: Moment) -> Result<Pose, TfError> {
        let tree = self.tree.lock();
        let path = tree.path(plain(frame), plain(reference))?;
        // Each link is read by itself, so that a slow one does not hold the others back in time.
        let (pose, doubt) = compose(&path, |child| {
            tree.links[child].at(moment, child).ok_or_else(|| TfError::NotAtThatTime(child.to_owned()))
        })?;
        let is_static = path.links().all(|child| tree.links[child].is_static());
        Ok(Observation::new(pose, Some(moment.time).filter(|_| !is_static), doubt))
    }

    /// Takes points from one frame at one moment into another frame at another, by the robot's odometry.
    pub fn lookup_across(&self, from: (&str, Moment), into: (&str, Moment)) -> Result<Pose, TfError> {
        let fixed = self.odometry_frame(from.0);
        let mut doubt = Doubt::default();
        let source = self.lookup_at(from.0, &fixed, from.1)?.inherit(&mut doubt);
        let target = self.lookup_at(into.0, &fixed, into.1)?.inherit(&mut doubt);
        let tree = self.tree.lock();
        for child in tree.path(plain(from.0), &fixed)?.links() {
            doubt.add(&tree.links[child].main().check_way(from.1.time, into.1.time, child));
        }
        Ok(Observation::new(target.inverse() * source, Some(from.1.time), doubt))
    }

    pub fn parent(&self, frame: &str) -> Option<String> {
        Some(self.tree.lock().links.get(plain(frame))?.parent().to_owned())
    }

    pub fn children(&self, frame: &str) -> Vec<String> {
        let tree = self.tree.lock();
        tree.links.iter().filter(|(_, link)| link.parent() == plain(frame)).map(|(child, _)| child.clone()).collect()
    }

    /// Where each frame that is fixed to this one lies in it.
    pub fn fixed_neighbours(&self, frame: &str) -> Vec<DAffine3> {
        let frames: Vec<_> = self.tree.lock().frames().map(str::to_owned).collect();
        let poses = frames.iter().filter_map(|other| self.lookup(other, frame).ok());
        poses.filter(|pose| pose.time.is_none()).filter_map(|pose| pose.trusted().copied()).collect()
    }
}

/// Chains the links of a path, each as `read` gives it.
fn compose(
    path: &FrameChain<'_>,
    read: impl Fn(&str) -> Result<(Rigid, Doubt), TfError>,
) -> Result<(DAffine3, Doubt), TfError> {
    let mut doubt = Doubt::default();
    let mut climb = |links: &[&str]| {
        links.iter().try_fold(DAffine3::IDENTITY, |below, child| {
            let (link, link_doubt) = read(child)?;
            doubt.add(&link_doubt);
            Ok(link.to_affine() * below)
        })
    };
    let pose = climb(&path.from_reference)?.inverse() * climb(&path.from_frame)?;
    Ok((pose, doubt))
}

/// ROS 1 drivers put a slash before frame names.
fn plain(frame: &str) -> &str {
    frame.trim().trim_start_matches('/')
}
