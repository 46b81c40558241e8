//! [`GetImage`] shows a camera's current picture, and [`Zoom`] shows a region of an earlier picture in full detail.

use anyhow::ensure;
use schemars::JsonSchema;
use serde::Deserialize;

use super::find::Find;
use super::{Context, Tool};
use crate::frame::Region;
use crate::message::{Content, Image};

/// The `get_image` tool.
pub struct GetImage;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetImageArguments {
    /// Topic
    camera: Option<String>,
}

impl Tool for GetImage {
    const NAME: &str = "get_image";
    const DESCRIPTION: &str = "The current picture of a camera.";
    const READ_ONLY: bool = true;
    type Arguments = GetImageArguments;

    fn available(&self, context: &Context) -> bool {
        context.cameras.status().iter().any(|camera| camera.stale.is_none())
    }

    async fn call(&self, arguments: GetImageArguments, context: &Context) -> anyhow::Result<Content> {
        Ok(captioned(context.pictures.show_current(arguments.camera.as_deref()).await?))
    }
}

/// The `zoom` tool.
pub struct Zoom;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ZoomArguments {
    left: f64,
    top: f64,
    right: f64,
    bottom: f64,
    /// Picture id; default the last shown
    image: Option<String>,
}

impl Tool for Zoom {
    const NAME: &str = "zoom";
    const DESCRIPTION: &str = "A region of a picture at full resolution, to read small detail. {positions}";
    const READ_ONLY: bool = true;
    type Arguments = ZoomArguments;

    fn available(&self, context: &Context) -> bool {
        !context.pictures.is_empty() || Find.available(context)
    }

    async fn call(&self, arguments: ZoomArguments, context: &Context) -> anyhow::Result<Content> {
        let ZoomArguments { left, top, right, bottom, image } = arguments;
        let picture = context.pictures.find(image.as_deref())?;
        let from = picture.locate(left, top, context.coordinates)?.floor();
        let to = picture.locate(right, bottom, context.coordinates)?.ceil();
        let is_ordered = left < right && top < bottom && from.cmplt(to).all();
        ensure!(is_ordered, "the region is empty: left must be less than right, and top less than bottom");
        let region = Region {
            left: from.x as u32,
            top: from.y as u32,
            width: (to.x - from.x) as u32,
            height: (to.y - from.y) as u32,
        };
        let detail = format!("{}x{} pixels cut from {}", region.width, region.height, picture.id);
        Ok(captioned(context.pictures.show_part(&picture, region, None, detail).await?))
    }
}

/// A result that holds an image, with the image's caption as its text.
fn captioned(image: Image) -> Content {
    Content::from(image.caption.clone()).with_image(image)
}
