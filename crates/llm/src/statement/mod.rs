//! Reads a model's free-text reply.
//!
//! A [`Statement`] splits the reply into words, and finds in them a *verdict* (yes or no), a number, or an *excuse*
//! (the model cannot tell). Questions, exams and watches all use it, so they read replies in the same way.
//!
//! The rule is to accept only what is said plainly. A reply that we cannot understand gives no verdict, whatever its
//! wording or language.
//!
//! - `doubt`: the patterns for excuses and guesses.
//! - `reasoning`: removes the reasoning that some servers leave in the text.

mod doubt;
mod reasoning;

use regex::Match;
use unicode_normalization::UnicodeNormalization;

pub(crate) use reasoning::{after_reasoning, may_open_reasoning};

const NEGATIONS: [&str; 5] = ["not", "no", "never", "nor", "neither"];
const CONTRASTS: [&str; 6] = ["but", "however", "although", "though", "except", "yet"];
/// Words that a question and its answer need not share.
const FUNCTION_WORDS: [&str; 24] = [
    "the", "a", "an", "any", "is", "s", "are", "was", "were", "has", "have", "do", "does", "there", "it", "they", "i",
    "you", "this", "that", "in", "on", "at", "to",
];
const NUMBER_WORDS: [&str; 13] =
    ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"];

/// A model's words, without its reasoning. Case, markup and the way that an accent is encoded make no difference.
#[derive(Debug, Clone)]
pub struct Statement {
    /// The words, with `,` at the end of each clause and `.` or `?` at the end of each sentence.
    tokens: Vec<String>,
}

impl Statement {
    /// Removes any reasoning from a text, normalises the rest, and splits it into tokens.
    pub fn new(text: &str) -> Self {
        // Converting to upper case first makes "ß" and "ss" the same.
        let text = after_reasoning(text).nfkc().collect::<String>().to_uppercase().to_lowercase();
        let text = text.replace('\u{2212}', "-").replace('’', "'");
        let text = text.replace("can't", "cannot").replace("cannot", "can not").replace("n't", " not");
        // Each character is judged with its two neighbours, so the text is padded.
        // The full stop ends the last sentence.
        let padded: Vec<_> = format!(" {text} .").chars().chain([' ']).collect();
        let spaced = padded.array_windows().map(|&[before, c, after]| match c {
            // Separators inside a number, and a sign or a point before it, stay part of that number.
            '.' | ',' if before.is_ascii_digit() && after.is_ascii_digit() => c.to_string(),
            '.' | '-' if !before.is_alphanumeric() && after.is_ascii_digit() => format!(" {c}"),
            '.' | '!' | '\n' | '。' => " . ".into(),
            '?' => " ? ".into(),
            ',' | ';' | ':' | '(' | '—' | '–' | '、' => " , ".into(),
            '-' if before == ' ' => " , ".into(),
            // Chinese and Japanese have no spaces, so each of their characters counts as a word.
            '\u{3040}'..='\u{9fff}' => format!(" {c} "),
            _ if c.is_alphanumeric() => c.to_string(),
            _ => " ".into(),
        });
        let spaced: String = spaced.collect();
        Self {
            tokens: spaced.split_whitespace().skip_while(|token| is_punctuation(token)).map(str::to_owned).collect(),
        }
    }

    /// The words, in lower case.
    pub fn words(&self) -> Vec<&str> {
        self.tokens().into_iter().filter(|token| !is_punctuation(token)).collect()
    }

    /// Whether it says that the model cannot tell, or does not see what it was asked about.
    pub fn is_excuse(&self) -> bool {
        let text = self.spaced();
        doubt::INABILITY.is_match(&text) || doubt::NO_PICTURE.is_match(&text)
    }

    /// Like [`is_excuse`](Self::is_excuse), for words that explain an answer.
    /// There, "I do not see a person" is a reason for the answer, and not an excuse.
    pub fn undermines_answer(&self) -> bool {
        let text = self.spaced();
        doubt::INABILITY.is_match(&doubt::ABSENCE.replace_all(&text, " ")) || doubt::NO_PICTURE.is_match(&text)
    }

    /// Whether any part of it is offered as a guess.
    pub fn is_hedged(&self) -> bool {
        doubt::HEDGE.is_match(&self.spaced())
    }

    /// Whether all of it is offered as a guess, as in "maybe 47".
    pub fn opens_with_hedge(&self) -> bool {
        doubt::HEDGE.find(&self.spaced()).is_some_and(|hedge| hedge.start() == 0)
    }

    /// The yes or no with which it opens. It is `None` if there is none, or if what follows reverses or doubts it.
    pub fn verdict(&self) -> Option<bool> {
        let (verdict, reason) = self.opening_verdict()?;
        let is_doubted = self.undermines_answer() || self.is_hedged();
        (!is_doubted && (verdict || is_plain_reason_for_no(&reason))).then_some(verdict)
    }

    /// Whether it opens with a yes, and uses a word of the claim before it voices any doubt. The doubt in
    /// "Yes, a person, probably a worker" is about a detail. "Yes, the sign is hidden" only reads like an excuse.
    pub fn is_sighting_of(&self, claim: &Self) -> bool {
        let Some((true, reason)) = self.opening_verdict() else { return false };
        let (reason, claim) = (spaced(&reason), claim.content_words());
        let doubts = [&doubt::INABILITY, &doubt::NO_PICTURE, &doubt::HEDGE].map(|pattern| pattern.find(&reason));
        let before_doubt = &reason[..doubts.iter().flatten().map(Match::start).min().unwrap_or(reason.len())];
        before_doubt.split_whitespace().any(|word| claim.contains(&word))
    }

    /// The yes or no with which it opens, unless that is reversed later, and the tokens after it.
    fn opening_verdict(&self) -> Option<(bool, Vec<&str>)> {
        let tokens = self.tokens();
        let opening = match tokens.as_slice() {
            ["answer", ",", rest @ ..] | ["the", "answer", "is", rest @ ..] | rest => rest,
        };
        let (first, rest) = opening.split_first()?;
        let verdict = verdict_of(first)?;
        // In "No idea" and "No one is at the desks", the "no" belongs to the next word.
        let stands_alone = matches!(*rest.first()?, "," | "." | "there" | "it" | "the" | "i" | "they")
            || (*first == "yes" && !matches!(rest[0], "?" | "and" | "or" | "no" | "if"));
        // A later clause may give the opposite verdict, as in "Yes/No" or "No. Actually, yes."
        let gives_opposite = |clause: &[&str]| match clause {
            [word] | [.., "or" | "actually" | "is", word] => verdict_of(word) == Some(!verdict),
            _ => false,
        };
        let is_reversed = rest.split(|token| is_punctuation(token)).any(gives_opposite);
        (stands_alone && !is_reversed).then(|| (verdict, rest.to_vec()))
    }

    /// Whether it affirms or denies a claim in the claim's own words, as "The door is not open" denies "Is the door
    /// open?". It is `None` if no sentence does either, or if two sentences disagree.
    ///
    /// A sentence counts only if it opens with the claim. Until it has used all of the claim's words, it may use no
    /// others but function words, negations and the words of `context`. That rules out "Who knows if the door is open".
    pub fn affirms(&self, claim: &Self, context: &Self) -> Option<bool> {
        let claim = claim.content_words();
        if claim.is_empty() {
            return None;
        }
        let context = context.words();
        let is_content = |word: &&str| !FUNCTION_WORDS.contains(word);
        let is_known = |word: &&str| claim.contains(word) || context.contains(word) || NEGATIONS.contains(word);
        let is_negated = |words: &[&str]| words.iter().any(|word| NEGATIONS.contains(word));

        let mut findings = Vec::new();
        for sentence in self.tokens().split(|token| matches!(*token, "." | "and")) {
            let opening: Vec<_> = sentence.iter().copied().filter(is_content).take_while(is_known).collect();
            let makes_claim = claim.iter().all(|word| opening.contains(word));
            if makes_claim && !sentence.contains(&"?") {
                findings.push(is_negated(&opening) == is_negated(&claim));
            }
        }
        let first = *findings.first()?;
        findings.iter().all(|&other| other == first).then_some(first)
    }

    /// Whether one of its clauses has the words of a claim in their order, and does not deny them. A "no" that
    /// goes on like this, as in "No, only a person walking in the aisle", contradicts itself.
    pub fn repeats(&self, claim: &Self) -> bool {
        let claim = claim.content_words();
        let is_repeated_in = |clause: &[&str]| {
            let mut words = clause.iter();
            let has_all_in_order = claim.iter().all(|wanted| words.any(|word| word == wanted));
            let is_denied = clause.iter().any(|word| NEGATIONS.contains(word) && !claim.contains(word));
            has_all_in_order && !is_denied
        };
        !claim.is_empty() && self.tokens().split(|token| is_punctuation(token)).any(is_repeated_in)
    }

    /// Whether it contains `phrase` as whole words, without denying it ("not red") or offering it as one of several
    /// choices ("red or blue").
    pub fn names(&self, phrase: &Self) -> bool {
        let (tokens, phrase) = (self.tokens(), phrase.words());
        let positions: Vec<_> = (0..tokens.len()).filter(|&at| !is_punctuation(tokens[at])).collect();
        // A run holds the positions in `tokens` of some consecutive words.
        let is_asserted = |run: &[usize]| {
            let before = tokens[..run[0]].iter().rfind(|token| !FUNCTION_WORDS.contains(token));
            let is_denied = before.is_some_and(|word| NEGATIONS.contains(word) || *word == "or");
            !is_denied && tokens.get(run[run.len() - 1] + 1) != Some(&"or")
        };
        let is_phrase = |run: &&[usize]| run.iter().map(|&at| tokens[at]).eq(phrase.iter().copied());
        !phrase.is_empty() && positions.windows(phrase.len()).filter(is_phrase).any(is_asserted)
    }

    /// The numbers in it, in order. Numbers that are spelt out count only if there are none in
    /// digits. The digits at the end of a word, as in `img2`, never count.
    pub fn numbers(&self) -> Vec<f64> {
        let in_digits: Vec<_> = self.tokens.iter().filter_map(|token| number_in_digits(token)).collect();
        if !in_digits.is_empty() {
            return in_digits;
        }
        let in_words = |&[before, word]: &[&str; 2]| match (before, word) {
            ("no", "one") | (_, "none" | "nobody") => Some(0.0),
            ("which" | "the" | "this" | "that" | "any", "one") => None,
            _ => (0..).zip(NUMBER_WORDS).find(|(_, name)| *name == word).map(|(number, _)| f64::from(number)),
        };
        // The leading full stop gives the first word a token before it.
        [vec!["."], self.tokens()].concat().array_windows().filter_map(in_words).collect()
    }

    fn content_words(&self) -> Vec<&str> {
        self.words().into_iter().filter(|word| !FUNCTION_WORDS.contains(word)).collect()
    }

    fn tokens(&self) -> Vec<&str> {
        self.tokens.iter().map(String::as_str).collect()
    }

    fn spaced(&self) -> String {
        spaced(&self.tokens())
    }
}

/// Tokens with a space before and after each, which is the form that the patterns of `doubt` match.
fn spaced(tokens: &[&str]) -> String {
    format!(" {} ", tokens.join(" "))
}

fn is_punctuation(token: &str) -> bool {
    matches!(token, "," | "." | "?")
}

fn verdict_of(word: &str) -> Option<bool> {
    match word {
        "yes" | "true" => Some(true),
        "no" | "false" => Some(false),
        _ => None,
    }
}

/// Whether the words after a "no" let us trust it.
///
/// They must be about the scene: whatever is said of the picture itself may be a fault that we have no pattern for.
/// They must hold no exception or correction, as "No, but a person stands by the door" does. They must also be very
/// brief or look like English, because "no" is a word in other languages too, in which we would miss an excuse.
fn is_plain_reason_for_no(reason: &[&str]) -> bool {
    let mut clauses = reason.split(|token| is_punctuation(token)).map(spaced);
    if clauses.any(|clause| doubt::ABOUT_PICTURE.is_match(&clause) && !doubt::ABOUT_SCENE.is_match(&clause)) {
        return false;
    }
    let has_exception =
        reason.array_windows().any(|[word, next]| CONTRASTS.contains(word) && !NEGATIONS.contains(next));
    let is_corrected = reason.array_windows().any(|&[mark, word]| is_punctuation(mark) && word == "actually");
    let words: Vec<_> = reason.iter().filter(|token| !is_punctuation(token)).collect();
    let is_english = |word: &&&str| {
        (word.len() > 1 && FUNCTION_WORDS.contains(word))
            || matches!(**word, "not" | "of" | "and" | "only" | "just" | "nothing" | "nobody" | "visible" | "present")
    };
    let is_brief = words.len() <= 2 && words.iter().all(|word| word.is_ascii());
    !has_exception && !is_corrected && (is_brief || words.iter().any(is_english))
}

/// Parses a token such as `1,200`, `2,5` or `3.5m`, ignoring any unit. Commas separate thousands if each is followed by
/// three digits and the number does not start with `0,`. Otherwise the comma is a decimal comma.
fn number_in_digits(token: &str) -> Option<f64> {
    let digits = token.trim_end_matches(|c: char| !c.is_ascii_digit());
    let is_thousands = |group: &str| group.split('.').next().is_some_and(|whole| whole.len() == 3);
    let has_thousands = !digits.starts_with("0,") && digits.split(',').skip(1).all(is_thousands);
    digits.replace(',', if has_thousands { "" } else { "." }).parse().ok()
}

#[cfg(test)]
mod tests;
