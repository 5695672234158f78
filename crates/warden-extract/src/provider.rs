//! Who gave the last answer in a transcript of Claude Code's or OpenClaw's.

use serde::Deserialize;

use crate::content::{Raw, string};

/// The last answer is looked for in so many bytes at the end of a file.
pub const PROVIDER_WITHIN: u64 = 2 << 20;
/// How the ids of answers begin that did not come from where Claude Code usually goes.
const OTHER_IDS: [(&str, &str); 4] = [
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

/// The provider of the last answer in these `lines`. A transcript of Claude Code's does not say
/// which server it used, so a Claude model there is `claude-code`, and any other model is `other`.
pub fn last_provider(lines: &[u8]) -> Option<String> {
    lines.rsplit(|byte| *byte == b'\n').find_map(|line| {
        memchr::memmem::find(line, b"\"model\"")?;
        let Answer { id, model, provider } = serde_json::from_slice::<Line<'_>>(line).ok()?.message;
        let id = string(id).unwrap_or_default();
        let model = string(model)?;
        let by_id = OTHER_IDS.iter().find(|(start, _)| id.starts_with(start));
        let is_claude =
            ["claude", "opus", "sonnet", "haiku"].iter().any(|own| model.starts_with(own));
        match string(provider).as_deref() {
            // These two are notices that the runtimes write themselves.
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

/// The provider `name` at the server `url`. A runtime's config can give a well-known name to any
/// server, and then it must not pass for that provider.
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
