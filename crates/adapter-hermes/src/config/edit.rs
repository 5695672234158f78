//! Edits `config.yaml` and keeps its comments and layout, which `hermes config set` does not.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde_json::{Map, Value, json};
use warden_core::{Error, Result};
use warden_host::files;
use yaml_edit::{Document, Mapping, YamlFile};

/// The timeout, in seconds, that we configure for our hook. A hook that hangs holds up the turn for
/// this long.
const HOOK_TIMEOUT: u64 = 10;

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Model(&'a str),
    Add(Item<'a>),
    Drop(Item<'a>),
}

/// An item of one of the config's lists.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    /// A hook, given as its event and its command.
    Hook(&'a str, &'a str),
    Plugin(&'a str),
}

impl<'a> Item<'a> {
    /// The section and the key of the list that this item belongs in.
    fn place(self) -> (&'static str, &'a str) {
        match self {
            Self::Hook(event, _) => ("hooks", event),
            Self::Plugin(_) => ("plugins", "enabled"),
        }
    }

    fn value(self) -> Value {
        match self {
            Self::Hook(_, command) => json!({"command": command, "timeout": HOOK_TIMEOUT}),
            Self::Plugin(name) => name.into(),
        }
    }

    fn text(self) -> String {
        match self {
            Self::Hook(_, command) => {
                format!("{{command: {}, timeout: {HOOK_TIMEOUT}}}", json!(command))
            }
            Self::Plugin(name) => name.to_owned(),
        }
    }

    fn position(self, root: &Value) -> Option<usize> {
        let (section, key) = self.place();
        root[section][key].as_array()?.iter().position(|listed| match self {
            Self::Hook(_, command) => listed["command"] == command,
            Self::Plugin(name) => listed == name,
        })
    }
}

/// Applies `changes` to the config at `path`. Calls `back_up` before writing, and returns the path
/// of the backup.
pub fn apply(
    path: &Path,
    changes: &[Change<'_>],
    back_up: impl Fn(&Path) -> Result<Option<PathBuf>>,
) -> Result<Option<PathBuf>> {
    let mut backup = None;
    files::update(path, |old| {
        let text = files::as_text(path, old.unwrap_or_default())?;
        let (bom, yaml) = text.split_at(text.len() - text.trim_start_matches('\u{feff}').len());
        // As a safety check, each change is also made to the parsed value, and the edited text must
        // parse to the same value.
        let mut wanted =
            Some(super::parse(path, yaml)?).filter(Value::is_object).unwrap_or(json!({}));
        let new = changes.iter().try_fold(yaml.to_owned(), |yaml, change| {
            change
                .apply_to_text(&yaml, &wanted)
                .filter(|_| change.apply_to_value(&mut wanted).is_some())
        });
        let is_right = |new: &String| {
            super::parse(path, new).is_ok_and(|root| meaning(root) == meaning(wanted.clone()))
        };
        let new = new.filter(is_right).ok_or_else(|| {
            Error::invalid(
                path,
                "its `model`, `hooks` or `plugins` has a form that cannot be edited safely",
            )
            .remedy("Write it as a plain mapping, with no anchors and no key twice")
        })?;
        backup = back_up(path)?;
        Ok(Some(format!("{bom}{new}").into_bytes()))
    })?;
    Ok(backup)
}

/// Parses a YAML fragment for insertion. Callers quote strings as JSON, which every YAML parser
/// reads as the same text.
fn node(yaml: &str) -> Option<Document> {
    Document::from_str(yaml).ok()
}

impl Change<'_> {
    fn apply_to_text(self, yaml: &str, before: &Value) -> Option<String> {
        if before.as_object()?.is_empty() {
            return self.as_only_content(yaml);
        }
        let file = YamlFile::from_str(yaml).ok()?;
        let root = file.document()?.as_mapping()?;
        let mapping = |key| {
            if before[key].is_null() {
                root.set(key, Mapping::new());
            }
            root.get_mapping(key)
        };
        match self {
            Self::Model(name) => {
                let name = node(&json!(name).to_string())?.as_scalar()?;
                match before["model"].is_string() {
                    true => root.set("model", name),
                    false => mapping("model")?.set("default", name),
                }
            }
            Self::Add(item) => {
                let (name, key) = item.place();
                let section = mapping(name)?;
                if before[name][key].is_null() {
                    section.set(key, node("[]")?.as_sequence()?);
                }
                let list = section.get_sequence(key)?;
                let added = node(&item.text())?;
                match item {
                    Item::Hook(..) => list.push(added.as_mapping()?),
                    Item::Plugin(_) => list.push(added.as_scalar()?),
                }
            }
            Self::Drop(item) => {
                let (name, key) = item.place();
                let section = mapping(name)?;
                let list = section.get_sequence(key)?;
                list.remove(item.position(before)?);
                let emptied = file.to_string();
                if list.is_empty() {
                    section.remove(key);
                }
                if section.is_empty() {
                    root.remove(name);
                }
                // Keep the emptied list or section if removing it would also remove a comment of
                // the user's.
                if file.to_string().matches('#').count() < emptied.matches('#').count() {
                    return Some(emptied);
                }
            }
        }
        Some(file.to_string())
    }

    /// Applies the change to a file that has no settings, only comments at most, by appending text.
    fn as_only_content(self, yaml: &str) -> Option<String> {
        let added = match self {
            Self::Model(name) => format!("model:\n  default: {}\n", json!(name)),
            Self::Add(item) => {
                let (section, key) = item.place();
                format!("{section}:\n  {key}: [{}]\n", item.text())
            }
            Self::Drop(_) => return None,
        };
        let yaml = if yaml.trim() == "{}" { "" } else { yaml };
        let line_break = if yaml.is_empty() || yaml.ends_with('\n') { "" } else { "\n" };
        Some(format!("{yaml}{line_break}{added}"))
    }

    fn apply_to_value(self, root: &mut Value) -> Option<()> {
        match self {
            Self::Model(name) if root["model"].is_string() => root["model"] = name.into(),
            Self::Model(name) => *entry(entry(root, "model")?, "default")? = name.into(),
            Self::Add(item) => {
                let (section, key) = item.place();
                let list = entry(entry(root, section)?, key)?;
                if list.is_null() {
                    *list = json!([]);
                }
                list.as_array_mut()?.push(item.value());
            }
            Self::Drop(item) => {
                let (section, key) = item.place();
                let at = item.position(root)?;
                root[section][key].as_array_mut()?.remove(at);
            }
        }
        Some(())
    }
}

/// Normalizes `root` for comparison by removing empty lists of hooks and plugins, which mean the
/// same as absent ones.
fn meaning(root: Value) -> Map<String, Value> {
    let Value::Object(mut root) = root else { return Map::new() };
    for name in ["hooks", "plugins"] {
        if let Some(Value::Object(section)) = root.get_mut(name) {
            section.retain(|_, list| !list.is_null() && *list != json!([]));
        }
        if root.get(name).is_some_and(|section| section.is_null() || *section == json!({})) {
            root.remove(name);
        }
    }
    root
}

/// The value at `key`, which is created if need be; `None` if `object` is of another type.
fn entry<'a>(object: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    (object.is_object() || object.is_null()).then(|| &mut object[key])
}
