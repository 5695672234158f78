//! Checks whether a fresh session could continue the work if the current session died now.

use std::collections::BTreeSet;
use std::path::Path;

use warden_core::text::{clip, one_line};
use warden_core::time::{between, roughly};
use warden_core::{Check, Error, Question, Result};
use warden_extract::redact;
use warden_host::files;

use crate::handoff::{TranscriptState, digest};
use crate::record::file;
use crate::sensor::StatusRecord;
use crate::{Guard, Resumption};

const SEAL: &str = "session-warden seal";
const NOTE: &str = "session-warden note --next \"<the one step to take next>\"";
const FILES_SHOWN: usize = 10;
const FILES_LISTED: usize = 200;

/// A test of a handoff, in which a model that has never seen the session is asked to continue from
/// it.
pub struct ColdRead {
    /// What the model is asked.
    pub question: Question,
    /// The provider that the session ran on, if its transcript shows that.
    pub provider: Option<String>,
    next: String,
    files: Vec<String>,
}

impl Guard {
    /// Checks whether another session could continue `session`, which defaults to the calling
    /// session or the last one in `folder`. Returns the checks, and the handoff if there is one.
    pub fn readiness(
        &self,
        session: Option<&str>,
        folder: &Path,
    ) -> (Vec<Check>, Option<Resumption>) {
        let session = session.map(str::to_owned).or_else(|| self.session_at(folder));
        let mut checks = self.wiring_checks(Some(folder));
        let recorded: Option<StatusRecord> =
            session.as_ref().and_then(|id| self.record(id).load(file::STATUS_RECORD));
        checks.extend((!self.sessions.is_only_observed()).then(|| match recorded {
            Some(recorded) => {
                Check::ok("limits", format!("the status line reported them {} ago", roughly(between(recorded.at, self.now))))
            }
            None => Check::warn(
                "limits",
                "no status line has run for this session, so its limits are unknown; it first runs after a message",
                format!("session-warden install {}", self.kind.install_name)), }));
        let found =
            self.resumption(session.as_deref(), folder).or_else(|_| self.resumption(None, folder));
        let Ok(found) = found else {
            checks.push(Check::fail(
                "handoff",
                format!("there is none for {}", self.place_of(folder)),
                SEAL,
            ));
            return (checks, None);
        };

        let saved = &found.saved;
        let ago = |at| roughly(between(at, self.now));
        let sealed = saved
            .seal
            .as_ref()
            .map(|seal| format!(", saved to disk {} ago ({})", ago(seal.at), seal.why));
        checks.push(Check::ok(
            "handoff",
            format!("refreshed {} ago{}", ago(saved.at), sealed.unwrap_or_default()),
        ));
        checks.push(match saved.handoff.next_step() {
            Some(step) => Check::ok("next action", one_line(step, 200)),
            None => Check::fail(
                "next action",
                "there is none, so a fresh session would have to guess",
                NOTE,
            ),
        });
        let prints = saved.workspace.files.values();
        let hashed = prints.clone().flatten().filter(|print| print.sha256.is_some()).count();
        checks.push(match &found.changes.lines()[..] {
            [] => Check::ok(
                "files",
                format!("{} are named in the handoff, {hashed} were checked by their hash, and none has changed", prints.len()),
            ),
            changes => Check::warn("files", changes.join("; "), SEAL),
        });
        let checkpoint = saved.seal.as_ref().and_then(|seal| seal.checkpoint.as_ref());
        checks.push(match (checkpoint.filter(|own| self.has(&saved.place, own)), saved.fault()) {
            _ if saved.place.repository.is_none() => {
                Check::ok("checkpoint", "there is none outside git")
            }
            (_, Some(fault)) => {
                Check::warn("checkpoint", format!("the last one failed: {fault}"), SEAL)
            }
            (Some(own), _) => Check::ok("checkpoint", &own.name),
            (None, _) => {
                Check::warn("checkpoint", "the uncommitted work is only in the work tree", SEAL)
            }
        });
        (checks, Some(found))
    }

    /// Prepares a cold read. It unpacks the git checkpoint in a scratch folder, and builds a
    /// question that shows the model only those files and the handoff's digest.
    pub fn cold_read(&self, Resumption { saved, .. }: &Resumption) -> Result<ColdRead> {
        let scratch = tempfile::TempDir::with_prefix_in(".cold-", self.path(""));
        let scratch = scratch.map_err(|error| Error::io("use", &self.state, &error))?;
        let root = std::path::absolute(scratch.path()).unwrap_or_default();
        let checkpoint = saved.seal.as_ref().and_then(|seal| seal.checkpoint.as_ref());
        let checkpoint = checkpoint.filter(|own| self.has(&saved.place, own));
        if saved.place.repository.is_some() {
            self.unpack(&saved.place, checkpoint, saved.workspace.head.as_ref(), &root)?;
        }
        let is_plain = |path: &Path| {
            path.canonicalize()
                .is_ok_and(|real| root.canonicalize().is_ok_and(|root| real.starts_with(root)))
        };
        let mut paths = files::walk(&root, 6);
        paths.retain(|path| is_plain(path));
        let names: Vec<_> = paths
            .iter()
            .filter_map(|path| Some(path.strip_prefix(&root).ok()?.to_str()?.to_owned()))
            .collect();

        let mut material = digest(&saved.handoff) + "\n# Files\n";
        names
            .iter()
            .take(FILES_LISTED)
            .for_each(|name| material += &format!("{}\n", one_line(name, 200)));
        let at_work = names.iter().filter(|name| saved.workspace.files.contains_key(*name));
        for name in at_work.take(FILES_SHOWN) {
            if let Ok(Some(text)) = files::read_text(&root.join(name)) {
                material +=
                    &format!("\n# {}\n{}\n", one_line(name, 200), clip(&redact(&text), 4000));
            }
        }
        let next = saved.handoff.next_step().unwrap_or_default().to_owned();
        let state: Option<TranscriptState> =
            self.record(&saved.session).load(file::TRANSCRIPT_STATE);

        Ok(ColdRead {
            provider: state.and_then(|state| self.sessions.provider(&state.transcript?)),
            question: Question::new(include_str!("cold-prompt.md"), material),
            next,
            files: names,
        })
    }
}

impl ColdRead {
    /// Checks that the model's `answer` shares words with the next action and names a file of the
    /// checkpoint. This only compares words, so read the answer to judge whether the model
    /// understood.
    pub fn checks(&self, answer: &str) -> Vec<Check> {
        let words = |text: &str| -> BTreeSet<String> {
            text.split(|c: char| !c.is_alphanumeric())
                .filter(|word| word.len() > 3)
                .map(str::to_lowercase)
                .collect()
        };
        let wanted = words(self.next.split(" (noted before").next().unwrap_or_default());
        let shared = wanted.intersection(&words(answer)).count();
        let finding = format!(
            "the answer has {shared} of the {} longer words of the next action",
            wanted.len()
        );
        let of_action = match shared > 0 && shared * 3 >= wanted.len() {
            true => Check::ok("cold read", finding),
            false => Check::fail("cold read", finding, NOTE),
        };
        let named = self
            .files
            .iter()
            .find(|path| path.rsplit('/').next().is_some_and(|name| answer.contains(name)));
        let of_files = (!self.files.is_empty()).then(|| match named {
            Some(path) => Check::ok("cold files", format!("the answer names {path}")),
            None => Check::warn("cold files", "the answer names no file of the checkpoint", NOTE),
        });
        [of_action].into_iter().chain(of_files).collect()
    }
}
