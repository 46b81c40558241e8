//! What people and assistants meet over HTTP or in a browser.
//!
//! - `page` is the operator's page. The node serves it, at the address in its [`PageLink`].
//! - [`html`] draws a question or an alert as a card, for the page and for reports.
//! - [`mcp`] offers lookout's tools to an assistant.

pub mod html;
mod link;
pub mod mcp;
#[cfg(feature = "ros")]
mod page;

pub use link::{LINK_FILE, PageLink};
#[cfg(feature = "ros")]
pub use page::Page;
