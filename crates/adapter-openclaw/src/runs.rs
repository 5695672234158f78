//! Asks the gateway which chats have an active run. The gateway knows of a run before its store
//! does, and releases after 2026.9.6 do not store it at all.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::json;
use warden_core::{Activity, Result, SessionKey, SessionState};

use crate::OpenClaw;
use crate::entry::Status;
use crate::gateway::{CALL_DEADLINE, Connection};
use crate::installation::Agent;

/// The gateway's last answer for each chat whose entry does not show if a turn is running. Each
/// value is the entry's update time in milliseconds, and whether a run was active.
#[derive(Default)]
pub struct Answers(Mutex<HashMap<SessionKey, (i64, bool)>>);

impl Answers {
    fn all(&self) -> MutexGuard<'_, HashMap<SessionKey, (i64, bool)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sets the status of the rows of `agent` from the gateway's answers, unless the entry has been
    /// updated since.
    pub fn apply(&self, agent: &mut Agent) {
        for row in agent.rows.iter_mut().filter(|row| row.entry.has_unknown_status()) {
            let written = row.entry.updated_at.map(|at| at.count() as i64);
            if let Some((at, is_active)) = self.all().get(&SessionKey::new(&agent.id, &row.key))
                && Some(*at) == written
            {
                Arc::make_mut(&mut row.entry).status =
                    Some(if *is_active { Status::Running } else { Status::Done });
            }
        }
    }
}

/// The keys of the chats of `agent` that have an active run.
pub async fn active_chats(
    connection: &mut Connection,
    agent: &str,
    search: Option<&str>,
) -> Result<HashSet<String>> {
    let mut params = json!({"agentId": agent, "limit": 10_000});
    search.into_iter().for_each(|key| params["search"] = key.into());
    let listed = connection.call("sessions.list", &params, CALL_DEADLINE).await?;
    let rows = listed["sessions"].as_array().into_iter().flatten();
    let active = rows.filter(|row| row["hasActiveRun"] == true);
    Ok(active.filter_map(|row| row["key"].as_str().map(str::to_owned)).collect())
}

impl OpenClaw {
    /// Asks the gateway about each of `chats` whose activity is unknown, or that an earlier answer
    /// showed as running. Returns whether the chats should be read again.
    pub(crate) async fn ask_about_runs(&self, chats: &[SessionState]) -> bool {
        let was_active = |chat: &SessionState| {
            self.0.answers.all().get(&chat.key).is_some_and(|(_, is_active)| *is_active)
        };
        let open: Vec<_> = chats
            .iter()
            .filter(|chat| {
                chat.declared && (chat.activity == Activity::Unknown || was_active(chat))
            })
            .collect();
        let agents: BTreeSet<_> = open.iter().map(|chat| chat.key.agent.as_str()).collect();
        for agent in agents {
            let ask = async {
                active_chats(&mut self.find_gateway().await?.connect().await?, agent, None).await
            };
            let active = ask.await;
            for chat in open.iter().filter(|chat| chat.key.agent == agent) {
                let written = chat.updated_at.as_millisecond();
                match &active {
                    Ok(active) => self
                        .0
                        .answers
                        .all()
                        .insert(chat.key.clone(), (written, active.contains(&chat.key.channel))),
                    Err(_) => self.0.answers.all().remove(&chat.key),
                };
            }
        }
        !open.is_empty()
    }
}
