//! Reads and writes the `zstd` format of `image_transport`: the fields of a raw image, followed by its compressed data.

use std::io::Read;

use byteorder::{LittleEndian, ReadBytesExt};
use bytes::Bytes;

use super::encoding::Encoding;
use super::{Channel, Decoded, FrameError, MAX_DECODED_BYTES, RawLayout, check_decoded_bytes, check_size, raw};

const GZIP_MAGIC: [u8; 2] = [0x1F, 0x8B];

/// Parses and checks the header. Returns the image's layout, and its data, still compressed.
pub fn split(data: &[u8]) -> Result<(RawLayout, &[u8]), FrameError> {
    let (layout, payload) = read_layout(data).map_err(|_| FrameError::corrupt("zstd", "its header is cut off"))?;
    check_size(layout.width, layout.height)?;
    check_decoded_bytes(stated_bytes(&layout))?;
    Encoding::parse(&layout.encoding, Channel::Unstated)?;
    Ok((layout, payload))
}

/// Decompresses the data, and decodes it as a raw frame.
pub fn decode(data: &[u8], channel: Channel) -> Result<Decoded, FrameError> {
    let (layout, payload) = split(data)?;
    // Despite its name, the transport writes gzip in Jazzy.
    let decoder: Box<dyn Read> = if payload.starts_with(&GZIP_MAGIC) {
        Box::new(flate2::read::GzDecoder::new(payload))
    } else {
        Box::new(::zstd::Decoder::with_buffer(payload).map_err(|error| FrameError::corrupt("zstd", error))?)
    };
    // With its chroma plane, a planar YUV frame takes up to three times step x height.
    let max_bytes = (stated_bytes(&layout) * 3).min(MAX_DECODED_BYTES);
    let mut samples = Vec::new();
    let read = decoder.take(max_bytes).read_to_end(&mut samples);
    read.map_err(|error| FrameError::corrupt("zstd", error))?;
    raw::decode(&layout, &Bytes::from(samples), channel)
}

/// Compresses a raw frame without loss.
pub fn encode(layout: &RawLayout, data: &[u8]) -> Vec<u8> {
    const FASTEST_LEVEL: i32 = 1;
    let RawLayout { width, height, encoding, step, big_endian } = layout;
    let payload = ::zstd::bulk::compress(data, FASTEST_LEVEL).expect("any bytes can be compressed");
    let fields: [&[u8]; 7] = [
        &height.to_le_bytes(),
        &width.to_le_bytes(),
        &[u8::from(*big_endian)],
        &step.to_le_bytes(),
        &(encoding.len() as u32).to_le_bytes(),
        encoding.as_bytes(),
        &payload,
    ];
    fields.concat()
}

fn stated_bytes(layout: &RawLayout) -> u64 {
    u64::from(layout.step) * u64::from(layout.height)
}

fn read_layout(mut data: &[u8]) -> std::io::Result<(RawLayout, &[u8])> {
    let height = data.read_u32::<LittleEndian>()?;
    let width = data.read_u32::<LittleEndian>()?;
    let big_endian = data.read_u8()? != 0;
    let step = data.read_u32::<LittleEndian>()?;
    let length = data.read_u32::<LittleEndian>()? as usize;
    let (encoding, payload) = data.split_at_checked(length).ok_or(std::io::ErrorKind::UnexpectedEof)?;
    Ok((RawLayout { width, height, encoding: String::from_utf8_lossy(encoding).into(), step, big_endian }, payload))
}
