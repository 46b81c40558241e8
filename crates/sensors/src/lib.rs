//! What is known of the robot, from its sensors.
//!
//! A [`Source`], such as the live ROS graph, pushes topics and messages into a [`SensorInput`]. The input applies the
//! [`AccessPolicy`], decides which topics are worth subscribing to, and stores each message. Tools then read the result
//! through [`Cameras`] and [`Robot`].
//!
//! Each reading is given its time once, as a [`Moment`], and carries a [`Doubt`](doubt::Doubt): the reasons, if any,
//! not to trust it.
//!
//! # Files
//!
//! Receiving messages:
//! - `source`: the trait that a provider of messages implements.
//! - `input`: takes a source's messages, and tells it what to subscribe to.
//! - `messages`: decodes the ROS messages that lookout understands.
//! - `access`: the rules for which topics may be read.
//! - [`places`]: the named places of the site.
//! - `privacy`: keeps out what may be from a private place, or from a pause.
//! - `graph`: the topics that exist and pass those rules.
//! - [`conventions`]: what the names of topics and frames mean.
//!
//! Time and trust:
//! - [`clock`]: the clocks by which sensor data ages.
//! - `moment`: when a message was taken, from its stamp and its arrival.
//! - `publishers`: dates the messages of each publisher on a topic, and notices when several share it.
//! - [`lag`]: tells a growing delay from an offset between two clocks.
//! - `frame_rate`: how often messages come, and so when a sensor is stale.
//! - [`doubt`]: the checks on readings, and how their findings are passed on.
//!
//! Cameras:
//! - `camera`: finds the cameras, and keeps their frames.
//! - [`keyframes`]: picks the frames in which something changed.
//! - [`detections`]: what the robot's own object detectors have found.
//! - [`light`]: detects pictures that are too dark or too bright to use.
//! - `calibration`: converts between spots in a picture and rays.
//! - `camera_info`: the history of each camera's calibration.
//! - [`placement`]: where a camera is on the robot, and the robot in the map.
//! - `upright`: how to rotate each camera's frames so that they are upright.
//!
//! Distances:
//! - `point_cloud`: reads the points of a `PointCloud2`.
//! - `clouds`: subscribes to point clouds on demand, and keeps the recent ones.
//! - `surface`: the distance along a camera's ray, from a range sensor's points.
//! - `box_distance`: the distance of the object in a bounding box.
//! - [`patch`]: the distance at a spot of a depth picture.
//! - [`range`]: which distances a real sensor can give.
//! - [`agreement`]: whether two range sensors contradict each other.
//!
//! The robot and its surroundings:
//! - `robot`: gives tools access to everything but the cameras' frames.
//! - `tf`: the transform tree.
//! - `scan`: one laser scan.
//! - [`surroundings`]: combines the scans of all scanners.
//! - `map`: occupancy grids.
//! - `costmap`: keeps Nav2's costmaps current.
//! - `obstacles`: the nearest obstacles in a scan or a map.
//! - `top_view`: draws scans and maps from above.
//!
//! Helpers:
//! - [`blocking`]: runs heavy work off the async threads.
//! - [`wait`]: waits for data that may be on its way.
//! - [`text`]: formats lists and numbers.

mod access;
pub mod agreement;
pub mod blocking;
mod box_distance;
mod calibration;
mod camera;
mod camera_info;
pub mod clock;
mod clouds;
pub mod conventions;
mod costmap;
pub mod detections;
pub mod doubt;
mod frame_rate;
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
pub mod places;
mod point_cloud;
mod privacy;
mod publishers;
pub mod range;
mod robot;
mod scan;
mod source;
mod surface;
pub mod surroundings;
pub mod text;
mod tf;
mod top_view;
mod upright;
pub mod wait;

pub use access::AccessPolicy;
pub use box_distance::BoxRays;
pub use calibration::{Calibration, Lens, is_same_shape};
pub use camera::{Alignment, CameraSelection, HistoryLimits, RecentFrames};
pub use camera::{CameraError, CameraFrame, CameraStatus, Cameras, GoneCamera};
pub use clouds::CloudReading;
pub use conventions::absolute_topic;
pub use detections::{Detection, Detections};
pub use frame_rate::LONGEST_SKIP;
pub use graph::{Graph, Topic, TopicError};
pub use input::{SensorInput, SensorSettings};
pub use lookout_cdr::CdrError;
pub use map::{Map, MapUpdate};
pub use messages::{MessageKind, SensorMessage};
pub use moment::{Moment, Stamp};
pub use picture_budget::{HoldsPixels, PictureBudget, PictureShelf, PixelBuffer};
pub use placement::RobotPose;
pub use point_cloud::{PointCloud, PointField};
pub use privacy::{Privacy, Withheld};
pub use robot::Robot;
pub use scan::Scan;
pub use source::{Arrival, NoSource, Publishers, Qos, ReadError, Reading, Source, Subscription, TopicInfo};
pub use source::{DISCOVERY_TIME, READ_TIMEOUT};
pub use surface::{Miss, RangeData};
pub use tf::{Pose, STALE_AFTER, StampedTransform, TfError, Transforms};
