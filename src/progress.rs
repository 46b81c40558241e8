//! Tells the user of work that takes long.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The log target of what the `lookout` command shows too.
pub const NOTICE: &str = "lookout::notice";

/// Says what begins. The bar is drawn only on a terminal, and goes away when it is dropped.
pub fn start(what: &str, total: u64) -> ProgressBar {
    tracing::info!(target: NOTICE, "{what}");
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%, {eta} left").expect("the template is valid");
    ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear)
}
