//! Messages that a broken session never got, from the chat service's own history.

use std::time::Duration;

use warden_core::text::clip;
use warden_core::time::before;
use warden_core::{Error, ErrorKind, Message, Posted, Result, Sender, Timestamp};
use warden_extract::{redact, redact_message};

use super::Rotator;
use super::journal::Rotation;
use crate::base::Chat;

const DEADLINE: Duration = Duration::from_secs(10);
/// What a gateway posts in place of an answer has one of these near its start.
const NOTICES: [&str; 9] = [
    "⚠",
    "❌",
    "error",
    "something went wrong",
    "failed",
    "timed out",
    "restart",
    "try again",
    "rate limit",
];

fn is_an_answer(message: &Posted) -> bool {
    let opening = clip(&message.text, 120).to_lowercase();
    message.author.is_none() && !NOTICES.iter().any(|notice| opening.contains(notice))
}

/// The gateway turns a mention into a name, or drops it.
fn without_mentions(text: &str) -> Vec<&str> {
    text.split_whitespace()
        .filter(|word| !word.trim_start_matches('<').starts_with(['@', '#']))
        .collect()
}

impl Rotator {
    /// Adds to the handoff what people wrote after the `last_answer`, if the transcripts lack it.
    pub(super) async fn add_backlog(
        &self,
        chat: &Chat,
        rotation: &mut Rotation,
        last_answer: Option<Timestamp>,
    ) -> Result<()> {
        if !rotation.is_broken() || self.chat_services.is_empty() {
            return Ok(());
        }
        let now = self.base.now();
        let posted = match self.recent_messages(chat).await {
            Ok(posted) => posted,
            Err(fault) => return self.alerts.report_fault(Some(&chat.id), &fault),
        };
        // An earlier rotation has dealt with what came before it.
        let rotated =
            self.base.store().chat_record(&chat.id)?.and_then(|old| old.remedies.last_rotation);
        let oldest = before(now, self.base.settings().backlog_age);
        let since = last_answer.max(rotated).max(Some(oldest));
        let waiting = posted.rsplit(is_an_answer).next().unwrap_or_default().iter();
        let handoff = &mut rotation.handoff;
        let known = [&handoff.unanswered[..], &handoff.withheld].concat();
        for message in waiting.filter(|message| Some(message.at) > since && message.at <= now) {
            let text = redact(message.text.trim());
            let words = without_mentions(&text);
            let is_known = |own: &Message| {
                own.text
                    .split("\n\n")
                    .chain([&*own.text])
                    .any(|part| without_mentions(part) == words)
            };
            if let Some(author) = &message.author
                && !words.is_empty()
                && !known.iter().any(is_known)
            {
                // The service gives only a name, which earns no rights.
                let mut sender = Sender::guest(format!("named {author}"));
                sender.name = Some(author.clone());
                handoff.unanswered.push(redact_message(Message::new(&message.text, Some(sender))));
            }
        }
        Ok(())
    }

    async fn recent_messages(&self, chat: &Chat) -> Result<Vec<Posted>> {
        let Some(route) = chat.runtime.read_state(chat.key()).await?.route else {
            return Ok(Vec::new());
        };
        let late = |_| {
            Error::new(
                ErrorKind::Timeout,
                format!("{} did not give the channel's history in time", route.service),
            )
        };
        let mut posted = Vec::new();
        for service in self.chat_services.iter() {
            let asked = tokio::time::timeout(DEADLINE, service.recent(&chat.id.runtime, &route));
            posted.extend(asked.await.map_err(late)??);
        }
        Ok(posted)
    }
}
