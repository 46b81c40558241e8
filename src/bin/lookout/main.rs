//! The operator's command. It speaks to the node over its topics.

mod ask;
mod connection;
mod doctor;
mod log;
mod terminal;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use lookout::sensors::absolute_topic;

use connection::{Interrupted, Target};

/// Ask a robot what its cameras see.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The node's full name, such as /robot7/lookout
    #[arg(long, global = true, env = "LOOKOUT_NODE", default_value = "/lookout")]
    node: String,
    /// How many seconds to wait for the node to appear
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 10)]
    wait: u32,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Ask one question
    Ask(ask::Ask),
    /// Hold a conversation
    Chat(ask::Chat),
    /// Print an alert whenever a condition is seen
    Watch(watch::Watch),
    /// List or show what this machine's node was asked
    Log(log::Log),
    /// Find what stands between you and a first answer
    Doctor,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let target = Target { node: absolute_topic(&arguments.node, "/"), wait_s: arguments.wait };
    let outcome = match arguments.command {
        Command::Ask(ask) => ask.run(&target),
        Command::Chat(chat) => chat.run(&target),
        Command::Watch(watch) => watch.run(&target),
        Command::Log(log) => log.run(&target.node),
        Command::Doctor => doctor::run(&target),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<Interrupted>() => ExitCode::from(130),
        Err(error) if terminal::is_closed_pipe(&error) => ExitCode::from(141),
        Err(error) => {
            terminal::note(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
