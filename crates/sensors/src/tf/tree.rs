//! The frames of TF and the links between them.
//!
//! The [`Tree`] holds one [`Link`] for each child frame, and finds the [`FrameChain`] that connects two frames.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::link::{Link, LinkUpdate};
use super::rigid::Rigid;
use super::track::LinkRole;
use super::{STALE_AFTER, StampedTransform, TfError, normalise};
use crate::Arrival;
use crate::clock::Time;
use crate::conventions::is_localiser_link;

/// Bounds memory when a node keeps inventing frames, such as one for each detection.
pub const MAX_FRAMES: usize = 4096;
/// For how long after an eviction we report that the tree is full.
const LIMIT_REPORTED_FOR: Duration = Duration::from_secs(300);

/// Every known frame, linked to its parent. There may be several roots.
#[derive(Default)]
pub struct Tree {
    /// By child frame.
    pub links: HashMap<String, Link>,
    /// When frames were last evicted because the tree was full.
    last_eviction: Option<Time>,
}

/// The path between two frames. Each list climbs from one end to their common ancestor, and names each link by its
/// child frame.
pub struct FrameChain<'a> {
    pub from_frame: Vec<&'a str>,
    pub from_reference: Vec<&'a str>,
}

impl<'a> FrameChain<'a> {
    /// The child frame of every link on the path.
    pub fn links(&self) -> impl Iterator<Item = &'a str> {
        self.from_frame.iter().chain(&self.from_reference).copied()
    }
}

impl Tree {
    /// Stores a transform, unless it is invalid or would close a loop. `buffer` is how long transforms are kept.
    pub fn add(&mut self, new: &StampedTransform, arrival: Arrival, buffer: Duration) {
        let (parent, child) = (normalise(&new.parent), normalise(&new.child));
        let Some(pose) = Rigid::new(new.translation, new.rotation) else { return };
        let is_new_link = self.links.get(child).is_none_or(|link| link.parent() != parent);
        if parent.is_empty() || child.is_empty() || (is_new_link && self.ancestry(parent).contains(&child)) {
            return;
        }
        let role = match new.stamp_ns {
            None => LinkRole::Static,
            Some(_) if is_localiser_link(parent, child) => LinkRole::Localiser,
            Some(_) => LinkRole::Motion,
        };
        let stamp_ns = new.stamp_ns.unwrap_or(0).try_into().unwrap_or(i64::MAX);
        let update = LinkUpdate { parent, role, pose, stamp_ns, arrival };
        if let Some(link) = self.links.get_mut(child) {
            return link.add(update, buffer);
        }
        if self.links.len() >= MAX_FRAMES {
            self.evict_frames(arrival.time);
        }
        if self.links.len() < MAX_FRAMES {
            self.links.insert(child.to_owned(), Link::new(update));
        }
    }

    /// A warning for the user, if frames were recently evicted.
    pub fn limit_reached(&self, now: Time) -> Option<String> {
        (now.since(self.last_eviction?) < LIMIT_REPORTED_FOR).then(describe_limit)
    }

    /// Evicts a batch of frames that have no children. Those that are no longer published go first. After them the
    /// newest go, as a robot's own frames are usually the oldest.
    fn evict_frames(&mut self, now: Time) {
        let previous_eviction = self.last_eviction.replace(now);
        if previous_eviction.is_none_or(|time| now.since(time) >= LIMIT_REPORTED_FOR) {
            tracing::warn!("{}", describe_limit());
        }
        let parents: HashSet<_> = self.links.values().map(Link::parent).collect();
        let mut leaves: Vec<_> = self.links.iter().filter(|(name, _)| !parents.contains(name.as_str())).collect();
        leaves.sort_by_key(|(_, link)| {
            let is_silent = !link.is_static() && now.since(link.latest_track().last_heard) > STALE_AFTER;
            (!is_silent, Reverse(link.first_heard))
        });
        let evicted: Vec<_> = leaves.iter().take(MAX_FRAMES / 8).map(|(name, _)| (*name).clone()).collect();
        for name in evicted {
            self.links.remove(&name);
        }
    }

    /// The name of every frame, in no order. A parent is repeated for each of its children.
    pub fn frames(&self) -> impl Iterator<Item = &str> {
        self.links.iter().flat_map(|(child, link)| [child.as_str(), link.parent()])
    }

    /// The frame, its parent, and so on to the root.
    pub fn ancestry<'a>(&'a self, frame: &'a str) -> Vec<&'a str> {
        std::iter::successors(Some(frame), |name| Some(self.links.get(*name)?.parent())).take(MAX_FRAMES + 1).collect()
    }

    /// The first moving link on the way up from a frame, by its child frame.
    pub fn moving_link_above<'a>(&'a self, frame: &'a str) -> Option<&'a str> {
        self.ancestry(frame).into_iter().find(|name| self.links.get(*name).is_some_and(|link| !link.is_static()))
    }

    /// The links that connect two frames.
    pub fn path<'a>(&'a self, frame: &'a str, reference: &'a str) -> Result<FrameChain<'a>, TfError> {
        let is_known = |name: &str| self.links.contains_key(name) || self.frames().any(|known| known == name);
        if let Some(name) = [frame, reference].into_iter().find(|name| !is_known(name)) {
            let known: Vec<_> = self.frames().collect::<BTreeSet<_>>().into_iter().take(40).collect();
            return Err(TfError::UnknownFrame { name: name.chars().take(128).collect(), known: known.join(", ") });
        }
        let mut from_frame = self.ancestry(frame);
        let mut from_reference = self.ancestry(reference);
        let shared = from_frame.iter().rev().zip(from_reference.iter().rev()).take_while(|(a, b)| a == b).count();
        if shared == 0 {
            return Err(TfError::Disconnected(frame.to_owned(), reference.to_owned()));
        }
        from_frame.truncate(from_frame.len() - shared);
        from_reference.truncate(from_reference.len() - shared);
        Ok(FrameChain { from_frame, from_reference })
    }
}

fn describe_limit() -> String {
    format!("the limit of {MAX_FRAMES} TF frames is reached: silent frames are evicted first, then the newest")
}
