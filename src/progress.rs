//! Shows the user the progress of slow work, with a log line and a progress bar.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The log target for lines that the `lookout` command prints too, and not only the node.
pub const NOTICE: &str = "lookout::notice";

/// Logs `what` is starting, and returns a bar of `total` steps. The bar is drawn only on a terminal, and disappears
/// when it is dropped.
pub fn start(what: &str, total: u64) -> ProgressBar {
    tracing::info!(target: NOTICE, "{what}");
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%, {eta} left").expect("the template is valid");
    ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear)
}
