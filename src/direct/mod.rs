//! A direct connection between the `lookout` command and a node. It needs no ROS, and has no discovery to wait for.
//!
//! The connection is one stream of bytes in each direction. On the robot it is a socket in the node's data folder.
//! From elsewhere it is a request to the operator's page, which is upgraded once the token has been checked.
//!
//! - `wire`: the messages.
//! - `frames`: reads and writes them, and notices a peer that stalls.
//! - `socket`: where a node's socket is, and who may open it.
//! - `address`: [`NodeAddress`], which opens a stream to a socket or to a page.
//! - `client`: [`DirectNode`], the command's end.
//! - `server`: the node's end.

mod address;
mod client;
mod frames;
#[cfg(feature = "ros")]
mod server;
mod socket;
mod wire;

pub use address::NodeAddress;
pub use client::DirectNode;
#[cfg(feature = "ros")]
pub use server::{serve_client, serve_socket};
#[cfg(not(feature = "ros"))]
pub use socket::is_listening;
#[cfg(feature = "ros")]
pub use wire::{PAGE_PATH, PROTOCOL};
