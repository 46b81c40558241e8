//! [`ReadDial`], the tool that reads a dial's needle. Models point well and estimate angles badly, so the model points
//! and we do the arithmetic.
//!
//! Seen at a slant, a dial is an ellipse, and its angles are distorted by up to 4° at 30° off axis. That distortion
//! changes slowly round the dial. So we interpolate between the two numbered marks beside the needle, where it nearly
//! cancels. This also serves scales that are uneven, or run anticlockwise.

use anyhow::ensure;
use glam::DVec2;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::camera::Zoom;
use super::picture::{Annotation, DialPoints};
use super::{Context, Tool};
use crate::message::Content;
use crate::text::rounded;

/// Over a wider arc between the marks, a slant could put the reading off by more than 2% of a usual scale.
const MAX_ARC_DEG: f64 = 100.0;
/// Over a narrower arc, a slip in pointing would decide the reading.
const MIN_ARC_DEG: f64 = 8.0;
/// How far the needle may be beyond a mark and still count as on it. A needle can rest just below zero.
const MAX_OVERSHOOT_DEG: f64 = 3.0;
/// The least distance from the pivot to any other point, in the pixels of the picture and of the camera.
const MIN_RADIUS_PIXELS: f64 = 20.0;

/// The `read_dial` tool.
pub struct ReadDial;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DialArguments {
    pivot_x: f64,
    pivot_y: f64,
    tip_x: f64,
    tip_y: f64,
    low_x: f64,
    low_y: f64,
    low_value: f64,
    high_x: f64,
    high_y: f64,
    high_value: f64,
    /// Picture id; default the last shown
    image: Option<String>,
}

impl Tool for ReadDial {
    const NAME: &str = "read_dial";
    const DESCRIPTION: &str = "Reads a dial. Zoom in on it, then give the needle's pivot and tip, and the nearest numbered \
                               tick on each side of the needle: the tick itself, not its number. {positions}";
    const READ_ONLY: bool = true;
    type Arguments = DialArguments;

    fn available(&self, context: &Context) -> bool {
        Zoom.available(context)
    }

    async fn call(&self, arguments: DialArguments, context: &Context) -> anyhow::Result<Content> {
        let DialArguments {
            pivot_x,
            pivot_y,
            tip_x,
            tip_y,
            low_x,
            low_y,
            low_value,
            high_x,
            high_y,
            high_value,
            image,
        } = arguments;
        let picture = context.pictures.find(image.as_deref())?;
        let locate = |x, y| picture.locate(x, y, context.coordinates);
        let (pivot, tip) = (locate(pivot_x, pivot_y)?, locate(tip_x, tip_y)?);
        let (low, high) = (locate(low_x, low_y)?, locate(high_x, high_y)?);

        let radius = [tip, low, high].into_iter().map(|point| point.distance(pivot)).fold(f64::INFINITY, f64::min);
        let scale = f64::from(picture.shown_size.0) / f64::from(picture.region.width);
        ensure!(radius >= MIN_RADIUS_PIXELS, "the dial is too small in the camera's frame to be read");
        ensure!(radius * scale >= MIN_RADIUS_PIXELS * 2.0, "the dial is too small in {}; zoom in on it", picture.id);
        let value = reading(tip - pivot, (low - pivot, low_value), (high - pivot, high_value))?;

        let annotation =
            Annotation { dial: Some(DialPoints { tip, ticks: [low, high], value }), ..Annotation::ring(pivot) };
        let detail = format!("{} with your points on the dial", picture.id);
        let marked = context.pictures.show_part(&picture, picture.region, Some(annotation), detail).await?;
        let advice = "if the line misses the needle or a ring misses its tick, call again";
        Ok(Content::from(json!({"value": value, "image": marked.id, "note": advice}).to_string()).with_image(marked))
    }
}

/// The value at a needle, from two marks with their values. All three are directions from the pivot.
fn reading(needle: DVec2, (low, low_value): (DVec2, f64), (high, high_value): (DVec2, f64)) -> anyhow::Result<f64> {
    const ADVICE: &str = "give the nearest numbered tick on each side of the needle";
    ensure!(low_value != high_value, "the two ticks have the same value; {ADVICE}");
    let arc = low.angle_to(high);
    let degrees = arc.abs().to_degrees();
    ensure!(degrees <= MAX_ARC_DEG, "the ticks are {degrees:.0}° apart, and {MAX_ARC_DEG}° is the most; {ADVICE}");
    ensure!(degrees >= MIN_ARC_DEG, "the ticks are only {degrees:.0}° apart; give two that are farther apart");
    let share = low.angle_to(needle) / arc;
    // The needle must be between the ticks: the two ends of a scale would look like neighbours, with the wrong arc
    // between them. One that is just past a tick reads as past it, as limits often sit on ticks.
    let overshoot_deg = (share - share.clamp(0.0, 1.0)).abs() * degrees;
    ensure!(overshoot_deg <= MAX_OVERSHOOT_DEG, "the needle is not between the ticks; {ADVICE}");
    // Pointing is good to about a hundredth of the arc, so more digits would be noise.
    let decimals = (2.0 - (high_value - low_value).abs().log10().floor()).clamp(0.0, 9.0);
    Ok(rounded(low_value + share * (high_value - low_value), decimals as _))
}

#[cfg(test)]
mod tests {
    use glam::{DQuat, DVec3};

    use super::*;

    /// The largest error, as a share of the scale, over all needles and all directions of a slant. The dial is 10 cm
    /// across, and half a metre from a pinhole.
    fn worst_error(sweep_deg: f64, intervals: u32, slant_deg: f64) -> f64 {
        let mut worst: f64 = 0.0;
        for axis_deg in (0..360).step_by(5) {
            let axis = DVec2::from_angle(f64::from(axis_deg).to_radians()).extend(0.0);
            let slant = DQuat::from_axis_angle(axis, slant_deg.to_radians());
            let seen = |share: f64| {
                let on_dial = DVec2::from_angle((135.0 + sweep_deg * share).to_radians()) * 0.05;
                let point = slant * on_dial.extend(0.0) + DVec3::Z * 0.5;
                point.truncate() / point.z
            };
            for share in (0..200).map(|step| f64::from(step) / 200.0) {
                let below = (share * f64::from(intervals)).floor();
                let [low, high] = [below, below + 1.0].map(|mark| mark / f64::from(intervals));
                let value = reading(seen(share), (seen(low), low), (seen(high), high)).unwrap();
                worst = worst.max((value - share).abs());
            }
        }
        worst
    }

    #[test]
    fn with_true_points_a_dial_is_within_2_percent_up_to_30_degrees_off_axis() {
        for (sweep_deg, intervals) in
            [(270.0, 10), (270.0, 6), (270.0, 4), (270.0, 3), (180.0, 4), (180.0, 3), (90.0, 3), (90.0, 2), (-270.0, 5)]
        {
            let errors = [0.0, 15.0, 30.0].map(|slant_deg| worst_error(sweep_deg, intervals, slant_deg));
            println!("{sweep_deg}° in {intervals} intervals: {errors:.4?}");
            assert!(errors.iter().all(|error| *error < 0.02));
        }
    }

    #[test]
    fn ticks_at_a_right_angle_on_a_short_scale_leave_a_larger_error() {
        let percent = |sweep_deg, intervals| rounded(100.0 * worst_error(sweep_deg, intervals, 30.0), 1);
        assert_eq!((percent(180.0, 2), percent(90.0, 1)), (2.3, 5.0));
    }

    #[test]
    fn a_needle_just_past_a_tick_reads_as_past_it() {
        let at = |degrees: f64| DVec2::from_angle(degrees.to_radians());
        assert_eq!(reading(at(56.7), (at(0.0), 2.0), (at(54.0), 4.0)).unwrap(), 4.1);
    }

    #[test]
    fn the_ends_of_a_scale_are_refused_and_never_read_the_short_way_round() {
        let at = |degrees: f64| DVec2::from_angle(degrees.to_radians());
        for needle in [140.0, 155.0, 270.0, 30.0] {
            assert!(reading(at(needle), (at(135.0), 0.0), (at(45.0), 10.0)).is_err());
        }
        assert!(reading(at(200.0), (at(135.0), 0.0), (at(270.0), 5.0)).is_err());
    }
}
