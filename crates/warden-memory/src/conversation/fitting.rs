//! Cuts a conversation to a budget of characters. The budget is handed out in rounds, to the most
//! needed parts first, and within each round to the newest turn first.

use std::collections::HashSet;

use super::shorten::{self, is_short, size};
use super::{Conversation, Turn, Voice, text};
use crate::effects::{Effect, Kind};

/// The fewest characters of a long message that are worth showing.
const MIN_SHOWN_CHARS: usize = 160;
/// How many of the latest requests, and of the latest replies, count as recent and get more room.
const RECENT: usize = 4;
/// The characters allowed for the label before a reply or a line of effects.
const LABEL: usize = 8;

/// What one turn may keep: how many characters of its words and of its reply, and which effects.
#[derive(Clone, Default)]
struct Share {
    is_shown: bool,
    words: usize,
    reply: usize,
    effects: Vec<bool>,
}

/// The state of dividing a budget of characters among the turns.
struct Allocator<'a> {
    turns: &'a [Turn],
    /// The sizes of each turn's words and of its reply.
    sizes: Vec<(usize, usize)>,
    shares: Vec<Share>,
    /// The common folder, which is left off the paths that are shown.
    folder: String,
    left: usize,
}

impl Conversation {
    /// Cuts the conversation to about `room` characters. Old replies shrink before any person's own
    /// words do.
    pub fn fit(&mut self, room: usize) {
        self.growth = 0;
        self.drop_outdated_effects();
        let shares = Allocator::of(&self.turns, room).share_out(room);
        let answers: Vec<_> = self
            .turns
            .iter()
            .skip(1)
            .map(|next| shorten::message(&next.words[..next.words.floor_char_boundary(40)], 60))
            .collect();
        let mut left_out = 0;
        for (place, (mut turn, share)) in
            std::mem::take(&mut self.turns).into_iter().zip(shares).enumerate()
        {
            left_out += turn.left_out_before;
            let is_persons = turn.voice.is_person() && !turn.is_plan;
            if !share.is_shown {
                let is_missed = is_persons && !is_short(&turn.words);
                left_out += usize::from(is_missed);
                self.lacks_words |= is_missed;
                continue;
            }
            if size(&turn.words) > share.words {
                turn.words = match turn.is_plan {
                    true => shorten::response(&[], &turn.words, "", share.words),
                    false => shorten::message(&turn.words, share.words),
                };
                self.lacks_words |= is_persons;
            }
            cut_response(&mut turn, &share, answers.get(place).map_or("", String::as_str));
            turn.left_out_before = std::mem::take(&mut left_out);
            self.turns.push(turn);
        }
    }

    /// Drops each effect that a later turn repeats, except milestones. Only the last edit of a file
    /// and the last run of a check show the current state.
    fn drop_outdated_effects(&mut self) {
        let mut seen = HashSet::new();
        for turn in self.turns.iter_mut().rev() {
            turn.effects
                .retain(|own| own.kind == Kind::Milestone || seen.insert(own.subject.clone()));
        }
    }
}

/// The characters that the agent's progress notes and reply take in `turn`.
fn response_size(turn: &Turn) -> usize {
    let notes: usize = turn.progress.iter().map(|note| size(note) + LABEL).sum();
    notes + size(&turn.reply)
}

/// Cuts the effects, progress notes and reply of `turn` to its `share`. `answer` is the start of
/// the next turn's words, which helps to choose the sentences to keep.
fn cut_response(turn: &mut Turn, share: &Share, answer: &str) {
    let mut is_kept = share.effects.iter();
    turn.effects.retain(|_| is_kept.next() == Some(&true));
    if response_size(turn) <= share.reply {
        return;
    }
    let progress = std::mem::take(&mut turn.progress);
    let reply = std::mem::take(&mut turn.reply);
    let shorten = |notes, reply, max| shorten::response(notes, reply, answer, max);
    let spare = share.reply.saturating_sub(size(&reply) + LABEL);
    match share.reply {
        0 => {}
        // A reply that fits stays as it was written.
        max if !reply.is_empty() && size(&reply) > max => {
            turn.reply = shorten(&progress, &reply, max)
        }
        _ => {
            turn.progress
                .extend((spare >= MIN_SHOWN_CHARS / 2).then(|| shorten(&progress, "", spare)));
            turn.reply = reply;
        }
    }
}

impl<'a> Allocator<'a> {
    fn of(turns: &'a [Turn], room: usize) -> Self {
        let share =
            |turn: &Turn| Share { effects: vec![false; turn.effects.len()], ..Share::default() };
        Self {
            turns,
            sizes: turns.iter().map(|turn| (size(&turn.words), response_size(turn))).collect(),
            shares: turns.iter().map(share).collect(),
            folder: text::common_folder(turns),
            left: room,
        }
    }

    fn share_out(mut self, room: usize) -> Vec<Share> {
        let turns = self.turns;
        let newest_first = |test: &dyn Fn(&Turn) -> bool| -> Vec<usize> {
            (0..turns.len()).rev().filter(|place| test(&turns[*place])).collect()
        };
        let all = newest_first(&|_| true);
        let people = newest_first(&|turn| turn.voice.is_person() && !turn.is_plan);
        let (brief_answers, requests): (Vec<usize>, Vec<usize>) =
            people.iter().partition(|place| {
                is_short(&turns[**place].words) && turns[**place].occasion.is_empty()
            });
        let is_typed = |place: &usize| !shorten::is_paste(&turns[*place].words);
        let typed: Vec<_> = requests.iter().copied().filter(is_typed).collect();
        let has_reply = |turn: &Turn| response_size(turn) > 0 && turn.voice != Voice::Compaction;
        let replies = newest_first(&has_reply);
        let to_people = newest_first(&|turn| has_reply(turn) && turn.voice.is_person());
        let compaction = newest_first(&|turn| turn.voice == Voice::Compaction);
        let first = |places: &[usize], count: usize| places[..places.len().min(count)].to_vec();

        // First the current state of the work, and the request that began it.
        self.words(&first(&people, 1), room / 6);
        self.replies(&first(&to_people, 1), room / 6);
        self.replies(&first(&replies, 1), room / 8);
        self.words(requests.last().copied().as_slice(), room / 10);
        self.words(&first(&newest_first(&|turn| turn.is_plan), 1), room / 16);
        self.words(&first(&requests, RECENT), room / 16);
        self.replies(&first(&replies, RECENT), room / 30);
        self.effects(&all, Kind::Milestone, room / 12);
        self.effects(&all, Kind::File, room / 16);
        self.effects(&all, Kind::Check, room / 40);
        if compaction == [0] {
            self.replies(&compaction, room / 4);
        }
        // Then everything that people said. Pasted text keeps only its start and end until a later
        // round.
        let (picks, others): (Vec<usize>, Vec<usize>) = brief_answers.iter().partition(|place| {
            let asked = place.checked_sub(1).map_or("", |before| &turns[before].reply);
            shorten::picks_an_option(asked, &turns[**place].words)
        });
        self.words(&requests, MIN_SHOWN_CHARS);
        self.answers(&picks);
        for cap in [2 * MIN_SHOWN_CHARS, room / 12, room / 4] {
            self.words(&typed, cap);
        }
        self.words(requests.last().copied().as_slice(), room / 6);
        self.replies(&first(&replies, RECENT), room / 12);
        self.words(&requests, 2 * MIN_SHOWN_CHARS);
        self.answers(&others);
        self.effects(&all, Kind::Milestone, room / 12);
        self.effects(&all, Kind::File, room / 16);
        self.replies(&to_people, MIN_SHOWN_CHARS);
        self.replies(&replies, 2 * MIN_SHOWN_CHARS);
        self.words(&requests, room / 8);
        self.effects(&all, Kind::Check, room / 20);
        self.effects(&first(&all, 1), Kind::Command, room / 30);
        self.words(&people, usize::MAX);
        for cap in [4 * MIN_SHOWN_CHARS, 8 * MIN_SHOWN_CHARS, usize::MAX] {
            self.replies(&all, cap);
            self.words(&all, cap);
        }
        for kind in [Kind::Milestone, Kind::File, Kind::Check, Kind::Command] {
            self.effects(&all, kind, room);
        }
        self.shares
    }

    /// Takes `cost` from the budget for the turn at `place`, plus the cost of its label and first
    /// words if it is not shown yet. Returns false, and takes nothing, if too little is left.
    fn pay(&mut self, place: usize, mut cost: usize) -> bool {
        let share = &mut self.shares[place];
        let words = self.sizes[place].0.min(MIN_SHOWN_CHARS);
        if !share.is_shown {
            cost += text::label(&self.turns[place]).len() + 2 + words;
        }
        let Some(left) = self.left.checked_sub(cost) else { return false };
        self.left = left;
        share.is_shown = true;
        share.words = share.words.max(words);
        true
    }

    /// Gives the words of each turn in `places` up to `cap` characters. If a turn cannot be shown,
    /// nothing more is handed out, because an older message without a newer one could be an order
    /// without its withdrawal.
    fn words(&mut self, places: &[usize], cap: usize) {
        for &place in places {
            if self.turns[place].is_empty() {
                continue;
            } else if !self.pay(place, 0) {
                return self.left = 0;
            }
            let more = self.sizes[place].0.min(cap).saturating_sub(self.shares[place].words);
            self.shares[place].words += more.min(self.left);
            self.left -= more.min(self.left);
        }
    }

    /// Gives the agent's response in each turn in `places` up to `cap` characters.
    fn replies(&mut self, places: &[usize], cap: usize) {
        for &place in places {
            let given = self.shares[place].reply;
            let wanted =
                self.sizes[place].1.min(cap).min(given + self.left.max(MIN_SHOWN_CHARS) - LABEL);
            let label = if given == 0 { LABEL } else { 0 };
            if wanted > given && self.pay(place, wanted - given + label) {
                self.shares[place].reply = wanted;
            }
        }
    }

    /// Gives room to the short answers in `places`, each with the question that it answers.
    fn answers(&mut self, places: &[usize]) {
        for &place in places {
            if self.left > 2 * MIN_SHOWN_CHARS {
                self.replies(place.checked_sub(1).as_slice(), MIN_SHOWN_CHARS);
                self.words(&[place], MIN_SHOWN_CHARS);
            }
        }
    }

    /// Spends up to `budget` on effects of one `kind`.
    fn effects(&mut self, places: &[usize], kind: Kind, mut budget: usize) {
        for &place in places {
            let effects: &[Effect] = &self.turns[place].effects;
            for (number, effect) in effects.iter().enumerate().rev() {
                let shown = &self.shares[place].effects;
                if effect.kind != kind || shown[number] {
                    continue;
                }
                // A turn's files share one line, and every other effect has its own.
                let is_shown_file =
                    |(other, is_shown): (&Effect, &bool)| *is_shown && other.kind == Kind::File;
                let label = match kind {
                    Kind::File if effects.iter().zip(shown).any(is_shown_file) => ", ".len(),
                    Kind::File => 2 * LABEL,
                    _ => LABEL,
                };
                let cost = size(effect.line().trim_start_matches(&self.folder)) + label;
                let Some(rest) = budget.checked_sub(cost).filter(|_| self.pay(place, cost)) else {
                    return;
                };
                budget = rest;
                self.shares[place].effects[number] = true;
            }
        }
    }
}
