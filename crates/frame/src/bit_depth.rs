//! [`RawSamples`] reads the bytes of a raw frame as numbers, and scales those of 10 to 64 bits down to 8.

use bytes::Bytes;

use super::encoding::SampleType;
use super::thermal;

/// The bytes of a plane without its padding, and their byte order.
pub struct RawSamples {
    pub bytes: Bytes,
    pub big_endian: bool,
}

impl RawSamples {
    fn little_endian<const N: usize>(&self) -> impl Iterator<Item = [u8; N]> {
        self.bytes.as_chunks::<N>().0.iter().map(|&bytes| {
            let mut ordered = bytes;
            if self.big_endian {
                ordered.reverse();
            }
            ordered
        })
    }

    pub fn u16s(&self) -> impl Iterator<Item = u16> {
        self.little_endian().map(u16::from_le_bytes)
    }

    pub fn floats(&self, sample: SampleType) -> Vec<f32> {
        match sample {
            SampleType::U8 => self.bytes.iter().map(|&value| f32::from(value)).collect(),
            SampleType::I8 => self.little_endian().map(|b| f32::from(i8::from_le_bytes(b))).collect(),
            SampleType::U16 => self.u16s().map(f32::from).collect(),
            SampleType::I16 => self.little_endian().map(|b| f32::from(i16::from_le_bytes(b))).collect(),
            SampleType::I32 => self.little_endian().map(|b| i32::from_le_bytes(b) as f32).collect(),
            SampleType::F32 => self.little_endian().map(f32::from_le_bytes).collect(),
            SampleType::F64 => self.little_endian().map(|b| f64::from_le_bytes(b) as f32).collect(),
        }
    }

    /// The greys of a one-channel frame after stretching its contrast, or `None` if it needs no stretching.
    pub fn stretched(&self, sample: SampleType, is_thermal: bool) -> Option<Vec<u8>> {
        // About five kelvin, as thermal cameras usually count in hundredths of a kelvin.
        const MIN_SPAN: f32 = 512.0;
        // Floats that are all above 200 are taken for kelvin. Any real scene is that warm, whereas an ordinary picture
        // is not that bright in every pixel.
        let is_kelvin = || {
            matches!(sample, SampleType::F32 | SampleType::F64)
                && self.floats(sample).iter().all(|&value| value > 200.0)
        };
        let is_thermal = is_thermal || is_kelvin();
        let (values, min_span): (Vec<u16>, f32) = match sample {
            SampleType::U16 => (self.u16s().collect(), MIN_SPAN),
            _ if !is_thermal => return None,
            SampleType::U8 => (self.bytes.iter().map(|&value| u16::from(value) << 8).collect(), 16.0 * 256.0),
            _ => {
                // Floats are kelvin or degrees Celsius. Integers are in the camera's own steps.
                let scale = if matches!(sample, SampleType::F32 | SampleType::F64) { 100.0 } else { 1.0 };
                let values = self.floats(sample);
                let coldest = values.iter().copied().filter(|value| value.is_finite()).fold(f32::MAX, f32::min);
                (values.iter().map(|value| ((value - coldest) * scale) as u16).collect(), MIN_SPAN)
            }
        };
        let white = if is_thermal { 1 << u16::BITS } else { 1 << bits_used(values.iter().copied()) };
        thermal::stretch(&thermal::ChannelSamples { values: &values, white, min_span, is_thermal })
    }

    pub fn to_8_bits(&self, sample: SampleType, channels: usize) -> Bytes {
        // Alpha is often at full scale whatever the colours' range, so it must not set the range.
        let is_colour = |index: usize| channels < 4 || index % 4 < 3;
        match sample {
            SampleType::U8 => self.bytes.clone(),
            SampleType::U16 => {
                let colours = self.u16s().enumerate().filter(|&(index, _)| is_colour(index));
                let bits = bits_used(colours.map(|(_, value)| value));
                self.u16s().map(|value| (value >> (bits - 8)) as u8).collect()
            }
            _ => {
                let values = self.floats(sample);
                let colours = values.iter().enumerate().filter(|&(i, v)| is_colour(i) && v.is_finite());
                let (low, high) = colours.fold((0f32, 0f32), |(low, high), (_, &v)| (low.min(v), high.max(v)));
                let white = if high <= 1.0 { 1.0 } else { high.max(255.0) };
                values.iter().map(|value| ((value - low) / (white - low) * 255.0).round() as u8).collect()
            }
        }
    }
}

/// Guesses the real bit depth of 16-bit samples. Cameras put 10, 12 or 14 bits in 16 without saying so.
fn bits_used(values: impl Iterator<Item = u16>) -> u32 {
    let all_bits = values.fold(0, |all, value| all | value);
    (u16::BITS - all_bits.leading_zeros()).next_multiple_of(2).max(8)
}
