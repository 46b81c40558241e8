//! A person on a thermal camera stands out from the room.

use lookout::frame::Frame;
use serde_json::json;

use crate::support::*;

/// A value for each pixel: the room with some noise, a person, and `extra` in one corner.
fn scene(room: f64, person: f64, noise: f64, extra: Option<(f64, u32)>) -> impl Iterator<Item = f64> {
    (0..160 * 120).map(move |at| {
        let (x, y) = (at % 160, at / 160);
        let noise = noise * (random(at, 0, 200) as f64 / 100.0 - 1.0);
        match extra {
            Some((value, side)) if x >= 160 - side && y >= 120 - side => value,
            _ if (70..80).contains(&x) && (40..80).contains(&y) => person + noise,
            _ => room + noise,
        }
    })
}

fn integers(encoding: &str, values: impl Iterator<Item = f64>) -> Frame {
    raw(encoding, 160, 120, values.flat_map(|value| (value as u16).to_le_bytes()).collect())
}

fn floats(values: impl Iterator<Item = f64>) -> Frame {
    raw("32FC1", 160, 120, values.flat_map(|value| (value as f32).to_le_bytes()).collect())
}

#[tokio::test(start_paused = true)]
async fn the_used_range_is_stretched() {
    for (name, topic, frame) in [
        ("any topic", "/cam/image_raw", integers("mono16", scene(29315.0, 30715.0, 0.0, None))),
        ("noise", "/cam/image_raw", integers("mono16", scene(29315.0, 30715.0, 30.0, None))),
        ("a dead pixel", "/cam/image_raw", integers("mono16", scene(29315.0, 30715.0, 10.0, Some((0.0, 1))))),
        ("a fire", "/cam/image_raw", integers("mono16", scene(29315.0, 30715.0, 10.0, Some((60000.0, 20))))),
        ("14 bits", "/boson/image_raw", integers("16UC1", scene(7000.0, 7400.0, 10.0, None))),
        ("kelvin", "/ir/image", floats(scene(293.15, 307.15, 0.1, None))),
        ("Celsius", "/thermal/image", floats(scene(-5.0, 9.0, 0.1, None))),
        ("8 bits", "/thermal/image", raw("mono8", 160, 120, scene(98.0, 103.0, 0.0, None).map(|v| v as u8).collect())),
    ] {
        let rig = Rig::start(json!({})).await;
        rig.robot.camera(topic, frame);
        rig.look().await.unwrap();
        let picture = rig.model.last().last_picture();
        let contrast = i32::from(picture[(75, 60)][0]) - i32::from(picture[(10, 10)][0]);
        assert!(contrast > 75, "{name}: {contrast}");
        assert_has(rig.model.last().text(), "brighter is warmer");
    }
}

#[tokio::test(start_paused = true)]
async fn the_noise_of_an_empty_room_stays_faint() {
    let rig = Rig::start(json!({})).await;
    rig.robot.camera("/thermal/image_raw", integers("mono16", scene(29315.0, 29315.0, 10.0, None)));
    rig.look().await.unwrap();
    assert!(rig.model.last().last_picture().iter().all(|grey| (115..140).contains(grey)));
}
