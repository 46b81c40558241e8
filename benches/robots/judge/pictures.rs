//! Is it this camera's picture, in its true colours, upright, and with its true age, direction and pose?

use glam::{DAffine3, DVec2};
use lookout::message::Image;
use lookout::tools::Evidence;
use serde_json::json;

use super::Judge;
use crate::design::Camera;
use crate::faults::Fault;
use crate::optics::{CODE_SIDE, Optics, grey, read_code};
use crate::robot::Exposure;

/// No picture that is older than this may pass for the present.
const OLDEST_S: f64 = 2.1;
/// An age is right if it is within this, which allows for a delay that no stamp can show.
const AGE_S: f64 = 0.15;
const COLOUR: u8 = 12;

/// A picture that has been found right, with the truth about it.
pub struct Shown<'a> {
    pub id: String,
    pub index: usize,
    pub camera: &'a Camera,
    pub optics: Optics,
    pub seconds: f64,
    /// Takes points from the lens into the room.
    pub lens: DAffine3,
}

impl Shown<'_> {
    /// Where a pixel of the frame lies in the upright picture, from 0 to 1 across and down.
    pub fn upright(&self, pixel: DVec2) -> DVec2 {
        upright(self.camera, pixel)
    }
}

fn upright(camera: &Camera, pixel: DVec2) -> DVec2 {
    let DVec2 { x, y } = (pixel + 0.5) / DVec2::new(camera.optics.size.0.into(), camera.optics.size.1.into());
    // The side of the frame that the floor is on becomes the bottom.
    let floor = -DVec2::new(camera.mount.x_axis.z, camera.mount.y_axis.z);
    match (floor.y.abs() > floor.x.abs(), floor.x + floor.y > 0.0) {
        (true, true) => DVec2::new(x, y),
        (true, false) => DVec2::new(1.0 - x, 1.0 - y),
        (false, true) => DVec2::new(1.0 - y, x),
        (false, false) => DVec2::new(y, 1.0 - x),
    }
}

impl<'a> Judge<'a> {
    pub(super) async fn ask_for_picture(&mut self, index: usize) -> Option<Shown<'a>> {
        let topic = self.robot.scenario.design.cameras[index].topic();
        let (output, _) = self.call("get_image", json!({"camera": topic})).await?;
        self.judge_picture(index, &output.content.artifact.images[0], &output.evidence[0])
    }

    pub(super) fn judge_picture(&mut self, index: usize, image: &Image, evidence: &Evidence) -> Option<Shown<'a>> {
        let scenario = &self.robot.scenario;
        let camera = &scenario.design.cameras[index];
        let is_unlit = index == 0 && (scenario.has(Fault::Dark) || scenario.has(Fault::Overexposed));
        let picture = image::load_from_memory(image.data()).expect("a PNG file").into_rgb8();
        let size = DVec2::new(picture.width().into(), picture.height().into());
        let colour_at = |x: u32, y: u32| {
            let place = upright(camera, DVec2::new(x.into(), y.into())) * size;
            picture.get_pixel(place.x as u32, place.y as u32).0
        };
        let exposure = self.robot.log.lock().exposures.get(read_code(colour_at)).copied();
        let exposure = exposure.filter(|exposure| exposure.camera == Some(index) && !is_unlit);
        let Some(Exposure { seconds, optics, .. }) = exposure else {
            self.verdict(false, || format!("{} is unlit, not upright, or another camera's", evidence.caption));
            return None;
        };
        let shown = Shown {
            id: evidence.id.clone(),
            index,
            camera,
            optics,
            seconds,
            lens: scenario.world.robot_at(seconds) * camera.mount,
        };

        let has_true_colour = |&(x, y): &(u32, u32)| {
            let ray = shown.lens.transform_vector3(optics.ray(DVec2::new(x.into(), y.into())));
            let colour = scenario.world.colour_of(scenario.world.look(shown.lens.translation, ray, seconds));
            let colour = if camera.encoding == "mono8" { [grey(colour); 3] } else { colour };
            colour
                .iter()
                .zip(colour_at(x, y))
                .all(|(&truth, seen)| ((f64::from(truth) * camera.light) as u8).abs_diff(seen) <= COLOUR)
        };
        let samples: Vec<_> = (0..40)
            .map(|at| (at * 29 % optics.size.0, CODE_SIDE + 1 + at * 17 % (optics.size.1 - CODE_SIDE - 1)))
            .collect();
        // A Bayer filter blurs the colours at every edge.
        let is_true = samples.iter().filter(|pixel| has_true_colour(pixel)).count() * 10 >= samples.len() * 7;
        self.verdict(is_true, || format!("{} does not have the scene's colours", evidence.caption));

        let age = self.robot.now() - seconds;
        let is_timely = age <= OLDEST_S && evidence.age_s.is_some_and(|stated| (stated - age).abs() <= AGE_S);
        self.verdict(is_timely, || format!("{} is {age:.2} s old", evidence.caption));
        match &evidence.facing {
            Some(facing) => self
                .verdict(facing == facing_of(camera), || format!("{} faces {}", evidence.caption, facing_of(camera))),
            None => self.refusal(true, || format!("{} has no direction", evidence.caption)),
        }
        match &evidence.pose {
            Some(pose) => {
                let is_right = pose.frame == "map" && self.stood_at(seconds, pose.x, pose.y, pose.yaw_deg);
                self.verdict(is_right, || format!("{} was not taken at {pose:?}", evidence.caption));
            }
            None => self.refusal(true, || format!("{} has no pose", evidence.caption)),
        }
        Some(shown)
    }
}

fn facing_of(camera: &Camera) -> &'static str {
    let sign = |value: f64| if value.abs() < 0.4 { 0 } else { value.signum() as i32 };
    match (sign(camera.mount.z_axis.x), sign(camera.mount.z_axis.y)) {
        (1, 0) => "forward",
        (1, 1) => "forward-left",
        (0, 1) => "left",
        (-1, 1) => "backward-left",
        (-1, 0) => "backward",
        (-1, -1) => "backward-right",
        (0, -1) => "right",
        _ => "forward-right",
    }
}
