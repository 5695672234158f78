//! Files of variables that bash would source: `thresholds.env` and `secrets.env`. Nothing is run.

use std::iter::Peekable;
use std::str::Chars;

use warden_core::Env;

/// Defaults can hold defaults. Real files go two deep.
const MAX_NESTING: usize = 16;

/// `NAME=value` on a line. The value is `None` if only a shell could work it out.
pub struct Assignment {
    pub line: usize,
    pub name: String,
    pub value: Option<String>,
}

/// The assignments in `text`. Other lines are passed over.
pub fn assignments(text: &str, env: &Env) -> Vec<Assignment> {
    let (mut env, mut found) = (env.clone(), Vec::new());
    for (line, text) in (1..).zip(text.lines()) {
        let Some((name, rest)) = text.trim().trim_start_matches("export ").split_once('=') else {
            continue;
        };
        let name = name.trim();
        if !name.is_empty() && name.chars().all(is_name) {
            let mut rest = rest.trim_start().chars().peekable();
            let value = match rest.peek() {
                Some('#') => Some(String::new()),
                // Anything but a comment after the value would make it a command's variable.
                _ => expand(&mut rest, &env, None, 0)
                    .filter(|_| rest.find(|c| !c.is_whitespace()).is_none_or(|c| c == '#')),
            };
            env = env.with(name, value.clone().unwrap_or_default());
            found.push(Assignment { line, name: name.to_owned(), value });
        }
    }
    found
}

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The text up to `closer`, or up to a space, with quotes and variables resolved.
fn expand(
    text: &mut Peekable<Chars<'_>>,
    env: &Env,
    closer: Option<char>,
    depth: usize,
) -> Option<String> {
    let (mut value, deeper) =
        (String::new(), Some(depth + 1).filter(|depth| *depth < MAX_NESTING)?);
    loop {
        match text.next() {
            next if next == closer => return Some(value),
            None | Some('`') => return None,
            Some(c) if closer.is_none() && (c.is_whitespace() || c == ';') => return Some(value),
            Some('\\') => value.push(text.next()?),
            Some('"') => value += &expand(text, env, Some('"'), deeper)?,
            Some('\'') if closer != Some('"') => loop {
                match text.next()? {
                    '\'' => break,
                    c => value.push(c),
                }
            },
            Some('$') => value += &variable(text, env, deeper)?,
            Some(c) => value.push(c),
        }
    }
}

fn variable(text: &mut Peekable<Chars<'_>>, env: &Env, depth: usize) -> Option<String> {
    let braced = text.next_if_eq(&'{').is_some();
    let name: String = std::iter::from_fn(|| text.next_if(|c| is_name(*c))).collect();
    let set = (!name.is_empty()).then(|| env.get(&name).map(str::to_owned))?;
    if !braced || text.next_if_eq(&'}').is_some() {
        return Some(set.unwrap_or_default());
    }
    text.next_if_eq(&':');
    text.next_if(|c| matches!(c, '-' | '='))?;
    let default = expand(text, env, Some('}'), depth)?;
    Some(set.unwrap_or(default))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_of_a_real_thresholds_file_are_read() {
        let text = "# A=0\nA=${A:-42}  # it's \"fine\" = `x`\r\nB=${B:-\"a b\"}\nexport C=\"$HOME/${A}\"\n\
            D=${SET-21}\nE=\nF='$A #'\n[ -f \"x\" ] && . \"x\"\nG=$(id -u)\nH=a b\nI=\"open\nJ= # none";
        let env = Env::from_iter([("HOME", "/h"), ("SET", "7")]);
        let found: Vec<_> = (assignments(text, &env).into_iter())
            .map(|found| format!("{}={}", found.name, found.value.unwrap_or("?".into())))
            .collect();
        assert_eq!(
            found,
            ["A=42", "B=a b", "C=/h/42", "D=7", "E=", "F=$A #", "G=?", "H=?", "I=?", "J="]
        );
    }
}
