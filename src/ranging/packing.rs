//! Makes range data small enough to keep with every remembered picture. What it writes is part of the memory's format.
//!
//! A depth map becomes a [`CoarseDepth`]. A cloud's points are rounded, and thinned if need be. Both end as a list of
//! 16-bit numbers, of which the differences are compressed.

use glam::{DVec2, Vec3};

use crate::frame::DepthMap;

/// With this beside each picture, eight hours at a keyframe a second stay under 2.5 GB.
pub const MAX_BYTES: usize = 24_000;
/// The most cells along a coarse map's longer side.
const MAX_CELLS: u32 = 320;
/// The readings in a cell are of one surface if they are within this share of each other, or within [`NOISE_M`].
const ONE_SURFACE: f32 = 0.03;
const NOISE_M: f32 = 0.02;
/// A depth is stored as the number of steps from `NEAREST_M`, each of which multiplies it by `1 + STEP`.
const NEAREST_M: f32 = 0.01;
const STEP: f32 = 0.001;
/// The finest unit of a cloud's coordinates.
const FINEST_UNIT_M: f32 = 0.001;
/// No list that we write is longer. It bounds what a damaged file can make us allocate.
const MAX_NUMBERS: usize = 1 << 22;

/// A depth map in which each cell stands for several pixels.
///
/// A cell that holds an edge or a thin thing is marked as mixed, and has the nearest of its readings. It stops a ray,
/// but gives no distance, so nothing that the full map could see is looked through.
pub struct CoarseDepth {
    pub size: (u32, u32),
    /// Zero is a hole. Otherwise it is twice the number of steps, plus one if the cell is mixed.
    codes: Vec<u16>,
}

impl CoarseDepth {
    /// Packs a map as finely as the room allows. Returns the coarse map's size, and its bytes.
    pub fn pack(map: &DepthMap) -> ((u32, u32), Vec<u8>) {
        let (width, height) = map.size();
        let mut factor = width.max(height).div_ceil(MAX_CELLS);
        loop {
            let coarse = Self::of(map, (width.div_ceil(factor), height.div_ceil(factor)));
            let bytes = compress(&coarse.codes);
            if bytes.len() <= MAX_BYTES {
                return (coarse.size, bytes);
            }
            factor += factor.div_ceil(3);
        }
    }

    /// Reads what [`Self::pack`] wrote.
    pub fn unpack(size: (u32, u32), bytes: &[u8]) -> Option<Self> {
        let codes = decompress(bytes)?;
        (!codes.is_empty() && codes.len() as u64 == u64::from(size.0) * u64::from(size.1))
            .then_some(Self { size, codes })
    }

    /// The depth of each cell.
    pub fn to_map(&self) -> DepthMap {
        let metres = |&code: &u16| if code == 0 { f32::NAN } else { NEAREST_M * (f32::from(code / 2) * STEP).exp() };
        DepthMap::from_metres(self.size.0, self.size.1, self.codes.iter().map(metres).collect())
    }

    /// Whether the cell at a spot is mixed. The spot runs from 0 to 1 across and down.
    pub fn is_mixed(&self, spot: DVec2) -> bool {
        let index = |position: f64, side: u32| ((position * f64::from(side)) as u32).min(side - 1);
        self.codes[(index(spot.y, self.size.1) * self.size.0 + index(spot.x, self.size.0)) as usize] % 2 == 1
    }

    fn of(map: &DepthMap, size: (u32, u32)) -> Self {
        let (width, height) = map.size();
        let span = |cell: u32, cells: u32, pixels: u32| {
            (cell * pixels + cells / 2) / cells..((cell + 1) * pixels + cells / 2) / cells
        };
        let code_of = |column: u32, row: u32| {
            let (xs, ys) = (span(column, size.0, width), span(row, size.1, height));
            let pixels = xs.len() * ys.len();
            let (mut count, mut inverses, mut nearest, mut farthest) = (0, 0.0, f32::INFINITY, 0f32);
            for metres in ys.flat_map(|y| xs.clone().filter_map(move |x| map.at(x, y))) {
                (count, inverses) = (count + 1, inverses + 1.0 / metres);
                (nearest, farthest) = (nearest.min(metres), farthest.max(metres));
            }
            if count == 0 {
                return 0;
            }
            let is_mixed = count * 4 < pixels * 3 || farthest - nearest > NOISE_M.max(nearest * ONE_SURFACE);
            // On a plane, the mean of 1/depth is its value at the cell's centre.
            let metres = if is_mixed { nearest } else { count as f32 / inverses };
            ((metres / NEAREST_M).ln() / STEP).round().clamp(1.0, 32_767.0) as u16 * 2 + u16::from(is_mixed)
        };
        Self { size, codes: (0..size.1).flat_map(|row| (0..size.0).map(move |column| code_of(column, row))).collect() }
    }
}

/// Packs as many of these points as fit. Returns the unit of their coordinates in metres, and the bytes.
pub fn pack_points(points: &[Vec3], max_bytes: usize) -> (f32, Vec<u8>) {
    let farthest = points.iter().map(|point| point.abs().max_element()).fold(0.0, f32::max);
    let unit_m = FINEST_UNIT_M.max(farthest / 32_767.0);
    // No point takes less than a byte. An odd stride takes from every ring, even if the rings are interleaved.
    let mut stride = points.len().div_ceil(max_bytes) | 1;
    loop {
        let along = |axis| points.iter().step_by(stride).map(move |point: &Vec3| (point[axis] / unit_m).round() as i16);
        let bytes = compress(&(0..3).flat_map(along).map(i16::cast_unsigned).collect::<Vec<_>>());
        if bytes.len() <= max_bytes {
            return (unit_m, bytes);
        }
        stride += 2;
    }
}

/// Reads what [`pack_points`] wrote.
pub fn unpack_points(unit_m: f32, bytes: &[u8]) -> Option<Vec<Vec3>> {
    let numbers = decompress(bytes)?;
    let count = numbers.len() / 3;
    let point =
        |index: usize| Vec3::from([0, 1, 2].map(|axis: usize| f32::from(numbers[axis * count + index].cast_signed())));
    Some((0..count).map(|index| point(index) * unit_m).collect())
}

/// Zstandard of the differences between neighbours: first all low bytes, and then all high ones. A difference has its
/// sign in its lowest bit, so that a small one has a high byte of zero.
fn compress(numbers: &[u16]) -> Vec<u8> {
    let difference = |(number, before): (&u16, &u16)| {
        let signed: i16 = number.wrapping_sub(*before).cast_signed();
        ((signed << 1) ^ (signed >> 15)).to_le_bytes()
    };
    let differences = numbers.iter().zip([0].iter().chain(numbers)).map(difference);
    let (mut low, high): (Vec<u8>, Vec<u8>) = differences.map(|[low, high]: [u8; 2]| (low, high)).unzip();
    low.extend(high);
    zstd::bulk::compress(&low, zstd::DEFAULT_COMPRESSION_LEVEL).expect("it compresses into RAM")
}

fn decompress(bytes: &[u8]) -> Option<Vec<u16>> {
    let length = zstd::zstd_safe::get_frame_content_size(bytes).ok()??.min(MAX_NUMBERS as u64 * 2);
    let planes = zstd::bulk::decompress(bytes, length as usize).ok()?;
    let (low, high) = planes.split_at(planes.len() / 2);
    let add = |number: &mut u16, (&low, &high): (&u8, &u8)| {
        let folded = u16::from_le_bytes([low, high]);
        *number = number.wrapping_add((folded >> 1) ^ (folded & 1).wrapping_neg());
        Some(*number)
    };
    Some(low.iter().zip(high).scan(0, add).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(index: usize) -> f32 {
        (xxhash_rust::xxh3::xxh3_64(&index.to_le_bytes()) % 1000) as f32 / 1000.0
    }

    #[test]
    fn a_wire_of_one_pixel_marks_its_cells_and_the_wall_keeps_its_depth() {
        let metres = (0..1280 * 720).map(|index| if index % 1280 == 641 { 1.0 } else { 5.0 });
        let (size, bytes) = CoarseDepth::pack(&DepthMap::from_metres(1280, 720, metres.collect()));
        let coarse = CoarseDepth::unpack(size, &bytes).unwrap();
        assert!(coarse.is_mixed(DVec2::new(641.5 / 1280.0, 0.5)) && !coarse.is_mixed(DVec2::new(0.4, 0.5)));
        let map = coarse.to_map();
        assert!((map.at(160, 9).unwrap() - 1.0).abs() < 0.001 && (map.at(3, 9).unwrap() - 5.0).abs() < 0.003);
    }

    #[test]
    fn even_pure_noise_fits_in_the_room() {
        let map = DepthMap::from_metres(640, 480, (0..640 * 480).map(|index| 0.3 + noise(index) * 9.0).collect());
        assert!(CoarseDepth::pack(&map).1.len() <= MAX_BYTES);
        let points: Vec<_> = (0..90_000).map(|at| Vec3::new(noise(at), -noise(at + 1), noise(at * 2)) * 80.0).collect();
        let (unit_m, bytes) = pack_points(&points, MAX_BYTES);
        let kept = unpack_points(unit_m, &bytes).unwrap();
        assert!(bytes.len() <= MAX_BYTES && kept.len() > 3000 && kept[0].distance(points[0]) < 0.003);
    }
}
