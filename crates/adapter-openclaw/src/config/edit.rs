//! Edits that keep the comments, order and layout of the config.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::Value;
use warden_core::{Error, Result};
use warden_host::files;

use super::load::{self, INCLUDE, MAX_INCLUDE_DEPTH};

/// A placeholder for a list item that is being removed. Removing the item directly would also
/// remove its comment, so it is replaced by this text, which is then cut from the output.
const VACATED: &str = "session-warden: vacated";

/// One change to the key at the end of a path of keys. Where the path goes through a list, a key
/// selects the item with that `id`.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// Sets the key to true, creating any missing parent objects.
    Enable,
    /// Sets the key to false, creating any missing parent objects.
    Disable,
    /// Sets the key to this text.
    Text(&'a str),
    /// Sets the key to this list.
    List(&'a [String]),
    /// Sets the key to an empty object, unless it already holds an object.
    Object,
    /// Removes the key, and any parent objects that this leaves empty.
    Remove,
    /// Removes the key, and keeps its parent objects.
    Unset,
    /// Adds a name to the list at the key.
    Add(&'a str),
    /// Removes a name from the list at the key.
    Drop(&'a str),
}

/// Makes the changes, each in the file that holds its key, with one write for each file.
pub fn apply(config: &Path, changes: &[(&[&str], Change<'_>)]) -> Result<()> {
    let mut by_file: Vec<(PathBuf, Vec<_>)> = Vec::new();
    for (keys, change) in changes {
        let (file, keys) = owner(config, keys, 0)?;
        match by_file.iter_mut().find(|(known, _)| *known == file) {
            Some((_, list)) => list.push((keys, *change)),
            None => by_file.push((file, vec![(keys, *change)])),
        }
    }
    for (file, changes) in by_file {
        files::update(&file, |old| {
            let text = files::as_text(&file, old.unwrap_or(b"{}\n"))?;
            let json = text.trim_start_matches('\u{feff}');
            let root = parse(json, &file)?;
            for (keys, change) in &changes {
                let done = root.object_value().and_then(|object| change_in(&object, keys, *change));
                let cause = || format!("{} has an unexpected form", keys.join("."));
                done.ok_or_else(|| Error::invalid(&file, cause()).remedy(load::REMEDY))?;
            }
            let new = root.to_string().replace(&format!("\"{VACATED}\""), "");
            parse(&new, &file)?;
            Ok(Some(format!("{}{new}", &text[..text.len() - json.len()]).into_bytes()))
        })?;
    }
    // Touch the main config so that it is reloaded, because an older gateway does not watch
    // included files.
    files::touch(config)
}

/// The file that a change to `keys` is made in.
pub fn file_of(config: &Path, keys: &[&str]) -> Result<PathBuf> {
    owner(config, keys, 0).map(|(file, _)| file)
}

fn has_id(item: &Value, id: &str) -> bool {
    item["id"].as_str().is_some_and(|own| own.trim().eq_ignore_ascii_case(id))
}

fn parse(text: &str, path: &Path) -> Result<CstRootNode> {
    CstRootNode::parse(text, &load::json5()).map_err(|error| load::syntax_error(path, error))
}

/// The file in which `keys` is or should be defined, and the rest of the path within that file.
fn owner<'k>(file: &Path, keys: &'k [&'k str], depth: usize) -> Result<(PathBuf, &'k [&'k str])> {
    let text = files::read_text(file)?.unwrap_or_default();
    let mut value = &parse(&text, file)?.to_serde_value().unwrap_or_default();
    for (at, key) in keys.iter().enumerate() {
        let listed = || value.as_array()?.iter().find(|item| has_id(item, key));
        match (value.get(key).or_else(listed), value.get(INCLUDE)) {
            (Some(inner), _) => value = inner,
            (None, Some(include)) if depth < MAX_INCLUDE_DEPTH => {
                let paths = load::included_paths(include, file)?;
                let defines = |path: &&PathBuf| {
                    load::file(path, 0)
                        .is_ok_and(|value| value.is_some_and(|v| v.get(key).is_some()))
                };
                // A new key goes into an include only if that include is the whole object.
                let whole = value.as_object().is_some_and(|object| object.len() == 1) && at > 0;
                match paths.iter().rfind(defines).or(paths.last().filter(|_| whole)) {
                    Some(path) => return owner(path, &keys[at..], depth + 1),
                    None => break,
                }
            }
            _ => break,
        }
    }
    Ok((file.to_owned(), keys))
}

/// Applies `change` at the path `keys` below `object`. Returns `None` if a value on the path has an
/// unexpected type.
fn change_in(object: &CstObject, keys: &[&str], change: Change<'_>) -> Option<()> {
    let (key, rest) = keys.split_first()?;
    let found = object.get(key);
    match (change, found) {
        (Change::Remove | Change::Unset | Change::Drop(_), None) => {}
        (change, Some(found))
            if rest.len() > 1
                && let Some(list) = found.array_value() =>
        {
            let named = |item: &CstNode| item.to_serde_value().is_some_and(|v| has_id(&v, rest[0]));
            change_in(&list.elements().into_iter().find(named)?.as_object()?, &rest[1..], change)?;
        }
        (change, _) if !rest.is_empty() => {
            let inner = object.object_value_or_create(key)?;
            change_in(&inner, rest, change)?;
            let is_empty = inner.to_string().trim_matches(['{', '}']).trim().is_empty();
            if is_empty && !matches!(change, Change::Unset) {
                object.get(key)?.remove();
            }
        }
        (Change::Enable, _) => set(object, key, CstInputValue::Bool(true)),
        (Change::Disable, _) => set(object, key, CstInputValue::Bool(false)),
        (Change::Text(text), _) => set(object, key, text.into()),
        (Change::List(names), _) => {
            set_list(&object.array_value_or_create(key)?, names);
        }
        (Change::Object, _) => drop(object.object_value_or_set(key)),
        (Change::Remove | Change::Unset, Some(found)) => found.remove(),
        (Change::Add(name), _) => drop(object.array_value_or_create(key)?.append(name.into())),
        (Change::Drop(name), Some(found)) => {
            let named = found.array_value()?.elements().into_iter();
            named
                .filter(|item| item.to_serde_value() == Some(Value::from(name)))
                .for_each(|item| item.remove());
        }
    }
    Some(())
}

fn set(object: &CstObject, key: &str, value: CstInputValue) {
    match object.get(key) {
        Some(found) => found.set_value(value),
        None => drop(object.append(key, value)),
    }
}

/// Makes `list` hold exactly `names`, without touching the items that can stay in place.
fn set_list(list: &CstArray, names: &[String]) {
    let has_comments = ["//", "/*"].iter().any(|opening| list.to_string().contains(opening));
    let mut items = list.elements();
    let mut at = 0;
    let mut leaving = Vec::new();
    for name in names {
        match items.iter().position(|item| item.to_serde_value().is_some_and(|own| own == **name)) {
            Some(gap) => {
                leaving.extend(items.drain(..=gap).take(gap));
                at += gap;
            }
            None => drop(list.insert(at, name.as_str().into())),
        }
        at += 1;
    }
    for item in leaving.into_iter().chain(items) {
        match item.as_string_lit().filter(|_| has_comments) {
            Some(text) => {
                text.set_raw_value(format!("\"{VACATED}\""));
                item.trailing_comma().into_iter().for_each(|comma| CstNode::from(comma).remove());
            }
            None => item.remove(),
        }
    }
}
