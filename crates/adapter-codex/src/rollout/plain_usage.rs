//! A fast way to read the two kinds of line that report a model call. Most of a first metering goes
//! into these. A line with anything unusual is left to the full parser.

use warden_core::Timestamp;
use warden_extract::skim::Skim;

use super::usage::{Counts, Info, Record, Report};

/// The time of `line` and what it reports, if it is a plain `token_usage_record` or `token_count`.
pub fn read(line: &str) -> Option<(Timestamp, Report<'_>)> {
    let mut skim = Skim::new(line);
    let (mut at, mut kind, mut report) = (None, "", None);
    skim.object(|skim, key| {
        match (key, kind) {
            (b"timestamp", _) => at = Some(skim.text()?),
            (b"type", _) => kind = skim.text()?,
            (b"payload", "token_usage_record") => report = Some(Report::Record(record(skim)?)),
            (b"payload", "event_msg") => report = Some(Report::Count(token_count(skim)?)),
            (b"payload", _) => return None,
            _ => skim.skip()?,
        }
        Some(())
    })?;
    Some((at?.parse().ok()?, report?)).filter(|_| skim.rest().is_empty())
}

fn record<'a>(skim: &mut Skim<'a>) -> Option<Record<'a>> {
    let mut record = Record::default();
    skim.object(|skim, key| {
        match key {
            b"thread_id" => record.thread = skim.text()?.into(),
            b"response_id" => record.response = skim.text()?.into(),
            b"model" => record.model = skim.text()?.into(),
            b"usage" => record.counts = Some(counts(skim)?),
            b"thread_token_usage" => record.thread_total = counts(skim)?.total_tokens,
            _ => skim.skip()?,
        }
        Some(())
    })?;
    Some(record)
}

fn token_count(skim: &mut Skim<'_>) -> Option<Info> {
    skim.rest().starts_with(br#"{"type":"token_count","#).then_some(())?;
    let (mut total, mut last, mut window) = (None, None, None);
    skim.object(|skim, key| match key {
        b"info" => skim.object(|skim, key| {
            match key {
                b"total_token_usage" => total = Some(counts(skim)?),
                b"last_token_usage" => last = Some(counts(skim)?),
                b"model_context_window" => window = Some(skim.count()?),
                _ => skim.skip()?,
            }
            Some(())
        }),
        _ => skim.skip(),
    })?;
    Some(Info { total_token_usage: total?, last_token_usage: last?, model_context_window: window })
}

fn counts(skim: &mut Skim<'_>) -> Option<Counts> {
    let mut counts = Counts::default();
    skim.object(|skim, key| {
        let count = skim.count()?;
        match key {
            b"input_tokens" => counts.input_tokens = count,
            b"cached_input_tokens" => counts.cached_input_tokens = count,
            b"cache_write_input_tokens" => counts.cache_write_input_tokens = count,
            b"output_tokens" => counts.output_tokens = count,
            b"total_tokens" => counts.total_tokens = count,
            _ => {}
        }
        Some(())
    })?;
    Some(counts)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::rollout::line::Line;

    #[test]
    fn it_reads_the_captured_lines_as_the_full_parser_does_and_no_torn_one() {
        let captures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/codex");
        let mut read_fast = 0;
        for path in warden_host::files::walk(&captures, 6) {
            let text = std::fs::read_to_string(path).unwrap();
            for (text, (at, report)) in text.lines().filter_map(|own| Some((own, read(own)?))) {
                let line: Line<'_> = serde_json::from_str(text).unwrap();
                assert!(line.at() == Some(at) && Report::of(&line) == Some(report), "{text}");
                assert!(
                    (1..text.len()).all(|end| read(&format!("{}{text}", &text[..end])).is_none())
                );
                read_fast += 1;
            }
        }
        assert!(read_fast > 50, "{read_fast}");
    }
}
