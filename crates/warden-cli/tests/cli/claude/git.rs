use warden_tests::files_under;

use super::*;

fn refs(desk: &Desk) -> Vec<String> {
    desk.git("for-each-ref --format=%(refname) refs/session-warden")
        .lines()
        .map(Into::into)
        .collect()
}

#[test]
fn a_checkpoint_has_the_work_and_touches_nothing_of_the_persons() {
    let desk = Desk::with_git(&[("CHECKPOINT_MAX_BYTES", "1000")]);
    let (home, huge) = (&desk.warden.home, "x".repeat(1001));
    for (name, content) in [
        (".gitignore", "target\n"),
        ("target/out", ""),
        ("staged.rs", "staged"),
        ("src/tokens.rs", ""),
        ("-odd\nname*", ""),
        (".env.example", ""),
        ("huge.bin", &huge),
        (".env", "A=1"),
        ("conf/prod.pem", ""),
        ("conf/client_secret.json", ""),
        ("api_key.txt", ""),
        (".mcp.json", ""),
        ("secrets/db", ""),
        (".docker/config.json", ""),
        ("conf/prod.pem.bak", ""),
        (".dev.vars~", ""),
        ("client.py", "Client('sk-ant-made-up-0123456789')"),
        ("innocent", "-----BEGIN OPENSSH PRIVATE KEY-----"),
    ] {
        home.write(format!("shop/{name}"), content);
    }
    desk.git("add staged.rs");
    desk.git("init -q inner");
    std::fs::remove_file(home.join("shop/cart.rs")).unwrap();
    home.script("shop/.git/hooks/reference-transaction", "touch ~/hook-ran");
    let theirs = || {
        let mut files = files_under(&home.join("shop"));
        files.retain(|path, _| {
            !path.starts_with(".git/objects") && !path.starts_with(".git/refs/session-warden")
        });
        files
    };
    let before = theirs();
    let name = text(&desk.json(&["seal"])["checkpoint"]).to_owned();
    assert!(before == theirs() && !home.join("hook-ran").exists());
    assert_eq!(
        desk.git(&format!("ls-tree -rz --name-only {name}")),
        "-odd\nname*\0.env.example\0.gitignore\0src/tokens.rs\0staged.rs\0"
    );
    assert_eq!(desk.git(&format!("rev-parse {name}^")), desk.git("rev-parse HEAD"));
}

#[test]
fn old_refs_are_pruned_and_uninstall_removes_the_rest() {
    let desk = Desk::new(&[]);
    desk.git("init -q -b main");
    let seal = |id: &str, content: i32| {
        desk.pass(1);
        desk.warden.home.write("shop/cart.rs", &content.to_string());
        desk.session(id).run(&["seal"]);
    };
    [0, 0].into_iter().for_each(|content| seal("old", content));
    assert_eq!(refs(&desk).len(), 1);
    desk.pass(31 * 86_400);
    (0..12).for_each(|content| seal("new", content));
    let kept = refs(&desk);
    assert_eq!((kept.len(), desk.git(&format!("show {}:cart.rs", kept[0]))), (10, "2".into()));
    desk.run(&["uninstall", "claude", "--dry-run"]);
    assert_eq!(refs(&desk), kept);
    assert!(desk.run(&["uninstall", "claude"]).contains("delete the 10 refs"));
    assert_eq!(refs(&desk), [""; 0]);
}

#[test]
fn the_job_seals_every_open_session_and_makes_refs_only_for_hooked_ones() {
    let desk = Desk::with_git(&[]);
    let (hooked, plain, closed) =
        (desk.session("hooked"), desk.session("plain"), desk.session("closed"));
    hooked.ask("Fix the cart");
    closed.ask("Gone home");
    plain.write(json!({"type": "user", "message": {"content": "Count the till"}}));
    [&hooked, &plain].into_iter().for_each(|session| session.open_since(0));
    assert_eq!(
        desk.json(&["checkpoint"])["result"],
        "open Claude Code sessions that were sealed: 2"
    );
    assert!(matches!(&refs(&desk)[..], [only] if only.contains("/hooked/")));
    std::fs::remove_file(plain.transcript()).unwrap();
    assert!(desk.run(&["resume", "--session", "plain"]).contains("Count the till"));
    let jobs = desk.json(&["jobs"]);
    let job =
        jobs["jobs"].as_array().unwrap().iter().find(|job| job["name"] == "checkpoint").unwrap();
    assert_eq!(
        (text(&job["schedule"]), text(&job["nextRun"])),
        ("every 15 min", "2026-12-25T10:15:02Z")
    );
}

#[test]
fn a_seal_from_another_work_tree_has_the_sessions_own_files_and_says_of_when() {
    let desk = Desk::with_git(&[]);
    desk.git("worktree add -q ../side -b side");
    let session = Session { folder: desk.warden.home.join("side"), ..desk.session("a") };
    session.turn("Fix the cart");
    session.edit("cart.rs", "of the side");
    let name = text(&desk.json(&["seal", "--session", "a"])["checkpoint"]).to_owned();
    assert_eq!(desk.git(&format!("show {name}:cart.rs")), "of the side");
    desk.pass(7200);
    session.turn("Go on");
    assert!(
        desk.run(&["resume", "--session", "a"]).contains("The files as of 2026-12-25 10:00 UTC")
    );
}
