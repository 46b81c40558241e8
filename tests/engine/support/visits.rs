//! Moving cameras with visitors.

use std::time::Duration;

use image::{Rgb, RgbImage, imageops};
use lookout::clock::Time;
use lookout::events::{Alert, AlertKind, Report, WatchStatus};
use serde_json::json;

use super::{Camera, GREEN, Rig, START, frame_of, pixels_of, random};

pub const VISITOR: &str = "a visitor is in view";

/// A visit to one camera, in seconds from `START`.
#[derive(Debug, Clone, Copy)]
pub struct Visit {
    pub camera: usize,
    pub from: f64,
    pub to: f64,
}

impl Visit {
    /// A visit of this length every `period_s`, to a camera and at an offset that are random.
    pub fn schedule(count: u32, cameras: usize, length_s: f64, period_s: f64) -> Vec<Self> {
        let visit = |number| {
            let from = 10.0 + f64::from(number) * period_s + random(number, 1, 2999) as f64 / 1000.0;
            Self { camera: random(number, 2, cameras as u64 - 1) as usize, from, to: from + length_s }
        };
        (0..count).map(visit).collect()
    }

    /// The alert whose frame lies within this visit, and is its evidence.
    pub fn alert<'a>(&self, alerts: &'a [Alert]) -> Option<&'a Alert> {
        let topic = Some(topic(self.camera));
        alerts.iter().filter(|alert| alert.kind == AlertKind::Triggered).find(|alert| {
            let evidence = &alert.evidence[0];
            let is_of_frame = evidence.camera == topic && alert.camera == topic && evidence.time == alert.frame_time;
            is_of_frame && alert.frame_time.is_some_and(|time| (self.from..self.to).contains(&seconds(time)))
        })
    }
}

pub fn topic(camera: usize) -> String {
    format!("/cam{camera}/image_raw")
}

/// Seconds from `START`.
pub fn seconds(time: jiff::Timestamp) -> f64 {
    Time::from_nanos(time.as_nanosecond() as i64).since(START).as_secs_f64()
}

/// Blocks of random colours, of which none is the visitor's green.
pub fn wall(width: u32, height: u32, seed: u64) -> RgbImage {
    RgbImage::from_fn(width, height, |x, y| {
        let block = x * 8 / height * 8 + y * 8 / height;
        Rgb([70 + random(block, seed, 185), random(block, seed + 100, 255), random(block, seed + 200, 255)]
            .map(|value| value as u8))
    })
}

/// The picture with a visitor in it, a tenth as wide and a third as high.
pub fn visited(mut picture: RgbImage) -> RgbImage {
    let (width, height) = picture.dimensions();
    let visitor = RgbImage::from_pixel(width / 10, height / 3, Rgb(GREEN));
    imageops::replace(&mut picture, &visitor, (width / 2).into(), (height / 2).into());
    picture
}

impl Rig {
    /// Cameras of this size that pan along a wall, by a third of their width a second.
    pub fn moving_cameras(&self, count: usize, (width, height): (u32, u32), visits: &[Visit]) -> Vec<Camera> {
        let start = |index: usize| {
            let wall = wall(width * 20, height, index as u64);
            let visits: Vec<_> = visits.iter().filter(|visit| visit.camera == index).copied().collect();
            let camera = self.robot.camera(&topic(index), frame_of(&RgbImage::new(1, 1)));
            camera.show_each(move |_, time| {
                let time = time.since(START).as_secs_f64();
                let left = ((time * f64::from(width) / 3.0) as u32 % (width * 19)) as usize * 3;
                let rows: Vec<_> =
                    wall.chunks(wall.width() as usize * 3).map(|row| &row[left..][..width as usize * 3]).collect();
                let view = RgbImage::from_raw(width, height, rows.concat()).unwrap();
                let is_visited = visits.iter().any(|visit| (visit.from..visit.to).contains(&time));
                frame_of(&if is_visited { visited(view) } else { view })
            });
            camera
        };
        (0..count).map(start).collect()
    }

    /// Starts the watch `visitor`, on all cameras.
    /// It returns the acknowledgement.
    pub async fn watch(&self) -> String {
        self.answer(json!({"watch": VISITOR, "id": "visitor"})).await.text
    }

    /// The first watch's status.
    pub fn watch_status(&self) -> WatchStatus {
        self.engine.watches().remove(0)
    }

    pub fn alert_picture(&self, alert: &Alert) -> RgbImage {
        let picture = |report: &Report| match report {
            Report::Alert(other, image) if other.evidence == alert.evidence => image.as_ref().map(pixels_of),
            _ => None,
        };
        self.reports.0.lock().iter().find_map(picture).unwrap()
    }

    /// Asks twice a second, as a script does.
    pub fn keep_asking(&self) {
        let engine = self.engine.clone();
        tokio::spawn(async move {
            loop {
                engine.ask_text(r#"{"text": "Clear?", "remember": false, "cameras": []}"#);
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        });
    }

    /// The kinds of the alerts so far.
    pub fn alert_kinds(&self) -> Vec<&'static str> {
        self.alerts().iter().map(|alert| alert.kind.name()).collect()
    }

    /// The alerts so far, one to a line.
    pub fn story(&self) -> String {
        let line = |alert: &Alert| {
            let about = alert.frame_time.or(alert.gap.map(|gap| gap.from)).map(seconds);
            format!("{:.1} {} {:?} {about:.1?}: {}\n", seconds(alert.time), alert.kind.name(), alert.camera, alert.text)
        };
        self.alerts().iter().map(line).collect()
    }

    /// Waits for as many alerts, checks their kinds, and returns the last.
    pub async fn expect(&self, kinds: &[&str]) -> Alert {
        super::until(&format!("the alerts {kinds:?}"), || self.alerts().len() >= kinds.len()).await;
        assert_eq!(self.alert_kinds(), kinds, "{}", self.story());
        self.alerts().pop().unwrap()
    }
}
