//! Works out the context size at which Claude Code compacts, which no payload states.

use serde_json::Value;
use warden_burn::wall::compaction_point;
use warden_core::Env;
use warden_host::process::Identity;

use crate::config::is_set;

/// The tokens of a context window that Claude Code reserves for the model's answer.
const ANSWER_RESERVE: u64 = 20_000;
/// With automatic compaction off, Claude Code refuses to continue this many tokens before the end
/// of the window.
const STOP_RESERVE: u64 = 23_000;

/// Parses a token count as `--autocompact` accepts it: `200000`, `200k`, `1M`, or `200`, which
/// means thousands.
fn size(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let number: f64 = text.trim_end_matches(['k', 'm']).parse().ok()?;
    let unit = match text.chars().last() {
        Some('m') => 1e6,
        last if last == Some('k') || number <= 1000.0 => 1e3,
        _ => 1.0,
    };
    Some((number * unit) as u64)
}

fn autocompact_flag(env: &Env) -> Option<String> {
    let words = Identity::of(env.get("CLAUDE_PID")?.parse().ok()?)?.cmdline;
    let mut words = words.iter().flat_map(|word| word.splitn(2, '='));
    words.find(|word| *word == "--autocompact").and(words.next()).map(str::to_owned)
}

/// Whether Claude Code compacts a full context automatically, given `env` and the layers of
/// `settings`.
pub fn is_on(env: &Env, settings: &[Value]) -> bool {
    settings.iter().find_map(|layer| layer["autoCompactEnabled"].as_bool()) != Some(false)
        && !is_set(env, "DISABLE_AUTO_COMPACT")
        && !is_set(env, "DISABLE_COMPACT")
}

/// The size in tokens at which Claude Code compacts a session's context or, with compaction off,
/// refuses to continue. `tokens` is the context's current size, and `window` is the context window
/// of `model`.
pub fn context_limit(env: &Env, settings: &[Value], model: &str, tokens: u64, window: u64) -> u64 {
    if !is_on(env, settings) {
        return window.saturating_sub(STOP_RESERVE).max(window / 2);
    }
    let for_model = || {
        let names = [model, model.trim_end_matches("[1m]")];
        let mut own = settings.iter().flat_map(|own| names.map(|name| &own["modelSettings"][name]));
        own.find_map(|own| own["autoCompactWindow"].as_u64())
    };
    let variable = env.get("CLAUDE_CODE_AUTO_COMPACT_WINDOW").and_then(|text| text.parse().ok());
    let chosen = variable
        .or_else(|| autocompact_flag(env).map(|flag| size(&flag).unwrap_or(window)))
        .or_else(for_model)
        .or_else(|| settings.iter().find_map(|own| own["autoCompactWindow"].as_u64()));
    // If the context is already larger than the configured size, this session is not using that
    // setting.
    let window = chosen
        .map(|chosen| chosen.max(100_000))
        .filter(|chosen| tokens <= *chosen)
        .map_or(window, |chosen| chosen.min(window));
    let percent =
        env.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE").and_then(|text| text.parse::<f64>().ok());
    let sooner = percent
        .filter(|percent| *percent > 0.0)
        .map(|percent| (window.saturating_sub(ANSWER_RESERVE) as f64 * percent / 100.0) as u64);
    compaction_point(window).min(sooner.unwrap_or(u64::MAX)).max(1)
}
