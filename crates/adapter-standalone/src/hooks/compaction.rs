//! The size at which Claude Code compacts a context. No payload states it.

use serde_json::Value;
use warden_burn::wall::compaction_point;
use warden_core::Env;
use warden_host::process::Identity;

use crate::config::is_set;

/// Claude Code keeps this much of a window for the answer.
const ANSWER_RESERVE: u64 = 20_000;
/// Without automatic compaction, it refuses to go on this far below the window's end.
const STOP_RESERVE: u64 = 23_000;

/// A size as `--autocompact` takes it: `200000`, `200k`, `1M`, or `200` for thousands.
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

/// Whether a full context is compacted automatically, under these layers of `settings`.
pub fn is_on(env: &Env, settings: &[Value]) -> bool {
    settings.iter().find_map(|layer| layer["autoCompactEnabled"].as_bool()) != Some(false)
        && !is_set(env, "DISABLE_AUTO_COMPACT")
        && !is_set(env, "DISABLE_COMPACT")
}

/// The size at which a context of `tokens`, in the `window` of `model`, is compacted or full.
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
    // A context that has outgrown the chosen size shows that this session does not go by it.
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
