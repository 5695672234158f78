use adapter_openclaw::{Home, OpenClaw};
use warden_core::{Env, Runtime};
use warden_tests::{JSON, SQLITE, Scratch, files_under};

use crate::{env, key, open, sql};

const CONFIG: &str = ".openclaw/openclaw.json";

async fn declared(home: &Scratch) -> Vec<String> {
    let listing = open(home).list_sessions().await.unwrap();
    assert_eq!(listing.problems, []);
    let mut agents: Vec<_> =
        listing.sessions.into_iter().filter(|s| s.declared).map(|s| s.key.agent).collect();
    agents.dedup();
    agents
}

#[tokio::test]
async fn json5_with_includes_and_variables_is_understood() {
    let home = Scratch::with_openclaw(JSON, "later");
    home.write(CONFIG, "\u{feff}// mine\r\n{agents: {$include: ['a/one.json5', 'a/two.json5'], defaults: {workspace: '${ROOT}/w',},}}");
    home.write(
        ".openclaw/a/one.json5",
        "{list: [{id: 'Alpha'}], defaults: {workspace: '/overridden'}}",
    );
    home.write(".openclaw/a/two.json5", "{list: [{$include: './ghost.json5'}]}");
    home.write(".openclaw/a/ghost.json5", "{id: 'ghost'} /* back at work */");
    home.write(".openclaw/.env", "export ROOT=\"~/root\"\n");
    assert_eq!(declared(&home).await, ["alpha", "ghost"]);

    let workspace =
        |chat| open(&home).memory().unwrap().layout(&key(chat)).unwrap().workspace.unwrap();
    assert_eq!(workspace("alpha:main"), home.join("root/w"));
    assert_eq!(workspace("ghost:main"), home.join("root/w/ghost"));
}

#[tokio::test]
async fn main_counts_only_where_it_is_declared_or_alone() {
    let home = Scratch::with_openclaw(JSON, "later");
    home.write(
        ".openclaw/agents/main/sessions/sessions.json",
        r#"{"agent:main:main": {"updatedAt": 1}}"#,
    );
    assert_eq!(declared(&home).await, ["alpha", "beta"]);
    home.write(CONFIG, "{}");
    assert_eq!(declared(&home).await, ["main"]);
    std::fs::remove_file(home.join(CONFIG)).unwrap();
    assert_eq!(declared(&home).await, ["alpha", "beta", "ghost"]);
}

#[tokio::test]
async fn a_moved_store_is_found_and_a_leftover_one_is_ignored() {
    let home = Scratch::with_openclaw(SQLITE, "busy");
    home.write(
        ".openclaw/agents/beta/sessions/sessions.json",
        r#"{"agent:beta:leftover": {"updatedAt": 1}}"#,
    );
    assert!(open(&home).read_state(&key("beta:leftover")).await.is_err());
    sql(
        &home,
        "beta",
        "PRAGMA foreign_keys = OFF; DROP TABLE session_nodes; DROP TABLE transcript_events",
    );
    assert!(open(&home).read_state(&key("beta:leftover")).await.is_ok());

    std::fs::create_dir(home.join("disk")).unwrap();
    std::fs::rename(home.join(".openclaw/agents"), home.join("disk/agents")).unwrap();
    home.write(CONFIG, "{agents: {entries: {alpha: {}}}, session: {store: '~/disk/agents/{agentId}/sessions/sessions.json'}}");
    assert_eq!(declared(&home).await, ["alpha"]);
}

#[test]
fn profiles_are_found_and_copies_of_one_are_not() {
    let home = Scratch::empty();
    for (folder, port) in [(".openclaw", 1), (".openclaw-work", 2), (".openclaw-backup", 1)] {
        home.write(format!("{folder}/openclaw.json"), &format!("{{gateway: {{port: {port}}}}}"));
    }
    let found = |env: Env| -> Vec<_> {
        Home::discover(&env).into_iter().map(|home| OpenClaw::new(home).id().to_string()).collect()
    };
    assert_eq!(found(env(&home)), ["openclaw", "openclaw:work"]);
    assert_eq!(found(env(&home).with("OPENCLAW_PROFILE", "backup")), ["openclaw:backup"]);
    assert_eq!(found(env(&home).with("OPENCLAW_STATE_DIR", "~/.openclaw-work")), ["openclaw:work"]);
    assert!(found(env(&home).with("OPENCLAW_HOME", "~/elsewhere")).is_empty());
}

#[test]
fn no_file_of_a_workspace_is_private_and_claude_code_gets_no_folder_that_it_lacks() {
    let home = Scratch::with_openclaw(SQLITE, "busy");
    sql(
        &home,
        "beta",
        "PRAGMA foreign_keys = OFF; DELETE FROM session_nodes WHERE session_key != 'agent:beta:main'",
    );
    let layout = || open(&home).memory().unwrap().layout(&key("beta:main")).unwrap();
    assert!(!layout().sole_reader && layout().shares_daily_notes && layout().notes.is_some());
    std::fs::remove_dir_all(home.join(".claude")).unwrap();
    assert_eq!(layout().notes, None);
}

#[test]
fn install_can_be_repeated_and_uninstall_restores_the_config_byte_for_byte() {
    let roster = "agents: {list: [{id: 'beta'}]}";
    for files in [
        vec![(
            CONFIG,
            format!(
                "// top\r\n{{\r\n  {roster}, // mine\r\n  plugins: {{\r\n    allow: ['telegram'],\r\n  }},\r\n}}\r\n"
            ),
        )],
        vec![(CONFIG, format!("{{\n  {roster}\n}}\n"))],
        vec![
            (CONFIG, format!("{{{roster}, plugins: {{$include: './p.json5'}}}}")),
            (
                ".openclaw/p.json5",
                "{\n  // mine\n  allow: ['a'],\n  entries: {\n    a: {},\n  },\n}\n".into(),
            ),
        ],
    ] {
        let home = Scratch::with_openclaw(JSON, "busy");
        files.iter().for_each(|(path, text)| home.write(path, text));
        let runtime = open(&home);
        let before = files_under(home.path());
        let wiring = runtime.wiring().unwrap();
        let hooked = || runtime.memory().unwrap().layout(&key("beta:main")).unwrap().hooked;

        let planned = wiring.install(true).unwrap();
        assert!(files_under(home.path()) == before && !hooked());
        assert_eq!(wiring.install(false).unwrap(), planned);
        assert!(hooked() && wiring.install(false).unwrap().is_empty());
        assert_eq!(home.read(CONFIG).contains("session-warden"), files.len() == 1);

        wiring.uninstall(false).unwrap();
        assert!(!hooked() && !home.join(".openclaw/extensions/session-warden").exists());
        files.iter().for_each(|(path, text)| assert_eq!(&home.read(path), text));
    }
}
