//! `lookout link`. [`LinkCommand`] prints the link to the operator's page, and can replace its token.
//!
//! The link is read from the node's data folder, so the command must run on the robot.

use anyhow::Context;

use super::target::TargetOptions;
use super::terminal;
use crate::web::{LINK_FILE, PageLink};

/// The arguments of `lookout link`.
#[derive(clap::Args)]
pub struct LinkCommand {
    /// Replace the token. Every earlier link stops working at once
    #[arg(long)]
    new: bool,
}

impl LinkCommand {
    /// Prints the link once for each host name of the page.
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        let folder = target.folder_with(LINK_FILE)?;
        let mut link = PageLink::read(&folder).with_context(|| {
            format!(
                "there is no link in {}; start the node with web.port, as this user and with this ROS_DOMAIN_ID",
                folder.display()
            )
        })?;
        if self.new {
            link.replace_token(&folder).context("cannot store the new link")?;
        }
        for url in link.urls() {
            terminal::line(&url)?;
        }
        Ok(())
    }
}
