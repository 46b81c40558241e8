//! A sound robot: its sensors, where they sit, and how they keep time.

use std::f64::consts::{FRAC_PI_2, PI};

use glam::{DAffine3, DMat3, DQuat, DVec3, EulerRot};

use crate::optics::{Distortion, ENCODINGS, Optics};
use crate::random::Random;

#[derive(Debug, Clone)]
pub struct Design {
    pub clock: Stamps,
    /// Whether the z axis of `base_link` points down.
    pub is_inverted: bool,
    pub odometry_hz: f64,
    /// How far ahead the localiser dates its transforms.
    pub localiser_lead_s: f64,
    /// Where the odometry started, in the room.
    pub odometry_origin: DAffine3,
    pub cameras: Vec<Camera>,
    pub scanners: Vec<Scanner>,
    pub lidar: Option<Lidar>,
}

/// The clock by which messages are stamped.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stamps {
    Wall,
    /// A simulator's or a bag's, with its reading at the start and its speed.
    Other {
        start_s: f64,
        speed: f64,
    },
    Zero,
}

/// All mounts take points into the robot, with x forward, y left and z up.
#[derive(Debug, Clone)]
pub struct Camera {
    pub name: String,
    /// Of its lens, with x right, y down and z forward.
    pub mount: DAffine3,
    pub optics: Optics,
    pub encoding: &'static str,
    pub hz: f64,
    pub latency_s: f64,
    /// The share of full daylight.
    pub light: f64,
    pub has_noise: bool,
    /// Whether it stamps by its own uptime.
    pub has_own_clock: bool,
    /// As the right camera of a stereo pair, it is this far to the right of the frame that it names.
    pub baseline_m: f64,
    pub depth: Option<Depth>,
}

#[derive(Debug, Clone)]
pub struct Depth {
    /// Where it is and how it sees, unless it is aligned with the picture.
    pub apart: Option<(DAffine3, Optics)>,
    /// How long after each picture its frame is taken.
    pub offset_s: f64,
    pub is_float: bool,
}

#[derive(Debug, Clone)]
pub struct Scanner {
    pub topic: &'static str,
    pub mount: DAffine3,
    pub sweep: f64,
    pub beams: u32,
    pub range_m: f64,
}

#[derive(Debug, Clone)]
pub struct Lidar {
    pub mount: DAffine3,
    pub rings: u32,
    pub ring_gap: f64,
}

/// Depth cameras give no reading beyond this.
pub const DEPTH_RANGE_M: f64 = 7.0;
/// Where a simulated sensor's view ends.
pub const FAR_LIMIT_M: f32 = 10.0;

impl Design {
    pub fn new(random: &mut Random) -> Self {
        let simulated = Stamps::Other { start_s: random.within(50.0..900.0), speed: random.within(0.4..2.0) };
        let recorded = Stamps::Other { start_s: 1.7e9, speed: 1.0 };
        let clock = random.pick(&[Stamps::Wall, Stamps::Wall, Stamps::Wall, simulated, recorded, Stamps::Zero]);
        let origin = DVec3::new(random.within(-20.0..20.0), random.within(-20.0..20.0), 0.0);
        let scanners = match random.pick(&[0, 1, 1, 2]) {
            0 => Vec::new(),
            1 => vec![Scanner::all_round(random)],
            _ => Scanner::front_and_rear(random),
        };
        Self {
            clock,
            is_inverted: random.chance(0.15),
            odometry_hz: random.pick(&[10.0, 20.0, 30.0, 50.0]),
            localiser_lead_s: random.pick(&[0.0, 0.5, 1.0]),
            odometry_origin: DAffine3::from_rotation_translation(
                DQuat::from_rotation_z(random.within(-PI..PI)),
                origin,
            ),
            cameras: ["one", "two"][..random.pick(&[1, 1, 2])]
                .iter()
                .map(|name| Camera::new(name, clock, random))
                .collect(),
            scanners,
            lidar: random.chance(0.35).then(|| Lidar::new(random)),
        }
    }
}

impl Camera {
    fn new(name: &str, clock: Stamps, random: &mut Random) -> Self {
        let yaw = f64::from(random.pick(&[0, 0, 0, 1, 2, 3, 4, 5, 6, 7])) * PI / 4.0 + random.within(-0.2..0.2);
        let roll = f64::from(random.pick(&[0, 0, 0, 1, 2, 3])) * FRAC_PI_2 + random.within(-0.12..0.12);
        let position = DVec3::new(random.within(-0.2..0.2), random.within(-0.2..0.2), random.within(0.4..1.1));
        let mount = optical_mount(position, yaw, random.within(-0.1..0.35), roll);
        let optics = Optics::new(random);
        let has_own_clock = clock != Stamps::Zero && random.chance(0.1);
        let has_depth = random.chance(0.7);
        Self {
            name: name.into(),
            mount,
            optics,
            encoding: random.pick(&ENCODINGS),
            hz: random.pick(&[5.0, 6.0, 8.0]),
            // A delay that no stamp shows is one of the faults that no check can see.
            latency_s: if has_own_clock || clock == Stamps::Zero { 0.002 } else { random.within(0.01..0.12) },
            light: if random.chance(0.15) { 0.25 } else { 1.0 },
            has_noise: random.chance(0.5),
            has_own_clock,
            baseline_m: if random.chance(0.15) { random.within(0.1..0.25) } else { 0.0 },
            depth: has_depth.then(|| Depth::new(mount, optics, random)),
        }
    }

    pub fn topic(&self) -> String {
        format!("/{}/color/image_raw", self.name)
    }

    /// Where its depth camera is, and how it sees.
    pub fn depth_view(&self) -> Option<(DAffine3, Optics)> {
        Some(self.depth.as_ref()?.apart.unwrap_or((self.mount, self.optics)))
    }
}

/// The mount of a lens that is turned left, tilted down and rolled by these angles.
pub fn optical_mount(position: DVec3, yaw: f64, pitch: f64, roll: f64) -> DAffine3 {
    let optical_axes = DMat3::from_cols(DVec3::NEG_Y, DVec3::NEG_Z, DVec3::X);
    DAffine3::from_mat3_translation(DMat3::from_euler(EulerRot::ZYX, yaw, pitch, roll) * optical_axes, position)
}

impl Depth {
    pub fn new(mount: DAffine3, optics: Optics, random: &mut Random) -> Self {
        let beside = mount * DAffine3::from_translation(DVec3::X * random.either_way(0.02..0.08));
        let wider = Optics { distortion: Distortion::None, ..optics.zoomed(random.within(0.75..0.95)) };
        Self {
            apart: random.chance(0.35).then_some((beside, wider)),
            offset_s: if random.chance(0.3) { random.within(0.01..0.06) } else { 0.0 },
            is_float: random.chance(0.5),
        }
    }
}

impl Scanner {
    fn new(topic: &'static str, x: f64, yaw: f64, sweep: f64, random: &mut Random) -> Self {
        let roll = if random.chance(0.25) { PI } else { 0.0 };
        let position = DVec3::new(x, random.within(-0.1..0.1), random.within(0.15..0.4));
        Self {
            topic,
            mount: DAffine3::from_rotation_translation(DQuat::from_euler(EulerRot::ZYX, yaw, 0.0, roll), position),
            sweep,
            beams: random.pick(&[360, 500, 720]),
            range_m: random.pick(&[4.0, 12.0, 30.0]),
        }
    }

    pub fn all_round(random: &mut Random) -> Self {
        Self::new("/scan", random.within(-0.1..0.2), random.pick(&[0.0, PI, 1.0]), PI * 1.994, random)
    }

    pub fn front_and_rear(random: &mut Random) -> Vec<Self> {
        vec![Self::new("/scan_front", 0.3, 0.0, PI * 1.2, random), Self::new("/scan_rear", -0.3, PI, PI * 1.2, random)]
    }
}

impl Lidar {
    pub fn new(random: &mut Random) -> Self {
        let position = DVec3::new(random.within(-0.15..0.15), random.within(-0.1..0.1), random.within(0.7..1.2));
        let (rings, gap_deg): (_, f64) = random.pick(&[(16, 2.0), (24, 1.5)]);
        let mount = DAffine3::from_rotation_translation(DQuat::from_rotation_z(random.within(-PI..PI)), position);
        Self { mount, rings, ring_gap: gap_deg.to_radians() }
    }

    /// How far above and below the level it sees.
    pub fn half_span(&self) -> f64 {
        f64::from(self.rings - 1) * self.ring_gap / 2.0
    }
}
