//! Counts any number of turns, and keeps a sample of them that is bounded in size.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use warden_core::Timestamp;
use warden_core::text::stable_hash;

use super::Turn;

/// The most quiet turns that are kept as examples.
const QUIET_SHOWN: usize = 3;
/// The most milliseconds by which the end times of two records of the same turn may differ.
const SAME_TURN_MILLIS: i64 = 30_000;

/// Which turns the sample keeps when not all of them fit.
#[derive(Clone, Copy)]
pub enum Pick {
    Newest,
    /// A pseudo-random selection. Each turn has the same chance, and the same turns are chosen
    /// every time.
    Spread,
}

/// The counts and a sample of the turns that an agent or a session ran in some period.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Work {
    pub sessions: BTreeSet<String>,
    pub turns: u64,
    pub failed: u64,
    /// The number of turns in which the agent chose to do nothing. These are left out of `sample`.
    pub quiet: u64,
    pub quiet_examples: Vec<Turn>,
    pub first: Option<Timestamp>,
    /// The turns that were kept, oldest first.
    pub sample: Vec<Turn>,
}

impl Work {
    pub fn text(&self) -> String {
        self.sample.iter().map(Turn::text).collect()
    }
}

pub struct Sampler {
    pick: Pick,
    room: usize,
    work: Work,
    /// The sampled turns with their sizes, keyed by rank, reply hash and end time. The turn with
    /// the lowest rank is evicted first.
    kept: BTreeMap<(u64, u64, i64), (Turn, usize)>,
    size: usize,
    /// The reply hash and end time of each turn recorded by a backend (Claude Code run by a
    /// gateway). They identify the gateway's duplicate record of the turn.
    of_backend: BTreeSet<(u64, i64)>,
}

impl Sampler {
    pub fn new(pick: Pick, room: usize) -> Self {
        Self {
            pick,
            room,
            work: Work::default(),
            kept: BTreeMap::new(),
            size: 0,
            of_backend: BTreeSet::new(),
        }
    }

    fn key(&self, (reply, end): (u64, i64)) -> (u64, u64, i64) {
        let rank = match self.pick {
            Pick::Newest => end.unsigned_abs(),
            // The last bytes of the input barely affect the high bits of `stable_hash`, so the
            // multiplication mixes them in.
            Pick::Spread => stable_hash(&(reply ^ end.unsigned_abs()).to_le_bytes())
                .wrapping_mul(0x9e37_79b9_7f4a_7c15),
        };
        (rank, reply, end)
    }

    /// Counts `turn`, and adds it to the sample unless it is quiet.
    ///
    /// When a gateway runs Claude Code as its backend, both record each turn. Add the backend's
    /// records first: they have the tool calls, and the gateway's record then supplies the prompt
    /// as it was sent.
    pub fn add(&mut self, mut turn: Turn, is_backends: bool) {
        let reply = stable_hash(turn.reply.as_bytes());
        let end = turn.ended.as_millisecond();
        let near = self
            .of_backend
            .range((reply, end - SAME_TURN_MILLIS)..=(reply, end + SAME_TURN_MILLIS));
        if let Some(twin) =
            near.min_by_key(|(_, own)| own.abs_diff(end)).copied().filter(|_| !is_backends)
        {
            self.of_backend.remove(&twin);
            if let Some((mut full, size)) = self.kept.remove(&self.key(twin)) {
                self.size -= size;
                full.prompt = std::mem::take(&mut turn.prompt);
                full.is_persons = turn.is_persons;
                self.keep(twin, full);
            }
            return;
        }
        self.of_backend.extend(is_backends.then_some((reply, end)));
        // A forked session repeats its parent's turns, which must not be counted twice.
        if self
            .kept
            .get(&self.key((reply, end)))
            .is_some_and(|(same, _)| same.prompt == turn.prompt)
        {
            return;
        }
        let work = &mut self.work;
        work.sessions.insert(turn.session.clone());
        work.turns += 1;
        work.failed += u64::from(turn.has_failed);
        work.first = work.first.into_iter().chain([turn.began]).min();
        if !turn.is_quiet() {
            return self.keep((reply, end), turn);
        }
        work.quiet += 1;
        work.quiet_examples.push(turn);
        work.quiet_examples.sort_by_key(|turn| std::cmp::Reverse(turn.ended));
        work.quiet_examples.truncate(QUIET_SHOWN);
    }

    fn keep(&mut self, id: (u64, i64), turn: Turn) {
        let size = turn.text().len();
        self.size += size;
        self.size -=
            self.kept.insert(self.key(id), (turn, size)).map_or(0, |(_, replaced)| replaced);
        while self.size > self.room && self.kept.len() > 1 {
            self.size -= self.kept.pop_first().map_or(0, |(_, (_, size))| size);
        }
    }

    pub fn into_work(self) -> Work {
        let mut sample: Vec<_> = self.kept.into_values().map(|(turn, _)| turn).collect();
        sample.sort_by_key(|turn| turn.began);
        Work { sample, ..self.work }
    }
}
