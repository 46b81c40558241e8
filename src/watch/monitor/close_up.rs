//! Chooses the parts of a frame that are also sent at full resolution, so that the model can see a small thing.
//!
//! [`close_ups`] turns changed regions or a detector's boxes into [`CloseUp`]s, each of which is a frame with a
//! [`Crop`].

use crate::frame::Region;
use crate::sensors::CameraFrame;
use crate::sensors::detections::Boxes;
use crate::sensors::keyframes::Thumbnail;

/// At most this many changes or new detections in one frame get a close-up. The largest are chosen.
pub const MAX_CLOSE_UPS: usize = 3;
/// If more of the picture than this has changed, the camera has moved, and no one part is of interest.
const MAX_CHANGED_SHARE: f64 = 0.25;
/// Bounds the work of grouping when change is scattered, as in rain.
const MAX_GROUPS: usize = 32;

/// A part of a frame that is to be sent as a picture of its own.
#[derive(Clone)]
pub struct CloseUp {
    /// The full-size frame to crop.
    pub frame: CameraFrame,
    /// The part to crop.
    pub crop: Crop,
}

/// Where a close-up lies, in the pixels of the upright picture.
#[derive(Debug, Clone, Copy)]
pub struct Crop {
    /// The region that the close-up shows.
    pub window: Region,
    /// The region of interest that the window was placed around: a change, or a detector's box.
    pub subject: Region,
}

impl Crop {
    /// Whether `region` lies entirely inside the window.
    pub fn shows(self, region: Region) -> bool {
        self.window.union(region) == self.window
    }
}

/// The close-ups of some boxes. A thing that is large enough to be seen in the whole frame gets none.
pub fn close_ups(Boxes { frame, regions }: &Boxes, min_side: u32) -> Vec<CloseUp> {
    let Some(size) = upright_size(frame) else { return Vec::new() };
    let mut subjects = group(regions, min_side / 8);
    subjects.sort_by_key(|subject| std::cmp::Reverse(subject.width * subject.height));
    let close_up = |subject| {
        Some(CloseUp { frame: frame.clone(), crop: Crop { window: window(subject, size, min_side)?, subject } })
    };
    subjects.into_iter().filter_map(close_up).take(MAX_CLOSE_UPS).collect()
}

/// The changed cells of a frame's thumbnail as boxes; `None` if the whole view has changed.
pub fn changed_boxes(frame: &CameraFrame, thumbnail: &Thumbnail, cells: &[usize]) -> Option<Boxes> {
    if cells.len() as f64 > thumbnail.cells().len() as f64 * MAX_CHANGED_SHARE {
        return None;
    }
    let ((columns, rows), (width, height)) = (thumbnail.pixels().size(), upright_size(frame)?);
    let region_of = |&cell: &usize| {
        let (column, row) = (cell as u32 % columns, cell as u32 / columns);
        Region {
            left: column * width / columns,
            top: row * height / rows,
            width: width / columns,
            height: height / rows,
        }
    };
    Some(Boxes { frame: frame.clone(), regions: cells.iter().map(region_of).collect() })
}

fn upright_size(frame: &CameraFrame) -> Option<(u32, u32)> {
    Some(frame.frame.turn.size(frame.frame.check().ok()?))
}

/// Joins the regions that are at most `gap` pixels apart, as they are likely to be of one thing.
fn group(regions: &[Region], gap: u32) -> Vec<Region> {
    let mut groups: Vec<Region> = Vec::new();
    for &region in regions {
        let is_near = |other: &mut Region| {
            let both = other.union(region);
            both.width <= other.width + region.width + gap && both.height <= other.height + region.height + gap
        };
        let joined = groups.extract_if(.., is_near).fold(region, Region::union);
        groups.push(joined);
        groups.truncate(MAX_GROUPS);
    }
    groups
}

/// A square around a subject, with room to show its surroundings. The smallest is doubled in size for the model.
fn window(subject: Region, (width, height): (u32, u32), min_side: u32) -> Option<Region> {
    let with_margin = subject.longest_side() * 4 / 3;
    let side = if with_margin <= min_side / 2 { min_side / 2 } else { with_margin.max(min_side) };
    // A larger window would show the thing at less than twice the size that the whole frame does.
    if side > width.max(height) / 2 || width.max(height) <= min_side {
        return None;
    }
    let [x, y] = subject.centre().to_array().map(|pixels| pixels as u32);
    let span =
        |centre: u32, extent: u32| (centre.saturating_sub(side / 2).min(extent.saturating_sub(side)), side.min(extent));
    let ((left, width), (top, height)) = (span(x, width), span(y, height));
    Some(Region { left, top, width, height })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FULL_HD: (u32, u32) = (1920, 1080);

    fn square(left: u32, top: u32, side: u32) -> Region {
        Region { left, top, width: side, height: side }
    }

    #[test]
    fn a_window_stays_inside_the_frame_and_grows_with_its_subject() {
        assert_eq!(window(square(1000, 500, 24), FULL_HD, 448), Some(square(900, 400, 224)));
        assert_eq!(window(square(1900, 0, 20), FULL_HD, 448), Some(square(1696, 0, 224)));
        assert_eq!(window(square(900, 400, 200), FULL_HD, 448), Some(square(776, 276, 448)));
        assert_eq!(window(square(0, 0, 900), FULL_HD, 448), None);
        assert_eq!(window(square(0, 0, 10), (448, 336), 448), None);
    }

    #[test]
    fn only_near_regions_are_joined() {
        let regions = [square(0, 0, 8), square(100, 0, 8), square(500, 0, 8), square(50, 8, 8)];
        assert_eq!(group(&regions, 56), [square(500, 0, 8), Region { left: 0, top: 0, width: 108, height: 16 }]);
    }
}
