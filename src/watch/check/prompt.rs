//! Writes the prompt of a check, and parses the model's reply.
//!
//! A [`CheckPrompt`] has two forms, both described in docs/watches.md: a table of several pictures and conditions, or a
//! single yes-or-no question. Either reply is parsed into a [`ParsedAnswer`] for each picture and condition.

use std::collections::HashMap;
use std::sync::LazyLock;

use glam::DVec2;
use regex::Regex;

use crate::events::FrameOrigin;
use crate::message::{Content, Image, Message};
use crate::statement::Statement;
use crate::tools::Coordinates;

/// How much of an answer is kept for an alert.
const MAX_WORDS_CHARS: usize = 300;

const ABOUT_CLOSE_UPS: &str = "\n\nA close-up is a small part of a whole picture, enlarged. Use it to judge the whole \
    picture too. In the close-up's own line, say yes only for a thing that you see in the close-up, and give positions \
    in the close-up. It shows too little to prove that something is absent, so such a condition gets a no in that line.";

/// Matches the label before an answer: a picture's id at the start of a line, a condition's letter, or both.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    let letter = r#"[A-Z])["*]*:"#;
    let pattern = format!(r"(?m)\b(img\d+)\W*({letter}|^[^\w\n]*(img\d+)\b|\b({letter}");
    Regex::new(&pattern).expect("the pattern is valid")
});
static BOX: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"\s*(\d+(?:\.\d+)?)\s*";
    Regex::new(&format!(r"[\[(]{number},{number},{number},{number}[\])]")).expect("the pattern is valid")
});

/// One request: every condition is asked of every picture.
pub struct CheckPrompt {
    /// The pictures to judge. The reply refers to them by their ids.
    pub pictures: Vec<Image>,
    /// When and where they were taken, for the journal.
    pub origins: Vec<FrameOrigin>,
    /// Whether any of the pictures is a close-up.
    pub has_close_up: bool,
    /// The conditions, which the prompt labels A, B and so on.
    pub conditions: Vec<String>,
    /// Whether to ask a bare yes-or-no question about one picture and one condition, instead of asking for a table.
    pub is_single_question: bool,
    /// How the model is to give a box for a yes; `None` if it is not asked for one.
    pub coordinates: Option<Coordinates>,
}

/// What the model said of one picture and one condition.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ParsedAnswer {
    /// Whether the condition holds. `None` for anything but a plain yes or no.
    pub holds: Option<bool>,
    /// The text of the answer, without its box.
    pub words: String,
    /// The top left and the bottom right of its box, from 0 to 1 across the picture.
    pub corners: Option<[DVec2; 2]>,
}

/// The answers that a reply holds, by the index of the picture and of the condition.
pub type Answers = HashMap<(usize, usize), ParsedAnswer>;

impl ParsedAnswer {
    /// An answer that is neither yes nor no, with what the model said instead.
    pub fn no_verdict(words: &str) -> Self {
        Self { words: format!("{words:.MAX_WORDS_CHARS$}"), ..Self::default() }
    }
}

impl CheckPrompt {
    /// The system message and the user message to send.
    pub fn messages(&self, mut system: Content) -> [Message; 2] {
        let mut pictures = self.pictures.clone();
        let question = if self.is_single_question {
            // A small model says no to most things if the picture comes with more than a short question. So everything
            // else goes in the system message.
            let caption = std::mem::take(&mut pictures[0].caption);
            let instruction = format!("The picture is {caption}. After your yes or no, give one short reason.");
            system.text = format!("{instruction}\n\n{}", system.text).trim_end().to_owned();
            format!("Look at the picture: {}? Answer yes or no.", self.conditions[0].trim_end_matches(['?', '.']))
        } else {
            self.instructions()
        };
        let content = pictures.into_iter().fold(question.into(), Content::with_image);
        [Message::System(system), Message::Human(content)]
    }

    fn instructions(&self) -> String {
        let ids: Vec<_> = self.pictures.iter().filter_map(|picture| picture.id.as_deref()).collect();
        let in_one_line = |condition: &String| condition.split_whitespace().collect::<Vec<_>>().join(" ");
        let conditions: Vec<_> = ('A'..)
            .zip(&self.conditions)
            .map(|(letter, condition)| format!("{letter}: {}", in_one_line(condition)))
            .collect();
        let pattern: Vec<_> = ('A'..).take(self.conditions.len()).map(|letter| format!("{letter}: ANSWER")).collect();
        let yes = match self.coordinates {
            Some(coordinates) => format!(
                "yes [left, top, right, bottom], a few words on what you see\n  The box is tight around the thing; \
                 leave it out if there is nothing to point at. {}",
                coordinates.words()
            ),
            None => "yes, a few words on what you see".into(),
        };
        format!(
            "Pictures to judge: {}. Which of these conditions hold in each?\n\n{}\n\n\
             Write one line for each picture, with an answer for every condition, and nothing else:\n\n{} {}\n\n\
             Each ANSWER is one of:\n- no\n- {yes}\n- cannot tell, a few words on why\n  This is for a picture that is \
             too dark, blurred or blocked to judge, and for something that may be the thing but cannot be made out.\n\n\
             If a condition is that something is missing from its place, say no for a picture that does not show the \
             place. If a condition says how long or at what time, leave that part aside.{}",
            ids.join(", "),
            conditions.join("\n"),
            ids[0],
            pattern.join("; "),
            if self.has_close_up { ABOUT_CLOSE_UPS } else { "" },
        )
    }

    /// Parses a reply. A missing answer gets no entry, and two answers that contradict each other give no verdict.
    /// Neither is ever taken for a no. Nor is a no that a remark outside the answers puts in doubt.
    pub fn read(&self, reply: &str) -> Answers {
        let labels: Vec<_> = LABEL.captures_iter(reply).collect();
        let is_single = self.pictures.len() == 1 && self.conditions.len() == 1;
        if self.is_single_question || (is_single && labels.is_empty()) {
            return Answers::from([((0, 0), self.read_answer(reply, 0, 0))]);
        }
        let mut answers = Answers::new();
        let mut picture = (self.pictures.len() == 1).then_some(0);
        let starts = labels.iter().map(|label| label.get_match().start());
        // Each remark has the picture that it is about. One before or after all the answers is about every picture.
        let mut remarks = vec![(None, &reply[..starts.clone().next().unwrap_or_default()])];
        for (label, end) in labels.iter().zip(starts.skip(1).chain([reply.len()])) {
            // Groups 1 and 3 of `LABEL` hold a picture's id, and groups 2 and 4 a condition's letter.
            if let Some(id) = label.get(1).or(label.get(3)) {
                picture = self.pictures.iter().position(|picture| picture.id.as_deref() == Some(id.as_str()));
            }
            let condition = match label.get(2).or(label.get(4)) {
                Some(letter) => ('A'..).take(self.conditions.len()).position(|own| letter.as_str().starts_with(own)),
                None => (self.conditions.len() == 1).then_some(0),
            };
            let text = reply[label.get_match().end()..end]
                .trim_matches(|c: char| !c.is_alphanumeric() && !"[]()?".contains(c));
            if text.is_empty() {
                continue;
            }
            if let Some((_, later_lines)) = text.split_once('\n') {
                remarks.push((picture.filter(|_| end < reply.len()), later_lines));
            }
            let (Some(picture), Some(condition)) = (picture, condition) else {
                remarks.extend(picture.map(|picture| (Some(picture), text)));
                continue;
            };
            let new = self.read_answer(text, picture, condition);
            let known = answers.entry((picture, condition)).or_insert_with(|| new.clone());
            if known.holds != new.holds {
                *known = ParsedAnswer::no_verdict(&format!("{}; {}", known.words, new.words));
            }
        }
        for (picture, remark) in remarks {
            withdraw_doubted_noes(&mut answers, picture, remark);
        }
        answers
    }

    fn read_answer(&self, text: &str, picture: usize, condition: usize) -> ParsedAnswer {
        let words = BOX.replace(text, ",").replace(" ,", ",").replace(",,", ",");
        let words = words.trim().trim_end_matches(',');
        let corners = self.read_box(text, self.pictures[picture].size());
        let (statement, condition) = (Statement::new(words), Statement::new(&self.conditions[condition]));
        // A no that comes with a box, or that repeats the condition as its reason, contradicts itself. It is no
        // verdict.
        let has_seen_it = || corners.is_some() || statement.repeats(&condition);
        let verdict = if statement.is_sighting_of(&condition) { Some(true) } else { statement.verdict() };
        let holds = verdict.filter(|&holds| holds || !has_seen_it());
        ParsedAnswer { holds, corners, ..ParsedAnswer::no_verdict(words) }
    }

    fn read_box(&self, text: &str, size: (u32, u32)) -> Option<[DVec2; 2]> {
        let coordinates = self.coordinates?;
        let [left, top, right, bottom] = BOX.captures(text)?.extract().1.map(|number| number.parse().unwrap_or(0.0));
        let (top_left, bottom_right) = (DVec2::new(left, top), DVec2::new(right, bottom));
        let is_valid = top_left.cmplt(bottom_right).all() && coordinates.check(bottom_right, size).is_ok();
        is_valid.then(|| [top_left, bottom_right].map(|corner| corner / coordinates.extent(size)))
    }
}

/// If a remark is an excuse, this withdraws each no for the picture that it is about, or for all if that is `None`.
fn withdraw_doubted_noes(answers: &mut Answers, about: Option<usize>, remark: &str) {
    if !Statement::new(remark).undermines_answer() {
        return;
    }
    for ((picture, _), answer) in answers {
        if answer.holds == Some(false) && about.is_none_or(|about| about == *picture) {
            *answer = ParsedAnswer::no_verdict(remark.trim());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prompt(pictures: usize, conditions: usize) -> CheckPrompt {
        let picture = |number| {
            let mut image = Image::from_pixels(1, 1, &[0]).unwrap();
            image.id = Some(format!("img{}", number + 7));
            image
        };
        let conditions = vec!["a thing".to_owned(); conditions];
        CheckPrompt {
            pictures: (0..pictures).map(picture).collect(),
            origins: Vec::new(),
            has_close_up: false,
            conditions,
            is_single_question: false,
            coordinates: Some(Coordinates::Thousandths),
        }
    }

    /// The verdicts, picture by picture: y, n, ? for no verdict and - for no answer.
    fn verdicts(pictures: usize, conditions: usize, reply: &str) -> String {
        let answers = prompt(pictures, conditions).read(reply);
        let letter = |index| match answers.get(&(index / conditions, index % conditions)).map(|answer| answer.holds) {
            Some(Some(true)) => 'y',
            Some(Some(false)) => 'n',
            Some(None) => '?',
            None => '-',
        };
        (0..pictures * conditions).map(letter).collect()
    }

    #[test]
    fn answers_are_read_however_they_are_laid_out() {
        for reply in [
            "img7 A: no; B: yes [1, 2, 30, 40], a box\nimg8 A: cannot tell, dark; B: no",
            "Here you are.\n\n**img8**\n- **A:** Cannot tell\n- **B:** No.\n\n**img7** (front)\n- A: no\n- B: Yes, as in img8",
            "```\nimg7: A: no, B: yes; img8 A: unsure B: no\n```",
            r#"{"img7": {"A": "no", "B": "yes"}, "img8": {"A": "cannot tell", "B": "no"}}"#,
        ] {
            assert_eq!(verdicts(2, 2, reply), "ny?n", "{reply}");
        }
        assert_eq!(verdicts(2, 1, "img7: no\nimg8:\n A: yes"), "ny");
        assert_eq!(verdicts(1, 2, "A: no; B: yes"), "ny");
        assert_eq!(verdicts(1, 1, "No."), "n");
    }

    #[test]
    fn only_a_plain_no_for_that_picture_and_condition_is_a_no() {
        for (reply, expected) in [
            ("No.", "----"),
            ("A: no; B: no", "----"),
            ("img7 A: no\nimg9 A: no; B: no", "n---"),
            ("img7: no\nimg8: no", "----"),
            ("img7 A: no; B: no\nimg7 A: yes; B: no", "?n--"),
            ("img7 A: no; but a person stands there; B: no idea", "??--"),
            ("img7 A: no [1, 2, 30, 40]; B: probably no", "??--"),
        ] {
            assert_eq!(verdicts(2, 2, reply), expected, "{reply}");
        }
    }

    #[test]
    fn an_excuse_outside_the_answers_withdraws_the_noes_that_it_is_about() {
        for (reply, expected) in [
            ("No image was provided.\nimg7 A: no; B: no\nimg8 A: no; B: no", "????"),
            ("img7 A: no; B: yes\nimg8 A: no; B: no\nIt is too dark to see.", "?y??"),
            ("The images failed to load.\nimg7 A: no; B: no", "??--"),
            ("img7 A: yes; B: no\nimg8 A: no; B: yes, a thing\nThat is likely a cart.", "ynny"),
            ("img7 (too dark to see) A: no; B: no\nimg8 A: no; B: no", "??nn"),
            ("img7 A: no; B: no\nThat one is too blurry.\nimg8 A: no; B: no", "??nn"),
            ("Here are my answers:\nimg7 (front) A: no; B: no\nimg8 A: no; B: no\nThe aisle is empty.", "nnnn"),
        ] {
            assert_eq!(verdicts(2, 2, reply), expected, "{reply}");
        }
    }

    #[test]
    fn a_doubt_about_a_detail_does_not_take_back_a_yes() {
        assert_eq!(verdicts(1, 2, "A: yes [1, 2, 30, 40], a thing, probably a cart; B: yes, maybe a thing"), "y?");
    }

    #[test]
    fn a_box_counts_only_if_it_lies_in_the_picture() {
        let answer = |text: &str| prompt(1, 1).read(text).remove(&(0, 0)).unwrap();
        let corners = Some([DVec2::new(0.0, 0.25), DVec2::new(0.5, 1.0)]);
        assert_eq!(
            answer("img7 A: yes [0, 250, 500, 1000], a cart"),
            ParsedAnswer { holds: Some(true), words: "yes, a cart".into(), corners }
        );
        for text in ["yes [500, 0, 100, 100]", "yes [0, 0, 100, 1200]", "yes [0.1, 0.2, 0.5, 0.9]"] {
            assert_eq!((answer(text).holds, answer(text).corners), (Some(true), None), "{text}");
        }
    }
}
