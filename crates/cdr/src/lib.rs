//! Reads and writes CDR, the format in which ROS serialises messages.
//!
//! For a known message type, declare a Rust struct with the message's fields in their order, and pass it to [`decode`]
//! or [`encode`]. [`TimeMsg`] and [`HeaderMsg`] are two such structs that many messages contain.
//!
//! For a type that is only known at run time, the module [`json`] takes a list of fields and turns the bytes into JSON.

pub mod json;

use byteorder::{BigEndian, LittleEndian};
use serde::{Deserialize, Serialize};

/// Why a message could not be decoded.
#[derive(Debug, thiserror::Error)]
pub enum CdrError {
    /// The encapsulation header is missing, or names a format other than plain CDR.
    #[error("the message is not in plain CDR")]
    Encapsulation,
    /// The bytes do not match the fields of the expected type.
    #[error("the message is malformed: {0}")]
    Malformed(#[from] cdr_encoding::Error),
}

/// Parses the four-byte encapsulation header. Returns whether the message is big-endian, and the bytes after the
/// header.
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

/// Writes a message in little-endian CDR, with its encapsulation header.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![0, 1, 0, 0];
    cdr_encoding::to_writer::<_, LittleEndian, _>(&mut bytes, message).expect("every list has a known length");
    bytes
}

/// `builtin_interfaces/Time`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeMsg {
    /// Whole seconds since the clock's epoch.
    pub sec: i32,
    /// Nanoseconds to add to `sec`. They count forwards even if `sec` is negative.
    pub nanosec: u32,
}

const NANOS_PER_SECOND: i64 = 1_000_000_000;

impl TimeMsg {
    /// Converts from nanoseconds since the clock's epoch.
    pub fn from_nanos(nanos: i64) -> Self {
        Self { sec: nanos.div_euclid(NANOS_PER_SECOND) as i32, nanosec: nanos.rem_euclid(NANOS_PER_SECOND) as u32 }
    }

    /// Nanoseconds since the clock's epoch.
    pub fn as_nanos(self) -> i64 {
        i64::from(self.sec) * NANOS_PER_SECOND + i64::from(self.nanosec)
    }
}

/// `std_msgs/Header`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct HeaderMsg {
    /// When the data was captured, on the publisher's clock.
    pub stamp: TimeMsg,
    /// The coordinate frame that the data is in.
    pub frame_id: String,
}
