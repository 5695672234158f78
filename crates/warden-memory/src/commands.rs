//! Classifies shell commands: whether one only reads, checks the work, or changes something.

use warden_core::text::{is_among, one_line};

/// Programs that change nothing, or only pass text along.
const READERS: &str = "cat echo printf grep egrep rg ag ls ll tail head find fd wc sort uniq cut tr \
    awk jq yq diff cmp pwd cd which type file stat du df ps pgrep lsof env printenv date sleep \
    true false test [ [[ tree less more column xargs basename dirname realpath readlink export set \
    source . for done fi dig nslookup ping whoami id uname nl od xxd strings session-warden";
/// The subcommands of `git`, `gh`, `docker` and similar programs that count as only reading.
const READ_ONLY_SUBCOMMANDS: &str = "status log diff show list ls view get describe inspect ps logs info checks \
    blame grep fetch rev-parse rev-list ls-files ls-tree ls-remote cat-file merge-base reflog \
    branch remote config add watch search help --help --version version images doc";
/// Words that mark a command as a run of tests, a linter or a build.
const CHECKS: &str = "test tests pytest jest vitest nextest unittest rspec phpunit lint eslint ruff \
    clippy golangci-lint mypy pyright tsc typecheck check vet build xcodebuild ci";
/// Shell keywords and wrappers that can come before the name of a program.
const PREFIXES: &str = "do then else if while ! time sudo command exec";

/// Commands that leave something half done when they are cut off. A command matches a row if it
/// contains all of that row's words.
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

/// The kinds of command, ordered from the least worth reporting to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CommandKind {
    /// Reads or searches.
    Look,
    /// Fits none of the other kinds.
    Other,
    /// Runs tests, a linter or a build.
    Check,
    /// Commits, or acts on a pull request or an issue.
    Milestone,
    /// Pushes, deploys, migrates or deletes.
    Risky,
}

/// One program with its arguments, out of a command that may run several.
pub(crate) struct Part {
    pub sort: CommandKind,
    /// The program and its arguments, up to the first redirection or message text (`-m`, `--body`).
    pub text: String,
    /// Whether the output is piped to another program, which hides this program's exit code.
    pub is_piped: bool,
}

pub(crate) fn is_risky(command: &str) -> bool {
    parts(command).iter().any(|part| part.sort == CommandKind::Risky)
}

/// Splits a shell command at each unquoted `;`, `|`, `&` and line break, and classifies the parts.
pub(crate) fn parts(command: &str) -> Vec<Part> {
    let script = without_here_documents(command);
    let mut parts = Vec::new();
    let mut start = 0;
    let mut quote = None;
    let mut before = ' ';
    for (at, c) in script.char_indices() {
        match quote {
            _ if before == '\\' && quote != Some('\'') => {}
            Some(open) => quote = (c != open).then_some(open),
            None if c == '"' || c == '\'' => quote = Some(c),
            None if matches!(c, ';' | '|' | '\n') || c == '&' && before != '>' => {
                let is_piped = c == '|' && !script[at + 1..].starts_with('|');
                parts.extend(part(&script[start..at], is_piped));
                start = at + 1;
            }
            None => {}
        }
        before = c;
    }
    parts.extend(part(&script[start..], false));
    parts
}

fn without_here_documents(command: &str) -> String {
    let mut script = String::new();
    let mut awaited_end = None;
    for line in command.lines() {
        if let Some(end) = awaited_end {
            awaited_end = (line.trim() != end).then_some(end);
            continue;
        }
        let marker = line.split_once("<<").and_then(|(_, rest)| rest.split_whitespace().next());
        awaited_end = marker.map(|end| end.trim_matches(['-', '\'', '"']));
        awaited_end.take_if(|end| !end.starts_with(char::is_alphabetic));
        script.extend([line, "\n"]);
    }
    script
}

fn part(text: &str, is_piped: bool) -> Option<Part> {
    let is_prefix = |word: &&str| is_among(PREFIXES, word) || word.contains('=');
    let mut words: Vec<_> =
        text.trim_matches(['(', ')', ' ', '\t']).split_whitespace().skip_while(is_prefix).collect();
    if let ["git", "-C", _, _, ..] = words[..] {
        words.drain(1..3);
    }
    let program = words.first().filter(|first| !first.starts_with('#'))?.rsplit('/').next()?;
    let ends_the_gist = |word: &&str| {
        word.starts_with(['>', '<'])
            || word.starts_with("2>")
            || is_among("-m -am -qm -qam -F --body --title", word)
    };
    let gist: Vec<_> = words.iter().copied().take_while(|word| !ends_the_gist(word)).collect();
    let sort = sort_of(program, &words, &gist);
    Some(Part { sort, text: one_line(&gist.join(" "), 100), is_piped })
}

/// Classifies one run of `program`. `words` is its whole command line, and `gist` is the part
/// before any redirection or message text.
fn sort_of(program: &str, words: &[&str], gist: &[&str]) -> CommandKind {
    let has = |list: &str, words: &[&str]| words.iter().any(|word| is_among(list, word));
    let writes_a_file =
        || words.windows(2).any(|pair| has("> >>", &pair[..1]) && pair[1] != "/dev/null");
    let sends_data = || has("-X -d --data --json -f -F --method", words);
    let subcommands = &gist[..gist.len().min(3)];
    // These take a file's name, which may be spelt like a subcommand.
    let changes_files = has("rm rmdir mv cp ln mkdir touch chmod chown", &[program]);
    let edits_a_branch_or_remote = has("branch remote", subcommands)
        && has("-d -D --delete -m -M add remove rm rename set-url", words);
    match program {
        _ if is_among(READERS, program) && writes_a_file() => CommandKind::Other,
        _ if is_among(READERS, program) => CommandKind::Look,
        "sed" if !words.iter().any(|word| word.starts_with("-i")) => CommandKind::Look,
        "curl"
            if !words
                .iter()
                .any(|word| matches!(*word, "-X" | "-d" | "-F" | "--data" | "--json")) =>
        {
            CommandKind::Look
        }
        "git" if has("commit merge cherry-pick revert tag", subcommands) => CommandKind::Milestone,
        "gh" | "glab" if has("create merge comment close edit review", subcommands) => {
            CommandKind::Milestone
        }
        "gh" | "glab" if has("api", subcommands) && !sends_data() => CommandKind::Look,
        _ if has(READ_ONLY_SUBCOMMANDS, subcommands)
            && !has("npm pnpm yarn cargo uv", &[program])
            && !changes_files
            && !edits_a_branch_or_remote
            && !has_risky_words(subcommands) =>
        {
            CommandKind::Look
        }
        _ if has_risky_words(words) => CommandKind::Risky,
        "git" | "gh" | "rm" | "mv" | "cp" | "mkdir" | "chmod" | "sed" => CommandKind::Other,
        _ if gist
            .iter()
            .take(4)
            .flat_map(|word| word.split([':', '/', '.']))
            .any(|word| is_among(CHECKS, word)) =>
        {
            CommandKind::Check
        }
        _ => CommandKind::Other,
    }
}

fn has_risky_words(words: &[&str]) -> bool {
    let is_gap = |c: char| !(c.is_alphanumeric() || c == '-' || c == '_');
    let words: Vec<_> = words.iter().flat_map(|word| word.split(is_gap)).collect();
    let has = |wanted: &&str| words.iter().any(|word| word.eq_ignore_ascii_case(wanted));
    RISKY.iter().any(|row| row.iter().all(has))
}

/// The first line of the message that `command` gives to `git commit`.
pub(crate) fn commit_subject(command: &str) -> Option<String> {
    let after_commit = command.split_once("commit")?.1;
    let openings = ["m \"", "m '", "-F -"];
    let message = openings.iter().find_map(|opening| after_commit.split_once(opening))?.1;
    let line = message.lines().find(|line| !line.contains("<<") && !line.trim().is_empty())?;
    Some(one_line(line.split(['"', '\'']).next()?, 100))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_not_taken_for_a_look_because_of_a_word_in_it() {
        let only_looks = |command: &&str| parts(command)[0].sort == CommandKind::Look;
        let changes = [
            "rm logs",
            "mv config old",
            "mkdir doc",
            "git branch -D old",
            "git remote remove origin",
        ];
        assert_eq!(changes.into_iter().find(only_looks), None);
        assert!(["git branch -a", "git remote -v", "docker logs web"].iter().all(only_looks));
    }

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
