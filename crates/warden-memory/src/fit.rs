//! Fitting sections of text to a budget of characters.

use warden_core::text::clip;

/// The fewest characters worth giving to a section that has to be cut. With less it would say
/// nothing.
const LEAST_USEFUL: usize = 90;

pub(crate) struct Section {
    pub heading: &'static str,
    /// The section's entries, the most important first.
    pub entries: Vec<String>,
    /// The percentage of the budget that this section may use before any section gets more than its
    /// share.
    pub share: usize,
}

impl Section {
    /// Renders the section in at most `room` characters: as many whole entries as fit, or the start
    /// of the first entry if none does.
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
        // The last term leaves room for the "more in the full text" notice. `render` reserves that
        // room, and would otherwise cut a section that fits.
        length(self.heading)
            + 5
            + self.entries.iter().map(|entry| length(entry) + 1).sum::<usize>()
            + 32
    }
}

/// Renders the sections in at most `budget` characters. Earlier sections get their room first.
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
