//! Finds and removes what session-warden wrote in a file that also has the agent's own text.

use std::ops::Range;

use super::block::{BOM, blocks};
use super::context::{CLOSING, is_section};
use super::daily::HEADING;
use super::lines;
use super::note::INDEX_ENDING;

/// The labels of a chat's observed facts, in the order in which we write them.
const FACT_LABELS: [&str; 7] =
    ["First request", "Request", "Standing instruction", "Last reply", "Open", "Changed", "Ran"];

/// A kind of file that session-warden writes to.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum File<'a> {
    /// The agent's `MEMORY.md`, with our block.
    Memory,
    /// `CONTEXT.md` or `HANDOFF.md`, with a section for each chat.
    Sections,
    /// The index of Claude Code's memory folder.
    Index,
    /// A day's notes, with the observed facts of the named agent's chats. Facts that were saved
    /// with the `note` command do not count as session-warden's text.
    DailyNotes(&'a str),
}

/// A part of a file that session-warden wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Part {
    /// The chat that the part is about, if it names one.
    pub channel: Option<String>,
    /// The part's text, as it was in the file.
    pub text: String,
}

/// The index in [`FACT_LABELS`] of the label of `bullet`, if the bullet has the form of an observed
/// fact.
fn label_of(bullet: &str) -> Option<usize> {
    let (label, fact) = bullet.strip_prefix("- ")?.split_once(": ")?;
    let has_our_form = match label {
        "Ran" => fact.starts_with('`') && (fact.contains("` ok") || fact.contains("` failed")),
        "Changed" => fact.contains('/') || !fact.contains(' '),
        _ => true,
    };
    FACT_LABELS.iter().position(|own| *own == label).filter(|_| has_our_form)
}

/// The line range of each part that session-warden wrote, with the chat that the part names.
fn find(all: &[&[u8]], file: File<'_>) -> Vec<(Range<usize>, Option<String>)> {
    let line =
        |at: usize| String::from_utf8_lossy(all.get(at).unwrap_or(&&[][..]).trim_ascii_end());
    let captioned = |at| Some(line(at).split_once(" | Channel: ")?.1.strip_suffix('_')?.to_owned());
    let part_at = |at: usize| match file {
        File::Memory => None,
        File::Sections => {
            // A section that the bash tool wrote has no end marker, so it cannot be told from the
            // agent's text and is skipped.
            is_section(all[at]).then_some(())?;
            let mut later = (at + 1..all.len()).take_while(|next| !is_section(all[*next]));
            Some((at..later.find(|next| line(*next) == CLOSING)? + 1, captioned(at)))
        }
        File::Index => {
            let entry = line(at);
            let label = entry.strip_prefix("- [Session: ")?.strip_suffix(INDEX_ENDING)?;
            Some((at..at + 1, Some(label.split_once("](")?.0.to_owned())))
        }
        File::DailyNotes(agent) => {
            line(at).starts_with(HEADING).then_some(())?;
            let chat_in = |at: usize| {
                let bullet = line(at);
                let about = bullet.strip_prefix("- The context of ")?.strip_prefix(agent)?;
                Some(about.strip_prefix(' ')?.rsplit_once(" is ")?.0.to_owned())
            };
            let first = at + 1 + usize::from(chat_in(at + 1).is_some());
            // We write the labels in a fixed order, so a bullet out of that order was appended by
            // the agent.
            let mut last_label = 0;
            let is_next = |next: &usize| {
                let label = label_of(&line(*next)).filter(|label| *label >= last_label);
                label.inspect(|label| last_label = *label).is_some()
            };
            let end = first + (first..).take_while(is_next).count();
            // No line is written twice in a day, so a later section may lack the line that names
            // its chat, and takes the chat of an earlier section. "Open:" bullets alone do not
            // prove that a section is ours: facts from the `note` command have the same heading,
            // and may begin that way too.
            let is_surely_ours = (first..end).any(|next| !line(next).starts_with("- Open: "));
            let earlier = || (0..at).rev().find_map(chat_in).filter(|_| is_surely_ours);
            Some((at..end, Some(chat_in(at + 1).or_else(earlier)?)))
        }
    };
    match file {
        File::Memory => {
            let named = |block: Range<usize>| (block.clone(), block.take(3).find_map(captioned));
            blocks(all).into_iter().map(named).collect()
        }
        _ => (0..all.len()).filter_map(part_at).collect(),
    }
}

/// Removes from `content` the parts that session-warden wrote: all of them, or those about the chat
/// `only`. Returns the remaining content and the removed parts.
pub fn take_out(content: &[u8], file: File<'_>, only: Option<&str>) -> (Vec<u8>, Vec<Part>) {
    let (bom, content) = content.split_at(if content.starts_with(BOM) { BOM.len() } else { 0 });
    let mut all: Vec<_> = lines(content).collect();
    let mut parts = Vec::new();
    for (range, channel) in find(&all, file).into_iter().rev() {
        if only.is_some_and(|only| channel.as_deref() != Some(only)) {
            continue;
        }
        let text = String::from_utf8_lossy(&all[range.clone()].concat()).into_owned();
        parts.insert(0, Part { channel, text });
        all.drain(range.clone());
        // Also remove the blank line that we put before the part, unless it is needed to separate
        // two of the agent's paragraphs.
        let is_blank = |at: usize| all.get(at).is_none_or(|line| line.trim_ascii().is_empty());
        if range.start > 0
            && is_blank(range.start - 1)
            && is_blank(range.start)
            && !matches!(file, File::Index)
        {
            all.remove(range.start - 1);
        }
    }
    ([bom, &all.concat()].concat(), parts)
}
