//! Tests of the rcl wrapper, through real DDS. They need a sourced ROS, and `ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST`.
//!
//! - `support.rs` keeps the tests on this machine and apart from each other, and waits on conditions.
//! - `arguments.rs` tests the command line and parameter files.
//! - `graph.rs` tests node names, and the lists of topics and publishers.
//! - `topics.rs` tests publishing, taking and quality of service.
//! - `types.rs` tests loading types by name.
//! - `waiting.rs` tests the wait set and its guard condition.
//! - `services.rs` tests the service server, with the client in `client.rs`.
//! - `lifetimes.rs` tests creating and dropping entities, in any order and on any thread.

mod arguments;
mod client;
mod graph;
mod lifetimes;
mod services;
mod support;
mod topics;
mod types;
mod waiting;
