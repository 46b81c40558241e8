//! What is wrong with a robot: the kinds of fault that drivers, simulators and launch files really have.

use glam::{DAffine3, DVec2, DVec3};

use crate::design::{Camera, Depth, Design, Lidar, Scanner, Stamps, optical_mount};
use crate::random::Random;
use crate::world::World;

/// When a fault that is not there from the start begins. The questions come over 2 s later.
pub const ONSET_S: f64 = 1.8;
pub const QUESTIONS_S: f64 = 4.6;

/// The faults of a camera or its depth are those of the first camera, and those of a scanner are the first scanner's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    Dark,
    Overexposed,
    /// YUYV, labelled as UYVY.
    SwappedLuma,
    /// Its rows are padded, and its step does not say so.
    HiddenPadding,
    /// A camera that faces the other way sends its pictures too.
    TwinCamera,
    /// Its stamps are a second early in every other half second.
    StampsGoBack,
    /// Depth and lidar give their far limit, in the place of no reading.
    FarLimitAsReading,
    /// Its frames come this many seconds late, with true stamps.
    CameraLags(f64),
    /// Its frames are live, and their stamps are this many seconds off.
    CameraClockIsOff(f64),
    CameraFallsBehind,
    CameraHangs,
    CameraRepeatsMessage,
    /// It repeats its pixels under new stamps.
    CameraFreezes,
    /// Another camera sends on its topic, as a publisher of its own or through the same relay.
    SecondCamera {
        is_relayed: bool,
    },
    /// Another robot's camera is on the domain, known by its lookout or by TF.
    Neighbour {
        has_lookout: bool,
    },
    /// `K` is that of a picture this many times as large.
    CalibrationOfOtherSize(f64),
    /// It zooms by this factor while the model thinks.
    Zooms(f64),
    /// `fy` is that of a sensor of another shape.
    WrongPixelShape,
    SecondCalibration,
    /// Millimetres as floats, or metres as integers.
    DepthInWrongUnit,
    DepthScaledBy(f64),
    /// Aligned depth has the `K` of the depth sensor.
    DepthHasOtherCalibration,
    DepthHangs,
    DepthLags(f64),
    /// A second node publishes the odometry, at this rate.
    SecondOdometry {
        hz: f64,
        is_relayed: bool,
    },
    SecondMount,
    /// Its mount is sent anew, with other values, while the model thinks.
    MountIsReplaced,
    MountInMillimetres,
    /// A tag's transforms come late, and out of order.
    LateTag,
    /// The localiser is restarted, and sends the identity under a stamp near zero.
    LocaliserHasNoFix,
    OdometryStops,
    OdometryRepeatsMessage,
    OdometryLags(f64),
    /// The robot is put down elsewhere, just as the questions begin.
    Teleported,
    /// The simulator's clock starts again.
    ClockIsSetBack,
    ScanInDegrees,
    ScanInMillimetres,
    ScannerIsSilent,
    ScannerLags(f64),
    ScannerRepeatsMessage,
    /// Every range is `range_min`.
    ScanIsClipped,
    /// It says that all is free.
    ScannerIsBlind,
    /// This many radians of its sweep are NaN.
    ScanHasGap(f64),
    CloudInMillimetres,
    /// Its frame is optical, and its points have x forward.
    CloudHasOtherAxes,
    CloudRepeatsMessage,
    /// A crate is carried away while the model thinks.
    ThingLeaves,
}

impl Fault {
    fn random(random: &mut Random) -> Self {
        let (late_s, is_so) = (random.within(1.6..30.0), random.chance(0.5));
        let all = [
            Self::Dark,
            Self::Overexposed,
            Self::SwappedLuma,
            Self::HiddenPadding,
            Self::TwinCamera,
            Self::StampsGoBack,
            Self::FarLimitAsReading,
            Self::CameraLags(late_s),
            Self::CameraClockIsOff(random.either_way(1.6..30.0)),
            Self::CameraFallsBehind,
            Self::CameraHangs,
            Self::CameraRepeatsMessage,
            Self::CameraFreezes,
            Self::SecondCamera { is_relayed: is_so },
            Self::Neighbour { has_lookout: is_so },
            Self::CalibrationOfOtherSize(random.pick(&[0.25, 0.5, 0.667, 1.5, 2.0])),
            Self::Zooms(random.pick(&[0.7, 2.0, 4.0])),
            Self::WrongPixelShape,
            Self::SecondCalibration,
            Self::DepthInWrongUnit,
            Self::DepthScaledBy(random.pick(&[0.25, 0.5, 2.0, 4.0])),
            Self::DepthHasOtherCalibration,
            Self::DepthHangs,
            Self::DepthLags(late_s),
            Self::SecondOdometry { hz: random.pick(&[1.0, 10.0, 60.0]), is_relayed: is_so },
            Self::SecondMount,
            Self::MountIsReplaced,
            Self::MountInMillimetres,
            Self::LateTag,
            Self::LocaliserHasNoFix,
            Self::OdometryStops,
            Self::OdometryRepeatsMessage,
            Self::OdometryLags(late_s),
            Self::Teleported,
            Self::ClockIsSetBack,
            Self::ScanInDegrees,
            Self::ScanInMillimetres,
            Self::ScannerIsSilent,
            Self::ScannerLags(late_s),
            Self::ScannerRepeatsMessage,
            Self::ScanIsClipped,
            Self::ScannerIsBlind,
            Self::ScanHasGap(random.within(0.1..0.9)),
            Self::CloudInMillimetres,
            Self::CloudHasOtherAxes,
            Self::CloudRepeatsMessage,
            Self::ThingLeaves,
        ];
        random.pick(&all)
    }

    /// None to three faults. A robot is given what each needs in order to have it.
    pub fn draw(design: &mut Design, world: &mut World, random: &mut Random) -> Vec<Self> {
        let mut faults: Vec<Self> = Vec::new();
        for _ in 0..random.pick(&[0, 0, 1, 1, 2, 3]) {
            let fault = Self::random(random);
            if faults.iter().all(|other| other.goes_with(fault) && fault.goes_with(*other)) {
                fault.prepare(design, world, random);
                faults.push(fault);
            }
        }
        faults
    }

    /// Faults are not combined where one takes away the only thing that could show the other.
    fn goes_with(self, other: Self) -> bool {
        match self {
            _ if std::mem::discriminant(&self) == std::mem::discriminant(&other) => false,
            _ if self.needs_witness() || matches!(self, Self::TwinCamera | Self::MountIsReplaced) => false,
            Self::HiddenPadding => other != Self::SwappedLuma,
            // One wrong source that is left alone has nothing to be compared with.
            Self::SecondOdometry { .. } => {
                !matches!(other, Self::OdometryStops | Self::OdometryRepeatsMessage | Self::OdometryLags(_))
            }
            Self::SecondCamera { .. } => !matches!(other, Self::CameraHangs | Self::CameraRepeatsMessage),
            Self::ClockIsSetBack => !other.needs_wall_clock(),
            // A late frame whose clock is ahead by as much is on time, for all that its message says.
            Self::CameraClockIsOff(_) => !matches!(
                other,
                Self::CameraLags(_) | Self::DepthLags(_) | Self::CameraFallsBehind | Self::StampsGoBack
            ),
            _ => true,
        }
    }

    /// Whether only another sensor can show it.
    fn needs_witness(self) -> bool {
        matches!(self, Self::DepthScaledBy(_) | Self::ScannerIsBlind)
    }

    /// Whether only stamps on a known clock can show it.
    fn needs_wall_clock(self) -> bool {
        matches!(
            self,
            Self::CameraLags(_)
                | Self::CameraClockIsOff(_)
                | Self::CameraFallsBehind
                | Self::StampsGoBack
                | Self::DepthLags(_)
                | Self::LocaliserHasNoFix
                | Self::OdometryLags(_)
                | Self::ScannerLags(_)
        )
    }

    fn prepare(self, design: &mut Design, world: &mut World, random: &mut Random) {
        let is_repeat = matches!(
            self,
            Self::CameraRepeatsMessage
                | Self::OdometryRepeatsMessage
                | Self::ScannerRepeatsMessage
                | Self::CloudRepeatsMessage
        );
        if self.needs_wall_clock() || ((is_repeat || self == Self::TwinCamera) && design.clock == Stamps::Zero) {
            design.clock = Stamps::Wall;
            design.cameras[0].has_own_clock = false;
        }
        let camera = &mut design.cameras[0];
        match self {
            // Stamps on a clock of their own show no delay.
            Self::CameraClockIsOff(_) => camera.latency_s = 0.002,
            Self::SwappedLuma => camera.encoding = "yuyv",
            // Only the picture from before the change is measured, and no lidar needs a newer one.
            Self::MountIsReplaced => {
                camera.depth = Some(Depth { apart: None, offset_s: 0.0, is_float: false });
                (design.scanners, design.lidar) = (Vec::new(), None);
                design.cameras.truncate(1);
            }
            Self::HiddenPadding => camera.encoding = "bgr8",
            Self::TwinCamera => {
                let mount = DAffine3::from_rotation_z(std::f64::consts::PI) * camera.mount;
                let twin = Camera { name: "two".into(), mount, depth: None, ..camera.clone() };
                design.cameras.truncate(1);
                design.cameras.push(twin);
            }
            Self::FarLimitAsReading => world.move_walls_away(),
            Self::CameraFreezes => camera.has_noise = true,
            Self::DepthInWrongUnit
            | Self::DepthHangs
            | Self::DepthLags(_)
            | Self::Zooms(_)
            | Self::CalibrationOfOtherSize(_) => {
                camera.depth.get_or_insert(Depth::new(camera.mount, camera.optics, random));
            }
            Self::DepthScaledBy(_) | Self::ScannerIsBlind => {
                // A level camera just above a scanner or a lidar, with a wall or a crate in range of both.
                let scanner = Scanner { range_m: 12.0, ..Scanner::all_round(random) };
                camera.mount = optical_mount(scanner.mount.translation + DVec3::Z * 0.03, 0.0, 0.0, 0.0);
                camera.depth = Some(Depth::new(camera.mount, camera.optics, random));
                world.put_crate_at(ahead_of(world.robot_at(QUESTIONS_S + 0.5)));
                let has_lidar = random.chance(0.5);
                let mount = DAffine3::from_translation(scanner.mount.translation);
                // An odd number of rings puts one in the scanner's plane.
                design.lidar = has_lidar.then(|| Lidar { mount, rings: 17, ..Lidar::new(random) });
                design.scanners = vec![scanner];
                match self {
                    Self::ScannerIsBlind if has_lidar => camera.depth = None,
                    _ if has_lidar => design.scanners.clear(),
                    _ => {}
                }
                design.cameras.truncate(1);
            }
            Self::DepthHasOtherCalibration => {
                camera.depth = Some(Depth { apart: None, ..Depth::new(camera.mount, camera.optics, random) })
            }
            Self::ScannerIsSilent => design.scanners = Scanner::front_and_rear(random),
            Self::ScanInDegrees
            | Self::ScanIsClipped
            | Self::ScanInMillimetres
            | Self::ScannerLags(_)
            | Self::ScannerRepeatsMessage
            | Self::ScanHasGap(_)
                if design.scanners.is_empty() =>
            {
                design.scanners.push(Scanner::all_round(random))
            }
            Self::CloudInMillimetres | Self::CloudHasOtherAxes | Self::CloudRepeatsMessage | Self::ThingLeaves => {
                design.lidar.get_or_insert(Lidar::new(random));
                if self == Self::ThingLeaves {
                    world.put_crate_at(ahead_of(
                        world.robot_at(QUESTIONS_S)
                            * camera.mount
                            * DAffine3::from_rotation_y(-std::f64::consts::FRAC_PI_2),
                    ));
                    world.removal_s = QUESTIONS_S + 0.3;
                }
            }
            Self::Teleported => {
                world.teleport =
                    Some((QUESTIONS_S - random.within(0.0..0.25), DVec2::from_angle(random.within(0.0..6.0))))
            }
            Self::ClockIsSetBack => design.clock = Stamps::Other { start_s: 60.0, speed: 1.0 },
            _ => {}
        }
    }
}

/// A place clear of the drive, along a frame's x axis.
fn ahead_of(frame: DAffine3) -> DVec2 {
    let direction = frame.x_axis.truncate().normalize();
    let along = |metres: f64| frame.translation.truncate() + direction * metres;
    (10..)
        .map(|tenths| along(f64::from(tenths) / 10.0))
        .find(|place| place.abs().max_element() > 2.25)
        .expect("the ray leaves the square")
}
