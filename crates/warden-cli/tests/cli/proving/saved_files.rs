//! Each file that a person writes, as editors and spreadsheets save it.

use super::*;

/// A file, and the part of a command's JSON that shows how it was read.
struct Written {
    path: &'static str,
    clean: &'static str,
    command: &'static [&'static str],
    shown: fn(&Warden, Value) -> Value,
    /// Other spellings that mean the same.
    alike: &'static [&'static str],
    /// Those that are refused, each with what the message says.
    refused: &'static [(&'static str, &'static str)],
}

fn values(_: &Warden, config: Value) -> Value {
    config["settings"].as_array().unwrap().iter().map(|setting| setting["value"].clone()).collect()
}

fn on_the_board(warden: &Warden, _: Value) -> Value {
    let live = warden_tests::json_in(&warden.home.join("board/live.json"));
    json!(live.to_string().to_lowercase())
}

const FILES: [Written; 7] = [
    Written {
        path: ".config/session-warden/config.toml",
        clean: "# Mine\nmax_tokens = 150000\nburn_enforce = true\n",
        command: &["config"],
        shown: values,
        alike: &[
            "MAX_TOKENS = '150k'\nBurn-Enforce = 'Yes'",
            "WARDEN_MAX_TOKENS = \"150,000\"\nburn_enforce = 1",
            "max_tokens = 150_000.0\nburn_enforce = 'TRUE'",
        ],
        refused: &[
            ("My settings\nmax_tokens = 150000", "line 1: it is not valid TOML"),
            ("\nmax_tokens = 150,000", "line 2: it is not valid TOML"),
            ("\nmax_tokens: 150000", "line 2: it is not valid TOML"),
            ("\nmax_tokens = 150.000", "line 2: max_tokens is \"150.000\""),
            ("\nmax_tokens = '1,5m'", "line 2: max_tokens is \"1,5m\""),
        ],
    },
    Written {
        path: "session-warden/config/thresholds.env",
        clean: "# Mine\nWARDEN_MAX_TOKENS=150000\nWARDEN_BURN_ENFORCE=1\n",
        command: &["config"],
        shown: values,
        alike: &[
            "warden_max_tokens = 150K\nexport Warden_Burn_Enforce='yes'",
            "My settings\nWARDEN_MAX_TOKENS=150,000\n\tWARDEN_BURN_ENFORCE=True",
        ],
        refused: &[
            ("\nWARDEN_MAX_TOKENS=150 000", "line 2: only a shell could"),
            ("\nWARDEN_MAX_TOKENS: 150000", "line 2: "),
            ("\nWARDEN_MAX_TOKENS=150.000", "line 2: max_tokens is \"150.000\""),
        ],
    },
    Written {
        path: ".config/session-warden/fleet-roster.tsv",
        clean: "# Mine\nalpha\tops\tchat\tBuilds, tests\t1\nbeta\tops\tchat\tAnswers\t0\n",
        command: &["board", "--out", "board"],
        shown: on_the_board,
        alike: &[
            "Our fleet\t\t\nAgent\tTeam\tChannel\tRole\tBoard\n\t\t\nALPHA\tops\tchat\tBuilds, tests\tYes\nBeta\tops\tchat\tAnswers\tFALSE",
            "alpha,ops,chat,\"Builds, tests\",1\nbeta,ops,chat,Answers,0",
            "channel;agent;team;role;board\n# \"Mine\n#chat;alpha;ops;Builds, tests;1\n#chat;beta;ops;Answers;0",
            "alpha;ops;chat;Builds, tests;true\nbeta;ops;chat;Answers;no",
            "board\trole\tagent\tteam\tchannel\n1\tBuilds, tests\talpha\tops\tchat\n0\tAnswers\tbeta\tops\tchat",
        ],
        refused: &[
            ("\nalpha ops chat Builds", "line 2 does not begin with an agent"),
            ("\nalpha|ops|chat|Builds", "line 2 does not begin with an agent"),
            ("alpha\tops\tchat\tBuilds\tmaybe", "line 1 has \"maybe\""),
            ("agent,role,public\nbeta,Answers,no", "line 1 has the unknown column \"public\""),
            ("\nbeta\tops\tchat\t\"Answers\t0", "line 2 has a quote that is not closed"),
        ],
    },
    Written {
        path: ".config/session-warden/agent-paths.env",
        clean: "# Mine\n*/shop = till\n",
        command: &["status", "--all"],
        shown: |_, status| status,
        alike: &["\"*/shop\"=\"till\"", "*/shop/\t=\ttill # the shop"],
        refused: &[
            ("My rules\n*/shop = till", "line 1 is not of the form"),
            ("\n*/shop: till", "line 2 "),
        ],
    },
    Written {
        path: ".config/session-warden/prices.json",
        clean: "{\n\"models\": {\"big\": {\"in\": 2000, \"out\": 5}},\n\"providers\": {\"other\": {\"cacheReadFactor\": 2}}\n}\n",
        command: &["burn", "--window", "all"],
        shown: |_, mut burn| burn["totals"].take(),
        alike: &[
            r#"{"models": {"Big": {"out": 5.0, "in": 2e3}}, "providers": {"Other": {"cacheReadFactor": 2}}}"#,
        ],
        refused: &[
            ("{\n\"models\": {\"big\": {\"in\": 2,000, \"out\": 5}}}", "line 2"),
            ("{\n\"models\": {\"big\": {\"in\": \"$2\", \"out\": 5}}}", "line 2"),
            ("{\n\"providers\": {\"other\": {\"CacheReadFactor\": 2}}}", "line 2"),
        ],
    },
    Written {
        path: ".config/session-warden/timers-labels.json",
        clean: "{\n\"loops\": {\"doctor\": {\"public\": false}}\n}\n",
        command: &["board", "--out", "board"],
        shown: on_the_board,
        alike: &[],
        refused: &[
            ("{\n\"loops\": {\"doctor\": {\"public\": \"no\"}}}", "line 2: invalid type"),
            ("{\n\"loops\": {\"doctor\": {\"Public\": false}}}", "line 2: unknown field"),
        ],
    },
    Written {
        path: ".config/session-warden/mcp-servers.toml",
        clean: "# Mine\n[notes]\ncommand = [\"notes\"]\nport = 1\n",
        command: &["mcp-supervisor", "status"],
        shown: |_, status| status,
        alike: &[],
        refused: &[("My servers\n[notes]", "line 1")],
    },
];

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
}

/// The ways in which any text can be saved.
pub fn as_saved(text: &str) -> [Vec<u8>; 6] {
    let windows = text.replace('\n', "\r\n");
    [
        format!("\u{feff}{windows}").into(),
        text.replace('\n', "\r").into(),
        format!("\n \n{}", text.replace('\n', "  \n\n")).into(),
        text.trim_end().into(),
        utf16(&windows, u16::to_le_bytes),
        utf16(text, u16::to_be_bytes),
    ]
}

#[test]
fn each_gives_the_result_of_the_clean_file_or_names_its_line() {
    for Written { path, clean, command, shown, alike, refused } in FILES {
        let warden = Warden::with_everything();
        let run = || warden.run(&[command, &["--json"]].concat());
        let result = || {
            let ran = run();
            shown(&warden, serde_json::from_str(&ran.out).unwrap_or(json!(ran.err)))
        };
        let read = |bytes: &[u8]| (warden.write_bytes(path, bytes), result()).1;
        let without = result();
        let expected = read(clean.as_bytes());
        assert_ne!(without, expected, "{path} has no effect");
        for variant in
            as_saved(clean).into_iter().chain(alike.iter().map(|text| text.as_bytes().into()))
        {
            assert_eq!(read(&variant), expected, "{path}: {:?}", String::from_utf8_lossy(&variant));
        }
        let unmarked = (utf16(clean, u16::to_le_bytes).split_off(2), "line 1 is not UTF-8");
        let latin = (b"\n# caf\xe9\n".to_vec(), "line 2 is not UTF-8");
        let refused = refused.iter().map(|(text, said)| (text.as_bytes().into(), *said));
        for (variant, said) in refused.chain([unmarked, latin]) {
            warden.write_bytes(path, &variant);
            assert_has(&run().err, &[path, said]);
        }
    }
}

#[test]
fn a_setting_is_written_as_utf8_with_the_line_ends_that_its_file_has() {
    let warden = Warden::empty();
    let path = format!("{CONFIG}/config.toml");
    let old = as_saved("# Für mich\nmax_turns = 5\n");
    for (at, end) in [(0, "\r\n"), (4, "\r\n"), (5, "\n")] {
        warden.write_bytes(&path, &old[at]);
        warden.ok(&["config", "set", "max_turns", "7"]);
        assert_eq!(warden.home.read(&path), format!("# Für mich{end}max_turns = 7{end}"));
    }
}

#[test]
fn the_files_of_other_programs_keep_their_form_and_are_left_alone_if_those_cannot_read_them() {
    for (path, text, command) in [
        (
            ".claude/settings.json",
            "{\n  \"model\": \"opus\"\n}\n",
            &["install", "claude", "--yes"][..],
        ),
        (".openclaw/workspace-beta/MEMORY.md", "# Mine\n- Tea\n", &["apply-lessons", "beta"]),
    ] {
        let [windows, .., utf16, _] = as_saved(text);
        let warden = Warden::at(JSON, "later", 0);
        warden
            .home
            .write(".openclaw/workspace-beta/memory/pending-lessons-2026-12-24.md", "- Knock.\n");
        warden.write_bytes(path, &utf16);
        assert_has(&warden.run(command).err, &[path, "line 1 is UTF-16 text. Save it as UTF-8"]);
        assert_eq!(std::fs::read(warden.home.join(path)).unwrap(), utf16);

        warden.write_bytes(path, &windows);
        warden.ok(command);
        let edited = warden.home.read(path);
        assert!(edited.len() > windows.len() && edited.starts_with('\u{feff}'));
        assert_eq!(edited.matches('\n').count(), edited.matches("\r\n").count(), "{edited:?}");
    }
}
