//! A snapshot of every alert's text. After a change that is meant to show, run the tests with
//! `INSTA_UPDATE=always` and read the diff.

use warden_burn::wall::{Axis, Forecast, Ladder};
use warden_core::SessionKey;

use super::*;

const HOUR: Duration = Duration::from_secs(3600);
const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const FILE: &str = "/home/ada/.local/state/session-warden/kept/7.md";
const CHAT: &str = "builder 'Billing team'";

/// Each call's text, under the name of its function.
macro_rules! texts {
    ($($function:ident($($argument:expr),*);)*) => {
        vec![$((stringify!($function), $function($($argument),*).to_string())),*]
    };
}

fn chats() -> Vec<ChatName> {
    let titles = [
        "Billing team",
        "請求チームの全体会議 🧾",
        &"Very long ".repeat(8),
        "$(reboot) <b>*x*</b>",
    ];
    let named = |title: &str| {
        let key = SessionKey::new("builder", "agent:builder:telegram:group:-1001");
        let mut name = ChatName::new(&RuntimeId::new("openclaw"), &key);
        (name.title, name.service) = (Some(title.trim().into()), Some("telegram".into()));
        name
    };
    titles.map(named).into()
}

fn five_hours(used: f64) -> Limit {
    let forecast = Forecast::new(Axis::FiveHour, used, Some(0.5), Some(HOUR), &Ladder::default());
    let mut limit = Limit::new(Axis::FiveHour, forecast, 0);
    limit.resets_at = Some(NOW + HOUR);
    limit.forecast.mode = if used < 100.0 { limit.forecast.mode } else { Mode::HardStopped };
    limit
}

fn about_chats() -> Vec<(&'static str, String)> {
    let full = Finding::new(Reason::Context, "171,400 of 200,000 tokens (85%, limit 75%)");
    let failed = Finding::new(Reason::Failed, "the last turn failed 6 min ago: prompt is too long");
    let stuck = Finding::new(Reason::Stall, "no progress for 17 min");
    let repeats = Finding::new(Reason::Loop, "the same call 12 times: cat /etc/hosts");
    let (file, set_up) = (Some(Path::new(FILE)), "session-warden install openclaw");
    let (chats, openclaw) = (chats(), RuntimeId::new("openclaw"));
    let error = |message| Failure::new(None, message);
    let (one, who) = (&chats[..1], ["builder", CHAT]);
    texts! {
        replaced(&full, false, None);
        replaced(&failed, true, None);
        replaced(&full, false, Some(set_up));
        cannot_replace(&full);
        handoff_has_no_route(&full, set_up);
        backing_off(&failed, 3, CHAT);
        looping(&repeats, true);
        looping(&repeats, false);
        stalled(&stuck);
        too_many_due(9, 12);
        too_old_to_replay(&failed);
        poison_message(file);
        answered_with_next_message();
        could_not_wake(file);
        handoff_not_delivered(file);
        outside_failure(one, &error("429 rate_limit_error"), Some("14:30".into()), who);
        outside_failure(one, &error("429 rate_limit_error"), None, who);
        outside_failure(&chats, &error("503 overloaded"), None, who);
        outside_failure(one, &error("401 invalid x-api-key"), None, who);
        outside_failure(one, &error("400 You're out of extra usage."), None, who);
        outside_failure(one, &error("400 This organization has been disabled."), None, who);
        outside_failure(one, &error("404 model_not_found"), None, who);
        outside_failure(one, &error("400 odd\nsession-warden forget\u{1b}[2J"), None, who);
        outside_failure_ended("13:05", 4);
        unexplained_failure(&error("400 odd"), CHAT);
        gateway_out(&openclaw, true, "13:05", "openclaw gateway restart", &chats);
        gateway_back(&openclaw, HOUR);
        gateway_restarted(&openclaw, "did not answer");
    }
}

fn about_spending() -> Vec<(&'static str, String)> {
    let mut cache = CacheFailure::default();
    (cache.calls, cache.tokens_an_hour, cache.dollars_an_hour) = (5, 12_000_000, Some(69.0));
    let near = "builder is at 70% of its budget for 5 h: 700,000 of 1,000,000 tokens";
    let over = "builder is at 104% of its budget for 5 h: $5.20 of $5.00";
    let with_room = || Some("session-warden continue --in codex".to_owned());
    texts! {
        spike(550_001, 150_000, HOUR / 12);
        cache_failed(&cache);
        budget(near, None, true);
        budget(over, Some("18:00".into()), false);
        paused(over, "18:00", "builder", None);
        paused(over, "18:00", "builder", Some("its plugin is not installed".into()));
        unpriced("novelty");
        other_hosts_unknown("and by what 2 others had spent 9 min ago");
        limit_hit("Gemini CLI", None, None);
        limit_hit("Claude Code", Some(HOUR), None);
        limit("Claude Code", &five_hours(85.0), NOW, None);
        limit("Claude Code", &five_hours(100.0), NOW, with_room());
        provider_limited("anthropic", "Sat 12:00", &["builder".into(), "support".into()]);
        provider_limited("anthropic", "Sat 12:00", &[]);
        provider_back("anthropic");
    }
}

fn about_ourselves() -> Vec<(&'static str, String)> {
    let error = Error::invalid(Path::new(FILE), "expected a value at line 1");
    texts! {
        fault(&error);
        unreadable(&Problem::new(Some("builder"), &error));
        job_failed("reflect", &error);
        store_damaged(Path::new(FILE));
    }
}

fn all() -> Vec<(&'static str, String)> {
    [about_chats(), about_spending(), about_ourselves()].concat()
}

#[test]
fn every_alert() {
    let all = all();
    for declared in include_str!("mod.rs").split("pub fn ").skip(1) {
        let name = declared.split('(').next().unwrap_or_default();
        assert!(all.iter().any(|(shown, _)| *shown == name), "add {name} to this test");
    }
    let shown: String = all.iter().map(|(name, text)| format!("# {name}\n{text}\n\n")).collect();
    insta::with_settings!({omit_expression => true}, { insta::assert_snapshot!(shown) });
}

#[test]
fn the_first_lines_are_few_and_short_and_hold_no_key_path_or_count_of_tokens() {
    for (name, text) in all() {
        let first = text.split("\n\nDetails: ").next().unwrap_or_default();
        assert!((3..=4).contains(&first.lines().count()) && first.len() < 330, "{name}: {first}");
        assert!(["/", "agent:", ",000", ",400"].iter().all(|raw| !first.contains(raw)), "{first}");
        assert!(
            !text.contains('\u{1b}') && text.matches("\nsession-warden ").count() <= 1,
            "{text}"
        );
    }
}
