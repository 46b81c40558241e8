//! The geometry of a measurement, shared by all range sensors.
//!
//! A [`Target`] is a spot or a box in pixels. The camera's [`Optics`] turn it into an [`Aim`], which is rays in the
//! camera's optical frame. A [`Sight`] holds the frame, the optics and the aim together. A range sensor answers a sight
//! with a [`Hit`] or with [`NoDistance`].

use std::time::Duration;

use glam::{DAffine3, DVec2, DVec3, Vec3};

use crate::doubt::{Check, Doubt, Observation};
use crate::frame::{Frame, Turn};
use crate::sensors::SensorInput;
use crate::sensors::conventions::ImageTopic;
use crate::sensors::placement::optical_frame;
use crate::sensors::{BoxRays, Calibration, CameraFrame, Lens, Miss, Moment, Pose, RangeData, Transforms};

/// How far apart in time a picture and its range data may be. Over a longer gap, a moving thing is no longer where the
/// picture shows it.
pub const MAX_TIME_GAP: Duration = Duration::from_millis(250);
/// Readings this close in time count as simultaneous. Even a robot that turns fast turns by only about a degree.
pub const SAME_MOMENT: Duration = Duration::from_millis(20);

/// A spot, or the box around it, in the pixels of the whole upright frame.
#[derive(Clone, Copy)]
pub struct Target {
    pub spot: DVec2,
    /// The top left and the bottom right.
    pub corners: Option<[DVec2; 2]>,
}

/// The line of sight from a camera to a target.
pub struct Sight<'a> {
    /// The frame that the target is in.
    pub colour: &'a CameraFrame,
    pub optics: Optics,
    /// From 0 to 1 on both axes of the frame as the camera sent it, before it was turned upright.
    pub spot: DVec2,
    pub aim: Aim,
}

/// The ray through the spot, and those of the box if there is one.
#[derive(Clone, Copy)]
pub struct Aim {
    pub ray: DVec3,
    pub area: Option<BoxRays>,
    /// The box's width and height, for each metre along the ray.
    pub size: Option<DVec2>,
}

/// A camera's lens, and where that is in its optical frame. It is stored with remembered pictures.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Optics {
    pub lens: Lens,
    /// The position of the lens. It is zero, except for the second camera of a stereo pair that uses the first one's
    /// `frame_id`.
    pub origin: DVec3,
}

/// What range data says of a target.
pub struct Reading {
    /// In metres along the ray, from the lens.
    pub distance: f64,
    /// For a box, the nearest point of anything in it, from the lens.
    pub nearest: Option<DVec3>,
}

/// A distance that a range sensor has measured.
pub struct Hit {
    pub reading: Reading,
    /// The sensor's topic.
    pub source: String,
    /// How far in time the source's data is from the picture.
    pub gap: Duration,
    pub doubt: Doubt,
}

/// Why a range sensor has no distance.
pub struct NoDistance {
    pub reason: String,
    /// Whether the sensor saw a thing there but could not measure it. No other sensor is then tried, as it might give
    /// the distance of what is behind that thing.
    pub is_final: bool,
}

impl From<String> for NoDistance {
    fn from(reason: String) -> Self {
        Self { reason, is_final: false }
    }
}

impl From<Miss> for NoDistance {
    fn from(miss: Miss) -> Self {
        Self { reason: miss.to_string(), is_final: matches!(miss, Miss::TooClose | Miss::Edge | Miss::SeveralThings) }
    }
}

impl NoDistance {
    /// Puts `words` in front of the reason.
    pub fn with_prefix(self, words: &str) -> Self {
        Self { reason: format!("{words}{}", self.reason), ..self }
    }
}

impl<'a> Sight<'a> {
    /// Finds the rays through a target. `size` is that of the upright frame.
    pub fn new(colour: &'a CameraFrame, optics: Optics, target: Target, size: (u32, u32)) -> Result<Self, String> {
        let turn = colour.frame.turn;
        let spot = turn.spot_in_frame(target.spot / DVec2::new(size.0.into(), size.1.into()));
        Ok(Self { colour, optics, spot, aim: Aim::new(&optics, turn, target, size)? })
    }

    /// The transform from the lens, when the picture was taken, into the frame `sensor` at the moment `then`. Waits for
    /// TF that may still arrive.
    pub async fn lens_in(&self, sensor: &str, then: Moment, tf: &Transforms) -> Result<Pose, String> {
        tf.catch_up(sensor, then).await;
        let pose = tf.wait_for(|tf| camera_in(sensor, then, self.colour, tf)).await?;
        Ok(pose.map(|camera| camera * DAffine3::from_translation(self.optics.origin)))
    }
}

impl Aim {
    /// Finds the rays through a target. `size` is that of the frame after it has been set upright by `turn`.
    pub fn new(optics: &Optics, turn: Turn, target: Target, size: (u32, u32)) -> Result<Self, String> {
        let ray_of = |pixel: DVec2| {
            let ray = optics.lens.ray(turn.spot_in_frame(pixel / DVec2::new(size.0.into(), size.1.into())));
            ray.ok_or("the camera's calibration gives no ray for this spot, so far out in the picture")
        };
        let ray = ray_of(target.spot)?;
        let Some([top_left, bottom_right]) = target.corners else { return Ok(Self { ray, area: None, size: None }) };
        // The rays span the middle half of the box.
        let quarter = (bottom_right - top_left) / 4.0;
        let (right, down) = (ray_of(target.spot + quarter.with_y(0.0))?, ray_of(target.spot + quarter.with_x(0.0))?);
        let area = BoxRays { centre: ray.as_vec3(), right: right.as_vec3(), down: down.as_vec3() };
        let across = |to_edge: DVec2| {
            let [a, b] = [ray_of(target.spot - to_edge).ok()?, ray_of(target.spot + to_edge).ok()?];
            (a.z > 0.0 && b.z > 0.0).then(|| (a / a.z).distance(b / b.z) * ray.z)
        };
        let size = across(quarter.with_y(0.0) * 2.0).zip(across(quarter.with_x(0.0) * 2.0));
        Ok(Self { ray, area: Some(area), size: size.map(DVec2::from) })
    }

    /// What a sensor's data says of the target. `lens` takes points from the lens into the sensor's frame.
    /// `looks_the_same` tells whether the picture shows the same thing at a point as on the ray.
    pub fn read(
        self,
        data: &RangeData,
        lens: DAffine3,
        looks_the_same: impl Fn(Vec3) -> bool,
    ) -> Result<Reading, Miss> {
        let lens = lens.as_affine3a();
        let distance = match self.area {
            Some(area) => data.distance_in_box(lens, area, looks_the_same)?,
            None => data.distance(lens, self.ray.as_vec3())?,
        };
        let nearest = self.area.and_then(|area| data.nearest_in_box(lens, area));
        Ok(Reading { distance: distance.into(), nearest: nearest.map(|point| point.as_dvec3()) })
    }
}

/// The transform from a camera's optical frame, when `picture` was taken, into the frame `sensor` at the moment `then`.
pub fn camera_in(sensor: &str, then: Moment, picture: &CameraFrame, tf: &Transforms) -> Result<Pose, String> {
    let camera = optical_frame(&picture.frame.header.frame_id, tf)?;
    let pose = match tf.lookup_across((&camera, picture.moment()), (sensor, then)) {
        // Odometry cannot tell how the robot moved. That does not matter if it had no time to move.
        Err(_) if !Check::Simultaneity.fails(then.apart_from(picture.moment()) > SAME_MOMENT) => {
            tf.lookup_at(&camera, sensor, picture.moment())
        }
        pose => pose,
    };
    pose.map_err(|error| error.to_string())
}

impl Optics {
    /// The optics of a frame, from the `camera_info` that the image topic `topic` had when the frame was taken. `topic`
    /// need not be the frame's own, as a picture and its aligned depth can share a calibration.
    pub async fn of(frame: &CameraFrame, topic: &str, sensors: &SensorInput) -> Result<Observation<Self>, String> {
        let info = ImageTopic::parse(topic).camera_info();
        let infos = &sensors.robot.camera_infos;
        infos.catch_up(&info, frame.time).await;
        let missing = || format!("the intrinsics are missing: no camera_info has come on {info}");
        let mut doubt = Doubt::default();
        let calibration = infos.at(&info, frame.moment()).ok_or_else(missing)?.inherit(&mut doubt);

        let is_rectified = ImageTopic::parse(&frame.topic).is_rectified();
        let lens = calibration.lens(size_of(&frame.frame)?, is_rectified)?;
        let fault = calibration.implausibility(is_rectified);
        doubt.add(&Check::Calibration.doubt(fault.map(|fault| format!("{info} {fault}, as no real lens does"))));
        let origin = origin_of(&calibration, &frame.frame.header.frame_id, &sensors.robot.transforms);
        Ok(Observation::new(Self { lens, origin }, Some(frame.time), doubt))
    }
}

/// Where the lens is in the frame `frame_id`.
///
/// By the convention of `image_geometry`, the second camera of a stereo pair uses the first one's frame, and gives its
/// offset in the matrix `P`. Many drivers fill in `P` but also give the camera its own frame. TF then has the baseline
/// already, and it must not be counted twice.
fn origin_of(calibration: &Calibration, frame_id: &str, tf: &Transforms) -> DVec3 {
    let offset = calibration.stereo_offset();
    let is_first_camera =
        |pose: &DAffine3| pose.translation.distance(-offset) < offset.length() / 4.0 && pose.z_axis.z > 0.99;
    let has_own_frame = || {
        let has_other_frame_id = !calibration.frame_id.is_empty() && calibration.frame_id != frame_id;
        has_other_frame_id
            || optical_frame(frame_id, tf)
                .is_ok_and(|optical| tf.fixed_neighbours(&optical).iter().any(is_first_camera))
    };
    if offset == DVec3::ZERO || has_own_frame() { DVec3::ZERO } else { offset }
}

/// Whether a frame's topic has its own `camera_info`, even if no message has arrived on that yet.
pub fn has_calibration(frame: &CameraFrame, sensors: &SensorInput) -> bool {
    let info = ImageTopic::parse(&frame.topic).camera_info();
    sensors.robot.camera_infos.has(&info) || sensors.robot.graph().has_publisher(&info)
}

/// A frame's width and height, or why the frame is unusable.
pub fn size_of(frame: &Frame) -> Result<(u32, u32), String> {
    frame.check().map_err(|fault| fault.to_string())
}
