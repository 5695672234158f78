//! Reading and changing an agent's models.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;
use warden_core::{Error, ErrorKind, Models, Result};
use warden_host::files;

use super::Config;
use super::edit::{self, Change};
use crate::Home;

type Edit<'a> = (Vec<&'a str>, Change<'a>);

impl Config {
    fn of_agent(home: &Home, id: &str) -> Result<Self> {
        let unknown = || Error::new(ErrorKind::NotFound, format!("OpenClaw has no agent {id}"));
        Some(Self::load(home)?).filter(|config| config.names(id)).ok_or_else(unknown)
    }

    /// The names as they are written, so that a `${VARIABLE}` among them can be written back.
    fn chain(&self, id: &str) -> Vec<String> {
        let model = self.inherited(id, "model");
        let fallbacks = model["fallbacks"].as_array().into_iter().flatten();
        let names = [model, &model["primary"]].into_iter().chain(fallbacks);
        names.filter_map(|name| Some(name.as_str()?.to_owned())).collect()
    }

    /// The path of the agent's own `model`. An agent that no roster holds is the only one.
    fn model_path<'a>(&self, id: &'a str) -> Vec<&'a str> {
        let agents = &self.root["agents"];
        match (self.agent(id), agents["entries"].get(id)) {
            (None, _) => vec!["agents", "defaults", "model"],
            (_, None) => vec!["agents", "list", id, "model"],
            (_, Some(_)) => vec!["agents", "entries", id, "model"],
        }
    }

    fn edits_for<'a>(&'a self, id: &'a str, chain: &'a [String]) -> Vec<Edit<'a>> {
        let Some((primary, fallbacks)) = chain.split_first() else { return Vec::new() };
        let path = self.model_path(id);
        let below = |key| [&path[..], &[key]].concat();
        let mut edits = vec![
            (path.clone(), Change::Object),
            (below("primary"), Change::Text(primary)),
            (below("fallbacks"), Change::List(fallbacks)),
        ];
        edits.extend(self.admissions(id, primary));
        edits
    }

    /// Where the config lists the models that may be used, `model` has to be among them.
    fn admissions<'a>(&'a self, id: &str, model: &'a str) -> Vec<Edit<'a>> {
        let (defaults, mut edits) = (&self.root["agents"]["defaults"], Vec::new());
        let known = defaults["models"].as_object().filter(|known| !known.is_empty());
        if known.is_some_and(|known| !known.contains_key(model)) {
            // Another model of the same provider is meant to run in the same way, on the same login.
            let provider = |name: &str| name.split('/').next().map(str::to_owned);
            let old =
                self.chain(id).into_iter().next().filter(|old| provider(old) == provider(model));
            let runtime =
                old.and_then(|old| defaults["models"][old]["agentRuntime"]["id"].as_str());
            let path = ["agents", "defaults", "models", model];
            edits.push(match runtime {
                Some(runtime) => {
                    ([&path[..], &["agentRuntime", "id"]].concat(), Change::Text(runtime))
                }
                None => (path.to_vec(), Change::Object),
            });
        }
        let allowed = defaults["modelPolicy"]["allow"].as_array().filter(|list| !list.is_empty());
        if allowed.is_some_and(|allowed| !allowed.contains(&Value::from(model))) {
            edits.push((vec!["agents", "defaults", "modelPolicy", "allow"], Change::Add(model)));
        }
        edits
    }
}

impl Models for Home {
    fn chain(&self, agent: &str) -> Result<Vec<String>> {
        Ok(Config::of_agent(self, agent)?.chain(agent))
    }

    fn check_name(&self, model: &str) -> Result<()> {
        match model.split_once('/') {
            Some((provider, name)) if !provider.is_empty() && !name.is_empty() => Ok(()),
            _ => Err(Error::new(ErrorKind::Invalid, format!("{model} names no provider"))
                .remedy("Write it as OpenClaw does, such as anthropic/claude-sonnet-4-6")),
        }
    }

    fn set_chain(&self, agent: &str, chain: &[String]) -> Result<Option<PathBuf>> {
        let config = Config::of_agent(self, agent)?;
        let edits = config.edits_for(agent, chain);
        let changes: Vec<_> = edits.iter().map(|(keys, change)| (&keys[..], *change)).collect();
        let (mut seen, mut backups) = (BTreeSet::new(), Vec::new());
        for (keys, _) in &changes {
            let file = edit::file_of(&self.config, keys)?;
            if seen.insert(file.clone()) {
                backups.extend(files::back_up_anew(&file, "bak-model-switch")?.map(|b| (file, b)));
            }
        }
        let outcome = edit::apply(&self.config, &changes).and_then(|()| {
            let overridden = Error::invalid(&self.config, "an $include hides the agent's model");
            (self.chain(agent)? == chain)
                .then_some(())
                .ok_or(overridden.remedy("Change it by hand"))
        });
        if outcome.is_err() {
            for (file, backup) in &backups {
                files::read(backup)?.map(|old| files::write(file, &old)).transpose()?;
            }
        }
        outcome.map(|()| backups.into_iter().next().map(|(_, backup)| backup))
    }
}
