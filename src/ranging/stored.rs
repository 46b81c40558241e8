//! [`StoredRanges`] is all that it takes to measure in a picture after the sensors have dropped that moment: coarse
//! range data from one sensor, perhaps a few returns of a lidar to check it by, and the [`RangeGeometry`] that ties it
//! to the picture and to the map.
//!
//! Only data that is in no doubt is kept. The types that are serialised here are part of the memory's format.

use std::time::Duration;

use glam::{DAffine3, DVec2, DVec3, Vec3};
use serde::{Deserialize, Serialize};

use super::packing::{CoarseDepth, MAX_BYTES, pack_points, unpack_points};
use super::sight::{Aim, Hit, MAX_TIME_GAP, NoDistance, Optics, Reading, Sight, Target, size_of};
use super::{cloud, cross_check, depth, has_clouds, optics_of};
use crate::blocking::off_thread;
use crate::doubt::Doubt;
use crate::frame::{Frame, Pixels, Turn};
use crate::sensors::placement::Placement;
use crate::sensors::{CameraFrame, Lens, Miss, RangeData, SensorInput};

/// A cloud's points are kept up to this far outside the picture, in radians, as they may hide what is inside from the
/// lidar.
const CLOUD_MARGIN: f64 = 0.2;
/// A point that is nearer than this share of the picture to its border hardly counts as seen.
const BORDER: f64 = 0.08;
/// A point is hidden if a surface is this much nearer. The rest is left to errors of localisation.
const HIDING_M: f64 = 0.5;
/// With this beside the largest picture and depth, eight hours still stay under 2.5 GB.
const MAX_WITNESS_BYTES: usize = 6000;

/// The range data of one picture.
#[derive(Debug)]
pub struct StoredRanges {
    pub geometry: RangeGeometry,
    /// As `packing` wrote it.
    pub data: Vec<u8>,
}

/// Where the camera and the range sensor were, and how they see.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RangeGeometry {
    /// The range sensor's topic.
    pub source: String,
    /// The camera's.
    pub optics: Optics,
    /// How far the picture was turned clockwise to set it upright.
    turn_deg: f64,
    /// The map's frame, and the transform from the camera's optical frame into it.
    pub camera_in_map: Option<(String, DAffine3)>,
    /// Takes points from the camera's lens into the range sensor's frame.
    lens_in_sensor: DAffine3,
    layout: RangeLayout,
    /// Beside depth, a lidar's returns. They show glass, which a depth camera looks through.
    #[serde(default)]
    witness: Option<StoredWitness>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct StoredWitness {
    source: String,
    lens_in_sensor: DAffine3,
    layout: RangeLayout,
    /// Where its part of the data begins. The depth's comes before.
    offset: usize,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "few are held at once")]
enum RangeLayout {
    Depth { lens: Lens, size: (u32, u32) },
    Cloud { up: Vec3, unit_m: f32 },
}

/// One sensor's part of a [`StoredRanges`]: its topic, the transform into it, and its data with their layout.
type Captured = (String, DAffine3, RangeLayout, Vec<u8>);

impl StoredRanges {
    /// Takes the range data for a recent frame, from the first sensor that a measurement would use.
    pub async fn capture(colour: &CameraFrame, placement: &Placement, sensors: &SensorInput) -> Option<Self> {
        if !colour.doubt.is_empty() {
            return None;
        }
        sensors.cameras.wait_for_depth(colour).await;
        let paired = depth::find_paired(colour, None, sensors);
        if has_clouds(sensors) {
            sensors.robot.clouds.want();
        }
        let optics = *optics_of(colour, &paired, sensors).await.ok()?.trusted()?;
        let size = colour.frame.turn.size(size_of(&colour.frame).ok()?);
        let centre = Target { spot: DVec2::new(size.0.into(), size.1.into()) / 2.0, corners: None };
        let sight = Sight::new(colour, optics, centre, size).ok()?;
        let ((source, lens_in_sensor, layout, mut data), witness) =
            match capture_depth(&sight, paired.ok(), sensors).await {
                Some(depth) => (depth, capture_cloud(&sight, MAX_WITNESS_BYTES, sensors).await),
                None => (capture_cloud(&sight, MAX_BYTES, sensors).await?, None),
            };
        let witness = witness.map(|(source, lens_in_sensor, layout, points)| {
            let offset = data.len();
            data.extend(points);
            StoredWitness { source, lens_in_sensor, layout, offset }
        });
        let camera_in_map = placement.camera_in_map();
        let turn_deg = colour.frame.turn.degrees();
        Some(Self {
            geometry: RangeGeometry { source, optics, turn_deg, camera_in_map, lens_in_sensor, layout, witness },
            data,
        })
    }

    /// Measures a target in the remembered picture, which is upright and has this size. It blocks.
    pub fn measure(&self, picture: &Frame, target: Target, size: (u32, u32)) -> Result<(Hit, Aim), NoDistance> {
        let RangeGeometry { source, optics, layout, lens_in_sensor, .. } = &self.geometry;
        let aim = Aim::new(optics, self.geometry.turn(), target, size)?;
        let as_sent = || Some(self.geometry.turn().reversed().apply(&picture.decode().ok()?.into_picture().0));
        let hit_of = |source: &String, reading| Hit {
            reading,
            source: source.clone(),
            gap: Duration::ZERO,
            doubt: Doubt::default(),
        };
        let hit = hit_of(source, read(*layout, self.own_data(), *lens_in_sensor, (optics, aim), as_sent)?);
        let by_lidar = self.geometry.witness.as_ref().and_then(|witness| {
            let data = self.data.get(witness.offset..)?;
            let reading = read(witness.layout, data, witness.lens_in_sensor, (optics, aim), as_sent).ok()?;
            Some(hit_of(&witness.source, reading))
        });
        Ok((Hit { doubt: cross_check::check_spot(&hit, by_lidar.as_ref()), ..hit }, aim))
    }

    /// Whether the data shows that the way from the camera to a point of the map was free. Where the sensor has no
    /// reading, it does not. It blocks.
    pub fn has_clear_view_of(&self, point: DVec3) -> bool {
        let Some((seen, data)) = self.geometry.seen_from_lens(point).zip(self.range_data()) else { return false };
        let distance = data.distance(self.geometry.lens_in_sensor.as_affine3a(), seen.normalize().as_vec3());
        distance.is_ok_and(|distance| f64::from(distance) + HIDING_M >= seen.length())
    }

    /// Whether it is from a depth camera, whose scale can be checked against the robot's other sensors.
    pub fn is_depth(&self) -> bool {
        matches!(self.geometry.layout, RangeLayout::Depth { .. })
    }

    /// The packed data, without the witness's part.
    fn own_data(&self) -> &[u8] {
        let end = self.geometry.witness.as_ref().map_or(usize::MAX, |witness| witness.offset);
        &self.data[..end.min(self.data.len())]
    }

    fn range_data(&self) -> Option<RangeData> {
        Some(match self.geometry.layout {
            RangeLayout::Cloud { up, unit_m } => RangeData::of_cloud(unpack_points(unit_m, self.own_data())?, up),
            RangeLayout::Depth { lens, size } => {
                depth::range_data(&CoarseDepth::unpack(size, self.own_data())?.to_map(), &lens)
            }
        })
    }
}

/// Reads one sensor's data along a ray of the camera.
fn read(
    layout: RangeLayout,
    data: &[u8],
    lens_in_sensor: DAffine3,
    (optics, aim): (&Optics, Aim),
    as_sent: impl FnOnce() -> Option<Pixels>,
) -> Result<Reading, NoDistance> {
    let damaged = || "the range data that was kept with it is damaged".to_owned();
    match layout {
        RangeLayout::Cloud { up, unit_m } => {
            let points = unpack_points(unit_m, data).ok_or_else(damaged)?;
            cloud::read(points, up, lens_in_sensor, (&optics.lens, aim), as_sent)
        }
        RangeLayout::Depth { lens, size } => {
            let coarse = CoarseDepth::unpack(size, data).ok_or_else(damaged)?;
            let reading = aim.read(&depth::range_data(&coarse.to_map(), &lens), lens_in_sensor, |_| true)?;
            let spot = lens.project(lens_in_sensor.transform_point3(aim.ray * reading.distance));
            if aim.area.is_none() && spot.is_none_or(|spot| coarse.is_mixed(spot)) {
                return Err(Miss::Edge.into());
            }
            Ok(reading)
        }
    }
}

impl RangeGeometry {
    /// Where a point of the map lies in the upright picture, from 0 to 1, if it is well inside.
    pub fn spot_of(&self, point: DVec3) -> Option<DVec2> {
        let spot = self.optics.lens.project(self.seen_from_lens(point)?)?;
        let is_inside = spot.min_element() >= BORDER && spot.max_element() <= 1.0 - BORDER;
        is_inside.then(|| self.turn().reversed().spot_in_frame(spot))
    }

    fn seen_from_lens(&self, point: DVec3) -> Option<DVec3> {
        Some(self.camera_in_map.as_ref()?.1.inverse().transform_point3(point) - self.optics.origin)
    }

    fn turn(&self) -> Turn {
        Turn::nearest(self.turn_deg)
    }
}

/// The camera's paired depth, or else that of another depth camera that looks its way.
async fn capture_depth(
    sight: &Sight<'_>,
    paired: Option<depth::PairedDepth>,
    sensors: &SensorInput,
) -> Option<Captured> {
    let mut views = Vec::new();
    if let Some(paired) = &paired {
        views.extend(paired.view(sight, sensors).await.ok());
    }
    if views.is_empty() {
        for other in depth::others(sight.colour, paired.as_ref().map(|paired| &*paired.frame.topic), sensors) {
            views.extend(depth::view_through_tf(&other, sight, sensors).await.ok());
        }
    }
    let is_usable = |view: &depth::DepthView| {
        view.doubt.is_empty() && view.lens.project(view.camera.transform_vector3(sight.aim.ray)).is_some()
    };
    let view = views.into_iter().find(is_usable)?;
    let map = depth::decode(&view.frame).await.ok()?;
    let (size, data) = off_thread(move || CoarseDepth::pack(&map)).await;
    Some((view.frame.topic.to_string(), view.camera, RangeLayout::Depth { lens: view.lens, size }, data))
}

/// The points in front of the camera, of the cloud that has the most there.
async fn capture_cloud(sight: &Sight<'_>, max_bytes: usize, sensors: &SensorInput) -> Option<Captured> {
    if !has_clouds(sensors) {
        return None;
    }
    let corner =
        sight.optics.lens.ray(DVec2::ZERO).map_or(std::f64::consts::PI, |ray| ray.angle_between(sight.aim.ray));
    let least_cosine = (corner + CLOUD_MARGIN).min(std::f64::consts::PI).cos() as f32;
    let mut candidates = Vec::new();
    for reading in sensors.robot.clouds.nearest(sight.colour.moment(), sensors.robot.graph().clouds().len()).await {
        let Ok((camera, up, doubt)) = cloud::view(&reading, sight, sensors).await else { continue };
        if !doubt.is_empty() || reading.moment.apart_from(sight.colour.moment()) > MAX_TIME_GAP {
            continue;
        }
        let (origin, ahead) = (camera.translation.as_vec3(), camera.transform_vector3(sight.aim.ray).as_vec3());
        let cloud = reading.cloud.clone();
        let Ok(mut points) = off_thread(move || cloud.plausible_points()).await else { continue };
        points.retain(|point| (*point - origin).normalize().dot(ahead) >= least_cosine);
        candidates.push((reading.topic, camera, up, points));
    }
    let (topic, camera, up, points) = candidates.into_iter().max_by_key(|(.., points)| points.len())?;
    let (unit_m, data) = off_thread(move || pack_points(&points, max_bytes)).await;
    Some((topic, camera, RangeLayout::Cloud { up, unit_m }, data))
}
