//! Converts parameters and camera samples into the monitor's input: [`MonitorSettings`], and a [`Round`] with one
//! [`CameraInput`] per camera. The live driver and the bag driver both use it.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::Dependencies;
use super::monitor::{CameraInput, MonitorSettings, Round};
use crate::clock::Time;
use crate::sensors::CameraStatus;
use crate::sensors::keyframes::CameraSamples;

impl Dependencies {
    /// The current values of the parameters that the monitor follows.
    pub(super) fn monitor_settings(&self) -> MonitorSettings {
        let settings = self.settings();
        let watch = &settings.watch;
        let max_images = self.model.shape(&watch.model.model, settings.max_images).max_images;
        MonitorSettings {
            model: watch.model.model.clone(),
            calls_per_hour: watch.calls_per_hour,
            min_side: watch.min_side,
            max_age: watch.max_age,
            frames_per_call: watch.frames_per_call,
            max_pictures: max_images.saturating_sub(settings.system.artifact.images.len()).max(1),
        }
    }

    /// Adds each camera's newest frame, detections and decoding fault from `samples`.
    pub(super) fn build_round(&self, mut cameras: Vec<CameraInput>, mut samples: CameraSamples, now: Time) -> Round {
        for camera in &mut cameras {
            let sample = samples.remove(&camera.topic).unwrap_or_default();
            let fault = sample.fault.map(|fault| format!("the frames of {} are unusable, as {fault}", camera.topic));
            camera.lost = fault.or(camera.lost.take());
            camera.newest = sample.newest.map(|newest| newest.frame).zip(sample.fine);
            camera.detected = sample.detected;
        }
        let no_camera_reason = if cameras.iter().any(|camera| camera.is_view) {
            String::new()
        } else {
            self.sensors.cameras.describe_absence()
        };
        Round {
            cameras,
            no_camera_reason,
            time_of_day: self.clock.timestamp(now).to_zoned_datetime(TimeZone::system()).time(),
        }
    }
}

impl From<CameraStatus> for CameraInput {
    fn from(
        CameraStatus { key, topic, stale, doubt, age_s, rate_hz, is_view, is_receiving, .. }: CameraStatus,
    ) -> Self {
        let period = rate_hz.and_then(|hz| Duration::try_from_secs_f64(1.0 / hz).ok()).unwrap_or_default();
        Self {
            key,
            topic,
            is_view,
            is_receiving,
            has_sent: age_s.is_some(),
            period,
            lost: stale,
            doubt,
            ..Self::default()
        }
    }
}
