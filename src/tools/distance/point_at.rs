//! [`PointAt`], the tool with which the model shows the operator where a thing is. It also measures the distance to the
//! thing, if the robot can.

use anyhow::ensure;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Measurement, ModelCoordinates, can_measure, tool_result};
use crate::message::Content;
use crate::tools::camera::Zoom;
use crate::tools::picture::Annotation;
use crate::tools::{Context, Mark, Tool};

const MAX_LABEL_CHARS: usize = 80;

/// The `point_at` tool.
pub struct PointAt;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PointAtArguments {
    label: String,
    x: Option<f64>,
    y: Option<f64>,
    left: Option<f64>,
    top: Option<f64>,
    right: Option<f64>,
    bottom: Option<f64>,
    /// Picture id; default the last shown
    image: Option<String>,
}

impl Tool for PointAt {
    const NAME: &str = "point_at";
    const DESCRIPTION: &str = "Shows the operator where a thing is: give x and y, or a box. {positions}";
    const READ_ONLY: bool = true;
    type Arguments = PointAtArguments;

    fn available(&self, context: &Context) -> bool {
        Zoom.available(context)
    }

    async fn call(&self, arguments: PointAtArguments, context: &Context) -> anyhow::Result<Content> {
        let PointAtArguments { label, x, y, left, top, right, bottom, image } = arguments;
        let label: String = label.trim().chars().filter(|c| !c.is_control()).take(MAX_LABEL_CHARS).collect();
        ensure!(!label.is_empty(), "the label is empty");
        let position = ModelCoordinates::read(x.zip(y), [left, top, right, bottom])?;
        let picture = context.pictures.find(image.as_deref())?;
        let target = position.locate(&picture, context)?;
        let measurement = if can_measure(context) || context.past.has_ranges() {
            Measurement::take(&picture, target, context).await
        } else {
            Measurement::unknown("the robot has no depth camera or point cloud")
        };
        let placed = measurement.point_in_map();
        let ModelCoordinates { spot: (x, y), bounds, .. } = position;
        // A mark is in thousandths of the picture, whichever units the model uses.
        let [x_scale, y_scale] = (1000.0 / context.coordinates.extent(picture.shown_size)).to_array();
        let r#box =
            bounds.map(|[left, top, right, bottom]| [left * x_scale, top * y_scale, right * x_scale, bottom * y_scale]);
        let mark = Mark::new(label.clone(), x * x_scale, y * y_scale, r#box).at(placed, context.robot.places());
        let place = mark.place.clone();
        let detail = format!("{} with a mark on {label:?}", picture.id);
        let annotation = Annotation {
            corners: position.corners(&picture, context)?,
            mark: Some(mark),
            ..Annotation::ring(target.spot)
        };
        let marked = context.pictures.show_part(&picture, picture.region, Some(annotation), detail).await?;
        let mut result = measurement.describe(&picture, context);
        result["marked"] = json!(label);
        if let Some(place) = place {
            result["place"] = place.into();
        }
        Ok(tool_result(result, marked, &measurement, &picture, context).await)
    }
}
