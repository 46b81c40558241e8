//! Replies that models give, and how a [`Statement`] must read them.

use super::*;

#[track_caller]
fn assert_verdicts(verdict: Option<bool>, replies: &[&str]) {
    let wrong: Vec<_> = replies.iter().filter(|reply| Statement::new(reply).verdict() != verdict).collect();
    assert!(wrong.is_empty(), "not read as {verdict:?}: {wrong:#?}");
}

#[test]
fn a_plain_yes_or_no_is_a_verdict() {
    let yes = [
        " **Yes**, a person.",
        "TRUE",
        "Yes img3",
        "Answer: yes",
        "Yes - a worker with no hard hat is visible.",
        "Yes, the robot cannot pass.",
        "Yes, the worker is not wearing a helmet in the picture.",
        "No one stands out at first. By the door, though…</think> Yes",
        "[THINK]No, it is too dark.[/THINK]Yes",
    ];
    assert_verdicts(Some(true), &yes);
    let no = [
        "NO.",
        "false",
        "No there isn't.",
        "No, the aisle appears empty.",
        "No, no person is visible.",
        "No. I don’t see anyone in the picture.",
        "No, the image does not show a person.",
        "No, there are no pictures on the wall.",
        "No, there is a forklift but no person.",
        "No, the gap is too small.",
        "No, the image shows a black cat.",
        "No, empty aisle.",
        "No, nobody in view.",
        "No, the view is clear.",
        "No. In this image, there is only a pallet.",
        "No, the camera only sees shelves.",
        "No, nobody stands in front of the camera.",
        "No, the door frame is intact.",
        "No, the image clearly shows an empty aisle",
        "No, the image does not appear to contain a person",
        "No, the image is a close-up of a shelf",
        "No, the view is unobstructed",
        "No, the camera view shows only shelves",
    ];
    assert_verdicts(Some(false), &no);
}

#[test]
fn whatever_is_not_plainly_a_verdict_is_none() {
    let replies = [
        "",
        "Not sure",
        "Yesterday, yes",
        "I think yes",
        "Yes?",
        "Yes and no.",
        "Yes/No",
        "No. Actually, yes.",
        "Yes, probably.",
        "No image was provided",
        "No idea",
        "No-one can say",
        "No, it is too dark to see",
        "No, the room is not visible.",
        "No. The image is completely black.",
        "No, I can't see anything.",
        "No, I don't see an image.",
        "No, the lens appears to be covered.",
        "false (cannot be determined)",
        "No one is at the desks, but a person stands by the door.",
        "No, not at the desks, but a person stands by the door.",
        "No. Actually there is a person on the left.",
        "No, a forklift hides the aisle",
        "no (low confidence)",
        "No puedo determinarlo",
        "No, la imagen está demasiado oscura.",
        "No, no veo nada.",
        "No, demasiado oscuro.",
        "No, lens covered.",
        "No, black image.",
        "No, black frame",
        "No, the image is empty",
        "No, the images are corrupted",
        "No, the image failed to load.",
        "No, there is nobody. The camera is pointing at the ceiling.",
        "<think>No, wait",
    ];
    assert_verdicts(None, &replies);
}

#[test]
fn a_yes_that_names_the_thing_is_a_sighting_whatever_doubt_follows() {
    let is_sighting = |reply: &str, claim: &str| Statement::new(reply).is_sighting_of(&Statement::new(claim));
    for (reply, claim) in [
        ("Yes, a person, probably a worker", "a person is in the aisle"),
        ("Yes, a worker whose helmet is not visible.", "a worker has no helmet"),
        ("Yes, the exit sign is obscured.", "the exit sign cannot be seen"),
        ("Yes, smoke, but it is hard to say where from", "smoke"),
    ] {
        assert!(is_sighting(reply, claim), "{reply}");
    }
    for reply in [
        "Yes, probably a person",
        "Yes, quite possibly.",
        "Yes, it looks like it might be a person",
        "Yes, a dark shape, but I cannot tell if it is a person",
        "Yes. Sorry, I cannot see the image",
        "Yes, but I can't tell for sure.",
        "Yes, I'm not sure",
        "Yes, it is too dark to see a person",
        "Yes, a person. Actually, no.",
        "No, a pallet",
    ] {
        assert!(!is_sighting(reply, "a person is in the aisle"), "{reply}");
    }
}

#[test]
fn an_excuse_is_told_from_a_finding() {
    for excuse in [
        "I cannot tell, the room is not visible",
        "It's hard to say.",
        "Unknown",
        "N/A",
        "There is not enough information.",
        "The gauge is out of frame.",
        "I don't see a label.",
        "Das kann ich nicht erkennen.",
    ] {
        assert!(Statement::new(excuse).is_excuse(), "{excuse}");
    }
    for finding in ["The aisle is not clear.", "An unknown object blocks it.", "DO NOT ENTER", "A dark blue box"] {
        assert!(!Statement::new(finding).is_excuse(), "{finding}");
    }
}

#[test]
fn a_claim_is_affirmed_only_in_its_own_words() {
    let question = Statement::new("Is the door open?");
    for (reply, finding) in [
        ("The door is open.", Some(true)),
        ("I had a look. The door isn't open at all.", Some(false)),
        ("The door is behind the robot.", None),
        ("Who knows if the door is open.", None),
        ("Is the door open?", None),
        ("The door is open. The door is not open.", None),
    ] {
        assert_eq!(Statement::new(reply).affirms(&question, &question), finding, "{reply}");
    }
}

#[test]
fn a_reason_may_repeat_what_it_denies() {
    let claim = Statement::new("a person is in the aisle");
    assert!(Statement::new("No, only a person walking in the aisle.").repeats(&claim));
    for reason in
        ["No, there is no person in the aisle.", "No, the aisle has a person's coat", "No, a person; empty aisle"]
    {
        assert!(!Statement::new(reason).repeats(&claim), "{reason}");
    }
}

#[test]
fn reasoning_is_left_out_in_each_familys_tags() {
    for (text, answer) in [
        ("[THINK]Is it?[/THINK]Yes", "Yes"),
        ("◁think▷Is it?◁/think▷ Yes", "Yes"),
        ("Is it?[/THINK]Yes", "Yes"),
        ("<think></think>\n<think>Is it?</think>Yes", "Yes"),
        ("<|channel|>analysis<|message|>Is it?<|end|><|start|>assistant<|channel|>final<|message|>Yes", "Yes"),
        ("[THINK]Is it", ""),
        ("[Thin] wall", "[Thin] wall"),
    ] {
        assert_eq!(after_reasoning(text), answer);
    }
}
