//! Request bodies, with each picture's base64 written once, straight into place.
//!
//! A provider builds its JSON around short placeholders from [`Media`]. Megabytes of base64 would otherwise be
//! copied into the JSON tree, and then scanned for escapes on the way out.

use std::cell::RefCell;

use base64::Engine;
use bytes::Bytes;
use serde_json::Value;

/// The files that a body refers to.
pub struct Media {
    /// Random, so that no text from a user or a model can pass for a placeholder.
    mark: String,
    files: RefCell<Vec<Bytes>>,
}

impl Media {
    pub fn new() -> Self {
        Self { mark: uuid::Uuid::new_v4().simple().to_string(), files: RefCell::default() }
    }

    /// Registers a file, and returns a placeholder that [`Self::finish`] replaces with the file's base64.
    pub fn base64(&self, file: &Bytes) -> String {
        let mut files = self.files.borrow_mut();
        files.push(file.clone());
        format!("{0}#{1}{0}#", self.mark, files.len() - 1)
    }

    /// As [`Self::base64`], but returns a data URL with the placeholder inside it.
    pub fn data_url(&self, mime: &str, file: &Bytes) -> String {
        format!("data:{mime};base64,{}", self.base64(file))
    }

    /// Serialises `json`, and replaces each placeholder with its file's base64.
    pub fn finish(self, json: &Value) -> Vec<u8> {
        let text = json.to_string();
        let files = self.files.into_inner();
        let encoded_len = |file: &Bytes| file.len().div_ceil(3) * 4;
        let mut body = Vec::with_capacity(text.len() + files.iter().map(encoded_len).sum::<usize>());
        // Each placeholder is a file's index between two marks, so the pieces alternate between JSON and an index.
        for (index, piece) in text.split(&format!("{}#", self.mark)).enumerate() {
            if index % 2 == 0 {
                body.extend_from_slice(piece.as_bytes());
                continue;
            }
            let file = &files[piece.parse::<usize>().expect("`base64` wrote an index between the marks")];
            let start = body.len();
            body.resize(start + encoded_len(file), 0);
            engine().encode_slice(file, &mut body[start..]).expect("sized to fit");
        }
        body
    }
}

/// A file as base64.
pub fn to_base64(file: &[u8]) -> String {
    engine().encode(file)
}

/// Picks AVX2 or NEON at run time, on the processors for which the library has them.
fn engine() -> impl Engine {
    cfg_select! {
        any(target_arch = "x86_64", target_arch = "aarch64") => base64::engine::Simd::standard(base64::engine::general_purpose::PAD),
        _ => base64::prelude::BASE64_STANDARD,
    }
}
