use std::os::unix::fs::PermissionsExt;

use super::*;

impl Desk {
    /// The words of the messages that `recall` finds.
    fn recalled(&self, arguments: &[&str]) -> Vec<String> {
        let found = self.run(&[&["recall", "--json"], arguments].concat());
        let found: Value = serde_json::from_str(&found).unwrap();
        found["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|hit| text(&hit["excerpt"]).into())
            .collect()
    }

    fn index(&self) -> PathBuf {
        self.warden.home.join(STATE).join("recall-1.sqlite")
    }

    fn index_has(&self, word: &str) -> bool {
        String::from_utf8_lossy(&std::fs::read(self.index()).unwrap()).contains(word)
    }
}

impl Session<'_> {
    /// A turn that no hook sees.
    fn exchange(&self, prompt: &str, reply: &str) {
        self.desk.pass(1);
        self.write(json!({"type": "user", "message": {"content": prompt}}));
        self.reply(json!({"type": "text", "text": reply}), 5);
    }
}

#[test]
fn a_plain_question_finds_the_answer_beside_its_words_and_the_hit_can_be_opened() {
    let desk = Desk::new(&[]);
    let first = desk.session("first");
    let second = desk.session("second");
    first.exchange("Hello", "Hi");
    first.exchange("Which port does the staging database use?", "It is 6543.");
    second.exchange("Port the menu to the new style", "Done.");
    let found = desk.recalled(&["What port did we choose for the staging databases?"]);
    assert_eq!(found[..2], ["Which port does the staging database use?", "It is 6543."]);

    let hit = desk.json(&["recall", "6543"])["messages"][0].clone();
    assert_eq!([&hit["session"], &hit["speaker"]], ["first", "assistant"]);
    desk.pass(7200);
    first.exchange("Move it to 7654", "Moved.");
    let around = desk.recalled(&["--open", text(&hit["id"]), "--limit", "3"]);
    assert_eq!(around[1..], ["It is 6543.", "Move it to 7654"]);
    assert_eq!(desk.recalled(&["6543 7654", "--since", "1h", "--limit", "1"]), ["Move it to 7654"]);
    desk.warden.fails(&["recall", "--open", "99-1"], 1, &["there is no hit 99-1"]);
    desk.warden.fails(&["recall", "port", "--since", "soon"], 1, &["--since soon"]);
}

#[test]
fn any_text_is_a_question_and_a_damaged_index_is_made_again() {
    let desk = Desk::new(&[]);
    desk.session("first").exchange("数据库迁移失败 in the café", "Oh.");
    let long = "cafe word ".repeat(5000);
    for question in ["迁移", "\"CAFE* NEAR( ^ text: OR", "-- cafe'; DROP TABLE words", &long] {
        assert_eq!(desk.recalled(&["--", question])[0], "数据库迁移失败 in the café");
    }
    for question in ["", "?!", "\"", "\u{1b}[2J", "🙂"] {
        assert_eq!(desk.recalled(&["--", question]), [""; 0]);
    }
    let whole = std::fs::read(desk.index()).unwrap();
    let overwritten = [&whole[..4096], &vec![0xff; whole.len() - 4096]].concat();
    for damaged in [&b"garbage"[..], &[], &whole[..whole.len() / 2], &overwritten] {
        std::fs::write(desk.index(), damaged).unwrap();
        assert_eq!(desk.recalled(&["cafe"]).len(), 1);
    }
}

#[test]
fn the_index_is_private_and_masked_and_holds_nothing_whose_source_is_gone() {
    let desk = Desk::new(&[]);
    for word in ["heron", "otter", "walrus"] {
        desk.session(&word[..2]).exchange(&format!("The {word} has PASSWORD=hunter2hunter2"), "Ok");
    }
    assert_eq!(desk.recalled(&["heron"]), ["The heron has PASSWORD=[REDACTED]"]);
    assert_eq!(desk.index().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(["otter", "hunter2"].map(|word| desk.index_has(word)), [true, false]);

    for (word, command) in [("heron", &["recall", "any"][..]), ("otter", &["cleanup"])] {
        std::fs::remove_file(desk.session(&word[..2]).transcript()).unwrap();
        desk.run(command);
        assert_eq!([word, "walrus"].map(|word| desk.index_has(word)), [false, true], "{word}");
    }
}

#[test]
fn the_mcp_tool_sees_its_project_alone_unless_a_setting_widens_that() {
    let desk = Desk::with_git(&[]);
    desk.git("worktree add ../tree");
    desk.warden.home.write("bank/file", "");
    for folder in ["shop", "tree", "bank"] {
        let session = Session { folder: desk.warden.home.join(folder), ..desk.session(folder) };
        session.exchange(&format!("The code of the {folder}"), "Ok");
    }
    desk.warden.home.write("shop/.claude/session-warden.toml", "recall_all_projects = true");
    let as_tool = ["--as-agent", "code"];
    assert_eq!(desk.recalled(&as_tool), ["The code of the tree", "The code of the shop"]);
    let hit = desk.json(&["recall", "code", "--project", "bank"])["messages"][0].clone();
    assert_eq!(hit["excerpt"], "The code of the bank");
    let mut opening = desk.command(&["recall", "--as-agent", "--open", text(&hit["id"])]);
    assert_has(&crate::Ran::of(&mut opening).err, &["there is no hit"]);

    desk.warden.ok(&["config", "set", "recall_all_projects", "on"]);
    assert_eq!(desk.recalled(&as_tool).len(), 3);
    let mut under_a_gateway = desk.command(&["recall", "--as-agent", "code"]);
    let refused = crate::Ran::of(under_a_gateway.env("OPENCLAW_CLI", "1"));
    assert_eq!((refused.code, &*refused.out), (Some(1), ""));
}

#[test]
fn with_the_setting_a_session_outlasts_its_transcript_until_it_is_forgotten() {
    let desk = Desk::new(&[]);
    let [heron, otter] = ["heron", "otter"].map(|word| desk.session(&format!("{word}-session")));
    heron.exchange("Feed the heron", "Ok");
    desk.run(&["cleanup"]);
    std::fs::remove_file(heron.transcript()).unwrap();

    desk.run(&["config", "set", "archive_own_sessions", "on"]);
    otter.exchange("Feed the otter", "Ok");
    desk.run(&["cleanup"]);
    assert_eq!(desk.recalled(&["feed"]), ["Feed the otter"]);
    std::fs::remove_file(otter.transcript()).unwrap();
    desk.pass(400 * 86_400);
    desk.run(&["cleanup"]);
    assert_eq!(desk.recalled(&["--as-agent", "feed"]), ["Feed the otter"]);

    desk.run(&["forget", "--session", "otter-session", "--yes"]);
    assert!(desk.recalled(&["feed"]).is_empty() && !desk.index_has("otter"));
}
