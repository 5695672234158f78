//! Loads an agent's memory eval cases, and has a model generate them.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use warden_core::text::{clip, safe_name};
use warden_core::{Error, ErrorKind, Result, Timestamp};
use warden_extract::redact;
use warden_host::files;
use warden_memory::files::{gist_of, plain_words};

use crate::asking::{Form, part};
use crate::records::lines_of;
use crate::run::Run;
use crate::{Agent, Prompt};

/// The fewest usable cases that a model must generate for them to be saved.
const FEWEST: usize = 5;
/// The most generated cases that are kept.
const MOST: usize = 15;

#[derive(Serialize, Deserialize)]
pub struct Case {
    pub id: String,
    pub question: String,
    pub expected: String,
}

/// The cases that a model generated. They stay raw JSON so that each can be parsed separately, and
/// a malformed case does not spoil the others.
#[derive(Deserialize)]
struct Written {
    cases: Vec<Value>,
}

impl Form for Written {}

impl Case {
    /// Whether the case is usable: its id has 1 to 100 bytes, and its question is not empty and
    /// does not contain the expected answer. A question that contains its own answer tests nothing.
    fn is_sound(&self) -> bool {
        let question = plain_words(&self.question);
        let expected = plain_words(&self.expected);
        (1..=100).contains(&self.id.len()) && !question.is_empty() && !question.contains(&expected)
    }
}

impl Agent {
    fn cases_file(&self) -> PathBuf {
        self.folder("evals").join("cases.jsonl")
    }

    pub(super) fn cases(&self) -> Result<Option<Vec<Case>>> {
        let file = self.cases_file();
        files::read_written(&file)?
            .map(|text| lines_of(&file, &text, |case: &Case| &case.id))
            .transpose()
    }
}

impl Run<'_> {
    pub async fn generate_cases(&self) -> Result<()> {
        for agent in self.agents(&[])? {
            let memory = agent.own_memory()?;
            let lessons = self.stored_lessons(&agent).await;
            let known: HashSet<_> = memory.lines().map(gist_of).collect();
            let others: Vec<_> =
                lessons.into_iter().filter(|lesson| !known.contains(&gist_of(lesson))).collect();
            if memory.trim().is_empty() && others.is_empty() {
                return Err(Error::new(
                    ErrorKind::Invalid,
                    "there is no memory to write cases about",
                )
                .at(&agent.profile.memory_file));
            }
            let material = part("memory", &clip(&redact(&memory), 100_000))
                + &part("lessons", &others.join("\n"));
            let asked = self
                .ask(&agent.name, Prompt::CASES, &self.learning.settings.eval_gen_model, material)
                .await?;
            let written = asked.map_or(Vec::new(), |written: Written| written.cases);
            let mut ids = HashSet::new();
            let cases = written.into_iter().filter_map(|case| serde_json::from_value(case).ok());
            let is_new =
                |case: &Case| case.is_sound() && ids.insert(safe_name(&case.id).to_lowercase());
            let cases: Vec<Case> = cases.filter(is_new).take(MOST).collect();
            let file = agent.cases_file();
            if cases.len() < FEWEST {
                let why = self.outcome().problems.pop().unwrap_or(format!(
                    "{} usable cases were written, and {FEWEST} are needed",
                    cases.len()
                ));
                return Err(Error::new(ErrorKind::Refused, why)
                    .remedy("Any cases that it had are unchanged"));
            }
            let text: String = cases.iter().map(|case| format!("{}\n", json!(case))).collect();
            (!self.asked.dry_run).then(|| files::back_up_anew(&file, "bak")).transpose()?;
            self.write(&file, &text)?;
            self.outcome().text = text;
            self.result(
                format!("{}: {} cases for {}", agent.name, cases.len(), file.display()),
                json!({"agent": agent.name, "cases": cases}),
            );
        }
        Ok(())
    }

    async fn stored_lessons(&self, agent: &Agent) -> std::collections::BTreeSet<String> {
        let tag = agent.lessons_tag();
        let mut lessons = std::collections::BTreeSet::new();
        for store in self.supervisor.knowledge() {
            let pages = store.tagged(&tag, Timestamp::MIN, 30).await;
            let pages =
                pages.map_err(|fault| self.problem(store.name(), fault)).unwrap_or_default();
            lessons
                .extend(pages.iter().filter_map(|page| Some(page.body.lines().next()?.to_owned())));
        }
        lessons
    }
}
