//! Plans to take over the bash tool's cooldowns and its unfinished recoveries.

use std::path::{Path, PathBuf};

use serde_json::Value;
use warden_config::Setup;
use warden_core::text::safe_name;
use warden_core::time::between;
use warden_core::{Message, Result, Timestamp};
use warden_extract::{Redacting, read_transcript, redact_message};
use warden_host::files;
use warden_memory::{Ending, Handoff, Observed};
use warden_supervisor::{ChatReport, Inheritance, Supervisor};

use super::{Migration, Step};

const QUEUES: [&str; 3] = ["pending-summaries", "pending-recoveries", "crash-buffers"];
/// The rotation reasons that mean that a turn broke off. For these, the bash tool began its wake
/// with `INCOMPLETE:`.
const BROKEN: [&str; 5] = ["FAILED", "ZOMBIE", "STALL", "TIMEOUT", "CRASH"];

/// One JSON file from one of the bash tool's queues.
struct Item {
    path: PathBuf,
    fields: Value,
}

impl Item {
    fn is_for(&self, chat: &ChatReport) -> bool {
        self.fields["agent"] == *chat.state.key.agent
            && self.fields["channel_key"] == *chat.state.key.channel
    }

    /// Returns the unprocessed messages from people, if this item is a crash buffer.
    fn messages(&self) -> impl Iterator<Item = Message> {
        let messages = self.fields["unprocessed_messages"].as_array().into_iter().flatten();
        messages.filter_map(|message| {
            let author = message["author"].as_str().unwrap_or("someone");
            let text = format!("{author}: {}", message["content"].as_str()?);
            Some(redact_message(Message::new(text, None)))
        })
    }
}

fn number_in(path: &Path) -> Option<i64> {
    files::read_text(path).ok()??.trim().parse().ok()
}

impl Migration {
    pub(super) async fn plan_pending(
        &mut self,
        setup: &Setup,
        supervisor: &Supervisor,
    ) -> Result<()> {
        let state = setup.folders.bash_home.join("state");
        let now = supervisor.now();
        let mut items = Vec::new();
        for path in QUEUES.iter().flat_map(|queue| files::walk(&state.join(queue), 1)) {
            match serde_json::from_slice(&files::read(&path)?.unwrap_or_default()) {
                Ok(fields) => items.push(Item { path, fields }),
                Err(error) => self.notes.push(format!(
                    "{} is left alone, because it is not JSON: {error}",
                    path.display()
                )),
            }
        }
        for chat in supervisor.survey().await?.chats.iter().filter(|chat| !chat.state.personal) {
            let key = &chat.state.key;
            let limits = supervisor.settings().limits_of(&chat.state.key.agent);
            let name = format!("{}-{}", key.agent, safe_name(&key.channel));
            let marker = |ending: &str| state.join("cooldowns").join(format!("{name}{ending}"));
            let mut left = Inheritance::default();
            left.last_rotation =
                number_in(&marker("")).and_then(|second| Timestamp::from_second(second).ok());
            left.failures =
                number_in(&marker(".failures")).map_or(0, |count| count.try_into().unwrap_or(0));
            let still_holds = left.last_rotation.is_some_and(|at| {
                between(at, now) < if left.failures > 0 { limits.back_off } else { limits.cooldown }
            });

            let own: Vec<_> = items.extract_if(.., |item| item.is_for(chat)).collect();
            // Skip old items, because their messages may have been answered since or may no longer
            // matter.
            let is_fresh = |item: &Item| {
                files::modified(&item.path).is_some_and(|at| {
                    between(at, now) <= limits.repair_window && chat.vitals.last_answer < Some(at)
                })
            };
            let (fresh, stale): (Vec<_>, Vec<_>) = own.into_iter().partition(is_fresh);
            items.extend(stale);
            left.handoff = (!fresh.is_empty()).then(|| handoff_from(&fresh));
            if still_holds || left.handoff.is_some() {
                self.steps.push(Step::Adopt(chat.runtime.clone(), key.clone(), Box::new(left)));
                let markers =
                    ["", ".failures"].map(marker).into_iter().filter(|path| path.exists());
                self.steps.extend(
                    markers.chain(fresh.into_iter().map(|item| item.path)).map(Step::Retire),
                );
            }
        }
        self.notes.extend(items.iter().map(|item| {
            format!(
                "{} is left alone, because it is old or its chat has gone on without it",
                item.path.display()
            )
        }));
        Ok(())
    }
}

fn handoff_from(items: &[Item]) -> Handoff {
    let mut observed = Observed::default();
    for archive in items.iter().filter_map(|item| item.fields["archived_jsonl"].as_str()) {
        // Ignore a transcript that cannot be read, because the wake is still useful without it.
        let _ = files::read_with(Path::new(archive), |file| {
            read_transcript(file, &[], &mut Redacting(&mut observed))
        });
    }
    let mut reasons = items.iter().filter_map(|item| item.fields["reason"].as_str());
    let broke = reasons.find(|reason| BROKEN.iter().any(|broken| reason.starts_with(broken)));
    let how =
        observed.unfinished().or(broke.map(|reason| format!("the last turn broke ({reason})")));
    let mut handoff = Handoff::build(&observed, None, how.map_or(Ending::Finished, Ending::CutOff));
    let missed: Vec<_> = items.iter().flat_map(Item::messages).collect();
    handoff
        .unanswered
        .retain(|known| !missed.iter().any(|message| message.text.ends_with(&known.text)));
    handoff.unanswered.extend(missed);
    handoff.interrupted_work |= broke.is_some();
    handoff
}
