//! Compares two [`Thumbnail`]s from two passes of one place. A robot never passes a place exactly as before, so the
//! two may be shifted against each other.
//!
//! [`is_same_view`] finds the sideways shift that fits best, and then looks for anything that only one of them shows.

use lookout_frame::Colour;

use super::Thumbnail;

/// A small difference in the robot's heading may shift the whole picture sideways by up to this many cells.
const MAX_SHIFT: isize = 8;
/// Parallax may move an object by up to this many cells more, in any direction.
const MAX_PARALLAX: isize = 2;
/// Two cells match if no channel differs by more than this, of 255.
const TOLERANCE: u8 = 20;

/// Whether two thumbnails show the same scene: once lined up, neither has a patch
/// of two by two cells that the other lacks.
pub(super) fn is_same_view(a: &Thumbnail, b: &Thumbnail) -> bool {
    if a.pixels().size() != b.pixels().size() {
        return false;
    }
    let (a, b) = (ColourGrid::of(a), ColourGrid::of(b));
    let mean_difference = |shift: isize| {
        let differences = a.positions().filter_map(|(x, y)| Some(difference(a.at(x, y)?, b.at(x + shift, y)?)));
        let (sum, count) = differences.fold((0, 1), |(sum, count), one| (sum + usize::from(one), count + 1));
        sum * 100 / count
    };
    let shift = (-MAX_SHIFT..=MAX_SHIFT).min_by_key(|&shift| mean_difference(shift)).unwrap_or(0);
    !a.has_patch_missing_from(&b, shift) && !b.has_patch_missing_from(&a, -shift)
}

/// A thumbnail's cells, with signed coordinates so that a shifted position may lie outside it.
struct ColourGrid<'a> {
    cells: &'a [Colour],
    width: isize,
    height: isize,
}

impl<'a> ColourGrid<'a> {
    fn of(thumbnail: &'a Thumbnail) -> Self {
        let (width, height) = thumbnail.pixels().size();
        Self { cells: thumbnail.cells(), width: width as isize, height: height as isize }
    }

    fn positions(&self) -> impl Iterator<Item = (isize, isize)> {
        (0..self.height).flat_map(|y| (0..self.width).map(move |x| (x, y)))
    }

    fn at(&self, x: isize, y: isize) -> Option<Colour> {
        ((0..self.width).contains(&x) && (0..self.height).contains(&y))
            .then(|| self.cells[(y * self.width + x) as usize])
    }

    /// Whether some patch of two by two cells has no matching colours near its shifted position in `other`.
    fn has_patch_missing_from(&self, other: &Self, shift: isize) -> bool {
        let is_missing = |x: isize, y: isize| {
            // A cell that is shifted out of the other picture cannot be compared, and does not count as missing.
            let Some((colour, _)) = self.at(x, y).zip(other.at(x + shift, y)) else { return false };
            let around =
                (-MAX_PARALLAX..=MAX_PARALLAX).flat_map(|dy| (-MAX_PARALLAX..=MAX_PARALLAX).map(move |dx| (dx, dy)));
            around
                .filter_map(|(dx, dy)| other.at(x + shift + dx, y + dy))
                .all(|near| difference(colour, near) > TOLERANCE)
        };
        let patch = [(0, 0), (1, 0), (0, 1), (1, 1)];
        self.positions().any(|(x, y)| patch.into_iter().all(|(dx, dy)| is_missing(x + dx, y + dy)))
    }
}

/// The largest difference in any channel.
fn difference(a: Colour, b: Colour) -> u8 {
    a.iter().zip(b).map(|(a, b)| a.abs_diff(b)).max().unwrap_or(0)
}
