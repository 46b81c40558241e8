//! Distances from unaligned depth and point clouds, in a scene whose truth is known.

use glam::{DAffine3, DQuat, DVec2, DVec3};
use lookout::frame::{Frame, Header};
use lookout::sensors::{Calibration, MessageKind, Miss, PointCloud, PointField, RangeData, SensorMessage};
use serde_json::{Value, json};

use crate::support::*;

const CAMERA: DVec3 = DVec3::new(0.0, 0.0, 0.5);
const ALIGNED: &str = "/rs/aligned_depth_to_color/image";
const LIDAR: DVec3 = DVec3::new(-0.2, 0.1, 1.2);

/// A floor, a wall at x = 8, and a board at x = 3 that is 1 m wide and 1.2 m high.
fn cast(from: DVec3, direction: DVec3) -> Option<f64> {
    let to_plane = |x: f64| Some((x - from.x) / direction.x).filter(|&distance| distance > 0.0);
    let board = to_plane(3.0).filter(|&distance| {
        let hit = from + direction * distance;
        hit.y.abs() < 0.5 && hit.z < 1.2
    });
    let floor = Some(-from.z / direction.z).filter(|&distance| distance > 0.0);
    [board, to_plane(8.0), floor].into_iter().flatten().min_by(f64::total_cmp).filter(|&distance| distance < 30.0)
}

/// Sixteen rings, 2° apart.
fn lidar_points(from: DVec3) -> Vec<DVec3> {
    let beam = |ring: i32, step: i32| {
        DQuat::from_rotation_z(f64::from(step).to_radians() / 4.0)
            * DQuat::from_rotation_y(f64::from(ring * 2 - 7).to_radians())
            * DVec3::X
    };
    let beams = (0..16).flat_map(|ring| (-240..240).map(move |step| beam(ring, step)));
    beams.map(|beam| beam * cast(from, beam).unwrap_or(0.0)).collect()
}

/// With a byte before the coordinates, so that none is aligned.
fn cloud(points: &[DVec3]) -> SensorMessage {
    let field =
        |(index, name): (u32, &str)| PointField { name: name.into(), offset: 1 + index * 4, datatype: 7, count: 1 };
    let bytes =
        |point: &DVec3| [0].into_iter().chain(point.as_vec3().to_array().into_iter().flat_map(f32::to_le_bytes));
    SensorMessage::PointCloud(PointCloud {
        header: Header { stamp_ns: 0, frame_id: "lidar".into() },
        width: points.len() as u32,
        height: 1,
        fields: (0..).zip(["x", "y", "z"]).map(field).collect(),
        is_big_endian: false,
        point_step: 13,
        row_step: 0,
        data: points.iter().flat_map(bytes).collect(),
    })
}

fn calibration(frame_id: &str, (width, height): (u32, u32), focal: f64) -> Calibration {
    let centre = (DVec2::new(width.into(), height.into()) - 1.0) / 2.0;
    Calibration {
        frame_id: frame_id.into(),
        size: (width, height),
        raw: [focal, focal, centre.x, centre.y],
        ..Calibration::default()
    }
}

fn depth(info: &Calibration, from: DVec3) -> Frame {
    let ([focal, _, cx, cy], (width, height)) = (info.raw, info.size);
    let metres = (0..width * height).map(|index| {
        let ray = DVec3::new(focal, cx - f64::from(index % width), cy - f64::from(index / width)).normalize();
        cast(from, ray).map_or(0.0, |distance| distance * ray.x) as f32
    });
    in_frame(&info.frame_id, raw("32FC1", width, height, metres.flat_map(f32::to_le_bytes).collect()))
}

fn publish_info(rig: &Rig, topic: &str, info: &Calibration) {
    let info = info.clone();
    rig.robot.stream(topic, MessageKind::CameraInfo, move |_| SensorMessage::Calibration(info.clone()));
}

async fn with_camera(folder: &str, parameters: Value) -> (Rig, Camera) {
    let rig = Rig::start(parameters).await;
    let forward = optical(0.0, 0.0, 0.0);
    let depth_at = CAMERA + DVec3::Y * 0.1;
    rig.robot.mount(&[
        ("eye_optical", CAMERA, forward),
        ("depth_optical", depth_at, forward),
        ("lidar", LIDAR, DQuat::IDENTITY),
    ]);
    publish_info(&rig, &format!("{folder}/camera_info"), &calibration("eye_optical", (64, 48), 64.0));
    let camera = rig.robot.camera(&format!("{folder}/image"), in_frame("eye_optical", solid(RED)));
    (rig, camera)
}

async fn measure(rig: &Rig, x: u32, y: u32) -> Value {
    rig.call(json!({}), "measure_distance", json!({"x": x, "y": y})).await
}

#[track_caller]
fn assert_depth(result: &Value, metres: f64, source: &str) {
    assert!(result["depth_m"].as_f64().is_some_and(|depth| (depth / metres - 1.0).abs() < 0.01), "{result}");
    assert_eq!(result["source"], source);
}

#[test]
fn a_sparse_lidar_gives_the_true_distance_or_none() {
    let data = RangeData::of_cloud(
        lidar_points(LIDAR).iter().map(|point| point.as_vec3()).filter(|point| point.length() > 0.0).collect(),
        glam::Vec3::Z,
    );
    let camera = DAffine3::from_translation(CAMERA - LIDAR).as_affine3a();
    let rays = (-40..=40).flat_map(|y| (-12..=14).map(move |z| DVec3::new(100.0, y.into(), z.into()).normalize()));
    let mut measured = 0;
    for ray in rays {
        if let Ok(distance) = data.distance(camera, ray.as_vec3()) {
            let truth = cast(CAMERA, ray).unwrap();
            assert!((f64::from(distance) / truth - 1.0).abs() < 0.02, "{ray}: {distance}, and not {truth}");
            measured += 1;
        }
    }
    assert!(measured > 81 * 27 * 8 / 10, "{measured}");
}

#[test]
fn a_thing_that_returns_nothing_does_not_get_the_distance_of_the_wall_around_it() {
    let is_seen = |point: &&DVec3| (point.y - 2.0).abs() > 0.3 || point.z.abs() > 0.25;
    let data = RangeData::of_cloud(
        lidar_points(LIDAR).iter().filter(is_seen).map(|point| point.as_vec3()).collect(),
        glam::Vec3::Z,
    );
    let distance = |y: f32| data.distance(glam::Affine3A::IDENTITY, glam::Vec3::new(8.2, y, 0.0).normalize());
    assert_eq!((distance(2.0), distance(3.0).is_ok()), (Err(Miss::NoReading), true));
}

/// In this camera's pictures, a ring of the lidar crosses the board at the first height, and none is near the second.
const ON_A_RING: u32 = 517;
const BETWEEN_RINGS: u32 = 491;

async fn with_lidar() -> (Rig, Camera) {
    let (rig, camera) = with_camera("/eye", json!({})).await;
    let message = cloud(&lidar_points(LIDAR));
    rig.robot.stream("/points", MessageKind::PointCloud, move |_| message.clone());
    rig.robot.drive("map", "base_link", |_| (DVec3::new(1.0, 2.0, 0.0), DQuat::from_rotation_z(90f64.to_radians())));
    pass(1.0).await;
    (rig, camera)
}

#[tokio::test(start_paused = true)]
async fn a_cloud_is_subscribed_to_only_when_wanted_and_serves_only_a_picture_of_its_time() {
    let (rig, _camera) = with_lidar().await;
    let tools = rig.engine.tools("one");
    let measure_in = async |image: &Value| -> Value {
        let output = tools.call("measure_distance", &json!({"x": 500, "y": ON_A_RING, "image": image})).await;
        serde_json::from_str(&output.content.text).unwrap()
    };
    let earlier = json!(tools.call("get_image", &json!({})).await.evidence[0].id);
    pass(5.0).await;
    assert!(!rig.robot.is_subscribed("/points"));

    let refusal = measure_in(&earlier).await;
    assert_has(&refusal["reason"], "it has no cloud from within");
    let result = measure_in(&refusal["try_again_with_image"]).await;
    assert_depth(&result, 3.0, "/points");
    assert_eq!((&result["point_map_m"]["x"], &result["point_map_m"]["y"]), (&json!(1.0), &json!(5.0)));
    pass(70.0).await;
    assert!(!rig.robot.is_subscribed("/points"));
}

#[tokio::test(start_paused = true)]
async fn a_lidars_distance_rests_on_returns_at_the_spot_or_in_a_box() {
    let (rig, camera) = with_lidar().await;
    let in_box = async |top: u32, bottom: u32| {
        rig.call(json!({}), "measure_distance", json!({"left": 400, "top": top, "right": 600, "bottom": bottom})).await
    };
    measure(&rig, 500, ON_A_RING).await;
    assert_depth(&measure(&rig, 500, ON_A_RING).await, 3.0, "/points");
    assert_has(&measure(&rig, 500, BETWEEN_RINGS).await["reason"], "give a box");
    assert_depth(&in_box(300, 650).await, 3.0, "/points");
    assert_has(&in_box(BETWEEN_RINGS - 10, BETWEEN_RINGS + 10).await["reason"], "too few readings");

    // A cable that the lidar has missed hangs just where the camera would see the ring on the board behind it.
    let cable = image::RgbImage::from_fn(64, 48, |_, y| image::Rgb(if y == 24 { BLUE } else { RED }));
    camera.show(in_frame("eye_optical", frame_of(&cable)));
    pass(0.5).await;
    assert_eq!(measure(&rig, 500, ON_A_RING).await["distance"], "unknown");
}

/// A camera whose aligned depth is 5 m, except in the given columns, where it is 1 m.
async fn with_pole(columns: std::ops::Range<u32>) -> Rig {
    let (rig, _camera) = with_camera("/rs/color", json!({})).await;
    let millimetres = (0..64 * 48).map(|at| if columns.contains(&(at % 64)) { 1000u16 } else { 5000 });
    let frame = in_frame("eye_optical", raw("16UC1", 64, 48, millimetres.flat_map(u16::to_le_bytes).collect()));
    rig.robot.camera(ALIGNED, frame);
    pass(1.0).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn a_thin_pole_or_an_edge_never_gets_the_distance_of_the_wall_behind_it() {
    for columns in [32..33, 31..33, 32..64] {
        assert_has(&measure(&with_pole(columns).await, 505, 500).await["reason"], "at an edge");
    }
    let rig = with_pole(31..33).await;
    let in_box = async |left: u32, right: u32| {
        rig.call(json!({}), "measure_distance", json!({"left": left, "top": 100, "right": right, "bottom": 900})).await
    };
    assert_depth(&in_box(478, 522).await, 1.0, ALIGNED);
    assert_has(&in_box(300, 700).await["reason"], "things at different distances");
}

#[tokio::test(start_paused = true)]
async fn a_picture_is_measured_with_the_calibration_of_its_time() {
    let rig = Rig::start(json!({})).await;
    let zoom_at = rig.clock.now() + std::time::Duration::from_secs(3);
    rig.robot.stream("/rs/color/camera_info", MessageKind::CameraInfo, move |now| {
        SensorMessage::Calibration(calibration("eye_optical", (64, 48), if now < zoom_at { 50.0 } else { 200.0 }))
    });
    rig.robot.camera("/rs/color/image", in_frame("eye_optical", solid(RED)));
    rig.robot.camera(ALIGNED, in_frame("eye_optical", raw("16UC1", 64, 48, 4000u16.to_le_bytes().repeat(64 * 48))));
    pass(2.0).await;
    rig.model.script([calling([("measure_distance", json!({"x": 1000, "y": 500}))]).after(3.0), saying("Done.")]);
    rig.look().await.unwrap();
    assert_has(rig.model.last().question(), r#""point_camera_m":{"x":2.56,"#);
    assert_eq!(measure(&rig, 1000, 500).await["point_camera_m"]["x"], 0.64);
}

/// The result for the middle of a wall 2 m ahead, under a calibration.
async fn wall_under(info: Calibration, mounts: &[(&str, DVec3, DQuat)]) -> (Rig, Value) {
    let rig = Rig::start(json!({})).await;
    rig.robot.mount(mounts);
    publish_info(&rig, "/rs/color/camera_info", &info);
    rig.robot.camera("/rs/color/image", in_frame("eye_optical", solid(RED)));
    rig.robot.camera(ALIGNED, in_frame("eye_optical", raw("16UC1", 64, 48, 2000u16.to_le_bytes().repeat(64 * 48))));
    pass(1.0).await;
    let result = measure(&rig, 500, 500).await;
    (rig, result)
}

#[tokio::test(start_paused = true)]
async fn a_calibration_that_no_lens_has_gives_no_distance_and_reaches_no_program() {
    for raw in [
        [250.0, 250.0, 159.5, 119.5],
        [1.0, 1.0, 639.5, 479.5],
        [1000.0, 500.0, 639.5, 479.5],
        [900.0, 900.0, 0.0, 0.0],
    ] {
        let (rig, result) = wall_under(Calibration { raw, ..calibration("eye_optical", (1280, 960), 0.0) }, &[]).await;
        assert_has(&result["reason"], "as no real lens does");
        rig.model.script([calling([("measure_distance", json!({"x": 500, "y": 500}))]), saying("true")]);
        assert_eq!(rig.error(json!({"schema": boolean()})).await.code, lookout::events::ErrorCode::UnreliableEvidence);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stereo_pairs_baseline_counts_once() {
    let sound = calibration("eye_optical", (64, 48), 64.0);
    let right = Calibration { rectified: sound.raw, baseline: [-64.0 * 0.2, 0.0], ..sound };
    let forward = optical(0.0, 0.0, 0.0);
    let in_left_frame = [("eye_optical", DVec3::Y * 0.1, forward)];
    let in_own_frame = [("left_optical", DVec3::Y * 0.1, forward), ("eye_optical", DVec3::Y * -0.1, forward)];
    for mounts in [&in_left_frame[..], &in_own_frame] {
        assert_eq!(wall_under(right.clone(), mounts).await.1["point_robot_m"], json!({"x": 2.0, "y": -0.1, "z": 0.0}));
    }
}

#[tokio::test(start_paused = true)]
async fn unaligned_depth_is_measured_through_tf_and_its_shadow_is_unknown() {
    let (rig, _camera) = with_camera("/rs/color", json!({})).await;
    let info = calibration("depth_optical", (320, 180), 240.0);
    publish_info(&rig, "/rs/depth/camera_info", &info);
    rig.robot.camera("/rs/depth/image_rect_raw", depth(&info, CAMERA + DVec3::Y * 0.1));
    pass(2.0).await;
    for (x, y, metres) in [(500, 500, 3.0), (650, 500, 3.0), (325, 500, 8.0), (500, 900, 0.5 / 0.3)] {
        assert_depth(&measure(&rig, x, y).await, metres, "/rs/depth/image_rect_raw");
    }
    assert_eq!(measure(&rig, 678, 500).await["distance"], "unknown");
}

#[tokio::test(start_paused = true)]
async fn depth_that_comes_after_its_picture_is_waited_for() {
    for delay_s in [0.2, 0.6] {
        let (rig, _camera) = with_camera("/rs/color", json!({})).await;
        let (info, started) = (calibration("eye_optical", (64, 48), 64.0), rig.clock.now());
        let driver = rig.robot.camera(ALIGNED, depth(&info, CAMERA));
        driver.show_each(move |_, time| depth(&info, CAMERA + DVec3::X * time.since(started).as_secs_f64() / 2.0));
        rig.robot.delay(ALIGNED, delay_s);
        pass(3.02).await;
        assert_depth(&measure(&rig, 500, 500).await, 1.5, ALIGNED);
    }
}

#[tokio::test(start_paused = true)]
async fn aligned_depth_of_another_moment_is_moved_with_the_robot() {
    let (rig, _camera) = with_camera("/rs/color", json!({})).await;
    let started = rig.clock.now();
    // It drives sideways, and at 3 s the board's edge is 5 cm to its left.
    let position = |seconds: f64| DVec3::Y * (seconds * 2.0 - 6.55);
    rig.robot.drive("odom", "base_link", move |seconds| {
        (position(seconds - started.since(START).as_secs_f64()), DQuat::IDENTITY)
    });
    let info = calibration("eye_optical", (640, 480), 640.0);
    let driver = rig.robot.camera(ALIGNED, depth(&info, CAMERA));
    driver.show_each(move |_, time| depth(&info, CAMERA + position(time.since(started).as_secs_f64())));
    pass(2.85).await;
    driver.hang();
    pass(0.17).await;
    assert_depth(&measure(&rig, 450, 500).await, 3.0, ALIGNED);
}

#[test]
fn nothing_lies_between_a_bar_and_the_wall_behind_it() {
    const PIXEL: f32 = 0.013;
    // Both are seen at a slant, so each row of depth has a slope of its own. The bar fills one row.
    let reading = |(column, row): (i32, i32)| {
        let ray = glam::Vec3::new(column as f32 * PIXEL, row as f32 * PIXEL, 1.0);
        ray * if row == 0 { 2.8 } else { 3.2 } / (1.0 + ray.x * 1.5)
    };
    let pixels = (-20..=20).flat_map(|column| (-20..=20).map(move |row| (column, row)));
    let data = RangeData::of_depth(pixels.map(reading).collect(), PIXEL);
    let at_row =
        |row: f32| data.distance(glam::Affine3A::IDENTITY, glam::Vec3::new(PIXEL / 2.0, row * PIXEL, 1.0).normalize());
    assert_eq!(at_row(0.5), Err(Miss::Edge));
    assert!((at_row(5.5).unwrap() - 3.18).abs() < 0.01);
}

#[tokio::test(start_paused = true)]
async fn another_cameras_depth_is_checked_against_that_cameras_lens() {
    for (focal, is_true) in [(64.0, true), (40.0, false)] {
        let (rig, _camera) = with_camera("/eye", json!({})).await;
        let info = calibration("depth_optical", (64, 48), 64.0);
        publish_info(&rig, "/rs/color/camera_info", &info);
        publish_info(&rig, "/rs/aligned_depth_to_color/camera_info", &calibration("depth_optical", (64, 48), focal));
        rig.robot.camera("/rs/color/image", in_frame("depth_optical", solid(BLUE)));
        rig.robot.camera(ALIGNED, depth(&info, CAMERA + DVec3::Y * 0.1));
        pass(2.0).await;
        let result =
            rig.call(json!({"cameras": ["/eye/image"]}), "measure_distance", json!({"x": 500, "y": 500})).await;
        if is_true {
            assert_depth(&result, 3.0, ALIGNED);
        } else {
            assert_has(&result["reason"], "their focal lengths differ");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn another_cameras_depth_serves_only_a_picture_of_its_time() {
    let (rig, _camera) = with_camera("/eye", json!({})).await;
    let info = calibration("depth_optical", (64, 48), 64.0);
    publish_info(&rig, "/rs/color/camera_info", &info);
    publish_info(&rig, "/rs/aligned_depth_to_color/camera_info", &info);
    rig.robot.drive("map", "base_link", |_| (DVec3::ZERO, DQuat::IDENTITY));
    rig.robot.camera("/rs/color/image", in_frame("depth_optical", solid(BLUE)));
    let depth_camera = rig.robot.camera(ALIGNED, depth(&info, CAMERA + DVec3::Y * 0.1));
    let measure = || rig.call(json!({"cameras": ["/eye/image"]}), "measure_distance", json!({"x": 500, "y": 500}));
    pass(2.0).await;
    assert_depth(&measure().await, 3.0, ALIGNED);

    depth_camera.hang();
    pass(1.5).await;
    let result = measure().await;
    assert!(result["depth_m"].is_null() && result["reason"].is_string(), "{result}");
}

#[tokio::test(start_paused = true)]
async fn ranges_along_the_ray_are_not_taken_for_depth() {
    for (name, is_measured) in [("DepthPlanar", true), ("DepthPerspective", false)] {
        let topic = format!("/eye/{name}");
        let (rig, _camera) = with_camera("/eye", json!({"tools.depth_topics": [format!("/eye/image={topic}")]})).await;
        rig.robot.camera(&topic, depth(&calibration("eye_optical", (64, 48), 64.0), CAMERA));
        pass(2.0).await;
        let result = measure(&rig, 500, 500).await;
        assert_eq!(result["depth_m"].is_number(), is_measured, "{result}");
    }
}

#[tokio::test(start_paused = true)]
async fn without_depth_the_reason_is_not_the_calibration() {
    let (rig, _camera) = with_camera("/eye", json!({})).await;
    pass(1.0).await;
    assert_has(measure(&rig, 500, 500).await, "no depth topic or point cloud was found");
}

#[tokio::test(start_paused = true)]
async fn depth_is_paired_by_its_frame_and_may_be_cropped() {
    let (rig, _camera) = with_camera("/camera/frontleft", json!({"cameras": ["/camera/frontleft/image"]})).await;
    for (folder, frame_id) in [("frontleft", "eye_optical"), ("back", "back_optical")] {
        let info = calibration(frame_id, (100, 100), 200.0);
        publish_info(&rig, &format!("/depth_registered/{folder}/camera_info"), &info);
        rig.robot.camera(&format!("/depth_registered/{folder}/image"), depth(&info, CAMERA));
    }
    pass(3.0).await;
    assert_depth(&measure(&rig, 640, 500).await, 3.0, "/depth_registered/frontleft/image");
    assert_depth(&measure(&rig, 700, 500).await, 8.0, "/depth_registered/frontleft/image");
    assert_has(&measure(&rig, 900, 500).await["reason"], "outside the view");
    assert!(!rig.robot.is_subscribed("/depth_registered/back/image"));
}

#[test]
fn a_lens_is_inverted_exactly_or_not_at_all() {
    let lens = |model: &str, distortion: &[f64]| {
        let info =
            Calibration { model: model.into(), distortion: distortion.into(), ..calibration("", (2000, 2000), 1000.0) };
        info.lens((2000, 2000), false).unwrap()
    };
    let spot = |x: f64, y: f64| DVec2::new(x, y) / 2.0 + 0.5;
    // With no coefficients, a fisheye's radius is the angle itself.
    let ray = lens("equidistant", &[0.0; 4]).ray(spot(0.9, 0.0)).unwrap();
    assert!((ray.angle_between(DVec3::Z) - 0.9).abs() < 1e-9);
    let ray = lens("equidistant", &[0.1, 0.0, 0.0, 0.0]).ray(spot(0.0, 0.8 * 1.064)).unwrap();
    assert!((ray.angle_between(DVec3::Z) - 0.8).abs() < 1e-6);

    // This polynomial never reaches a radius of 0.97.
    let strong = lens("plumb_bob", &[-0.35, 0.1, 0.0, 0.0, -0.012]);
    assert_eq!(strong.ray(spot(0.85, 0.48)), None);
    let ray = strong.ray(spot(0.6, 0.5)).unwrap();
    let r2 = (ray.truncate() / ray.z).length_squared();
    assert!((ray.x / ray.z * (1.0 - 0.35 * r2 + 0.1 * r2 * r2 - 0.012 * r2.powi(3)) - 0.6).abs() < 1e-6);
}

#[tokio::test(start_paused = true)]
async fn pointing_needs_no_depth() {
    let (rig, _camera) = Rig::with_camera(json!({})).await;
    rig.model.script([
        calling([("point_at", json!({"label": "box", "left": 250, "top": 250, "right": 750, "bottom": 1000}))]),
        saying("There."),
    ]);
    let mark = rig.look().await.unwrap().summary.evidence.remove(1).mark.unwrap();
    assert_eq!((mark.label.as_str(), mark.x, mark.y, mark.point_m), ("box", 500.0, 625.0, None));
    assert_eq!(rig.model.last().last_picture().get_pixel(16, 20).0, [255, 0, 255]);
    assert_has(rig.call(json!({}), "point_at", json!({"label": "box", "x": 5})).await, "give x and y");
}

/// Calls `measure_distance` in the memory's picture, once the history has dropped that.
async fn measure_in_memory(rig: &Rig, arguments: Value) -> Value {
    let tools = rig.engine.tools("");
    let found = tools.call("find", &json!({"from": "100", "to": "65", "count": 1})).await;
    assert_has(&found.evidence[0].caption, "from memory");
    let text = tools.call("measure_distance", &arguments).await.content.text;
    serde_json::from_str(&text).unwrap_or_else(|_| json!({"reason": text}))
}

#[tokio::test(start_paused = true)]
async fn a_lidars_returns_are_remembered_and_a_box_gives_size_and_nearest_point() {
    let (rig, _camera) = with_camera("/eye", json!({"memory.max_mb": 10})).await;
    let message = cloud(&lidar_points(LIDAR));
    rig.robot.stream("/points", MessageKind::PointCloud, move |_| message.clone());
    rig.robot.drive("map", "base_link", |_| (DVec3::new(1.0, 2.0, 0.0), DQuat::from_rotation_z(90f64.to_radians())));
    pass(130.0).await;

    let result = measure_in_memory(&rig, json!({"left": 400, "top": 300, "right": 600, "bottom": 650})).await;
    assert_depth(&result, 3.0, "/points");
    assert!((result["point_map_m"]["y"].as_f64().unwrap() - 5.0).abs() < 0.01, "{result}");
    assert_eq!(result["size_m"], json!({"width": 0.6, "height": 0.79}));
    assert!((result["nearest_in_box"]["range_m"].as_f64().unwrap() - 3.0).abs() < 0.02, "{result}");
    assert_has(&measure_in_memory(&rig, json!({"x": 500, "y": BETWEEN_RINGS})).await["reason"], "give a box");
}

#[tokio::test(start_paused = true)]
async fn a_later_look_counts_only_if_the_robot_faced_the_spot_and_nothing_hid_it() {
    for (turns_back, is_hidden) in [(true, false), (true, true), (false, false)] {
        let (rig, _camera) = with_camera("/eye", json!({"memory.max_mb": 10})).await;
        let started = rig.clock.now();
        let open = lidar_points(LIDAR);
        // A screen stops every beam 2.2 m ahead of the lidar, which is 1 m in front of the board.
        let screened = cloud(&open.iter().map(|point| point * (2.2 / point.x).min(1.0)).collect::<Vec<_>>());
        let open = cloud(&open);
        rig.robot.stream("/points", MessageKind::PointCloud, move |now| {
            if is_hidden && now.since(started).as_secs() > 75 { screened.clone() } else { open.clone() }
        });
        rig.robot.drive("map", "base_link", move |seconds| {
            let seconds = seconds - started.since(START).as_secs_f64();
            let turn_from = |start: f64| ((seconds - start) / 4.0).clamp(0.0, 1.0) * 2.0;
            (DVec3::ZERO, DQuat::from_rotation_z(turn_from(66.0) - if turns_back { turn_from(80.0) } else { 0.0 }))
        });
        pass(130.0).await;

        let result = measure_in_memory(&rig, json!({"left": 400, "top": 300, "right": 600, "bottom": 650})).await;
        let looks = &result["spot_looked_at_again"];
        if turns_back && !is_hidden {
            assert!(looks["at"].as_array().is_some_and(|times| !times.is_empty()), "{result}");
            assert!(looks["image"].is_string(), "{result}");
        } else {
            assert_has(looks, "not clearly");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn glass_that_only_the_lidar_sees_is_not_looked_through_now_or_later() {
    let (rig, _camera) = with_camera("/rs/color", json!({"memory.max_mb": 10})).await;
    rig.robot.camera(ALIGNED, depth(&calibration("eye_optical", (64, 48), 64.0), CAMERA));
    // A pane at x = 2, before the board's left half.
    let meets_pane = |point: DVec3| {
        let on_pane = point * (2.0 - LIDAR.x) / point.x;
        let is_hit = point.x > on_pane.x && (0.0..0.35).contains(&(LIDAR.y + on_pane.y));
        if is_hit { on_pane } else { point }
    };
    let message = cloud(&lidar_points(LIDAR).into_iter().map(meets_pane).collect::<Vec<_>>());
    rig.robot.stream("/points", MessageKind::PointCloud, move |_| message.clone());
    pass(130.0).await;

    let [through_glass, beside] =
        [(390, 460), (560, 630)].map(|(left, right)| json!({"left": left, "top": 350, "right": right, "bottom": 550}));
    assert_has(&rig.call(json!({}), "measure_distance", through_glass.clone()).await["reason"], "/points gives 2.0");
    assert_has(&measure_in_memory(&rig, through_glass).await["reason"], "/points gives 2.0");
    assert_depth(&measure_in_memory(&rig, beside).await, 3.0, ALIGNED);
}

#[tokio::test(start_paused = true)]
async fn a_wire_that_is_thinner_than_the_memorys_cells_is_not_looked_through() {
    let (rig, _camera) = with_camera("/rs/color", json!({"memory.max_mb": 10})).await;
    let millimetres = (0..1280 * 960).map(|at| if at % 1280 == 641 { 1000u16 } else { 5000 });
    let frame = in_frame("eye_optical", raw("16UC1", 1280, 960, millimetres.flat_map(u16::to_le_bytes).collect()));
    rig.robot.camera(ALIGNED, frame);
    pass(130.0).await;
    assert_eq!(measure_in_memory(&rig, json!({"x": 501.2, "y": 500})).await["distance"], "unknown");
    assert_depth(&measure_in_memory(&rig, json!({"x": 520, "y": 500})).await, 5.0, ALIGNED);
}
