//! [`Evidence`] is the record of a picture that a model has seen. It has a [`Mark`] if the model pointed at something
//! in it.

use glam::DVec3;
use serde::{Deserialize, Serialize};

use crate::doubt::Doubt;
use crate::message::Image;
use crate::sensors::places::Places;
use crate::sensors::{HoldsPixels, PixelBuffer, RobotPose};
use crate::text::rounded;

/// A picture that an answer rests on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// The picture's id.
    pub id: String,
    /// The topic that it came from; `None` for a photo or a drawing.
    pub camera: Option<String>,
    /// The frame's age when it went to the model.
    pub age_s: Option<f64>,
    /// When the frame was taken.
    #[serde(default)]
    pub time: Option<jiff::Timestamp>,
    /// Which way the camera looked, seen from the robot, such as `backward` or `forward and down`.
    #[serde(default)]
    pub facing: Option<String>,
    /// Where the robot stood then.
    #[serde(default)]
    pub pose: Option<RobotPose>,
    /// The named place in which it stood.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// What `read_dial` has read in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dial_value: Option<f64>,
    /// Why the picture may be misleading.
    #[serde(default, skip_serializing_if = "Doubt::is_empty")]
    pub doubt: Doubt,
    /// What the model has pointed at in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<Mark>,
    /// The description that `find` searched for, if the picture is one of its results. A result is only a close match,
    /// and may not show the thing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub searched_for: Option<String>,
    /// In a bag, the seconds from its start to the frame.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset_s: Option<f64>,
    /// The stamp of the frame's header.
    pub stamp_ns: i64,
    /// The `frame_id` of the frame's header.
    pub frame_id: String,
    /// The caption that the model got with the picture.
    pub caption: String,
    /// Its width and height as sent.
    pub size: (u32, u32),
    /// `png` or `jpeg`.
    pub format: String,
    /// The XXH3-128 of its file, which ties it to a message on `~/evidence`.
    pub digest: String,
}

/// A thing that the model has pointed at. Positions run from 0 to 1000 across the picture.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// What it is.
    pub label: String,
    /// Its position from the left.
    pub x: f64,
    /// Its position from the top.
    pub y: f64,
    /// Its left, top, right and bottom, if it was marked as a box.
    pub r#box: Option<[f64; 4]>,
    /// Where it is in `frame`, if its distance is known.
    pub point_m: Option<[f64; 3]>,
    /// The TF frame of `point_m`: the map's frame, or else the root of the robot's TF tree.
    pub frame: Option<String>,
    /// The named place in which `point_m` lies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
}

impl Mark {
    /// A mark whose point on the map is not known.
    pub(crate) fn new(label: String, x: f64, y: f64, r#box: Option<[f64; 4]>) -> Self {
        Self { label, x, y, r#box, point_m: None, frame: None, place: None }
    }

    /// Adds a point in a TF frame, and the name of the place there.
    pub(crate) fn at(self, located: Option<(String, DVec3)>, places: &Places) -> Self {
        let Some((frame, point)) = located else { return self };
        let place = places.point(&frame, point.x, point.y).and_then(|point| places.name_at(point));
        Self { point_m: Some(point.to_array().map(|metres| rounded(metres, 3))), frame: Some(frame), place, ..self }
    }
}

impl Evidence {
    /// A name under which to save the picture. It is safe even if the evidence came off the network.
    pub fn file_name(&self) -> String {
        let word = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        format!("{}.{}", word(&self.id), word(&self.format))
    }

    /// Updates the size, format and digest to match `image`. Call this if a picture is shrunk after its evidence was
    /// made.
    pub(crate) fn describe_file(&mut self, image: &Image) {
        self.size = image.size();
        self.format = image.kind().name().to_owned();
        self.digest = Self::digest_of(image.data());
    }

    /// The digest of a file.
    pub fn digest_of(file: &[u8]) -> String {
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(file))
    }
}

/// An encoded picture that the webhook or the page keeps in a `PictureShelf`, where it counts against the picture
/// budget.
pub(crate) struct KeptImage(pub Image);

impl HoldsPixels for KeptImage {
    fn buffers(&self) -> Vec<PixelBuffer> {
        self.0.data().buffers()
    }
}
