use serde_json::{Value, json};
use warden_core::testing::conformance;
use warden_core::{Activity, Counter, Liveness, Speaker};
use warden_memory::{Ending, Handoff, Observed};
use warden_tests::{fixture, json_in};

use crate::*;

fn expected(version: &str) -> Value {
    json_in(&fixture(&format!("hermes/{version}/expected.json")))
}

#[tokio::test]
async fn both_versions_keep_the_contract() {
    for version in [NEW, OLD] {
        let home = capture(version);
        let report = conformance(&open(&home)).await;
        report.assert_ok();
        assert_eq!(report.skipped, ["wakes"]);
    }
}

#[tokio::test]
async fn routes_are_the_chats() {
    for version in [NEW, OLD] {
        let home = capture(version);
        let expected = expected(version);
        let listing = open(&home).list_sessions().await.unwrap();
        let routes =
            listing.sessions.iter().map(|chat| (chat.key.channel.clone(), json!(chat.session_id)));
        assert_eq!(Value::Object(routes.collect()), expected["routes"]);
        let sessions = expected["sessions"].as_array().unwrap();
        let current = sessions.iter().find(|session| session["what"] == "dm_current").unwrap();
        let dm = &listing.sessions[0];
        assert_eq!((&dm.activity, dm.context_window), (&Activity::Idle, Some(200_000)));
        assert_eq!(dm.context_tokens, current["last_prompt_tokens"].as_u64());
    }
}

#[tokio::test]
async fn a_gateway_is_alive_only_by_pid_and_start_time() {
    let home = capture(NEW);
    let stands = async |runtime: Hermes| {
        let state = state(&runtime, &group()).await;
        (state.activity, state.process)
    };
    assert_eq!(stands(with_gateway(&home, 0)).await.1, Liveness::Gone, "it started after the turn");
    set_time(&home, "gateway.pid", 1_798_192_680);
    assert_eq!(stands(with_gateway(&home, 0)).await, (Activity::Running, Liveness::Alive(55)));
    assert_eq!(stands(with_gateway(&home, 1)).await, (Activity::Running, Liveness::Gone));
    assert_eq!(stands(open(&home)).await, (Activity::Running, Liveness::Gone));
}

#[test]
fn each_message_counts_once_and_an_undone_one_never() {
    let opening = "We are moving, OK, plan.md is, Decision: keep the, OK, the old, The proxy config, \
        OK, noted edge.conf., Ticket is INV-204,, OK, INV-204 noted., Staging is done, OK, only production, |, ";
    let closing = "Next, update the, OK, pending: edit";
    for (version, between) in [(NEW, ""), (OLD, "Check the notes, OK, the file, ")] {
        let said = dialogue(&events(&open(&capture(version)), &dm())).join(", ");
        assert_eq!(said, format!("{opening}{between}{closing}"));
    }
}

#[test]
fn the_handoff_has_what_it_must_and_nothing_that_it_must_not() {
    for version in [NEW, OLD] {
        let mut observed = Observed::default();
        events(&open(&capture(version)), &dm()).iter().for_each(|event| observed.add(event));
        let text = Handoff::build(&observed, None, Ending::Finished).render(8000);
        let wanted = &expected(version)["handoff"];
        for (list, is_there) in
            [("must_contain", true), ("only_in_compacted_rows", true), ("must_not_contain", false)]
        {
            for marker in wanted[list].as_array().into_iter().flatten() {
                assert_eq!(text.contains(marker.as_str().unwrap()), is_there, "{marker} in {text}");
            }
        }
        assert!(
            text.contains("Do not restart it yet") && !text.contains("notice omitted"),
            "{text}"
        );
    }
}

#[test]
fn a_subagent_is_told_apart_and_a_killed_turn_shows_where_it_was_written() {
    for version in [NEW, OLD] {
        let events = events(&open(&capture(version)), &group());
        let asked_by_people = |in_subagent| {
            let texts = events.iter().filter(|event| event.in_subagent == in_subagent).filter_map(
                |event| match &event.kind {
                    EventKind::Prompt(prompt) if prompt.speaker == Speaker::Person => {
                        Some(&*prompt.text)
                    }
                    _ => None,
                },
            );
            texts.collect::<Vec<_>>()
        };
        let killed = &expected(version)["killed_turn"];
        let killed = killed["user_message"].as_str().filter(|_| killed["visible_in_db"] == true);
        assert_eq!(
            asked_by_people(false),
            Vec::from_iter(["Have a subagent check the disk"].into_iter().chain(killed))
        );
        assert_eq!(asked_by_people(true), ["Report the free disk space"]);
        let ended = events.iter().any(|event| matches!(event.kind, EventKind::BackgroundEnded(_)));
        assert_eq!(ended, version == NEW);
    }
}

#[test]
fn the_counters_add_up_to_what_the_server_served() {
    for version in [NEW, OLD] {
        let home = capture(version);
        let expected = expected(version);
        let mut events = Vec::new();
        let history = open(&home).history().unwrap();
        for source in history.usage_sources().unwrap().sources {
            history.read(&source, &Cursor::default(), &mut events).unwrap();
        }
        let sum = |chosen: &dyn Fn(&Counter) -> bool| {
            events.iter().fold([0; 4], |[calls, input, cached, output], event| match &event.kind {
                EventKind::Counter(c) if chosen(c) => [
                    calls + c.calls,
                    input + c.usage.input,
                    cached + c.usage.cache_read,
                    output + c.usage.output,
                ],
                _ => [calls, input, cached, output],
            })
        };
        let served = |of: &Value| {
            ["calls", "uncached_input", "cached", "output"].map(|field| of[field].as_u64().unwrap())
        };
        for session in expected["sessions"].as_array().unwrap() {
            let own = sum(&|c| {
                c.side_task.is_none() && c.usage.call_id.contains(session["id"].as_str().unwrap())
            });
            assert_eq!(own, served(&session["served"]), "{}", session["what"]);
        }
        assert_eq!(sum(&|c| c.side_task.is_none()), served(&expected["served_main_total"]));
        let side = &expected["auxiliary_recorded_in_db"][0];
        let recorded =
            ["calls", "input", "cached", "output"].map(|field| side[field].as_u64().unwrap_or(0));
        assert_eq!(sum(&|c| c.side_task.is_some()), recorded);
    }
}

#[tokio::test]
async fn every_sort_of_home_is_found_once() {
    let home = Scratch::empty();
    for folder in
        [".hermes", ".hermes/profiles/ada", ".hermes-ada", ".hermes-ada.bak", "srv/bot", "other"]
    {
        home.write(format!("{folder}/config.yaml"), "model: one\n");
    }
    home.write(".hermes-source/README.md", "");
    let found = |chosen: &str| {
        let homes =
            Home::discover(&env(&home).with("HERMES_HOME", chosen)).into_iter().map(Hermes::new);
        let ids: Vec<_> = homes.map(|hermes| hermes.id().to_string()).collect();
        ids.join(" ").replace(home.path().to_str().unwrap(), "")
    };
    assert_eq!(found("~/.hermes-ada/"), "hermes hermes:profiles/ada hermes:ada");
    assert_eq!(found("~/srv/bot"), "hermes hermes:profiles/ada hermes:ada hermes:/srv/bot");
    let unused = open(&home).list_sessions().await.unwrap();
    assert_eq!((unused.sessions.len(), unused.problems), (0, vec![]));
}
