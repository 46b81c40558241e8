//! Lays out the frames of a check: each as a picture of its own if they are few, or else on contact sheets.
//!
//! Hosted models charge by the pixel, so a check has at most the pixels of two whole frames.

use crate::frame::{Canvas, Pixels};

/// Small frames count as this many pixels, or a batch of them could not be made out.
const SMALLEST_FRAME: u64 = 640 * 480;
/// The columns and rows that a sheet can have, by the number of its frames.
const GRIDS: [(u32, u32); 13] =
    [(1, 1), (1, 2), (2, 2), (2, 3), (3, 3), (3, 4), (4, 4), (4, 5), (5, 5), (6, 6), (7, 7), (8, 8), (8, 9)];

/// One picture of a check.
pub struct Sheet {
    pub pixels: Pixels,
    /// The size of each of its frames, in their order.
    pub frame_sizes: Vec<(u32, u32)>,
}

/// Puts the frames, in order, on at most `max_pictures` pictures, no side of which is longer than `max_side`.
pub fn lay_out(frames: &[Pixels], max_pictures: usize, max_side: u32) -> Vec<Sheet> {
    let per_sheet = frames.len().div_ceil(max_pictures);
    let (columns, rows) = grid_for(per_sheet);
    let groups = || frames.chunks(per_sheet.max((columns * rows) as usize));
    let allowed = 2 * frames.iter().map(|frame| area(frame.size())).fold(SMALLEST_FRAME, u64::max);
    let fits = |side: u32| {
        let sizes: Vec<_> = groups().map(|group| Grid::of(group, side).size()).collect();
        let is_short = |&(width, height): &(u32, u32)| max_side == 0 || width.max(height) <= max_side;
        sizes.iter().all(is_short) && sizes.into_iter().map(area).sum::<u64>() <= allowed
    };
    let sides: Vec<_> = (1..=frames.iter().map(Pixels::longest_side).max().unwrap_or(1)).collect();
    let side = sides.partition_point(|&side| fits(side)).max(1) as u32;
    groups().map(|group| draw(group, side)).collect()
}

struct Grid {
    columns: u32,
    rows: u32,
    cell: (u32, u32),
}

impl Grid {
    /// The grid for these frames, each scaled to fit `side`.
    fn of(frames: &[Pixels], side: u32) -> Self {
        let (columns, _) = grid_for(frames.len());
        let sizes = frames.iter().map(|frame| frame.size_to_fit(side));
        let cell = sizes.fold((0, 0), |(widest, tallest), (width, height)| (width.max(widest), height.max(tallest)));
        Self { columns, rows: (frames.len() as u32).div_ceil(columns), cell }
    }

    fn size(&self) -> (u32, u32) {
        (self.columns * self.cell.0, self.rows * self.cell.1)
    }
}

fn grid_for(count: usize) -> (u32, u32) {
    let holds_all = |(columns, rows): &(u32, u32)| (columns * rows) as usize >= count;
    GRIDS.into_iter().find(holds_all).unwrap_or(GRIDS[GRIDS.len() - 1])
}

fn area((width, height): (u32, u32)) -> u64 {
    u64::from(width) * u64::from(height)
}

fn draw(frames: &[Pixels], side: u32) -> Sheet {
    let frame_sizes = frames.iter().map(|frame| frame.size_to_fit(side)).collect();
    if let [frame] = frames {
        return Sheet { pixels: frame.fit(side), frame_sizes };
    }
    let grid = Grid::of(frames, side);
    let (width, height) = grid.size();
    let mut canvas = Canvas::from_fn(width, height, |_, _| [0, 0, 0]);
    for (index, frame) in (0..).zip(frames) {
        canvas.paste((index % grid.columns * grid.cell.0, index / grid.columns * grid.cell.1), &frame.fit(side));
    }
    Sheet { pixels: canvas.finish(), frame_sizes }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_frame_is_on_a_sheet_within_the_limits() {
        let frame = |(width, height): (u32, u32), shade| {
            Pixels::new(width, height, vec![shade; 3 * area((width, height)) as usize].into())
        };
        for (count, max_pictures) in [(1, 8), (2, 8), (9, 8), (25, 8), (64, 8), (7, 1), (64, 1)] {
            let sizes = [(640, 480), (120, 400), (8, 6)].into_iter().cycle();
            let frames: Vec<_> = (1..=count).zip(sizes).map(|(shade, size)| frame(size, shade)).collect();
            let sheets = lay_out(&frames, max_pictures, 1024);
            assert!(sheets.len() <= max_pictures && sheets.iter().all(|sheet| sheet.pixels.longest_side() <= 1024));
            assert!(sheets.iter().map(|sheet| area(sheet.pixels.size())).sum::<u64>() <= 2 * 640 * 480);
            assert!((1..=count).all(|shade| sheets.iter().any(|sheet| sheet.pixels.rgb().contains(&shade))));
            assert_eq!(sheets.iter().map(|sheet| sheet.frame_sizes.len()).sum::<usize>(), usize::from(count));
        }
    }
}
