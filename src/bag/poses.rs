//! [`Recording::follow_robot`] plays only a bag's TF, to tell where the robot was.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::Recording;
use super::file_format::Take;
use crate::clock::Time;
use crate::sensors::RobotPose;

/// The time between two poses.
const STEP: Duration = Duration::from_millis(100);

impl Recording {
    /// Calls `on_pose` for each step of an interval, with the moment, and the robot's latest pose with its time.
    /// It blocks.
    pub fn follow_robot(
        &self,
        interval: RangeInclusive<Time>,
        mut on_pose: impl FnMut(Time, Option<(RobotPose, Time)>),
    ) {
        let mut now = *interval.start();
        let (sensors, clock) = self.load(self.settings.clone(), now, None);
        let topic = sensors.tf_topics()[0].clone();
        let Some(tf) = sensors.subscriptions().into_iter().find(|wanted| wanted.topic == topic) else { return };
        // Skip ahead to the next message, as a bag can have gaps of years.
        while let Some(next) = self.bag.next(&topic, now, 1).pop().filter(|next| next.time() <= *interval.end()) {
            let until = next.time().max(now + STEP);
            if until.since(now) > crate::sensors::STALE_AFTER {
                on_pose(until, None);
            }
            clock.advance_to(until);
            self.feed(&sensors, &tf, self.bag.list(&topic, next.time()..=until, Take::All));
            now = until;
            on_pose(now, RobotPose::latest(&sensors.robot.transforms, now));
        }
    }
}
