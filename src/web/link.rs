//! The link to the page. It is stored, so that its token outlives a restart and can be replaced from outside.

use std::io;
use std::net::Ipv4Addr;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::config::WebSettings;
use crate::storage::private_file;

/// Its name in a node's data folder.
pub const LINK_FILE: &str = "link.json";
const VERSION: u32 = 1;
const TOKEN_DIGITS: usize = 32;

/// Where a node's page is, and the token that opens it.
#[derive(Clone, Serialize, Deserialize)]
pub struct PageLink {
    version: u32,
    /// Each a host with its port: the node's own address, and then `web.hosts`.
    hosts: Vec<String>,
    pub(super) token: String,
}

impl PageLink {
    /// The link that a node has stored in its data folder.
    pub fn read(folder: &Path) -> io::Result<Self> {
        let link: Self = serde_json::from_slice(&std::fs::read(folder.join(LINK_FILE))?)?;
        if link.version != VERSION || link.token.len() < TOKEN_DIGITS {
            return Err(io::Error::other(format!("{LINK_FILE} is not a link of this version of lookout")));
        }
        Ok(link)
    }

    /// Stores the link with a new token. A running node stops taking the old one at once.
    pub fn replace_token(&mut self, folder: &Path) -> io::Result<()> {
        self.token = random_digits()?;
        self.write(folder)
    }

    /// The addresses to open. They hold the token.
    pub fn urls(&self) -> impl Iterator<Item = String> {
        self.hosts.iter().map(|host| format!("http://{host}/?token={}", self.token))
    }

    /// The link for these settings, with the stored token if there is one.
    #[cfg_attr(not(feature = "ros"), expect(dead_code, reason = "only a node serves the page"))]
    pub(super) fn open(settings: &WebSettings) -> io::Result<Self> {
        let mut address = settings.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let names = settings.hosts.iter().map(|name| format!("{name}:{}", address.port()));
        let hosts = [address.to_string()].into_iter().chain(names).collect();
        let token = Self::read(&settings.folder).map(|stored| stored.token).or_else(|_| random_digits())?;
        let link = Self { version: VERSION, hosts, token };
        if let Err(error) = link.write(&settings.folder) {
            tracing::warn!("cannot store the page's link in {}: {error}", settings.folder.display());
        }
        Ok(link)
    }

    pub(super) fn write(&self, folder: &Path) -> io::Result<()> {
        private_file::replace(&folder.join(LINK_FILE), &serde_json::to_vec(self)?)
    }
}

pub(super) fn random_digits() -> io::Result<String> {
    Ok(format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?))
}
