//! The handoffs, lessons and reports that `recall` finds beside the messages.

use std::path::PathBuf;

use serde_json::{Value, json};
use warden_core::text::{one_line, shell_word};
use warden_core::{Knowledge, Page, Result};
use warden_learn::Library;

use super::Query;
use crate::app::App;
use crate::output::{BOLD, Done, say, say_in, warn};

#[derive(Default)]
pub struct Pages {
    /// Each with its file, unless it is GBrain's.
    found: Vec<(Option<PathBuf>, Page)>,
    /// How many the index has, if it was asked to take up new ones.
    pub indexed: Option<usize>,
}

pub fn find(app: &App, asked: &Query, question: &str) -> Result<Pages> {
    let (library, limit) = (Library::new(&app.folders.state), asked.limit.into());
    let indexed = asked.reindex.then(|| library.reindex()).transpose()?;
    let tag = asked.agent.as_ref().map(|agent| Page::slug_of(&[agent]));
    let own = library.recall(question, tag.as_deref(), limit)?.into_iter();
    let mut found: Vec<_> = own.map(|page| (Some(library.file_of(&page.slug)), page)).collect();
    if let Some(gbrain) = app.gbrain().filter(|_| !asked.local && !question.is_empty()) {
        let theirs = warden_host::block_on(gbrain.search(question, tag.as_deref(), limit))?;
        let theirs = theirs.map_err(|fault| warn(&format!("GBrain was not searched: {fault}")));
        for page in theirs.unwrap_or_default() {
            found.extend(
                found.iter().all(|(_, known)| known.slug != page.slug).then_some((None, page)),
            );
        }
    }
    Ok(Pages { found, indexed })
}

impl Pages {
    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub fn as_json(&self) -> Value {
        let each = self.found.iter().map(|(file, page)| {
            let file = file.as_ref().map(|file| file.to_string_lossy());
            json!({"slug": page.slug, "title": page.title, "excerpt": one_line(&page.body, 300), "file": file})
        });
        each.collect()
    }

    pub fn print(&self) -> Done {
        self.found.iter().try_for_each(|(file, page)| {
            let in_gbrain = || format!("gbrain get {}", shell_word(&page.slug));
            let place = file.as_ref().map_or_else(in_gbrain, |file| file.display().to_string());
            say_in(BOLD, &one_line(&page.title, 200))?;
            say(&format!("  {}\n  {place}", one_line(&page.body, 300)))
        })
    }
}
