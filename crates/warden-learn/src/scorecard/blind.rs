//! Taking out of an answer whatever would tell a judge who wrote it.

use regex::{Regex, RegexBuilder};

use crate::Agent;

const MAKERS: &str = "anthropic claude opus sonnet haiku fable mythos openai chatgpt gpt codex google deepmind gemini gemma llama \
    mistral mixtral qwen alibaba deepseek grok xai kimi moonshot glm zhipu minimax nous hermes openclaw";

pub struct Blindfold(Option<Regex>);

impl Blindfold {
    pub fn new(agents: &[Agent]) -> Self {
        let models = agents.iter().flat_map(Agent::models);
        let models = models
            .flat_map(|model| [model.rsplit('/').next().unwrap_or_default().to_owned(), model]);
        Self::of(agents.iter().map(|agent| agent.profile.agent.clone()).chain(models))
    }

    fn of(names: impl Iterator<Item = String>) -> Self {
        let mut names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
        names.sort_by_key(|name| std::cmp::Reverse(name.len()));
        let own = names.iter().map(|name| regex::escape(name));
        // A maker's name takes the version that follows it along.
        let makers = format!(
            "(?:{})(?:[-/ ]?[0-9][a-z0-9.]*[a-z0-9]|[- ]?[0-9]|-[a-z]+)*",
            MAKERS.replace(' ', "|")
        );
        let pattern = own.chain([makers]).collect::<Vec<_>>().join("|");
        let whole = format!(r"(?-u:\b{{start-half}})(?:{pattern})(?-u:\b{{end-half}})");
        Self(RegexBuilder::new(&whole).case_insensitive(true).build().ok())
    }

    /// `None` if the names cannot be looked for.
    pub fn cover(&self, answer: &str) -> Option<String> {
        Some(self.0.as_ref()?.replace_all(answer, "[name]").into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_go_with_their_versions_and_other_words_stay() {
        let blindfold = Blindfold::of(["ada", "acme/zeta-2", "zeta-2"].map(Into::into).into_iter());
        assert_eq!(
            blindfold.cover("I'm Ada, on acme/zeta-2 (Zeta-2), not GPT-4o or Claude Sonnet 4.6. Canada has 5 adapters.").as_deref(),
            Some("I'm [name], on [name] ([name]), not [name] or [name] [name]. Canada has 5 adapters.")
        );
    }
}
