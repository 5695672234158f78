//! Draws one frame of `top` from an `Overview`.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{
    Block, Borders, Paragraph, Row, StatefulWidget, Table, TableState, Widget, Wrap,
};
use warden_burn::wall::{Axis, Mode, Wall};
use warden_core::Timestamp;
use warden_core::policy::Level;
use warden_core::text::one_line;
use warden_core::time::between;
use warden_guard::statusline::{bar, brief};
use warden_supervisor::ChatReport;

use super::overview::{Overview, SLOTS, state_of};
use super::{Overlay, View};
use crate::table::{keep_the_end, sparkline};

const KEYS: &str = "↑↓ choose   enter handoff   r rotate   p pause or resume   q quit";
/// The height in rows of the pane about the selected chat.
const DETAILS: u16 = 4;
/// The height in rows of the pane of recent actions.
const ACTIONS: u16 = 4;

fn plain(text: &str) -> String {
    one_line(text, 300)
}

pub fn name_of(chat: &ChatReport) -> String {
    plain(&format!("{} {}", chat.state.key.agent, chat.state.short_channel()))
}

fn compact(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..1_000_000 => format!("{}k", count / 1000),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

impl Overview {
    fn age(&self, at: Timestamp) -> String {
        brief(between(at, self.now))
    }

    fn heading(&self) -> Vec<Line<'_>> {
        let chats = &self.survey.chats;
        let mut plan = Vec::new();
        let count =
            |states: &[&str]| chats.iter().filter(|chat| states.contains(&state_of(chat))).count();
        let tally = |count: usize, what: &str, colour| {
            Span::from(format!("  {count} {what}")).fg(if count > 0 {
                colour
            } else {
                Color::Reset
            })
        };
        for limit in &self.plan {
            let wall = match (limit.forecast.wall, limit.resets_at) {
                (Wall::In(left), _) if limit.forecast.mode != Mode::HardStopped => {
                    format!(" wall in {}", brief(left))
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
        let scanned =
            self.survey.last_scan.map_or("never".into(), |at| format!("{} ago", self.age(at)));
        plan.push(Span::from(format!("last pass {scanned}")).dim());
        let counts = vec![
            Span::from(format!("{} sessions", chats.len())).bold(),
            tally(count(&["running"]), "running", Color::Green),
            tally(count(&["waiting"]), "waiting for a person", Color::Yellow),
            tally(count(&["failed", "stuck"]), "broken", Color::Red),
            tally(self.survey.problems.len(), "unreadable", Color::Red),
        ];
        vec![counts.into(), plan.into()]
    }

    fn row(&self, chat: &ChatReport, chat_width: usize) -> Row<'_> {
        let state = if self.is_paused(chat) { "paused" } else { state_of(chat) };
        let colour = match state {
            "waiting" | "paused" => Color::Yellow,
            "failed" | "stuck" => Color::Red,
            "running" => Color::Green,
            _ => Color::Reset,
        };
        let level = match chat.level {
            Level::Green => Color::Green,
            Level::Yellow => Color::Yellow,
            Level::Red => Color::Red,
        };
        let gauge =
            chat.fill.percent.map(|percent| format!("{} {percent:>3}%", bar(percent as f64, 6)));
        let slots = self.burn_of(chat).map(|burn| burn.slots).unwrap_or_default();
        let subagents = Some(chat.subagents.len()).filter(|count| *count > 0);
        Row::new([
            Line::from(plain(&chat.state.key.agent)),
            Line::from(keep_the_end(&plain(chat.state.short_channel()), chat_width)),
            Line::from(state).fg(colour),
            Line::from(gauge.unwrap_or_else(|| compact(chat.tokens))).fg(level),
            Line::from(sparkline(&slots.map(|slot| slot as f64))).cyan(),
            Line::from(compact(slots.into_iter().fold(0, u64::saturating_add))).right_aligned(),
            Line::from(self.wall_of(chat).map_or("-".into(), brief)).right_aligned(),
            Line::from(subagents.map(|count| count.to_string()).unwrap_or_default())
                .right_aligned(),
            Line::from(self.age(chat.state.updated_at)).right_aligned(),
        ])
    }

    fn details(&self, chat: &ChatReport) -> Vec<Line<'_>> {
        let model = chat.state.model.as_ref().map(|model| format!(", {model}")).unwrap_or_default();
        let about = format!(
            "{}{model}, tokens: {}, turns: {}",
            chat.runtime,
            compact(chat.tokens),
            chat.turns
        );
        let waiting = chat
            .state
            .waiting_for
            .iter()
            .map(|what| Line::from(plain(&format!("It waits for: {what}"))).yellow());
        let failure = chat
            .vitals
            .error_of_last_turn()
            .map(|failure| Line::from(plain(&failure.message)).red());
        let subagents = chat.subagents.iter().map(|subagent| {
            Line::from(plain(&format!(
                "↳ quiet for {}: {}",
                brief(subagent.silence),
                subagent.label
            )))
        });
        [Line::from(plain(&about))]
            .into_iter()
            .chain(waiting)
            .chain(failure)
            .chain(subagents)
            .collect()
    }

    fn recent(&self) -> Vec<Line<'_>> {
        let problem =
            self.survey.problems.first().map(|problem| Line::from(plain(&problem.message)).red());
        let actions = self.actions.iter().map(|record| {
            let what = format!(
                "{} {}: {}",
                record.action,
                record.agent.as_deref().unwrap_or(&record.reason),
                record.evidence
            );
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
            Overlay::Question(action, chat) => Line::from(action.question(chat)).bold().yellow(),
            Overlay::Handoff(..) => Line::from("↑↓ scroll   q back").dim(),
            Overlay::Message(text) => Line::from(plain(text)).bold(),
            Overlay::None => Line::from(KEYS).dim(),
        };
        keys.render(footer, screen);
        if let Overlay::Handoff(name, text, scroll) = &self.overlay {
            let text =
                Paragraph::new(text.as_str()).wrap(Wrap { trim: false }).scroll((*scroll, 0));
            return text
                .block(titled_block(format!("The handoff of {name}")))
                .render(list.union(recent), screen);
        }

        let chats = &overview.survey.chats;
        let at = self.position();
        let height = usize::from(list.height.saturating_sub(1));
        self.top = self
            .top
            .min(at)
            .max((at + 1).saturating_sub(height))
            .min(chats.len().saturating_sub(height));
        let spare = list.width.saturating_sub(54);
        let widths = [spare * 2 / 5, spare - spare * 2 / 5, 7, 11, SLOTS as u16, 5, 5, 3, 5];
        let rows = chats
            .iter()
            .skip(self.top)
            .take(height)
            .map(|chat| overview.row(chat, widths[1].into()));
        let headings = Row::new([
            "AGENT",
            "CHAT",
            "STATE",
            "CONTEXT",
            "LAST HOUR",
            " BURN",
            " WALL",
            "SUB",
            "  AGE",
        ]);
        let table = Table::new(rows, widths)
            .header(headings.bold())
            .row_highlight_style(Style::new().fg(Color::Reset).reversed());
        StatefulWidget::render(
            table,
            list,
            screen,
            &mut TableState::new().with_selected(at.saturating_sub(self.top)),
        );
        if let Some(chat) = chats.get(at) {
            Paragraph::new(overview.details(chat))
                .block(titled_block(name_of(chat)))
                .render(details, screen);
        }
        Paragraph::new(overview.recent())
            .block(titled_block("Recent actions".into()))
            .render(recent, screen);
    }
}
