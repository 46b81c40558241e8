//! Images as models take them: 8-bit RGB in a PNG or JPEG file.

use std::fmt;
use std::io::Cursor;

use bytes::Bytes;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Rgb, RgbImage};

use super::MediaError;

/// Room for a 64-megapixel phone photo.
const MAX_PIXELS: u64 = 8192 * 8192;
const MAX_SIDE: u32 = 16_384;

/// An encoded image. Cloning it shares the file.
#[derive(Clone)]
pub struct Image {
    /// The name by which the model and its tools refer to the image, once it has one.
    pub id: Option<String>,
    /// Shown to the model just before the image.
    pub caption: String,
    kind: ImageType,
    size: (u32, u32),
    data: Bytes,
}

/// The file type of an [`Image`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum ImageType {
    Png,
    Jpeg,
}

impl ImageType {
    /// The name that ROS and the providers use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Png => "png",
            Self::Jpeg => "jpeg",
        }
    }

    /// The media type.
    pub fn mime(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
        }
    }
}

impl Image {
    /// Makes a PNG from a PNG, JPEG, TIFF or WebP file: upright, and on white where it was transparent.
    pub fn from_bytes(file: &[u8]) -> Result<Self, MediaError> {
        Self::encode(read_upright(file)?, ImageType::Png)
    }

    /// Reads a path or URL; see [`super::load`].
    pub async fn load(location: &str) -> Result<Self, MediaError> {
        let file = super::load(location).await?;
        let decoded = tokio::task::spawn_blocking(move || Self::from_bytes(&file)).await;
        decoded.map_err(|panic| ImageError::IoError(panic.into()))?
    }

    /// Makes a PNG from grey, RGB or RGBA samples, row by row. Alpha is ignored.
    pub fn from_pixels(width: u32, height: u32, samples: &[u8]) -> Result<Self, MediaError> {
        let pixels = check_size(width, height)?;
        let channels = samples.len() / pixels;
        if !matches!(channels, 1 | 3 | 4) || samples.len() != pixels * channels {
            return Err(MediaError::BadPixels { width, height, samples: samples.len() });
        }
        let image = RgbImage::from_fn(width, height, |x, y| {
            let pixel = &samples[(y as usize * width as usize + x as usize) * channels..];
            Rgb(if channels == 1 { [pixel[0]; 3] } else { [pixel[0], pixel[1], pixel[2]] })
        });
        Self::encode(image, ImageType::Png)
    }

    /// As [`Self::from_pixels`], for samples from 0 (black) to 1 (white).
    pub fn from_float_pixels(width: u32, height: u32, samples: &[f32]) -> Result<Self, MediaError> {
        let samples: Vec<u8> = samples.iter().map(|sample| (sample * 255.0).round() as u8).collect();
        Self::from_pixels(width, height, &samples)
    }

    /// Wraps a file that is known to be of this type and size.
    pub(crate) fn from_file(kind: ImageType, size: (u32, u32), data: Bytes) -> Self {
        Self { id: None, caption: String::new(), kind, size, data }
    }

    /// Sets the caption.
    #[must_use]
    pub fn with_caption(self, caption: impl Into<String>) -> Self {
        Self { caption: caption.into(), ..self }
    }

    /// The file type.
    pub fn kind(&self) -> ImageType {
        self.kind
    }

    /// Width and height.
    pub fn size(&self) -> (u32, u32) {
        self.size
    }

    /// The file.
    pub fn data(&self) -> &Bytes {
        &self.data
    }

    /// Whether no side is longer than `max_side`, and the file no larger than `max_bytes`.
    pub fn fits(&self, max_side: u32, max_bytes: usize) -> bool {
        self.size.0.max(self.size.1) <= max_side && self.data.len() <= max_bytes
    }

    /// A copy that [fits](Self::fits). It turns to JPEG before it gives up more pixels than it must.
    pub fn shrink(&self, max_side: u32, max_bytes: usize) -> Result<Self, MediaError> {
        let original = DynamicImage::from(read_upright(&self.data)?);
        let mut side = max_side.min(self.size.0.max(self.size.1));
        let mut kind = self.kind;
        loop {
            let smaller = Self::encode(original.thumbnail(side, side).into_rgb8(), kind)?;
            if smaller.data.len() <= max_bytes || side == 1 {
                return Ok(Self { id: self.id.clone(), caption: self.caption.clone(), ..smaller });
            }
            match kind {
                ImageType::Png => kind = ImageType::Jpeg,
                ImageType::Jpeg => side = (side * 3 / 4).max(1),
            }
        }
    }

    fn encode(pixels: RgbImage, kind: ImageType) -> Result<Self, MediaError> {
        let format = if kind == ImageType::Png { ImageFormat::Png } else { ImageFormat::Jpeg };
        let mut file = Cursor::new(Vec::new());
        pixels.write_to(&mut file, format)?;
        Ok(Self::from_file(kind, pixels.dimensions(), file.into_inner().into()))
    }
}

fn check_size(width: u32, height: u32) -> Result<usize, MediaError> {
    match u64::from(width) * u64::from(height) {
        pixels @ 1..=MAX_PIXELS if width.max(height) <= MAX_SIDE => Ok(pixels as usize),
        _ => Err(MediaError::BadSize { width, height }),
    }
}

fn read_upright(file: &[u8]) -> Result<RgbImage, MediaError> {
    let mut decoder = ImageReader::with_format(Cursor::new(file), image::guess_format(file)?).into_decoder()?;
    let (width, height) = decoder.dimensions();
    check_size(width, height)?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    if !image.has_alpha() {
        return Ok(image.into_rgb8());
    }
    let image = image.into_rgba8();
    Ok(RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0.map(u16::from);
        Rgb([red, green, blue].map(|value| (value * alpha / 255 + 255 - alpha) as u8))
    }))
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}x{}, {} bytes", self.kind.mime(), self.size.0, self.size.1, self.data.len())
    }
}
