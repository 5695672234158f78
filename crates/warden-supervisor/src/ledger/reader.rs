//! Turns the events of one source into the calls that the ledger stores.

use std::collections::BTreeSet;
use std::sync::mpsc::SyncSender;

use serde::{Deserialize, Serialize};
use warden_burn::{Extras, Payer, Tokens};
use warden_core::{
    Counter, Cursor, Event, EventKind, EventSink, Owner, Request, RuntimeId, SessionTotal, Source,
    Timestamp, Usage, Wants,
};

use super::call::{Call, Role};
use super::id_of;
use super::remainders::{Sum, Total};
use super::writing::{Batch, Position};

/// The largest believable token count for one call. No context window is even a hundredth of this,
/// so a larger count means that the data is damaged.
const MAX_CALL_TOKENS: u64 = 1_000_000_000;
const MAX_TOTAL_TOKENS: u64 = 1_000_000_000_000_000;
/// How many calls are sent to the writer at a time, so that a huge source is passed on in parts.
const PART: usize = 256;
/// The shortest call id that is trusted to be unique. Providers' random ids are longer than this,
/// and a shorter id may be reused.
const SHORTEST_UNIQUE_ID: usize = 20;

/// The state that is saved after reading a source, so that the next read can continue correctly.
#[derive(Default, Serialize, Deserialize)]
struct Memory {
    /// The time of the latest call, in milliseconds.
    latest: Option<i64>,
    last_response: Option<Response>,
    /// The other sessions whose calls appear in this source. A fork begins with copies of its
    /// parent's calls.
    parents: BTreeSet<i64>,
}

/// The latest usage report for a response whose id was assigned by the server.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Response {
    given_id: i64,
    /// The id under which the ledger counts the response.
    id: i64,
    request: Option<i64>,
    /// The size of the response's prompt, once that is final.
    prompt: Option<u64>,
}

impl Response {
    /// Whether `later` is a different call, although the server gave it the same id as this one.
    fn is_followed_by(&self, later: &Self, its_prompt: u64) -> bool {
        match self.request.zip(later.request) {
            Some((own, other)) => own != other,
            None => self.prompt.is_some_and(|own| own != its_prompt),
        }
    }
}

struct Names {
    payer: Option<String>,
    model: String,
    ids: (i64, i64),
}

/// An event sink that extracts the model calls from one source, and sends them to the writer.
pub struct CallReader<'a> {
    runtime: &'a str,
    source: &'a Source,
    owner: &'a Owner,
    to: &'a SyncSender<Batch>,
    part: Batch,
    skipped: u64,
    last_at: Option<Timestamp>,
    memory: Memory,
    /// The payer and model of the last call, cached because most calls repeat them. They have
    /// already been added to `part`.
    last_names: Option<Names>,
}

impl<'a> CallReader<'a> {
    pub fn new(
        runtime: &'a str,
        source: &'a Source,
        owner: &'a Owner,
        from: &Position,
        to: &'a SyncSender<Batch>,
    ) -> Self {
        let memory = postcard::from_bytes(&from.memory).unwrap_or_default();
        let part = Batch::default();
        let mut reader = Self {
            runtime,
            source,
            owner,
            to,
            part,
            skipped: from.skipped,
            last_at: None,
            memory,
            last_names: None,
        };
        reader.payer(None);
        reader
    }

    /// Sends the remaining calls to the writer, with the position at which the next read of the
    /// source `id` should start.
    pub fn finish(mut self, id: i64, cursor: &Cursor) {
        let position = Position {
            stamp: id_of(&self.source.stamp),
            skipped: self.skipped,
            cursor: cursor.as_str().to_owned(),
            // Writing numbers to a vector cannot fail.
            memory: postcard::to_stdvec(&self.memory).unwrap_or_default(),
        };
        self.part.positions.push((id, position));
        self.send_part();
    }

    fn send_part(&mut self) {
        self.last_names = None;
        let _ = self.to.send(std::mem::take(&mut self.part));
    }

    /// Registers `session`, or by default this source's own session, as a payer and returns its id.
    /// A fork contains calls that its parent paid for, and what the parent's own source says about
    /// that payer takes precedence.
    fn payer(&mut self, session: Option<&str>) -> i64 {
        let owner = self.owner;
        let session = session.unwrap_or(&self.owner.session);
        let id = id_of(session);
        let is_own = session == owner.session;
        if !is_own {
            self.memory.parents.insert(id);
        }
        self.part.payers.entry(id).or_insert_with(|| {
            let mut payer = Payer::default();
            payer.runtime = owner.runtime.as_ref().map_or(self.runtime, RuntimeId::as_str).into();
            payer.agent.clone_from(&owner.agent);
            payer.channel =
                owner.channel.as_deref().filter(|_| is_own).unwrap_or(session).to_owned();
            payer.project = owner.folder.as_ref().map(|path| path.to_string_lossy().into());
            payer.solo = owner.personal;
            (if is_own { 1 + u8::from(owner.channel.is_some()) } else { 0 }, payer)
        });
        id
    }

    fn payer_and_model(&mut self, usage: &Usage) -> (i64, i64) {
        if let Some(last) = self
            .last_names
            .as_ref()
            .filter(|last| last.payer == usage.payer && last.model == usage.model)
        {
            return last.ids;
        }
        let ids = (self.payer(usage.payer.as_deref()), id_of(&usage.model));
        self.part.models.insert(ids.1, usage.model.clone());
        self.last_names =
            Some(Names { payer: usage.payer.clone(), model: usage.model.clone(), ids });
        ids
    }

    fn call(&mut self, usage: &Usage, count: u64, most: u64) -> Option<Call> {
        let tokens = Tokens::from(usage);
        let has_id = !usage.call_id.is_empty() || usage.request.is_some();
        let is_sound = has_id && tokens.total().max(count).max(usage.web_searches) <= most;
        let Some(at) = self.last_at.or(self.source.modified).filter(|_| is_sound) else {
            self.skipped += 1;
            return None;
        };
        let (payer, model) = self.payer_and_model(usage);
        // A fork repeats some replies with their usage zeroed, and a failed call has none.
        (tokens.total() > 0).then(|| Call {
            id: id_of(&usage.call_id),
            payer,
            model,
            at: at.as_millisecond(),
            count,
            tokens,
            role: Role::Other,
            extras: Extras::from(usage),
        })
    }

    /// The id under which `call` is counted. This is the server's id, unless other calls may share
    /// it. In that case the id is hashed with what all copies of this call have in common: the
    /// request id (or else the time of the first report) and the prompt size.
    fn unique_id(&mut self, usage: &Usage, call: &Call) -> i64 {
        let Some(request) = &usage.request else { return self.own_id(usage, call) };
        let prompt = call.tokens.prompt();
        let mut response = Response {
            given_id: call.id,
            id: call.id,
            request: if let Request::Id(id) = request { Some(id_of(id)) } else { None },
            prompt: Some(prompt).filter(|size| *size > 0 && *request != Request::Streaming),
        };
        response.id = match self.memory.last_response.filter(|last| last.given_id == call.id) {
            Some(last) if !last.is_followed_by(&response, prompt) => last.id,
            None if usage.call_id.len() >= SHORTEST_UNIQUE_ID => call.id,
            _ => {
                let own = response.request.unwrap_or(call.at);
                let id = id_of(&format!("{} {own} {prompt}", usage.call_id));
                self.part.given_ids.insert(id, call.id);
                id
            }
        };
        self.memory.last_response = Some(response);
        response.id
    }

    /// The id of a `call` that the runtime named, rather than the server. Other sessions may use
    /// the same short name, so a short name is hashed with the runtime and the payer.
    fn own_id(&mut self, usage: &Usage, call: &Call) -> i64 {
        if usage.call_id.len() >= SHORTEST_UNIQUE_ID {
            return call.id;
        }
        let id = id_of(&format!("{} {} {}", self.runtime, call.payer, usage.call_id));
        self.part.given_ids.insert(id, call.id);
        id
    }

    fn add_call(&mut self, usage: &Usage, in_subagent: bool) {
        let Some(mut call) = self.call(usage, 1, MAX_CALL_TOKENS) else { return };
        call.id = self.unique_id(usage, &call);
        call.role = match (usage.is_aside, in_subagent) {
            (true, _) => Role::Aside,
            (false, true) => Role::Other,
            (false, false) => Role::Main,
        };
        self.memory.latest = self.memory.latest.max(Some(call.at));
        match self.part.calls.last_mut().filter(|last| last.id == call.id) {
            Some(last) => *last = last.merged(call),
            None => self.part.calls.push(call),
        }
        if self.part.calls.len() >= PART {
            self.send_part();
        }
    }

    fn add_counter(&mut self, counter: &Counter) {
        let most = MAX_CALL_TOKENS.saturating_mul(counter.calls.max(1)).min(MAX_TOTAL_TOKENS);
        let reading = self.call(&counter.usage, counter.calls, most);
        self.part.counters.extend(reading);
    }

    fn add_total(&mut self, total: &SessionTotal) {
        let Some(first) = total.models.first() else { return };
        let models: Vec<_> =
            total.models.iter().map(|usage| (usage.model.clone(), Sum::from(usage))).collect();
        if models.iter().any(|(_, sum)| sum.tokens.total().max(sum.web_searches) > MAX_TOTAL_TOKENS)
        {
            return self.damaged();
        }
        let payer = self.payer(first.payer.as_deref());
        let began = total.began.as_millisecond();
        // The total includes the parent sessions' calls. A parent may have no total of its own, so
        // add an empty one to link it to this session.
        let parents = self.memory.parents.iter();
        self.part.totals.extend(parents.map(|parent| Total::empty(began, *parent)));
        let after = self.memory.latest.unwrap_or(began);
        self.part.totals.push(Total { began, payer, after, models });
    }
}

impl EventSink for CallReader<'_> {
    fn wants(&self) -> Wants {
        Wants::USAGE
    }

    fn event(&mut self, event: Event) {
        self.last_at = event.at.or(self.last_at);
        match &event.kind {
            EventKind::Usage(usage) => self.add_call(usage, event.in_subagent),
            EventKind::Counter(counter) => self.add_counter(counter),
            EventKind::SessionTotal(total) => self.add_total(total),
            _ => {}
        }
    }

    fn damaged(&mut self) {
        self.skipped += 1;
    }

    /// Resets the state when the source is read again from its start. Calls that were already
    /// counted stay in the ledger, and are recognised if they appear again.
    fn restart(&mut self) {
        self.skipped = 0;
        self.memory = Memory::default();
        self.last_names = None;
    }
}
