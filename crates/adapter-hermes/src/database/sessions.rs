//! Reads sessions, and links them into conversations, subagents and predecessors.

use std::collections::HashSet;
use std::time::Duration;

use rusqlite::Params;
use serde_json::Value;
use warden_core::time::after;
use warden_core::{Counter, Result, Timestamp, Usage};

use super::{Database, instant, text};

/// The longest gap between the end of a session and the start of its successor. An older gateway
/// does both at once, unless the disk is slow.
const MAX_SUCCESSOR_GAP: Duration = Duration::from_secs(30);
/// The end reasons after which the gateway reopens a session, with its history.
const REOPENED: [&str; 2] = ["agent_close", "ws_orphan_reap"];

#[derive(Clone, Debug, Default)]
pub struct Session {
    pub id: String,
    /// The session's platform, such as `telegram`.
    pub source: String,
    pub user: Option<String>,
    pub user_name: Option<String>,
    pub model: Option<String>,
    parent: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    end_reason: Option<String>,
    /// The key of the session's chat. The older schema does not store it.
    pub chat: Option<String>,
    is_delegate: bool,
    /// Whether the session has a parent but is a separate conversation, as after a `/branch` or a
    /// reset.
    is_branch: bool,
}

impl Session {
    pub fn ended_by(&self, reason: &str) -> bool {
        self.end_reason.as_deref() == Some(reason)
    }

    pub fn is_reopenable(&self) -> bool {
        self.ended_at.is_none() || REOPENED.iter().any(|reason| self.ended_by(reason))
    }

    /// Whether the session's conversation has ended for good: it cannot be reopened, and did not
    /// continue after a compaction.
    pub fn is_over(&self) -> bool {
        !self.is_reopenable() && !self.ended_by("compression")
    }
}

/// A first session, and the sessions that continued it after each compaction.
#[derive(Clone, Debug)]
pub struct Conversation {
    root: Session,
    continuations: Vec<Session>,
}

impl Conversation {
    pub fn root(&self) -> &Session {
        &self.root
    }

    pub fn tip(&self) -> &Session {
        self.continuations.last().unwrap_or(&self.root)
    }

    pub fn sessions(&self) -> impl Iterator<Item = &Session> {
        std::iter::once(&self.root).chain(&self.continuations)
    }

    pub fn holds(&self, id: &str) -> bool {
        self.sessions().any(|session| session.id == id)
    }

    pub fn is_subagent(&self) -> bool {
        self.root.parent.is_some() && !self.root.is_branch
    }
}

impl Database {
    fn sessions(&self, which: &str, params: impl Params) -> Result<Vec<Session>> {
        let chat = if self.is_modern { "session_key" } else { "NULL" };
        // Hermes does not mark every session that follows a reset, so also infer that from how and
        // when its parent ended.
        let follows_reset = match self.is_modern {
            true => {
                "EXISTS (SELECT 1 FROM sessions parent WHERE parent.id = sessions.parent_session_id \
                AND parent.session_key = sessions.session_key AND parent.end_reason != 'compression' \
                AND parent.ended_at <= sessions.started_at)"
            }
            false => "0",
        };
        let origin = if self.has("sessions.origin_json") { "origin_json" } else { "NULL" };
        let sql = format!(
            "SELECT id, source, user_id, model, parent_session_id, started_at, ended_at, \
             end_reason, {chat}, model_config, {origin}, {follows_reset} FROM sessions WHERE {which} ORDER BY started_at"
        );
        self.rows(&sql, params, |row| {
            let json = |column| {
                text(row, column).map(|json| {
                    serde_json::from_str::<Value>(&json.unwrap_or_default()).unwrap_or_default()
                })
            };
            let source = text(row, 1)?.unwrap_or_default();
            let parent = text(row, 4)?;
            let config = json(9)?;
            // A continuation inherits the markers in the previous session's `model_config`, so a
            // marker counts only if it names this session's parent.
            let is_marked =
                |mark: &str| parent.as_deref().is_some_and(|parent| config[mark] == parent);
            let is_delegate = is_marked("_delegate_from") || source == "subagent";
            Ok(Session {
                id: row.get(0)?,
                user: text(row, 2)?,
                model: text(row, 3)?,
                user_name: json(10)?["user_name"].as_str().map(str::to_owned),
                started_at: instant(row.get(5)?),
                ended_at: row.get::<_, Option<f64>>(6)?.map(instant),
                end_reason: text(row, 7)?,
                chat: text(row, 8)?,
                is_delegate,
                is_branch: is_marked("_branched_from")
                    || is_marked("_reset_from")
                    || (!is_delegate && row.get(11)?),
                parent,
                source,
            })
        })
    }

    /// The provider that served `session`.
    pub fn provider(&self, session: &Session) -> Result<Option<String>> {
        let sql = "SELECT billing_provider, billing_base_url FROM sessions WHERE id = ?";
        let found = self.rows(sql, [&session.id], |row| Ok((text(row, 0)?, text(row, 1)?)))?.pop();
        Ok(found.and_then(|(name, url)| Some(crate::config::provider_at(&name?, url.as_deref()))))
    }

    fn session(&self, id: &str) -> Result<Option<Session>> {
        Ok(self.sessions("id = ?", [id])?.pop())
    }

    fn children(&self, parent: &Session) -> Result<Vec<Session>> {
        self.sessions("parent_session_id = ?", [&parent.id])
    }

    /// The session that continued `parent` after a compaction. The older schema does not mark
    /// subagents, so this picks the child that started closest to the end of `parent`.
    fn continuation(&self, parent: &Session) -> Result<Option<Session>> {
        let Some(ended_at) = parent.ended_at.filter(|_| parent.ended_by("compression")) else {
            return Ok(None);
        };
        let children = self.children(parent)?.into_iter();
        let distance = |child: &Session| child.started_at.duration_since(ended_at).abs();
        Ok(children.filter(|child| !child.is_delegate && !child.is_branch).min_by_key(distance))
    }

    /// The conversation that the session `id` is part of. A route can name a session before its row
    /// is written, and such a session is returned empty.
    pub fn conversation(&self, id: &str) -> Result<Conversation> {
        let unwritten = || Session { id: id.to_owned(), ..Session::default() };
        let mut root = self.session(id)?.unwrap_or_else(unwritten);
        let mut seen = HashSet::from([root.id.clone()]);
        while let Some(parent) =
            root.parent.as_deref().map(|id| self.session(id)).transpose()?.flatten()
            && self.continuation(&parent)?.is_some_and(|next| next.id == root.id)
            && seen.insert(parent.id.clone())
        {
            root = parent;
        }
        self.conversation_from(root)
    }

    fn conversation_from(&self, root: Session) -> Result<Conversation> {
        let mut conversation = Conversation { root, continuations: Vec::new() };
        while let Some(next) = self.continuation(conversation.tip())?
            && !conversation.holds(&next.id)
        {
            conversation.continuations.push(next);
        }
        Ok(conversation)
    }

    /// The conversations of all subagents below the conversation `of`, at any depth.
    pub fn subagents(&self, of: &Conversation) -> Result<Vec<Conversation>> {
        let mut family = vec![of.clone()];
        let mut next = 0;
        while let Some(parent) = family.get(next).cloned() {
            for session in parent.sessions() {
                for child in self.children(session)? {
                    if !child.is_branch && !family.iter().any(|known| known.holds(&child.id)) {
                        family.push(self.conversation_from(child)?);
                    }
                }
            }
            next += 1;
        }
        Ok(family.split_off(1))
    }

    pub fn conversations(&self) -> Result<Vec<Conversation>> {
        let mut seen = HashSet::new();
        let mut all = Vec::new();
        for session in self.sessions("1", [])? {
            if !seen.contains(&session.id) {
                let conversation = self.conversation(&session.id)?;
                seen.extend(conversation.sessions().map(|session| session.id.clone()));
                all.push(conversation);
            }
        }
        Ok(all)
    }

    /// The session that the chat `key` was in before it moved to `conversation`.
    pub fn predecessor(&self, key: &str, conversation: &Conversation) -> Result<Option<Session>> {
        let root = conversation.root();
        let mut ended =
            if self.is_modern { self.sessions_of(key)? } else { self.resets_before(root)? };
        let is_unwritten = root.started_at == Timestamp::UNIX_EPOCH;
        let came_before = |session: &Session| {
            // A session that ended in a switch counts even if it ended later, because `/resume`
            // goes back to a conversation that is older than the one it leaves.
            is_unwritten
                || session.ended_at <= Some(root.started_at)
                || session.ended_by("session_switch")
        };
        ended.retain(|old| old.is_over() && !conversation.holds(&old.id) && came_before(old));
        Ok(ended.into_iter().max_by_key(|old| old.ended_at))
    }

    pub fn sessions_of(&self, key: &str) -> Result<Vec<Session>> {
        self.sessions("session_key = ?", [key])
    }

    /// The sessions whose reset may have led to `root`. The older schema has no chat keys, so they
    /// are matched by time, platform and user.
    fn resets_before(&self, root: &Session) -> Result<Vec<Session>> {
        let resets = match self.resets.get() {
            Some(resets) => resets,
            None => {
                let resets = self.sessions("end_reason = 'session_reset'", [])?;
                self.resets.get_or_init(|| resets)
            }
        };
        let led_to_it = |old: &&Session| {
            let just_before =
                |at| at <= root.started_at && root.started_at < after(at, MAX_SUCCESSOR_GAP);
            old.source == root.source
                && (old.user.is_none() || old.user == root.user)
                && old.ended_at.is_some_and(just_before)
        };
        Ok(resets.iter().filter(led_to_it).cloned().collect())
    }

    /// The usage totals of `session`, one for each model and task that the schema distinguishes,
    /// each with the time of its last use.
    pub fn counters(&self, session: &Session) -> Result<Vec<(Timestamp, Counter)>> {
        const SUMS: &str = "total(api_call_count), total(input_tokens), total(output_tokens), \
            total(cache_read_tokens), total(cache_write_tokens)";
        let counter = |row: &rusqlite::Row<'_>| {
            // Turn a negative count into `u64::MAX`, because the meter reports an oversized count
            // as damage.
            let count = |column| {
                row.get::<_, f64>(column).map(|sum| if sum < 0.0 { u64::MAX } else { sum as u64 })
            };
            let mut usage = Usage::default();
            let task = text(row, 6)?.unwrap_or_default();
            usage.input = count(1)?;
            usage.output = count(2)?;
            usage.cache_read = count(3)?;
            usage.cache_write = count(4)?;
            usage.model = text(row, 5)?.unwrap_or_default();
            usage.call_id = format!("hermes {} {} {task}", session.id, usage.model);

            let mut counter = Counter::new(usage, count(0)?);
            counter.side_task = Some(task).filter(|task| !task.is_empty());
            Ok((row.get::<_, Option<f64>>(7)?.map_or(session.started_at, instant), counter))
        };
        let mut counters = Vec::new();
        if self.has("session_model_usage.task") {
            let sql = format!(
                "SELECT {SUMS}, model, task, max(last_seen) FROM session_model_usage \
                 WHERE session_id = ? GROUP BY model, task"
            );
            counters = self.rows(&sql, [&session.id], counter)?;
        }
        if counters.iter().all(|(_, counter)| counter.side_task.is_some()) {
            let sql = format!(
                "SELECT {SUMS}, model, '', (SELECT max(timestamp) FROM messages WHERE session_id = ?1) \
                 FROM sessions WHERE id = ?1"
            );
            counters.extend(self.rows(&sql, [&session.id], counter)?);
        }
        counters.retain(|(_, counter)| counter.calls > 0 || counter.usage.context() > 0);
        Ok(counters)
    }
}
