//! The built-in knowledge store, which needs nothing installed: Markdown files and a full-text
//! index.

mod index;

use std::path::{Path, PathBuf};

use index::Index;
use warden_core::{Check, Error, ErrorKind, Knowledge, Page, Result, Timestamp, async_trait};
use warden_host::{blocking, files};
use warden_memory::words;

/// The slug prefix for the handoffs of a person's own sessions. Hooks write these pages without
/// updating the index.
const HANDOFF_PREFIX: &str = "handoffs/";

/// The knowledge pages in a state folder. The Markdown files are the source of truth, and the index
/// can be rebuilt from them.
#[derive(Clone, Debug)]
pub struct Library {
    state: PathBuf,
}

impl Library {
    /// Creates a handle to the library in the state folder `state`.
    pub fn new(state: &Path) -> Self {
        Self { state: state.to_owned() }
    }

    fn top_of(&self, slug: &str) -> PathBuf {
        self.state.join(if slug.starts_with(HANDOFF_PREFIX) { "claude" } else { "knowledge" })
    }

    /// Returns the path of the file for the page `slug`.
    pub fn file_of(&self, slug: &str) -> PathBuf {
        self.top_of(slug).join(format!("{slug}.md"))
    }

    /// Returns the slug of each page under `prefix`, with a stamp that changes whenever the page's
    /// file does.
    fn on_disk(&self, prefix: &str) -> Vec<(String, String)> {
        let top = self.top_of(prefix);
        let found = |path: PathBuf| {
            let slug = path.strip_prefix(&top).ok()?.to_str()?.strip_suffix(".md")?;
            Some((slug.to_owned(), files::stamp(&path)?))
        };
        files::walk(&top.join(prefix), 8).into_iter().filter_map(found).collect()
    }

    /// Reads the page `slug` from its file. Front matter is optional, because a person may have
    /// written the file.
    fn load(&self, slug: &str) -> Option<Page> {
        let text =
            String::from_utf8_lossy(&files::read(&self.file_of(slug)).ok()??).replace("\r\n", "\n");
        let parts = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
        let (front, body) = parts.unwrap_or(("", &text));
        let is_handoff = slug.starts_with(HANDOFF_PREFIX);
        let title = if is_handoff { "The handoff of one of your sessions" } else { slug };
        let mut page = Page::new(&[], "", title, body.trim());
        page.slug = slug.into();
        for (key, value) in front.lines().filter_map(|line| line.split_once(": ")) {
            let text = || serde_json::from_str(value).unwrap_or_else(|_| value.to_owned());
            match key {
                "type" => page.kind = text(),
                "title" => page.title = text(),
                "tags" => page.tags = serde_json::from_str(value).unwrap_or_default(),
                _ => drop(page.fields.insert(key.into(), text())),
            }
        }
        Some(page)
    }

    /// Updates the index with the pages that other programs or people have written, changed or
    /// deleted. Returns the total number of pages.
    pub fn reindex(&self) -> Result<usize> {
        self.with_index(|index| index.catch_up(self, true))
    }

    /// Searches for up to `limit` pages that match `query`. The body of each is replaced by an
    /// excerpt. This call blocks.
    pub fn recall(&self, query: &str, tag: Option<&str>, limit: usize) -> Result<Vec<Page>> {
        if !self.state.exists() {
            return Ok(Vec::new());
        }
        let terms = words::terms(query);
        let slugs = self.with_index(|index| {
            index.catch_up(self, false).and_then(|_| index.search(&terms, tag, limit))
        })?;
        let excerpted = |mut page: Page| {
            page.body = words::excerpt(&page.body, &terms, 240);
            page
        };
        Ok(slugs.iter().filter_map(|slug| self.load(slug)).map(excerpted).collect())
    }

    fn write(&self, page: &Page) -> Result<()> {
        if !is_own_slug(&page.slug) {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("{:?} is not a valid page name", page.slug),
            ));
        }
        let links = page
            .links
            .iter()
            .map(|(sort, to)| format!("{sort} [[{to}]]"))
            .collect::<Vec<_>>()
            .join(", ");
        let page = if links.is_empty() { page.clone() } else { page.clone().with("links", &links) };
        let file = self.file_of(&page.slug);
        let text = page.to_markdown();
        // A live chat's page can be rebuilt from its transcript, so it is written without syncing
        // to disk.
        if page.slug.starts_with("session-warden/live/") {
            files::publish(&file, text.as_bytes())?;
        } else {
            files::write(&file, text.as_bytes())?;
        }
        self.with_index(|index| index.add(self, &page.slug))
    }
}

/// Whether `slug` names a file within `knowledge/`.
fn is_own_slug(slug: &str) -> bool {
    slug.split('/').all(|part| !part.is_empty() && !part.starts_with('.'))
        && !slug.starts_with(HANDOFF_PREFIX)
}

#[async_trait]
impl Knowledge for Library {
    fn name(&self) -> &str {
        "library"
    }

    async fn put(&self, page: &Page) -> Result<()> {
        let this = self.clone();
        let page = page.clone();
        blocking(move || this.write(&page)).await
    }

    async fn search(&self, query: &str, tag: Option<&str>, limit: usize) -> Result<Vec<Page>> {
        let this = self.clone();
        let query = query.to_owned();
        let tag = tag.map(str::to_owned);
        blocking(move || this.recall(&query, tag.as_deref(), limit)).await
    }

    async fn tagged(&self, tag: &str, since: Timestamp, limit: usize) -> Result<Vec<Page>> {
        let this = self.clone();
        let tag = tag.to_owned();
        blocking(move || {
            let slugs = this.with_index(|index: &mut Index| index.tagged(&tag, since, limit))?;
            Ok(slugs.iter().filter_map(|slug| this.load(slug)).collect())
        })
        .await
    }

    /// Returns every page with `tag`, without its body. Each page's links are taken from the
    /// `[[slug]]` references in its text.
    async fn outlines(&self, tag: &str) -> Result<Vec<Page>> {
        let this = self.clone();
        let tag = tag.to_owned();
        let outline = |mut page: Page| {
            let body = std::mem::take(&mut page.body);
            let links = body.split("[[").skip(1).filter_map(|rest| rest.split_once("]]"));
            links.fold(page, |page, (slug, _)| page.linked_to(slug))
        };
        blocking(move || {
            let pages = this.on_disk("").into_iter().filter_map(|(slug, _)| this.load(&slug));
            Ok(pages.filter(|page| page.tags.contains(&tag)).map(outline).collect())
        })
        .await
    }

    async fn remove(&self, slugs: &[String]) -> Result<()> {
        let this = self.clone();
        let slugs = slugs.to_vec();
        blocking(move || {
            for slug in slugs.iter().filter(|slug| is_own_slug(slug)) {
                files::remove(&this.file_of(slug))?;
            }
            this.drop_deleted_words()
        })
        .await
    }

    async fn tend(&self, _transcripts: &[PathBuf]) -> Result<Vec<Check>> {
        let this = self.clone();
        let count = blocking(move || this.reindex()).await?;
        Ok(vec![Check::ok("index", format!("it has {count} pages"))])
    }
}
