//! The `dream` task: nightly maintenance of the knowledge stores, and a digest of the day's
//! sessions.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use warden_core::text::{clip, printable};
use warden_core::time::before;
use warden_core::{Check, Knowledge, Page, Result, Status};
use warden_host::files;

use crate::Prompt;
use crate::asking::{Form, blank, part};
use crate::records::save;
use crate::report::section;
use crate::run::Run;

/// The most session pages that one digest covers.
const MOST_PAGES: usize = 60;
/// The size limit on the page bodies shown to the model, shared equally among the pages.
const ROOM: usize = 60_000;
/// The name of the one failed check that is reported when a store's maintenance could not run at
/// all.
const UPKEEP: &str = "upkeep";

#[derive(Deserialize)]
struct Digest {
    summary: String,
    #[serde(default)]
    open: Vec<String>,
}

impl Form for Digest {
    fn fault(&self) -> Option<String> {
        blank([("summary", &self.summary)])
    }
}

impl Run<'_> {
    pub async fn dream(&self) -> Result<()> {
        let profiles = self.learning.agents(self.supervisor)?.0.into_iter();
        let transcripts: Vec<_> = profiles.flat_map(|agent| agent.profile.transcripts).collect();
        let mut worse = Vec::new();
        for store in self.supervisor.knowledge() {
            self.log(&format!("tends {}", store.name()));
            if self.may_write(format!("the upkeep of {}", store.name()).as_ref()) {
                let tended = self.tend(store, &transcripts);
                worse.extend(self.journal.once(&format!("tended {}", store.name()), tended).await?);
            }
        }
        for line in &worse {
            self.result(line.clone(), json!({"worse": line}));
        }
        // Alert only if a check has got worse, and do so before the day's digest, which waits for a
        // model.
        self.digest(!worse.is_empty(), "Knowledge has got worse", "").await?;
        self.write_digest().await
    }

    /// Runs the maintenance of `store`, and returns a line for each check that is worse than last
    /// time. A new store gives many warnings, so on its first run only failures are reported.
    async fn tend(
        &self,
        store: &dyn Knowledge,
        transcripts: &[std::path::PathBuf],
    ) -> Result<Vec<String>> {
        let name = store.name();
        let file = self.folder().join(format!("{}.json", store.name()));
        let before: Option<BTreeMap<String, u8>> = files::read_json(&file);
        let mut now = BTreeMap::new();
        let checks = match store.tend(transcripts).await {
            Ok(checks) => checks,
            Err(fault) => {
                self.problem(name, &fault);
                // No check ran, so each keeps its previous status.
                now = before.clone().unwrap_or_default();
                vec![Check::fail(UPKEEP, fault.to_string(), "session-warden dream")]
            }
        };
        let known = before.filter(|before| {
            before.keys().any(|check| check != UPKEEP)
                || checks.iter().any(|check| check.name == UPKEEP)
        });
        let is_worse = |check: &&Check| {
            let was = known
                .as_ref()
                .map_or(Status::Warn as u8, |known| known.get(&check.name).copied().unwrap_or(0));
            check.status as u8 > was
        };
        let line = |check: &Check| {
            format!(
                "{name}, {}: {} Try: {}",
                check.name,
                check.finding,
                check.fix.as_deref().unwrap_or_default()
            )
        };
        let worse = checks.iter().filter(is_worse).map(line).collect();
        now.extend(checks.iter().map(|check| (check.name.clone(), check.status as u8)));
        save(&file, &now).map(|()| worse)
    }

    async fn write_digest(&self) -> Result<()> {
        let (Some(store), since) =
            (self.supervisor.knowledge().next(), before(self.began, Duration::from_hours(24)))
        else {
            return Ok(());
        };
        let pages = store.tagged("session", since, MOST_PAGES).await?;
        if pages.is_empty() {
            self.log("SKIP the digest: no session has a page from the last day");
            return Ok(());
        }
        let shown = |page: &Page| {
            part("page", &format!("{}\n\n{}", page.title, clip(&page.body, ROOM / pages.len())))
        };
        let material: String = pages.iter().filter(|page| self.may_show(page)).map(shown).collect();
        let digest: Option<Digest> = match material.is_empty() || self.asked.dry_run {
            true => None,
            false => self.ask("the day", Prompt::DIGEST, "", material).await?,
        };
        let links: Vec<_> =
            pages.iter().map(|page| format!("[[{}]] {}", page.slug, page.title)).collect();
        let opening = digest.map(|digest| {
            format!("{}\n{}", printable(digest.summary.trim()), section("Still open", &digest.open))
        });
        let body = opening.unwrap_or_default() + &section("Sessions", &links);
        let page = Page::new(
            &["daily-digest", &self.day],
            "digest",
            &format!("The day up to {}", self.day),
            body,
        );
        // The page needs no explicit links, because GBrain creates them from the `[[slug]]`
        // references in its text.
        self.page(
            &page
                .clone()
                .tagged(&["daily-digest"])
                .with("source", "dream")
                .with("trust", "inferred"),
        )?;
        self.result(
            format!("{}: {} sessions", page.slug, pages.len()),
            json!({"slug": page.slug, "sessions": pages.len()}),
        );
        Ok(())
    }
}
