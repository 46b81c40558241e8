//! A lidar with rings.

use std::f64::consts::TAU;
use std::sync::Arc;

use glam::{DVec2, Vec3A};
use lookout::frame::Header;
use lookout::sensors::{MessageKind, PointCloud, PointField, SensorMessage};

use crate::design::FAR_LIMIT_M;
use crate::faults::{Fault, ONSET_S};
use crate::robot::{Robot, Scenario};

const TOPIC: &str = "/points";
const COLUMNS: u32 = 720;
const LATENCY_S: f64 = 0.004;

pub fn frame_of(scenario: &Scenario) -> &'static str {
    if scenario.has(Fault::CloudHasOtherAxes) { "lidar_optical" } else { "lidar" }
}

pub fn start(robot: &Arc<Robot>) {
    let Some(lidar) = robot.scenario.design.lidar.clone() else { return };
    let beam = |index: u32| {
        let up = DVec2::from_angle(f64::from(index / COLUMNS) * lidar.ring_gap - lidar.half_span());
        (DVec2::from_angle(f64::from(index % COLUMNS) / f64::from(COLUMNS) * TAU) * up.x).extend(up.y).as_vec3a()
    };
    let beams: Vec<Vec3A> = (0..lidar.rings * COLUMNS).map(beam).collect();
    robot.advertise(TOPIC, MessageKind::PointCloud);
    robot.every(8.0, 0.03, move |robot, now| {
        robot.publish(TOPIC, 1, || {
            let scenario = &robot.scenario;
            let seconds = if scenario.has(Fault::CloudRepeatsMessage) { ONSET_S } else { now - LATENCY_S };
            let pose = (scenario.world.robot_at(seconds) * lidar.mount).as_affine3a();
            let limit = if scenario.has(Fault::FarLimitAsReading) { FAR_LIMIT_M } else { f32::INFINITY };
            let point = |&beam: &Vec3A| {
                beam * limit.min(scenario.world.cast(pose.translation, pose.matrix3 * beam, seconds).distance as f32)
            };
            let points: Vec<_> = beams.iter().map(point).collect();
            robot
                .log
                .lock()
                .clouds
                .push((seconds, points.iter().map(|&point| pose.transform_point3a(point).as_dvec3()).collect()));

            let scale = if scenario.has(Fault::CloudInMillimetres) { 1000.0 } else { 1.0 };
            let field =
                |(index, name): (u32, &str)| PointField { name: name.into(), offset: index * 4, datatype: 7, count: 1 };
            SensorMessage::PointCloud(PointCloud {
                header: Header { stamp_ns: scenario.stamp(seconds), frame_id: frame_of(scenario).into() },
                width: COLUMNS,
                height: lidar.rings,
                fields: (0..).zip(["x", "y", "z"]).map(field).collect(),
                is_big_endian: false,
                point_step: 12,
                row_step: 12 * COLUMNS,
                data: points
                    .iter()
                    .flat_map(|&point| (point * scale).to_array())
                    .flat_map(f32::to_le_bytes)
                    .collect::<Vec<_>>()
                    .into(),
            })
        });
    });
}
