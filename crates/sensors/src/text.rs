//! How lists, numbers and odd characters are written for people and models.

use std::time::Duration;

/// Joins the first `most` items, and counts the rest.
pub fn list_some<T: AsRef<str>>(items: &[T], separator: &str, most: usize) -> String {
    let shown = items.iter().take(most).map(AsRef::as_ref).collect::<Vec<_>>().join(separator);
    match items.len().saturating_sub(most) {
        0 => shown,
        more => format!("{shown}{separator}and {more} more"),
    }
}

/// Rounds to this many decimals.
pub fn rounded(value: f64, decimals: i32) -> f64 {
    let scale = 10f64.powi(decimals);
    // Adding zero turns -0.0 into 0.0.
    (value * scale).round() / scale + 0.0
}

/// A duration in milliseconds, to one decimal.
pub fn milliseconds(duration: Duration) -> f64 {
    rounded(duration.as_secs_f64() * 1000.0, 1)
}

/// Describes the first character that looks like a space or is invisible, but that YAML treats as a letter. Such
/// characters come with text that is pasted from a web page or a chat.
pub fn describe_odd_space(text: &str) -> Option<String> {
    let is_invisible = |c: char| matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}');
    let odd = text.chars().find(|&c| (c.is_whitespace() && !c.is_ascii()) || is_invisible(c))?;
    let kind = if matches!(odd, '\u{a0}' | '\u{202f}') { "a no-break space" } else { "an unusual space" };
    Some(format!(
        "{kind} (U+{:04X}), which YAML does not treat as a space; delete it, and type a plain space if one is needed",
        u32::from(odd)
    ))
}
