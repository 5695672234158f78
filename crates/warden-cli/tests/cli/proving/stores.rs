use super::*;

const PAGE: usize = 4096;

impl Warden {
    /// The page on which `table` begins, from 0.
    fn page_of(&self, store: &str, table: &str) -> usize {
        let sql = "SELECT rootpage - 1 FROM sqlite_schema WHERE name = ?";
        let store = Connection::open(self.state(store)).unwrap();
        store.query_row(sql, [table], |row| row.get::<_, u32>(0)).unwrap() as usize
    }

    fn ruin(&self, store: &str, page: usize) {
        let mut bytes = std::fs::read(self.state(store)).unwrap();
        bytes[page * PAGE..][..PAGE].fill(0xa5);
        std::fs::write(self.state(store), bytes).unwrap();
    }

    fn set_aside(&self) -> Vec<Vec<u8>> {
        let files = files_under(&self.state("")).into_iter();
        let is_one =
            |name: &str| name.contains(".damaged-") && name.ends_with(|c: char| c.is_ascii_digit());
        files.filter(|(path, _)| is_one(path.to_str().unwrap())).map(|(_, bytes)| bytes).collect()
    }
}

#[test]
fn a_ledger_with_any_page_ruined_comes_to_the_same_totals() {
    let warden = Warden::with_everything();
    let totals = warden.totals();
    let sound = std::fs::read(warden.state("ledger.sqlite")).unwrap();
    for page in 0..sound.len() / PAGE {
        std::fs::write(warden.state("ledger.sqlite"), &sound).unwrap();
        warden.ruin("ledger.sqlite", page);
        warden.run(&["doctor", "--fix"]);
        assert_eq!(
            (warden.set_aside().len(), warden.totals()),
            (page + 1, totals.clone()),
            "page {page}"
        );
    }
}

#[test]
fn the_calls_of_transcripts_that_are_gone_outlive_damage_elsewhere_in_the_ledger() {
    for table in ["seen", "sources", "counters", "spend_by_time"] {
        let warden = Warden::with_everything();
        let totals = warden.totals();
        std::fs::remove_dir_all(warden.home.join(".claude/projects/-home-dev-shop")).unwrap();
        warden.ruin("ledger.sqlite", warden.page_of("ledger.sqlite", table));
        warden.run(&["doctor", "--fix"]);
        assert_eq!((warden.set_aside().len(), warden.totals()), (1, totals), "{table}");
    }
}

#[test]
fn a_pass_sets_a_damaged_journal_aside_keeps_the_rest_and_rotates_nothing_twice() {
    type Harm = fn(&Warden);
    let harms: [(Harm, bool); 5] = [
        (|warden| warden.ruin("warden.sqlite", warden.page_of("warden.sqlite", "facts")), true),
        (|warden| warden.ruin("warden.sqlite", warden.page_of("warden.sqlite", "chats")), true),
        (|warden| warden.ruin("warden.sqlite", warden.page_of("warden.sqlite", "outbox")), true),
        (
            |warden| {
                let store = Connection::open(warden.state("warden.sqlite")).unwrap();
                store
                    .execute_batch("UPDATE facts SET value = '{\"' WHERE name = 'sleeps'")
                    .unwrap();
            },
            true,
        ),
        (|warden| warden.ruin("warden.sqlite", 0), false),
    ];
    for (number, (harm, keeps_history)) in harms.into_iter().enumerate() {
        let warden = Warden::with_everything();
        warden.ok(&["scan"]);
        let rotations =
            || warden.deeds().into_iter().filter(|deed| deed.starts_with("rotate")).count();
        let made = rotations();
        let archives = files_under(&warden.state("archives"));
        assert!(made > 0);
        harm(&warden);
        let damaged = std::fs::read(warden.state("warden.sqlite")).unwrap();
        warden.run(&["scan"]);
        warden.ok(&["scan"]);
        assert_eq!(rotations(), if keeps_history { made } else { 0 }, "{number}");
        assert_eq!(
            warden.deeds().iter().filter(|deed| *deed == "alert store").count(),
            1,
            "{number}"
        );
        assert!(files_under(&warden.state("archives")) == archives);
        assert_eq!(warden.set_aside().len(), 1);
        assert!(keeps_history || warden.set_aside() == [damaged]);
    }
}

#[test]
fn a_command_that_only_looks_sets_no_store_aside() {
    for (store, table) in [("ledger.sqlite", "spend"), ("warden.sqlite", "history")] {
        let warden = Warden::with_everything();
        warden.ok(&["scan"]);
        warden.ruin(store, warden.page_of(store, table));
        let repair = format!("{store} aside, and keep");
        warden.run(&["doctor"]);
        assert_has(&warden.run(&["doctor", "--fix", "--dry-run"]).out, &[&repair]);
        assert_eq!(warden.set_aside().len(), 0);
        assert_has(&warden.run(&["doctor", "--fix"]).out, &[&repair]);
        assert_eq!(warden.set_aside().len(), 1);
    }
}

#[test]
fn the_id_of_a_rotation_that_was_lost_is_not_given_to_another() {
    let warden = Warden::at(JSON, "later", 200);
    warden.ok(&["rotate", "alpha", "fail"]);
    warden.ruin("warden.sqlite", warden.page_of("warden.sqlite", "rotations"));
    warden.run(&["doctor", "--fix"]);
    warden.ok(&["rotate", "beta", "main"]);
    let sql = "SELECT count(*) FROM outbox WHERE key GLOB 'follow-up *'";
    let store = Connection::open(warden.state("warden.sqlite")).unwrap();
    assert_eq!(store.query_row(sql, [], |row| row.get(0)), Ok(2));
}

#[test]
fn a_daemon_whose_store_is_deleted_starts_another() {
    let warden = Warden::at(JSON, "later", 200_000).with("POLL_SECONDS", "1");
    let _daemon = warden.start(&["--quiet"]);
    let has_scanned = || warden.json(&["status"])["lastScan"] != Value::Null;
    crate::daemon::until(has_scanned);
    std::fs::remove_file(warden.state("warden.sqlite")).unwrap();
    crate::daemon::until(has_scanned);
}
