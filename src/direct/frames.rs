//! Reads and writes the frames of a direct connection. A frame is its length in four big-endian bytes, and its bytes.
//!
//! Both give up on a peer that stalls within a frame. Only progress counts, as one picture can take long over a thin
//! link.

use anyhow::{Context, ensure};
use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::client::MAX_SILENCE;

/// The length of the next frame, or `None` if the peer has closed its half of the connection.
pub async fn read_length(reader: &mut (impl AsyncRead + Unpin), max_bytes: usize) -> anyhow::Result<Option<u32>> {
    match reader.read_u32().await {
        Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => Ok(None),
        length => {
            let length = length?;
            ensure!(length as usize <= max_bytes, "a message is too big: its limit is {} MiB", max_bytes >> 20);
            Ok(Some(length))
        }
    }
}

/// The bytes of a frame whose length has been read.
pub async fn read_bytes(reader: &mut (impl AsyncRead + Unpin), length: u32) -> anyhow::Result<Bytes> {
    let mut frame = Vec::with_capacity(length as usize);
    let mut rest = reader.take(length.into());
    while rest.limit() > 0 {
        ensure!(unless_silent(rest.read_buf(&mut frame)).await?? > 0, "the connection has ended within a message");
    }
    Ok(frame.into())
}

/// Writes a frame.
pub async fn write(writer: &mut (impl AsyncWrite + Unpin), frame: Bytes) -> anyhow::Result<()> {
    let length = u32::try_from(frame.len())?.to_be_bytes();
    let mut unsent = Buf::chain(&length[..], frame);
    while unsent.has_remaining() {
        ensure!(unless_silent(writer.write_buf(&mut unsent)).await?? > 0, "the connection has closed");
    }
    Ok(writer.flush().await?)
}

/// Waits for the peer, for up to [`MAX_SILENCE`]. The time is counted in short steps, so that a pause of this process
/// is not taken for the peer's silence.
pub async fn unless_silent<T>(progress: impl Future<Output = T>) -> anyhow::Result<T> {
    let silence = async {
        for _ in 0..MAX_SILENCE.as_secs() {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
    };
    let outcome = tokio::select! {
        biased;
        outcome = progress => Some(outcome),
        () = silence => None,
    };
    outcome.context("it does not reply")
}
