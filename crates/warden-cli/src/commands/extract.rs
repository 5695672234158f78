//! The `extract` command, which prints a transcript or an archive with its secrets masked.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde_json::json;
use warden_app::Frontend;
use warden_app::commands::extract::read;
use warden_extract::transcript_line;
use warden_memory::{Ending, Handoff, Observed};

use crate::output::{Done, say, say_json};

pub fn run(frontend: &Frontend, file: &Path, handoff: bool, json: bool) -> Done {
    if handoff {
        let mut observed = Observed::default();
        let damaged = read(frontend, file, |event| observed.add(&event))?;
        let handoff = Handoff::build(
            &observed,
            None,
            observed.unfinished().map_or(Ending::Finished, Ending::CutOff),
        );
        let text = handoff.render_full();
        return match json {
            true => say_json(&json!({"text": text, "incomplete": handoff.cut_off.is_some(),
                "unanswered": handoff.unanswered.iter().map(warden_core::Message::full_text).collect::<Vec<_>>(), "items": handoff.items, "damagedLines": damaged})),
            false => say(text.trim_end()),
        };
    }
    let mut out = BufWriter::new(io::stdout());
    let mut written = Ok(());
    read(frontend, file, |event| match transcript_line(&event).filter(|_| written.is_ok()) {
        Some(text) if json => written = writeln!(out, "{}", json!({"at": event.at, "text": text})),
        Some(text) => written = writeln!(out, "{text}"),
        None => {}
    })?;
    Ok(written.and_then(|()| out.flush())?)
}
