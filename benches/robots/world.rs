//! A room of boxes, and a drive through it. This is the truth, and it uses none of lookout's geometry.

use std::f64::consts::{PI, TAU};

use glam::{DAffine3, DQuat, DVec2, DVec3, Vec3A};

use crate::random::Random;

pub type Colour = [u8; 3];

/// The robot stays within this square around the origin, and the things stay this far beyond it.
const DRIVE_M: f64 = 0.8;
const CLEARANCE_M: f64 = 1.0;
const WALLS: [Colour; 3] = [[215, 205, 180], [180, 205, 225], [190, 190, 190]];
const CRATES: [Colour; 4] = [[200, 90, 60], [70, 150, 80], [90, 120, 220], [160, 100, 170]];
const THIN: [Colour; 2] = [[90, 35, 30], [30, 45, 95]];

#[derive(Debug, Clone)]
pub struct Thing {
    pub low: Vec3A,
    pub high: Vec3A,
    colour: Colour,
}

#[derive(Debug, Clone)]
pub struct World {
    room: Thing,
    pub things: Vec<Thing>,
    /// The first thing is carried away at this time.
    pub removal_s: f64,
    drive: [Wave; 3],
    /// The robot is put down elsewhere at this time, by this much.
    pub teleport: Option<(f64, DVec2)>,
}

/// One coordinate of the drive.
#[derive(Debug, Clone, Copy)]
struct Wave {
    middle: f64,
    amplitude: f64,
    rate: f64,
    phase: f64,
}

/// Where a ray ends.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Surface {
    pub distance: f64,
    /// `None` is the room itself.
    pub thing: Option<usize>,
    /// The axis to which its face is at right angles.
    pub axis: usize,
}

impl Surface {
    pub fn is_same_face(&self, other: &Self) -> bool {
        (self.thing, self.axis) == (other.thing, other.axis)
    }
}

impl Thing {
    fn new(centre: DVec3, size: DVec3, colour: Colour) -> Self {
        Self { low: (centre - size / 2.0).as_vec3a(), high: (centre + size / 2.0).as_vec3a(), colour }
    }

    pub fn centre(&self) -> DVec3 {
        self.low.midpoint(self.high).as_dvec3()
    }

    pub fn thickness(&self) -> f64 {
        (self.high - self.low).min_element().into()
    }
}

impl World {
    pub fn new(random: &mut Random) -> Self {
        let size = DVec3::new(random.within(7.0..12.0), random.within(7.0..12.0), 3.0);
        let room = Thing::new(DVec3::Z * 1.5, size, [0; 3]);
        let things = (0..random.pick(&[5, 7, 9])).map(|_| random_thing(random)).collect();
        let speed = if random.chance(0.25) { 0.0 } else { 1.0 };
        let mut wave = |middle: f64, amplitude: f64| Wave {
            middle,
            amplitude: amplitude * speed,
            rate: random.within(0.2..0.9),
            phase: random.within(0.0..TAU),
        };
        let mut drive = [wave(0.0, DRIVE_M), wave(0.0, DRIVE_M), wave(0.0, 0.9)];
        drive[2].middle = random.within(-PI..PI);
        Self { room, things, removal_s: f64::INFINITY, drive, teleport: None }
    }

    /// Takes points from the robot, with x forward, y left and z up, into the room.
    pub fn robot_at(&self, seconds: f64) -> DAffine3 {
        let [x, y, yaw] =
            self.drive.map(|wave| wave.middle + wave.amplitude * (wave.rate * seconds + wave.phase).sin());
        // A robot that is put down elsewhere drives in half the square, so that it stays clear of the things.
        let position = match self.teleport {
            Some((time, step)) => DVec2::new(x, y) * 0.4 + step * if seconds < time { -0.5 } else { 0.5 },
            None => DVec2::new(x, y),
        };
        DAffine3::from_rotation_translation(DQuat::from_rotation_z(yaw), position.extend(0.0))
    }

    /// Follows a unit ray from inside the room.
    #[inline]
    pub fn cast(&self, from: Vec3A, direction: Vec3A, seconds: f64) -> Surface {
        let inverse = direction.recip();
        let crossings = |thing: &Thing| ((thing.low - from) * inverse, (thing.high - from) * inverse);
        let (a, b) = crossings(&self.room);
        let (mut planes, mut thing) = (a.max(b), None);
        let mut distance = planes.min_element();
        for (index, candidate) in self.things.iter().enumerate().skip(usize::from(seconds >= self.removal_s)) {
            let (a, b) = crossings(candidate);
            let entry = a.min(b).max_element();
            if entry > 0.0 && entry < distance && entry < a.max(b).min_element() {
                (distance, planes, thing) = (entry, a.min(b), Some(index));
            }
        }
        let axis = planes.cmpeq(Vec3A::splat(distance)).bitmask().trailing_zeros() as usize;
        Surface { distance: distance.into(), thing, axis: axis.min(2) }
    }

    pub fn look(&self, from: DVec3, direction: DVec3, seconds: f64) -> Surface {
        self.cast(from.as_vec3a(), direction.normalize().as_vec3a(), seconds)
    }

    #[inline]
    pub fn colour_of(&self, surface: Surface) -> Colour {
        surface.thing.map_or(WALLS[surface.axis], |index| self.things[index].colour)
    }

    /// Makes the room a hall, whose walls are beyond the range of every sensor.
    pub fn move_walls_away(&mut self) {
        self.room = Thing::new(DVec3::Z * 15.0, DVec3::new(80.0, 80.0, 30.0), [0; 3]);
    }

    /// Puts a crate in the first thing's place, which is the one that can be carried away.
    pub fn put_crate_at(&mut self, place: DVec2) {
        self.things[0] = Thing::new(place.extend(0.9), DVec3::new(0.9, 0.9, 1.8), CRATES[0]);
    }
}

/// A crate, an upright pole or a level bar, somewhere around the drive.
fn random_thing(random: &mut Random) -> Thing {
    let thin = random.within(0.04..0.09);
    let (size, height, colour) = match random.pick(&["crate", "crate", "pole", "bar"]) {
        "crate" => {
            let size = DVec3::new(random.within(0.4..1.4), random.within(0.4..1.4), random.within(0.5..2.0));
            (size, size.z / 2.0, random.pick(&CRATES))
        }
        "pole" => (DVec3::new(thin, thin, 2.4), 1.2, random.pick(&THIN)),
        _ => {
            let size = random.pick(&[DVec3::new(1.6, thin, thin), DVec3::new(thin, 1.6, thin)]);
            (size, random.within(0.5..1.4), random.pick(&THIN))
        }
    };
    loop {
        let place = DVec2::new(random.within(-3.4..3.4), random.within(-3.4..3.4));
        if (place.abs() - size.truncate() / 2.0).max_element() > DRIVE_M + CLEARANCE_M {
            return Thing::new(place.extend(height), size, colour);
        }
    }
}
