//! Recognises the transcript of one run of an OpenClaw cron job.

use std::io::{BufRead, BufReader, Read};

use warden_core::{Event, EventKind};

use crate::jsonl::{Format, MAX_LINE, read_record};

/// How many lines at the start of a transcript are searched for its first prompt.
const OPENING_LINES: usize = 12;

/// The key of the cron job of `agent` that `transcript` is a run of, if it is one. OpenClaw remembers
/// only a job's last run, but each run's first prompt begins with `[cron:ID NAME]`.
pub fn cron_job_of(transcript: impl Read, format: &dyn Format, agent: &str) -> Option<String> {
    let lines = BufReader::new(transcript.take(MAX_LINE as u64)).split(b'\n');
    let prompt = lines.take(OPENING_LINES).map_while(Result::ok).find_map(|line| {
        let mut events = Vec::<Event>::new();
        read_record(&line, format, &mut String::new(), &mut events);
        events.into_iter().find_map(|event| match event.kind {
            EventKind::Prompt(prompt) => Some(prompt.text),
            _ => None,
        })
    })?;
    let (id, _) = prompt.strip_prefix("[cron:")?.split_once([' ', ']'])?;
    Some(format!("agent:{agent}:cron:{}", id.to_lowercase()))
}
