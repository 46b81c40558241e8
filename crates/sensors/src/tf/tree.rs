//! The frames of TF, and the links between them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::link::{Claim, Link};
use super::rigid::Rigid;
use super::track::LinkRole;
use super::{STALE_AFTER, StampedTransform, TfError, plain};
use crate::Arrival;
use crate::clock::Time;
use crate::conventions::is_localiser_link;

pub const MAX_FRAMES: usize = 4096;
/// How long it is reported that frames were dropped for lack of room.
const LIMIT_REPORTED: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Tree {
    /// By child frame.
    pub links: HashMap<String, Link>,
    /// When frames were last dropped for lack of room.
    overflowed: Option<Time>,
}

/// The way between two frames: the child frame of each link, from either end up to where they meet.
pub struct FrameChain<'a> {
    pub from_frame: Vec<&'a str>,
    pub from_reference: Vec<&'a str>,
}

impl<'a> FrameChain<'a> {
    pub fn links(&self) -> impl Iterator<Item = &'a str> {
        self.from_frame.iter().chain(&self.from_reference).copied()
    }
}

impl Tree {
    /// A transform that is no rigid motion, or would close a loop, is ignored.
    pub fn add(&mut self, new: &StampedTransform, arrival: Arrival, buffer: Duration) {
        let (parent, child) = (plain(&new.parent), plain(&new.child));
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
        let claim = Claim { parent, role, pose, stamp_ns, arrival };
        if let Some(link) = self.links.get_mut(child) {
            return link.add(claim, buffer);
        }
        if self.links.len() >= MAX_FRAMES {
            self.make_room(arrival.time);
        }
        if self.links.len() < MAX_FRAMES {
            self.links.insert(child.to_owned(), Link::new(claim));
        }
    }

    pub fn limit_reached(&self, now: Time) -> Option<String> {
        (now.since(self.overflowed?) < LIMIT_REPORTED).then(describe_limit)
    }

    /// Drops some frames that have no children: first the silent ones, and then the newest.
    fn make_room(&mut self, now: Time) {
        if self.overflowed.replace(now).is_none_or(|last| now.since(last) >= LIMIT_REPORTED) {
            tracing::warn!("{}", describe_limit());
        }
        let parents: HashSet<_> = self.links.values().map(Link::parent).collect();
        let mut leaves: Vec<_> = self.links.iter().filter(|(name, _)| !parents.contains(name.as_str())).collect();
        leaves.sort_by_key(|(_, link)| {
            let is_silent = !link.is_static() && now.since(link.main().heard) > STALE_AFTER;
            (!is_silent, Reverse(link.first_heard))
        });
        let dropped: Vec<_> = leaves.iter().take(MAX_FRAMES / 8).map(|(name, _)| (*name).clone()).collect();
        for name in dropped {
            self.links.remove(&name);
        }
    }

    /// The name of every frame, in no order. A parent comes once for each child.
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
    format!("the limit of {MAX_FRAMES} TF frames is reached: silent ones give way to live ones")
}
