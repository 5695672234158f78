//! `extract`: reading any runtime's transcript or archive.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};

use warden_core::text::one_of;
use warden_core::{Error, Event, EventSink, Result, Wants};
use warden_extract::{read_transcript, redact_event};

use crate::app::Frontend;

/// The number of events that the parsing thread sends to the masking thread at a time.
const BATCH: usize = 64;

/// Calls `take` with each event in `file`, with secrets masked, and returns the number of damaged
/// lines. `file` is a transcript, an archive, or `-` for standard input.
pub fn read(frontend: &Frontend, file: &Path, mut take: impl FnMut(Event) + Send) -> Result<u64> {
    let failed = |error| Error::io("read", file, &error);
    let input: Box<dyn Read> = match file == Path::new("-") {
        true => Box::new(io::stdin()),
        false if file.is_dir() || file.extension().is_some_and(|ending| ending == "zst") => {
            Box::new(warden_supervisor::open_archive(file)?)
        }
        false => Box::new(File::open(file).map_err(failed)?),
    };
    // Reverse the order, so that a kind that was added later can claim its files before a built-in
    // kind does.
    let formats: Vec<_> =
        frontend.kinds.iter().rev().filter_map(|kind| kind.archive_format()).collect();
    // Masking takes about as long as parsing, so it runs on a second thread.
    let (to, batches) = sync_channel::<Vec<Event>>(4);
    let (events, damaged) = std::thread::scope(|scope| {
        scope.spawn(move || {
            for mut event in batches.into_iter().flatten() {
                redact_event(&mut event);
                take(event);
            }
        });
        let mut sink = Batching { to, batch: Vec::new(), events: 0, damaged: 0 };
        let outcome = read_transcript(input, &formats, &mut sink);
        sink.send_batch();
        outcome.map(|()| (sink.events, sink.damaged)).map_err(failed)
    })?;
    match (events, damaged) {
        (0, 0) => (frontend.warn)(&format!("{}: it holds no messages", file.display())),
        (0, _) => {
            let names = one_of(frontend.kinds_by_use().iter().map(|kind| kind.name));
            let error = Error::invalid(file, format!("none of its lines is a message of {names}"));
            return Err(error.remedy(
                "Give a .jsonl transcript, as in ~/.claude/projects, or the folder of an archive as `history` shows it",
            ));
        }
        (_, 0) => {}
        (_, damaged) => (frontend.warn)(&format!(
            "{}: damaged lines: {damaged}. All that could be read is shown",
            file.display()
        )),
    }
    Ok(damaged)
}

/// An event sink that sends events to the masking thread in batches, and counts events and damaged
/// lines.
struct Batching {
    to: SyncSender<Vec<Event>>,
    batch: Vec<Event>,
    events: u64,
    damaged: u64,
}

impl Batching {
    fn send_batch(&mut self) {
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
            self.send_batch();
        }
    }

    fn damaged(&mut self) {
        self.damaged += 1;
    }
}
