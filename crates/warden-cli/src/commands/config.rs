//! The `config` command, which lists and edits the settings.

use anstyle::Style;
use serde_json::{Value, json};
use warden_app::Frontend;
use warden_config::{Folders, Loaded, Shown};
use warden_core::Env;
use warden_views::table::Table;

use crate::output::{Done, YELLOW, say, say_json, say_table, warn};

#[derive(clap::Subcommand)]
pub enum ConfigAction {
    /// List every setting, with its value and where it was set
    List,
    /// Print one value
    Get {
        /// The setting's name
        key: String,
    },
    /// Check a value and write it to config.toml. For one agent's limit, use agents.ID.KEY
    Set {
        /// The setting's name
        key: String,
        /// The new value
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove a setting from config.toml
    Unset {
        /// The setting's name
        key: String,
    },
    /// Empty config.toml, and keep its content as config.toml.bak
    Reset,
}

/// Runs a `config` action. Edits do not load the settings first, so that they can fix a bad one.
pub fn run(frontend: &Frontend, env: &Env, action: Option<ConfigAction>, json: bool) -> Done {
    let catalog = frontend.catalog();
    let folders = Folders::of(env)?;
    let here = std::env::current_dir().ok();
    let file = folders.config_file();
    let load = || warden_config::load(&catalog, &folders, env, here.as_deref());
    let key = match action.unwrap_or(ConfigAction::List) {
        ConfigAction::List => return list(&load()?, json),
        ConfigAction::Get { key } => {
            let shown = load()?.get(&key)?;
            return if json { say_json(&as_json(&shown)) } else { say(&shown.value) };
        }
        ConfigAction::Reset => {
            return match warden_config::reset(&file)? {
                backup if json => say_json(&json!({"backup": backup})),
                Some(backup) => say(&format!(
                    "Emptied {}. Its content is kept in {}",
                    file.display(),
                    backup.display()
                )),
                None => say(&format!("Nothing is set in {}", file.display())),
            };
        }
        ConfigAction::Set { key, value } => {
            warden_config::set(&catalog, &file, &key, &value)?;
            key
        }
        ConfigAction::Unset { key } => {
            warden_config::unset(&catalog, &file, &key)?;
            key
        }
    };
    // A source with higher priority may override `config.toml`, so show the value now in force.
    match load().map(|loaded| loaded.get(&key)) {
        Ok(Ok(shown)) if json => say_json(&as_json(&shown)),
        Ok(Ok(shown)) => say(&format!("{} = {} (from {})", shown.key, shown.value, shown.source)),
        Ok(Err(_)) => Ok(()),
        Err(error) => {
            warn(&format!("that is done, but another setting is invalid: {error}"));
            Ok(())
        }
    }
}

fn as_json(shown: &Shown) -> Value {
    json!({"key": shown.key, "variable": shown.variable, "value": shown.value, "source": shown.source, "about": shown.about})
}

fn list(loaded: &Loaded, json: bool) -> Done {
    let all = loaded.list();
    if json {
        let ignored = loaded
            .remarks
            .iter()
            .map(|remark| json!({"source": remark.source, "text": remark.text}));
        let all: Vec<_> = all.iter().map(as_json).collect();
        let ignored: Vec<_> = ignored.collect();
        return say_json(&json!({"settings": all, "ignored": ignored}));
    }
    let mut table = Table::new(&["KEY", "VALUE", "SOURCE"]);
    for shown in all {
        table.row(
            if shown.source == "default" { Style::new() } else { YELLOW },
            &[&shown.key, &shown.value, &shown.source],
        );
    }
    say_table(&table)?;
    loaded.remarks.iter().try_for_each(|remark| say(&remark.to_string()))
}
