//! The `harvest-skills` task: drafts skills from what an agent has done more than once.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use warden_core::Result;
use warden_core::text::{one_line, printable};
use warden_core::time::before;
use warden_memory::files::plain_words;

use crate::asking::{Form, blank, part};
use crate::evidence::{Material, Quote, TURNS_ROOM};
use crate::gather::{OwnedSource, Pick, Work, by_agent};
use crate::run::Run;
use crate::skills::is_skill_name;
use crate::{Agent, Prompt};

const MOST_SKILLS: usize = 2;
const LONGEST_DRAFT: usize = 12_000;

#[derive(Deserialize)]
struct Proposed {
    skills: Vec<Skill>,
}

impl Form for Proposed {}

#[derive(Serialize, Deserialize)]
struct Skill {
    name: String,
    description: String,
    steps: Vec<String>,
    #[serde(default)]
    failures: Vec<String>,
    #[serde(default)]
    avoid: Vec<String>,
    quotes: Vec<String>,
}

impl Skill {
    /// Renders the skill as the text of a `SKILL.md`. This code writes the front matter itself, so
    /// that a model cannot grant the skill tools or hooks.
    fn text(&self) -> String {
        let list = |heading: &str, mark: &str, items: &[String]| {
            let item = |text: &String| {
                format!("{mark} {}\n", printable(text.trim()).replace('\n', "\n   "))
            };
            (!items.is_empty()).then(|| {
                format!("\n## {heading}\n\n{}", items.iter().map(item).collect::<String>())
            })
        };
        let lists = [
            list("Steps", "1.", &self.steps),
            list("Known failures", "-", &self.failures),
            list("What to avoid", "-", &self.avoid),
        ];
        let name = &self.name;
        let description = json!(one_line(&self.description, 600));
        format!(
            "---\nname: {}\ndescription: {description}\n---\n\n# {name}\n{}",
            json!(name),
            lists.into_iter().flatten().collect::<String>()
        )
    }

    /// Validates the skill and finds its quotes in `material`. Returns the quotes, or why the skill
    /// is dropped. `taken` holds the skill names that are already in use.
    fn evidence(
        &self,
        material: &Material,
        taken: &BTreeSet<String>,
    ) -> std::result::Result<Vec<Quote>, String> {
        let text = self.text();
        let faults = [
            (
                !is_skill_name(&self.name),
                "its name is not up to 64 lower-case letters, digits and hyphens",
            ),
            (taken.contains(&self.name), "there is a skill or a draft of that name"),
            (self.steps.len() < 2, "it has fewer than two steps"),
            (text.len() > LONGEST_DRAFT, "it is too long"),
            (
                text.contains("!`") || text.contains("```!"),
                "it has a command that would run whenever it is loaded",
            ),
            (
                self.quotes.iter().map(|quote| plain_words(quote)).collect::<BTreeSet<_>>().len()
                    < 2,
                "it lacks two different quotes",
            ),
        ];
        let fault = faults.into_iter().find_map(|(holds, why)| holds.then(|| why.to_owned()));
        match fault.or(blank([("description", &self.description)])) {
            Some(fault) => Err(fault),
            None => self.quotes.iter().map(|quote| Ok(material.find(quote)?)).collect(),
        }
    }
}

impl Run<'_> {
    pub async fn harvest(&self) -> Result<()> {
        let settings = &self.learning.settings;
        let agents = self.agents(&settings.harvest_agents)?;
        let window = Duration::from_hours(24 * settings.harvest_window_days);
        let sources = self.sources_for_material(window).await;
        let work = self.work(by_agent(&sources, &agents), window, Pick::Spread, TURNS_ROOM).await?;
        for agent in self.each(&agents, |agent| &agent.name) {
            let done = self.harvest_from(agent, work.get(&agent.name), &sources, window).await;
            self.or_problem(&agent.name, done)?;
        }
        self.digest(settings.harvest_notify, "Skills", "").await
    }

    async fn harvest_from(
        &self,
        agent: &Agent,
        work: Option<&Work>,
        sources: &[OwnedSource],
        window: Duration,
    ) -> Result<()> {
        let lessons = agent.applied_since(before(self.began, window))?.join("\n");
        let more = Vec::from_iter(Some(lessons).filter(|lessons| !lessons.is_empty()));
        let Some(material) = self.material(agent, work, window, more).await? else { return Ok(()) };
        let name = &agent.name;
        let model = &self.learning.settings.harvest_model;
        let mut taken =
            self.journal.once(&format!("names {name}"), async { Ok(agent.skill_names()) }).await?;
        let shown = part(
            "existing-skills",
            &taken.iter().map(|name| one_line(name, 80) + "\n").collect::<String>(),
        );
        let Some(Proposed { skills }) =
            self.ask(name, Prompt::HARVEST, model, shown + &material.text).await?
        else {
            return Ok(());
        };

        let mut staged = Vec::new();
        let mut dropped = Vec::new();
        for skill in skills {
            let why = match skill.evidence(&material, &taken) {
                Ok(_) if staged.len() == MOST_SKILLS => "there are too many".into(),
                Ok(quotes) if self.borrowed(agent, sources, &[("", &quotes)]).await? != [false] => {
                    "its words came from a tool result or a fetched page".into()
                }
                Ok(quotes) => {
                    self.stage_skill(agent, &skill).await?;
                    staged.push(json!({"name": skill.name, "evidence": quotes.iter().map(Quote::citation).collect::<Vec<_>>()}));
                    taken.insert(skill.name);
                    continue;
                }
                Err(why) => why,
            };
            self.log(&format!("DROPPED {name}: {why}: {}", one_line(&skill.name, 100)));
            dropped.push(json!({"name": one_line(&skill.name, 100), "why": why}));
        }
        let names: Vec<_> = staged.iter().filter_map(|skill| skill["name"].as_str()).collect();
        let fate = match &names[..] {
            [] => "no new skill".into(),
            names => format!("{} for review with `session-warden skills`", names.join(" and ")),
        };
        let count = (!dropped.is_empty()).then(|| format!(" ({} dropped)", dropped.len()));
        self.result(
            format!("{name}: {fate}{}", count.unwrap_or_default()),
            json!({"agent": name, "skills": staged, "dropped": dropped}),
        );
        Ok(())
    }

    async fn stage_skill(&self, agent: &Agent, skill: &Skill) -> Result<()> {
        let file = agent.drafts_folder().join(&skill.name).join("SKILL.md");
        let text = skill.text();
        self.outcome().text += &format!("{text}\n");
        let staged = async {
            if !file.exists() {
                self.write(&file, &text)?;
            }
            if !self.asked.dry_run {
                let posted = self.learning.post_card(agent, &agent.draft(&skill.name)?).await;
                posted.unwrap_or_else(|fault| {
                    self.problem(&format!("the card of {}", skill.name), fault)
                });
            }
            Ok(())
        };
        self.journal.once(&format!("staged {} {}", agent.name, skill.name), staged).await
    }
}
