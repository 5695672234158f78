//! The size at which Claude Code compacts a context. No payload states it.

use std::path::Path;

use serde_json::Value;
use warden_burn::wall::compaction_point;
use warden_host::process::Identity;

use crate::Guard;
use crate::record::load;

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

impl Guard {
    pub(crate) fn is_set(&self, variable: &str) -> bool {
        self.env.get(variable).is_some_and(|value| !matches!(value, "0" | "false"))
    }

    /// Claude Code's settings for a session in `folder`, the strongest first.
    pub(crate) fn claude_settings(&self, folder: Option<&Path>) -> Vec<Value> {
        let own = ["settings.local.json", "settings.json"]
            .map(|name| folder.map(|folder| folder.join(".claude").join(name)));
        let managed = ["/etc/claude-code", "/Library/Application Support/ClaudeCode"]
            [usize::from(cfg!(target_os = "macos"))];
        let paths = [Path::new(managed).join("managed-settings.json")]
            .into_iter()
            .chain(own.into_iter().flatten());
        paths.chain([self.user_settings()]).filter_map(|path| load(&path)).collect()
    }

    fn autocompact_flag(&self) -> Option<String> {
        let words = Identity::of(self.env.get("CLAUDE_PID")?.parse().ok()?)?.cmdline;
        let mut words = words.iter().flat_map(|word| word.splitn(2, '='));
        words.find(|word| *word == "--autocompact").and(words.next()).map(str::to_owned)
    }

    fn compacts_with(&self, settings: &[Value]) -> bool {
        settings.iter().find_map(|own| own["autoCompactEnabled"].as_bool()) != Some(false)
            && !self.is_set("DISABLE_AUTO_COMPACT")
            && !self.is_set("DISABLE_COMPACT")
    }

    /// Whether Claude Code compacts a full context by itself in `folder`.
    pub fn compacts_in(&self, folder: &Path) -> bool {
        self.compacts_with(&self.claude_settings(Some(folder)))
    }

    /// The size at which a context of `tokens`, in the `window` of `model`, is compacted or full.
    pub(crate) fn context_wall(
        &self,
        folder: Option<&Path>,
        model: &str,
        tokens: u64,
        window: u64,
    ) -> u64 {
        let settings = self.claude_settings(folder);
        if !self.compacts_with(&settings) {
            return window.saturating_sub(STOP_RESERVE).max(window / 2);
        }
        let for_model = || {
            let names = [model, model.trim_end_matches("[1m]")];
            let mut own =
                settings.iter().flat_map(|own| names.map(|name| &own["modelSettings"][name]));
            own.find_map(|own| own["autoCompactWindow"].as_u64())
        };
        let variable =
            self.env.get("CLAUDE_CODE_AUTO_COMPACT_WINDOW").and_then(|text| text.parse().ok());
        let chosen = variable
            .or_else(|| self.autocompact_flag().map(|flag| size(&flag).unwrap_or(window)))
            .or_else(for_model)
            .or_else(|| settings.iter().find_map(|own| own["autoCompactWindow"].as_u64()));
        // A context that has outgrown the chosen size shows that this session does not go by it.
        let window = chosen
            .map(|chosen| chosen.max(100_000))
            .filter(|chosen| tokens <= *chosen)
            .map_or(window, |chosen| chosen.min(window));
        let percent = self
            .env
            .get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")
            .and_then(|text| text.parse::<f64>().ok());
        let sooner = percent
            .filter(|percent| *percent > 0.0)
            .map(|percent| (window.saturating_sub(ANSWER_RESERVE) as f64 * percent / 100.0) as u64);
        compaction_point(window).min(sooner.unwrap_or(u64::MAX)).max(1)
    }
}
