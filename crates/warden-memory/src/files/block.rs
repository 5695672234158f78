//! The block that session-warden maintains between two markers in the agent's own `MEMORY.md`.

use std::ops::Range;

use super::{Caption, end_paragraph, escape_markers, lines, with_line_ends_of};

const START: &str = "<!-- SESSION-WARDEN-START -->";
const END: &str = "<!-- SESSION-WARDEN-END -->";
const HEADING: &str = "## Previous Session Context";
pub(super) const FENCES: [&str; 2] = ["```", "~~~"];
pub(super) const BOM: &[u8] = b"\xef\xbb\xbf";

/// The most characters of handoff to put in the block. OpenClaw keeps only the last 5,000
/// characters of an oversized file, and the markers and heading need some of those.
pub const BLOCK_BUDGET: usize = 4400;

/// The fixed text to put in the block, in place of a handoff, when several chats load the file. It
/// names no chat and never changes.
pub fn pointer() -> &'static str {
    "Each chat is given its own handoff when its session is replaced. None is kept in this file.\n"
}

/// Returns `memory` with its old blocks removed and one block that holds `body` at its end. The
/// `caption`, if given, says which chat the block is about.
pub fn with_block(memory: &[u8], caption: Option<&Caption>, body: &str) -> Vec<u8> {
    let (bom, memory) = memory.split_at(if memory.starts_with(BOM) { BOM.len() } else { 0 });
    let mut text = own_text(memory);
    end_paragraph(&mut text);

    let caption = caption.map(|c| format!("_Updated: {} | Channel: {}_\n", c.time, c.channel));
    // Neither a heading nor a fence in the body may change how the block is found next time.
    let body = escape_markers(body.trim_end()).replace(HEADING, "Previous Session Context");
    let indent = |body: String, fence| body.replace(&format!("\n{fence}"), &format!("\n {fence}"));
    let body = FENCES.into_iter().fold(format!("\n{body}"), indent);
    let block = format!("{START}\n{HEADING}\n{}{body}\n{END}\n", caption.unwrap_or_default());
    let block = with_line_ends_of(if text.is_empty() { memory } else { &text }, &block);
    [bom, &text, &block].concat()
}

/// Returns `memory` without our blocks, which leaves the agent's own text.
fn own_text(memory: &[u8]) -> Vec<u8> {
    let defused = with_line_ends_of(memory, &escape_markers(&format!("{END}\n")));
    let mut own: Vec<_> = lines(memory).collect();
    for block in blocks(&own).into_iter().rev() {
        own.drain(block);
    }
    // Removing a block can leave the stray markers on either side of it as a pair. Escape the end
    // marker, or the next update would delete the agent's text between them.
    if let Some(pair) = blocks(&own).first() {
        let ends = |line: &&mut &[u8]| line.trim_ascii_end() == END.as_bytes();
        own[pair.end - 1..].iter_mut().filter(ends).for_each(|line| *line = &defused);
    }
    own.concat()
}

/// Whether `memory` contains a session-warden block.
pub fn has_block(memory: &[u8]) -> bool {
    !blocks(&lines(memory.strip_prefix(BOM).unwrap_or(memory)).collect::<Vec<_>>()).is_empty()
}

/// The line range of each block. A block is a start marker, our heading and an end marker, with no
/// other marker between them.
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
            // Text between a stray start marker and our heading is the agent's, so it is not part
            // of the block.
            blocks.extend(start.take().and_then(|start| {
                let heading = (start..at).rfind(|line| is(*line, HEADING))?;
                let strayed = (start + 1..heading).any(|line| !is(line, ""));
                Some((if strayed { heading } else { start })..at + 1)
            }));
        } else if start.is_none() && fence(at).is_some() {
            // Skip fenced code: markers in it are the agent's notes about session-warden.
            at = (at + 1..lines.len()).find(|line| fence(*line) == fence(at)).unwrap_or(at);
        }
        at += 1;
    }
    blocks
}
