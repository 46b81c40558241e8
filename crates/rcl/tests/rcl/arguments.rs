//! The command line: unknown words, remapping rules, parameters and parameter files.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use lookout_rcl::{RclError, RosArguments};
use serde_json::{Value, json};

use crate::support::{assert_fails, error_of, isolate, parse};

/// Parses a command line that has a parameter file with this text, followed by more words for ROS.
fn parse_with_file(yaml: &str, more: &[&str]) -> Result<RosArguments, RclError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, yaml).unwrap();
    parse(&[&["--ros-args", "--params-file", file.path().to_str().unwrap()], more].concat())
}

/// The values that a file with these lines gives to every node.
fn values_of(lines: &[&str]) -> Value {
    let yaml = format!("/**:\n  ros__parameters:\n    {}\n", lines.join("\n    "));
    let sections = parse_with_file(&yaml, &[]).unwrap().parameter_sections();
    let [(pattern, values)] = &sections[..] else { panic!("expected one section, got {sections:?}") };
    assert_eq!(pattern, "/**");
    json!(values)
}

#[test]
fn a_bare_command_line_has_only_the_programs_name() {
    let arguments = parse(&[]).unwrap();
    assert_eq!(arguments.not_for_ros(), ["program"]);
    assert_eq!(arguments.unknown(), [""; 0]);
    assert_eq!(arguments.parameter_sections(), []);
}

#[test]
fn unknown_words_are_kept_apart_from_the_programs_own() {
    let arguments = parse(&["before", "--ros-args", "--bogus", "-r", "a:=b", "stray", "--", "after"]).unwrap();
    assert_eq!(arguments.unknown(), ["--bogus", "stray"]);
    assert_eq!(arguments.not_for_ros(), ["program", "before", "after"]);
}

#[test]
fn a_word_need_not_be_utf8() {
    isolate();
    let arguments = RosArguments::parse(["program".into(), OsString::from_vec(b"caf\xe9".to_vec())]).unwrap();
    assert_eq!(arguments.not_for_ros(), ["program", "caf\u{fffd}"]);
}

#[test]
fn a_word_with_a_nul_is_refused() {
    assert_fails(parse(&["--ros-args", "-p", "a:=b\0c"]), "nul byte");
}

#[test]
fn a_malformed_rule_is_refused_and_quoted() {
    assert_fails(parse(&["--ros-args", "-r", "no_target"]), "-r no_target");
    assert_fails(parse(&["--ros-args", "-p", "no_value"]), "-p no_value");
}

#[test]
fn remapping_depends_on_the_nodes_name_and_namespace() {
    let rules = ["--ros-args", "-r", "/a:=/b", "-r", "image:=front/image", "-r", "eye:~/query:=/ask"];
    let arguments = parse(&rules).unwrap();
    assert_eq!(arguments.remap("/a", "eye", "/"), "/b");
    assert_eq!(arguments.remap("/robot/image", "eye", "/robot"), "/robot/front/image");
    assert_eq!(arguments.remap("/robot/image", "eye", "/other"), "/robot/image");
    assert_eq!(arguments.remap("/robot/eye/query", "eye", "/robot"), "/ask");
    assert_eq!(arguments.remap("/robot/ear/query", "ear", "/robot"), "/robot/ear/query");
}

#[test]
fn a_topic_that_cannot_be_remapped_is_unchanged() {
    let arguments = parse(&["--ros-args", "-r", "a:=b"]).unwrap();
    assert_eq!(arguments.remap("/a\0", "eye", "/"), "/a\0");
    assert_eq!(arguments.remap("/a", "bad name", "/"), "/a");
}

#[test]
fn a_parameter_file_gives_each_type_of_value() {
    let values = values_of(&[
        "flag: true",
        "integer: -9007199254740993",
        "number: 2.5",
        "text: grüß dich",
        "quoted: '42'",
        "flags: [true, false]",
        "integers: [1, -2, 3]",
        "numbers: [0.5, -1.0e3]",
        "texts: [a, 'b c']",
        "outer: {inner: 7}",
    ]);
    let expected = json!({
        "flag": true,
        "integer": -9_007_199_254_740_993_i64,
        "number": 2.5,
        "text": "grüß dich",
        "quoted": "42",
        "flags": [true, false],
        "integers": [1, -2, 3],
        "numbers": [0.5, -1000.0],
        "texts": ["a", "b c"],
        "outer.inner": 7,
    });
    assert_eq!(values, expected);
}

#[test]
fn an_empty_list_is_null_because_rcl_cannot_tell_its_type() {
    assert_eq!(values_of(&["empty: []"]), json!({"empty": null}));
}

#[test]
fn nan_and_infinity_become_text() {
    let values = values_of(&["nan: .nan", "high: .inf", "low: -.inf"]);
    assert_eq!(values, json!({"nan": "NaN", "high": "inf", "low": "-inf"}));
}

#[test]
fn nan_and_infinity_become_text_in_a_list_too() {
    assert_eq!(values_of(&["list: [1.5, .nan, .inf]"]), json!({"list": [1.5, "NaN", "inf"]}));
}

#[test]
fn sections_keep_their_order_and_a_later_value_wins() {
    let yaml = "/robot/eye: {ros__parameters: {a: 1}}\n/**: {ros__parameters: {b: 2, c: 3}}\n";
    let arguments = parse_with_file(yaml, &["-p", "b:=20", "-p", "ear:d:=[x]"]).unwrap();
    let expected = json!([["/robot/eye", {"a": 1}], ["/**", {"b": 20, "c": 3}], ["ear", {"d": ["x"]}]]);
    assert_eq!(json!(arguments.parameter_sections()), expected);
}

#[test]
fn a_bad_parameter_file_is_refused() {
    let files = [
        ("/**:\n  ros__parameters:\n    a: [1, 2\n", "Error parsing"),
        ("/**:\n  ros__parameters:\n    a: [1, x]\n", "same type"),
        ("a: 1\n", "before ros__parameters"),
    ];
    for (yaml, cause) in files {
        assert_fails(parse_with_file(yaml, &[]), cause);
    }
}

#[test]
fn a_missing_file_is_named_without_the_place_in_rcls_source() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("missing.yaml");
    let error = error_of(parse(&["--ros-args", "--params-file", path.to_str().unwrap()]));
    assert!(error.contains("missing.yaml") && error.ends_with("Error opening YAML file"), "{error}");
}
