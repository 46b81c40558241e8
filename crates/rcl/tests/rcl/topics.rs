//! Publishing and taking messages, whole or split, under each quality of service.

use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use lookout_cdr::{HeaderMsg, TimeMsg};
use lookout_rcl::{GenericPublisher, GenericSubscription, QosProfile};

use crate::support::{
    IMAGE, RELIABLE, STRING, connect, error_of, new_node, next_message, next_text, publish_text, text_of, two_nodes,
    wait_for, wait_for_message, wait_until, wall_clock_ns,
};

/// A serialised `sensor_msgs/msg/Image`. Its strings have lengths that need padding after them.
fn image(pixels: &[u8]) -> Vec<u8> {
    let header = HeaderMsg { stamp: TimeMsg { sec: 12, nanosec: 34 }, frame_id: "camera".into() };
    let (height, width, is_bigendian, step) = (480_u32, 640_u32, 0_u8, 640_u32);
    lookout_cdr::encode(&(header, height, width, "mono8", is_bigendian, step, pixels))
}

/// The period is prime, so that pixels that are shifted by a row or by a power of two do not compare equal.
fn pixels() -> Vec<u8> {
    (0..640 * 480).map(|index| (index % 251) as u8).collect()
}

#[test]
fn a_message_arrives_unchanged_with_its_times() {
    let (from, to) = two_nodes();
    let (publisher, subscription) = connect(&from, &to, "image", IMAGE, RELIABLE);
    let cdr = image(&pixels());
    let before = wall_clock_ns();
    publisher.publish(&cdr).unwrap();
    wait_for_message(&to, &subscription);
    let message = subscription.take().unwrap();

    assert!(message.cdr == cdr, "the bytes differ");
    let times = [before, message.sent_ns.unwrap(), message.received_ns.unwrap(), wall_clock_ns()];
    assert!(times.is_sorted(), "{times:?}");
    assert!(subscription.take().is_none());
}

#[test]
fn messages_are_numbered_for_each_publisher() {
    let (from, to) = two_nodes();
    let (first, subscription) = connect(&from, &to, "words", STRING, RELIABLE);
    let sibling = GenericPublisher::new(&from, "words", STRING, RELIABLE).unwrap();
    let stranger = GenericPublisher::new(&to, "words", STRING, RELIABLE).unwrap();
    let messages = [&first, &first, &sibling, &stranger].map(|publisher| {
        wait_until("the subscription to be matched", || publisher.has_subscribers());
        publish_text(publisher, "hello");
        next_message(&subscription)
    });

    assert_eq!(messages.each_ref().map(|message| message.sequence), [1, 2, 1, 1].map(Some));
    let [first, first_again, sibling, stranger] = messages.map(|message| message.publisher);
    assert_eq!(first, first_again);
    assert_ne!(first, sibling);
    // The first 12 of the 16 bytes identify the participant.
    assert_eq!(first >> 32, sibling >> 32);
    assert_ne!(first >> 32, stranger >> 32);
}

#[test]
fn has_subscribers_follows_the_subscription() {
    let (from, to) = two_nodes();
    let publisher = GenericPublisher::new(&from, "words", STRING, RELIABLE).unwrap();
    assert!(!publisher.has_subscribers());
    let subscription = GenericSubscription::new(&to, "words", STRING, RELIABLE).unwrap();
    wait_until("the subscription to be matched", || publisher.has_subscribers());
    drop(subscription);
    wait_until("the subscription to go", || !publisher.has_subscribers());
}

#[test]
fn take_asks_the_middleware_only_when_a_message_is_expected() {
    let node = new_node();
    let (publisher, subscription) = connect(&node, &node, "words", STRING, RELIABLE);
    publish_text(&publisher, "one");
    assert!(subscription.take().is_none());
    assert!(subscription.take_split("data").unwrap().is_none());
    let message = wait_for("the message", || {
        subscription.expect_message();
        subscription.take()
    });
    assert_eq!(text_of(&message), "one");
}

#[test]
fn split_bytes_are_equal_and_outlive_the_subscription_and_the_node() {
    let (from, to) = two_nodes();
    let (publisher, subscription) = connect(&from, &to, "image", IMAGE, RELIABLE);
    publisher.publish(&image(&pixels())).unwrap();
    wait_for_message(&to, &subscription);
    let (message, bytes) = subscription.take_split("data").unwrap().unwrap();
    assert!(subscription.take_split("data").unwrap().is_none());

    let node = Arc::downgrade(&to);
    drop((publisher, subscription, from, to));
    assert!(node.upgrade().is_none());
    assert_eq!(message.sequence, Some(1));
    assert_eq!(message.cdr, image(&[]));
    thread::spawn(move || assert!(bytes == pixels(), "the pixels differ")).join().unwrap();
}

#[test]
fn an_empty_field_splits_into_no_bytes() {
    let node = new_node();
    let (publisher, subscription) = connect(&node, &node, "image", IMAGE, RELIABLE);
    publisher.publish(&image(&[])).unwrap();
    wait_for_message(&node, &subscription);
    let (message, bytes) = subscription.take_split("data").unwrap().unwrap();
    assert_eq!(message.cdr, image(&[]));
    assert!(bytes.is_empty());
}

#[test]
fn only_a_sequence_of_bytes_can_be_split_off() {
    let node = new_node();
    let (publisher, subscription) = connect(&node, &node, "image", IMAGE, RELIABLE);
    for field in ["pixels", "", "encoding", "is_bigendian", "header"] {
        publisher.publish(&image(&[1, 2, 3])).unwrap();
        wait_for_message(&node, &subscription);
        assert_eq!(error_of(subscription.take_split(field)), format!("the message has no uint8[] field named {field}"));
    }
    publisher.publish(&image(&[4, 5, 6])).unwrap();
    wait_for_message(&node, &subscription);
    assert_eq!(subscription.take_split("data").unwrap().unwrap().1, vec![4, 5, 6]);
}

#[test]
fn a_fixed_array_of_bytes_cannot_be_split_off() {
    let node = new_node();
    let (publisher, subscription) = connect(&node, &node, "id", "unique_identifier_msgs/msg/UUID", RELIABLE);
    publisher.publish(&lookout_cdr::encode(&[0xff_u8; 16])).unwrap();
    wait_for_message(&node, &subscription);
    assert_eq!(error_of(subscription.take_split("uuid")), "the message has no uint8[] field named uuid");
}

#[test]
fn take_split_skips_a_truncated_message() {
    let node = new_node();
    let (publisher, subscription) = connect(&node, &node, "image", IMAGE, RELIABLE);
    publisher.publish(&image(&[9; 100])[..60]).unwrap();
    publisher.publish(&image(&[1, 2, 3])).unwrap();
    let (_, bytes) = wait_for("the whole message", || {
        subscription.expect_message();
        subscription.take_split("data").unwrap()
    });
    assert_eq!(bytes, vec![1, 2, 3]);
}

#[test]
fn only_a_latched_subscription_gets_earlier_messages_up_to_the_publishers_depth() {
    let (from, to) = two_nodes();
    let publisher = GenericPublisher::new(&from, "words", STRING, QosProfile::latched(2)).unwrap();
    for text in ["one", "two", "three"] {
        publish_text(&publisher, text);
    }
    let volatile = GenericSubscription::new(&to, "words", STRING, RELIABLE).unwrap();
    wait_until("the subscription to be matched", || publisher.has_subscribers());
    let latched = GenericSubscription::new(&to, "words", STRING, QosProfile::latched(10)).unwrap();
    assert_eq!([next_text(&latched), next_text(&latched)], ["two", "three"]);

    publish_text(&publisher, "four");
    assert_eq!([next_text(&latched), next_text(&volatile)], ["four", "four"]);
}

#[test]
fn a_latched_message_expires_after_its_lifespan() {
    let node = new_node();
    let profile = QosProfile { lifespan: Duration::from_millis(50), ..QosProfile::latched(1) };
    let expiring = GenericPublisher::new(&node, "words", STRING, profile).unwrap();
    let lasting = GenericPublisher::new(&node, "words", STRING, QosProfile::latched(1)).unwrap();
    publish_text(&expiring, "expiring");
    publish_text(&lasting, "lasting");
    wait_until("a new subscription to get only the lasting message", || {
        let subscription = GenericSubscription::new(&node, "words", STRING, QosProfile::latched(10)).unwrap();
        wait_until("the subscription to be matched", || expiring.has_subscribers());
        next_text(&subscription) == "lasting" && subscription.take_now().is_none()
    });
}

#[test]
fn a_best_effort_subscription_hears_a_reliable_publisher() {
    let (from, to) = two_nodes();
    let publisher = GenericPublisher::new(&from, "words", STRING, RELIABLE).unwrap();
    let subscription = GenericSubscription::new(&to, "words", STRING, QosProfile::best_effort(1)).unwrap();
    // Best effort may lose any one message, so keep publishing.
    let message = wait_for("a message", || {
        publish_text(&publisher, "hello");
        subscription.take_now()
    });
    assert_eq!(text_of(&message), "hello");
}

#[test]
fn a_reliable_subscription_does_not_hear_a_best_effort_publisher() {
    let (from, to) = two_nodes();
    let reliable = GenericSubscription::new(&to, "words", STRING, RELIABLE).unwrap();
    let witness = GenericSubscription::new(&to, "words", STRING, QosProfile::best_effort(1)).unwrap();
    let publisher = GenericPublisher::new(&from, "words", STRING, QosProfile::best_effort(1)).unwrap();
    let message = wait_for("a message for the best-effort subscription", || {
        publish_text(&publisher, "hello");
        witness.take_now()
    });
    assert_eq!(text_of(&message), "hello");

    drop(witness);
    wait_until("the publisher to have no match", || !publisher.has_subscribers());
    assert!(reliable.take_now().is_none());
}

#[test]
fn threads_share_a_publisher_and_each_ones_messages_stay_in_order() {
    const THREADS: usize = 4;
    const MESSAGES: usize = 50;
    let (from, to) = two_nodes();
    let (publisher, subscription) = connect(&from, &to, "words", STRING, QosProfile::reliable(THREADS * MESSAGES));
    let start = Barrier::new(THREADS);
    let mut received = vec![Vec::new(); THREADS];
    thread::scope(|scope| {
        for sender in 0..THREADS {
            let (publisher, start) = (&publisher, &start);
            scope.spawn(move || {
                start.wait();
                for number in 0..MESSAGES {
                    publish_text(publisher, &format!("{sender} {number}"));
                }
            });
        }
        for _ in 0..THREADS * MESSAGES {
            let text = next_text(&subscription);
            let (sender, number) = text.split_once(' ').unwrap();
            received[sender.parse::<usize>().unwrap()].push(number.parse::<usize>().unwrap());
        }
    });
    assert_eq!(received, vec![Vec::from_iter(0..MESSAGES); THREADS]);
    assert!(subscription.take_now().is_none());
}
