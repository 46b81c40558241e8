//! What each sensor's driver sends, with the robot's faults in it.

mod camera;
mod lidar;
pub mod scanner;
mod tf;

use std::sync::Arc;

use crate::robot::Robot;

pub use camera::NEIGHBOURS_CAMERA;

pub fn start(robot: &Arc<Robot>) {
    tf::start(robot);
    camera::start(robot);
    scanner::start(robot);
    lidar::start(robot);
    tokio::spawn(robot.clone().follow_subscriptions());
}
