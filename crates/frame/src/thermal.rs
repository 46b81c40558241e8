//! Stretches the contrast of thermal frames.
//!
//! A thermal camera sends temperatures, such as hundredths of a kelvin. A room and a person then
//! differ by 2% of the 16-bit range, so the range that the frame uses must be spread over the greys.
//!
//! [`stretch`] takes the [`ChannelSamples`] of a frame, decides from their histogram whether they need this, and does
//! it.

/// Each bin of the histogram covers 16 values.
const BIN_BITS: u32 = 4;
const BINS: usize = 1 << (u16::BITS - BIN_BITS);
/// A bin that holds at most one pixel in this many counts as unused: its pixels are outliers.
const PIXELS_PER_OUTLIER: usize = 5000;

/// The samples of a frame with one channel, and what is known about their scale.
pub struct ChannelSamples<'a> {
    pub values: &'a [u16],
    /// The value that is white without stretching.
    pub white: u32,
    /// The smallest range of values that may be spread from black to white. It keeps the noise in a uniform scene
    /// faint.
    pub min_span: f32,
    /// Whether the samples are known to be temperatures, from the topic's name or from their values.
    pub is_thermal: bool,
}

/// The greys of the stretched frame, or `None` if it is an ordinary picture.
pub fn stretch(samples: &ChannelSamples<'_>) -> Option<Vec<u8>> {
    let mut counts = vec![0; BINS];
    for value in samples.values {
        counts[usize::from(value >> BIN_BITS)] += 1;
    }
    if !needs_stretching(samples, &counts) {
        return None;
    }
    let widths = bin_widths(&counts, samples.values.len() / PIXELS_PER_OUTLIER, samples.min_span);
    let used: f32 = widths.iter().sum();
    let span = used.max(samples.min_span);

    let mut greys = Vec::with_capacity(BINS << BIN_BITS);
    let mut position = (span - used) / 2.0;
    for width in widths {
        let step = width / (1 << BIN_BITS) as f32;
        for _ in 0..1 << BIN_BITS {
            greys.push((position / span * 255.0).round() as u8);
            position += step;
        }
    }
    Some(samples.values.iter().map(|&value| greys[usize::from(value)]).collect())
}

/// Whether the middle 90% of the samples lie in a narrow band. If the camera is not known to be thermal, the band must
/// be narrower still, and far from zero, so that an ordinary dark picture is left alone.
fn needs_stretching(samples: &ChannelSamples<'_>, counts: &[usize]) -> bool {
    let low = percentile(counts, samples.values.len() / 20);
    let high = percentile(counts, samples.values.len() * 19 / 20);
    if samples.is_thermal {
        return high - low < samples.white / 4;
    }
    let is_flat = samples.values.iter().all(|&value| value == samples.values[0]);
    !is_flat && high - low < samples.white / 8 && low > samples.white / 8
}

/// The value below which `rank` samples lie.
fn percentile(counts: &[usize], rank: usize) -> u32 {
    let mut seen = 0;
    let bin = counts.iter().position(|count| {
        seen += count;
        seen > rank
    });
    (bin.unwrap_or_default() as u32) << BIN_BITS
}

/// How much of the grey scale each bin gets. A run of unused bins gets at most `max_gap`, so that a
/// fire or a dead pixel does not squeeze the rest of the scene into a few greys.
fn bin_widths(counts: &[usize], max_outliers: usize, max_gap: f32) -> Vec<f32> {
    let full = (1 << BIN_BITS) as f32;
    let first = counts.iter().position(|&count| count > 0).unwrap_or_default();
    let last = counts.iter().rposition(|&count| count > 0).unwrap_or_default();
    let mut widths = vec![0.0; first];
    for run in counts[first..=last].chunk_by(|a, b| (*a > max_outliers) == (*b > max_outliers)) {
        let width = if run[0] > max_outliers { full } else { full.min(max_gap / run.len() as f32) };
        widths.extend(run.iter().map(|_| width));
    }
    widths.resize(BINS, 0.0);
    widths
}
