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
pub mod app;
pub mod bag;
mod client;
mod command;
pub mod config;
mod direct;
pub mod engine;
pub mod events;
pub mod journal;
mod past;
mod progress;
mod ranging;
#[cfg(feature = "ros")]
mod ros;
mod site;
mod storage;
mod tasks;
pub mod time_spec;
pub mod tools;
mod watch;
mod web;

pub use command::run_command;
pub use lookout_frame as frame;
pub use lookout_llm::{self as llm, message, statement};
pub use lookout_sensors::{self as sensors, clock, doubt};
use lookout_sensors::{blocking, text};
pub use past::search;
