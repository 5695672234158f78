use serde::{Deserialize, Serialize};
use warden_core::text::{clip, one_line};
use warden_core::{Question, Timestamp};

use crate::conversation::Conversation;
use crate::items::id_of;
use crate::render::item_line;
use crate::rules::find_quotation;
use crate::{Handoff, Item, ItemKind};

/// An answer of fewer words, with no heading of ours, is an apology and not an account.
const MIN_WORDS: usize = 20;
const MAX_BULLETS: usize = 12;
const MAX_DECISIONS: usize = 60;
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

/// A model's account of a conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// The goal, and how far the work got.
    pub happening: String,
    /// What to do first.
    pub next: Option<String>,
    /// What was decided, and why, the oldest first.
    pub decisions: Vec<String>,
    /// Unfinished work.
    pub pending: Vec<String>,
    /// Words with which, by the model's account, the owner set a lasting rule.
    pub instructions: Vec<String>,
    /// The ids of open work that is finished, and of decisions that were reversed.
    pub closed: Vec<String>,
    /// What might be worth knowing in other work.
    pub lessons: Vec<String>,
    /// Links of the form `[[type/slug]]`.
    pub entities: Vec<String>,
    /// The ids of rules, each with the words that by the model's account withdraw it.
    claimed_withdrawals: Vec<(String, String)>,
    /// The rules whose words were found in the owner's.
    pub(crate) rules: Vec<Item>,
    /// The same for withdrawals. Each has the id of its rule.
    pub(crate) withdrawals: Vec<Item>,
    /// The last event that the model was shown.
    pub(crate) up_to: Option<Timestamp>,
}

impl Summary {
    /// The question whose answer [`parse`](Self::parse) reads. It has the summary that `handoff`
    /// holds so far.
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

    /// Accepts the rules and withdrawals that the owner is found to have said in `conversation`.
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

    /// This account, with the decisions of the `previous` one that it does not reverse. They are
    /// kept by code, so a model that forgets them loses nothing.
    pub(crate) fn after(mut self, previous: Option<&Self>) -> Self {
        let older = previous.iter().flat_map(|previous| &previous.decisions).cloned();
        let mut seen = std::collections::HashSet::<_>::from_iter(self.closed.iter().cloned());
        self.decisions.splice(..0, older);
        self.decisions.retain(|decision| seen.insert(id_of('d', decision)));
        self.decisions.drain(..self.decisions.len().saturating_sub(MAX_DECISIONS));
        self
    }

    /// One account of two parts of a conversation, of which this tells the later.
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

    /// The account in a model's `answer`, or `None` if it refused or said too little.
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
            // An item that is on record keeps its own words.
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

/// The lines under each lower-cased heading. Those before the first have an empty heading.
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

/// The entries of a list, without those that only say that there are none.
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
