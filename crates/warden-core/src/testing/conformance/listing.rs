use std::collections::HashSet;

use super::{Case, Conformance, Outcome, ensure, ensure_not_found};
use crate::SessionState;

pub async fn check(case: &Case<'_>, report: &mut Conformance) {
    let id = case.runtime.id();
    let named = ensure(!id.kind().is_empty(), || format!("it is {:?}", id.as_str()));
    report.rule("has-an-id", "the id starts with the sort of runtime", named);

    let mut keys = HashSet::new();
    let unique = case.chats.iter().try_for_each(|chat| {
        ensure(keys.insert(&chat.key), || format!("{} is listed twice", chat.key))
    });
    report.rule("keys-are-unique", "each chat has a key of its own", unique);

    let asks = "`read_state` gives the mark and activity that the listing gave";
    report.rule("state-matches-listing", asks, matches_listing(case).await);

    let missing = ensure_not_found(case.runtime.read_state(&case.unknown_chat_key()).await);
    report.rule("unknown-chat-is-not-found", "an unknown chat fails with `NotFound`", missing);
}

async fn matches_listing(case: &Case<'_>) -> Outcome {
    let gist = |chat: &SessionState| (chat.key.clone(), chat.mark.clone(), chat.activity.clone());
    for chat in &case.chats {
        let listed = gist(chat);
        let read = gist(&case.runtime.read_state(&chat.key).await?);
        ensure(listed == read, || format!("it gave {read:?} after {listed:?}"))?;
    }
    Ok(())
}
