use std::path::{Path, PathBuf};

use crate::Result;

/// A runtime's agents, and where each keeps what it has learnt. It blocks.
pub trait Agents: Send + Sync {
    /// Every agent that is declared.
    fn profiles(&self) -> Result<Vec<Profile>>;

    /// The files of memory and instructions that a new session of the agent is shown, each with as
    /// much of its text as arrives.
    fn prompt_files(&self, profile: &Profile) -> Result<Vec<(PathBuf, String)>>;
}

/// Where an agent's lasting files are. None of them need exist.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The agent.
    pub agent: String,
    /// The runtime's folder, which gets `skills-pending`, `skills-rejected` and `evals`.
    pub home: PathBuf,
    /// The file that lessons are added to.
    pub memory_file: PathBuf,
    /// How that file is laid out.
    pub memory_form: MemoryForm,
    /// The folder of its daily notes, which also gets the lessons that wait for review.
    pub notes: PathBuf,
    /// The folder of its own skills.
    pub skills: PathBuf,
    /// The folder of the skills that it shares with other agents.
    pub shared_skills: Option<PathBuf>,
    /// Further folders that it has skills from.
    pub other_skills: Vec<PathBuf>,
    /// Its transcripts, for another program to import.
    pub transcripts: Vec<PathBuf>,
}

/// The layout of a memory file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryForm {
    /// Markdown.
    Markdown,
    /// Entries with a line of `§` between them, of at most so many characters in all. Its writers lock
    /// the file whose name has `.lock` added.
    Entries(usize),
}

impl Profile {
    /// The `agent` whose `workspace` holds `MEMORY.md`, `memory` and `skills`.
    pub fn new(agent: &str, home: &Path, workspace: &Path) -> Self {
        Self {
            agent: agent.to_owned(),
            home: home.to_owned(),
            memory_file: workspace.join("MEMORY.md"),
            memory_form: MemoryForm::Markdown,
            notes: workspace.join("memory"),
            skills: workspace.join("skills"),
            shared_skills: None,
            other_skills: Vec::new(),
            transcripts: Vec::new(),
        }
    }
}
