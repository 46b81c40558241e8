//! Turns a time that the user has given, such as that of `--at`, into a moment of a bag.

use anyhow::{bail, ensure};

use crate::bag::Bag;
use crate::clock::Time;
use crate::time_spec::{TimeSpec, local_time};

/// How far outside a bag `--at` may lie. Users give the bag's start or end rounded to the second.
const TIME_TOLERANCE_S: f64 = 1.0;

/// Refuses a duration without "ago", such as `90s`. In a bag, it could count from the start or back from the end.
pub fn refuse_bare_duration(time: TimeSpec) -> anyhow::Result<()> {
    if let TimeSpec::Length(length) = time {
        let seconds = length.as_secs_f64();
        bail!("in a bag, write {seconds} to count seconds from its start, or \"{seconds}s ago\" to count back");
    }
    Ok(())
}

/// Resolves a time that the user has given to a moment of the bag. It fails if the time is outside the bag.
pub fn moment_in(bag: &Bag, at: TimeSpec) -> anyhow::Result<Time> {
    refuse_bare_duration(at)?;
    let (start, end) = (bag.start().as_timestamp(), bag.end().as_timestamp());
    let tolerance = jiff::SignedDuration::from_secs_f64(TIME_TOLERANCE_S);
    // A time of day means its last occurrence up to the reference. Without the tolerance, one just past the end of the
    // bag would fall on the day before.
    let reference = if matches!(at, TimeSpec::OfDay(_)) { end + tolerance } else { end };
    let time = at.in_recording(start, reference);
    ensure!(
        (start - tolerance..=end + tolerance).contains(&time),
        "that moment, {}, is not in the bag, which runs for {} s, from {} to {}",
        local_time(time),
        bag.offset_s(bag.end()),
        local_time(start),
        local_time(end)
    );
    Ok(Time::from_timestamp(time.clamp(start, end)))
}
