//! Implements `History` over a session's transcript and the files that Claude Code keeps beside it.

use std::io::Write;
use std::path::{Path, PathBuf};

use warden_core::{Cursor, EventSink, History, Owner, Result, SessionKey, Source, Sources};
use warden_extract::{PROVIDER_WITHIN, claude, jsonl, last_provider};
use warden_host::files;

use crate::Standalone;
use crate::sessions::Session;

fn sources(Session { state, transcript }: Session) -> Vec<Source> {
    let Some(transcript) = transcript else { return Vec::new() };
    let project = transcript.parent().unwrap_or(Path::new("")).to_owned();
    let beside = files::walk(&transcript.with_extension(""), 4);
    let source = |path: PathBuf| {
        let mut source =
            Source::new(path.to_str()?, &state.key, &state.mark.generation, files::stamp(&path)?);
        source.name = path.strip_prefix(&project).ok()?.to_str()?.to_owned();
        source.path = Some(path);
        source.restorable = true;
        Some(source)
    };
    std::iter::once(transcript).chain(beside).filter_map(source).collect()
}

/// The provider that gave the last answer in `transcript`.
pub fn provider_in(transcript: &Path) -> Option<String> {
    last_provider(&files::tail(transcript, PROVIDER_WITHIN).ok()?)
}

impl History for Standalone {
    fn sources(&self) -> Result<Sources> {
        // Problems are dropped here, because `list_sessions` reports them.
        Ok(self.sessions(None).0.into_iter().flat_map(sources).collect())
    }

    fn sources_of(&self, session: &SessionKey) -> Result<Sources> {
        Ok(sources(self.session(session)?).into_iter().collect())
    }

    fn usage_sources(&self) -> Result<Sources> {
        Ok(self.sources_with_usage())
    }

    fn owner(&self, source: &Source) -> Result<Owner> {
        self.owner_of(source)
    }

    fn provider(&self, source: &Source) -> Option<String> {
        let path = Some(Path::new(&source.id)).filter(|path| claude::holds_events(path))?;
        provider_in(path)
    }

    fn read(&self, source: &Source, from: &Cursor, sink: &mut dyn EventSink) -> Result<Cursor> {
        let path = Path::new(&source.id);
        match claude::holds_events(path) {
            true => {
                files::read_with(path, |file| jsonl::read(file, &claude::Transcript, from, sink))
            }
            false => Ok(Cursor::default()),
        }
    }

    fn export(&self, source: &Source, to: &mut dyn Write) -> Result<()> {
        files::export(Path::new(&source.id), to)
    }
}
