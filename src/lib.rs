//! lookout lets a robot's operator ask what its cameras see.
//!
//! There are two ways in:
//!
//! - `app::App` is the ROS node. To give the model a tool of your own, implement [`tools::Tool`]
//!   and add it there, as `examples/custom_tool.rs` does.
//! - [`engine::Engine`] is all of lookout without ROS. It is built from a [`config::Config`], a
//!   [`clock::Clock`] and a [`sensors::Source`], or from a [`bag::Bag`].
//!   It tells what happens in [`events`].
//!
//! docs/architecture.md says how the modules build on one another.

mod agent;
#[cfg(feature = "ros")]
mod allocator;
#[cfg(feature = "ros")]
pub mod app;
pub mod bag;
mod blocking;
mod cache;
mod cdr;
pub mod clock;
pub mod config;
pub mod doubt;
pub mod engine;
pub mod events;
#[doc(hidden)]
pub mod html;
pub mod journal;
pub mod mcp;
mod memory;
mod message_json;
mod past;
mod private_file;
#[doc(hidden)]
pub mod progress;
#[cfg(feature = "ros")]
#[doc(hidden)]
pub mod ros;
pub mod search;
pub mod sensors;
mod tasks;
mod text;
pub mod time_spec;
pub mod tools;
mod wait;
mod watch;
#[doc(hidden)]
pub mod web;

pub use lookout_frame as frame;
pub use lookout_llm::{self as llm, message, statement};
