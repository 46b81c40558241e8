//! [`PageLink`], the address and the token of the operator's page.
//!
//! The link is stored in a file, so that the token survives a restart and `lookout link` can read or replace it.

use std::io;
use std::net::Ipv4Addr;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::config::WebSettings;
use crate::storage::private_file;

/// The name of the link's file in a node's data folder.
pub const LINK_FILE: &str = "link.json";
const VERSION: u32 = 1;
const TOKEN_DIGITS: usize = 32;

/// Where a node's page is, and the token that opens it.
#[derive(Clone, Serialize, Deserialize)]
pub struct PageLink {
    version: u32,
    /// Each is `host:port`. The node's own address comes first, followed by the names in `web.hosts`.
    hosts: Vec<String>,
    pub(super) token: String,
}

impl PageLink {
    /// Reads the link that a node has stored in its data folder.
    pub fn read(folder: &Path) -> io::Result<Self> {
        let link: Self = serde_json::from_slice(&std::fs::read(folder.join(LINK_FILE))?)?;
        if link.version != VERSION || link.token.len() < TOKEN_DIGITS {
            return Err(io::Error::other(format!("{LINK_FILE} is not a link of this version of lookout")));
        }
        Ok(link)
    }

    /// Stores the link with a new token. A running node rejects the old token from its next request on.
    pub fn replace_token(&mut self, folder: &Path) -> io::Result<()> {
        self.token = random_token()?;
        self.write(folder)
    }

    /// A URL for each host. They contain the token, so keep them out of logs.
    pub fn urls(&self) -> impl Iterator<Item = String> {
        self.hosts.iter().map(|host| format!("http://{host}/?token={}", self.token))
    }

    /// Makes the link for these settings, and stores it. The token of an earlier run is kept, if there is one.
    #[cfg_attr(not(feature = "ros"), expect(dead_code, reason = "only a node serves the page"))]
    pub(super) fn open(settings: &WebSettings) -> io::Result<Self> {
        let mut address = settings.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let names = settings.hosts.iter().map(|name| format!("{name}:{}", address.port()));
        let hosts = [address.to_string()].into_iter().chain(names).collect();
        let token = Self::read(&settings.folder).map(|stored| stored.token).or_else(|_| random_token())?;
        let link = Self { version: VERSION, hosts, token };
        if let Err(error) = link.write(&settings.folder) {
            tracing::warn!("cannot store the page's link in {}: {error}", settings.folder.display());
        }
        Ok(link)
    }

    /// Stores the link in a file that only this user can read.
    pub(super) fn write(&self, folder: &Path) -> io::Result<()> {
        private_file::replace(&folder.join(LINK_FILE), &serde_json::to_vec(self)?)
    }
}

/// A secret of [`TOKEN_DIGITS`] hexadecimal digits.
pub(super) fn random_token() -> io::Result<String> {
    Ok(format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?))
}
