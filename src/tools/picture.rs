//! Renders a frame into the image that a model gets.
//!
//! [`render_region`] crops, scales, turns and encodes a frame in a [`Style`], and may draw an [`Annotation`] on it. A
//! [`Picture`] remembers the region and the [`Origin`] of such an image, so that a position in the image can be traced
//! back to the frame.

use std::sync::Arc;

use glam::DVec2;

use super::{Coordinates, Mark};
use crate::doubt::{Check, Doubt};
use crate::frame::{Canvas, FileFormat, Frame, FrameError, Legend, Pixels, Region};
use crate::message::Image;
use crate::past::memory::AboutPicture;
use crate::ranging::StoredRanges;
use crate::sensors::light::check_light;
use crate::sensors::placement::Placement;
use crate::sensors::range::is_real_range;
use crate::sensors::{CameraFrame, Cameras, HoldsPixels, PixelBuffer, RobotPose, SensorInput, Transforms};

/// A small crop is enlarged by a whole factor, up to this longest side.
const ENLARGED_SIDE: u32 = 512;
const MAX_ENLARGEMENT: u32 = 16;
const NEEDLE_COLOUR: [u8; 3] = [0, 220, 255];

/// How images are encoded for the model: the parameters `image.format` and `image.max_side`.
#[derive(Debug, Clone, Copy)]
pub struct Style {
    /// The file format.
    pub format: FileFormat,
    /// Longer pictures are scaled down; zero keeps every pixel.
    pub max_side: u32,
}

/// Where a picture's pixels came from.
#[derive(Debug, Clone)]
pub enum Origin {
    /// A camera's frame, with the depth frame that is nearest in time, and the camera's pose from TF.
    Camera { colour: CameraFrame, depth: Option<CameraFrame>, placement: Box<Placement> },
    /// A camera's frame as the memory stored it.
    Memory { colour: CameraFrame, about: AboutPicture, pose: Option<RobotPose>, ranges: Option<Arc<StoredRanges>> },
    /// A photo or a drawing, with the words that describe it. Only a photo is checked for bad light.
    /// A picture from the journal has when and where it was `taken`, so that its copies can be forgotten with it.
    File { frame: Arc<Frame>, about: String, is_photo: bool, taken: Option<(jiff::Timestamp, Option<RobotPose>)> },
}

/// A camera's frame, kept with its depth and the camera's pose for a question that may come later.
#[derive(Debug, Clone)]
pub struct HeldFrame(pub(super) Origin);

/// A picture that was made for a model.
/// It keeps the frame at full resolution, so that tools can zoom and measure in it.
#[derive(Debug, Clone)]
pub struct Picture {
    /// The name by which the model refers to it, such as `img7`.
    pub id: String,
    /// The frame that it was made from.
    pub origin: Origin,
    /// The part of the upright frame that it shows.
    pub region: Region,
    /// The size of the whole upright frame.
    pub full_size: (u32, u32),
    /// Its size as the model got it.
    pub shown_size: (u32, u32),
    /// What is marked in it, for its evidence.
    pub mark: Option<Mark>,
    /// What `read_dial` has read in it.
    pub dial_value: Option<f64>,
    /// The description that was searched for, if `find` returned this picture.
    pub searched_for: Option<String>,
    /// Any reasons to distrust it.
    pub doubt: Doubt,
}

/// What is drawn on a picture. Positions are in the pixels of the whole upright frame.
#[derive(Debug, Clone)]
pub struct Annotation {
    /// The centre of the ring.
    pub spot: DVec2,
    /// The top left and the bottom right of a box, which is drawn instead of the ring.
    pub corners: Option<[DVec2; 2]>,
    /// The mark for the picture's evidence. Its label is drawn too.
    pub mark: Option<Mark>,
    /// The points by which a dial was read. `spot` is then its pivot.
    pub dial: Option<DialPoints>,
}

/// Where a model has pointed on a dial, and the value that follows.
#[derive(Debug, Clone)]
pub struct DialPoints {
    pub tip: DVec2,
    pub ticks: [DVec2; 2],
    pub value: f64,
}

impl Annotation {
    /// A ring without a label.
    pub fn ring(spot: DVec2) -> Self {
        Self { spot, corners: None, mark: None, dial: None }
    }

    fn draw(&self, pixels: &Pixels, region: Region) -> Pixels {
        let zoom = f64::from(pixels.size().0) / f64::from(region.width);
        let place = |spot: DVec2| {
            let spot = (spot - DVec2::new(region.left.into(), region.top.into())) * zoom;
            (spot.x as i32, spot.y as i32)
        };
        let mut canvas = Canvas::over(pixels);
        let (x, y) = place(self.corners.map_or(self.spot, |[top_left, _]| top_left));
        match self.corners {
            Some([_, bottom_right]) => canvas.frame((x, y), place(bottom_right)),
            None => canvas.marker((x, y)),
        }
        if let Some(mark) = &self.mark {
            canvas.label_above((x, y), &mark.label);
        }
        if let Some(DialPoints { tip, ticks, .. }) = &self.dial {
            canvas.line((x, y), place(*tip), 1, NEEDLE_COLOUR);
            ticks.iter().for_each(|tick| canvas.marker(place(*tick)));
        }
        canvas.finish()
    }
}

impl HeldFrame {
    /// Holds a frame, with the depth and the pose that are known for it now.
    pub(crate) fn new(frame: CameraFrame, sensors: &SensorInput) -> Self {
        let placement = Box::new(Placement::of(&frame, &sensors.robot.transforms));
        Self(Origin::of_camera(frame, placement, &sensors.cameras))
    }

    /// When it was taken.
    pub(crate) fn time(&self) -> Option<crate::clock::Time> {
        Some(self.0.camera_frame()?.time)
    }
}

impl Origin {
    /// The origin of a camera's frame. It also asks the cameras to keep the matching depth, for later measurements.
    pub fn of_camera(colour: CameraFrame, placement: Box<Placement>, cameras: &Cameras) -> Self {
        cameras.keep_depth_for(&colour);
        Self::Camera { depth: cameras.depth_for(&colour).and_then(|(_, depth)| depth), colour, placement }
    }

    /// Updates a camera's pose from TF, and waits briefly for transforms that are still on their way.
    pub async fn update_placement(&mut self, tf: &Transforms) {
        if let Self::Camera { colour, placement, .. } = self {
            **placement = std::mem::take(placement).caught_up(colour, tf).await;
        }
    }

    /// The frame with the pixels.
    pub fn frame(&self) -> &Arc<Frame> {
        match self {
            Self::Camera { colour, .. } | Self::Memory { colour, .. } => &colour.frame,
            Self::File { frame, .. } => frame,
        }
    }

    /// The frame with its topic and time, if it came from a camera.
    pub fn camera_frame(&self) -> Option<&CameraFrame> {
        match self {
            Self::Camera { colour, .. } | Self::Memory { colour, .. } => Some(colour),
            Self::File { .. } => None,
        }
    }

    /// Which way the camera faced, in words.
    pub fn facing(&self) -> Option<String> {
        match self {
            Self::Camera { placement, .. } => placement.facing(),
            Self::Memory { about, .. } => about.facing.clone(),
            Self::File { .. } => None,
        }
    }

    /// Where the robot stood.
    pub fn pose(&self) -> Option<RobotPose> {
        match self {
            Self::Camera { placement, .. } => placement.robot_pose(),
            Self::Memory { pose, .. } => pose.clone(),
            Self::File { taken, .. } => taken.as_ref()?.1.clone(),
        }
    }

    /// The reasons to distrust the frame that are known without looking at its pixels.
    pub fn doubt(&self) -> Doubt {
        match self {
            Self::Camera { colour, placement, .. } => placement.doubt().and(&colour.doubt),
            Self::Memory { about, .. } => about.doubt.clone(),
            Self::File { .. } => Doubt::default(),
        }
    }

    /// What to call the frame's source in a warning about its pixels, such as "camera /front". `None` if the pixels are
    /// not to be checked, as in a drawing or a stored false-colour picture.
    pub fn name_in_warnings(&self) -> Option<String> {
        match self {
            Self::Memory { about, .. } if about.legend.is_some() => None,
            Self::Camera { colour, .. } | Self::Memory { colour, .. } => Some(format!("camera {}", colour.topic)),
            Self::File { is_photo, .. } => is_photo.then(|| "the operator".into()),
        }
    }
}

impl HoldsPixels for HeldFrame {
    fn buffers(&self) -> Vec<PixelBuffer> {
        self.0.buffers()
    }
}

impl HoldsPixels for Origin {
    fn buffers(&self) -> Vec<PixelBuffer> {
        let depth = match self {
            Self::Camera { depth, .. } => depth.as_ref().map(|depth| &depth.frame),
            Self::Memory { .. } | Self::File { .. } => None,
        };
        let frames = std::iter::once(self.frame()).chain(depth);
        frames.map(|frame| PixelBuffer { address: Arc::as_ptr(frame).addr(), bytes: frame.bytes() }).collect()
    }
}

impl Picture {
    /// Where a model's position in this picture lies in its frame, in pixels.
    pub fn locate(&self, x: f64, y: f64, coordinates: Coordinates) -> anyhow::Result<DVec2> {
        let position = DVec2::new(x, y);
        coordinates.check(position, self.shown_size)?;
        let Region { left, top, width, height } = self.region;
        let size = DVec2::new(width.into(), height.into());
        Ok(DVec2::new(left.into(), top.into()) + position * size / coordinates.extent(self.shown_size))
    }
}

/// Makes an image of a whole frame, captioned with what its colours mean if they are not the scene's.
pub fn render(frame: &Frame, style: Style) -> Result<Image, FrameError> {
    let upright_size = frame.turn.size(frame.check()?);
    let Rendering { image, legend, .. } = render_region(frame, Region::whole(upright_size), None, style)?;
    Ok(image.with_caption(legend.map(|legend| legend.to_string()).unwrap_or_default()))
}

/// An image, with the decoded pixels of the whole frame that it was made from.
pub struct Rendering {
    /// The image, without a caption.
    pub image: Image,
    /// What its colours mean, if they are not the scene's.
    pub legend: Option<Legend>,
    full: Pixels,
}

impl Rendering {
    /// Checks the pixels for bad light and implausible depth. `subject` is from [`Origin::name_in_warnings`].
    /// The whole frame is judged and not the crop, as a zoom into a shadow does not mean that the camera is at fault.
    pub fn check(&self, frame: &Frame, subject: Option<&str>) -> Doubt {
        let subject = match (subject, self.legend) {
            (Some(subject), None) => subject,
            (Some(subject), Some(Legend::Depth(scale))) => {
                let is_unreal = scale.near().is_some_and(|metres| !is_real_range(metres.into()));
                return Check::Range.doubt_if(is_unreal, || {
                    format!("the distances of {subject} are none that a sensor can measure, so its unit may be wrong")
                });
            }
            _ => return Doubt::default(),
        };
        let light = check_light(subject, &self.full);
        let layout = Check::Layout.doubt_if(frame.is_depth(), || {
            format!("the picture of {subject} is depth that was squeezed into 8 bits, and shows neither distances nor the scene")
        });
        light.and(&layout)
    }
}

/// Makes an image of a region of the upright frame.
pub fn render_region(
    frame: &Frame,
    region: Region,
    annotation: Option<&Annotation>,
    style: Style,
) -> Result<Rendering, FrameError> {
    // Even a JPEG that is passed on unchanged is decoded, as only decoding shows whether it is intact.
    let (full, legend) = frame.decode()?.into_picture();
    // The picture is turned upright after cropping and scaling, when it has the fewest pixels.
    let region_in_frame = frame.turn.region_in_frame(region, full.size());
    let mut pixels = frame.turn.apply(&full.crop(region_in_frame).fit(style.max_side));
    if region != Region::whole(frame.turn.size(full.size())) {
        pixels = enlarged(pixels, style.max_side);
    }
    if let Some(annotation) = annotation {
        pixels = annotation.draw(&pixels, region);
    } else if style.format == FileFormat::Jpeg
        && pixels.size() == full.size()
        && let Some(file) = frame.as_jpeg()
    {
        return Ok(Rendering { image: Image::from_file(FileFormat::Jpeg, pixels.size(), file.clone()), legend, full });
    }
    Ok(Rendering { image: Image::encode(&pixels, style.format), legend, full })
}

/// Enlarges a small crop.
/// A model gets tokens in proportion to the pixels, so it reads a small image badly, however sharp.
fn enlarged(pixels: Pixels, max_side: u32) -> Pixels {
    let side = if max_side == 0 { ENLARGED_SIDE } else { ENLARGED_SIDE.min(max_side) };
    let factor = (side / pixels.longest_side()).clamp(1, MAX_ENLARGEMENT);
    let (width, height) = pixels.size();
    pixels.resize((width * factor, height * factor))
}
