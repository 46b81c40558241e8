//! What is known of the robot, from its sensors.
//!
//! A [`Source`], such as the live ROS graph, pushes topics and messages into a [`SensorInput`]. The
//! input applies the [`AccessPolicy`], decides which topics are worth subscribing to, and files each
//! message. Tools then read the result through [`Cameras`] and [`Robot`], which cannot change it.
//!
//! Each reading is dated once, as a [`Moment`], and carries the [doubt](crate::doubt) that the checks have about it.

mod access;
pub(crate) mod agreement;
mod boxed;
mod calibration;
mod camera;
mod camera_info;
pub(crate) mod cdr;
mod clouds;
pub(crate) mod conventions;
mod costmap;
pub(crate) mod detections;
mod graph;
mod input;
pub(crate) mod keyframes;
pub(crate) mod lag;
pub(crate) mod light;
mod map;
pub(crate) mod message_json;
mod messages;
mod moment;
mod obstacles;
pub(crate) mod patch;
pub(crate) mod placement;
mod point_cloud;
pub(crate) mod range;
mod rate;
mod robot;
mod scan;
mod senders;
mod source;
mod surface;
pub(crate) mod surroundings;
mod tf;
mod top_view;
mod upright;
pub(crate) mod wait;

pub(crate) use access::AccessPolicy;
pub(crate) use boxed::BoxRays;
pub(crate) use calibration::is_same_shape;
pub use calibration::{Calibration, Lens};
pub(crate) use camera::{Alignment, CameraSelection, HistoryLimits, Recollection};
pub use camera::{CameraError, CameraFrame, CameraStatus, Cameras};
pub use cdr::CdrError;
pub(crate) use clouds::CloudReading;
pub use conventions::absolute_topic;
pub use detections::{Detection, Detections};
pub use graph::{Graph, Topic, TopicError};
pub use input::SensorInput;
pub(crate) use input::SensorSettings;
pub use map::{Map, MapUpdate};
pub use messages::{MessageKind, SensorMessage};
pub use moment::{Moment, Stamp};
pub use placement::RobotPose;
pub use point_cloud::{PointCloud, PointField};
pub use rate::LONGEST_SKIP;
pub use robot::Robot;
pub use scan::Scan;
pub(crate) use source::NoSource;
pub use source::{Arrival, Publishers, Qos, ReadError, Reading, Source, Subscription, TopicInfo};
pub use surface::{Miss, RangeData};
pub(crate) use tf::STALE_AFTER;
pub use tf::{Pose, StampedTransform, TfError, Transforms};
