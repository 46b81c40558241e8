//! [`Image`], a picture in the form that models accept: 8-bit RGB in a PNG or JPEG file.

use std::fmt;

use bytes::Bytes;
use lookout_frame::{FileFormat, Pixels, check_size, decode_photo};
use tokio::task::spawn_blocking;

use super::MediaError;

/// An encoded image. Cloning is cheap, as clones share the file's bytes.
#[derive(Clone)]
pub struct Image {
    /// The name by which the model and its tools refer to the image, once it has one.
    pub id: Option<String>,
    /// Shown to the model just before the image.
    pub caption: String,
    kind: FileFormat,
    size: (u32, u32),
    data: Bytes,
}

impl Image {
    /// Converts a PNG, JPEG, TIFF or WebP file to a PNG. The picture is turned upright, and transparency becomes white.
    pub fn from_bytes(file: &[u8]) -> Result<Self, MediaError> {
        Ok(Self::encode(&decode_photo(file)?, FileFormat::Png))
    }

    /// Reads a path or URL; see [`super::load`].
    pub async fn load(location: &str) -> Result<Self, MediaError> {
        let file = super::load(location).await?;
        spawn_blocking(move || Self::from_bytes(&file)).await.expect("decoding a picture does not panic")
    }

    /// Makes a PNG from grey, RGB or RGBA samples, row by row. Alpha is ignored.
    pub fn from_pixels(width: u32, height: u32, samples: &[u8]) -> Result<Self, MediaError> {
        check_size(width, height)?;
        let count = width as usize * height as usize;
        let channels = samples.len() / count;
        if !matches!(channels, 1 | 3 | 4) || samples.len() != count * channels {
            return Err(MediaError::BadPixels { width, height, samples: samples.len() });
        }
        let to_rgb = |pixel: &[u8]| if channels == 1 { [pixel[0]; 3] } else { [pixel[0], pixel[1], pixel[2]] };
        let rgb = samples.chunks(channels).flat_map(to_rgb).collect();
        Ok(Self::encode(&Pixels::new(width, height, rgb), FileFormat::Png))
    }

    /// As [`Self::from_pixels`], for samples from 0 (black) to 1 (white).
    pub fn from_float_pixels(width: u32, height: u32, samples: &[f32]) -> Result<Self, MediaError> {
        let samples: Vec<u8> = samples.iter().map(|sample| (sample * 255.0).round() as u8).collect();
        Self::from_pixels(width, height, &samples)
    }

    /// Wraps an encoded file without checking it. The caller must know its type, and its width and height.
    pub fn from_file(kind: FileFormat, size: (u32, u32), data: Bytes) -> Self {
        Self { id: None, caption: String::new(), kind, size, data }
    }

    /// Sets the caption.
    #[must_use]
    pub fn with_caption(self, caption: impl Into<String>) -> Self {
        Self { caption: caption.into(), ..self }
    }

    /// The file type.
    pub fn kind(&self) -> FileFormat {
        self.kind
    }

    /// Width and height.
    pub fn size(&self) -> (u32, u32) {
        self.size
    }

    /// The width or the height, whichever is larger.
    pub fn longest_side(&self) -> u32 {
        self.size.0.max(self.size.1)
    }

    /// The contents of the encoded file.
    pub fn data(&self) -> &Bytes {
        &self.data
    }

    /// Whether no side is longer than `max_side`, and the file no larger than `max_bytes`.
    pub fn fits(&self, max_side: u32, max_bytes: usize) -> bool {
        self.longest_side() <= max_side && self.data.len() <= max_bytes
    }

    /// Makes a copy that [fits](Self::fits). If the file is too large, it tries JPEG first, and then lower resolutions.
    pub fn shrink(&self, max_side: u32, max_bytes: usize) -> Result<Self, MediaError> {
        let original = decode_photo(&self.data)?;
        let mut side = max_side.min(self.longest_side());
        let mut kind = self.kind;
        loop {
            let smaller = Self::encode(&original.fit(side), kind);
            if smaller.data.len() <= max_bytes || side == 1 {
                return Ok(self.with_file_of(smaller));
            }
            match kind {
                FileFormat::Png => kind = FileFormat::Jpeg,
                FileFormat::Jpeg => side = (side * 3 / 4).max(1),
            }
        }
    }

    /// Makes a copy of another width and height.
    pub fn resize(&self, size: (u32, u32)) -> Result<Self, MediaError> {
        Ok(self.with_file_of(Self::encode(&decode_photo(&self.data)?.resize(size), self.kind)))
    }

    /// The other image's file, with this one's id and caption. If the caption states a size, it gets the new one.
    fn with_file_of(&self, other: Self) -> Self {
        let [old, new] = [self.size, other.size].map(|(width, height)| format!(", {width}x{height}"));
        Self { id: self.id.clone(), caption: self.caption.replacen(&old, &new, 1), ..other }
    }

    /// Writes pixels as a file of this type.
    pub fn encode(pixels: &Pixels, kind: FileFormat) -> Self {
        Self::from_file(kind, pixels.size(), pixels.encode(kind))
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}x{}, {} bytes", self.kind.mime(), self.size.0, self.size.1, self.data.len())
    }
}
