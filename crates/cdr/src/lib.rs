//! CDR, the format in which ROS serialises messages. A Rust struct with a message's fields, in
//! their order, reads and writes that message. For a type that is only known at run time,
//! [`json`] reads the bytes by a list of fields.

pub mod json;

use byteorder::{BigEndian, LittleEndian};
use serde::{Deserialize, Serialize};

/// Why bytes are not the message that they should be.
#[derive(Debug, thiserror::Error)]
pub enum CdrError {
    /// The header names another format.
    #[error("the message is not in plain CDR")]
    Encapsulation,
    /// The fields do not fit the bytes.
    #[error("the message is malformed: {0}")]
    Malformed(#[from] cdr_encoding::Error),
}

/// Splits a serialised message into whether it is big-endian, and its fields.
pub fn split_header(message: &[u8]) -> Result<(bool, &[u8]), CdrError> {
    match message {
        [0, order @ (0 | 1), _, _, body @ ..] => Ok((*order == 0, body)),
        _ => Err(CdrError::Encapsulation),
    }
}

/// Reads a message. A field of type `&[u8]` borrows its bytes.
pub fn decode<'a, T: Deserialize<'a>>(message: &'a [u8]) -> Result<T, CdrError> {
    let (is_big_endian, body) = split_header(message)?;
    let (value, _) = if is_big_endian {
        cdr_encoding::from_bytes::<T, BigEndian>(body)?
    } else {
        cdr_encoding::from_bytes::<T, LittleEndian>(body)?
    };
    Ok(value)
}

/// Writes a message.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![0, 1, 0, 0];
    cdr_encoding::to_writer::<_, LittleEndian, _>(&mut bytes, message).expect("every list has a known length");
    bytes
}

/// `builtin_interfaces/Time`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeMsg {
    pub sec: i32,
    pub nanosec: u32,
}

const NANOS_PER_SECOND: i64 = 1_000_000_000;

impl TimeMsg {
    pub fn from_nanos(nanos: i64) -> Self {
        Self { sec: nanos.div_euclid(NANOS_PER_SECOND) as i32, nanosec: nanos.rem_euclid(NANOS_PER_SECOND) as u32 }
    }

    pub fn as_nanos(self) -> i64 {
        i64::from(self.sec) * NANOS_PER_SECOND + i64::from(self.nanosec)
    }
}

/// `std_msgs/Header`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct HeaderMsg {
    pub stamp: TimeMsg,
    pub frame_id: String,
}
