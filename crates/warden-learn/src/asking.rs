//! The built-in prompts, and the code that asks a model and validates its JSON answer.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use warden_core::text::one_line;
use warden_core::{ErrorKind, Question, Result};
use warden_host::files;

use crate::run::Run;
use crate::{Learning, Task};

/// The built-in instructions for one kind of question to a model.
#[derive(Clone, Copy, Debug)]
pub struct Prompt {
    /// The prompt's name, which is also the stem of the file that can override it.
    pub name: &'static str,
    /// The built-in text of the prompt.
    pub text: &'static str,
}

macro_rules! prompts {
    ($($constant:ident: $name:literal),*) => {
        impl Prompt {
            $(pub(crate) const $constant: Self =
                Self { name: $name, text: include_str!(concat!("prompts/", $name, ".md")) };)*
            /// All built-in prompts.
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
    /// Returns the path of the file in which the user can override the text of `prompt`.
    pub fn file_of(&self, prompt: Prompt) -> PathBuf {
        self.prompts.join(format!("{}.md", prompt.name))
    }
}

/// A type that a model's JSON answer is parsed into.
pub trait Form: DeserializeOwned {
    /// Validates an answer that has parsed. Returns what is wrong with it, or `None` if it is
    /// usable.
    fn fault(&self) -> Option<String> {
        None
    }
}

/// Returns an error message for the first of `fields` whose text is blank. Each field is a pair of
/// its name and its text.
pub fn blank<const N: usize>(fields: [(&str, &str); N]) -> Option<String> {
    fields
        .iter()
        .find(|(_, text)| text.trim().is_empty())
        .map(|(name, _)| format!("its {name} is empty"))
}

/// Returns an error message if `score` is outside the range from 0 to `most`.
pub fn out_of_range(score: f64, most: f64) -> Option<String> {
    (!(0.0..=most).contains(&score))
        .then(|| format!("its score is {score}, and must be from 0 to {most}"))
}

/// Wraps `text` in `<tag>` and `</tag>`, as one section of a model's input. A closing tag within
/// `text` is broken up, so that the text cannot end its section early.
pub fn part(tag: &str, text: &str) -> String {
    let text = if text.trim().is_empty() { "(none)" } else { text.trim_end() };
    format!("<{tag}>\n{}\n</{tag}>\n\n", text.replace(&format!("</{tag}"), &format!("< /{tag}")))
}

/// Parses and validates the JSON object in `answer`. Text around the object is ignored, because
/// models often add a code fence or a sentence.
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
    /// Asks `model`, or the default model if the name is empty, and parses the answer. The answer
    /// is journalled by prompt and `about`, so a resumed run does not ask again. A failed call or
    /// an unusable answer is recorded as a problem and gives `None`, but a `Busy` error is
    /// returned.
    pub async fn ask<T: Form>(
        &self,
        about: &str,
        prompt: Prompt,
        model: &str,
        material: String,
    ) -> Result<Option<T>> {
        self.ask_versioned((about, ""), prompt, model, material).await
    }

    /// Asks a model about one scorecard task or eval case, and handles the answer as `ask` does.
    /// `version` is part of the journal's key, so a resumed run asks again if the task or case has
    /// been edited.
    pub async fn ask_versioned<T: Form>(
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
