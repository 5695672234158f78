//! Facts about how the bash tool was configured for the runtimes.

/// The path settings that the bash tool needs, each with its usual value. session-warden finds
/// these paths by itself, along with any further profiles, so `migrate` does not copy them.
pub const FOUND_ANYWAY: [(&str, &str); 3] = [
    ("openclaw_home", "~/.openclaw"),
    ("claude_projects", "~/.claude/projects"),
    ("hermes_bin", "~/hermes-agent/venv/bin/hermes"),
];

/// The bash tool's OpenClaw plugins. Each comes with our command that replaces it, and the setting
/// that turns the replacement on.
pub const PLUGINS: [(&str, &str, Option<&str>); 3] = [
    ("fleet-rate-guard", "rate-guard", Some("openclaw_quiet_limits_seconds")),
    ("error-humanizer", "rate-guard", Some("openclaw_plain_errors")),
    ("harvest-skill-actions", "harvest-skills", None),
];
