//! Reads the `watch.` parameters: the fixed ones into a [`WatchConfig`], and the changeable ones into
//! [`WatchSettings`].

use url::Url;

use super::server::describe_empty_variable;
use super::{NodeContext, Reader, data_folder, sensors};
use crate::agent::{WatchRequest, WatchSettings};
use crate::events::AlertKind;
use crate::llm::ModelOptions;
use crate::sensors::places::Places;
use crate::time_spec::Hours;
use crate::watch::{FILE_NAME, MAX_WATCHES, WatchConfig, WebhookConfig, WebhookFormat};

/// The parameters that are fixed at the start.
pub(super) fn read(
    reader: &mut Reader<'_>,
    node: NodeContext<'_>,
    settings: &WatchSettings,
    has_named_cameras: bool,
    places: &Places,
) -> WatchConfig {
    let conditions = reader.list("watch.conditions");
    if conditions.len() > MAX_WATCHES {
        reader.fault("watch.conditions", format!("at most {MAX_WATCHES} watches can run at once"));
    }
    let common = WatchRequest {
        cameras: Some(sensors::topics(reader, "watch.cameras", node)).filter(|topics| !topics.is_empty()),
        duration: Some(reader.seconds("watch.for_s", 0.0, 0.0)).filter(|duration| !duration.is_zero()),
        hours: hours(reader),
        place: place(reader, places),
        ..WatchRequest::default()
    };
    WatchConfig {
        watches: conditions.into_iter().map(|condition| WatchRequest { condition, ..common.clone() }).collect(),
        calls_per_hour: settings.calls_per_hour,
        has_named_cameras,
        file: Some(data_folder(node).join(FILE_NAME)),
        webhook: webhook(reader, node),
    }
}

/// The parameters that can change. `model` holds the options for questions, which watches share unless `watch.model`
/// names another model.
pub(super) fn settings(reader: &mut Reader<'_>, model: &ModelOptions) -> WatchSettings {
    let name = reader.optional_text("watch.model").unwrap_or_else(|| model.model.clone());
    WatchSettings {
        model: ModelOptions { model: name, ..model.clone() },
        calls_per_hour: reader.count("watch.calls_per_hour", 600, 1..=100_000),
        min_side: reader.count("watch.min_side", 448, 64..=4096),
        frames_per_call: Some(reader.count("watch.frames_per_call", 0, 0..=500) as usize).filter(|&frames| frames > 0),
        max_age: reader.seconds("watch.max_age_s", 3.0, 0.0),
    }
}

fn place(reader: &mut Reader<'_>, places: &Places) -> Option<String> {
    let named = places.named(&reader.optional_text("watch.place")?);
    named.map(|place| place.name.clone()).inspect_err(|cause| reader.fault("watch.place", cause)).ok()
}

fn hours(reader: &mut Reader<'_>) -> Option<Hours> {
    match reader.optional_text("watch.hours")?.parse() {
        Ok(hours) => Some(hours),
        Err(error) => {
            reader.fault("watch.hours", error);
            None
        }
    }
}

fn webhook(reader: &mut Reader<'_>, node: NodeContext<'_>) -> Option<WebhookConfig> {
    let format = reader.optional_choice("watch.webhook_format", &WebhookFormat::ALL);
    let alerts = alert_kinds(reader);
    let variable = reader.optional_text("watch.webhook_env")?;
    let url = (node.environment)(&variable).and_then(|url| Url::parse(url.trim()).ok());
    let Some(url) = url.filter(|url| matches!(url.scheme(), "http" | "https")) else {
        let cause = describe_empty_variable(&variable, "URL that starts with http:// or https://");
        reader.fault("watch.webhook_env", format!("{cause}; export the URL, and give the variable's name here"));
        return None;
    };
    let format = format.unwrap_or_else(|| WebhookFormat::of_url(&url));
    let alerts = if alerts.is_empty() { format.usual_alerts() } else { alerts };
    Some(WebhookConfig { url, node: node.name.to_owned(), format, alerts })
}

fn alert_kinds(reader: &mut Reader<'_>) -> Vec<AlertKind> {
    let mut kinds = Vec::new();
    for name in reader.list("watch.webhook_alerts") {
        match AlertKind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name.trim())) {
            Some(kind) => kinds.push(kind),
            None => {
                let known = AlertKind::ALL.map(AlertKind::name).join(", ");
                reader.fault("watch.webhook_alerts", format!("{name:?} is none of {known}"));
            }
        }
    }
    kinds
}
