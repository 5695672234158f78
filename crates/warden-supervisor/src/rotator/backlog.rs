//! Recovers messages that a broken session never received, from the chat service's own history.

use std::time::Duration;

use warden_core::text::clip;
use warden_core::time::before;
use warden_core::{Error, ErrorKind, Message, Posted, Result, Sender, Timestamp};
use warden_extract::{redact, redact_message};

use super::Rotator;
use super::journal::Rotation;
use crate::base::Chat;

const DEADLINE: Duration = Duration::from_secs(10);
/// Phrases that identify a gateway's error notice. A post with one of these near its start does not
/// count as an answer.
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

/// The words of `text` without `@` and `#` mentions. The gateway turns a mention into a name or
/// drops it, so mentions are ignored when messages are compared.
fn without_mentions(text: &str) -> Vec<&str> {
    text.split_whitespace()
        .filter(|word| !word.trim_start_matches('<').starts_with(['@', '#']))
        .collect()
}

impl Rotator {
    /// For a broken chat, adds to the handoff the messages that people wrote after `last_answer`
    /// and that the transcripts lack.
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
        // Messages from before the previous rotation were already handled by that rotation.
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
                // The chat service gives only a name, which proves no identity, so the sender
                // counts as a guest.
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
