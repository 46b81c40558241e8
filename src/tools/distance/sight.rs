//! What is measured: a spot or a box in a camera's frame, as rays in its optical frame.

use std::time::Duration;

use glam::{DAffine3, DVec2, DVec3, Vec3};

use crate::doubt::{Check, Doubt, Observation};
use crate::frame::Frame;
use crate::sensors::conventions::ImageTopic;
use crate::sensors::placement::optical_frame;
use crate::sensors::{BoxRays, Calibration, CameraFrame, Lens, Miss, Moment, Pose, RangeData, Transforms};
use crate::tools::Context;

/// How far apart in time a picture and its range data may be. Things that move are elsewhere after that.
pub const GAP_ALLOWED: Duration = Duration::from_millis(250);

/// A spot, or the box around it, in the pixels of the whole upright frame.
#[derive(Clone, Copy)]
pub struct Target {
    pub spot: DVec2,
    /// The top left and the bottom right.
    pub corners: Option<[DVec2; 2]>,
}

/// A target in one camera's frame.
pub struct Sight<'a> {
    pub colour: &'a CameraFrame,
    pub view: Optics,
    /// From 0 to 1 across the frame, before any turn.
    pub spot: DVec2,
    pub aim: Aim,
}

/// The ray through the spot, and those of the box if there is one.
#[derive(Clone, Copy)]
pub struct Aim {
    pub ray: DVec3,
    pub area: Option<BoxRays>,
}

/// A camera's lens, and where that is in its optical frame.
#[derive(Clone, Copy)]
pub struct Optics {
    pub lens: Lens,
    /// It is zero, except for the second camera of a stereo pair that carries the first one's frame.
    pub origin: DVec3,
}

/// What a source has found.
pub struct Hit {
    /// Along the ray, from the lens.
    pub distance: f64,
    pub source: String,
    /// How far in time the source's data is from the picture.
    pub gap: Duration,
    pub doubt: Doubt,
}

/// Why a source has no distance.
pub struct Unknown {
    pub reason: String,
    /// Whether the source saw a thing there. Another source could then only give the distance of what is behind it.
    pub is_final: bool,
}

impl From<String> for Unknown {
    fn from(reason: String) -> Self {
        Self { reason, is_final: false }
    }
}

impl From<Miss> for Unknown {
    fn from(miss: Miss) -> Self {
        Self { reason: miss.to_string(), is_final: matches!(miss, Miss::TooClose | Miss::Edge | Miss::SeveralThings) }
    }
}

impl Unknown {
    /// Puts words before the reason.
    pub fn after(self, words: &str) -> Self {
        Self { reason: format!("{words}{}", self.reason), ..self }
    }
}

impl<'a> Sight<'a> {
    /// `size` is that of the upright frame.
    pub fn new(colour: &'a CameraFrame, view: Optics, target: Target, size: (u32, u32)) -> Result<Self, String> {
        let in_frame = |pixel: DVec2| colour.frame.turn.spot_in_frame(pixel / DVec2::new(size.0.into(), size.1.into()));
        let ray_of = |pixel| {
            view.lens
                .ray(in_frame(pixel))
                .ok_or("the camera's calibration gives no ray for this spot, so far out in the picture")
        };
        let area = |[top_left, bottom_right]: [DVec2; 2]| {
            let quarter = (bottom_right - top_left) / 4.0;
            let [centre, right, down] =
                [DVec2::ZERO, quarter.with_y(0.0), quarter.with_x(0.0)].map(|offset| ray_of(target.spot + offset));
            Ok::<_, &str>(BoxRays { centre: centre?.as_vec3(), right: right?.as_vec3(), down: down?.as_vec3() })
        };
        let aim = Aim { ray: ray_of(target.spot)?, area: target.corners.map(area).transpose()? };
        Ok(Self { colour, view, spot: in_frame(target.spot), aim })
    }

    /// Takes points from the lens, at the picture's time, into a sensor's frame at another.
    pub async fn lens_in(&self, sensor: &str, then: Moment, tf: &Transforms) -> Result<Pose, String> {
        tf.catch_up(sensor, then).await;
        let pose = tf.wait_for(|tf| camera_in(sensor, then, self.colour, tf)).await?;
        Ok(pose.map(|camera| camera * DAffine3::from_translation(self.view.origin)))
    }
}

impl Aim {
    /// The distance along the ray by a sensor's data. `lens` takes points from the lens into the sensor's frame.
    /// `looks_the_same` tells whether the picture shows the same thing at a point as on the ray.
    pub fn distance_in(
        self,
        data: &RangeData,
        lens: DAffine3,
        looks_the_same: impl Fn(Vec3) -> bool,
    ) -> Result<f64, Miss> {
        let distance = match self.area {
            Some(area) => data.distance_in_box(lens.as_affine3a(), area, looks_the_same),
            None => data.distance(lens.as_affine3a(), self.ray.as_vec3()),
        };
        distance.map(f64::from)
    }
}

/// Takes points from a camera's optical frame, at its picture's time, into a sensor's frame at another.
pub fn camera_in(sensor: &str, then: Moment, picture: &CameraFrame, tf: &Transforms) -> Result<Pose, String> {
    let camera = optical_frame(&picture.frame.header.frame_id, tf)?;
    // If odometry cannot tell how the robot moved, the two must be of one moment.
    let is_simultaneous = || !Check::Simultaneity.fails(then.apart_from(picture.moment()) > SAME_MOMENT);
    let pose = tf.lookup_across((&camera, picture.moment()), (sensor, then));
    let pose = pose
        .or_else(|error| if is_simultaneous() { tf.lookup_at(&camera, sensor, picture.moment()) } else { Err(error) });
    pose.map_err(|error| error.to_string())
}

/// In this time, a robot that turns fast turns by about a degree.
pub const SAME_MOMENT: Duration = Duration::from_millis(20);

impl Optics {
    /// That of a frame, by the calibration that went with `topic` when the frame was taken.
    pub async fn of(frame: &CameraFrame, topic: &str, context: &Context) -> Result<Observation<Self>, String> {
        let info = ImageTopic::parse(topic).camera_info();
        let infos = &context.robot.camera_infos;
        infos.catch_up(&info, frame.time).await;
        let missing = || format!("the intrinsics are missing: no camera_info has come on {info}");
        let mut doubt = Doubt::default();
        let calibration = infos.at(&info, frame.moment()).ok_or_else(missing)?.inherit(&mut doubt);

        let is_rectified = ImageTopic::parse(&frame.topic).is_rectified();
        let lens = calibration.lens(size_of(&frame.frame)?, is_rectified)?;
        let fault = calibration.implausibility(is_rectified);
        doubt.add(&Check::Calibration.doubt(fault.map(|fault| format!("{info} {fault}, as no real lens does"))));
        let origin = origin_of(&calibration, &frame.frame.header.frame_id, &context.robot.transforms);
        Ok(Observation::new(Self { lens, origin }, Some(frame.time), doubt))
    }
}

/// By `image_geometry`, a stereo pair's second camera has the first one's frame, and its place in
/// `P`. Many drivers give it a frame of its own as well, and then the baseline must not count twice.
fn origin_of(calibration: &Calibration, frame_id: &str, tf: &Transforms) -> DVec3 {
    let offset = calibration.stereo_offset();
    let is_first_camera =
        |pose: &DAffine3| pose.translation.distance(-offset) < offset.length() / 4.0 && pose.z_axis.z > 0.99;
    let has_own_frame = || {
        let is_named_apart = !calibration.frame_id.is_empty() && calibration.frame_id != frame_id;
        is_named_apart
            || optical_frame(frame_id, tf)
                .is_ok_and(|optical| tf.fixed_neighbours(&optical).iter().any(is_first_camera))
    };
    if offset == DVec3::ZERO || has_own_frame() { DVec3::ZERO } else { offset }
}

/// Whether a frame has a `camera_info` of its own, even if that has yet to be heard.
pub fn has_calibration(frame: &CameraFrame, context: &Context) -> bool {
    let info = ImageTopic::parse(&frame.topic).camera_info();
    context.robot.camera_infos.has(&info) || context.robot.graph().has_publisher(&info)
}

pub fn size_of(frame: &Frame) -> Result<(u32, u32), String> {
    frame.check().map_err(|fault| fault.to_string())
}
