//! `note` and `memory rotate`: finding the folder of the daily notes.

use std::path::PathBuf;

use warden_core::{Error, ErrorKind, Result};
use warden_supervisor::{DailyNotes, TimeZone};

use crate::app::App;

/// The folder of the daily notes when no agent is named. It is the folder in the settings, or else
/// a gateway's notes folder if one exists, or else that of the person's own sessions.
pub(super) fn own_folder(app: &App) -> PathBuf {
    let catalog = &app.settings.catalog;
    let of_gateways = catalog
        .kinds()
        .iter()
        .filter(|kind| !kind.is_personal)
        .map(|kind| app.env.expand(kind.notes_folder));
    let named = app.settings.config.supervisor.daily_folder.clone();
    let found = named.into_iter().chain(of_gateways.filter(|folder| folder.is_dir())).next();
    found
        .or_else(|| catalog.personal_notes_folder(&app.env))
        .unwrap_or_else(|| app.folders.state.join("memory"))
}

/// Opens the daily notes of `agent`, or the default ones if no agent is named. A notes folder in
/// the settings overrides both.
pub fn notes(app: &App, agent: Option<&str>) -> Result<DailyNotes> {
    let of_agent = |agent| {
        let runtimes = app.runtimes();
        let mut folders =
            runtimes.iter().filter_map(|runtime| runtime.memory()?.daily_folder(agent));
        match (folders.next(), folders.next()) {
            (Some(folder), None) => Ok(folder),
            (None, _) => Err(Error::new(
                ErrorKind::NotFound,
                format!("no gateway has an agent named {agent}"),
            )),
            _ => Err(Error::new(ErrorKind::Invalid, format!("several installations have {agent}"))
                .remedy("Name the folder in MEMORY_DIR")),
        }
    };
    let folder = match (&app.settings.config.supervisor.daily_folder, agent) {
        (None, Some(agent)) => of_agent(agent)?,
        _ => own_folder(app),
    };
    Ok(DailyNotes::new(folder, TimeZone::system()))
}
