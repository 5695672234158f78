//! Finds secrets by the name that they are assigned to, as in `DB_PASSWORD=…` or `"apiKey": "…"`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;
use warden_core::text::is_among;

use super::pattern;
use super::values::{VALUE, has_digit, is_placeholder, is_reference, looks_random, unquoted};

/// Words that can end a name without changing what it names, as `BASE` does in `SECRET_KEY_BASE`.
const QUALIFIERS: &str = "base value b64 base64 prod production dev staging test live old new";
/// Words before "key" that make it a secret, as in `api_key`.
const SECRET_KEYS: &str = "api access secret private auth signing encryption master license account app client admin service";
/// Words before "key" that show that it is not a secret, as in `sort_key`.
const PLAIN_KEYS: &str = "partition sort primary foreign cache hash range public publishable idempotency \
    object row group storage index id shard routing map lookup meta query config";
/// Words before "token" that show that it is not a secret, as in `eos_token`.
const PLAIN_TOKENS: &str = "pad eos bos unk sep cls mask special stop start end first last next prev page max per cancel cancellation";

/// Matches an assignment to a name that may be a secret's. It captures the name, the separator and
/// the value.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?i:pass|pwd|secret|token|key|credential|auth|salt|sig)\w*";
    let joints = [
        // A `name` and `value` pair, as in XML attributes or an entry of Kubernetes's `env`.
        r#"["']?,?\s+["']?value["']?[=:] *"#,
        r#"["']?\]?(?:: ?[\w&]+)? *(?::=|=>|=) *"#,
        r#"["']?\**:\**[ \t]*`?"#,
        r#"["'], *|\("#,
    ];
    pattern(&format!(r"({name})(?:({}){VALUE}|(>)([^<\n]+)</)", joints.join("|")))
});

/// The kind of secret that a name suggests.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A password. A person may have chosen it, so it can be a plain word.
    Password,
    /// A token or a key.
    Token,
    /// A name that only sometimes holds a secret, so the value has to look like one too.
    Doubtful,
}

/// Splits a name in any style, such as `camelCase` or `SNAKE_CASE`, into lower-case words.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in name.chars() {
        if c.is_ascii_uppercase() && spaced.ends_with(|last: char| last.is_ascii_lowercase()) {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphabetic() { c } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_ascii_lowercase).collect()
}

/// Whether `name` looks like an environment variable or an `X-` HTTP header.
fn is_variable(name: &str) -> bool {
    !name.contains(char::is_lowercase) || name.starts_with("X-") || name.starts_with("x-")
}

/// The kind of secret that `name` suggests, if any, and the last word of the name apart from
/// qualifiers.
fn kind_of(name: &str) -> Option<(Kind, String)> {
    let mut words = words_of(name);
    while words.len() > 1 && words.last().is_some_and(|last| is_among(QUALIFIERS, last)) {
        words.pop();
    }
    let last = words.pop()?;
    let ends_in = |endings: &str| endings.split(' ').any(|ending| last.ends_with(ending));
    let follows = |list: &str| words.last().is_some_and(|word| is_among(list, word));
    let is_short_form = is_among("pass pwd", &last);
    let kind = match last.strip_suffix("key") {
        _ if ends_in("password passwd passphrase secret") => Kind::Password,
        _ if is_short_form && (name == "Pwd" || is_variable(name) && !words.is_empty()) => {
            Kind::Password
        }
        _ if ends_in("token") && follows(PLAIN_TOKENS) => return None,
        _ if ends_in("token credential credentials") || is_short_form && !words.is_empty() => {
            Kind::Token
        }
        Some("") if follows(PLAIN_KEYS) => return None,
        Some("") if follows(SECRET_KEYS) || is_variable(name) => Kind::Token,
        Some(start) if is_among(SECRET_KEYS, start) => Kind::Token,
        _ if is_short_form || is_among("key auth salt sig signature", &last) => Kind::Doubtful,
        _ if words.iter().any(|word| is_among("secret password token", word)) => Kind::Doubtful,
        _ => return None,
    };
    Some((kind, last))
}

pub fn is_secret_name(name: &str) -> bool {
    kind_of(name).is_some_and(|(kind, _)| kind != Kind::Doubtful)
}

/// Whether `value` is a secret. `joint` is the separator between `name` and `value`, and `rest` is
/// the text after the value.
fn is_secret(name: &str, joint: &str, value: &str, rest: &str) -> bool {
    let Some((kind, telling_word)) = kind_of(name) else { return false };
    let inner = unquoted(value);
    let is_quoted = inner != value;
    // In a shell or a `.env` file, a value such as `john.doe` is a literal and not a field access.
    let is_literal = is_variable(name)
        && joint == "="
        && !value.contains(['(', '[', '/'])
        && !value.contains("env.");
    if is_placeholder(value) || !is_quoted && !is_literal && is_reference(value) {
        return false;
    }
    let is_made_up = has_digit(inner) && inner.len() >= 6 || looks_random(inner);
    // A value that repeats its name is usually not a secret, as in `token=access_token` or
    // `"password": "Enter your password"`.
    let repeats_name = !has_digit(inner) && words_of(inner).contains(&telling_word);
    let is_argument = joint.ends_with('(') || joint.trim_end().ends_with(',');
    let ends_line = matches!(
        rest.trim_start_matches([' ', '\t']).chars().next(),
        None | Some('\r' | '\n' | '#' | '`')
    );
    match kind {
        Kind::Doubtful => {
            has_digit(inner) && looks_random(inner) && !inner.contains([' ', '/', ':'])
        }
        _ if is_argument => is_quoted && is_made_up && !inner.contains(' '),
        _ if is_variable(name) && (joint == "=" || is_quoted || ends_line) => true,
        _ if repeats_name => false,
        _ if is_quoted || joint == "=" || joint == ">" => true,
        Kind::Password => is_made_up || ends_line,
        Kind::Token => is_made_up && !inner.contains("::"),
    }
}

/// The byte ranges of the secrets in `text` that are assigned to a secret's name.
pub fn find(text: &str) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    let mut from = 0;
    while let Some(found) = ASSIGNMENT.captures_at(text.as_bytes(), from) {
        let mut groups = found.iter().skip(1).flatten().map(|group| group.range());
        let (Some(name), Some(joint), Some(mut value)) =
            (groups.next(), groups.next(), groups.next())
        else {
            break;
        };
        let is_of_name = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        let start = text[..name.start].trim_end_matches(is_of_name).len();
        // Punctuation that closes a statement or a list is not part of an unquoted value.
        value.end = value.start + text[value.clone()].trim_end_matches([',', ';', ')', '}']).len();
        let name = text[start..name.end].trim_start_matches('-');
        if is_secret(name, &text[joint], &text[value.clone()], &text[value.end..]) {
            // An `&` ends a value only in a URL or a form, where a name and `=` follow it.
            // Otherwise the secret goes on past the `&`.
            let rest = text[value.end..]
                .split([' ', '\t', '\r', '\n', '"', '\''])
                .next()
                .unwrap_or_default();
            if rest.starts_with('&') && !rest.starts_with("&&") && !rest.contains('=') {
                value.end += rest.len();
            }
            from = value.end;
            secrets.push(value);
        } else {
            // The value may contain another assignment, so search it too, but only its last 500
            // bytes. Searching all of a long value again would be quadratic.
            from = value.start.max(value.end.saturating_sub(500));
        }
    }
    secrets
}
