//! Draws one frame of `top` from an `Overview`.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{
    Block, Borders, Paragraph, Row, StatefulWidget, Table, TableState, Widget, Wrap,
};
use unicode_width::UnicodeWidthStr;
use warden_burn::wall::{Axis, Mode, Wall};
use warden_core::Timestamp;
use warden_core::policy::Level;
use warden_core::text::{counted, in_short, one_line};
use warden_core::time::between;
use warden_guard::statusline::{bar, brief};

use super::overview::{Overview, SLOTS};
use super::{Overlay, View};
use crate::names;
use crate::sessions::{self, State};
use crate::table::{keep_the_end, sparkline};

const KEYS: &str = "↑↓ choose   enter handoff   r rotate   p pause or resume   q quit";
/// The height in rows of the pane about the selected chat.
const DETAILS: u16 = 5;
/// The height in rows of the pane of recent actions.
const ACTIONS: u16 = 4;

/// The most columns for saying where a session is.
const WIDEST_PLACE: usize = 20;
/// The narrowest screen that has room for all columns.
const WIDE: u16 = 110;

fn colour(level: Option<Level>) -> Color {
    match level {
        Some(Level::Green) => Color::Green,
        Some(Level::Yellow) => Color::Yellow,
        Some(Level::Red) => Color::Red,
        None => Color::Reset,
    }
}

fn plain(text: &str) -> String {
    one_line(text, 300)
}

impl Overview {
    fn age(&self, at: Timestamp) -> String {
        brief(between(at, self.now))
    }

    fn heading(&self) -> Vec<Line<'_>> {
        let mut plan = Vec::new();
        for limit in &self.plan {
            let wall = match (limit.forecast.wall, limit.resets_at) {
                (Wall::In(left), _) if limit.forecast.mode != Mode::HardStopped => {
                    format!(" runs out in {}", brief(left))
                }
                (_, reset) => reset
                    .map(|at| format!(" resets in {}", brief(between(self.now, at))))
                    .unwrap_or_default(),
            };
            let name = if limit.axis == Axis::SevenDay { "7d" } else { "5h" };
            let used = limit.forecast.used.floor();
            let colour = if limit.forecast.mode >= Mode::Land { Color::Red } else { Color::Reset };
            plan.push(Span::from(format!("{name} {} {used}%{wall}   ", bar(used, 5))).fg(colour));
        }
        if self.survey.needs_scans() {
            let scanned =
                self.survey.last_scan.map_or("never".into(), |at| format!("{} ago", self.age(at)));
            plan.push(Span::from(format!("last scan: {scanned}")).dim());
        }
        let mut counts = vec![Span::from(counted(self.rows.len(), "session")).bold()];
        for (state, count) in sessions::counts(&self.rows) {
            counts.push(Span::from(format!("  {count}")).fg(colour(state.colour())));
        }
        vec![counts.into(), plan.into()]
    }

    /// The tokens that the chat of `row` has consumed in the last hour.
    fn consumed(&self, row: &sessions::Row) -> String {
        in_short(
            self.burn_of(row).into_iter().flat_map(|burn| burn.slots).fold(0, u64::saturating_add),
        )
    }

    fn place(&self, row: &sessions::Row) -> String {
        keep_the_end(&names::place(&row.name, &self.kinds), WIDEST_PLACE)
    }

    /// The cells of `row`, whose name is shown as `name`. A narrow screen leaves the last ones out.
    fn row(&self, row: &sessions::Row, name: String, is_wide: bool) -> Row<'_> {
        let chat = self.chat(row);
        let gauge = chat.fill.percent.map(|percent| match is_wide {
            true => format!("{} {percent:>3}%", bar(percent as f64, 6)),
            false => format!("{percent}%"),
        });
        let slots = self.burn_of(row).map(|burn| burn.slots).unwrap_or_default();
        let subagents = Some(chat.subagents.len()).filter(|count| *count > 0);
        let cells = Row::new([
            Line::from(row.state.as_str()).fg(colour(row.state.colour())),
            Line::from(name),
            Line::from(self.place(row)),
            Line::from(gauge.unwrap_or_else(|| in_short(chat.tokens)))
                .fg(colour(Some(chat.level)))
                .right_aligned(),
            Line::from(self.age(chat.state.updated_at)).right_aligned(),
            Line::from(sparkline(&slots.map(|slot| slot as f64))).cyan(),
            Line::from(self.consumed(row)).right_aligned(),
            Line::from(self.time_until_full(row).map_or("-".into(), brief)).right_aligned(),
            Line::from(subagents.map(|count| count.to_string()).unwrap_or_default())
                .right_aligned(),
        ]);
        if row.state == State::Ended { cells.dim() } else { cells }
    }

    fn details(&self, row: &sessions::Row) -> Vec<Line<'_>> {
        let chat = self.chat(row);
        let program = [names::runtime_name(&row.name, &self.kinds), row.name.short_key()];
        let about: Vec<_> = program.into_iter().chain(chat.state.model.as_deref()).collect();
        let full = self.time_until_full(row).map(|left| format!(", full in {}", brief(left)));
        let figures = format!(
            "Context: {} tokens{}. Prompts: {}. Last hour: {} tokens.",
            in_short(chat.tokens),
            full.unwrap_or_default(),
            chat.turns,
            self.consumed(row),
        );
        let note = sessions::note(chat, row.state)
            .map(|note| Line::from(plain(&note)).fg(colour(row.state.colour())));
        let subagents = chat.subagents.iter().map(|subagent| {
            Line::from(plain(&format!(
                "↳ quiet for {}: {}",
                brief(subagent.silence),
                subagent.label
            )))
        });
        let facts = [Line::from(figures), Line::from(plain(&about.join(", "))).dim()];
        note.into_iter().chain(facts).chain(subagents).collect()
    }

    fn recent(&self) -> Vec<Line<'_>> {
        let problem =
            self.survey.problems.first().map(|problem| Line::from(plain(&problem.message)).red());
        let actions = self.actions.iter().map(|record| {
            let is_its = |row: &&sessions::Row| {
                Some(row.name.runtime.as_str()) == record.runtime.as_deref()
                    && Some(&row.name.key.channel) == record.channel.as_ref()
            };
            let name = self.rows.iter().find(is_its).map(|row| row.name.to_string());
            let subject = name.as_ref().or(record.agent.as_ref()).unwrap_or(&record.reason);
            let what = format!("{} {subject} · {}", record.action, record.evidence);
            Line::from(vec![
                Span::from(format!("{:>5} ", self.age(record.at))).dim(),
                plain(&what).into(),
            ])
        });
        problem.into_iter().chain(actions).collect()
    }
}

/// A block with a titled line across its top.
fn titled_block(title: String) -> Block<'static> {
    Block::new()
        .borders(Borders::TOP)
        .border_style(Style::new().dim())
        .title(Span::from(title + " ").bold().not_dim())
}

impl Widget for &mut View {
    fn render(self, area: Rect, screen: &mut Buffer) {
        let overview = self.overview.clone();
        let parts = [
            Constraint::Length(2),
            Constraint::Min(3),
            Constraint::Length(DETAILS),
            Constraint::Length(ACTIONS),
            Constraint::Length(1),
        ];
        let [heading, list, details, recent, footer] = Layout::vertical(parts).areas(area);
        Paragraph::new(overview.heading()).render(heading, screen);
        let keys = match &self.overlay {
            Overlay::Question(action, chat) => {
                Line::from(plain(&action.question(chat))).bold().yellow()
            }
            Overlay::Handoff(..) => Line::from("↑↓ scroll   q back").dim(),
            Overlay::Message(text) => Line::from(plain(text)).bold(),
            Overlay::None => Line::from(KEYS).dim(),
        };
        keys.render(footer, screen);
        if let Overlay::Handoff(name, text, scroll) = &self.overlay {
            let text =
                Paragraph::new(text.as_str()).wrap(Wrap { trim: false }).scroll((*scroll, 0));
            return text
                .block(titled_block(plain(&format!("The handoff of {name}"))))
                .render(list.union(recent), screen);
        }

        let rows = &overview.rows;
        let at = self.position();
        let height = usize::from(list.height.saturating_sub(1));
        self.top = self
            .top
            .min(at)
            .max((at + 1).saturating_sub(height))
            .min(rows.len().saturating_sub(height));
        let is_wide = list.width >= WIDE;
        let shown = &rows[self.top..rows.len().min(self.top + height)];
        let state_width = shown.iter().map(|row| row.state.as_str().len() as u16).fold(7, u16::max);
        let place_width =
            shown.iter().map(|row| overview.place(row).width() as u16).fold(5, u16::max);
        let mut widths = vec![
            state_width,
            0,
            place_width,
            if is_wide { 11 } else { 7 },
            5,
            SLOTS as u16,
            6,
            7,
            3,
        ];
        widths.truncate(if is_wide { widths.len() } else { 5 });
        widths[1] =
            list.width.saturating_sub(widths.iter().map(|width| width + 1).sum::<u16>() - 1);
        let names =
            names::fitted(&Vec::from_iter(shown.iter().map(|row| &row.name)), widths[1].into());
        let cells = shown.iter().zip(names).map(|(row, name)| overview.row(row, name, is_wide));
        let headings = Row::new([
            "STATE",
            "SESSION",
            "WHERE",
            "CONTEXT",
            "  AGE",
            "LAST HOUR",
            "TOKENS",
            "FULL IN",
            "SUB",
        ]);
        let table = Table::new(cells, widths)
            .header(headings.bold())
            .row_highlight_style(Style::new().fg(Color::Reset).reversed());
        StatefulWidget::render(
            table,
            list,
            screen,
            &mut TableState::new().with_selected(at.saturating_sub(self.top)),
        );
        if let Some(row) = rows.get(at) {
            Paragraph::new(overview.details(row))
                .wrap(Wrap { trim: true })
                .block(titled_block(plain(&row.name.to_string())))
                .render(details, screen);
        }
        Paragraph::new(overview.recent())
            .block(titled_block("Recent actions".into()))
            .render(recent, screen);
    }
}
