//! Loading types by name: their fields, and the names that are refused.

use std::sync::Arc;

use lookout_cdr::json::{Field, Kind, Repeat};
use lookout_rcl::{GenericPublisher, GenericSubscription, Node, Service, fields_of};

use crate::support::{RELIABLE, SET_BOOL, STRING, assert_fails, error_of, isolate, new_node};

/// Writes a type's fields on one line, with nested messages in braces.
fn layout_of(name: &str) -> String {
    isolate();
    describe(&fields_of(name).unwrap())
}

fn describe(fields: &[Field]) -> String {
    let mut parts = Vec::new();
    for field in fields {
        let kind = match &field.kind {
            Kind::Bool => "bool".into(),
            Kind::Unsigned(bytes) => format!("u{}", bytes * 8),
            Kind::Signed(bytes) => format!("i{}", bytes * 8),
            Kind::F32 => "f32".into(),
            Kind::F64 => "f64".into(),
            Kind::Text => "text".into(),
            Kind::Message(inner) => format!("{{{}}}", describe(inner)),
            Kind::Unsupported => "unsupported".into(),
        };
        let repeat = match field.repeat {
            Repeat::Once => String::new(),
            Repeat::Fixed(count) => format!("[{count}]"),
            Repeat::Sequence => "[]".into(),
        };
        parts.push(format!("{}: {kind}{repeat}", field.name));
    }
    parts.join(", ")
}

/// The errors from everything that takes a type's name.
fn refusals_of(node: &Arc<Node>, name: &str) -> [String; 4] {
    [
        error_of(fields_of(name)),
        error_of(GenericPublisher::new(node, "topic", name, RELIABLE)),
        error_of(GenericSubscription::new(node, "topic", name, RELIABLE)),
        error_of(Service::new(node, "service", name)),
    ]
}

#[test]
fn each_primitive_has_its_kind() {
    let kinds = [
        ("Bool", "bool"),
        ("Byte", "u8"),
        ("Char", "u8"),
        ("UInt8", "u8"),
        ("UInt16", "u16"),
        ("UInt32", "u32"),
        ("UInt64", "u64"),
        ("Int8", "i8"),
        ("Int16", "i16"),
        ("Int32", "i32"),
        ("Int64", "i64"),
        ("Float32", "f32"),
        ("Float64", "f64"),
        ("String", "text"),
    ];
    for (name, kind) in kinds {
        assert_eq!(layout_of(&format!("std_msgs/msg/{name}")), format!("data: {kind}"));
    }
}

#[test]
fn nested_messages_are_expanded_across_packages() {
    assert_eq!(
        layout_of("sensor_msgs/msg/CompressedImage"),
        "header: {stamp: {sec: i32, nanosec: u32}, frame_id: text}, format: text, data: u8[]"
    );
}

#[test]
fn fixed_arrays_have_their_size_inside_sequences() {
    assert_eq!(
        layout_of("shape_msgs/msg/Mesh"),
        "triangles: {vertex_indices: u32[3]}[], vertices: {x: f64, y: f64, z: f64}[]"
    );
}

#[test]
fn a_bounded_sequence_is_not_a_fixed_array() {
    // The message declares `float64[<=3] dimensions`.
    let layout = layout_of("shape_msgs/msg/SolidPrimitive");
    assert!(layout.starts_with("type: u8, dimensions: f64[]"), "{layout}");
}

#[test]
fn a_services_request_and_response_are_message_types() {
    assert_eq!(layout_of("std_srvs/srv/SetBool_Request"), "data: bool");
    assert_eq!(layout_of("std_srvs/srv/SetBool_Response"), "success: bool, message: text");
}

#[test]
fn a_malformed_name_is_refused() {
    let node = new_node();
    let names = [
        "",
        "std_msgs/String",
        "std_msgs//String",
        "/std_msgs/msg/String",
        "std_msgs/msg/String/",
        "../msg/String",
        "std_msgs/msg/Str ing",
        "std_msgs/msg/String\0",
        "std_msgs/msg/Strïng",
    ];
    for name in names {
        for error in refusals_of(&node, name) {
            assert!(error.starts_with(&format!("{name:?} is not the name of a ROS type")), "{error}");
        }
    }
}

#[test]
fn a_type_that_is_not_installed_names_the_package_to_source() {
    let node = new_node();
    for (name, package) in [("absent_msgs/msg/Thing", "absent_msgs"), ("std_msgs/msg/Absent", "std_msgs")] {
        for error in refusals_of(&node, name) {
            let expected = format!("the type {name} is not installed; source the package {package},");
            assert!(error.starts_with(&expected), "{error}");
        }
    }
    assert_eq!(layout_of(STRING), "data: text");
}

#[test]
fn message_and_service_types_cannot_be_swapped() {
    let node = new_node();
    assert_fails(Service::new(&node, "service", STRING), STRING);
    assert_fails(GenericPublisher::new(&node, "topic", SET_BOOL, RELIABLE), SET_BOOL);
}
