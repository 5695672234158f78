//! The alerts that a person gets about an incident.

use warden_core::text::{one_line, shell_word};
use warden_core::time::to_the_second;
use warden_core::{Cause, Failure, Result, RuntimeId, SessionKey, Timestamp};

use super::Incidents;
use crate::alerts::names;
use crate::base::{ChatId, Subject};

/// A development in an incident that a person is alerted to. The `occasion` or `episode` field is
/// the deduplication key, so each is reported once.
#[derive(Clone, Debug)]
pub enum News {
    Began {
        occasion: String,
        chats: Vec<SessionKey>,
        failure: Failure,
    },
    Ended {
        occasion: String,
        chats: Vec<SessionKey>,
        since: Timestamp,
        retried: usize,
    },
    /// A chat has failed twice, and there is no evidence of whether its session is the cause.
    Unexplained {
        episode: String,
        chat: SessionKey,
        failure: Failure,
    },
}

fn count(chats: usize) -> String {
    format!("{chats} {}", if chats == 1 { "chat" } else { "chats" })
}

fn quoted_error(failure: &Failure) -> String {
    match one_line(&failure.message, 300) {
        message if message.is_empty() => String::new(),
        message => format!("\nThe error: {message}"),
    }
}

fn rotate_command(chat: &SessionKey) -> String {
    format!("session-warden rotate {} {}", shell_word(&chat.agent), shell_word(&chat.channel))
}

fn advice(failure: &Failure, first: &SessionKey) -> String {
    match (failure.cause, failure.clears_at) {
        (Cause::RateLimit, Some(at)) => format!(
            "The limit lifts at {}. Wait, or change the model with `session-warden model-switch`.",
            to_the_second(at)
        ),
        (Cause::RateLimit, None) => {
            "Wait for the limit to lift, or change the model with `session-warden model-switch`."
                .into()
        }
        (Cause::Provider, _) => {
            "If it lasts, check this machine's network and the provider's status page.".into()
        }
        (Cause::Login, _) => "Log in again, or replace the key.".into(),
        (Cause::Credit, _) => "Add credit, or raise the spending limit, at the provider.".into(),
        (Cause::Account, _) => "Ask the provider to enable the account, or use another.".into(),
        (Cause::Model, _) => format!(
            "Set a model that it offers, as with `session-warden model-switch {} MODEL`.",
            shell_word(&first.agent)
        ),
        _ => format!(
            "Look into the gateway's log. If a session is at fault after all, replace it, as with `{}`.",
            rotate_command(first)
        ),
    }
}

impl Incidents {
    pub(super) fn alert_about_news(&self, runtime: &RuntimeId, news: &News) -> Result<()> {
        let (cause, occasion, chats, text) = match news {
            News::Began { occasion, chats, failure } => {
                let text = format!(
                    "{} cannot answer ({}). {}\nWaiting: {}. No session is replaced, as a new one would fail too. \
                     Unanswered messages are tried again when the cause has passed.{}",
                    count(chats.len()),
                    failure.cause,
                    chats.first().map(|first| advice(failure, first)).unwrap_or_default(),
                    names(chats),
                    quoted_error(failure),
                );
                ("outside", occasion, &chats[..], text)
            }
            News::Ended { occasion, chats, since, retried } => {
                let mut text = format!(
                    "All clear: the failures that began at {} have ended.",
                    to_the_second(*since)
                );
                if *retried > 0 {
                    text += &format!(
                        " The unanswered messages of {} are tried again now.",
                        count(*retried)
                    );
                }
                ("all-clear", occasion, &chats[..], text)
            }
            News::Unexplained { episode, chat, failure } => {
                let text = format!(
                    "A turn failed, and so did its retry. Nothing shows whether the session is at fault, so \
                     it is kept. To replace it, run `{}`.{}",
                    rotate_command(chat),
                    quoted_error(failure),
                );
                ("unexplained", episode, std::slice::from_ref(chat), text)
            }
        };
        let only;
        let about = match chats {
            [chat] => {
                only = ChatId { runtime: runtime.clone(), key: chat.clone() };
                Subject::Chat(&only)
            }
            [first, rest @ ..] if rest.iter().all(|chat| chat.agent == first.agent) => {
                Subject::Agent(runtime, &first.agent)
            }
            _ => Subject::Fleet,
        };
        self.alerts.alert(cause, about, &format!("{runtime} {occasion}"), &text)
    }
}
