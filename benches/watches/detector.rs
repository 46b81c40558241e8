//! The person detector in `judge.py`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128;

use crate::support::Corners;

pub struct Detector {
    process: Child,
    replies: Lines<BufReader<ChildStdout>>,
    /// By the digest of the file. The videos repeat, and a picture takes a second.
    known: HashMap<u128, Option<Corners>>,
}

impl Detector {
    pub fn start(command: &str) -> Self {
        let mut process =
            Command::new("sh").args(["-c", command]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { replies: BufReader::new(process.stdout.take().unwrap()).lines(), process, known: HashMap::new() }
    }

    /// The box of the likeliest person in a PNG.
    pub fn find_person(&mut self, png: &[u8]) -> Option<Corners> {
        *self.known.entry(xxh3_128(png)).or_insert_with(|| {
            let mut file = tempfile::NamedTempFile::new().unwrap();
            file.write_all(png).unwrap();
            writeln!(self.process.stdin.as_ref().unwrap(), "{}", file.path().display()).unwrap();
            let people: Value = serde_json::from_str(&self.replies.next().unwrap().unwrap()).unwrap();
            let corners: Option<Corners> = serde_json::from_value(people[0]["box"].clone()).unwrap();
            corners.map(|sides| sides.map(|side| side.clamp(0.0, 1.0)))
        })
    }
}

impl Drop for Detector {
    fn drop(&mut self) {
        // This closes its input, which ends it.
        self.process.wait().unwrap();
    }
}
