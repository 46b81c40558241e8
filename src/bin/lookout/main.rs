//! The operator's command. It speaks to a node over its topics, or works on a bag by itself.

mod ask;
mod connection;
mod doctor;
mod eval;
mod find;
mod link;
mod log;
mod mcp;
mod target;
mod terminal;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use connection::Interrupted;
use target::Target;

/// Ask a robot what its cameras see.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    target: Target,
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
    /// Search the past by description, time and place
    Find(find::Find),
    /// List or show what this machine's node was asked
    Log(log::Log),
    /// Find what stands between you and a first answer
    Doctor,
    /// Score models on labelled questions
    Eval(eval::Eval),
    /// Serve the tools to an assistant, over MCP on standard input and output
    Mcp,
}

fn main() -> ExitCode {
    let Arguments { target, command } = Arguments::parse();
    terminal::show_notices();
    let outcome = match command {
        Command::Ask(ask) => ask.run(&target),
        Command::Chat(chat) => chat.run(&target),
        Command::Watch(watch) => watch.run(&target),
        Command::Log(log) => log.run(&target.node()),
        Command::Find(find) => find.run(&target),
        Command::Eval(eval) => eval.run(&target),
        Command::Mcp => mcp::run(&target),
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
