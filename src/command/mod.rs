//! The `lookout` command. It talks to a running node, or runs an engine of its own on a bag.
//!
//! [`run_command`] parses the arguments and runs one subcommand. Each subcommand has a module of its name:
//!
//! - `ask` asks one question, `ask_all` asks it of every node, and `chat` holds a conversation.
//! - `watch` starts, lists and cancels watches, and prints their alerts.
//! - `find` searches past pictures, and `log` reads the journal.
//! - `place` prints an entry for the site file, `check` runs one of its checks, and `round` runs and reports rounds.
//! - `privacy` has `pause`, `resume` and `forget`.
//! - `doctor` checks the setup, `list` lists the nodes, and `link` prints the link to a node's page.
//! - `eval` scores models on labelled questions.
//! - `mcp` serves the tools to an assistant.
//!
//! The subcommands share these modules:
//!
//! - `target` has the global options, which choose the node or the bag.
//! - `bag_report` writes the HTML report of what was done on a bag.
//! - `bag_time` turns a time that the user has given into a moment of the bag.
//! - `parameters` configures an engine that runs inside the command.
//! - `connection` connects to that node or bag, and handles Ctrl-C.
//! - `terminal` writes the output, and `files` saves pictures and reports.

mod ask;
mod ask_all;
mod bag_report;
mod bag_time;
mod chat;
mod check;
mod connection;
mod doctor;
mod eval;
mod files;
mod find;
mod link;
mod list;
mod log;
mod mcp;
mod parameters;
mod place;
mod privacy;
mod round;
mod target;
mod terminal;
mod watch;

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, Parser, Subcommand};

use connection::Interrupted;
use target::TargetOptions;

/// The exit codes that a shell reports for a process killed by SIGINT and by SIGPIPE.
const EXIT_INTERRUPTED: u8 = 130;
const EXIT_CLOSED_PIPE: u8 = 141;

/// Ask a robot what its cameras see.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(flatten)]
    target: TargetOptions,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Ask one question
    Ask(ask::AskCommand),
    /// Hold a conversation
    Chat(chat::ChatCommand),
    /// Print an alert whenever a condition is seen
    Watch(watch::WatchCommand),
    /// Search the past by description, time and place
    Find(find::FindCommand),
    /// List what this machine's node was asked, or write a report of it
    Log(log::LogCommand),
    /// Print the site file's entry for where the robot stands, and save a reference picture
    Place(place::PlaceCommand),
    /// Run one check of the site file. It fails unless that is ok
    Check(check::CheckCommand),
    /// Start, end or report an inspection round
    #[command(subcommand)]
    Round(round::RoundCommand),
    /// Take no new picture until `resume`; `forget` deletes earlier ones
    Pause,
    /// End a pause
    Resume,
    /// Delete for good what is stored of a time or a place
    Forget(privacy::ForgetCommand),
    /// Find what stands between you and a first answer
    Doctor {
        /// Also post a test to the webhook
        #[arg(long)]
        test_alert: bool,
    },
    /// Score models on labelled questions
    Eval(eval::EvalCommand),
    /// Serve the tools to an assistant, over MCP on standard input and output
    Mcp,
    /// List the nodes on this ROS domain
    List(list::ListCommand),
    /// Print the link to the page of this machine's node, or replace it
    Link(link::LinkCommand),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the `lookout` command on the arguments of this process.
pub fn run_command() -> ExitCode {
    let Cli { target, command } = Cli::try_parse().unwrap_or_else(|error| with_suggestion(error).exit());
    terminal::show_notices();
    match run(command, &target) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<Interrupted>() => ExitCode::from(EXIT_INTERRUPTED),
        Err(error) if terminal::is_closed_pipe(&error) => ExitCode::from(EXIT_CLOSED_PIPE),
        Err(error) => {
            terminal::note(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Suggests the subcommand that is one typo away. clap's own suggestions miss short words, such as `aks` for `ask`.
fn with_suggestion(mut error: clap::Error) -> clap::Error {
    let Some(ContextValue::String(typed)) = error.get(ContextKind::InvalidSubcommand) else { return error };
    let command = Cli::command();
    let mut names = command.get_subcommands().map(clap::Command::get_name);
    if let Some(name) = names.find(|name| strsim::damerau_levenshtein(name, typed) == 1) {
        error.insert(ContextKind::SuggestedSubcommand, ContextValue::String(name.into()));
    }
    error
}

fn run(command: Command, target: &TargetOptions) -> anyhow::Result<()> {
    #[cfg(feature = "ros")]
    crate::ros::become_super_client()?;
    terminal::reserve_output()?;
    let takes_bag = !matches!(
        command,
        Command::Log(_)
            | Command::Eval(_)
            | Command::List(_)
            | Command::Link(_)
            | Command::Pause
            | Command::Resume
            | Command::Forget(_)
    );
    anyhow::ensure!(
        takes_bag || target.bag.is_none(),
        "--bag goes with ask, chat, find, watch, place, check, round report, doctor and mcp"
    );
    match command {
        Command::Ask(ask) => ask.report.clone().around(target, |target| ask.run(target)),
        Command::Chat(chat) => chat.run(target),
        Command::Watch(watch) => watch.report.clone().around(target, |target| watch.run(target)),
        Command::Log(log) => log.run(target),
        Command::Find(find) => find.report.clone().around(target, |target| find.run(target)),
        Command::Eval(eval) => eval.run(target),
        Command::Place(place) => place.run(target),
        Command::Check(check) => check.run(target),
        Command::Round(round) => round.run(target),
        Command::Pause => privacy::set_paused(target, true),
        Command::Resume => privacy::set_paused(target, false),
        Command::Forget(forget) => forget.run(target),
        Command::Mcp => mcp::run(target),
        Command::Doctor { test_alert } => doctor::run(target, test_alert),
        Command::List(list) => list.run(target),
        Command::Link(link) => link.run(target),
        Command::Completions { shell } => print_completions(shell),
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "lookout", &mut script);
    Ok(terminal::print(&String::from_utf8(script)?)?)
}
