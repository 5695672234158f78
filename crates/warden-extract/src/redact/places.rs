//! Finds secrets by where they appear: in a header, a URL, a command or an SQL statement.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;
use warden_core::text::is_among;

use super::values::{QUOTED, VALUE, has_digit, is_placeholder, looks_random, unquoted};
use super::{first_group, pattern};

/// Words that follow the name of an option in a sentence about that option, and so are not its
/// value.
const PROSE: &str = "a an and are argument as but by flag flags for from header if in instead is it of \
    option options or parameter so that the to token was when which with";

/// A context in which a secret can appear, and the test for a value found there.
struct Place {
    /// Matches the context. The first capture group that takes part in the match is the candidate
    /// secret.
    pattern: Regex,
    is_secret: fn(&str) -> bool,
}

/// Whether `value` can be an option's argument, and is neither another option nor a word of prose.
fn is_argument(value: &str) -> bool {
    !value.starts_with('-') && !is_among(PROSE, value.trim_end_matches([',', '.']))
}

/// Whether the `value` after `Authorization:` is a credential, and not the plain words of a
/// sentence.
fn is_credential(value: &str) -> bool {
    let last = value.rsplit(' ').next().unwrap_or(value);
    let is_word =
        last.bytes().skip(1).all(|byte| byte.is_ascii_lowercase() || b",.".contains(&byte));
    !is_placeholder(last) && (has_digit(last) || !is_word && last != value || looks_random(last))
}

/// Whether the `value` after a phrase such as "the password is" looks like a secret. A plain word,
/// or the name of a format such as `base64`, is just part of the sentence.
fn is_secret_in_prose(value: &str) -> bool {
    let letters = value.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    has_digit(value)
        && unquoted(value).len() >= 6
        && value.contains(char::is_alphabetic)
        && !is_among("base sha md utf aes rsa hs rs es oauth argon pbkdf", letters)
}

static PLACES: LazyLock<[Place; 7]> = LazyLock::new(|| {
    // Matches what can come between a program and the option of interest: at most one plain
    // argument, and other options.
    let rest = r"(?: +[^\s|;&,-][^\s|;&,]*)?(?: +-[^\s|;&]+(?: +[^\s|;&-][^\s|;&]*)?)*? +";
    let commands = [
        format!(r"(?:mysql\w*|mariadb[\w-]*|7z){rest}-p{VALUE}"),
        format!(
            r"(?:sshpass|mongo\w*|(?:docker|podman|helm|az|oc|registry) login){rest}-p *{VALUE}"
        ),
        format!(r"redis-cli{rest}-a +{VALUE}"),
        format!(r"(?:sqlcmd|zip|unzip|mosquitto_[ps]ub){rest}-P *{VALUE}"),
        format!(r"ldap\w+{rest}-w +{VALUE}"),
        r#"curl [^\n|;&]*?(?:-[uU]|--(?:proxy-)?user)[ =]*["']?[^\s:]+:([^\s"']+)"#.into(),
        format!(
            r"echo +(?:-n +)?{VALUE} *\| *(?:sudo -S|(?:sudo )?chpasswd|[^\n|]*--password-stdin)"
        ),
        format!(r"htpasswd +-\w*b\w* +(?:\S+ +)?\S+ +{VALUE}(?mR:$)"),
        r#"(?:smbclient|rpcclient) [^\n]*-U *[^\s%]+%([^\s"']+)"#.into(),
        r#"getConnection\([^\n,]+, *[^\n,]+, *("[^"\n]+")"#.into(),
        format!(r"define\(.\w*(?:PASSWORD|SECRET|_KEY|_SALT|TOKEN)., *{QUOTED}"),
        // A YAML block scalar, and then a Wi-Fi network's pre-shared key.
        r"(?i:password|secret|token): [|>]-?\s*\n +(\S+)".into(),
        format!(r"\b(?:wpa-)?psk={VALUE}"),
        format!(r"-pass(?:in|out)? +pass:{VALUE}"),
        format!(r"login +\S+\s+password +{VALUE}"),
        // A line of `.pgpass`.
        r"(?m:^)[\w.*-]+:(?:5432|\*):[\w*-]+:[\w*-]+:(\S+)".into(),
        format!(r"(?:requirepass|masterauth) +{VALUE}"),
    ];
    let option = r"(?:--[a-z-]*|\bconfig(?:ure)? set +[\w.-]*)(?i:secret|token|pass(?:word|wd|phrase)?|(?:api|access|secret|private)[_-]?key)";
    let schemes = "Basic|Bearer|Bot|Token|Digest|Negotiate|ApiKey|Key";
    [
        (commands.join("|") + &format!("|{option} +{VALUE}"), is_argument as fn(&str) -> bool),
        (
            format!(r#"(?i)authorization["']?(?::| =)[ \t]*["']?((?:(?:{schemes}) +)?[^\s"'`]+)"#),
            is_credential,
        ),
        (r"\bBearer +([\w.~+/=-]{16,})|://([\w-]{20,})@".into(), looks_random),
        (r#"(?i)cookie["']?:[ \t]*["']?([\w.-]+=[^\s"';]+(?:; [\w.-]+=[^\s"';]+)*)"#.into(), |_| true),
        // In `localhost:3000?email=a@b`, what looks like a password is a port and a query.
        (r#"://[^\s/:@?#"]*:([^\s/"]+|[^\s"@]+)@"#.into(), |value| {
            !value.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(['?', '#', '/'])
        }),
        (
            r#"(?i)(?:identified (?:with \w+ )?by|(?:with|login|encrypted) password|(?-i:PASSWORD)) +('[^'\n]+'|"[^"\n]+")"#.into(),
            |_| true,
        ),
        (
            format!(r"(?i)\b(?:pass(?:word|phrase)|secret|token|api key)(?: for [\w@.-]+)? (?:is|was|to):? +{VALUE}"),
            is_secret_in_prose,
        ),
    ]
    .map(|(source, is_secret)| Place { pattern: pattern(&source), is_secret })
});

/// The byte ranges of the secrets in `text` that are recognised by where they appear.
pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    PLACES.iter().flat_map(move |place| {
        let candidates = place.pattern.captures_iter(text.as_bytes());
        candidates.map(|found| first_group(&found)).filter(|at| {
            text.get(at.clone())
                .is_some_and(|value| !is_placeholder(value) && (place.is_secret)(value))
        })
    })
}
