//! The alerts that a person gets about an incident.

use warden_core::{ChatName, Failure, Result, RuntimeId, SessionKey, Timestamp};

use super::Incidents;
use crate::alerts::texts;
use crate::base::{ChatId, Subject, name_chats};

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

impl Incidents {
    pub(super) fn alert_about_news(&self, runtime: &RuntimeId, news: &News) -> Result<()> {
        let names = |chats: &[SessionKey]| {
            name_chats(self.base.runtimes(), chats.iter().map(|key| (runtime, key)))
        };
        let arguments = |chat: &ChatName| {
            [None, Some(chat)].map(|own| self.alerts.arguments(runtime, &chat.key.agent, own))
        };
        let (cause, occasion, chats, text) = match news {
            News::Began { occasion, chats, failure } => {
                let names = names(chats);
                let [agent, chat] = names.first().map(arguments).unwrap_or_default();
                let lifts = failure.clears_at.map(|at| self.alerts.time(at));
                let text = texts::outside_failure(&names, failure, lifts, [&agent, &chat]);
                ("outside", occasion, &chats[..], text)
            }
            News::Ended { occasion, chats, since, retried } => {
                let text = texts::outside_failure_ended(&self.alerts.time(*since), *retried);
                ("all-clear", occasion, &chats[..], text)
            }
            News::Unexplained { episode, chat, failure } => {
                let chats = std::slice::from_ref(chat);
                let [_, chat] = arguments(&names(chats)[0]);
                ("unexplained", episode, chats, texts::unexplained_failure(failure, &chat))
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
        self.alerts.alert(cause, about, &format!("{runtime} {occasion}"), text)
    }
}
