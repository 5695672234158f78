//! The `scorecard` task: gives agents fixed tasks as real turns, and has a model judge the answers
//! without knowing their authors.

mod blind;
mod sheet;

use std::path::Path;

use blind::Blindfold;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sheet::{Entry, Mark, Sheet};
use warden_core::text::{clip, one_line, safe_name};
use warden_core::{Cause, Error, ErrorKind, Page, Result};
use warden_extract::redact;
use warden_host::files;

use crate::asking::{Form, blank, out_of_range, part};
use crate::gather::TEST_TAG;
use crate::records::lines_of;
use crate::report::fingerprint;
use crate::run::Run;
use crate::{Agent, Prompt};

const SCORES: &str = "scores.json";

/// One scorecard task: a prompt for the agent, and the rubric that the judge grades the answer by.
#[derive(Serialize, Deserialize)]
pub struct Exercise {
    id: String,
    category: String,
    prompt: String,
    rubric: String,
}

#[derive(Deserialize)]
struct Grade {
    score: f64,
    reason: String,
}

impl Form for Grade {
    fn fault(&self) -> Option<String> {
        out_of_range(self.score, 10.0).or(blank([("reason", &self.reason)]))
    }
}

impl Run<'_> {
    fn exercises(&self) -> Result<Vec<Exercise>> {
        let Some(path) = &self.learning.tasks else {
            return lines_of(
                Path::new("tasks.jsonl"),
                include_str!("tasks.jsonl"),
                |one: &Exercise| &one.id,
            );
        };
        let missing = || {
            Error::new(ErrorKind::Invalid, "there is no such file")
                .at(path)
                .remedy("Check scorecard_tasks")
        };
        lines_of(path, &files::read_written(path)?.ok_or_else(missing)?, |one: &Exercise| &one.id)
    }

    pub async fn scorecard(&self) -> Result<()> {
        let settings = &self.learning.settings;
        let all = self.exercises()?;
        let chosen: Vec<_> = all
            .iter()
            .filter(|one| self.asked.task.as_ref().is_none_or(|id| *id == one.id))
            .collect();
        if chosen.is_empty() {
            let ids: Vec<_> = all.iter().map(|one| one.id.as_str()).collect();
            let error = Error::new(
                ErrorKind::NotFound,
                format!("there is no task {}", self.asked.task.as_deref().unwrap_or_default()),
            );
            return Err(error.remedy(format!("There are {}", ids.join(", "))));
        } else if settings.scorecard_agents.is_empty() && self.asked.agent.is_none() {
            let error = Error::new(ErrorKind::NotFound, "no agent is chosen for the scorecard");
            return Err(error.remedy(
                "Set scorecard_agents, or give --agent. They answer with their real tools",
            ));
        }
        let agents = self.agents(&settings.scorecard_agents)?;
        // An agent answers with its real tools, so a dry run starts no turn.
        if self.asked.dry_run {
            let ids: Vec<_> = chosen.iter().map(|one| one.id.as_str()).collect();
            for agent in &agents {
                let line = format!("{} would be given {}", agent.name, ids.join(", "));
                self.result(line, json!({"agent": agent.name, "tasks": ids}));
            }
            self.may_write(&self.in_report("REPORT.md"));
            return Ok(());
        }
        let blindfold = Blindfold::new(&agents);

        // A run that is limited to one agent or task adds to the day's score sheet instead of
        // replacing it.
        let tasks = fingerprint(&all);
        let earlier = self.earlier::<Sheet>(SCORES);
        let today =
            files::read_json(&self.in_report(SCORES)).filter(|sheet: &Sheet| sheet.tasks == tasks);
        let mut sheet =
            today.unwrap_or(Sheet { date: self.day.clone(), tasks, agents: Vec::new() });
        let mut stopped = Ok(());
        for agent in self.each(&agents, |agent| &agent.name) {
            let marks = async {
                let mut marks = Vec::new();
                for exercise in self.each(&chosen, |exercise| &exercise.id) {
                    marks.push(self.mark(agent, exercise, &blindfold).await?);
                }
                Ok(marks)
            };
            // Carry on after a rate limit, because the next agent may use another provider.
            let marks = self.or_problem(&agent.name, marks.await);
            let Ok(Some(marks)) = marks.map_err(|limit| stopped = Err(limit)) else { continue };
            let entry = sheet.add(Entry {
                agent: agent.name.clone(),
                model: agent.models().into_iter().next(),
                marks,
            });
            let trend = sheet.trend(&entry, &all, &earlier);
            let mut details = json!(entry);
            details["change"] = json!(trend.change());
            self.result(format!("{}: {}{}", agent.name, entry.total(), trend.remark()), details);
        }
        if !self.outcome().results.is_empty() {
            let page = Page::new(
                &["scorecards", &self.day],
                "report",
                &format!("Scorecard, {}", self.day),
                sheet.markdown(&all, &earlier),
            );
            self.report(
                SCORES,
                &sheet,
                page.tagged(&["scorecard"]).with("scope", "personal").with("trust", "verified"),
            )?;
        }
        stopped?;
        self.digest(settings.scorecard_notify, "Scorecard", &self.where_reported()).await
    }

    /// Has `agent` answer `exercise`, and has the judge grade the answer. A turn that fails scores
    /// 0.
    async fn mark(
        &self,
        agent: &Agent,
        exercise: &Exercise,
        blindfold: &Blindfold,
    ) -> Result<Mark> {
        let about = (&*format!("{} {}", agent.name, exercise.id), &*fingerprint(exercise));
        let answer =
            self.journal.once(&format!("turn {about:?}"), self.turn(agent, exercise)).await?;
        let file = format!("{}/{}.txt", safe_name(&agent.name), safe_name(&exercise.id));
        self.write(&self.in_report(&file), answer.as_ref().unwrap_or_else(|fault| fault))?;
        let mark = |score, reason: &str| Mark {
            task: exercise.id.clone(),
            score,
            reason: one_line(reason, 300),
            answer: one_line(answer.as_deref().unwrap_or_default(), 300),
        };
        let covered = match &answer {
            Ok(answer) => blindfold.cover(answer, &exercise.prompt).ok_or_else(|| {
                Error::new(ErrorKind::Invalid, "its name cannot be hidden from the judge")
            })?,
            Err(fault) => return Ok(mark(Some(0.0), &format!("The turn died: {fault}"))),
        };
        let material = part("task", &exercise.prompt)
            + &part("rubric", &exercise.rubric)
            + &part("answer", &clip(&covered, 20_000));
        let grade = self
            .ask_versioned(
                about,
                Prompt::SCORE,
                &self.learning.settings.scorecard_judge_model,
                material,
            )
            .await?;
        Ok(grade.map_or(mark(None, "The judge gave no usable grade."), |grade: Grade| {
            mark(Some(grade.score), &grade.reason)
        }))
    }

    /// Runs `exercise` as a real turn of `agent`. The inner result is the answer, or why the turn
    /// failed. A rate limit says nothing about the agent, so it is an outer error, which leaves the
    /// run unfinished.
    async fn turn(
        &self,
        agent: &Agent,
        exercise: &Exercise,
    ) -> Result<std::result::Result<String, String>> {
        self.supervisor.ensure_jobs_may_ask()?;
        let control = agent
            .runtime
            .control()
            .ok_or_else(|| Error::unsupported("run a turn outside a chat"))?;
        let prompt = warden_core::Prompt::tagged(&exercise.prompt, TEST_TAG);
        match control
            .one_shot(&agent.profile.agent, &prompt, self.learning.settings.scorecard_turn_timeout)
            .await
        {
            Ok(answer) if answer.trim().is_empty() => Ok(Err("its answer is empty".into())),
            Ok(answer) => Ok(Ok(redact(&answer).into_owned())),
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::NotFound) => {
                Err(error)
            }
            Err(error) if Cause::classify(None, &error.to_string()) == Cause::RateLimit => {
                Err(Error::new(ErrorKind::Busy, format!("{} has met a rate limit", agent.name)))
            }
            Err(error) => Ok(Err(redact(&error.to_string()).into_owned())),
        }
    }
}
