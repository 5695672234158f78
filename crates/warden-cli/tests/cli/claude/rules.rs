use super::*;

#[test]
fn the_owner_pins_lists_and_drops_the_rules_of_a_project() {
    let desk = Desk::with_git(&[]);
    let first = desk.session("first");
    first.turn("Always the same bug. Never mind.");
    assert_eq!(desk.json(&["rules"])["rules"], json!([]));
    let added = desk.json(&["rules", "add", "Never push to main."]);
    desk.pass(1);
    desk.run(&["rules", "add", "Deploy with TOKEN=hunter2hunter2"]);
    let (second, told) = first.reboot("second");
    let rules = told.split_once("rules, newest first\n").unwrap().1.split("\n\n").next().unwrap();
    let rules: Vec<_> = rules.lines().map(|line| line.split_once("] ").unwrap().1).collect();
    assert_eq!(rules, ["Deploy with TOKEN=[REDACTED]", "Never push to main."]);

    desk.warden.home.write("other/file", "");
    let mut elsewhere = desk.command(&["rules"]);
    elsewhere.current_dir(desk.warden.home.join("other"));
    assert_has(&printed(feed(elsewhere, b"")), &["There are no rules"]);

    second.turn("Go on");
    desk.run(&["rules", "drop", text(&added["added"]["id"])]);
    assert_eq!(desk.json(&["rules"])["rules"].as_array().unwrap().len(), 1);
    assert!(!second.reboot("third").1.contains("push to main"));
    desk.warden.fails(&["rules", "drop", "i-00000000"], 1, &["there is no rule i-00000000"]);
    desk.warden.fails(&["rules", "add", " "], 1, &["a rule has 1 to"]);
}
