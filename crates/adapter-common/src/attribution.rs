//! Maps a session's working folder to the name of an agent.

use std::path::{Path, PathBuf};

use glob::Pattern;
use warden_core::{Discovery, Env, Error};
use warden_host::files;

/// The rules that name the agent of a session after its working folder.
pub struct Attribution<'a> {
    rules: Vec<(Pattern, String)>,
    home: Option<&'a Path>,
}

impl<'a> Attribution<'a> {
    /// The file of rules that the settings in `discovery` name, or else the usual one.
    pub fn file_in(discovery: &Discovery) -> PathBuf {
        let named = discovery.settings.path("agent_path_map", &discovery.env);
        named.unwrap_or_else(|| (discovery.config_file)("agent-paths.env"))
    }

    /// Loads the `glob = name` rules in `file`. It also returns an error for each invalid line, or
    /// for a file that cannot be read.
    pub fn load(file: Option<&Path>, env: &'a Env) -> (Self, Vec<Error>) {
        let mut rules = Vec::new();
        let mut faults = Vec::new();
        let text = file
            .and_then(|file| files::read_written(file).map_err(|fault| faults.push(fault)).ok()?);
        for (number, line) in (1..).zip(text.unwrap_or_default().lines()) {
            let line = line.split('#').next().unwrap_or_default().trim();
            match rule(line, env) {
                Some(rule) => rules.push(rule),
                None if line.is_empty() => {}
                None => faults.extend(file.map(|file| {
                    Error::invalid(file, format!("line {number} is not of the form `glob = name`"))
                        .remedy("Correct that line")
                })),
            }
        }
        (Self { rules, home: env.home() }, faults)
    }

    /// The agent of a session that works in `folder`.
    pub fn agent(&self, folder: Option<&str>) -> String {
        let Some(folder) = folder else { return "unknown".into() };
        let of_gateway =
            folder.split_once("/.openclaw/agents/").and_then(|(_, rest)| rest.split('/').next());
        let by_rule =
            || self.rules.iter().find(|(glob, _)| glob.matches(folder)).map(|(_, name)| &**name);
        let otherwise = if self.home == Some(Path::new(folder)) { "home" } else { "unknown" };
        of_gateway.filter(|id| !id.is_empty()).or_else(by_rule).unwrap_or(otherwise).to_owned()
    }
}

fn bare(text: &str) -> &str {
    text.trim().trim_matches(['"', '\''])
}

fn rule(line: &str, env: &Env) -> Option<(Pattern, String)> {
    let (glob, name) = line.split_once('=').map(|(glob, name)| (bare(glob), bare(name)))?;
    // Drop a trailing slash from the glob, because no working folder ends in one.
    let glob = glob.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(glob);
    let in_home = ["~", "$HOME", "${HOME}"].iter().find_map(|home| glob.strip_prefix(home));
    let mut glob = match in_home.zip(env.get("HOME")) {
        Some((rest, home)) => Pattern::escape(home) + rest,
        None => glob.to_owned(),
    };
    // Collapse `**` to `*`. A single star already matches slashes, and the glob parser accepts `**`
    // only as a whole path component.
    while glob.contains("**") {
        glob = glob.replace("**", "*");
    }
    (!glob.is_empty() && !name.is_empty()).then_some((Pattern::new(&glob).ok()?, name.to_owned()))
}
