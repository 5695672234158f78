use std::os::unix::fs::PermissionsExt;

use super::*;

const ROSTER: &str = ".config/session-warden/fleet-roster.tsv";
const LABELS: &str = ".config/session-warden/timers-labels.json";

fn demo() -> Warden {
    let warden = Warden::empty();
    let folder = warden.home.path().to_str().unwrap().to_owned();
    warden.ok(&["demo", "--dir", &folder]);
    let table = "MAILTO=x\n0 3 * * * /opt/SECRET/backup.sh --all # nightly\n@hourly ~/bin/poll.py SECRET\n* * * * * poll.py # SECRET\n";
    let timers = json!([{"unit": "mail.timer", "next": 1_900_000_000_000_000_i64, "last": 0}, {"unit": "SECRET.timer"}]);
    warden.home.script("bin/systemctl", &format!("echo '{timers}'"));
    warden.home.write(".config/systemd/user/mail.timer", "[Timer]\nOnCalendar=daily\n");
    let labels = json!({"comment": "", "loops": {"nightly": {"label": "Backup", "public": true, "agent": "support"}, "cleanup": {"public": false}, "SECRET": {},
        "poll": {"script": "poll.py", "public": true, "log": "~/table"}, "mail": {"source": "systemd", "public": true}}});
    warden.home.write(LABELS, &labels.to_string());
    warden.with_crontab(table).with_plain("FLEET_OUT", "~/site")
}

fn column(list: &Value, key: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|one| text(&one[key]).to_owned()).collect()
}

#[test]
fn the_public_board_has_only_what_was_opted_in_and_the_private_one_everything() {
    let warden = demo();
    warden
        .home
        .write(ROSTER, "builder\twork\t#SECRET\tEngineer — SECRET\nsupport\twork\t\t\tno\nada\n");
    warden.ok(&["board"]);
    let live = json_in(&warden.home.join("site/live.json"));
    assert_eq!(column(&live["agents"], "id"), ["ada", "builder"]);
    assert_eq!(
        (column(&live["skills"], "name"), &live["agents"][1]["scores"][2]["score"]),
        (vec!["migrate-on-staging".into()], &json!(86))
    );
    let ours = ["scan", "doctor", "oversee", "checkpoint", "reap-worktrees"];
    assert_eq!(column(&live["loops"], "label"), [&ours[..], &["mail", "Backup", "poll"]].concat());
    assert_eq!(column(&live["loops"], "cadence")[5..], ["daily", "0 3 * * *", "@hourly"]);
    assert!(
        text(&live["loops"][6]["nextRun"]).ends_with("T03:00:00Z")
            && live["loops"][7]["lastRun"].is_string()
    );
    let spent = |agent| {
        warden.json(&["burn", "--window", "all", "--agent", agent])["totals"]["cost_usd"]
            .as_f64()
            .unwrap_or(0.0)
    };
    assert!(
        (live["costs"]["total"]["usd"].as_f64().unwrap() - spent("builder") - spent("ada")).abs()
            < 0.01
            && spent("builder") > 100.0
    );
    assert_eq!(
        (live["costs"]["days"].as_array().unwrap().len(), &live["costs"]["subscription"]["usd"]),
        (30, &json!(200.0))
    );

    ["costs", "timers"].iter().for_each(|part| drop(warden.ok(&["board", "--only", part])));
    assert_eq!(json_in(&warden.home.join("site/costs.json"))["days"], live["costs"]["days"]);
    let hidden =
        ["SECRET", "support", "shop", "-1001", "backup.sh", warden.home.path().to_str().unwrap()];
    let published = files_under(&warden.home.join("site"));
    assert_eq!(published.len(), 4);
    for (name, bytes) in published {
        let found = hidden
            .iter()
            .chain(&["refunds", "telegram"])
            .find(|word| str::from_utf8(&bytes).unwrap().contains(*word));
        assert_eq!(
            (
                found,
                warden.home.join("site").join(&name).metadata().unwrap().permissions().mode()
                    & 0o777
            ),
            (None, 0o644),
            "{name:?}"
        );
    }

    warden.fails(
        &["board", "--private", "--out", "site/inner"],
        1,
        &["fleet_out, which is public"],
    );
    assert_has(&warden.home.read(text(&warden.json(&["board", "--private"])["files"][0])), &hidden);
}

#[test]
fn a_bad_roster_or_label_names_its_line_and_nothing_is_published() {
    let warden = demo();
    warden.ok(&["board", "--out", "out"]);
    let before = files_under(&warden.home.join("out"));
    warden.fails(&["board", "--private", "--out", "out"], 1, &["cannot share a folder"]);
    for (file, bad, told) in [
        (ROSTER, "ada\nbob\ta\tb\tc\thidden\n", "fleet-roster.tsv: line 2 has \"hidden\""),
        (ROSTER, "ada\twork\tHelps\t0", "fleet-roster.tsv: line 1 has a 0 in its role"),
        (ROSTER, "ada work", "fleet-roster.tsv: line 1"),
        (ROSTER, "ada\nada\t\t\t\t0", "fleet-roster.tsv: line 2 and an earlier one differ"),
        (
            LABELS,
            "{\"loops\": {\"doctor\":\n{\"pubilc\": false}}}",
            "timers-labels.json: line 2: unknown field `pubilc`",
        ),
        (
            LABELS,
            "{\"loops\": {\"x\":\n\n{\"public\": \"no\"}}}",
            "timers-labels.json: line 3: invalid type",
        ),
    ] {
        let good = warden.home.read(file);
        warden.home.write(file, bad);
        warden.fails(&["board", "--out", "out"], 1, &[told]);
        assert!(files_under(&warden.home.join("out")) == before);
        warden.home.write(file, &good);
    }
    std::fs::remove_file(warden.home.join(ROSTER)).unwrap();
    assert_has(&warden.run(&["board", "--out", "out"]).err, &["no agent is shown until"]);
    assert_eq!(json_in(&warden.home.join("out/live.json"))["costs"]["total"]["calls"], 0);
}
