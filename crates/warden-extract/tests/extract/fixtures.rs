use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use warden_core::{Cause, EventKind, Usage, Vitals};
use warden_extract::claude::{Registered, project_folder};

use crate::{Seen, fixture};

fn expected() -> Value {
    serde_json::from_slice(&fs::read(fixture("expected.json")).unwrap()).unwrap()
}

fn calls_under(path: &Path, ending: &str, calls: &mut BTreeMap<String, Usage>) {
    if path.is_dir() {
        fs::read_dir(path)
            .unwrap()
            .for_each(|entry| calls_under(&entry.unwrap().path(), ending, calls));
    } else if path.to_str().unwrap().ends_with(ending) {
        for event in Seen::of(fs::read(path).unwrap()).events {
            if let EventKind::Usage(usage) = event.kind {
                let known = calls.entry(usage.call_id.clone()).or_default();
                if usage.context() + usage.output > known.context() + known.output {
                    *known = usage;
                }
            }
        }
    }
}

#[test]
fn usage_events_add_up_to_what_the_server_served() {
    for (ending, field) in [(".jsonl", "tokens"), (".jsonl.record", "compaction_calls")] {
        let mut calls = BTreeMap::new();
        calls_under(&fixture("projects"), ending, &mut calls);
        assert!(calls.values().all(|call| call.model.starts_with("claude-")));
        for (id, session) in expected()["sessions"].as_object().unwrap() {
            let paid: Vec<_> =
                calls.values().filter(|call| call.payer.as_ref() == Some(id)).collect();
            let sum = |part: fn(&Usage) -> u64| paid.iter().map(|call| part(call)).sum::<u64>();
            let totals = json!({
                "requests": paid.len(),
                "input_tokens": sum(|call| call.input),
                "output_tokens": sum(|call| call.output),
                "cache_creation_input_tokens": sum(|call| call.cache_write),
                "cache_read_input_tokens": sum(|call| call.cache_read),
                "cache_creation_1h_tokens": sum(|call| call.cache_write_1h),
            });
            assert_eq!(totals, session[field], "{}", session["label"]);
        }
    }
}

#[test]
fn vitals_match_every_captured_session() {
    for session in expected()["sessions"].as_object().unwrap().values() {
        let label = session["label"].as_str().unwrap();
        let path = session["transcript"].as_str().unwrap();
        assert!(path.contains(&format!("/{}/", project_folder(session["cwd"].as_str().unwrap()))));

        let seen = Seen::of(fs::read(fixture(path)).unwrap());
        let mut vitals = Vitals::default();
        let mut has_looped = false;
        for event in &seen.events {
            vitals.add(event);
            has_looped |= vitals.cycle(8).is_some_and(|cycle| cycle.is_futile);
        }
        assert_eq!(seen.damaged, 0, "{label}");
        assert_eq!(vitals.context, session["last_context_fill"].as_u64(), "{label}");
        assert_eq!(vitals.compactions, session["compactions"], "{label}");
        assert_eq!(vitals.has_open_call(), label == "killed-in-tool", "{label}");
        assert_eq!(has_looped, label == "retry-loop", "{label}");

        let error =
            vitals.error_of_last_turn().map(|error| (error.cause, error.clears_at.is_some()));
        let wanted = session["ends_in_api_error"].as_str().map(|error| match error {
            "rate_limit" => (Cause::RateLimit, true),
            _ => (Cause::Session, false),
        });
        assert_eq!(error, wanted, "{label}");
    }
}

#[test]
fn folder_names_fold_utf16_units_and_long_ones_are_hashed() {
    assert_eq!(project_folder("/é/😀_a"), "------a");
    let long = format!("/{}", "a".repeat(200));
    assert_eq!(project_folder(&long), format!("-{}-b6ymvl", "a".repeat(199)));
}

#[test]
fn the_registry_names_a_process_and_its_start() {
    let entry = Registered::parse(&fs::read(fixture("registry/12.json")).unwrap()).unwrap();
    assert_eq!((entry.pid, entry.start_ticks()), (12, Some(46559)));
}

#[test]
fn a_window_is_told_from_the_model() {
    for (model, window) in [
        ("claude-opus-5-6", Some(1_000_000)),
        ("claude-opus-4-7", Some(1_000_000)),
        ("claude-opus-4-8", Some(1_000_000)),
        ("anthropic/claude-opus-4.6", Some(200_000)),
        ("claude-opus-4-20250514", Some(200_000)),
        ("claude-3-5-haiku-20241022", Some(200_000)),
        ("claude-sonnet-4-5[1m]", Some(1_000_000)),
        ("gpt-5", None),
    ] {
        assert_eq!(warden_extract::claude::window_of(model), window, "{model}");
    }
}
