//! What is known of the robot, from its sensors.
//!
//! A [`Source`], such as the live ROS graph, pushes topics and messages into a [`SensorInput`]. The
//! input applies the [`AccessPolicy`], decides which topics are worth subscribing to, and files each
//! message. Tools then read the result through [`Cameras`] and [`Robot`], which cannot change it.
//!
//! Each reading is dated once, as a [`Moment`], and carries the [doubt](crate::doubt) that the checks have about it.

mod access;
pub mod agreement;
pub mod blocking;
mod boxed;
mod calibration;
mod camera;
mod camera_info;
pub mod clock;
mod clouds;
pub mod conventions;
mod costmap;
pub mod detections;
pub mod doubt;
mod graph;
mod input;
pub mod keyframes;
pub mod lag;
pub mod light;
mod map;
mod messages;
mod moment;
mod obstacles;
pub mod patch;
mod picture_budget;
pub mod placement;
mod point_cloud;
pub mod range;
mod rate;
mod robot;
mod scan;
mod senders;
mod source;
mod surface;
pub mod surroundings;
pub mod text;
mod tf;
mod top_view;
mod upright;
pub mod wait;

pub use access::AccessPolicy;
pub use boxed::BoxRays;
pub use calibration::is_same_shape;
pub use calibration::{Calibration, Lens};
pub use camera::{Alignment, CameraSelection, HistoryLimits, Recollection};
pub use camera::{CameraError, CameraFrame, CameraStatus, Cameras, GoneCamera};
pub use clouds::CloudReading;
pub use conventions::absolute_topic;
pub use detections::{Detection, Detections};
pub use graph::{Graph, Topic, TopicError};
pub use input::SensorInput;
pub use input::SensorSettings;
pub use lookout_cdr::CdrError;
pub use map::{Map, MapUpdate};
pub use messages::{MessageKind, SensorMessage};
pub use moment::{Moment, Stamp};
pub use picture_budget::{HoldsPixels, PictureBudget, PictureShelf, PixelBuffer};
pub use placement::RobotPose;
pub use point_cloud::{PointCloud, PointField};
pub use rate::LONGEST_SKIP;
pub use robot::Robot;
pub use scan::Scan;
pub use source::NoSource;
pub use source::{Arrival, Publishers, Qos, ReadError, Reading, Source, Subscription, TopicInfo};
pub use surface::{Miss, RangeData};
pub use tf::STALE_AFTER;
pub use tf::{Pose, StampedTransform, TfError, Transforms};
