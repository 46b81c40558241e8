//! The transform tree. Its ages come from when transforms arrived, and not from their stamps.

mod tree;

use std::sync::Arc;
use std::time::Duration;

use glam::{DAffine3, DQuat, DVec3};
use parking_lot::Mutex;
use tokio::sync::Notify;
use transforms::time::{Stamp, Timestamp};

use crate::clock::{Clock, Time};
use crate::wait;
use tree::{Edge, Tree, to_affine};

/// Transforms are kept for as long as frames are, and this much more for a slow model to look at one.
const BUFFER_MARGIN: Duration = Duration::from_secs(30);
const LONGEST_BUFFER: Duration = Duration::from_secs(150);
const STALE_AFTER: Duration = Duration::from_secs(2);
/// How long a new subscription may take to hear all publishers: longer than the 3 s between Fast
/// DDS's heartbeats, which are what offer a latched message again.
const FILLING: Duration = Duration::from_secs(5);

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

/// Where one frame is in another.
#[derive(Debug, Clone, Copy)]
pub struct Pose {
    /// Takes points from the frame into the reference.
    pub transform: DAffine3,
    /// The age of the oldest transform between the two frames; `None` if all of them are static.
    pub age: Option<Duration>,
}

/// When a sensor's message was taken.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    /// On the clock that TF has too. It is zero if the publisher sets none.
    pub stamp_ns: i64,
    /// On the engine's clock.
    pub time: Time,
}

/// Why there is no pose.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum TfError {
    #[error("TF has no frame {name:?}; its frames are: {known}")]
    UnknownFrame { name: String, known: String },
    #[error("TF does not connect {0} with {1}")]
    Disconnected(String, String),
    #[error("TF is stale or out of step: the transform to {child} was last heard {seconds} s ago")]
    NoCommonTime { child: String, seconds: u64 },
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
    heard: Notify,
}

impl Moment {
    /// Stamps are exact, but they repeat when a bag loops or a clock stops, so they count only
    /// between messages that came at about the same time.
    pub(crate) fn apart_from(self, other: Self) -> Duration {
        let by_time = self.time.abs_diff(other.time);
        if self.stamp_ns == 0 || other.stamp_ns == 0 || by_time > Duration::from_secs(1) {
            return by_time;
        }
        // The small second term decides between messages with equal stamps.
        Duration::from_nanos(self.stamp_ns.abs_diff(other.stamp_ns)) + by_time / 1000
    }
}

impl Pose {
    /// Whether the robot may have moved since.
    pub fn is_stale(&self) -> bool {
        self.age.is_some_and(|age| age > STALE_AFTER)
    }

    /// The direction of the frame's x axis, anticlockwise from the reference's, in radians.
    pub fn yaw(&self) -> f64 {
        self.transform.x_axis.truncate().to_angle()
    }
}

impl Transforms {
    /// An empty tree. Without a `robot_frame`, the usual names are tried.
    pub(super) fn new(robot_frame: Option<String>, namespace: &str, history: Duration, clock: Arc<dyn Clock>) -> Self {
        let buffer = (history + BUFFER_MARGIN).min(LONGEST_BUFFER);
        Self {
            robot_frame,
            namespace: namespace.to_owned(),
            buffer,
            tree: Mutex::new(Tree::new(buffer)),
            filling_until: Mutex::new(clock.now()),
            heard: Notify::new(),
            clock,
        }
    }

    /// Notes that a TF topic has just been subscribed to.
    pub(super) fn expect_more(&self) {
        *self.filling_until.lock() = self.clock.now() + FILLING;
    }

    /// Repeats a failed lookup as transforms come, for as long as the tree may still be filling.
    pub async fn wait_for<T, E>(&self, lookup: impl Fn(&Self) -> Result<T, E>) -> Result<T, E> {
        let patience = self.filling_until.lock().since(self.clock.now());
        wait::until(|| lookup(self).is_ok(), &self.heard, patience, &*self.clock).await;
        lookup(self)
    }

    /// Whether transforms that place a frame or the robot at a moment may still be on their way.
    pub(crate) fn is_behind(&self, frame: &str, moment: Moment) -> bool {
        let robot = self.robot_frame();
        let tree = self.tree.lock();
        let links = [tree.ancestry(plain(frame)), tree.ancestry(&robot)].concat();
        links.into_iter().filter_map(|child| tree.edges.get(child)).any(|edge| edge.is_behind(moment))
    }

    /// Waits for such transforms.
    pub(crate) async fn catch_up(&self, frame: &str, moment: Moment) {
        wait::while_behind(|| self.is_behind(frame, moment), &self.heard, moment.time, &*self.clock).await;
    }

    /// Forgets all transforms.
    pub(super) fn clear(&self) {
        *self.tree.lock() = Tree::new(self.buffer);
    }

    /// Adds a transform that arrived at `time`. One that is no rigid motion, or would close a
    /// loop, is ignored.
    pub(super) fn add(&self, new: &StampedTransform, time: Time) {
        self.tree.lock().add(new, time);
        self.heard.notify_waiters();
    }

    /// Says that frames have lately been dropped for lack of room, if they have.
    pub(super) fn limit_reached(&self) -> Option<String> {
        self.tree.lock().limit_reached(self.clock.now())
    }

    /// Whether no transform has been heard.
    pub fn is_empty(&self) -> bool {
        self.tree.lock().edges.is_empty()
    }

    /// The frame of the robot's body.
    pub fn robot_frame(&self) -> String {
        self.robot_frame.clone().unwrap_or_else(|| {
            let tree = self.tree.lock();
            let frames = tree.frames();
            let mut usual = ["base_link", "base_footprint", "body", "base"].into_iter();
            usual.find_map(|name| self.own_frame(&frames, name)).unwrap_or("base_link").to_owned()
        })
    }

    /// The frame of this name that is this robot's, by its prefix. Among several robots, none is guessed.
    fn own_frame<'a>(&self, frames: &[&'a str], name: &str) -> Option<&'a str> {
        let named = || frames.iter().copied().filter(|frame| last_word(frame) == name);
        let has_own_prefix = |frame: &str| {
            frame.rsplit_once('/').is_some_and(|(prefix, _)| self.namespace.ends_with(&format!("/{prefix}")))
        };
        named()
            .find(|frame| has_own_prefix(frame))
            .or_else(|| named().find(|frame| *frame == name))
            .or_else(|| named().next().filter(|_| self.namespace == "/" && named().count() == 1))
    }

    /// The frame in which to say where `frame` is: the map above it, or else the top of its tree.
    pub fn reference_for(&self, frame: &str) -> String {
        let tree = self.tree.lock();
        let above = tree.ancestry(plain(frame));
        above.iter().find(|name| last_word(name) == "map").or(above.last()).map_or(frame, |name| name).to_owned()
    }

    /// Where `frame` is in `reference`, at the latest time that TF can tell.
    pub fn lookup(&self, frame: &str, reference: &str) -> Result<Pose, TfError> {
        let frame = plain(frame);
        let reference = plain(reference);
        let now = self.clock.now();
        let tree = self.tree.lock();
        let moving: Vec<_> = tree
            .path(frame, reference)?
            .into_iter()
            .map(|child| (child, &tree.edges[child]))
            .filter(|(_, edge)| edge.heard.is_some())
            .collect();
        // A link that is repeated with an old stamp, as by a localiser whose scans have stopped,
        // holds the whole chain at that time.
        let leader = moving.iter().map(|(_, edge)| edge.advanced).max();
        let age_of = |edge: &Edge| Some(now.since(edge.heard?.1).max(leader?.since(edge.advanced)));
        let stalest = moving.iter().map(|(child, edge)| (age_of(edge), *child)).max();
        let age = stalest.and_then(|(age, _)| age);
        if frame == reference {
            return Ok(Pose { transform: DAffine3::IDENTITY, age });
        }

        let found = tree.registry.latest_common_time(reference, frame).and_then(|latest| {
            let time = match latest {
                Stamp::Static => Timestamp::from_nanos(1),
                Stamp::At(latest) => latest,
            };
            tree.registry.get_transform(reference, frame, time)
        });
        let found = found.map_err(|_| TfError::NoCommonTime {
            child: stalest.map_or(frame, |(_, child)| child).to_owned(),
            seconds: age.unwrap_or_default().as_secs(),
        })?;
        Ok(Pose { transform: to_affine(&found), age })
    }

    /// Takes points from `frame` into `reference`, as they were at a moment.
    pub fn lookup_at(&self, frame: &str, reference: &str, moment: Moment) -> Result<DAffine3, TfError> {
        let (frame, reference) = (plain(frame), plain(reference));
        let tree = self.tree.lock();
        let links = tree.path(frame, reference)?;
        // Each link is read by itself, so that a slow one does not hold the others back in time.
        let up_from = |start: &str| {
            let own = tree.ancestry(start).into_iter().take_while(|child| links.contains(child));
            own.into_iter().try_fold(DAffine3::IDENTITY, |below, child| {
                Ok(tree.link_at(child, moment).ok_or_else(|| TfError::NotAtThatTime(child.to_owned()))? * below)
            })
        };
        Ok(up_from(reference)?.inverse() * up_from(frame)?)
    }

    /// The highest frame above `frame` that moves smoothly: a map's can jump.
    pub(crate) fn odometry_frame(&self, frame: &str) -> String {
        let tree = self.tree.lock();
        let above = tree.ancestry(plain(frame));
        above.iter().find(|name| last_word(name) == "odom").or(above.last()).map_or(frame, |name| name).to_owned()
    }

    /// Whether a frame is one in which the robot moves, such as the map's.
    pub(crate) fn is_above_robot(&self, frame: &str) -> bool {
        let robot = self.robot_frame();
        let tree = self.tree.lock();
        let above = tree.ancestry(&robot);
        let moving = above.iter().position(|name| tree.edges.get(*name).is_some_and(|edge| edge.heard.is_some()));
        moving.is_some_and(|link| above[link + 1..].contains(&plain(frame)))
    }

    pub(crate) fn parent(&self, frame: &str) -> Option<String> {
        Some(self.tree.lock().edges.get(plain(frame))?.parent.clone())
    }

    pub(crate) fn children(&self, frame: &str) -> Vec<String> {
        let tree = self.tree.lock();
        tree.edges.iter().filter(|(_, edge)| edge.parent == plain(frame)).map(|(child, _)| child.clone()).collect()
    }
}

/// ROS 1 drivers put a slash before frame names.
fn plain(frame: &str) -> &str {
    frame.trim().trim_start_matches('/')
}

fn last_word(frame: &str) -> &str {
    frame.rsplit('/').next().unwrap_or(frame)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree_in(namespace: &str) -> Transforms {
        Transforms::new(None, namespace, Duration::ZERO, Arc::new(crate::clock::SystemClock::default()))
    }

    fn add(tf: &Transforms, parent: &str, child: &str, x: f64, seconds: Option<f64>) {
        let transform = StampedTransform {
            parent: parent.into(),
            child: child.into(),
            translation: DVec3::X * x,
            rotation: DQuat::IDENTITY,
            stamp_ns: seconds.map(|seconds| (seconds * 1e9) as u64),
        };
        tf.add(&transform, tf.clock.now());
    }

    fn x(tf: &Transforms, frame: &str) -> f64 {
        tf.lookup(frame, "odom").unwrap().transform.translation.x
    }

    fn x_at(tf: &Transforms, seconds: f64) -> Option<f64> {
        let moment = Moment { stamp_ns: (seconds * 1e9) as i64, time: tf.clock.now() };
        tf.lookup_at("base_link", "odom", moment).ok().map(|pose| pose.translation.x)
    }

    #[test]
    fn the_pose_follows_time_that_jumps_back_or_stands_still() {
        let tf = tree_in("/");
        add(&tf, "base_link", "laser", 0.5, None);
        for (position, seconds) in [(1.0, 100.0), (2.0, 99.7), (3.0, 5.0), (4.0, 5.0), (5.0, 0.0), (6.0, 0.1)] {
            add(&tf, "odom", "base_link", position, Some(seconds));
            assert_eq!(x(&tf, "laser"), position + 0.5);
        }
    }

    #[test]
    fn a_stamp_between_two_transforms_is_interpolated() {
        let tf = tree_in("/");
        add(&tf, "/odom", "base_link", 0.0, Some(1.0));
        add(&tf, "odom", "/base_link", 2.0, Some(3.0));
        assert_eq!(x_at(&tf, 1.5), Some(0.5));
    }

    #[test]
    fn no_pose_is_made_up_for_an_outage_unless_nothing_moved() {
        let tf = tree_in("/");
        for (position, seconds) in [(0.0, 1.0), (1.0, 2.0), (5.0, 9.0), (5.0, 19.0)] {
            add(&tf, "odom", "base_link", position, Some(seconds));
        }
        assert_eq!(
            [1.5, 2.1, 4.0, 9.0, 14.0, 19.3].map(|seconds| x_at(&tf, seconds)),
            [Some(0.5), Some(1.0), None, Some(5.0), Some(5.0), None]
        );
    }

    #[test]
    fn a_frame_can_change_its_parent_but_not_close_a_loop() {
        let tf = tree_in("/");
        add(&tf, "odom", "table", 3.0, None);
        add(&tf, "odom", "hand", 1.0, None);
        add(&tf, "table", "cup", 0.0, Some(1.0));
        add(&tf, "hand", "cup", 0.0, Some(2.0));
        add(&tf, "cup", "odom", 9.0, None);
        add(&tf, "odom", "hand", f64::NAN, None);
        assert_eq!(x(&tf, "cup"), 1.0);
        assert_eq!(tf.reference_for("cup"), "odom");
    }

    #[test]
    fn short_lived_frames_push_out_neither_old_nor_new_live_ones() {
        for stamp in [Some(1.0), None] {
            let tf = tree_in("/");
            add(&tf, "odom", "base_link", 1.0, Some(1.0));
            add(&tf, "base_link", "laser", 0.5, None);
            (0..5000).for_each(|number| add(&tf, "base_link", &format!("tag{number}"), 0.0, stamp));
            add(&tf, "map", "odom", 10.0, Some(1.0));
            assert_eq!(tf.lookup("laser", "map").unwrap().transform.translation.x, 11.5);
            assert!(tf.tree.lock().edges.len() <= tree::MAX_FRAMES);
            assert!(tf.limit_reached().unwrap().contains("4096 TF frames"));
        }
    }

    #[test]
    fn the_robot_is_not_guessed_among_several() {
        let tf = tree_in("/");
        add(&tf, "odom", "r1/base_link", 1.0, None);
        assert_eq!(tf.robot_frame(), "r1/base_link");
        add(&tf, "odom", "r2/base_link", 2.0, None);
        assert!(matches!(tf.lookup(&tf.robot_frame(), "odom"), Err(TfError::UnknownFrame { .. })));
    }

    #[test]
    fn a_namespaced_robot_takes_only_its_own_prefix() {
        let tf = tree_in("/r2");
        add(&tf, "odom", "r1/base_link", 1.0, None);
        assert_eq!(tf.robot_frame(), "base_link");
        add(&tf, "odom", "base_link", 1.0, None);
        add(&tf, "odom", "r2/base_link", 2.0, None);
        assert_eq!(tf.robot_frame(), "r2/base_link");
    }
}
