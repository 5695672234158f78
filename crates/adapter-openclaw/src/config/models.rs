//! Reading and changing an agent's models.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;
use warden_core::{Error, ErrorKind, Models, Result};
use warden_host::files;

use super::Config;
use super::edit::{self, Change};
use crate::Home;
use crate::installation::Installation;
use crate::store::Store;

type Edit<'a> = (Vec<&'a str>, Change<'a>);

impl Config {
    fn of_agent(home: &Home, id: &str) -> Result<Self> {
        let unknown = || Error::new(ErrorKind::NotFound, format!("OpenClaw has no agent {id}"));
        Some(Self::load(home)?).filter(|config| config.names(id)).ok_or_else(unknown)
    }

    /// The agent's primary model and then its fallbacks. The names are not expanded, so that a
    /// `${VARIABLE}` among them can be written back.
    fn chain(&self, id: &str) -> Vec<String> {
        let model = self.inherited(id, "model");
        let fallbacks = model["fallbacks"].as_array().into_iter().flatten();
        let names = [model, &model["primary"]].into_iter().chain(fallbacks);
        names.filter_map(|name| Some(name.as_str()?.to_owned())).collect()
    }

    /// The path of keys to the agent's own settings. An agent that the config does not list is the
    /// only agent, so its settings are the defaults.
    fn agent_path<'a>(&self, id: &'a str) -> Vec<&'a str> {
        let agents = &self.root["agents"];
        match (self.agent(id), agents["entries"].get(id)) {
            (None, _) => vec!["agents", "defaults"],
            (_, None) => vec!["agents", "list", id],
            (_, Some(_)) => vec!["agents", "entries", id],
        }
    }

    fn edits_for<'a>(&'a self, id: &'a str, chain: &'a [String]) -> Vec<Edit<'a>> {
        let Some((primary, fallbacks)) = chain.split_first() else { return Vec::new() };
        let path = [&self.agent_path(id)[..], &["model"]].concat();
        let below = |key| [&path[..], &[key]].concat();
        let mut edits = vec![
            (path.clone(), Change::Object),
            (below("primary"), Change::Text(primary)),
            (below("fallbacks"), Change::List(fallbacks)),
        ];
        if !self.chain(id).contains(primary) {
            edits.extend(self.allowlist_edits(id, primary));
        }
        edits
    }

    /// The edits that add `model` to each of the config's lists of allowed models that lacks it.
    fn allowlist_edits<'a>(&'a self, id: &'a str, model: &'a str) -> Vec<Edit<'a>> {
        let defaults = &self.root["agents"]["defaults"];
        let mut edits = Vec::new();
        let own = self.agent(id).map(|agent| (self.agent_path(id), &agent["models"]));
        let tables = own.into_iter().chain([(vec!["agents", "defaults"], &defaults["models"])]);
        let tables: Vec<_> =
            tables.filter_map(|(path, table)| Some((path, table.as_object()?))).collect();
        let written = self.chain(id).into_iter().next().unwrap_or_default();
        let mut entries = tables.iter().flat_map(|(_, table)| table.iter());
        let old = entries
            .find(|(_, entry)| entry["alias"] == *written)
            .map_or(&written, |(name, _)| name);
        // A new model from the same provider inherits the old model's `agentRuntime`, so that it
        // runs in the same way and on the same login.
        let is_sibling = old.split('/').next() == model.split('/').next();
        for (path, table) in
            tables.iter().filter(|(_, table)| !table.is_empty() && !table.contains_key(model))
        {
            let runtime = table.get(old).and_then(|entry| entry["agentRuntime"]["id"].as_str());
            let path = [path, &["models", model][..]].concat();
            edits.push(match runtime.filter(|_| is_sibling) {
                Some(runtime) => {
                    ([&path[..], &["agentRuntime", "id"]].concat(), Change::Text(runtime))
                }
                None => (path, Change::Object),
            });
        }
        let allowed = defaults["modelPolicy"]["allow"].as_array().filter(|list| !list.is_empty());
        if allowed.is_some_and(|allowed| !allowed.contains(&Value::from(model))) {
            edits.push((vec!["agents", "defaults", "modelPolicy", "allow"], Change::Add(model)));
        }
        edits
    }
}

impl Models for Installation {
    fn chain(&self, agent: &str) -> Result<Vec<String>> {
        Ok(Config::of_agent(&self.home, agent)?.chain(agent))
    }

    /// True for an agent with a chat on a channel under an older gateway. That gateway reloads its
    /// config, but its channels keep the config that they started with.
    fn needs_restart(&self, id: &str) -> bool {
        let mut agents =
            self.agents().0.into_iter().filter(|agent| agent.id == id && !self.home.offline);
        agents.any(|agent| {
            matches!(agent.store, Store::Json(_))
                && agent.chats().any(|(_, entry)| entry.has_route())
        })
    }

    fn check_name(&self, model: &str) -> Result<()> {
        match model.split_once('/') {
            Some((provider, name)) if !provider.is_empty() && !name.is_empty() => Ok(()),
            _ => Err(Error::new(ErrorKind::Invalid, format!("{model} names no provider"))
                .remedy("Write it as OpenClaw does, such as anthropic/claude-sonnet-4-6")),
        }
    }

    fn provider_of(&self, agent: &str, model: &str) -> Option<String> {
        let config = self.trusted_config().ok()?;
        let name = config.text(&model.into())?;
        let tables =
            [config.inherited(agent, "models"), &config.root["agents"]["defaults"]["models"]];
        let mut entries = tables.into_iter().filter_map(Value::as_object).flatten();
        let aliased = entries.find(|(_, entry)| entry["alias"] == *name).map(|(full, _)| full);
        let provider = aliased.unwrap_or(&name).split_once('/')?.0.to_lowercase();
        Some(if provider == "claude-cli" { "anthropic".into() } else { provider })
    }

    fn inherits(&self, agent: &str) -> bool {
        let has_none =
            |config: Config| config.agent(agent).is_some_and(|own| own["model"].is_null());
        Config::load(&self.home).is_ok_and(has_none)
    }

    fn inherit(&self, agent: &str) -> Result<Option<PathBuf>> {
        let config = Config::of_agent(&self.home, agent)?;
        let path = [&config.agent_path(agent)[..], &["model"]].concat();
        self.edit_models(
            &Vec::from_iter(config.agent(agent).map(|_| (path, Change::Unset))),
            || Ok(true),
        )
    }

    fn set_chain(&self, agent: &str, chain: &[String]) -> Result<Option<PathBuf>> {
        let config = Config::of_agent(&self.home, agent)?;
        self.edit_models(&config.edits_for(agent, chain), || Ok(self.chain(agent)? == chain))
    }
}

impl Installation {
    /// Applies `edits` to the config, and restores the old files if that fails or `worked` returns
    /// false. Returns the path of the first backup.
    fn edit_models(
        &self,
        edits: &[Edit<'_>],
        worked: impl Fn() -> Result<bool>,
    ) -> Result<Option<PathBuf>> {
        let changes: Vec<_> = edits.iter().map(|(keys, change)| (&keys[..], *change)).collect();
        let mut seen = BTreeSet::new();
        let mut backups = Vec::new();
        for (keys, _) in &changes {
            let file = edit::file_of(&self.home.config, keys)?;
            if seen.insert(file.clone()) {
                backups.extend(files::back_up_anew(&file, "bak-model-switch")?.map(|b| (file, b)));
            }
        }
        let outcome = edit::apply(&self.home.config, &changes).and_then(|()| {
            let overridden =
                Error::invalid(&self.home.config, "an $include hides the agent's model");
            worked()?.then_some(()).ok_or(overridden.remedy("Change it by hand"))
        });
        if outcome.is_err() {
            for (file, backup) in &backups {
                files::read(backup)?.map(|old| files::write(file, &old)).transpose()?;
            }
        }
        outcome.map(|()| backups.into_iter().next().map(|(_, backup)| backup))
    }
}
