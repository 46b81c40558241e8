//! Finds what stands between the operator and a first answer. It runs in the node, as only there
//! are the key and the route to the model.

use std::fmt;

use glam::DVec2;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::agent::{Agent, Settings};
use crate::llm::{Fault, ModelError, Reply, Request, ToolSpec};
use crate::llm::{colour_test, passes_colour_test};
use crate::message::{Content, Image, Message};
use crate::sensors::{CameraStatus, SensorInput};
use crate::tools::{Coordinates, mend_arguments};

/// The outcome of one check.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Diagnosis {
    /// What was checked.
    pub subject: String,
    /// How it went.
    pub level: Level,
    /// What was found and, unless all is well, how to mend it.
    pub text: String,
}

/// How a check went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// All is well.
    Ok,
    /// Answers will come, but worse than they could.
    Warn,
    /// Answers will not come.
    Fail,
}

impl Diagnosis {
    /// Makes a finding.
    pub fn new(subject: &str, level: Level, text: impl ToString) -> Self {
        Self { subject: subject.to_owned(), level, text: text.to_string() }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:5} {:7} {}", format!("{:?}", self.level).to_lowercase(), self.subject, self.text)
    }
}

pub(super) async fn examine(agent: &Agent, settings: &Settings, coordinates: Coordinates) -> Vec<Diagnosis> {
    let mut findings = sensors(&agent.sensors).await;
    let name = agent.model.describe(&settings.model.model);
    match ask(agent, settings, "Say OK.".into(), &[]).await {
        Ok(_) => findings.extend([
            Diagnosis::new("model", Level::Ok, format!("{name} answers")),
            Diagnosis::new("key", Level::Ok, "the server lets the node in"),
            vision(agent, settings).await,
            tools(agent, settings).await,
        ]),
        Err(error) if error.fault == Fault::Unauthorized => findings.push(Diagnosis::new("key", Level::Fail, error)),
        Err(error) => findings.push(Diagnosis::new("model", Level::Fail, error)),
    }
    if findings.iter().filter(|one| ["vision", "tools"].contains(&&*one.subject) && one.level == Level::Ok).count() == 2
    {
        findings.push(pointing(agent, settings, coordinates).await);
    }
    findings
}

async fn sensors(sensors: &SensorInput) -> Vec<Diagnosis> {
    sensors.cameras.settle(None).await;
    sensors.cameras.judge_light().await;
    let mut findings: Vec<_> =
        sensors.doubt().describe().map(|doubt| Diagnosis::new("node", Level::Fail, doubt)).into_iter().collect();
    let cameras = sensors.cameras.status();
    let any_live = cameras.iter().any(|camera| camera.is_view && camera.stale.is_none());
    findings.extend(cameras.iter().map(|status| camera(status, any_live)));
    if cameras.is_empty() {
        let remedy = "start the camera's driver, or name its topic in `cameras` and allow it in access.readable";
        findings.push(Diagnosis::new(
            "camera",
            Level::Fail,
            format!("{}; {remedy}", sensors.cameras.describe_absence()),
        ));
    }
    let transforms = sensors.robot.transforms.doubt();
    findings.extend(transforms.causes().iter().map(|cause| Diagnosis::new("tf", Level::Warn, cause)));
    findings.extend(sensors.limits_reached().into_iter().map(|limit| Diagnosis::new("limit", Level::Warn, limit)));
    for pattern in sensors.unused_access_patterns() {
        let text = format!("{pattern:?} in access.forbidden matches no topic now; check its spelling");
        findings.push(Diagnosis::new("access", Level::Warn, text));
    }
    findings
}

fn camera(status: &CameraStatus, any_live: bool) -> Diagnosis {
    const LARGE_FRAMES: &str = "large best-effort frames are lost on default DDS settings, so make the publisher reliable \
        or start both ends with config/large_frames.xml";
    if let Some(doubt) = &status.doubt {
        return Diagnosis::new("camera", Level::Fail, doubt);
    }
    let qos = if status.reliable == Some(true) { "reliable" } else { "best effort" };
    let bad = if any_live { Level::Warn } else { Level::Fail };
    let (level, text) = match (&status.stale, status.reliable, status.rate_hz) {
        (Some(cause), None, _) => (bad, format!("{cause}; start its driver, or correct `cameras`")),
        (Some(cause), Some(false), _) => (bad, format!("{cause}; check its driver; also, {LARGE_FRAMES}")),
        (Some(cause), Some(true), _) => (bad, format!("{cause}; check its driver, and the link to it")),
        (None, Some(false), Some(rate)) if rate < 2.0 => (
            Level::Warn,
            format!("{} gives only {rate:.1} Hz, {qos}; if it should be faster: {LARGE_FRAMES}", status.topic),
        ),
        (None, _, rate) => {
            let rate = rate.map_or("is live".into(), |rate| format!("gives {rate:.1} Hz"));
            let fault = status.last_fault.as_ref().map(|fault| format!("; a frame was dropped, as {fault}"));
            (
                fault.as_ref().map_or(Level::Ok, |_| Level::Warn),
                format!("{} {rate}, {qos}{}", status.topic, fault.unwrap_or_default()),
            )
        }
    };
    Diagnosis::new("camera", level, text)
}

async fn vision(agent: &Agent, settings: &Settings) -> Diagnosis {
    match ask(agent, settings, colour_test(), &[]).await {
        Ok(reply) if passes_colour_test(&reply.turn.content.text) => {}
        Ok(reply) => {
            let said = format!("shown a red picture, the model said \"{:.100}\"", reply.turn.content.text);
            let remedy = "use a vision model, and give llama.cpp its --mmproj";
            return Diagnosis::new("vision", Level::Fail, format!("{said}; {remedy}"));
        }
        Err(error) => return Diagnosis::new("vision", Level::Fail, error),
    }
    if settings.offers_tools && is_blind_beside_tools(agent, settings).await {
        let text =
            "the server drops the pictures of requests that offer tools; update it, or set tools.enabled to false";
        return Diagnosis::new("vision", Level::Fail, text);
    }
    Diagnosis::new("vision", Level::Ok, "the model named the colour of a test picture")
}

/// A reply without words, such as a call of the tool, shows nothing. Other errors are for the check of the tools.
async fn is_blind_beside_tools(agent: &Agent, settings: &Settings) -> bool {
    match ask(agent, settings, colour_test(), &[ping()]).await {
        Ok(Reply { turn, .. }) => {
            turn.calls.is_empty() && !turn.content.text.is_empty() && !passes_colour_test(&turn.content.text)
        }
        Err(error) => error.fault == Fault::NoVision,
    }
}

fn ping() -> ToolSpec {
    let parameters = json!({"type": "object", "properties": {}});
    ToolSpec { name: "ping", description: "Checks the link.".into(), parameters }
}

async fn tools(agent: &Agent, settings: &Settings) -> Diagnosis {
    let remedy = "answers will rest on the attached frames alone; for zoom and the other tools, use a model trained for \
        tools (llama.cpp needs --jinja, vLLM --enable-auto-tool-choice)";
    match ask(agent, settings, "Call the ping tool.".into(), &[ping()]).await {
        Ok(reply) if !reply.turn.calls.is_empty() => Diagnosis::new("tools", Level::Ok, "the model called a test tool"),
        Err(error) if error.fault != Fault::NoTools => Diagnosis::new("tools", Level::Fail, error),
        _ => Diagnosis::new("tools", Level::Warn, format!("the model did not call a test tool, so {remedy}")),
    }
}

/// The picture is small, so that the square's position differs widely between the two conventions.
async fn pointing(agent: &Agent, settings: &Settings, coordinates: Coordinates) -> Diagnosis {
    const SIZE: (u32, u32) = (504, 336);
    const CENTRE: DVec2 = DVec2::new(0.75, 0.7);
    let on_square = |share: DVec2| (share - CENTRE).abs().max_element() <= 0.1;
    let colour =
        |x, y| if on_square(DVec2::new(x, y) / Coordinates::Pixels.extent(SIZE)) { [220, 20, 20] } else { [255; 3] };
    let pixels: Vec<u8> = (0..SIZE.1).flat_map(|y| (0..SIZE.0).flat_map(move |x| colour(x.into(), y.into()))).collect();
    let picture = Image::from_pixels(SIZE.0, SIZE.1, &pixels).expect("three channels of that size");
    let question = Content::from("Call point on the centre of the red square.")
        .with_image(picture.with_caption(format!("{}x{}", SIZE.0, SIZE.1)));
    let parameters = json!({"type": "object", "properties": {"x": {"type": "number"}, "y": {"type": "number"}}, "required": ["x", "y"]});
    let tools =
        [ToolSpec { name: "point", description: format!("Points at a spot. {}", coordinates.words()), parameters }];
    let position = |reply: Reply| {
        let arguments = mend_arguments(reply.turn.calls.first()?.parsed_arguments().ok()?, &tools[0].parameters);
        Some(DVec2::new(arguments["x"].as_f64()?, arguments["y"].as_f64()?))
    };
    let position = ask(agent, settings, question, &tools).await.ok().and_then(position);
    let fits = |one: &Coordinates| position.is_some_and(|position| on_square(position / one.extent(SIZE)));
    let (level, text) = match [Coordinates::Thousandths, Coordinates::Pixels].into_iter().find(fits) {
        Some(used) if used == coordinates => {
            (Level::Ok, format!("the model pointed at a test square, in {}", used.name()))
        }
        Some(used) => (
            Level::Fail,
            format!(
                "the model points in {0}, so its distances would be wrong; set tools.coordinates to {0}",
                used.name()
            ),
        ),
        None => {
            (Level::Warn, "the model did not point at a test square, so do not rely on its distances and marks".into())
        }
    };
    Diagnosis::new("points", level, text)
}

async fn ask(agent: &Agent, settings: &Settings, content: Content, tools: &[ToolSpec]) -> Result<Reply, ModelError> {
    let messages = [Message::Human(content)];
    let request = Request { tools, ..Request::new(&settings.model, &messages) };
    match agent.model.call(request, settings.model_timeout, &mut |_| {}).await {
        // A small model that rambles has still been reached.
        Err(error) if error.fault == Fault::TokenLimit => Ok(Reply::default()),
        outcome => outcome,
    }
}
