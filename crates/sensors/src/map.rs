//! Occupancy grids, with the robot in them.
//!
//! A [`Map`] can be drawn, and searched for the obstacles nearest to the robot. A [`MapUpdate`] overwrites a rectangle
//! of it.

use bytes::{Bytes, BytesMut};
use glam::{DAffine2, DVec2};
use lookout_frame::{Colour, Header, Pixels, size_to_fit};

use super::obstacles::NearestObstacles;
use super::places::Places;
use super::top_view::{FREE, OBSTACLE, TopView, UNKNOWN};

/// The occupancy, in percent, from which `map_server` calls a cell occupied.
const OCCUPIED: i8 = 65;
/// The cost of a cell with an obstacle in it. In a Nav2 costmap, 1 to 99 only mean "near one".
const LETHAL: i8 = 100;
/// A larger map is shown only around the robot, or doorways would vanish.
const MAX_EXTENT_M: f64 = 50.0;
/// A side of the robot counts as seen if the map knows cells within this distance.
const SEEN_RADIUS_M: f64 = 2.0;
const OVERVIEW_SIDE: u32 = 640;

/// The fields of a `nav_msgs/OccupancyGrid`.
#[derive(Debug, Clone)]
pub struct Map {
    /// The message's header.
    pub header: Header,
    /// Columns and rows.
    pub size: (u32, u32),
    /// The side of a cell, in metres.
    pub resolution: f64,
    /// Where the corner of the first cell lies in the map's frame, and how the grid is turned.
    pub origin: DAffine2,
    /// Occupancy in percent, row by row. Each byte is an `i8`, and a negative one is unknown. Clones share them.
    pub cells: Bytes,
}

/// The fields of a `map_msgs/OccupancyGridUpdate`: a rectangle of a [`Map`] that has changed.
#[derive(Debug, Clone)]
pub struct MapUpdate {
    /// Its first column and row.
    pub corner: (i32, i32),
    /// Its columns and rows.
    pub size: (u32, u32),
    /// Its cells, row by row.
    pub cells: Vec<u8>,
}

/// The map's fields contradict each other.
#[derive(Debug, thiserror::Error)]
#[error("the map is empty or malformed: {cells} cells for {}x{} at {resolution} m", size.0, size.1)]
pub struct MapError {
    cells: usize,
    size: (u32, u32),
    resolution: f64,
}

impl Map {
    /// Draws the map with x to the right and y up. If `robot` gives the robot's pose in the map's frame, this also
    /// draws the robot and finds the obstacles nearest to it.
    pub fn analyse(
        &self,
        robot: Option<DAffine2>,
        is_costmap: bool,
        places: &Places,
    ) -> Result<(Option<NearestObstacles>, Pixels), MapError> {
        self.check()?;
        let obstacle_threshold = if is_costmap { LETHAL } else { OCCUPIED };
        let from_cells = self.origin * DAffine2::from_scale(DVec2::splat(self.resolution));
        let mut view = self.draw_cells(from_cells, robot, obstacle_threshold);
        let to_robot = robot.map(|pose| pose.inverse());
        let mut obstacles = NearestObstacles::default();
        // The view samples one cell for each pixel, which leaves gaps in thin walls if cells are about a pixel or
        // smaller. Each obstacle cell is then drawn separately.
        let cells_are_small = self.resolution * view.pixels_per_metre() < 1.5;

        self.for_each_obstacle(obstacle_threshold, |cell| {
            let centre = from_cells.transform_point2(cell);
            if cells_are_small {
                view.canvas.point(view.pixel(centre), OBSTACLE);
            }
            if let Some(to_robot) = to_robot {
                obstacles.add_obstacle(to_robot.transform_point2(centre));
            }
        });
        if places.frame == self.header.frame_id.trim_start_matches('/') {
            places.all.iter().for_each(|place| view.draw_place(place));
        }
        if let Some(pose) = robot {
            let to_cells = from_cells.inverse() * pose;
            let from_cells = to_cells.inverse();
            let nearby = self.known_cells_around(to_cells.translation, SEEN_RADIUS_M / self.resolution);
            let nearby = nearby.map(|cell| from_cells.transform_point2(cell));
            for point in nearby.filter(|point| point.length() < SEEN_RADIUS_M) {
                obstacles.add_beam(point, true);
            }
            obstacles.follow_paths(0.0..0.0, |point| self.is_known(to_cells.transform_point2(point)));
            view.draw_robot(pose, obstacles.points());
        }
        Ok((robot.map(|_| obstacles), view.finish()))
    }

    /// The whole grid as a small picture, first row first. Each pixel shows the most occupied of its cells, so that
    /// thin walls do not vanish.
    pub fn overview(&self) -> Result<Pixels, MapError> {
        self.check()?;
        let (width, height) = size_to_fit(self.size, OVERVIEW_SIDE);
        let scale = |index: usize, from: u32, to: u32| index * to as usize / from as usize;
        let mut most_occupied = vec![-1; (width * height) as usize];
        for (row, cells) in self.cells.chunks(self.size.0 as usize).enumerate() {
            let pixels = &mut most_occupied[scale(row, self.size.1, height) * width as usize..];
            for (column, &cell) in cells.iter().enumerate() {
                let pixel = &mut pixels[scale(column, self.size.0, width)];
                *pixel = cell.cast_signed().max(*pixel);
            }
        }
        let rgb: Vec<u8> = most_occupied.into_iter().flat_map(|cell| colour_of(Some(cell), OCCUPIED)).collect();
        Ok(Pixels::new(width, height, rgb.into()))
    }

    fn check(&self) -> Result<(), MapError> {
        let is_sound = (1e-4..1e3).contains(&self.resolution) && self.origin.is_finite();
        if !is_sound || self.cells.is_empty() || self.cells.len() != self.size.0 as usize * self.size.1 as usize {
            return Err(MapError { cells: self.cells.len(), size: self.size, resolution: self.resolution });
        }
        Ok(())
    }

    /// Overwrites the cells of an update. An update that is malformed, or sticks out at a side, is ignored: it may be
    /// meant for a grid of another size. Rows beyond the last one are dropped.
    pub fn apply(&mut self, update: &MapUpdate) {
        let (Ok(left), Ok(top)) = (usize::try_from(update.corner.0), usize::try_from(update.corner.1)) else { return };
        let columns = self.size.0 as usize;
        let width = update.size.0 as usize;
        if width == 0 || left + width > columns || update.cells.len() != width * update.size.1 as usize {
            return;
        }
        // This copies the cells only if a clone shares them.
        let mut cells = BytesMut::from(std::mem::take(&mut self.cells));
        for (row, new) in cells.chunks_exact_mut(columns).skip(top).zip(update.cells.chunks(width)) {
            row[left..left + width].copy_from_slice(new);
        }
        self.cells = cells.freeze();
    }

    /// Calls `visit` with the centre, in columns and rows, of each cell that is at least this occupied.
    fn for_each_obstacle(&self, threshold: i8, mut visit: impl FnMut(DVec2)) {
        // Most of a map has no obstacle, and the processor can test this many cells in a few instructions.
        const RUN: usize = 64;
        let is_obstacle = |cell: &u8| cell.cast_signed() >= threshold;
        for (row, cells) in self.cells.chunks(self.size.0 as usize).enumerate() {
            for (number, run) in cells.chunks(RUN).enumerate() {
                if run.iter().fold(false, |any, cell| any | is_obstacle(cell)) {
                    for (offset, _) in run.iter().enumerate().filter(|(_, cell)| is_obstacle(cell)) {
                        visit(DVec2::new((number * RUN + offset) as f64, row as f64) + 0.5);
                    }
                }
            }
        }
    }

    /// The centres, in columns and rows, of the known cells in a square around a place.
    fn known_cells_around(&self, place: DVec2, reach: f64) -> impl Iterator<Item = DVec2> {
        let span = move |middle: f64, size: u32| (middle - reach) as u32..((middle + reach + 1.0) as u32).min(size);
        let in_row =
            move |row: u32| span(place.x, self.size.0).map(move |column| DVec2::new(column.into(), row.into()));
        let centres = span(place.y, self.size.1).flat_map(in_row).map(|corner| corner + 0.5);
        centres.filter(|&centre| self.is_known(centre))
    }

    fn is_known(&self, place: DVec2) -> bool {
        self.cell_at(place).is_some_and(|cell| cell >= 0)
    }

    fn draw_cells(&self, from_cells: DAffine2, robot: Option<DAffine2>, obstacle_threshold: i8) -> TopView {
        let size = DVec2::new(f64::from(self.size.0), f64::from(self.size.1));
        let corners =
            [DVec2::ZERO, DVec2::X, DVec2::Y, DVec2::ONE].map(|corner| from_cells.transform_point2(corner * size));
        let points = corners.into_iter().chain(robot.map(|pose| pose.translation));
        let (low, high) = points.fold((DVec2::MAX, DVec2::MIN), |(low, high), point| (low.min(point), high.max(point)));
        let (centre, extent) = match robot {
            Some(pose) if (high - low).max_element() > MAX_EXTENT_M => (pose.translation, DVec2::splat(MAX_EXTENT_M)),
            _ => (low.midpoint(high), high - low + (high - low).max_element() * 0.06),
        };

        let to_cells = from_cells.inverse();
        TopView::new(centre, extent, |point| {
            colour_of(self.cell_at(to_cells.transform_point2(point)), obstacle_threshold)
        })
    }

    /// The cell at a place that is given in columns and rows.
    fn cell_at(&self, place: DVec2) -> Option<i8> {
        let inside =
            place.cmpge(DVec2::ZERO).all() && place.cmplt(DVec2::new(self.size.0.into(), self.size.1.into())).all();
        inside.then(|| self.cells[place.y as usize * self.size.0 as usize + place.x as usize].cast_signed())
    }
}

fn colour_of(cell: Option<i8>, obstacle_threshold: i8) -> Colour {
    match cell {
        Some(cell) if cell >= obstacle_threshold => OBSTACLE,
        Some(0..) => FREE,
        _ => UNKNOWN,
    }
}
