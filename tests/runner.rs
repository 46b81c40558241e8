//! The tool runner, with tools that misbehave.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lookout::frame::FileFormat;
use lookout::message::{Content, ToolCall};
use lookout::sensors::camera::{Cameras, HistoryLimits, Selection};
use lookout::sensors::{Map, ReadError, Reading, Robot, Scan, Topic, TopicReader, Transforms};
use lookout::tools::{Context, PictureCache, QueryPictures, Style, Tool, ToolRunner};
use tokio::sync::Barrier;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case", tag = "how")]
enum Behaviour {
    Meet,
    Panic,
    Hang,
    Ramble,
}

/// Its calls meet in pairs, which they can only if they run side by side.
struct Moody(Barrier);

impl Tool for Moody {
    const NAME: &str = "moody";
    const DESCRIPTION: &str = "Behaves as told.";
    type Arguments = Behaviour;

    async fn call(&self, behaviour: Behaviour, _: &Context) -> anyhow::Result<Content> {
        match behaviour {
            Behaviour::Meet => _ = self.0.wait().await,
            Behaviour::Panic => panic!("out of sorts"),
            Behaviour::Hang => std::future::pending().await,
            Behaviour::Ramble => return Ok("é".repeat(100_000).into()),
        }
        Ok("met".into())
    }
}

/// The robot of these tests has no topics, so nothing can be asked of its reader.
struct NoTopics;

#[async_trait]
impl TopicReader for NoTopics {
    async fn json(&self, _: &Topic) -> Result<Reading<serde_json::Value>, ReadError> {
        unreachable!()
    }
    async fn scan(&self, _: &Topic) -> Result<Reading<Scan>, ReadError> {
        unreachable!()
    }
    async fn map(&self, _: &Topic) -> Result<Reading<Map>, ReadError> {
        unreachable!()
    }
}

#[tokio::test]
async fn whatever_happens_to_a_call_becomes_its_result() {
    let cameras = Arc::new(Cameras::new(Selection::default(), HistoryLimits { window: Duration::ZERO, max_bytes: 0 }));
    let gallery = Arc::new(PictureCache::new(Style { format: FileFormat::Png, max_side: 0 }, 0));
    let robot = Arc::new(Robot::new(Box::new(NoTopics), Transforms::new(None, "/")));
    let context = Context { pictures: Arc::new(QueryPictures::new(gallery, cameras.clone(), "")), cameras, robot };
    let mut toolbox = ToolRunner::new(Duration::from_secs(1));
    toolbox.add(Moody(Barrier::new(2)));

    let call =
        |how: &str| ToolCall { id: how.into(), name: "moody".into(), arguments: format!(r#"{{"how": "{how}"}}"#) };
    let outcomes = toolbox.run(&["hang", "meet", "panic", "sulk", "ramble", "meet"].map(call), &context).await;

    let expected = ["timed out after 1s", "met", "out of sorts", "unknown variant `sulk`", "cut off", "met"];
    assert_eq!(
        outcomes.iter().map(|outcome| outcome.result.is_error).collect::<Vec<_>>(),
        [true, false, true, true, false, false]
    );
    for (outcome, words) in outcomes.iter().zip(expected) {
        let text = &outcome.result.content.text;
        assert!(text.contains(words) && text.len() < 9000, "{text}");
    }
}
