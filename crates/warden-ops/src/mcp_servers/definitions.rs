//! Reads the definitions of MCP servers from `mcp-servers.toml`, or from the bash tool's
//! `mcp-servers.env`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml_edit::{Document, Item};
use warden_config::{Setup, line_at};
use warden_core::{Error, Result};
use warden_host::{files, find_program};

/// The definition of one MCP server: how to start it, and where it listens.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// The server's name.
    pub name: String,
    /// The loopback port that the server listens on.
    pub port: u16,
    pub(super) command: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) folder: Option<PathBuf>,
    pub(super) start_seconds: u64,
}

/// A function that returns the environment variables that a gateway's config sets for the named
/// server.
pub type Variables<'a> = &'a dyn Fn(&str) -> Vec<(String, String)>;
/// A result whose error is a line number and a message.
type LineResult<T> = std::result::Result<T, (usize, String)>;

const START_SECONDS: u64 = 60;

/// Reads and validates the server definitions. With `is_for_start`, it also checks that each
/// server's program and working folder exist.
pub fn read(
    setup: &Setup,
    variables: Variables<'_>,
    is_for_start: bool,
) -> Result<Vec<Definition>> {
    let own = setup.folders.config.join("mcp-servers.toml");
    let inherited = setup.folders.list("mcp-servers.env");
    let program = &setup.settings.config.fleet.mcp_binary;
    let of_bash = |name: &str, port: u16| Definition {
        name: name.into(),
        port,
        command: [program, "--transport", "http", "--port", &port.to_string(), "--disable-auth"]
            .map(Into::into)
            .into(),
        env: variables(name).into_iter().collect(),
        folder: None,
        start_seconds: START_SECONDS,
    };
    let checked = |path: &Path, found: LineResult<Vec<(usize, Definition)>>| {
        found
            .and_then(|all| {
                all.iter()
                    .filter(|_| is_for_start)
                    .try_for_each(|one| can_start(one, setup))
                    .map(|()| all)
            })
            .and_then(distinct)
            .map_err(|(line, cause)| {
                Error::invalid(path, format!("line {line}: {cause}"))
                    .remedy("Correct it. No server was touched")
            })
    };
    if let Some(text) = files::read_written(&own)? {
        checked(&own, in_toml(&text, setup))
    } else if let Some(text) = files::read_written(&inherited)? {
        let pairs = in_shell(&text).map(|pairs| {
            pairs.into_iter().map(|(line, name, port)| (line, of_bash(&name, port))).collect()
        });
        checked(&inherited, pairs)
    } else {
        let is_there =
            program.contains('/') || find_program(program, &setup.settings.env).is_some();
        Ok(Vec::from_iter(is_there.then(|| of_bash("notion", 4001))))
    }
}

fn can_start((line, server): &(usize, Definition), setup: &Setup) -> LineResult<()> {
    let env = &setup.settings.env;
    let program = server.command.first().map_or("", String::as_str);
    let folder = server.folder.clone().unwrap_or_else(|| env.expand("~/"));
    let env = server.env.iter().fold(env.clone(), |env, (name, value)| env.with(name, value));
    let is_there = if program.contains('/') {
        folder.join(program).is_file()
    } else {
        find_program(program, &env).is_some()
    };
    match (folder.is_dir(), is_there) {
        (false, _) => Err((*line, format!("the cwd of {} is not a folder", server.name))),
        (_, false) => Err((*line, format!("{} runs {program}, which is not found", server.name))),
        _ => Ok(()),
    }
}

fn distinct(all: Vec<(usize, Definition)>) -> LineResult<Vec<Definition>> {
    for (at, (line, one)) in all.iter().enumerate() {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        if one.name.is_empty() || one.name.starts_with('-') || !one.name.chars().all(is_plain) {
            return Err((
                *line,
                format!("the name {:?} is not made of letters, digits, - and _", one.name),
            ));
        } else if let Some((_, other)) =
            all[..at].iter().find(|(_, other)| other.port == one.port || other.name == one.name)
        {
            return Err((
                *line,
                format!("{} has the name or the port of {}", one.name, other.name),
            ));
        }
    }
    Ok(all.into_iter().map(|(_, one)| one).collect())
}

fn in_toml(text: &str, setup: &Setup) -> LineResult<Vec<(usize, Definition)>> {
    let document = Document::parse(text)
        .map_err(|error| (line_at(text, error.span()), error.message().trim().to_owned()))?;
    let server = |(name, item): (&str, &Item)| {
        let line = line_at(text, item.span());
        let table = item
            .as_table_like()
            .ok_or((line, format!("{name} is not a table such as [{name}]")))?;
        let mut server =
            Definition { name: name.into(), start_seconds: START_SECONDS, ..Definition::default() };
        for (key, value) in table.iter() {
            set(&mut server, key, value, setup)
                .map_err(|wanted| (line_at(text, value.span()), format!("{key} {wanted}")))?;
        }
        match server.port == 0 || server.command.is_empty() {
            true => Err((line, format!("{name} needs a command and a port"))),
            false => Ok((line, server)),
        }
    };
    document.iter().map(server).collect()
}

fn set(
    server: &mut Definition,
    key: &str,
    value: &Item,
    setup: &Setup,
) -> std::result::Result<(), &'static str> {
    let number = value.as_integer().filter(|number| *number > 0);
    match key {
        "port" => {
            server.port =
                number.and_then(|port| port.try_into().ok()).ok_or("must be from 1 to 65535")?
        }
        "start_seconds" => {
            server.start_seconds = number
                .filter(|seconds| *seconds <= 3600)
                .ok_or("must be from 1 to 3600")?
                .unsigned_abs()
        }
        "cwd" => {
            server.folder =
                Some(setup.settings.env.expand(value.as_str().ok_or("must be a folder")?))
        }
        "command" => {
            let words =
                || value.as_array()?.iter().map(|word| word.as_str().map(Into::into)).collect();
            let line = value.as_str().filter(|line| !line.trim().is_empty());
            let command =
                line.map(|line| ["/bin/sh", "-c", line].map(Into::into).into()).or_else(words);
            server.command = command.ok_or("must be a line for the shell, or a list of words")?;
        }
        "env" => {
            let pair =
                |(name, value): (&str, &Item)| Some((name.to_owned(), value.as_str()?.to_owned()));
            server.env = value
                .as_table_like()
                .and_then(|table| table.iter().map(pair).collect())
                .ok_or("must be a table of texts")?;
        }
        _ => return Err("is not one of command, port, env, cwd and start_seconds"),
    }
    Ok(())
}

/// Parses the entries of the bash array `MCP_SERVERS` into their line number, name and port. No
/// shell code is run.
fn in_shell(text: &str) -> LineResult<Vec<(usize, String, u16)>> {
    let mut found = Vec::<(usize, String, u16)>::new();
    let mut opened_at = None;
    for (line, words) in (1..).zip(text.lines()) {
        let words = words.replace(['"', '\''], "").replace('(', "( ").replace(')', " )");
        for word in words.split_whitespace().take_while(|word| !word.starts_with('#')) {
            let entry =
                if opened_at.is_some() { Some(word) } else { word.strip_prefix("MCP_SERVERS") };
            match (word, entry.and_then(|entry| entry.strip_prefix('[')?.split_once("]="))) {
                (_, Some((name, port))) => {
                    let port = port
                        .parse()
                        .ok()
                        .filter(|port| *port > 0)
                        .ok_or((line, format!("the port of {name} must be from 1 to 65535")))?;
                    found.retain(|(_, earlier, _)| earlier != name);
                    found.push((line, name.into(), port));
                }
                ("MCP_SERVERS=(" | "MCP_SERVERS+=(", _) => opened_at = Some(line),
                (")", _) if opened_at.take().is_some() => {}
                ("declare" | "-A" | "-gA" | "MCP_SERVERS", _) => {}
                _ => {
                    return Err((
                        line,
                        format!(
                            "{word} is not an entry such as [name]=4001, and nothing else is read here"
                        ),
                    ));
                }
            }
        }
    }
    opened_at.map_or(Ok(found), |line| Err((line, "this bracket is never closed".into())))
}
