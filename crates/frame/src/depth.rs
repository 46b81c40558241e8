//! Depth in metres (REP 118): which readings are valid, and how they are shown.
//!
//! A [`DepthMap`] holds the distances. A pixel without a valid reading is called a hole. When the map is painted in
//! false colours, a [`DepthScale`] records which distances the colours stand for.

use std::fmt;

use super::Pixels;

const TOO_CLOSE: f32 = f32::NEG_INFINITY;
/// The range of the colours is chosen from about this many pixels.
const SCALE_SAMPLE: usize = 30_000;

/// Distances along the optical axis, in metres.
#[derive(Clone)]
pub struct DepthMap {
    width: u32,
    height: u32,
    metres: Vec<f32>,
}

/// What the colours of a depth picture mean.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct DepthScale {
    /// The distances at the two ends of the colours, if there is any reading.
    range: Option<(f32, f32)>,
    has_too_close: bool,
}

impl DepthMap {
    /// Makes a map from 16-bit millimetres. Zero is a hole, and so is 65535, which sensors send when they saturate.
    pub fn from_millimetres(width: u32, height: u32, values: impl IntoIterator<Item = u16>) -> Self {
        let metres = values.into_iter().map(|mm| if mm == u16::MAX { f32::NAN } else { f32::from(mm) / 1000.0 });
        Self::from_metres(width, height, metres.collect())
    }

    /// Makes a map from metres. Anything that is not a positive, finite number is a hole. Negative infinity also says
    /// that an object is too close to measure (REP 117).
    ///
    /// # Panics
    /// If there is not one value for each pixel.
    pub fn from_metres(width: u32, height: u32, metres: Vec<f32>) -> Self {
        assert_eq!(metres.len(), width as usize * height as usize);
        Self { width, height, metres }
    }

    /// Width and height.
    pub fn size(&self) -> (u32, u32) {
        (self.width, self.height)
    }

    /// The reading at a pixel; `None` in a hole and outside the map.
    pub fn at(&self, x: u32, y: u32) -> Option<f32> {
        let inside = x < self.width && y < self.height;
        inside.then(|| self.metres[y as usize * self.width as usize + x as usize]).filter(is_reading)
    }

    /// Every pixel's value, row by row, the holes included.
    pub fn values(&self) -> &[f32] {
        &self.metres
    }

    /// All readings, row by row.
    pub fn readings(&self) -> impl Iterator<Item = f32> + Clone {
        self.metres.iter().copied().filter(is_reading)
    }

    /// Turns every reading of `limit` metres or more into a hole.
    pub fn discard_beyond(&mut self, limit: f32) {
        for metres in &mut self.metres {
            if *metres >= limit {
                *metres = f32::NAN;
            }
        }
    }

    /// Whether something at a pixel is too close for the camera to measure.
    pub fn is_too_close(&self, x: u32, y: u32) -> bool {
        x < self.width && y < self.height && self.metres[y as usize * self.width as usize + x as usize] == TOO_CLOSE
    }

    /// Chooses the range of distances to spread the colours over. It leaves out the nearest and the farthest 1% of
    /// readings, so that a few outliers cannot squeeze the rest into one colour.
    pub(super) fn scale(&self) -> DepthScale {
        let step = (self.metres.len() / SCALE_SAMPLE) | 1;
        let mut readings: Vec<f32> = self.metres.iter().copied().step_by(step).filter(is_reading).collect();
        // A sample can miss the few readings of a sparse map.
        if readings.len() < SCALE_SAMPLE / 10 {
            readings = self.readings().collect();
        }
        let has_too_close = self.metres.contains(&TOO_CLOSE);
        let Some(last) = readings.len().checked_sub(1) else { return DepthScale { range: None, has_too_close } };
        let near = *readings.select_nth_unstable_by(last / 100, f32::total_cmp).1;
        let far = *readings.select_nth_unstable_by(last - last / 100, f32::total_cmp).1;
        DepthScale { range: Some((near, far.max(near + 0.1))), has_too_close }
    }

    pub(super) fn paint(&self, scale: DepthScale) -> Pixels {
        // Both ends of the Turbo palette are nearly black. We skip them, because black means a hole.
        let palette: [[u8; 3]; 256] = std::array::from_fn(|index| match index {
            0 => [0; 3],
            _ => colorous::TURBO.eval_continuous(0.9 - 0.8 * (index - 1) as f64 / 254.0).as_array(),
        });
        let (near, far) = scale.range.unwrap_or((0.0, 1.0));
        let steps_per_metre = 254.0 / (far - near);
        let index_of = |metres: &f32| {
            let step = ((metres - near) * steps_per_metre).clamp(0.0, 254.0);
            if is_reading(metres) { nearest_byte(step + 1.0) } else { 0 }
        };
        // In a pass of their own, the indices are computed several at a time.
        let indices: Vec<u8> = self.metres.iter().map(index_of).collect();
        let colours: Vec<_> = indices.iter().map(|&index| palette[usize::from(index)]).collect();
        Pixels::new(self.width, self.height, colours.into_flattened().into())
    }
}

/// Rounds a number from 0 to 255. Adding 2^23 leaves the whole part in the float's last bits, which is several times
/// faster than `as u8` with its checks.
fn nearest_byte(value: f32) -> u8 {
    (value + 8_388_608.0).to_bits() as u8
}

fn is_reading(metres: &f32) -> bool {
    (*metres > 0.0) & (*metres < f32::INFINITY)
}

impl fmt::Debug for DepthMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DepthMap({}x{})", self.width, self.height)
    }
}

impl DepthScale {
    /// The distance at the near end of the colours, if there is any reading.
    pub fn near(self) -> Option<f32> {
        self.range.map(|(near, _)| near)
    }
}

impl fmt::Display for DepthScale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.range {
            Some((near, far)) => write!(
                f,
                "depth as colour: red is {near:.2} m or nearer, green {:.2} m, blue {far:.2} m or farther, black unknown",
                f32::midpoint(near, far)
            )?,
            None => f.write_str("depth as colour: all black, as every distance is unknown")?,
        }
        if self.has_too_close {
            f.write_str("; some of the black is an object too close to measure")?;
        }
        Ok(())
    }
}
