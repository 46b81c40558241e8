//! The tool runner, zoom, and using the tools without a model.

use futures::StreamExt;
use image::imageops::crop_imm;
use lookout::events::EventKind;
use lookout::journal::{FILE_NAME, JournalReader};
use lookout::message::Content;
use lookout::tools::{Context, NoArguments, Tool};
use serde_json::{Value, json};
use tokio::sync::Barrier;

use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case", tag = "how")]
enum Behaviour {
    Meet,
    Panic,
    Hang,
    Ramble,
}

/// Its calls meet in pairs, which they can only if they run side by side.
struct Misbehaving(Barrier);

impl Tool for Misbehaving {
    const NAME: &str = "misbehave";
    const DESCRIPTION: &str = "Behaves as told.";
    type Arguments = Behaviour;

    async fn call(&self, behaviour: Behaviour, _: &Context) -> anyhow::Result<Content> {
        match behaviour {
            Behaviour::Meet => _ = self.0.wait().await,
            Behaviour::Panic => panic!("out of sorts"),
            Behaviour::Hang => std::future::pending().await,
            Behaviour::Ramble => return Ok("é".repeat(100_000).into()),
        }
        Ok("met".into())
    }
}

struct OwnWatch;

impl Tool for OwnWatch {
    const NAME: &str = "watch";
    const DESCRIPTION: &str = "The time on the robot's wristwatch.";
    type Arguments = NoArguments;

    async fn call(&self, _: NoArguments, _: &Context) -> anyhow::Result<Content> {
        Ok("noon".into())
    }
}

fn region(left: f64, top: f64, right: f64, bottom: f64, image: Option<&str>) -> Value {
    json!({"left": left, "top": top, "right": right, "bottom": bottom, "image": image})
}

#[tokio::test(start_paused = true)]
async fn whatever_happens_to_a_call_becomes_its_result() {
    let rig =
        Rig::build(json!({"tools.timeout_s": 1}), None, |builder| builder.tool(Misbehaving(Barrier::new(2)))).await;
    let calls = ["hang", "meet", "panic", "sulk", "ramble", "meet"].map(|how| ("misbehave", json!({"how": how})));
    rig.model.script([calling(calls), saying("Done.")]);
    let events: Vec<_> = rig.send(json!({"cameras": []})).collect().await;

    let result =
        |event| if let EventKind::ToolResult { text, is_error, .. } = event { Some((text, is_error)) } else { None };
    let (texts, errors): (Vec<_>, Vec<_>) = events.into_iter().filter_map(result).unzip();
    assert_eq!(errors, [true, false, true, true, false, false]);
    for (text, words) in
        texts.iter().zip(["timed out after 1s", "met", "out of sorts", "unknown variant `sulk`", "cut off", "met"])
    {
        assert!(text.contains(words) && text.len() < 9000, "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_custom_tool_replaces_any_built_in_one() {
    let rig = Rig::build(json!({}), None, |builder| builder.tool(OwnWatch)).await;
    assert_eq!(rig.call(json!({"cameras": []}), "watch", json!({})).await, "noon");
    assert_eq!(rig.model.last().tools, ["watch"]);
}

#[tokio::test(start_paused = true)]
async fn only_tools_that_can_work_are_offered() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    rig.look().await.unwrap();
    assert_eq!(
        rig.model.last().tools,
        ["get_image", "zoom", "look_back", "find", "point_at", "read_dial", "list_topics", "read_topic", "watch"]
    );
}

#[tokio::test(start_paused = true)]
async fn zoom_cuts_the_very_frame_that_was_seen() {
    let (rig, camera) = Rig::with_camera(json!({"image.max_side": 200})).await;
    let pixels = pattern(400, 200);
    camera.show(frame_of(&pixels));
    let seen = rig.answer(json!({"conversation": "one"})).await.summary.evidence.remove(0);
    assert_eq!(seen.size, (200, 100));
    camera.show(solid(GREEN));
    pass(1.0).await;

    rig.call(json!({"conversation": "one"}), "zoom", region(250.0, 500.0, 750.0, 1000.0, Some(&seen.id))).await;
    assert_has(rig.model.last().text(), &format!("shown then: {}", seen.id));
    assert!(rig.model.last().last_picture() == crop_imm(&pixels, 100, 100, 200, 100).to_image());

    rig.call(json!({"conversation": "one", "cameras": []}), "zoom", region(500.0, 0.0, 1000.0, 100.0, None)).await;
    assert!(rig.model.last().last_picture() == enlarged(&crop_imm(&pixels, 200, 100, 100, 10).to_image(), 2));

    let elsewhere = rig.call(json!({}), "zoom", region(0.0, 0.0, 9.0, 9.0, Some(&seen.id))).await;
    assert_has(elsewhere, "does not exist or is no longer kept");
}

#[tokio::test(start_paused = true)]
async fn zoom_works_on_a_photo() {
    let (rig, _) = Rig::with_camera(json!({"image.max_side": 100})).await;
    let pixels = pattern(400, 200);
    rig.call(json!({"images": [inline(&pixels)]}), "zoom", region(750.0, 0.0, 1000.0, 250.0, None)).await;
    assert!(rig.model.last().last_picture() == crop_imm(&pixels, 300, 0, 100, 50).to_image());
}

#[tokio::test(start_paused = true)]
async fn zoom_says_what_is_wrong_with_a_region() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    let zoom = async |region| rig.call(json!({}), "zoom", region).await;
    assert_has(zoom(region(600.0, 0.0, 400.0, 100.0, None)).await, "left must be less than right");
    assert_has(zoom(region(0.0, 0.0, 1920.0, 1080.0, None)).await, "from 0 to 1000");
    assert_has(zoom(json!({"left": 0, "top": 0, "right": 1})).await, "missing field `bottom`");
    zoom(region(999.9, 999.9, 1000.0, 1000.0, None)).await;
    assert_eq!(rig.model.last().last_picture().dimensions(), (16, 16));
}

#[tokio::test(start_paused = true)]
async fn tools_work_without_a_model_and_are_recorded() {
    let home = Home::new();
    let rig = Rig::build(json!({}), Some(&home), |builder| builder).await;
    let pixels = pattern(200, 100);
    let camera = rig.robot.camera(FRONT, frame_of(&pixels));
    let session = rig.engine.tools("assistant");

    let whole = session.call("get_image", &json!({})).await;
    assert_eq!((whole.evidence[0].camera.as_deref(), whole.warnings.len()), (Some(FRONT), 0));
    assert!(session.available().iter().any(|tool| tool.name == "zoom"));
    camera.hang();
    pass(5.0).await;
    let corner = region(0.0, 0.0, 100.0, 100.0, Some(&whole.evidence[0].id));
    let zoomed = session.call("zoom", &corner).await;
    assert!(pixels_of(&zoomed.content.artifact.images[0]) == enlarged(&crop_imm(&pixels, 0, 0, 20, 10).to_image(), 16));
    assert_has(&zoomed.warnings[0], "is stale");
    assert!(rig.engine.tools("another").call("zoom", &corner).await.is_error);
    assert_eq!(rig.model.count(), 0);

    rig.engine.stop().await;
    let journal = JournalReader::open(&rig.folder.join(FILE_NAME)).unwrap();
    assert_eq!(journal.artifacts(&zoomed.id).unwrap()[0].1.data, zoomed.content.artifact.images[0].data()[..]);
    assert!(journal.find(&zoomed.id).unwrap()[0].text.starts_with("zoom {"));
}
