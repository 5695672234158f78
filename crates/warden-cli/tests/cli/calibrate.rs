//! The forecast, held to made-up histories whose answers are known.

use serde_json::json;

use crate::burn::{call, transcript};
use crate::*;

const START: i64 = 1_772_452_800;

fn time(minute: i64) -> String {
    warden_core::Timestamp::from_second(START + 60 * minute).unwrap().to_string()
}

/// A window that begins at `start`, with a call of `output` each minute, and then two refusals.
fn run_into_wall(warden: &Warden, start: i64, minutes: i64, output: u64) {
    let calls = (start + 1..=start + minutes)
        .map(|minute| call(&time(minute), &time(minute), "claude-opus-4-6", output));
    let refusals = [1, 9].map(|later| {
        let message = json!({"role": "assistant", "model": "<synthetic>", "content": [{"type": "text", "text": "You've hit your limit"}]});
        let line = json!({"type": "assistant", "timestamp": time(start + minutes + later), "isApiErrorMessage": true,
            "error": "rate_limit", "quotaLimits": {"resetsAt": START + 60 * (start + 300)}, "message": message});
        format!("{line}\n")
    });
    transcript(warden, &start.to_string(), &calls.chain(refusals).collect::<String>());
}

#[test]
fn a_steady_pace_is_foretold_and_each_wall_is_sized_by_the_others() {
    let warden = Warden::empty();
    run_into_wall(&warden, 0, 100, 1000);
    let alone = warden.json(&["calibrate"]);
    assert_eq!(json!([alone["walls"][0]["refusals"], alone["walls_scored"]]), json!([2, 0]));
    let in_use =
        json!({"trailing_seconds": 900, "in_use": true, "forecasts": 94, "median_error": 0.0});
    assert_eq!(alone["accuracy"][2], in_use);

    run_into_wall(&warden, 1000, 100, 1000);
    run_into_wall(&warden, 2000, 50, 2000);
    run_into_wall(&warden, 3000, 20, 1000);
    let by_the_minute = json!({"type": "assistant", "timestamp": time(10), "isApiErrorMessage": true, "error": "rate_limit",
        "message": {"content": [{"type": "text", "text": "API Error: Request rejected (429)"}]}});
    transcript(&warden, "burst", &by_the_minute.to_string());
    let report = warden.json(&["calibrate"]);
    let leads: Vec<_> =
        report["walls"].as_array().unwrap().iter().map(|wall| &wall["lead_seconds"]).collect();
    assert_eq!(json!(leads), json!([300, 300, 300, null]));
    let shown = warden.ok(&["calibrate", "--diagnose"]);
    for expected in ["(estimate): 3 of 4.", "5 min ahead", "20%", "accounts for too little"] {
        assert!(shown.contains(expected), "{expected} in {shown}");
    }
    assert_eq!(warden.with("BURN_PLAN_BUDGET", "1m").json(&["calibrate"])["walls_warned"], 0);
}

#[test]
fn a_changing_pace_shows_as_error_and_an_empty_history_as_none() {
    let warden = Warden::empty();
    transcript(&warden, "empty", "");
    assert!(warden.ok(&["calibrate", "--diagnose"]).contains("No rate limit was hit"));
    // Each five minutes consume twice what those before them did.
    let output = |minute: i64| (1000.0 * 2_f64.powf(minute as f64 / 5.0)) as u64;
    let calls =
        (0..40).map(|minute| call(&time(minute), &time(minute), "claude-opus-4-6", output(minute)));
    transcript(&warden, "rising", &calls.collect::<String>());
    assert_eq!(warden.json(&["calibrate"])["accuracy"][0]["median_error"], 0.5);
}
