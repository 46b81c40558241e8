//! The methods of [`Transforms`] that find the robot in the tree: its body, the frames in which it moves (such as the
//! map), and the frames that belong to other robots.

use std::collections::BTreeSet;
use std::time::Duration;

use super::track::Track;
use super::tree::Tree;
use super::{Transforms, normalise};
use crate::clock::Time;
use crate::conventions::{BASE_FOOTPRINT, BASE_LINK, BODY_FRAMES, base_name, names_downward_frame};

impl Transforms {
    /// The frame of the robot's body.
    pub fn robot_frame(&self) -> String {
        self.robot_frame.clone().unwrap_or_else(|| {
            let tree = self.tree.lock();
            BODY_FRAMES.into_iter().find_map(|name| self.own_frame(&tree, name)).unwrap_or(BASE_LINK).to_owned()
        })
    }

    /// Finds this robot's frame called `name`, which may have a prefix, as in `r1/base_link`.
    ///
    /// A prefix that matches the node's namespace is preferred, and then no prefix. Any other prefix is accepted only
    /// if the node has no namespace and there is just one such frame, so we never guess among several robots.
    fn own_frame<'a>(&self, tree: &'a Tree, name: &str) -> Option<&'a str> {
        let named: BTreeSet<_> = tree.frames().filter(|frame| base_name(frame) == name).collect();
        let has_own_prefix = |frame: &&str| {
            frame.rsplit_once('/').is_some_and(|(prefix, _)| self.namespace.ends_with(&format!("/{prefix}")))
        };
        if let Some(prefixed) = named.iter().copied().find(has_own_prefix) {
            return Some(prefixed);
        }
        if let Some(unprefixed) = named.get(name) {
            return Some(unprefixed);
        }
        if self.namespace == "/" && named.len() == 1 { named.first().copied() } else { None }
    }

    /// Whether TF puts a frame on a body that is not this robot's.
    pub fn is_on_other_robot(&self, frame: &str) -> bool {
        let robot = self.robot_frame();
        let tree = self.tree.lock();
        let above = tree.ancestry(normalise(frame));
        let is_body = |name: &str| {
            // A camera or an arm may have a frame such as `camera_base_link`. Such a name counts as a body only if
            // there is a moving link above it.
            let drives = || tree.moving_link_above(name).is_some();
            [BASE_LINK, BASE_FOOTPRINT]
                .iter()
                .any(|body| base_name(name) == *body || (name.ends_with(body) && drives()))
        };
        let own = tree.ancestry(&robot);
        let Some(body) = above.iter().rfind(|name| is_body(name)) else { return false };
        if above.contains(&robot.as_str()) || own.contains(body) {
            return false;
        }
        // Two body frames of one robot may be unconnected for a while. So this body is another robot's only if the
        // tree also has a body with a different prefix.
        tree.frames().any(|other| (other == robot || is_body(other)) && body_prefix(other) != body_prefix(body))
    }

    /// Whether the z axis of the robot's body points down, as an aircraft's or a boat's does.
    pub fn is_body_inverted(&self) -> bool {
        /// A body that is tilted by up to 45° from upside down counts.
        const DOWNWARD: f64 = -std::f64::consts::FRAC_1_SQRT_2;
        let robot = self.robot_frame();
        let world = self.map_frame_of(&robot);
        // Which way is up does not depend on how old the pose is.
        match self.lookup(&robot, &world).map(|pose| pose.ignore_doubt().z_axis.z) {
            Ok(z) if world != robot => {
                let upward = if names_downward_frame(&world) { -z } else { z };
                upward < DOWNWARD
            }
            _ => names_downward_frame(&robot),
        }
    }

    /// How long before `time` the robot's own motion was stamped `stamp_ns`. This gives the age of a message whose
    /// stamp is not on the wall clock, as in a simulator.
    pub fn delay_of(&self, stamp_ns: i64, time: Time) -> Option<Duration> {
        self.read_own_motion(|track| track.delay_of(stamp_ns, time))?
    }

    /// Whether the stamps of the robot's own motion advance, so that they can serve as a clock.
    pub fn has_clock(&self) -> bool {
        self.read_own_motion(Track::has_advanced).unwrap_or(false)
    }

    /// Reads the first moving link above the robot's body, which is usually its odometry.
    fn read_own_motion<T>(&self, read: impl FnOnce(&Track) -> T) -> Option<T> {
        let robot = self.robot_frame();
        let tree = self.tree.lock();
        Some(read(tree.links[tree.moving_link_above(&robot)?].latest_track()))
    }

    /// The frame in which to say where `frame` is: the site's or the map's above it, or else the top of its tree.
    pub fn map_frame_of(&self, frame: &str) -> String {
        let is_above = |site: &&String| self.tree.lock().ancestry(normalise(frame)).contains(&site.as_str());
        self.site_frame.as_ref().filter(is_above).cloned().unwrap_or_else(|| self.named_or_top("map", frame))
    }

    /// The `odom` frame above `frame`, or else the top of its tree. Motion in it is smooth, whereas a pose in the map
    /// can jump.
    pub fn odometry_frame(&self, frame: &str) -> String {
        self.named_or_top("odom", frame)
    }

    /// The nearest frame at or above `frame` that is called `word`, with any prefix, or else the top of the tree.
    fn named_or_top(&self, word: &str, frame: &str) -> String {
        let tree = self.tree.lock();
        let above = tree.ancestry(normalise(frame));
        let named = above.iter().find(|name| base_name(name) == word);
        named.or(above.last()).copied().unwrap_or(frame).to_owned()
    }

    /// Whether a frame is one in which the robot moves, such as the map's.
    pub fn is_above_robot(&self, frame: &str) -> bool {
        let robot = self.robot_frame();
        let tree = self.tree.lock();
        tree.moving_link_above(&robot).is_some_and(|link| tree.ancestry(link)[1..].contains(&normalise(frame)))
    }
}

/// What comes before the usual name of a body, such as `r2/` in `r2/base_link`. Any other name is returned whole.
fn body_prefix(frame: &str) -> &str {
    BODY_FRAMES.iter().find_map(|body| frame.strip_suffix(body)).unwrap_or(frame)
}
