//! Which agents there are, and what the roster says of them.

use std::path::PathBuf;
use std::sync::Arc;

use warden_core::text::safe_name;
use warden_core::{Error, ErrorKind, Page, Profile, Result, Runtime};
use warden_supervisor::Supervisor;

use crate::Learning;
use crate::roster::{Listed, roster_in};
use crate::run::Run;

/// An agent of some runtime.
#[derive(Clone)]
pub struct Agent {
    /// Its id, with `@` and its installation if an earlier one has that id too.
    pub name: String,
    /// Where its files are.
    pub profile: Profile,
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) listed: Listed,
}

impl Agent {
    /// Its folder under `name` in its runtime's home.
    pub(crate) fn folder(&self, name: &str) -> PathBuf {
        self.profile.home.join(name).join(safe_name(&self.profile.agent))
    }

    /// Its model and then its fallbacks, where its runtime tells.
    pub(crate) fn models(&self) -> Vec<String> {
        self.runtime
            .models()
            .and_then(|models| models.chain(&self.profile.agent).ok())
            .unwrap_or_default()
    }

    pub(crate) fn prompt_files(&self) -> Result<Vec<(PathBuf, String)>> {
        self.runtime.agents().map_or(Ok(Vec::new()), |agents| agents.prompt_files(&self.profile))
    }

    pub(crate) fn tag(&self) -> String {
        Page::agents_tag(self.runtime.id(), &self.profile.agent)
    }

    pub(crate) fn lessons_tag(&self) -> String {
        Page::lessons_tag(self.runtime.id(), &self.profile.agent)
    }

    /// Marks `page` as something that a model has drawn from this agent's work.
    pub(crate) fn inferred(&self, page: Page, source: &str) -> Page {
        let scope =
            if self.listed.team.eq_ignore_ascii_case("personal") { "personal" } else { "work" };
        page.by(&self.profile.agent)
            .tagged(&[&self.tag()])
            .with("scope", scope)
            .with("source", source)
            .with("trust", "inferred")
    }

    pub(crate) fn record(
        &self,
        supervisor: &Supervisor,
        action: &str,
        reason: &str,
        evidence: &str,
    ) -> Result<()> {
        supervisor.record((self.runtime.id(), &self.profile.agent), action, reason, evidence)
    }

    /// The same for a step that is repeated after a crash.
    pub(crate) fn record_once(
        &self,
        supervisor: &Supervisor,
        action: &str,
        reason: &str,
        evidence: &str,
    ) -> Result<()> {
        let said = warden_extract::redact(evidence);
        let is_it = |old: &warden_supervisor::Record| {
            old.agent.as_ref() == Some(&self.profile.agent) && old.evidence == said
        };
        match supervisor.history_of(action, 200)?.iter().any(is_it) {
            true => Ok(()),
            false => self.record(supervisor, action, reason, evidence),
        }
    }
}

impl Learning {
    /// The agents of all runtimes, and why some runtime's could not be listed.
    pub fn agents(&self, supervisor: &Supervisor) -> Result<(Vec<Agent>, Vec<Error>)> {
        let roster = roster_in(&self.roster)?;
        let mut agents = Vec::<Agent>::new();
        let mut faults = Vec::new();
        for runtime in supervisor.runtimes() {
            let profiles = runtime.agents().map(|agents| agents.profiles()).transpose();
            for profile in
                profiles.map_err(|fault| faults.push(fault)).ok().flatten().unwrap_or_default()
            {
                let name = match agents.iter().any(|other| other.name == profile.agent) {
                    true => format!("{}@{}", profile.agent, runtime.id()),
                    false => profile.agent.clone(),
                };
                let listed =
                    roster.iter().find(|line| line.is_of(&name)).cloned().unwrap_or_default();
                agents.push(Agent { name, profile, runtime: runtime.clone(), listed });
            }
        }
        Ok((agents, faults))
    }

    /// The agent `name`.
    pub fn agent(&self, supervisor: &Supervisor, name: &str) -> Result<Agent> {
        let (agents, faults) = self.agents(supervisor)?;
        named(&agents, name).map_err(|unknown| faults.into_iter().next().unwrap_or(unknown))
    }
}

fn named(agents: &[Agent], name: &str) -> Result<Agent> {
    let in_any_case = || agents.iter().find(|agent| agent.name.eq_ignore_ascii_case(name));
    agents.iter().find(|agent| agent.name == name).or_else(in_any_case).cloned().ok_or_else(|| {
        let names: Vec<_> = agents.iter().map(|agent| agent.name.as_str()).collect();
        let error = Error::new(ErrorKind::NotFound, format!("there is no agent {name}"));
        if names.is_empty() {
            error
        } else {
            error.remedy(format!("There are {}", names.join(", ")))
        }
    })
}

impl Run<'_> {
    /// Those of the chosen agents whose work the model may be shown.
    pub fn agents(&self, setting: &[String]) -> Result<Vec<Agent>> {
        let chosen = self.chosen_agents(setting)?.into_iter();
        let (shown, others): (Vec<_>, Vec<_>) =
            chosen.partition(|agent| self.may_show_agent(agent));
        let why = "its chats do not run on the provider of `claude`. To send them there, set summary_model";
        for agent in others {
            match self.asked.agent {
                Some(_) => self.problem(&agent.name, why),
                None => self.log(&format!("SKIP {}: {why}", agent.name)),
            }
        }
        Ok(shown)
    }

    /// The agent that was asked for, or else those of a `setting`, or of the roster, or all.
    fn chosen_agents(&self, setting: &[String]) -> Result<Vec<Agent>> {
        if let Some(name) = &self.asked.agent {
            return Ok(vec![self.learning.agent(self.supervisor, name)?]);
        }
        let (all, faults) = self.learning.agents(self.supervisor)?;
        faults.iter().for_each(|fault| self.problem("the agents", fault));
        let roster = roster_in(&self.learning.roster)?.into_iter().map(|line| line.agent);
        let mut names = if setting.is_empty() { roster.collect() } else { setting.to_vec() };
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(name.to_lowercase()));
        let find =
            |name: &String| named(&all, name).map_err(|fault| self.problem(name, fault)).ok();
        Ok(if names.is_empty() { all } else { names.iter().filter_map(find).collect() })
    }
}
