//! Tests of [`Transforms`], on a manual clock.

use super::*;
use crate::Stamp;
use crate::clock::ManualClock;

/// A tree whose transforms arrive when their stamps say, on a clock that is not the wall's.
struct Rig {
    tf: Transforms,
    clock: Arc<ManualClock>,
}

impl std::ops::Deref for Rig {
    type Target = Transforms;

    fn deref(&self) -> &Transforms {
        &self.tf
    }
}

fn time(seconds: f64) -> Time {
    Time::from_nanos((seconds * 1e9).round() as i64)
}

fn tree_in(namespace: &str) -> Rig {
    let clock = Arc::new(ManualClock::at(time(0.0)));
    Rig { tf: Transforms::new(None, namespace, Duration::ZERO, clock.clone()), clock }
}

fn add_from(tf: &Rig, publisher: u128, parent: &str, child: &str, x: f64, seconds: Option<f64>) {
    tf.clock.advance_to(time(seconds.unwrap_or(0.0)));
    let transform = StampedTransform {
        parent: parent.into(),
        child: child.into(),
        translation: DVec3::X * x,
        rotation: DQuat::IDENTITY,
        stamp_ns: seconds.map(|seconds| time(seconds).as_nanos() as u64),
    };
    tf.add(&transform, Arrival { time: tf.clock.now(), sent_ns: None, publisher, sequence: None });
}

fn add(tf: &Rig, parent: &str, child: &str, x: f64, seconds: Option<f64>) {
    add_from(tf, 1, parent, child, x, seconds);
}

/// The x of a frame in `odom`, or `None` if it is in doubt.
fn x(tf: &Rig, frame: &str) -> Option<f64> {
    tf.lookup(frame, "odom").unwrap().trusted().map(|pose| pose.translation.x)
}

fn x_at(tf: &Rig, seconds: f64) -> Option<f64> {
    let moment = Moment { time: time(seconds), stamp: Stamp::Other(time(seconds).as_nanos()) };
    let pose = tf.lookup_at("base_link", "odom", moment).ok()?;
    pose.trusted().map(|pose| crate::text::rounded(pose.translation.x, 6))
}

/// Drives at 1 m/s, with ten transforms a second.
fn drive(tf: &Rig, publisher: u128, tenths: std::ops::RangeInclusive<u32>, offset: f64) {
    for seconds in tenths.map(|tenth| f64::from(tenth) / 10.0) {
        add_from(tf, publisher, "odom", "base_link", seconds + offset, Some(seconds));
    }
}

#[test]
fn the_pose_follows_a_clock_that_is_set_back_or_stands_still() {
    let tf = tree_in("/");
    add(&tf, "base_link", "laser", 0.5, None);
    drive(&tf, 1, 990..=1000, 0.0);
    drive(&tf, 1, 50..=52, 0.0);
    assert_eq!(x(&tf, "laser"), Some(5.7));
    add(&tf, "odom", "base_link", 5.5, Some(5.2));
    assert_eq!(x(&tf, "laser"), Some(6.0));
}

#[test]
fn a_late_transform_takes_its_place_and_erases_nothing() {
    let tf = tree_in("/");
    drive(&tf, 1, 10..=100, 0.0);
    for seconds in [1.0, 9.0, 4.0, 3.0, 2.0] {
        add(&tf, "base_link", "tag", seconds, Some(seconds));
    }
    let tf_with_gap = tree_in("/");
    for seconds in [1.0, 2.0, 4.0, 5.0, 3.0] {
        add(&tf_with_gap, "odom", "base_link", seconds * seconds, Some(seconds));
    }
    assert_eq!((x_at(&tf, 5.55), x_at(&tf_with_gap, 3.0)), (Some(5.55), Some(9.0)));
    assert_eq!(x(&tf_with_gap, "base_link"), Some(25.0));
}

#[test]
fn a_stamp_between_two_transforms_is_interpolated() {
    let tf = tree_in("/");
    add(&tf, "/odom", "base_link", 0.0, Some(1.0));
    add(&tf, "odom", "/base_link", 2.0, Some(3.0));
    assert_eq!(x_at(&tf, 1.5), Some(0.5));
}

#[test]
fn no_pose_is_made_up_for_an_outage_unless_nothing_moved() {
    let tf = tree_in("/");
    for (position, seconds) in [(-1.0, 0.5), (0.0, 1.0), (2.0, 2.0), (5.0, 9.0), (5.0, 19.0)] {
        add(&tf, "odom", "base_link", position, Some(seconds));
    }
    assert_eq!(
        [1.5, 2.1, 4.0, 9.0, 14.0, 19.3].map(|seconds| x_at(&tf, seconds)),
        [Some(1.0), Some(2.2), None, Some(5.0), Some(5.0), None]
    );
}

#[test]
fn no_pose_is_made_up_across_a_jump() {
    let tf = tree_in("/");
    drive(&tf, 1, 10..=20, 0.0);
    drive(&tf, 1, 21..=30, 4.0);
    assert_eq!([1.95, 2.05, 2.1, 2.15].map(|seconds| x_at(&tf, seconds)), [Some(1.95), None, Some(6.1), Some(6.15)]);
}

#[test]
fn two_sources_that_disagree_are_a_doubt_even_behind_one_publisher() {
    for (publisher, offset, is_trusted) in [(2, 3.6, false), (2, 0.15, false), (1, 3.6, false), (2, 0.0, true)] {
        let tf = tree_in("/");
        for tenth in 10..=30 {
            drive(&tf, 1, tenth..=tenth, 0.0);
            if tenth % 10 == 5 {
                drive(&tf, publisher, tenth..=tenth, offset);
            }
        }
        assert_eq!((x(&tf, "base_link").is_some(), x_at(&tf, 2.0).is_some()), (is_trusted, is_trusted), "{offset}");
    }
}

#[test]
fn a_publisher_that_takes_over_is_no_rival() {
    let tf = tree_in("/");
    drive(&tf, 1, 10..=20, 0.0);
    drive(&tf, 2, 22..=30, 4.0);
    assert_eq!((x_at(&tf, 1.5), x(&tf, "base_link")), (Some(1.5), Some(7.0)));
}

#[test]
fn a_static_rival_counts_for_as_long_as_its_publisher_runs() {
    for (still_runs, expected) in [(true, None), (false, Some(2.0))] {
        let tf = tree_in("/");
        add_from(&tf, 1, "odom", "camera", 1.0, None);
        add_from(&tf, 2, "odom", "camera", 2.0, None);
        tf.clock.advance_to(time(1.0));
        assert_eq!((x(&tf, "camera"), tf.should_resubscribe_static()), (None, true));
        if still_runs {
            add_from(&tf, 1, "odom", "camera", 1.0, None);
        }
        add_from(&tf, 2, "odom", "camera", 2.0, None);
        tf.clock.advance_to(time(7.0));
        assert_eq!((tf.should_resubscribe_static(), x(&tf, "camera")), (false, expected));
    }
}

#[test]
fn a_static_transform_that_is_replaced_still_holds_for_its_time() {
    let tf = tree_in("/");
    add(&tf, "odom", "base_link", 1.0, None);
    tf.clock.advance_to(time(5.0));
    add(&tf, "odom", "base_link", 2.0, None);
    assert_eq!((x_at(&tf, 4.0), x_at(&tf, 5.0), x(&tf, "base_link")), (Some(1.0), Some(2.0), Some(2.0)));
}

#[test]
fn only_a_frame_on_another_body_is_another_robots() {
    let tf = tree_in("/");
    for (parent, child) in [("base_footprint", "base_link"), ("base_footprint", "low"), ("base_link", "ur/base_link")] {
        add(&tf, parent, child, 0.0, None);
    }
    for (parent, child) in
        [("ur/base_link", "wrist"), ("map", "ceiling"), ("r2/base_link", "r2/eye"), ("r3_base_link", "eye3")]
    {
        add(&tf, parent, child, 0.0, None);
    }
    for body in ["base_footprint", "r2/base_link", "r3_base_link"] {
        add(&tf, "map", body, 0.0, Some(1.0));
    }
    let frames = ["low", "wrist", "ceiling", "unknown", "r2/eye", "eye3"];
    assert_eq!(frames.map(|frame| tf.is_on_other_robot(frame)), [false, false, false, false, true, true]);
}

#[test]
fn a_frame_can_change_its_parent_but_not_close_a_loop() {
    let tf = tree_in("/");
    add(&tf, "odom", "table", 3.0, None);
    add(&tf, "odom", "hand", 1.0, None);
    add(&tf, "table", "cup", 0.0, Some(1.0));
    add(&tf, "hand", "cup", 0.0, Some(2.0));
    add(&tf, "cup", "odom", 9.0, None);
    add(&tf, "odom", "hand", f64::NAN, None);
    assert_eq!(x(&tf, "cup"), Some(1.0));
    assert_eq!(tf.map_frame_of("cup"), "odom");
}

#[test]
fn short_lived_frames_push_out_neither_old_nor_new_live_ones() {
    for stamp in [Some(1.0), None] {
        let tf = tree_in("/");
        add(&tf, "odom", "base_link", 1.0, Some(1.0));
        add(&tf, "base_link", "laser", 0.5, None);
        tf.clock.advance_to(time(1.1));
        for number in 0..5000 {
            add(&tf, "base_link", &format!("tag{number}"), 0.0, stamp);
        }
        add(&tf, "map", "odom", 10.0, Some(1.0));
        assert_eq!(tf.lookup("laser", "map").unwrap().ignore_doubt().translation.x, 11.5);
        assert!(tf.tree.lock().links.len() <= tree::MAX_FRAMES);
        assert!(tf.limit_reached().unwrap().contains("4096 TF frames"));
    }
}

#[test]
fn the_robot_is_not_guessed_among_several() {
    let tf = tree_in("/");
    add(&tf, "odom", "r1/base_link", 1.0, None);
    assert_eq!(tf.robot_frame(), "r1/base_link");
    add(&tf, "odom", "r2/base_link", 2.0, None);
    assert!(matches!(tf.lookup(&tf.robot_frame(), "odom"), Err(TfError::UnknownFrame { .. })));
}

#[test]
fn a_namespaced_robot_takes_only_its_own_prefix() {
    let tf = tree_in("/r2");
    add(&tf, "odom", "r1/base_link", 1.0, None);
    assert_eq!(tf.robot_frame(), "base_link");
    add(&tf, "odom", "base_link", 1.0, None);
    add(&tf, "odom", "r2/base_link", 2.0, None);
    assert_eq!(tf.robot_frame(), "r2/base_link");
}
