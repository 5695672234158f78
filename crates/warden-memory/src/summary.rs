use serde::{Deserialize, Serialize};
use warden_core::text::{clip, one_line};
use warden_core::{Question, Timestamp};

use crate::conversation::Conversation;
use crate::items::id_of;
use crate::render::item_line;
use crate::rules::find_quotation;
use crate::{Handoff, Item, ItemKind};

/// The fewest words that text outside the requested headings needs to count as the summary.
/// Anything shorter is taken for an apology.
const MIN_WORDS: usize = 20;
const MAX_BULLETS: usize = 12;
const MAX_DECISIONS: usize = 60;
/// How an answer begins, in lower case, when the model refuses to write a summary.
const REFUSALS: [&str; 10] = [
    "i can't",
    "i cannot",
    "i won't",
    "i'm sorry",
    "i am sorry",
    "sorry",
    "i'm unable",
    "i am unable",
    "i'm not able",
    "i apologi",
];

/// A model's summary of a conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// The goal, and how far the work got.
    pub happening: String,
    /// What the next session should do first.
    pub next: Option<String>,
    /// What was decided, and why, the oldest first.
    pub decisions: Vec<String>,
    /// Unfinished work.
    pub pending: Vec<String>,
    /// Sentences with which, according to the model, the owner set a lasting rule. They become
    /// rules only once they are found in the owner's messages.
    pub instructions: Vec<String>,
    /// The ids of open work that is finished, and of decisions that were reversed.
    pub closed: Vec<String>,
    /// Mistakes and discoveries that might be worth knowing in other work.
    pub lessons: Vec<String>,
    /// Links to the projects, people and the like that came up, in the form `[[type/slug]]`.
    pub entities: Vec<String>,
    /// Unverified withdrawals: each is the id of a rule, and the words that withdraw it according
    /// to the model.
    claimed_withdrawals: Vec<(String, String)>,
    /// The rules whose quoted text was found in the owner's messages.
    pub(crate) rules: Vec<Item>,
    /// The withdrawals whose quoted text was found in the owner's messages. Each has the id of the
    /// rule that it withdraws.
    pub(crate) withdrawals: Vec<Item>,
    /// The time of the last event that the model was shown.
    pub(crate) up_to: Option<Timestamp>,
}

impl Summary {
    /// The question that asks a model to summarise `transcript`. It includes the summary and the
    /// items that `handoff` holds so far. [`parse`](Self::parse) reads the answer.
    pub fn question(handoff: &Handoff, transcript: &str) -> Question {
        let before = handoff.summary.clone().unwrap_or_default();
        let decisions =
            before.decisions.iter().rev().map(|text| format!("- [{}] {text}", id_of('d', text)));
        let record: Vec<_> = decisions.chain(handoff.items.iter().map(item_line)).collect();
        let or_none = |text: &str| {
            if text.is_empty() { "none".into() } else { clip(text, 30_000).into_owned() }
        };
        let material = format!(
            "The summary so far:\n{}\n\nOn record:\n{}\n\nTranscript:\n{transcript}\nEnd of the transcript. Write the briefing.\n",
            or_none(&before.happening),
            or_none(&record.join("\n")),
        );
        Question::new(include_str!("summary-prompt.md"), material)
    }

    /// Checks the rules and withdrawals that the model claims against the owner's messages in
    /// `conversation`. Those that are found are accepted, and the rest are discarded.
    pub(crate) fn check_quotations(&mut self, conversation: &Conversation) {
        let found = |quotation: &str| {
            let (words, at) = find_quotation(conversation, quotation)?;
            Some(Item { at, ..Item::new(ItemKind::Quoted, &words) })
        };
        self.rules.extend(self.instructions.drain(..).filter_map(|quotation| found(&quotation)));
        let claims = self.claimed_withdrawals.drain(..);
        self.withdrawals
            .extend(claims.filter_map(|(id, words)| Some(Item { id, ..found(&words)? })));
    }

    /// Returns this summary with the decisions of the `previous` one added, except those that it
    /// reverses. The code carries them over, so nothing is lost if the model forgets them.
    pub(crate) fn after(mut self, previous: Option<&Self>) -> Self {
        let older = previous.iter().flat_map(|previous| &previous.decisions).cloned();
        let mut seen = std::collections::HashSet::<_>::from_iter(self.closed.iter().cloned());
        self.decisions.splice(..0, older);
        self.decisions.retain(|decision| seen.insert(id_of('d', decision)));
        self.decisions.drain(..self.decisions.len().saturating_sub(MAX_DECISIONS));
        self
    }

    /// Merges this summary with that of an `earlier` part of the same conversation.
    pub(crate) fn joined_to(self, earlier: Self) -> Self {
        let mut whole = self.after(Some(&earlier));
        whole.pending.splice(..0, earlier.pending);
        whole.closed.splice(..0, earlier.closed);
        whole.lessons.splice(..0, earlier.lessons);
        whole.entities.splice(..0, earlier.entities);
        whole.rules.splice(..0, earlier.rules);
        whole.withdrawals.splice(..0, earlier.withdrawals);
        whole
    }

    /// Parses a model's `answer`. Returns `None` if the model refused or said too little.
    pub fn parse(answer: &str) -> Option<Self> {
        let mut summary = Self::default();
        let mut unheaded = String::new();
        for (heading, lines) in sections(answer) {
            let prose = || one_line(&lines.join(" "), 2000);
            let list = match heading.split([' ', '/']).next().unwrap_or_default() {
                "what" | "context" => {
                    summary.happening =
                        format!("{} {}", summary.happening, prose()).trim().to_owned();
                    continue;
                }
                "next" => {
                    summary.next = Some(one_line(&prose(), 400)).filter(|next| !next.is_empty());
                    continue;
                }
                "decisions" => &mut summary.decisions,
                "pending" => &mut summary.pending,
                "standing" | "rules" => &mut summary.instructions,
                "lessons" => &mut summary.lessons,
                "entities" => &mut summary.entities,
                "withdrawn" => {
                    let claim =
                        |line: &str| Some((leading_id(line)?, line.split_once(' ')?.1.into()));
                    summary.claimed_withdrawals.extend(bullets(&lines).filter_map(claim));
                    continue;
                }
                "closed" => {
                    summary.closed.extend(bullets(&lines).filter_map(leading_id));
                    continue;
                }
                _ => {
                    unheaded += &prose();
                    continue;
                }
            };
            // Skip bullets that begin with an id: an item that is already on record keeps its own
            // text.
            let new = bullets(&lines).filter(|bullet| leading_id(bullet).is_none());
            list.extend(new.take(MAX_BULLETS).map(|bullet| one_line(bullet, 400)));
        }
        if summary.happening.is_empty() && unheaded.split_whitespace().count() >= MIN_WORDS {
            summary.happening = one_line(&unheaded, 2000);
        }
        let opening = summary.happening.to_lowercase().replace('’', "'");
        let refused = REFUSALS.iter().any(|refusal| opening.starts_with(refusal));
        (!refused && !opening.is_empty()).then_some(summary)
    }
}

/// Splits `markdown` into sections, each a heading in lower case and the lines under it. The lines
/// before the first heading get an empty one.
pub(crate) fn sections(markdown: &str) -> Vec<(String, Vec<&str>)> {
    let mut sections = vec![(String::new(), Vec::new())];
    for line in markdown.lines().map(str::trim) {
        match (line.starts_with('#') && line.contains("# "), sections.last_mut()) {
            (false, Some((_, lines))) => lines.push(line),
            _ => {
                sections.push((line.trim_matches(['#', '*', ':', ' ']).to_lowercase(), Vec::new()))
            }
        }
    }
    sections
}

/// The text of each bulleted or numbered entry in `lines`, skipping placeholders such as "none".
pub(crate) fn bullets<'a>(lines: &[&'a str]) -> impl Iterator<Item = &'a str> {
    let entry = |line: &&'a str| {
        let numbered = line.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(". ");
        let text = line.strip_prefix("- ").or_else(|| line.strip_prefix("* ")).or(numbered)?.trim();
        let word = text.trim_matches(['.', '(', ')']).to_lowercase();
        (!matches!(word.as_str(), "" | "none" | "nothing" | "n/a")).then_some(text)
    };
    lines.iter().filter_map(entry)
}

fn leading_id(bullet: &str) -> Option<String> {
    let id = bullet.trim_start_matches(['[', '`']).get(..10)?;
    let digits = id.strip_prefix(['o', 'i', 'd'])?.strip_prefix('-')?;
    digits.chars().all(|c| c.is_ascii_hexdigit()).then(|| id.to_owned())
}
