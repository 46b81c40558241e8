//! Node names, and what one node discovers of another's topics and publishers.

use lookout_rcl::{GenericPublisher, GenericSubscription, Node, QosProfile};

use crate::support::{
    IMAGE, RELIABLE, STRING, arguments_in, assert_bad_name, assert_fails, new_node, parse, two_nodes, unique_namespace,
    wait_for, wait_until,
};

/// The topics in the node's namespace, sorted, with the namespace removed from their names.
fn own_topics(node: &Node) -> Vec<(String, Vec<String>)> {
    let prefix = format!("{}/", node.namespace);
    let mut topics = Vec::new();
    for (name, types) in node.topics().unwrap() {
        if let Some(name) = name.strip_prefix(&prefix) {
            topics.push((name.to_owned(), types));
        }
    }
    topics.sort();
    topics
}

#[test]
fn a_node_in_the_root_namespace_has_its_default_name() {
    let name = unique_namespace().replace('/', "");
    let node = Node::new(&name, parse(&[]).unwrap()).unwrap();
    assert_eq!(node.name, name);
    assert_eq!(node.namespace, "/");
    assert_eq!(node.full_name(), format!("/{name}"));
    assert_eq!(node.logger, name);
}

#[test]
fn the_arguments_rename_a_node() {
    let top = unique_namespace();
    let node = Node::new("default", arguments_in(&format!("{top}/arm"), &["-r", "__node:=eye"])).unwrap();
    assert_eq!(node.name, "eye");
    assert_eq!(node.namespace, format!("{top}/arm"));
    assert_eq!(node.full_name(), format!("{top}/arm/eye"));
    assert_eq!(node.logger, format!("{}.arm.eye", &top[1..]));
}

#[test]
fn a_bad_node_name_is_refused() {
    for (name, cause) in [("", "empty"), ("two words", "alphanumerics"), ("7up", "number"), ("a\0b", "NUL")] {
        assert_fails(Node::new(name, arguments_in(&unique_namespace(), &[])), cause);
    }
}

#[test]
fn a_bad_topic_name_is_refused() {
    let node = new_node();
    for (topic, cause) in [("", "empty"), ("two words", "alphanumerics"), ("a//b", "repeated"), ("a\0b", "NUL")] {
        assert_bad_name(GenericPublisher::new(&node, topic, STRING, RELIABLE), cause);
        assert_bad_name(GenericSubscription::new(&node, topic, STRING, RELIABLE), cause);
    }
    assert_fails(node.publishers("/a\0b"), "NUL");
}

#[test]
fn topics_are_listed_with_their_types_while_they_have_an_endpoint() {
    let (node, observer) = two_nodes();
    let publisher = GenericPublisher::new(&node, "~/words", STRING, RELIABLE).unwrap();
    let _subscription = GenericSubscription::new(&node, "image", IMAGE, RELIABLE).unwrap();
    let words = ("first/words".to_owned(), vec![STRING.to_owned()]);
    let image = ("image".to_owned(), vec![IMAGE.to_owned()]);
    wait_until("both topics", || own_topics(&observer).len() == 2);
    assert_eq!(own_topics(&observer), [words, image.clone()]);

    drop(publisher);
    wait_until("one topic to go", || own_topics(&observer).len() == 1);
    assert_eq!(own_topics(&observer), [image]);
}

#[test]
fn a_publisher_appears_under_its_remapped_name() {
    let namespace = unique_namespace();
    let node = Node::new("eye", arguments_in(&namespace, &["-r", "old:=new"])).unwrap();
    let _publisher = GenericPublisher::new(&node, "old", STRING, RELIABLE).unwrap();
    assert_eq!(node.remap(&format!("{namespace}/old")), format!("{namespace}/new"));
    wait_until("the topic", || !own_topics(&node).is_empty());
    assert_eq!(own_topics(&node), [("new".to_owned(), vec![STRING.to_owned()])]);
    assert!(node.publishers(&format!("{namespace}/old")).unwrap().is_empty());
}

#[test]
fn publishers_are_listed_with_their_node_and_qos() {
    let (node, observer) = two_nodes();
    let cases = [
        ("best_effort", QosProfile::best_effort(1), false, false),
        ("reliable", QosProfile::reliable(1), true, false),
        ("latched", QosProfile::latched(1), true, true),
    ];
    for (name, profile, reliable, latched) in cases {
        let topic = format!("{}/{name}", node.namespace);
        let publisher = GenericPublisher::new(&node, &topic, IMAGE, profile).unwrap();
        let found = wait_for("the publisher and its node", || {
            let found = observer.publishers(&topic).unwrap();
            found.iter().any(|info| info.node.is_some()).then_some(found)
        });
        assert_eq!(found.len(), 1);
        assert_eq!(found[0].node, Some(node.full_name()));
        assert_eq!(found[0].type_name, IMAGE);
        assert_eq!((found[0].reliable, found[0].latched), (reliable, latched), "{name}");

        drop(publisher);
        wait_until("the publisher to go", || observer.publishers(&topic).unwrap().is_empty());
    }
}
