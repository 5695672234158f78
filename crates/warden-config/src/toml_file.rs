//! Reads and edits `config.toml`. Edits keep the user's comments and layout.

use std::path::{Path, PathBuf};

use toml_edit::{Document, DocumentMut, Item, Table, TableLike};
use warden_core::{Error, ErrorKind, Result};
use warden_host::{Lock, files};

use super::Config;
use super::catalog::Catalog;
use super::layers::{Place, RawValue};
use super::value::{Field, text_of};

fn parse<'a>(path: &Path, text: &'a str) -> Result<Document<&'a str>> {
    Document::parse(text).map_err(|error| {
        let line = line_at(text, error.span());
        let cause = format!("line {line}: it is not valid TOML: {}", error.message().trim());
        Error::invalid(path, cause).remedy(
            "Write it as key = \"value\", with the quotes, or start over with `session-warden config reset`",
        )
    })
}

/// The number of the line of `text` in which `span` starts.
pub fn line_at(text: &str, span: Option<std::ops::Range<usize>>) -> usize {
    text.bytes().take(span.map_or(0, |span| span.start)).filter(|byte| *byte == b'\n').count() + 1
}

/// The settings in the file at `path`.
pub fn read(catalog: &Catalog, path: &Path) -> Result<Vec<RawValue>> {
    let text = files::read_written(path)?.unwrap_or_default();
    let document = parse(path, &text)?;
    let mut leaves = Vec::new();
    collect_leaves(document.as_table(), "", &mut leaves);
    let breaks: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
    let given = |(name, item): (String, &Item)| {
        let span = item.span().unwrap_or_default();
        let line = breaks.partition_point(|at| *at < span.start) + 1;
        let fault =
            |cause: &dyn std::fmt::Display| Error::invalid(path, format!("line {line}: {cause}"));
        let key = catalog.key(&name).map_err(|error| fault(&error))?;
        // Many people write 150,000 as `150.000`, which TOML reads as 150. So such a number is
        // validated as it was written.
        let is_grouped = |raw: &&str| raw.rsplit_once('.').is_some_and(|(_, end)| end.len() == 3);
        let grouped = text.get(span).filter(|raw| item.is_float() && is_grouped(raw));
        let text = grouped.map(Into::into).or_else(|| item.as_value().and_then(text_of));
        let text = text.ok_or_else(|| {
            fault(&format!("{name} has no plain value")).remedy("Correct that line")
        })?;
        Ok(RawValue { key, text, place: Place::Line(path.to_owned(), line) })
    };
    leaves.into_iter().map(given).collect()
}

fn collect_leaves<'a>(
    table: &'a dyn TableLike,
    prefix: &str,
    leaves: &mut Vec<(String, &'a Item)>,
) {
    for (name, item) in table.iter() {
        match item.as_table_like() {
            Some(inner) => collect_leaves(inner, &format!("{prefix}{name}."), leaves),
            None => leaves.push((format!("{prefix}{name}"), item)),
        }
    }
}

/// Validates `value`, and sets `key` to it in the file at `path`.
pub fn set(catalog: &Catalog, path: &Path, key: &str, value: &str) -> Result<()> {
    let setting = catalog.key(key)?.setting;
    let mut after = Config::default();
    let is_address =
        ["http://", "https://"].iter().any(|start| value.to_lowercase().starts_with(start));
    if setting.0.ends_with("_url") && !value.is_empty() && !is_address {
        let error =
            Error::new(ErrorKind::Invalid, format!("{key} must begin with https:// or http://"));
        return Err(error.remedy("Nothing was written"));
    }
    // Validate the value before taking the lock, because taking it creates the folder.
    with_values(catalog, path, None, &[(key, value)])?;
    let _editing = lock(path)?;
    // Ignore other errors in the file, so that `config set` can be used to repair it.
    read(catalog, path).unwrap_or_default().iter().for_each(|given| drop(given.apply(&mut after)));
    if after.check_ladder().is_ok() && setting.1.set(&mut after, value).is_ok() {
        after.check_ladder().map_err(|error| error.remedy("Nothing was written"))?;
    }
    if matches!(setting.1, Field::Secret(_)) {
        files::close_to_others(path)?;
    }
    files::update(path, |old| with_values(catalog, path, old, &[(key, value)]).map(Some)).map(drop)
}

/// Locks the folder of `path` for an edit. Without the lock, two concurrent edits would start from
/// the same content, and one would be lost.
fn lock(path: &Path) -> Result<Lock> {
    Lock::take_folder(path.parent().unwrap_or(path))
}

/// Returns the `old` content of the file at `path` with each key in `values` set to its value. It
/// writes nothing.
pub fn with_values(
    catalog: &Catalog,
    path: &Path,
    old: Option<&[u8]>,
    values: &[(&str, &str)],
) -> Result<Vec<u8>> {
    values.iter().try_fold(old.unwrap_or_default().to_vec(), |old, (key, value)| {
        let key = catalog.key(key)?;
        let mut config = Config::default();
        let field = &key.setting.1;
        field.set(&mut config, value).map_err(|expected| {
            Error::new(
                ErrorKind::Invalid,
                format!("{key} cannot be {value:?}: it must be {expected}"),
            )
            .remedy("Nothing was written")
        })?;
        edited(path, &old, key.agent.as_deref(), |table| {
            let mut new = field.toml(&mut config);
            match spelling_in(catalog, table, key.setting.0)
                .and_then(|name| table.get_mut(&name)?.as_value_mut())
            {
                Some(old) => {
                    *new.decor_mut() = old.decor().clone();
                    *old = new;
                }
                None => drop(table.insert(key.setting.0, new.into())),
            }
        })
    })
}

/// Removes `key` from the file at `path`, even if it is not a known setting, and returns whether it
/// was there. An unknown key that is not in the file is an error.
pub fn unset(catalog: &Catalog, path: &Path, key: &str) -> Result<bool> {
    let known = catalog.key(key);
    let (agent, name) = key.strip_prefix("agents.").and_then(|rest| rest.rsplit_once('.')).unzip();
    let name = known.as_ref().map_or(name.unwrap_or(key), |key| key.setting.0);
    let mut removed = false;
    if path.exists() {
        let _editing = lock(path)?;
        files::update(path, |old| {
            let new = edited(path, old.unwrap_or_default(), agent, |table| {
                removed =
                    spelling_in(catalog, table, name).and_then(|name| table.remove(&name)).is_some()
            });
            new.map(Some)
        })?;
    }
    if removed { Ok(true) } else { known.map(|_| false) }
}

/// Backs up the file at `path` and empties it. Returns the backup's path, or `None` if the file was
/// missing or empty.
pub fn reset(path: &Path) -> Result<Option<PathBuf>> {
    if files::read(path)?.is_none_or(|old| old.is_empty()) {
        return Ok(None);
    }
    let _editing = lock(path)?;
    let backup = files::back_up(path, "bak")?;
    files::write(path, b"").map(|_| backup)
}

/// The key under which `table` holds the setting `name`. It may differ in case, in its dashes or by
/// a `WARDEN_` prefix.
fn spelling_in(catalog: &Catalog, table: &dyn TableLike, name: &str) -> Option<String> {
    let is_it =
        |spelt: &&str| *spelt == name || catalog.key(spelt).is_ok_and(|key| key.setting.0 == name);
    table.iter().map(|(spelt, _)| spelt).find(is_it).map(str::to_owned)
}

/// Returns the `old` content after applying `change` to the top-level table, or to the table of
/// `agent`.
fn edited(
    path: &Path,
    old: &[u8],
    agent: Option<&str>,
    change: impl FnOnce(&mut dyn TableLike),
) -> Result<Vec<u8>> {
    let toml = files::decode(path, old)?;
    let mut document: DocumentMut = parse(path, &toml)?.into_mut();
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for name in agent.into_iter().flat_map(|agent| ["agents", agent]) {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let in_the_way =
            || Error::invalid(path, format!("{name} is not a table")).remedy("Correct the file");
        table = table
            .entry(name)
            .or_insert(implicit.into())
            .as_table_like_mut()
            .ok_or_else(in_the_way)?;
    }
    change(table);
    let mut new = document.to_string();
    if toml.contains("\r\n") {
        new = new.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Ok(new.into_bytes())
}
