use std::path::{Path, PathBuf};

use crate::Result;

/// Lists a runtime's agents, and the files in which each keeps what it has learnt. The methods
/// block.
pub trait Agents: Send + Sync {
    /// The profile of every agent that the runtime declares.
    fn profiles(&self) -> Result<Vec<Profile>>;

    /// The memory and instruction files that a new session of the agent is shown. Each comes with
    /// the part of its text that actually reaches the model.
    fn prompt_files(&self, profile: &Profile) -> Result<Vec<(PathBuf, String)>>;
}

/// Where an agent's persistent files are, such as its memory and skills. None of the paths need
/// exist.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The agent's name.
    pub agent: String,
    /// The runtime's own folder, in which `skills-pending`, `skills-rejected` and `evals` are kept.
    pub home: PathBuf,
    /// The file that lessons are added to.
    pub memory_file: PathBuf,
    /// The format of `memory_file`.
    pub memory_form: MemoryForm,
    /// The folder of the agent's daily notes. Lessons that wait for review are also written there.
    pub notes: PathBuf,
    /// The folder of the agent's own skills.
    pub skills: PathBuf,
    /// The folder of the skills that the agent shares with other agents.
    pub shared_skills: Option<PathBuf>,
    /// Any further folders from which the agent loads skills.
    pub other_skills: Vec<PathBuf>,
    /// The paths of the agent's transcripts, for another program to import.
    pub transcripts: Vec<PathBuf>,
}

/// The format of an agent's memory file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryForm {
    /// A Markdown document.
    Markdown,
    /// A list of entries that are separated by a line with `§`. The value is the most characters
    /// that the entries may have in total. Writers lock a file with the same name plus `.lock`.
    Entries(usize),
}

impl Profile {
    /// Creates the profile of an `agent` whose `workspace` holds `MEMORY.md`, `memory` and
    /// `skills`.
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
