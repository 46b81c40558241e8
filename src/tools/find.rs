//! [`Find`], the tool that searches the past by description, time and place.
//!
//! It turns its arguments into a [`Search`], and shows the model each hit with what the search could not cover.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{bail, ensure};
use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::caption::is_dated_in_future;
use super::look_back::LookBack;
use super::{Context, Tool, seconds};
use crate::clock::Time;
use crate::message::{Content, Image};
use crate::past::memory::KeyframeRecord;
use crate::past::search::{Order, Search, SearchResult};
use crate::sensors::places::Area;
use crate::text::rounded;
use crate::time_spec::{TimeSpec, local_time};

const DEFAULT_RADIUS_M: f64 = 2.0;
const MAX_TEXT_CHARS: usize = 200;
/// How many likely sightings a result lists, and how many earlier times a hit.
const MAX_SIGHTINGS: usize = 8;
/// Warns the model that a high rank does not prove that the thing was there.
const NOT_SIGHTINGS: &str = "Chosen by likeness. These are not sightings: something ranks first even if the thing \
                             was never seen. Confirm it in the pictures.";

/// The `find` tool.
pub struct Find;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FindArguments {
    /// Such as "a pallet jack"
    text: Option<String>,
    /// latest for where it was last seen
    order: Option<Order>,
    /// Such as "10m" ago or "14:05"
    from: Option<String>,
    to: Option<String>,
    /// Only where the robot stood in this named place
    place: Option<String>,
    /// Only where the robot stood near this point of the map
    x: Option<f64>,
    y: Option<f64>,
    radius_m: Option<f64>,
    /// Topic
    camera: Option<String>,
    /// Default 4
    count: Option<usize>,
}

impl Tool for Find {
    const NAME: &str = "find";
    const DESCRIPTION: &str = "Searches all past pictures by description, time or place, and says when and where each was \
                               taken. A match is only a likeness: confirm it in the picture.";
    const READ_ONLY: bool = true;
    type Arguments = FindArguments;

    fn available(&self, context: &Context) -> bool {
        context.past.outlasts_history() || LookBack.available(context)
    }

    async fn call(&self, arguments: FindArguments, context: &Context) -> anyhow::Result<Content> {
        let mut search = search_of(&arguments, context)?;
        let text = given(&arguments.text).map(|text| text.chars().take(MAX_TEXT_CHARS).collect::<String>());
        let mut result = json!({});
        if let Some(text) = &text {
            match context.past.embed(text).await {
                Ok(embedding) => {
                    search.text = Some(embedding);
                    result["note"] = NOT_SIGHTINGS.into();
                }
                Err(cause) => result["not_ranked"] = format!("the description was not used, as {cause:#}").into(),
            }
        }
        let searched_for = if search.text.is_some() { text } else { None };
        // Indexing may take half of the call's time. The other half is for reading the frames.
        let found = context.past.search(search.clone(), context.timeout / 2).await?;

        let interval = *search.interval.start()..*search.interval.end();
        let unreadable = context.past.unreadable(search.camera.as_deref(), &interval);
        let mut content = Content::default().with_doubt(unreadable.as_slice());
        let mut hits = Vec::new();
        let pictures =
            join_all(found.hits.iter().map(|(record, _)| show_hit(record, searched_for.clone(), context))).await;
        for ((record, score), shown) in found.hits.iter().zip(pictures) {
            let mut hit = describe_hit(record, *score, &search, context);
            match shown {
                Ok(image) => hit["image"] = json!(content.artifact.images.push_mut(image).id),
                Err(error) => hit["error"] = format!("{error:#}").into(),
            }
            hits.push(hit);
        }
        if search.text.is_none() && found.matching > hits.len() {
            result["spread"] = "these are spread evenly over the interval; a shorter one shows those between".into();
        }
        result["results"] = hits.into();
        describe_coverage(&found, &mut result, context);
        let history = context.past.sensors().settings.history.window;
        let is_beyond_history = *search.interval.start() < context.past.date_of(context.clock.now() - history);
        if is_beyond_history
            && !context.past.outlasts_history()
            && given(&arguments.from).or(given(&arguments.to)).is_some()
        {
            let advice = "to keep them for longer, set memory.max_mb";
            result["not_kept"] = format!("pictures are kept for only {} s; {advice}", history.as_secs()).into();
        }
        content.text = result.to_string();
        Ok(content)
    }
}

/// The `find` tool of an engine that has no image-text model. It does not offer what it cannot do.
pub struct FindWithoutWords;

#[derive(Deserialize)]
#[serde(transparent)]
pub struct ArgumentsWithoutWords(FindArguments);

impl JsonSchema for ArgumentsWithoutWords {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        FindArguments::schema_name()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let mut schema = FindArguments::json_schema(generator);
        if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
            properties.retain(|name, _| name != "text" && name != "order");
        }
        schema
    }
}

impl Tool for FindWithoutWords {
    const NAME: &str = Find::NAME;
    const DESCRIPTION: &str = "Past pictures, spread over a time or a place, with when and where each was taken. It cannot \
                               search by description.";
    const READ_ONLY: bool = true;
    type Arguments = ArgumentsWithoutWords;

    fn available(&self, context: &Context) -> bool {
        Find.available(context)
    }

    async fn call(&self, arguments: ArgumentsWithoutWords, context: &Context) -> anyhow::Result<Content> {
        Find.call(arguments.0, context).await
    }
}

/// An argument's text without surrounding space. A blank one counts as not given.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

async fn show_hit(record: &KeyframeRecord, searched_for: Option<String>, context: &Context) -> anyhow::Result<Image> {
    let frame = context.past.frame_of(record).await?;
    Ok(context.pictures.show_found(frame, record, searched_for).await?)
}

/// Checks the arguments and turns them into a search. The caller adds the embedding of the text.
fn search_of(arguments: &FindArguments, context: &Context) -> anyhow::Result<Search> {
    let now = context.clock.timestamp(context.clock.now());
    let time = |text| given(text).map(str::parse::<TimeSpec>).transpose();
    let start = context.past.start().map(Time::as_timestamp);
    let (from, to) = TimeSpec::interval(time(&arguments.from)?, time(&arguments.to)?, start, now);
    // "From 06:43 to 06:43" means that minute, and a time with seconds means that second.
    let to = match to {
        Some(to) if from == Some(to) => Some(to + Duration::from_secs(if to.as_second() % 60 == 0 { 60 } else { 1 })),
        to => to,
    };
    let from = from.map_or(Time::from_nanos(i64::MIN), Time::from_timestamp);
    let last = context.past.latest_date();
    let to = to.map_or(last, |to| Time::from_timestamp(to).min(last));
    ensure!(from <= last, "from is later than the present, which in this recording is {}", local_time(now));
    ensure!(
        from <= to,
        "from is later than to: {} and {}",
        local_time(from.as_timestamp()),
        local_time(to.as_timestamp())
    );
    let radius = arguments.radius_m.unwrap_or(DEFAULT_RADIUS_M);
    let area = match (arguments.x, arguments.y, given(&arguments.place)) {
        (Some(x), Some(y), None) if radius > 0.0 => {
            Some(Area::Circle { centre: [x, y], radius_m: radius, yaw_deg: None })
        }
        (None, None, Some(name)) => Some(context.robot.places().named(name).map_err(anyhow::Error::msg)?.area.clone()),
        (None, None, None) => None,
        _ => bail!("a place needs either its name, or both x and y, and a radius_m above 0"),
    };
    ensure!(arguments.count != Some(0), "count must be at least 1");
    Ok(Search {
        text: None,
        interval: from..=to,
        camera: given(&arguments.camera).map(|name| context.past.topic_of(name)).transpose()?,
        area,
        map_frame: context.robot.places().frame.clone(),
        order: arguments.order.unwrap_or_default(),
        count: arguments.count.unwrap_or(4).min(context.max_pictures),
    })
}

/// When and where a hit was taken, and how well it matches.
fn describe_hit(record: &KeyframeRecord, score: Option<f32>, search: &Search, context: &Context) -> Value {
    let age = context.past.date_of(context.clock.now()).since(record.time);
    let is_age_unknown = is_dated_in_future(context.clock.time_of(record.time.as_timestamp()), &*context.clock);
    let mut hit = json!({
        "time": local_time(record.time.as_timestamp()),
        "age_s": if is_age_unknown { json!("unknown") } else { seconds(age) },
        "robot_at": record.pose.as_ref().map_or(json!("unknown"), |pose| json!(pose)),
    });
    if let Some(place) = context.robot.places().name_of(record.pose.as_ref()) {
        hit["robot_in"] = place.into();
    }
    if let Some(score) = score {
        hit["likeness"] = rounded(score.into(), 3).into();
    }
    let earlier = record.earlier.iter().filter(|time| search.interval.contains(time)).take(MAX_SIGHTINGS);
    let earlier: Vec<_> = earlier.map(|time| local_time(time.as_timestamp())).collect();
    if !earlier.is_empty() {
        hit["looked_the_same_at"] = earlier.into();
    }
    hit
}

/// Adds to the result how much was searched, and what the search could not cover.
fn describe_coverage(found: &SearchResult, result: &mut Value, context: &Context) {
    let text = |time: &Time| local_time(time.as_timestamp());
    result["keyframes_searched"] = (found.matching - found.not_indexed.len()).into();
    result["reaches_back_to"] = json!(found.oldest.as_ref().map(text));
    if !found.sightings.is_empty() {
        let span = |times: &RangeInclusive<Time>| format!("{} to {}", text(times.start()), text(times.end()));
        result["most_alike_at"] = found.sightings.iter().take(MAX_SIGHTINGS).map(span).collect();
    }
    if found.matching == 0
        && let Some(time) = found.last_before
    {
        result["last_before"] =
            format!("{}; a still scene gives few keyframes, so search from then", text(&time)).into();
    }
    if let Some((from, to)) = found.not_indexed.iter().min().zip(found.not_indexed.iter().max()) {
        let count = found.not_indexed.len();
        result["not_yet_indexed"] = format!("{count} keyframes from {} to {}", text(from), text(to)).into();
    }
    if found.without_pose > 0 {
        result["without_a_place"] =
            format!("{} keyframes have no pose in the map, and were left out", found.without_pose).into();
    }
    // If the model could not be loaded, `not_ranked` has said so already.
    if result.get("not_ranked").is_none()
        && let Some(fault) = context.past.status().and_then(|status| status.fault)
    {
        result["memory_fault"] = fault.into();
    }
}

/// The notes in a result of `find` about what could not be searched, as lines for a person to read.
pub fn limits_of_search(result: &Value) -> impl Iterator<Item = String> {
    let describe = |field: &str| Some(format!("{}: {}", field.replace('_', " "), result[field].as_str()?));
    ["not_ranked", "not_kept", "not_yet_indexed", "without_a_place", "memory_fault"].into_iter().filter_map(describe)
}
