//! Posts a Discord card (a message with buttons) for a draft skill, and handles clicks on its
//! buttons.

use serde::Serialize;
use warden_core::text::{clip, one_line, printable};
use warden_core::{ErrorKind, Result, async_trait};
use warden_supervisor::Supervisor;

use crate::{Agent, Draft, Learning};

/// The prefix of the value of each button on a skill's card.
const NAMESPACE: &str = "harvest:";
const BUTTONS: [(&str, &str); 4] = [
    ("Promote", "promote"),
    ("Promote shared", "promote-shared"),
    ("Reject", "reject"),
    ("View draft", "view"),
];
/// The length at which text is split into another message. Discord allows 2,000 UTF-16 units in a
/// message, and the code fence takes some of them.
const PIECE: usize = 1900;
/// The most messages sent in reply to one click. Discord allows some bots only five follow-up
/// messages.
const MOST_PIECES: usize = 5;

/// A place to post cards, which are messages with buttons.
#[async_trait]
pub trait Cards: Send + Sync {
    /// Posts `text` with `buttons`, which each have a label and a value.
    async fn post(&self, text: &str, buttons: &[(&str, String)]) -> Result<()>;
}

/// The reply to show after a click on a card's button.
#[derive(Clone, Debug, Serialize)]
pub struct Reaction {
    /// Whether the first text replaces the card and its buttons. If not, only the user who clicked
    /// sees the texts.
    pub settled: bool,
    /// The messages to show, in Discord's Markdown.
    pub texts: Vec<String>,
}

/// Splits `text` into code blocks that each fit in one Discord message. Nothing in them is
/// formatted, and nobody is mentioned.
fn fenced(text: &str) -> Vec<String> {
    let text = printable(text).replace("``", "`\u{200b}`\u{200b}").replace('@', "@\u{200b}");
    let mut pieces = Vec::<String>::new();
    let mut length = PIECE;
    for c in text.chars() {
        if length >= PIECE {
            pieces.push(String::new());
            length = 0;
        }
        length += c.len_utf16();
        pieces.last_mut().into_iter().for_each(|piece| piece.push(c));
    }
    pieces.iter().map(|piece| format!("```\n{piece}\n```")).collect()
}

impl Reaction {
    fn of(settled: bool, text: &str) -> Self {
        Self { settled, texts: fenced(&clip(text, 900)) }
    }
}

impl Learning {
    /// Posts the review card for `draft`. Does nothing if no place for cards is configured.
    pub async fn post_card(&self, agent: &Agent, draft: &Draft) -> Result<()> {
        let Some(cards) = &self.cards else { return Ok(()) };
        let text =
            format!("{} for {}\n{}", draft.name, agent.name, one_line(&draft.description, 600));
        let buttons = BUTTONS.map(|(label, verb)| {
            (label, format!("{NAMESPACE}{verb}:{}:{}", agent.name, draft.name))
        });
        cards
            .post(&format!("A new skill waits for review.\n{}", fenced(&text).concat()), &buttons)
            .await
    }

    /// Whether `button`, the value of a clicked button, belongs to a card for a draft skill.
    pub fn owns_button(button: &str) -> bool {
        button.starts_with(NAMESPACE)
    }

    /// Carries out the action of `button` if `user` is among the allowed users, and returns the
    /// reply to show. This call blocks.
    pub fn click(&self, supervisor: &Supervisor, user: &str, button: &str) -> Reaction {
        if user.is_empty() || !self.settings.allowed_users.iter().any(|allowed| allowed == user) {
            tracing::warn!("CLICK refused user={}", one_line(user, 40));
            return Reaction::of(false, "Only the users in discord_allowed_user_ids can do that.");
        }
        let parts = button.strip_prefix(NAMESPACE).and_then(|rest| rest.split_once(':'));
        let parts = parts.and_then(|(verb, rest)| Some((verb, rest.rsplit_once(':')?)));
        let Some((verb, (agent, name))) =
            parts.filter(|(verb, _)| BUTTONS.iter().any(|own| own.1 == *verb))
        else {
            return Reaction::of(false, "This is not one of session-warden's buttons.");
        };
        let agent = match self.agent(supervisor, agent) {
            Ok(agent) => agent,
            Err(fault) => return Reaction::of(false, &fault.to_string()),
        };
        let by = format!("the Discord user {user}");
        let whose = format!("{name} for {}", agent.name);
        let done = |what: &str| Reaction::of(true, &format!("{whose} was {what} by {by}."));
        let reaction = match verb {
            "view" => agent.draft(name).map(|draft| viewed(&draft)),
            "reject" => agent.reject_draft(supervisor, name, &by).map(|_| done("rejected")),
            "promote" => agent.promote(supervisor, name, false, &by).map(|_| done("promoted")),
            _ => agent
                .promote(supervisor, name, true, &by)
                .map(|_| done("promoted to the shared skills")),
        };
        reaction.unwrap_or_else(|fault| match fault.kind() {
            ErrorKind::NotFound => {
                Reaction::of(true, &format!("{whose} no longer waits for review."))
            }
            _ => Reaction::of(false, &fault.to_string()),
        })
    }
}

fn viewed(draft: &Draft) -> Reaction {
    let mut texts = fenced(&draft.text);
    if texts.len() > MOST_PIECES {
        texts.truncate(MOST_PIECES - 1);
        texts.extend(fenced(&format!("There is more. Read all of it in {}", draft.file.display())));
    }
    Reaction { settled: false, texts }
}
