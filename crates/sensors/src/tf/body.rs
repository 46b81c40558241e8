//! Which frames of TF are this robot's: its body, the frames in which it moves, and its neighbours'.

use std::collections::BTreeSet;
use std::time::Duration;

use super::track::Track;
use super::tree::Tree;
use super::{Transforms, plain};
use crate::clock::Time;
use crate::conventions::{BODY_FRAMES, last_word, names_downward_frame};

impl Transforms {
    /// The frame of the robot's body.
    pub fn robot_frame(&self) -> String {
        self.robot_frame.clone().unwrap_or_else(|| {
            let tree = self.tree.lock();
            BODY_FRAMES.into_iter().find_map(|name| self.own_frame(&tree, name)).unwrap_or(BODY_FRAMES[0]).to_owned()
        })
    }

    /// The frame of this name that is this robot's, by its prefix. Among several robots, none is guessed.
    fn own_frame<'a>(&self, tree: &'a Tree, name: &str) -> Option<&'a str> {
        let named: BTreeSet<_> = tree.frames().filter(|frame| last_word(frame) == name).collect();
        let has_own_prefix = |frame: &&str| {
            frame.rsplit_once('/').is_some_and(|(prefix, _)| self.namespace.ends_with(&format!("/{prefix}")))
        };
        let only = named.first().filter(|_| self.namespace == "/" && named.len() == 1);
        named.iter().copied().find(has_own_prefix).or(named.get(name).copied()).or(only.copied())
    }

    /// Whether TF puts a frame on a body that is not this robot's.
    pub fn is_on_other_robot(&self, frame: &str) -> bool {
        let robot = self.robot_frame();
        let tree = self.tree.lock();
        let above = tree.ancestry(plain(frame));
        let is_body = |name: &str| {
            // A camera or an arm may have a `base_link` of its own, but that does not drive about.
            let drives = || tree.moving_link_above(name).is_some();
            BODY_FRAMES[..2].iter().any(|body| last_word(name) == *body || (name.ends_with(body) && drives()))
        };
        let own = tree.ancestry(&robot);
        let Some(body) = above.iter().rfind(|name| is_body(name)) else { return false };
        if above.contains(&robot.as_str()) || own.contains(body) {
            return false;
        }
        // Two frames of one robot may be unconnected for a while. With no other body there is no other robot.
        let prefix = |name: &str| {
            name.len() - BODY_FRAMES.iter().find(|body| name.ends_with(*body)).map_or(0, |body| body.len())
        };
        tree.frames().any(|other| (other == robot || is_body(other)) && other[..prefix(other)] != body[..prefix(body)])
    }

    /// Whether the z axis of the robot's body points down, as an aircraft's or a boat's does.
    pub fn is_body_inverted(&self) -> bool {
        /// A body that is tilted by up to 45° from upside down counts.
        const DOWNWARD: f64 = -std::f64::consts::FRAC_1_SQRT_2;
        let robot = self.robot_frame();
        let world = self.reference_for(&robot);
        // Which way is up does not depend on how old the pose is.
        match self.lookup(&robot, &world).map(|pose| pose.regardless().z_axis.z) {
            Ok(z) if world != robot => (if names_downward_frame(&world) { -z } else { z }) < DOWNWARD,
            _ => names_downward_frame(&robot),
        }
    }

    /// How long before a time the robot's own motion had a stamp. That dates a message whose stamp
    /// cannot be compared with the wall clock.
    pub fn delay_of(&self, stamp_ns: i64, time: Time) -> Option<Duration> {
        self.ask_own_motion(|track| track.delay_of(stamp_ns, time))?
    }

    /// Whether the robot's own motion has stamps that advance.
    pub fn has_clock(&self) -> bool {
        self.ask_own_motion(Track::has_advanced).unwrap_or(false)
    }

    fn ask_own_motion<T>(&self, ask: impl FnOnce(&Track) -> T) -> Option<T> {
        let robot = self.robot_frame();
        let tree = self.tree.lock();
        Some(ask(tree.links[tree.moving_link_above(&robot)?].main()))
    }

    /// The frame in which to say where `frame` is: the map above it, or else the top of its tree.
    pub fn reference_for(&self, frame: &str) -> String {
        self.named_or_top("map", frame)
    }

    /// The highest frame above `frame` that moves smoothly: a map's can jump.
    pub fn odometry_frame(&self, frame: &str) -> String {
        self.named_or_top("odom", frame)
    }

    fn named_or_top(&self, word: &str, frame: &str) -> String {
        let tree = self.tree.lock();
        let above = tree.ancestry(plain(frame));
        above.iter().find(|name| last_word(name) == word).or(above.last()).map_or(frame, |name| name).to_owned()
    }

    /// Whether a frame is one in which the robot moves, such as the map's.
    pub fn is_above_robot(&self, frame: &str) -> bool {
        let robot = self.robot_frame();
        let tree = self.tree.lock();
        tree.moving_link_above(&robot).is_some_and(|link| tree.ancestry(link)[1..].contains(&plain(frame)))
    }
}
