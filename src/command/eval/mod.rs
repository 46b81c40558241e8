//! `lookout eval`. [`EvalCommand`] puts an exam of labelled questions to one or more models, and scores them.
//! Each question goes through the same engine and tools as on a robot.
//!
//! - `exam` reads the questions, and decides whether an answer is right.
//! - `results` adds up the marks of an [`ExamRun`], and formats them.

mod exam;
mod results;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};

use super::target::TargetOptions;
use super::{ask, terminal};
use crate::client::{EngineClient, SentQuery};
use crate::config::Config;
use crate::engine::{Engine, EngineBuilder, Query};
use crate::events::{ErrorCode, EventKind, Summary};
use crate::statement::Statement;
use exam::{ExamQuestion, Subject};
use results::{ExamRun, MarkedAnswer, table};

/// Errors that stop the exam. They say nothing about how good the model is, and every other question would fail too.
const FATAL_ERRORS: [ErrorCode; 4] =
    [ErrorCode::ModelUnreachable, ErrorCode::ModelUnauthorized, ErrorCode::ModelUnknown, ErrorCode::ModelQuota];

/// The arguments of `lookout eval`.
#[derive(clap::Args)]
pub struct EvalCommand {
    /// A JSON Lines file of questions
    file: PathBuf,
    /// A model on the server that the parameters name; may be repeated [default: llm.model]
    #[arg(long, value_name = "NAME")]
    model: Vec<String>,
    /// Whether the models get the tools
    #[arg(long, value_enum, default_value_t = ToolSetting::Both)]
    tools: ToolSetting,
    /// Ask as a program does, under a schema of the expected answer's type
    #[arg(long)]
    schema: bool,
    /// Fail if any run gets a smaller share right, such as 0.8 or 80%
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    min_accuracy: Option<f64>,
    /// Save the pictures of the misses in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Print JSON, a run to a line
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ToolSetting {
    Both,
    With,
    Without,
}

impl EvalCommand {
    /// Runs the exam for each model and each tool setting, and prints the results.
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        let questions = exam::read(&self.file).with_context(|| format!("cannot use {}", self.file.display()))?;
        let models = if self.model.is_empty() { vec![None] } else { self.model.iter().map(Some).collect() };
        let tool_modes = match self.tools {
            ToolSetting::Both => &[true, false][..],
            ToolSetting::With => &[true],
            ToolSetting::Without => &[false],
        };
        let runtime = tokio::runtime::Runtime::new()?;
        let mut runs = Vec::new();
        let mut run_all = || {
            for &model in &models {
                for &has_tools in tool_modes {
                    let run = runtime.block_on(self.run_exam(&questions, model, has_tools, runs.len() + 1, target))?;
                    runs.push(run);
                }
            }
            anyhow::Ok(())
        };
        let outcome = run_all();
        // Runs that finished before a failure have cost time and money, so they are printed even then.
        self.print(&runs, &questions)?;
        outcome?;
        let minimum = self.min_accuracy.unwrap_or(0.0);
        let below: Vec<_> = runs.iter().filter(|run| run.accuracy() < minimum).map(ExamRun::name).collect();
        ensure!(below.is_empty(), "below {:.0}%: {}", minimum * 100.0, below.join("; "));
        Ok(())
    }

    fn print(&self, runs: &[ExamRun], questions: &[ExamQuestion]) -> anyhow::Result<()> {
        if self.json {
            for run in runs {
                terminal::json(&run.as_json(questions))?;
            }
            return Ok(());
        }
        let misses = runs.iter().flat_map(|run| run.describe_misses(questions));
        for line in misses.chain(table(runs, questions)) {
            terminal::line(&line)?;
        }
        Ok(())
    }

    /// Puts every question to one model. If `model` is `None`, it is the one that the parameters name.
    async fn run_exam(
        &self,
        questions: &[ExamQuestion],
        model: Option<&String>,
        has_tools: bool,
        run_number: usize,
        target: &TargetOptions,
    ) -> anyhow::Result<ExamRun> {
        let mut forced = vec![("tools.enabled", json!(has_tools))];
        forced.extend(model.map(|model| ("llm.model", json!(model))));
        // All engines of a run share one model client. The client learns what the model supports through extra
        // requests, which would otherwise be repeated for every question.
        let config = target.config(&forced)?;
        let shared_model = config.client()?;
        let mut run = ExamRun { model: config.model_name().to_owned(), has_tools, results: Vec::new() };
        let bar = crate::progress::start(
            &format!("asking {} {} questions", run.name(), questions.len()),
            questions.len() as u64,
        );
        for question in bar.wrap_iter(questions.iter()) {
            let engine = engine_for(question, target.config(&forced)?).model(shared_model.clone()).start().await?;
            let mut query = EngineClient::local(&question.source, engine.clone()).send(self.query_for(question)?)?;
            let mut marked = mark(question, query.ending().await?.kind).with_context(|| run.name())?;
            if !marked.is_right
                && let Some(folder) = &self.save
            {
                let prefix = format!("run{run_number}-line{}", question.line);
                marked.saved = files(&mut query, &marked.summary, folder, &prefix).await?;
            }
            run.results.push(marked);
            engine.stop().await;
        }
        Ok(run)
    }

    fn query_for(&self, question: &ExamQuestion) -> anyhow::Result<Query> {
        let mut query = Query { remember: Some(false), ..Query::default() };
        if self.schema {
            query.text = Some(question.text.trim().to_owned());
            query.schema = Some(serde_json::value::to_raw_value(&question.expected.schema())?);
        } else {
            query.text = Some(format!("{}{}", question.text.trim(), question.expected.instruction()));
        }
        if let Subject::Pictures(paths) = &question.subject {
            let files: Vec<_> = paths.iter().map(|path| exam::read_picture(path)).collect::<Result<_, _>>()?;
            query.cameras = Some(Vec::new());
            query.images = Some(ask::to_base64(&files));
        }
        Ok(query)
    }
}

/// Each question gets its own engine, because an engine on a bag has one fixed moment as its present.
fn engine_for(question: &ExamQuestion, config: Config) -> EngineBuilder {
    match &question.subject {
        Subject::Moment(bag, time) => Engine::builder_for_bag(config, bag.clone(), *time),
        Subject::Pictures(_) => Engine::builder_without_sensors(config),
    }
}

/// Marks the ending of a question. An error counts as a miss, unless it is one of the [`FATAL_ERRORS`].
fn mark(question: &ExamQuestion, ending: EventKind) -> anyhow::Result<MarkedAnswer> {
    match ending {
        EventKind::Answer(answer) => {
            let text = answer.json.as_ref().and_then(Value::as_str);
            let text = text.unwrap_or_else(|| without_notice(&answer.text, &answer.summary));
            let is_right = question.expected.is_met_by(text);
            let cannot_tell = !is_right && Statement::new(text).undermines_answer();
            Ok(MarkedAnswer { is_right, cannot_tell, answer: answer.text, summary: answer.summary, saved: Vec::new() })
        }
        EventKind::Error(error) if FATAL_ERRORS.contains(&error.code) => Err(error.into()),
        EventKind::Error(error) => Ok(MarkedAnswer {
            is_right: false,
            cannot_tell: error.code == ErrorCode::CannotTell,
            answer: format!("error: {error}"),
            summary: error.summary,
            saved: Vec::new(),
        }),
        _ => bail!("the question ended in neither an answer nor an error"),
    }
}

/// Saves the pictures that the model saw, under names that begin with `prefix`, and returns their paths.
async fn files(query: &mut SentQuery, summary: &Summary, folder: &Path, prefix: &str) -> anyhow::Result<Vec<PathBuf>> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let mut paths = Vec::new();
    for picture in &summary.evidence {
        let path = folder.join(format!("{prefix}-{}.{}", picture.id, picture.format));
        std::fs::write(&path, query.file_of(picture).await?)?;
        paths.push(path);
    }
    Ok(paths)
}

/// The model's own words, without the warning in brackets that lookout may have put on the first line.
fn without_notice<'a>(answer: &'a str, summary: &Summary) -> &'a str {
    let is_notice = |line: &str| line.starts_with('[') && summary.warnings.iter().any(|warning| line.contains(warning));
    match answer.split_once('\n') {
        Some((first, rest)) if is_notice(first) => rest,
        _ => answer,
    }
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    let share = match text.strip_suffix('%') {
        Some(percent) => percent.parse::<f64>().map(|percent| percent / 100.0),
        None => text.parse(),
    };
    match share {
        Ok(share) if (0.0..=1.0).contains(&share) => Ok(share),
        _ => Err("expected a share from 0 to 1, or a percentage such as 80%"),
    }
}
