use warden_supervisor::{Deed, RateGuard, Storage, Supervisor};

use super::*;

const DAY: i64 = 86_400;
/// `alpha` follows the default, `beta` has a chain of its own, and `solo` has nothing to fall back on.
const AGENTS: &str = r#"// Mine
{"gateway": {"port": 1}, "agents": {
  "defaults": {"models": {"anthropic/opus": {"alias": "best"}}, "model": {"primary": "claude-cli/sonnet", "fallbacks": ["mock/big"]}},
  "entries": {"alpha": {}, "solo": {"model": "anthropic/opus"}, "beta": {"model": {
    "primary": "best", // the one we pay for
    "fallbacks": ["mock/big", /* cheap */ "anthropic/haiku", "mock/small"]}}}}}"#;
const OWN: [&str; 2] = ["claude-cli/sonnet mock/big", "best mock/big anthropic/haiku mock/small"];
const DEMOTED: [&str; 2] =
    ["mock/big claude-cli/sonnet", "mock/big mock/small best anthropic/haiku"];

fn fleet(version: &str) -> (Warden, Server) {
    let hook = Server::accepting();
    let warden = Warden::at(version, "later", 7200).with("WEBHOOK_URL", &hook.url);
    warden.home.write(CONFIG, AGENTS);
    (warden, hook)
}

fn report_weekly(warden: &Warden, used: u8, resets_in: i64) {
    let limit = json!({"used_percentage": used, "resets_at": warden.now() + resets_in});
    warden.home.write(
        "payload",
        &json!({"session_id": "s", "rate_limits": {"seven_day": limit}}).to_string(),
    );
    let payload = std::fs::File::open(warden.home.join("payload")).unwrap();
    warden.command(&["statusline"]).stdin(payload).output().unwrap();
}

fn chains(warden: &Warden) -> [String; 2] {
    let config = warden.home.read(CONFIG);
    assert_has(&config, &["// Mine", "// the one we pay for", "/* cheap */"]);
    let home =
        adapter_openclaw::Home::at(warden.home.join(".openclaw"), &warden_core::Env::default());
    let runtime: &dyn warden_core::Runtime = &adapter_openclaw::OpenClaw::new(home);
    ["alpha", "beta"].map(|agent| runtime.models().unwrap().chain(agent).unwrap().join(" "))
}

fn look(warden: &Warden) -> String {
    text(&warden.printed(&["rate-guard"])["action"]).into()
}

fn alerts(hook: &Server) -> Vec<String> {
    hook.heard().iter().map(|heard| text(&heard.json()["text"]).to_owned()).collect()
}

#[test]
fn a_provider_is_last_from_near_its_limit_until_the_reset_that_was_known_then() {
    for version in [JSON, SQLITE] {
        let (mut warden, hook) = fleet(version);
        report_weekly(&warden, 94, DAY);
        assert_eq!(look(&warden), "noop");
        report_weekly(&warden, 95, DAY);
        assert_eq!(warden.json(&["rate-guard", "--dry-run"])["action"], "demoted");
        assert_eq!((warden.home.read(CONFIG), alerts(&hook).len()), (AGENTS.into(), 0));

        assert_eq!([look(&warden), look(&warden)], ["demoted", "noop"]);
        assert_eq!(chains(&warden), DEMOTED);
        assert_eq!(
            warden.json(&["rateguard", "--status"])["active"]["demoted"],
            json!(["alpha", "beta"])
        );
        let deeds = warden.deeds();
        assert!(
            deeds[0] == "handoff rate-guard-demote"
                && deeds.contains(&"model-switch rate-guard-demote".into())
        );
        let files = files_under(&warden.home.join(".openclaw"));
        let backups =
            files.iter().filter(|(path, _)| path.to_str().unwrap().contains(".bak-model-switch"));
        assert_eq!(backups.map(|(_, bytes)| &bytes[..]).collect::<Vec<_>>(), [AGENTS.as_bytes()]);

        warden.pass(DAY + 60);
        report_weekly(&warden, 99, 7 * DAY);
        assert_eq!(look(&warden), "noop");
        warden.pass(60);
        assert_eq!([look(&warden), look(&warden)], ["restored", "noop"]);
        assert_eq!(chains(&warden), OWN);
        warden.home.write(
            CONFIG,
            &warden.home.read(CONFIG).replace("claude-cli/sonnet", "claude-cli/next"),
        );
        assert_eq!(chains(&warden)[0], "claude-cli/next mock/big", "it follows the default again");
        let told = alerts(&hook);
        assert_eq!(told.len(), 2, "{told:?}");
        assert_has(&told[0], &["95% used", "moved alpha, beta to another provider"]);
        assert_has(&told[1], &["The limit of anthropic has reset"]);
    }
}

#[test]
fn what_the_user_changes_meanwhile_is_kept_and_a_restore_by_hand_holds() {
    let (mut warden, _hook) = fleet(SQLITE);
    report_weekly(&warden, 99, DAY);
    look(&warden);
    warden.ok(&["model-switch", "alpha", "anthropic/opus"]);
    warden.home.write(CONFIG, &warden.home.read(CONFIG).replace("mock/small", "mock/tiny"));
    assert_eq!(look(&warden), "noop");
    let config = warden.home.read(CONFIG);
    std::fs::remove_file(warden.home.join(CONFIG)).unwrap();
    look(&warden);
    warden.home.write(CONFIG, &config);
    assert_eq!(warden.json(&["rate-guard", "--restore"])["action"], "restored");
    warden.pass(7200);
    assert_eq!(look(&warden), "noop");
    assert_eq!(
        chains(&warden),
        ["anthropic/opus mock/big claude-cli/sonnet", "best mock/big anthropic/haiku mock/tiny"]
    );
}

#[test]
fn a_restart_for_new_models_waits_out_the_cooldown_and_is_not_forgotten() {
    let (mut warden, _hook) = fleet(JSON);
    let path = ".openclaw/agents/alpha/sessions/sessions.json";
    let mut store = json_in(&warden.home.join(path));
    store["agent:alpha:main"]["deliveryContext"] =
        json!({"channel": "telegram", "to": "telegram:7"});
    warden.home.write(path, &store.to_string());
    report_weekly(&warden, 99, DAY);
    assert_eq!(look(&warden), "demoted");
    let waits =
        |ran: crate::Ran| (ran.out + &ran.err).contains("the restart of openclaw has to wait");
    assert!(waits(warden.run(&["rate-guard", "--restore"])));
    for (seconds, is_waiting) in [(200, true), (101, false), (1, false)] {
        warden.pass(seconds);
        assert_eq!(waits(warden.run(&["rate-guard"])), is_waiting);
    }
}

#[tokio::test]
async fn a_restart_for_new_models_that_fails_or_is_vetoed_is_tried_again_and_is_then_in_the_history()
 {
    let (warden, _hook) = fleet(SQLITE);
    let gateway = Server::start(|_| (200, "", json!({"ready": true, "uptimeMs": 0}).to_string()));
    let port = gateway.url.rsplit(':').next().unwrap();
    let mut warden =
        warden.with_plain("OPENCLAW_GATEWAY_PORT", port).with("RATE_GUARD_RESTART_GATEWAY", "on");
    let restart =
        r#"[ "$2" = restart ] || exit 1; echo restart >>"$HOME/calls"; [ -e "$HOME/mended" ]"#;
    warden.home.script("bin/openclaw", restart);
    let restarts = |warden: &Warden| {
        let recorded = warden.deeds().iter().filter(|deed| *deed == "restart models").count();
        (warden.home.read("calls").lines().count(), recorded)
    };
    report_weekly(&warden, 99, DAY);
    let ran = warden.run(&["rate-guard"]);
    assert_has(&(ran.out + &ran.err), &["keep the old model until the gateway is restarted"]);
    assert_eq!(restarts(&warden), (1, 0));
    warden.home.write("mended", "");
    warden.pass(301);
    let home =
        adapter_openclaw::Home::at(warden.home.join(".openclaw"), &warden_core::Env::default());
    let now = warden_core::Timestamp::from_second(warden.now()).unwrap();
    let vetoing = Supervisor::builder()
        .store(Storage::Folder(warden.home.join(".local/state/session-warden")))
        .runtime(adapter_openclaw::OpenClaw::new(home))
        .clock(move || now)
        .veto(|asked| asked.deed == Deed::Restart);
    let guarded = RateGuard::default().look(&vetoing.build().unwrap(), false).await.unwrap();
    assert_has(&guarded.warnings.concat(), &["has to wait, because the host program vetoed that"]);
    for _ in 0..2 {
        warden.pass(301);
        warden.ok(&["rate-guard"]);
        assert_eq!(restarts(&warden), (2, 1));
    }
}

fn transcript_of_beta(warden: &Warden) -> String {
    let store = json_in(&warden.home.join(".openclaw/agents/beta/sessions/sessions.json"));
    format!(".openclaw/agents/beta/sessions/{}.jsonl", text(&store["agent:beta:down"]["sessionId"]))
}

#[test]
fn a_failed_handoff_leaves_that_agent_as_it_is_until_one_works() {
    let (mut warden, hook) = fleet(JSON);
    let file = transcript_of_beta(&warden);
    let whole = warden.home.read(&file);
    warden.home.write(&file, "garbage\n");
    report_weekly(&warden, 99, DAY);
    assert_eq!(warden.run(&["rate-guard", "--once"]).code, Some(1));
    assert_eq!(chains(&warden), [DEMOTED[0], OWN[1]]);
    assert_has(&warden.run(&["doctor"]).out, &["the models of beta could not be changed"]);
    warden.home.write(&file, &whole);
    warden.pass(120);
    assert_eq!((look(&warden), chains(&warden)), ("demoted".into(), DEMOTED.map(Into::into)));
    assert!(matches!(&alerts(&hook)[..], [only] if only.contains("beta is unchanged")));
}

#[test]
fn a_config_that_cannot_be_written_is_tried_at_growing_gaps() {
    let (mut warden, _hook) = fleet(SQLITE);
    let mut mode = warden.home.join(CONFIG).metadata().unwrap().permissions();
    mode.set_readonly(true);
    std::fs::set_permissions(warden.home.join(CONFIG), mode).unwrap();
    report_weekly(&warden, 99, DAY);
    let tries = [0, 120, 120, 120].map(|seconds| {
        warden.pass(seconds);
        warden.printed(&["rate-guard"])["failed"].as_array().unwrap().len()
    });
    assert_eq!(
        (tries, &warden.json(&["rate-guard", "--status"])["stillDemoted"]),
        ([2, 2, 0, 2], &json!([]))
    );
}

#[test]
fn a_refusal_in_a_transcript_is_a_signal_for_the_provider_that_gave_it() {
    let (mut warden, _hook) = fleet(JSON);
    warden
        .home
        .write(CONFIG, &AGENTS.replace(r#""primary": "best""#, r#""primary": "openai/gpt""#));
    let refuse = |error: &str| {
        let message = json!({"role": "assistant", "content": [], "stopReason": "error", "errorMessage": error});
        let at = warden_core::Timestamp::from_second(warden.now() - 5).unwrap();
        let line = json!({"type": "message", "id": error, "timestamp": at, "message": message});
        warden_host::files::append(
            &warden.home.join(transcript_of_beta(&warden)),
            &format!("{line}\n"),
        )
        .unwrap();
        look(&warden)
    };
    assert_eq!(refuse("429 rate_limit_error"), "noop");
    assert_eq!(refuse("You have hit your ChatGPT usage limit. Try again in ~2880 min."), "demoted");
    let later = "You have hit your ChatGPT usage limit. Try again in ~2879 min.";
    assert_eq!(refuse(later), "noop", "the new first provider is not blamed");
    assert_eq!(chains(&warden), [OWN[0], "mock/big anthropic/haiku mock/small openai/gpt"]);
    warden.pass(2 * DAY + 120);
    assert_eq!([look(&warden), look(&warden)], ["restored", "noop"]);
}

#[test]
fn a_kill_at_any_moment_loses_no_chain_and_repeats_no_alert() {
    let mut random = fastrand::Rng::with_seed(8);
    for round in 0..6 {
        let (mut warden, _hook) = fleet(SQLITE);
        report_weekly(&warden, 99, DAY);
        for expected in [DEMOTED, OWN] {
            // In the first round it is killed between noting a change and making it.
            let lock = (round == 0).then(|| {
                warden_host::Lock::take(&warden.home.join(".openclaw/session-warden/locks/models"))
                    .unwrap()
            });
            let before = warden.home.read(CONFIG);
            let mut child = warden
                .command(&["rate-guard"])
                .stdout(std::process::Stdio::null())
                .stderr(std::process::Stdio::null())
                .spawn()
                .unwrap();
            match round {
                0 => until("it is noted", || {
                    (warden.json(&["rate-guard", "--status"])["stillDemoted"][0] == "alpha")
                        == (expected == DEMOTED)
                }),
                1 => until("it is written", || warden.home.read(CONFIG) != before),
                _ => std::thread::sleep(Duration::from_millis(random.u64(..900))),
            }
            child.kill().and_then(|()| child.wait()).unwrap();
            assert!(lock.is_none() || warden.home.read(CONFIG) == before);
            drop(lock);
            let fallback = "mock/small";
            let edited = "mock/tiny";
            warden.home.write(CONFIG, &warden.home.read(CONFIG).replace(fallback, edited));
            warden.ok(&["rate-guard"]);
            warden.home.write(CONFIG, &warden.home.read(CONFIG).replace(edited, fallback));
            warden.ok(&["rate-guard"]);
            assert_eq!(chains(&warden), expected, "round {round}");
            warden.pass(2 * DAY);
        }
        assert_eq!(warden.deeds().iter().filter(|deed| *deed == "alert rate-guard").count(), 2);
        assert_eq!(warden.home.read(CONFIG).matches("claude-cli/sonnet").count(), 1);
    }
}

#[test]
fn the_usage_endpoint_is_asked_only_on_request_and_its_failure_means_unknown() {
    let (warden, _hook) = fleet(SQLITE);
    let resets_at = warden_core::Timestamp::from_second(warden.now() + DAY).unwrap();
    let calls = std::sync::atomic::AtomicU8::new(0);
    let endpoint = Server::start(move |_| {
        match calls.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
        0 => (429, "retry-after: 0\r\n", "made-up-token is too eager".into()),
        _ => (200, "", json!({"seven_day": {"utilization": 10, "resets_at": resets_at}, "limits": [{"kind": "weekly_all", "percent": 97, "resets_at": resets_at}]}).to_string()),
    }
    });
    let warden = warden.with("RATE_GUARD_USAGE_URL", &endpoint.url);
    warden.home.write(
        ".claude/.credentials.json",
        r#"{"claudeAiOauth": {"accessToken": "made-up-token"}}"#,
    );
    assert!(look(&warden) == "noop" && endpoint.heard().is_empty());

    let mut warden = warden.with("RATE_GUARD_USAGE_ENDPOINT", "on");
    let ran = warden.run(&["rate-guard"]);
    assert!(
        ran.code == Some(0) && ran.err.contains("is unknown") && !ran.err.contains("made-up-token")
    );
    warden.pass(600);
    assert!(look(&warden) == "noop" && endpoint.heard().len() == 1);
    warden.pass(600);
    assert_eq!(look(&warden), "demoted");
    assert_has(&endpoint.heard()[1].head, &["bearer made-up-token", "oauth-2025-04-20"]);
}
