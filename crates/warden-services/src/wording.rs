//! Formats an alert as the text of a message.

use warden_core::text::{one_line, printable};
use warden_core::time::{between, roughly};
use warden_core::{Alert, Timestamp};

/// What the alert is about: its chat by name, or else its agent.
pub fn subject(alert: &Alert) -> Option<&str> {
    alert.name.as_deref().or(alert.agent.as_deref())
}

pub fn title(alert: &Alert) -> String {
    let subject = subject(alert).map(|subject| format!(" · {}", one_line(subject, 200)));
    let late = alert
        .late_since
        .map(|at| format!(" · raised {} ago", roughly(between(at, Timestamp::now()))));
    format!("session-warden{}{}", subject.unwrap_or_default(), late.unwrap_or_default())
}

pub fn message(alert: &Alert) -> String {
    format!("{}\n{}", title(alert), printable(&alert.text))
}

/// Escapes each character of `text`, and shortens the result to at most `limit`, as counted by
/// `measure`. The excess is cut from the middle, because a long report ends with what to do.
pub fn fitted(
    text: &str,
    limit: usize,
    escape: impl Fn(char) -> String,
    measure: impl Fn(&str) -> usize,
) -> String {
    const GAP: &str = " … ";
    let pieces: Vec<_> = text.chars().map(escape).collect();
    let fitting = |pieces: &mut dyn Iterator<Item = &String>, mut room: usize| {
        pieces.map_while(|piece| room.checked_sub(measure(piece)).map(|left| room = left)).count()
    };
    if fitting(&mut pieces.iter(), limit) == pieces.len() {
        return pieces.concat();
    }
    let half = limit.saturating_sub(measure(GAP)) / 2;
    let head = fitting(&mut pieces.iter(), half);
    let tail = fitting(&mut pieces.iter().rev(), half);
    [pieces[..head].concat(), pieces[pieces.len() - tail..].concat()].join(GAP)
}

/// Returns the length of `text` in UTF-16 code units, which is the strictest way in which a service
/// counts characters.
pub fn utf16_units(text: &str) -> usize {
    text.encode_utf16().count()
}

/// Escapes `&`, `<` and `>` as HTML entities, for a service that would treat `<…>` as markup.
pub fn as_entity(c: char) -> String {
    match c {
        '&' => "&amp;".into(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        c => c.into(),
    }
}
