//! The site file, as people type and save it.

use lookout::config::{Config, NodeContext};
use serde_json::json;

use crate::support::*;

const CLEAN: &str = "places:
  pump-1: {x: 4.0, y: 0.5, yaw_deg: 90}
  lab: {polygon: [[8, 0], [12, 0], [12, 4], [8, 4]], private: true}
checks:
  pressure: {place: pump-1, ask: \"What does the gauge read, in bar?\", type: number, min: 2.0, max: 4.0}
";

fn read<T: AsRef<[u8]>>(file: T) -> Result<(), String> {
    let home = Home::new();
    let parameters = serde_json::from_value(json!({"site.file": home.site_file(file)})).unwrap();
    Config::read(&parameters, NodeContext::named("/lookout")).map(drop).map_err(|error| error.to_string())
}

#[test]
fn every_fault_is_reported_at_once_with_its_line() {
    let faults = read(
        "places:
  hall: {polygon: [[0, 0], [1, 1]]}
  bow: {polygon: [[0, 0], [2, 2], [2, 0], [0, 2]]}
  lab: {polygon: [[8, 0], [12, 0], [12, 4]], privat: true}
  pump: {x: 1, y: 2}
  Pump: {x: 3, y: 4}
checks:
  a: {place: pmup, ask: Is it on?, type: boolean, expect: true}
  b: {place: pump, ask: How high?, type: number, min: 5, max: 2}
  c: {place: pump, ask: Is it on?, type: boolean}
  d: {place: pump, type: numbr}
  e: {place: pump, ask: Is it there?, type: boolean, expect: true, reference: missing.jpg}
",
    )
    .unwrap_err();
    for (line, words) in [
        (2, "corners"),
        (3, "cross"),
        (4, "private"),
        (6, "Pump"),
        (8, "pump"),
        (9, "above its max"),
        (10, "expect"),
        (11, "numbr"),
        (11, "ask"),
        (12, "missing.jpg"),
    ] {
        let is_reported = |fault: &str| fault.contains(&format!("site.yaml:{line}: ")) && fault.contains(words);
        assert!(faults.lines().any(is_reported), "no {words:?} for line {line} in {faults}");
    }
}

#[test]
fn a_file_works_however_an_editor_has_saved_it() {
    let utf16: Vec<_> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let in_blocks =
        "---\nplaces:\n    Pumpe Süd:   # by the door\n        x: \"4\"\n        y: +.5\n        private: no\n";
    for file in [CLEAN.into(), format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into(), in_blocks.into()] {
        read::<Vec<u8>>(file).unwrap();
    }
    assert_has(read(utf16).unwrap_err(), "save it as UTF-8");
}

#[test]
fn a_slip_that_would_leave_a_place_unprotected_or_a_limit_wrong_stops_the_start() {
    for (clean, typed, line) in [
        ("private: true", "private: ture", 3),
        ("private: true", "private:true", 3),
        ("private: true", "private:", 3),
        ("  lab:", "pump-1:", 3),
        ("  lab:", "  pump-1:", 3),
        ("  lab:", "lab:", 3),
        ("  lab:", "\tlab:", 3),
        ("[12, 4], [8, 4]", "[12, 4], [8,5, 4]", 3),
        ("min: 2.0", "min: 2,5", 5),
        ("max: 4.0", "max: 4 bar", 5),
        ("max: 4.0", "max: .nan", 5),
        ("\"What does the gauge read, in bar?\"", "What does the gauge read, in bar?", 5),
        ("\"What does the gauge read, in bar?\"", "“What does the gauge read, in bar?”", 5),
    ] {
        assert_has(read(CLEAN.replace(clean, typed)).expect_err(typed), &format!("site.yaml:{line}: "));
    }
    assert_has(read("").unwrap_err(), "site.yaml");
}
