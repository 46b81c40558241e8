//! The ROS messages that lookout understands, read from their serialised form.
//!
//! [`MessageKind`] lists their types, and [`SensorMessage::from_cdr`] decodes one. The private structs mirror the
//! messages' definitions. CDR has no field names, so the order of their fields matters, and unused fields can be left
//! out only at the end.

use bytes::Bytes;
use glam::{DAffine2, DQuat, DVec2, DVec3};
use lookout_cdr::{self as cdr, CdrError, HeaderMsg, TimeMsg};
use lookout_frame::{self as frame, Frame, RawLayout};
use serde::Deserialize;

use super::{Calibration, Detection, Detections, Map, MapUpdate, PointCloud, PointField, Scan, StampedTransform};

/// The ROS message types that can be decoded into a [`SensorMessage`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "`type_name` names each")]
pub enum MessageKind {
    Image,
    CompressedImage,
    FoxgloveVideo,
    FfmpegPacket,
    PointCloud,
    CameraInfo,
    Tf,
    Scan,
    Map,
    MapUpdate,
    Detections,
}

/// A message from a sensor.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "the names say it")]
pub enum SensorMessage {
    Frame(Frame),
    Calibration(Calibration),
    Transforms(Vec<StampedTransform>),
    PointCloud(PointCloud),
    Scan(Scan),
    Map(Map),
    MapUpdate(MapUpdate),
    Detections(Detections),
}

impl MessageKind {
    const ALL: [Self; 11] = [
        Self::Image,
        Self::CompressedImage,
        Self::FoxgloveVideo,
        Self::FfmpegPacket,
        Self::PointCloud,
        Self::CameraInfo,
        Self::Tf,
        Self::Scan,
        Self::Map,
        Self::MapUpdate,
        Self::Detections,
    ];

    /// The kind with this ROS type, if there is one.
    pub fn of(type_name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.type_name() == type_name)
    }

    /// Whether its messages are a camera's frames.
    pub fn is_camera(self) -> bool {
        matches!(self, Self::Image | Self::CompressedImage | Self::FoxgloveVideo | Self::FfmpegPacket)
    }

    /// Its ROS type.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Image => "sensor_msgs/msg/Image",
            Self::CompressedImage => "sensor_msgs/msg/CompressedImage",
            Self::FoxgloveVideo => "foxglove_msgs/msg/CompressedVideo",
            Self::FfmpegPacket => "ffmpeg_image_transport_msgs/msg/FFMPEGPacket",
            Self::PointCloud => "sensor_msgs/msg/PointCloud2",
            Self::CameraInfo => "sensor_msgs/msg/CameraInfo",
            Self::Tf => "tf2_msgs/msg/TFMessage",
            Self::Scan => "sensor_msgs/msg/LaserScan",
            Self::Map => "nav_msgs/msg/OccupancyGrid",
            Self::MapUpdate => "map_msgs/msg/OccupancyGridUpdate",
            Self::Detections => "vision_msgs/msg/Detection2DArray",
        }
    }
}

impl SensorMessage {
    /// Reads a serialised message. A frame or a map shares the bytes, and does not copy them.
    pub fn from_cdr(kind: MessageKind, bytes: &Bytes) -> Result<Self, CdrError> {
        Ok(match kind {
            MessageKind::Image => Self::Frame(cdr::decode::<ImageMsg>(bytes)?.into_frame(bytes)),
            MessageKind::CompressedImage => Self::Frame(cdr::decode::<CompressedImageMsg>(bytes)?.into_frame(bytes)),
            MessageKind::FoxgloveVideo => {
                let CompressedVideo { header, data, format } = cdr::decode(bytes)?;
                Self::Frame(CompressedImageMsg { header, format, data }.into_frame(bytes))
            }
            MessageKind::FfmpegPacket => {
                let FfmpegPacket { header, encoding, data, .. } = cdr::decode(bytes)?;
                Self::Frame(CompressedImageMsg { header, format: encoding, data }.into_frame(bytes))
            }
            MessageKind::PointCloud => Self::PointCloud(cdr::decode::<PointCloud2>(bytes)?.into_cloud(bytes)),
            MessageKind::CameraInfo => Self::Calibration(cdr::decode::<CameraInfo>(bytes)?.into()),
            MessageKind::Tf => {
                let transforms: Vec<TransformStamped> = cdr::decode(bytes)?;
                Self::Transforms(transforms.into_iter().map(Into::into).collect())
            }
            MessageKind::Scan => Self::Scan(cdr::decode::<LaserScan>(bytes)?.into()),
            MessageKind::Map => Self::Map(cdr::decode::<OccupancyGrid>(bytes)?.into_map(bytes)),
            MessageKind::MapUpdate => Self::MapUpdate(cdr::decode::<OccupancyGridUpdate>(bytes)?.into()),
            MessageKind::Detections => Self::Detections(cdr::decode::<Detection2DArray>(bytes)?.into()),
        })
    }
}

fn frame_header(header: HeaderMsg) -> frame::Header {
    frame::Header { stamp_ns: header.stamp.as_nanos(), frame_id: header.frame_id }
}

#[derive(Deserialize)]
struct ImageMsg<'a> {
    header: HeaderMsg,
    height: u32,
    width: u32,
    encoding: String,
    is_bigendian: u8,
    step: u32,
    data: &'a [u8],
}

impl ImageMsg<'_> {
    fn into_frame(self, message: &Bytes) -> Frame {
        let Self { header, height, width, encoding, is_bigendian, step, data } = self;
        let layout = RawLayout { width, height, encoding, step, big_endian: is_bigendian != 0 };
        Frame { header: frame_header(header), ..Frame::raw(layout, message.slice_ref(data)) }
    }
}

#[derive(Deserialize)]
struct CompressedImageMsg<'a> {
    header: HeaderMsg,
    format: String,
    data: &'a [u8],
}

impl CompressedImageMsg<'_> {
    fn into_frame(self, message: &Bytes) -> Frame {
        Frame { header: frame_header(self.header), ..Frame::compressed(self.format, message.slice_ref(self.data)) }
    }
}

/// A `foxglove_msgs/CompressedVideo`. Its `timestamp` and `frame_id` have the same layout as a header.
#[derive(Deserialize)]
struct CompressedVideo<'a> {
    header: HeaderMsg,
    data: &'a [u8],
    format: String,
}

#[derive(Deserialize)]
struct FfmpegPacket<'a> {
    header: HeaderMsg,
    _size: [i32; 2],
    encoding: String,
    _pts: u64,
    _flags: u8,
    _is_bigendian: bool,
    data: &'a [u8],
}

#[derive(Deserialize)]
struct PointCloud2<'a> {
    header: HeaderMsg,
    height: u32,
    width: u32,
    fields: Vec<PointField>,
    is_big_endian: bool,
    point_step: u32,
    row_step: u32,
    data: &'a [u8],
}

impl PointCloud2<'_> {
    fn into_cloud(self, message: &Bytes) -> PointCloud {
        let Self { header, height, width, fields, is_big_endian, point_step, row_step, data } = self;
        let data = message.slice_ref(data);
        PointCloud { header: frame_header(header), width, height, fields, is_big_endian, point_step, row_step, data }
    }
}

#[derive(Deserialize)]
struct CameraInfo {
    header: HeaderMsg,
    height: u32,
    width: u32,
    distortion_model: String,
    d: Vec<f64>,
    k: [f64; 9],
    r: [f64; 9],
    p: [f64; 12],
    _binning: [u32; 2],
    roi: RegionOfInterest,
}

#[derive(Deserialize)]
struct RegionOfInterest {
    x_offset: u32,
    y_offset: u32,
    height: u32,
    width: u32,
}

impl From<CameraInfo> for Calibration {
    fn from(info: CameraInfo) -> Self {
        let CameraInfo { k, r, p, roi, .. } = info;
        Self {
            stamp_ns: info.header.stamp.as_nanos(),
            frame_id: info.header.frame_id,
            size: (info.width, info.height),
            roi: [roi.x_offset, roi.y_offset, roi.width, roi.height],
            raw: [k[0], k[4], k[2], k[5]],
            rectified: [p[0], p[5], p[2], p[6]],
            rectification: r,
            baseline: [p[3], p[7]],
            model: info.distortion_model,
            distortion: info.d,
        }
    }
}

#[derive(Deserialize)]
struct TransformStamped {
    header: HeaderMsg,
    child_frame_id: String,
    translation: [f64; 3],
    rotation: [f64; 4],
}

impl From<TransformStamped> for StampedTransform {
    fn from(message: TransformStamped) -> Self {
        Self {
            parent: message.header.frame_id,
            child: message.child_frame_id,
            translation: DVec3::from_array(message.translation),
            rotation: DQuat::from_array(message.rotation),
            stamp_ns: Some(message.header.stamp.as_nanos().max(0).cast_unsigned()),
        }
    }
}

#[derive(Deserialize)]
struct LaserScan {
    header: HeaderMsg,
    angle_min: f32,
    angle_max: f32,
    angle_increment: f32,
    _time_increment: f32,
    _scan_time: f32,
    range_min: f32,
    range_max: f32,
    ranges: Vec<f32>,
}

impl From<LaserScan> for Scan {
    fn from(message: LaserScan) -> Self {
        Self {
            header: frame_header(message.header),
            angle_min: message.angle_min.into(),
            angle_max: message.angle_max.into(),
            angle_increment: message.angle_increment.into(),
            range_min: message.range_min.into(),
            range_max: message.range_max.into(),
            ranges: message.ranges,
        }
    }
}

#[derive(Deserialize)]
struct OccupancyGrid<'a> {
    header: HeaderMsg,
    _map_load_time: TimeMsg,
    resolution: f32,
    width: u32,
    height: u32,
    position: [f64; 3],
    orientation: [f64; 4],
    data: &'a [u8],
}

impl OccupancyGrid<'_> {
    fn into_map(self, message: &Bytes) -> Map {
        let rotation = DQuat::from_array(self.orientation).normalize();
        // Some publishers leave the quaternion all zeros, and mean no rotation.
        let yaw = if rotation.is_finite() { (rotation * DVec3::X).truncate().to_angle() } else { 0.0 };
        Map {
            header: frame_header(self.header),
            size: (self.width, self.height),
            resolution: self.resolution.into(),
            origin: DAffine2::from_angle_translation(yaw, DVec2::from_slice(&self.position)),
            cells: message.slice_ref(self.data),
        }
    }
}

#[derive(Deserialize)]
struct OccupancyGridUpdate<'a> {
    _header: HeaderMsg,
    x: i32,
    y: i32,
    width: u32,
    height: u32,
    data: &'a [u8],
}

impl From<OccupancyGridUpdate<'_>> for MapUpdate {
    fn from(update: OccupancyGridUpdate<'_>) -> Self {
        Self { corner: (update.x, update.y), size: (update.width, update.height), cells: update.data.to_vec() }
    }
}

#[derive(Deserialize)]
struct Detection2DArray {
    header: HeaderMsg,
    detections: Vec<Detection2D>,
}

#[derive(Deserialize)]
struct Detection2D {
    _header: HeaderMsg,
    results: Vec<ObjectHypothesisWithPose>,
    centre: [f64; 2],
    _theta: f64,
    size: [f64; 2],
    _id: String,
}

#[derive(Deserialize)]
struct ObjectHypothesisWithPose {
    class_id: String,
    score: f64,
    _pose: [f64; 7],
    _covariance: [[f64; 6]; 6],
}

impl From<Detection2DArray> for Detections {
    fn from(message: Detection2DArray) -> Self {
        let detection = |Detection2D { results, centre, size, .. }| {
            let best = results.into_iter().max_by(|a, b| a.score.total_cmp(&b.score));
            Detection {
                class: best.map(|best| best.class_id).unwrap_or_default(),
                centre: centre.into(),
                size: size.into(),
            }
        };
        Self {
            stamp_ns: message.header.stamp.as_nanos(),
            found: message.detections.into_iter().map(detection).collect(),
        }
    }
}
