//! Lets lookout see the whole graph through a Fast DDS discovery server, as on a TurtleBot 4.
//!
//! Such a server tells an ordinary client only of the topics that it already uses. lookout finds its cameras, and the
//! command its node, by listing all topics, so both must be what Fast DDS calls a super client.

use std::os::unix::process::CommandExt;
use std::process::Command;

const SUPER_CLIENT: &str = "ROS_SUPER_CLIENT";

/// If a discovery server is in use, replaces this process by one that is a super client. Call it early.
///
/// Only the environment can ask for that. Changing it in a running process is unsafe, because ROS's libraries may start
/// threads before `main`. The process keeps its id.
pub fn become_super_client() -> std::io::Result<()> {
    let uses_server = std::env::var_os("ROS_DISCOVERY_SERVER").is_some_and(|servers| !servers.is_empty());
    if !uses_server || std::env::var_os(SUPER_CLIENT).is_some_and(|value| value == "TRUE") {
        return Ok(());
    }
    Err(Command::new(std::env::current_exe()?).args(std::env::args_os().skip(1)).env(SUPER_CLIENT, "TRUE").exec())
}
