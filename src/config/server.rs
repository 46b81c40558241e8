//! Reads the `llm.` parameters that make up a [`Server`]: where the model is, and which key may be sent there.

use serde_json::{Map, Value};
use url::Url;

use super::Environment;
use super::reader::Reader;
use crate::llm::{ApiKey, Provider, Server};

/// Reads the server's settings. A provider's usual key variable, such as `OPENAI_API_KEY`, is used only for that
/// provider's own server. Any other server gets a key only if `llm.api_key_env` or `llm.api_key_file` names one.
pub fn read(reader: &mut Reader<'_>, environment: Environment<'_>) -> Server {
    let provider = reader.choice("llm.provider", &Provider::ALL.map(|provider| (provider.to_string(), provider)));
    let region = ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().find_map(environment);
    let region = region.filter(|region| !region.is_empty() && is_region(region));
    let provider_url = provider.base_url().replace("{region}", region.as_deref().unwrap_or("us-east-1"));
    let provider_url = Url::parse(&provider_url).expect("the providers' URLs are valid with any region");
    let base_url = match reader.text("llm.base_url", "").as_str() {
        "" => provider_url.clone(),
        given => parse_url(given).unwrap_or_else(|cause| {
            reader.fault("llm.base_url", cause);
            provider_url.clone()
        }),
    };

    let is_providers_own =
        base_url.origin() == provider_url.origin() || (provider == Provider::Bedrock && is_bedrock(&base_url));
    let usual_variables = if is_providers_own { provider.key_variables() } else { &[] };
    let key = match (reader.text("llm.api_key_env", "").as_str(), reader.optional_text("llm.api_key_file")) {
        ("", Some(path)) => {
            // The message leaves the path out, as the user may have pasted the key itself.
            let fault = |error: &_| reader.fault("llm.api_key_file", format!("cannot use that file: {error}"));
            ApiKey::in_file(path.as_ref()).inspect_err(fault).ok()
        }
        (_, Some(_)) => {
            reader.fault("llm.api_key_file", "set either this or llm.api_key_env");
            None
        }
        ("", None) => {
            let key = usual_variables.iter().find_map(|variable| ApiKey::new(variable, &environment(variable)?));
            if key.is_none()
                && base_url.scheme() == "https"
                && let Some(variable) = usual_variables.first()
            {
                reader.fault("llm.provider", format!("{provider} needs a key, but the variable {variable} holds none"));
            }
            key
        }
        (variable, None) => {
            let key = environment(variable).and_then(|secret| ApiKey::new(variable, &secret));
            if key.is_none() {
                let cause = describe_empty_variable(variable, "key");
                reader.fault("llm.api_key_env", format!("{cause}; export the key, and give the variable's name here"));
            }
            key
        }
    };
    Server { provider, base_url, key, is_providers_own, extra_body: extra_body(reader) }
}

fn extra_body(reader: &mut Reader<'_>) -> Map<String, Value> {
    let fields = reader.object("llm.extra_body");
    for name in fields.keys() {
        if ["messages", "input", "contents", "tools", "model", "stream"].contains(&name.as_str()) {
            reader.fault("llm.extra_body", format!("lookout sets {name} itself; remove it"));
        } else if ["api_key", "apikey", "key", "token", "authorization"].contains(&name.to_lowercase().as_str()) {
            reader
                .fault("llm.extra_body", "anyone can read a parameter, so it must hold no secret; use llm.api_key_env");
        }
    }
    fields
}

/// Says that an environment variable does not hold the `secret` that it should. If `variable` does not look like a
/// variable's name, the user may have pasted the secret itself, so the message does not repeat it.
pub(super) fn describe_empty_variable(variable: &str, secret: &str) -> String {
    let is_name = variable.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
    if is_name { format!("the variable {variable} holds no {secret}") } else { "no variable has that name".into() }
}

fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("expected a URL that starts with http:// or https://")?;
    let is_secret_name = |name: &str| name.to_lowercase().ends_with("key") || name.to_lowercase().ends_with("token");
    if !url.username().is_empty()
        || url.password().is_some()
        || url.query_pairs().any(|(name, _)| is_secret_name(&name))
    {
        return Err("anyone can read a parameter, so it must hold no secret; use llm.api_key_env");
    }
    // People paste the whole endpoint from their server's documentation.
    let path = url.path().trim_end_matches('/').trim_end_matches("/chat/completions").to_owned();
    url.set_path(&path);
    Ok(url)
}

fn is_bedrock(url: &Url) -> bool {
    let region = url.host_str().and_then(|host| host.strip_prefix("bedrock-runtime.")?.strip_suffix(".amazonaws.com"));
    url.scheme() == "https" && region.is_some_and(is_region)
}

/// Whether the text looks like an AWS region, such as `eu-west-1`. The check must be strict, because anyone can own
/// other hosts under `amazonaws.com`, such as an S3 bucket.
fn is_region(text: &str) -> bool {
    let words: Vec<_> = text.split('-').collect();
    let [area, places @ .., number] = words.as_slice() else { return false };
    let is_lowercase = |word: &str| word.bytes().all(|byte| byte.is_ascii_lowercase());
    area.len() == 2
        && is_lowercase(area)
        && places.iter().all(|place| is_lowercase(place))
        && number.parse::<u8>().is_ok()
}

/// These tests name real hosts, so they check only the configuration, and never send a request.
#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::config::{Config, NodeContext};

    /// The variable whose key would be sent, when every usual one is set.
    fn key_for(provider: &str, base_url: &str) -> Option<String> {
        let values = [("llm.provider".into(), json!(provider)), ("llm.base_url".into(), json!(base_url))].into();
        let environment = |name: &str| (name.contains("KEY") || name.contains("TOKEN")).then(|| "secret".to_owned());
        let config =
            Config::read(&values, NodeContext { environment: &environment, ..NodeContext::named("/lookout") }).unwrap();
        assert!(!format!("{config:?}").contains("secret"));
        config.server.key.map(|key| format!("{key:?}"))
    }

    #[test]
    fn a_providers_usual_key_goes_to_its_own_server() {
        for (provider, base_url, variable) in [
            ("openai", "", "$OPENAI_API_KEY"),
            ("openai", "https://api.openai.com/v1/", "$OPENAI_API_KEY"),
            ("anthropic", "", "$ANTHROPIC_API_KEY"),
            ("gemini", "https://generativelanguage.googleapis.com/v1beta", "$GOOGLE_API_KEY"),
            ("bedrock", "https://bedrock-runtime.us-gov-west-1.amazonaws.com", "$AWS_BEARER_TOKEN_BEDROCK"),
        ] {
            assert_eq!(key_for(provider, base_url).as_deref(), Some(variable));
        }
    }

    #[test]
    fn a_providers_usual_key_goes_to_no_other_server() {
        for (provider, base_url) in [
            ("openai-compatible", ""),
            ("openai-compatible", "https://api.openai.com/v1"),
            ("openai", "http://api.openai.com/v1"),
            ("openai", "https://api.openai.com.example.org/v1"),
            ("bedrock", "https://bedrock-runtime.s3.amazonaws.com"),
            ("bedrock", "https://bedrock-runtime.s3-us-west-2.amazonaws.com"),
        ] {
            assert_eq!(key_for(provider, base_url), None, "{base_url}");
        }
    }
}
