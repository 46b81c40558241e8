//! The service server: taking requests, and getting each response to the client that asked.

use std::sync::Arc;
use std::time::Duration;

use lookout_rcl::{Node, RequestId, Service, WaitSet};

use crate::client::SetBoolClient;
use crate::support::{SET_BOOL, TIMEOUT, assert_bad_name, assert_fails, new_node, wait_for};

fn serve() -> (Arc<Node>, Service, SetBoolClient) {
    let node = new_node();
    let service = Service::new(&node, "switch", SET_BOOL).unwrap();
    let client = SetBoolClient::connect(&node.namespace, "switch");
    (node, service, client)
}

fn next_request(node: &Arc<Node>, service: &Service) -> (RequestId, bool) {
    let mut wait_set = WaitSet::new(node).unwrap();
    let (id, cdr) = wait_for("a request", || {
        wait_set.wait(&[], &[service], TIMEOUT).unwrap();
        service.take()
    });
    (id, lookout_cdr::decode(&cdr).unwrap())
}

fn response(success: bool, message: &str) -> Vec<u8> {
    lookout_cdr::encode(&(success, message))
}

#[test]
fn a_bad_service_name_is_refused() {
    let node = new_node();
    assert_bad_name(Service::new(&node, "two words", SET_BOOL), "alphanumerics");
    assert_fails(Service::new(&node, "a\0b", SET_BOOL), "NUL");
}

#[test]
fn an_idle_service_has_nothing_to_take() {
    let node = new_node();
    let service = Service::new(&node, "switch", SET_BOOL).unwrap();
    assert!(service.take().is_none());
    WaitSet::new(&node).unwrap().wait(&[], &[&service], Duration::ZERO).unwrap();
    assert!(service.take().is_none());
}

#[test]
fn responses_in_any_order_reach_the_clients_that_asked() {
    let (node, service, first) = serve();
    let second = SetBoolClient::connect(&node.namespace, "switch");
    let first_number = first.send(true);
    let (first_id, first_data) = next_request(&node, &service);
    let second_number = second.send(false);
    let (second_id, second_data) = next_request(&node, &service);
    assert_eq!((first_data, second_data), (true, false));

    service.respond(second_id, response(false, "for the second"));
    service.respond(first_id, response(true, "for the first"));
    assert_eq!(first.receive(), (first_number, true, "for the first".into()));
    assert_eq!(second.receive(), (second_number, false, "for the second".into()));
}

#[test]
fn a_burst_deeper_than_rcls_default_queue_is_not_lost() {
    let (node, service, client) = serve();
    let sent: Vec<_> = (0..50).map(|index| index % 3 == 0).map(|data| (client.send(data), data)).collect();
    for (number, data) in sent {
        let (id, received) = next_request(&node, &service);
        assert_eq!(received, data);
        service.respond(id, response(data, "done"));
        assert_eq!(client.receive(), (number, data, "done".into()));
    }
    assert!(service.take().is_none());
}

#[test]
fn a_malformed_response_is_not_sent() {
    let (node, service, client) = serve();
    let number = client.send(true);
    let (id, _) = next_request(&node, &service);
    service.respond(id, response(false, "truncated")[..14].to_vec());
    service.respond(id, Vec::new());
    service.respond(id, response(true, "whole"));
    assert_eq!(client.receive(), (number, true, "whole".into()));
}

#[test]
fn a_client_that_leaves_does_not_stop_the_service() {
    let (node, service, leaver) = serve();
    leaver.send(true);
    let (id, _) = next_request(&node, &service);
    drop(leaver);
    service.respond(id, response(true, "too late"));

    let client = SetBoolClient::connect(&node.namespace, "switch");
    let number = client.send(false);
    let (id, _) = next_request(&node, &service);
    service.respond(id, response(false, "in time"));
    assert_eq!(client.receive(), (number, false, "in time".into()));
}
