//! All three runtimes side by side, and the commands that save an agent's work.

use warden_tests::{HERMES_NEW, HERMES_OLD, JSON, SQLITE};

use crate::*;

const DM: &str = "agent:main:irc:dm:sam";
const CONFIG: &str = ".hermes-ada/config.yaml";

impl Warden {
    /// With captures of Hermes and Claude Code, `seconds` after they were taken.
    pub fn with_hermes(version: &str, seconds: u64) -> Self {
        let home = Scratch::empty().and_hermes(version).and_claude();
        Self { home, variables: Vec::new() }.with("NOW", &(1_798_192_900 + seconds).to_string())
    }

    fn counts(&self, flags: &[&str]) -> Vec<(String, usize)> {
        let status = self.json(&[&["status"], flags].concat());
        assert_eq!(status["problems"], serde_json::json!([]));
        let count = |agent: &Value| {
            let name = format!("{} {}", agent["runtime"], agent["agent"]).replace('"', "");
            (name, agent["sessions"].as_array().unwrap().len())
        };
        status["agents"].as_array().unwrap().iter().map(count).collect()
    }
}

#[test]
fn status_lists_each_session_under_one_runtime_and_old_ones_on_request() {
    let mut warden = Warden::at(SQLITE, "later", 2 * 86_400);
    warden.home = warden.home.and_hermes(HERMES_NEW).and_claude();
    warden.home.write("session-warden/config/agent-paths.env", "*/shop = shop\n");
    let of_others = |flags: &[&str]| {
        let mut counts = warden.counts(flags);
        counts.retain(|(name, _)| !name.starts_with("openclaw"));
        format!("{counts:?}")
    };
    assert_eq!(of_others(&[]), r#"[("hermes ada", 2)]"#);
    assert_eq!(
        of_others(&["--all"]),
        r#"[("hermes ada", 2), ("standalone shop", 5), ("standalone unknown", 6)]"#
    );

    std::fs::rename(warden.home.join(".claude"), warden.home.join("my work")).unwrap();
    warden.ok(&["config", "set", "claude_config_dirs", "~/my work"]);
    assert_eq!(warden.counts(&["--all", "--agent", "shop"]), [("standalone shop".into(), 5)]);
}

#[test]
fn a_hermes_chat_is_rotated_once_and_a_persons_sessions_are_never_touched() {
    for version in [HERMES_NEW, HERMES_OLD] {
        let warden =
            Warden::with_hermes(version, 60).with("MAX_TURNS", "3").with("COOLDOWN_SECONDS", "0");
        let warden = warden
            .with("MAX_CONTEXT_PCT", "5")
            .with("FAILED_GRACE_SECONDS", "0")
            .with("SHARE_HANDOFFS", "on");
        let claude = files_under(&warden.home.join(".claude"));
        assert!(warden.ok(&["install", "hermes"]).contains("hooks_auto_accept"));
        let actions = warden.json(&["scan"])["actions"].take();
        assert!(
            matches!(&actions.as_array().unwrap()[..], [one] if one["channel"] == DM && one["outcome"] == "rotated"),
            "{actions}"
        );
        assert_eq!(warden.json(&["scan"])["actions"], serde_json::json!([]));

        let wanted =
            json_in(&fixture(&format!("hermes/{version}/expected.json")))["handoff"].take();
        let handoff = warden.home.read(".hermes-ada/memories/HANDOFF.md");
        assert!(handoff.starts_with("---\nname: handoff-agent_main_irc_dm_sam\n"));
        for (list, is_there) in [("must_contain", true), ("must_not_contain", false)] {
            let mut markers = wanted[list].as_array().unwrap().iter();
            assert!(
                markers.all(|marker| handoff.contains(marker.as_str().unwrap()) == is_there),
                "{handoff}"
            );
        }
        assert!(warden.home.read(".hermes-ada/CONTEXT.md").contains("INV-204"));
        assert_eq!(files_under(&warden.home.join(".hermes-ada/memories")).len(), 3);
        assert!(!warden.home.read(".hermes-ada/memories/MEMORY.md").contains("WARDEN"));

        let history = warden.json(&["history"])["history"].take();
        assert_eq!(history.as_array().unwrap().len(), 1, "{history}");
        warden.ok(&["restore", history[0]["archive"].as_str().unwrap(), "--to", "unpacked"]);
        assert!(warden.home.read("unpacked/hermes.jsonl").contains("Next, update the proxy"));
        warden.fails(&["rotate", "unknown", "7faa9017"], 2, &["a person's own"]);
        assert!(files_under(&warden.home.join(".claude")) == claude);
    }
}

#[test]
fn a_healthy_hermes_chat_that_no_handoff_could_reach_is_rotated_only_by_hand() {
    let warden = Warden::with_hermes(HERMES_NEW, 60).with("MAX_TURNS", "3");
    warden.ok(&["scan"]);
    assert!(warden.deeds().iter().all(|deed| !deed.starts_with("rotate")));
    assert_has(&warden.ok(&["status"]), &["its handoff could not reach"]);
    assert_has(&warden.ok(&["history"]), &["install hermes"]);
    warden.ok(&["rotate", "ada", "irc:dm:sam"]);
    assert!(warden.deeds().contains(&"rotate manual".into()));
}

#[test]
fn handoff_has_the_exit_codes_of_the_bash_tool_and_a_dry_run_writes_nothing() {
    let warden = Warden::with_hermes(HERMES_NEW, 0)
        .with("HANDOFF_MIDTURN_WAIT", "1")
        .with("SHARE_HANDOFFS", "on");
    let printed = warden.ok(&["handoff", "ada", "--channel", "irc:dm:sam", "--dry-run"]);
    assert!(printed.contains("INV-204") && !printed.contains("long migration"));
    assert!(warden.ok(&["handoff", "ada", "-n"]).contains("INCOMPLETE: the last turn stopped"));
    assert!(
        !warden.home.join(".local").exists()
            && !warden.home.join(".hermes-ada/CONTEXT.md").exists()
    );

    assert_eq!(
        warden.json(&["handoff", "ada", "model-switch"])["handoffs"].as_array().unwrap().len(),
        2
    );
    assert_eq!(warden.json(&["history"])["history"][0]["reason"], "model-switch");
    let saved = warden.home.read(".hermes-ada/memories/HANDOFF.md");
    assert!(
        saved.contains("INV-204")
            && saved.contains("long migration")
            && saved.matches("name: ").count() == 1
    );

    warden.fails(&["handoff", "nobody"], 2, &["nothing is named nobody"]);
    warden.fails(&["handoff", "ada", "--channel", "irc"], 1, &["fits several", "irc:dm:sam"]);
    warden.home.write(".hermes-new/config.yaml", "model: one\n");
    warden.fails(&["handoff", "new"], 1, &["nothing was saved"]);
    warden.ok(&["handoff", "new", "--force"]);
    warden.home.write(".hermes/profiles/ada/config.yaml", "model: one\n");
    warden.fails(&["handoff", "ada"], 2, &["--runtime", "hermes:profiles/ada"]);
    warden.ok(&["handoff", "ada", "--runtime", "hermes:ada"]);
}

#[test]
fn model_switch_changes_the_model_only_after_a_handoff() {
    let warden = Warden::with_hermes(HERMES_OLD, 0);
    let before = format!("# Mine\n{}", warden.home.read(CONFIG));
    warden.home.write(CONFIG, &before);
    warden.fails(&["model-switch", "ada"], 2, &["<MODEL>"]);
    warden.fails(&["model-switch", "nobody", "next"], 2, &["no agent named"]);
    warden.fails(&["model-switch", "ada", "two words"], 1, &["not a valid model name"]);
    assert!(warden.ok(&["model-switch", "ada", "next", "--dry-run"]).starts_with("Would switch"));
    let database = warden.home.join(".hermes-ada/state.db");
    let whole = std::fs::read(&database).unwrap();
    std::fs::write(&database, &whole[..9000]).unwrap();
    warden.fails(&["model-switch", "ada", "next"], 1, &["the model was not changed", "state.db"]);
    warden.fails(&["model-switch", "ada", "next", "-n"], 1, &["the model was not changed"]);
    warden.fails(&["model-switch", "nobody", "next"], 2, &["no agent named"]);
    warden.fails(&["model-switch", "ada", "next", "--runtime", "nope"], 1, &["only: hermes:ada"]);
    assert_eq!(warden.home.read(CONFIG), before);

    std::fs::write(&database, whole).unwrap();
    let switched = warden.json(&["modelswitch", "ada", "next"]);
    assert_eq!(warden.home.read(switched["backup"].as_str().unwrap()), before);
    assert_eq!(warden.home.read(CONFIG), before.replace("mock-model", "\"next\""));
    let saved = switched["handoffs"].as_array().unwrap().iter().find(|one| one["channel"] == DM);
    assert!(warden.home.read(text(&saved.unwrap()["files"][0])).contains("INV-204"));
    assert_eq!(warden.json(&["model-switch", "ada", "next"])["changed"], false);
}

#[test]
fn a_model_switch_that_was_cut_short_still_tells_the_chats() {
    let warden = Warden::at(JSON, "later", 7200);
    let switch = || warden.json(&["model-switch", "beta", "google/flash"])["handoffs"].take();
    let saved = switch().as_array().unwrap().len();
    let store = warden.home.join(".local/state/session-warden/warden.sqlite");
    let cut_short = "UPDATE facts SET value = json_set(value, '$.is_owed', json('true')) \
        WHERE name GLOB 'model change *'";
    assert_eq!(rusqlite::Connection::open(store).unwrap().execute(cut_short, []), Ok(1));
    assert_eq!(switch().as_array().unwrap().len(), saved);
    assert_eq!(switch(), serde_json::json!([]));
}

#[test]
fn model_switch_on_openclaw_keeps_the_old_model_as_the_first_fallback() {
    for version in [JSON, SQLITE] {
        let warden = Warden::at(version, "later", 7200);
        warden.fails(&["model-switch", "beta", "flash"], 1, &["names no provider"]);
        let switched = warden.json(&["model-switch", "beta", "google/flash"]);
        assert!(!switched["handoffs"].as_array().unwrap().is_empty());
        let agents = json_in(&warden.home.join(".openclaw/openclaw.json"))["agents"].take();
        let model = &agents["entries"].get("beta").unwrap_or(&agents["list"][1])["model"];
        assert_eq!(
            (&model["primary"], &model["fallbacks"][0]),
            (&"google/flash".into(), &switched["from"])
        );
        assert!(agents["defaults"]["models"]["google/flash"].is_object());
    }
}

#[test]
fn a_chat_that_only_seems_empty_stops_a_switch_and_the_others_are_saved() {
    let warden = Warden::at(JSON, "later", 7200);
    let folder = ".openclaw/agents/beta/sessions";
    let store = json_in(&warden.home.join(format!("{folder}/sessions.json")));
    let id = store["agent:beta:down"]["sessionId"].as_str().unwrap();
    warden.home.write(format!("{folder}/{id}.jsonl"), "garbage\n");
    warden.fails(&["model-switch", "beta", "mock/other"], 1, &["the model was not changed", id]);
    let ran = warden.run(&["handoff", "beta"]);
    assert!(
        ran.code == Some(1) && ran.err.contains(id) && ran.out.contains("Saved"),
        "{}",
        ran.err
    );
    let forced = warden.run(&["model-switch", "beta", "mock/other", "--force"]);
    assert!(
        forced.out.contains("Saved")
            && forced.out.contains("Fallbacks: ")
            && forced.err.contains(id)
    );
}
