//! Works out which of the bash tool's scripts a command line in a crontab or a unit runs.

use super::{SCRIPTS, Script};

/// Programs that only run the command that follows them.
const WRAPPERS: [&str; 10] =
    ["bash", "sh", "env", "exec", "flock", "nice", "ionice", "timeout", "nohup", "chronic"];
/// Commands that do no work of their own, so that they do not count as a line doing something else.
const HARMLESS: [&str; 6] = ["sleep", "cd", "true", "logger", "tee", "export"];

/// The bash tool's periodic scripts that a command line runs, and whether the line also does
/// anything else.
#[derive(Debug, Default)]
pub struct Line {
    pub scripts: Vec<&'static Script>,
    pub does_more: bool,
}

fn name_of(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

impl Line {
    /// Parses the shell command `text`. `home` is the bash tool's folder.
    pub fn read(text: &str, home: &str) -> Self {
        let (text, comment) = text.split_once(" #").unwrap_or((text, ""));
        // Replace the bash tool's folder with a fixed name, so that a space in its path does not
        // split a word.
        let text = text
            .replace(home, "/session-warden")
            .replace(['"', '\''], "")
            .replace(">&", ">")
            .replace("&>", ">");
        let is_inside = |path: &str| {
            ["/session-warden/", "WARDEN_HOME"].iter().any(|part| format!("{path}/").contains(part))
        };
        let mut line = Self::default();
        let mut is_at_home = false;
        for command in text.split([';', '&', '|', '(', ')']) {
            let words: Vec<_> =
                command.split(['>', '<']).next().unwrap_or_default().split_whitespace().collect();
            let is_argument = |word: &str| {
                WRAPPERS.contains(&name_of(word))
                    || word.contains('=')
                    || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                    || word.ends_with(".lock")
            };
            let mut words = words.into_iter().skip_while(|word| is_argument(word));
            let (Some(program), argument) = (words.next(), words.next().unwrap_or_default()) else {
                continue;
            };
            let folder = program.strip_suffix(name_of(program)).unwrap_or_default();
            let is_its = is_inside(folder)
                || is_at_home && !folder.starts_with(['/', '~', '$'])
                || folder.starts_with('$') && comment.trim().starts_with("session-warden");
            let is_it = |script: &&Script| match name_of(program) {
                "session-warden" => script.command == argument,
                name => script.name == name,
            };
            is_at_home = if program == "cd" { is_inside(argument) } else { is_at_home };
            match SCRIPTS.iter().filter(|script| script.is_periodic && is_its).find(is_it) {
                Some(script) => line.scripts.push(script),
                None => line.does_more |= !HARMLESS.contains(&name_of(program)),
            }
        }
        line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_counts_only_as_the_command_and_in_the_tools_own_folder() {
        for (text, expected) in [
            (
                "sleep 30 && /bin/bash /my home/bin/scan.sh >>/my home/log 2>&1 # session-warden-30s",
                "scan",
            ),
            (
                "(flock -n /tmp/a.lock nice -n 5 ~/session-warden/bin/doctor.sh --alert | logger -t a)&",
                "doctor",
            ),
            ("cd '/my home' && ./bin/scan.sh; bin/reflect.sh", "scan reflect"),
            ("$W/bin/scan.sh # session-warden", "scan"),
            ("bash -c \"%h/session-warden/bin/session-warden scan\"", "scan"),
            ("$HOME/session-warden/bin/cleanup-archives.sh; ~/bin/backup", "cleanup more"),
            ("/opt/antivirus/scan.sh >> /my home/state/av.log", "more"),
            ("cd /srv && ./scan.sh >> /var/log/not-session-warden.log", "more"),
            ("sha256sum /my home/bin/scan.sh", "more"),
            ("/usr/bin/session-warden scan", "more"),
        ] {
            let line = Line::read(text, "/my home");
            let found = line
                .scripts
                .iter()
                .map(|script| script.command)
                .chain(line.does_more.then_some("more"));
            assert_eq!(found.collect::<Vec<_>>().join(" "), expected, "{text}");
        }
    }
}
