//! Laser scanners.

use glam::{DVec2, DVec3};
use lookout::frame::Header;
use lookout::sensors::{MessageKind, Scan};

use crate::design::Scanner;
use crate::faults::{Fault, ONSET_S};
use crate::robot::Robot;
use crate::world::World;

pub const LATENCY_S: f64 = 0.004;

pub fn start(robot: &Robot) {
    for scanner in &robot.scenario.design.scanners {
        robot.advertise(scanner.topic, MessageKind::Scan);
    }
}

/// Each beam's direction in the scanner, and its range if it meets anything.
pub fn beams(scanner: &Scanner, world: &World, seconds: f64) -> Vec<(DVec3, Option<f64>)> {
    let pose = world.robot_at(seconds) * scanner.mount;
    let beam = |index: u32| {
        let ray =
            DVec2::from_angle(scanner.sweep * (f64::from(index) / f64::from(scanner.beams - 1) - 0.5)).extend(0.0);
        let range = world.look(pose.translation, pose.transform_vector3(ray), seconds).distance;
        (ray, Some(range).filter(|&range| range < scanner.range_m))
    };
    (0..scanner.beams).map(beam).collect()
}

/// The scan that a topic gives now, unless it is silent.
pub fn read(robot: &Robot, topic: &str) -> Option<Scan> {
    let scenario = &robot.scenario;
    let index = scenario.design.scanners.iter().position(|scanner| scanner.topic == topic)?;
    let scanner = &scenario.design.scanners[index];
    let faults = if index == 0 { &scenario.faults[..] } else { &[] };
    robot.log.lock().scan_read_s = robot.now();

    let mut seconds = robot.now() - LATENCY_S;
    for fault in faults {
        match fault {
            Fault::ScannerIsSilent => return None,
            Fault::ScannerLags(lag_s) => seconds -= lag_s,
            Fault::ScannerRepeatsMessage => seconds = seconds.min(ONSET_S),
            _ => {}
        }
    }
    let range = |(_, range): (_, Option<f64>)| range.map_or(f32::INFINITY, |range| range as f32);
    let mut scan = Scan {
        header: Header { stamp_ns: scenario.stamp(seconds), frame_id: topic[1..].into() },
        angle_min: -scanner.sweep / 2.0,
        angle_max: scanner.sweep / 2.0,
        angle_increment: scanner.sweep / f64::from(scanner.beams - 1),
        range_min: 0.1,
        range_max: scanner.range_m,
        ranges: beams(scanner, &scenario.world, seconds).into_iter().map(range).collect(),
    };
    for fault in faults {
        match *fault {
            Fault::ScanInDegrees => scan.angle_increment = scan.angle_increment.to_degrees(),
            Fault::ScanInMillimetres => {
                scan.ranges.iter_mut().for_each(|range| *range *= 1000.0);
                scan.range_min *= 1000.0;
                scan.range_max *= 1000.0;
            }
            Fault::ScanIsClipped => scan.ranges.fill(scan.range_min as f32),
            Fault::ScannerIsBlind => scan.ranges.fill(f32::INFINITY),
            Fault::ScanHasGap(radians) => {
                let count = (radians / scanner.sweep * f64::from(scanner.beams)) as usize;
                let first = scenario.seed as usize * 37 % (scan.ranges.len() - count);
                scan.ranges[first..first + count].fill(f32::NAN);
            }
            _ => {}
        }
    }
    Some(scan)
}
