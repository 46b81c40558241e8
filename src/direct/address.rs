//! [`NodeAddress`], where a node can be reached without ROS.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use reqwest::{StatusCode, header};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use url::Url;

use super::socket::SocketPath;
use super::wire::{PAGE_PATH, PROTOCOL};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Where a node is. It has no `Debug`, which keeps the token out of messages.
#[derive(Clone)]
pub enum NodeAddress {
    /// A node on this machine, with its full name and its data folder.
    Socket { name: String, folder: PathBuf },
    /// A node's page. `url` is that of the route for direct connections.
    Page { url: Url, token: String },
}

/// An open connection.
pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// The node is there, and will not have us. Trying again does not help until the user has changed something.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

impl NodeAddress {
    /// The address in a link that `lookout link` has printed.
    pub fn of_link(link: &str) -> anyhow::Result<Self> {
        // People paste it with quotes or brackets around it, and some shells add backslashes.
        let link = link.trim_matches(|c: char| !c.is_ascii_alphanumeric()).replace('\\', "");
        let link = Url::parse(&link).ok().filter(|link| ["http", "https"].contains(&link.scheme()));
        let link = link.context("a link begins with http://, as `lookout link` on the robot prints it")?;
        ensure!(link.username().is_empty() && link.password().is_none(), "a link takes no user name or password");
        let token = link.query_pairs().find(|(name, _)| name == "token");
        let (_, token) = token.context("the link has no token; `lookout link` on the robot prints the whole link")?;
        Ok(Self::Page { url: link.join(PAGE_PATH)?, token: token.into_owned() })
    }

    /// What to call the node in messages, given the name that it has told us, if it has.
    pub(super) fn describe(&self, own_name: Option<&str>) -> String {
        match self {
            Self::Socket { name, .. } => name.clone(),
            Self::Page { url, .. } => format!("{} at {}", own_name.unwrap_or("the node"), url.authority()),
        }
    }

    /// What the user can do if nothing answers here.
    pub(super) fn advice(&self) -> &'static str {
        match self {
            Self::Socket { .. } => "check that it is running on this machine, as this user and with this ROS_DOMAIN_ID",
            Self::Page { .. } => {
                "check that it is running, and that this machine can reach its web.address and web.port"
            }
        }
    }

    /// Opens a connection. The error may be [`Refused`].
    pub(super) async fn connect(&self) -> anyhow::Result<Box<dyn Duplex>> {
        match self {
            Self::Socket { folder, .. } => Ok(Box::new(UnixStream::connect(&SocketPath::in_folder(folder)?).await?)),
            Self::Page { url, token } => {
                let upgraded = tokio::time::timeout(CONNECT_TIMEOUT, self.upgrade(url, token)).await;
                Ok(Box::new(upgraded.context("it did not reply")??))
            }
        }
    }

    async fn upgrade(&self, url: &Url, token: &str) -> anyhow::Result<reqwest::Upgraded> {
        // A proxy would learn the token, and does not pass on an upgrade.
        let http = crate::llm::http::builder_for(url).no_proxy().build()?;
        let request = http.get(url.clone()).bearer_auth(token);
        let mut response =
            request.header(header::CONNECTION, "upgrade").header(header::UPGRADE, PROTOCOL).send().await?;
        let node = self.describe(None);
        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => Ok(response.upgrade().await?),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let words = response.chunk().await?.unwrap_or_default();
                bail!(Refused(format!("{node} refuses: {:.200}", String::from_utf8_lossy(&words))))
            }
            status if status.is_server_error() => bail!("it replied with HTTP {status}"),
            status => bail!(Refused(format!("{node} replied with HTTP {status}, so it is an older lookout, or none"))),
        }
    }
}
