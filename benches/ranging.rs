//! One measurement from a 130,000-point cloud, from its bytes. Run with `cargo bench`.

use divan::Bencher;
use glam::{Affine3A, Quat, Vec3};
use lookout::frame::Header;
use lookout::sensors::{PointCloud, PointField, RangeData};

const RINGS: u32 = 64;
const COLUMNS: u32 = 2048;
const POINT_STEP: usize = 48;

fn main() {
    divan::main();
}

/// A lidar 1 m above the floor of a round hall, 20 m across.
fn cloud() -> PointCloud {
    let point = |index: u32| {
        let around = Quat::from_rotation_z((index % COLUMNS) as f32 / COLUMNS as f32 * std::f32::consts::TAU);
        let beam = around * Quat::from_rotation_y(((index / COLUMNS) as f32 * 0.7 - 22.0).to_radians()) * Vec3::X;
        let range = (10.0 / beam.truncate().length()).min(if beam.z < 0.0 { -1.0 / beam.z } else { f32::MAX });
        let coordinates = (beam * range).to_array().into_iter().flat_map(f32::to_le_bytes);
        coordinates.chain(std::iter::repeat(0)).take(POINT_STEP)
    };
    let field = |(index, name): (u32, &str)| PointField { name: name.into(), offset: index * 4, datatype: 7, count: 1 };
    PointCloud {
        header: Header::default(),
        width: COLUMNS,
        height: RINGS,
        fields: (0..).zip(["x", "y", "z"]).map(field).collect(),
        is_big_endian: false,
        point_step: POINT_STEP as u32,
        row_step: COLUMNS * POINT_STEP as u32,
        data: (0..RINGS * COLUMNS).flat_map(point).collect(),
    }
}

#[divan::bench(args = [("wall", 0.05), ("floor", -0.07)])]
fn measure(bencher: Bencher, (_, slope): (&str, f32)) {
    let cloud = cloud();
    let camera = Affine3A::from_translation(Vec3::new(0.3, 0.1, -0.5));
    let ray = Vec3::new(1.0, 0.2, slope).normalize();
    bencher.bench(|| RangeData::of_cloud(cloud.points().unwrap(), Vec3::Z).distance(camera, ray).unwrap());
}
