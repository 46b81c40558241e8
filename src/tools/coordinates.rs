//! [`Coordinates`]: the units in which a model gives positions in a picture. They differ between model families.

use anyhow::ensure;
use glam::DVec2;

/// In a tool's description, this is replaced with [`Coordinates::words`].
pub const PLACEHOLDER: &str = "{positions}";

/// The units of a model's positions, as set by `tools.coordinates`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coordinates {
    /// From 0 to 1000 on both axes.
    #[default]
    Thousandths,
    /// In the pixels of the picture as it was sent.
    Pixels,
}

impl Coordinates {
    /// The value of `tools.coordinates` that selects these units.
    pub fn name(self) -> &'static str {
        match self {
            Self::Thousandths => "thousandths",
            Self::Pixels => "pixels",
        }
    }

    /// The sentence that tells a model which units to use.
    pub fn words(self) -> &'static str {
        match self {
            Self::Thousandths => "Positions run 0-1000 from the top left.",
            Self::Pixels => "Positions are pixels from the top left.",
        }
    }

    /// The position of the bottom right corner of a picture of this size.
    pub fn extent(self, (width, height): (u32, u32)) -> DVec2 {
        match self {
            Self::Thousandths => DVec2::splat(1000.0),
            Self::Pixels => DVec2::new(width.into(), height.into()),
        }
    }

    /// Refuses a position that is outside a picture of this size, or seems to be in another convention.
    pub fn check(self, position: DVec2, size: (u32, u32)) -> anyhow::Result<()> {
        let extent = self.extent(size);
        let range = match self {
            Self::Thousandths => "positions run from 0 to 1000 on both axes".into(),
            Self::Pixels => format!("positions are pixels, up to {} across and {} down", size.0, size.1),
        };
        let DVec2 { x, y } = position;
        ensure!(position.cmpge(DVec2::ZERO).all() && position.cmple(extent).all(), "{range}, not to ({x}, {y})");
        // A model may give fractions from 0 to 1. Taken literally, those all lie in the top left corner, and we would
        // measure the wrong thing.
        let is_fraction = [x, y].iter().any(|value| *value > 0.0 && *value < 1.0) || position.max_element() == 1.0;
        ensure!(!is_fraction, "{range}; ({x}, {y}) seems to be fractions of the picture");
        Ok(())
    }
}
