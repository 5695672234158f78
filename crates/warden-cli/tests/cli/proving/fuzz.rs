//! Real inputs with random harm done to them. `FUZZ=N` makes N times as many rounds, from seed N.

use std::panic::{AssertUnwindSafe, catch_unwind};

use warden_core::{Failure, MemoryForm, Timestamp, Vitals};
use warden_extract::{Redacting, claude, jsonl, redact};
use warden_memory::{Ending, Handoff, Observed, Summary, files};

use super::*;

/// What our parsers look for, and values at the edge of their types.
const WORDS: [&str; 40] = [
    "\n",
    "\r\n",
    "\"",
    "\\",
    "{",
    "}",
    "[",
    "]",
    "'",
    "$",
    "${",
    "#",
    "=",
    "\t",
    " ",
    ":",
    "- ",
    "```",
    "\0",
    "é",
    "😀",
    "İ",
    "\u{feff}",
    "\\ud800",
    "null",
    "-1",
    "0",
    "1e999",
    "0.5",
    "18446744073709551615",
    "9223372036854775807",
    "-9223372036854775808",
    "253402300800000",
    "9999-12-31T23:59:59Z",
    "<!-- SESSION-WARDEN-START -->\n",
    "<!-- SESSION-WARDEN-END -->\n",
    "## Previous Session Context\n",
    "## Lessons learned\n",
    "[session-warden ",
    "token=",
];

fn harmed(seed: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..1 << random.u8(..5) {
        let at = random.usize(..=bytes.len());
        let word = WORDS[random.usize(..WORDS.len())].bytes();
        let end = bytes.len().min(at + random.usize(..1 << random.clone().u8(..8)));
        // Most harm to JSON only makes it fail to parse, so whole numbers and strings are replaced too.
        let run = |is_in: fn(&u8) -> bool| {
            let start = at + bytes[at..].iter().take_while(|byte| !is_in(byte)).count();
            start..start + bytes[start..].iter().take_while(|byte| is_in(byte)).count()
        };
        let number = run(u8::is_ascii_digit);
        let letters = run(u8::is_ascii_alphabetic);
        let (range, new): (_, Vec<_>) = match random.u8(..8) {
            0 => (at..end, Vec::new()),
            1 => (at..at, bytes[at..end].repeat(random.usize(1..9))),
            2 => (at..end, vec![random.u8(..)]),
            3 => (at..at, word.collect()),
            4 => (letters, word.collect()),
            _ => (number, WORDS[random.usize(25..33)].into()),
        };
        bytes.splice(range, new);
    }
    bytes
}

/// An input that makes `check` panic is kept in the build's folder.
fn fuzz(name: &str, seeds: &[&[u8]], rounds: u64, check: impl Fn(&[u8])) {
    let times = std::env::var("FUZZ").map_or(1, |times| times.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(times);
    for round in 0..rounds * times {
        let input = harmed(seeds[round as usize % seeds.len()], &mut random);
        if catch_unwind(AssertUnwindSafe(|| check(&input))).is_err() {
            let kept = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("fuzz-{name}"));
            std::fs::write(&kept, input).unwrap();
            panic!("round {round} failed on {}", kept.display());
        }
    }
}

#[test]
fn a_transcript_gives_a_handoff_within_its_budget() {
    let all = files_under(&fixture("claude-code/projects"));
    let lines: Vec<_> =
        all.values().flat_map(|bytes| bytes.split_inclusive(|byte| *byte == b'\n')).collect();
    let seeds: Vec<_> = lines.chunks(6).map(<[_]>::concat).collect();
    fuzz("transcript", &seeds.iter().map(Vec::as_slice).collect::<Vec<_>>(), 300, |input| {
        let mut events = Vec::new();
        let mut vitals = Vitals::default();
        let mut observed = Observed::default();
        jsonl::read_all(input, &claude::Transcript, &mut Redacting(&mut events)).unwrap();
        events.iter().for_each(|event| (vitals.add(event), observed.add(event)).1);
        let handoff = Handoff::build(
            &observed,
            None,
            observed.unfinished().map_or(Ending::Finished, Ending::CutOff),
        );
        assert!(handoff.render(2000).chars().count() <= 2000);
    });
}

#[test]
fn a_memory_file_gets_one_block_and_each_lesson_once() {
    let own = b"# Mine\n\n## Lessons learned\n- Greet people.\n\n```sh\nls\n```\n## Contacts\nBo\n";
    let lessons = ["Knock first.".to_owned()];
    fuzz("memory", &[own, &files::with_block(own, None, "Old")], 2000, |input| {
        let once = files::with_block(input, None, "New");
        assert_eq!(files::with_block(&once, None, "New"), once);
        let taught = files::with_lessons(&once, MemoryForm::Markdown, &lessons).0;
        assert_eq!(files::with_lessons(&taught, MemoryForm::Markdown, &lessons).0, taught);
        let caption = files::Caption::new("chat", "session", Timestamp::UNIX_EPOCH);
        for edit in [files::with_context, files::with_handoff, files::index_with] {
            let once = edit(input, &caption, "new.md");
            assert_eq!(edit(&once, &caption, "new.md"), once);
        }
    });
}

#[test]
fn the_words_of_a_model_or_a_provider_are_read_without_a_panic() {
    let seeds = [
        "## What was happening\nTests.\n## Pending\n- [ ] One\n## Closed\n- a1\n## Entities\n[[shop]]\n",
        "429 You've hit your weekly limit · resets Dec 28, 11pm (Europe/Berlin); retry in 30 s|1798192800",
        "export API_KEY=sk-ant-0123456789abcdefghij; curl -H 'Authorization: Bearer abc123def' https://u:p4ss@h/x",
    ];
    fuzz("words", &seeds.map(str::as_bytes), 2000, |input| {
        let text = String::from_utf8_lossy(input);
        let _ = (
            Summary::parse(&text),
            Failure::new(None, &*text).weekly_limit_until(Timestamp::UNIX_EPOCH),
        );
        assert!(
            !redact(&format!("{text}\nkey sk-ant-api03-zyxwvutsrqponmlkjihgfedcba"))
                .contains("zyxwvuts")
        );
    });
}

#[test]
fn settings_and_lists_are_read_or_refused_with_their_name() {
    let home = warden_tests::Scratch::empty();
    let env = warden_core::Env::from_iter([("HOME", home.path().to_str().unwrap())]);
    let folders = warden_config::Folders::of(&env).unwrap();
    let seeds = [
        "max_tokens = '150k'\ncooldown_seconds = '10m'\nburn_window_budget_usd = 2.50\n[agents.a]\nmax_turns = 9\n",
        "export A=\"$HOME/x\" # y\nWARDEN_MAX_TURNS=${WARDEN_MAX_TURNS:-5}\n[ -f ~/z ] && . ~/z\nB='$(id -u)'\n",
        "agent\tteam\tchannel\trole\tboard\nalpha\tops\tchat\t\"Builds — all\"\t1\n",
    ];
    home.write(folders.config_file(), "");
    fuzz("settings", &seeds.map(str::as_bytes), 600, |input| {
        for file in [folders.config_file(), folders.secrets_file()] {
            std::fs::write(&file, input).unwrap();
            let faults = [
                warden_config::load(&crate::catalog(), &folders, &env, None).err(),
                warden_learn::roster_in(&file).err(),
            ];
            assert!(faults.iter().flatten().all(|fault| fault.path().is_some()), "{faults:?}");
            warden_host::files::dotenv(&file);
            std::fs::remove_file(file).unwrap();
        }
    });
}

#[test]
fn no_file_of_a_runtime_makes_a_command_crash() {
    let sound = Warden::with_everything()
        .with_crontab("*/5 * * * * sleep 30 && ~/session-warden/bin/scan.sh >>/x 2>&1 # a\n");
    let mut files = files_under(sound.home.path());
    // Those that hold an address stay as they are, so that nothing else is ever contacted.
    let has_address = |path: &PathBuf| {
        ["openclaw.json", ".env", "config.yaml"].iter().any(|name| path.ends_with(name))
    };
    files.retain(|path, _| {
        !path.starts_with("bin") && !path.ends_with("state.db") && !has_address(path)
    });
    let seed: Vec<u8> = (0..8).collect();
    fuzz("runtimes", &[&seed], 4, |input| {
        let mut random = fastrand::Rng::with_seed(warden_core::text::stable_hash(input));
        let warden = Warden::with_everything().with_crontab("");
        for (path, bytes) in &files {
            let bytes = if random.bool() { bytes.clone() } else { harmed(bytes, &mut random) };
            warden.write_bytes(path.to_str().unwrap(), &bytes);
        }
        for command in [
            "scan",
            "status --all",
            "burn --window all --by day",
            "doctor",
            "board --out b",
            "migrate -n",
        ] {
            let ran = warden.run(&command.split(' ').collect::<Vec<_>>());
            assert!(
                matches!(ran.code, Some(0 | 1)) && !ran.err.contains("panicked"),
                "{command}: {}",
                ran.err
            );
        }
    });
}
