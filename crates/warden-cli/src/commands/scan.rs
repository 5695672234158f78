//! The `scan` and `reap-stalls` commands, which make one pass and print what it did.

use anstyle::Style;
use warden_app::App;
use warden_app::commands::scan::{self, as_json, due, held, result};
use warden_core::policy::Finding;
use warden_core::text::counted;
use warden_supervisor::{ChatReport, Scan};

use crate::output::{Done, say, say_json, say_wrapped, stdout_is_terminal};

#[derive(clap::Args)]
pub struct Pass {
    /// Print what would be done, and do nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
    /// Only this agent
    #[arg(long)]
    pub agent: Option<String>,
}

pub async fn run(app: App, stalls_only: bool, json: bool) -> Done {
    let scan = scan::run(&app, stalls_only).await?;
    match (json, app.is_dry() || stdout_is_terminal()) {
        (true, _) => say_json(&as_json(&scan, app.is_dry())),
        (false, true) => print(&app, &scan),
        (false, false) => Ok(()),
    }
}

/// Describes a pass: an entry for each chat that was due for an action or was held back, and for
/// each runtime that another warden supervises.
fn lines(app: &App, scan: &Scan) -> Vec<String> {
    let dry_run = app.is_dry();
    let chats = scan.survey.chats.iter().filter(|chat| chat.decision.verdict.finding().is_some());
    let names = app.names(&app.runtimes(), chats.map(|chat| (&chat.runtime, &chat.state.key)));
    let about = |chat: &ChatReport, finding: &Finding| {
        let name =
            names.iter().find(|name| name.runtime == chat.runtime && name.key == chat.state.key);
        let name = name.map(ToString::to_string).unwrap_or_default();
        format!("{name} [{}] {}", finding.reason.as_str(), finding.evidence)
    };
    let acted = due(scan).map(|(chat, action, finding)| match result(scan, chat) {
        _ if dry_run => format!("would {} {}", action.as_str(), about(chat, finding)),
        (outcome @ "rotated", _) => format!("{outcome} {}", about(chat, finding)),
        (outcome, detail) => format!("{outcome} {}\n  {detail}", about(chat, finding)),
    });
    let kept =
        held(scan).map(|(chat, finding, why)| format!("kept {}\n  {why}", about(chat, finding)));
    let left = scan
        .left_to_others
        .iter()
        .map(|runtime| format!("another session-warden is supervising {runtime}"));
    acted.chain(kept).chain(left).collect()
}

pub fn print(app: &App, scan: &Scan) -> Done {
    match lines(app, scan) {
        lines if lines.is_empty() => {
            say(&format!("Nothing needs doing in {}.", counted(scan.survey.chats.len(), "chat")))
        }
        lines => lines.iter().try_for_each(|line| say_wrapped(Style::new(), line)),
    }
}
