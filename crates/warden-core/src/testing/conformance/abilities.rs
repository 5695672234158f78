//! Conformance checks for a runtime's `Memory`, `Models` and `Wiring`.

use std::collections::BTreeSet;

use super::{Case, Conformance, Outcome, ensure, ensure_not_found};
use crate::{Memory, Models, SessionKey, Slot, Wiring};

pub fn check(case: &Case<'_>, report: &mut Conformance) {
    match case.runtime.memory() {
        Some(memory) => {
            let asks =
                "each slot can be filled and emptied, twice over, within a budget above zero";
            report.rule("slots-can-be-rewritten", asks, slots(memory, &case.subject.key));
        }
        None => report.skipped.push("memory"),
    }
    match case.runtime.models() {
        Some(models) => {
            let missing = ensure_not_found(models.chain("no-such-agent"));
            report.rule(
                "unknown-agent-is-not-found",
                "such an agent fails with `NotFound`",
                missing,
            );
            let asks = "`set_chain` changes the model of that agent, and of no other";
            report.rule("model-is-set-for-one-agent", asks, sets_one_model(case, models));
        }
        None => report.skipped.push("models"),
    }
    match case.runtime.wiring() {
        Some(wiring) => {
            let asks = "a dry run changes nothing, and a repeated call finds nothing to do";
            report.rule("wiring-is-repeatable", asks, repeatable(wiring));
        }
        None => report.skipped.push("wiring"),
    }
}

fn slots(memory: &dyn Memory, chat: &SessionKey) -> Outcome {
    ensure(memory.layout(chat)?.budget > 0, || "the budget is zero".into())?;
    for text in [Some("A handoff."), Some("Another, \"quoted\"\non two lines."), None, None] {
        memory.publish(chat, Slot::Current, text)?;
        memory.publish(chat, Slot::Standby, text)?;
    }
    Ok(())
}

fn sets_one_model(case: &Case<'_>, models: &dyn Models) -> Outcome {
    let agent = &case.subject.key.agent;
    let others: BTreeSet<_> =
        case.chats.iter().map(|chat| &chat.key.agent).filter(|other| *other != agent).collect();
    let chains = || others.iter().map(|other| models.chain(other).ok()).collect::<Vec<_>>();
    let old = models.chain(agent)?;
    let others_before = chains();
    for chain in [vec!["made-up/model".to_owned()], old].into_iter().filter(|c| !c.is_empty()) {
        models.set_chain(agent, &chain)?;
        let read = models.chain(agent)?;
        ensure(read == chain, || format!("{chain:?} was read back as {read:?}"))?;
        ensure(chains() == others_before, || "another agent's model changed".into())?;
    }
    Ok(())
}

fn repeatable(wiring: &dyn Wiring) -> Outcome {
    let calls: [(_, &dyn Fn(bool) -> _); 2] =
        [("install", &|dry| wiring.install(dry)), ("uninstall", &|dry| wiring.uninstall(dry))];
    for (name, call) in calls {
        let planned = call(true)?;
        let done = call(false)?;
        let again = call(false)?;
        ensure(planned == done, || format!("`{name}` planned {planned:?} and did {done:?}"))?;
        ensure(again.is_empty(), || format!("a second `{name}` did {again:?}"))?;
    }
    Ok(())
}
