//! [`Audio`], a recording to send to a model, and its [`AudioType`].

use std::fmt;

use bytes::Bytes;

use super::MediaError;

/// A recording in one of the two formats that every provider with audio takes.
#[derive(Clone)]
pub struct Audio {
    kind: AudioType,
    data: Bytes,
}

/// The file type of an [`Audio`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum AudioType {
    Wav,
    Mp3,
}

impl AudioType {
    /// The usual file extension.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Wav => "wav",
            Self::Mp3 => "mp3",
        }
    }

    /// The media type.
    pub fn mime(self) -> &'static str {
        match self {
            Self::Wav => "audio/wav",
            Self::Mp3 => "audio/mpeg",
        }
    }
}

impl Audio {
    /// Wraps the contents of a WAV or MP3 file. The type is detected from the first bytes.
    pub fn from_bytes(data: impl Into<Bytes>) -> Result<Self, MediaError> {
        let data = data.into();
        let kind = match infer::get(&data).map(|kind| kind.extension()) {
            Some("wav") => AudioType::Wav,
            Some("mp3") => AudioType::Mp3,
            _ => return Err(MediaError::BadAudio),
        };
        Ok(Self { kind, data })
    }

    /// Reads a path or URL; see [`super::load`].
    pub async fn load(location: &str) -> Result<Self, MediaError> {
        Self::from_bytes(super::load(location).await?)
    }

    /// The file type.
    pub fn kind(&self) -> AudioType {
        self.kind
    }

    /// The contents of the file.
    pub fn data(&self) -> &Bytes {
        &self.data
    }
}

impl fmt::Debug for Audio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} bytes", self.kind.mime(), self.data.len())
    }
}
