//! Tables and sparklines in plain text.

use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
use warden_core::text::one_line;

/// Shortens `text` to `width` columns by replacing its start with `…`. The end of a path or a name
/// says more than its start.
pub(crate) fn keep_the_end(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = "…".width();
    let fits = |letter: &char| {
        used += letter.width().unwrap_or(0);
        used <= width
    };
    let kept: usize = text.chars().rev().take_while(fits).map(char::len_utf8).sum();
    format!("…{}", &text[text.len() - kept..])
}

/// The width below which `Table::fit` does not shorten a column.
const NARROWEST_COLUMN: usize = 10;

/// A plain-text table with aligned columns. A column is right-aligned if its heading starts with a
/// space.
pub struct Table(Vec<(Style, Vec<String>)>);

impl Table {
    /// A table with these `headings` and no rows.
    pub fn new(headings: &[&str]) -> Self {
        Self(vec![(
            Style::new().bold(),
            headings.iter().map(|heading| (*heading).to_owned()).collect(),
        )])
    }

    /// Adds a row. It needs a cell for each heading.
    pub fn row(&mut self, style: Style, cells: &[&str]) {
        self.0.push((style, cells.iter().map(|cell| one_line(cell, 400)).collect()));
    }

    fn width(&self, column: usize) -> usize {
        self.0.iter().map(|(_, cells)| cells[column].trim().width()).max().unwrap_or(0)
    }

    /// Removes the columns with these `headings`.
    pub fn remove(&mut self, headings: &[&str]) {
        while let Some(column) = self.0[0].1.iter().position(|own| headings.contains(&own.as_str()))
        {
            self.0.iter_mut().for_each(|(_, cells)| drop(cells.remove(column)));
        }
    }

    /// Narrows the table to `room` terminal columns. It removes the sets of columns in `give_way`,
    /// in order, until the table fits. If it is still too wide, it cuts the start off the cells of
    /// the widest columns.
    pub fn fit(&mut self, room: usize, give_way: &[&[&str]]) {
        let columns = |table: &Self| 0..table.0[0].1.len();
        let excess = |table: &Self| {
            columns(table)
                .map(|column| table.width(column) + 2)
                .sum::<usize>()
                .saturating_sub(room + 2)
        };
        for headings in give_way {
            if excess(self) > 0 {
                self.remove(headings);
            }
        }
        for _ in 0..excess(self) {
            let widest = columns(self).max_by_key(|column| self.width(*column)).unwrap_or(0);
            let width = self.width(widest).saturating_sub(1).max(NARROWEST_COLUMN);
            self.0
                .iter_mut()
                .for_each(|(_, cells)| cells[widest] = keep_the_end(&cells[widest], width));
        }
    }

    /// Renders the table as lines, each with its style. The first line holds the headings.
    pub fn lines(&self) -> Vec<(Style, String)> {
        let columns: Vec<_> = self.0[0]
            .1
            .iter()
            .enumerate()
            .map(|(at, heading)| (self.width(at), heading.starts_with(' ')))
            .collect();
        self.0
            .iter()
            .map(|(style, cells)| {
                let padded = cells.iter().map(|cell| cell.trim()).zip(&columns).map(
                    |(cell, (width, to_the_right))| {
                        let padding = " ".repeat(width - cell.width());
                        if *to_the_right {
                            format!("{padding}{cell}  ")
                        } else {
                            format!("{cell}{padding}  ")
                        }
                    },
                );
                (*style, padded.collect::<String>().trim_end().to_owned())
            })
            .collect()
    }
}

/// Draws `values` as a sparkline: one bar character each, scaled to the largest value.
pub fn sparkline(values: &[f64]) -> String {
    let peak = values.iter().copied().fold(1.0, f64::max);
    let heights = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    values.iter().map(|value| heights[((value / peak * 8.0).ceil() as usize).min(8)]).collect()
}

/// Abbreviates a count, such as `1.2M` for `1234567`.
pub fn in_short(count: u64) -> String {
    let units = [("B", 1e9), ("M", 1e6), ("k", 1e3)];
    // Switch units slightly early, or 999,950 would be shown as 1000.0k.
    let unit = units.into_iter().find(|(_, size)| count as f64 >= size * 0.999_95);
    unit.map_or(count.to_string(), |(unit, size)| format!("{:.1}{unit}", count as f64 / size))
}
