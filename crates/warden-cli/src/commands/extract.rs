use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use serde_json::json;
use warden_core::{Error, Event, EventSink, Result, Wants};
use warden_extract::{Redacting, read_transcript, transcript_line};
use warden_memory::{Ending, Handoff, Observed};

use crate::output::{Done, say, say_json, warn};
use crate::runtimes::ARCHIVE_FORMATS;

pub fn run(file: &Path, handoff: bool, json: bool) -> Done {
    if handoff {
        let mut observed = Observed::default();
        let damaged = read(file, |event| observed.add(&event))?;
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
    let (mut out, mut written) = (BufWriter::new(io::stdout().lock()), Ok(()));
    read(file, |event| match transcript_line(&event).filter(|_| written.is_ok()) {
        Some(text) if json => written = writeln!(out, "{}", json!({"at": event.at, "text": text})),
        Some(text) => written = writeln!(out, "{text}"),
        None => {}
    })?;
    Ok(written.and_then(|()| out.flush())?)
}

/// Gives `take` each event, with its secrets masked, and returns the number of damaged lines.
fn read(file: &Path, take: impl FnMut(Event)) -> Result<u64> {
    let failed = |error| Error::io("read", file, &error);
    let input: Box<dyn Read> = match file == Path::new("-") {
        true => Box::new(io::stdin()),
        false if file.is_dir() || file.extension().is_some_and(|ending| ending == "zst") => {
            Box::new(warden_supervisor::open_archive(file)?)
        }
        false => Box::new(File::open(file).map_err(failed)?),
    };
    let mut sink = Counting { take, events: 0, damaged: 0 };
    read_transcript(input, &ARCHIVE_FORMATS, &mut Redacting(&mut sink)).map_err(failed)?;
    match (sink.events, sink.damaged) {
        (0, 0) => warn(&format!("{}: it holds no messages", file.display())),
        (0, _) => {
            let error = Error::invalid(
                file,
                "no line of it is a message of Claude Code, OpenClaw or Hermes",
            );
            return Err(error.remedy(
                "Give a .jsonl transcript, as in ~/.claude/projects, or the folder of an archive as `history` shows it",
            ));
        }
        (_, 0) => {}
        (_, damaged) => warn(&format!(
            "{}: damaged lines: {damaged}. All that could be read is shown",
            file.display()
        )),
    }
    Ok(sink.damaged)
}

struct Counting<F> {
    take: F,
    events: u64,
    damaged: u64,
}

impl<F: FnMut(Event)> EventSink for Counting<F> {
    fn wants(&self) -> Wants {
        Wants::ALL.without(Wants::USAGE)
    }

    fn event(&mut self, event: Event) {
        self.events += 1;
        (self.take)(event);
    }

    fn damaged(&mut self) {
        self.damaged += 1;
    }
}
