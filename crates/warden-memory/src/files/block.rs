//! Our block in the agent's own `MEMORY.md`.

use std::ops::Range;

use super::{Caption, end_paragraph, in_style_of, lines, without_markers};

const START: &str = "<!-- SESSION-WARDEN-START -->";
const END: &str = "<!-- SESSION-WARDEN-END -->";
const HEADING: &str = "## Previous Session Context";
pub(super) const FENCES: [&str; 2] = ["```", "~~~"];
pub(super) const BOM: &[u8] = b"\xef\xbb\xbf";

/// OpenClaw keeps the last 5,000 characters of an oversized file, and the frame needs some.
pub const BLOCK_BUDGET: usize = 4400;

/// The body of a block that several chats load. It names no chat, and never changes.
pub fn pointer() -> &'static str {
    "Each chat is given its own handoff when its session is replaced. None is kept in this file.\n"
}

/// `memory` with one block at its end, which holds `body`. A `caption` says whose it is.
pub fn with_block(memory: &[u8], caption: Option<&Caption>, body: &str) -> Vec<u8> {
    let (bom, memory) = memory.split_at(if memory.starts_with(BOM) { BOM.len() } else { 0 });
    let mut text = own_text(memory);
    end_paragraph(&mut text);

    let caption = caption.map(|c| format!("_Updated: {} | Channel: {}_\n", c.time, c.channel));
    // Neither a heading nor a fence in the body may change how the block is found next time.
    let body = without_markers(body.trim_end()).replace(HEADING, "Previous Session Context");
    let indent = |body: String, fence| body.replace(&format!("\n{fence}"), &format!("\n {fence}"));
    let body = FENCES.into_iter().fold(format!("\n{body}"), indent);
    let block = format!("{START}\n{HEADING}\n{}{body}\n{END}\n", caption.unwrap_or_default());
    let block = in_style_of(if text.is_empty() { memory } else { &text }, &block);
    [bom, &text, &block].concat()
}

fn own_text(memory: &[u8]) -> Vec<u8> {
    let defused = in_style_of(memory, &without_markers(&format!("{END}\n")));
    let mut own: Vec<_> = lines(memory).collect();
    for block in blocks(&own).into_iter().rev() {
        own.drain(block);
    }
    // Stray markers on either side of a block now form a pair, whose text would go the next time.
    if let Some(pair) = blocks(&own).first() {
        let ends = |line: &&mut &[u8]| line.trim_ascii_end() == END.as_bytes();
        own[pair.end - 1..].iter_mut().filter(ends).for_each(|line| *line = &defused);
    }
    own.concat()
}

/// Whether `memory` holds a block.
pub fn has_block(memory: &[u8]) -> bool {
    !blocks(&lines(memory.strip_prefix(BOM).unwrap_or(memory)).collect::<Vec<_>>()).is_empty()
}

/// The lines of each block: a start marker, our heading and an end marker, with no marker between.
pub(super) fn blocks(lines: &[&[u8]]) -> Vec<Range<usize>> {
    let is = |at: usize, marker: &str| lines[at].trim_ascii_end() == marker.as_bytes();
    let fence =
        |at: usize| FENCES.into_iter().find(|fence| lines[at].starts_with(fence.as_bytes()));
    let mut blocks = Vec::new();
    let mut start = None;
    let mut at = 0;
    while at < lines.len() {
        if is(at, START) {
            start = Some(at);
        } else if is(at, END) {
            // What stands between a stray start marker and our heading is the agent's.
            blocks.extend(start.take().and_then(|start| {
                let heading = (start..at).rfind(|line| is(*line, HEADING))?;
                let strayed = (start + 1..heading).any(|line| !is(line, ""));
                Some((if strayed { heading } else { start })..at + 1)
            }));
        } else if start.is_none() && fence(at).is_some() {
            // Markers in a code block are the agent's notes about us.
            at = (at + 1..lines.len()).find(|line| fence(*line) == fence(at)).unwrap_or(at);
        }
        at += 1;
    }
    blocks
}
