//! Finding a rotation or an archive in the history, for `undo` and `restore`.

use std::path::PathBuf;

use warden_core::text::shell_word;
use warden_core::{Error, ErrorKind, Result, RuntimeId, short_channel};
use warden_supervisor::{ActionKind, Record};

use crate::app::App;

/// Finds the rotation to undo. `which` is its number in the history, or an agent. Without a number
/// it is the latest rotation, of that agent and of the chat `channel` if they are given.
pub fn rotation_named(app: &App, which: Option<&str>, channel: Option<&str>) -> Result<Record> {
    let number = which.and_then(|which| which.trim_start_matches('#').parse().ok());
    let is_named = |record: &Record| {
        let key = record.channel.as_deref().unwrap_or_default();
        let is_its_chat = channel
            .is_none_or(|name| [key, short_channel(key, !key.contains(':'))].contains(&name));
        Some(record.id) == number
            || which.is_none_or(|agent| record.agent.as_deref() == Some(agent)) && is_its_chat
    };
    let all = app.observer()?.history(None, u32::MAX)?;
    all.into_iter()
        .filter(|record| record.kind() == ActionKind::Rotate && !record.is_trial())
        .find(is_named)
        .ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "there is no such rotation")
                .remedy("`session-warden history` lists them")
        })
}

/// Advice on getting the old session's content back by hand, for when the runtime cannot undo
/// `rotation`.
pub fn instead(app: &App, rotation: &Record) -> String {
    let session = shell_word(rotation.session.as_deref().unwrap_or_default());
    let runtime = rotation.runtime.as_deref().map(RuntimeId::new);
    let kind = runtime.and_then(|runtime| app.kind_of(&runtime));
    let by_hand = match kind.map_or("", |kind| kind.how_to_resume) {
        "" => "Ask the agent to look up what is missing with its recall tool, \
               or pin it with `session-warden rules add`."
            .into(),
        how => format!("{how} {session}"),
    };
    let archive = rotation.archive.iter().filter(|folder| folder.exists()).map(|folder| {
        format!(
            "\nTo read the old session: session-warden extract {}",
            shell_word(&folder.to_string_lossy())
        )
    });
    by_hand + &archive.collect::<String>()
}

/// The archive that `which` names: a folder, the number of a rotation, or the id of a session.
pub fn archive_named(app: &App, which: &str) -> Result<PathBuf> {
    if which.contains('/') {
        return Ok(which.into());
    }
    let number = which.trim_start_matches('#').parse().ok();
    let is_named =
        |record: &Record| Some(record.id) == number || record.session.as_deref() == Some(which);
    let observer = app.observer()?;
    let archive = observer
        .history(None, u32::MAX)?
        .into_iter()
        .filter(is_named)
        .find_map(|record| record.archive);
    let mut folders = observer.own_archive(which).into_iter().chain([which.into()]);
    archive.or_else(|| folders.find(|folder| folder.is_dir())).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("no rotation with an archive is named {which}"))
            .remedy("`session-warden history` lists them")
    })
}
