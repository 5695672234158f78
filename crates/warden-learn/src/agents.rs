//! Finds the agents of all runtimes, pairs each with its roster entry, and chooses the agents for a
//! run.

use std::path::PathBuf;
use std::sync::Arc;

use warden_core::text::safe_name;
use warden_core::{Error, ErrorKind, Page, Profile, Result, Runtime};
use warden_supervisor::Supervisor;

use crate::Learning;
use crate::roster::{Listed, roster_in};
use crate::run::Run;

/// An agent in one of the supervised runtimes.
#[derive(Clone)]
pub struct Agent {
    /// The agent's id. If an agent listed earlier has the same id, `@` and the runtime's id are
    /// appended.
    pub name: String,
    /// Where the agent's memory, notes and skills are kept.
    pub profile: Profile,
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) listed: Listed,
}

impl Agent {
    /// Returns the agent's own subfolder of the folder `name` in its runtime's home.
    pub(crate) fn folder(&self, name: &str) -> PathBuf {
        self.profile.home.join(name).join(safe_name(&self.profile.agent))
    }

    /// Returns the agent's model followed by its fallbacks, or nothing if the runtime does not
    /// report them.
    pub(crate) fn models(&self) -> Vec<String> {
        self.runtime
            .models()
            .and_then(|models| models.chain(&self.profile.agent).ok())
            .unwrap_or_default()
    }

    /// Returns the memory and instruction files that a new session of the agent is shown, each with
    /// the text that reaches the prompt.
    pub(crate) fn prompt_files(&self) -> Result<Vec<(PathBuf, String)>> {
        self.runtime.agents().map_or(Ok(Vec::new()), |agents| agents.prompt_files(&self.profile))
    }

    pub(crate) fn tag(&self) -> String {
        Page::agents_tag(self.runtime.id(), &self.profile.agent)
    }

    pub(crate) fn lessons_tag(&self) -> String {
        Page::lessons_tag(self.runtime.id(), &self.profile.agent)
    }

    /// Tags `page` with this agent, and marks it as inferred by a model from the agent's work.
    pub(crate) fn inferred(&self, page: Page, source: &str) -> Page {
        let scope =
            if self.listed.team.eq_ignore_ascii_case("personal") { "personal" } else { "work" };
        page.by(&self.profile.agent)
            .tagged(&[&self.tag()])
            .with("scope", scope)
            .with("source", source)
            .with("trust", "inferred")
    }

    /// Adds an action on this agent to the supervisor's history.
    pub(crate) fn record(
        &self,
        supervisor: &Supervisor,
        action: &str,
        reason: &str,
        evidence: &str,
    ) -> Result<()> {
        supervisor.record((self.runtime.id(), &self.profile.agent), action, reason, evidence)
    }

    /// Adds an action on this agent to the history, unless the last 200 records of that action
    /// include one with the same agent and evidence. Use it for a step that may be repeated after a
    /// crash.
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
    /// Returns the agents of all runtimes, and an error for each runtime whose agents could not be
    /// listed.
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

    /// Finds the agent called `name`. An exact match is preferred to one that ignores letter case.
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
    /// Returns the agents chosen for this run, without those whose work the model may not be shown.
    /// `setting` is the task's configured list of agent names.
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

    /// Returns the agent that the run was limited to, if any. Otherwise returns the agents named in
    /// `setting`, or if that is empty in the roster, or if both are empty all agents.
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
