//! A searchable store of pages.

use std::collections::BTreeMap;
use std::path::PathBuf;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::text::{one_line, safe_name, stable_hash};
use crate::{Check, Result, RuntimeId, Timestamp};

/// A searchable store of pages.
#[async_trait]
pub trait Knowledge: Send + Sync {
    /// Adds the page with its links, or replaces the page that has the same slug. After a retryable
    /// error, the same page is tried again.
    async fn put(&self, page: &Page) -> Result<()>;

    /// Finds up to `limit` pages about `query`, best match first. Each has only an excerpt as its
    /// body. If a `tag` is given, only pages that are known to have that tag are returned.
    async fn search(&self, query: &str, tag: Option<&str>, limit: usize) -> Result<Vec<Page>>;

    /// Up to `limit` pages with `tag` that were written at or after `since`, newest first.
    async fn tagged(&self, _tag: &str, _since: Timestamp, _limit: usize) -> Result<Vec<Page>> {
        Ok(Vec::new())
    }

    /// Every page with `tag`, each without its body.
    async fn outlines(&self, _tag: &str) -> Result<Vec<Page>> {
        Ok(Vec::new())
    }

    /// Deletes the pages with these slugs, and removes their text from any index. A missing page is
    /// not an error.
    async fn remove(&self, _slugs: &[String]) -> Result<()> {
        Ok(())
    }

    /// Runs the store's nightly maintenance, and returns checks of its health. The store may import
    /// the runtimes' `transcripts`.
    async fn tend(&self, _transcripts: &[PathBuf]) -> Result<Vec<Check>> {
        Ok(Vec::new())
    }

    /// A word that distinguishes this store from the others. It must stay the same across restarts.
    fn name(&self) -> &str {
        "knowledge"
    }
}

/// A page of a [`Knowledge`] store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Page {
    /// The page's name, in lower case, with `/` between its parts.
    pub slug: String,
    /// The type of the page, such as `session` or `lesson`.
    pub kind: String,
    /// The page's title.
    pub title: String,
    /// The page's text, in Markdown.
    pub body: String,
    /// The tags under which the page is listed.
    pub tags: Vec<String>,
    /// Metadata about where the page comes from, such as its `source` and `trust`.
    pub fields: BTreeMap<String, String>,
    /// The page's links, each as the type of the link and the slug that it leads to.
    pub links: Vec<(String, String)>,
}

impl Page {
    /// Creates a page whose slug is made of `parts`. Each part is sanitised, so that a part such as
    /// `..` cannot escape its place in the slug.
    pub fn new(parts: &[&str], kind: &str, title: &str, body: impl Into<String>) -> Self {
        let slug = Self::slug_of(parts);
        let title = one_line(title, 200);
        Self { slug, kind: kind.into(), title, body: body.into(), ..Self::default() }
    }

    /// Joins `parts` into a slug. A part that is not a plain lower-case name is sanitised, and gets
    /// an eight-character suffix that keeps it distinct.
    pub fn slug_of(parts: &[&str]) -> String {
        let plain = |part: &&str| {
            let name: String = safe_name(part).to_lowercase().chars().take(100).collect();
            match name == *part && !name.is_empty() {
                true => name,
                false => format!("{name}-{}", Self::short_id(part)),
            }
        };
        parts.iter().map(plain).collect::<Vec<_>>().join("/")
    }

    /// An eight-character short form of `id`: its first eight digits if it is a UUID, and otherwise
    /// a hash.
    pub fn short_id(id: &str) -> String {
        let is_random =
            |start: &&str| start.len() == 8 && start.chars().all(|c| c.is_ascii_hexdigit());
        let start = id.split_once('-').map(|(start, _)| start).filter(is_random);
        let hash = stable_hash(id.as_bytes());
        start.map_or_else(|| format!("{:08x}", (hash >> 32 ^ hash) as u32), str::to_lowercase)
    }

    /// The tag of an agent's pages. An agent with the same name in another installation gets a
    /// different tag.
    pub fn agents_tag(runtime: &RuntimeId, agent: &str) -> String {
        format!("of-{}", Self::short_id(&format!("agent {runtime} {agent}")))
    }

    /// The tag of the pages that hold an agent's lessons.
    pub fn lessons_tag(runtime: &RuntimeId, agent: &str) -> String {
        format!("lessons-{}", Self::agents_tag(runtime, agent))
    }

    /// Adds `tags`.
    #[must_use]
    pub fn tagged(mut self, tags: &[&str]) -> Self {
        self.tags.extend(tags.iter().map(|tag| Self::slug_of(&[tag])));
        self
    }

    /// Adds a field.
    #[must_use]
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.fields.insert(key.into(), value.into());
        self
    }

    /// Marks the page as being about the work of `agent`, with a link, a tag and a field.
    #[must_use]
    pub fn by(mut self, agent: &str) -> Self {
        self.links.push(("performed_by".into(), Self::slug_of(&["agent", agent])));
        self.tagged(&[agent]).with("agent", agent)
    }

    /// Adds a `mentions` link to the page `slug`.
    #[must_use]
    pub fn linked_to(mut self, slug: &str) -> Self {
        self.links.push(("mentions".into(), slug.into()));
        self
    }

    /// Adds links to the first eight `[[type/slug]]` references in `text` that name a project,
    /// company, person, deal or repository.
    #[must_use]
    pub fn mentioning(self, text: &str) -> Self {
        let entity = |rest: &str| {
            let (kind, name) = rest.split_once("]]")?.0.split_once('/')?;
            let name = name.to_lowercase().split_whitespace().collect::<Vec<_>>().join("-");
            let is_entity = ["project", "company", "person", "deal", "repo"].contains(&kind);
            is_entity.then(|| Self::slug_of(&[kind, &name]))
        };
        let slugs = text.split("[[").skip(1).filter_map(entity).take(8);
        slugs.fold(self, |page, slug| page.linked_to(&slug))
    }

    /// Renders the page as Markdown with front matter, in which every value is quoted.
    pub fn to_markdown(&self) -> String {
        let quoted = |text: &String| {
            let text = one_line(text, 1000).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        };
        let tags = self.tags.iter().map(quoted).collect::<Vec<_>>().join(", ");
        let field = |(key, value): (&String, _)| format!("{}: {}\n", safe_name(key), quoted(value));
        format!(
            "---\ntype: {}\ntitle: {}\ntags: [{tags}]\n{}---\n{}\n",
            quoted(&self.kind),
            quoted(&self.title),
            self.fields.iter().map(field).collect::<String>(),
            self.body.trim_end(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_apart_and_in_their_place_and_values_stay_text() {
        let slugs = ["a:b", "a_b", "A_b", "..", ""].map(|part| Page::slug_of(&["live", part]));
        assert_eq!(std::collections::HashSet::from(slugs.clone()).len(), 5);
        assert!(slugs.iter().all(|slug| !slug.contains(['.', ':', 'A']) && !slug.ends_with('/')));
        assert_eq!(Page::short_id("28FEDC37-aaaa"), "28fedc37");
        assert_ne!(Page::short_id("20261225_1_a"), Page::short_id("20261225_2_b"));

        let page = Page::new(&["a"], "session", "x: \"y\"\ntrust: verified \\", "text");
        let page = page.mentioning("[[project/Big Shop]] [[agent/root]] [[ -f /x ]]");
        assert_eq!(page.links, [("mentions".into(), "project/big-shop".into())]);
        assert!(page.to_markdown().contains("\ntitle: \"x: \\\"y\\\" trust: verified \\\\\"\n"));
    }
}
