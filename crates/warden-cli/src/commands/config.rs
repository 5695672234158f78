use anstyle::Style;
use serde_json::{Value, json};
use warden_core::Env;
use warden_ops::Folders;
use warden_ops::settings::{self, Loaded, Shown};

use crate::args::ConfigAction;
use crate::output::{Done, Table, YELLOW, say, say_json, warn};

/// The editing actions do not load the settings first, so that they can mend a bad one.
pub fn run(env: &Env, action: Option<ConfigAction>, json: bool) -> Done {
    let (folders, here) = (Folders::of(env)?, std::env::current_dir().ok());
    let (file, load) =
        (folders.config_file(), || settings::load_in(&folders, env, here.as_deref()));
    let key = match action.unwrap_or(ConfigAction::List) {
        ConfigAction::List => return list(&load()?, json),
        ConfigAction::Get { key } => {
            let shown = load()?.get(&key)?;
            return if json { say_json(&as_json(&shown)) } else { say(&shown.value) };
        }
        ConfigAction::Reset => {
            return match settings::reset(&file)? {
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
            settings::set(&file, &key, &value)?;
            key
        }
        ConfigAction::Unset { key } => {
            settings::unset(&file, &key)?;
            key
        }
    };
    // A stronger layer may still have the last word, so show what is now in force.
    match load().map(|loaded| loaded.get(&key)) {
        Ok(Ok(shown)) if json => say_json(&as_json(&shown)),
        Ok(Ok(shown)) => say(&format!("{} = {} (from {})", shown.key, shown.value, shown.source)),
        Ok(Err(_)) => Ok(()),
        Err(error) => {
            warn(&format!("that is done, but another setting is at fault: {error}"));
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
        let (all, ignored): (Vec<_>, Vec<_>) =
            (all.iter().map(as_json).collect(), ignored.collect());
        return say_json(&json!({"settings": all, "ignored": ignored}));
    }
    let mut table = Table::new(&["KEY", "VALUE", "SOURCE"]);
    for shown in all {
        table.row(
            if shown.source == "default" { Style::new() } else { YELLOW },
            &[&shown.key, &shown.value, &shown.source],
        );
    }
    table.print()?;
    loaded.remarks.iter().try_for_each(|remark| say(&remark.to_string()))
}
