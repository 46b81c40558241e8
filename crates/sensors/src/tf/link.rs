//! One frame's link to its parent, as all its publishers have it.

use std::time::Duration;

use super::rigid::{PoseTolerance, Rigid};
use super::track::{LinkRole, Track};
use crate::clock::Time;
use crate::doubt::{Check, Doubt};
use crate::{Arrival, Moment};

/// Of more publishers than this, the one that has been silent for longest is forgotten.
const MAX_TRACKS: usize = 4;
/// Two sources of a moving link agree if they are this near. They are never read at quite the same time.
const MOVING_AGREEMENT: PoseTolerance = PoseTolerance { metres: 0.1, radians: 0.05 };
/// Two sources of a static link agree if they differ by no more than a drawing does from a calibration.
const STATIC_AGREEMENT: PoseTolerance = PoseTolerance { metres: 0.03, radians: 0.02 };

pub struct Link {
    pub first_heard: Time,
    /// The most lately heard first. There is at least one.
    tracks: Vec<Track>,
}

/// One transform, as a link takes it.
pub struct Claim<'a> {
    pub parent: &'a str,
    pub role: LinkRole,
    pub pose: Rigid,
    pub stamp_ns: i64,
    pub arrival: Arrival,
}

impl Link {
    pub fn new(Claim { parent, role, pose, stamp_ns, arrival }: Claim<'_>) -> Self {
        Self { first_heard: arrival.time, tracks: vec![Track::new(parent, role, pose, stamp_ns, arrival)] }
    }

    pub fn add(&mut self, Claim { parent, role, pose, stamp_ns, arrival }: Claim<'_>, buffer: Duration) {
        let is_from_here = |track: &Track| track.publisher == arrival.publisher && track.role == role;
        // A static transform is sent once, so a publisher that sends another has withdrawn the first.
        self.tracks.retain(|track| !(role == LinkRole::Static && is_from_here(track) && track.parent != parent));
        let track = match self.tracks.iter().position(|track| is_from_here(track) && track.parent == parent) {
            Some(index) => {
                let mut track = self.tracks.remove(index);
                track.add(pose, stamp_ns, arrival, buffer);
                track
            }
            None => Track::new(parent, role, pose, stamp_ns, arrival),
        };
        self.tracks.retain(|other| other.role == LinkRole::Static || arrival.time.since(other.heard) <= buffer);
        self.tracks.truncate(MAX_TRACKS - 1);
        self.tracks.insert(0, track);
    }

    /// The track that was heard last.
    pub fn main(&self) -> &Track {
        &self.tracks[0]
    }

    pub fn parent(&self) -> &str {
        &self.main().parent
    }

    pub fn is_static(&self) -> bool {
        self.main().role == LinkRole::Static
    }

    /// The link at a moment. If its publisher has been replaced since, the earlier one tells.
    pub fn at(&self, moment: Moment, child: &str) -> Option<(Rigid, Doubt)> {
        let mut tracks = self.tracks.iter().filter(|track| track.parent == self.parent());
        let (pose, doubt) = tracks.find_map(|track| track.at(moment, child))?;
        Some((pose, doubt.and(&self.check(moment.time, child))))
    }

    /// All doubts about the link near a time.
    pub fn check(&self, time: Time, child: &str) -> Doubt {
        let rivalry = Check::Transforms.doubt_if(self.has_rivals(time), || {
            format!("several nodes publish the transform to {child}, and they disagree")
        });
        self.tracks.iter().fold(rivalry, |doubt, track| doubt.and(&track.check_around(time, child)))
    }

    /// Whether two publishers gave different poses for one moment near a time.
    fn has_rivals(&self, time: Time) -> bool {
        let contradicts = |track: &Track, other: &Track| {
            let both_static = track.role == LinkRole::Static && other.role == LinkRole::Static;
            let claim = if both_static { Some((track.around(time), Moment::at(time))) } else { track.nearest(time) };
            let Some((pose, moment)) = claim else { return false };
            let tolerance = if both_static { STATIC_AGREEMENT } else { MOVING_AGREEMENT };
            // One that stopped before the other began was replaced, as by a restart.
            let is_concurrent = other.role == LinkRole::Static || other.heard >= moment.time;
            let differs = |(rival, _): (Rigid, _)| track.parent != other.parent || !pose.is_near(rival, tolerance);
            is_concurrent && other.at(moment, "").is_some_and(differs)
        };
        let others =
            |track: &Track| self.tracks.iter().any(|other| !std::ptr::eq(track, other) && contradicts(track, other));
        self.tracks.iter().any(others)
    }

    /// Whether a static transform is contradicted. Its publisher may have ended, which nothing announces.
    pub fn has_static_rival(&self, now: Time) -> bool {
        self.tracks.len() > 1 && self.tracks.iter().any(|track| track.role == LinkRole::Static) && self.has_rivals(now)
    }

    /// Forgets the static transforms that another has followed, and that have not been heard since a time.
    pub fn forget_static_before(&mut self, time: Time) {
        let main = self.tracks.remove(0);
        self.tracks.retain(|track| track.role != LinkRole::Static || track.heard >= time);
        self.tracks.insert(0, main);
    }
}
