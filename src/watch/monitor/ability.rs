//! How many pictures the model may be given in one call.
//!
//! Small models see a thing in one picture and miss it among several. So a model gets one picture
//! and one condition at a time until it has passed a test with more. The first test has two pictures,
//! as a model that fails that one is often slow as well. The next has as many as a request may hold,
//! and each further one half as many, until the model passes.

const FIRST_TEST: usize = 2;
/// The model behind a name can be replaced, so it is tested again after this many checks.
const CHECKS_BETWEEN_TESTS: u32 = 500;
/// The same after a test that ended in an error, which may have been no fault of the model.
const CHECKS_AFTER_ERROR: u32 = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TestResult {
    Passed { gives_boxes: bool },
    Failed,
    Error,
}

pub struct Ability {
    /// One means one condition as well.
    pub pictures: usize,
    /// Whether its boxes lay on the things in the test. Many models see well and point badly.
    pub gives_boxes: bool,
    /// The number of pictures in the test that is due.
    pub next_test: Option<usize>,
    /// Whether the first series of tests is over. An error in a later one changes nothing.
    pub is_known: bool,
    most: usize,
    /// `watch.frames_per_call`, which takes the place of the tests.
    stated: Option<usize>,
    checks_until_test: u32,
}

impl Ability {
    /// `most` is the number of pictures that a request has room for.
    pub fn untested(most: usize, stated: Option<usize>) -> Self {
        let mut ability = Self {
            pictures: 1,
            gives_boxes: true,
            next_test: None,
            is_known: false,
            most,
            stated,
            checks_until_test: 0,
        };
        ability.test_again();
        ability
    }

    pub fn is_plain(&self) -> bool {
        self.pictures == 1
    }

    pub fn note_test(&mut self, result: TestResult) {
        let Some(tested) = self.next_test.take() else { return };
        if result == TestResult::Error {
            self.checks_until_test = CHECKS_AFTER_ERROR;
        }
        match result {
            TestResult::Error if self.is_known => {}
            TestResult::Passed { gives_boxes } => {
                self.gives_boxes = gives_boxes;
                if tested == FIRST_TEST && self.most > FIRST_TEST {
                    self.next_test = Some(self.most);
                } else {
                    self.pictures = tested;
                }
            }
            _ if tested == FIRST_TEST => self.pictures = 1,
            _ if tested / 2 <= FIRST_TEST => self.pictures = FIRST_TEST,
            _ => self.next_test = Some(tested / 2),
        }
        self.is_known |= self.next_test.is_none();
    }

    /// Notes that the server refused a check of this many pictures as too large.
    pub fn note_too_large(&mut self, pictures: usize) {
        self.pictures = (pictures / 2).max(1);
    }

    /// Counts a check. One whose reply was not in the form that was asked for brings the next test nearer.
    pub fn note_check(&mut self, was_readable: bool) {
        let weight = if was_readable { 1 } else { CHECKS_BETWEEN_TESTS / 2 };
        self.checks_until_test = self.checks_until_test.saturating_sub(weight);
        if self.checks_until_test == 0 {
            self.test_again();
        }
    }

    fn test_again(&mut self) {
        self.checks_until_test = CHECKS_BETWEEN_TESTS;
        match self.stated {
            Some(stated) => self.pictures = stated.min(self.most),
            None => self.next_test = (self.most >= FIRST_TEST).then_some(FIRST_TEST),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tests that a model which manages this many pictures is given, and what is concluded.
    fn tested(manages: usize, most: usize) -> (Vec<usize>, usize) {
        let mut ability = Ability::untested(most, None);
        let mut tests = Vec::new();
        while let Some(pictures) = ability.next_test {
            tests.push(pictures);
            ability.note_test(if pictures <= manages {
                TestResult::Passed { gives_boxes: true }
            } else {
                TestResult::Failed
            });
        }
        (tests, ability.pictures)
    }

    #[test]
    fn a_model_gets_no_more_pictures_than_it_has_passed_a_test_with() {
        assert_eq!(tested(1, 8), (vec![2], 1));
        assert_eq!(tested(3, 8), (vec![2, 8, 4], 2));
        assert_eq!(tested(5, 8), (vec![2, 8, 4], 4));
        assert_eq!(tested(100, 8), (vec![2, 8], 8));
        assert_eq!(tested(100, 2), (vec![2], 2));
        assert_eq!(tested(100, 1), (vec![], 1));
    }
}
