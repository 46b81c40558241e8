//! Patterns for the ways in which a model says that it does not know.
//!
//! They are matched against the tokens of a [`Statement`](super::Statement), joined with a space before and after each.
//!
//! No list of wordings is complete, so nothing counts as an answer merely because it is not matched here.
//! The patterns have two uses: to catch a doubt that comes with an answer, and to
//! recognise an excuse so that it gets the right error code.

use std::sync::LazyLock;

use regex::Regex;

const PICTURE: &str = "(image|picture|photo|frame|video|feed)s?";
const KNOW: &str = "(tell|say|know|answer|determined?|judge|confirm(ed)?|verify|assess|identify|discern|make out|read|\
    count|see|seen|view|shown?|visible|legible|readable|sure|certain|confident|information)";
const CLAUSE_END: &str = "[,.?]";

/// The model could not see, or does not know.
pub(super) static INABILITY: LazyLock<Regex> = LazyLock::new(|| {
    let unable = r"(not|unable|impossible|insufficient|(hard|difficult|no way|too \S+) to|barely|hardly|no one can)";
    let filler = r"( (be|able|possible|to|have|enough|quite|even|yet|100|\S+ly))*";
    let looks = r"(is|s|was|are|appears|looks|seems)( (to be|too|all|very|\S+ly))*";
    any_of(&[
        format!("{unable}{filler} {KNOW}"),
        format!("(not in|out of|outside( of)?)( the| this| my)? ({PICTURE}|view|sight|focus|field of view)"),
        "not clear (whether|if|from|enough|what|which|how)|no (idea|clue|information|visibility|one knows)".into(),
        format!("(see nothing|nothing (is visible|can be seen)|it {looks} dark) {CLAUSE_END}"),
        format!("({PICTURE}|camera|lens|view) {looks} (dark|black|blank|blurry|blurred|covered|blocked|obstructed)"),
        "too (dark|dim|bright|blurry|blurred|foggy)|pitch (black|dark)|(is|are) (hidden|obscured|occluded)".into(),
        format!("(black|blank) {PICTURE} {CLAUSE_END}"),
        "hides|obscures|occludes|(blocks|blocking) (the|my) view".into(),
        format!(
            "(unknown|unclear|uncertain|unsure|undetermined|indeterminate|unreadable|illegible|overexposed|n a) \
             ({CLAUSE_END}|whether|if|what|which|how|from|due|because|as)"
        ),
        "guess|guessing|i (have to |will |am )?assum(e|ing)".into(),
        // "Too dark" and "I cannot", in other languages that models often answer in.
        r"demasiado (oscur|borros)[oa]|troppo (bui|scur|sfocat)[oa]".into(),
        "no (lo )?(puedo|se puede|es posible)|ne (peux|sais) pas|impossible de|non (posso|riesco)|\
         não (consigo|posso|é possível)|nicht (erkennen|sagen|feststellen|erkennbar)|无 法|わ か り ま せ ん"
            .into(),
    ])
});

/// The model says that it was given no picture. The word that follows tells this from "no picture on the wall".
pub(super) static NO_PICTURE: LazyLock<Regex> = LazyLock::new(|| {
    let given = format!("({CLAUSE_END}|was|is|were|has|provided|attached|available|shared|here|to)");
    any_of(&[
        format!("(no|not (see|have|receive|get) (an?|any)) {PICTURE} {given}"),
        format!("{PICTURE} (failed to|(did|could) not) load"),
    ])
});

/// The model answers, but only as a guess.
pub(super) static HEDGE: LazyLock<Regex> = LazyLock::new(|| {
    let adverbs = "maybe|perhaps|possibly|probably|presumably|likely";
    any_of(&[format!("{adverbs}|might|(may|could) be|i (think|believe)|assuming|unless|low confidence")])
});

/// The model looked, and the object was not there. "I do not see a person" reports
/// a finding, and "I do not see the room" does not.
pub(super) static ABSENCE: LazyLock<Regex> =
    LazyLock::new(|| any_of(&[r"not (see|show) (an?|any|anyone|anybody|anything (\S+ing|unusual|that))".into()]));

/// A clause whose subject is the picture or the camera, as in "lens covered" and "the camera is pointing up".
pub(super) static ABOUT_PICTURE: LazyLock<Regex> = LazyLock::new(|| {
    let subject = r"^( (the|this|these|my|an?))?( \S+)? (image|picture|photo|video|feed|view|camera|lens)s? ";
    Regex::new(subject).expect("the pattern is valid")
});

/// In such a clause, the picture is only the way to speak of the scene, as in "the image shows an empty aisle".
pub(super) static ABOUT_SCENE: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        "(show|depict|contain|feature|capture|display|include|reveal|see)(s|ed|ing)?|has|have".into(),
        r"(is|be) (an?|of|clear|unobstructed)|(in|on|from|facing|clear) (this )?(image|picture|photo|view|camera)"
            .into(),
    ])
});

/// A regex that matches any of the patterns, as whole tokens.
fn any_of(patterns: &[String]) -> Regex {
    Regex::new(&format!(" ({}) ", patterns.join("|"))).expect("the patterns are valid")
}
