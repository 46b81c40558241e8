//! Reads the site file into a [`Site`]. The [`SiteReader`] goes on after a fault, so that all are reported at once.
//!
//! Nothing in the file is ignored: a misspelt `private` would leave a place unprotected, and a misspelt `max` would
//! pass every reading.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::yaml::{Yaml, YamlContent, YamlEntry};
use super::{AnswerKind, Site, SiteCheck};
use crate::events::{CheckInfo, Evidence};
use crate::frame::{FileFormat, decode_photo};
use crate::message::Image;
use crate::sensors::conventions::legal_name;
use crate::sensors::places::{Area, Place, Places};
use crate::text::describe_odd_space;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_PHOTO_BYTES: u64 = 32 << 20;
/// The most places, the most checks, and the most corners of a polygon.
const MAX_ENTRIES: usize = 500;
const MAX_NAME_CHARS: usize = 64;
const DEFAULT_RADIUS_M: f64 = 0.5;
/// A reference picture only shows what to look at, and a site may have hundreds. So each is kept as a small JPEG.
const REFERENCE_SIDE: u32 = 768;

impl Site {
    /// Reads a site file. The error has every fault, each as `FILE:LINE: cause`.
    pub fn read(path: &Path) -> Result<Self, Vec<String>> {
        let name = path.display();
        let text = read_text(path).map_err(|error| vec![format!("cannot read {name}: {error:#}")])?;
        let mut reader = SiteReader { folder: path.parent().unwrap_or(path), faults: Vec::new() };
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let site = match serde_saphyr::from_str_with_options(&text, options) {
            Ok(top) => reader.site(&top),
            Err(error) => {
                let line = error.location().map_or(1, |location| location.line());
                // The parser's advice on a repeated name is meant for programmers.
                let cause = error.to_string();
                reader.fault(
                    line,
                    format!("this is not valid YAML: {}", cause.split(", set Duplicate").next().unwrap_or_default()),
                );
                Self::default()
            }
        };
        if reader.faults.is_empty() {
            return Ok(Self { digest: Evidence::digest_of(text.as_bytes()), ..site });
        }
        reader.faults.sort_by_key(|(line, _)| *line);
        let describe = |(line, cause): (u64, String)| {
            let source = text.lines().nth((line as usize).saturating_sub(1)).unwrap_or_default();
            let hint = likely_cause(source).map(|hint| format!("; the line has {hint}")).unwrap_or_default();
            format!("{name}:{line}: {cause}{hint}")
        };
        Err(reader.faults.into_iter().map(describe).collect())
    }
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    let text = String::from_utf8(read_file(path, MAX_FILE_BYTES)?).ok().filter(|text| !text.contains('\0'));
    Ok(text.context("it is not UTF-8 text; save it as UTF-8")?.trim_start_matches('\u{feff}').to_owned())
}

fn read_file(path: &Path, max_bytes: u64) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(max_bytes + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= max_bytes, "it is larger than {} MiB", max_bytes >> 20);
    Ok(bytes)
}

/// What is easy to type or paste into a line, and hard to see there.
fn likely_cause(line: &str) -> Option<String> {
    let has_decimal_comma = line.as_bytes().array_windows().any(|[before, comma, after]| {
        before.is_ascii_digit() && *comma == b',' && after.is_ascii_digit() && !line.contains('[')
    });
    let hints = [
        (line.starts_with('\t'), "a tab, and YAML is indented with spaces"),
        (line.contains(['“', '”', '„']), "curly quotes, which YAML does not treat as quotes"),
        (line.contains('\u{2212}'), "a typographic minus sign; type a hyphen"),
        (has_decimal_comma, "a decimal comma; write a point"),
    ];
    describe_odd_space(line).or_else(|| hints.into_iter().find(|(applies, _)| *applies).map(|(_, hint)| hint.into()))
}

/// Collects the faults, each with its line. A method that meets one returns what it could read, or `None`.
struct SiteReader<'a> {
    /// The folder against which a reference picture's path is resolved.
    folder: &'a Path,
    faults: Vec<(u64, String)>,
}

impl SiteReader<'_> {
    fn site(&mut self, top: &Yaml) -> Site {
        let [frame, places, checks] = self.fields(top, "the file", ["frame", "places", "checks"]);
        if places.is_none() && checks.is_none() && self.faults.is_empty() {
            self.fault(1, "the file has neither places nor checks");
        }
        let frame = self.text(frame).map_or("map".into(), |frame| frame.trim_start_matches('/').to_owned());
        let place_entries = self.entries(places);
        let places = Places { frame, all: place_entries.iter().filter_map(|entry| self.place(entry)).collect() };
        let checks = self.entries(checks).iter().filter_map(|entry| self.check(entry, place_entries, &places));
        Site { checks: checks.collect(), places: Arc::new(places), ..Site::default() }
    }

    fn place(&mut self, YamlEntry { line, name, value }: &YamlEntry) -> Option<Place> {
        let names = ["polygon", "x", "y", "yaw_deg", "radius_m", "private"];
        let [polygon, x, y, yaw_deg, radius_m, private] = self.fields(value, &format!("the place {name}"), names);
        let is_private = self.flag(private).unwrap_or(false);
        let area = match (polygon, x, y) {
            (Some(polygon), None, None) if yaw_deg.or(radius_m).is_none() => self.polygon(polygon)?,
            (None, Some(_), Some(_)) => {
                let [x, y, yaw_deg, radius] = [x, y, yaw_deg, radius_m].map(|field| self.number(field));
                if radius.is_some_and(|radius| radius <= 0.0) {
                    self.fault(radius_m?.line, "radius_m must be above 0");
                }
                Area::Circle { centre: [x?, y?], radius_m: radius.unwrap_or(DEFAULT_RADIUS_M), yaw_deg }
            }
            _ => {
                self.fault(*line, format!("{name} needs either a polygon, or x and y with any yaw_deg and radius_m"));
                return None;
            }
        };
        Some(Place { name: name.clone(), area, is_private })
    }

    fn polygon(&mut self, field: &YamlEntry) -> Option<Area> {
        const FORM: &str = "a polygon is a list of at least three corners, such as [[0, 0], [4, 0], [4, 2]]";
        let corner_of = |corner: &Yaml| match &corner.content {
            YamlContent::List(pair) if pair.len() == 2 => Some([number_in(&pair[0])?, number_in(&pair[1])?]),
            _ => None,
        };
        let YamlContent::List(listed) = &field.value.content else { return self.refuse(field.line, FORM) };
        if let Some(bad) = listed.iter().find(|corner| corner_of(corner).is_none()) {
            return self.refuse(bad.line, "each corner of a polygon is two numbers, such as [4, -2.5]");
        }
        let mut corners: Vec<_> = listed.iter().filter_map(corner_of).collect();
        corners.dedup();
        // Many tools close a polygon by repeating its first corner.
        if corners.len() > 1 && corners.first() == corners.last() {
            corners.pop();
        }
        let count = corners.len();
        let area = Area::Polygon(corners);
        match count {
            ..3 => self.refuse(field.line, FORM),
            _ if count > MAX_ENTRIES => self.refuse(field.line, format!("a polygon has at most {MAX_ENTRIES} corners")),
            _ if area.crosses_itself() => {
                self.refuse(field.line, "the polygon crosses itself; list its corners in order")
            }
            _ if area.square_metres() < 1e-6 => self.refuse(field.line, "the polygon's corners lie on one line"),
            _ => Some(area),
        }
    }

    /// `listed` has every place of the file, and `places` only those without a fault.
    fn check(&mut self, entry: &YamlEntry, listed: &[YamlEntry], places: &Places) -> Option<SiteCheck> {
        let YamlEntry { line, name, value } = entry;
        let names = ["place", "ask", "type", "min", "max", "expect", "camera", "reference"];
        let [place, ask, kind, min, max, expect, camera, reference] =
            self.fields(value, &format!("the check {name}"), names);
        for (field, what) in [(ask, "a question in `ask`"), (kind, "a `type`")] {
            if field.is_none() {
                self.fault(*line, format!("{name} needs {what}"));
            }
        }
        let place = place.and_then(|field| self.place_of_check(field, listed, places));
        let (ask, camera) = (self.text(ask), self.text(camera));
        let reference = reference.and_then(|field| self.reference(field));
        let kind = self.kind(kind?)?;
        if let Some(limit) = min.or(max).filter(|_| !kind.is_numeric()) {
            self.fault(limit.line, format!("{} goes with a number, and {name} is none; use expect", limit.name));
        }
        if kind == AnswerKind::Boolean && expect.is_none() {
            self.fault(*line, format!("{name} needs `expect: true` or `expect: false`"));
        }
        let (min, max) = (self.number(min), self.number(max));
        if min.zip(max).is_some_and(|(min, max)| min > max) {
            self.fault(*line, format!("the min of {name} is above its max"));
        }
        let expect: Option<Value> = match kind {
            AnswerKind::Boolean => self.flag(expect).map(Value::from),
            AnswerKind::String => self.text(expect).map(Value::from),
            _ => self
                .number(expect)
                .map(|number| if number.fract() == 0.0 { json!(number as i64) } else { json!(number) }),
        };
        let info = CheckInfo { name: name.clone(), place, ask: ask?, min, max, expect };
        Some(SiteCheck { info, kind, camera, reference })
    }

    fn place_of_check(&mut self, field: &YamlEntry, listed: &[YamlEntry], places: &Places) -> Option<String> {
        let name = self.text(Some(field))?;
        match places.named(&name) {
            Ok(place) if places.nearest_private(place.area.centre()).is_some_and(|(_, distance)| distance == 0.0) => {
                self.refuse(field.line, format!("{name} is in a private place, where nothing can be checked"))
            }
            Ok(place) => Some(place.name.clone()),
            // That place's own fault has been reported.
            Err(_) if listed.iter().any(|place| place.name.eq_ignore_ascii_case(&name)) => None,
            Err(_) => {
                let advice = suggestion(&name, listed.iter().map(|place| place.name.as_str()));
                self.refuse(field.line, format!("there is no place {name:?}{advice}"))
            }
        }
    }

    fn kind(&mut self, field: &YamlEntry) -> Option<AnswerKind> {
        let name = self.text(Some(field))?;
        match AnswerKind::ALL.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(&name)) {
            Some((_, kind)) => Some(kind),
            None => {
                let known = AnswerKind::ALL.map(|(name, _)| name).join(", ");
                self.refuse(field.line, format!("the type {name:?} is none of {known}"))
            }
        }
    }

    fn reference(&mut self, field: &YamlEntry) -> Option<Image> {
        let path = self.folder.join(self.text(Some(field))?);
        match read_file(&path, MAX_PHOTO_BYTES).and_then(|file| Ok(decode_photo(&file)?)) {
            Ok(photo) => Some(Image::encode(&photo.fit(REFERENCE_SIDE), FileFormat::Jpeg)),
            Err(error) => self.refuse(field.line, format!("cannot use the picture {}: {error:#}", path.display())),
        }
    }

    /// The entries below `places` or `checks`. Their names go into topics and commands, so no two may be alike.
    fn entries<'a>(&mut self, section: Option<&'a YamlEntry>) -> &'a [YamlEntry] {
        let Some(YamlEntry { line, name, value }) = section else { return &[] };
        let entries = match &value.content {
            YamlContent::Nothing => return &[],
            YamlContent::Mapping(entries) if entries.len() <= MAX_ENTRIES => entries,
            YamlContent::Mapping(_) => {
                self.fault(*line, format!("there may be at most {MAX_ENTRIES} {name}"));
                return &[];
            }
            _ => {
                self.fault(*line, format!("below {name}, write each as `NAME: {{…}}`, with no dash before it"));
                return &[];
            }
        };
        let as_topic = |name: &str| legal_name(&name.to_lowercase(), "check");
        for (index, entry) in entries.iter().enumerate() {
            let is_plain = entry.name.chars().all(|c| c.is_alphanumeric() || " -_.".contains(c));
            let is_alike = |other: &&YamlEntry| match name.as_str() {
                "checks" => as_topic(&other.name) == as_topic(&entry.name),
                _ => other.name.eq_ignore_ascii_case(&entry.name),
            };
            if !is_plain || !(1..=MAX_NAME_CHARS).contains(&entry.name.chars().count()) {
                let rule = format!("up to {MAX_NAME_CHARS} letters, digits, spaces, hyphens, underscores and points");
                self.fault(entry.line, format!("{:?} is no name; use {rule}", entry.name));
            } else if let Some(other) = entries[..index].iter().find(is_alike) {
                self.fault(entry.line, format!("{} is too like {} on line {}", entry.name, other.name, other.line));
            }
        }
        entries
    }

    /// The fields of a mapping that have these names. Any other field is a fault. `what` names the mapping.
    fn fields<'a, const N: usize>(
        &mut self,
        map: &'a Yaml,
        what: &str,
        names: [&str; N],
    ) -> [Option<&'a YamlEntry>; N] {
        let entries = match &map.content {
            YamlContent::Mapping(entries) => &entries[..],
            YamlContent::Nothing => &[],
            _ => {
                self.fault(map.line, format!("{what} must have fields, each as `NAME: VALUE`"));
                &[]
            }
        };
        for YamlEntry { line, name, .. } in entries.iter().filter(|entry| !names.contains(&entry.name.as_str())) {
            let advice = match suggestion(name, names.into_iter()) {
                _ if name.contains(':') => "; a space must follow each colon".into(),
                _ if name.contains([' ', '?']) => "; a text with a comma needs quotes around it".into(),
                advice if advice.is_empty() => format!("; check its indentation, or use {}", names.join(", ")),
                advice => advice,
            };
            self.fault(*line, format!("{what} has no field {name:?}{advice}"));
        }
        names.map(|name| entries.iter().find(|entry| entry.name == name))
    }

    fn text(&mut self, field: Option<&YamlEntry>) -> Option<String> {
        match &field?.value.content {
            YamlContent::Scalar(text) if !text.trim().is_empty() => Some(text.trim().to_owned()),
            _ => self.refuse(field?.line, format!("{} needs a text", field?.name)),
        }
    }

    fn number(&mut self, field: Option<&YamlEntry>) -> Option<f64> {
        let YamlEntry { line, name, value } = field?;
        number_in(value).or_else(|| self.refuse(*line, format!("{name} needs a number, with no unit")))
    }

    fn flag(&mut self, field: Option<&YamlEntry>) -> Option<bool> {
        let YamlEntry { line, name, value } = field?;
        let word =
            if let YamlContent::Scalar(text) = &value.content { text.trim().to_lowercase() } else { String::new() };
        match word.as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => self.refuse(*line, format!("{name} needs true or false")),
        }
    }

    fn fault(&mut self, line: u64, cause: impl Into<String>) {
        self.faults.push((line, cause.into()));
    }

    /// Notes a fault in the place of a value.
    fn refuse<T>(&mut self, line: u64, cause: impl Into<String>) -> Option<T> {
        self.fault(line, cause);
        None
    }
}

fn number_in(value: &Yaml) -> Option<f64> {
    let YamlContent::Scalar(text) = &value.content else { return None };
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// "; did you mean …?" if one of the known names is a slip away, and otherwise nothing.
fn suggestion<'a>(given: &str, known: impl Iterator<Item = &'a str>) -> String {
    let given = given.to_lowercase();
    let distance = |name: &&str| strsim::damerau_levenshtein(&given, &name.to_lowercase());
    let is_close = |name: &&str| distance(name) <= name.len() / 3 || name.starts_with(&format!("{given}_"));
    known.filter(is_close).min_by_key(distance).map(|name| format!("; did you mean {name}?")).unwrap_or_default()
}
