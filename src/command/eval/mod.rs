//! `lookout eval`. Each question goes through the same engine and tools as on a robot.

mod exam;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::client::{Client, SentQuery};
use crate::engine::{Engine, EngineBuilder, Query};
use crate::events::{ErrorCode, EventKind, Summary};
use crate::llm::Usage;
use crate::statement::Statement;
use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};

use crate::command::target::TargetOptions;
use crate::command::{ask, terminal};
use exam::{ExamQuestion, Subject};

/// These say nothing of the model, and would end every other question too.
const FATAL: [ErrorCode; 4] =
    [ErrorCode::ModelUnreachable, ErrorCode::ModelUnauthorized, ErrorCode::ModelUnknown, ErrorCode::ModelQuota];

#[derive(clap::Args)]
pub struct Eval {
    /// A JSON Lines file of questions
    file: PathBuf,
    /// A model on the server that the parameters name; may be repeated [default: llm.model]
    #[arg(long, value_name = "NAME")]
    model: Vec<String>,
    /// Whether the models get the tools
    #[arg(long, value_enum, default_value_t = Tools::Both)]
    tools: Tools,
    /// Ask as a program does, under a schema of the expected answer's type
    #[arg(long)]
    schema: bool,
    /// Fail if any run gets a smaller share right, such as 0.8 or 80%
    #[arg(long, value_name = "SHARE", value_parser = share)]
    min_accuracy: Option<f64>,
    /// Save the pictures of the misses in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Print JSON, a run to a line
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Tools {
    Both,
    With,
    Without,
}

/// One model's pass through the exam.
struct ExamRun {
    model: String,
    has_tools: bool,
    results: Vec<Marked>,
}

struct Marked {
    is_right: bool,
    /// Whether the model said that it cannot tell. That is a miss, but no wrong answer.
    cannot_tell: bool,
    /// Or the error in its place.
    answer: String,
    summary: Summary,
    saved: Vec<PathBuf>,
}

impl Eval {
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        let items = exam::read(&self.file).with_context(|| format!("cannot use {}", self.file.display()))?;
        let models = if self.model.is_empty() { vec![None] } else { self.model.iter().map(Some).collect() };
        let modes = match self.tools {
            Tools::Both => &[true, false][..],
            Tools::With => &[true],
            Tools::Without => &[false],
        };
        let runtime = tokio::runtime::Runtime::new()?;
        let mut runs = Vec::new();
        let mut plan = models.into_iter().flat_map(|model| modes.iter().map(move |&has_tools| (model, has_tools)));
        // The runs that were finished before a failure have been paid for, so they are printed all the same.
        let outcome = plan.try_for_each(|(model, has_tools)| {
            runtime.block_on(self.run_exam(&items, model, has_tools, runs.len() + 1, target)).map(|run| runs.push(run))
        });
        if self.json {
            runs.iter().try_for_each(|run| terminal::json(&run.as_json(&items)))?;
        } else if !runs.is_empty() {
            runs.iter()
                .flat_map(|run| run.describe_misses(&items))
                .chain(table(&runs, &items))
                .try_for_each(|line| terminal::line(&line))?;
        }
        outcome?;
        let least = self.min_accuracy.unwrap_or(0.0);
        let below: Vec<_> = runs.iter().filter(|run| run.accuracy() < least).map(ExamRun::name).collect();
        ensure!(below.is_empty(), "below {:.0}%: {}", least * 100.0, below.join("; "));
        Ok(())
    }

    async fn run_exam(
        &self,
        items: &[ExamQuestion],
        model: Option<&String>,
        has_tools: bool,
        number: usize,
        target: &TargetOptions,
    ) -> anyhow::Result<ExamRun> {
        let mut forced = vec![("tools.enabled", json!(has_tools))];
        forced.extend(model.map(|model| ("llm.model", json!(model))));
        // The engines share one connection to the model, so that what it learns of the model is not paid for again.
        let config = target.config(&forced)?;
        let shared_model = config.client()?;
        let mut run = ExamRun { model: config.model_name().to_owned(), has_tools, results: Vec::new() };
        let bar =
            crate::progress::start(&format!("asking {} {} questions", run.name(), items.len()), items.len() as u64);
        for item in bar.wrap_iter(items.iter()) {
            let engine = engine_for(item, target.config(&forced)?).model(shared_model.clone()).start().await?;
            let mut query = Client::local(&item.source, engine.clone()).send(self.query_for(item)?)?;
            let mut marked = mark(item, query.ending().await?.kind).with_context(|| run.name())?;
            if let Some(folder) = self.save.as_ref().filter(|_| !marked.is_right) {
                marked.saved =
                    save(&mut query, &marked.summary, folder, &format!("run{number}-line{}", item.line)).await?;
            }
            run.results.push(marked);
            engine.stop().await;
        }
        Ok(run)
    }

    fn query_for(&self, item: &ExamQuestion) -> anyhow::Result<Query> {
        let mut query = Query { remember: Some(false), ..Query::default() };
        if self.schema {
            query.text = Some(item.question.trim().to_owned());
            query.schema = Some(serde_json::value::to_raw_value(&item.expected.schema())?);
        } else {
            query.text = Some(format!("{}{}", item.question.trim(), item.expected.instruction()));
        }
        if let Subject::Pictures(paths) = &item.subject {
            let files: Vec<_> = paths.iter().map(|path| exam::read_picture(path)).collect::<Result<_, _>>()?;
            query.cameras = Some(Vec::new());
            query.images = Some(ask::inline(&files));
        }
        Ok(query)
    }
}

/// Each question gets an engine of its own, whose present is the question's moment.
fn engine_for(item: &ExamQuestion, config: crate::config::Config) -> EngineBuilder {
    match &item.subject {
        Subject::Moment(bag, time) => Engine::builder_for_bag(config, bag.clone(), *time),
        Subject::Pictures(_) => Engine::builder_without_sensors(config),
    }
}

/// Judges how a question ended. It fails if that was in an error which would end every other question too.
fn mark(item: &ExamQuestion, ending: EventKind) -> anyhow::Result<Marked> {
    match ending {
        EventKind::Answer(answer) => {
            let text = answer.json.as_ref().and_then(Value::as_str);
            let text = text.unwrap_or_else(|| without_notice(&answer.text, &answer.summary));
            let is_right = item.expected.is_met_by(text);
            let cannot_tell = !is_right && Statement::new(text).undermines_answer();
            Ok(Marked { is_right, cannot_tell, answer: answer.text, summary: answer.summary, saved: Vec::new() })
        }
        EventKind::Error(error) if FATAL.contains(&error.code) => Err(error.into()),
        EventKind::Error(error) => Ok(Marked {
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
async fn save(query: &mut SentQuery, summary: &Summary, folder: &Path, prefix: &str) -> anyhow::Result<Vec<PathBuf>> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let mut paths = Vec::new();
    for picture in &summary.evidence {
        let path = folder.join(format!("{prefix}-{}.{}", picture.id, picture.format));
        std::fs::write(&path, query.file_of(picture).await?)?;
        paths.push(path);
    }
    Ok(paths)
}

impl ExamRun {
    fn name(&self) -> String {
        let model = if self.model.is_empty() { "the only model" } else { &self.model };
        format!("{model}, {} tools", if self.has_tools { "with" } else { "without" })
    }

    fn right(&self) -> usize {
        self.results.iter().filter(|marked| marked.is_right).count()
    }

    fn cannot_tell(&self) -> usize {
        self.results.iter().filter(|marked| marked.cannot_tell).count()
    }

    fn accuracy(&self) -> f64 {
        self.right() as f64 / self.results.len() as f64
    }

    fn mean_s(&self) -> f64 {
        self.results.iter().map(|marked| marked.summary.timings.total_ms).sum::<f64>()
            / 1000.0
            / self.results.len() as f64
    }

    fn usage(&self) -> Usage {
        self.results.iter().map(|marked| marked.summary.usage).sum()
    }

    /// How many of each tag's questions were right, and how many there are.
    fn by_tag<'a>(&self, items: &'a [ExamQuestion]) -> BTreeMap<&'a str, (usize, usize)> {
        let mut tags = BTreeMap::<_, (usize, usize)>::new();
        for (tag, marked) in
            items.iter().zip(&self.results).filter_map(|(item, marked)| Some((item.tag.as_deref()?, marked)))
        {
            let (right, all) = tags.entry(tag).or_default();
            *right += usize::from(marked.is_right);
            *all += 1;
        }
        tags
    }

    fn misses<'a>(&'a self, items: &'a [ExamQuestion]) -> impl Iterator<Item = (&'a ExamQuestion, &'a Marked)> {
        items.iter().zip(&self.results).filter(|(_, marked)| !marked.is_right)
    }

    fn describe_misses(&self, items: &[ExamQuestion]) -> Vec<String> {
        let describe = |(item, marked): (&ExamQuestion, &Marked)| {
            let mut lines = vec![
                format!("{} missed line {}: {}", self.name(), item.line, terminal::brief(&item.question, 200)),
                format!("  expected {}, got: {}", item.expected, terminal::brief(&marked.answer, 300)),
                format!("  about {}", item.source),
            ];
            lines.extend(marked.summary.evidence.iter().map(|picture| format!("  saw {}", picture.caption)));
            lines.extend(marked.saved.iter().map(|path| format!("  saved {}", path.display())));
            lines.join("\n") + "\n"
        };
        self.misses(items).map(describe).collect()
    }

    fn as_json(&self, items: &[ExamQuestion]) -> Value {
        let miss = |(item, marked): (&ExamQuestion, &Marked)| {
            json!({
                "line": item.line,
                "question": item.question,
                "expected": item.expected.to_string(),
                "answer": marked.answer,
                "source": item.source,
                "evidence": marked.summary.evidence,
                "saved": marked.saved,
            })
        };
        json!({
            "model": self.model,
            "tools": self.has_tools,
            "right": self.right(),
            "cannot_tell": self.cannot_tell(),
            "questions": items.len(),
            "accuracy": self.accuracy(),
            "by_tag": self.by_tag(items),
            "mean_s": self.mean_s(),
            "usage": self.usage(),
            "misses": self.misses(items).map(miss).collect::<Vec<_>>(),
        })
    }
}

fn table(runs: &[ExamRun], items: &[ExamQuestion]) -> Vec<String> {
    let width = runs.iter().map(|run| run.name().chars().count()).max().unwrap_or(0);
    let row = |run: &ExamRun| {
        let tags: String =
            run.by_tag(items).iter().map(|(tag, (right, all))| format!("\n  {tag}: {right} of {all}")).collect();
        let (right, percent) = (run.right(), run.accuracy() * 100.0);
        format!(
            "{:width$}  {right} of {} ({percent:.0}%)  {} cannot tell  {:.1} s a question  {}{tags}",
            run.name(),
            items.len(),
            run.cannot_tell(),
            run.mean_s(),
            run.usage()
        )
    };
    runs.iter().map(row).collect()
}

/// The model's own words, without the line that says which sensors are stale.
fn without_notice<'a>(answer: &'a str, summary: &Summary) -> &'a str {
    let is_notice = |line: &str| line.starts_with('[') && summary.warnings.iter().any(|warning| line.contains(warning));
    answer.split_once('\n').filter(|(first, _)| is_notice(first)).map_or(answer, |(_, rest)| rest)
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = text
        .strip_suffix('%')
        .map_or_else(|| text.parse(), |percent| percent.parse().map(|percent: f64| percent / 100.0));
    share
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("expected a share from 0 to 1, or a percentage such as 80%")
}
