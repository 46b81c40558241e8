//! One frame's link to its parent.
//!
//! Several nodes may publish the same link, usually by mistake. So a [`Link`] files each [`LinkUpdate`] in a separate
//! [`Track`] for its publisher, and compares the tracks to find conflicts.

use std::time::Duration;

use super::rigid::{PoseTolerance, Rigid};
use super::track::{HARDLY_MOVED, LinkRole, Track};
use crate::clock::Time;
use crate::doubt::{Check, Doubt};
use crate::{Arrival, Moment};

/// If a link has more publishers than this, the one that has been silent for longest is evicted.
const MAX_TRACKS: usize = 4;
/// Two publishers of a static link agree if their poses are this close, which is about how far a robot's drawing is
/// from its calibration.
const STATIC_AGREEMENT: PoseTolerance = PoseTolerance { metres: 0.03, radians: 0.02 };

/// What all publishers have said about one frame's pose in its parent.
pub struct Link {
    pub first_heard: Time,
    /// The most recently heard comes first. There is at least one.
    tracks: Vec<Track>,
}

/// One validated transform for a link.
pub struct LinkUpdate<'a> {
    pub parent: &'a str,
    pub role: LinkRole,
    pub pose: Rigid,
    pub stamp_ns: i64,
    pub arrival: Arrival,
}

impl Link {
    /// Starts a link with its first transform.
    pub fn new(LinkUpdate { parent, role, pose, stamp_ns, arrival }: LinkUpdate<'_>) -> Self {
        Self { first_heard: arrival.time, tracks: vec![Track::new(parent, role, pose, stamp_ns, arrival)] }
    }

    /// Adds a transform to its publisher's track, and drops the moving tracks that have been silent for longer than
    /// `buffer`.
    pub fn add(&mut self, LinkUpdate { parent, role, pose, stamp_ns, arrival }: LinkUpdate<'_>, buffer: Duration) {
        let has_same_source = |track: &Track| track.publisher == arrival.publisher && track.role == role;
        // A static transform is sent only once. So if its publisher sends one with another parent, it has withdrawn the
        // first.
        self.tracks.retain(|track| !(role == LinkRole::Static && has_same_source(track) && track.parent != parent));
        let track = match self.tracks.iter().position(|track| has_same_source(track) && track.parent == parent) {
            Some(index) => {
                let mut track = self.tracks.remove(index);
                track.add(pose, stamp_ns, arrival, buffer);
                track
            }
            None => Track::new(parent, role, pose, stamp_ns, arrival),
        };
        self.tracks.retain(|other| other.role == LinkRole::Static || arrival.time.since(other.last_heard) <= buffer);
        self.tracks.truncate(MAX_TRACKS - 1);
        self.tracks.insert(0, track);
    }

    /// The track that was heard last. It decides the link's parent and role.
    pub fn latest_track(&self) -> &Track {
        &self.tracks[0]
    }

    /// The parent frame, by the latest track.
    pub fn parent(&self) -> &str {
        &self.latest_track().parent
    }

    /// Whether the latest track is from `/tf_static`.
    pub fn is_static(&self) -> bool {
        self.latest_track().role == LinkRole::Static
    }

    /// The link at a moment. If the latest track does not cover that moment, an earlier publisher's track is used.
    /// `child` names the link in the doubt.
    pub fn at(&self, moment: Moment, child: &str) -> Option<(Rigid, Doubt)> {
        let mut tracks = self.tracks.iter().filter(|track| track.parent == self.parent());
        let (pose, doubt) = tracks.find_map(|track| track.at(moment, child))?;
        Some((pose, doubt.and(&self.check(moment.time, child))))
    }

    /// All doubts about the link near a time.
    pub fn check(&self, time: Time, child: &str) -> Doubt {
        let conflict = Check::Transforms.doubt_if(self.has_conflict(time), || {
            format!("several nodes publish the transform to {child}, and they disagree")
        });
        self.tracks.iter().fold(conflict, |doubt, track| doubt.and(&track.check_around(time, child)))
    }

    /// Whether two publishers gave different poses for one moment near a time.
    fn has_conflict(&self, time: Time) -> bool {
        for track in &self.tracks {
            for other in &self.tracks {
                if !std::ptr::eq(track, other) && contradicts(track, other, time) {
                    return true;
                }
            }
        }
        false
    }

    /// Whether the link has a conflict and a static track. That track may be left over from a node that has exited,
    /// which nothing announces.
    pub fn has_static_conflict(&self, now: Time) -> bool {
        self.tracks.len() > 1
            && self.tracks.iter().any(|track| track.role == LinkRole::Static)
            && self.has_conflict(now)
    }

    /// Forgets the static tracks that have not been heard since `time`. The latest track is always kept.
    pub fn forget_static_before(&mut self, time: Time) {
        let latest = self.tracks.remove(0);
        self.tracks.retain(|track| track.role != LinkRole::Static || track.last_heard >= time);
        self.tracks.insert(0, latest);
    }
}

/// Whether `other` disagrees with what `track` published near a time.
fn contradicts(track: &Track, other: &Track, time: Time) -> bool {
    let both_static = track.role == LinkRole::Static && other.role == LinkRole::Static;
    let published =
        if both_static { Some((track.pose_near(time), Moment::at(time))) } else { track.published_near(time) };
    let Some((pose, moment)) = published else { return false };
    // A publisher that had stopped by then was replaced, as by a restart. That is no conflict.
    let is_concurrent = other.role == LinkRole::Static || other.last_heard >= moment.time;
    if !is_concurrent {
        return false;
    }
    let Some((other_pose, _)) = other.at(moment, "") else { return false };
    let tolerance = if both_static { STATIC_AGREEMENT } else { HARDLY_MOVED };
    track.parent != other.parent || !pose.is_near(other_pose, tolerance)
}
