//! Scans and costmaps mean what REP 117 and Nav2 say.

use lookout::frame::Header;
use lookout::sensors::{Map, MapUpdate, MessageKind, Scan, SensorMessage};
use serde_json::{Value, json};

use crate::support::*;

const COSTMAP: &str = "/global_costmap/costmap";
const UPDATES: &str = "/global_costmap/costmap_updates";

/// What `get_scan` makes of a beam for each degree, from -180 on.
async fn scan_with(range: impl Fn(i32) -> f32) -> Value {
    let rig = Rig::start(json!({})).await;
    let scan = Scan {
        header: Header { stamp_ns: 0, frame_id: "base_link".into() },
        angle_min: -std::f64::consts::PI,
        angle_max: 179f64.to_radians(),
        angle_increment: 1f64.to_radians(),
        range_min: 0.15,
        range_max: 10.0,
        ranges: (-180..180).map(range).collect(),
    };
    rig.robot.offer("/scan", MessageKind::Scan, SensorMessage::Scan(scan));
    pass(0.5).await;
    rig.call(json!({"cameras": []}), "get_scan", json!({})).await
}

#[tokio::test(start_paused = true)]
async fn negative_infinity_is_an_obstacle_within_the_minimum_range() {
    let result = scan_with(|degree| if degree.abs() < 20 { f32::NEG_INFINITY } else { 5.0 }).await;
    assert_eq!(result["nearest"]["ahead"]["range_m"], 0.15);
    assert_has(&result["nearest"]["ahead"]["too_close"], "may be touching");
    assert!(result["obstacle_straight_ahead_m"].as_f64().unwrap() <= 0.15);
    assert_eq!(result["nearest"]["left"]["range_m"], 5.0);
}

#[tokio::test(start_paused = true)]
async fn invalid_ranges_are_neither_obstacles_nor_free_space() {
    for invalid in [f32::NAN, 0.0, 0.05, 11.0] {
        let result = scan_with(|degree| if degree.abs() < 20 { invalid } else { f32::INFINITY }).await;
        assert_has(&result["nearest"]["ahead"], "unknown");
        assert_has(&result["straight_ahead"], "not known to be free");
        assert_eq!(result["nearest"]["left"], "none seen");
    }
    assert_eq!(scan_with(|_| f32::INFINITY).await.get("straight_ahead"), None);
}

/// A corridor of 4 m, with one row of costs: a lethal cell at `wall`, and inflation before it.
fn grid(wall: usize) -> SensorMessage {
    let cost = |column: usize| match wall.abs_diff(column) {
        0 => 100,
        1..=2 => 99,
        3..=8 => 80,
        _ => 0,
    };
    SensorMessage::Map(Map {
        header: Header { stamp_ns: 0, frame_id: "map".into() },
        size: (40, 10),
        resolution: 0.1,
        origin: Default::default(),
        cells: (0..400)
            .map(|index| if index / 40 == 5 { cost(index % 40) } else { 0 })
            .map(i8::cast_unsigned)
            .collect(),
    })
}

async fn rig_in_corridor() -> Rig {
    let rig = Rig::start(json!({})).await;
    rig.robot.place(0.05, 0.55);
    rig.robot.advertise(COSTMAP, MessageKind::Map.type_name());
    rig.robot.advertise(UPDATES, MessageKind::MapUpdate.type_name());
    pass(1.0).await;
    rig
}

/// Sends the latched grid as soon as it is subscribed to, and each second then the other, if any.
fn publish_like_nav2(rig: &Rig, latched: SensorMessage, current: Option<SensorMessage>) {
    let robot = rig.robot.clone();
    tokio::spawn(async move {
        until("a subscriber", || robot.is_subscribed(COSTMAP)).await;
        robot.publish(COSTMAP, latched, 1);
        while let Some(current) = &current {
            pass(1.0).await;
            robot.publish(COSTMAP, current.clone(), 1);
        }
    });
}

async fn get_map(rig: &Rig, topic: &str) -> Value {
    rig.call(json!({"cameras": []}), "get_map", json!({"topic": topic})).await
}

#[tokio::test(start_paused = true)]
async fn only_lethal_cells_of_the_current_costmap_are_obstacles() {
    let rig = rig_in_corridor().await;
    rig.robot.offer("/map", MessageKind::Map, grid(20));
    assert!(!rig.robot.is_subscribed(COSTMAP));
    publish_like_nav2(&rig, grid(35), Some(grid(20)));

    let result = get_map(&rig, COSTMAP).await;
    assert_eq!((&result["obstacle_straight_ahead_m"], result.get("stale")), (&json!(2.0), None));
    assert_eq!(get_map(&rig, "/map").await["obstacle_straight_ahead_m"], 1.2, "in a map, 80 is occupied");
    pass(10.0).await;
    assert!(!rig.robot.is_subscribed(COSTMAP), "Nav2 works for as long as someone subscribes");
}

#[tokio::test(start_paused = true)]
async fn updates_from_before_the_question_are_in_the_grid() {
    let rig = rig_in_corridor().await;
    let update = |x, cost| SensorMessage::MapUpdate(MapUpdate { corner: (x, 5), size: (1, 1), cells: vec![cost] });
    publish_like_nav2(&rig, grid(35), None);
    rig.robot.publish(UPDATES, update(0, 0), 1);
    pass(1.0).await;
    for (x, cost) in [(10, 100), (15, 100), (10, 0), (40, 100), (-1, 100)] {
        rig.robot.publish(UPDATES, update(x, cost), 1);
        pass(20.0).await;
    }
    rig.robot.publish(UPDATES, update(0, 0), 1);
    assert_eq!(get_map(&rig, COSTMAP).await["obstacle_straight_ahead_m"], 1.5);
}

#[tokio::test(start_paused = true)]
async fn a_costmap_that_is_only_latched_is_stale() {
    let rig = rig_in_corridor().await;
    publish_like_nav2(&rig, grid(35), None);
    let result = get_map(&rig, COSTMAP).await;
    assert_eq!(result["obstacle_straight_ahead_m"], 3.5);
    assert_has(&result["stale"], "nothing new");
}
