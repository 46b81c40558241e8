//! Named places on the map.
//!
//! [`Places`] holds those of one site. Each [`Place`] has an [`Area`]: a polygon, or a circle in which the robot stops.

use std::f64::consts::TAU;

use glam::DVec2;
use serde::{Deserialize, Serialize};

use super::RobotPose;

/// A circle is drawn with this many corners.
const CIRCLE_CORNERS: u32 = 32;

/// The places of a site.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Places {
    /// The TF frame of their coordinates.
    pub frame: String,
    /// In the order in which the user has listed them. They may overlap.
    pub all: Vec<Place>,
}

/// A part of the map that has a name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// Such as `hall-b`.
    pub name: String,
    /// Where it is.
    pub area: Area,
    /// Whether no picture may be taken while the robot is in it.
    pub is_private: bool,
}

/// The ground that a place covers, in metres.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Area {
    /// The corners in order. There are at least three.
    Polygon(Vec<[f64; 2]>),
    /// A spot to stop at.
    Circle {
        /// Its x and y.
        centre: [f64; 2],
        /// How far from the centre the robot may stand.
        radius_m: f64,
        /// Which way the robot should face there, if that matters.
        yaw_deg: Option<f64>,
    },
}

impl Places {
    /// The place of this name. The error lists the names that there are.
    pub fn named(&self, name: &str) -> Result<&Place, String> {
        let found = self.all.iter().find(|place| place.name.eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| {
            let names: Vec<_> = self.all.iter().map(|place| &place.name).collect();
            match &names[..] {
                [] => "there are no places; name them in the file of site.file".into(),
                names => {
                    format!(
                        "there is no place \"{name:.80}\"; the places are {}",
                        crate::text::list_some(names, ", ", 30)
                    )
                }
            }
        })
    }

    /// A point as the places' coordinates have it, or `None` if it is in another frame.
    pub fn point(&self, frame: &str, x: f64, y: f64) -> Option<DVec2> {
        (frame == self.frame).then_some(DVec2::new(x, y))
    }

    /// Where the robot stood, or `None` if its pose is in another frame.
    pub fn position_of(&self, pose: &RobotPose) -> Option<DVec2> {
        self.point(&pose.frame, pose.x, pose.y)
    }

    /// The name of the smallest place that holds a point.
    pub fn name_at(&self, point: DVec2) -> Option<String> {
        let holding = self.all.iter().filter(|place| place.area.contains(point));
        Some(holding.min_by(|a, b| a.area.square_metres().total_cmp(&b.area.square_metres()))?.name.clone())
    }

    /// The name of the place where the robot stood.
    pub fn name_of(&self, pose: Option<&RobotPose>) -> Option<String> {
        self.name_at(self.position_of(pose?)?)
    }

    /// Whether any place is private.
    pub fn has_private(&self) -> bool {
        self.all.iter().any(|place| place.is_private)
    }

    /// The private place that is nearest to a point, with its distance. That is zero inside it.
    pub fn nearest_private(&self, point: DVec2) -> Option<(&Place, f64)> {
        let private = self.all.iter().filter(|place| place.is_private);
        private.map(|place| (place, place.area.distance_to(point))).min_by(|(_, a), (_, b)| a.total_cmp(b))
    }

    /// Whether a stored picture must stay hidden, as the robot was in what is now a private place, or may have been.
    pub fn hides(&self, pose: Option<&RobotPose>) -> bool {
        match pose.and_then(|pose| self.position_of(pose)) {
            Some(point) => self.nearest_private(point).is_some_and(|(_, distance)| distance == 0.0),
            None => self.has_private(),
        }
    }
}

impl Area {
    /// Whether a point is inside, or on the edge.
    pub fn contains(&self, point: DVec2) -> bool {
        self.distance_to(point) == 0.0
    }

    /// How far outside a point is. It is zero inside.
    pub fn distance_to(&self, point: DVec2) -> f64 {
        let corners = match self {
            Self::Circle { centre, radius_m, .. } => return (point.distance(DVec2::from(*centre)) - radius_m).max(0.0),
            Self::Polygon(corners) => corners,
        };
        // A ray from a point inside crosses an odd number of edges.
        let is_crossed = |&(from, to): &(DVec2, DVec2)| {
            (from.y > point.y) != (to.y > point.y)
                && point.x < from.x + (point.y - from.y) / (to.y - from.y) * (to.x - from.x)
        };
        if edges(corners).filter(is_crossed).count() % 2 == 1 {
            return 0.0;
        }
        let distance_to_edge = |(from, to): (DVec2, DVec2)| {
            let along = (point - from).dot(to - from) / from.distance_squared(to);
            point.distance(from.lerp(to, along.clamp(0.0, 1.0)))
        };
        edges(corners).map(distance_to_edge).fold(f64::INFINITY, f64::min)
    }

    /// Its size.
    pub fn square_metres(&self) -> f64 {
        match self {
            Self::Polygon(corners) => edges(corners).map(|(from, to)| from.perp_dot(to)).sum::<f64>().abs() / 2.0,
            Self::Circle { radius_m, .. } => TAU / 2.0 * radius_m * radius_m,
        }
    }

    /// Whether two of its edges cross, as they do when the corners are not listed in order.
    pub fn crosses_itself(&self) -> bool {
        let Self::Polygon(corners) = self else { return false };
        let separates = |(from, to): (DVec2, DVec2), (a, b): (DVec2, DVec2)| {
            (to - from).perp_dot(a - from) * (to - from).perp_dot(b - from) < 0.0
        };
        edges(corners).any(|one| edges(corners).any(|other| separates(one, other) && separates(other, one)))
    }

    /// The corners with which to draw it.
    pub fn outline(&self) -> Vec<DVec2> {
        match self {
            Self::Polygon(corners) => corners.iter().copied().map(DVec2::from).collect(),
            Self::Circle { centre, radius_m, .. } => {
                let direction = |corner| DVec2::from_angle(TAU * f64::from(corner) / f64::from(CIRCLE_CORNERS));
                (0..CIRCLE_CORNERS).map(|corner| DVec2::from(*centre) + direction(corner) * radius_m).collect()
            }
        }
    }

    /// The mean of its corners, where its name is drawn.
    pub fn centre(&self) -> DVec2 {
        let corners = self.outline();
        corners.iter().sum::<DVec2>() / corners.len() as f64
    }
}

fn edges(corners: &[[f64; 2]]) -> impl Iterator<Item = (DVec2, DVec2)> {
    corners.iter().zip(corners.iter().cycle().skip(1)).map(|(&from, &to)| (from.into(), to.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_notch_of_a_concave_polygon_is_outside_and_its_edge_is_inside() {
        let shape = Area::Polygon(vec![[0.0, 0.0], [4.0, 0.0], [4.0, 1.0], [1.0, 1.0], [1.0, 4.0], [0.0, 4.0]]);
        let distances = [[0.5, 3.0], [4.0, 0.5], [3.0, 3.0], [7.0, 5.0], [-1.0, 1.0]];
        assert_eq!(distances.map(|point| shape.distance_to(point.into())), [0.0, 0.0, 2.0, 5.0, 1.0]);
        assert_eq!((shape.square_metres(), shape.crosses_itself()), (7.0, false));
        assert!(Area::Polygon(vec![[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]]).crosses_itself());
    }
}
