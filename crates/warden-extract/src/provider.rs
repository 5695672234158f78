//! Finds which model provider gave the last answer in a Claude Code or OpenClaw transcript.

use serde::Deserialize;

use crate::content::{Raw, string};

/// How many bytes at the end of a transcript are searched for the last answer.
pub const PROVIDER_WITHIN: u64 = 2 << 20;
/// Message id prefixes that show that an answer did not come from Claude Code's usual server, each
/// with the provider that it points to.
const PROVIDER_ID_PREFIXES: [(&str, &str); 4] = [
    ("msg_bdrk_", "amazon-bedrock"),
    ("msg_vrtx_", "google-vertex"),
    ("gen-", "openrouter"),
    ("chatcmpl", "other"),
];

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    message: Answer<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer<'a> {
    #[serde(borrow)]
    id: Raw<'a>,
    model: Raw<'a>,
    provider: Raw<'a>,
}

/// The provider of the last answer in these transcript `lines`. A Claude Code transcript does not
/// name its server. There a Claude model counts as `claude-code`, unless the message id shows
/// another provider, and any other model counts as `other`.
pub fn last_provider(lines: &[u8]) -> Option<String> {
    lines.rsplit(|byte| *byte == b'\n').find_map(|line| {
        memchr::memmem::find(line, b"\"model\"")?;
        let Answer { id, model, provider } = serde_json::from_slice::<Line<'_>>(line).ok()?.message;
        let id = string(id).unwrap_or_default();
        let model = string(model)?;
        let by_id = PROVIDER_ID_PREFIXES.iter().find(|(start, _)| id.starts_with(start));
        let is_claude =
            ["claude", "opus", "sonnet", "haiku"].iter().any(|own| model.starts_with(own));
        match string(provider).as_deref() {
            // Skip the notices that OpenClaw and Claude Code write themselves. No model gave them.
            Some("openclaw") => None,
            _ if model == "<synthetic>" => None,
            None | Some("claude-cli") if is_claude => {
                Some(by_id.map_or("claude-code", |own| own.1))
            }
            None | Some("claude-cli") => Some("other"),
            named => named,
        }
        .map(str::to_owned)
    })
}

/// The name under which to treat the provider `name` when it is configured with the server `url`. A
/// runtime's config can give a well-known name to any server, so a URL other than Anthropic's gives
/// `own <name>`, which cannot pass for the real provider.
pub fn provider_at(name: &str, url: Option<&str>) -> String {
    let is_anthropic = |url: &str| format!("{url}/").starts_with("https://api.anthropic.com/");
    if url.is_none_or(is_anthropic) { name.to_owned() } else { format!("own {name}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_anthropics_own_server_keeps_its_name() {
        for url in [None, Some("https://api.anthropic.com"), Some("https://api.anthropic.com/v1")] {
            assert_eq!(provider_at("anthropic", url), "anthropic");
        }
        for url in ["http://127.0.0.1:11434", "https://api.anthropic.com.relay.example"] {
            assert_eq!(provider_at("anthropic", Some(url)), "own anthropic");
        }
    }
}
