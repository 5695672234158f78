use std::borrow::Cow;
use std::collections::HashMap;

use serde::de::IgnoredAny;
use warden_core::EventSink;

use super::Format;

/// Limits the bytes parsed while salvaging a line to this many times its length. Every `{"` is
/// tried as the start of a record, so a line that is all braces needs the bound.
const MAX_WORK_FACTOR: usize = 16;

/// Recovers records from a line that does not parse as one record. It may be a torn write with the
/// next record appended, several records, or a record among NULs or with bytes that are not UTF-8.
pub(super) fn records(
    line: &[u8],
    format: &dyn Format,
    memo: &mut String,
    sink: &mut dyn EventSink,
) {
    let text = String::from_utf8_lossy(line);
    let mut lost = matches!(text, Cow::Owned(_));
    let mut budget = text.len().saturating_mul(MAX_WORK_FACTOR);
    let mut at = 0;
    let mut used_up_to = 0;
    while let Some(found) = memchr::memmem::find(&text.as_bytes()[at..], b"{\"") {
        let start = at + found;
        let mut objects = serde_json::Deserializer::from_str(&text[start..])
            .into_iter::<HashMap<String, IgnoredAny>>();
        let (keys, length) = match objects.next() {
            Some(Ok(keys)) => (Some(keys), objects.byte_offset()),
            Some(Err(error)) => (None, error.column()),
            None => break,
        };
        // An object that follows unparsed text is probably nested in a torn record, so it counts
        // only if it has all the keys of a record.
        let stands_alone = text[used_up_to..start].trim_ascii().is_empty();
        let is_record = keys.as_ref().is_some_and(|keys| {
            stands_alone || format.record_keys().iter().all(|key| keys.contains_key(*key))
        });
        at = start + if keys.is_some() { length } else { 1 };
        if is_record && format.parse(&text[start..at], memo, sink) {
            lost |= !stands_alone;
            used_up_to = at;
        }
        let Some(left) = budget.checked_sub(length) else { break };
        budget = left;
    }
    if lost || !text[used_up_to..].trim_ascii().is_empty() {
        sink.damaged();
    }
}
