//! An agent's lessons, which wait for review and are then applied to its memory or rejected. The
//! functions here block.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use warden_core::text::{one_line, shell_word, thousands};
use warden_core::{Error, ErrorKind, MemoryForm, Page, Result, Timestamp};
use warden_host::{Lock, files};
use warden_memory::files::{gist_of, lessons_in, plain_words, with_lessons, without_block};
use warden_supervisor::Supervisor;

use crate::Agent;

const PREFIX: &str = "pending-lessons-";
const APPLIED: &str = "applied";
const REJECTED: &str = "rejected";
const UNVERIFIED: &str =
    "UNVERIFIED: the second model gave no verdict on the lessons below. Read them with care.";

/// A lesson that waits for review.
#[derive(Clone, Debug, Serialize)]
pub struct Pending {
    /// The lesson's position among the agent's pending lessons, counting from 1.
    pub number: usize,
    /// The text of the lesson.
    pub lesson: String,
    /// The quote that supports the lesson, with who said it.
    pub evidence: Option<String>,
    /// Whether the skeptic, a second model that checks lessons, has approved this one.
    pub verified: bool,
    /// The file that contains the lesson.
    pub file: PathBuf,
    #[serde(skip)]
    lines: std::ops::Range<usize>,
}

/// The result of adding lessons to an agent's memory.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    /// The lessons that were added because the memory did not have them yet.
    pub added: Vec<String>,
    /// How many of the lessons the memory already had.
    pub known: usize,
    /// The lessons in the memory file that the runtime does not show the agent, because of its size
    /// cap.
    pub beyond_cap: Vec<String>,
}

impl Applied {
    /// Returns a warning for the user if the runtime's size cap hides any lessons from the agent.
    pub fn warning(&self) -> Option<String> {
        let count = self.beyond_cap.len();
        let first = one_line(self.beyond_cap.first()?, 100);
        Some(format!(
            "its runtime cuts the memory file short, and {count} of its lessons never reach it, such as “{first}”"
        ))
    }
}

/// Parses the lessons in `text`, the content of `file`. Only a line that starts with `- ` is a
/// lesson, and a quoted line right below it is its evidence.
fn parse(file: &Path, text: &str) -> Vec<Pending> {
    let lines: Vec<_> = text.lines().collect();
    let pending = |(at, line): (usize, &&str)| {
        let evidence = lines.get(at + 1).and_then(|next| next.strip_prefix("  > "));
        let last_heading = lines[..at].iter().rfind(|line| line.starts_with("<!--"));
        Some(Pending {
            number: 0,
            lesson: line.strip_prefix("- ").map(str::trim).filter(|text| !text.is_empty())?.into(),
            evidence: evidence.map(Into::into),
            verified: !lines[..at]
                .iter()
                .rev()
                .take_while(|line| Some(*line) != last_heading)
                .any(|line| line.contains("UNVERIFIED:")),
            file: file.to_owned(),
            lines: at..at + 1 + usize::from(evidence.is_some()),
        })
    };
    lines.iter().enumerate().filter_map(pending).collect()
}

fn day_of(file: &Path) -> Option<&str> {
    file.file_name()?.to_str()?.strip_prefix(PREFIX)?.strip_suffix(".md")?.get(..10)
}

/// Returns the lesson files in `folder`, oldest first.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(files::list(folder)?.into_iter().filter(|file| day_of(file).is_some()).collect())
}

fn lessons_of(files: &[PathBuf]) -> Result<Vec<Pending>> {
    let mut all = Vec::new();
    for file in files {
        all.extend(parse(file, &files::read_written(file)?.unwrap_or_default()));
    }
    Ok((1..).zip(all).map(|(number, one)| Pending { number, ..one }).collect())
}

impl Agent {
    /// The lessons that wait for review, oldest first.
    pub fn pending(&self) -> Result<Vec<Pending>> {
        lessons_of(&files_in(&self.profile.notes)?)
    }

    pub(crate) fn pending_file(&self, day: &str) -> PathBuf {
        self.profile.notes.join(format!("{PREFIX}{day}.md"))
    }

    /// Returns the text of the agent's memory file, without the block that session-warden maintains
    /// there.
    pub(crate) fn own_memory(&self) -> Result<String> {
        Ok(without_block(&String::from_utf8_lossy(&self.memory()?)))
    }

    fn memory(&self) -> Result<Vec<u8>> {
        let bytes = files::read(&self.profile.memory_file)?.unwrap_or_default();
        files::refuse_utf16(&self.profile.memory_file, &bytes).map(|()| bytes)
    }

    /// Returns the normalized text (see `gist_of`) of each line of the agent's memory, and of every
    /// lesson that is pending, applied or rejected.
    pub(crate) fn known_lessons(&self) -> Result<HashSet<String>> {
        let mut known: HashSet<_> = self.own_memory()?.lines().map(gist_of).collect();
        for folder in ["", APPLIED, REJECTED] {
            let offered = lessons_of(&files_in(&self.profile.notes.join(folder))?)?;
            known.extend(offered.iter().map(|one| gist_of(&one.lesson)));
        }
        Ok(known)
    }

    pub(crate) fn applied_since(&self, since: Timestamp) -> Result<Vec<String>> {
        let mut files = files_in(&self.profile.notes.join(APPLIED))?;
        files.retain(|file| day_of(file) >= Some(&since.strftime("%Y-%m-%d").to_string()));
        Ok(lessons_of(&files)?.into_iter().map(|one| one.lesson).collect())
    }

    /// Returns the lessons in the agent's memory file that its runtime leaves out of the prompt.
    pub(crate) fn beyond_cap(&self) -> Result<Vec<String>> {
        let shown =
            self.prompt_files()?.into_iter().find(|(path, _)| *path == self.profile.memory_file);
        let shown = plain_words(&shown.unwrap_or_default().1);
        let mut lessons = lessons_in(&self.own_memory()?, self.profile.memory_form);
        lessons.retain(|lesson| !shown.contains(&gist_of(lesson)));
        Ok(lessons)
    }

    /// Appends the lessons in `bullets` to the file of pending lessons for `day`, unless it already
    /// contains them.
    pub(crate) fn stage(&self, day: &str, bullets: &str, is_verified: bool) -> Result<()> {
        let _alone = Lock::take_folder(&self.profile.notes)?;
        let file = self.pending_file(day);
        let title = format!("# Lessons for {}, {day}\n", self.name);
        let old = files::read_written(&file)?.unwrap_or(title);
        let command = format!("session-warden apply-lessons {}", shell_word(&self.name));
        let warning = if is_verified { String::new() } else { format!("{UNVERIFIED}\n\n") };
        let new = format!(
            "{old}\n<!-- Delete each lesson that you disagree with, then run: {command} -->\n\n{warning}{bullets}"
        );
        (!old.contains(bullets)).then(|| files::write(&file, new.as_bytes())).transpose().map(drop)
    }

    /// Adds the lessons in `bullets` to the agent's memory without review, and archives them as
    /// applied.
    pub(crate) fn apply_at_once(
        &self,
        supervisor: &Supervisor,
        day: &str,
        bullets: &str,
    ) -> Result<Applied> {
        let _alone = Lock::take_folder(&self.profile.notes)?;
        let name = self.pending_file(day);
        let mut applied = Applied::default();
        self.learn(supervisor, day, &parse(&name, bullets), "auto-apply", &mut applied)?;
        let record =
            format!("# Lessons for {}, {day}, applied without review\n\n{bullets}", self.name);
        files::write(
            &files::free_name(&self.profile.notes.join(APPLIED), &name),
            record.as_bytes(),
        )?;
        Ok(Applied { beyond_cap: self.beyond_cap()?, ..applied })
    }

    /// Adds the lessons in the newest pending file, or with `all` in every pending file, to the
    /// agent's memory. The files are then archived.
    pub fn apply(&self, supervisor: &Supervisor, all: bool, dry_run: bool) -> Result<Applied> {
        let _alone = self
            .profile
            .notes
            .exists()
            .then(|| Lock::take_folder(&self.profile.notes))
            .transpose()?;
        let waiting = files_in(&self.profile.notes)?;
        let mut applied = Applied::default();
        let chosen = &waiting[if all { 0 } else { waiting.len().saturating_sub(1) }..];
        if chosen.is_empty() {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("no lesson of {} waits for review", self.name),
            ));
        } else if dry_run {
            let lessons: Vec<_> = lessons_of(chosen)?.into_iter().map(|one| one.lesson).collect();
            applied.added = self.amended(&self.memory()?, &lessons)?.1;
            return Ok(Applied { known: lessons.len() - applied.added.len(), ..applied });
        }
        for file in chosen {
            let lessons = lessons_of(std::slice::from_ref(file))?;
            self.learn(
                supervisor,
                day_of(file).unwrap_or_default(),
                &lessons,
                "review",
                &mut applied,
            )?;
            files::move_into(file, &self.profile.notes.join(APPLIED))?;
        }
        Ok(Applied { beyond_cap: self.beyond_cap()?, ..applied })
    }

    /// Returns `memory` with `lessons` added, and the lessons that were new. Fails if they would
    /// take the memory over its runtime's limit, because the agent itself could then no longer add
    /// to it.
    fn amended(&self, memory: &[u8], lessons: &[String]) -> Result<(Vec<u8>, Vec<String>)> {
        let (text, added) = with_lessons(memory, self.profile.memory_form, lessons);
        let length = String::from_utf8_lossy(&text).chars().count();
        match self.profile.memory_form {
            MemoryForm::Entries(most) if length > most && !added.is_empty() => {
                let [length, most] = [length, most].map(|count| thousands(count as u64));
                let cause = format!(
                    "with the lessons it would have {length} characters, and its limit is {most}"
                );
                let error = Error::new(ErrorKind::Refused, cause).at(&self.profile.memory_file);
                Err(error
                    .remedy("Shorten it, or raise the runtime's limit. The lessons still wait"))
            }
            _ => Ok((text, added)),
        }
    }

    /// Adds `lessons` to the memory file, records them in the history, and queues a page for each.
    /// It is safe to repeat after a crash.
    fn learn(
        &self,
        supervisor: &Supervisor,
        day: &str,
        lessons: &[Pending],
        reason: &str,
        applied: &mut Applied,
    ) -> Result<()> {
        let file = &self.profile.memory_file;
        let mut outcome = Ok(Vec::new());
        let texts: Vec<_> = lessons.iter().map(|one| one.lesson.clone()).collect();
        let is_locked = self.profile.memory_form != MemoryForm::Markdown;
        let _agents_lock =
            is_locked.then(|| Lock::take(&file.with_added_extension("lock"))).transpose()?;
        supervisor.edit_memory(&*self.runtime, file, |old| {
            let amended = self.amended(old, &texts);
            outcome = amended.clone().map(|(_, added)| added);
            amended.map_or(old.to_vec(), |(text, _)| text)
        })?;
        let added = outcome?;
        // Each lesson's text includes its date, so one that is already in the memory verbatim was
        // added by an interrupted run. It may still be missing from the history.
        let memory = self.own_memory()?;
        let earlier =
            texts.iter().filter(|text| text.contains("source:") && memory.contains(*text));
        for lesson in added.iter().chain(earlier) {
            self.record_once(supervisor, "lesson", reason, lesson)?;
        }
        applied.known += lessons.len() - added.len();
        applied.added.extend(added);

        let mut earlier = files_in(&self.profile.notes.join(APPLIED))?;
        earlier.retain(|file| day_of(file) == Some(day));
        (lessons_of(&earlier)?.len() + 1..).zip(lessons).try_for_each(|(number, one)| {
            // The page leaves out the lesson's quote, which comes from one chat, because every chat
            // of the agent can be shown the page.
            let place = ["lessons", &self.name, &format!("{day}-{number}")];
            let page = Page::new(&place, "lesson", &one.lesson, &one.lesson);
            let page = page.tagged(&["lesson", &self.lessons_tag()]);
            supervisor.queue_page(&self.inferred(page, "reflector"))
        })
    }

    /// Rejects the pending lessons with these `numbers`, and returns them. They are archived, so
    /// that they are never offered again.
    pub fn reject(&self, numbers: &[usize]) -> Result<Vec<Pending>> {
        let _alone = Lock::take_folder(&self.profile.notes)?;
        let mut chosen = self.pending()?;
        if let Some(number) = numbers.iter().find(|number| !(1..=chosen.len()).contains(number)) {
            let error = Error::new(
                ErrorKind::NotFound,
                format!("{} has no waiting lesson {number}", self.name),
            );
            return Err(error.remedy("`session-warden lessons list` has their numbers"));
        }
        chosen.retain(|one| numbers.contains(&one.number));
        for own in chosen.chunk_by(|a, b| a.file == b.file) {
            let file = &own[0].file;
            let text = files::read_written(&own[0].file)?.unwrap_or_default();
            let mut gone = String::new();
            let mut kept = String::new();
            for (at, line) in text.split_inclusive('\n').enumerate() {
                *if own.iter().any(|one| one.lines.contains(&at)) {
                    &mut gone
                } else {
                    &mut kept
                } += line;
            }
            files::write(
                &files::free_name(&self.profile.notes.join(REJECTED), file),
                gone.as_bytes(),
            )?;
            if parse(file, &kept).is_empty() {
                files::remove(file)
            } else {
                files::write(file, kept.as_bytes())
            }?;
        }
        Ok(chosen)
    }
}
