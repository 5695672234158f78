//! Reads and adds lessons in an agent's memory file. Existing lessons are never changed or removed.

use warden_core::MemoryForm;
use warden_core::text::one_line;

use super::block::{BOM, FENCES, blocks};
use super::{end_paragraph, escape_markers, lines, with_line_ends_of};

const HEADING: &str = "## Lessons learned";
const SEPARATOR: &str = "\n§\n";
const CRASH_BUFFER: [&str; 2] = ["<!-- CRASH-BUFFER-START -->", "<!-- CRASH-BUFFER-END -->"];

/// What a line of a memory file is.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Part of a block that session-warden rewrites.
    Block,
    /// A heading of the first or second level.
    Heading,
    Text,
}

/// Pairs each line of `memory` with its role.
fn roles<'a>(memory: &'a [u8]) -> Vec<(&'a [u8], Role)> {
    let all: Vec<_> = lines(memory).collect();
    let mut ours = blocks(&all);
    let [start, end] =
        CRASH_BUFFER.map(|mark| all.iter().rposition(|line| line.starts_with(mark.as_bytes())));
    ours.extend(start.zip(end).map(|(start, end)| start..end + 1));
    let mut fence = None;
    let role = |(at, line): (usize, &&'a [u8])| {
        if ours.iter().any(|block| block.contains(&at)) {
            return (*line, Role::Block);
        }
        let own = FENCES.into_iter().find(|mark| line.starts_with(mark.as_bytes()));
        fence = if fence == own { None } else { fence.or(own) };
        let is_heading = fence.is_none() && (line.starts_with(b"# ") || line.starts_with(b"## "));
        (*line, if is_heading { Role::Heading } else { Role::Text })
    };
    all.iter().enumerate().map(role).collect()
}

/// The range of lines under the "Lessons learned" heading, if the file has one.
fn section(lines: &[(&[u8], Role)]) -> Option<std::ops::Range<usize>> {
    let is_it = |(line, role): &(&[u8], Role)| {
        *role == Role::Heading && line.trim_ascii_end().eq_ignore_ascii_case(HEADING.as_bytes())
    };
    let start = lines.iter().position(is_it)? + 1;
    Some(start..start + lines[start..].iter().take_while(|(_, role)| *role == Role::Text).count())
}

/// `memory` without the blocks that session-warden replaces.
pub fn without_block(memory: &str) -> String {
    let own = roles(memory.as_bytes()).into_iter().filter(|(_, role)| *role != Role::Block);
    own.map(|(line, _)| String::from_utf8_lossy(line)).collect()
}

/// The lessons in `memory`. In Markdown they are the bullets under "Lessons learned". In any other
/// form, every entry of the file counts.
pub fn lessons_in(memory: &str, form: MemoryForm) -> Vec<String> {
    if form != MemoryForm::Markdown {
        let entries = memory.split(SEPARATOR).map(str::trim);
        return entries.filter(|entry| !entry.is_empty()).map(Into::into).collect();
    }
    let lines = roles(memory.as_bytes());
    let bullets = lines[section(&lines).unwrap_or_default()].iter();
    let bullets = bullets.filter_map(|(line, _)| line.strip_prefix(b"- "));
    bullets.map(|text| String::from_utf8_lossy(text).trim().to_owned()).collect()
}

/// The letters and digits of `text` in lower case, with one space between its words.
pub fn plain_words(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        match c.is_alphanumeric() {
            true if c.is_ascii() => plain.push(c.to_ascii_lowercase()),
            true => plain.extend(c.to_lowercase()),
            false if plain.is_empty() || plain.ends_with(' ') => {}
            false => plain.push(' '),
        }
    }
    plain.truncate(plain.trim_end().len());
    plain
}

/// A lesson normalised for comparison: its `plain_words`, without the closing `[date, source: …]`
/// tag.
pub fn gist_of(lesson: &str) -> String {
    let tag = lesson.rsplit_once('[').filter(|(_, tag)| tag.contains("source:"));
    plain_words(tag.map_or(lesson, |(text, _)| text))
}

/// Adds to `memory` the `lessons` that it does not have yet. Returns the new content and the
/// lessons that were added.
pub fn with_lessons(memory: &[u8], form: MemoryForm, lessons: &[String]) -> (Vec<u8>, Vec<String>) {
    let (bom, memory) = memory.split_at(if memory.starts_with(BOM) { BOM.len() } else { 0 });
    let own = without_block(&String::from_utf8_lossy(memory));
    let mut known: std::collections::HashSet<_> = own.lines().map(gist_of).collect();
    let plain = lessons.iter().map(|lesson| escape_markers(&one_line(lesson, 2000)));
    let new: Vec<_> = plain
        .filter(|lesson| !gist_of(lesson).is_empty() && known.insert(gist_of(lesson)))
        .collect();
    let text = match form {
        _ if new.is_empty() => memory.to_vec(),
        MemoryForm::Markdown => under_heading(memory, &new),
        _ => {
            let old = Some(memory.trim_ascii_end()).filter(|old| !old.is_empty());
            let entries: Vec<_> = old.into_iter().chain(new.iter().map(String::as_bytes)).collect();
            entries.join(SEPARATOR.as_bytes())
        }
    };
    ([bom, &text].concat(), new)
}

/// Adds `lessons` as bullets at the end of the lessons section, which is created if it is missing.
fn under_heading(memory: &[u8], lessons: &[String]) -> Vec<u8> {
    let lines = roles(memory);
    let is_blank = |at: &usize| lines[*at].0.trim_ascii().is_empty();
    let found = section(&lines);
    // A new section goes before any block at the end of the file. The block stays last, so that
    // rewriting it does not change the start of the prompt.
    let own_end = (0..lines.len()).rfind(|at| lines[*at].1 != Role::Block && !is_blank(at));
    let at = match &found {
        Some(own) => own.clone().rfind(|at| !is_blank(at)).map_or(own.start, |last| last + 1),
        None => own_end.map_or(0, |last| last + 1),
    };
    let joined =
        |part: &[(&[u8], Role)]| part.iter().flat_map(|(line, _)| *line).copied().collect();
    let mut text: Vec<u8> = joined(&lines[..at]);
    let rest: Vec<u8> = joined(&lines[at..]);
    if !text.is_empty() && !text.ends_with(b"\n") {
        text.extend(with_line_ends_of(memory, "\n"));
    }
    if found.is_none() {
        end_paragraph(&mut text);
        text.extend(with_line_ends_of(memory, &format!("{HEADING}\n\n")));
    }
    let bullets: String = lessons.iter().map(|lesson| format!("- {lesson}\n")).collect();
    let gap = if at < lines.len() && !is_blank(&at) { "\n" } else { "" };
    [text, with_line_ends_of(memory, &(bullets + gap)), rest].concat()
}
