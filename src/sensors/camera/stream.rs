//! One image topic: its rhythm, its faults and whether it is live.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::CameraFrame;
use super::history::History;
use crate::frame::{Channel, Frame, FrameError, ImageTopic};

const MIN_STALE_AFTER: Duration = Duration::from_secs(2);
/// One gap longer than this is taken for an outage, until a second shows it to be the rhythm.
const LONGEST_FIRST_GAP: Duration = Duration::from_secs(15);
const GAPS_KEPT: usize = 9;
const FAULT_LOG_INTERVAL: Duration = Duration::from_secs(30);

pub struct ImageStream {
    pub topic: Arc<str>,
    pub history: History,
    pub last_fault: Option<String>,
    /// When the stream was first wanted.
    pub since: Instant,
    channel: Channel,
    last_arrival: Option<Instant>,
    gaps: VecDeque<Duration>,
    fault_logged: Option<Instant>,
    /// Whether nothing usable has come since `last_fault`.
    failing: bool,
}

impl ImageStream {
    pub fn new(topic: &str, is_depth: bool, now: Instant) -> Self {
        Self {
            topic: topic.into(),
            history: History::default(),
            last_fault: None,
            since: now,
            channel: if is_depth { Channel::Depth } else { ImageTopic::parse(topic).channel() },
            last_arrival: None,
            gaps: VecDeque::new(),
            fault_logged: None,
            failing: false,
        }
    }

    pub fn receive(&mut self, checked: Result<Frame, FrameError>, window: Duration, now: Instant) {
        if let Some(previous) = self.last_arrival.replace(now) {
            self.gaps.truncate(GAPS_KEPT - 1);
            self.gaps.push_front(now - previous);
        }
        match checked {
            Ok(frame) => {
                self.failing = false;
                let frame = Arc::new(Frame { channel: self.channel, ..frame });
                self.history.push(CameraFrame { topic: self.topic.clone(), frame, received: now }, window);
            }
            Err(fault) => self.note_fault(&fault),
        }
    }

    pub fn note_fault(&mut self, fault: &FrameError) {
        if self.fault_logged.is_none_or(|logged| logged.elapsed() > FAULT_LOG_INTERVAL) {
            tracing::warn!("bad frame on {}: {fault}", self.topic);
            self.fault_logged = Some(Instant::now());
        }
        self.last_fault = Some(fault.to_string());
        self.failing = true;
    }

    pub fn newest(&self) -> Option<&CameraFrame> {
        self.history.shots().back()
    }

    /// The newest frame, unless it is stale.
    pub fn current(&self, now: Instant) -> Option<&CameraFrame> {
        let stale_after = self.period().map_or(MIN_STALE_AFTER, |period| MIN_STALE_AFTER.max(period * 3));
        self.newest().filter(|shot| now.saturating_duration_since(shot.received) <= stale_after)
    }

    /// The lower median, so that an outage does not pass for the camera's rhythm.
    fn period(&self) -> Option<Duration> {
        let mut gaps = Vec::from(self.gaps.clone());
        gaps.sort_unstable();
        let median = gaps.get(gaps.len().saturating_sub(1) / 2).copied();
        median.filter(|&gap| gaps.len() > 1 || gap <= LONGEST_FIRST_GAP)
    }

    pub fn rate_hz(&self) -> Option<f64> {
        let total: Duration = self.gaps.iter().sum();
        (!total.is_zero()).then(|| self.gaps.len() as f64 / total.as_secs_f64())
    }

    /// Until a second message has come, a slow camera cannot be told from a dead one.
    pub fn unproven_since(&self) -> Option<Instant> {
        self.gaps.is_empty().then(|| self.last_arrival.unwrap_or(self.since))
    }

    /// Why there is no current frame.
    pub fn silence(&self, now: Instant) -> String {
        let topic = &self.topic;
        let cause = self.last_fault.as_ref().filter(|_| self.failing);
        match (self.newest().map(|shot| now.saturating_duration_since(shot.received).as_secs_f64()), cause) {
            (Some(age), None) => format!("camera {topic} is stale: no frame for {age:.0} s"),
            (Some(age), Some(cause)) => format!("camera {topic} is stale: no usable frame for {age:.0} s, as {cause}"),
            (None, Some(cause)) => format!("camera {topic} has sent no usable frame, as {cause}"),
            (None, None) => format!("camera {topic} has sent no frame"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a camera whose frames came at these times is live at `now`.
    fn is_live(arrivals: &[f64], now: f64) -> bool {
        let start = Instant::now();
        let mut stream = ImageStream::new("/camera", false, start);
        for &at in arrivals {
            stream.receive(Ok(Frame::compressed("", vec![0])), Duration::ZERO, start + Duration::from_secs_f64(at));
        }
        stream.current(start + Duration::from_secs_f64(now)).is_some()
    }

    #[test]
    fn a_fast_camera_is_stale_after_two_seconds() {
        assert!(is_live(&[0.0, 0.1, 0.2], 2.1));
        assert!(!is_live(&[0.0, 0.1, 0.2], 2.3));
    }

    #[test]
    fn a_slow_camera_is_stale_after_three_periods() {
        assert!(is_live(&[0.0, 5.0, 10.0], 24.9));
        assert!(!is_live(&[0.0, 5.0, 10.0], 25.1));
    }

    #[test]
    fn an_outage_does_not_lengthen_the_period() {
        assert!(!is_live(&[0.0, 0.1, 600.0], 602.5));
        assert!(!is_live(&[0.0, 600.0], 602.5));
    }
}
