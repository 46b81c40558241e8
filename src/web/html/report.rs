//! [`write_report`] writes records as a single HTML file with its pictures embedded, which can be read offline.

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
    });
    writeln!(file, "{}", render("report.html", &heading))?;
    let mut records =
        selection.records().filter(|record| !matches!(record, Ok(Record { kind: RecordKind::Check, .. })));
    loop {
        let batch: Vec<_> = records.by_ref().take(BATCH).collect::<Result<_, _>>()?;
        if batch.is_empty() {
            break;
        }
        for card in cards(&batch, journal) {
            writeln!(file, "{card}")?;
        }
    }
    writeln!(file, "</body>\n</html>")?;
    Ok(file.flush()?)
}

/// Renders cards side by side, as converting their pictures takes nearly all of a report's time.
fn cards(records: &[Record], journal: &JournalReader) -> Vec<String> {
    let embed = |evidence: &Evidence| data_url(journal, evidence);
    let mut cards = vec![String::new(); records.len()];
    rayon_core::scope(|scope| {
        for (record, card) in records.iter().zip(&mut cards) {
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
