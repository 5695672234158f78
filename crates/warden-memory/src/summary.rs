use serde::{Deserialize, Serialize};
use warden_core::Question;
use warden_core::text::{clip, one_line};

use crate::{Handoff, ItemKind};

/// An answer of fewer words, with no heading of ours, is an apology and not an account.
const MIN_WORDS: usize = 20;
const MAX_BULLETS: usize = 12;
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

/// A model's account of a session.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// The goal, and how far the work got.
    pub happening: String,
    /// What to do first.
    pub next: Option<String>,
    /// What was decided, and why.
    pub decisions: Vec<String>,
    /// Unfinished work.
    pub pending: Vec<String>,
    /// Lasting rules that the user set.
    pub instructions: Vec<String>,
    /// The ids of items that are finished or withdrawn.
    pub closed: Vec<String>,
    /// What might be worth knowing in other work.
    pub lessons: Vec<String>,
    /// Links of the form `[[type/slug]]`.
    pub entities: Vec<String>,
}

impl Summary {
    /// The question whose answer [`parse`](Self::parse) reads.
    pub fn question(handoff: &Handoff, transcript: &str) -> Question {
        let line = |item: &crate::Item| {
            let kind = if item.kind == ItemKind::Open { "open" } else { "instruction" };
            format!("- [{}] ({kind}) {}\n", item.id, item.text)
        };
        let items: String = handoff.items.iter().map(line).collect();
        let material = format!(
            "Items on record:\n{}\nTranscript:\n{transcript}\nEnd of the transcript. Write the briefing.\n",
            if items.is_empty() { "none\n".into() } else { clip(&items, 16_000) },
        );
        Question::new(include_str!("summary-prompt.md"), material)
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
                "standing" => &mut summary.instructions,
                "lessons" => &mut summary.lessons,
                "entities" => &mut summary.entities,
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
    let digits = id.strip_prefix("o-").or_else(|| id.strip_prefix("i-"))?;
    digits.chars().all(|c| c.is_ascii_hexdigit()).then(|| id.to_owned())
}
