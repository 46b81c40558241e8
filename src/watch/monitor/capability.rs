//! Finds out how many pictures the model can judge in one call. [`ModelCapability`] schedules the tests, and draws its
//! conclusion from their [`TestResult`]s.
//!
//! Small models see a thing in one picture and miss it among several. So a model gets one picture and one condition at
//! a time until it has passed a test with more. The first test has only two pictures, as a model that fails it is often
//! slow as well. The second has as many as a request may hold, and each further test half as many, until the model
//! passes.

const FIRST_TEST_PICTURES: usize = 2;
/// The model behind a name can be replaced, so it is tested again after this many checks.
const CHECKS_BETWEEN_TESTS: u32 = 500;
/// A test that ended in an error is repeated sooner, as the error may not have been the model's fault.
const CHECKS_AFTER_ERROR: u32 = 50;

/// How the model did in one test.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TestResult {
    /// Every answer was right. `gives_boxes` says whether the boxes were right too.
    Passed { gives_boxes: bool },
    /// An answer was wrong or missing, or the request was too large.
    Failed,
    /// The call ended in an error, so there were no answers to grade.
    Error,
}

/// What the tests have shown about the model, and which test is next.
pub struct ModelCapability {
    /// How many pictures a check may hold. If this is 1, a check also holds only one condition.
    pub pictures_per_call: usize,
    /// Whether the model's boxes were accurate in the test. Many models see well but point badly.
    pub gives_boxes: bool,
    /// The number of pictures in the test that is due.
    pub next_test: Option<usize>,
    /// Whether the first series of tests is over. After that, a test that ends in an error leaves the result as it is.
    pub is_known: bool,
    max_pictures: usize,
    /// `watch.frames_per_call`, which takes the place of the tests.
    configured: Option<usize>,
    checks_until_test: u32,
}

impl ModelCapability {
    /// `max_pictures` is how many pictures a request has room for. `configured` is `watch.frames_per_call`.
    pub fn untested(max_pictures: usize, configured: Option<usize>) -> Self {
        let mut capability = Self {
            pictures_per_call: 1,
            gives_boxes: true,
            next_test: None,
            is_known: false,
            max_pictures,
            configured,
            checks_until_test: 0,
        };
        capability.restart_tests();
        capability
    }

    /// Whether each check is a bare yes-or-no question about one picture and one condition.
    pub fn is_single_question(&self) -> bool {
        self.pictures_per_call == 1
    }

    /// Takes the result of the test that was due, and either schedules the next or settles on a number of pictures.
    pub fn note_test(&mut self, result: TestResult) {
        let Some(tested) = self.next_test.take() else { return };
        if result == TestResult::Error {
            self.checks_until_test = CHECKS_AFTER_ERROR;
        }
        match result {
            TestResult::Error if self.is_known => {}
            TestResult::Passed { gives_boxes } => {
                self.gives_boxes = gives_boxes;
                if tested == FIRST_TEST_PICTURES && self.max_pictures > FIRST_TEST_PICTURES {
                    self.next_test = Some(self.max_pictures);
                } else {
                    self.pictures_per_call = tested;
                }
            }
            _ if tested == FIRST_TEST_PICTURES => self.pictures_per_call = 1,
            _ if tested / 2 <= FIRST_TEST_PICTURES => self.pictures_per_call = FIRST_TEST_PICTURES,
            _ => self.next_test = Some(tested / 2),
        }
        self.is_known |= self.next_test.is_none();
    }

    /// Notes that the server refused a check of this many pictures as too large.
    pub fn note_too_large(&mut self, pictures: usize) {
        self.pictures_per_call = (pictures / 2).max(1);
    }

    /// Counts a check towards the next test. An unreadable reply counts for so much that two of them trigger it.
    pub fn note_check(&mut self, was_readable: bool) {
        let weight = if was_readable { 1 } else { CHECKS_BETWEEN_TESTS / 2 };
        self.checks_until_test = self.checks_until_test.saturating_sub(weight);
        if self.checks_until_test == 0 {
            self.restart_tests();
        }
    }

    fn restart_tests(&mut self) {
        self.checks_until_test = CHECKS_BETWEEN_TESTS;
        match self.configured {
            Some(configured) => self.pictures_per_call = configured.min(self.max_pictures),
            None => self.next_test = (self.max_pictures >= FIRST_TEST_PICTURES).then_some(FIRST_TEST_PICTURES),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tests that a model which manages this many pictures is given, and what is concluded.
    fn tested(manages: usize, max_pictures: usize) -> (Vec<usize>, usize) {
        let mut capability = ModelCapability::untested(max_pictures, None);
        let mut tests = Vec::new();
        while let Some(pictures) = capability.next_test {
            tests.push(pictures);
            capability.note_test(if pictures <= manages {
                TestResult::Passed { gives_boxes: true }
            } else {
                TestResult::Failed
            });
        }
        (tests, capability.pictures_per_call)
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
