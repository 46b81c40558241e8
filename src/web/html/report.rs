//! [`write_report`] writes records as a single HTML file with its pictures embedded, which can be read offline.

use std::collections::HashMap;
use std::io::Write;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::card::Card;
use super::{CARD_STYLE, render};
use crate::events::Evidence;
use crate::frame::{FileFormat, Frame};
use crate::journal::{JournalReader, Record, RecordKind, Selection, Totals};
use crate::llm::to_base64;
use crate::time_spec::local_time;
use crate::tools::{self, Style};

/// Pictures are embedded as JPEG, which keeps a report of a hundred questions small enough to email.
const PICTURE_STYLE: Style = Style { format: FileFormat::Jpeg, max_side: 1920 };
/// This many cards are made at a time, on all cores.
const BATCH: usize = 32;
/// How the id of a search for pictures begins, as `cards.js` gives it.
const SEARCH_PREFIX: &str = "search-";

/// Writes these records of a journal, with their pictures. `title` should name the node and the filter that was used.
pub fn write_report(
    mut file: impl Write,
    journal: &JournalReader,
    selection: &Selection<'_>,
    totals: &Totals,
    title: &str,
) -> anyhow::Result<()> {
    let (from, to) = totals.period().unzip();
    let zone_at = |time: Timestamp| time.to_zoned_datetime(TimeZone::system()).strftime("%Z, UTC%:z").to_string();
    let heading = json!({
        "title": title,
        "style": CARD_STYLE,
        "from": from.map(local_time),
        "to": to.map(local_time),
        "zone": to.map(zone_at),
        "totals": totals.to_string(),
        "costs": totals.costs().map(|cost| cost.to_string()).collect::<Vec<_>>(),
    });
    writeln!(file, "{}", render("report.html", &heading))?;
    let mut entries = Vec::new();
    for group in by_conversation(selection)? {
        let count = group.len();
        entries.extend(group.into_iter().enumerate().map(|(index, number)| (number, index, count)));
    }
    for batch in entries.chunks(BATCH) {
        let records: Vec<_> = batch.iter().map(|(number, ..)| journal.record(*number)).collect::<Result<_, _>>()?;
        for (card, &(_, index, count)) in cards(&records, journal).iter().zip(batch) {
            if count > 1 && index == 0 {
                writeln!(file, "<section class=\"conversation\">\n<h2>One conversation, of {count} questions</h2>")?;
            }
            writeln!(file, "{card}")?;
            if count > 1 && index + 1 == count {
                writeln!(file, "</section>")?;
            }
        }
    }
    writeln!(file, "</body>\n</html>")?;
    Ok(file.flush()?)
}

/// The numbers of the records to show, with each conversation's together at the place of its first. A search of the
/// page's is no question, and is left out.
fn by_conversation(selection: &Selection<'_>) -> anyhow::Result<Vec<Vec<i64>>> {
    let (mut groups, mut group_of) = (Vec::<Vec<i64>>::new(), HashMap::new());
    for record in selection.records() {
        let record = record?;
        if !record.kind.is_listed() || (record.kind == RecordKind::Query && record.id.starts_with(SEARCH_PREFIX)) {
            continue;
        }
        let index =
            record.conversation().map_or(groups.len(), |name| *group_of.entry(name.to_owned()).or_insert(groups.len()));
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(record.number);
    }
    Ok(groups)
}

/// Renders cards side by side, as converting their pictures takes nearly all of a report's time.
fn cards(records: &[Option<Record>], journal: &JournalReader) -> Vec<String> {
    let embed = |evidence: &Evidence| data_url(journal, evidence);
    let mut cards = vec![String::new(); records.len()];
    rayon_core::scope(|scope| {
        for (record, card) in records.iter().zip(&mut cards) {
            // A record may have been evicted since it was selected.
            let Some(record) = record else { continue };
            scope.spawn(|_| *card = Card { record, progress: None, embed: Some(&embed) }.to_html());
        }
    });
    cards
}

/// A picture as a data URL. Returns `None` if it cannot be read, and the card then shows it as missing.
fn data_url(journal: &JournalReader, evidence: &Evidence) -> Option<String> {
    let stored = journal.artifact(&evidence.digest).ok()??;
    let image = tools::render(&Frame::compressed(&evidence.format, stored.data), PICTURE_STYLE).ok()?;
    Some(format!("data:{};base64,{}", image.kind().mime(), to_base64(image.data())))
}
