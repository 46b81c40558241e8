//! Publishes `~/markers` for RViz and Foxglove: what the model has pointed at, and where `find` has found something.
//!
//! [`Markers`] keeps the latest [`LabelledPoint`]s, and draws each as a sphere with a text above it.

use std::collections::VecDeque;
use std::sync::Arc;

use lookout_cdr::{HeaderMsg, TimeMsg};
use parking_lot::Mutex;
use serde::Serialize;

use super::rcl::{GenericPublisher, Node, QosProfile, RclError};
use super::{publish, without_nul};
use crate::events::{Evidence, Forgetting};

/// Each message repeats this many of the latest marks, so that a viewer which starts late shows them too.
const MARKS_KEPT: usize = 32;
const SPHERE: i32 = 2;
const TEXT_VIEW_FACING: i32 = 9;
const DELETE_ALL: i32 = 3;

/// The publisher of `~/markers`.
pub struct Markers {
    publisher: GenericPublisher,
    /// Newest first.
    latest: Mutex<VecDeque<(Evidence, LabelledPoint)>>,
}

/// A place to show in the viewer.
struct LabelledPoint {
    frame: String,
    position: [f64; 3],
    label: String,
}

/// A `visualization_msgs/Marker`. The fields that start with an underscore are left empty.
#[derive(Serialize, Default)]
struct Marker {
    header: HeaderMsg,
    ns: &'static str,
    id: i32,
    kind: i32,
    action: i32,
    position: [f64; 3],
    orientation: [f64; 4],
    scale: [f64; 3],
    colour: [f32; 4],
    _lifetime: TimeMsg,
    _frame_locked: bool,
    _points: Vec<u8>,
    _colours: Vec<u8>,
    _texture_resource: String,
    _texture: (HeaderMsg, String, Vec<u8>),
    _uv_coordinates: Vec<u8>,
    text: String,
    _mesh_resource: String,
    _mesh_file: (String, Vec<u8>),
    _mesh_use_embedded_materials: bool,
}

impl Markers {
    /// Creates the publisher. This fails if `visualization_msgs` is not installed.
    pub fn new(node: &Arc<Node>) -> Result<Self, RclError> {
        let publisher =
            GenericPublisher::new(node, "~/markers", "visualization_msgs/msg/MarkerArray", QosProfile::latched(1))?;
        Ok(Self { publisher, latest: Mutex::default() })
    }

    /// Adds a marker for a picture and publishes the latest markers. Does nothing if the picture has no known place.
    pub fn add(&self, evidence: &Evidence) {
        let Some(point) = pointed_at(evidence).or_else(|| found_from(evidence)) else { return };
        let mut latest = self.latest.lock();
        latest.truncate(MARKS_KEPT - 1);
        latest.push_front((evidence.clone(), point));
        self.publish(None, &latest);
    }

    /// Removes the markers of pictures that are to be forgotten, from the viewers too.
    pub fn forget(&self, forgetting: &Forgetting) {
        let mut latest = self.latest.lock();
        let count = latest.len();
        latest.retain(|(picture, _)| {
            !forgetting.covers_record(picture.time.unwrap_or_default(), std::slice::from_ref(picture))
        });
        if latest.len() < count {
            self.publish(Some(Marker { action: DELETE_ALL, ..Marker::default() }), &latest);
        }
    }

    fn publish(&self, first: Option<Marker>, latest: &VecDeque<(Evidence, LabelledPoint)>) {
        let drawn = (0..).zip(latest).flat_map(|(id, (_, point))| markers(id, point));
        publish(&self.publisher, &first.into_iter().chain(drawn).collect::<Vec<_>>());
    }
}

/// The thing that the model pointed at in the picture, if its position was measured.
fn pointed_at(evidence: &Evidence) -> Option<LabelledPoint> {
    let mark = evidence.mark.as_ref()?;
    Some(LabelledPoint {
        frame: without_nul(mark.frame.as_ref()?),
        position: mark.point_m?,
        label: without_nul(&mark.label),
    })
}

/// Where the robot stood when it took the picture, if the picture is a result of `find`.
fn found_from(evidence: &Evidence) -> Option<LabelledPoint> {
    let description = evidence.searched_for.as_ref()?;
    let pose = evidence.pose.as_ref()?;
    let label = format!("{description}? ({} was taken here)", evidence.id);
    Some(LabelledPoint { frame: without_nul(&pose.frame), position: [pose.x, pose.y, 0.0], label: without_nul(&label) })
}

fn markers(id: i32, point: &LabelledPoint) -> [Marker; 2] {
    let [x, y, z] = point.position;
    // A zero stamp makes the viewer use the latest transform, whichever clock it is on.
    let base = || Marker {
        header: HeaderMsg { stamp: TimeMsg::default(), frame_id: point.frame.clone() },
        id,
        orientation: [0.0, 0.0, 0.0, 1.0],
        scale: [0.15; 3],
        colour: [1.0, 0.0, 1.0, 1.0],
        text: point.label.clone(),
        ..Marker::default()
    };
    [
        Marker { ns: "points", kind: SPHERE, position: [x, y, z], ..base() },
        Marker { ns: "labels", kind: TEXT_VIEW_FACING, position: [x, y, z + 0.2], ..base() },
    ]
}
