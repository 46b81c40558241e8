//! A rigid motion, in the form in which it is interpolated and compared.

use std::ops::{Add, Mul};

use glam::{DAffine3, DQuat, DVec3};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rigid {
    translation: DVec3,
    rotation: DQuat,
}

/// How far two poses may differ.
#[derive(Debug, Clone, Copy)]
pub struct PoseTolerance {
    pub metres: f64,
    pub radians: f64,
}

impl Rigid {
    /// There is none for values that are not numbers, or a quaternion of zeros.
    pub fn new(translation: DVec3, rotation: DQuat) -> Option<Self> {
        let rotation = rotation.normalize();
        (translation.is_finite() && rotation.is_finite()).then_some(Self { translation, rotation })
    }

    pub fn to_affine(self) -> DAffine3 {
        DAffine3::from_rotation_translation(self.rotation, self.translation)
    }

    /// This share of the way to another pose. A share above 1 goes on beyond it.
    pub fn towards(self, other: Self, share: f64) -> Self {
        let turn = DQuat::from_scaled_axis(self.turn_to(other) * share);
        Self { translation: self.translation.lerp(other.translation, share), rotation: self.rotation * turn }
    }

    pub fn is_near(self, other: Self, tolerance: PoseTolerance) -> bool {
        let apart = self.apart_from(other);
        apart.metres <= tolerance.metres && apart.radians <= tolerance.radians
    }

    /// Whether it lies on the way from one pose to another, give or take a step to the side and back.
    pub fn is_between(self, from: Self, to: Self, side_step: PoseTolerance) -> bool {
        let by_here = from.apart_from(self) + self.apart_from(to);
        let allowed = from.apart_from(to) + side_step * 2.0;
        by_here.metres <= allowed.metres && by_here.radians <= allowed.radians
    }

    fn apart_from(self, other: Self) -> PoseTolerance {
        PoseTolerance { metres: self.translation.distance(other.translation), radians: self.turn_to(other).length() }
    }

    /// The shorter way round, as an axis whose length is the angle.
    fn turn_to(self, other: Self) -> DVec3 {
        let turn = self.rotation.inverse() * other.rotation;
        if turn.w < 0.0 { -turn } else { turn }.to_scaled_axis()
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
