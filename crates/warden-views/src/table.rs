//! Tables and sparklines in plain text.

use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
use warden_core::ChatName;
use warden_core::text::one_line;

/// Shortens `text` to `width` columns by replacing its start with `…`. The end of a path or a name
/// says more than its start.
pub fn keep_the_end(text: &str, width: usize) -> String {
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

/// Shortens `text` to `width` columns by replacing its end with `…`.
pub fn keep_the_start(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let ends = text.char_indices().map(|(at, _)| at);
    let end = ends.take_while(|end| text[..*end].width() < width).last().unwrap_or(0);
    format!("{}…", text[..end].trim_end())
}

/// Breaks `text` into lines of at most `width` columns, each of which begins with `indent`. Without a
/// width it stays one line.
pub fn wrapped(text: &str, indent: &str, width: Option<usize>) -> Vec<String> {
    let options = textwrap::Options::new(width.unwrap_or(usize::MAX))
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let lines = textwrap::wrap(text, options.initial_indent(indent).subsequent_indent(indent));
    lines.into_iter().map(Into::into).collect()
}

/// The width below which `Table::fit` does not shorten a column.
const NARROWEST_COLUMN: usize = 10;
/// The width of a column of names for which other columns are removed.
const ROOM_FOR_NAMES: usize = 40;
/// The width below which a column of names is not shortened.
const NARROWEST_NAMES: usize = 22;

/// A plain-text table with aligned columns. A column is right-aligned if its heading starts with a
/// space.
pub struct Table {
    /// The headings, and then the rows.
    rows: Vec<Row>,
    /// The width that the table was fitted to.
    room: Option<usize>,
}

struct Row {
    style: Style,
    cells: Vec<String>,
    note: Option<String>,
}

impl Table {
    /// A table with these `headings` and no rows.
    pub fn new(headings: &[&str]) -> Self {
        let cells = headings.iter().map(|heading| (*heading).to_owned()).collect();
        Self { rows: vec![Row { style: Style::new().bold(), cells, note: None }], room: None }
    }

    /// Adds a row. It needs a cell for each heading.
    pub fn row(&mut self, style: Style, cells: &[&str]) {
        self.row_with_note(style, cells, None);
    }

    /// Adds a row, with a `note` that is shown below it.
    pub fn row_with_note(&mut self, style: Style, cells: &[&str], note: Option<&str>) {
        let cells = cells.iter().map(|cell| one_line(cell, 400)).collect();
        self.rows.push(Row { style, cells, note: note.map(|note| one_line(note, 400)) });
    }

    fn headings(&self) -> &[String] {
        &self.rows[0].cells
    }

    fn width(&self, column: usize) -> usize {
        self.rows.iter().map(|row| row.cells[column].trim().width()).max().unwrap_or(0)
    }

    fn total_width(&self) -> usize {
        (0..self.headings().len()).map(|column| self.width(column) + 2).sum::<usize>() - 2
    }

    /// Removes the columns with these `headings`.
    pub fn remove(&mut self, headings: &[&str]) {
        while let Some(column) =
            self.headings().iter().position(|own| headings.contains(&own.as_str()))
        {
            self.rows.iter_mut().for_each(|row| drop(row.cells.remove(column)));
        }
    }

    /// Removes the sets of columns in `give_way`, in order, until the table fits in `room`.
    fn give_way(&mut self, room: usize, give_way: &[&[&str]]) {
        for headings in give_way {
            if self.total_width() > room {
                self.remove(headings);
            }
        }
    }

    /// Narrows the table to `room` terminal columns. It removes the sets of columns in `give_way`,
    /// in order, until the table fits. If it is still too wide, it cuts the start off the cells of
    /// the widest columns.
    pub fn fit(&mut self, room: usize, give_way: &[&[&str]]) {
        self.room = Some(room);
        self.give_way(room, give_way);
        for _ in room..self.total_width() {
            let widest =
                (0..self.headings().len()).max_by_key(|column| self.width(*column)).unwrap_or(0);
            let width = self.width(widest).saturating_sub(1).max(NARROWEST_COLUMN);
            self.rows
                .iter_mut()
                .for_each(|row| row.cells[widest] = keep_the_end(&row.cells[widest], width));
        }
    }

    /// Puts `names` into the first rows of the column `heading`. With a `room`, it also does what
    /// `fit` does, and the names get all the width that the other columns leave.
    pub fn fit_with_names(
        &mut self,
        heading: &str,
        names: &[&ChatName],
        room: Option<usize>,
        give_way: &[&[&str]],
    ) {
        let set = |table: &mut Self, width| {
            let column = table.headings().iter().position(|own| own == heading)?;
            for (row, name) in table.rows[1..].iter_mut().zip(crate::names::fitted(names, width)) {
                row.cells[column] = name;
            }
            Some(table.width(column))
        };
        let Some(room) = room else {
            set(self, usize::MAX);
            return;
        };
        if let Some(used) = set(self, ROOM_FOR_NAMES) {
            self.give_way(room, give_way);
            set(self, (room + used).saturating_sub(self.total_width()).max(NARROWEST_NAMES));
        }
        self.fit(room, give_way);
    }

    /// Renders the table as lines, each with its style. The first line holds the headings.
    pub fn lines(&self) -> Vec<(Style, String)> {
        let columns = self.headings().iter().enumerate();
        let columns: Vec<_> =
            columns.map(|(at, heading)| (self.width(at), heading.starts_with(' '))).collect();
        // A note begins under the second column.
        let indent = " ".repeat(self.width(0) + 2);
        let mut lines = Vec::new();
        for Row { style, cells, note } in &self.rows {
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
            lines.push((*style, padded.collect::<String>().trim_end().to_owned()));
            let note =
                note.iter().flat_map(|note| wrapped(note, &format!("{indent}  "), self.room));
            lines.extend(note.map(|line| (Style::new().dimmed(), line)));
        }
        lines
    }
}

/// Draws `values` as a sparkline: one bar character each, scaled to the largest value.
pub fn sparkline(values: &[f64]) -> String {
    let peak = values.iter().copied().fold(1.0, f64::max);
    let heights = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    values.iter().map(|value| heights[((value / peak * 8.0).ceil() as usize).min(8)]).collect()
}
