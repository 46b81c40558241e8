//! Reads media files: [`load`] from a path or URL, and [`decode_inline`] from base64.
//!
//! [`MediaError`] is the error of these functions, and of the constructors of images and audio.

use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use lookout_frame::FrameError;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::StreamReader;
use url::Url;

/// The largest image or audio file that is read.
const MAX_FILE_BYTES: usize = 32 << 20;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(30);

/// Why an image or a recording cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum MediaError {
    #[error("cannot read {location}: {cause}")]
    Unreadable { location: String, cause: String },
    #[error("it is neither base64 nor a data URL (the node opens no path or URL)")]
    NotInline,
    #[error(transparent)]
    BadImage(#[from] FrameError),
    #[error("{samples} samples are not 1, 3 or 4 channels of {width}x{height} pixels")]
    BadPixels { width: u32, height: u32, samples: usize },
    #[error("it is not WAV or MP3 audio")]
    BadAudio,
}

/// Reads a path, or a `file://`, `http://` or `https://` URL.
///
/// This can read any file or URL that the process can, so never pass it a location from a remote user or a model.
pub async fn load(location: &str) -> Result<Bytes, MediaError> {
    let read = async {
        match Url::parse(location) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => download(url).await,
            Ok(url) if url.scheme() == "file" => {
                let path = url.to_file_path().map_err(|()| anyhow::anyhow!("it names no local file"))?;
                read_limited(tokio::fs::File::open(path).await?).await
            }
            _ => read_limited(tokio::fs::File::open(location).await?).await,
        }
    };
    read.await.map_err(|cause| MediaError::Unreadable { location: location.into(), cause: format!("{cause:#}") })
}

/// Decodes base64, bare or in a data URL. Line breaks and missing padding are forgiven.
pub fn decode_inline(text: &str) -> Result<Bytes, MediaError> {
    let bytes = match data_url::DataUrl::process(text) {
        Ok(url) => url.decode_to_vec().map(|(bytes, _fragment)| bytes),
        Err(_) => data_url::forgiving_base64::decode_to_vec(text.as_bytes()),
    };
    bytes.map(Bytes::from).map_err(|_| MediaError::NotInline)
}

async fn download(url: Url) -> anyhow::Result<Bytes> {
    let client = reqwest::Client::builder().timeout(DOWNLOAD_TIMEOUT).build()?;
    let response = client.get(url).send().await?.error_for_status()?;
    read_limited(StreamReader::new(response.bytes_stream().map_err(std::io::Error::other))).await
}

async fn read_limited(reader: impl AsyncRead + Unpin) -> anyhow::Result<Bytes> {
    let mut bytes = Vec::new();
    reader.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).await?;
    anyhow::ensure!(bytes.len() <= MAX_FILE_BYTES, "it is larger than {} MiB", MAX_FILE_BYTES >> 20);
    Ok(bytes.into())
}
