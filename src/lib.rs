//! lookout lets a robot's operator ask what its cameras see.
//!
//! There are two ways in:
//!
//! - `app::App` is the ROS node. To give the model a tool of your own, implement [`tools::Tool`]
//!   and add it there, as `examples/custom_tool.rs` does.
//! - [`engine::Engine`] is all of lookout without ROS. It is built from a [`config::Config`], a
//!   [`clock::Clock`] and a [`sensors::Source`], and tells what happens in [`events`].
//!
//! docs/architecture.md says how the modules build on one another.

mod agent;
#[cfg(feature = "ros")]
mod allocator;
#[cfg(feature = "ros")]
pub mod app;
mod blocking;
mod cdr;
pub mod clock;
pub mod config;
pub mod engine;
pub mod events;
pub mod frame;
mod http;
pub mod journal;
pub mod llm;
pub mod message;
mod private_file;
#[cfg(feature = "ros")]
#[doc(hidden)]
pub mod ros;
pub mod sensors;
mod tasks;
mod text;
pub mod tools;
mod watch;
#[cfg(feature = "ros")]
mod web;
