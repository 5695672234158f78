//! A bounded sample of many turns, and their counts.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use warden_core::Timestamp;
use warden_core::text::stable_hash;

use super::Turn;

const QUIET_SHOWN: usize = 3;
/// Two records of one turn end within so many milliseconds of each other.
const SAME_MOMENT: i64 = 30_000;

/// Which turns are kept, where not all fit.
#[derive(Clone, Copy)]
pub enum Pick {
    Newest,
    /// Any, with the same chance, and the same ones each time.
    Spread,
}

/// What was done in some time.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Work {
    pub sessions: BTreeSet<String>,
    pub turns: u64,
    pub failed: u64,
    /// The turns in which the agent chose to do nothing. The sample has none of them.
    pub quiet: u64,
    pub quiet_examples: Vec<Turn>,
    pub first: Option<Timestamp>,
    /// Oldest first.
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
    /// Each with its size. The lowest rank gives way first.
    kept: BTreeMap<(u64, u64, i64), (Turn, usize)>,
    size: usize,
    /// The replies and ends of the turns that a backend has recorded.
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
            // The last bytes of a hash's input hardly reach its first bits.
            Pick::Spread => stable_hash(&(reply ^ end.unsigned_abs()).to_le_bytes())
                .wrapping_mul(0x9e37_79b9_7f4a_7c15),
        };
        (rank, reply, end)
    }

    /// A gateway that runs Claude Code records each turn too. Add the backend's first: they have the
    /// tool calls, and the gateway's have the prompt as it was sent.
    pub fn add(&mut self, mut turn: Turn, is_backends: bool) {
        let reply = stable_hash(turn.reply.as_bytes());
        let end = turn.ended.as_millisecond();
        let near = self.of_backend.range((reply, end - SAME_MOMENT)..=(reply, end + SAME_MOMENT));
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
        // A fork repeats its parent's turns.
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
