//! What `openclaw.json` says about agents, the gateway and plugins.

mod discord;
pub mod edit;
mod load;
mod models;
mod senders;

use std::path::{Path, PathBuf};

use secrecy::SecretString;
use serde_json::Value;
use warden_core::{Env, Error, Result};

use crate::Home;

const DEFAULT_PORT: u16 = 18789;

/// The parsed `openclaw.json`. The default value stands for a config that could not be read, and
/// has no settings.
#[derive(Default)]
pub struct Config {
    root: Value,
    variables: Env,
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        Self::load_from(&home.config, home)
    }

    /// The copy that the gateway keeps of the last config that it accepted.
    pub fn last_good(home: &Home) -> Option<Self> {
        let config = Self::load_from(&home.config.with_added_extension("last-good"), home).ok()?;
        (!config.is_absent()).then_some(config)
    }

    fn load_from(path: &Path, home: &Home) -> Result<Self> {
        let fault = |cause| Err(Error::invalid(path, cause).remedy(load::REMEDY));
        let root = match load::file(path, 0)? {
            Some(root) if !root.is_object() => return fault("it is not a JSON object"),
            root => root.unwrap_or_default(),
        };
        let list = &root["agents"]["list"];
        let entries = &root["agents"]["entries"];
        let has_ids = |list: &Vec<Value>| list.iter().all(|agent| agent["id"].is_string());
        if !(list.is_null() || list.as_array().is_some_and(has_ids)) {
            return fault("agents.list is not a list of agents that each have an id");
        } else if !(entries.is_null() || entries.is_object()) {
            return fault("agents.entries is not an object keyed by agent id");
        }
        Ok(Self { variables: load::variables(&home.env, &home.state, &root), root })
    }

    /// Whether there is no file behind this config.
    pub fn is_absent(&self) -> bool {
        self.root.is_null()
    }

    /// The config as JSON text, for detecting that it has changed.
    pub fn text_form(&self) -> String {
        self.root.to_string()
    }

    fn text(&self, value: &Value) -> Option<String> {
        load::substitute(value.as_str()?, &self.variables).filter(|text| !text.trim().is_empty())
    }

    /// The id and settings of each agent in the config, whether in `agents.list` or in
    /// `agents.entries`.
    pub fn roster(&self) -> Vec<(String, &Value)> {
        let agents = &self.root["agents"];
        let listed = agents["list"].as_array().into_iter().flatten();
        let listed = listed.filter_map(|agent| Some((agent["id"].as_str()?, agent)));
        let keyed = agents["entries"].as_object().into_iter().flatten();
        let all = listed.chain(keyed.map(|(id, agent)| (id.as_str(), agent)));
        all.map(|(id, agent)| (id.trim().to_lowercase(), agent)).collect()
    }

    fn agent(&self, id: &str) -> Option<&Value> {
        self.roster().into_iter().find(|(known, _)| known == id).map(|(_, agent)| agent)
    }

    /// The agent's own `key`, or else the default for all agents.
    fn inherited(&self, id: &str, key: &str) -> &Value {
        let own = self.agent(id).map(|agent| &agent[key]).filter(|value| !value.is_null());
        own.unwrap_or(&self.root["agents"]["defaults"][key])
    }

    /// Whether the agent `id` counts as declared by the config. Returns `None` for an undeclared
    /// agent that is one of OpenClaw's subagent `pools`, which is not reported at all.
    pub fn declares(&self, id: &str, is_only_agent: bool, pools: &[String]) -> Option<bool> {
        let implied =
            id == "main" && self.roster().is_empty() && (!self.is_absent() || is_only_agent);
        if implied || self.agent(id).is_some() {
            return Some(true);
        }
        (!pools.iter().any(|pool| pool == id)).then_some(self.is_absent())
    }

    /// Whether a config file exists and declares the agent `id`.
    pub fn names(&self, id: &str) -> bool {
        !self.is_absent() && self.declares(id, false, &[]) == Some(true)
    }

    fn is_default_agent(&self, id: &str) -> bool {
        let roster = self.roster();
        let marked = roster.iter().find(|(_, agent)| agent["default"] == true);
        let first =
            roster.first().filter(|_| roster.len() == 1 || self.root["agents"]["list"].is_array());
        marked.or(first).map_or(roster.is_empty() && id == "main", |(default, _)| default == id)
    }

    pub fn workspace(&self, id: &str, home: &Home) -> PathBuf {
        let path = |value| self.text(value).map(|path| home.resolve(&path));
        let own = self.agent(id).and_then(|agent| path(&agent["workspace"]));
        own.unwrap_or_else(|| {
            match (path(&self.root["agents"]["defaults"]["workspace"]), self.is_default_agent(id)) {
                (Some(shared), true) => shared,
                (Some(shared), false) => shared.join(id),
                (None, true) => home.state.join("workspace"),
                (None, false) => home.state.join(format!("workspace-{id}")),
            }
        })
    }

    /// The real path of the folder in which the agent's turns run.
    pub fn run_folder(&self, id: &str, home: &Home) -> PathBuf {
        let moved = self.text(self.inherited(id, "cwd")).map(|path| home.resolve(&path));
        let folder = moved.unwrap_or_else(|| self.workspace(id, home));
        folder.canonicalize().unwrap_or(folder)
    }

    /// Where the agent's `sessions.json` is or would be.
    pub fn store(&self, id: &str, home: &Home) -> PathBuf {
        match self.text(&self.root["session"]["store"]) {
            Some(template) => home.resolve(&template.replace("{agentId}", id)),
            None => home.state.join("agents").join(id).join("sessions/sessions.json"),
        }
    }

    /// The external program, such as `claude-cli`, that runs the model that a chat `chose`, or else
    /// the agent's primary model. Returns `None` if OpenClaw runs the model itself.
    pub fn program_for(&self, id: &str, chose: Option<String>) -> Option<String> {
        let model = self.inherited(id, "model");
        let name = chose.or_else(|| self.text(model)).or_else(|| self.text(&model["primary"]))?;
        let tables = [self.inherited(id, "models"), &self.root["agents"]["defaults"]["models"]];
        let named =
            tables.into_iter().filter_map(|models| models[&name]["agentRuntime"]["id"].as_str());
        let provider = name.split('/').next().filter(|provider| provider.ends_with("-cli"));
        let is_anothers =
            |program: &&str| !matches!(*program, "auto" | "default" | "openclaw" | "pi");
        provider.into_iter().chain(named).find(is_anothers).map(str::to_owned)
    }

    pub fn runs_on_claude(&self, id: &str, chose: Option<String>) -> bool {
        self.program_for(id, chose).is_some_and(|program| program == "claude-cli")
    }

    /// The context window that the config sets for `model`: the smaller of the agent's
    /// `contextTokens` and the window given with the model or its provider. Returns `Some(None)` if
    /// the model is defined here without any window, so that OpenClaw uses its default, and `None`
    /// if the config says nothing about it.
    pub fn window(&self, id: &str, provider: &str, model: &str) -> Option<Option<u64>> {
        let cap = self.inherited(id, "contextTokens").as_u64();
        let provider = &self.root["models"]["providers"][provider];
        let Some(own) =
            provider["models"].as_array().and_then(|all| all.iter().find(|own| own["id"] == model))
        else {
            return cap.map(Some);
        };
        let set = [own, provider]
            .into_iter()
            .find_map(|at| at["contextTokens"].as_u64().or(at["contextWindow"].as_u64()));
        Some(set.into_iter().chain(cap).min())
    }

    pub fn base_url(&self, provider: &str) -> Option<&str> {
        self.root["models"]["providers"][provider]["baseUrl"].as_str()
    }

    pub fn port(&self, env: &Env) -> u16 {
        let configured =
            self.root["gateway"]["port"].as_u64().and_then(|port| port.try_into().ok());
        let from_env = env.get("OPENCLAW_GATEWAY_PORT").and_then(|port| port.parse().ok());
        from_env.or(configured).unwrap_or(DEFAULT_PORT)
    }

    /// The gateway's shared secret, and whether it is its `token` or its `password`.
    pub fn gateway_secret(&self) -> Option<(&'static str, SecretString)> {
        let auth = &self.root["gateway"]["auth"];
        let kinds =
            if auth["mode"] == "password" { ["password", "token"] } else { ["token", "password"] };
        kinds.into_iter().find_map(|kind| {
            let fallback = format!("OPENCLAW_GATEWAY_{}", kind.to_uppercase());
            let referenced = auth[kind]["id"].as_str().filter(|_| auth[kind]["source"] == "env");
            let variable =
                || self.variables.get(referenced.unwrap_or(&fallback)).map(str::to_owned);
            Some((kind, self.text(&auth[kind]).or_else(variable)?.into()))
        })
    }

    /// The agent's own number at `key`, or else the default for all agents.
    pub fn limit(&self, id: &str, key: &str) -> Option<u64> {
        self.inherited(id, key).as_u64()
    }

    pub fn skills(&self) -> &Value {
        &self.root["skills"]
    }

    pub fn skills_limit(&self, id: &str) -> Option<u64> {
        let own = &self.inherited(id, "skillsLimits")["maxSkillsPromptChars"];
        own.as_u64().or(self.skills()["limits"]["maxSkillsPromptChars"].as_u64())
    }

    /// The channels that are set up, and not turned off.
    pub fn channels(&self) -> Vec<String> {
        let all = self.root["channels"].as_object().into_iter().flatten();
        let is_on = |(id, channel): &(&String, &Value)| {
            let has_settings = channel.as_object().is_some_and(|own| !own.is_empty());
            has_settings
                && channel["enabled"] != false
                && !matches!(id.as_str(), "defaults" | "modelByChannel")
        };
        all.filter(is_on).map(|(id, _)| id.clone()).collect()
    }

    pub fn mcp_variables(&self, server: &str) -> Vec<(String, String)> {
        let all = self.root["mcp"]["servers"][server]["env"].as_object().into_iter().flatten();
        all.filter_map(|(name, value)| Some((name.clone(), self.text(value)?))).collect()
    }

    pub fn claude_backend(&self) -> &Value {
        &self.root["agents"]["defaults"]["cliBackends"]["claude-cli"]
    }

    pub fn plugins(&self) -> &Value {
        &self.root["plugins"]
    }
}
