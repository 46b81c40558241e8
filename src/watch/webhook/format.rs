//! What is posted to each kind of service. A [`WebhookFormat`] turns a [`Notice`] into an HTTP request.
//!
//! A notice holds a model's words, so each format keeps them from being read as markup or as a mention.

use reqwest::RequestBuilder;
use reqwest::multipart::{Form, Part};
use serde_json::json;
use url::Url;

use crate::events::{Alert, AlertKind};
use crate::llm::to_base64;
use crate::message::Image;

/// A chat gets this many characters of a model's words or a condition. Even if all are escaped, the whole then fits
/// into Discord's 2,000 characters and ntfy's 4,096 bytes.
const MAX_CHAT_CHARS: usize = 300;
const MAX_CHAT_TEXT_CHARS: usize = 950;
/// A picture of this size takes 4 s over a link of 200 kbit/s.
const MAX_CHAT_PICTURE_BYTES: usize = 100_000;
const MAX_CHAT_PICTURE_SIDE: u32 = 1280;
/// Discord's flag that keeps it from fetching and showing what a URL in the text leads to.
const SUPPRESS_EMBEDS: u32 = 1 << 2;

/// The values of `watch.webhook_format`. All but `Json` are chats, which people read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WebhookFormat {
    Json,
    Ntfy,
    Discord,
    Teams,
    Slack,
}

/// One post.
pub struct Notice<'a> {
    /// The node's full name.
    pub node: &'a str,
    /// It is `None` for a test.
    pub alert: Option<&'a Alert>,
    /// How many earlier alerts could not be posted.
    pub dropped: usize,
}

impl WebhookFormat {
    /// Each format with its name.
    pub const ALL: [(&str, Self); 5] = [
        ("json", Self::Json),
        ("ntfy", Self::Ntfy),
        ("discord", Self::Discord),
        ("teams", Self::Teams),
        ("slack", Self::Slack),
    ];

    /// The format of the service that a URL belongs to.
    pub fn of_url(url: &Url) -> Self {
        let host = url.host_str().unwrap_or_default();
        let is_under = |domains: &[&str]| {
            domains
                .iter()
                .any(|domain| host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.')))
        };
        if host.starts_with("ntfy.") {
            Self::Ntfy
        } else if is_under(&["discord.com", "discordapp.com"]) {
            Self::Discord
        } else if is_under(&["logic.azure.com", "powerplatform.com", "webhook.office.com"]) {
            Self::Teams
        } else if is_under(&["hooks.slack.com"]) {
            Self::Slack
        } else {
            Self::Json
        }
    }

    /// Whether people read the posts, and not a program.
    pub fn is_chat(self) -> bool {
        self != Self::Json
    }

    /// The kinds of alert that are posted unless `watch.webhook_alerts` names others.
    pub fn usual_alerts(self) -> Vec<AlertKind> {
        if self.is_chat() {
            vec![AlertKind::Triggered, AlertKind::Blind, AlertKind::Resumed]
        } else {
            AlertKind::ALL.into()
        }
    }

    /// An alert's picture as it is to be posted, or `None` if the service can show none. It blocks.
    pub fn prepare(self, picture: Image) -> Option<Image> {
        match self {
            Self::Json => Some(picture),
            Self::Ntfy | Self::Discord => picture.shrink(MAX_CHAT_PICTURE_SIDE, MAX_CHAT_PICTURE_BYTES).ok(),
            Self::Teams | Self::Slack => None,
        }
    }

    /// The request that posts a notice, with a picture from [`Self::prepare`].
    pub fn request(
        self,
        http: &reqwest::Client,
        url: &Url,
        notice: &Notice<'_>,
        picture: Option<&Image>,
    ) -> RequestBuilder {
        let text = if self.is_chat() {
            format!("{:.MAX_CHAT_TEXT_CHARS$}", notice.text(MAX_CHAT_CHARS))
        } else {
            notice.text(u16::MAX.into())
        };
        let file_name = |picture: &Image| format!("alert.{}", picture.kind().name());
        let post = http.post(url.clone());
        match self {
            Self::Json => {
                let image = picture.map(|image| format!("data:{};base64,{}", image.kind().mime(), to_base64(image.data())));
                let Notice { node, alert, dropped } = notice;
                let text = escape_for_slack(&text);
                post.json(&json!({"text": text, "mrkdwn": false, "node": node, "alert": alert, "image": image, "dropped": dropped}))
            }
            Self::Slack => {
                post.json(&json!({"text": escape_for_slack(&text), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false}))
            }
            Self::Ntfy => {
                // The body is the picture if there is one, so all else goes into the URL. Headers could not hold UTF-8.
                let mut url = url.clone();
                let is_urgent = notice.alert.is_some_and(|alert| alert.kind == AlertKind::Triggered);
                url.query_pairs_mut().append_pair("priority", if is_urgent { "high" } else { "default" });
                let Some(picture) = picture else { return http.post(url).body(text) };
                url.query_pairs_mut().append_pair("message", &text).append_pair("filename", &file_name(picture));
                http.post(url).body(picture.data().clone())
            }
            Self::Discord => {
                let message = json!({"content": escape_markdown(&text), "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS});
                // With this ending, Discord would expect Slack's format.
                let mut url = url.clone();
                url.set_path(url.path().to_owned().trim_end_matches("/slack"));
                let post = http.post(url);
                let Some(picture) = picture else { return post.json(&message) };
                let file = Part::bytes(picture.data().to_vec()).file_name(file_name(picture));
                post.multipart(Form::new().text("payload_json", message.to_string()).part("files[0]", file))
            }
            Self::Teams => {
                // Unlike a `TextBlock`, a `TextRun` is not read as Markdown.
                let words = json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text}]});
                let card = json!({"type": "AdaptiveCard", "version": "1.2", "body": [words]});
                let attachment = json!({"contentType": "application/vnd.microsoft.card.adaptive", "content": card});
                post.json(&json!({"type": "message", "attachments": [attachment]}))
            }
        }
    }
}

impl Notice<'_> {
    /// The notice in one line, with at most `max_chars` of the condition and of the model's words.
    fn text(&self, max_chars: usize) -> String {
        let Self { node, alert, dropped } = *self;
        let Some(alert) = alert else { return format!("{node}: this is a test from `lookout doctor`, and no alert") };
        let camera = alert.camera.as_ref().map(|camera| format!(" on {camera}")).unwrap_or_default();
        let time = alert.frame_time.unwrap_or(alert.time).strftime("%F %T UTC");
        let Alert { condition, text: words, .. } = alert;
        let kind = alert.kind.name();
        let mut text = format!("{node}: \"{condition:.max_chars$}\" is {kind}{camera} at {time}: {words:.max_chars$}");
        for remark in [alert.describe_place(), alert.describe_other_watches()].into_iter().flatten() {
            text += &format!(" ({remark})");
        }
        if dropped > 0 {
            text += &format!(" ({dropped} other alerts could not be posted)");
        }
        text
    }
}

/// Without this, the words could form a link or notify a whole channel.
fn escape_for_slack(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('@', "@\u{200b}")
}

fn escape_markdown(text: &str) -> String {
    let escape = |c: char| r"\*_~`|[]<>#-".contains(c).then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(escape).collect()
}

/// These name real hosts, so they never send a request.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_tells_the_service() {
        for (url, format) in [
            ("https://ntfy.sh/robot7", WebhookFormat::Ntfy),
            ("http://ntfy.plant.example/robot7", WebhookFormat::Ntfy),
            ("https://discord.com/api/webhooks/1/a", WebhookFormat::Discord),
            ("https://canary.discordapp.com/api/webhooks/1/a/slack", WebhookFormat::Discord),
            ("https://prod-1.westus.logic.azure.com:443/workflows/a", WebhookFormat::Teams),
            ("https://a.b.environment.api.powerplatform.com/powerautomate/a", WebhookFormat::Teams),
            ("https://hooks.slack.com/services/T/B/a", WebhookFormat::Slack),
            ("https://notdiscord.com/api/webhooks/1/a", WebhookFormat::Json),
            ("http://10.0.0.2/ntfy.sh", WebhookFormat::Json),
        ] {
            assert_eq!(WebhookFormat::of_url(&url.parse().unwrap()), format, "{url}");
        }
    }
}
