//! Gives the hooks and `continue` access to the sessions in one account of a
//! [`Tool`](crate::Tool).

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::Deserialize;
use serde_json::json;
use warden_core::{
    Activity, Check, Cursor, Discovery, Error, ErrorKind, EventSink, HookReply, HookedSessions,
    KindInfo, LimitReading, Listing, Liveness, OpenSession, Result, SessionFilter, Wiring,
    WiringContext,
};
use warden_host::git::work_tree_of;

use crate::sessions::problems;
use crate::{Header, Sessions, Transcript};

/// How many of the newest transcripts are searched for the sessions of a work tree. Only a
/// transcript's header names its folder.
const SEARCHED: usize = 1000;
/// How many of the latest transcripts are reported if their project is unknown.
const RECENT: usize = 8;

/// The output with which a hook that was given `input` adds the text of `reply` to the model's context. It is
/// empty for any other reply, because these tools' sessions are never blocked.
pub fn added_context(input: &[u8], reply: &HookReply) -> String {
    #[derive(Deserialize)]
    struct Input {
        hook_event_name: String,
    }
    let Ok(Input { hook_event_name: event }) = serde_json::from_slice(input) else {
        return String::new();
    };
    let HookReply::Show { to_model, to_person } = reply else { return String::new() };
    let mut output = json!({});
    if let Some(text) = to_model {
        output["hookSpecificOutput"] = json!({"hookEventName": event, "additionalContext": text});
    }
    if let Some(text) = to_person {
        output["systemMessage"] = text.as_str().into();
    }
    output.to_string()
}

impl Sessions {
    fn wiring_of_every_account(&self, context: &WiringContext) -> Box<dyn Wiring> {
        let Discovery { env, settings, .. } = &self.discovery;
        let accounts = self.tool.homes().accounts(env, settings).into_iter();
        let mut homes: Vec<_> = accounts.map(|account| account.folder).collect();
        homes.retain(|home| self.homes.contains(home) || home.is_dir());
        self.tool.wiring(env, homes, context)
    }
}

impl HookedSessions for Sessions {
    fn home(&self) -> PathBuf {
        self.homes.first().cloned().unwrap_or_default()
    }

    fn session_variable(&self) -> &'static str {
        self.tool.session_variable()
    }

    fn open(&self) -> Vec<OpenSession> {
        let describe = |transcript: Transcript| {
            let Liveness::Alive(pid) = self.tool.process(&transcript, &Header::default(), false)
            else {
                return None;
            };
            let header = self.header(&transcript.path).ok()?;
            (header.parent.is_none() && !header.is_scripted).then_some(())?;
            let mut open = OpenSession::default();
            open.id = transcript.session;
            open.pid = pid;
            open.folder = header.folder?;
            open.transcript = Some(transcript.path);
            Some(open)
        };
        let all = self.transcripts(&mut Vec::new()).into_iter().rev();
        all.filter(|transcript| !transcript.is_superseded).filter_map(describe).collect()
    }

    fn latest(&self, filter: SessionFilter<'_>, count: usize) -> Listing {
        let mut faults = Vec::new();
        let mut all = self.transcripts(&mut faults);
        faults.retain(|fault| fault.kind() != ErrorKind::NotFound);
        let work_tree = match filter {
            SessionFilter::InWorkTree(folder) if !all.is_empty() => Some(work_tree_of(folder)),
            _ => None,
        };
        match filter {
            SessionFilter::IdPrefix(prefix) => all.retain(|own| own.session.starts_with(prefix)),
            _ => all.truncate(SEARCHED),
        }
        let is_wanted = |own: &&Transcript| {
            work_tree.as_ref().is_none_or(|wanted| {
                // A transcript that cannot be read passes, so that its fault is reported.
                let folder = self.header(&own.path).map(|header| header.folder);
                folder
                    .map_or(true, |folder| folder.is_some_and(|own| work_tree_of(&own) == *wanted))
            })
        };
        // A recent transcript whose folder is unknown could be the one that is searched for.
        let newer = all.iter().take(RECENT).take_while(|own| !is_wanted(own));
        let has_no_start = |own: &&Transcript| {
            self.header(&own.path).is_ok_and(|own| own.folder.is_none() && own.started_at.is_none())
        };
        let damaged = |own: &Transcript| {
            Error::invalid(&own.path, "its start is damaged, so its project is unknown")
        };
        faults.extend(newer.filter(has_no_start).map(damaged));
        let sessions = self.describe_all(all.iter().filter(is_wanted), &mut faults);
        let begun = sessions.map(|own| own.state).filter(|own| own.activity != Activity::Fresh);
        let mut listing: Listing = begun.take(count).collect();
        listing.problems = problems(&faults);
        let mut titles = LazyCell::new(|| self.tool.titles(&self.home()));
        for state in &mut listing.sessions {
            state.title = titles.remove(&state.key.channel).or(state.title.take());
        }
        listing
    }

    fn find_transcript(&self, session: &str) -> Option<PathBuf> {
        let mut all = self.transcripts(&mut Vec::new()).into_iter();
        let found = all.find(|own| own.session == session && !own.is_superseded)?;
        self.header(&found.path).is_ok_and(|header| header.parent.is_none()).then_some(found.path)
    }

    fn files_of(&self, transcript: &Path) -> Vec<PathBuf> {
        let all = self.transcripts(&mut Vec::new());
        let main = all.iter().find(|own| own.path == transcript);
        let subagents = main.into_iter().flat_map(|main| self.subagents(&all, main));
        [transcript.to_owned()].into_iter().chain(subagents.map(|own| own.path.clone())).collect()
    }

    fn read(
        &self,
        path: &Path,
        from: &Cursor,
        deadline: Instant,
        sink: &mut dyn EventSink,
    ) -> Result<Cursor> {
        self.tool.read(path, from, Some(deadline), sink)
    }

    fn compactions(&self, transcript: &Path) -> u64 {
        self.tool.compactions(transcript)
    }

    fn hands_over_at_clear(&self) -> bool {
        self.tool.hands_over_at_clear()
    }

    fn limit_readings(&self) -> Option<Vec<LimitReading>> {
        Some(self.tool.limit_readings(&self.home()))
    }

    fn provider(&self, _transcript: &Path) -> Option<String> {
        Some(self.tool.info().id.into())
    }

    fn is_only_observed(&self) -> bool {
        true
    }

    fn wiring(&self, context: &WiringContext) -> Option<Box<dyn Wiring>> {
        Some(self.wiring_of_every_account(context))
    }

    fn checks(&self, context: &WiringContext, project: Option<&Path>) -> Vec<Check> {
        let checks = self.wiring_of_every_account(context).checks();
        let KindInfo { name, install_name, .. } = self.tool.info();
        match project {
            Some(_) if checks.is_empty() => vec![Check::warn(
                install_name,
                format!(
                    "{name} does not run our hooks, so a session does not get its handoff after a compaction"
                ),
                format!("session-warden install {install_name}"),
            )],
            _ => checks,
        }
    }
}
