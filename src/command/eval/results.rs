//! The results of `lookout eval`, as text and as JSON. An [`ExamRun`] has a [`MarkedAnswer`] for each question.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::exam::ExamQuestion;
use crate::command::terminal;
use crate::events::Summary;
use crate::llm::Usage;

/// One model's pass through the exam, either with or without tools.
pub struct ExamRun {
    /// The model's name. It is empty if the parameters name none.
    pub model: String,
    /// Whether the model was offered the tools.
    pub has_tools: bool,
    /// One for each question, in the exam's order.
    pub results: Vec<MarkedAnswer>,
}

/// The model's answer to one question, and its mark.
pub struct MarkedAnswer {
    /// Whether the answer is the expected one. Any other is a miss.
    pub is_right: bool,
    /// Whether the model said that it cannot tell. That counts as a miss, but is reported apart from wrong answers.
    pub cannot_tell: bool,
    /// The answer's text, or the error if the query failed.
    pub answer: String,
    /// The query's evidence, timings and token usage.
    pub summary: Summary,
    /// The pictures that `--save` has written.
    pub saved: Vec<PathBuf>,
}

impl ExamRun {
    /// A label for the run, such as "gemma, with tools".
    pub fn name(&self) -> String {
        let model = if self.model.is_empty() { "the only model" } else { &self.model };
        format!("{model}, {} tools", if self.has_tools { "with" } else { "without" })
    }

    fn right(&self) -> usize {
        self.results.iter().filter(|marked| marked.is_right).count()
    }

    fn cannot_tell(&self) -> usize {
        self.results.iter().filter(|marked| marked.cannot_tell).count()
    }

    /// The share of right answers, from 0 to 1.
    pub fn accuracy(&self) -> f64 {
        self.right() as f64 / self.results.len() as f64
    }

    fn mean_s(&self) -> f64 {
        let total_ms: f64 = self.results.iter().map(|marked| marked.summary.timings.total_ms).sum();
        total_ms / 1000.0 / self.results.len() as f64
    }

    fn usage(&self) -> Usage {
        self.results.iter().map(|marked| marked.summary.usage).sum()
    }

    /// For each tag, the number of right answers and the number of questions.
    fn by_tag<'a>(&self, questions: &'a [ExamQuestion]) -> BTreeMap<&'a str, (usize, usize)> {
        let mut tags = BTreeMap::<_, (usize, usize)>::new();
        for (question, marked) in questions.iter().zip(&self.results) {
            let Some(tag) = question.tag.as_deref() else { continue };
            let (right, all) = tags.entry(tag).or_default();
            *right += usize::from(marked.is_right);
            *all += 1;
        }
        tags
    }

    fn misses<'a>(
        &'a self,
        questions: &'a [ExamQuestion],
    ) -> impl Iterator<Item = (&'a ExamQuestion, &'a MarkedAnswer)> {
        questions.iter().zip(&self.results).filter(|(_, marked)| !marked.is_right)
    }

    /// A paragraph for each question that the model missed.
    pub fn describe_misses(&self, questions: &[ExamQuestion]) -> Vec<String> {
        let describe = |(question, marked): (&ExamQuestion, &MarkedAnswer)| {
            let mut lines = vec![
                format!("{} missed line {}: {}", self.name(), question.line, terminal::brief(&question.text, 200)),
                format!("  expected {}, got: {}", question.expected, terminal::brief(&marked.answer, 300)),
                format!("  about {}", question.source),
            ];
            lines.extend(marked.summary.evidence.iter().map(|picture| format!("  saw {}", picture.caption)));
            lines.extend(marked.saved.iter().map(|path| format!("  saved {}", path.display())));
            lines.join("\n") + "\n"
        };
        self.misses(questions).map(describe).collect()
    }

    /// The scores and the misses, for `--json`.
    pub fn as_json(&self, questions: &[ExamQuestion]) -> Value {
        let miss = |(question, marked): (&ExamQuestion, &MarkedAnswer)| {
            json!({
                "line": question.line,
                "question": question.text,
                "expected": question.expected.to_string(),
                "answer": marked.answer,
                "source": question.source,
                "evidence": marked.summary.evidence,
                "saved": marked.saved,
            })
        };
        json!({
            "model": self.model,
            "tools": self.has_tools,
            "right": self.right(),
            "cannot_tell": self.cannot_tell(),
            "questions": questions.len(),
            "accuracy": self.accuracy(),
            "by_tag": self.by_tag(questions),
            "mean_s": self.mean_s(),
            "usage": self.usage(),
            "misses": self.misses(questions).map(miss).collect::<Vec<_>>(),
        })
    }
}

/// A row of scores for each run, with the scores of each tag below it.
pub fn table(runs: &[ExamRun], questions: &[ExamQuestion]) -> Vec<String> {
    let width = runs.iter().map(|run| run.name().chars().count()).max().unwrap_or(0);
    let row = |run: &ExamRun| {
        let tags: String =
            run.by_tag(questions).iter().map(|(tag, (right, all))| format!("\n  {tag}: {right} of {all}")).collect();
        let (right, percent) = (run.right(), run.accuracy() * 100.0);
        format!(
            "{:width$}  {right} of {} ({percent:.0}%)  {} cannot tell  {:.1} s a question  {}{tags}",
            run.name(),
            questions.len(),
            run.cannot_tell(),
            run.mean_s(),
            run.usage()
        )
    };
    runs.iter().map(row).collect()
}
