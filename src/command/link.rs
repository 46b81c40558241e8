//! `lookout link`. It reads the node's data folder, so it runs on the robot.

use crate::web::{LINK_FILE, PageLink};
use anyhow::Context;

use crate::command::target::TargetOptions;
use crate::command::terminal;

#[derive(clap::Args)]
pub struct LinkCommand {
    /// Replace the token. Every earlier link stops working at once
    #[arg(long)]
    new: bool,
}

impl LinkCommand {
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
        Ok(link.urls().try_for_each(|url| terminal::line(&url))?)
    }
}
