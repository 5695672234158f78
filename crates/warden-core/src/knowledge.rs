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
    /// Adds the page with its links, or replaces the one with its slug. After a retryable error it is
    /// offered again.
    async fn put(&self, page: &Page) -> Result<()>;

    /// Up to `limit` pages about `query`, best first, each with only an excerpt for its body. With a
    /// `tag`, only those that are known to have it.
    async fn search(&self, query: &str, tag: Option<&str>, limit: usize) -> Result<Vec<Page>>;

    /// Up to `limit` pages with `tag` that were written from `since` on, newest first.
    async fn tagged(&self, _tag: &str, _since: Timestamp, _limit: usize) -> Result<Vec<Page>> {
        Ok(Vec::new())
    }

    /// Every page with `tag`, each without its body.
    async fn outlines(&self, _tag: &str) -> Result<Vec<Page>> {
        Ok(Vec::new())
    }

    /// Deletes these pages, and their words from any index. One that is missing is no error.
    async fn remove(&self, _slugs: &[String]) -> Result<()> {
        Ok(())
    }

    /// Does its nightly upkeep, and says how it is. It may import the runtimes' `transcripts`.
    async fn tend(&self, _transcripts: &[PathBuf]) -> Result<Vec<Check>> {
        Ok(Vec::new())
    }

    /// A word that tells it from the other stores, also after a restart.
    fn name(&self) -> &str {
        "knowledge"
    }
}

/// A page of a [`Knowledge`] store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Page {
    /// Its name, in lower case, with `/` between the parts.
    pub slug: String,
    /// What sort of page it is, such as `session` or `lesson`.
    pub kind: String,
    /// Its title.
    pub title: String,
    /// Its text, in Markdown.
    pub body: String,
    /// Words to list it by.
    pub tags: Vec<String>,
    /// Where it comes from, such as its `source` and `trust`.
    pub fields: BTreeMap<String, String>,
    /// The sort of each link, and the slug that it leads to.
    pub links: Vec<(String, String)>,
}

impl Page {
    /// The page whose slug has these `parts`. None of them can lead out of its place.
    pub fn new(parts: &[&str], kind: &str, title: &str, body: impl Into<String>) -> Self {
        let slug = Self::slug_of(parts);
        let title = one_line(title, 200);
        Self { slug, kind: kind.into(), title, body: body.into(), ..Self::default() }
    }

    /// The slug with these `parts`. A part that had to be changed gets a mark of what it was.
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

    /// Eight characters that stand for a session: the start of its id if that is a UUID.
    pub fn short_id(id: &str) -> String {
        let is_random =
            |start: &&str| start.len() == 8 && start.chars().all(|c| c.is_ascii_hexdigit());
        let start = id.split_once('-').map(|(start, _)| start).filter(is_random);
        let hash = stable_hash(id.as_bytes());
        start.map_or_else(|| format!("{:08x}", (hash >> 32 ^ hash) as u32), str::to_lowercase)
    }

    /// The tag of an agent's pages. Another installation's agent of the same id has another.
    pub fn agents_tag(runtime: &RuntimeId, agent: &str) -> String {
        format!("of-{}", Self::short_id(&format!("agent {runtime} {agent}")))
    }

    /// The tag of those that hold its lessons.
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

    /// Makes it a page about the work of `agent`.
    #[must_use]
    pub fn by(mut self, agent: &str) -> Self {
        self.links.push(("performed_by".into(), Self::slug_of(&["agent", agent])));
        self.tagged(&[agent]).with("agent", agent)
    }

    /// Links it to the page `slug`.
    #[must_use]
    pub fn linked_to(mut self, slug: &str) -> Self {
        self.links.push(("mentions".into(), slug.into()));
        self
    }

    /// Links it to the first eight `[[type/slug]]` in `text` that name a project, company, person, deal
    /// or repository.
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

    /// The page with its front matter, in which every value is quoted.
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
