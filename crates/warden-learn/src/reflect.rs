//! The `reflect` task: draws lessons from a day's work. Code checks the evidence for each lesson,
//! and a second model, the skeptic, checks that it makes sense.

use std::collections::HashSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use warden_core::Result;
use warden_core::text::{one_line, without_middle};
use warden_extract::redact;
use warden_memory::files::gist_of;

use crate::asking::{Form, blank, part};
use crate::evidence::{Material, Quote, TURNS_ROOM, Voice};
use crate::gather::{OwnedSource, Pick, Work, by_agent};
use crate::run::Run;
use crate::{Agent, Prompt};

const MOST_LESSONS: usize = 5;
const LONGEST_LESSON: usize = 400;

#[derive(Deserialize)]
struct Proposed {
    lessons: Vec<Candidate>,
}

#[derive(Deserialize)]
struct Candidate {
    lesson: String,
    quote: String,
}

impl Form for Proposed {
    fn fault(&self) -> Option<String> {
        self.lessons.iter().find_map(|one| blank([("lesson", &gist_of(&one.lesson))]))
    }
}

#[derive(Deserialize)]
struct Verdicts {
    verdicts: Vec<Verdict>,
}

#[derive(Deserialize)]
struct Verdict {
    id: usize,
    keep: bool,
    #[serde(default)]
    reason: String,
}

impl Form for Verdicts {}

/// The lessons proposed for one agent, split into those that have passed the checks and those that
/// were dropped.
#[derive(Default, Serialize, Deserialize)]
struct CheckedLessons {
    lessons: Vec<(String, Quote)>,
    /// Each dropped lesson, with the reason for dropping it.
    dropped: Vec<(String, String)>,
    /// Whether any proposed lesson failed the checks of its evidence.
    is_suspect: bool,
    /// Whether the skeptic, a second model, gave exactly one verdict on each lesson.
    is_verified: bool,
}

impl Run<'_> {
    pub async fn reflect(&self) -> Result<()> {
        let settings = &self.learning.settings;
        let agents = self.agents(&settings.reflect_agents)?;
        let window = Duration::from_mins(settings.reflect_window_minutes);
        let sources = self.sources_for_material(window).await;
        let work = self.work(by_agent(&sources, &agents), window, Pick::Newest, TURNS_ROOM).await?;
        for agent in self.each(&agents, |agent| &agent.name) {
            let done = self.reflect_on(agent, work.get(&agent.name), &sources, window).await;
            self.or_problem(&agent.name, done)?;
        }
        self.digest(settings.reflect_notify, "Lessons", "").await
    }

    async fn reflect_on(
        &self,
        agent: &Agent,
        work: Option<&Work>,
        sources: &[OwnedSource],
        window: Duration,
    ) -> Result<()> {
        let Some(material) = self.material(agent, work, window, Vec::new()).await? else {
            return Ok(());
        };
        let settings = &self.learning.settings;
        let name = &agent.name;
        let memory = part("memory", &without_middle(&redact(&agent.own_memory()?), 8000, 12_000));
        let asked = self.ask(
            name,
            Prompt::REFLECT,
            &settings.reflect_model,
            memory.clone() + &material.text,
        );
        let Some(proposed) = asked.await? else { return Ok(()) };
        let checked = self.check(agent, proposed, &material, sources);
        let mut drawn = self.journal.once(&format!("checked {name}"), checked).await?;
        self.ask_skeptic(name, &mut drawn, memory + &material.text).await?;
        for (lesson, why) in &drawn.dropped {
            self.log(&format!("DROPPED {name}: {why}: {}", one_line(lesson, 200)));
        }

        let tag = format!("[{}, source: {} sessions]", self.day, agent.profile.agent);
        let bullet = |(lesson, quote): &(String, Quote)| {
            format!("- {lesson} {tag}\n  > {}\n", quote.citation())
        };
        let bullets: String = drawn.lessons.iter().map(bullet).collect();
        // There is no way to tell where a note's words came from, so a lesson that quotes a note
        // prevents applying without review.
        let is_of_notes = drawn.lessons.iter().any(|(_, quote)| quote.voice == Voice::Notes);
        let is_sound = drawn.is_verified && !drawn.is_suspect && !is_of_notes;
        let may_apply = settings.reflect_auto_apply && is_sound && !material.gives_orders();
        let filed = async { self.file_lessons(agent, &bullets, may_apply, drawn.is_verified) };
        let fate = match drawn.lessons.len() {
            0 => "no new lesson".into(),
            count => {
                format!("{count} {}", self.journal.once(&format!("filed {name}"), filed).await?)
            }
        };
        let dropped =
            (!drawn.dropped.is_empty()).then(|| format!(" ({} dropped)", drawn.dropped.len()));
        let lessons = drawn
            .lessons
            .iter()
            .map(|(lesson, quote)| json!({"lesson": lesson, "evidence": quote.citation()}));
        let details = json!({
            "agent": name,
            "lessons": lessons.collect::<Vec<_>>(),
            "verified": drawn.is_verified,
            "dropped": drawn.dropped.iter().map(|(lesson, why)| json!({"lesson": lesson, "why": why})).collect::<Vec<_>>(),
        });
        self.result(format!("{name}: {fate}{}", dropped.unwrap_or_default()), details);
        if !bullets.is_empty() {
            self.outcome().text += &format!("## {name}\n\n{bullets}\n");
        }
        Ok(())
    }

    /// Applies the lessons in `bullets` if `may_apply`, and otherwise, or if that fails, stages
    /// them for review. Returns a phrase for the digest that says which happened.
    fn file_lessons(
        &self,
        agent: &Agent,
        bullets: &str,
        may_apply: bool,
        is_verified: bool,
    ) -> Result<String> {
        let memory = &agent.profile.memory_file;
        if may_apply {
            let applied = self
                .may_write(memory)
                .then(|| agent.apply_at_once(self.supervisor, &self.day, bullets));
            match applied.transpose() {
                Ok(applied) => {
                    applied
                        .iter()
                        .flat_map(|done| done.warning())
                        .for_each(|warning| self.problem(&agent.name, warning));
                    return Ok(format!("for {}, without review", memory.display()));
                }
                Err(fault) => self.problem(&agent.name, fault),
            }
        }
        let file = agent.pending_file(&self.day);
        self.may_write(&file).then(|| agent.stage(&self.day, bullets, is_verified)).transpose()?;
        let warning = if is_verified { "" } else { "UNVERIFIED, " };
        Ok(format!("{warning}for review with `session-warden lessons`"))
    }

    /// Drops the proposed lessons that lack valid evidence, are too long or are already known, and
    /// those over the limit on their number.
    async fn check(
        &self,
        agent: &Agent,
        proposed: Proposed,
        material: &Material,
        sources: &[OwnedSource],
    ) -> Result<CheckedLessons> {
        let mut drawn = CheckedLessons::default();
        let mut known: HashSet<_> = agent.known_lessons()?;
        for Candidate { lesson, quote } in proposed.lessons {
            // An HTML comment would hide part of the lesson from the person who reviews it.
            let lesson = one_line(&lesson, 2 * LONGEST_LESSON).replace("<!--", "&lt;!--");
            let why = match material.find(&quote) {
                Ok(quote) if quote.voice == Voice::Command => Err("its quote is from a tool call"),
                Ok(_) if lesson.chars().count() > LONGEST_LESSON => {
                    Ok("it is too long for one rule")
                }
                Ok(_) if !known.insert(gist_of(&lesson)) => {
                    Ok("the agent has it, or has been offered it")
                }
                Ok(_) if drawn.lessons.len() == MOST_LESSONS => Ok("there are too many"),
                Ok(quote) => {
                    drawn.lessons.push((lesson, quote));
                    continue;
                }
                Err(why) => Err(why),
            };
            drawn.is_suspect |= why.is_err();
            drawn.dropped.push((lesson, why.unwrap_or_else(|why| why).into()));
        }
        let claims: Vec<_> = drawn
            .lessons
            .iter()
            .map(|(lesson, quote)| (lesson.as_str(), std::slice::from_ref(quote)))
            .collect();
        let mut borrowed = self.borrowed(agent, sources, &claims).await?.into_iter();
        for (lesson, _) in drawn.lessons.extract_if(.., |_| borrowed.next() != Some(false)) {
            drawn.is_suspect = true;
            drawn
                .dropped
                .push((lesson, "its words came from a tool result or a fetched page".into()));
        }
        Ok(drawn)
    }

    /// Asks a second model, the skeptic, to judge the lessons, and drops those that it rejects.
    /// Unless it gives exactly one verdict on each lesson, the remaining lessons stay unverified.
    async fn ask_skeptic(
        &self,
        name: &str,
        drawn: &mut CheckedLessons,
        material: String,
    ) -> Result<()> {
        if drawn.lessons.is_empty() {
            return Ok(());
        }
        let line = |(id, (lesson, quote)): (usize, &(String, Quote))| {
            format!("{}\n", json!({"id": id, "lesson": lesson, "quote": quote.text}))
        };
        let material =
            material + &part("lessons", &(1..).zip(&drawn.lessons).map(line).collect::<String>());
        let model = &self.learning.settings.reflect_verify_model;
        let Some(Verdicts { verdicts }) = self.ask(name, Prompt::SKEPTIC, model, material).await?
        else {
            return Ok(());
        };
        let mut ids: Vec<_> = verdicts.iter().map(|verdict| verdict.id).collect();
        ids.sort_unstable();
        drawn.is_verified = ids.into_iter().eq(1..=drawn.lessons.len());
        if !drawn.is_verified {
            self.problem(
                &format!("{name} (skeptic)"),
                "the answer does not have exactly one verdict for each lesson",
            );
        }
        for (id, lesson) in (1..).zip(std::mem::take(&mut drawn.lessons)) {
            match verdicts.iter().find(|verdict| verdict.id == id && !verdict.keep) {
                Some(verdict) => drawn.dropped.push((
                    lesson.0,
                    format!("the skeptic says: {}", one_line(&verdict.reason, 200)),
                )),
                None => drawn.lessons.push(lesson),
            }
        }
        Ok(())
    }
}
