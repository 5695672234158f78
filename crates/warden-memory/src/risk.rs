//! Commands that leave something half done when they are cut off.

/// A command is risky if one of its parts has all the words of a row.
const RISKY: &[&[&str]] = &[
    &["migrate"],
    &["migration"],
    &["deploy"],
    &["publish"],
    &["alembic", "upgrade"],
    &["alembic", "downgrade"],
    &["db", "push"],
    &["terraform", "apply"],
    &["terraform", "destroy"],
    &["tofu", "apply"],
    &["tofu", "destroy"],
    &["pulumi", "up"],
    &["pulumi", "destroy"],
    &["kubectl", "apply"],
    &["kubectl", "delete"],
    &["kubectl", "rollout"],
    &["helm", "install"],
    &["helm", "upgrade"],
    &["helm", "uninstall"],
    &["ansible-playbook"],
    &["docker", "push"],
    &["git", "push"],
    &["git", "rebase"],
    &["git", "reset", "--hard"],
    &["git", "filter-repo"],
    &["rm", "-rf"],
    &["rm", "-fr"],
    &["rm", "-r"],
    &["rsync", "--delete"],
    &["drop", "table"],
    &["drop", "database"],
    &["alter", "table"],
    &["delete", "from"],
    &["pg_restore"],
];
/// These only read, or only carry text.
const HARMLESS: [&str; 7] = ["cat", "echo", "grep", "rg", "ls", "tail", "session-warden"];

pub(crate) fn is_risky(command: &str) -> bool {
    command.to_lowercase().split([';', '&', '|', '\n']).any(|part| {
        let program = part.split_whitespace().next().and_then(|path| path.rsplit('/').next());
        let is_gap = |c: char| !(c.is_alphanumeric() || c == '-' || c == '_');
        let words: Vec<_> = part.split(is_gap).collect();
        !program.is_some_and(|program| HARMLESS.contains(&program))
            && RISKY.iter().any(|row| row.iter().all(|word| words.contains(word)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_changes_the_world_is_risky_and_what_looks_at_it_is_not() {
        for risky in [
            "cd infra && terraform apply",
            "./deploy.sh",
            "rake db:migrate",
            "psql -c 'DROP TABLE a'",
        ] {
            assert!(is_risky(risky), "{risky}");
        }
        for harmless in
            ["terraform plan", "grep -r deploy .", "git status; echo push", "cargo test"]
        {
            assert!(!is_risky(harmless), "{harmless}");
        }
    }
}
