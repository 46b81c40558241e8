//! [`write_report`] writes records as a single HTML file with its pictures embedded, which can be read offline.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::card::Card;
use super::{CARD_STYLE, render};
use crate::events::Evidence;
use crate::frame::{FileFormat, Frame};
use crate::journal::{JournalReader, Record, Totals};
use crate::time_spec::local_time;
use crate::tools::{self, Style};

/// Pictures are embedded as JPEG, which keeps a report of a hundred questions small enough to email.
const PICTURE_STYLE: Style = Style { format: FileFormat::Jpeg, max_side: 1920 };

/// Writes these records of a journal, with their pictures. `title` should name the node and the filter that was used.
pub fn write_report(
    mut file: impl Write,
    journal: &JournalReader,
    records: &[Record],
    totals: &Totals,
    title: &str,
) -> io::Result<()> {
    let times = || records.iter().map(|record| record.time);
    let zone_at = |time: Timestamp| time.to_zoned_datetime(TimeZone::system()).strftime("%Z, UTC%:z").to_string();
    let heading = json!({
        "title": title,
        "style": CARD_STYLE,
        "from": times().min().map(local_time),
        "to": times().max().map(local_time),
        "zone": times().max().map(zone_at),
        "totals": totals.to_string(),
    });
    writeln!(file, "{}", render("report.html", &heading))?;
    let embed = |evidence: &Evidence| data_url(journal, evidence);
    for record in records {
        writeln!(file, "{}", Card { record, progress: None, embed: Some(&embed) }.to_html())?;
    }
    writeln!(file, "</body>\n</html>")?;
    file.flush()
}

/// A picture as a data URL. Returns `None` if it cannot be read, and the card then shows it as missing.
fn data_url(journal: &JournalReader, evidence: &Evidence) -> Option<String> {
    let stored = journal.artifact(&evidence.digest).ok()??;
    let image = tools::render(&Frame::compressed(&evidence.format, stored.data), PICTURE_STYLE).ok()?;
    Some(format!("data:{};base64,{}", image.kind().mime(), BASE64_STANDARD.encode(image.data())))
}
