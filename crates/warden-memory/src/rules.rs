//! The owner's rules. A rule exists only if the owner pins it, or a summary quotes it from the
//! owner's messages. No keyword in a message creates one.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use warden_core::text::one_line;
use warden_core::{Error, ErrorKind, Result, Timestamp};

use crate::conversation::{Conversation, Turn, Voice, sentences};
use crate::files::plain_words;
use crate::items::MAX_TEXT;
use crate::observed::push_latest;
use crate::words::is_chinese_or_japanese;
use crate::{Item, ItemKind};

/// The most later sentences about a rule that are kept with it.
const MAX_SAID_SINCE: usize = 3;
/// The shortest quotation, in bytes, that is looked for. A shorter one would match in too many
/// places.
const MIN_QUOTATION: usize = 8;

/// What the owner of a chat or a project has pinned, and which items they have dropped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Pins {
    /// The pinned rules, newest first.
    pub rules: Vec<Item>,
    /// The ids of the items that no handoff is to show.
    pub dropped: Vec<String>,
}

impl Pins {
    /// Pins the rule `text`, and returns it.
    pub fn add(&mut self, text: &str, now: Timestamp) -> Result<Item> {
        if !(1..=MAX_TEXT).contains(&one_line(text, MAX_TEXT + 1).chars().count()) {
            let cause = format!("a rule has 1 to {MAX_TEXT} characters");
            return Err(Error::new(ErrorKind::Invalid, cause));
        }
        let rule = Item { at: Some(now), ..Item::new(ItemKind::Pinned, text) };
        self.dropped.retain(|id| *id != rule.id);
        self.rules.retain(|known| known.id != rule.id);
        self.rules.insert(0, rule.clone());
        Ok(rule)
    }

    /// Drops the item with this `id`, whether it was pinned or not.
    pub fn drop(&mut self, id: &str) {
        self.rules.retain(|rule| rule.id != id);
        push_latest(&mut self.dropped, id.to_owned(), crate::items::MAX_ITEMS);
    }
}

/// The lines of `turn` that the owner wrote. Quoted lines and fenced blocks are left out, because
/// they may be someone else's words.
fn owners_lines(turn: &Turn) -> impl Iterator<Item = &str> {
    let words = if turn.voice == Voice::Owner && !turn.is_plan { &turn.words[..] } else { "" };
    words.split("```").step_by(2).flat_map(str::lines).filter(|line| !line.starts_with('>'))
}

/// Finds the latest place where the owner said `quotation`, and returns the whole sentences that
/// contain it, with their time. They are whole because a fragment could have lost its "not".
pub(crate) fn find_quotation(
    conversation: &Conversation,
    quotation: &str,
) -> Option<(String, Option<Timestamp>)> {
    let wanted = Some(plain_words(quotation)).filter(|wanted| wanted.len() >= MIN_QUOTATION)?;
    let in_line = |line: &str| {
        plain_words(line).contains(&wanted).then_some(())?;
        let all: Vec<_> = sentences(line).collect();
        let mut runs = (1..=all.len().min(4)).flat_map(|count| all.windows(count));
        let run = runs.find(|run| plain_words(&run.concat()).contains(&wanted))?.concat();
        Some(one_line(run.trim_start_matches(['-', '*', ' ']), MAX_TEXT + 1))
            .filter(|whole| whole.chars().count() <= MAX_TEXT)
    };
    let in_turn = |turn: &Turn| Some((owners_lines(turn).find_map(in_line)?, turn.at));
    conversation.turns.iter().rev().find_map(in_turn)
}

fn key_words(text: &str) -> HashSet<String> {
    let plain = plain_words(text);
    let characters = plain.chars().filter(|c| is_chinese_or_japanese(*c)).map(String::from);
    plain.split(' ').filter(|word| word.len() > 2).map(String::from).chain(characters).collect()
}

pub(crate) fn note_said_since(rule: &mut Item, sentence: &str) {
    push_latest(&mut rule.said_since, one_line(sentence, 200), MAX_SAID_SINCE);
}

/// Attaches to each rule the owner's later sentences that share at least half of its words. Only a
/// model could tell whether such a sentence withdraws the rule, so it is shown with the rule.
pub(crate) fn note_mentions(items: &mut [Item], conversation: &Conversation) {
    let rules = items.iter_mut().filter(|item| item.is_rule());
    let mut rules: Vec<_> = rules.map(|rule| (key_words(&rule.text), rule)).collect();
    if rules.is_empty() {
        return;
    }
    let may_be_owners = |turn: &&Turn| matches!(turn.voice, Voice::Owner | Voice::Person);
    for turn in conversation.requests().filter(may_be_owners) {
        for sentence in sentences(&turn.words) {
            let said = key_words(sentence);
            for (own, rule) in &mut rules {
                let shared = own.intersection(&said).count();
                let is_later = rule.at.is_none() || turn.at > rule.at;
                if is_later && shared >= own.len().div_ceil(2).max(1) && said != *own {
                    note_said_since(rule, sentence);
                }
            }
        }
    }
}
