use std::collections::BTreeMap;

use warden_core::text::{clip, one_line, printable};
use warden_core::{Event, EventKind, EventSink, RemarkKind, Sender, Speaker, Timestamp, Wants};

/// Formats an event for a person to read. Returns `None` for a subagent's event, and for one that
/// is not worth showing.
///
/// A message's later lines are indented, so that no message can pose as another speaker's.
pub fn transcript_line(event: &Event) -> Option<String> {
    let said =
        |who, text: &str| format!("{who}: {}", printable(text.trim()).replace('\n', "\n    "));
    Some(match &event.kind {
        _ if event.in_subagent => return None,
        EventKind::Prompt(prompt) if prompt.speaker == Speaker::Person => {
            let guest = prompt.sender.as_ref().and_then(Sender::guest_label);
            let from = guest.map(|guest| format!("(from {guest}) ")).unwrap_or_default();
            said("USER", &(from + &prompt.to_message().full_text()))
        }
        EventKind::Prompt(prompt) => said("SYSTEM", &prompt.text),
        EventKind::Remark(remark) if !remark.text.is_empty() => {
            let occasion = match &remark.kind {
                RemarkKind::Answer(question) => format!("(asked: {}) ", one_line(question, 300)),
                RemarkKind::Refusal(_) => "(refusing the call) ".into(),
                RemarkKind::Approval(_) => "(approving this plan) ".into(),
                _ => String::new(),
            };
            said("USER", &(occasion + &remark.text))
        }
        EventKind::Rewound(since) => format!("REWOUND: all since {since} was taken back"),
        EventKind::Goal(Some(goal)) => said("GOAL", goal),
        EventKind::Reply(reply) if !reply.text.trim().is_empty() => said("ASSISTANT", &reply.text),
        EventKind::ToolCall(call) => {
            let line = format!(
                "  → {} {}",
                one_line(&call.name, 60),
                one_line(call.intent.subject(), 100)
            );
            line.trim_end().to_owned()
        }
        EventKind::ToolResult(result) if result.is_error => {
            format!("  ✗ {}", one_line(&result.excerpt, 100))
        }
        EventKind::CompactionSummary(summary) => said("COMPACTED", summary),
        EventKind::ApiError(failure) => format!("ERROR: {}", one_line(&failure.message, 200)),
        EventKind::Interrupted => "INTERRUPTED".to_owned(),
        _ => return None,
    })
}

/// The sort key of a line: its time, and then its order of arrival.
type Place = (Option<Timestamp>, u64);

/// A transcript of bounded size: its start, its latest compaction summaries, and its end.
#[derive(Debug)]
pub struct Excerpt {
    start: Part,
    summaries: Part,
    end: Part,
    /// The sort key of the latest line. Its time is the largest seen in the current source, so a
    /// clock that ran backwards does not reorder lines.
    place: Place,
}

/// One part of an excerpt: ordered lines, with a budget in bytes.
#[derive(Debug)]
struct Part {
    lines: BTreeMap<Place, String>,
    bytes: usize,
    budget: usize,
    dropped: u64,
}

impl Part {
    fn new(budget: usize) -> Self {
        Self { lines: BTreeMap::new(), bytes: 0, budget, dropped: 0 }
    }

    fn insert(&mut self, place: Place, line: String) {
        self.bytes += line.len() + 1;
        self.lines.insert(place, line);
    }

    /// If the part is over its budget, removes and returns its `latest` line, or its earliest if
    /// `latest` is false.
    fn overflow(&mut self, latest: bool) -> Option<(Place, String)> {
        if self.bytes <= self.budget {
            return None;
        }
        let (place, line) = if latest { self.lines.pop_last() } else { self.lines.pop_first() }?;
        self.bytes -= line.len() + 1;
        Some((place, line))
    }

    fn rewind(&mut self, since: Timestamp) {
        let undone = self.lines.split_off(&(Some(since), 0));
        self.bytes -= undone.values().map(|line| line.len() + 1).sum::<usize>();
    }

    fn keep_latest(&mut self, place: Place, line: String) {
        self.insert(place, line);
        while self.overflow(false).is_some() {
            self.dropped += 1;
        }
    }
}

impl Excerpt {
    /// Creates an empty excerpt whose lines will take at most `bytes`.
    pub fn new(bytes: usize) -> Self {
        let start = Part::new(bytes / 6);
        let summaries = Part::new(bytes / 3);
        Self { start, summaries, end: Part::new(bytes / 2), place: (None, 0) }
    }

    /// Starts the next source of the same chat. The lines of all sources are merged by time.
    pub fn next_source(&mut self) {
        self.place.0 = None;
    }

    /// The excerpt as text. If entries were dropped, a line at the gap says how many.
    pub fn into_text(self) -> String {
        let dropped = self.end.dropped + self.summaries.dropped;
        let gap = (dropped > 0).then(|| format!("[{dropped} entries left out]"));
        let mut lines: BTreeMap<_, _> = self.end.lines;
        if let (Some(gap), Some(mut first)) = (gap, lines.first_entry()) {
            first.insert(format!("{gap}\n{}", first.get()));
        }
        lines.extend(self.start.lines.into_iter().chain(self.summaries.lines));
        lines.into_values().map(|line| line + "\n").collect()
    }
}

impl EventSink for Excerpt {
    fn wants(&self) -> Wants {
        Wants::ALL.without(Wants::USAGE)
    }

    fn event(&mut self, event: Event) {
        if let EventKind::Rewound(since) = event.kind {
            let parts = [&mut self.start, &mut self.summaries, &mut self.end];
            return parts.into_iter().for_each(|part| part.rewind(since));
        }
        let Some(line) = transcript_line(&event) else { return };
        self.place = (self.place.0.max(event.at), self.place.1 + 1);
        // Clip the line to a fifth of the part's budget, because a character takes up to four bytes
        // and any one line has to fit its part.
        let fit = |part: &Part| clip(&line, part.budget / 5).into_owned();
        if matches!(event.kind, EventKind::CompactionSummary(_)) {
            let line = fit(&self.summaries);
            return self.summaries.keep_latest(self.place, line);
        }
        let past_the_start = self.end.dropped > 0 || !self.end.lines.is_empty();
        if past_the_start
            && self.start.lines.last_key_value().is_some_and(|(last, _)| *last < self.place)
        {
            let line = fit(&self.end);
            return self.end.keep_latest(self.place, line);
        }
        let line = fit(&self.start);
        self.start.insert(self.place, line);
        while let Some((place, line)) = self.start.overflow(true) {
            self.end.keep_latest(place, line);
        }
    }
}
