//! Loads a JSON5 config into one value, resolving its includes and variables.

use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use serde_json::Value;
use warden_core::{Env, Error, Result};
use warden_host::files;

pub(super) const INCLUDE: &str = "$include";
pub(super) const MAX_INCLUDE_DEPTH: usize = 10;
pub(super) const REMEDY: &str = "Correct the file; `openclaw doctor` can help";

/// Parser options that match OpenClaw's. By default the parser accepts a missing comma, which
/// OpenClaw rejects.
pub(super) fn json5() -> ParseOptions {
    ParseOptions { allow_missing_commas: false, ..ParseOptions::default() }
}

pub(super) fn syntax_error(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::invalid(path, format!("it is not valid JSON5: {error}")).remedy(REMEDY)
}

/// The content of `path` with its includes in place, or `None` if there is no such file.
pub(super) fn file(path: &Path, depth: usize) -> Result<Option<Value>> {
    let Some(text) = files::read_text(path)? else { return Ok(None) };
    let value = jsonc_parser::parse_to_serde_value(&text, &json5());
    with_includes(value.map_err(|error| syntax_error(path, error))?, path, depth).map(Some)
}

/// The files that an `$include` in `from` names.
pub(super) fn included_paths(include: &Value, from: &Path) -> Result<Vec<PathBuf>> {
    let names = include.as_array().map_or(std::slice::from_ref(include), Vec::as_slice);
    let path = |name: &Value| Some(from.with_file_name(name.as_str()?));
    let wrong = || Error::invalid(from, "$include takes a path or a list of paths").remedy(REMEDY);
    names.iter().map(path).collect::<Option<_>>().ok_or_else(wrong)
}

fn with_includes(value: Value, from: &Path, depth: usize) -> Result<Value> {
    let fault = |cause: String| Error::invalid(from, cause).remedy(REMEDY);
    let mut object = match value {
        Value::Object(object) => object,
        Value::Array(list) => {
            return list.into_iter().map(|v| with_includes(v, from, depth)).collect();
        }
        other => return Ok(other),
    };
    let mut merged = Value::Null;
    if let Some(include) = object.remove(INCLUDE) {
        if depth == MAX_INCLUDE_DEPTH {
            return Err(fault(format!("its includes are circular or over {depth} deep")));
        }
        for path in included_paths(&include, from)? {
            let missing = || fault(format!("it includes {}, which does not exist", path.display()));
            merge(&mut merged, file(&path, depth + 1)?.ok_or_else(missing)?);
        }
        if object.is_empty() {
            return Ok(merged);
        }
    }
    let own = object.into_iter().map(|(key, value)| Ok((key, with_includes(value, from, depth)?)));
    merge(&mut merged, Value::Object(own.collect::<Result<_>>()?));
    Ok(merged)
}

fn merge(into: &mut Value, from: Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => {
            from.into_iter()
                .for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(into), Value::Array(from)) => into.extend(from),
        (into, from) => *into = from,
    }
}

/// The variables that the gateway would see. Its environment takes precedence, then the state
/// folder's `.env`, then the config's `env`.
pub(super) fn variables(env: &Env, state: &Path, config: &Value) -> Env {
    let from_file = files::dotenv(&state.join(".env"));
    let tables = [&config["env"], &config["env"]["vars"]].into_iter().filter_map(Value::as_object);
    let from_config =
        tables.flatten().filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)));
    from_config
        .chain(from_file.iter())
        .chain(env.iter())
        .filter(|(_, value)| !value.is_empty())
        .collect()
}

/// `text` with each `${NAME}` replaced, or `None` if one of them is not set.
pub(super) fn substitute(text: &str, variables: &Env) -> Option<String> {
    let mut done = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${")
        && let Some((name, after)) = after.split_once('}')
    {
        done += &match before.strip_suffix('$') {
            Some(before) => format!("{before}${{{name}}}"),
            None => format!("{before}{}", variables.get(name)?),
        };
        rest = after;
    }
    Some(done + rest)
}
