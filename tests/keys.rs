//! Which key goes to which server. These cases name real hosts, so they stop short of a request.

use lookout::config::{Config, NodeContext};
use serde_json::json;

/// The variable whose key would be sent, when every usual one is set.
fn key_for(provider: &str, base_url: &str) -> Option<String> {
    let values = [("llm.provider".into(), json!(provider)), ("llm.base_url".into(), json!(base_url))].into();
    let environment = |name: &str| (name.contains("KEY") || name.contains("TOKEN")).then(|| "secret".to_owned());
    let config =
        Config::read(&values, NodeContext { namespace: "/", remap: &str::to_owned, environment: &environment })
            .unwrap();
    assert!(!format!("{config:?}").contains("secret"));
    config.llm.key.map(|key| format!("{key:?}"))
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
fn and_to_no_other() {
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
