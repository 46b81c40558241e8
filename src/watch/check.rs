//! Asks the model whether a condition holds in one frame.

use std::time::Duration;

use tokio::sync::Notify;

use super::Dependencies;
use crate::events::Report;
use crate::llm::{Fault, Request};
use crate::message::{Content, Image, Message};
use crate::sensors::CameraFrame;
use crate::tools::{Evidence, QueryPictures};

/// The verdict comes first, so a model that goes on and on is not heard out.
const ENOUGH_BYTES: usize = 300;

pub struct Verdict {
    pub holds: bool,
    pub words: String,
    pub evidence: Evidence,
    pub image: Image,
}

/// Why there is no verdict.
pub struct Trouble {
    pub cause: String,
    /// How long the server asked us to wait.
    pub retry_after: Option<Duration>,
}

impl From<String> for Trouble {
    fn from(cause: String) -> Self {
        Self { cause, retry_after: None }
    }
}

pub async fn check(with: &Dependencies, watch: &str, condition: &str, shot: CameraFrame) -> Result<Verdict, Trouble> {
    let settings = with.settings.borrow().clone();
    let album =
        QueryPictures::new(with.pictures.clone(), with.cameras.clone(), with.clock.clone(), settings.style, None);
    let topic = shot.topic.clone();
    let mut image =
        album.show_frame(shot).await.map_err(|fault| format!("the frame of {topic} is unusable, as {fault}"))?;
    with.model.fit(&mut image, settings.max_images).await.map_err(|error| error.to_string())?;
    let evidence = album.mark_shown(&image).expect("the album made the image");
    with.reporter.report(&Report::Picture {
        id: watch.to_owned(),
        call_id: None,
        evidence: evidence.clone(),
        image: image.clone(),
    });

    let question = format!(
        "Is this true of the picture: \"{condition}\"? Start your reply with yes or no, then give one short reason."
    );
    let messages = [Message::Human(Content::from(question).with_image(image.clone()))];
    let (mut words, enough) = (String::new(), Notify::new());
    let mut listen = |text: &str| {
        words.push_str(text);
        if words.len() > ENOUGH_BYTES && starts_with_verdict(&words).is_some() {
            enough.notify_one();
        }
    };
    let outcome = tokio::select! {
        biased;
        outcome = with.model.call(Request::new(&settings.watch_model, &messages), settings.model_timeout, &mut listen) => Some(outcome),
        () = enough.notified() => None,
    };
    match outcome {
        Some(Ok(reply)) => {
            with.reporter.report(&Report::Checked { watch: watch.to_owned(), usage: reply.usage });
            words = reply.turn.content.text;
        }
        Some(Err(error)) if error.fault != Fault::TokenLimit => {
            return Err(Trouble { cause: error.to_string(), retry_after: error.retry_after });
        }
        _ => words.push('…'),
    }
    let words = format!("{words:.ENOUGH_BYTES$}");
    let holds = starts_with_verdict(&words).ok_or_else(|| format!("the model gave no verdict: {words:?}"))?;
    Ok(Verdict { holds, words, evidence, image })
}

fn starts_with_verdict(reply: &str) -> Option<bool> {
    match reply.split(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty())?.to_lowercase().as_str() {
        "yes" => Some(true),
        "no" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_first_word_is_a_verdict() {
        let replies = [" **Yes**, a person.", "NO.", "Not sure", "Yesterday, yes", "I think yes", ""];
        assert_eq!(replies.map(starts_with_verdict), [Some(true), Some(false), None, None, None, None]);
    }
}
