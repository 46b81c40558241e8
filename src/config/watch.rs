//! The `watch.` parameters.

use url::Url;

use super::server::describe_empty_variable;
use super::{NodeContext, Reader, data_folder, sensors};
use crate::watch::{FILE_NAME, MAX_WATCHES, WatchConfig, WebhookConfig};

pub(super) fn read(reader: &mut Reader<'_>, node: NodeContext<'_>, has_named_cameras: bool) -> WatchConfig {
    let conditions = reader.list("watch.conditions");
    if conditions.len() > MAX_WATCHES {
        reader.fault("watch.conditions", format!("at most {MAX_WATCHES} watches can stand at once"));
    }
    WatchConfig {
        calls_per_hour: reader.count("watch.calls_per_hour", 600, 1..=100_000),
        conditions,
        cameras: Some(sensors::topics(reader, "watch.cameras", node)).filter(|topics| !topics.is_empty()),
        has_named_cameras,
        file: Some(data_folder(node).join(FILE_NAME)),
        webhook: webhook(reader, node),
    }
}

fn webhook(reader: &mut Reader<'_>, node: NodeContext<'_>) -> Option<WebhookConfig> {
    let variable = reader.optional_text("watch.webhook_env")?;
    let url = (node.environment)(&variable).and_then(|url| Url::parse(url.trim()).ok());
    let Some(url) = url.filter(|url| matches!(url.scheme(), "http" | "https")) else {
        let cause = describe_empty_variable(&variable, "URL that starts with http:// or https://");
        reader.fault("watch.webhook_env", format!("{cause}; export the URL, and give the variable's name here"));
        return None;
    };
    Some(WebhookConfig { url, node: node.name.to_owned() })
}
