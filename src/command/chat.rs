//! `lookout chat`. [`ChatCommand`] reads questions at a prompt, and asks them in one conversation.
//!
//! A line that is a [`ChatInput`], such as `/new`, controls the chat instead of going to the model.

use rustyline::error::ReadlineError;

use super::ask::{QueryPrinter, outcome};
use super::connection::{EngineConnection, Interrupted};
use super::target::TargetOptions;
use super::terminal;
use crate::engine::Query;
use crate::events::new_id;

const HELP: &str = "Type a question, and press Enter.
  /new    forget the earlier questions
  /help   show this
  /exit   leave; so do exit, quit and Ctrl-D
  Ctrl-C  stop an answer";

/// The arguments of `lookout chat`.
#[derive(clap::Args)]
pub struct ChatCommand {
    /// Attach only this camera; may be repeated
    #[arg(long, value_name = "TOPIC")]
    camera: Vec<String>,
}

/// A line that is a command to the chat itself.
enum ChatInput {
    Exit,
    Help,
    New,
}

impl ChatInput {
    fn parse(text: &str) -> Option<Self> {
        match text {
            "exit" | "quit" | "/exit" | "/quit" | "exit()" | ":q" => Some(Self::Exit),
            "help" | "/help" | "?" | "/?" => Some(Self::Help),
            "/new" => Some(Self::New),
            _ => None,
        }
    }
}

impl ChatCommand {
    /// Prompts for questions until the user leaves.
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        let connection = EngineConnection::open(target, false)?;
        let mut conversation = new_id();
        let mut node_run = connection.client.status()?.run;
        let mut editor = rustyline::DefaultEditor::new()?;
        terminal::note(&format!("Connected to {}. /help lists the commands; Ctrl-D leaves.", connection.client.name()));
        loop {
            let line = match editor.readline("> ") {
                Ok(line) => line,
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(()),
                Err(error) => return Err(error.into()),
            };
            editor.add_history_entry(&line)?;
            let text = line.trim().to_lowercase();
            match ChatInput::parse(&text) {
                Some(ChatInput::Exit) => return Ok(()),
                Some(ChatInput::Help) => terminal::note(HELP),
                Some(ChatInput::New) => {
                    conversation = new_id();
                    terminal::note("A new conversation begins.");
                }
                None if text.is_empty() => {}
                None if is_meant_as_command(&text) => terminal::note(&format!("There is no command {text}. {HELP}")),
                None => self.ask(&connection, line, &conversation, &mut node_run)?,
            }
        }
    }

    /// Asks one question, and prints its answer or its error. The chat goes on after any error except a closed output.
    ///
    /// `node_run` is the run id that the node had at the last question. A different id means that it has restarted.
    fn ask(
        &self,
        connection: &EngineConnection,
        question: String,
        conversation: &str,
        node_run: &mut String,
    ) -> anyhow::Result<()> {
        let query = Query {
            text: Some(question),
            conversation: Some(format!("chat-{conversation}")),
            cameras: (!self.camera.is_empty()).then(|| self.camera.clone()),
            ..Query::default()
        };
        let ending = connection.find().and_then(|status| {
            if status.run != *node_run {
                terminal::warn("the node was restarted, so it has forgotten the earlier questions");
                *node_run = status.run;
            }
            QueryPrinter::default().follow(connection, &mut connection.client.send(query)?)
        });
        match ending.and_then(outcome) {
            Ok(_) => {}
            Err(error) if error.is::<Interrupted>() => terminal::note("stopped"),
            Err(error) if terminal::is_closed_pipe(&error) => return Err(error),
            Err(error) => terminal::note(&format!("error: {error:#}")),
        }
        Ok(())
    }
}

/// Whether a line looks like a mistyped command: a single word that starts with `/`, or a known one with more words
/// after it. Other lines that start with `/` are questions that begin with a topic's name.
fn is_meant_as_command(line: &str) -> bool {
    line.starts_with('/') && line.split_once(' ').is_none_or(|(first, _)| ChatInput::parse(first).is_some())
}
