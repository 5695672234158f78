//! The `fleet-review` task: scores each agent's real work against its role.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use warden_core::text::{clip, one_line, safe_name};
use warden_core::{Page, Result};
use warden_host::files;

use crate::asking::{Form, blank, out_of_range, part};
use crate::gather::{Pick, Work, by_agent};
use crate::report::{Trend, plain, table};
use crate::run::Run;
use crate::{Agent, Prompt};

const FILE: &str = "review.json";

/// One day's review of all agents. It is saved in the bash tool's format, so that the bash tool's
/// reviews count toward the trend.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Review {
    date: String,
    window_days: u64,
    judge: String,
    agents: Vec<Entry>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Entry {
    agent: String,
    team: String,
    channel: String,
    role: String,
    model: Option<String>,
    sessions: usize,
    active: bool,
    /// The score from 0 to 100, or `None` if the agent was idle or the judge failed.
    score: Option<i64>,
    insight: Option<String>,
    action: Option<String>,
}

#[derive(Deserialize)]
struct Judgement {
    score: f64,
    insight: String,
    action: String,
}

impl Form for Judgement {
    fn fault(&self) -> Option<String> {
        out_of_range(self.score, 100.0)
            .or(blank([("insight", &self.insight), ("action", &self.action)]))
    }
}

impl Entry {
    fn result_in_words(&self) -> String {
        self.score
            .map_or(if self.active { "missing" } else { "idle" }.into(), |score| score.to_string())
    }

    fn trend(&self, earlier: &[Review]) -> Trend {
        let own =
            earlier.iter().flat_map(|review| &review.agents).filter(|old| old.agent == self.agent);
        Trend::new(self.score, own.filter_map(|old| old.score))
    }
}

/// Returns the day, agent and score of every scored entry in the reviews in the folder `state`,
/// oldest first.
pub fn scores_in(state: &std::path::Path) -> Vec<(jiff::civil::Date, String, i64)> {
    let days =
        warden_host::files::list(&state.join(crate::Task::Review.short_name())).unwrap_or_default();
    let reviews = days.iter().filter_map(|day| files::read_json::<Review>(&day.join(FILE)));
    let scores = |Review { date, agents, .. }| {
        agents
            .into_iter()
            .filter_map(move |entry: Entry| Some((date.parse().ok()?, entry.agent, entry.score?)))
    };
    reviews.flat_map(scores).collect()
}

fn sample_of(work: &Work, room: usize) -> String {
    let example = |turn: &crate::gather::Turn| format!("- {}\n", one_line(&turn.prompt, 200));
    let quiet = (work.quiet > 0).then(|| {
        let examples: String = work.quiet_examples.iter().map(example).collect();
        format!(
            "In {} of them it chose to do and say nothing. The last were set off by:\n{examples}",
            work.quiet
        )
    });
    let counts = format!(
        "{} turns in {} sessions, of which {} failed or were stopped.\n",
        work.turns,
        work.sessions.len(),
        work.failed
    );
    clip(&format!("{counts}{}\n{}", quiet.unwrap_or_default(), work.text()), room).into_owned()
}

impl Run<'_> {
    pub async fn review(&self) -> Result<()> {
        let settings = &self.learning.settings;
        let agents = self.agents(&[])?;
        let window = Duration::from_hours(24 * settings.fleet_window_days);
        let room = settings.fleet_max_sample_chars as usize;
        let sources = by_agent(&self.sources(window).await, &agents);
        let work = self.work(sources, window, Pick::Spread, room.saturating_sub(800)).await?;
        let mut review = Review {
            date: self.day.clone(),
            window_days: settings.fleet_window_days,
            judge: settings.fleet_judge_model.clone(),
            ..files::read_json(&self.in_report(FILE)).unwrap_or_default()
        };
        let earlier = self.earlier(FILE);
        for agent in self.each(&agents, |agent| &agent.name) {
            let entry = self
                .review_one(agent, work.get(&agent.name).filter(|work| work.turns > 0), room)
                .await?;
            let trend = entry.trend(&earlier);
            let mut details = json!(entry);
            details["change"] = json!(trend.change());
            let insight =
                entry.insight.as_ref().map(|insight| format!(". {insight}")).unwrap_or_default();
            self.result(
                format!("{}: {}{}{insight}", agent.name, entry.result_in_words(), trend.remark()),
                details,
            );
            review.agents.retain(|old| old.agent != entry.agent);
            review.agents.push(entry);
        }
        review.agents.sort_by_key(|entry| std::cmp::Reverse((entry.active, entry.score)));
        if !agents.is_empty() {
            let page = Page::new(
                &["fleet-review", &self.day],
                "report",
                &format!("Fleet review, {}", self.day),
                review.markdown(&earlier),
            );
            self.report(
                FILE,
                &review,
                page.tagged(&["fleet-review"]).with("scope", "work").with("trust", "inferred"),
            )?;
        }
        self.digest(settings.fleet_notify, "Fleet review", &self.where_reported()).await
    }

    async fn review_one(&self, agent: &Agent, work: Option<&Work>, room: usize) -> Result<Entry> {
        let listed = agent.listed.clone();
        let mut entry = Entry {
            agent: agent.name.clone(),
            team: listed.team,
            channel: listed.channel,
            role: listed.role,
            model: agent.models().into_iter().next(),
            ..Entry::default()
        };
        let Some(work) = work else { return Ok(entry) };
        entry.active = true;
        entry.sessions = work.sessions.len();
        let sample = sample_of(work, room);
        self.write(&self.in_report(&format!("{}.sample.txt", safe_name(&agent.name))), &sample)?;
        let role = if entry.role.is_empty() {
            "None is on record. Go by what it is asked to do."
        } else {
            &entry.role
        };
        let material = part("role", role) + &part("work", &sample);
        let judged = self.ask(
            &agent.name,
            Prompt::REVIEW,
            &self.learning.settings.fleet_judge_model,
            material,
        );
        if let Some(Judgement { score, insight, action }) = judged.await? {
            entry.score = Some(score.round() as i64);
            entry.insight = Some(one_line(&insight, 400));
            entry.action = Some(one_line(&action, 400));
        }
        Ok(entry)
    }
}

impl Review {
    fn markdown(&self, earlier: &[Self]) -> String {
        let row = |entry: &Entry| {
            let role = crate::short_role(&entry.role).to_owned();
            let own =
                [entry.agent.clone(), role, entry.sessions.to_string(), entry.result_in_words()];
            own.into_iter().chain(entry.trend(earlier).cells()).collect()
        };
        let said = |entry: &Entry| {
            let insight = plain(entry.insight.as_ref()?);
            let action = plain(entry.action.as_ref()?);
            Some(format!("\n## {}\n\n{insight}\n\n**To do:** {action}\n", plain(&entry.agent)))
        };
        format!(
            "# Fleet review, {}\n\n{} judged a sample of each agent's last {} days, from 0 to 100. An idle agent is not scored.\n\n{}{}",
            self.date,
            plain(&self.judge),
            self.window_days,
            table(
                &["Agent", "Role", "Sessions", "Score", "Change", "Trend"],
                self.agents.iter().map(row)
            ),
            self.agents.iter().filter_map(said).collect::<String>(),
        )
    }
}
