use super::*;

const YEAR: i64 = 365 * 86_400;

impl Warden {
    /// Lets time pass.
    fn wait(&mut self, seconds: i64) {
        let now: i64 = self.variables[0].1.parse().unwrap();
        self.variables[0].1 = (now + seconds).to_string();
    }

    /// Sets the clock, while no time passes.
    fn jump(&mut self, seconds: i64) {
        self.wait(seconds);
        let sql = "UPDATE facts SET value = json_set(value, '$.lead', (value ->> 'lead') - ? * 1000) \
            WHERE name = 'clocks'";
        assert_eq!(
            Connection::open(self.state("warden.sqlite")).unwrap().execute(sql, [seconds]),
            Ok(1)
        );
    }

    fn due(&self) -> Vec<String> {
        let actions = self.json(&["scan", "--dry-run"])["actions"].take();
        actions.as_array().unwrap().iter().map(|action| text(&action["reason"]).into()).collect()
    }
}

/// Two turns hang, and have not reached their cap yet.
fn at_work() -> Warden {
    let warden = Warden::at(SQLITE, "busy", 10).with("FAILED_GRACE_SECONDS", "1d");
    warden.ok(&["scan"]);
    assert_eq!(warden.due(), [""; 0]);
    warden
}

#[test]
fn a_clock_that_leaps_ahead_stalls_no_turn_and_time_that_passes_after_it_does() {
    let mut warden = at_work();
    warden.jump(3600);
    assert_eq!(warden.due(), [""; 0]);
    warden.ok(&["scan"]);
    warden.wait(1000);
    assert!(warden.due().contains(&"stall".into()));
}

#[test]
fn a_clock_that_is_wrong_for_a_while_leaves_no_trace_once_it_is_put_right() {
    for wrong_by in [YEAR, -YEAR] {
        let mut warden = at_work();
        let mut steady = at_work();
        for seconds in [wrong_by, -wrong_by] {
            warden.jump(seconds);
            warden.ok(&["scan"]);
        }
        assert_eq!(warden.deeds(), steady.deeds());
        [&mut warden, &mut steady].into_iter().for_each(|warden| warden.wait(1000));
        assert!(warden.due() == steady.due() && !steady.due().is_empty(), "{wrong_by}");
    }
}

#[test]
fn a_clock_that_regains_its_years_brings_no_old_failure_back() {
    let mut warden = Warden::at(JSON, "later", 30 * 86_400);
    warden.ok(&["scan"]);
    for seconds in [-YEAR, YEAR] {
        warden.jump(seconds);
        warden.ok(&["scan"]);
    }
    assert_eq!(warden.deeds(), [""; 0]);
}

#[test]
fn a_waiting_message_lives_as_long_whatever_the_clock_does() {
    // Before the rotation, and after it.
    for (first, second) in [(0, YEAR), (-3000, 3000), (YEAR, -YEAR)] {
        let mut warden = Warden::at(JSON, "later", 4000).with("FAILED_GRACE_SECONDS", "1d");
        let is_given_up = |warden: &Warden| {
            warden.run(&["rotate", "beta", "main"]);
            warden.deeds().contains(&"alert unanswered".into())
        };
        warden.ok(&["scan", "--agent", "beta"]);
        warden.jump(first);
        warden.ok(&["rotate", "alpha", "fail"]);
        warden.jump(second);
        assert!(!is_given_up(&warden), "{first}");
        warden.wait(3600);
        assert!(is_given_up(&warden), "{first}");
    }
}

#[test]
fn nothing_is_deleted_until_a_clock_that_leapt_has_held_for_a_day() {
    let mut warden = Warden::at(JSON, "later", 200).with_broken_chats();
    warden.ok(&["scan"]);
    warden.jump(2 * YEAR);
    warden.ok(&["scan"]);
    assert_eq!(warden.json(&["cleanup", "--dry-run"])["changes"], json!([]));
    warden.wait(86_400);
    assert_has(&warden.ok(&["cleanup", "--dry-run"]), &["records of the history"]);
}
