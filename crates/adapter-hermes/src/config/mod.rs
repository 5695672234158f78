//! What `config.yaml` says about the model, the API and hooks.

pub mod edit;

use std::path::{Path, PathBuf};

use serde_json::Value;
use warden_core::{Error, Models, Result, WindowSource};
use warden_extract::claude::{LARGE_WINDOW, window_of};
use warden_host::files;

use crate::Home;

/// The parsed `config.yaml`. The default value stands for a config that is absent or could not be
/// read.
#[derive(Default)]
pub struct Config(Value);

pub fn path(home: &Home) -> PathBuf {
    home.folder.join("config.yaml")
}

fn parse(path: &Path, text: &str) -> Result<Value> {
    let fault = |cause: String| Error::invalid(path, cause).remedy("Correct the file");
    // The last of duplicate keys wins, as in Python. Errors must not quote the file, because it
    // holds API keys.
    let options = serde_saphyr::options! {
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        with_snippet: false,
    };
    match serde_saphyr::from_str_with_options(text, options) {
        Ok(root @ (Value::Object(_) | Value::Null)) => Ok(root),
        Ok(_) => Err(fault("it is not a YAML mapping".into())),
        Err(error) => Err(fault(format!("it is not valid YAML: {error}"))),
    }
}

fn load(path: &Path) -> Result<Value> {
    parse(path, &files::read_text(path)?.unwrap_or_default())
}

/// The context window that Hermes assumes for a Claude `model`. Unlike Claude Code, Hermes runs the
/// 4.6 models with their large window.
fn built_in_window(model: &str) -> Option<u64> {
    let name = model.replace('.', "-");
    let is_large =
        ["claude-opus-4-6", "claude-sonnet-4-6"].iter().any(|large| name.contains(large));
    if is_large { Some(LARGE_WINDOW) } else { window_of(model) }
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        load(&path(home)).map(Self)
    }

    pub fn model(&self) -> Option<&str> {
        let model = &self.0["model"];
        [model, &model["default"], &model["model"]]
            .into_iter()
            .filter_map(Value::as_str)
            .find(|name| !name.is_empty())
    }

    /// The context window of `model` and where the figure comes from, looked up in the same order
    /// as Hermes does. `is_default` means that the chat has not chosen its own model.
    pub fn window(
        &self,
        home: &Home,
        model: &str,
        is_default: bool,
    ) -> Option<(u64, WindowSource)> {
        let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
        let for_model = || {
            let overrides = self.0["model_overrides"].as_object().into_iter().flatten();
            let overrides = overrides.map(|(_, models)| &models[model]["context_window"]);
            let custom = self.0["custom_providers"].as_array().into_iter().flatten();
            let named = self.0["providers"].as_object().into_iter().flat_map(|all| all.values());
            let providers =
                custom.chain(named).map(|provider| &provider["models"][model]["context_length"]);
            overrides.filter_map(number).max().or_else(|| providers.filter_map(number).max())
        };
        // If several providers serve the model, use the largest window, because too small a window
        // would rotate the chat too soon.
        let cached = || {
            let cache = load(&home.folder.join("context_length_cache.yaml")).ok()?;
            let known = cache["context_lengths"].as_object()?.iter();
            known
                .filter(|(key, _)| key.starts_with(&format!("{model}@")))
                .filter_map(|(_, tokens)| number(tokens))
                .max()
        };
        let for_default = number(&self.0["model"]["context_length"]).filter(|_| is_default);
        let configured =
            for_default.or_else(for_model).map(|tokens| (tokens, WindowSource::Configured));
        configured
            .or_else(|| Some((cached()?, WindowSource::Reported)))
            .or_else(|| Some((built_in_window(model)?, WindowSource::Table)))
    }

    pub fn api_setting(&self, name: &str) -> Option<String> {
        let value = &self.0["platforms"]["api_server"]["extra"][name];
        value.as_str().map(str::to_owned).or_else(|| Some(value.as_u64()?.to_string()))
    }

    /// The commands of the hooks on `event`.
    pub fn hooks(&self, event: &str) -> impl Iterator<Item = &str> {
        let hooks = self.0["hooks"][event].as_array().into_iter().flatten();
        hooks.filter_map(|hook| hook["command"].as_str())
    }

    /// The value under these keys, or null.
    pub fn at(&self, keys: &[&str]) -> &Value {
        keys.iter().fold(&self.0, |value, key| &value[key])
    }

    pub fn accepts_every_hook(&self) -> bool {
        self.0["hooks_auto_accept"] == true
    }
}

/// Identifies the provider `name` at the base `url`. An empty `url` counts as none, because Hermes
/// writes that for a provider's usual server.
pub fn provider_at(name: &str, url: Option<&str>) -> String {
    warden_extract::provider_at(name, url.filter(|url| !url.is_empty()))
}

/// Only the primary model is read and changed. Hermes's fallbacks each have their own provider and
/// key, and are left alone.
impl Models for Home {
    fn chain(&self, agent: &str) -> Result<Vec<String>> {
        self.ensure_agent(agent)?;
        Ok(Config::load(self)?.model().map(str::to_owned).into_iter().collect())
    }

    /// Returns the provider that the config sets. In Hermes the part of a model's name before the
    /// slash is its maker, which need not be the provider that serves it.
    fn provider_of(&self, _agent: &str, _model: &str) -> Option<String> {
        let config = Config::load(self).ok()?;
        let [provider, url] =
            ["provider", "base_url"].map(|key| config.at(&["model", key]).as_str());
        Some(provider_at(provider?, url))
    }

    fn set_chain(&self, agent: &str, chain: &[String]) -> Result<Option<PathBuf>> {
        self.ensure_agent(agent)?;
        let change = chain.first().map(|model| edit::Change::Model(model));
        edit::apply(&path(self), change.as_slice(), |path| {
            files::back_up_anew(path, "bak-model-switch")
        })
    }
}
