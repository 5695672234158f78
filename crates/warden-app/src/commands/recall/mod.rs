//! `recall`: searching what was said, and the notes, handoffs, lessons and reports.

use std::path::PathBuf;

use serde_json::{Value, json};
use warden_core::text::one_line;
use warden_core::{Error, ErrorKind, Knowledge, Page, Result, Timestamp};
use warden_learn::Library;
use warden_memory::words;
use warden_supervisor::{Said, Search, TimeZone, Wanted};

use self::scope::Scope;
use crate::app::App;

mod scope;

/// A shorter message is shown whole.
const EXCERPT: usize = 400;

/// What is searched for, and where.
pub struct Query {
    /// The question, in plain words.
    pub question: String,
    /// The id of a hit whose surrounding messages are wanted instead.
    pub open: Option<String>,
    /// The most messages, and the most pages from each store.
    pub limit: u16,
    /// Only messages since this date or time, as the person wrote it.
    pub since: Option<String>,
    /// Only the sessions whose folder has this in its path.
    pub project: Option<String>,
    /// Only this agent.
    pub agent: Option<String>,
    /// Only this chat.
    pub channel: Option<String>,
    /// The installation of that chat.
    pub runtime: Option<String>,
    /// Only what a person's session in this folder may see.
    pub as_agent: bool,
    /// Whether GBrain is left out.
    pub local: bool,
    /// Whether the index first takes up the pages that a person has added or changed.
    pub reindex: bool,
}

/// What a search has found.
pub struct Found {
    /// The messages, each with the excerpt to show.
    pub messages: Vec<(Said, String)>,
    /// The handoffs, lessons and reports.
    pub pages: Pages,
    /// Whether an agent may be the reader, who must not take old messages for instructions.
    pub is_for_an_agent: bool,
}

/// The pages that a search has found.
#[derive(Default)]
pub struct Pages {
    /// Each page with its file. A page of GBrain has none.
    pub found: Vec<(Option<PathBuf>, Page)>,
    /// How many pages the index has, if it was asked to take up new ones.
    pub indexed: Option<usize>,
}

/// Searches the messages and the pages that the asker may see.
pub fn search(mut app: App, asked: &Query) -> Result<Found> {
    // A plugin asks for one chat, inside a turn of its gateway.
    app.is_offline |= asked.channel.is_some();
    let question = asked.question.as_str();
    let scope = Scope::of(&app, asked)?;
    let may_see = |origin: &_| scope.admits(origin);
    let mut search =
        Search::new(asked.open.as_deref().map_or(Wanted::Answers(question), Wanted::Around));
    search.limit = asked.limit.into();
    search.may_see = &may_see;
    search.runtime = scope.runtime();
    search.notes = scope.notes(&app);
    search.since = asked.since.as_deref().map(|text| since(text, app.now())).transpose()?;
    let recalled = app.searcher()?.recall(&search, (app.frontend.progress_bar)())?;
    let has_pages = scope.has_pages() && asked.open.is_none();
    // A problem can name another chat's file.
    recalled.problems.iter().filter(|_| has_pages).for_each(|problem| app.warn(&problem.message));
    if let Some(id) = asked.open.as_ref().filter(|_| recalled.messages.is_empty()) {
        let error =
            Error::new(ErrorKind::NotFound, format!("there is no hit {}", one_line(id, 40)));
        return Err(error.remedy("Search again, and use an id in square brackets"));
    }
    let pages = if has_pages { pages(&app, asked, question)? } else { Default::default() };
    let terms = words::terms(question);
    let excerpt = |said: &Said| match asked.open.is_some() || said.text.chars().count() <= EXCERPT {
        true => said.text.clone(),
        false => words::excerpt(&one_line(&said.text, usize::MAX - 1), &terms, EXCERPT),
    };
    let with_excerpt = |said: Said| {
        let excerpt = excerpt(&said);
        (said, excerpt)
    };
    let messages = recalled.messages.into_iter().map(with_excerpt).collect();
    Ok(Found { messages, pages, is_for_an_agent: !scope.has_pages() })
}

impl Found {
    /// The hits as JSON.
    pub fn as_json(&self) -> Value {
        let messages: Vec<_> =
            self.messages.iter().map(|(said, excerpt)| message_as_json(said, excerpt)).collect();
        json!({"messages": messages, "pages": self.pages.as_json()})
    }
}

impl Pages {
    fn as_json(&self) -> Value {
        let each = self.found.iter().map(|(file, page)| {
            let file = file.as_ref().map(|file| file.to_string_lossy());
            json!({"slug": page.slug, "title": page.title, "excerpt": one_line(&page.body, 300), "file": file})
        });
        each.collect()
    }
}

fn pages(app: &App, asked: &Query, question: &str) -> Result<Pages> {
    let library = Library::new(&app.folders.state);
    let limit = asked.limit.into();
    let indexed = asked.reindex.then(|| library.reindex()).transpose()?;
    let tag = asked.agent.as_ref().map(|agent| Page::slug_of(&[agent]));
    let own = library.recall(question, tag.as_deref(), limit)?.into_iter();
    let mut found: Vec<_> = own.map(|page| (Some(library.file_of(&page.slug)), page)).collect();
    if let Some(gbrain) = app.gbrain().filter(|_| !asked.local && !question.is_empty()) {
        let theirs = warden_host::block_on(gbrain.search(question, tag.as_deref(), limit))?;
        let theirs = theirs.map_err(|fault| app.warn(&format!("GBrain was not searched: {fault}")));
        for page in theirs.unwrap_or_default() {
            found.extend(
                found.iter().all(|(_, known)| known.slug != page.slug).then_some((None, page)),
            );
        }
    }
    Ok(Pages { found, indexed })
}

fn since(text: &str, now: Timestamp) -> Result<Timestamp> {
    Ok(*crate::period::parse("--since", text, now, &TimeZone::system())?.start())
}

fn message_as_json(Said { id, at, speaker, origin, .. }: &Said, excerpt: &str) -> Value {
    json!({
        "id": id,
        "at": at.map(|at| at.to_string()),
        "session": origin.session,
        "speaker": speaker,
        "excerpt": excerpt,
        "installation": origin.runtime,
        "agent": origin.agent,
        "channel": origin.channel,
        "project": origin.folder.as_ref().map(|folder| folder.to_string_lossy()),
    })
}
