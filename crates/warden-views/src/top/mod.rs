//! `top`: a live view of every session, in a terminal.

mod drawing;
mod overview;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use overview::{Overview, OverviewReader};
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;
use ratatui::text::Span;
use ratatui::widgets::Widget;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use warden_config::Setup;
use warden_core::text::printable;
use warden_core::{ChatName, Error, ErrorKind, Result, RuntimeId, SessionKey};
use warden_supervisor::{Outcome, Supervisor};

use crate::sessions::Row;

/// The number of rows that Page Up and Page Down move by.
const PAGE: isize = 10;

/// An action on the selected chat, which the user must confirm.
#[derive(Clone, Copy)]
enum Action {
    Rotate,
    Pause,
    Resume,
}

impl Action {
    /// The confirmation prompt. `[y/N]` comes first, so that a long name cannot push it off the
    /// screen.
    fn question(self, chat: &ChatName) -> String {
        let agent = &chat.key.agent;
        match self {
            Self::Rotate => format!("[y/N] Replace the session of {chat}?"),
            Self::Pause => format!("[y/N] Pause {agent}, in all its chats?"),
            Self::Resume => format!("[y/N] Resume {agent}?"),
        }
    }

    async fn perform(self, supervisor: &Supervisor, chat: &ChatName) -> Result<String> {
        let ChatName { runtime, key, .. } = chat;
        Ok(match self {
            Self::Rotate => match supervisor.rotate(runtime, key, "MANUAL").await? {
                Outcome::Rotated(_) => format!("Rotated {chat}."),
                Outcome::Waiting(why) => format!("A later scan will finish the rotation: {why}"),
                Outcome::Held(gate) => format!("Not rotated, as {gate}"),
                Outcome::Skipped(why) => format!("Not rotated, as {why}"),
                Outcome::Failed(error) => return Err(error),
                _ => "Not rotated.".into(),
            },
            Self::Pause => {
                supervisor.pause(runtime, &key.agent, "a person asked for it").await?;
                let caveat = supervisor
                    .cannot_refuse(runtime)
                    .map(|why| format!(" The pause only stops our own messages to it: {why}"));
                format!("Paused {}.{}", key.agent, caveat.unwrap_or_default())
            }
            Self::Resume => supervisor
                .resume(runtime, &key.agent)
                .await
                .map(|_| format!("Resumed {}.", key.agent))?,
        })
    }
}

/// What is shown on top of the normal view: a message or a question in the footer, or a handoff in
/// place of the list.
#[derive(Default)]
enum Overlay {
    #[default]
    None,
    Message(String),
    /// A confirmation prompt. It keeps its own copy of the chat, so the action hits the right chat
    /// even if the list is reordered meanwhile.
    Question(Action, Box<ChatName>),
    /// A handoff that is being read: the chat's name, the text, and the number of lines scrolled.
    Handoff(String, String, u16),
}

/// The state of the screen: the data, the selected chat, the scroll position and the overlay.
#[derive(Default)]
struct View {
    overview: Arc<Overview>,
    chosen: Option<(RuntimeId, SessionKey)>,
    /// The index of the first chat that is visible in the list.
    top: usize,
    overlay: Overlay,
}

impl View {
    fn position(&self) -> usize {
        let is_it = |row: &Row| {
            self.chosen
                .as_ref()
                .is_some_and(|(runtime, key)| (runtime, key) == (&row.name.runtime, &row.name.key))
        };
        self.overview.rows.iter().position(is_it).unwrap_or(0)
    }

    /// Handles a key press, and returns false if the user quits. Slow work is spawned on `tasks`.
    fn press(
        &mut self,
        key: KeyEvent,
        supervisor: &Supervisor,
        tasks: &mut JoinSet<Result<Overlay>>,
    ) -> bool {
        let rows = &self.overview.rows;
        let supervisor = supervisor.clone();
        let step = match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
            KeyCode::Down | KeyCode::Char('j') => 1,
            KeyCode::Up | KeyCode::Char('k') => -1,
            KeyCode::PageDown => PAGE,
            KeyCode::PageUp => -PAGE,
            KeyCode::End => isize::MAX,
            KeyCode::Home => isize::MIN,
            _ => 0,
        };
        let row =
            rows.get(self.position().saturating_add_signed(step).min(rows.len().saturating_sub(1)));
        self.overlay = match (std::mem::take(&mut self.overlay), key.code, row) {
            (Overlay::Question(action, chat), KeyCode::Char('y' | 'Y'), _) => {
                tasks.spawn(async move {
                    action.perform(&supervisor, &chat).await.map(Overlay::Message)
                });
                Overlay::Message("At work…".into())
            }
            (Overlay::Question(..), ..) => Overlay::Message("Nothing was done.".into()),
            (Overlay::Handoff(name, text, scroll), ..) if step != 0 => {
                let line = usize::from(scroll)
                    .saturating_add_signed(step)
                    .min(text.lines().count() + text.len() / 80);
                Overlay::Handoff(name, text, line.try_into().unwrap_or(u16::MAX))
            }
            (Overlay::Handoff(..), ..) => Overlay::None,
            (_, KeyCode::Char('q') | KeyCode::Esc, _) => return false,
            (_, _, None) => Overlay::None,
            (_, code, Some(row)) => {
                let chat = Box::new(row.name.clone());
                self.chosen = Some((chat.runtime.clone(), chat.key.clone()));
                let is_paused = self.overview.is_paused(self.overview.chat(row));
                match code {
                    KeyCode::Char('r') => Overlay::Question(Action::Rotate, chat),
                    KeyCode::Char('p') if self.overview.chat(row).state.personal => {
                        Overlay::Message("A person's own session is never paused.".into())
                    }
                    KeyCode::Char('p') => Overlay::Question(
                        if is_paused { Action::Resume } else { Action::Pause },
                        chat,
                    ),
                    KeyCode::Enter | KeyCode::Char('h') => {
                        tasks.spawn(async move {
                            let handoff =
                                supervisor.observed_handoff(&chat.runtime, &chat.key).await?;
                            Ok(Overlay::Handoff(
                                chat.to_string(),
                                printable(&handoff.render_full()).into_owned(),
                                0,
                            ))
                        });
                        Overlay::None
                    }
                    _ => Overlay::None,
                }
            }
        };
        true
    }
}

/// The `top` dashboard, which can run interactively or print frames as plain text.
pub struct Top {
    /// The settings and folders of this session-warden installation.
    pub setup: Setup,
    /// The supervisor that reads the chats and performs the actions that the user confirms.
    pub supervisor: Supervisor,
    /// The time between two frames.
    pub interval: Duration,
    /// Whether the reader may see the titles of sessions.
    pub shows_titles: bool,
}

fn failed(error: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot use the terminal: {error}"))
}

impl Top {
    /// Prints `count` frames as plain text, for a screen of `size` (columns, rows). It stops early
    /// if `out` is closed.
    pub async fn print(self, count: u64, size: (u16, u16), mut out: impl Write) -> Result<()> {
        let mut watch = OverviewReader::new(self.setup, self.supervisor, self.shows_titles);
        for frame in 0..count {
            (frame > 0).then(|| std::thread::sleep(self.interval));
            let mut screen = Buffer::empty(Rect::new(0, 0, size.0, size.1));
            View { overview: watch.overview().await?, ..View::default() }
                .render(screen.area, &mut screen);
            let line = |cells: &[ratatui::buffer::Cell]| {
                let mut text = String::new();
                let mut covered = 0;
                for cell in cells {
                    // A wide character also covers the next cell, which must not be printed.
                    text.extend((covered == 0).then(|| cell.symbol()));
                    covered = if covered == 0 {
                        Span::raw(cell.symbol()).width().saturating_sub(1)
                    } else {
                        covered - 1
                    };
                }
                format!("{}\n", text.trim_end())
            };
            let text: String = screen
                .content
                .chunks(size.0.into())
                .take(usize::from(size.1) - 1)
                .map(line)
                .collect();
            if writeln!(out, "{text}").and_then(|()| out.flush()).is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Runs the interactive, full-screen dashboard until the user quits.
    pub async fn show(self) -> Result<()> {
        let mut watch = OverviewReader::new(self.setup, self.supervisor.clone(), self.shows_titles);
        let mut view = View { overview: watch.overview().await?, ..View::default() };
        let mut tasks = JoinSet::new();
        let (overview_to, mut overviews) = mpsc::channel(1);
        let (event_to, mut events) = mpsc::channel(64);
        let refresh = Arc::new(Notify::new());
        let mut ended = signal(SignalKind::terminate()).map_err(failed)?;
        let refresh_requested = refresh.clone();
        let watching = tokio::spawn(async move {
            loop {
                let _ = tokio::time::timeout(self.interval, refresh_requested.notified()).await;
                let _ = overview_to.send(watch.overview().await).await;
            }
        });
        let mut terminal = ratatui::try_init().map_err(failed)?;
        std::thread::spawn(move || {
            while event::read().is_ok_and(|event| event_to.blocking_send(event).is_ok()) {}
        });
        let drawn = loop {
            if let Err(error) = terminal.draw(|frame| frame.render_widget(&mut view, frame.area()))
            {
                break Err(failed(error));
            }
            let news = tokio::select! {
                _ = ended.recv() => break Ok(()),
                event = events.recv() => match event {
                    Some(Event::Key(key)) if !view.press(key, &self.supervisor, &mut tasks) => break Ok(()),
                    Some(_) => continue,
                    None => break Ok(()),
                },
                Some(overview) = overviews.recv() => overview.map(|overview| view.overview = overview).map(|()| None),
                Some(Ok(done)) = tasks.join_next() => done.inspect(|_| refresh.notify_one()).map(Some),
            };
            match news.unwrap_or_else(|fault| Some(Overlay::Message(fault.to_string()))) {
                Some(overlay) if !matches!(view.overlay, Overlay::Question(..)) => {
                    view.overlay = overlay
                }
                _ => {}
            }
        };
        ratatui::restore();
        watching.abort();
        // Let the actions that the user has confirmed finish before exiting.
        tasks.join_all().await;
        drawn
    }
}
