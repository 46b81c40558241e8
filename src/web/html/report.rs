//! A report to hand over: one file that needs no other, and no network.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::card::Card;
use super::{CARD_STYLE, render};
use crate::events::Evidence;
use crate::frame::{FileFormat, Frame};
use crate::journal::{JournalReader, Record, Totals};
use crate::time_spec::local_time;
use crate::tools::{self, Style};

/// As JPEG, a round of a hundred questions is small enough to mail.
const PICTURES: Style = Style { format: FileFormat::Jpeg, max_side: 1920 };

/// Writes these records of a journal, with their pictures. `title` says whose they are, and how they were chosen.
pub fn write_report(
    mut file: impl Write,
    journal: &JournalReader,
    records: &[Record],
    totals: &Totals,
    title: &str,
) -> io::Result<()> {
    let times = || records.iter().map(|record| record.time);
    let heading = json!({
        "title": title,
        "style": CARD_STYLE,
        "from": times().min().map(local_time),
        "to": times().max().map(local_time),
        "zone": times().max().map(|time| time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Z, UTC%:z").to_string()),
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

/// A picture that cannot be read is shown as missing.
fn data_url(journal: &JournalReader, evidence: &Evidence) -> Option<String> {
    let stored = journal.artifact(&evidence.digest).ok()??;
    let image = tools::render(&Frame::compressed(&evidence.format, stored.data), PICTURES).ok()?;
    Some(format!("data:{};base64,{}", image.kind().mime(), BASE64_STANDARD.encode(image.data())))
}
