//! Parses the files of variables that bash would source, `thresholds.env` and `secrets.env`,
//! without running anything.

use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::str::Chars;

use warden_core::{Env, Error, Result};
use warden_host::files;
use warden_host::process::own_uid;

/// Limits how deeply quotes and `${NAME:-default}` can nest, and how many files are read through
/// includes. Real files nest two deep.
const MAX_NESTING: usize = 16;
const LONGEST_VALUE: usize = 32 << 10;
/// The most assignments that a file and its includes may have. Real files have fewer than 200.
const MOST_ASSIGNMENTS: usize = 2000;
/// The words that start shell control flow. After one of them, only a shell could tell which lines
/// take effect.
const CONTROL: [&str; 10] =
    ["if", "case", "for", "while", "until", "function", "{", "(", "return", "exit"];

type Text<'a> = Peekable<Chars<'a>>;

/// One `NAME=value` line. The value is `None` if only a shell could work it out.
pub struct Assignment {
    pub path: PathBuf,
    pub line: usize,
    pub name: String,
    pub value: Option<String>,
    pub is_exported: bool,
}

/// The result of parsing a file as if bash had sourced it.
#[derive(Default)]
pub struct Sourced {
    pub assignments: Vec<Assignment>,
    /// The file and line number of each command that was skipped.
    pub commands: Vec<(PathBuf, usize)>,
    /// The file that was read, and the files that it includes.
    pub files: Vec<PathBuf>,
    env: Env,
    /// The variables whose value only a shell could work out.
    unknown: Vec<String>,
}

impl Sourced {
    pub fn read(path: &Path, env: &Env) -> Result<Self> {
        let mut sourced = Self { env: env.clone(), ..Self::default() };
        sourced.source(path).map(|()| sourced)
    }

    fn source(&mut self, path: &Path) -> Result<()> {
        // Reading each file only once also stops a file that includes itself.
        if self.files.iter().any(|known| known == path) || self.files.len() == MAX_NESTING {
            return Ok(());
        }
        self.files.push(path.to_owned());
        for (line, text) in (1..).zip(files::read_written(path)?.unwrap_or_default().lines()) {
            let text = text.trim();
            let first = text.split_whitespace().next().unwrap_or("#");
            if self.assignments.len() > MOST_ASSIGNMENTS {
                let cause = format!("line {line}: over {MOST_ASSIGNMENTS} variables are set");
                return Err(Error::invalid(path, cause).remedy("Check that it is the right file"));
            }
            let bare = text.strip_prefix("export").filter(|_| first == "export");
            if first.starts_with('#')
                || self.assign(bare.unwrap_or(text), bare.is_some(), path, line)
            {
                continue;
            }
            let words = self.words(text);
            let words: Vec<_> = words.iter().flatten().map(String::as_str).collect();
            match words[..] {
                ["export", ref names @ ..] if names.iter().all(|name| is_name(name)) => {
                    let named =
                        self.assignments.iter_mut().filter(|found| names.contains(&&*found.name));
                    named.for_each(|found| found.is_exported = true);
                }
                ["." | "source", file]
                | ["[" | "[[", "-f" | "-r" | "-e", _, "]" | "]]", "&&", "." | "source", file] => {
                    self.source(&path.with_file_name("").join(file))?;
                }
                _ if CONTROL.contains(&first) || first.contains("()") || text.contains("<<") => {
                    let cause = format!(
                        "line {line}: only a shell could tell which of the lines after it count"
                    );
                    return Err(Error::invalid(path, cause).remedy("Write plain NAME=value lines"));
                }
                // Fail on a command that sets a `WARDEN_` variable, because skipping it would
                // silently lose the setting.
                _ if text.split([' ', '{', ';', '&']).any(assigns_warden_variable) => {
                    let cause = format!("line {line}: only a shell could tell what it sets");
                    return Err(Error::invalid(path, cause).remedy("Write plain NAME=value lines"));
                }
                _ if first.to_uppercase().starts_with("WARDEN_") => {
                    let cause = format!("line {line}: {first} has no = after it");
                    return Err(Error::invalid(path, cause).remedy("Write plain NAME=value lines"));
                }
                _ => self.commands.push((path.to_owned(), line)),
            }
        }
        Ok(())
    }

    /// Records `text` if it is an assignment, and returns whether it is one.
    fn assign(&mut self, text: &str, is_exported: bool, path: &Path, line: usize) -> bool {
        let Some((name, rest)) = text.split_once('=').filter(|(name, _)| is_name(name.trim()))
        else {
            return false;
        };
        let is_blank = rest.starts_with([' ', '\t']) && rest.trim_start().starts_with('#');
        let mut rest = rest.trim_start().chars().peekable();
        // A second assignment on the line may set a `WARDEN_` variable, which must not be lost
        // silently.
        let hides_more = text.split([' ', ';', '&']).skip(1).any(assigns_warden_variable);
        let uses_unknown = self.unknown.iter().any(|other| {
            [format!("${other}"), format!("${{{other}")].iter().any(|used| text.contains(used))
        });
        let value = match is_blank {
            true => Some(String::new()),
            // If anything but a comment follows the value, the line is a command, and the variable
            // is set only for that command.
            false => word(&mut rest, &self.env)
                .filter(|_| rest.find(|c| !c.is_whitespace()).is_none_or(|c| c == '#')),
        };
        if value.is_none() && hides_more {
            return false;
        }
        let name = name.trim().to_owned();
        let value = value.filter(|_| !uses_unknown);
        self.unknown.retain(|other| *other != name);
        self.unknown.extend(value.is_none().then(|| name.clone()));
        // `PATH` comes from the environment, so it stays exported even without `export`.
        let is_exported = is_exported || name == "PATH";
        self.env = std::mem::take(&mut self.env).with(&name, value.clone().unwrap_or_default());
        self.assignments.push(Assignment { path: path.to_owned(), line, name, value, is_exported });
        true
    }

    fn words(&self, text: &str) -> Option<Vec<String>> {
        let mut text = text.chars().peekable();
        let mut words = Vec::new();
        loop {
            while text.next_if(|c| c.is_whitespace()).is_some() {}
            match text.peek() {
                None | Some('#') => return Some(words),
                _ => words.push(word(&mut text, &self.env)?),
            }
        }
    }
}

fn assigns_warden_variable(word: &str) -> bool {
    word.starts_with("WARDEN_") && word.contains('=')
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_in_name)
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn word(text: &mut Text<'_>, env: &Env) -> Option<String> {
    expand(text, env, None, 0)
}

/// Reads `text` up to `closer`, or up to whitespace or `;` if there is no closer, and resolves
/// quotes and variables. Returns `None` if only a shell could work out the value.
fn expand(text: &mut Text<'_>, env: &Env, closer: Option<char>, depth: usize) -> Option<String> {
    let mut value = String::new();
    let deeper = Some(depth + 1).filter(|depth| *depth < MAX_NESTING)?;
    loop {
        match text.next() {
            next if next == closer => return Some(value),
            None | Some('`') => return None,
            Some(c) if closer.is_none() && (c.is_whitespace() || c == ';') => return Some(value),
            Some('\\') => match text.next()? {
                c if closer == Some('"') && !"$`\"\\".contains(c) => value.extend(['\\', c]),
                c => value.push(c),
            },
            Some('"') => value += &expand(text, env, Some('"'), deeper)?,
            Some('\'') if closer != Some('"') => loop {
                match text.next()? {
                    '\'' => break,
                    c => value.push(c),
                }
            },
            Some('$') => value += &variable(text, env, deeper)?,
            Some('~')
                if closer != Some('"')
                    && (value.is_empty() || value.ends_with(':'))
                    && text.peek().is_none_or(|c| "/: }".contains(*c)) =>
            {
                value += env.get("HOME")?
            }
            Some(c) => value.push(c),
        }
        // Limit the length, because each line such as `A=$A$A` doubles the value.
        if value.len() > LONGEST_VALUE {
            return None;
        }
    }
}

/// Expands what follows a `$`: a variable, with or without a default, or `$(id -u)`. Returns `None`
/// for any other form.
fn variable(text: &mut Text<'_>, env: &Env, depth: usize) -> Option<String> {
    if text.next_if_eq(&'(').is_some() {
        let command: String = text.take_while(|c| *c != ')').collect();
        return (command.trim() == "id -u").then(|| own_uid().to_string());
    }
    let braced = text.next_if_eq(&'{').is_some();
    let name: String = std::iter::from_fn(|| text.next_if(|c| is_in_name(*c))).collect();
    let set = env.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_owned());
    if name.is_empty() {
        return None;
    } else if !braced || text.next_if_eq(&'}').is_some() {
        return Some(set.unwrap_or_default());
    }
    let needs_content = text.next_if_eq(&':').is_some();
    text.next_if(|c| matches!(c, '-' | '='))?;
    let default = expand(text, env, Some('}'), depth)?;
    Some(set.filter(|value| !needs_content || !value.is_empty()).unwrap_or(default))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMS: &str = r#"# A=0
A=${A:-42}  # it's "fine" = `x` — naïve
B=${B:-"a b"}
export C="$HOME/${A}:$(id -u)"
D=${EMPTY-21}${EMPTY:-22}${UNSET-23}
E=
F='$A #'\ "a\b\$"
[ -f "$HOME/more.env" ] && . "$HOME/more.env"
[ -f "$HOME/none.env" ] && . "$HOME/none.env"
G=${G:-~/lost}
H=~/x#y:~/z:~a
J= # none
"#;

    #[test]
    fn the_forms_of_a_real_thresholds_file_come_to_what_bash_makes_of_them() {
        let home = tempfile::tempdir().unwrap();
        let file = home.path().join("thresholds.env");
        let folder = home.path().to_str().unwrap();
        std::fs::write(&file, FORMS).unwrap();
        std::fs::write(home.path().join("more.env"), "G='from there'\nB=later").unwrap();
        let env = Env::from_iter([
            ("HOME", folder),
            ("EMPTY", ""),
            ("E", "set"),
            ("PATH", "/usr/bin:/bin"),
        ]);

        let sourced = Sourced::read(&file, &env).unwrap();
        let ours =
            "ABCDEFGHJ".chars().map(|name| sourced.env.get(&name.to_string()).unwrap_or_default());
        let script = r#". "$0"; printf '%s\n' "$A" "$B" "$C" "$D" "$E" "$F" "$G" "$H" "$J""#;
        let mut bash = std::process::Command::new("bash");
        let printed = bash.args(["-c", script]).arg(&file).env_clear().envs(env.iter()).output();
        let printed = String::from_utf8(printed.unwrap().stdout).unwrap();
        assert_eq!(ours.collect::<Vec<_>>(), printed.lines().collect::<Vec<_>>());
        assert_eq!(sourced.commands, []);
    }
}
