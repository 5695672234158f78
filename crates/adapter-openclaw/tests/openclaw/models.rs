use warden_core::testing::conformance;
use warden_tests::{JSON, SQLITE, files_under};

use crate::*;

const CONFIG: &str = ".openclaw/openclaw.json";

fn switch(
    home: &Scratch,
    agent: &str,
    chain: &[&str],
) -> warden_core::Result<Option<std::path::PathBuf>> {
    let chain: Vec<_> = chain.iter().map(|name| name.to_string()).collect();
    open(home).models().unwrap().set_chain(agent, &chain)
}

#[tokio::test]
async fn both_stores_keep_the_contract() {
    // With no gateway, only the JSON store can be reset. The live suite checks both in full.
    for (version, unavailable) in [(JSON, &["wakes"][..]), (SQLITE, &["resets", "wakes"])] {
        let home = Scratch::with_openclaw(version, "later");
        let report = conformance(&open(&home)).await;
        assert!(report.violations.is_empty() && report.skipped.is_empty(), "{report}");
        assert_eq!(report.unavailable, unavailable);
    }
}

#[test]
fn one_agents_model_changes_and_the_comments_stay() {
    let home = Scratch::empty();
    let before = r#"// Mine
{agents: {
  defaults: {
    model: "anthropic/small",
    models: {"anthropic/small": {agentRuntime: {id: "claude-cli"}}},
    modelPolicy: {allow: ["anthropic/small"]},
  },
  list: [
    {id: "Ada", model: {primary: "anthropic/small", /* why */ fallbacks: [
      "openai/other", // the spare
    ]}},
    {id: "bob"}, // inherits
  ],
}}
"#;
    home.write(CONFIG, before);
    let backup =
        switch(&home, "ada", &["anthropic/big", "anthropic/small", "openai/other"]).unwrap();
    assert_eq!(home.read(backup.unwrap()), before);
    let after = home.read(CONFIG);
    assert!(
        ["// Mine", "/* why */", "\"openai/other\", // the spare", "// inherits"]
            .iter()
            .all(|kept| after.contains(kept)),
        "{after}"
    );
    assert_eq!(after.matches("claude-cli").count(), 2, "it runs as its sibling does: {after}");
    assert!(after.contains(r#"allow: ["anthropic/small", "anthropic/big"]"#), "{after}");
    assert_eq!(open(&home).models().unwrap().chain("bob").unwrap(), ["anthropic/small"]);

    switch(&home, "bob", &["google/flash", "anthropic/small"]).unwrap();
    let after = home.read(CONFIG);
    assert!(
        after.contains("\"google/flash\": {}") && after.matches("claude-cli").count() == 2,
        "{after}"
    );
}

#[test]
fn an_included_roster_is_edited_where_it_is_and_a_hidden_one_not_at_all() {
    let home = Scratch::empty();
    home.write(CONFIG, r#"{agents: {$include: "agents.json5"}}"#);
    home.write(".openclaw/agents.json5", r#"{entries: {ada: {model: "a/old" /* mine */}}}"#);
    let backup = switch(&home, "ada", &["a/new", "a/old"]).unwrap().unwrap();
    assert!(backup.to_str().unwrap().contains("agents.json5.bak-model-switch-"));
    assert!(home.read(".openclaw/agents.json5").contains("/* mine */"));
    assert!(!home.read(".openclaw/agents.json5").contains("models"), "no allowlist is created");

    home.write(CONFIG, r#"{agents: {list: [{$include: "ada.json5"}]}}"#);
    home.write(".openclaw/ada.json5", r#"{id: "ada", model: "a/old"}"#);
    let config = || {
        files_under(home.path())
            .into_iter()
            .filter(|(path, _)| !path.to_str().unwrap().contains(".bak-"))
            .collect::<Vec<_>>()
    };
    let before = config();
    assert!(switch(&home, "ada", &["a/new"]).unwrap_err().to_string().contains("unexpected form"));
    assert_eq!(config(), before);
}

#[test]
fn a_promoted_fallback_leaves_its_comment_behind() {
    let home = Scratch::empty();
    for list in ["\n'a/x', // x\n'a/y' // y\n", "'a/y' /* y */, 'a/x', /* x */"] {
        home.write(
            CONFIG,
            &format!(
                "{{agents: {{defaults: {{model: {{primary: 'a/old', fallbacks: [{list}]}}}}}}}}"
            ),
        );
        switch(&home, "main", &["a/y", "a/old", "a/x"]).unwrap();
        assert!(
            home.read(CONFIG).contains(" y") && home.read(CONFIG).contains(" x"),
            "{}",
            home.read(CONFIG)
        );
    }
}

#[test]
fn an_agent_stays_on_claude_code_however_that_was_said() {
    let on_claude =
        r#"models: {"anthropic/small": {alias: "small", agentRuntime: {id: "claude-cli"}}}"#;
    for config in [
        format!(
            r#"{{agents: {{defaults: {{{on_claude}}}, list: [{{id: "ada", model: "small"}}]}}}}"#
        ),
        format!(r#"{{agents: {{entries: {{ada: {{model: "anthropic/small", {on_claude}}}}}}}}}"#),
    ] {
        let home = Scratch::empty();
        home.write(CONFIG, &config);
        switch(&home, "ada", &["anthropic/big"]).unwrap();
        assert_eq!(home.read(CONFIG).matches("claude-cli").count(), 2, "{}", home.read(CONFIG));
    }
}
