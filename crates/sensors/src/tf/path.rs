//! [`Transforms::robot_path`]: where the robot has been, by the poses that it published and with none made up.

use std::ops::RangeInclusive;

use glam::DVec2;

use super::{LinkRole, STALE_AFTER, Transforms, latest_common_time, normalise};
use crate::Moment;
use crate::clock::Time;

/// Why the robot's path is not known.
#[derive(Debug, thiserror::Error)]
pub enum PathError {
    /// TF has not reached the end of the interval, but still may.
    #[error("TF is late")]
    NotYet,
    /// It never will be known, for this reason.
    #[error("{0}")]
    Unknown(String),
}

impl Transforms {
    /// The robot's positions in `frame`, from the last one before `interval` to the first one after it.
    ///
    /// If `stamp_ns` is on TF's clock, the path also covers that stamp and the time before it, however early or late
    /// the message with that stamp has come.
    pub fn robot_path(
        &self,
        frame: &str,
        interval: RangeInclusive<Time>,
        stamp_ns: Option<i64>,
    ) -> Result<Vec<(Time, DVec2)>, PathError> {
        let robot = self.robot_frame();
        let moments = {
            let tree = self.tree.lock();
            let path = tree.path(&robot, normalise(frame)).map_err(|_| PathError::NotYet)?;
            // A localiser without a fix goes on repeating its last transform, which a lookup at a moment would accept.
            let known_until = latest_common_time(&tree, &path, *interval.end());
            if known_until.is_some_and(|time| interval.end().since(time) > STALE_AFTER) {
                return Err(PathError::NotYet);
            }
            let mut tracks = path.links().map(|child| tree.links[child].latest_track());
            match tracks.find(|track| track.role != LinkRole::Static) {
                Some(odometry) => odometry.moments_covering(interval, stamp_ns)?,
                // The robot is fixed to the map.
                None => vec![Moment::at(*interval.end())],
            }
        };
        moments.into_iter().map(|moment| self.position_at(&robot, frame, moment)).collect()
    }

    fn position_at(&self, robot: &str, frame: &str, moment: Moment) -> Result<(Time, DVec2), PathError> {
        // Another link of the chain may be later than the one whose moments these are.
        let pose = self.lookup_at(robot, frame, moment).map_err(|_| PathError::NotYet)?;
        let trusted = pose.trusted().ok_or_else(|| PathError::Unknown(pose.doubt.to_string()))?;
        Ok((moment.time, trusted.translation.truncate()))
    }
}
