//! What is known of the robot, from its sensors.
//!
//! A [`Source`], such as the live ROS graph, pushes topics and messages into a [`SensorInput`]. The
//! input applies the [`AccessPolicy`], decides which topics are worth subscribing to, and files each
//! message. Tools then read the result through [`Cameras`] and [`Robot`], which cannot change it.

mod access;
mod calibration;
mod camera;
mod clouds;
pub(crate) mod conventions;
mod costmap;
mod graph;
mod input;
pub(crate) mod keyframes;
pub(crate) mod lag;
mod map;
mod messages;
mod obstacles;
pub(crate) mod placement;
mod point_cloud;
mod robot;
mod scan;
mod source;
mod surface;
mod tf;
mod top_view;
mod upright;

pub use crate::cdr::CdrError;
pub(crate) use access::AccessPolicy;
pub(crate) use calibration::is_same_shape;
pub use calibration::{Calibration, Lens};
pub(crate) use camera::{Alignment, CameraSelection, HistoryLimits, Recollection};
pub use camera::{CameraError, CameraFrame, CameraStatus, Cameras, LONGEST_SKIP};
pub(crate) use clouds::CloudReading;
pub use conventions::absolute_topic;
pub use graph::{Graph, Topic, TopicError};
pub use input::SensorInput;
pub(crate) use input::SensorSettings;
pub use map::{Map, MapUpdate};
pub use messages::{MessageKind, SensorMessage};
pub use placement::RobotPose;
pub use point_cloud::{PointCloud, PointField};
pub use robot::Robot;
pub use scan::Scan;
pub(crate) use source::NoSource;
pub use source::{Arrival, Publishers, Qos, ReadError, Reading, Source, Subscription, TopicInfo};
pub use surface::{Miss, RangeData};
pub use tf::{Moment, Pose, StampedTransform, TfError, Transforms};
