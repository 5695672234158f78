use warden_supervisor::Settings;

/// The value of every setting. An empty text stands for the default that its sentence describes.
#[derive(Clone)]
#[allow(missing_docs, reason = "the catalog describes each field")]
pub struct Config {
    pub supervisor: Settings,
    pub dry_run: bool,
    pub summary_model: String,
    pub summary_provider: String,
    pub anthropic_api_key: String,
    pub anthropic_base_url: String,
    pub openclaw_home: String,
    pub claude_projects: String,
    pub claude_config_dirs: Vec<String>,
    pub agent_path_map: String,
    pub hermes_homes: Vec<String>,
    pub hermes_unit: String,
    pub hermes_bin: String,
    pub handoff_force: bool,
    pub save_standalone_facts: bool,
    pub memory_dir: String,
    pub keep_days: u64,
    pub hooks_folder: String,
    pub log_file: String,
    pub log_max_bytes: u64,
    pub log_keep: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            supervisor: Settings::default(),
            dry_run: false,
            summary_model: "claude-haiku-4-5-20251001".into(),
            summary_provider: "claude".into(),
            anthropic_api_key: String::new(),
            anthropic_base_url: String::new(),
            openclaw_home: String::new(),
            claude_projects: String::new(),
            claude_config_dirs: Vec::new(),
            agent_path_map: String::new(),
            hermes_homes: Vec::new(),
            hermes_unit: String::new(),
            hermes_bin: String::new(),
            handoff_force: false,
            save_standalone_facts: false,
            memory_dir: String::new(),
            keep_days: 3,
            hooks_folder: String::new(),
            log_file: String::new(),
            log_max_bytes: 10 << 20,
            log_keep: 3,
        }
    }
}
