//! `board`: writing the static page about the fleet.

use std::path::PathBuf;
use std::time::Duration;

use warden_core::{Error, ErrorKind, Result};
use warden_views::board::Board;

use crate::app::App;

/// Writes the board to the folder `out`, or else to its default folder, and returns the paths
/// written. If `only` is `costs` or `timers`, it writes just that JSON file.
pub async fn write(
    app: &App,
    out: Option<PathBuf>,
    is_private: bool,
    only: Option<&str>,
) -> Result<Vec<PathBuf>> {
    let board = Board { setup: app.setup(), is_private };
    let supervisor = app.reporter()?;
    let usual = if is_private { app.folders.state.join("board") } else { board.public_folder() };
    let folder = out.unwrap_or(usual);
    let real = |folder: &PathBuf| {
        folder.canonicalize().or_else(|_| std::path::absolute(folder)).unwrap_or_default()
    };
    if is_private && real(&folder).starts_with(real(&board.public_folder())) {
        let error =
            Error::new(ErrorKind::Refused, "it is in fleet_out, which is public").at(&folder);
        return Err(error.remedy("Give --private another folder"));
    }
    if only != Some("timers") {
        let since = warden_core::time::before(
            app.now(),
            Duration::from_hours(24 * app.settings.config.fleet.board_days),
        );
        app.catch_up(&supervisor, since)?
            .problems
            .iter()
            .for_each(|problem| app.warn(&problem.message));
    }
    let (data, faults) = match only {
        Some("costs") => (board.costs(&supervisor).await?, Vec::new()),
        Some(_) => board.timers(&supervisor).await?,
        None => board.live(&supervisor).await?,
    };
    faults.iter().for_each(|fault| {
        app.warn(&format!("some scheduled jobs are missing from the board: {fault}"))
    });
    let roster = app.settings.roster_file(&app.folders);
    if !is_private && !roster.exists() {
        app.warn(&format!("no agent is shown until it is listed in {}", roster.display()));
    }
    Ok(match only {
        _ if app.is_dry() => Vec::new(),
        Some(part) => {
            vec![board.write(&folder, &format!("{part}.json"), &format!("{data:#}\n"))?]
        }
        None => board.publish(&folder, &data)?,
    })
}
