use super::*;

#[test]
fn the_metrics_add_up_to_the_ledger_and_name_no_session() {
    let warden = Warden::at(SQLITE, "later", 60);
    let metrics = warden.ok(&["metrics"]);
    let totals = warden.json(&["burn", "--window", "all"])["totals"].take();
    let sum = |name: &str, label: &str| -> u64 {
        let series = metrics.lines().filter(|line| {
            line.starts_with(&format!("session_warden_{name}{{")) && line.contains(label)
        });
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    };
    for kind in ["input", "output", "cache_write", "cache_read"] {
        assert_eq!(sum("tokens_total", &format!("kind=\"{kind}\"")), totals[kind]);
    }
    assert_eq!(sum("sessions", ""), warden.json(&["status"])["summary"]["total"]);
    assert!(sum("model_calls_total", "") > 0 && !metrics.contains("agent:"));
    warden.fails(&["config", "set", "metrics_listen", "everywhere"], 1, &["a port such as"]);
}

#[test]
fn without_a_terminal_top_prints_a_frame_that_fits_with_what_needs_a_person_first() {
    let warden = Warden::at(SQLITE, "later", 60);
    let frame = warden.ok(&["top"]);
    assert!(
        frame.lines().count() == 24 && frame.lines().all(|line| line.chars().count() <= 80),
        "{frame}"
    );
    assert!(
        frame.lines().nth(3).unwrap().contains("failed") && frame.contains("Recent actions"),
        "{frame}"
    );
    assert_has(
        &warden.with_plain("COLUMNS", "1").with_plain("LINES", "0").ok(&["top"]),
        &["sessions"],
    );
}
