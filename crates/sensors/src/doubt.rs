//! Reasons not to trust a sensor.
//!
//! Every reading is an [`Observation`]: a value, its time, and a [`Doubt`], which is empty if all is well. Each doubt
//! is raised by a [`Check`]. Whatever is computed from an observation inherits its doubt. In the end, a person gets the
//! doubt as a [notice](Doubt::notice) before the answer, and a program gets it as an error.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::clock::Time;
use crate::text::list_some;

/// At most this many causes are listed, and the rest are counted, so that a notice stays short enough to be read.
const CAUSES_LISTED: usize = 8;

/// The general checks that readings go through. Each variant says what must hold for the check to pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Check {
    /// A picture has light to see by.
    Light,
    /// A picture's bytes are laid out as its header says.
    Layout,
    /// A distance or a scanner's sweep is one that a real sensor can give.
    Range,
    /// A calibration is one that a real lens can have.
    Calibration,
    /// A frame of TF moves as a real body can.
    Speed,
    /// A sensor's topic has one source.
    Publishers,
    /// The sources of one transform agree.
    Transforms,
    /// A message's stamp agrees with its arrival.
    Stamps,
    /// A depth camera agrees with the lidars and scanners that share its view.
    Witnesses,
    /// A reading is recent enough to describe the present.
    Age,
    /// Every sensor that is relevant to a result was read.
    Coverage,
    /// The data used with a picture, such as its calibration, is from the time when the picture was taken.
    Simultaneity,
    /// A distance rests on readings of the thing that was asked about, and not of its neighbours.
    Target,
}

impl Check {
    /// Every check.
    pub const ALL: [Self; 13] = [
        Self::Light,
        Self::Layout,
        Self::Range,
        Self::Calibration,
        Self::Speed,
        Self::Publishers,
        Self::Transforms,
        Self::Stamps,
        Self::Witnesses,
        Self::Age,
        Self::Coverage,
        Self::Simultaneity,
        Self::Target,
    ];

    /// Returns `has_fault`, unless this check is switched off. Every check reports through here, so that the
    /// `check-switch` feature can disable it.
    pub fn fails(self, has_fault: bool) -> bool {
        #[cfg(feature = "check-switch")]
        if switch::is_off(self) {
            return false;
        }
        has_fault
    }

    /// A doubt with this cause if the check fails, and otherwise an empty one.
    pub fn doubt_if(self, has_fault: bool, cause: impl FnOnce() -> String) -> Doubt {
        if self.fails(has_fault) { Doubt::because(cause()) } else { Doubt::default() }
    }

    /// Like [`doubt_if`](Self::doubt_if), for a check that returns a description of the fault, or `None` if it passes.
    pub fn doubt(self, fault: Option<String>) -> Doubt {
        self.doubt_if(fault.is_some(), || fault.unwrap_or_default())
    }
}

/// Switches checks off, so that the random robots of `benches/robots` can show that each check is needed.
#[cfg(feature = "check-switch")]
pub mod switch {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::Check;

    const NONE: usize = usize::MAX;
    static OFF: AtomicUsize = AtomicUsize::new(NONE);

    /// Switches one check off for the whole process, and all the others on.
    pub fn switch_off(check: Option<Check>) {
        OFF.store(check.map_or(NONE, |check| check as usize), Ordering::Relaxed);
    }

    pub(super) fn is_off(check: Check) -> bool {
        OFF.load(Ordering::Relaxed) == check as usize
    }
}

/// The reasons, in words, not to trust something. It is empty if there are none.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Doubt(Vec<String>);

impl Doubt {
    /// A doubt with one cause.
    pub(crate) fn because(cause: impl Into<String>) -> Self {
        Self(vec![cause.into()])
    }

    /// Whether there is nothing to doubt.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each cause once, in the order in which they were found.
    pub fn causes(&self) -> &[String] {
        &self.0
    }

    /// Adds the causes of another doubt, without duplicates.
    pub fn add(&mut self, other: &Self) {
        for cause in &other.0 {
            if !self.0.contains(cause) {
                self.0.push(cause.clone());
            }
        }
    }

    /// Both doubts together.
    #[must_use]
    pub fn and(mut self, other: &Self) -> Self {
        self.add(other);
        self
    }

    /// The causes in one line, if there are any.
    pub fn describe(&self) -> Option<String> {
        (!self.is_empty()).then(|| self.to_string())
    }

    /// The line to put before an answer that a person will read. It is empty if there is no doubt.
    pub fn notice(&self) -> String {
        self.describe().map(|causes| format!("[{causes}]\n")).unwrap_or_default()
    }
}

impl From<Option<String>> for Doubt {
    fn from(cause: Option<String>) -> Self {
        Self(cause.into_iter().collect())
    }
}

impl FromIterator<String> for Doubt {
    fn from_iter<I: IntoIterator<Item = String>>(causes: I) -> Self {
        Self::default().and(&Self(causes.into_iter().collect()))
    }
}

impl AsRef<[String]> for Doubt {
    fn as_ref(&self) -> &[String] {
        self.causes()
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&list_some(&self.0, "; ", CAUSES_LISTED))
    }
}

/// A value from a sensor, when it was measured, and why it may be wrong.
///
/// The value is private, so that a caller cannot use it without deciding what to do with the doubt.
#[derive(Debug, Clone)]
#[must_use]
pub struct Observation<T> {
    value: T,
    /// When the value was measured. It is `None` for a value without a time, such as a static transform or a latched
    /// message without a stamp.
    pub time: Option<Time>,
    /// Why the value may be wrong.
    pub doubt: Doubt,
}

impl<T> Observation<T> {
    /// Puts an observation together.
    pub fn new(value: T, time: Option<Time>, doubt: Doubt) -> Self {
        Self { value, time, doubt }
    }

    /// Returns the value, and adds its doubt to `doubt`, which should be that of the result being computed.
    pub fn inherit(self, doubt: &mut Doubt) -> T {
        doubt.add(&self.doubt);
        self.value
    }

    /// Returns the value only if there is no doubt. Use this where no result is better than a doubtful one.
    pub fn trusted(&self) -> Option<&T> {
        self.doubt.is_empty().then_some(&self.value)
    }

    /// Returns the value and discards the doubt. Explain at the call why that is safe.
    pub fn ignore_doubt(self) -> T {
        self.value
    }

    /// Transforms the value, and keeps the time and the doubt.
    pub fn map<U>(self, compute: impl FnOnce(T) -> U) -> Observation<U> {
        Observation { value: compute(self.value), time: self.time, doubt: self.doubt }
    }

    /// The same observation, with one more doubt.
    pub(crate) fn with_doubt(mut self, doubt: &Doubt) -> Self {
        self.doubt.add(doubt);
        self
    }
}
