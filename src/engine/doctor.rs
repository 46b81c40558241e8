//! The checks of `lookout doctor`, which find what keeps the operator from getting a first answer.
//!
//! [`examine`] checks the sensors and the model, and returns a [`Diagnosis`] for each finding. It runs in the node,
//! because only the node has the key and the network route to the model.

use std::fmt;

use glam::DVec2;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;

use crate::agent::{Agent, Settings};
use crate::frame::{Canvas, FileFormat};
use crate::llm::{Fault, ModelError, Reply, Request, ToolSpec, colour_test, passes_colour_test};
use crate::message::{Content, Image, Message};
use crate::sensors::{CameraStatus, RobotPose, SensorInput, Withheld};
use crate::tools::{Coordinates, mend_arguments};
use crate::watch::Webhook;

/// A test reads no more of a reply than this.
const ENOUGH_TEXT_BYTES: usize = 400;
/// The test picture is small, so that pixels and thousandths give very different numbers.
const TEST_SIZE: (u32, u32) = (504, 336);
/// Where its square is, as shares of its size. Swapping x and y misses the square, in either unit.
const SQUARE_CENTRE: DVec2 = DVec2::new(0.8, 0.3);

/// The outcome of one check.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Diagnosis {
    /// What was checked.
    pub subject: String,
    /// How it went.
    pub level: Level,
    /// What was found and, if something is wrong, how to fix it.
    pub text: String,
}

/// How a check went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// All is well.
    Ok,
    /// Questions will be answered, but less well than they could be.
    Warn,
    /// Questions will not be answered, or some answers will be wrong.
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

/// Runs the checks. A check of the model is skipped if one that it depends on has not passed.
pub(super) async fn examine(agent: &Agent, settings: &Settings, coordinates: Coordinates) -> Vec<Diagnosis> {
    let mut findings = check_sensors(&agent.sensors).await;
    let name = agent.model.describe(&settings.model.model);
    match ask(agent, settings, "Say OK.".into(), &[]).await {
        Ok(reply) => findings.extend(reply.warning.map(|warning| Diagnosis::new("model", Level::Warn, warning))),
        Err(error) => {
            let subject = if error.fault == Fault::Unauthorized { "key" } else { "model" };
            findings.push(Diagnosis::new(subject, Level::Fail, error));
            return findings;
        }
    }
    findings.push(Diagnosis::new("model", Level::Ok, format!("{name} answers")));
    findings.push(Diagnosis::new("key", Level::Ok, "the server accepts the node's requests"));

    let vision = check_vision(agent, settings).await;
    let tools = check_tools(agent, settings).await;
    let sees_and_calls_tools = vision.level == Level::Ok && tools.level == Level::Ok;
    findings.extend([vision, tools]);
    if sees_and_calls_tools {
        findings.push(check_pointing(agent, settings, coordinates).await);
    }
    findings
}

/// Posts a test to the webhook. Its picture is a drawing, so that a wrong URL learns nothing of the robot's site.
pub(super) async fn test_webhook(webhook: Option<&Webhook>) -> Diagnosis {
    let Some(webhook) = webhook else {
        return Diagnosis::new("webhook", Level::Fail, "there is none; set watch.webhook_env");
    };
    match webhook.test(red_square(TEST_SIZE)).await {
        Ok(true) => Diagnosis::new("webhook", Level::Ok, "it took a test with a picture; check that both have arrived"),
        Ok(false) => Diagnosis::new("webhook", Level::Ok, "it took a test, in words only; check that it has arrived"),
        Err(cause) => {
            Diagnosis::new("webhook", Level::Fail, format!("{cause}; check its URL and watch.webhook_format"))
        }
    }
}

async fn check_sensors(sensors: &SensorInput) -> Vec<Diagnosis> {
    sensors.cameras.settle(None).await;
    sensors.cameras.judge_light().await;
    let mut findings = Vec::new();
    if let Some(doubt) = sensors.doubt().describe() {
        findings.push(Diagnosis::new("node", Level::Fail, doubt));
    }
    match sensors.withheld() {
        Some(cause @ Withheld::Unlocated(_)) => {
            let text = format!("no picture is taken, as {cause}; start the robot's localisation");
            findings.push(Diagnosis::new("private", Level::Fail, text));
            return findings;
        }
        Some(cause) => {
            findings.push(Diagnosis::new("private", Level::Warn, format!("the cameras are not checked, as {cause}")));
            return findings;
        }
        None => {}
    }
    let places = sensors.robot.places();
    if !places.all.is_empty() && RobotPose::now(&sensors.robot.transforms).is_none_or(|pose| pose.frame != places.frame)
    {
        let text = format!("TF does not place the robot in {}, so no place is named and no check passes", places.frame);
        findings.push(Diagnosis::new("site", Level::Warn, text));
    }
    let cameras = sensors.cameras.status();
    let any_live = cameras.iter().any(|camera| camera.is_view && camera.stale.is_none());
    findings.extend(cameras.iter().map(|status| check_camera(status, any_live)));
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

/// Checks one camera. `any_live` says whether any default camera works, in which case a stale one is only a warning.
fn check_camera(status: &CameraStatus, any_live: bool) -> Diagnosis {
    const LARGE_FRAMES: &str = "large best-effort frames are lost on default DDS settings, so make the publisher reliable \
        or start both ends with config/large_frames.xml";
    if let Some(doubt) = &status.doubt {
        return Diagnosis::new("camera", Level::Fail, doubt);
    }
    let qos = if status.reliable == Some(true) { "reliable" } else { "best effort" };
    let stale_level = if any_live { Level::Warn } else { Level::Fail };
    let (level, text) = match (&status.stale, status.reliable, status.rate_hz) {
        (Some(cause), None, _) => (stale_level, format!("{cause}; start its driver, or correct `cameras`")),
        (Some(cause), Some(false), _) => (stale_level, format!("{cause}; check its driver; also, {LARGE_FRAMES}")),
        (Some(cause), Some(true), _) => (stale_level, format!("{cause}; check its driver, and the link to it")),
        (None, Some(false), Some(rate)) if rate < 2.0 => (
            Level::Warn,
            format!("{} gives only {rate:.1} Hz, {qos}; if it should be faster: {LARGE_FRAMES}", status.topic),
        ),
        (None, _, rate) => {
            let rate = rate.map_or("is live".into(), |rate| format!("gives {rate:.1} Hz"));
            let state = format!("{} {rate}, {qos}", status.topic);
            match &status.last_fault {
                Some(fault) => (Level::Warn, format!("{state}; a frame was dropped, as {fault}")),
                None => (Level::Ok, state),
            }
        }
    };
    Diagnosis::new("camera", level, text)
}

async fn check_vision(agent: &Agent, settings: &Settings) -> Diagnosis {
    match ask(agent, settings, colour_test(), &[]).await {
        Ok(reply) if passes_colour_test(&reply.turn.content.text) => {}
        Ok(reply) => {
            let said = format!("shown a red picture, the model said \"{:.100}\"", reply.turn.content.text);
            let remedy = "use a vision model, and give llama.cpp its --mmproj";
            return Diagnosis::new("vision", Level::Fail, format!("{said}; {remedy}"));
        }
        Err(error) => return Diagnosis::new("vision", Level::Fail, error),
    }
    if settings.offers_tools && drops_pictures_with_tools(agent, settings).await {
        let text =
            "the server drops the pictures of requests that offer tools; update it, or set tools.enabled to false";
        return Diagnosis::new("vision", Level::Fail, text);
    }
    Diagnosis::new("vision", Level::Ok, "the model named the colour of a test picture")
}

/// Whether the colour test fails when the request also offers a tool. A reply that calls the tool or has no text proves
/// nothing, so it passes. Errors that are not about vision are left for [`check_tools`] to report.
async fn drops_pictures_with_tools(agent: &Agent, settings: &Settings) -> bool {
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

async fn check_tools(agent: &Agent, settings: &Settings) -> Diagnosis {
    let remedy = "answers will rest on the attached frames alone; for zoom and the other tools, use a model trained for \
        tools (llama.cpp needs --jinja and a chat template with tools, vLLM --enable-auto-tool-choice)";
    match ask(agent, settings, "Call the ping tool.".into(), &[ping()]).await {
        Ok(reply) if !reply.turn.calls.is_empty() => Diagnosis::new("tools", Level::Ok, "the model called a test tool"),
        Err(error) if error.fault != Fault::NoTools => Diagnosis::new("tools", Level::Fail, error),
        Err(error) => Diagnosis::new(
            "tools",
            Level::Warn,
            format!("the server refuses tools ({:.400}), so {remedy}", error.detail),
        ),
        _ => Diagnosis::new("tools", Level::Warn, format!("the model did not call a test tool, so {remedy}")),
    }
}

fn is_on_square(share: DVec2) -> bool {
    (share - SQUARE_CENTRE).abs().max_element() <= 0.1
}

fn red_square(size: (u32, u32)) -> Image {
    let colour = |x: u32, y: u32| {
        let share = DVec2::new(x.into(), y.into()) / Coordinates::Pixels.extent(size);
        if is_on_square(share) { [220, 20, 20] } else { [255; 3] }
    };
    Image::encode(&Canvas::from_fn(size.0, size.1, colour).finish(), FileFormat::Png)
}

/// Asks the model to point at a red square, to learn whether it gives positions in pixels or in thousandths.
async fn check_pointing(agent: &Agent, settings: &Settings, coordinates: Coordinates) -> Diagnosis {
    let rescaling = agent.model.rescaling(&settings.model.model).await;
    let size = rescaling.map_or(TEST_SIZE, |rule| rule.size_for(TEST_SIZE));
    let picture = red_square(size);
    let question = Content::from("Call point on the centre of the red square.")
        .with_image(picture.with_caption(format!("{}x{}", size.0, size.1)));
    let parameters = json!({"type": "object", "properties": {"x": {"type": "number"}, "y": {"type": "number"}}, "required": ["x", "y"]});
    let tools =
        [ToolSpec { name: "point", description: format!("Points at a spot. {}", coordinates.words()), parameters }];
    let position_in = |reply: Reply| {
        let arguments = mend_arguments(reply.turn.calls.first()?.parsed_arguments().ok()?, &tools[0].parameters);
        Some(DVec2::new(arguments["x"].as_f64()?, arguments["y"].as_f64()?))
    };
    let position = ask(agent, settings, question, &tools).await.ok().and_then(position_in);
    // In a picture of about 1000 pixels, a point can be on the square in both conventions. The nearer one counts.
    let shares = position.into_iter().flat_map(|position| {
        [Coordinates::Thousandths, Coordinates::Pixels]
            .map(|convention| (convention, position / convention.extent(size)))
    });
    let nearest = shares
        .filter(|(_, share)| is_on_square(*share))
        .min_by(|(_, a), (_, b)| a.distance(SQUARE_CENTRE).total_cmp(&b.distance(SQUARE_CENTRE)));
    let (level, text) = match nearest.map(|(convention, _)| convention) {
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
        None if position.is_some_and(|DVec2 { x, y }| is_on_square(DVec2::new(y, x) / coordinates.extent(size))) => {
            (Level::Fail, "the model swaps x and y, so its distances and marks would be wrong; use another".into())
        }
        None => {
            (Level::Warn, "the model did not point at a test square, so do not rely on its distances and marks".into())
        }
    };
    Diagnosis::new("points", level, text)
}

async fn ask(agent: &Agent, settings: &Settings, content: Content, tools: &[ToolSpec]) -> Result<Reply, ModelError> {
    let messages = [Message::Human(content)];
    let request = Request { tools, ..Request::new(&settings.model, &messages) };
    // A small model may ramble for minutes. The start of what it says is enough for every check.
    let text = watch::Sender::new(String::new());
    let (mut heard, mut on_text) = (text.subscribe(), |more: &str| text.send_modify(|text| text.push_str(more)));
    tokio::select! {
        outcome = agent.model.call(request, settings.model_timeout, &mut on_text) => match outcome {
            Err(error) if error.fault == Fault::TokenLimit => {}
            outcome => return outcome,
        },
        _ = heard.wait_for(|text| text.len() > ENOUGH_TEXT_BYTES) => {}
    }
    let mut reply = Reply::default();
    reply.turn.content.text = text.borrow().clone();
    Ok(reply)
}
