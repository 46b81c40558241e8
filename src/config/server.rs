//! The `llm.` parameters that say where the model is, and which key may go there.

use serde_json::{Map, Value};
use url::Url;

use super::Environment;
use super::reader::Reader;
use crate::llm::{ApiKey, Provider, Server};

pub fn read(reader: &mut Reader<'_>, environment: Environment<'_>) -> Server {
    let provider = reader.choice("llm.provider", &Provider::ALL.map(|provider| (provider.to_string(), provider)));
    let region = ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().find_map(environment);
    let region = region.filter(|region| !region.is_empty() && is_region(region));
    let own_url = provider.base_url().replace("{region}", region.as_deref().unwrap_or("us-east-1"));
    let own_url = Url::parse(&own_url).expect("the providers' URLs are valid with any region");
    let base_url = match reader.text("llm.base_url", "").as_str() {
        "" => own_url.clone(),
        given => parse_url(given).unwrap_or_else(|cause| {
            reader.fault("llm.base_url", cause);
            own_url.clone()
        }),
    };

    let is_own_server =
        base_url.origin() == own_url.origin() || (provider == Provider::Bedrock && is_bedrock(&base_url));
    let usual_variables = if is_own_server { provider.key_variables() } else { &[] };
    let key = match reader.text("llm.api_key_env", "").as_str() {
        "" => {
            let key = usual_variables.iter().find_map(|variable| ApiKey::new(variable, &environment(variable)?));
            if let (None, Some(variable), "https") = (&key, usual_variables.first(), base_url.scheme()) {
                reader.fault("llm.provider", format!("{provider} needs a key, but the variable {variable} holds none"));
            }
            key
        }
        variable => environment(variable).and_then(|secret| ApiKey::new(variable, &secret)).or_else(|| {
            let cause = describe_empty_variable(variable, "key");
            reader.fault("llm.api_key_env", format!("{cause}; export the key, and give the variable's name here"));
            None
        }),
    };
    Server { provider, base_url, key, is_providers_own: is_own_server, extra_body: extra_body(reader) }
}

fn extra_body(reader: &mut Reader<'_>) -> Map<String, Value> {
    let fields = reader.object("llm.extra_body");
    for name in fields.keys() {
        if ["messages", "input", "contents", "tools", "model", "stream"].contains(&name.as_str()) {
            reader.fault("llm.extra_body", format!("{name} is lookout's to set"));
        } else if ["api_key", "apikey", "key", "token", "authorization"].contains(&name.to_lowercase().as_str()) {
            reader
                .fault("llm.extra_body", "anyone can read a parameter, so it must hold no secret; use llm.api_key_env");
        }
    }
    fields
}

/// What does not look like a variable's name may be the secret itself, and is not repeated.
pub(super) fn describe_empty_variable(variable: &str, secret: &str) -> String {
    let is_name = variable.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
    if is_name { format!("the variable {variable} holds no {secret}") } else { "no variable has that name".into() }
}

fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("expected a URL that starts with http:// or https://")?;
    let names_key = |name: &str| name.to_lowercase().ends_with("key") || name.to_lowercase().ends_with("token");
    if !url.username().is_empty() || url.password().is_some() || url.query_pairs().any(|(name, _)| names_key(&name)) {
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

/// Such as `eu-west-1`. Other hosts under `amazonaws.com`, such as S3's, can be anyone's.
fn is_region(text: &str) -> bool {
    let words: Vec<_> = text.split('-').collect();
    matches!(words.as_slice(), [area, places @ .., number] if area.len() == 2
        && number.parse::<u8>().is_ok()
        && places.iter().chain([area]).all(|word| word.bytes().all(|byte| byte.is_ascii_lowercase())))
}

/// These cases name real hosts, so they stop short of a request.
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
