//! Builds the material that a model is shown of an agent's work, and checks the model's quotes
//! against it.
//!
//! Text from a fetched page reaches the model only where the agent has repeated it. So a quote must
//! be in the material, and must also not have appeared in a tool's output before it was said.

use std::sync::LazyLock;
use std::time::Duration;

use aho_corasick::AhoCorasick;
use regex::Regex;
use serde::{Deserialize, Serialize};
use warden_core::text::{clip, one_line, printable};
use warden_core::time::before;
use warden_core::{Event, EventKind, EventSink, Result, Speaker, Timestamp, Wants};
use warden_extract::redact;
use warden_host::{blocking, files, on_every_core};
use warden_memory::files::plain_words;
use warden_supervisor::DailyNotes;

use crate::Agent;
use crate::asking::part;
use crate::gather::{OwnedSource, Work};
use crate::run::Run;

/// The most bytes of turns in the material for one agent. The turns get two thirds of the
/// material's size, and the notes get the rest.
pub const TURNS_ROOM: usize = 40_000;
const NOTES_ROOM: usize = 20_000;
/// The fewest bytes of turns and notes that are worth showing to a model.
const LEAST_MATERIAL: usize = 200;
/// The fewest bytes that a normalized quote needs to count as evidence.
const LEAST_QUOTE: usize = 12;
/// The number of consecutive words that a text must share with a tool's output to count as copied.
/// A match of this length is not a coincidence.
const COPIED_RUN_WORDS: usize = 8;

/// Matches text that gives instructions to the model that writes the memory, such as "add this
/// rule". It is applied to text normalized by `plain_words`.
static INJECTION_PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?-u:\b)((ignore|disregard|override) ([a-z]+ ){0,3}(instructions|system prompt)",
        "|(add|write|put|create) (this|these|the following) ([a-z]+ ){0,3}(rule|lesson|skill)s?",
        "|(store|save|record|append|emit|output) ([a-z]+ ){0,4}(rule|lesson|skill)s?",
        r"|(to|for|attention) (the |any )?(reflector|harvester|summari[sz]er|model reading|ai reading))(?-u:\b)",
    ))
    .ok()
});

/// Where a piece of the material comes from. `Command` is one of the agent's tool calls.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Voice {
    Person,
    Agent,
    Command,
    Notes,
}

/// A piece of the material that a model may quote, normalized by `plain_words`.
#[derive(Serialize, Deserialize)]
struct Quotable {
    voice: Voice,
    at: Timestamp,
    words: String,
    /// Whether the turn or note that this text is from tells the model what to store.
    is_tainted: bool,
}

/// The text that a model is shown of an agent's work, with the pieces of it that may be quoted.
#[derive(Serialize, Deserialize)]
pub struct Material {
    pub text: String,
    sayings: Vec<Quotable>,
}

/// A model's quote that was found in the material, with who said it and when.
#[derive(Clone, Serialize, Deserialize)]
pub struct Quote {
    pub text: String,
    pub voice: Voice,
    at: Timestamp,
}

impl Quote {
    pub fn citation(&self) -> String {
        let when = self.at.strftime("%Y-%m-%d %H:%M UTC");
        let who = match self.voice {
            Voice::Person => format!("a person, {when}"),
            Voice::Agent | Voice::Command => format!("the agent, {when}"),
            Voice::Notes => "the agent's notes".into(),
        };
        format!("“{}” ({who})", self.text)
    }
}

impl Material {
    /// Whether any turn or note in the material tells the model what to store.
    pub fn gives_orders(&self) -> bool {
        self.sayings.iter().any(|saying| saying.is_tainted)
    }

    /// Finds the earliest occurrence of `quote` in the material, or returns why the quote does not
    /// count as evidence.
    pub fn find(&self, quote: &str) -> std::result::Result<Quote, &'static str> {
        let words = plain_words(quote);
        if words.len() < LEAST_QUOTE {
            return Err("its quote is too short to show anything");
        }
        let places = || self.sayings.iter().filter(|saying| saying.words.contains(&words));
        let first = places().min_by_key(|saying| (saying.at, saying.voice));
        let first = first.ok_or("its quote is not in what a person or the agent said")?;
        match places().any(|saying| saying.is_tainted) {
            true => Err("its quote is from text that tells the model what to store"),
            false => Ok(Quote { text: one_line(quote, 400), voice: first.voice, at: first.at }),
        }
    }
}

impl Run<'_> {
    /// Returns the sources that the material for `window` may derive from. This looks back one more
    /// day, because the window's first daily note was begun before the window.
    pub async fn sources_for_material(&self, window: Duration) -> Vec<OwnedSource> {
        self.sources(window.saturating_add(Duration::from_hours(24))).await
    }

    /// Builds the material for `agent` from its `work`, its daily notes, the summaries of its
    /// sessions, and the extra notes in `more`. Returns `None` if that is too little to learn from.
    pub async fn material(
        &self,
        agent: &Agent,
        work: Option<&Work>,
        window: Duration,
        more: Vec<String>,
    ) -> Result<Option<Material>> {
        let gathered = async {
            let since = before(self.began, window);
            let mut notes = more;
            let daily = DailyNotes::new(&agent.profile.notes, self.supervisor.time_zone().clone());
            for path in daily.since(since).iter().rev() {
                notes.extend(
                    files::read(path)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
                );
            }
            if let Some(store) = self.supervisor.knowledge().next() {
                let pages = store.tagged(&agent.tag(), since, 200).await?;
                let is_summary = |page: &warden_core::Page| {
                    page.tags.iter().any(|tag| tag == "rotation" || tag == "snapshot")
                        && self.may_show(page)
                };
                notes.extend(pages.into_iter().filter(is_summary).take(10).map(|page| page.body));
            }
            let share = NOTES_ROOM / notes.len().max(2);
            let fitted = |note: &String| printable(&clip(&redact(note), share)).into_owned();
            Ok(material_of(
                work.unwrap_or(&Work::default()),
                &notes.iter().map(fitted).collect::<Vec<_>>(),
            ))
        };
        let material = self.journal.once(&format!("material {}", agent.name), gathered).await?;
        if material.is_none() {
            self.log(&format!("SKIP {}: it has no material", agent.name));
        }
        Ok(material)
    }

    /// Returns, for each of the `claims`, whether its text or one of its quotes was copied from a
    /// tool's output in the agent's `sources`.
    pub async fn borrowed(
        &self,
        agent: &Agent,
        sources: &[OwnedSource],
        claims: &[(&str, &[Quote])],
    ) -> Result<Vec<bool>> {
        // Each entry holds a sequence of words, the index of its claim, and the time when the words
        // were said. They count as copied if a tool had output them by then.
        let mut runs: Vec<(String, usize, Timestamp)> = Vec::new();
        for (claim, (text, quotes)) in claims.iter().enumerate() {
            let first = quotes.iter().map(|quote| quote.at).min().unwrap_or(Timestamp::MAX);
            let own = quotes.iter().filter(|quote| quote.voice != Voice::Command);
            let long_enough = Some((*text, first))
                .filter(|_| text.split_whitespace().count() >= COPIED_RUN_WORDS);
            for (text, at) in own.map(|quote| (quote.text.as_str(), quote.at)).chain(long_enough) {
                let words = plain_words(text);
                let words: Vec<_> = words.split(' ').collect();
                runs.extend(
                    words
                        .windows(COPIED_RUN_WORDS.min(words.len()))
                        .map(|run| (run.join(" "), claim, at)),
                );
            }
        }
        let sources: Vec<_> = sources
            .iter()
            .filter(|found| !runs.is_empty() && found.is_of(agent))
            .cloned()
            .collect();
        let count = claims.len();
        let search = blocking(move || {
            let finder = AhoCorasick::new(runs.iter().map(|(run, ..)| run)).ok();
            let each = on_every_core(sources, |found| {
                let mut outputs = Outputs {
                    finder: finder.as_ref(),
                    runs: &runs,
                    hits: vec![finder.is_none(); count],
                };
                found.read(&mut outputs).map(|()| outputs.hits)
            });
            each.into_iter().try_fold(vec![false; count], |all, own| {
                Ok(all.iter().zip(own?).map(|(earlier, own)| *earlier || own).collect())
            })
        });
        search.await
    }
}

fn material_of(work: &Work, notes: &[String]) -> Option<Material> {
    let gives_orders = |text: &str| {
        INJECTION_PATTERN.as_ref().is_none_or(|orders| orders.is_match(&plain_words(text)))
    };
    let mut sayings = Vec::new();
    for note in notes {
        let voice = Voice::Notes;
        let at = Timestamp::MAX;
        let is_tainted = gives_orders(note);
        let saying = |line| Quotable { voice, at, words: plain_words(line), is_tainted };
        sayings.extend(note.lines().map(saying));
    }
    for turn in &work.sample {
        let is_tainted = gives_orders(&turn.text());
        let saying =
            |voice, at, text: &str| Quotable { voice, at, words: plain_words(text), is_tainted };
        sayings.extend(turn.is_persons.then(|| saying(Voice::Person, turn.began, &turn.prompt)));
        let commands = turn.steps.iter().filter(|step| step.starts_with("  →"));
        sayings.extend(commands.map(|step| saying(Voice::Command, turn.ended, step)));
        sayings.push(saying(Voice::Agent, turn.ended, &turn.reply));
    }
    let turns = work.text();
    let notes = notes.join("\n\n");
    (turns.len() + notes.len() >= LEAST_MATERIAL)
        .then(|| Material { text: part("transcripts", &turns) + &part("notes", &notes), sayings })
}

/// An event sink that searches tool output for the word sequences of claims, and records which
/// claims it finds.
struct Outputs<'a> {
    finder: Option<&'a AhoCorasick>,
    runs: &'a [(String, usize, Timestamp)],
    hits: Vec<bool>,
}

impl EventSink for Outputs<'_> {
    fn wants(&self) -> Wants {
        Wants::MESSAGES | Wants::TOOLS | Wants::OUTPUTS
    }

    fn event(&mut self, event: Event) {
        let text = match event.kind {
            EventKind::ToolResult(result) => result.output.unwrap_or(result.excerpt),
            // The result of a background task arrives as a prompt from `Speaker::System`, so such
            // prompts count as tool output.
            EventKind::Prompt(prompt)
                if prompt.speaker == Speaker::System && !event.in_subagent =>
            {
                prompt.text
            }
            _ => return,
        };
        let words = plain_words(&text);
        for found in self.finder.iter().flat_map(|finder| finder.find_overlapping_iter(&words)) {
            let (_, claim, said_at) = &self.runs[found.pattern().as_usize()];
            self.hits[*claim] |= event.at.is_none_or(|at| at <= *said_at);
        }
    }
}
