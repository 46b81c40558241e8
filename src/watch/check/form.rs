//! What the model is asked in a check, and how its reply is read. docs/watches.md shows both forms.

use std::collections::HashMap;
use std::sync::LazyLock;

use glam::DVec2;
use regex::Regex;

use crate::message::{Content, Image, Message};
use crate::statement::Statement;
use crate::tools::Coordinates;

/// How much of an answer is kept for an alert.
const MAX_WORDS_CHARS: usize = 300;

/// The caption of a close-up begins with this.
pub const CLOSE_UP: &str = "a close-up of a part of";
const ABOUT_CLOSE_UPS: &str = "\n\nA close-up is a small part of a whole picture, enlarged. Use it to judge the whole \
    picture too. In the close-up's own line, say yes only for a thing that you see in the close-up, and give positions \
    in the close-up. It shows too little to prove that something is absent, so such a condition gets a no in that line.";

/// Where an answer begins: at a picture's id that opens a line, at a condition's letter, or at both.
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
pub struct Form {
    pub pictures: Vec<Image>,
    pub conditions: Vec<String>,
    /// Whether it is one picture and one condition, which is asked as a bare question.
    pub is_plain: bool,
    /// How the model is to give a box for a yes; `None` if it is not asked for one.
    pub coordinates: Option<Coordinates>,
}

/// What the model said of one picture and one condition.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FormAnswer {
    /// `None` for anything but a plain yes or no.
    pub holds: Option<bool>,
    pub words: String,
    /// The top left and the bottom right of its box, from 0 to 1 across the picture.
    pub corners: Option<[DVec2; 2]>,
}

/// The answers that a reply holds, by the index of the picture and of the condition.
pub type Answers = HashMap<(usize, usize), FormAnswer>;

impl FormAnswer {
    /// No verdict, with the words that were said in its place.
    pub fn none(words: &str) -> Self {
        Self { words: format!("{words:.MAX_WORDS_CHARS$}"), ..Self::default() }
    }
}

impl Form {
    pub fn messages(&self, mut system: Content) -> [Message; 2] {
        let mut pictures = self.pictures.clone();
        let question = if self.is_plain {
            // A small model says no to most things if there is more beside the picture than a short question.
            // So all else goes in the system message.
            let caption = std::mem::take(&mut pictures[0].caption);
            let instruction = format!("The picture is {caption}. After your yes or no, give one short reason.");
            system.text = format!("{instruction}\n\n{}", system.text).trim_end().to_owned();
            format!("Look at the picture: {}? Answer yes or no.", self.conditions[0].trim_end_matches(['?', '.']))
        } else {
            self.instructions()
        };
        [Message::System(system), Message::Human(pictures.into_iter().fold(question.into(), Content::with_image))]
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
        let has_close_up = self.pictures.iter().any(|picture| picture.caption.contains(CLOSE_UP));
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
            if has_close_up { ABOUT_CLOSE_UPS } else { "" },
        )
    }

    /// Nothing is taken for a no because it is missing, or because it is given twice and differently.
    pub fn read(&self, reply: &str) -> Answers {
        let labels: Vec<_> = LABEL.captures_iter(reply).collect();
        let is_single = self.pictures.len() == 1 && self.conditions.len() == 1;
        if self.is_plain || (is_single && labels.is_empty()) {
            return Answers::from([((0, 0), self.read_answer(reply, 0, 0))]);
        }
        let mut answers = Answers::new();
        let mut picture = (self.pictures.len() == 1).then_some(0);
        let starts = labels.iter().map(|label| label.get_match().start());
        for (label, end) in labels.iter().zip(starts.skip(1).chain([reply.len()])) {
            if let Some(id) = label.get(1).or(label.get(3)) {
                picture = self.pictures.iter().position(|picture| picture.id.as_deref() == Some(id.as_str()));
            }
            let condition = match label.get(2).or(label.get(4)) {
                Some(letter) => ('A'..).take(self.conditions.len()).position(|own| letter.as_str().starts_with(own)),
                None => (self.conditions.len() == 1).then_some(0),
            };
            let text = reply[label.get_match().end()..end]
                .trim_matches(|c: char| !c.is_alphanumeric() && !"[]()?".contains(c));
            let Some((picture, condition)) = picture.zip(condition).filter(|_| !text.is_empty()) else { continue };
            let new = self.read_answer(text, picture, condition);
            let known = answers.entry((picture, condition)).or_insert_with(|| new.clone());
            if known.holds != new.holds {
                *known = FormAnswer::none(&format!("{}; {}", known.words, new.words));
            }
        }
        answers
    }

    fn read_answer(&self, text: &str, picture: usize, condition: usize) -> FormAnswer {
        let words = BOX.replace(text, ",").replace(" ,", ",").replace(",,", ",");
        let words = words.trim().trim_end_matches(',');
        let corners = self.read_box(text, self.pictures[picture].size());
        let statement = Statement::new(words);
        // A no with a box, or with the condition as its reason, has seen something after all.
        let has_seen_it = || corners.is_some() || statement.repeats(&Statement::new(&self.conditions[condition]));
        let holds = statement.verdict().filter(|&holds| holds || !has_seen_it());
        FormAnswer { holds, corners, ..FormAnswer::none(words) }
    }

    fn read_box(&self, text: &str, size: (u32, u32)) -> Option<[DVec2; 2]> {
        let coordinates = self.coordinates?;
        let [left, top, right, bottom] = BOX.captures(text)?.extract().1.map(|number| number.parse().unwrap_or(0.0));
        let (top_left, bottom_right) = (DVec2::new(left, top), DVec2::new(right, bottom));
        let is_valid = top_left.cmplt(bottom_right).all() && coordinates.check(bottom_right, size).is_ok();
        is_valid.then(|| [top_left, bottom_right].map(|corner| corner / coordinates.extent(size)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn form(pictures: usize, conditions: usize) -> Form {
        let picture = |number| {
            let mut image = Image::from_pixels(1, 1, &[0]).unwrap();
            image.id = Some(format!("img{}", number + 7));
            image
        };
        let conditions = vec!["a thing".to_owned(); conditions];
        Form {
            pictures: (0..pictures).map(picture).collect(),
            conditions,
            is_plain: false,
            coordinates: Some(Coordinates::Thousandths),
        }
    }

    /// The verdicts, picture by picture: y, n, ? for no verdict and - for no answer.
    fn verdicts(pictures: usize, conditions: usize, reply: &str) -> String {
        let answers = form(pictures, conditions).read(reply);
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
            ("img7 A: no; B: no\nimg8 A: no; B: no\nIt is too dark to see.", "nnn?"),
        ] {
            assert_eq!(verdicts(2, 2, reply), expected, "{reply}");
        }
    }

    #[test]
    fn a_box_counts_only_if_it_lies_in_the_picture() {
        let answer = |text: &str| form(1, 1).read(text).remove(&(0, 0)).unwrap();
        let corners = Some([DVec2::new(0.0, 0.25), DVec2::new(0.5, 1.0)]);
        assert_eq!(
            answer("img7 A: yes [0, 250, 500, 1000], a cart"),
            FormAnswer { holds: Some(true), words: "yes, a cart".into(), corners }
        );
        for text in ["yes [500, 0, 100, 100]", "yes [0, 0, 100, 1200]", "yes [0.1, 0.2, 0.5, 0.9]"] {
            assert_eq!((answer(text).holds, answer(text).corners), (Some(true), None), "{text}");
        }
    }
}
