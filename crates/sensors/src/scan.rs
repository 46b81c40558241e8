//! One laser scan: what its beams mean, and whether a real scanner could have given it.
//!
//! A [`Scan`] holds the message. Each of its ranges is interpreted as a [`Beam`].

use std::f64::consts::TAU;

use glam::DVec2;
use lookout_frame::Header;

use super::range::is_real_range;
use crate::doubt::{Check, Doubt};

/// How far the angle that the beams cover may differ from `angle_max - angle_min`, in radians. Drivers differ in how
/// they count the first and last beams.
const SWEEP_TOLERANCE: f64 = 0.06;

/// Every scanner drops a beam or two. A run of invalid ones that is as wide as this is a gap.
const GAP_RAD: f64 = 0.04;

/// The fields of a `sensor_msgs/LaserScan`.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "the names are the message's")]
pub struct Scan {
    pub header: Header,
    pub angle_min: f64,
    pub angle_max: f64,
    pub angle_increment: f64,
    pub range_min: f64,
    pub range_max: f64,
    pub ranges: Vec<f32>,
}

/// What one range means, by REP 117.
#[derive(Clone, Copy)]
pub(crate) enum Beam {
    /// A return at this range, in metres.
    Hit(f64),
    /// Something is nearer than `range_min`.
    TooClose,
    /// Nothing is within `range_max`.
    Clear,
    /// The beam says nothing, for or against an obstacle.
    Invalid,
    /// The beam is in a run of invalid beams that is wide enough to hide an obstacle.
    InGap,
}

impl Scan {
    /// Each beam, with its direction in the scanner's plane.
    pub(crate) fn beams(&self) -> impl Iterator<Item = (DVec2, Beam)> {
        let direction = |index: usize| DVec2::from_angle(self.angle_min + self.angle_increment * index as f64);
        let is_invalid = |range: &f32| matches!(self.beam(*range), Beam::Invalid);
        let runs = self.ranges.chunk_by(move |a, b| is_invalid(a) == is_invalid(b)).flat_map(move |run| {
            let is_gap = is_invalid(&run[0]) && run.len() as f64 * self.angle_increment.abs() >= GAP_RAD;
            run.iter().map(move |&range| if is_gap { Beam::InGap } else { self.beam(range) })
        });
        let beams = runs.enumerate().map(move |(index, beam)| (direction(index), beam));
        beams.filter(|(direction, _)| direction.is_finite())
    }

    /// Whether any beam met something.
    pub fn has_return(&self) -> bool {
        self.ranges.iter().any(|&range| matches!(self.beam(range), Beam::Hit(_) | Beam::TooClose))
    }

    fn beam(&self, range: f32) -> Beam {
        let range = f64::from(range);
        if range == f64::NEG_INFINITY {
            Beam::TooClose
        } else if range == f64::INFINITY || range == self.range_max {
            // Drivers from before REP 117 report "no return" as `range_max` itself.
            Beam::Clear
        } else if range > 0.0 && (self.range_min as f32..self.range_max as f32).contains(&(range as f32)) {
            Beam::Hit(range)
        } else {
            Beam::Invalid
        }
    }

    /// How far the scanner's plane is known to be free in a direction. Every scanner drops a beam now and then, so if
    /// the nearest beam is invalid, one of its two neighbours is used.
    pub(crate) fn free_range(&self, direction: DVec2) -> f64 {
        let step = self.angle_increment.abs();
        let swept = (direction.to_angle() - self.angle_min) * self.angle_increment.signum();
        let index = ((swept + step / 2.0).rem_euclid(TAU) / step) as usize;
        let range_of = |index: usize| match self.beam(*self.ranges.get(index)?) {
            Beam::Hit(range) => Some(range),
            Beam::Clear => Some(self.range_max),
            Beam::TooClose => Some(0.0),
            Beam::Invalid | Beam::InGap => None,
        };
        range_of(index)
            .or_else(|| range_of(index.checked_sub(1)?))
            .or_else(|| range_of(index.checked_add(1)?))
            .unwrap_or(0.0)
    }

    /// Doubts angles and ranges that no real scanner gives, as when a driver has mixed up its units.
    pub fn check(&self, topic: &str) -> Doubt {
        let sweep = self.angle_increment * self.ranges.len().saturating_sub(1) as f64;
        let stated = self.angle_max - self.angle_min;
        let tolerance = SWEEP_TOLERANCE + self.angle_increment.abs();
        // Hand-made scans leave `angle_max` at zero.
        let is_as_stated = self.angle_max == 0.0 || (sweep.abs() - stated.abs()).abs() <= tolerance;
        let is_possible =
            (self.angle_increment != 0.0 || self.ranges.len() == 1) && sweep.abs() <= TAU + SWEEP_TOLERANCE;
        let angles = Check::Range.doubt_if(!(is_as_stated && is_possible), || {
            format!(
                "the {} beams of {topic} sweep {:.0}°, from an angle_min of {:.2} to an angle_max of {:.2}, so their \
                 directions are not known",
                self.ranges.len(),
                sweep.to_degrees(),
                self.angle_min,
                self.angle_max
            )
        });

        let hits: Vec<_> =
            self.beams().filter_map(|(_, beam)| if let Beam::Hit(range) = beam { Some(range) } else { None }).collect();
        let unreal = hits.iter().filter(|&&range| !is_real_range(range)).count();
        // Real ranges have noise. If most are exactly `range_min`, a simulator has clipped them.
        let clipped = hits.iter().filter(|&&range| range as f32 == self.range_min as f32).count();
        let clipping = Check::Range.doubt_if(clipped * 2 > self.ranges.len(), || {
            format!("most ranges of {topic} are exactly its range_min, so the scanner is covered or does not work")
        });
        let units = Check::Range.doubt_if(unreal * 2 > hits.len(), || {
            format!("most ranges of {topic} are beyond what a scanner can measure, so they may not be in metres")
        });
        angles.and(&clipping).and(&units)
    }
}
