//! Converts parameters and camera samples into the monitor's input: [`MonitorSettings`], and a [`SampleRound`] with one
//! [`CameraInput`] per camera. The live driver and the bag driver both use it.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::Dependencies;
use super::monitor::{CameraInput, MonitorSettings, SampleRound};
use crate::agent::WatchRequest;
use crate::clock::Time;
use crate::events::{ErrorCode, Failure};
use crate::sensors::keyframes::CameraSamples;
use crate::sensors::{CameraStatus, RobotPose, SensorInput};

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

    /// Replaces the name of a request's place with its spelling in the site file, or fails if there is no such place.
    pub(super) fn resolve_place(&self, request: &mut WatchRequest) -> Result<(), Failure> {
        if let Some(name) = &mut request.place {
            let place =
                self.sensors.robot.places().named(name).map_err(|cause| Failure::new(ErrorCode::BadQuery, cause))?;
            name.clone_from(&place.name);
        }
        Ok(())
    }

    /// Adds each camera's newest frame, detections and decoding fault from `samples`. `sensors` are those sampled.
    pub(super) fn build_round(
        &self,
        sensors: &SensorInput,
        mut cameras: Vec<CameraInput>,
        mut samples: CameraSamples,
        now: Time,
    ) -> SampleRound {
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
        let places = sensors.robot.places();
        let position = RobotPose::now(&sensors.robot.transforms).and_then(|pose| places.position_of(&pose));
        let around_robot = places.all.iter().filter(|place| position.is_some_and(|point| place.area.contains(point)));
        SampleRound {
            cameras,
            private: sensors.withheld().map(|cause| cause.to_string()),
            robot_places: around_robot.map(|place| place.name.clone()).collect(),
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
