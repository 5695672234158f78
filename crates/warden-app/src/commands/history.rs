//! Finding a rotation or an archive in the history, for `undo` and `restore`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use warden_core::text::shell_word;
use warden_core::{ChatName, Error, ErrorKind, Result, RuntimeId, SessionKey};
use warden_host::block_on;
use warden_supervisor::{ActionKind, Record, name_chats};

use crate::app::matching::{Candidate, Fit};
use crate::app::{App, find};

/// The chat that `record` is about, if it is about one.
pub(super) fn chat_of(record: &Record) -> Option<(RuntimeId, SessionKey)> {
    let key = SessionKey::new(record.agent.as_ref()?, record.channel.as_ref()?);
    Some((RuntimeId::new(record.runtime.as_ref()?), key))
}

/// The last `limit` records about `agent`, or about anything, newest first. Each has the name of its
/// chat, if it is about one.
pub fn named_records(
    app: &App,
    agent: Option<&str>,
    limit: u32,
) -> Result<Vec<(Record, Option<ChatName>)>> {
    let observer = app.observer()?;
    let records = observer.history(agent, limit)?;
    let chats: Vec<_> = records.iter().map(chat_of).collect();
    let mut names = app
        .names(observer.runtimes(), chats.iter().flatten().map(|(runtime, key)| (runtime, key)))
        .into_iter();
    Ok(records
        .into_iter()
        .zip(&chats)
        .map(|(record, chat)| (record, chat.as_ref().and_then(|_| names.next())))
        .collect())
}

/// Of `records`, which are newest first, the latest of the agent or the chat that `name` stands for.
/// If `agent` is given, `name` is one of its chats.
fn latest_of(
    app: &App,
    records: &[Record],
    agent: Option<&str>,
    name: &str,
) -> Result<Option<Record>> {
    let runtimes = app.runtimes();
    let mut chats = BTreeMap::<_, Vec<&Record>>::new();
    // A name may stand for a chat that has no record, and must then not be taken for a similar one.
    for (runtime, listing) in block_on(find::listings(runtimes.clone()))?? {
        let listed = listing.sessions.into_iter().filter(|chat| !chat.personal);
        chats.extend(listed.map(|chat| ((runtime.id().clone(), chat.key), Vec::new())));
    }
    for record in records {
        if let Some(chat) = chat_of(record) {
            chats.entry(chat).or_default().push(record);
        }
    }
    if agent.is_none() && chats.keys().any(|(_, key)| key.agent == name) {
        return Ok(records.iter().find(|record| record.agent.as_deref() == Some(name)).cloned());
    }
    chats.retain(|(_, key), _| agent.is_none_or(|agent| agent == key.agent));
    let names = name_chats(&runtimes, chats.keys().map(|(runtime, key)| (runtime, key)));
    let candidate = |(name, records): (_, &Vec<&Record>)| Candidate {
        name,
        ids: records.iter().filter_map(|record| record.session.clone()).collect(),
        is_over: false,
    };
    let candidates: Vec<_> = names.into_iter().zip(chats.values()).map(candidate).collect();
    let records =
        app.pick(&candidates, name, Fit::Start)?.and_then(|at| chats.into_values().nth(at));
    // The start of a session's id stands for the record of that session, and not for a later one.
    let is_its = |record: &Record| record.session.as_ref().is_some_and(|id| id.starts_with(name));
    Ok(records.and_then(|records| {
        records.iter().find(|record| is_its(record)).or(records.first()).copied().cloned()
    }))
}

/// Finds the rotation to undo. `which` is its number in the history, an agent or a chat's name.
/// Without a number it is the latest rotation, of that agent and of the chat `channel` if they are given.
pub fn rotation_named(app: &App, which: Option<&str>, channel: Option<&str>) -> Result<Record> {
    let mut all = app.observer()?.history(None, u32::MAX)?;
    all.retain(|record| record.kind() == ActionKind::Rotate && !record.is_trial());
    let is_the_agents = |record: &Record| which.is_none() || record.agent.as_deref() == which;
    let found = match (which.and_then(number_in), which, channel) {
        (Some(number), ..) if !all.iter().any(is_the_agents) => {
            all.into_iter().find(|record| record.id == number)
        }
        (_, _, Some(name)) => latest_of(app, &all, which, name)?,
        (_, Some(name), None) if !all.iter().any(is_the_agents) => {
            latest_of(app, &all, None, name)?
        }
        _ => all.into_iter().find(is_the_agents),
    };
    found.ok_or_else(|| {
        Error::new(ErrorKind::NotFound, "there is no such rotation")
            .remedy("`session-warden history` lists them")
    })
}

fn number_in(text: &str) -> Option<i64> {
    text.trim_start_matches('#').parse().ok()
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

/// The archive that `which` names: a folder, the number of a rotation, the id of a session, or a
/// chat's name.
pub fn archive_named(app: &App, which: &str) -> Result<PathBuf> {
    // A chat's name can have a slash too.
    if which.contains('/') && Path::new(which).exists() {
        return Ok(which.into());
    }
    let observer = app.observer()?;
    let mut records = observer.history(None, u32::MAX)?;
    records.retain(|record| record.archive.is_some());
    let is_named = |record: &&Record| {
        Some(record.id) == number_in(which) || record.session.as_deref() == Some(which)
    };
    let mut folders = observer.own_archive(which).into_iter().chain([which.into()]);
    let mut archive = records.iter().find(is_named).and_then(|record| record.archive.clone());
    archive = archive.or_else(|| folders.find(|folder| folder.is_dir()));
    if archive.is_none() && number_in(which).is_none() {
        archive = latest_of(app, &records, None, which)?.and_then(|record| record.archive);
    }
    archive.ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("no rotation with an archive is named {which}"))
            .remedy("`session-warden history` lists them")
    })
}
