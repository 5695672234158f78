use warden_tests::files_under;

use super::*;
use crate::{Ran, assert_has};

/// Runs git in our repository of the project's checkpoints.
fn in_store(desk: &Desk, words: &str) -> String {
    let stores = desk.warden.home.join(STATE).join("claude/checkpoints");
    let store = std::fs::read_dir(stores).unwrap().next().unwrap().unwrap().path();
    desk.git(&format!("--git-dir {} {words}", store.display()))
}

fn refs(desk: &Desk) -> Vec<String> {
    in_store(desk, "for-each-ref --format=%(refname)").lines().map(Into::into).collect()
}

#[test]
fn a_checkpoint_has_the_work_and_touches_nothing_of_the_persons() {
    let desk = Desk::with_git(&[("CHECKPOINT_MAX_BYTES", "1000")]);
    let home = &desk.warden.home;
    let huge = "x".repeat(1001);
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
    let theirs = || files_under(&home.join("shop"));
    desk.session("a").ask("Fix the cart");
    let before = theirs();
    let name = text(&desk.json(&["seal"])["checkpoint"]).to_owned();
    assert!(before == theirs() && !home.join("hook-ran").exists());
    assert_eq!(
        in_store(&desk, &format!("ls-tree -rz --name-only {name}")),
        "-odd\nname*\0.env.example\0.gitignore\0src/tokens.rs\0staged.rs\0"
    );
    assert_has(
        &desk.run(&["seal"]),
        &["Left out", "huge.bin", "inner/", ".dev.vars~", "client.py"],
    );
    assert_has(&desk.run(&["resume"]), &["Not in the checkpoint", "huge.bin"]);
}

#[test]
fn edited_source_is_taken_whatever_its_name_and_files_of_passwords_are_not() {
    let desk = Desk::with_git(&[]);
    let write = |name: &str, content: &str| desk.warden.home.write(format!("shop/{name}"), content);
    let tracked = ["design/tokens.json", "i18n/keys.json", "secrets.yaml", "config.py", "prod.env"];
    tracked.iter().for_each(|name| write(name, "{}"));
    for step in ["add .", "commit -m more"] {
        desk.git(step);
    }
    tracked.iter().for_each(|name| write(name, "{\"colour\": \"red\"}"));
    let code = "import shop\n".repeat(20) + "password = 'made-up-1'\n";
    for name in
        ["config.py", "config_loader.py", "test_password.py", "local_settings.py", "Dockerfile"]
    {
        write(name, &code);
    }
    for name in ["prod.env", "deploy.sh", "db.ini"] {
        write(name, "DB_PASSWORD=made-up-1\n");
    }
    write("new/tokens.json", "{\"space\": 4}");
    write("src/credentials/en.json", "{\"title\":\"Sign in\"}");
    write("Chrome Passwords.csv", "shop,me,made-up-1\n");
    write("passwords.md", "shop: made-up-1\n");
    write("token.txt", "made-up-1\n");
    let sealed = desk.json(&["seal"]);
    assert_eq!(
        in_store(&desk, &format!("ls-tree -r --name-only {}", text(&sealed["checkpoint"]))),
        "Dockerfile\nconfig.py\nconfig_loader.py\ndesign/tokens.json\ni18n/keys.json\nnew/tokens.json\nsecrets.yaml\nsrc/credentials/en.json\ntest_password.py"
    );
    let left_out = [
        "prod.env",
        "Chrome Passwords.csv",
        "db.ini",
        "deploy.sh",
        "local_settings.py",
        "passwords.md",
        "token.txt",
    ];
    assert_eq!(sealed["leftOut"], json!(left_out));
}

#[test]
fn a_file_comes_back_byte_for_byte_after_the_project_has_dropped_its_commit() {
    let desk = Desk::with_git(&[]);
    let home = &desk.warden.home;
    home.write("shop/.gitattributes", "* text=auto\n");
    home.write("shop/src/till.rs", "two\r\n");
    let name = text(&desk.json(&["seal"])["checkpoint"]).to_owned();
    let refusal = |words: &[&str]| Ran::of(&mut desk.command(&[&["restore"], words].concat())).err;
    assert_has(
        &refusal(&[&name, "cart.rs"]),
        &["git restore --source", &desk.git("rev-parse HEAD")],
    );
    for step in ["commit --amend -m other", "reflog expire --expire=now --all", "gc --prune=now"] {
        desk.git(step);
    }
    home.write("shop/src/till.rs", "broken");
    desk.run(&["restore", &name, "--to", "../copy"]);
    assert_eq!(
        [home.read("copy/src/till.rs"), home.read("shop/src/till.rs")],
        ["two\r\n", "broken"]
    );
    let mut from_below = desk.command(&["restore", &name, "../src/till.rs"]);
    assert_eq!(Ran::of(from_below.current_dir(home.join("shop/src"))).err, "");
    assert_eq!(home.read("shop/src/till.rs"), "two\r\n");
    assert_has(&refusal(&[&name, "cart.rs"]), &["which the project no longer has"]);
    assert_has(&refusal(&[&name]), &["no file was named"]);
    assert_has(&refusal(&["latest", "cart.rs"]), &["has no checkpoint latest", &name]);
}

#[test]
fn a_restore_sets_newer_work_aside_and_finds_a_project_that_has_moved_or_gone() {
    let desk = Desk::with_git(&[]);
    let home = &desk.warden.home;
    ["cart.rs", "out"].into_iter().for_each(|name| home.write(format!("shop/{name}"), "sealed"));
    let name = text(&desk.json(&["seal"])["checkpoint"]).to_owned();
    std::fs::remove_file(home.join("shop/out")).unwrap();
    ["cart.rs", "out/results.csv"]
        .into_iter()
        .for_each(|name| home.write(format!("shop/{name}"), "newer"));
    std::fs::rename(home.join("shop"), home.join("store")).unwrap();
    let mut restore = desk.command(&["restore", &name, ".", "--json"]);
    let restored: Value =
        serde_json::from_str(&Ran::of(restore.current_dir(home.join("store"))).out).unwrap();
    assert_eq!([home.read("store/cart.rs"), home.read("store/out")], ["sealed"; 2]);
    let newer = ["cart.rs", "out/results.csv"].map(|name| (name.into(), b"newer".into()));
    assert_eq!(files_under(text(&restored["setAside"]).as_ref()), newer.into());

    std::fs::remove_dir_all(home.join("store")).unwrap();
    desk.warden.ok(&["restore", &name, "--to", "rescue"]);
    assert_eq!(home.read("rescue/cart.rs"), "sealed");
}

#[test]
fn checkpoints_that_format_1_kept_in_the_project_are_moved_out_whole() {
    for command in
        [&["seal"][..], &["checkpoint"], &["install", "claude"], &["uninstall", "claude"]]
    {
        let desk = Desk::with_git(&[]);
        let home = &desk.warden.home;
        let name = "refs/session-warden/old/20261224T100000Z";
        home.write("shop/cart.rs", "old work");
        desk.git(&format!("update-ref {name} {}", desk.git("stash create")));
        desk.git("checkout .");
        let repository = home.join("shop/.git").canonicalize().unwrap();
        // `seal` needs no list, which a project that has moved is missing from.
        if command != ["seal"] {
            home.write(format!("{STATE}/claude/repositories/shop"), repository.to_str().unwrap());
        }
        desk.run(command);
        assert_eq!(desk.git("for-each-ref refs/session-warden"), "", "{command:?}");
        desk.git("gc --prune=now");
        desk.run(&["restore", name, "cart.rs"]);
        assert_eq!(home.read("shop/cart.rs"), "old work");
    }
}

#[test]
fn old_checkpoints_are_pruned_and_uninstall_keeps_the_rest() {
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
    assert_eq!(
        (kept.len(), in_store(&desk, &format!("show {}:cart.rs", kept[0]))),
        (10, "2".into())
    );
    desk.run(&["uninstall", "claude"]);
    assert_eq!(refs(&desk), kept);
}

#[test]
fn the_job_seals_every_open_session_and_makes_refs_only_for_hooked_ones() {
    let desk = Desk::with_git(&[]);
    let hooked = desk.session("hooked");
    let plain = desk.session("plain");
    let closed = desk.session("closed");
    hooked.ask("Fix the cart");
    closed.ask("Gone home");
    plain.write(json!({"type": "user", "message": {"content": "Count the till"}}));
    [&hooked, &plain].into_iter().for_each(|session| session.open_since(0));
    assert_eq!(
        desk.json(&["checkpoint"])["result"],
        "open Claude Code sessions whose handoff was saved: 2"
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
    assert_eq!(in_store(&desk, &format!("show {name}:cart.rs")), "of the side");
    desk.pass(7200);
    session.turn("Go on");
    assert!(
        desk.run(&["resume", "--session", "a"]).contains("The files as of 2026-12-25 10:00 UTC")
    );
}
