//! Implements `History` over the transcripts of a [`Tool`](crate::Tool).

use std::io::Write;
use std::path::Path;

use warden_core::{
    ArchiveFormat, Cursor, EventSink, History, Owner, Result, SessionKey, Source, Sources,
};
use warden_host::files;

use crate::sessions::{Session, problems};
use crate::{Attribution, Sessions, Transcript};

impl Sessions {
    fn sources_of_session(&self, all: &[Transcript], session: &Session) -> Vec<Source> {
        let Session { state, transcript } = session;
        // The main source is named after the session, so that a transcript which supersedes another
        // takes its place.
        let main = source(&transcript.session, transcript, &state.key, &transcript.session);
        let subagents = self.subagents(all, transcript).into_iter();
        let subagents = subagents.map(|own| source(&own.id, own, &state.key, &transcript.session));
        [main].into_iter().chain(subagents).collect()
    }
}

fn source(id: &str, transcript: &Transcript, key: &SessionKey, generation: &str) -> Source {
    let name = transcript.path.file_name().unwrap_or_default().to_string_lossy();
    let mut source = Source::named(id, &name, key, generation, transcript.stamp.clone());
    source.path = Some(transcript.path.clone());
    source.modified = Some(transcript.modified);
    source.restorable = transcript.is_restorable;
    source.is_superseded = transcript.is_superseded;
    source
}

fn path_of(source: &Source) -> &Path {
    source.path.as_deref().unwrap_or(Path::new(""))
}

impl History for Sessions {
    fn sources(&self) -> Result<Sources> {
        // Problems are dropped here, because `list_sessions` reports them.
        let all = self.transcripts(&mut Vec::new());
        let sessions = self.listed(&all, &mut Vec::new());
        Ok(sessions.iter().flat_map(|session| self.sources_of_session(&all, session)).collect())
    }

    fn sources_of(&self, session: &SessionKey) -> Result<Sources> {
        let all = self.transcripts(&mut Vec::new());
        Ok(self.sources_of_session(&all, &self.session(&all, session)?).into_iter().collect())
    }

    fn usage_sources(&self) -> Result<Sources> {
        // The stamp of the path rules is added to each source's stamp, because new rules can assign
        // old sessions to other agents.
        let rules = files::stamp(&self.rules_file).unwrap_or_default();
        let nobody = SessionKey::new("", "");
        let with_rules = |mut transcript: Transcript| {
            transcript.stamp += &rules;
            source(&transcript.id, &transcript, &nobody, &transcript.session)
        };
        let mut faults = Vec::new();
        let mut sources: Sources =
            self.transcripts(&mut faults).into_iter().map(with_rules).collect();
        sources.problems = problems(&faults);
        Ok(sources)
    }

    fn owner(&self, source: &Source) -> Result<Owner> {
        let header = self.header(path_of(source))?;
        let session = header.parent.as_ref().unwrap_or(&source.generation);
        let (attribution, _) = Attribution::load(Some(&self.rules_file), &self.discovery.env);
        let agent = attribution.agent(header.folder.as_deref().and_then(Path::to_str));
        let mut owner = Owner::new(session, &agent);
        owner.personal = !self.is_recorded_by_a_gateway(&header);
        if let Some((runtime, agent)) = self.gateways_agent(session, &header) {
            owner.runtime = Some(runtime);
            owner.agent = agent;
            owner.personal = false;
        }
        owner.folder = header.folder;
        Ok(owner)
    }

    /// The tool's own name stands for its provider. A transcript does not say which server
    /// answered, so it must not pass for one of a provider that another model may read.
    fn provider(&self, _source: &Source) -> Option<String> {
        Some(self.tool.info().id.into())
    }

    fn read(&self, source: &Source, from: &Cursor, sink: &mut dyn EventSink) -> Result<Cursor> {
        match self.is_recorded_by_a_gateway(&self.header(path_of(source))?) {
            true => Ok(Cursor::default()),
            false => self.tool.read(path_of(source), from, None, sink),
        }
    }

    fn export(&self, source: &Source, to: &mut dyn Write) -> Result<()> {
        self.tool.export(path_of(source), to)
    }

    fn archive_format(&self) -> Option<&'static dyn ArchiveFormat> {
        self.tool.archive_format()
    }
}
