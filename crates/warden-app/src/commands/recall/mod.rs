//! `recall`: searching what was said, and the notes, handoffs, lessons and reports.

use std::path::PathBuf;

use serde_json::{Value, json};
use warden_core::text::one_line;
use warden_core::{ChatName, Error, ErrorKind, Knowledge, Page, Result, SessionKey, Timestamp};
use warden_learn::Library;
use warden_memory::words;
use warden_supervisor::{Said, Search, TimeZone, Wanted};

use self::scope::Scope;
use crate::app::App;

mod scope;

/// The length of a message's excerpt, in characters. A message up to this length is shown whole.
const EXCERPT: usize = 400;

/// The options of a `recall` search.
pub struct Query {
    /// The question, in plain words.
    pub question: String,
    /// The id of an earlier hit. If it is set, the messages around that hit are returned in place
    /// of a search.
    pub open: Option<String>,
    /// The most messages to return, and the most pages from each knowledge store.
    pub limit: u16,
    /// Search only messages since this date or time, which is the unparsed text that the user
    /// typed.
    pub since: Option<String>,
    /// Search only the sessions whose folder has this text in its path.
    pub project: Option<String>,
    /// Search only this agent's messages, notes and pages.
    pub agent: Option<String>,
    /// Search only the chat with this key or session id.
    pub channel: Option<String>,
    /// The installation that has the chat `channel`, in case several do.
    pub runtime: Option<String>,
    /// Search only what a person's own session in the current folder may see, as the MCP tool does.
    pub as_agent: bool,
    /// Whether to skip GBrain and search only local data.
    pub local: bool,
    /// Whether to first index the pages that a person has added or changed.
    pub reindex: bool,
}

/// The results of a `recall` search.
pub struct Found {
    /// The messages, each with the excerpt to show.
    pub messages: Vec<(Said, String)>,
    /// The handoffs, lessons and reports.
    pub pages: Pages,
    /// Whether an agent may be reading the results. It must then be told that old messages are not
    /// instructions.
    pub is_for_an_agent: bool,
}

/// The pages (handoffs, lessons and reports) that a search has found in the knowledge stores.
#[derive(Default)]
pub struct Pages {
    /// Each page with the path of its file. A page from GBrain has no file.
    pub found: Vec<(Option<PathBuf>, Page)>,
    /// The number of pages in the index, if `reindex` was requested.
    pub indexed: Option<usize>,
}

/// Searches the messages and pages that the caller is allowed to see.
pub fn search(mut app: App, asked: &Query) -> Result<Found> {
    // A search of one chat comes from a gateway's plugin in the middle of a turn, so do not call
    // back into the gateway.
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
    // A problem's message can name another chat's file, so problems are not shown for a restricted
    // search.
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
    Ok(Found { messages, pages, is_for_an_agent: asked.as_agent || asked.channel.is_some() })
}

impl Found {
    /// The name of each message's chat or session. A message of the daily notes has none.
    pub fn names(&self, app: &App) -> Vec<Option<ChatName>> {
        let chat_of = |(Said { origin, .. }, _): &(Said, String)| {
            let channel = origin.channel.as_ref().unwrap_or(&origin.session);
            Some((origin.runtime.clone()?, SessionKey::new(&origin.agent, channel)))
        };
        let chats: Vec<_> = self.messages.iter().map(chat_of).collect();
        let known = chats.iter().flatten().map(|(runtime, key)| (runtime, key));
        let mut names = app.names(&app.runtimes(), known).into_iter();
        chats.iter().map(|chat| chat.as_ref().and_then(|_| names.next())).collect()
    }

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

/// Searches the local library of pages, and then GBrain unless it is left out.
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
