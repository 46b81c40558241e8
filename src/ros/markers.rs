//! `~/markers`: what the model has pointed at, and where `find` has found something, for RViz and Foxglove.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;

use super::rcl::{GenericPublisher, Node, QosProfile, RclError};
use super::{publish, without_nul};
use crate::events::Evidence;
use lookout_cdr::{HeaderMsg, TimeMsg};

/// Each message has the latest marks, so that a viewer which starts late shows them too.
const MARKS_KEPT: usize = 32;
const SPHERE: i32 = 2;
const TEXT_VIEW_FACING: i32 = 9;

pub struct Markers {
    publisher: GenericPublisher,
    latest: Mutex<VecDeque<(String, [f64; 3], String)>>,
}

/// A `visualization_msgs/Marker`. The fields that start with an underscore are left empty.
#[derive(Serialize, Default)]
struct Marker {
    header: HeaderMsg,
    ns: &'static str,
    id: i32,
    kind: i32,
    _action: i32,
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
    pub fn new(node: &Arc<Node>) -> Result<Self, RclError> {
        let publisher =
            GenericPublisher::new(node, "~/markers", "visualization_msgs/msg/MarkerArray", QosProfile::latched(1))?;
        Ok(Self { publisher, latest: Mutex::default() })
    }

    /// Publishes a picture's mark, or where the robot stood for what was found, if that has a place.
    pub fn add(&self, evidence: &Evidence) {
        let pointed =
            evidence.mark.as_ref().and_then(|mark| Some((mark.frame.as_ref()?, mark.point_m?, mark.label.clone())));
        let found = evidence.searched_for.as_ref().zip(evidence.pose.as_ref());
        let found = found.map(|(text, pose)| {
            (&pose.frame, [pose.x, pose.y, 0.0], format!("{text}? ({} was taken here)", evidence.id))
        });
        let Some((frame, point, label)) = pointed.or(found) else { return };
        let mut latest = self.latest.lock();
        latest.truncate(MARKS_KEPT - 1);
        latest.push_front((without_nul(frame), point, without_nul(&label)));
        let markers: Vec<_> = (0..)
            .zip(latest.iter())
            .flat_map(|(id, (frame, point, label))| markers(id, frame, *point, label))
            .collect();
        publish(&self.publisher, &markers);
    }
}

fn markers(id: i32, frame: &str, [x, y, z]: [f64; 3], label: &str) -> [Marker; 2] {
    // A zero stamp has the viewer use the latest transform, on any clock.
    let base = || Marker {
        header: HeaderMsg { stamp: TimeMsg::default(), frame_id: frame.to_owned() },
        id,
        orientation: [0.0, 0.0, 0.0, 1.0],
        scale: [0.15; 3],
        colour: [1.0, 0.0, 1.0, 1.0],
        text: label.to_owned(),
        ..Marker::default()
    };
    [
        Marker { ns: "points", kind: SPHERE, position: [x, y, z], ..base() },
        Marker { ns: "labels", kind: TEXT_VIEW_FACING, position: [x, y, z + 0.2], ..base() },
    ]
}
