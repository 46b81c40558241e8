//! From ROS messages to types that know nothing of ROS.
#![allow(unsafe_code)]

use bytes::Bytes;
use glam::{DAffine2, DQuat, DVec2, DVec3};
use r2r::builtin_interfaces::msg::Time;
use r2r::geometry_msgs::msg::{Quaternion, TransformStamped};
use r2r::nav_msgs::msg::OccupancyGrid;
use r2r::sensor_msgs::msg::{CameraInfo, CompressedImage, Image, LaserScan};
use r2r::{NativeMsg, WrappedTypesupport, std_msgs};

use crate::frame::{Frame, Header, RawLayout};
use crate::sensors::{Calibration, Map, Scan, StampedTransform};

const NANOS: i64 = 1_000_000_000;

impl From<Image> for Frame {
    fn from(Image { header, width, height, encoding, step, is_bigendian, data }: Image) -> Self {
        let layout = RawLayout { width, height, encoding, step, big_endian: is_bigendian != 0 };
        Self { header: header.into(), ..Self::raw(layout, data) }
    }
}

impl From<CompressedImage> for Frame {
    fn from(message: CompressedImage) -> Self {
        Self { header: message.header.into(), ..Self::compressed(message.format, message.data) }
    }
}

/// Keeps the pixels where the middleware put them, which saves a copy of every frame.
pub fn frame_in_place(message: NativeMsg<Image>) -> Frame {
    // A loan must go back soon, and on this thread.
    if message.is_loaned {
        return Image::from_native(&message).into();
    }
    let layout = RawLayout {
        width: message.width,
        height: message.height,
        encoding: message.encoding.to_str().to_owned(),
        step: message.step,
        big_endian: message.is_bigendian != 0,
    };
    let header = std_msgs::msg::Header::from_native(&message.header).into();
    Frame { header, ..Frame::raw(layout, Bytes::from_owner(OwnedImage(message))) }
}

struct OwnedImage(NativeMsg<Image>);

// SAFETY: a message that is not a loan is plain heap data, which this value alone owns.
unsafe impl Send for OwnedImage {}

impl AsRef<[u8]> for OwnedImage {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the sequence holds `size` bytes, and lives unchanged for as long as the message.
        unsafe { super::arguments::slice(self.0.data.data, self.0.data.size) }
    }
}

impl From<std_msgs::msg::Header> for Header {
    fn from(header: std_msgs::msg::Header) -> Self {
        Self { stamp_ns: nanoseconds(&header.stamp), frame_id: header.frame_id }
    }
}

pub fn nanoseconds(time: &Time) -> i64 {
    i64::from(time.sec) * NANOS + i64::from(time.nanosec)
}

pub fn time(nanoseconds: i64) -> Time {
    Time { sec: nanoseconds.div_euclid(NANOS) as i32, nanosec: nanoseconds.rem_euclid(NANOS) as u32 }
}

pub fn calibration(info: CameraInfo) -> Calibration {
    let (k, p, roi) = (&info.k, &info.p, &info.roi);
    Calibration {
        size: (info.width, info.height),
        roi: [roi.x_offset, roi.y_offset, roi.width, roi.height],
        raw: [k[0], k[4], k[2], k[5]],
        rectified: [p[0], p[5], p[2], p[6]],
        model: info.distortion_model,
        distortion: info.d,
    }
}

pub fn link(message: TransformStamped, is_static: bool) -> StampedTransform {
    let position = &message.transform.translation;
    StampedTransform {
        translation: DVec3::new(position.x, position.y, position.z),
        rotation: rotation(&message.transform.rotation),
        stamp_ns: (!is_static).then(|| nanoseconds(&message.header.stamp).max(0).cast_unsigned()),
        parent: message.header.frame_id,
        child: message.child_frame_id,
    }
}

pub fn scan(message: LaserScan) -> Scan {
    Scan {
        header: message.header.into(),
        angle_min: message.angle_min.into(),
        angle_increment: message.angle_increment.into(),
        range_min: message.range_min.into(),
        range_max: message.range_max.into(),
        ranges: message.ranges,
    }
}

pub fn map(OccupancyGrid { header, info, data }: OccupancyGrid) -> Map {
    // An all-zero quaternion, which some publishers leave, turns x into nothing: an angle of zero.
    let yaw = match rotation(&info.origin.orientation).normalize() {
        turn if turn.is_finite() => (turn * DVec3::X).truncate().to_angle(),
        _ => 0.0,
    };
    let origin = DAffine2::from_angle_translation(yaw, DVec2::new(info.origin.position.x, info.origin.position.y));
    Map {
        header: header.into(),
        size: (info.width, info.height),
        resolution: info.resolution.into(),
        origin,
        cells: data,
    }
}

fn rotation(quaternion: &Quaternion) -> DQuat {
    DQuat::from_xyzw(quaternion.x, quaternion.y, quaternion.z, quaternion.w)
}
