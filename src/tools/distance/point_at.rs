//! The tool with which the model shows where something is.

use anyhow::{bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{MeasureDistance, describe, measure};
use crate::message::Content;
use crate::text::rounded;
use crate::tools::camera::Zoom;
use crate::tools::picture::Annotation;
use crate::tools::{Context, Mark, Tool};

const MAX_LABEL_CHARS: usize = 80;

pub struct PointAt;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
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
    type Arguments = Arguments;

    fn available(&self, context: &Context) -> bool {
        Zoom.available(context)
    }

    async fn call(&self, arguments: Arguments, context: &Context) -> anyhow::Result<Content> {
        let Arguments { label, x, y, left, top, right, bottom, image } = arguments;
        let label: String = label.trim().chars().filter(|c| !c.is_control()).take(MAX_LABEL_CHARS).collect();
        ensure!(!label.is_empty(), "the label is empty");
        let bounds = match [left, top, right, bottom] {
            [Some(left), Some(top), Some(right), Some(bottom)] if left < right && top < bottom => {
                Some([left, top, right, bottom])
            }
            [None, None, None, None] => None,
            _ => bail!("a box needs left less than right, and top less than bottom"),
        };
        let (x, y) = match (x.zip(y), bounds) {
            (Some(point), _) => point,
            (None, Some([left, top, right, bottom])) => (left.midpoint(right), top.midpoint(bottom)),
            (None, None) => bail!("give x and y, or left, top, right and bottom"),
        };
        let picture = context.pictures.find(image.as_deref())?;
        let spot = picture.locate(x, y, context.coordinates)?;
        let corners = match bounds {
            Some([left, top, right, bottom]) => Some([
                picture.locate(left, top, context.coordinates)?,
                picture.locate(right, bottom, context.coordinates)?,
            ]),
            None => None,
        };

        let measured = match MeasureDistance.available(context) {
            true => measure(&picture, spot, context).await,
            false => Err("the robot has no depth camera or point cloud".into()),
        };
        let placed = measured.as_ref().ok().and_then(|measured| measured.in_map.clone());
        let [across, down] = (1000.0 / context.coordinates.extent(picture.shown_size)).to_array();
        let mark = Mark {
            label: label.clone(),
            x: x * across,
            y: y * down,
            r#box: bounds.map(|[left, top, right, bottom]| [left * across, top * down, right * across, bottom * down]),
            point_m: placed.as_ref().map(|(_, point)| point.to_array().map(|value| rounded(value, 3))),
            frame: placed.map(|(frame, _)| frame),
        };
        let detail = format!("{} with a mark on {label:?}", picture.id);
        let annotation = Annotation { spot, corners, mark: Some(mark) };
        let marked = context.pictures.show_part(&picture, picture.region, Some(annotation), detail).await?;
        let mut result = describe(&measured, &picture, context);
        result["marked"] = json!(label);
        Ok(Content::from(result.to_string()).with_image(marked))
    }
}
