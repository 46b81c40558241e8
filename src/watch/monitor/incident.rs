//! Tells a new occurrence of a watch's condition from one that has been announced already.
//!
//! An incident begins with a yes. It ends when the robot looks at its place and gets a no. It does
//! not end when the robot merely looks away, so looking back raises no second alert. Where TF cannot
//! tell where a camera looks, each no ends it: an alert too many is better than one too few.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use glam::DVec3;

use crate::clock::Time;

/// An incident that has been out of view for this long is over.
pub const FORGOTTEN_AFTER: Duration = Duration::from_secs(300);
/// Two measured points this near are of one thing.
const SAME_PLACE_M: f64 = 1.0;
/// Two yeses in a row are of one thing, unless it would have had to move faster than this.
const FASTEST_M_S: f64 = 3.0;
/// A camera that has moved no more than this has the same picture.
const UNMOVED: ViewTolerance = ViewTolerance { metres: 0.1, degrees: 3.0 };
/// One that has moved no more than this still sees what was in the middle of its picture.
const SAME_VIEW: ViewTolerance = ViewTolerance { metres: 0.5, degrees: 15.0 };
/// One that has moved no more than this shares about half of its picture.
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
    pub position: DVec3,
    pub direction: DVec3,
}

/// One frame of one camera, with a yes or a no.
#[derive(Clone, Copy)]
pub struct Look<'a> {
    pub camera: &'a str,
    pub time: Time,
    pub viewpoint: Option<Viewpoint>,
}

#[derive(Default)]
pub struct Incidents {
    open: Vec<Incident>,
    /// Where each camera was when it last got a no.
    last_empty: BTreeMap<String, Viewpoint>,
}

pub struct Incident {
    pub since: Time,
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
    pub fn note_yes(&mut self, look: Look<'_>, point: Option<DVec3>) -> &mut Incident {
        // A thing that appears before a camera that has not moved is not one that the robot has turned back to.
        let last_empty = self.last_empty.remove(look.camera);
        let has_appeared = last_empty.zip(look.viewpoint).is_some_and(|(then, now)| then.is_near(now, &UNMOVED));
        let is_known =
            |incident: &Incident| incident.is_at(look, point) && !(has_appeared && incident.in_view_of.is_empty());
        let may_be_it = |(_, incident): &(usize, &Incident)| incident.can_have_moved_to(point, look.time);
        let lasting = self.in_view_of(look.camera).filter(may_be_it).max_by_key(|(_, incident)| incident.last_seen);
        let lasting = lasting.map(|(index, _)| index);
        let index = lasting.or_else(|| self.open.iter().position(is_known)).unwrap_or_else(|| self.begin(look.time));
        self.open[index].add(look, point);
        &mut self.open[index]
    }

    /// Takes a no. An incident that is out of view ends once it has been so for `forgotten_after`.
    pub fn note_no(&mut self, look: Look<'_>, forgotten_after: Duration) {
        self.last_empty.extend(look.viewpoint.map(|viewpoint| (look.camera.to_owned(), viewpoint)));
        self.open.retain_mut(|incident| {
            let was_in_view = incident.in_view_of.remove(look.camera);
            let is_gone = match look.viewpoint.filter(|_| !incident.viewpoints.is_empty()) {
                Some(viewpoint) => incident.would_be_seen_from(viewpoint),
                None => was_in_view,
            };
            let is_forgotten = look.time.since(incident.last_seen) >= forgotten_after;
            !incident.in_view_of.is_empty() || !(is_gone || is_forgotten)
        });
    }

    /// Ends what was in view of a camera that no longer belongs to the watch.
    pub fn forget_camera(&mut self, camera: &str) {
        self.last_empty.remove(camera);
        self.open.retain_mut(|incident| !(incident.in_view_of.remove(camera) && incident.in_view_of.is_empty()));
    }

    /// Ends the counts towards `for_s` that rest on a camera which has been lost, as its blind time must not count.
    pub fn forget_unannounced(&mut self, camera: &str) {
        self.open.retain(|incident| incident.is_announced || incident.in_view_of.iter().ne([camera]));
    }

    pub fn is_any_announced(&self) -> bool {
        self.open.iter().any(|incident| incident.is_announced)
    }

    /// When the incident in a camera's view began, if it has yet to last long enough to be announced.
    pub fn unannounced_since(&self, camera: &str) -> Option<Time> {
        let (_, latest) = self.in_view_of(camera).max_by_key(|(_, incident)| incident.last_seen)?;
        (!latest.is_announced).then_some(latest.since)
    }

    fn in_view_of(&self, camera: &str) -> impl Iterator<Item = (usize, &Incident)> {
        self.open.iter().enumerate().filter(move |(_, incident)| incident.in_view_of.contains(camera))
    }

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
    fn add(&mut self, look: Look<'_>, point: Option<DVec3>) {
        self.last_seen = self.last_seen.max(look.time);
        self.in_view_of.insert(look.camera.to_owned());
        self.point = point.or(self.point);
        let is_new = |new: &Viewpoint| !self.viewpoints.iter().any(|known| known.is_near(*new, &UNMOVED));
        if let Some(viewpoint) = look.viewpoint.filter(is_new) {
            self.viewpoints.push(viewpoint);
            self.viewpoints.drain(..self.viewpoints.len().saturating_sub(MAX_VIEWPOINTS));
        }
    }

    fn can_have_moved_to(&self, point: Option<DVec3>, time: Time) -> bool {
        let reach_m = SAME_PLACE_M + FASTEST_M_S * time.since(self.last_seen).as_secs_f64();
        self.point.zip(point).is_none_or(|(last, new)| last.distance(new) <= reach_m)
    }

    /// Whether a yes is in this incident's place. Measured points decide, and otherwise where the cameras looked.
    fn is_at(&self, look: Look<'_>, point: Option<DVec3>) -> bool {
        match (self.point.zip(point), look.viewpoint) {
            (Some((known, new)), _) => known.distance(new) <= SAME_PLACE_M,
            (None, Some(new)) => self.viewpoints.iter().any(|known| known.is_near(new, &OVERLAPPING)),
            (None, None) => false,
        }
    }

    /// Whether a camera there would see the thing, if that were still in its place.
    fn would_be_seen_from(&self, viewpoint: Viewpoint) -> bool {
        if self.viewpoints.iter().any(|known| known.is_near(viewpoint, &UNMOVED)) {
            return true;
        }
        let Some(point) = self.point else {
            // As a camera sweeps past a thing, that is nearest to the middle of the picture halfway through.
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
