//! [`Rigid`] transforms, in a form that is easy to interpolate, and the [`PoseTolerance`] within which two of them
//! count as equal.

use std::ops::{Add, Mul};

use glam::{DAffine3, DQuat, DVec3};

/// A translation and a rotation.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rigid {
    translation: DVec3,
    rotation: DQuat,
}

/// A distance and an angle: how far two poses may differ, or how far they do.
#[derive(Debug, Clone, Copy)]
pub struct PoseTolerance {
    pub metres: f64,
    pub radians: f64,
}

impl Rigid {
    /// Returns `None` if a value is not finite, or the quaternion is all zeros.
    pub fn new(translation: DVec3, rotation: DQuat) -> Option<Self> {
        let rotation = rotation.normalize();
        (translation.is_finite() && rotation.is_finite()).then_some(Self { translation, rotation })
    }

    /// The same transform as a matrix, for chaining.
    pub fn to_affine(self) -> DAffine3 {
        DAffine3::from_rotation_translation(self.rotation, self.translation)
    }

    /// The pose at `fraction` of the way to `other`. A fraction above 1 extrapolates beyond it.
    pub fn interpolate(self, other: Self, fraction: f64) -> Self {
        let turn = DQuat::from_scaled_axis(self.rotation_to(other) * fraction);
        Self { translation: self.translation.lerp(other.translation, fraction), rotation: self.rotation * turn }
    }

    /// Whether both the distance and the angle to `other` are within the tolerance.
    pub fn is_near(self, other: Self, tolerance: PoseTolerance) -> bool {
        let apart = self.distance_to(other);
        apart.metres <= tolerance.metres && apart.radians <= tolerance.radians
    }

    /// Whether this pose lies on the way from `from` to `to`, allowing a detour of `side_step` out and back.
    pub fn is_between(self, from: Self, to: Self, side_step: PoseTolerance) -> bool {
        let via_self = from.distance_to(self) + self.distance_to(to);
        let allowed = from.distance_to(to) + side_step * 2.0;
        via_self.metres <= allowed.metres && via_self.radians <= allowed.radians
    }

    fn distance_to(self, other: Self) -> PoseTolerance {
        PoseTolerance {
            metres: self.translation.distance(other.translation),
            radians: self.rotation_to(other).length(),
        }
    }

    /// The shortest rotation to `other`, as an axis whose length is the angle.
    fn rotation_to(self, other: Self) -> DVec3 {
        let turn = self.rotation.inverse() * other.rotation;
        let shortest = if turn.w < 0.0 { -turn } else { turn };
        shortest.to_scaled_axis()
    }
}

impl Add for PoseTolerance {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { metres: self.metres + other.metres, radians: self.radians + other.radians }
    }
}

impl Mul<f64> for PoseTolerance {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self { metres: self.metres * factor, radians: self.radians * factor }
    }
}
