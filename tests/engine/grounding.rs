//! An answer rests on an observation, and a program gets no answer that a person would be warned of.

use futures::StreamExt;
use lookout::events::{ErrorCode, EventKind};
use lookout::message::{Content, Image};
use lookout::tools::{Context, NoArguments, Tool};
use serde_json::json;

use crate::support::*;

/// A robot whose only camera hung some seconds ago. Its pose and its battery are current.
async fn blind_robot() -> Rig {
    let rig = Rig::build(json!({}), None, |builder| builder.tool(Manual).tool(DoorSwitch)).await;
    let camera = rig.robot.camera(FRONT, solid(RED));
    rig.robot.offer_json("/battery", "std_msgs/msg/Float32", json!({"data": 0.5}));
    rig.robot.offer_json("/rosout", "rcl_interfaces/msg/Log", json!({"msg": "started"}));
    rig.robot.offer_json("/front/camera_info", "sensor_msgs/msg/CameraInfo", json!({"width": 64}));
    rig.robot.offer_json("/robot_description", "std_msgs/msg/String", json!({"data": "<robot/>"}));
    rig.robot.offer_json("/tf_static", "tf2_msgs/msg/TFMessage", json!({"transforms": []}));
    rig.robot.offer_json("/video", "theora_image_transport/msg/Packet", json!({"data": "900 bytes, not shown"}));
    rig.robot.place(0.0, 0.0);
    pass(2.0).await;
    camera.hang();
    pass(5.0).await;
    rig
}

struct Manual;

impl Tool for Manual {
    const NAME: &str = "manual";
    const DESCRIPTION: &str = "A page of the robot's manual.";
    type Arguments = NoArguments;

    async fn call(&self, _: NoArguments, _: &Context) -> anyhow::Result<Content> {
        Ok(Content::from("A door.").with_image(Image::from_pixels(8, 8, &[90; 64])?))
    }
}

struct DoorSwitch;

impl Tool for DoorSwitch {
    const NAME: &str = "door_switch";
    const DESCRIPTION: &str = "Whether the door's switch is closed.";
    const OBSERVES: bool = true;
    type Arguments = NoArguments;

    async fn call(&self, _: NoArguments, _: &Context) -> anyhow::Result<Content> {
        Ok("open".into())
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_without_a_picture_is_withheld() {
    let rig = Rig::start(json!({"cameras": ["front/image_raw"]})).await;
    let events: Vec<_> = rig.send(json!({})).collect().await;
    let Some(EventKind::Error(error)) = events.last() else { panic!("{events:?}") };
    assert_eq!((error.code, deltas(&events).len()), (ErrorCode::NoEvidence, 0));
    assert_has(error, FRONT);
    assert_eq!(rig.answer(json!({"cameras": []})).await.text, "All clear.");
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_fails_or_observes_nothing_grounds_no_answer() {
    let rig = blind_robot().await;
    let zoom = json!({"left": 0, "top": 0, "right": 500, "bottom": 500});
    for (tool, arguments) in [
        ("get_image", json!({})),
        ("list_topics", json!({})),
        ("watch", json!({"condition": "a door opens"})),
        ("read_topic", json!({"topic": "/rosout"})),
        ("read_topic", json!({"topic": "/front/camera_info"})),
        ("read_topic", json!({"topic": "/robot_description"})),
        ("read_topic", json!({"topic": "/tf_static"})),
        ("read_topic", json!({"topic": "/video"})),
        ("manual", json!({})),
    ] {
        // Zooming into a tool's own picture shows no more of the world than that picture did.
        rig.model.script([calling([(tool, arguments)]), calling([("zoom", zoom.clone())]), saying("true")]);
        assert_eq!(rig.error(json!({})).await.code, ErrorCode::NoEvidence, "{tool}");
        assert_eq!(rig.error(json!({"schema": boolean()})).await.code, ErrorCode::NoEvidence, "{tool}");
        rig.engine.status().watches.iter().for_each(|watch| rig.engine.cancel(&watch.id));
    }
}

#[tokio::test(start_paused = true)]
async fn another_observation_grounds_an_answer_unless_cameras_are_named() {
    let rig = blind_robot().await;
    for (tool, arguments) in
        [("get_pose", json!({})), ("read_topic", json!({"topic": "battery"})), ("door_switch", json!({}))]
    {
        let script = || rig.model.script([calling([(tool, arguments.clone())]), saying("true")]);
        script();
        assert!(rig.answer(json!({})).await.text.starts_with("[camera /front/image_raw is stale"), "{tool}");
        script();
        assert_eq!(rig.error(json!({"cameras": [FRONT]})).await.code, ErrorCode::NoEvidence, "{tool}");
        script();
        assert_eq!(rig.answer(json!({"cameras": [], "schema": boolean()})).await.json, Some(json!(true)), "{tool}");
    }
}

#[tokio::test(start_paused = true)]
async fn neither_a_photo_nor_another_camera_makes_up_for_a_named_one() {
    let rig = blind_robot().await;
    rig.robot.camera(REAR, solid(BLUE));
    pass(1.0).await;
    rig.model.script([calling([("get_image", json!({"camera": REAR}))]), saying("Yes.")]);
    let error = rig.error(json!({"cameras": [FRONT], "images": [inline_solid(GREEN)]})).await;
    assert_eq!((error.code, rig.model.last().colours()), (ErrorCode::NoEvidence, vec![GREEN, BLUE]));
}

#[tokio::test(start_paused = true)]
async fn a_photo_grounds_a_question_that_names_no_camera() {
    let rig = Rig::start(json!({})).await;
    assert_eq!(rig.answer(json!({"images": [inline_solid(GREEN)]})).await.text, "All clear.");
}

#[tokio::test(start_paused = true)]
async fn the_past_is_answered_behind_the_notice_and_never_to_a_program() {
    let rig = blind_robot().await;
    for cameras in [json!(null), json!([FRONT]), json!([])] {
        rig.model.script([calling([("look_back", json!({"seconds": 30}))]), saying("It was red.")]);
        let text = rig.answer(json!({"cameras": cameras})).await.text;
        assert!(text.starts_with("[camera /front/image_raw is stale") && text.ends_with("]\nIt was red."), "{text}");
    }
    rig.model.script([calling([("look_back", json!({"seconds": 30}))]), saying("true")]);
    assert_has(rig.error(json!({"schema": boolean()})).await, FRONT);
}

#[tokio::test(start_paused = true)]
async fn under_a_schema_a_stale_camera_is_an_error_that_names_it() {
    let rig = blind_robot().await;
    rig.robot.camera(REAR, solid(BLUE));
    pass(1.0).await;
    rig.model.script([saying("true")]);
    for cameras in [json!(null), json!([FRONT, REAR])] {
        let error = rig.error(json!({"schema": boolean(), "cameras": cameras})).await;
        assert_eq!(error.code, ErrorCode::UnreliableEvidence);
        assert_has(error, "camera /front/image_raw is stale");
    }
    assert_eq!(rig.model.count(), 0, "an answer that would be withheld is not paid for");
    assert_eq!(rig.answer(json!({"schema": boolean(), "cameras": [REAR]})).await.text, "true");
}

#[tokio::test(start_paused = true)]
async fn a_stale_pose_grounds_nothing_and_reaches_no_program() {
    let rig = Rig::start(json!({})).await;
    let pose = rig.robot.place(1.0, 2.0);
    pass(1.0).await;
    pose.abort();
    pass(10.0).await;
    let script = || rig.model.script([calling([("get_pose", json!({}))]), saying("true")]);
    script();
    assert_eq!(rig.error(json!({})).await.code, ErrorCode::NoEvidence);
    script();
    assert_has(rig.answer(json!({"cameras": []})).await.text, "[the pose of base_link is stale");
    script();
    assert_eq!(rig.error(json!({"cameras": [], "schema": boolean()})).await.code, ErrorCode::UnreliableEvidence);
}

#[tokio::test(start_paused = true)]
async fn a_robot_that_lost_all_cameras_long_ago_still_says_so() {
    let (rig, camera) = Rig::with_camera(json!({})).await;
    rig.robot.place(0.0, 0.0);
    pass(1.0).await;
    camera.unplug();
    pass(900.0).await;
    rig.model.script([calling([("get_pose", json!({}))]), saying("true")]);
    assert_has(rig.error(json!({"schema": boolean()})).await, "/front/image_raw is stale");
}

#[tokio::test(start_paused = true)]
async fn a_program_gets_no_answer_about_cameras_that_the_model_never_saw() {
    let (rig, _) = Rig::with_camera(json!({"llm.max_images": 1})).await;
    rig.robot.camera(REAR, solid(BLUE));
    rig.model.script([saying("false")]);
    let error = rig.error(json!({"schema": boolean()})).await;
    assert_eq!(error.code, ErrorCode::TooManyImages);
    assert_has(error, REAR);
    rig.model.script([calling([("get_image", json!({"camera": REAR}))]), saying("false")]);
    assert_eq!(rig.answer(json!({"schema": boolean()})).await.text, "false");
}

#[tokio::test(start_paused = true)]
async fn a_doubt_about_the_whole_node_reaches_every_answer() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    rig.robot.input().set_doubt(Some("two nodes have the same name".into()));
    assert_eq!(rig.look().await.unwrap().text, "[two nodes have the same name]\nAll clear.");
    assert_eq!(rig.error(json!({"schema": boolean(), "cameras": []})).await.code, ErrorCode::UnreliableEvidence);
}
