//! What the robot's own object detectors have found. Detections only tell a watch where to
//! look. The model still decides whether the watch's condition holds.
//!
//! A detector sends [`Detections`] for each frame. [`Detectors`] pairs them with that frame, and tracks each object
//! from one message to the next in order to tell which are new.
//! A watch gets the result as [`Detected`], which holds the [`Boxes`] of the current objects and of the new ones.

use std::collections::HashMap;
use std::time::Duration;

use glam::DVec2;
use lookout_frame::Region;
use parking_lot::Mutex;

use super::conventions::ImageTopic;
use super::{CameraError, CameraFrame, Cameras, Graph, MessageKind, Qos, Subscription};
use crate::clock::Time;

/// Detectors often miss an object in a frame or two, so it counts as new again only
/// after it has been missing this long.
const TRACK_TIMEOUT: Duration = Duration::from_secs(2);
/// The most detections that are taken from a message, and the most objects that are tracked. It keeps matching cheap.
const MAX_DETECTIONS: usize = 100;

/// A `vision_msgs/Detection2DArray`.
#[derive(Debug, Clone)]
pub struct Detections {
    /// The stamp of the frame in which they were found.
    pub stamp_ns: i64,
    /// The objects that were found.
    pub found: Vec<Detection>,
}

/// One object that a detector has found. Positions are in the pixels of the frame as it was published.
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
    /// The frame in which the objects were found.
    pub frame: CameraFrame,
    /// Each object's box, in pixels and clipped to the picture. There is at least one.
    pub regions: Vec<Region>,
}

/// What one camera's detectors see.
#[derive(Clone, Default)]
pub struct Detected {
    /// The boxes of the latest message. It is `None` if that message had none in the frame, or is too old.
    pub current: Option<Boxes>,
    /// The objects that most recently came into view.
    pub new: Option<Boxes>,
}

/// The detectors that `watch.detections` names.
pub struct Detectors {
    /// Each camera's topic, with that of its detections.
    pairs: Vec<(String, String)>,
    by_topic: Mutex<HashMap<String, Detector>>,
}

/// The state of one topic of detections.
#[derive(Default)]
struct Detector {
    /// Each object that was detected recently, with when it was last detected.
    tracks: Vec<(Detection, Time)>,
    detected: Detected,
    /// Whether the last message that had detections had none inside the frame.
    /// That happens if the boxes are not in pixels.
    all_boxes_outside_frame: bool,
}

impl Detectors {
    /// Takes each camera's topic, with the topic of its detections.
    pub(crate) fn new(pairs: Vec<(String, String)>) -> Self {
        Self { pairs, by_topic: Mutex::default() }
    }

    /// What a camera's detectors see. Each new object is returned as new only once.
    pub(crate) fn take(&self, camera: &str, now: Time) -> Detected {
        let mut all = Detected::default();
        let mut by_topic = self.by_topic.lock();
        for topic in self.topics_of(camera) {
            let Some(detector) = by_topic.get_mut(topic) else { continue };
            detector.forget_old(now);
            if all.current.is_none() {
                all.current = detector.detected.current.clone();
            }
            // If several detectors have new objects, the later ones keep theirs for the next call.
            if all.new.is_none() {
                all.new = detector.detected.new.take();
            }
        }
        all
    }

    /// A message for each detector that cannot be used, saying why.
    pub fn faults(&self, graph: &Graph, cameras: &Cameras) -> Vec<String> {
        let wanted = MessageKind::Detections;
        let by_topic = self.by_topic.lock();
        let fault_of = |(camera, topic): &(String, String)| {
            if graph.subscription(topic, wanted).is_none() {
                Some(format!("{topic} has no publisher of {}, or the access rules exclude it", wanted.type_name()))
            } else if let Err(error @ CameraError::Unknown { .. }) = newest_frame(camera, cameras) {
                Some(error.to_string())
            } else if by_topic.get(topic).is_some_and(|detector| detector.all_boxes_outside_frame) {
                Some(format!(
                    "the boxes of {topic} cover no part of the frames of {camera}; \
                     the detector must give them in the pixels of that camera's frames"
                ))
            } else {
                None
            }
        };
        self.pairs.iter().filter_map(fault_of).map(|fault| format!("watch.detections: {fault}")).collect()
    }

    /// The topics of a camera's detections. `camera` may be any of that camera's image topics.
    pub(crate) fn topics_of(&self, camera: &str) -> impl Iterator<Item = &String> {
        let is_same_camera = move |named: &str| ImageTopic::parse(named).camera == ImageTopic::parse(camera).camera;
        self.pairs.iter().filter(move |(named, _)| is_same_camera(named)).map(|(_, topic)| topic)
    }

    /// The subscriptions for those detectors that have a publisher.
    pub(super) fn subscriptions(&self, graph: &Graph) -> Vec<Subscription> {
        let offered = self.pairs.iter().filter_map(|(_, topic)| graph.subscription(topic, MessageKind::Detections));
        // They are never latched, because an old message that a publisher has kept would look new when it arrives.
        offered.map(|offer| Subscription { qos: Qos { latched: false, ..offer.qos }, ..offer }).collect()
    }

    /// Takes a detector's message. It is ignored if the camera is not live.
    pub(super) fn receive(&self, topic: &str, mut message: Detections, cameras: &Cameras, now: Time) {
        let Some((camera, _)) = self.pairs.iter().find(|(_, detections)| detections == topic) else { return };
        let Some(frame) = frame_with_stamp(message.stamp_ns, camera, cameras) else { return };
        message.found.truncate(MAX_DETECTIONS);
        let mut by_topic = self.by_topic.lock();
        let detector = by_topic.entry(topic.to_owned()).or_default();
        detector.forget_old(now);
        let new = detector.update_tracks(&message.found, now);
        if let Some(boxes) = Boxes::of(&new, &frame) {
            detector.detected.new = Some(boxes);
        }
        detector.detected.current = Boxes::of(&message.found, &frame);
        if !message.found.is_empty() {
            detector.all_boxes_outside_frame = detector.detected.current.is_none();
        }
    }
}

impl Detector {
    fn forget_old(&mut self, now: Time) {
        self.tracks.retain(|(_, last_found)| now.since(*last_found) < TRACK_TIMEOUT);
        if self.tracks.is_empty() {
            self.detected = Detected::default();
        }
    }

    /// Matches each track with the nearest detection of its class.
    /// The detections that are left over are new: they start tracks of their own, and are returned.
    /// There is no limit on distance, because all boxes jump when the camera turns.
    fn update_tracks(&mut self, found: &[Detection], now: Time) -> Vec<Detection> {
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
    /// Clips the detections to the frame, and turns them upright with it. Returns `None` if none lies in the frame.
    fn of(detections: &[Detection], frame: &CameraFrame) -> Option<Self> {
        let (width, height) = frame.frame.check().ok()?;
        let region_of = |Detection { centre, size, .. }: &Detection| {
            // The casts turn a coordinate that is negative or NaN into zero.
            let in_frame = |corner: DVec2| ((corner.x as u32).min(width), (corner.y as u32).min(height));
            let ((left, top), (right, bottom)) = (in_frame(*centre - *size / 2.0), in_frame(*centre + *size / 2.0));
            let region = || Region { left, top, width: right - left, height: bottom - top };
            (left < right && top < bottom).then(|| frame.frame.turn.region_in_picture(region(), (width, height)))
        };
        let regions: Vec<_> = detections.iter().filter_map(region_of).collect();
        (!regions.is_empty()).then(|| Self { frame: frame.clone(), regions })
    }
}

/// A camera's current frame. If the named topic gives none, we look the camera up by its folder, because users often
/// name the raw topic of a camera that publishes only JPEG.
fn newest_frame(camera: &str, cameras: &Cameras) -> Result<CameraFrame, CameraError> {
    cameras.current(Some(camera)).or_else(|_| cameras.current(Some(ImageTopic::parse(camera).camera)))
}

/// The frame with this stamp. If that one has been dropped, it is the next frame that was kept, which most likely still
/// shows the object. If the stamp is zero or matches nothing, it is the newest frame.
fn frame_with_stamp(stamp_ns: i64, camera: &str, cameras: &Cameras) -> Option<CameraFrame> {
    let newest = newest_frame(camera, cameras).ok()?;
    // Only recent frames count.
    // If the detector's stamps are zero or on another clock, an old keyframe could otherwise match.
    let is_match =
        |frame: &CameraFrame| frame.frame.header.stamp_ns >= stamp_ns && newest.time.since(frame.time) < TRACK_TIMEOUT;
    let matching = cameras.past(Some(&newest.topic)).ok()?.into_iter().find(is_match);
    Some(matching.filter(|_| stamp_ns > 0).unwrap_or(newest))
}

#[cfg(test)]
mod tests {
    use lookout_frame::{Frame, Pixels, Turn};

    use super::*;

    fn found(class: &str, x: f64) -> Detection {
        Detection { class: class.into(), centre: DVec2::new(x, 10.0), size: DVec2::new(4.0, 8.0) }
    }

    #[test]
    fn a_thing_is_new_when_it_comes_and_after_a_long_absence() {
        let mut detector = Detector::default();
        let mut new_at = |seconds: u64, detections: &[Detection]| {
            let now = Time::from_nanos(0) + Duration::from_secs(seconds);
            detector.forget_old(now);
            detector.update_tracks(detections, now).iter().map(|new| new.centre.x).collect::<Vec<_>>()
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
