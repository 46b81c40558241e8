//! Recognises English wording in a watch's condition that needs special care: durations, times of day and absences.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};

use super::definition::Definition;

static DURATION: LazyLock<Regex> = LazyLock::new(|| {
    let unit = r"s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?";
    let words = r"seconds|minutes?|an hour|too long|long time|longer than|a while|loiter\w*|linger\w*";
    whole_word_regex(&format!(r"(for|than|over|least) \d[\d.,]* ?({unit})|{words}"))
});
static TIME_OF_DAY: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"(at|by|during the) night|overnight|tonight|midnight|noon|in the (morning|afternoon|evening)";
    whole_word_regex(&format!(
        r"\d\d?:\d\d|\d\d? ?([ap]\.?m|o'clock)|{words}|(after|outside|out of|during) (\w+ )?hours|night shift"
    ))
});
static ABSENCE: LazyLock<Regex> = LazyLock::new(|| {
    whole_word_regex(
        r"no|not|\w+n['’]t|none|nobody|nothing|missing|absent|gone|empty|clear|free|un(attended|manned|occupied)|alone",
    )
});

impl Definition {
    /// A warning for the user if the condition mentions a duration or a time of day, which no single picture shows.
    pub fn advice(&self) -> Option<String> {
        let (what, field) = match (DURATION.is_match(&self.condition), TIME_OF_DAY.is_match(&self.condition)) {
            (false, false) => return None,
            (true, false) => ("how long something has lasted", "for_s"),
            (false, true) => ("the time of day", "hours"),
            (true, true) => ("how long something has lasted, or the time of day", "for_s and hours"),
        };
        Some(format!(
            "The model sees single pictures, and cannot judge {what}. Leave that out of the condition, \
             and give it in {field}."
        ))
    }

    /// Whether the condition may be about something that is not there. Only English is recognised.
    pub fn mentions_absence(&self) -> bool {
        ABSENCE.is_match(&self.condition)
    }
}

fn whole_word_regex(words: &str) -> Regex {
    RegexBuilder::new(&format!(r"\b({words})\b")).case_insensitive(true).build().expect("the patterns are valid")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::WatchRequest;

    #[test]
    fn a_condition_that_speaks_of_time_gets_advice() {
        for (condition, field) in [
            ("Stood for 5 s in hall B, after 22:00", Some("for_s and hours.")),
            ("a door is open for more than two minutes", Some("in for_s.")),
            ("someone is loitering", Some("in for_s.")),
            ("a person is there after 10 pm", Some("in hours.")),
            ("A light is on outside working hours", Some("in hours.")),
            ("a second person is in aisle 5", None),
            ("a long pipe lies over 2 shelves", None),
        ] {
            let advice =
                Definition::new("", WatchRequest { condition: condition.into(), ..Default::default() }).advice();
            assert_eq!(advice.is_some(), field.is_some(), "{condition}");
            assert!(advice.unwrap_or_default().ends_with(field.unwrap_or_default()), "{condition}");
        }
    }
}
