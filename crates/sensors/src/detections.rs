//! What the robot's own object detectors have found. It tells a watch where to look, and is never a verdict.
//!
//! A detector sends [`Detections`] for each frame. [`Detectors`] pairs them with that frame, and follows
//! each thing from one message to the next in order to tell which are new.

use std::collections::HashMap;
use std::time::Duration;

use glam::DVec2;
use parking_lot::Mutex;

use super::conventions::ImageTopic;
use super::{CameraError, CameraFrame, Cameras, Graph, MessageKind, Qos, Subscription};
use crate::clock::Time;
use lookout_frame::Region;

/// Detectors often miss a thing in a frame or two. It is new again only if it was missing for this long.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(2);
/// Bounds the work of matching. A message's further detections are left out.
const MAX_DETECTIONS: usize = 100;

/// A `vision_msgs/Detection2DArray`.
#[derive(Debug, Clone)]
pub struct Detections {
    /// The stamp of the frame in which they were found.
    pub stamp_ns: i64,
    /// The things that were found.
    pub found: Vec<Detection>,
}

/// One thing that a detector has found. Positions are in the pixels of the frame as it was published.
#[derive(Debug, Clone)]
pub struct Detection {
    /// The class with the highest score.
    pub class: String,
    /// The centre of its box.
    pub centre: DVec2,
    /// The width and the height of its box.
    pub size: DVec2,
}

/// Boxes in the upright picture of a frame.
#[derive(Clone)]
pub struct Boxes {
    pub frame: CameraFrame,
    pub regions: Vec<Region>,
}

/// What one camera's detectors see.
#[derive(Clone, Default)]
pub struct Detected {
    /// All that the latest message held, unless that was nothing or is old.
    pub current: Option<Boxes>,
    /// The latest things to have come into view.
    pub new: Option<Boxes>,
}

/// The detectors that `watch.detections` names.
pub struct Detectors {
    /// Each camera's topic, with that of its detections.
    pairs: Vec<(String, String)>,
    by_topic: Mutex<HashMap<String, Detector>>,
}

#[derive(Default)]
struct Detector {
    /// Each thing that was found lately, with when it last was.
    tracks: Vec<(Detection, Time)>,
    detected: Detected,
    /// Whether no box of its last finds lay in the frame, as when they are in other units.
    misses_the_frame: bool,
}

impl Detectors {
    pub fn new(pairs: Vec<(String, String)>) -> Self {
        Self { pairs, by_topic: Mutex::default() }
    }

    /// Hands over what a camera's detectors see. Each new thing is handed over once.
    pub fn take(&self, camera: &str, now: Time) -> Detected {
        let mut all = Detected::default();
        let mut by_topic = self.by_topic.lock();
        for topic in self.topics_of(camera) {
            let Some(detector) = by_topic.get_mut(topic) else { continue };
            detector.forget_old(now);
            all.current = all.current.or_else(|| detector.detected.current.clone());
            all.new = all.new.or_else(|| detector.detected.new.take());
        }
        all
    }

    /// Says which detectors are of no use, and why.
    pub fn faults(&self, graph: &Graph, cameras: &Cameras) -> Vec<String> {
        let wanted = MessageKind::Detections;
        let by_topic = self.by_topic.lock();
        let fault_of = |(camera, topic): &(String, String)| {
            if graph.subscription(topic, wanted).is_none() {
                Some(format!("{topic} has no publisher of {} that may be read", wanted.type_name()))
            } else if let Err(error @ CameraError::Unknown { .. }) = newest_frame(camera, cameras) {
                Some(error.to_string())
            } else if by_topic.get(topic).is_some_and(|detector| detector.misses_the_frame) {
                Some(format!(
                    "the boxes of {topic} cover no part of the frames of {camera}; they must be in its pixels"
                ))
            } else {
                None
            }
        };
        self.pairs.iter().filter_map(fault_of).map(|fault| format!("watch.detections: {fault}")).collect()
    }

    /// The topics of a camera's detections. Any of the camera's own topics serves as its name.
    pub fn topics_of(&self, camera: &str) -> impl Iterator<Item = &String> {
        let is_its_own = move |named: &str| ImageTopic::parse(named).camera == ImageTopic::parse(camera).camera;
        self.pairs.iter().filter(move |(named, _)| is_its_own(named)).map(|(_, topic)| topic)
    }

    pub(super) fn subscriptions(&self, graph: &Graph) -> Vec<Subscription> {
        let offered = self.pairs.iter().filter_map(|(_, topic)| graph.subscription(topic, MessageKind::Detections));
        // A latched message would arrive looking new.
        offered.map(|offer| Subscription { qos: Qos { latched: false, ..offer.qos }, ..offer }).collect()
    }

    pub(super) fn receive(&self, topic: &str, mut message: Detections, cameras: &Cameras, now: Time) {
        let Some((camera, _)) = self.pairs.iter().find(|(_, detections)| detections == topic) else { return };
        let Some(frame) = frame_of(message.stamp_ns, camera, cameras) else { return };
        message.found.truncate(MAX_DETECTIONS);
        let mut by_topic = self.by_topic.lock();
        let detector = by_topic.entry(topic.to_owned()).or_default();
        detector.forget_old(now);
        let new = detector.follow(&message.found, now);
        detector.detected.new = Boxes::of(&new, &frame).or(detector.detected.new.take());
        detector.detected.current = Boxes::of(&message.found, &frame);
        if !message.found.is_empty() {
            detector.misses_the_frame = detector.detected.current.is_none();
        }
    }
}

impl Detector {
    fn forget_old(&mut self, now: Time) {
        self.tracks.retain(|(_, last_found)| now.since(*last_found) < FORGOTTEN_AFTER);
        if self.tracks.is_empty() {
            self.detected = Detected::default();
        }
    }

    /// Gives each track the nearest detection of its class, and returns the detections that are left over.
    /// No distance is too far, as all boxes jump when the camera turns.
    fn follow(&mut self, found: &[Detection], now: Time) -> Vec<Detection> {
        let mut unmatched = found.to_vec();
        for (track, last_found) in &mut self.tracks {
            let of_its_class = unmatched.iter().enumerate().filter(|(_, detection)| detection.class == track.class);
            let distances = of_its_class.map(|(index, detection)| (detection.centre.distance(track.centre), index));
            if let Some((_, nearest)) = distances.min_by(|a, b| a.0.total_cmp(&b.0)) {
                *track = unmatched.remove(nearest);
                *last_found = now;
            }
        }
        self.tracks.extend(unmatched.iter().map(|detection| (detection.clone(), now)));
        self.tracks.truncate(MAX_DETECTIONS);
        unmatched
    }
}

impl Boxes {
    /// `None` if no detection lies in the frame.
    fn of(detections: &[Detection], frame: &CameraFrame) -> Option<Self> {
        let (width, height) = frame.frame.check().ok()?;
        let region_of = |Detection { centre, size, .. }: &Detection| {
            // The casts take a side that is negative, or not a number, to zero.
            let in_frame = |corner: DVec2| ((corner.x as u32).min(width), (corner.y as u32).min(height));
            let ((left, top), (right, bottom)) = (in_frame(*centre - *size / 2.0), in_frame(*centre + *size / 2.0));
            let region = || Region { left, top, width: right - left, height: bottom - top };
            (left < right && top < bottom).then(|| frame.frame.turn.region_in_picture(region(), (width, height)))
        };
        let regions: Vec<_> = detections.iter().filter_map(region_of).collect();
        (!regions.is_empty()).then(|| Self { frame: frame.clone(), regions })
    }
}

/// The named topic need not exist: a camera that sends only JPEG is often named by its raw topic.
fn newest_frame(camera: &str, cameras: &Cameras) -> Result<CameraFrame, CameraError> {
    cameras.current(Some(camera)).or_else(|_| cameras.current(Some(ImageTopic::parse(camera).camera)))
}

/// The frame with this stamp.
/// If that is no longer kept it is the next one that is, which most likely still shows the thing.
fn frame_of(stamp_ns: i64, camera: &str, cameras: &Cameras) -> Option<CameraFrame> {
    let newest = newest_frame(camera, cameras).ok()?;
    // An older frame can seem to match only if the detector's stamps are zero, or on another clock.
    let is_match = |frame: &CameraFrame| {
        frame.frame.header.stamp_ns >= stamp_ns && newest.time.since(frame.time) < FORGOTTEN_AFTER
    };
    let matching = cameras.past(Some(&newest.topic)).ok()?.into_iter().find(is_match);
    Some(matching.filter(|_| stamp_ns > 0).unwrap_or(newest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use lookout_frame::{Frame, Pixels, Turn};

    fn found(class: &str, x: f64) -> Detection {
        Detection { class: class.into(), centre: DVec2::new(x, 10.0), size: DVec2::new(4.0, 8.0) }
    }

    #[test]
    fn a_thing_is_new_when_it_comes_and_after_a_long_absence() {
        let mut detector = Detector::default();
        let mut new_at = |seconds: u64, detections: &[Detection]| {
            let now = Time::from_nanos(0) + Duration::from_secs(seconds);
            detector.forget_old(now);
            detector.follow(detections, now).iter().map(|new| new.centre.x).collect::<Vec<_>>()
        };
        assert_eq!(new_at(0, &[found("person", 10.0)]), [10.0]);
        assert_eq!(new_at(1, &[found("person", 300.0), found("person", 90.0), found("cart", 11.0)]), [300.0, 11.0]);
        assert!(new_at(2, &[found("person", 95.0)]).is_empty());
        assert_eq!(new_at(4, &[found("person", 95.0)]), [95.0]);
    }

    #[test]
    fn boxes_are_clipped_to_the_frame_and_turned_with_it() {
        let frame = Frame { turn: Turn::nearest(90.0), ..Pixels::new(40, 30, vec![0; 3600].into()).into_frame() };
        let frame = CameraFrame::new("/camera".into(), frame, Time::from_nanos(0));
        let detections = [1.0, 500.0, -500.0, f64::NAN, f64::INFINITY].map(|x| found("person", x));
        let boxes = Boxes::of(&detections, &frame).unwrap();
        assert_eq!(boxes.regions, [Region { left: 16, top: 0, width: 8, height: 3 }]);
    }
}
