//! Parses times as people write them.
//!
//! A [`TimeSpec`] is one moment, such as `10m` or `14:05`, and is resolved against the present or a recording.
//! [`Hours`] is a daily range, such as `22:00-06:00`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::civil::{self, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Serialize};

/// A time as it was written. Most forms are relative, and must be resolved to get a timestamp.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TimeSpec {
    /// A bare number. Whether it counts from a start or back from now is up to the caller.
    Seconds(f64),
    /// Such as `2 hours ago`.
    Ago(Duration),
    /// Such as `10m`, which means that long ago.
    Length(Duration),
    /// Such as `14:05`, in the local time zone.
    OfDay(civil::Time),
    /// RFC 3339, a local date with or without a time, or Unix time as in a ROS log.
    Exact(Timestamp),
}

/// The error for text that is not a [`TimeSpec`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a time; write seconds, 10m or 2h for that long ago, 14:05:30, or 2026-03-01T14:05:30Z")]
pub struct TimeError(String);

/// About a century. This limit keeps all arithmetic within the range of a timestamp.
const MAX_SECONDS: f64 = 3.2e9;
/// A bare number from here up is read as Unix time. As a duration, it would be over thirty years.
const MIN_UNIX_TIME: f64 = 1e9;

impl FromStr for TimeSpec {
    type Err = TimeError;

    fn from_str(given: &str) -> Result<Self, TimeError> {
        let text = given.trim();
        parse_number(text)
            .or_else(|| parse_date(text))
            .or_else(|| parse_time_of_day(text))
            .or_else(|| parse_duration(text))
            .ok_or_else(|| TimeError(given.chars().take(80).collect()))
    }
}

fn parse_number(text: &str) -> Option<TimeSpec> {
    match text.parse().ok()? {
        seconds @ 0.0..MIN_UNIX_TIME => Some(TimeSpec::Seconds(seconds)),
        seconds @ MIN_UNIX_TIME..MAX_SECONDS => {
            // Round to microseconds, because a float of this size is off by up to a quarter of one.
            Timestamp::from_microsecond((seconds * 1e6).round() as i64).ok().map(TimeSpec::Exact)
        }
        _ => None,
    }
}

/// Parses a date with an optional time. Without an offset from UTC, it is in the local time zone.
fn parse_date(text: &str) -> Option<TimeSpec> {
    if let Ok(timestamp) = text.parse() {
        return Some(TimeSpec::Exact(timestamp));
    }
    let local = text.parse::<DateTime>().ok()?.to_zoned_datetime(TimeZone::system()).ok()?;
    Some(TimeSpec::Exact(local.timestamp()))
}

fn parse_time_of_day(text: &str) -> Option<TimeSpec> {
    let time = civil::Time::strptime("%H:%M:%S%.f", text).or_else(|_| civil::Time::strptime("%H:%M", text));
    time.ok().map(TimeSpec::OfDay)
}

fn parse_duration(text: &str) -> Option<TimeSpec> {
    let length = text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    if length.as_secs_f64().abs() >= MAX_SECONDS {
        return None;
    }
    // jiff parses `2 hours ago` as a negative span.
    if length.is_negative() {
        Some(TimeSpec::Ago(length.unsigned_abs()))
    } else {
        Some(TimeSpec::Length(length.unsigned_abs()))
    }
}

impl TimeSpec {
    /// Resolves the time against `now`. Seconds count back from `now`, and a time of day means its latest occurrence up
    /// to `now`.
    pub fn before(self, now: Timestamp) -> Timestamp {
        match self {
            Self::Seconds(seconds) => now - SignedDuration::from_secs_f64(seconds),
            Self::Ago(length) | Self::Length(length) => now - length,
            Self::Exact(time) => time,
            Self::OfDay(time) => {
                let today = now.to_zoned_datetime(TimeZone::system()).date();
                for date in [Some(today), today.yesterday().ok()].into_iter().flatten() {
                    if let Ok(occurrence) = date.to_datetime(time).to_zoned_datetime(TimeZone::system())
                        && occurrence.timestamp() <= now
                    {
                        return occurrence.timestamp();
                    }
                }
                now
            }
        }
    }

    /// Resolves both ends of an interval. For a recording, pass its start as `start` and its end as `now`.
    ///
    /// If `to` is a time of day, it may resolve to the future. For example, `22:00` to `06:00`, asked for at 05:00,
    /// ends an hour from now.
    pub fn interval(
        from: Option<Self>,
        to: Option<Self>,
        start: Option<Timestamp>,
        now: Timestamp,
    ) -> (Option<Timestamp>, Option<Timestamp>) {
        let resolve = |time: Self| match start {
            Some(start) => time.in_recording(start, now),
            None => time.before(now),
        };
        let from = from.map(resolve);
        let Some(to) = to else { return (from, None) };
        if matches!(to, Self::OfDay(_)) && from.or(start).is_some_and(|from| to.before(now) < from) {
            // The latest occurrence is before the interval begins, so the next one is meant.
            return (from, Some(to.before(now + SignedDuration::from_hours(24))));
        }
        (from, Some(resolve(to)))
    }

    /// As [`Self::before`], but in a recording, where seconds count from its start.
    pub fn in_recording(self, start: Timestamp, end: Timestamp) -> Timestamp {
        match self {
            Self::Seconds(seconds) => start + SignedDuration::from_secs_f64(seconds),
            other => other.before(end),
        }
    }
}

/// A part of each day, such as `22:00-06:00`. It includes its start and not its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Hours {
    from: civil::Time,
    to: civil::Time,
}

/// Text that is no [`Hours`].
#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a part of the day; write two different local times on the 24-hour clock, as in 22:00-06:00, or give no hours for the whole day"
)]
/// The error for text that is not valid [`Hours`].
pub struct HoursError(String);

impl Hours {
    /// Whether a time of day is within these hours, which may span midnight.
    pub fn contains(self, time: civil::Time) -> bool {
        if self.from < self.to { (self.from..self.to).contains(&time) } else { !(self.to..self.from).contains(&time) }
    }
}

impl FromStr for Hours {
    type Err = HoursError;

    fn from_str(text: &str) -> Result<Self, HoursError> {
        let error = || HoursError(text.chars().take(40).collect());
        let (from, to) = text.split_once(['-', '–', '—']).or_else(|| text.split_once(" to ")).ok_or_else(error)?;
        match (parse_hour_and_minute(from), parse_hour_and_minute(to)) {
            (Some(from), Some(to)) if from != to => Ok(Self { from, to }),
            _ => Err(error()),
        }
    }
}

/// Parses one end of [`Hours`], such as `22:00`, `22.00` or `22`.
fn parse_hour_and_minute(text: &str) -> Option<civil::Time> {
    let text = text.trim();
    let (hour, minute) = text.split_once([':', '.']).unwrap_or((text, "00"));
    // `8.5` could mean half past eight, so it must not be read as 08:05.
    if minute.len() != 2 {
        return None;
    }
    match (hour.parse().ok()?, minute.parse().ok()?) {
        (24, 0) => Some(civil::Time::midnight()),
        (hour, minute) => civil::Time::new(hour, minute, 0, 0).ok(),
    }
}

impl TryFrom<String> for Hours {
    type Error = HoursError;

    fn try_from(text: String) -> Result<Self, HoursError> {
        text.parse()
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.from.strftime("%H:%M"), self.to.strftime("%H:%M"))
    }
}

impl From<Hours> for String {
    fn from(hours: Hours) -> Self {
        hours.to_string()
    }
}

/// The date and time in the local time zone, to the second.
pub fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_night_is_the_one_that_began_last() {
        let local = |text: &str| text.parse::<TimeSpec>().unwrap().before(Timestamp::MAX);
        for now in ["2026-03-01 23:00", "2026-03-02 05:55", "2026-03-02 09:00"] {
            let night = TimeSpec::interval("22:00".parse().ok(), "06:00".parse().ok(), None, local(now));
            assert_eq!(night, (Some(local("2026-03-01 22:00")), Some(local("2026-03-02 06:00"))), "{now}");
        }
    }

    #[test]
    fn hours_may_span_midnight() {
        for text in ["22:00-06:00", "22-6", " 22.00 – 6:00 ", "22:00 to 06:00"] {
            let night: Hours = text.parse().unwrap();
            assert_eq!(
                [21, 22, 0, 5, 6].map(|hour| night.contains(civil::time(hour, 0, 0, 0))),
                [false, true, true, true, false]
            );
        }
        let evening: Hours = "18:30-24:00".parse().unwrap();
        assert_eq!([18, 23, 0].map(|hour| evening.contains(civil::time(hour, 0, 0, 0))), [false, true, false]);
        for text in ["", "22:00", "8:00-8:00", "10pm-6am", "25:00-06:00", "8.5-9", "8-12, 13-17"] {
            assert!(text.parse::<Hours>().is_err(), "{text}");
        }
    }

    #[test]
    fn each_way_to_write_a_time_is_read() {
        let local = |text: &str| text.parse::<TimeSpec>().unwrap().before(Timestamp::MAX);
        let now = local("2026-03-02 00:30");
        for (text, expected) in [
            ("90", "2026-03-02 00:28:30"),
            (" 10m ", "2026-03-02 00:20"),
            ("2 hours ago", "2026-03-01 22:30"),
            ("1d", "2026-03-01 00:30"),
            ("0:10", "2026-03-02 00:10"),
            ("23:59:30.5", "2026-03-01T23:59:30.5"),
            ("2026-02-28", "2026-02-28 00:00"),
        ] {
            assert_eq!(text.parse::<TimeSpec>().unwrap().before(now), local(expected), "{text}");
        }
        assert_eq!(local("1970-01-01T01:00:00+01:00"), Timestamp::UNIX_EPOCH);
        assert_eq!(local("1800000013.1"), local("2027-01-15T08:00:13.1Z"));
        for text in ["", "noon", "-5", "NaN", "1e30", "25:00"] {
            assert!(text.parse::<TimeSpec>().is_err(), "{text}");
        }
    }
}
