//! Where the agent's memory and skills are, and how much of them reaches its prompt.

use std::path::PathBuf;

use serde_json::Value;
use warden_core::text::without_middle;
use warden_core::{Agents, MemoryForm, Profile, Result};
use warden_host::files;

use crate::agent::Agent;
use crate::config::Config;
use crate::database::Database;

/// The names of instruction files. Hermes loads the first of these that it finds in its working
/// folder.
const INSTRUCTIONS: [&str; 5] =
    [".hermes.md", "HERMES.md", "AGENTS.md", "CLAUDE.md", ".cursorrules"];
const LEAST_ROOM: u64 = 20_000;

impl Agents for Agent {
    fn profiles(&self) -> Result<Vec<Profile>> {
        let home = &self.home;
        let config = Config::load(&self.home)?;
        let mut profile = Profile::new(&home.agent, &home.folder, &home.folder);
        profile.memory_file = home.folder.join("memories/MEMORY.md");
        let limit = config.at(&["memory", "memory_char_limit"]).as_u64().unwrap_or(2200);
        profile.memory_form = MemoryForm::Entries(limit as usize);
        let external = config.at(&["skills", "external_dirs"]);
        let external = external.as_array().map_or(std::slice::from_ref(external), Vec::as_slice);
        let folder = |name: &Value| Some(home.folder.join(home.env.expand(name.as_str()?)));
        profile.other_skills = external.iter().filter_map(folder).collect();
        profile.shared_skills = profile.other_skills.first().cloned();
        profile.transcripts.extend(Some(Database::path(home)).filter(|path| path.exists()));
        Ok(vec![profile])
    }

    fn prompt_files(&self, profile: &Profile) -> Result<Vec<(PathBuf, String)>> {
        let home = &self.home;
        let config = Config::load(&self.home)?;
        let is_modern = Database::open(home)?.is_none_or(|database| database.is_modern);
        let window =
            config.window(home, config.model().unwrap_or_default(), true).filter(|_| is_modern);
        let by_window = (window.map_or(0, |(tokens, _)| tokens).saturating_mul(24) / 100)
            .clamp(LEAST_ROOM, 500_000);
        let room = config.at(&["context_file_max_chars"]).as_u64().unwrap_or(by_window) as usize;

        let named =
            config.at(&["terminal", "cwd"]).as_str().filter(|cwd| cwd.starts_with(['/', '~']));
        let working = home.env.expand(named.unwrap_or("~/"));
        let instructions =
            INSTRUCTIONS.iter().map(|name| working.join(name)).find(|path| path.is_file());
        let mut shown = Vec::new();
        for path in [home.folder.join("SOUL.md")].into_iter().chain(instructions) {
            let cut = |text: String| match text.chars().count() > room {
                true => without_middle(&text, room / 10 * 7, room / 5).into_owned(),
                false => text,
            };
            shown.extend(files::read_text(&path)?.map(|text| (path, cut(text))));
        }
        // The memory files are not truncated here, because Hermes limits them when it writes them
        // and loads them whole.
        let user = profile.memory_file.with_file_name("USER.md");
        for (switch, path) in
            [("user_profile_enabled", user), ("memory_enabled", profile.memory_file.clone())]
        {
            let text =
                files::read_text(&path)?.filter(|_| *config.at(&["memory", switch]) != false);
            shown.extend(text.map(|text| (path, text)));
        }
        Ok(shown)
    }
}
