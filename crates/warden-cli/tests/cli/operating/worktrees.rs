use super::*;

const HOUR: i64 = 3600;

/// `~/code/shop`, a clone of `~/origin`.
fn with_clone() -> Warden {
    let warden =
        Warden::empty().with_plain("WT_ROOT", "~/trees").with_plain("WT_BRANCH_PREFIX", "bot");
    warden.lend("git");
    warden.home.write("origin/cart.rs", "one\n");
    for step in [
        "init -b main",
        "add .",
        "commit -m first",
        "config receive.denyCurrentBranch ignore",
        "clone . ../code/shop",
    ] {
        warden.git("origin", step);
    }
    warden
}

fn start(warden: &Warden, task: &str, steps: &[&str]) -> String {
    warden.ok(&["wt", "start", "shop", task]);
    let folder = format!("trees/shop/{task}");
    for step in steps {
        match *step {
            "edit" => warden.home.write(format!("{folder}/cart.rs"), task),
            "add" => warden.home.write(format!("{folder}/new.rs"), task),
            "commit" => drop(
                warden
                    .git(&folder, &format!("commit --allow-empty -m {task}{}", fastrand::u32(..))),
            ),
            "push" => drop(warden.git(&folder, "push origin HEAD")),
            words => drop(warden.git(&folder, words)),
        }
    }
    folder
}

#[test]
fn a_task_gets_a_tree_on_the_remotes_newest_commit_and_its_branch_back_later() {
    let warden = with_clone().with_plain("WT_GIT_NAME", "Bot").with_plain("WT_AGENT", "ada");
    warden.git("origin", "commit --allow-empty -m newer");
    let path = warden.home.join("trees/shop/fix-the-cart");
    let folder = "trees/shop/fix-the-cart";
    for _again in 0..2 {
        assert_eq!(
            warden.ok(&["wt", "start", "shop", "Fix the Cart!"]),
            format!("{}\n", path.display())
        );
    }
    assert_eq!(
        warden.git(folder, "log -1 --format=%s%D --decorate-refs=refs/heads/bot"),
        "newerbot/fix-the-cart"
    );
    assert_eq!(warden.git(folder, "config --worktree user.name"), "Bot");
    assert!(!warden.home.read("code/shop/.git/config").contains("Bot"));
    assert_has(
        &warden.home.read("trees/.registry/shop--fix-the-cart.env"),
        &["\nbranch=bot/fix-the-cart\nbase=origin/HEAD\nagent=ada\n"],
    );

    warden.git(folder, "commit --allow-empty -m mine");
    std::fs::remove_dir_all(&path).unwrap();
    assert_has(&warden.ok(&["wt", "list"]), &["missing"]);
    warden.ok(&["wt", "start", "code/shop", "fix-the-cart"]);
    assert_eq!(warden.git(folder, "log -1 --format=%s"), "mine");
    for (task, told) in [
        ("../../out", "not a valid name"),
        ("/etc", "not a valid name"),
        ("!", "not a valid name"),
        ("fix-the-cart/x", "nested"),
        ("a.lock", "not a valid"),
    ] {
        warden.fails(&["wt", "start", "shop", task], 1, &[told]);
    }
    warden.fails(&["wt", "start", "nothing", "x"], 1, &["no repository nothing"]);
    warden.fails(&["wt", "done", "code/shop", "--force"], 1, &["main checkout"]);
}

#[test]
fn work_that_is_nowhere_else_is_never_removed() {
    let mut warden = with_clone();
    warden.home.write("ignored", "vendor");
    let unsafe_ones = [
        ("edited", &["push", "edit"][..], "dirty"),
        ("untracked", &["config status.showUntrackedFiles no", "add"], "dirty"),
        ("hidden", &["update-index --assume-unchanged cart.rs", "edit"], "dirty"),
        ("ahead", &["commit", "push", "commit"], "unpushed"),
        ("inner", &["config core.excludesFile ../../../ignored", "init vendor/lib"], "nested"),
        ("merging", &["merge --no-ff --no-commit bot/ahead"], "unfinished"),
        ("local", &["commit"], "never-pushed"),
        ("detached", &["checkout --detach", "commit"], "unpushed"),
    ];
    for (task, steps, state) in unsafe_ones {
        warden.fails(&["wt", "done", &start(&warden, task, steps)], 1, &[&format!("is {state}")]);
    }
    warden.ok(&["wt", "done", &start(&warden, "finished", &["commit", "push"])]);
    start(&warden, "merged", &["commit", "push origin HEAD:refs/heads/main"]);
    start(&warden, "unused", &[]);
    start(&warden, "pushed", &["commit", "push"]);
    let occupied = warden.home.join(start(&warden, "occupied", &[]));
    let mut occupant =
        std::process::Command::new("sleep").arg("600").current_dir(occupied).spawn().unwrap();

    let names = |list: &Value| {
        list.as_array()
            .unwrap()
            .iter()
            .map(|one| text(&one["path"]).rsplit('/').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    for (hours, removed) in
        [(0, &[][..]), (1, &["merged"]), (6, &["pushed", "unused"]), (24 * 7, &[])]
    {
        warden.pass(hours * HOUR);
        assert_eq!(names(&warden.json(&["reap-worktrees", "-n"])["removed"]), removed);
        assert_eq!(names(&warden.json(&["reap-worktrees"])["removed"]), removed);
    }
    occupant.kill().and_then(|()| occupant.wait()).unwrap();
    assert_eq!(
        names(&warden.json(&["wt", "list"])["worktrees"]),
        [
            "ahead",
            "detached",
            "edited",
            "hidden",
            "inner",
            "local",
            "merging",
            "occupied",
            "untracked"
        ]
    );
    assert_has(
        &warden.run(&["doctor"]).out,
        &["there are 9", "shop/local: it is never-pushed after 7"],
    );

    let lost = warden.git("trees/shop/detached", "rev-parse HEAD");
    for task in ["untracked", "detached", "local"] {
        warden.ok(&["wt", "done", "-f", &format!("trees/shop/{task}")]);
        assert!(!warden.home.join("trees/shop").join(task).exists());
    }
    assert_eq!(warden.git("code/shop", "show stash^3:new.rs"), "untracked");
    assert_has(
        &warden.git("code/shop", "for-each-ref refs/heads"),
        &[&lost, "bot/local", "bot/pushed"],
    );
    warden.fails(&["wt", "done", "-f", "trees/shop/hidden"], 1, &["in no commit"]);
}

#[test]
fn ignored_files_keep_their_tree_or_are_set_aside_and_only_build_output_goes() {
    let mut warden = with_clone();
    warden.home.write("code/shop/.git/info/exclude", ".env\ndata/\nnode_modules\n*.log\n");
    let merging = ["commit", "push origin HEAD:refs/heads/main"];
    for (task, steps) in [("merged", &merging[..]), ("training", &[]), ("locked", &merging)] {
        let folder = start(&warden, task, steps);
        for name in [".env", "data/results.csv", "web/run.log", "web/node_modules/a/index.js"] {
            warden.home.write(format!("{folder}/{name}"), task);
        }
        for name in ["data/pyvenv.cfg", "data/bin/python"] {
            warden.home.write(format!("{folder}/{name}"), "");
        }
        warden.home.write(format!("{folder}/.venv/.gitignore"), "*");
        warden.home.write(format!("{folder}/.venv/pyvenv.cfg"), "");
    }
    warden.git("code/shop", "worktree lock ../../trees/shop/locked");
    warden.pass(24 * 8 * HOUR);
    let swept = warden.json(&["reap-worktrees"]);
    assert_eq!(swept["removed"].as_array().unwrap().len(), 1);
    assert_has(text(&swept["removed"][0]["why"]), &["merged; ", "set-aside/shop--merged"]);
    assert_has(&swept["stale"].to_string(), &["is locked", "all its work is in ignored files"]);
    assert_eq!(warden.home.read("trees/shop/locked/.env"), "locked");

    let said = warden.ok(&["wt", "done", "--force", "trees/shop/training"]);
    assert_has(&said, &["Its ignored files are in", "set-aside/shop--training"]);
    for task in ["merged", "training"] {
        let folder = format!(".local/state/session-warden/set-aside/shop--{task}");
        let kept = warden_tests::files_under(&warden.home.join(folder));
        let expected = [".env", "data/results.csv", "web/run.log"];
        assert_eq!(kept, expected.map(|name| (name.into(), task.into())).into());
    }
    assert_has(&warden.run(&["doctor"]).out, &["has 2 folders of files that were set aside"]);
}
