//! The `snapshot` task: writes a summary page for each of a person's own sessions, and rewrites it
//! once there are enough new turns.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use warden_core::text::printable;
use warden_core::time::before;
use warden_core::{Page, Result, Timestamp};
use warden_host::files;

use crate::Prompt;
use crate::asking::{Form, blank, part};
use crate::gather::{OwnedSource, Pick, Work};
use crate::records::save;
use crate::report::section;
use crate::run::Run;

/// The most bytes of turns that are sampled from one session.
const ROOM: usize = 60_000;
/// How long the state of an unchanged session is kept. Claude Code deletes the session's transcript
/// much sooner.
const REMEMBERED: Duration = Duration::from_hours(400 * 24);

/// The state of a session when it was last checked, in the format that the bash tool wrote.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
struct Seen {
    last_mtime: i64,
    /// The session's number of turns when its page was last written.
    last_turn_count: u64,
}

/// A model's summary of one session.
#[derive(Deserialize)]
struct SessionSummary {
    title: String,
    summary: String,
    #[serde(default)]
    decisions: Vec<String>,
    #[serde(default)]
    pending: Vec<String>,
    #[serde(default)]
    entities: Vec<String>,
}

impl Form for SessionSummary {
    fn fault(&self) -> Option<String> {
        blank([("title", &self.title), ("summary", &self.summary)])
    }
}

impl Run<'_> {
    pub async fn snapshot(&self) -> Result<()> {
        let settings = &self.learning.settings;
        let file = self.folder().join("state.json");
        let mut seen: BTreeMap<String, Seen> = files::read_json(&file).unwrap_or_default();
        seen.retain(|_, seen| seen.last_mtime >= before(self.began, REMEMBERED).as_second());
        let mut sources = self.sources(Duration::from_mins(settings.snapshot_window_minutes)).await;
        let modified = |found: &OwnedSource| found.source.modified.map_or(0, Timestamp::as_second);
        sources.retain(|found| {
            let is_main = found.source.id.ends_with(&format!("/{}.jsonl", found.owner.session));
            let is_changed = seen
                .get(&found.owner.session)
                .is_none_or(|seen| seen.last_mtime != modified(found));
            found.owner.personal && is_main && is_changed
        });
        if sources.is_empty() {
            return Ok(());
        }
        let named = sources.iter().map(|found| (found.owner.session.clone(), found.clone()));
        let work = self.work(named.collect(), Duration::MAX, Pick::Newest, ROOM).await?;
        for found in self.each(&sources, |found| &found.owner.session) {
            let Some(work) = work.get(&found.owner.session) else { continue };
            let seen_now = seen.entry(found.owner.session.clone()).or_default();
            // Fewer turns than before mean that the transcript was replaced.
            let new = work.turns.checked_sub(seen_now.last_turn_count).unwrap_or(work.turns);
            let is_due = new >= settings.snapshot_min_turns.max(1);
            if is_due && !self.snapshot_one(found, work).await? {
                continue;
            }
            seen_now.last_mtime = modified(found);
            seen_now.last_turn_count = if is_due { work.turns } else { seen_now.last_turn_count };
            (!self.asked.dry_run).then(|| save(&file, &seen)).transpose()?;
        }
        Ok(())
    }

    /// Writes the page for one session, and returns false if the model gave no usable summary. The
    /// page's slug keeps the day on which the session began.
    async fn snapshot_one(&self, found: &OwnedSource, work: &Work) -> Result<bool> {
        let owner = &found.owner;
        let most = self.learning.settings.snapshot_max_turns as usize;
        let day = self
            .supervisor
            .time_zone()
            .to_datetime(work.first.unwrap_or(self.began))
            .date()
            .to_string();
        let place =
            ["sessions", &day, &format!("{}-{}", owner.agent, Page::short_id(&owner.session))];
        let folder =
            owner.folder.as_ref().map(|folder| folder.to_string_lossy()).unwrap_or_default();
        let mut page = Page::new(&place, "session", "", "");
        if !self.asked.dry_run {
            let turns: String = work.sample[work.sample.len().saturating_sub(most)..]
                .iter()
                .map(|turn| turn.text())
                .collect();
            let asked = self.ask(
                &owner.session,
                Prompt::SNAPSHOT,
                "",
                part("folder", &folder) + &part("transcript", &turns),
            );
            let Some(SessionSummary { title, summary, decisions, pending, entities }) =
                asked.await?
            else {
                return Ok(false);
            };
            let lists =
                [("Decisions", &decisions), ("Unfinished", &pending), ("Entities", &entities)];
            let body = format!(
                "{}\n{}",
                printable(summary.trim()),
                lists.map(|(heading, lines)| section(heading, lines)).concat()
            );
            page = Page::new(&place, "session", &title, body).mentioning(&entities.concat());
        }
        let tag = Page::agents_tag(found.runtime(), &owner.agent);
        let page = page
            .tagged(&["session", "snapshot", &tag])
            .by(&owner.agent)
            .with("session", &owner.session);
        let page = found.provider().iter().fold(page, |page, own| page.with("provider", own));
        self.page(
            &page
                .clone()
                .with("folder", &folder)
                .with("source", "snapshot")
                .with("trust", "inferred"),
        )?;
        let details = json!({"agent": owner.agent, "session": owner.session, "turns": work.turns, "slug": page.slug});
        self.result(format!("{}: {} turns", page.slug, work.turns), details);
        Ok(true)
    }
}
