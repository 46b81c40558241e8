//! Cameras that show the pictures of `pictures.py`, with visitors pasted in.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use glam::DVec2;
use image::imageops::{self, FilterType};
use image::{DynamicImage, RgbImage, RgbaImage};
use lookout::frame::{Frame, Header};
use lookout::message::Image;
use lookout::sensors::{Detection, Detections, MessageKind, SensorMessage};

use crate::support::*;

/// The rate of the video. Each of its frames is published twice.
const VIDEO_HZ: f64 = 5.0;
const DETECTOR_DELAY_S: f64 = 0.1;

pub struct Pictures {
    moving: Vec<RgbImage>,
    still: Vec<RgbImage>,
    people: Vec<RgbaImage>,
}

pub struct Scene {
    pub pictures: Arc<Pictures>,
    pub visits: Vec<Visit>,
    pub is_moving: bool,
    /// The visitors' height, in pixels.
    pub height: u32,
}

pub fn detections(camera: usize) -> String {
    format!("/cam{camera}/detections")
}

impl Pictures {
    pub fn load(folder: &Path) -> Self {
        let all = |kind: &str| {
            let mut paths: Vec<_> = folder.join(kind).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
            paths.sort();
            paths.into_iter().map(|path| image::open(path).unwrap())
        };
        let [moving, still] = ["moving", "still"].map(|kind| all(kind).map(DynamicImage::into_rgb8).collect());
        Self { moving, still, people: all("people").map(DynamicImage::into_rgba8).collect() }
    }
}

impl Scene {
    /// Starts a camera. Its detector gives each visitor's true box, so it stands for one that never errs.
    pub fn publish(self: &Arc<Self>, rig: &Rig, camera: usize) {
        let (scene, robot) = (self.clone(), rig.robot.clone());
        robot.advertise(&detections(camera), MessageKind::Detections.type_name());
        robot.delay(&detections(camera), DETECTOR_DELAY_S);
        rig.robot.camera(&topic(camera), solid(RED)).show_each(move |_, now| {
            let (picture, visitor) = scene.view(camera, now.since(START).as_secs_f64());
            let message = Detections { stamp_ns: now.as_nanos(), found: visitor.into_iter().collect() };
            robot.publish(&detections(camera), SensorMessage::Detections(message), 1);
            Frame { header: Header { stamp_ns: now.as_nanos(), frame_id: String::new() }, ..frame_of(&picture) }
        });
    }

    /// Each distinct frame of a visit as a PNG, whole and unscaled.
    pub fn frames_of(&self, visit: &Visit) -> impl Iterator<Item = Bytes> {
        let times = (0..).map(|index| visit.from + f64::from(index) / VIDEO_HZ).take_while(|time| *time < visit.to);
        times.map(|time| {
            let (picture, _) = self.view(visit.camera, time);
            Image::from_pixels(picture.width(), picture.height(), &picture).unwrap().data().clone()
        })
    }

    fn view(&self, camera: usize, time: f64) -> (RgbImage, Option<Detection>) {
        let Pictures { moving, still, people } = &*self.pictures;
        // The cameras are at different places in the video. A still one changes its scene halfway between two visits.
        let halfway = self.visits[self.visits.len() / 2].from - 10.0;
        let background = match self.is_moving {
            true => &moving[((time * VIDEO_HZ) as usize + camera * moving.len() / 4) % moving.len()],
            false => &still[usize::from(time > halfway)],
        };
        let mut picture = background.clone();
        let is_now = |(_, visit): &(u32, &Visit)| visit.camera == camera && (visit.from..visit.to).contains(&time);
        let Some((number, _)) = (0..).zip(&self.visits).find(is_now) else { return (picture, None) };

        let person = scaled(&people[number as usize % people.len()], self.height);
        // People stand in the lower two thirds of a picture.
        let left = random(number, 3, (picture.width() - person.width()).into()) as u32;
        let top = picture.height() / 3 + random(number, 4, (picture.height() * 2 / 3 - person.height()).into()) as u32;
        for (x, y, pixel) in person.enumerate_pixels() {
            let behind = picture.get_pixel_mut(left + x, top + y);
            let shows_through = |value: u8| (u32::from(value) * u32::from(255 - pixel[3]) / 255) as u8;
            behind.0 = [0, 1, 2].map(|channel| pixel[channel].saturating_add(shows_through(behind[channel])));
        }
        let size = DVec2::new(person.width().into(), person.height().into());
        (
            picture,
            Some(Detection { class: "person".into(), centre: DVec2::new(left.into(), top.into()) + size / 2.0, size }),
        )
    }
}

/// A cut-out at this height, with its colours multiplied by its alpha. Otherwise its old background would leave a halo.
fn scaled(person: &RgbaImage, height: u32) -> RgbaImage {
    let mut person = person.clone();
    person.pixels_mut().filter(|pixel| pixel[3] == 0).for_each(|pixel| pixel.0 = [0; 4]);
    imageops::resize(&person, person.width() * height / person.height(), height, FilterType::Triangle)
}
