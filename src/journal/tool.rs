//! [`ReadJournal`], the tool that tells a model or an assistant of past alerts, marks and results of checks.
//!
//! It gives nobody's questions or answers. It hides what the access rules or the private places would keep out today.
//! Its pictures are from no camera as far as an answer's evidence goes, so they ground no answer about the present.

use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Filter, JournalReader, Record, RecordKind, StorageError};
use crate::blocking::on_own_thread;
use crate::events::{Evidence, FrameOrigin};
use crate::message::Content;
use crate::sensors::SensorSettings;
use crate::text::rounded;
use crate::time_spec::{TimeSpec, local_time};
use crate::tools::{Context, Tool};

const MAX_ENTRIES: usize = 20;
/// A list comes with the pictures of this many entries. Any other's can be asked for.
const LISTED_PICTURES: usize = 2;
/// How many records of each kind are searched.
const MAX_RECORDS: usize = 5000;
const MAX_TEXT_CHARS: usize = 200;

/// The `read_journal` tool, for the journal at this path.
pub struct ReadJournal(pub PathBuf);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JournalArguments {
    /// Words, such as "triggered" or "failed"
    text: Option<String>,
    /// Such as "8h" ago or "22:00"
    from: Option<String>,
    to: Option<String>,
    /// Show this entry's picture
    entry: Option<i64>,
}

/// An alert, a mark or a result.
struct Entry {
    time: Timestamp,
    /// What the model is told of it.
    fields: Value,
    picture: Option<Evidence>,
    /// The frames that its words rest on.
    frames: Vec<FrameOrigin>,
}

/// The entries to tell, and why there may have been more. An empty list must not pass for a quiet night.
#[derive(Default)]
struct Listing {
    entries: Vec<Entry>,
    notes: Vec<String>,
}

impl Tool for ReadJournal {
    const NAME: &str = "read_journal";
    const DESCRIPTION: &str = "Past alerts, marks and results of checks, newest first. It says nothing of the present.";
    const READ_ONLY: bool = true;
    type Arguments = JournalArguments;

    async fn call(&self, arguments: JournalArguments, context: &Context) -> anyhow::Result<Content> {
        let JournalArguments { text, from, to, entry } = arguments;
        let time = |text: Option<String>| text.filter(|text| !text.trim().is_empty()).map(|text| text.trim().parse());
        let now = context.clock.timestamp(context.clock.now());
        let (from, to) = TimeSpec::interval(time(from).transpose()?, time(to).transpose()?, None, now);
        ensure!(from.zip(to).is_none_or(|(from, to)| from <= to), "from is later than to");
        let (path, rules) = (self.0.clone(), context.past.sensors().settings.clone());
        let max_pictures = LISTED_PICTURES.min(context.max_pictures);
        let read = move || {
            let journal = JournalReader::open(&path)?;
            let Listing { entries, notes } = match entry {
                Some(number) => {
                    let record = journal.record(number)?.filter(|record| !is_hidden(record, &rules));
                    let entries = record.map(|record| entries_of(&record, &rules)).unwrap_or_default();
                    Listing { entries, ..Listing::default() }
                }
                None => search(&journal, Filter { from, to, ..Filter::default() }, &text.unwrap_or_default(), &rules)?,
            };
            let mut files = Vec::new();
            for (index, picture) in entries
                .iter()
                .enumerate()
                .filter_map(|(index, entry)| Some((index, entry.picture.as_ref()?)))
                .take(max_pictures)
            {
                files.push((index, journal.artifact(&picture.digest)?));
            }
            Ok::<_, StorageError>((entries, notes, files))
        };
        let (mut entries, notes, files) = on_own_thread(read).await.context("the journal cannot be read")?;
        ensure!(entry.is_none() || !entries.is_empty(), "there is no such entry");
        context.pictures.mark_repeated(entries.iter().flat_map(|entry| entry.frames.clone()));

        let mut content = Content::default();
        for (index, file) in files {
            let Entry { fields, picture, .. } = &mut entries[index];
            fields["image"] = match file.zip(picture.as_ref()) {
                Some((file, picture)) => {
                    let image = context.pictures.show_journalled(file.data.into(), picture).await?;
                    json!(content.artifact.images.push_mut(image).id)
                }
                None => json!("no longer kept"),
            };
        }
        let mut result = json!({"now": local_time(now), "entries": entries.into_iter().map(|entry| entry.fields).collect::<Value>()});
        if !notes.is_empty() {
            result["note"] = notes.join(". ").into();
        }
        content.text = result.to_string();
        Ok(content)
    }
}

/// The latest entries that have all the words.
fn search(
    journal: &JournalReader,
    filter: Filter,
    words: &str,
    rules: &SensorSettings,
) -> Result<Listing, StorageError> {
    let words = words.to_lowercase();
    let has_words = |entry: &Entry| {
        let values = entry.fields.as_object().into_iter().flat_map(|fields| fields.values());
        let text = values.filter_map(Value::as_str).collect::<Vec<_>>().join(" ").to_lowercase();
        words.split_whitespace().all(|word| text.contains(word))
    };
    let (mut entries, mut is_cut_short, mut has_hidden) = (Vec::new(), false, false);
    for kind in [RecordKind::Alert, RecordKind::Result, RecordKind::Query] {
        let selection = journal.selection(&Filter { kind: Some(kind), ..filter.clone() }, Some(MAX_RECORDS))?;
        let before = entries.len();
        for (index, record) in selection.records().rev().enumerate() {
            let record = record?;
            let own = entries_of(&record, rules);
            // The words play no part in this, or a search could find out what a hidden entry says.
            if !own.is_empty() && is_hidden(&record, rules) {
                has_hidden = true;
            } else {
                entries.extend(own.into_iter().filter(has_words));
            }
            is_cut_short |= index + 1 == MAX_RECORDS;
            if entries.len() - before > MAX_ENTRIES {
                break;
            }
        }
    }
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.time));
    is_cut_short |= entries.len() > MAX_ENTRIES;
    entries.truncate(MAX_ENTRIES);

    let mut notes = Vec::new();
    if is_cut_short {
        notes.push("There may be earlier entries; give an earlier to".into());
    } else {
        notes.extend(unrecorded_time(journal.reaches_back_to()?, filter.from));
    }
    if has_hidden {
        notes.push("Some entries of this time are withheld, by the access rules or a private place".into());
    }
    Ok(Listing { entries, notes })
}

/// A note on the time before the journal's `oldest` record, if a search from `from` reaches back into it.
fn unrecorded_time(oldest: Option<Timestamp>, from: Option<Timestamp>) -> Option<String> {
    let Some(oldest) = oldest else {
        return Some("No alerts or marks are on record at all, so those are unknown".into());
    };
    let note = || format!("Before {}, no alerts or marks are on record, so those are unknown", local_time(oldest));
    from.is_none_or(|from| from < oldest).then(note)
}

fn camera_pictures(record: &Record) -> Vec<Evidence> {
    record.evidence().into_iter().filter(|picture| picture.camera.is_some()).collect()
}

/// Whether today's rules would keep out any camera or picture of a record.
fn is_hidden(record: &Record, rules: &SensorSettings) -> bool {
    let (seen, alert) = (camera_pictures(record), record.alert());
    let mut cameras = seen
        .iter()
        .flat_map(|picture| &picture.camera)
        .chain(alert.iter().flat_map(|alert| alert.cameras.iter().chain(&alert.camera)));
    cameras.any(|camera| !rules.access.allows(camera))
        || seen.iter().any(|picture| rules.places.hides(picture.pose.as_ref()))
}

/// A record's alert, result or marks.
fn entries_of(record: &Record, rules: &SensorSettings) -> Vec<Entry> {
    let seen = camera_pictures(record);
    let frames: Vec<_> = seen.iter().filter_map(FrameOrigin::of).collect();
    let brief = |text: &str| text.chars().take(MAX_TEXT_CHARS).collect::<String>();
    let entry = |mut fields: Value, picture: Option<Evidence>| {
        let time = picture.as_ref().and_then(|picture| picture.time).unwrap_or(record.time);
        (fields["entry"], fields["time"]) = (record.number.into(), local_time(time).into());
        let picture = picture.map(|picture| match rules.may_read_stored_tf() {
            true => picture,
            false => Evidence { pose: None, place: None, mark: None, ..picture },
        });
        if let Some(picture) = &picture {
            describe_where(picture, &mut fields);
        }
        Entry { time, fields, picture, frames: frames.clone() }
    };
    if let Some(alert) = record.alert() {
        let fields = json!({"type": format!("alert {}", alert.kind.name()), "watch": brief(&alert.condition), "text": brief(&alert.text)});
        return vec![entry(fields, alert.evidence.into_iter().next())];
    }
    if let Some(result) = record.check_result() {
        let fields = json!({"type": format!("check result {}", result.status.name()), "check": result.check, "text": brief(&result.text)});
        return vec![entry(fields, result.picture)];
    }
    let mark =
        |picture: Evidence| Some(entry(json!({"type": "mark", "text": picture.mark.as_ref()?.label}), Some(picture)));
    seen.into_iter().filter_map(mark).collect()
}

fn describe_where(picture: &Evidence, fields: &mut Value) {
    fields["camera"] = json!(picture.camera);
    let mark = picture.mark.as_ref();
    if let Some((frame, [x, y, _])) = mark.and_then(|mark| mark.frame.as_ref().zip(mark.point_m)) {
        fields["thing_at"] = json!({"frame": frame, "x": rounded(x, 2), "y": rounded(y, 2)});
    } else if let Some(pose) = &picture.pose {
        fields["robot_at"] = json!({"frame": pose.frame, "x": rounded(pose.x, 2), "y": rounded(pose.y, 2)});
    }
    match (mark.and_then(|mark| mark.place.as_ref()), &picture.place) {
        (Some(place), _) => fields["thing_in"] = json!(place),
        (None, Some(place)) => fields["robot_in"] = json!(place),
        (None, None) => {}
    }
}
