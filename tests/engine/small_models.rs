//! Arguments and positions as models really write them.

use image::{Rgb, RgbImage, imageops};
use serde_json::{Value, json};

use crate::support::*;

/// A 2000x1000 camera, sent as 1000x500, with a blue box around (1500, 300).
async fn start(mut parameters: Value) -> Rig {
    parameters["image.max_side"] = json!(1000);
    let mut scene = RgbImage::from_pixel(2000, 1000, Rgb(RED));
    imageops::replace(&mut scene, &RgbImage::from_pixel(200, 200, Rgb(BLUE)), 1400, 200);
    let rig = Rig::start(parameters).await;
    rig.robot.camera(FRONT, frame_of(&scene));
    rig
}

async fn zoom(rig: &Rig, arguments: Value) -> Result<RgbImage, String> {
    let result = rig.call(json!({}), "zoom", arguments).await;
    let text = result.as_str().unwrap();
    if text.starts_with("error") { Err(text.to_owned()) } else { Ok(rig.model.last().last_picture()) }
}

fn is_the_box(picture: &RgbImage) -> bool {
    picture.width() == picture.height() && picture.pixels().all(|pixel| pixel.0 == BLUE)
}

#[tokio::test(start_paused = true)]
async fn arguments_whose_meaning_is_plain_are_accepted() {
    let rig = start(json!({})).await;
    let plain = json!({"left": 700, "top": 200, "right": 800, "bottom": 400});
    for arguments in [
        json!({"left": "700", "top": " 200", "right": "800.0", "bottom": 400, "image": 1}),
        json!({"left": 700, "top": 200, "right": 800, "bottom": 400, "image": "null", "camera": null, "label": null}),
        json!({"bbox_2d": [700, 200, 800, 400]}),
        json!({"arguments": plain}),
        json!(plain.to_string()),
    ] {
        assert!(is_the_box(&zoom(&rig, arguments).await.unwrap()));
    }
    assert_eq!(rig.call(json!({}), "look_back", json!({"seconds": "5", "frames": 1.0})).await["camera"], FRONT);
}

#[tokio::test(start_paused = true)]
async fn arguments_that_would_give_a_wrong_result_are_refused() {
    let rig = start(json!({})).await;
    for (arguments, cause) in [
        (json!({"left": 0.7, "top": 0.2, "right": 0.8, "bottom": 0.4}), "fractions"),
        (json!({"left": 0, "top": 0, "right": 1, "bottom": 1}), "fractions"),
        (json!({"left": "70%", "top": 200, "right": 800, "bottom": 400}), "left"),
        (json!({"box_2d": [200, 700, 400, 800]}), "box_2d"),
        (json!({"left": 700, "top": 200, "right": 800, "bottom": 400, "camera": REAR}), "camera"),
    ] {
        assert_has(zoom(&rig, arguments).await.unwrap_err(), cause);
    }
    assert_has(rig.call(json!({}), "measure_distance", json!({"x": 0.75, "y": 300})).await, "fractions");
}

#[tokio::test(start_paused = true)]
async fn positions_follow_the_models_family_unless_they_are_set() {
    let (in_pixels, in_thousandths) = ([700.0, 100.0, 800.0, 200.0], [700.0, 200.0, 800.0, 400.0]);
    for (parameters, bounds, words) in [
        (json!({"llm.model": "claude-sonnet-5-6"}), in_pixels, "are pixels"),
        // The picture is enlarged from 1000x500 to 1288x644.
        (json!({"llm.model": "qwen2.5vl:7b"}), [901.61, 128.81, 1030.39, 257.59], "are pixels"),
        (json!({"llm.model": "qwen3-vl:8b-instruct"}), in_thousandths, "0-1000"),
        (json!({"llm.model": "claude-sonnet-5-6", "tools.coordinates": "thousandths"}), in_thousandths, "0-1000"),
        (json!({"tools.coordinates": "pixels"}), in_pixels, "are pixels"),
    ] {
        let rig = start(parameters).await;
        assert!(is_the_box(&zoom(&rig, json!({"bbox": bounds})).await.unwrap()));
        assert_has(&rig.model.last().descriptions, words);
        rig.model.script([calling([("point_at", json!({"label": "box", "bbox": bounds}))]), saying("There.")]);
        let mark = rig.look().await.unwrap().summary.evidence.remove(1).mark.unwrap();
        assert_eq!(
            (mark.x.round(), mark.y.round(), mark.r#box.unwrap().map(f64::round)),
            (750.0, 300.0, in_thousandths)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_small_zoom_is_enlarged() {
    let rig = start(json!({})).await;
    let picture = zoom(&rig, json!({"left": 700, "top": 200, "right": 748, "bottom": 255})).await.unwrap();
    assert_eq!(picture.dimensions(), (96 * 5, 55 * 5));
    assert_has(rig.model.last().text(), "96x55 pixels cut from img1");
}

#[tokio::test(start_paused = true)]
async fn pictures_of_parallel_calls_are_numbered_in_the_calls_order() {
    let rig = start(json!({})).await;
    let corner = json!({"left": 700, "top": 200, "right": 800, "bottom": 400});
    // Looking back takes longest.
    rig.model.script([calling([("look_back", json!({"seconds": 5, "frames": 1})), ("zoom", corner)]), saying("Done.")]);
    let evidence = rig.answer(json!({"conversation": "one"})).await.summary.evidence;
    assert_eq!(evidence.iter().map(|seen| &seen.caption[..4]).collect::<Vec<_>>(), ["img1", "img2", "img3"]);
    assert_has(rig.model.last().text(), r#""image":"img2""#);
    let whole = json!({"left": 0, "top": 0, "right": 1000, "bottom": 1000, "image": "img3"});
    rig.call(json!({"conversation": "one"}), "zoom", whole).await;
    assert!(is_the_box(&rig.model.last().last_picture()));
}
