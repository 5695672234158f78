//! Fitting sections of text to a budget of characters.

use warden_core::text::clip;

/// A section with less room than this would say nothing.
const LEAST_USEFUL: usize = 90;

pub(crate) struct Section {
    pub heading: &'static str,
    /// The most important comes first.
    pub entries: Vec<String>,
    /// The percentage of the budget that it gets before any section gets more.
    pub share: usize,
}

impl Section {
    /// At most `room` characters: whole entries, or else the start of the first.
    fn render(&self, room: usize) -> String {
        let mut text = format!("\n## {}\n", self.heading);
        let mut used = length(&text);
        for (shown, entry) in self.entries.iter().enumerate() {
            let left_out = |count| format!("({count} more in the full text)\n");
            let after = self.entries.len() - shown - 1;
            let notice = if after > 0 { left_out(after) } else { String::new() };
            let space = room.saturating_sub(used + length(&notice) + 1);
            if length(entry) > space {
                return match shown {
                    0 => format!("{text}{}\n{notice}", clip(entry, space)),
                    _ => text + &left_out(after + 1),
                };
            }
            text += &format!("{entry}\n");
            used += length(entry) + 1;
        }
        text
    }

    fn whole_length(&self) -> usize {
        // The allowance for a notice keeps a section that fits from being cut for its sake.
        length(self.heading)
            + 5
            + self.entries.iter().map(|entry| length(entry) + 1).sum::<usize>()
            + 32
    }
}

/// The sections, in at most `budget` characters. The earlier a section, the stronger its claim.
pub(crate) fn fit(mut sections: Vec<Section>, budget: usize) -> String {
    sections.retain(|section| !section.entries.is_empty());
    let mut texts = vec![String::new(); sections.len()];
    let mut left = budget;
    for within_share in [true, false] {
        for (section, text) in sections.iter().zip(&mut texts) {
            left += length(text);
            let share = if within_share { budget / 100 * section.share } else { budget };
            let room = share.max(LEAST_USEFUL).min(left);
            if room >= LEAST_USEFUL.min(section.whole_length()) {
                *text = section.render(room.min(section.whole_length()));
            }
            left = left.saturating_sub(length(text));
        }
    }
    texts.concat()
}

pub(crate) fn length(text: &str) -> usize {
    text.chars().count()
}
