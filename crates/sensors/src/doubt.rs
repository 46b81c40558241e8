//! Reasons not to trust a sensor.
//!
//! Every reading is an [`Observation`]: a value, its one time, and a [`Doubt`], which is empty if
//! all is well. A [`Check`] finds the doubt. Whatever is computed from an observation inherits its
//! doubt, and at the end a person gets it as a [notice](Doubt::notice), and a program as an error.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::clock::Time;
use crate::text::list_some;

/// More causes than this are only counted, so that a notice stays short enough to be read.
const CAUSES_LISTED: usize = 8;

/// The general checks that readings go through.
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
    /// A reading is recent enough to stand for the present.
    Age,
    /// Every sensor that bears on a result was read.
    Coverage,
    /// What goes with a picture is as it was when the picture was taken.
    Simultaneity,
    /// A distance rests on readings of the thing that was asked about, and not of its neighbours.
    Target,
}

impl Check {
    /// All of them.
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

    /// Whether the check fails, given that it has found a fault. Every check reports through here.
    pub fn fails(self, has_fault: bool) -> bool {
        #[cfg(feature = "check-switch")]
        if switch::is_off(self) {
            return false;
        }
        has_fault
    }

    /// The doubt that follows if the check has found a fault.
    pub fn doubt_if(self, has_fault: bool, cause: impl FnOnce() -> String) -> Doubt {
        if self.fails(has_fault) { Doubt::because(cause()) } else { Doubt::default() }
    }

    /// The same for a check that describes the fault that it has found.
    pub fn doubt(self, fault: Option<String>) -> Doubt {
        self.doubt_if(fault.is_some(), || fault.unwrap_or_default())
    }
}

/// Lets the random robots of `benches/robots` show that they fail without each check.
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
    pub fn because(cause: impl Into<String>) -> Self {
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

    /// Takes on the causes of another doubt.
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

    /// The line that goes before words for a person. It is empty if there is no doubt.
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

/// What a sensor says, when it was so, and why it may be wrong.
///
/// The value is private, so that no one can use it without deciding what becomes of the doubt.
#[derive(Debug, Clone)]
#[must_use]
pub struct Observation<T> {
    value: T,
    /// It is `None` for what has no time, such as a static transform, or a latched message without a stamp.
    pub time: Option<Time>,
    /// Why the value may be wrong.
    pub doubt: Doubt,
}

impl<T> Observation<T> {
    /// Puts an observation together.
    pub fn new(value: T, time: Option<Time>, doubt: Doubt) -> Self {
        Self { value, time, doubt }
    }

    /// The value, for a result that inherits its doubt.
    pub fn inherit(self, doubt: &mut Doubt) -> T {
        doubt.add(&self.doubt);
        self.value
    }

    /// The value, for a result that is better left out than doubted.
    pub fn trusted(&self) -> Option<&T> {
        self.doubt.is_empty().then_some(&self.value)
    }

    /// The value, for a use that no doubt can harm. Say why at the call.
    pub fn regardless(self) -> T {
        self.value
    }

    /// Something that is computed from the value alone, with the same time and doubt.
    pub fn map<U>(self, compute: impl FnOnce(T) -> U) -> Observation<U> {
        Observation { value: compute(self.value), time: self.time, doubt: self.doubt }
    }

    /// The same observation, with one more doubt.
    pub fn doubting(mut self, doubt: &Doubt) -> Self {
        self.doubt.add(doubt);
        self
    }
}
