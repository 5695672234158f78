//! Renders the conversation as text. A message's later lines begin with `> `, so no message can
//! forge another speaker's label.

use std::collections::HashMap;

use super::{Conversation, Turn, Voice};
use crate::effects::{Effect, Kind};
use crate::fit::length;

impl Conversation {
    /// The text of each turn.
    pub fn texts(&self) -> Vec<String> {
        let folder = common_folder(&self.turns);
        let mut day = None;
        let mut texts = Vec::new();
        for turn in self.turns.iter().filter(|turn| !turn.is_empty()) {
            let mut lines = Vec::new();
            if texts.is_empty() && !folder.is_empty() {
                lines.push(format!("(Paths are relative to {folder})"));
            }
            if turn.left_out_before > 0 {
                lines.push(format!("(Messages left out here: {})", turn.left_out_before));
            }
            let today = turn.at.map(|at| at.strftime("(%a %Y-%m-%d)").to_string());
            if today.is_some() && today != day {
                day = today;
                lines.extend(day.clone());
            }
            lines.extend(lines_of(turn, &folder));
            texts.push(lines.join("\n") + "\n");
        }
        texts
    }

    /// Cuts a copy of the conversation to at most `room` characters, and returns it with its text.
    pub fn fitted(&self, room: usize) -> (Self, String) {
        let mut aim = room;
        let mut best = (Self::default(), String::new());
        best.0.lacks_words = !self.is_empty();
        // `fit` is inexact: it does not count the date lines, and a shortened text seldom fills its
        // share. So adjust the target and try again, a few times.
        for _ in 0..6 {
            let mut fitted = self.clone();
            fitted.fit(aim);
            let text = fitted.texts().concat();
            let taken = length(&text);
            let is_whole = fitted.turns == self.turns;
            if taken > room {
                aim = aim.saturating_sub(taken - room + room / 100);
                continue;
            }
            let is_no_better = taken <= length(&best.1);
            if !is_no_better {
                best = (fitted, text);
            }
            if is_whole || is_no_better || room - taken < room / 40 {
                break;
            }
            aim = aim.saturating_add((room - taken) * 3 / 4);
        }
        best
    }
}

/// The label before a turn's words: who spoke and, if known, what they were responding to.
pub(super) fn label(turn: &Turn) -> String {
    let speaker = match &turn.voice {
        Voice::Owner | Voice::Person => "User".into(),
        Voice::Guest(guest) => format!("From {guest}"),
        Voice::Agent => "From another agent".into(),
        Voice::Nobody | Voice::Compaction => return String::new(),
    };
    match turn.occasion.is_empty() {
        true => speaker,
        false => format!("{speaker}, {}", turn.occasion),
    }
}

fn lines_of(turn: &Turn, folder: &str) -> Vec<String> {
    let said = |label: &str, text: &str| {
        (!text.is_empty()).then(|| format!("{label}: {}", text.replace('\n', "\n> ")))
    };
    let (files, others): (Vec<&Effect>, Vec<_>) =
        turn.effects.iter().partition(|effect| effect.kind == Kind::File);
    let files: Vec<_> = files
        .iter()
        .map(|file| file.subject.strip_prefix(folder).unwrap_or(&file.subject))
        .collect();
    let label = label(turn);
    let opening = said(&label, &turn.words).or((!turn.occasion.is_empty()).then_some(label));
    let replier = match turn.voice {
        Voice::Compaction => "Summary at a compaction",
        _ => "You",
    };
    let mut lines = Vec::from_iter(opening);
    lines.extend(turn.progress.iter().filter_map(|text| said("You", text)));
    lines.extend(said("Files changed", &files.join(", ")));
    lines.extend(others.iter().filter_map(|effect| said("Ran", &effect.line())));
    lines.extend(said(replier, &turn.reply));
    lines.extend(turn.was_stopped.then(|| "(This turn was stopped)".to_owned()));
    lines
}

/// The deepest folder that holds most of the changed files, with its trailing slash. Paths are
/// shown relative to it. It is empty if that would save no room.
pub(super) fn common_folder(turns: &[Turn]) -> String {
    let files = turns.iter().flat_map(|turn| &turn.effects).filter(|own| own.kind == Kind::File);
    let mut counts = HashMap::<&str, usize>::new();
    let mut total = 0;
    for Effect { subject: path, .. } in files.filter(|file| file.subject.starts_with('/')) {
        total += 1;
        path.match_indices('/').for_each(|(at, _)| *counts.entry(&path[..=at]).or_default() += 1);
    }
    let fitting = counts
        .into_iter()
        .filter(|(folder, count)| 4 * count >= 3 * total && (count - 1) * folder.len() > 30);
    fitting.map(|(folder, _)| folder).max_by_key(|folder| folder.len()).unwrap_or_default().into()
}
