//! Creating and dropping entities, in any order and on any thread. Run these under valgrind to check for leaks.

use std::sync::{Arc, Barrier};
use std::thread;

use lookout_rcl::{
    GenericPublisher, GenericSubscription, GuardCondition, Node, PublisherInfo, QosProfile, RclError, RequestId,
    RosArguments, Service, TakenMessage, WaitSet,
};

use crate::support::{
    RELIABLE, SET_BOOL, STRING, TIMEOUT, arguments_in, connect, new_node, next_text, publish_text, text_of,
    unique_namespace, wait_until,
};

const fn assert_send<T: Send>() {}
const fn assert_send_and_sync<T: Send + Sync>() {}

const _: () = {
    assert_send_and_sync::<GenericPublisher>();
    assert_send_and_sync::<GuardCondition>();
    assert_send_and_sync::<Node>();
    assert_send_and_sync::<PublisherInfo>();
    assert_send_and_sync::<QosProfile>();
    assert_send_and_sync::<RclError>();
    assert_send_and_sync::<RequestId>();
    assert_send_and_sync::<RosArguments>();
    assert_send_and_sync::<TakenMessage>();
    assert_send::<GenericSubscription>();
    assert_send::<Service>();
    assert_send::<WaitSet>();
};

/// A `Sync` type has both implementations of this trait, so naming `CHECK` on it is ambiguous and does not compile.
trait NotSync<Marker> {
    const CHECK: () = ();
}
impl<T> NotSync<()> for T {}
impl<T: Sync> NotSync<u8> for T {}

// rcl does not allow two threads to use one of these at once.
const _: () = <GenericSubscription as NotSync<_>>::CHECK;
const _: () = <Service as NotSync<_>>::CHECK;
const _: () = <WaitSet as NotSync<_>>::CHECK;

#[test]
fn entities_work_on_another_thread_after_the_nodes_handle_is_dropped() {
    let node = new_node();
    let (publisher, subscription) = connect(&node, &node, "words", STRING, RELIABLE);
    let service = Service::new(&node, "switch", SET_BOOL).unwrap();
    let mut wait_set = WaitSet::new(&node).unwrap();
    let weak_node = Arc::downgrade(&node);
    drop(node);

    let worker = thread::spawn(move || {
        publish_text(&publisher, "still here");
        wait_set.wait(&[&subscription], &[&service], TIMEOUT).unwrap();
        assert!(service.take().is_none());
        subscription.take().unwrap()
    });
    let message = worker.join().unwrap();
    assert!(weak_node.upgrade().is_none());
    assert_eq!(text_of(&message), "still here");
}

#[test]
fn any_entity_can_be_the_last_to_hold_the_node() {
    for last in 0..4 {
        let node = new_node();
        let mut entities: Vec<Box<dyn Send>> = vec![
            Box::new(GenericPublisher::new(&node, "words", STRING, RELIABLE).unwrap()),
            Box::new(GenericSubscription::new(&node, "words", STRING, RELIABLE).unwrap()),
            Box::new(Service::new(&node, "switch", SET_BOOL).unwrap()),
            Box::new(WaitSet::new(&node).unwrap()),
        ];
        let survivor = entities.remove(last);
        let weak_node = Arc::downgrade(&node);
        drop((node, entities));
        assert_eq!(weak_node.strong_count(), 1);
        drop(survivor);
        assert_eq!(weak_node.strong_count(), 0);
    }
}

#[test]
fn a_guard_condition_may_outlive_its_wait_set() {
    let wait_set = WaitSet::new(&new_node()).unwrap();
    let weak_guard = wait_set.guard_condition();
    let guard = weak_guard.upgrade().unwrap();
    drop(wait_set);
    guard.trigger();
    drop(guard);
    assert!(weak_guard.upgrade().is_none());
}

#[test]
fn threads_create_and_drop_entities_on_one_node_and_leave_nothing_behind() {
    let node = new_node();
    thread::scope(|scope| {
        for worker in 0..4 {
            let node = &node;
            scope.spawn(move || {
                for round in 0..10 {
                    let (publisher, subscription) = connect(node, node, &format!("words{worker}"), STRING, RELIABLE);
                    let _service = Service::new(node, &format!("switch{worker}"), SET_BOOL).unwrap();
                    let _wait_set = WaitSet::new(node).unwrap();
                    publish_text(&publisher, &round.to_string());
                    assert_eq!(next_text(&subscription), round.to_string());
                }
            });
        }
    });
    assert_eq!(Arc::strong_count(&node), 1);
    let prefix = format!("{}/", node.namespace);
    wait_until("the topics to go", || !node.topics().unwrap().iter().any(|(name, _)| name.starts_with(&prefix)));
}

#[test]
fn nodes_can_be_created_on_several_threads_at_once() {
    let namespace = unique_namespace();
    let names = ["a", "b", "c"];
    let start = Barrier::new(names.len());
    let [a, b, c] = thread::scope(|scope| {
        let creators = names.map(|name| {
            let (arguments, start) = (arguments_in(&namespace, &[]), &start);
            scope.spawn(move || {
                start.wait();
                Node::new(name, arguments).unwrap()
            })
        });
        creators.map(|creator| creator.join().unwrap())
    });
    for (from, to) in [(&a, &b), (&b, &c), (&c, &a)] {
        let (publisher, subscription) = connect(from, to, &from.name, STRING, RELIABLE);
        publish_text(&publisher, &from.name);
        assert_eq!(next_text(&subscription), from.name);
    }
}

#[test]
fn a_node_can_be_created_and_dropped_repeatedly_under_one_name() {
    let namespace = unique_namespace();
    for round in 0..10 {
        let node = Node::new("again", arguments_in(&namespace, &[])).unwrap();
        let (publisher, subscription) = connect(&node, &node, "words", STRING, QosProfile::latched(10));
        publish_text(&publisher, &round.to_string());
        assert_eq!(next_text(&subscription), round.to_string());
        assert_eq!(node.publishers(&format!("{namespace}/words")).unwrap().len(), 1);
    }
}
