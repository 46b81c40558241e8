//! The eye test: drawn pictures with known answers, which show whether a model can judge several pictures and
//! conditions in one call. [`pictures`] and [`conditions`] make up the test, and [`grade`] gives its [`TestResult`].
//!
//! Each picture has two small shapes among clutter. Some have the right colour but the wrong shape, so a model passes
//! only if it looks at each picture and does not mix them up.

use glam::DVec2;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::prompt::Answers;
use crate::frame::{Canvas, Colour, FileFormat};
use crate::message::Image;
use crate::watch::monitor::TestResult;

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Circle(Colour),
    Triangle(Colour),
}

const RED: Colour = [220, 20, 20];
const BLUE: Colour = [20, 50, 220];
const YELLOW: Colour = [250, 220, 0];

/// Each condition of the test, with the shape that makes it true.
const TARGETS: [(&str, Shape); 3] = [
    ("a red circle is in view", Shape::Circle(RED)),
    ("a blue triangle is in view", Shape::Triangle(BLUE)),
    ("a yellow circle is in view", Shape::Circle(YELLOW)),
];
/// The shapes in each picture. The list repeats after seven, which is not a usual number of pictures for a call.
const SCENES: [[Shape; 2]; 7] = [
    [Shape::Triangle(BLUE), Shape::Triangle(YELLOW)],
    [Shape::Circle(BLUE), Shape::Circle(RED)],
    [Shape::Triangle(RED), Shape::Circle(BLUE)],
    [Shape::Circle(YELLOW), Shape::Circle(RED)],
    [Shape::Circle(YELLOW), Shape::Triangle(RED)],
    [Shape::Triangle(YELLOW), Shape::Circle(BLUE)],
    [Shape::Circle(RED), Shape::Triangle(YELLOW)],
];
/// A shape's radius, as a share of the picture's width.
const RADIUS: f64 = 0.05;
const ASPECT: DVec2 = DVec2::new(1.0, 0.75);

/// The conditions to ask about each test picture.
pub fn conditions() -> Vec<String> {
    TARGETS.iter().map(|(condition, _)| (*condition).to_owned()).collect()
}

/// Draws the first `count` test pictures, which are the same every time.
pub fn pictures(count: usize, width: u32, format: FileFormat) -> Vec<Image> {
    let picture = |index: usize| {
        let mut image = Image::encode(&draw(index, width).finish(), format);
        let id = format!("img{}", index + 1);
        image.caption = format!("{id}: test picture, {}x{}", image.size().0, image.size().1);
        image.id = Some(id);
        image
    };
    (0..count).map(picture).collect()
}

/// A model passes if every answer is right. Its boxes are trusted if each lies on its shape and is not much larger.
pub fn grade(count: usize, answers: &Answers) -> TestResult {
    let mut gives_boxes = true;
    for picture in 0..count {
        for (condition, (_, target)) in TARGETS.iter().enumerate() {
            let centre = shapes(picture).find(|(shape, _)| shape == target).map(|(_, centre)| centre);
            let answer = answers.get(&(picture, condition));
            if answer.and_then(|answer| answer.holds) != Some(centre.is_some()) {
                return TestResult::Failed;
            }
            if let Some(centre) = centre {
                let is_near = |corner: DVec2, side: f64| (corner * ASPECT).abs_diff_eq(centre + side * RADIUS, RADIUS);
                let corners = answer.and_then(|answer| answer.corners);
                gives_boxes &= corners
                    .is_some_and(|[top_left, bottom_right]| is_near(top_left, -1.0) && is_near(bottom_right, 1.0));
            }
        }
    }
    TestResult::Passed { gives_boxes }
}

/// A picture's shapes with their centres, as fractions of its width. One is in each half, so that they never touch.
fn shapes(picture: usize) -> impl Iterator<Item = (Shape, DVec2)> {
    let place = move |(half, shape): (usize, Shape)| {
        let [x, y] = [0, 1].map(|axis| random(picture, half * 2 + axis));
        (shape, DVec2::new(0.1 + 0.5 * half as f64 + 0.3 * x, 0.1 + 0.55 * y))
    };
    SCENES[picture % SCENES.len()].into_iter().enumerate().map(place)
}

fn draw(picture: usize, width: u32) -> Canvas {
    let block = (width / 14).max(1);
    let clutter = |x: u32, y: u32| {
        let grey = 90 + (random(picture, (4 + y / block * 16 + x / block) as usize) * 90.0) as u8;
        [grey, grey + 10, grey - 10]
    };
    let mut canvas = Canvas::from_fn(width, (f64::from(width) * ASPECT.y) as u32, clutter);
    let radius = (f64::from(width) * RADIUS) as i32;
    for (shape, centre) in shapes(picture) {
        let [x, y] = (centre * f64::from(width)).to_array().map(|pixels| pixels as i32);
        match shape {
            Shape::Circle(colour) => canvas.dot((x, y), radius.unsigned_abs(), colour),
            Shape::Triangle(colour) => {
                canvas.triangle([(x, y - radius), (x - radius, y + radius), (x + radius, y + radius)], colour);
            }
        }
    }
    canvas
}

/// From 0 to 1, and always the same for the same numbers.
fn random(picture: usize, index: usize) -> f64 {
    (xxh3_64_with_seed(&(index as u64).to_le_bytes(), picture as u64) % 1000) as f64 / 1000.0
}
