//! GBrain maintenance: importing transcripts, embedding pages, checking health, and adding links to
//! old pages.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use warden_core::text::{one_line, shell_word};
use warden_core::{Check, Page, Result};

use super::{GBrain, LISTED, failure, is_locked};

const LONG_CALL: Duration = Duration::from_mins(30);
/// The size above which importing a file of transcripts needs `--max-bytes`. GBrain tracks the
/// position for `--since last` separately for each value of that flag.
const USUAL_MOST_BYTES: u64 = 512 << 20;
/// The slug prefixes of the pages that session-warden writes about chats.
const FOLDERS_OF_CHATS: [&str; 3] = ["session-warden/", "sessions/", "daily-digest/"];
/// The values of the `source` field on the pages that session-warden writes about chats.
const SOURCES: [&str; 3] = ["session-warden", "snapshot", "dream"];

impl GBrain {
    pub(super) async fn nightly(&self, transcripts: &[PathBuf]) -> Result<Vec<Check>> {
        let mut checks = Vec::new();
        if let Some(deadline) = self.ingest_deadline
            && self.can_ingest().await?
        {
            // GBrain imports nothing without a path. Each path gets its own call, so that its
            // position for `--since last` is kept whatever happens to the others.
            for path in transcripts {
                checks.push(self.ingest(path, deadline).await?);
            }
        }
        checks.push(self.step("embed", &["embed", "--stale"], LONG_CALL).await?);

        let output = self.command(&["doctor", "--json"]).run(LONG_CALL).await?;
        // If the database is locked, `gbrain doctor` skips it and reports good health, so check for
        // the lock. Ignore the exit status, which is 1 for an unhealthy brain.
        let report: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
        let found = report["checks"].as_array().filter(|_| !is_locked(&output));
        for check in found.ok_or_else(|| failure("doctor", &output))? {
            let [name, message] = ["name", "message"]
                .map(|key| one_line(check[key].as_str().unwrap_or_default(), 300));
            checks.push(match check["status"].as_str() {
                Some("warn") => Check::warn(&name, message, "gbrain doctor"),
                Some("fail") => Check::fail(&name, message, "gbrain doctor"),
                _ => Check::ok(&name, message),
            });
        }
        Ok(checks)
    }

    async fn can_ingest(&self) -> Result<bool> {
        let output = self.command(&["--version"]).run(self.deadline).await?.succeeded("gbrain")?;
        let version = output.stdout.split_whitespace().last().unwrap_or_default().split('.');
        Ok(version.map_while(|number| number.parse::<u32>().ok()).ge([0, 46]))
    }

    async fn ingest(&self, path: &Path, deadline: Duration) -> Result<Check> {
        let name = path.to_string_lossy();
        let mut arguments = vec!["transcripts", "ingest", &name, "--since", "last"];
        if path.metadata().is_ok_and(|file| file.len() > USUAL_MOST_BYTES) {
            arguments.extend(["--max-bytes", "64gb"]);
        }
        self.step(&format!("ingest {name}"), &arguments, deadline).await
    }

    /// Runs one maintenance command, and returns its outcome as a check called `name`. Only a
    /// locked database is an error that ends the maintenance, because every later step would fail
    /// too.
    async fn step(&self, name: &str, arguments: &[&str], deadline: Duration) -> Result<Check> {
        let words: Vec<_> = arguments.iter().map(|word| shell_word(word)).collect();
        let failed = |why: &str| {
            Check::fail(name, one_line(why, 300), format!("gbrain {}", words.join(" ")))
        };
        Ok(match self.command(arguments).run(deadline).await {
            Ok(output) if is_locked(&output) => return Err(failure(arguments[0], &output)),
            Ok(output) if output.status.success() => Check::ok(name, one_line(&output.stdout, 300)),
            // A transcript import prints its errors on standard output, so include that too.
            Ok(output) => failed(&format!("{} {}", output.stdout, output.complaint())),
            Err(error) => failed(&error.to_string()),
        })
    }

    /// Links each session page to its agent and to the entities that it mentions, and passes the
    /// page to `on_page`. It also marks session-warden's pages about chats as private if they have
    /// no visibility yet. It is safe to repeat.
    pub async fn backfill_links(
        &self,
        dry_run: bool,
        mut on_page: impl FnMut(&Page),
    ) -> Result<()> {
        let mut slugs = Vec::new();
        loop {
            let filter = json!({"sort": "slug", "limit": LISTED, "offset": slugs.len()});
            let more = self.slugs(filter).await?;
            let is_last = more.len() < LISTED || more.last() == slugs.last();
            slugs.extend(more);
            if is_last {
                break;
            }
        }
        for slug in &slugs {
            let is_of_chats = FOLDERS_OF_CHATS.iter().any(|folder| slug.starts_with(folder));
            let found = if is_of_chats { self.get(slug).await? } else { None };
            let Some(found) = found else { continue };
            let is_ours = found.fields.get("source").is_some_and(|own| SOURCES.contains(&&**own));
            if is_ours && !dry_run && !found.fields.contains_key("visibility") {
                self.store(&found).await?;
            }
            let Some(named) = agent_in(slug) else { continue };
            let agent = found.fields.get("agent").map_or(named, String::as_str).to_owned();
            let body = found.body.clone();
            let page = found.by(&agent).mentioning(&body);
            for (sort, to) in page.links.iter().filter(|_| !dry_run) {
                self.link(slug, sort, to).await?;
            }
            on_page(&page);
        }
        Ok(())
    }
}

/// Returns the agent's name from a slug such as `sessions/2026-12-25/ada-28fedc37`.
fn agent_in(slug: &str) -> Option<&str> {
    let rest = slug.strip_prefix("session-warden/").or_else(|| slug.strip_prefix("sessions/"))?;
    let (day, name) = rest.split_once('/')?;
    day.starts_with(|c: char| c.is_ascii_digit()).then_some(name.rsplit_once('-')?.0)
}
