//! Removes the names of agents, models and vendors from an answer, so that a judge cannot tell who
//! wrote it.

use regex::{Captures, Regex, RegexBuilder};

use crate::Agent;

const MAKERS: &str = "anthropic claude opus sonnet haiku fable mythos openai chatgpt gpt codex google deepmind gemini gemma llama \
    mistral mixtral qwen alibaba deepseek grok xai kimi moonshot glm zhipu minimax nous hermes openclaw";

/// The default id of an agent that was not given one. It is not hidden from the judge.
const UNNAMED: &str = "main";

/// A pattern that matches the names to hide from the judge, or `None` if it could not be compiled.
pub struct Blindfold(Option<Regex>);

impl Blindfold {
    pub fn new(agents: &[Agent]) -> Self {
        let models = agents.iter().flat_map(Agent::models);
        let models = models
            .flat_map(|model| [model.rsplit('/').next().unwrap_or_default().to_owned(), model]);
        Self::of(agents.iter().map(|agent| agent.profile.agent.clone()).chain(models))
    }

    fn of(names: impl Iterator<Item = String>) -> Self {
        let mut names: Vec<_> = names.filter(|name| !name.is_empty() && name != UNNAMED).collect();
        names.sort_by_key(|name| std::cmp::Reverse(name.len()));
        let own = names.iter().map(|name| regex::escape(name));
        // Match the version that follows a vendor's or model's name too, as in `GPT-4o`.
        let makers = format!(
            "(?:{})(?:[-/ ]?[0-9][a-z0-9.]*[a-z0-9]|[- ]?[0-9]|-[a-z]+)*",
            MAKERS.replace(' ', "|")
        );
        let pattern = own.chain([makers]).collect::<Vec<_>>().join("|");
        let whole = format!(r"(?-u:\b{{start-half}})(?:{pattern})(?-u:\b{{end-half}})");
        Self(RegexBuilder::new(&whole).case_insensitive(true).build().ok())
    }

    /// Replaces each name in `answer` with `[name]`. A name that also occurs in `task` is kept,
    /// because it reveals nothing. Returns `None` if the pattern of names could not be compiled.
    pub fn cover(&self, answer: &str, task: &str) -> Option<String> {
        let names = self.0.as_ref()?;
        let covered = |found: &Captures<'_>| {
            let is_given =
                names.find_iter(task).any(|own| own.as_str().eq_ignore_ascii_case(&found[0]));
            if is_given { found[0].to_owned() } else { "[name]".into() }
        };
        Some(names.replace_all(answer, covered).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_go_with_their_versions_and_other_words_stay() {
        let blindfold =
            Blindfold::of(["ada", "main", "acme/zeta-2", "zeta-2"].map(Into::into).into_iter());
        assert_eq!(
            blindfold.cover("I'm Ada, on acme/zeta-2 (Zeta-2), not GPT-4o or Claude Sonnet 4.6. Canada has 5 adapters. My main haiku:", "A haiku, please").as_deref(),
            Some("I'm [name], on [name] ([name]), not [name] or [name] [name]. Canada has 5 adapters. My main haiku:")
        );
    }
}
