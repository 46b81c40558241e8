//! [`Turn`] is a rotation by quarter turns, which sets the picture of a sideways or upside-down camera upright.
//!
//! Here, "frame" is the image as the camera sent it, and "picture" is the upright image.

use glam::DVec2;

use super::{Colour, Pixels, Region};

/// The number of clockwise quarter turns that make a frame upright.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Turn(u8);

impl Turn {
    /// The turn nearest to this many degrees clockwise.
    pub fn nearest(degrees: f64) -> Self {
        Self((degrees / 90.0).round().rem_euclid(4.0) as u8)
    }

    /// 0, 90, 180 or 270.
    pub fn degrees(self) -> f64 {
        f64::from(self.0) * 90.0
    }

    /// The size after the turn. A quarter turn swaps width and height either way, so this also converts back.
    pub fn size(self, (width, height): (u32, u32)) -> (u32, u32) {
        if self.0.is_multiple_of(2) { (width, height) } else { (height, width) }
    }

    /// Where a point of the turned picture lies in the frame. Coordinates are fractions of the size, from 0 to 1.
    pub fn spot_in_frame(self, spot: DVec2) -> DVec2 {
        (0..self.0).fold(spot, |spot, _| DVec2::new(spot.y, 1.0 - spot.x))
    }

    /// Where a region of the turned picture lies in a frame of this size.
    pub fn region_in_frame(self, mut region: Region, frame: (u32, u32)) -> Region {
        let (mut columns, mut rows) = self.size(frame);
        // Undo one quarter turn at a time.
        for _ in 0..self.0 {
            let Region { left, top, width, height } = region;
            region = Region { left: top, top: columns - left - width, width: height, height: width };
            (columns, rows) = (rows, columns);
        }
        region
    }

    /// Where a region of a frame of this size lies in the turned picture.
    pub fn region_in_picture(self, region: Region, frame: (u32, u32)) -> Region {
        self.reversed().region_in_frame(region, self.size(frame))
    }

    /// The turn that undoes this one.
    pub fn reversed(self) -> Self {
        Self::nearest(-self.degrees())
    }

    /// Turns a picture.
    pub fn apply(self, pixels: &Pixels) -> Pixels {
        let source: &[Colour] = pixels.rgb().as_chunks().0;
        let columns = pixels.size().0 as usize;
        let column = |x: usize| source[x..].iter().step_by(columns).copied();
        let turned: Vec<Colour> = match self.0 {
            0 => return pixels.clone(),
            1 => (0..columns).flat_map(|x| column(x).rev()).collect(),
            2 => source.iter().rev().copied().collect(),
            _ => (0..columns).rev().flat_map(column).collect(),
        };
        let (width, height) = self.size(pixels.size());
        Pixels::new(width, height, turned.into_flattened().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pixels_regions_and_spots_turn_alike() {
        let frame = Pixels::new(5, 4, (0..60).collect());
        assert_eq!(Turn::nearest(90.0).apply(&frame).rgb()[..3], [45, 46, 47]);
        for turn in [0.0, 90.0, 180.0, -90.0].map(Turn::nearest) {
            let picture = turn.apply(&frame);
            let region = Region { left: 1, top: 0, width: 2, height: 3 };
            assert_eq!(turn.apply(&frame.crop(turn.region_in_frame(region, (5, 4)))), picture.crop(region));

            let (width, height) = picture.size();
            let spot = turn.spot_in_frame(DVec2::new(1.5 / f64::from(width), 0.5 / f64::from(height)));
            let index = (spot.y * 4.0) as usize * 5 + (spot.x * 5.0) as usize;
            assert_eq!(frame.rgb()[index * 3], picture.rgb()[3]);
        }
    }
}
