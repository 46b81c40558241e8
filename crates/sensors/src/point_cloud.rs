//! A `sensor_msgs/PointCloud2`, and the points in it.
//!
//! A [`PointCloud`] keeps the message's bytes as they came, and its [`PointField`]s say where the coordinates are in
//! them. The points are decoded only when they are needed.

use bytes::Bytes;
use glam::Vec3;
use lookout_frame::Header;

use super::conventions::names_optical_frame;
use super::range::far_limit;
use crate::doubt::Check;

const FLOAT32: u8 = 7;
const FLOAT64: u8 = 8;

/// A point cloud as it arrived.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "they are the message's fields")]
pub struct PointCloud {
    pub header: Header,
    pub width: u32,
    pub height: u32,
    pub fields: Vec<PointField>,
    pub is_big_endian: bool,
    pub point_step: u32,
    pub row_step: u32,
    pub data: Bytes,
}

/// Describes one value that each point has, such as `x`.
#[derive(Debug, Clone, serde::Deserialize)]
#[allow(missing_docs, reason = "they are the message's fields")]
pub struct PointField {
    pub name: String,
    pub offset: u32,
    pub datatype: u8,
    pub count: u32,
}

impl PointCloud {
    /// The points that are real returns. Drivers write a missing return as NaN or as zeros, whatever `is_dense` says.
    pub fn points(&self) -> Result<Vec<Vec3>, String> {
        let [x, y, z] = ["x", "y", "z"].map(|name| self.coordinate(name));
        let fields = [x?, y?, z?];
        let step = self.point_step as usize;
        let row = step.saturating_mul(self.width as usize);
        let row_step = (self.row_step as usize).max(row).max(1);
        let needed = row_step.saturating_mul((self.height as usize).saturating_sub(1)).saturating_add(row);
        if self.data.len() < needed {
            return Err(format!("its data has {} bytes, where its points need {needed}", self.data.len()));
        }
        let mut points = Vec::new();
        for row in self.data[..needed].chunks(row_step).map(|padded| &padded[..row]) {
            let all = row.chunks_exact(step).map(|point| Vec3::from_array(fields.map(|field| self.read(point, field))));
            points.extend(all.filter(|point| point.is_finite() && *point != Vec3::ZERO));
        }
        Ok(points)
    }

    /// Like [`points`](Self::points), but without the points that a simulator puts at its far limit.
    ///
    /// It fails if the frame is optical and over 1% of the points are behind it. A camera cannot see there, so the
    /// points must use another frame's axes, as those of Gazebo's depth cameras do.
    pub fn plausible_points(&self) -> Result<Vec<Vec3>, String> {
        let mut points = self.points()?;
        let frame = &self.header.frame_id;
        let behind = || points.iter().filter(|point| point.z < 0.0).count();
        if Check::Range.fails(names_optical_frame(frame) && behind() * 100 > points.len()) {
            return Err(format!("it has points behind {frame}, so its axes are not those of that frame"));
        }
        // A camera's far limit is a plane, and a lidar's is a sphere.
        let is_optical = names_optical_frame(frame);
        let range = |point: &Vec3| if is_optical { point.z } else { point.length() };
        if let Some(limit) = far_limit(&points.iter().map(range).collect::<Vec<_>>()) {
            points.retain(|point| range(point) < limit);
        }
        Ok(points)
    }

    /// The offset of a coordinate in a point, and its size in bytes.
    fn coordinate(&self, name: &str) -> Result<(usize, usize), String> {
        let field = self.fields.iter().find(|field| field.name == name).ok_or(format!("it has no field {name}"))?;
        let size = match field.datatype {
            FLOAT32 => 4,
            FLOAT64 => 8,
            _ => return Err(format!("its field {name} is not a float")),
        };
        if field.offset as usize + size > self.point_step as usize {
            return Err(format!("its field {name} lies outside the point"));
        }
        Ok((field.offset as usize, size))
    }

    fn read(&self, point: &[u8], (offset, size): (usize, usize)) -> f32 {
        use byteorder::{BigEndian, ByteOrder, LittleEndian};
        let bytes = &point[offset..];
        match (size, self.is_big_endian) {
            (4, false) => LittleEndian::read_f32(bytes),
            (4, true) => BigEndian::read_f32(bytes),
            (_, false) => LittleEndian::read_f64(bytes) as f32,
            (_, true) => BigEndian::read_f64(bytes) as f32,
        }
    }
}
