//! Tells a new occurrence of a watch's condition from one that has been announced already.
//!
//! Each watch keeps its open [`Incident`]s in [`Incidents`], and updates them with each [`JudgedFrame`].
//!
//! An incident begins with a yes. It ends when the robot looks at its place and gets a no. It does not end when the
//! robot merely looks away, so looking back raises no second alert. If TF gives no [`Viewpoint`] for a camera, each no
//! ends the incident: an alert too many is better than one too few.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use glam::DVec3;

use crate::clock::Time;

/// An incident that has been out of view for this long is over.
pub const OUT_OF_VIEW_TIMEOUT: Duration = Duration::from_secs(300);
/// Two measured points at most this far apart are taken for the same thing.
const SAME_PLACE_M: f64 = 1.0;
/// Two consecutive yeses from a camera are the same thing, unless it would have had to move faster than this.
const MAX_SPEED_M_S: f64 = 3.0;
/// A camera that has moved no more than this has the same picture.
const UNMOVED: ViewTolerance = ViewTolerance { metres: 0.1, degrees: 3.0 };
/// A camera that has moved no more than this still sees what was in the middle of its picture.
const SAME_VIEW: ViewTolerance = ViewTolerance { metres: 0.5, degrees: 15.0 };
/// A camera that has moved no more than this still sees about half of its earlier picture.
const OVERLAPPING: ViewTolerance = ViewTolerance { metres: 0.5, degrees: 30.0 };
const MAX_INCIDENTS: usize = 64;
const MAX_VIEWPOINTS: usize = 32;

struct ViewTolerance {
    metres: f64,
    degrees: f64,
}

/// Where a camera was in the map, and where it looked.
#[derive(Debug, Clone, Copy)]
pub struct Viewpoint {
    /// The camera's position, in metres.
    pub position: DVec3,
    /// The camera's optical axis.
    pub direction: DVec3,
}

/// One frame of one camera, with a yes or a no.
#[derive(Clone, Copy)]
pub struct JudgedFrame<'a> {
    /// The camera's key.
    pub camera: &'a str,
    /// When the frame was taken.
    pub time: Time,
    /// `None` if TF cannot place the camera on the map.
    pub viewpoint: Option<Viewpoint>,
}

/// The open incidents of one watch.
#[derive(Default)]
pub struct Incidents {
    open: Vec<Incident>,
    /// Where each camera was when it last got a no.
    last_no_from: BTreeMap<String, Viewpoint>,
}

/// One occurrence of a watch's condition.
pub struct Incident {
    /// The time of the first frame that showed it.
    pub since: Time,
    /// Whether it has raised its `triggered` alert. With `for_s`, it must last that long first.
    pub is_announced: bool,
    last_seen: Time,
    /// The cameras that have had a yes for it, and have not had a no since.
    in_view_of: BTreeSet<String>,
    /// Where the thing last was in the map, if that could be measured.
    point: Option<DVec3>,
    /// Where it has been seen from, oldest first.
    viewpoints: Vec<Viewpoint>,
}

impl Incidents {
    /// Takes a yes, and returns the incident that it belongs to.
    pub fn note_yes(&mut self, frame: JudgedFrame<'_>, point: Option<DVec3>) -> &mut Incident {
        let last_no_from = self.last_no_from.remove(frame.camera);
        let index = self
            .continued_by(frame, point)
            .or_else(|| self.at_same_place(frame, point, last_no_from))
            .unwrap_or_else(|| self.begin(frame.time));
        self.open[index].add(frame, point);
        &mut self.open[index]
    }

    /// Takes a no, and ends the incidents that it disproves. It also ends those that no camera has seen for
    /// `out_of_view_timeout`.
    pub fn note_no(&mut self, frame: JudgedFrame<'_>, out_of_view_timeout: Duration) {
        if let Some(viewpoint) = frame.viewpoint {
            self.last_no_from.insert(frame.camera.to_owned(), viewpoint);
        }
        self.open.retain_mut(|incident| {
            let was_in_view = incident.in_view_of.remove(frame.camera);
            let is_gone = match frame.viewpoint {
                Some(viewpoint) if !incident.viewpoints.is_empty() => incident.would_be_seen_from(viewpoint),
                _ => was_in_view,
            };
            let is_forgotten = frame.time.since(incident.last_seen) >= out_of_view_timeout;
            !incident.in_view_of.is_empty() || !(is_gone || is_forgotten)
        });
    }

    /// Ends the incidents that were only in view of a camera that has left the watch.
    pub fn forget_camera(&mut self, camera: &str) {
        self.last_no_from.remove(camera);
        self.open.retain_mut(|incident| {
            let was_in_view = incident.in_view_of.remove(camera);
            !was_in_view || !incident.in_view_of.is_empty()
        });
    }

    /// Drops the unannounced incidents that only this lost camera was seeing. Their count towards `for_s` must start
    /// again, as nobody knows what happened while the camera was lost.
    pub fn forget_unannounced(&mut self, camera: &str) {
        self.open.retain(|incident| {
            let is_only_seen_here = incident.in_view_of.len() == 1 && incident.in_view_of.contains(camera);
            incident.is_announced || !is_only_seen_here
        });
    }

    /// Whether any open incident has raised an alert.
    pub fn is_any_announced(&self) -> bool {
        self.open.iter().any(|incident| incident.is_announced)
    }

    /// When an announced incident was last seen, of those that a no from just anywhere would not end.
    pub fn last_placed_sighting(&self) -> Option<Time> {
        let is_placed = |incident: &&Incident| !incident.viewpoints.is_empty() || incident.in_view_of.is_empty();
        let announced = self.open.iter().filter(|incident| incident.is_announced);
        announced.filter(is_placed).map(|incident| incident.last_seen).max()
    }

    /// Opens an incident from before a restart. Its place is not stored, so only time can end it.
    pub fn restore(&mut self, last_seen: Time) {
        let index = self.begin(last_seen);
        self.open[index].is_announced = true;
    }

    /// When the incident in a camera's view began, if it has yet to last long enough to be announced.
    pub fn unannounced_since(&self, camera: &str) -> Option<Time> {
        let (_, latest) = self.in_view_of(camera).max_by_key(|(_, incident)| incident.last_seen)?;
        (!latest.is_announced).then_some(latest.since)
    }

    /// The index of the incident that this camera was already seeing, if the thing can
    /// have moved from there to `point`.
    fn continued_by(&self, frame: JudgedFrame<'_>, point: Option<DVec3>) -> Option<usize> {
        let in_reach =
            self.in_view_of(frame.camera).filter(|(_, incident)| incident.can_have_moved_to(point, frame.time));
        let (index, _) = in_reach.max_by_key(|(_, incident)| incident.last_seen)?;
        Some(index)
    }

    /// The index of an open incident in the same place as this yes.
    fn at_same_place(
        &self,
        frame: JudgedFrame<'_>,
        point: Option<DVec3>,
        last_no_from: Option<Viewpoint>,
    ) -> Option<usize> {
        // If the camera has not moved since its last no, the thing has just appeared. It is then not an out-of-view
        // incident that the robot has turned back to.
        let has_appeared = last_no_from.zip(frame.viewpoint).is_some_and(|(then, now)| then.is_near(now, &UNMOVED));
        self.open.iter().position(|incident| {
            let is_out_of_view = incident.in_view_of.is_empty();
            incident.is_at(frame, point) && !(has_appeared && is_out_of_view)
        })
    }

    fn in_view_of(&self, camera: &str) -> impl Iterator<Item = (usize, &Incident)> {
        self.open.iter().enumerate().filter(move |(_, incident)| incident.in_view_of.contains(camera))
    }

    /// Opens an incident and returns its index. If there are too many, the one seen longest ago is evicted.
    fn begin(&mut self, time: Time) -> usize {
        if self.open.len() >= MAX_INCIDENTS {
            self.open.sort_by_key(|incident| incident.last_seen);
            self.open.remove(0);
        }
        self.open.push(Incident {
            since: time,
            is_announced: false,
            last_seen: time,
            in_view_of: BTreeSet::new(),
            point: None,
            viewpoints: Vec::new(),
        });
        self.open.len() - 1
    }
}

impl Incident {
    fn add(&mut self, frame: JudgedFrame<'_>, point: Option<DVec3>) {
        self.last_seen = self.last_seen.max(frame.time);
        self.in_view_of.insert(frame.camera.to_owned());
        self.point = point.or(self.point);
        let is_new = |new: &Viewpoint| !self.viewpoints.iter().any(|known| known.is_near(*new, &UNMOVED));
        if let Some(viewpoint) = frame.viewpoint.filter(is_new) {
            self.viewpoints.push(viewpoint);
            self.viewpoints.drain(..self.viewpoints.len().saturating_sub(MAX_VIEWPOINTS));
        }
    }

    fn can_have_moved_to(&self, point: Option<DVec3>, time: Time) -> bool {
        let reach_m = SAME_PLACE_M + MAX_SPEED_M_S * time.since(self.last_seen).as_secs_f64();
        self.point.zip(point).is_none_or(|(last, new)| last.distance(new) <= reach_m)
    }

    /// Whether a yes is in this incident's place. Measured points decide if both have one. Otherwise the viewpoints do.
    fn is_at(&self, frame: JudgedFrame<'_>, point: Option<DVec3>) -> bool {
        match (self.point.zip(point), frame.viewpoint) {
            (Some((known, new)), _) => known.distance(new) <= SAME_PLACE_M,
            (None, Some(new)) => self.viewpoints.iter().any(|known| known.is_near(new, &OVERLAPPING)),
            (None, None) => false,
        }
    }

    /// Whether a camera at `viewpoint` would see the thing if it were still in its place.
    fn would_be_seen_from(&self, viewpoint: Viewpoint) -> bool {
        if self.viewpoints.iter().any(|known| known.is_near(viewpoint, &UNMOVED)) {
            return true;
        }
        let Some(point) = self.point else {
            // Without a measured point, use the middle viewpoint. When a camera pans past a thing, the thing is nearest
            // to the centre of the picture halfway through.
            return self.viewpoints[self.viewpoints.len() / 2].is_near(viewpoint, &SAME_VIEW);
        };
        let ray = point - viewpoint.position;
        let is_near_enough = |known: &Viewpoint| ray.length() <= point.distance(known.position) + SAME_VIEW.metres;
        ray.angle_between(viewpoint.direction).to_degrees() <= SAME_VIEW.degrees
            && self.viewpoints.iter().any(is_near_enough)
    }
}

impl Viewpoint {
    fn is_near(self, other: Self, tolerance: &ViewTolerance) -> bool {
        self.position.distance(other.position) <= tolerance.metres
            && self.direction.angle_between(other.direction).to_degrees() <= tolerance.degrees
    }
}
