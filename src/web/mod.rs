//! lookout's interfaces for browsers and assistants.
//!
//! - `page` is the operator's page, which the node serves over HTTP.
//! - `link` stores the page's address and token, as a [`PageLink`].
//! - [`html`] renders a question or an alert as a card, for the page and for reports.
//! - [`mcp`] offers lookout's tools to an assistant.

pub mod html;
mod link;
pub mod mcp;
#[cfg(feature = "ros")]
mod page;

pub use link::{LINK_FILE, PageLink};
#[cfg(feature = "ros")]
pub use page::Page;
