//! Cameras, their depth and their `camera_info`.

use std::sync::Arc;

use glam::{DAffine3, Vec3A};
use lookout::frame::{Frame, Header, Layout};
use lookout::sensors::{MessageKind, SensorMessage};

use crate::design::{Camera, DEPTH_RANGE_M, FAR_LIMIT_M};
use crate::faults::{Fault, ONSET_S, QUESTIONS_S};
use crate::optics::{Optics, encode, encode_depth, write_code};
use crate::random::Random;
use crate::robot::{Exposure, Robot, Scenario};
use crate::world::{Surface, World};

pub const NEIGHBOURS_CAMERA: &str = "/a_neighbour/color/image_raw";

pub fn start(robot: &Arc<Robot>) {
    let scenario = &robot.scenario;
    for (index, camera) in scenario.design.cameras.iter().enumerate() {
        let faults = if index == 0 { scenario.faults.clone() } else { Vec::new() };
        if index == 1 && scenario.has(Fault::TwinCamera) {
            robot.advertise(&camera.topic(), kind_of(camera));
            continue;
        }
        let driver = Driver { camera: camera.clone(), index: Some(index), faults, publisher: 1, rays: None };
        driver.clone().send_pictures(robot, camera.topic());
        driver.send_depth(robot);
    }

    let first = &scenario.design.cameras[0];
    let stranger = |name: &str, publisher| {
        let mount = DAffine3::from_rotation_z(2.0) * first.mount;
        let camera = Camera { name: name.into(), mount, hz: 3.0, ..first.clone() };
        Driver { camera, index: None, faults: Vec::new(), publisher, rays: None }
    };
    for fault in &scenario.faults {
        match *fault {
            Fault::SecondCamera { is_relayed } => {
                stranger("stray", if is_relayed { 1 } else { 2 }).send_pictures(robot, first.topic())
            }
            Fault::Neighbour { has_lookout } => {
                if has_lookout {
                    robot.input().note_lookout_in("/a_neighbour");
                }
                stranger("a_neighbour", 1).send_pictures(robot, NEIGHBOURS_CAMERA.into());
            }
            Fault::SecondCalibration => {
                let topic = format!("/{}/color/camera_info", first.name);
                let (optics, frame_id) = (first.optics.zoomed(1.6), format!("{}_optical", first.name));
                robot.advertise(&topic, MessageKind::CameraInfo);
                robot.every(2.0, 0.4, move |robot, now| {
                    robot.publish(&topic, 2, || {
                        SensorMessage::Calibration(optics.calibration(&frame_id, robot.scenario.stamp(now), 0.0))
                    });
                });
            }
            _ => {}
        }
    }
}

fn kind_of(camera: &Camera) -> MessageKind {
    if camera.encoding == "png" { MessageKind::CompressedImage } else { MessageKind::Image }
}

#[derive(Clone)]
struct Driver {
    camera: Camera,
    /// Which of the robot's cameras it is, if any.
    index: Option<usize>,
    faults: Vec<Fault>,
    publisher: u128,
    /// The rays of the lens that was used last.
    rays: Option<(Optics, Vec<Vec3A>)>,
}

impl Driver {
    fn figure(&self, of: impl Fn(Fault) -> Option<f64>) -> Option<f64> {
        self.faults.iter().copied().find_map(of)
    }

    fn has(&self, fault: Fault, now: f64) -> bool {
        self.faults.contains(&fault) && now >= ONSET_S
    }

    fn optics_at(&self, seconds: f64) -> Optics {
        let zoom = self.figure(|fault| if let Fault::Zooms(factor) = fault { Some(factor) } else { None });
        self.camera.optics.zoomed(zoom.filter(|_| seconds > QUESTIONS_S + 0.1).unwrap_or(1.0))
    }

    fn stamp(&self, scenario: &Scenario, seconds: f64) -> i64 {
        let off_s = self.figure(|fault| if let Fault::CameraClockIsOff(off_s) = fault { Some(off_s) } else { None });
        let is_back = self.faults.contains(&Fault::StampsGoBack) && seconds.rem_euclid(1.0) >= 0.5;
        let seconds = if is_back { seconds - 0.9 } else { seconds };
        if self.camera.has_own_clock {
            ((seconds + 86_400.0) * 1e9) as i64
        } else {
            scenario.stamp(seconds + off_s.unwrap_or(0.0))
        }
    }

    fn send_calibration(&self, robot: &Robot, topic: &str, header: &Header, optics: Optics, baseline_m: f64) {
        let scale =
            self.figure(|fault| if let Fault::CalibrationOfOtherSize(scale) = fault { Some(scale) } else { None });
        let stated = Optics { centre: optics.centre * scale.unwrap_or(1.0), ..optics.zoomed(scale.unwrap_or(1.0)) };
        let mut calibration = stated.calibration(&header.frame_id, header.stamp_ns, baseline_m);
        if self.faults.contains(&Fault::WrongPixelShape) {
            calibration.raw[1] *= 0.75;
        }
        robot.publish(topic, 1, || SensorMessage::Calibration(calibration));
    }

    fn send_pictures(mut self, robot: &Arc<Robot>, topic: String) {
        let info_topic = format!("/{}/color/camera_info", self.camera.name);
        robot.advertise(&topic, kind_of(&self.camera));
        robot.advertise(&info_topic, MessageKind::CameraInfo);
        let lag_s = self.figure(|fault| if let Fault::CameraLags(lag_s) = fault { Some(lag_s) } else { None });
        let mut last: Option<Frame> = None;
        robot.every(self.camera.hz, self.camera.latency_s, move |robot, now| {
            if self.has(Fault::CameraHangs, now) {
                return;
            }
            let growing_s = if self.has(Fault::CameraFallsBehind, now) { (now - ONSET_S) * 0.8 } else { 0.0 };
            let seconds = now - self.camera.latency_s - lag_s.unwrap_or(0.0) - growing_s;
            let header = Header {
                stamp_ns: self.stamp(&robot.scenario, seconds),
                frame_id: format!("{}_optical", self.camera.name),
            };
            robot.publish(&topic, self.publisher, || {
                let frame = match last.take() {
                    Some(last) if self.has(Fault::CameraRepeatsMessage, now) => last,
                    Some(last) if self.has(Fault::CameraFreezes, now) => Frame { header: header.clone(), ..last },
                    _ => Frame { header: header.clone(), ..self.expose(robot, seconds) },
                };
                SensorMessage::Frame(last.insert(frame).clone())
            });
            if let Some(frame) = last.clone().filter(|_| self.faults.contains(&Fault::TwinCamera)) {
                let header = Header { frame_id: "two_optical".into(), ..frame.header.clone() };
                robot.publish("/two/color/image_raw", 1, || SensorMessage::Frame(Frame { header, ..frame }));
            }
            self.send_calibration(robot, &info_topic, &header, self.optics_at(seconds), self.camera.baseline_m);
        });
    }

    fn expose(&mut self, robot: &Robot, seconds: f64) -> Frame {
        let world = &robot.scenario.world;
        let optics = self.optics_at(seconds);
        let number = {
            let exposures = &mut robot.log.lock().exposures;
            exposures.push(Exposure { camera: self.index, seconds, optics });
            exposures.len() - 1
        };
        let light = match () {
            () if self.faults.contains(&Fault::Dark) => 0.015,
            () if self.faults.contains(&Fault::Overexposed) => 10.0,
            () => self.camera.light,
        };
        let levels: [u8; 256] = std::array::from_fn(|value| (value as f64 * light) as u8);
        let mut random = Random::new(robot.scenario.seed, &format!("noise {number}"));
        let has_noise = self.camera.has_noise;
        let mut pixels = self.cast(world, self.camera.mount, optics, seconds, |surface, _| {
            let noise = if has_noise { random.bits().to_le_bytes() } else { [0; 8] };
            let colour = world.colour_of(surface);
            std::array::from_fn(|channel| levels[usize::from(colour[channel])].saturating_add(noise[channel] % 5))
        });
        write_code(&mut pixels, optics.size.0, number);
        let mut frame = encode(&pixels, optics.size, self.camera.encoding);
        if let (true, Layout::Raw(layout)) = (self.faults.contains(&Fault::SwappedLuma), &mut frame.layout) {
            layout.encoding = "uyvy".into();
        }
        if self.faults.contains(&Fault::HiddenPadding) {
            let step = optics.size.0 as usize * 3;
            let padded = (step + 1).next_multiple_of(96);
            let rows =
                frame.data.0.chunks(step).flat_map(|row| row.iter().copied().chain(std::iter::repeat(0)).take(padded));
            let bytes: Vec<_> = rows.chain(std::iter::repeat_n(0, padded * 13)).collect();
            frame.data.0 = bytes.into();
        }
        frame
    }

    /// Makes something of the surface at each pixel, and of the pixel's ray.
    fn cast<T>(
        &mut self,
        world: &World,
        mount: DAffine3,
        optics: Optics,
        seconds: f64,
        mut pixel: impl FnMut(Surface, Vec3A) -> T,
    ) -> Vec<T> {
        self.rays.take_if(|(cached, _)| *cached != optics);
        let (_, rays) = self.rays.get_or_insert_with(|| (optics, optics.rays()));
        let lens = (world.robot_at(seconds) * mount).as_affine3a();
        rays.iter().map(|&ray| pixel(world.cast(lens.translation, lens.matrix3 * ray, seconds), ray)).collect()
    }

    fn send_depth(mut self, robot: &Arc<Robot>) {
        let Some(depth) = self.camera.depth.clone() else { return };
        let name = &self.camera.name;
        let (folder, frame_id, baseline_m) = match depth.apart {
            Some(_) => (format!("/{name}/depth"), format!("{name}_depth_optical"), 0.0),
            None => (format!("/{name}/aligned_depth_to_color"), format!("{name}_optical"), self.camera.baseline_m),
        };
        let (topic, info_topic) = (format!("{folder}/image_raw"), format!("{folder}/camera_info"));
        robot.advertise(&topic, MessageKind::Image);
        robot.advertise(&info_topic, MessageKind::CameraInfo);
        let lag_s = self.figure(|fault| if let Fault::DepthLags(lag_s) = fault { Some(lag_s) } else { None });
        let scale = self.figure(|fault| if let Fault::DepthScaledBy(scale) = fault { Some(scale) } else { None });
        let is_in_metres = depth.is_float != self.faults.contains(&Fault::DepthInWrongUnit);
        let unit_m = (if is_in_metres { 1.0 } else { 0.001 } / scale.unwrap_or(1.0)) as f32;

        robot.every(self.camera.hz, self.camera.latency_s + depth.offset_s, move |robot, now| {
            if self.has(Fault::DepthHangs, now) {
                return;
            }
            let seconds = now - self.camera.latency_s - lag_s.unwrap_or(0.0);
            let header = Header { stamp_ns: self.stamp(&robot.scenario, seconds), frame_id: frame_id.clone() };
            let (mount, optics) = depth.apart.unwrap_or((self.camera.mount, self.optics_at(seconds)));
            robot.publish(&topic, 1, || {
                let mut random = Random::new(robot.scenario.seed, &format!("depth noise {now}"));
                let has_far_limit = robot.scenario.has(Fault::FarLimitAsReading);
                let noise = if self.camera.has_noise { 0.003 } else { 0.0 };
                let metres = self.cast(&robot.scenario.world, mount, optics, seconds, |surface, ray| {
                    if has_far_limit {
                        return (surface.distance as f32 * ray.z).min(FAR_LIMIT_M);
                    }
                    let is_in_range = surface.distance < DEPTH_RANGE_M;
                    if is_in_range {
                        (surface.distance * (1.0 + random.within(-noise..noise))) as f32 * ray.z
                    } else {
                        0.0
                    }
                });
                SensorMessage::Frame(Frame {
                    header: header.clone(),
                    ..encode_depth(&metres, optics.size, depth.is_float, unit_m)
                })
            });
            let has_other = depth.apart.is_none() && self.faults.contains(&Fault::DepthHasOtherCalibration);
            self.send_calibration(
                robot,
                &info_topic,
                &header,
                optics.zoomed(if has_other { 0.63 } else { 1.0 }),
                baseline_m,
            );
        });
    }
}
