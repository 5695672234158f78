//! Decides where the lessons and skills learned from a person's own sessions are written.
//!
//! An agent that a path rule names uses the memory and skills of its topmost project. Any other
//! agent has no project of its own, and uses the person's user-level files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use warden_core::text::safe_name;
use warden_core::{Agents, Profile, Result};
use warden_extract::claude::project_folder;
use warden_host::files;

use crate::Standalone;

/// The most lines and bytes of a project's memory file that Claude Code loads.
const MEMORY_CAP: (usize, usize) = (200, 25_000);

fn depth(folder: &Path) -> (usize, &Path) {
    (folder.components().count(), folder)
}

impl Agents for Standalone {
    fn profiles(&self) -> Result<Vec<Profile>> {
        let mut sources = self.sources_with_usage().sources;
        sources.sort_by_key(|source| std::cmp::Reverse(source.modified));
        // All sessions in one project folder started in the same working folder, so one transcript
        // of each project is enough.
        let mut agents = BTreeMap::<String, (PathBuf, PathBuf)>::new();
        let mut known = std::collections::HashSet::new();
        for source in &sources {
            let project = Path::new(&source.id).parent().unwrap_or(Path::new(""));
            let projects = self.projects.iter().find(|projects| project.parent() == Some(projects));
            let Some(projects) = projects.filter(|_| !known.contains(project)) else { continue };
            let Ok(owner) = self.owner_of(source) else { continue };
            let Some(folder) = owner.folder else { continue };
            known.insert(project);
            let is_higher =
                agents.get(&owner.agent).is_none_or(|(top, _)| depth(&folder) < depth(top));
            if owner.personal && is_higher {
                agents.insert(owner.agent, (folder, projects.clone()));
            }
        }
        Ok(agents
            .iter()
            .map(|(agent, (folder, projects))| profile(agent, folder, projects))
            .collect())
    }

    fn prompt_files(&self, profile: &Profile) -> Result<Vec<(PathBuf, String)>> {
        let own = profile.home.join("CLAUDE.md");
        let is_project = profile.memory_file != own;
        let project = profile.skills.ancestors().nth(2).filter(|_| is_project);
        let of_project = project.into_iter().flat_map(|folder| {
            ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"].map(|name| folder.join(name))
        });
        let mut shown = Vec::new();
        for path in [own].into_iter().chain(of_project) {
            shown.extend(files::read_text(&path)?.map(|text| (path, text)));
        }
        if let Some(text) = files::read_text(&profile.memory_file)?.filter(|_| is_project) {
            let (lines, mut room) = MEMORY_CAP;
            let fits =
                |line: &&str| room.checked_sub(line.len()).inspect(|left| room = *left).is_some();
            let start = text.trim().split_inclusive('\n').take(lines).take_while(fits).collect();
            shown.push((profile.memory_file.clone(), start));
        }
        Ok(shown)
    }
}

fn profile(agent: &str, folder: &Path, projects: &Path) -> Profile {
    let home = projects.parent().unwrap_or(projects);
    let mut profile = Profile::new(agent, home, home);
    profile.notes.push(safe_name(agent));
    profile.shared_skills = Some(profile.skills.clone());
    profile.memory_file = home.join("CLAUDE.md");
    if !matches!(agent, "home" | "unknown") {
        let top = folder.ancestors().find(|folder| folder.join(".git").is_dir()).unwrap_or(folder);
        let project = projects.join(project_folder(&top.to_string_lossy()));
        profile.memory_file = project.join("memory/MEMORY.md");
        profile.skills = folder.join(".claude/skills");
    }
    profile
}
