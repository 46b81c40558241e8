//! Models that answer a watch's checks from the pixels alone.

use image::RgbImage;
use lookout::message::Image;

use super::{Colour, GREEN, Scripted, Seen, pixels_of, saying};

/// Left, top, right and bottom, from 0 to 1.
pub type Corners = [f64; 4];

/// A thing that is lower than this is a speck, which no model would make out.
const SMALLEST_PIXELS: u32 = 12;

/// Whether a request is a check of live frames.
pub fn is_check(seen: &Seen) -> bool {
    seen.question().contains("yes or no") || (is_table(seen) && !is_eye_test(seen))
}

pub fn is_eye_test(seen: &Seen) -> bool {
    seen.text().contains("test picture")
}

fn is_table(seen: &Seen) -> bool {
    seen.question().contains("Which of these conditions hold")
}

/// The pictures of a request, without the reference photos.
pub fn checked_pictures(seen: &Seen) -> &[Image] {
    &seen.messages.last().unwrap().content().artifact.images
}

/// A model that sees the green visitor, and says only yes or no.
pub fn plain_judge(seen: &Seen) -> Scripted {
    let sees_visitor = checked_pictures(seen).iter().any(|image| find_visitor(image).is_some());
    saying(match (is_check(seen) || is_eye_test(seen), sees_visitor) {
        (false, _) => "An answer.",
        (true, true) => "Yes.",
        (true, false) => "No.",
    })
}

/// A model that sees the green visitor, and fills in a table of pictures and conditions.
pub fn judge(seen: &Seen) -> Scripted {
    if is_table(seen) { judge_with(seen, find_visitor) } else { plain_judge(seen) }
}

/// The same for whatever `find` finds.
pub fn judge_with(seen: &Seen, mut find: impl FnMut(&Image) -> Option<Corners>) -> Scripted {
    fill_in(seen, |image, _| answer(find(image)))
}

/// Answers a table. It passes the eye test by looking, and leaves all other answers to `answer_for`.
pub fn fill_in(seen: &Seen, mut answer_for: impl FnMut(&Image, &str) -> String) -> Scripted {
    let conditions =
        seen.question().lines().filter_map(|line| line.split_once(": ")).filter(|(letter, _)| letter.len() == 1);
    let conditions: Vec<_> = conditions.collect();
    let mut lines = Vec::new();
    for image in checked_pictures(seen) {
        let answers = conditions.iter().map(|(letter, condition)| {
            let text =
                if is_eye_test(seen) { answer(find_shape(image, condition)) } else { answer_for(image, condition) };
            format!("{letter}: {text}")
        });
        lines.push(format!("{} {}", image.id.as_ref().unwrap(), answers.collect::<Vec<_>>().join("; ")));
    }
    saying(&lines.join("\n"))
}

pub fn answer(found: Option<Corners>) -> String {
    found.map_or("no".into(), |corners| format!("yes {:?}, there it is", corners.map(|side| (side * 1000.0).round())))
}

pub fn find_visitor(image: &Image) -> Option<Corners> {
    let pixels = pixels_of(image);
    patch_of(&pixels, GREEN, 0..pixels.width()).map(|(corners, _)| corners)
}

/// A circle fills about four fifths of its box, and a triangle half.
fn find_shape(image: &Image, condition: &str) -> Option<Corners> {
    let colours = [("red", [220, 20, 20]), ("blue", [20, 50, 220]), ("yellow", [250, 220, 0])];
    let (_, colour) = colours.into_iter().find(|(name, _)| condition.contains(name)).unwrap();
    let pixels = pixels_of(image);
    let middle = pixels.width() / 2;
    let mut patches =
        [0..middle, middle..pixels.width()].into_iter().filter_map(|half| patch_of(&pixels, colour, half));
    patches.find(|(_, filled)| (*filled > 0.65) == condition.contains("circle")).map(|(corners, _)| corners)
}

/// The box around all of one colour in some columns, and the share of it that the colour fills.
fn patch_of(pixels: &RgbImage, colour: Colour, columns: std::ops::Range<u32>) -> Option<(Corners, f64)> {
    let is_match = |pixel: Colour| pixel.iter().zip(colour).all(|(&value, wanted)| value.abs_diff(wanted) < 25);
    let matches = pixels.enumerate_pixels().filter(|(x, _, pixel)| columns.contains(x) && is_match(pixel.0));
    let (xs, ys): (Vec<_>, Vec<_>) = matches.map(|(x, y, _)| (x, y)).unzip();
    let (left, top, right, bottom) = (*xs.iter().min()?, *ys.iter().min()?, xs.iter().max()? + 1, ys.iter().max()? + 1);
    let share = |side: u32, extent: u32| f64::from(side) / f64::from(extent);
    let (width, height) = pixels.dimensions();
    let corners = [share(left, width), share(top, height), share(right, width), share(bottom, height)];
    (bottom - top >= SMALLEST_PIXELS.min(height))
        .then(|| (corners, share(xs.len() as u32, (right - left) * (bottom - top))))
}
