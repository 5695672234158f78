//! Where a chat's words go, and that they can be taken back.

use std::collections::BTreeMap;

use serde_json::json;
use warden_tests::{HERMES_NEW, SQLITE, Server};

use crate::*;

const STATE: &str = ".local/state/session-warden";
const SESSIONS: &str = ".openclaw/agents/ada/sessions";
const DIRECT: &str = "agent:ada:whatsapp:direct:+15550100";
const GROUP: &str = "agent:ada:telegram:group:-7";
/// 2026-12-25, 10:05 UTC.
const NOW: i64 = 1_798_193_100;
const DAY: i64 = 86_400;
/// A `claude` that keeps what it is sent, and answers with it, as a summary or a snapshot would.
const CLAUDE: &str = r###"said=$(tee -a "$HOME/sent" | grep -o '[a-z]*-word' | sort -u | xargs)
    case "$*" in *JSON*) printf '{"result": "{\\"title\\": \\"t\\", \\"summary\\": \\"%s\\"}"}' "$said" ;;
    *) printf '{"result": "## What was happening\\n%s"}' "$said" ;; esac"###;

impl Warden {
    /// An OpenClaw whose agent `ada` has a direct chat on a local model and a group on Anthropic's.
    fn with_two_chats() -> Self {
        let warden = Self::empty().with("NOW", &NOW.to_string()).with("COOLDOWN_SECONDS", "0");
        let ada = json!({"id": "ada", "workspace": "~/.openclaw/ada", "model": "anthropic/claude-opus-5"});
        let config = json!({"gateway": {"port": 1}, "agents": {"list": [ada]}});
        warden.home.write(".openclaw/openclaw.json", &config.to_string());
        warden.home.write(".openclaw/ada/MEMORY.md", "# Mine\n\n- Tea at four.\n");
        warden.home.write(format!("{SESSIONS}/sessions.json"), "{}");
        warden.home.script("bin/claude", CLAUDE);
        warden.talk(DIRECT, "heron-word", "ollama");
        warden.talk(GROUP, "otter-word", "anthropic");
        warden
    }

    /// Gives `chat` a session, named after `word`, that is YELLOW and has run a command.
    fn talk(&self, chat: &str, word: &str, provider: &str) {
        let said = |content: Value, stop: &str| {
            json!({"role": "assistant", "provider": provider, "model": "claude-opus-5", "content": [content], "stopReason": stop,
                "usage": {"input": 110_000, "output": 1}})
        };
        let messages = [
            json!({"role": "user", "content": format!("Tell my doctor about {word}. {}", "It matters. ".repeat(20))}),
            said(
                json!({"type": "toolCall", "id": "c", "name": "exec", "arguments": {"command": format!("mail {word}")}}),
                "toolUse",
            ),
            json!({"role": "toolResult", "toolCallId": "c"}),
            said(json!({"type": "text", "text": "Sent."}), "stop"),
        ];
        let id = &word[..5];
        let line = |(at, message)| {
            let record = json!({"type": "message", "id": format!("{id}{at}"), "timestamp": "2026-12-25T10:00:00Z", "message": message});
            format!("{record}\n")
        };
        let id = format!("s{:x}", warden_core::text::stable_hash(id.as_bytes()));
        self.home.write(
            format!("{SESSIONS}/{id}.jsonl"),
            &messages.iter().enumerate().map(line).collect::<String>(),
        );
        let entry = json!({"sessionId": id, "status": "done", "updatedAt": (NOW - 300) * 1000,
            "contextTokens": 200_000, "model": "claude-opus-5"});
        self.edit_chats(|chats| _ = chats.insert(chat.into(), entry));
    }

    fn edit_chats(&self, edit: impl FnOnce(&mut serde_json::Map<String, Value>)) {
        let path = format!("{SESSIONS}/sessions.json");
        let mut chats = json_in(&self.home.join(&path));
        edit(chats.as_object_mut().unwrap());
        self.home.write(path, &chats.to_string());
    }

    /// The files of the home that hold `word`, also in an archive or a git repository.
    fn holding(&self, word: &str) -> Vec<String> {
        let mut found = Vec::new();
        for (path, mut bytes) in files_under(self.home.path()) {
            let name = path.to_str().unwrap().to_owned();
            if name.ends_with(".zst") {
                bytes = zstd::decode_all(&bytes[..]).unwrap();
            } else if let Some(store) = name.strip_suffix("/HEAD")
                && self.home.join(store).join("objects").is_dir()
            {
                let all = format!("--git-dir {store} cat-file --batch-all-objects --batch");
                let mut git = Command::new(self.home.join("bin/git"));
                bytes =
                    git.args(all.split(' ')).current_dir(self.home.path()).output().unwrap().stdout;
            }
            if !name.starts_with("bin/") && String::from_utf8_lossy(&bytes).contains(word) {
                found.push(name);
            }
        }
        found
    }

    /// Those that are not the runtime's transcripts, nor what `claude` was sent.
    fn copies_of(&self, word: &str) -> Vec<String> {
        let mut found = self.holding(word);
        found.retain(|path| {
            !path.starts_with(SESSIONS)
                && !path.starts_with(".claude/projects/app")
                && path != "sent"
        });
        found
    }

    fn workspace(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        files_under(&self.home.join(".openclaw/ada"))
    }

    /// Gives a person a session in `~/PROJECT`, in which they said `word` and wrote it to a file.
    fn work(&self, project: &str, word: &str, model: &str) -> String {
        let id = format!("{:08x}-1111", warden_core::text::stable_hash(word.as_bytes()) >> 32);
        let folder = self.home.join(project);
        let turn = |at: i64| {
            let answer = json!({"id": format!("msg_{id}{at}"), "role": "assistant", "model": model, "stop_reason": "end_turn",
                "content": [{"type": "text", "text": "OK"}], "usage": {"input_tokens": 9, "output_tokens": 1}});
            [("user", json!({"role": "user", "content": format!("Step {at} of {word}")})), ("assistant", answer)].map(|(kind, message)| {
                let line = json!({"type": kind, "message": message, "uuid": format!("{id}{kind}{at}"), "sessionId": id, "cwd": folder,
                    "entrypoint": "cli", "timestamp": format!("2026-12-25T10:0{at}:00Z")});
                format!("{line}\n")
            })
        };
        let transcript = format!(".claude/projects/app-{project}/{id}.jsonl");
        self.home.write(&transcript, &(0..5).flat_map(turn).collect::<String>());
        let written = std::time::UNIX_EPOCH + std::time::Duration::from_secs(NOW as u64);
        std::fs::File::open(self.home.join(transcript)).unwrap().set_modified(written).unwrap();
        self.home.write(format!("{project}/draft.txt"), word);
        self.git(project, "init -b main");
        self.git(project, "commit --allow-empty -m first");
        let mut seal = self.command(&["seal"]);
        let sealed = Ran::of(seal.env("CLAUDE_CODE_SESSION_ID", &id).current_dir(folder));
        assert_has(&sealed.out, &["are in the checkpoint"]);
        std::fs::remove_file(self.home.join(project).join("draft.txt")).unwrap();
        id
    }
}

#[test]
fn by_default_a_word_stays_with_its_runtime_its_provider_and_our_state() {
    let mut warden = Warden::with_two_chats();
    let hook = Server::accepting();
    warden.home = warden.home.and_hermes(HERMES_NEW);
    let warden = warden.with("WEBHOOK_URL", &hook.url).with("HANDOFF_MIDTURN_WAIT", "1");
    warden.lend("git");
    warden.home.write(".gbrain/config.json", "{}");
    warden.home.script("bin/gbrain", "cat >>~/brain");
    warden.work("shop", "finch-word", "claude-opus-5");
    warden.work("diary", "raven-word", "qwen3-coder");
    let hermes = warden.holding("INV-204");

    warden.ok(&["install", "hermes"]);
    warden.ok(&["scan"]);
    for job in ["snapshot", "reflect", "harvest-skills", "fleet-review"] {
        warden.run(&[job]);
    }
    warden.ok(&["rotate", "ada", DIRECT, "--runtime", "openclaw"]);
    warden.ok(&["rotate", "ada", GROUP, "--runtime", "openclaw"]);
    warden.ok(&["rotate", "ada", "irc:dm:sam", "--runtime", "hermes:ada"]);
    for job in ["scan", "dream", "cleanup", "checkpoint", "reap-stalls", "reap-worktrees", "meter"]
    {
        warden.ok(&[job]);
    }
    warden.ok(&["oversee", "--once"]);
    warden.run(&["doctor"]);
    warden.git(".openclaw/ada", "init -b main");
    for project in [".openclaw/ada", ".hermes-ada", "shop", "diary"] {
        let remote = warden.home.join("remotes").join(project);
        for step in [format!("init --bare {}", remote.display()), "init".into()] {
            warden.git(project, &step);
        }
        // Hermes's own files are not ours to keep out.
        warden.git(
            project,
            if project == ".hermes-ada" { "add . :!state.db* :!sessions :!logs" } else { "add ." },
        );
        warden.git(project, "commit --allow-empty -m all");
        warden.git(project, &format!("push --mirror {}", remote.display()));
    }

    let sent = warden.home.read("sent");
    for (word, is_on_anthropic) in [
        ("heron-word", false),
        ("otter-word", true),
        ("finch-word", true),
        ("raven-word", false),
        ("INV-204", false),
    ] {
        let (ours, mut elsewhere): (Vec<_>, Vec<_>) =
            warden.copies_of(word).into_iter().partition(|path| path.starts_with(STATE));
        elsewhere.retain(|path| {
            !hermes.contains(path)
                && !path.starts_with(".hermes-ada/state.db")
                && !path.starts_with(".hermes-ada/session-warden/chats")
        });
        assert_eq!(
            (ours.is_empty(), elsewhere, sent.contains(word)),
            (false, vec![], is_on_anthropic),
            "{word}"
        );
        assert!(hook.heard().iter().all(|heard| !heard.body.contains(word)));
    }
    assert_eq!(
        warden
            .copies_of("15550100")
            .iter()
            .find(|path| !path.starts_with(STATE) && !path.starts_with("overseer")),
        None
    );
}

#[test]
fn a_chat_goes_to_another_provider_only_if_the_person_has_named_a_model() {
    type Change = fn(Warden) -> Warden;
    let changes: [(Change, [bool; 2]); 5] = [
        (|warden| warden, [false, true]),
        (|warden| warden.with("SUMMARY_MODEL", "haiku"), [true, true]),
        (|warden| warden.with_plain("ANTHROPIC_BASE_URL", "http://127.0.0.1:9"), [false, false]),
        (
            |warden| {
                warden
                    .home
                    .write(".claude/settings.json", r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}"#);
                warden
            },
            [false, false],
        ),
        (
            |warden| {
                let mut config = json_in(&warden.home.join(".openclaw/openclaw.json"));
                config["models"] =
                    json!({"providers": {"anthropic": {"baseUrl": "http://127.0.0.1:9"}}});
                warden.home.write(".openclaw/openclaw.json", &config.to_string());
                warden
            },
            [false, false],
        ),
    ];
    for (change, expected) in changes {
        let warden = change(Warden::with_two_chats());
        warden.home.write("sent", "");
        for command in [&["handoff", "ada"][..], &["reflect"], &["dream"]] {
            warden.run(command);
        }
        assert_eq!(
            ["heron-word", "otter-word"].map(|word| warden.home.read("sent").contains(word)),
            expected
        );
    }
}

#[test]
fn recall_finds_every_runtimes_words_in_archives_too_and_a_chats_tool_only_its_own() {
    let mut warden = Warden::with_two_chats();
    warden.home = warden.home.and_hermes(HERMES_NEW);
    warden.ok(&["rotate", "ada", DIRECT, "--runtime", "openclaw"]);
    let chats = |arguments: &[&str]| {
        let found = warden.json(&[&["recall"], arguments].concat());
        let hits = found["messages"].as_array().unwrap().iter();
        hits.map(|hit| text(&hit["channel"]).to_owned()).collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(chats(&["heron"]), [DIRECT.into()].into());
    let transcript_with = |word| {
        let mut all = warden_host::files::list(&warden.home.join(SESSIONS)).unwrap().into_iter();
        all.find(|path| std::fs::read_to_string(path).unwrap().contains(word)).unwrap()
    };
    std::fs::remove_file(transcript_with("heron")).unwrap();
    assert_eq!(chats(&["heron"]), [DIRECT.into()].into());
    assert!(chats(&["invoices"]).contains("agent:main:irc:dm:sam"));
    for chat in [DIRECT, GROUP] {
        assert_eq!(chats(&["heron otter invoices", "--channel", chat]), [chat.into()].into());
    }
    let hit = warden.json(&["recall", "heron"])["messages"][0]["id"].clone();
    warden.fails(&["recall", "--channel", GROUP, "--open", text(&hit)], 1, &["there is no hit"]);

    let deleted = transcript_with("otter");
    std::fs::rename(&deleted, deleted.with_added_extension("deleted.2026-12-25")).unwrap();
    assert!(chats(&["otter"]).is_empty());
}

#[test]
fn a_chat_that_no_model_may_read_is_left_to_compaction_if_its_words_do_not_fit() {
    let warden = Warden::with_two_chats().with("MAX_TOKENS", "50000");
    warden.talk(DIRECT, &"heron-word ".repeat(1000), "ollama");
    let rotated = warden.json(&["scan"])["actions"].as_array().unwrap().clone();
    let rotated = rotated.iter().filter(|action| action["outcome"] == "rotated");
    assert_eq!(rotated.map(|action| text(&action["channel"])).collect::<Vec<_>>(), [GROUP]);
    assert_has(&warden.ok(&["status"]), &["it is left to the runtime's compaction"]);
    assert!(!warden.home.read("sent").contains("heron"));
}

#[test]
fn a_rule_belongs_to_one_chat() {
    let warden = Warden::with_two_chats();
    warden.fails(
        &["rules", "add", "Whisper", "--agent", "ada"],
        1,
        &["several chats", "--channel"],
    );
    let added = warden.json(&["rules", "add", "Whisper", "--agent", "ada", "--channel", GROUP]);
    let has_it = |chat| warden.ok(&["handoff", "ada", "--channel", chat, "-n"]).contains("Whisper");
    assert_eq!([DIRECT, GROUP].map(has_it), [false, true]);
    assert_eq!(warden.json(&["rules", "--agent", "ada"])["rules"][0]["channel"], GROUP);
    warden.ok(&[
        "rules",
        "drop",
        text(&added["added"]["id"]),
        "--agent",
        "ada",
        "--channel",
        GROUP,
    ]);
    assert!(!has_it(GROUP));
}

#[test]
fn the_provider_is_also_known_from_the_newer_store() {
    let warden = Warden::at(SQLITE, "later", 0);
    warden.home.script("bin/claude", CLAUDE);
    warden.ok(&["handoff", "beta", "--channel", "main"]);
    assert!(!warden.home.join("sent").exists());
    warden.ok(&["handoff", "alpha", "--channel", "main"]);
    assert!(warden.home.read("sent").contains("User: "));
}

#[test]
fn what_was_shared_is_saved_and_taken_out_and_the_agents_own_text_stays() {
    for command in [&["scan"][..], &["cleanup"], &["uninstall", "openclaw"]] {
        let warden = Warden::with_two_chats().with("SHARE_HANDOFFS", "on");
        warden.home.write(".claude/projects/.keep", "");
        warden.home.write(".openclaw/ada/CONTEXT.md", "My own context\n");
        warden.ok(&["note", "--agent", "ada", "Port is 7443"]);
        let before = warden.workspace();
        warden.ok(&["install", "openclaw"]);
        warden.ok(&["scan"]);
        let shared = warden.copies_of("heron-word");
        for name in ["ada/CONTEXT.md", "ada/memory/2026-12-25.md", "memory/session_"] {
            assert!(shared.iter().any(|path| path.contains(name)), "{name}: {shared:?}");
        }

        let warden = warden.with("SHARE_HANDOFFS", "off");
        let said = warden.ok(command);
        assert_eq!(warden.workspace(), before, "{command:?}");
        assert_eq!(files_under(&warden.home.join(".claude")).len(), 1);
        let saved =
            warden.holding("heron-word").into_iter().find(|path| path.ends_with("taken-out.md"));
        assert_has(
            &warden.home.read(saved.unwrap()),
            &["ada/CONTEXT.md", "- Ran: `mail heron-word`", "_Captured: "],
        );
        if command[0] == "uninstall" {
            let left = files_under(&warden.home.join(".openclaw")).into_keys();
            assert_eq!(left.filter(|path| path.to_str().unwrap().contains("warden")).count(), 0);
            assert_has(&said, &["stay in", STATE, "uninstalled/openclaw"]);
        }
    }
}

#[test]
fn a_workspace_that_held_only_our_text_keeps_its_memory_file() {
    let warden = Warden::with_two_chats().with("SHARE_HANDOFFS", "on");
    std::fs::remove_file(warden.home.join(".openclaw/ada/MEMORY.md")).unwrap();
    warden.ok(&["scan"]);
    let warden = warden.with("SHARE_HANDOFFS", "off");
    warden.ok(&["scan"]);
    assert_eq!(warden.workspace(), [("MEMORY.md".into(), Vec::new())].into());
}

#[test]
fn our_copies_go_thirty_days_after_their_chat_and_archives_totals_and_notes_stay() {
    let mut warden = Warden::with_two_chats();
    warden.lend("git");
    let session = warden.work("shop", "finch-word", "claude-opus-5");
    for command in [
        &["install", "openclaw"][..],
        &["scan"],
        &["handoff", "ada"],
        &["rotate", "ada", DIRECT],
        &["snapshot"],
        &["dream"],
    ] {
        warden.ok(command);
    }
    warden.ok(&["note", "--agent", "ada", "Port is 7443"]);
    warden
        .home
        .write(format!("{STATE}/knowledge/mine.md"), "---\ntags: [\"session\"]\n---\nMy own page");
    let totals = warden.json(&["burn", "--window", "all"])["totals"].take();
    warden.edit_chats(|chats| _ = chats.remove(DIRECT));
    std::fs::remove_file(warden.home.join(format!(".claude/projects/app-shop/{session}.jsonl")))
        .unwrap();

    let mut after = |days: i64, word: &str| {
        warden.variables.push(("WARDEN_NOW".into(), (NOW + days * DAY).to_string()));
        for command in ["scan", "cleanup"] {
            warden.ok(&[command]);
        }
        warden
            .copies_of(word)
            .into_iter()
            .filter(|path| !path.contains("/archives/"))
            .collect::<Vec<_>>()
    };
    for days in [1, 15, 30] {
        assert_has(
            &after(days, "heron").concat(),
            &["/handoffs/", "/live/", "session-warden/chats/", "warden.sqlite"],
        );
    }
    assert_has(&after(30, "finch").concat(), &["knowledge/sessions/"]);
    assert_eq!(after(32, "heron"), [""; 0]);
    assert!(!after(32, "finch").concat().contains("knowledge/"));
    assert_has(&after(32, "otter").concat(), &["/handoffs/", "/live/", "session-warden/chats/"]);
    assert!(warden.holding("heron").iter().any(|path| path.contains("/archives/")));
    assert_eq!((warden.holding("Port is 7443").len(), warden.holding("My own page").len()), (1, 1));
    assert_eq!(warden.json(&["burn", "--window", "all"])["totals"], totals);
}

#[test]
fn forget_lists_asks_and_then_leaves_no_copy_of_a_chat() {
    let warden =
        Warden::with_two_chats().with("SHARE_HANDOFFS", "on").with("SUMMARY_MODEL", "haiku");
    for command in [&["install", "openclaw"][..], &["scan"], &["rotate", "ada", DIRECT]] {
        warden.ok(command);
    }
    warden.talk(DIRECT, "egret-word", "ollama");
    for command in [&["handoff", "ada"][..], &["dream"], &["fleet-review"], &["meter"]] {
        warden.run(command);
    }
    let before = warden.holding("-word");
    let totals = warden.json(&["burn", "--window", "all"])["totals"].take();
    let chat = ["forget", "ada", "whatsapp:direct:+15550100"];
    assert_has(
        &warden.ok(&[&chat[..], &["--dry-run"]].concat()),
        &["would: delete", "/archives/ada/", "the page session-warden/live/", "daily-digest"],
    );
    warden.fails(&chat, 1, &["nothing was deleted", "--yes", "/archives/ada/"]);
    warden.fails(&["forget", "ada", "nothing", "--yes"], 1, &["no copy"]);
    assert_eq!(warden.holding("-word"), before);

    assert_has(&warden.ok(&[&chat[..], &["--yes"]].concat()), &["Its runtime has its own copy"]);
    warden.ok(&["scan"]);
    assert_eq!([warden.copies_of("heron"), warden.copies_of("egret")], [[""; 0]; 2]);
    assert_has(&warden.copies_of("otter").concat(), &["/handoffs/", "/live/", "CONTEXT.md"]);
    assert_eq!(warden.json(&["burn", "--window", "all"])["totals"], totals);
}

#[test]
fn forget_takes_one_session_of_a_chat_or_a_persons_project() {
    let warden = Warden::with_two_chats();
    warden.lend("git");
    warden.ok(&["rotate", "ada", GROUP]);
    let first = warden.json(&["history"])["history"]
        .as_array()
        .unwrap()
        .iter()
        .find_map(|one| one["session"].as_str().map(str::to_owned));
    warden.talk(GROUP, "stoat-word", "anthropic");
    warden.ok(&["rotate", "ada", GROUP]);
    warden.ok(&["forget", "--session", &first.unwrap(), "--yes"]);
    assert_eq!(warden.copies_of("otter"), [""; 0]);
    assert_has(&warden.copies_of("stoat").concat(), &["openclaw.jsonl.zst"]);

    let kept = warden.work("shop", "finch-word", "claude-opus-5");
    warden.work("diary", "raven-word", "claude-opus-5");
    for command in [&["scan"][..], &["snapshot"], &["recall", "raven"]] {
        warden.ok(command);
    }
    assert_has(
        &warden.copies_of("raven").concat(),
        &["claude/handoffs", "claude/checkpoints", "knowledge/sessions", "knowledge-1"],
    );
    warden.fails(&["forget", "--project", "dairy", "--yes"], 1, &["we hold no copy"]);
    warden.ok(&["forget", "--project", "diary", "--yes"]);
    assert_eq!((warden.copies_of("raven"), warden.copies_of("finch").is_empty()), (vec![], false));
    warden.ok(&["forget", "--session", &kept[..8], "--yes"]);
    assert_eq!(warden.copies_of("finch"), [""; 0]);
}
