//! Finds the cron lines, systemd units and launchd agents that run the bash tool's periodic
//! scripts.

use std::path::{Path, PathBuf};

use warden_config::Setup;
use warden_core::Result;
use warden_host::files;

use super::Script;
use super::line::Line;
use crate::crontab::{self, Crontab};

/// One cron line, systemd unit, drop-in or launchd agent that runs periodic scripts of the bash
/// tool.
pub struct Scheduled {
    pub scripts: Vec<&'static Script>,
    /// Whether the entry also does other work, which must keep running after a migration.
    pub does_more: bool,
    pub is_enabled: bool,
    pub starter: Starter,
}

/// The crontab line or the files that make up a scheduled entry.
pub enum Starter {
    CronLine(Vec<u8>),
    /// The unit, drop-in or launchd file, followed by its timers and the links that enable them.
    Files(Vec<PathBuf>),
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|own| own == ending)
}

fn is_link(path: &Path) -> bool {
    path.parent().is_some_and(|folder| has_ending(folder, "wants"))
}

fn text_of(path: &Path) -> String {
    files::read_text(path).ok().flatten().unwrap_or_default()
}

/// Returns the keys and values in the text of a systemd unit file.
fn directives(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    lines.filter_map(|line| line.split_once('=')).map(|(key, value)| (key.trim(), value.trim()))
}

/// Whether session-warden has commands for everything that `scheduled` does.
pub(crate) fn replaces(setup: &Setup, scheduled: &Scheduled) -> bool {
    !scheduled.does_more && scheduled.scripts.iter().all(|script| setup.has_command(script.command))
}

pub(crate) async fn bash_schedule(setup: &Setup) -> Result<Vec<Scheduled>> {
    let home = setup.folders.bash_home.to_string_lossy();
    let mut found = Vec::new();
    if let Some(crontab) = Crontab::find(setup) {
        for line in crontab::split(&crontab.read().await?, |_| true).0 {
            let text = String::from_utf8_lossy(&line).into_owned();
            let times = if text.trim_start().starts_with('@') { 1 } else { 5 };
            let command = text.split_whitespace().skip(times).collect::<Vec<_>>().join(" ");
            let Line { scripts, does_more } = Line::read(&command, &home);
            found.push(Scheduled {
                scripts,
                does_more,
                is_enabled: true,
                starter: Starter::CronLine(line),
            });
        }
    }
    let agents = setup.settings.env.expand("~/Library/LaunchAgents");
    let all = [files::walk(&setup.folders.units_folder(), 1), files::walk(&agents, 0)].concat();
    found.extend(
        all.iter().filter(|path| !is_link(path)).filter_map(|path| in_file(path, &all, &home)),
    );
    found.retain(|scheduled| !scheduled.scripts.is_empty());
    Ok(found)
}

fn in_file(path: &Path, all: &[PathBuf], home: &str) -> Option<Scheduled> {
    let text = text_of(path);
    let mut whole = Line::default();
    let mut files = vec![path.to_owned()];
    let is_drop_in = has_ending(path, "conf");
    if has_ending(path, "plist") {
        let arguments = text.split("ProgramArguments").nth(1)?.split("</array>").next()?;
        let words = arguments.split("<string>").skip(1).filter_map(|part| part.split('<').next());
        whole = Line::read(&words.collect::<Vec<_>>().join(" "), home);
    } else if is_drop_in || has_ending(path, "service") {
        for (key, value) in directives(&text) {
            let line = key
                .starts_with("Exec")
                .then(|| Line::read(value.trim_start_matches(['-', '@', '+', '!', ':']), home));
            whole.does_more |= line.as_ref().map_or(is_drop_in, |line| line.does_more);
            whole.scripts.extend(line.into_iter().flat_map(|line| line.scripts));
        }
    }
    whole.scripts.first()?;
    let mut is_enabled = true;
    if has_ending(path, "service") {
        let starts_it =
            |timer: &&PathBuf| match directives(&text_of(timer)).find(|(key, _)| *key == "Unit") {
                Some((_, unit)) => path.ends_with(unit),
                None => timer.file_stem() == path.file_stem(),
            };
        files.extend(
            all.iter()
                .filter(|other| has_ending(other, "timer") && !is_link(other))
                .filter(starts_it)
                .cloned(),
        );
        let enables = |link: &&PathBuf| {
            is_link(link) && files.iter().any(|own| own.file_name() == link.file_name())
        };
        let links: Vec<_> = all.iter().filter(enables).cloned().collect();
        is_enabled = !links.is_empty();
        files.extend(links);
    }
    Some(Scheduled {
        scripts: whole.scripts,
        does_more: whole.does_more,
        is_enabled,
        starter: Starter::Files(files),
    })
}
