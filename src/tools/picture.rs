//! From a frame to the image that a model gets.

use std::sync::Arc;

use glam::DVec2;

use crate::frame::{Canvas, FileFormat, Frame, FrameError, Legend, Region};
use crate::message::Image;
use crate::sensors::CameraFrame;

/// `image.format` and `image.max_side`.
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
    /// A camera's frame, with the depth that was nearest when it was first shown.
    Camera { colour: CameraFrame, depth: Option<CameraFrame> },
    /// A photo or a drawing, with the words that describe it.
    File { frame: Arc<Frame>, about: String },
}

/// A picture that a model has seen: a region of a frame at its full resolution.
#[derive(Debug, Clone)]
pub struct Picture {
    pub id: String,
    pub origin: Origin,
    pub region: Region,
    pub full_size: (u32, u32),
}

impl Origin {
    pub fn frame(&self) -> &Arc<Frame> {
        match self {
            Self::Camera { colour, .. } => &colour.frame,
            Self::File { frame, .. } => frame,
        }
    }

    pub fn camera_frame(&self) -> Option<&CameraFrame> {
        match self {
            Self::Camera { colour, .. } => Some(colour),
            Self::File { .. } => None,
        }
    }

    /// The frames that this keeps in memory.
    pub fn frames(&self) -> impl Iterator<Item = &Arc<Frame>> {
        let depth = match self {
            Self::Camera { depth, .. } => depth.as_ref().map(|depth| &depth.frame),
            Self::File { .. } => None,
        };
        std::iter::once(self.frame()).chain(depth)
    }
}

impl Picture {
    /// Where a position in this picture, from 0 to 1000, lies in its frame, in pixels.
    pub fn locate(&self, x: f64, y: f64) -> anyhow::Result<DVec2> {
        let is_inside = [x, y].iter().all(|position| (0.0..=1000.0).contains(position));
        anyhow::ensure!(is_inside, "positions run from 0 to 1000 on both axes, not to ({x}, {y})");
        let Region { left, top, width, height } = self.region;
        Ok(DVec2::new(f64::from(left) + x * f64::from(width) / 1000.0, f64::from(top) + y * f64::from(height) / 1000.0))
    }
}

/// Makes an image of a whole frame, captioned with what its colours mean if they are not the scene's.
pub fn render(frame: &Frame, style: Style) -> Result<Image, FrameError> {
    let (image, legend) = render_region(frame, Region::whole(frame.check()?), None, style)?;
    Ok(image.with_caption(legend.map(|legend| legend.to_string()).unwrap_or_default()))
}

/// Makes an image of a region, with a marker on a spot given in the frame's pixels.
pub fn render_region(
    frame: &Frame,
    region: Region,
    marker: Option<DVec2>,
    style: Style,
) -> Result<(Image, Option<Legend>), FrameError> {
    // Decoded even to pass it through, as only that shows whether a JPEG is whole.
    let (full, legend) = frame.decode()?.into_picture();
    let mut pixels = full.crop(region).fit(style.max_side);
    if let Some(spot) = marker {
        let zoom = f64::from(pixels.size().0) / f64::from(region.width);
        let centre = (spot - DVec2::new(region.left.into(), region.top.into())) * zoom;
        let mut canvas = Canvas::over(&pixels);
        canvas.marker((centre.x as i32, centre.y as i32));
        pixels = canvas.finish();
    } else if style.format == FileFormat::Jpeg
        && pixels.size() == full.size()
        && let Some(file) = frame.as_jpeg()
    {
        return Ok((Image::from_file(FileFormat::Jpeg, pixels.size(), file.clone()), legend));
    }
    Ok((Image::encode(&pixels, style.format), legend))
}
