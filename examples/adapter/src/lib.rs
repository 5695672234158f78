//! An adapter for a made-up runtime that keeps its chats in text files.
//!
//! Each chat is a folder with `1.log`, `2.log` and so on, of which the highest is its session. A
//! line is `user: TEXT` or `agent: TEXT`, with `\n` for a line break. The runtime answers any `user`
//! line that is appended. After each model call it writes `usage: MODEL INPUT OUTPUT`.
//!
//! [`Logbook`] is the adapter, and [`LogbookKind`] finds it. Both need only `warden-core`. `main.rs`
//! builds the whole command line with them.

mod kind;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use warden_core::{Usage, *};

pub use crate::kind::LogbookKind;

const AGENT: &str = "scribe";

/// The chats in one folder.
#[derive(Clone)]
pub struct Logbook {
    id: RuntimeId,
    folder: PathBuf,
}

impl Logbook {
    /// The chats in `folder`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { id: RuntimeId::new("logbook"), folder: folder.into() }
    }

    fn keys(&self) -> Result<Vec<SessionKey>> {
        let entries = fs::read_dir(&self.folder).map_err(failed("list", &self.folder))?;
        let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        Ok(names.map(|name| SessionKey::new(AGENT, name)).collect())
    }

    fn log(&self, chat: &SessionKey, number: u32) -> PathBuf {
        self.folder.join(&chat.channel).join(format!("{number}.log"))
    }

    /// The number and the file of the chat's present session.
    fn session(&self, chat: &SessionKey) -> Result<(u32, PathBuf)> {
        let logs = (1..).map(|number| (number, self.log(chat, number)));
        let missing = || Error::new(ErrorKind::NotFound, format!("there is no chat {chat}"));
        logs.take_while(|(_, path)| path.exists()).last().ok_or_else(missing)
    }

    fn state(&self, chat: &SessionKey) -> Result<SessionState> {
        let (number, path) = self.session(chat)?;
        let lines = whole_lines(&path)?;
        let activity = match lines.iter().rfind(|line| !line.starts_with("usage: ")) {
            None => Activity::Fresh,
            Some(line) if line.starts_with("user: ") => Activity::Running,
            Some(_) => Activity::Idle,
        };
        let written = fs::metadata(&path).and_then(|file| file.modified());
        let written = written.map_err(failed("read", &path))?.try_into().unwrap_or_default();
        let mark = Mark::new(number.to_string(), lines.len().to_string());
        Ok(SessionState::new(chat.clone(), mark, activity, written))
    }
}

fn failed(doing: &str, path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::io(doing, path, &error)
}

/// A line that is still being written waits for the next read.
fn whole_lines(path: &Path) -> Result<Vec<String>> {
    let text = fs::read_to_string(path).map_err(failed("read", path))?;
    let lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    Ok(lines.map(|line| line.replace("\\n", "\n")).collect())
}

/// The call on the line with this `number`. The number is its id, which has to be unique only in its session.
fn usage(number: usize, text: &str) -> Option<Usage> {
    let [model, input, output] = text.split(' ').collect::<Vec<_>>()[..] else { return None };
    let mut usage = Usage::default();
    usage.call_id = number.to_string();
    usage.model = model.to_owned();
    usage.input = input.parse().ok()?;
    usage.output = output.parse().ok()?;
    Some(usage)
}

#[async_trait]
impl Runtime for Logbook {
    fn id(&self) -> &RuntimeId {
        &self.id
    }

    async fn list_sessions(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        for chat in self.keys()? {
            match self.state(&chat) {
                Ok(state) => listing.sessions.push(state),
                Err(error) => listing.problems.push(Problem::new(Some(AGENT), &error)),
            }
        }
        Ok(listing)
    }

    async fn read_state(&self, chat: &SessionKey) -> Result<SessionState> {
        self.state(chat)
    }

    async fn deliver_recovery(&self, chat: &SessionKey, wake: &Recovery) -> Result<Delivery> {
        let (_, path) = self.session(chat)?;
        let line = format!("user: {}\n", wake.text.replace('\n', "\\n"));
        let file = fs::File::options().append(true).open(&path);
        file.and_then(|mut file| file.write_all(line.as_bytes()))
            .map_err(failed("write", &path))?;
        Ok(Delivery::Started)
    }

    fn history(&self) -> Option<Arc<dyn History>> {
        Some(Arc::new(self.clone()))
    }

    fn control(&self) -> Option<&dyn Control> {
        Some(self)
    }
}

#[async_trait]
impl Control for Logbook {
    async fn reset(&self, chat: &SessionKey, expected: &Mark) -> Result<Reset> {
        if let Some(obstacle) = Reset::obstacle(&self.state(chat)?.mark, expected) {
            return Ok(obstacle);
        }
        let next = self.log(chat, self.session(chat)?.0 + 1);
        fs::File::create_new(&next).map(|_| Reset::Done).map_err(failed("create", &next))
    }
}

impl History for Logbook {
    fn sources(&self) -> Result<Sources> {
        let source = |chat: &SessionKey| {
            let (number, path) = self.session(chat).ok()?;
            let stamp = path.metadata().ok()?.len().to_string();
            let mut source = Source::new(path.to_str()?, chat, &number.to_string(), stamp);
            // The lines have no times, so their usage counts from when the file was written.
            source.modified = path.metadata().ok()?.modified().ok()?.try_into().ok();
            Some(source)
        };
        Ok(self.keys()?.iter().filter_map(source).collect())
    }

    fn read(&self, source: &Source, from: &Cursor, sink: &mut dyn EventSink) -> Result<Cursor> {
        let lines = whole_lines(Path::new(&source.id))?;
        let seen = from.as_str().strip_prefix("1:").and_then(|count| count.parse().ok());
        let new = seen.and_then(|seen: usize| lines.get(seen..));
        if new.is_none() && *from != Cursor::default() {
            sink.restart();
        }
        let first = lines.len() - new.map_or(lines.len(), <[_]>::len);
        for (number, line) in lines.iter().enumerate().skip(first) {
            match line.split_once(": ") {
                Some(("user", text)) => {
                    sink.event(Event::new(None, EventKind::Prompt(Prompt::new(text))))
                }
                Some(("agent", text)) => {
                    sink.event(Event::new(None, EventKind::Reply(Reply::new(text, true))))
                }
                Some(("usage", text)) if let Some(usage) = usage(number, text) => {
                    sink.event(Event::new(None, EventKind::Usage(usage)))
                }
                _ => sink.damaged(),
            }
        }
        Ok(Cursor::new(format!("1:{}", lines.len())))
    }

    fn export(&self, source: &Source, to: &mut dyn Write) -> Result<()> {
        let path = Path::new(&source.id);
        fs::read(path).and_then(|bytes| to.write_all(&bytes)).map_err(failed("archive", path))
    }
}

/// Compiles and runs the code of the manual's page.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/adapters.md")]
struct Manual;

/// Compiles and runs the code of the guide.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/guide-library.md")]
struct Guide;
