//! `lookout chat`.

use crate::engine::Query;
use crate::events::new_id;
use rustyline::error::ReadlineError;

use crate::command::ask::{QueryPrinter, outcome};
use crate::command::connection::{EngineConnection, Interrupted};
use crate::command::target::TargetOptions;
use crate::command::terminal;

const HELP: &str = "Type a question, and press Enter.
  /new    forget the earlier questions
  /help   show this
  /exit   leave; so do exit, quit and Ctrl-D
  Ctrl-C  stop an answer";

#[derive(clap::Args)]
pub struct Chat {
    /// Attach only this camera; may be repeated
    #[arg(long, value_name = "TOPIC")]
    camera: Vec<String>,
}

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

impl Chat {
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        let connection = EngineConnection::open(target, false)?;
        let mut conversation = new_id();
        let mut run = connection.client.status()?.run;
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
                None => self.ask(&connection, line, &conversation, &mut run)?,
            }
        }
    }

    /// An error ends only the question, unless there is nowhere left to print to. `run` is the node's run at the
    /// last question.
    fn ask(
        &self,
        connection: &EngineConnection,
        question: String,
        conversation: &str,
        run: &mut String,
    ) -> anyhow::Result<()> {
        let query = Query {
            text: Some(question),
            conversation: Some(format!("chat-{conversation}")),
            cameras: Some(self.camera.clone()).filter(|cameras| !cameras.is_empty()),
            ..Query::default()
        };
        let ending = connection.find().and_then(|status| {
            if status.run != *run {
                terminal::warn("the node was restarted, so it has forgotten the earlier questions");
                *run = status.run;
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

/// A question may start with a topic's name, but is longer than one word.
fn is_meant_as_command(line: &str) -> bool {
    line.starts_with('/') && line.split_once(' ').is_none_or(|(first, _)| ChatInput::parse(first).is_some())
}
