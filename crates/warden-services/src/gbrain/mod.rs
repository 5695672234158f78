//! A knowledge store backed by GBrain, through its command line.

mod upkeep;

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use warden_core::text::one_line;
use warden_core::{Check, Env, Error, ErrorKind, Knowledge, Page, Result, Timestamp, async_trait};
use warden_host::{Command, Output, find_program};

/// The size at which a page is truncated. GBrain refuses a page of more than 5,000,000 bytes.
const MOST_BYTES: usize = 4_900_000;
/// The most pages that GBrain lists in one call.
const LISTED: usize = 100;

/// A knowledge store that runs the `gbrain` command against the brain (GBrain's database) that it
/// is configured with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GBrain {
    program: PathBuf,
    env: Env,
    /// The time limit for one ordinary call of `gbrain`.
    pub deadline: Duration,
    /// The time limit for importing one runtime's transcripts, or `None` to import no transcripts.
    pub ingest_deadline: Option<Duration>,
}

impl GBrain {
    /// Finds `gbrain` on the `PATH` of `env`. Returns `None` if it is not there or has no brain
    /// configured.
    pub fn find(env: &Env) -> Option<Self> {
        let home = env.path("GBRAIN_HOME").or(env.home().map(Into::into))?;
        let has_brain =
            home.join(".gbrain/config.json").exists() || env.get("GBRAIN_DATABASE_URL").is_some();
        Some(Self {
            program: find_program("gbrain", env).filter(|_| has_brain)?,
            env: env.clone(),
            deadline: Duration::from_secs(25),
            ingest_deadline: Some(Duration::from_mins(30)),
        })
    }

    fn command(&self, arguments: &[&str]) -> Command {
        Command::new(&self.program, &self.env).args(arguments)
    }

    async fn json(&self, arguments: &[&str], input: String) -> Result<Value> {
        let output = self.command(arguments).input(input).run(self.deadline).await?;
        let answer = serde_json::from_str(&output.stdout).ok().filter(|_| output.status.success());
        answer.ok_or_else(|| failure(arguments[0], &output))
    }

    /// Runs a GBrain operation through `gbrain call`. Unlike the arguments of the other
    /// subcommands, its JSON parameters can hold any text.
    async fn call(&self, operation: &str, parameters: Value) -> Result<Value> {
        self.json(&["call", operation, &parameters.to_string()], String::new()).await
    }

    /// Fetches the page `slug`, if it exists. GBrain stores slugs in lower case, and finds a page
    /// only by that form.
    async fn get(&self, slug: &str) -> Result<Option<Page>> {
        match self.call("get_page", json!({"slug": slug.to_lowercase()})).await {
            Ok(found) => Ok(Some(page_of(&found, "compiled_truth"))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn store(&self, page: &Page) -> Result<()> {
        // GBrain serves a page to every client unless it is marked private.
        let mut text = page.clone().with("visibility", "private").to_markdown();
        text.truncate(text.floor_char_boundary(MOST_BYTES));
        let answer = self.json(&["put", &page.slug.to_lowercase()], text).await?;
        // `gbrain put` exits 0 even if it has stored nothing, so check the status in its answer.
        match answer["status"].as_str() {
            Some("created_or_updated" | "skipped") if answer["error"].is_null() => Ok(()),
            _ => {
                let why = answer["error"].as_str().map_or(answer.to_string(), Into::into);
                Err(Error::new(
                    ErrorKind::Refused,
                    format!("`gbrain put` said: {}", one_line(&why, 300)),
                ))
            }
        }
    }

    /// Adds a link of type `sort` between two pages. GBrain needs both to exist, so a missing
    /// target is created as a stub. An existing target is never overwritten.
    async fn link(&self, from: &str, sort: &str, to: &str) -> Result<()> {
        let from = from.to_lowercase();
        let to = to.to_lowercase();
        let link = || self.add_link(&from, sort, &to);
        match link().await {
            Err(error) if error.kind() == ErrorKind::NotFound && self.get(&to).await?.is_none() => {
                let (kind, name) = to.rsplit_once('/').unwrap_or(("concept", &to));
                let mut stub = Page::new(&[], kind, name, format!("# {name}"));
                stub.slug.clone_from(&to);
                self.store(&stub.with("source", "session-warden")).await?;
                link().await
            }
            linked => linked,
        }
    }

    async fn add_link(&self, from: &str, sort: &str, to: &str) -> Result<()> {
        self.json(&["link", from, to, "--link-type", sort], String::new()).await.map(drop)
    }

    async fn slugs(&self, filter: Value) -> Result<Vec<String>> {
        let listed = self.call("list_pages", filter).await?;
        let listed = listed.as_array().into_iter().flatten();
        Ok(listed.filter_map(|page| Some(page["slug"].as_str()?.to_owned())).collect())
    }
}

fn failure(command: &str, output: &Output) -> Error {
    let said = output.stderr.to_lowercase();
    let is_missing = said.contains("page not found")
        || said.contains("addlink failed") && said.contains("not found");
    let kind = if is_missing { ErrorKind::NotFound } else { ErrorKind::Unavailable };
    match is_locked(output) {
        true => Error::new(ErrorKind::Busy, "`gbrain serve` holds the brain's lock")
            .remedy("Stop that for a while, or move the brain to Postgres, which can be shared"),
        false => Error::new(kind, format!("`gbrain {command}` failed with {}", output.complaint())),
    }
}

fn is_locked(output: &Output) -> bool {
    output.stderr.contains("already open through `gbrain serve`")
}

fn page_of(found: &Value, body: &str) -> Page {
    let text = |key: &str| found[key].as_str().unwrap_or_default();
    let mut page = Page::new(&[], text("type"), text("title"), text(body));
    let tags = found["tags"].as_array().into_iter().flatten().filter_map(Value::as_str);
    page.slug = text("slug").into();
    page.tags = tags.map(Into::into).collect();
    let fields = found["frontmatter"].as_object().into_iter().flatten();
    fields
        .filter_map(|(key, value)| Some((key, value.as_str()?)))
        .fold(page, |page, (key, value)| page.with(key, value))
}

#[async_trait]
impl Knowledge for GBrain {
    fn name(&self) -> &str {
        "gbrain"
    }

    async fn put(&self, page: &Page) -> Result<()> {
        self.store(page).await?;
        for (sort, to) in &page.links {
            self.link(&page.slug, sort, to).await?;
        }
        Ok(())
    }

    /// Deletes the pages with these `slugs`. GBrain hides a deleted page at once, and purges it
    /// after three days.
    async fn remove(&self, slugs: &[String]) -> Result<()> {
        for slug in slugs {
            match self.call("delete_page", json!({"slug": slug.to_lowercase()})).await {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Searches for pages that match `query`. GBrain's results do not include tags, so with a `tag`
    /// they are filtered against the list of that tag's newest pages.
    async fn search(&self, query: &str, tag: Option<&str>, limit: usize) -> Result<Vec<Page>> {
        let mut allowed = None;
        let mut most = limit;
        if let Some(tag) = tag {
            allowed = Some(self.slugs(json!({"tag": tag, "limit": LISTED})).await?);
            most = LISTED;
        }
        if allowed.as_ref().is_some_and(Vec::is_empty) {
            return Ok(Vec::new());
        }
        let found = self.call("search", json!({"query": query, "limit": most})).await?;
        let found = found.as_array().into_iter().flatten().map(|hit| page_of(hit, "chunk_text"));
        let is_allowed =
            |page: &Page| allowed.as_ref().is_none_or(|slugs| slugs.contains(&page.slug));
        Ok(found.filter(is_allowed).take(limit).collect())
    }

    async fn tagged(&self, tag: &str, since: Timestamp, limit: usize) -> Result<Vec<Page>> {
        let since = since.max(Timestamp::UNIX_EPOCH);
        let mut pages = Vec::new();
        for slug in self.slugs(json!({"tag": tag, "updated_after": since, "limit": limit})).await? {
            pages.extend(self.get(&slug).await?);
        }
        Ok(pages)
    }

    async fn tend(&self, transcripts: &[PathBuf]) -> Result<Vec<Check>> {
        self.nightly(transcripts).await
    }
}
