//! A made-up month of history for the demo's board: the roster, spending, review scores and skills.

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use warden_core::text::stable_hash;
use warden_core::{Result, Timestamp};
use warden_host::files;
use warden_supervisor::Supervisor;

use crate::app::App;

const ROSTER: &str = "agent\tteam\tchannel\trole\tboard\ttitle\tblurb
builder\twork\t#dev\tEngineer — writes and ships the code\t1\tBuilder\tKeeps billing and the shop running
support\twork\t#help\tSupport — answers the customers\t1\tSupport\tOrders, returns and refunds
ada\twork\t#books\tBookkeeper — minds the invoices\t1\tAda\tChases what is overdue
";
const SKILLS: [(&str, &str); 2] = [("builder", "migrate-on-staging"), ("support", "open-a-return")];

/// The skills and the lessons that still wait for the owner's review.
const DRAFTS: [(&str, &str); 2] = [("builder", "release-notes"), ("support", "weekly-report")];
const LESSONS: &str = "- Run a migration on staging first.\n- Round money only once, at the end.\n";

fn days_before(now: Timestamp, days: u64) -> Timestamp {
    now - Duration::from_hours(24 * days)
}

/// Writes the demo's roster, settings, old transcripts, skills, lessons and review scores under
/// `home`.
pub fn lay_out(home: &Path, now: Timestamp) -> Result<()> {
    let write = |path: &str, text: &str| files::write(&home.join(path), text.as_bytes()).map(drop);
    write(".config/session-warden/fleet-roster.tsv", ROSTER)?;
    write(".config/session-warden/prices.json", r#"{"plans": {"claude": {"monthlyUsd": 200}}}"#)?;
    write(".config/session-warden/config.toml", "fleet_out = \"~/board\"\n")?;
    for (agent, _) in SKILLS {
        let day_of_work = |day: u64| {
            let size = 400 + stable_hash(format!("{day} {agent} {day}").as_bytes()) % 1200;
            let usage = json!({"input": size * 200, "output": size * 150, "cacheRead": size * 9000, "cacheWrite": size * 300});
            let message = json!({"role": "assistant", "content": [], "provider": "anthropic", "model": "claude-sonnet-4-6", "usage": usage});
            format!(
                "{}\n",
                json!({"type": "message", "id": format!("{agent}{day}"), "timestamp": days_before(now, day), "message": message})
            )
        };
        let path = format!(".openclaw/agents/{agent}/sessions/{agent}-earlier.jsonl.reset.1");
        write(&path, &(1..30).rev().map(day_of_work).collect::<String>())?;
    }
    for (agent, skill) in SKILLS.into_iter().chain(DRAFTS) {
        let draft = format!("---\nname: {skill}\ndescription: A made-up skill.\n---\n");
        write(&format!(".openclaw/skills-pending/{agent}/{skill}/SKILL.md"), &draft)?;
    }
    let yesterday = days_before(now, 1).strftime("%Y-%m-%d");
    write(&format!("builder/memory/pending-lessons-{yesterday}.md"), LESSONS)?;
    for (days, scores) in [(16, [71, 84, 62]), (9, [78, 82, 70]), (2, [86, 85, 74])] {
        let date = days_before(now, days).strftime("%Y-%m-%d").to_string();
        let entry = |(agent, score)| json!({"agent": agent, "active": true, "score": score});
        let agents: Vec<_> =
            ["builder", "support", "ada"].into_iter().zip(scores).map(entry).collect();
        let path = format!(".local/state/session-warden/fleet-review/{date}/review.json");
        write(&path, &json!({"date": date, "agents": agents}).to_string())?;
    }
    Ok(())
}

pub fn promote_skills(app: &App, supervisor: &Supervisor) -> Result<()> {
    SKILLS.into_iter().try_for_each(|(agent, skill)| {
        app.learning()
            .agent(supervisor, agent)?
            .promote(supervisor, skill, false, "the demo")
            .map(drop)
    })
}
