//! Cross-checks range sensors that share a view.
//!
//! A [`Witness`] is one reading of a laser scanner or a lidar. [`check_depth`] compares a depth camera with such
//! readings, and [`check_scan`] compares a scan with the depth cameras.
//!
//! A wrong scale or mount affects all of a sensor's frames. So the newest data is compared, whichever picture is being
//! measured.

use std::time::Duration;

use futures::future::join_all;
use glam::DAffine3;

use super::depth::decode;
use super::sight::{Hit, Optics, camera_in};
use crate::blocking::off_thread;
use crate::clock::Time;
use crate::doubt::{Check, Doubt};
use crate::sensors::SensorInput;
use crate::sensors::agreement::Sweep;
use crate::sensors::conventions::names_optical_frame;
use crate::sensors::wait::MAX_DELAY;
use crate::sensors::{CameraFrame, CloudReading, Moment, Scan, Stamp};

/// A lidar contradicts a depth camera at a spot if the camera's distance exceeds the lidar's by this fraction plus this
/// many metres.
const NEARER_FRACTION: f64 = 0.1;
const NEARER_M: f64 = 0.1;
/// How long to wait for a scan before going on without it. Clouds get twice as long.
const SCAN_TIMEOUT: Duration = Duration::from_secs(1);
/// The most scanners, or depth cameras, that one sensor is compared with.
const MAX_WITNESSES: usize = 4;

/// What a scanner or a lidar saw at one moment.
#[derive(Clone)]
pub struct Witness {
    topic: String,
    frame_id: String,
    moment: Moment,
    data: WitnessData,
}

#[derive(Clone)]
enum WitnessData {
    Scan(Scan),
    Cloud(CloudReading),
}

impl Witness {
    /// A witness from a scan that was taken at `time`.
    pub fn of_scan(topic: &str, scan: &Scan, time: Time) -> Self {
        let stamp = if scan.header.stamp_ns > 0 { Stamp::Other(scan.header.stamp_ns) } else { Stamp::Unusable };
        let frame_id = scan.header.frame_id.clone();
        Self {
            topic: topic.to_owned(),
            frame_id,
            moment: Moment { time, stamp },
            data: WitnessData::Scan(scan.clone()),
        }
    }

    fn of_cloud(reading: CloudReading) -> Self {
        let frame_id = reading.cloud.header.frame_id.clone();
        Self { topic: reading.topic.clone(), frame_id, moment: reading.moment, data: WitnessData::Cloud(reading) }
    }

    fn sweep(&self) -> Option<Sweep> {
        match &self.data {
            WitnessData::Scan(scan) => Some(Sweep::of_scan(scan)),
            WitnessData::Cloud(reading) => {
                Some(Sweep::of_cloud(&reading.cloud.plausible_points().ok()?, names_optical_frame(&self.frame_id)))
            }
        }
    }
}

/// The cloud nearest to a moment on each topic, unless it is in doubt. A depth camera's own cloud is included: it is
/// always in metres, so it exposes a depth image with the wrong unit.
pub async fn clouds_near(moment: Moment, sensors: &SensorInput) -> Vec<CloudReading> {
    let topics = sensors.robot.graph().clouds().len();
    if topics == 0 {
        return Vec::new();
    }
    let clouds = tokio::time::timeout(SCAN_TIMEOUT * 2, sensors.robot.clouds.nearest(moment, topics)).await;
    clouds.unwrap_or_default().into_iter().filter(|cloud| cloud.doubt.is_empty()).collect()
}

/// Doubts a depth camera if a scanner or a lidar contradicts it. Readings that are themselves in doubt are not used.
pub async fn check_depth(depth_topic: &str, sensors: &SensorInput) -> Doubt {
    let graph = sensors.robot.graph();
    if sensors.robot.transforms.is_empty() {
        return Doubt::default();
    }
    let scans = graph.scans().into_iter().take(MAX_WITNESSES).map(|topic| async {
        let observed = tokio::time::timeout(SCAN_TIMEOUT, sensors.robot.read_scan(topic)).await.ok()?.ok()?;
        let scan = Witness::of_scan(&topic.name, &observed.trusted()?.message, observed.time?);
        Some(compare(depth_topic, scan, sensors).await)
    });
    let clouds = async {
        let clouds = clouds_near(Moment::at(sensors.clock.now()), sensors).await;
        join_all(clouds.into_iter().map(|cloud| compare(depth_topic, Witness::of_cloud(cloud), sensors))).await
    };
    let (by_scans, by_clouds) = futures::join!(join_all(scans), clouds);
    by_scans.into_iter().flatten().chain(by_clouds).fold(Doubt::default(), |all, doubt| all.and(&doubt))
}

/// Doubts a scan if a depth camera contradicts it. Clouds are costly, so they are compared only with a scan that has no
/// returns at all, which may mean that the scanner is blind.
pub async fn check_scan(scan: Witness, sensors: &SensorInput) -> Doubt {
    let is_depth = |topic: &String| sensors.cameras.current(Some(topic)).is_ok_and(|frame| frame.frame.is_depth());
    let depths = sensors.cameras.status().into_iter().map(|camera| camera.topic).filter(is_depth);
    let mut doubt = Doubt::default();
    for topic in depths.take(MAX_WITNESSES) {
        doubt.add(&compare(&topic, scan.clone(), sensors).await);
    }
    if matches!(&scan.data, WitnessData::Scan(data) if !data.has_return()) {
        for cloud in clouds_near(scan.moment, sensors).await.into_iter().map(Witness::of_cloud) {
            let topic = cloud.topic.clone();
            let is_contradicted = cloud_contradicts(cloud, scan.clone(), sensors).await;
            doubt.add(&disagreement(&scan.topic, &topic, is_contradicted));
        }
    }
    doubt
}

/// Doubts a depth camera's distance if a lidar has hit something nearer there, which the camera sees through. A lidar
/// that reads farther may just have missed a thin thing.
pub fn check_spot(depth: &Hit, lidar: Option<&Hit>) -> Doubt {
    let is_nearer = |lidar: &&Hit| {
        lidar.doubt.is_empty() && lidar.reading.distance * (1.0 + NEARER_FRACTION) + NEARER_M < depth.reading.distance
    };
    Check::Witnesses.doubt(lidar.filter(is_nearer).map(|lidar| {
        format!(
            "{} gives {:.2} m here, and {} gives {:.2} m",
            depth.source, depth.reading.distance, lidar.source, lidar.reading.distance
        )
    }))
}

async fn compare(depth_topic: &str, witness: Witness, sensors: &SensorInput) -> Doubt {
    let other = witness.topic.clone();
    disagreement(depth_topic, &other, depth_contradicts(depth_topic, witness, sensors).await)
}

fn disagreement(one: &str, other: &str, is_contradicted: Option<bool>) -> Doubt {
    Check::Witnesses.doubt_if(is_contradicted == Some(true), || {
        format!(
            "{one} and {other} disagree about most of what both see, so one has a wrong scale or mount, or is blind"
        )
    })
}

/// Whether a cloud contradicts a scan, or `None` if the two cannot be compared.
async fn cloud_contradicts(cloud: Witness, scan: Witness, sensors: &SensorInput) -> Option<bool> {
    let tf = &sensors.robot.transforms;
    if tf.is_above_robot(&cloud.frame_id) || cloud.moment.apart_from(scan.moment) > MAX_DELAY {
        return None;
    }
    let pose = tf.lookup_across((&cloud.frame_id, cloud.moment), (&scan.frame_id, scan.moment)).ok()?;
    let into_scanner = pose.trusted()?.as_affine3a();
    off_thread(move || Some(cloud.sweep()?.contradicts(&scan.sweep()?, into_scanner))).await
}

/// Whether a depth camera contradicts a witness, or `None` if the two cannot be compared.
async fn depth_contradicts(depth_topic: &str, witness: Witness, sensors: &SensorInput) -> Option<bool> {
    let tf = &sensors.robot.transforms;
    let frames = sensors.cameras.past(Some(depth_topic)).ok()?;
    let depth = frames.into_iter().min_by_key(|depth| depth.moment().apart_from(witness.moment))?;
    let is_comparable = depth.doubt.is_empty() && depth.moment().apart_from(witness.moment) <= MAX_DELAY;
    if !is_comparable || tf.is_above_robot(&witness.frame_id) || tf.is_on_other_robot(&witness.frame_id) {
        return None;
    }
    let optics = optics_of(&depth, sensors).await?;
    tf.catch_up(&witness.frame_id, witness.moment).await;
    let camera = *camera_in(&witness.frame_id, witness.moment, &depth, tf).ok()?.trusted()?;
    let into_witness = (camera * DAffine3::from_translation(optics.origin)).as_affine3a();
    let map = decode(&depth).await.ok()?;
    off_thread(move || Some(Sweep::of_depth(&map, &optics.lens).contradicts(&witness.sweep()?, into_witness))).await
}

/// A depth frame's optics, unless they are in doubt. Aligned depth may have no calibration of its own, and then its
/// colour camera's is used.
async fn optics_of(depth: &CameraFrame, sensors: &SensorInput) -> Option<Optics> {
    if let Ok(own) = Optics::of(depth, &depth.topic, sensors).await {
        return own.trusted().copied();
    }
    let colour = sensors.cameras.status().into_iter().find(|camera| camera.depth.as_deref() == Some(&*depth.topic))?;
    Optics::of(depth, &colour.topic, sensors).await.ok()?.trusted().copied()
}
