//! The wait set: its timeout, its guard condition, and which subscriptions it marks as ready.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use lookout_rcl::{GenericSubscription, WaitSet};

use crate::support::{RELIABLE, STRING, TIMEOUT, connect, new_node, publish_text, text_of};

const SHORT_TIMEOUT: Duration = Duration::from_millis(100);

fn time_a_wait(wait_set: &mut WaitSet, subscriptions: &[&GenericSubscription], timeout: Duration) -> Duration {
    let started = Instant::now();
    wait_set.wait(subscriptions, &[], timeout).unwrap();
    started.elapsed()
}

#[test]
fn an_idle_wait_lasts_for_its_timeout() {
    let node = new_node();
    let subscription = GenericSubscription::new(&node, "silent", STRING, RELIABLE).unwrap();
    let mut wait_set = WaitSet::new(&node).unwrap();
    for timeout in [Duration::ZERO, SHORT_TIMEOUT] {
        let waited = time_a_wait(&mut wait_set, &[&subscription], timeout);
        assert!((timeout..TIMEOUT).contains(&waited), "waited {waited:?} for a timeout of {timeout:?}");
        assert!(subscription.take().is_none());
    }
}

#[test]
fn a_trigger_before_the_wait_ends_that_wait_only() {
    let mut wait_set = WaitSet::new(&new_node()).unwrap();
    wait_set.guard_condition().upgrade().unwrap().trigger();
    assert!(time_a_wait(&mut wait_set, &[], TIMEOUT) < TIMEOUT);
    assert!(time_a_wait(&mut wait_set, &[], SHORT_TIMEOUT) >= SHORT_TIMEOUT);
}

#[test]
fn another_thread_ends_a_wait_however_long_its_timeout() {
    let node = new_node();
    // The last three do not fit in rcl's 64 bits of nanoseconds, or in the 32 bits of seconds that DDS has.
    for timeout in [TIMEOUT * 2, Duration::from_secs(1 << 32), Duration::from_secs(1 << 55), Duration::MAX] {
        let mut wait_set = WaitSet::new(&node).unwrap();
        let guard = wait_set.guard_condition().upgrade().unwrap();
        let (sender, ended) = mpsc::channel();
        let waiter = thread::spawn(move || sender.send(wait_set.wait(&[], &[], timeout)).unwrap());
        assert!(ended.recv_timeout(SHORT_TIMEOUT).is_err(), "a wait of {timeout:?} ended without a trigger");
        guard.trigger();
        ended.recv_timeout(TIMEOUT).expect("the trigger should end the wait").unwrap();
        waiter.join().unwrap();
    }
}

#[test]
fn the_subscriptions_may_change_between_waits() {
    let node = new_node();
    let pairs = ["a", "b", "c"].map(|topic| connect(&node, &node, topic, STRING, RELIABLE));
    let mut wait_set = WaitSet::new(&node).unwrap();
    // The set grows, is reordered, and shrinks. Each time, only its last member gets a message.
    for members in [&[0][..], &[0, 1, 2], &[2, 0, 1], &[2]] {
        let subscriptions: Vec<_> = members.iter().map(|&index| &pairs[index].1).collect();
        let (publisher, expected) = &pairs[*members.last().unwrap()];
        publish_text(publisher, &format!("{members:?}"));
        assert!(time_a_wait(&mut wait_set, &subscriptions, TIMEOUT) < TIMEOUT);
        assert_eq!(text_of(&expected.take().unwrap()), format!("{members:?}"));
        assert!(subscriptions.iter().all(|subscription| subscription.take().is_none()));
    }
}
