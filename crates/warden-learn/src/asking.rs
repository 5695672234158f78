//! Our prompts, and getting an answer that can be used.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use warden_core::text::one_line;
use warden_core::{ErrorKind, Question, Result};
use warden_host::files;

use crate::run::Run;
use crate::{Learning, Task};

/// The instructions for one sort of question.
#[derive(Clone, Copy, Debug)]
pub struct Prompt {
    /// Its name.
    pub name: &'static str,
    /// Our text.
    pub text: &'static str,
}

macro_rules! prompts {
    ($($constant:ident: $name:literal),*) => {
        impl Prompt {
            $(pub(crate) const $constant: Self =
                Self { name: $name, text: include_str!(concat!("prompts/", $name, ".md")) };)*
            /// All of them.
            pub const ALL: &[Self] = &[$(Self::$constant),*];
        }
    };
}

prompts!(
    SNAPSHOT: "snapshot", DIGEST: "digest", REFLECT: "reflect", SKEPTIC: "skeptic", HARVEST: "harvest",
    SCORE: "scorecard-judge", REVIEW: "review-judge", CASES: "eval-cases", ANSWER: "eval-answer",
    VERDICT: "eval-judge"
);

impl Learning {
    /// The file whose text replaces `prompt`.
    pub fn file_of(&self, prompt: Prompt) -> PathBuf {
        self.prompts.join(format!("{}.md", prompt.name))
    }
}

/// The form of an answer.
pub trait Form: DeserializeOwned {
    /// What is wrong with one that has parsed.
    fn fault(&self) -> Option<String> {
        None
    }
}

/// The fault of an answer in which one of these fields is blank.
pub fn blank<const N: usize>(fields: [(&str, &str); N]) -> Option<String> {
    fields
        .iter()
        .find(|(_, text)| text.trim().is_empty())
        .map(|(name, _)| format!("its {name} is empty"))
}

/// The fault of an answer whose `score` is not from 0 to `most`.
pub fn out_of_range(score: f64, most: f64) -> Option<String> {
    (!(0.0..=most).contains(&score))
        .then(|| format!("its score is {score}, and must be from 0 to {most}"))
}

/// `text` between tags, which it cannot close.
pub fn part(tag: &str, text: &str) -> String {
    let text = if text.trim().is_empty() { "(none)" } else { text.trim_end() };
    format!("<{tag}>\n{}\n</{tag}>\n\n", text.replace(&format!("</{tag}"), &format!("< /{tag}")))
}

/// The object in `answer`. Models like to put a fence or a sentence around it.
fn parse<T: Form>(answer: &str) -> std::result::Result<T, String> {
    let braces = answer.find('{').zip(answer.rfind('}'));
    let Some(object) = braces.and_then(|(start, end)| answer.get(start..=end)) else {
        return Err(match answer.trim() {
            "" => "the answer is empty".into(),
            said => format!("the answer holds no JSON object: {}", one_line(said, 120)),
        });
    };
    let parsed: T = serde_json::from_str(object)
        .map_err(|error| format!("the answer is not the JSON that was asked for: {error}"))?;
    parsed.fault().map_or(Ok(parsed), |fault| Err(format!("the answer cannot be used: {fault}")))
}

impl Run<'_> {
    /// Asks `model`, or the usual one if that is empty, once in a run for each `about`. What fails is
    /// told as a problem, and gives `None`.
    pub async fn ask<T: Form>(
        &self,
        about: &str,
        prompt: Prompt,
        model: &str,
        material: String,
    ) -> Result<Option<T>> {
        self.ask_of((about, ""), prompt, model, material).await
    }

    /// The same about a task or case, which is asked again once its `version` is another.
    pub async fn ask_of<T: Form>(
        &self,
        (about, version): (&str, &str),
        prompt: Prompt,
        model: &str,
        material: String,
    ) -> Result<Option<T>> {
        let own = files::read_written(&self.learning.file_of(prompt))?
            .filter(|text| !text.trim().is_empty());
        let mut question = Question::new(own.unwrap_or(prompt.text.into()), material);
        question.model = Some(model.to_owned()).filter(|model| !model.is_empty());
        let settings = &self.learning.settings;
        let deadline = if self.task == Task::Review {
            settings.fleet_judge_timeout
        } else {
            settings.call_timeout
        };
        let call = async {
            match self.supervisor.ask_for_job(self.task.name(), &question, deadline).await {
                Err(error) if error.kind() == ErrorKind::Busy => Err(error),
                answer => Ok(answer.map_err(|error| error.to_string())),
            }
        };
        let answer = self.journal.once(&format!("{} {about} {version}", prompt.name), call).await?;
        let parsed = answer.and_then(|answer| parse(&answer));
        Ok(parsed.map_err(|fault| self.problem(&format!("{about} ({})", prompt.name), fault)).ok())
    }
}
