//! Lays out the two drawings of a round's report: a check's values over time, and the map. `round.html` turns the
//! numbers into SVG, in which y points down.

use glam::{DAffine2, DVec2};
use serde_json::{Value, json};

use super::card::time;
use crate::events::{CheckInfo, CheckResult, InspectionRound};
use crate::sensors::places::{Area, Place};
use crate::site::CheckOutcome;
use crate::text::rounded;

/// The part of a chart in which values are drawn. The labels go around it.
const PLOT_CORNER: DVec2 = DVec2::new(8.0, 10.0);
const PLOT_SIZE: DVec2 = DVec2::new(250.0, 120.0);
/// The least width and height of a map, in metres.
const LEAST_EXTENT_M: f64 = 4.0;

/// The chart of a check's values and its limits. It is `None` if there is no number to draw.
pub fn trend<'a>(check: &CheckInfo, results: impl Iterator<Item = &'a CheckResult>) -> Option<Value> {
    let readings: Vec<_> = results.filter_map(|result| Some((result, result.value.as_f64()?))).collect();
    let (first, last) = (readings.first()?.0.time, readings.last()?.0.time);
    let values = readings.iter().map(|(_, value)| *value).chain(check.min).chain(check.max);
    let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
    let share = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.5 };
    let y_of = |value: f64| rounded(PLOT_CORNER.y + PLOT_SIZE.y * share(high - value, high - low), 1);
    let point = |(result, value): &(&CheckResult, f64)| {
        let across = share(result.time.duration_since(first).as_secs_f64(), last.duration_since(first).as_secs_f64());
        let x = rounded(PLOT_CORNER.x + PLOT_SIZE.x * across, 1);
        json!({"x": x, "y": y_of(*value), "value": result.value, "status": result.status, "time": time(result.time)})
    };
    let limit =
        |(name, value): (&str, Option<f64>)| Some(json!({"label": format!("{name} {}", value?), "y": y_of(value?)}));
    let limits: Value = [("min", check.min), ("max", check.max)].into_iter().filter_map(limit).collect();
    Some(json!({
        "points": readings.iter().map(point).collect::<Value>(),
        "limits": limits,
    }))
}

/// The places, each with the worst status of its checks. `outcomes` has the worst first. `source` is the picture of the
/// robot's map. Positions are in metres.
pub fn map(round: &InspectionRound, outcomes: &[CheckOutcome<'_>], source: Option<String>) -> Option<Value> {
    let outlines = round.places.all.iter().flat_map(|place| place.area.outline());
    let picture = round.map.as_ref().filter(|map| map.frame == round.places.frame).zip(source);
    let corners = picture.iter().flat_map(|(map, _)| {
        let placed = DAffine2::from_angle_translation(map.yaw_deg.to_radians(), DVec2::new(map.x, map.y));
        [(0.0, 0.0), (map.width, 0.0), (0.0, map.height), (map.width, map.height)]
            .map(|corner| placed.transform_point2(corner.into()))
    });
    let points: Vec<_> = outlines.chain(corners).collect();
    let (low, high) = (points.iter().copied().reduce(DVec2::min)?, points.iter().copied().reduce(DVec2::max)?);
    let size = ((high - low) * 1.15).max(DVec2::splat(LEAST_EXTENT_M));
    let centre = (low + high) / 2.0;

    let shape = |place: &Place| {
        let outcome = outcomes.iter().find(|outcome| outcome.check.place.as_ref() == Some(&place.name));
        let mut shape = shape_of(place);
        shape["status"] = json!(outcome.map(|outcome| outcome.status));
        shape
    };
    Some(json!({
        "view": format!("{} {} {} {}", centre.x - size.x / 2.0, -centre.y - size.y / 2.0, size.x, size.y),
        "text_size": size.max_element() / 45.0,
        "picture": picture.map(|(map, source)| json!({"place": map, "source": source})),
        "places": round.places.all.iter().map(shape).collect::<Value>(),
    }))
}

/// A place's outline as the `points` of an SVG polygon, and where its name goes. The page's map draws the same.
pub fn shape_of(place: &Place) -> Value {
    let outline = place.area.outline();
    let points: Vec<_> = outline.iter().map(|corner| format!("{:.2},{:.2}", corner.x, -corner.y)).collect();
    let top = outline.iter().map(|corner| corner.y).fold(f64::MIN, f64::max);
    json!({
        "name": place.name,
        "is_private": place.is_private,
        "is_spot": matches!(place.area, Area::Circle { .. }),
        "points": points.join(" "),
        "x": place.area.centre().x,
        "y": -top,
    })
}
