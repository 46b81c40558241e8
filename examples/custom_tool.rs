//! The lookout node with one more tool. Run it like `lookout_node`:
//! `cargo run --release --example custom_tool -- --ros-args --params-file config/lookout.yaml`

use std::process::ExitCode;

use anyhow::Context as _;
use lookout::app::App;
use lookout::message::{Content, Image};
use lookout::tools::{Context, Tool};

struct PaintSample;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Arguments {
    /// The zone's letter
    zone: char,
}

impl Tool for PaintSample {
    const NAME: &str = "paint_sample";
    const DESCRIPTION: &str = "The colour in which a zone's floor is painted.";
    type Arguments = Arguments;

    async fn call(&self, arguments: Arguments, _: &Context) -> anyhow::Result<Content> {
        let zones = [('A', [250, 200, 0]), ('B', [0, 130, 70])];
        let (zone, colour) =
            zones.into_iter().find(|(zone, _)| *zone == arguments.zone).context("the zones are A and B")?;
        let sample = Image::from_pixels(64, 64, &colour.repeat(64 * 64))?;
        Ok(Content::from(format!("The paint of zone {zone}.")).with_image(sample.with_caption("a paint sample")))
    }
}

fn main() -> ExitCode {
    App::new().tool(PaintSample).run()
}
