use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};

use serde_json::json;
use warden_core::{Error, Event, EventSink, Result, Wants};
use warden_extract::{read_transcript, redact_event, transcript_line};
use warden_memory::{Ending, Handoff, Observed};

use crate::output::{Done, say, say_json, warn};
use crate::runtimes::ARCHIVE_FORMATS;

/// Events go from one thread to the other in batches of so many.
const BATCH: usize = 64;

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
    let (mut out, mut written) = (BufWriter::new(io::stdout()), Ok(()));
    read(file, |event| match transcript_line(&event).filter(|_| written.is_ok()) {
        Some(text) if json => written = writeln!(out, "{}", json!({"at": event.at, "text": text})),
        Some(text) => written = writeln!(out, "{text}"),
        None => {}
    })?;
    Ok(written.and_then(|()| out.flush())?)
}

/// Gives `take` each event, with its secrets masked, and returns the number of damaged lines.
fn read(file: &Path, mut take: impl FnMut(Event) + Send) -> Result<u64> {
    let failed = |error| Error::io("read", file, &error);
    let input: Box<dyn Read> = match file == Path::new("-") {
        true => Box::new(io::stdin()),
        false if file.is_dir() || file.extension().is_some_and(|ending| ending == "zst") => {
            Box::new(warden_supervisor::open_archive(file)?)
        }
        false => Box::new(File::open(file).map_err(failed)?),
    };
    // Masking takes about as long as parsing, so the two run side by side.
    let (to, batches) = sync_channel::<Vec<Event>>(4);
    let (events, damaged) = std::thread::scope(|scope| {
        scope.spawn(move || {
            for mut event in batches.into_iter().flatten() {
                redact_event(&mut event);
                take(event);
            }
        });
        let mut sink = Batching { to, batch: Vec::new(), events: 0, damaged: 0 };
        let outcome = read_transcript(input, &ARCHIVE_FORMATS, &mut sink);
        sink.hand_on();
        outcome.map(|()| (sink.events, sink.damaged)).map_err(failed)
    })?;
    match (events, damaged) {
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
    Ok(damaged)
}

struct Batching {
    to: SyncSender<Vec<Event>>,
    batch: Vec<Event>,
    events: u64,
    damaged: u64,
}

impl Batching {
    fn hand_on(&mut self) {
        let _ = self.to.send(std::mem::take(&mut self.batch));
    }
}

impl EventSink for Batching {
    fn wants(&self) -> Wants {
        Wants::ALL.without(Wants::USAGE)
    }

    fn event(&mut self, event: Event) {
        self.events += 1;
        self.batch.push(event);
        if self.batch.len() == BATCH {
            self.hand_on();
        }
    }

    fn damaged(&mut self) {
        self.damaged += 1;
    }
}
