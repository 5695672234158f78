//! What `burn` shows.

use serde_json::json;

use crate::*;

const HAIKU: &str = "claude-haiku-4-5-20251001";
/// 2026-03-02T12:00:00Z, a Monday.
const NOON: &str = "1772452800";

/// The line of a reply that has nothing but `output` tokens.
pub fn call(id: &str, at: &str, model: &str, output: u64) -> String {
    let usage = json!({"input_tokens": 0, "output_tokens": output});
    let message =
        json!({"id": id, "role": "assistant", "model": model, "content": [], "usage": usage});
    format!(
        "{}\n",
        json!({"type": "assistant", "timestamp": at, "cwd": "/work/shop", "message": message})
    )
}

pub fn transcript(warden: &Warden, session: &str, lines: &str) {
    warden.home.write(format!(".claude/projects/p/{session}.jsonl"), lines);
}

fn two_sessions() -> Warden {
    let warden = Warden::empty().with("NOW", NOON);
    let small = [
        ("2026-02-28T18:20:00Z", 1000),
        ("2026-03-02T06:59:59Z", 2000),
        ("2026-03-02T07:00:01Z", 4000),
    ];
    transcript(&warden, "small", &small.map(|(at, output)| call(at, at, HAIKU, output)).concat());
    transcript(&warden, "big", &call("big", "2026-03-02T11:50:00Z", HAIKU, 36_000));
    warden
}

fn rows(warden: &Warden, flags: &str) -> String {
    let arguments: Vec<_> = ["burn"].into_iter().chain(flags.split_whitespace()).collect();
    let groups = warden.json(&arguments)["groups"].take();
    let row = |row: &Value| format!("{} {}", row["name"].as_str().unwrap(), row["consumed"]);
    groups.as_array().unwrap().iter().map(row).collect::<Vec<_>>().join(", ")
}

#[test]
fn periods_are_cut_at_the_instant_and_days_in_the_zone() {
    let warden = two_sessions();
    for (flags, expected) in [
        ("", "big 36000, small 4000"),
        ("--window 600", "big 36000"),
        ("--window 599", ""),
        ("--window all --by week", "2026-02-23 1000, 2026-03-02 42000"),
        ("--window 7d --by month", "2026-02 1000, 2026-03 42000"),
        ("--window 7d --by month --timezone Asia/Kathmandu", "2026-03 43000"),
        ("--window 7d --by month --timezone Asia/Kolkata", "2026-02 1000, 2026-03 42000"),
        ("--until 2026-02-28 --by day", "2026-02-28 1000"),
        ("--since 2026-03-02T07:00 --until 2026-03-02T08:00:00Z", "small 4000"),
        ("--by project --solo", "/work/shop 40000"),
        ("--agent other", ""),
    ] {
        assert_eq!(rows(&warden, flags), expected, "{flags}");
    }
    warden.fails(&["burn", "--window", "soon"], 1, &["--window soon"]);
    warden.fails(&["burn", "--since", "03/01"], 1, &["--since 03/01", "2026-03-01"]);
    warden.fails(&["burn", "--timezone", "Mars"], 1, &["--timezone Mars"]);
    warden.fails(&["burn", "--since", "2026-03-02", "--until", "2026-03-01"], 1, &["later than"]);
}

#[test]
fn budgets_the_subscription_and_the_projection_are_shown() {
    let warden = two_sessions().with("BURN_PLAN_BUDGET", "100k").with("BURN_WINDOW_BUDGET", "10k");
    warden.home.write(
        "session-warden/config/cost-rates.json",
        r#"{"plans": {"claude": {"monthlyUsd": 200}}}"#,
    );
    let report = warden.json(&["burn"]);
    let big = json!({"agent": "unknown", "channel": "big", "consumed": 36_000, "turns": 1, "tokens_now": 0, "last_ts": 1_772_452_200});
    assert_eq!(report["channels"][0], big);
    assert_eq!(
        json!([report["window_seconds"], report["budget_pct"], report["plan_pct"]]),
        json!([18_000, 0, 40])
    );
    assert_eq!(warden.json(&["burn", "--agent", "other"])["plan_pct"], 40);
    let five_hours = json!({
        "window": "five_hour", "estimate": true, "consumed": 40_000, "projected": 720_000,
        "biggest": big, "seconds_to_budget": 1687, "mode": "WATCH",
    });
    assert_eq!(report["projections"][0], five_hours);

    let shown = warden.ok(&["burn"]);
    for expected in [
        "unknown big    $0.18    90%  ██████████    36,000",
        "-  ···················█",
        "claude: $0.20 at list price, on a subscription of $200.00 a month",
        "The plan: 40% of its budget, 40,000 of 100,000 tokens",
        "5-hour window (estimate): 40,000 so far, 720,000 a window at this pace, at the plan's budget in 28",
        "Weekly window (estimate): 43,000 so far, 294,000 a window at this pace. 84% of it is unknown big.",
    ] {
        assert!(shown.contains(expected), "{expected} in {shown}");
    }
    assert!(!warden.ok(&["burn", "--window", "7d"]).contains("of its budget"));
}

#[test]
fn an_unknown_model_is_unpriced_until_the_user_prices_it_and_its_name_stays_text() {
    let warden = Warden::empty().with("NOW", NOON);
    transcript(&warden, "s", &call("a", "2026-03-02T11:00:00Z", "=new,\"one\"", 2_000_000));
    let ran = warden.run(&["burn"]);
    assert!(
        ran.out.contains("unpriced") && !ran.out.contains('$') && ran.err.contains("prices.json"),
        "{}",
        ran.out
    );
    let csv = || warden.ok(&["burn", "--by", "model", "--csv"]);
    let heading = "name,calls,consumed,input,output,cache_write,cache_write_1h,cache_read,cache_hit_rate,cost_usd,unpriced_calls";
    let row = r#""'=new,""one""",1,2000000,0,2000000,0,0,0,"#;
    assert_eq!(csv(), format!("{heading}\n{row},,1\n"));

    let prices = ".config/session-warden/prices.json";
    warden.home.write(
        prices,
        "\u{feff}{\"models\": {\"=new,\\\"one\\\"\": {\"in\": 1, \"out\": 3.5}}}\r\n",
    );
    assert_eq!(csv(), format!("{heading}\n{row},7.0,0\n"));
    warden.home.write(prices, "{\"models\": 3}");
    warden.fails(&["burn"], 1, &["prices.json", "line 1"]);
}

#[test]
fn a_steady_pace_under_the_budget_refills_first() {
    let warden = Warden::empty().with("NOW", NOON).with("BURN_PLAN_BUDGET", "310k");
    let times =
        (0..360).map(|minute| format!("2026-03-02T{:02}:{:02}:30Z", 6 + minute / 60, minute % 60));
    transcript(&warden, "steady", &times.map(|at| call(&at, &at, HAIKU, 1000)).collect::<String>());
    assert_eq!(warden.json(&["burn"])["projections"][0]["mode"], "NORMAL");
    assert!(warden.ok(&["burn"]).contains("refills first"));
}
