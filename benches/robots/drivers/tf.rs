//! The mounts, the odometry and the localiser.

use std::f64::consts::PI;
use std::sync::Arc;

use glam::{DAffine3, DVec3};
use lookout::sensors::{MessageKind, SensorMessage, StampedTransform};

use crate::design::{Design, optical_mount};
use crate::faults::{Fault, ONSET_S, QUESTIONS_S};
use crate::robot::{Robot, Scenario};

const LATENCY_S: f64 = 0.003;

pub fn start(robot: &Arc<Robot>) {
    let scenario = &robot.scenario;
    robot.latch("/tf_static", MessageKind::Tf, 1, SensorMessage::Transforms(mounts(scenario)));
    robot.advertise("/tf", MessageKind::Tf);

    let lag_s = scenario.figure(|fault| if let Fault::OdometryLags(lag_s) = fault { Some(lag_s) } else { None });
    robot.every(scenario.design.odometry_hz, LATENCY_S, move |robot, now| {
        let scenario = &robot.scenario;
        let until_s = if scenario.has(Fault::OdometryRepeatsMessage) { ONSET_S } else { f64::INFINITY };
        if !(scenario.has(Fault::OdometryStops) && now > ONSET_S) {
            send(robot, 1, odometry(scenario, now.min(until_s) - LATENCY_S - lag_s.unwrap_or(0.0), DVec3::ZERO));
        }
    });
    robot.every(10.0, 0.05, |robot, now| {
        if robot.scenario.has(Fault::LocaliserHasNoFix) && now > ONSET_S {
            return send(robot, 3, link("map", "odom", DAffine3::IDENTITY, Some(200_000_000)));
        }
        let Design { odometry_origin, localiser_lead_s, .. } = robot.scenario.design;
        send(robot, 3, link("map", "odom", odometry_origin, Some(robot.scenario.stamp(now + localiser_lead_s))));
    });

    for &fault in &scenario.faults {
        match fault {
            Fault::SecondOdometry { hz, is_relayed } => robot.every(hz, 0.017, move |robot, now| {
                send(robot, if is_relayed { 1 } else { 2 }, odometry(&robot.scenario, now, DVec3::new(3.0, 2.0, 0.0)));
            }),
            Fault::SecondMount => robot.latch("/tf_static", MessageKind::Tf, 2, turned_mount(&scenario.design)),
            Fault::MountIsReplaced => robot.every(0.1, QUESTIONS_S + 0.3, |robot, _| {
                robot.publish("/tf_static", 1, || turned_mount(&robot.scenario.design));
            }),
            Fault::LateTag => robot.every(4.0, 0.1, |robot, now| {
                let late_s = (now * 7.0) % 3.0;
                send(
                    robot,
                    4,
                    link(
                        "one_optical",
                        "tag",
                        DAffine3::from_translation(DVec3::Z),
                        Some(robot.scenario.stamp(now - late_s)),
                    ),
                );
            }),
            Fault::Neighbour { has_lookout: false } => robot.every(10.0, 0.0, |robot, now| {
                let stamp = Some(robot.scenario.stamp(now));
                send(robot, 5, link("map", "a_neighbour/base_link", DAffine3::IDENTITY, stamp));
                send(robot, 5, link("a_neighbour/base_link", "a_neighbour_optical", DAffine3::IDENTITY, stamp));
            }),
            _ => {}
        }
    }
}

/// Takes forward, left and up into the axes of `base_link`, and back.
fn body(design: &Design) -> DAffine3 {
    DAffine3::from_rotation_x(if design.is_inverted { PI } else { 0.0 })
}

fn odometry(scenario: &Scenario, seconds: f64, error: DVec3) -> StampedTransform {
    let pose = scenario.design.odometry_origin.inverse() * scenario.world.robot_at(seconds) * body(&scenario.design);
    link("odom", "base_link", DAffine3::from_translation(error) * pose, Some(scenario.stamp(seconds)))
}

fn mounts(scenario: &Scenario) -> Vec<StampedTransform> {
    let design = &scenario.design;
    let mut mounts = Vec::new();
    for camera in &design.cameras {
        let named_frame = camera.mount * DAffine3::from_translation(DVec3::NEG_X * camera.baseline_m);
        mounts.push((format!("{}_optical", camera.name), named_frame));
        let apart = camera.depth.as_ref().and_then(|depth| depth.apart);
        mounts.extend(apart.map(|(mount, _)| (format!("{}_depth_optical", camera.name), mount)));
    }
    if scenario.has(Fault::MountInMillimetres) {
        mounts[0].1.translation *= 1000.0;
    }
    mounts.extend(design.scanners.iter().map(|scanner| (scanner.topic[1..].to_owned(), scanner.mount)));
    let axes = if scenario.has(Fault::CloudHasOtherAxes) {
        optical_mount(DVec3::ZERO, 0.0, 0.0, 0.0)
    } else {
        DAffine3::IDENTITY
    };
    mounts.extend(design.lidar.iter().map(|lidar| (super::lidar::frame_of(scenario).to_owned(), lidar.mount * axes)));
    mounts.iter().map(|(frame, mount)| link("base_link", frame, body(design) * *mount, None)).collect()
}

/// The first camera's mount, as if it looked another way.
fn turned_mount(design: &Design) -> SensorMessage {
    let mount = body(design) * DAffine3::from_rotation_z(1.5) * design.cameras[0].mount;
    SensorMessage::Transforms(vec![link("base_link", "one_optical", mount, None)])
}

fn link(parent: &str, child: &str, pose: DAffine3, stamp_ns: Option<i64>) -> StampedTransform {
    let (_, rotation, translation) = pose.to_scale_rotation_translation();
    StampedTransform {
        parent: parent.into(),
        child: child.into(),
        translation,
        rotation,
        stamp_ns: stamp_ns.map(i64::cast_unsigned),
    }
}

fn send(robot: &Robot, publisher: u128, transform: StampedTransform) {
    robot.publish("/tf", publisher, || SensorMessage::Transforms(vec![transform]));
}
