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
        ("--by day", "2026-02-28 1000, 2026-03-02 42000"),
        ("--by month --project SHOP/", "2026-02 1000, 2026-03 42000"),
        ("--by month --project shoe", ""),
        ("--by day,session", "2026-02-28 small 1000, 2026-03-02 big 36000, 2026-03-02 small 6000"),
        ("--by session,day", "big 2026-03-02 36000, small 2026-02-28 1000, small 2026-03-02 6000"),
        ("--since today", "big 36000, small 6000"),
        ("--since 1w --until yesterday", "small 1000"),
        ("--since 1h", "big 36000"),
        ("--window today --timezone America/Denver", "big 36000, small 4000"),
        ("--window yesterday --timezone America/Denver", "small 2000"),
    ] {
        assert_eq!(rows(&warden, flags), expected, "{flags}");
    }
    warden.fails(&["burn", "--window", "soon"], 1, &["--window soon"]);
    warden.fails(&["burn", "--since", "03/01"], 1, &["--since 03/01", "2026-03-01"]);
    warden.fails(&["burn", "--timezone", "Mars"], 1, &["--timezone Mars"]);
    warden.fails(&["burn", "--since", "2026-03-02", "--until", "2026-03-01"], 1, &["later than"]);
    warden.fails(&["burn", "--since", "2026"], 1, &["--since 2026", "yesterday or 7d"]);
    warden.fails(&["burn", "--by", "day,modle"], 1, &["`modle`", "--by day,model"]);
    warden.fails(&["burn", "--by", "day,day"], 1, &["two different"]);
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
        "shop: big    $0.18    90%  ██████████    36,000",
        "-  ···················█",
        "claude: $0.20 at list price, on a subscription of $200.00 a month",
        "The plan is at 40% of its budget for 5 h: 40,000 of 100,000 tokens.",
        "5-hour window (estimate): 40,000 so far, 720,000 a window at this pace, at the plan's budget in 28",
        "Weekly window (estimate): 43,000 so far, 294,000 a window at this pace. 84% of it is shop: big.",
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
    warden.fails(&["burn"], 1, &["prices.json", "line 1", r#"{"in": 3, "out": 15}"#]);
}

#[test]
fn a_steady_pace_under_the_budget_refills_first() {
    let warden = Warden::empty().with("NOW", NOON).with("BURN_PLAN_BUDGET", "310k");
    let times =
        (0..360).map(|minute| format!("2026-03-02T{:02}:{:02}:30Z", 6 + minute / 60, minute % 60));
    transcript(&warden, "steady", &times.map(|at| call(&at, &at, HAIKU, 1000)).collect::<String>());
    assert_eq!(warden.json(&["burn"])["projections"][0]["mode"], "NORMAL");
    assert!(warden.ok(&["burn"]).contains("resets before it runs out"));
}

#[test]
fn a_date_is_the_whole_day_where_the_clocks_change_at_midnight() {
    for (zone, day, hours) in [
        ("America/Santiago", "2026-04-04", 25),
        ("America/Santiago", "2026-09-06", 23),
        ("America/Nuuk", "2026-03-28", 23),
        ("America/Havana", "2026-11-01", 25),
    ] {
        let warden = Warden::empty();
        let start = format!("{day}T00:30Z").parse::<jiff::Timestamp>().unwrap();
        let times =
            (-24..48).map(|hour| (start + jiff::SignedDuration::from_hours(hour)).to_string());
        transcript(&warden, "s", &times.map(|at| call(&at, &at, HAIKU, 1)).collect::<String>());
        let flags = format!("--since {day} --until {day} --timezone {zone} --by day");
        assert_eq!(rows(&warden, &flags), format!("{day} {hours}"), "{zone}");
    }
}

#[test]
fn a_block_begins_at_the_hour_of_its_first_call_and_the_current_one_is_marked() {
    let warden = two_sessions();
    let all = "2026-02-28 18:00 1000, 2026-03-02 06:00 6000, 2026-03-02 11:00 36000";
    assert_eq!(rows(&warden, "--by block"), all);
    // A block that began before the period keeps its start.
    assert_eq!(
        rows(&warden, "--by block --window 5h"),
        "2026-03-02 06:00 4000, 2026-03-02 11:00 36000"
    );
    let csv = warden.ok(&["burn", "--by", "block,model", "--csv"]);
    assert!(csv.starts_with("name,block,model,start,end,current,calls,"), "{csv}");
    assert_has(&csv, &["T11:00:00Z,false,2,", "2026-03-02T11:00:00Z,2026-03-02T16:00:00Z,true,1,"]);
    let shown = warden.ok(&["burn", "--by", "block"]);
    assert_has(
        &shown,
        &["\n2026-03-02 11:00 *", "* The current block has cost $0.18, and ends at 16:00, in 4 h."],
    );
}

#[test]
fn the_dearest_comes_first_and_the_table_fits_the_terminal() {
    let warden = two_sessions();
    transcript(&warden, "dear", &call("dear", "2026-03-02T11:00:00Z", "claude-opus-4-1", 10_000));
    assert_eq!(rows(&warden, ""), "dear 10000, big 36000, small 4000");
    let table = |columns: &str| {
        let shown =
            Ran::of(warden.command(&["burn", "--by", "day,model"]).env("COLUMNS", columns)).out;
        shown.split("\n\n").nth(1).unwrap().to_owned()
    };
    assert_has(&table("200"), &["INPUT  OUTPUT  CACHE WRITE  CACHE READ  CALLS  CACHE HITS"]);
    let narrow = [
        "DAY         MODEL               COST",
        "2026-02-28  …iku-4-5-20251001  $0.01  ░░░░░░░░░░",
        "2026-03-02  claude-opus-4-1    $0.75  ██████████",
        "2026-03-02  …iku-4-5-20251001  $0.21  ███░░░░░░░",
        "Total                          $0.96",
    ];
    assert_eq!(table("48"), narrow.join("\n"));
}
