//! Our plugin in the gateway: its files, and calls to it over its Unix socket.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use warden_core::time::between;
use warden_core::{Error, ErrorKind, Liveness, Result, Timestamp};
use warden_host::files;

use crate::Home;
use crate::config::Config;
use crate::gateway::Gateway;

pub const NAME: &str = "session-warden";
pub const FILES: [(&str, &str); 5] = [
    ("shared.py", include_str!("../plugin/shared.py")),
    ("brake.py", include_str!("../plugin/brake.py")),
    ("command.py", include_str!("../plugin/command.py")),
    ("plugin.yaml", include_str!("../plugin/plugin.yaml")),
    ("__init__.py", include_str!("../plugin/__init__.py")),
];
/// The extra time that the plugin is given on top of the `seconds` that a request allows the model.
const SLACK: Duration = Duration::from_secs(30);
/// The longest that a gateway takes to load its plugins after it has written its pid file.
const LOADS_WITHIN: Duration = Duration::from_secs(60);

/// The file that the plugin writes once it listens on its socket, to announce which gateway has
/// loaded it.
#[derive(Deserialize)]
pub struct SignIn {
    pid: u32,
    /// Hermes's version.
    pub version: String,
    /// Whether the loaded plugin can refuse and stop turns. It may be older than the files on disk,
    /// because a gateway keeps the plugin that it started with.
    #[serde(default)]
    pub brakes: bool,
    /// Whether the loaded plugin answers `/warden`, and Hermes names an owner who may write it.
    #[serde(default)]
    pub has_chat_command: bool,
}

pub fn folder(home: &Home) -> PathBuf {
    home.folder.join("plugins").join(NAME)
}

/// The paths of the files that the running plugin creates: its sign-in file and its socket.
pub fn runtime_files(home: &Home) -> [PathBuf; 2] {
    ["plugin.json", "plugin.sock"].map(|name| home.own_folder().join(name))
}

pub fn is_enabled(config: &Config) -> bool {
    config.at(&["plugins", "enabled"]).as_array().is_some_and(|names| names.contains(&NAME.into()))
}

/// The path and correct content of each plugin file that is missing or from another release.
pub fn outdated_files(home: &Home) -> Vec<(PathBuf, &'static str)> {
    let wanted = FILES.into_iter().map(|(name, text)| (folder(home).join(name), text));
    wanted
        .filter(|(path, text)| files::read_text(path).ok().flatten().as_deref() != Some(text))
        .collect()
}

/// The plugin's sign-in file, if the current process of `gateway` wrote it.
pub fn sign_in(gateway: &Gateway) -> Option<SignIn> {
    let [path, _] = runtime_files(&gateway.home);
    let sign_in: SignIn = files::read_json(&path)?;
    (gateway.process != Liveness::Gone && gateway.pid == Some(sign_in.pid)).then_some(sign_in)
}

/// Sends `request` to the plugin, and returns its answer. The error is `Unsupported` if trying
/// again would not help.
pub fn call(gateway: &Gateway, request: &Value) -> Result<Value> {
    let later =
        |why: &str| Error::new(ErrorKind::Unavailable, format!("Hermes cannot be reached: {why}"));
    if sign_in(gateway).is_none() {
        let is_starting = gateway.process == Liveness::Gone
            || gateway.started_at.is_some_and(|at| between(at, Timestamp::now()) < LOADS_WITHIN);
        let is_installed = Config::load(&gateway.home).is_ok_and(|config| is_enabled(&config));
        return Err(match is_starting && is_installed {
            true => later("its gateway has not started yet"),
            false => Error::unsupported("be called without its plugin"),
        });
    }
    let deadline = Duration::from_secs(request["seconds"].as_u64().unwrap_or(60)) + SLACK;
    let exchange = || {
        let [_, socket] = runtime_files(&gateway.home);
        let mut stream = UnixStream::connect(socket)?;
        let mut line = String::new();
        stream.set_read_timeout(Some(deadline))?;
        stream.set_write_timeout(Some(deadline))?;
        stream.write_all(format!("{request}\n").as_bytes())?;
        BufReader::new(stream).read_line(&mut line)?;
        std::io::Result::Ok(serde_json::from_str::<Value>(&line)?)
    };
    let answer = exchange().map_err(|error| later(&error.to_string()))?;
    let why = answer["error"].as_str().unwrap_or_default();
    match answer["outcome"].as_str() {
        Some("done" | "failed") => Ok(answer),
        Some("later") => Err(later(why)),
        _ => Err(Error::new(ErrorKind::Unsupported, format!("Hermes's plugin refused: {why}"))),
    }
}
