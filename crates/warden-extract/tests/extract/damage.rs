use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warden_core::{Cursor, Event, EventSink, Wants};
use warden_extract::claude;
use warden_extract::jsonl::{self, MAX_LINE};

use crate::{Seen, fixture, prompt};

fn real_transcript() -> Vec<u8> {
    let project = fixture("projects/-home-dev-shop");
    let session = "7faa9017-c853-4b1f-b6a7-c29bf89c4564";
    [format!("{session}.jsonl"), format!("{session}/subagents/model-calls/calls.jsonl.record")]
        .map(|name| std::fs::read(project.join(name)).unwrap())
        .concat()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_split_of_the_bytes_gives_the_same_events(
        cuts in prop::collection::vec(any::<prop::sample::Index>(), 0..40),
        before_line_breaks in any::<bool>(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..12),
    ) {
        let mut bytes = real_transcript();
        for (at, byte) in damage {
            let at = at.index(bytes.len() - 1);
            bytes[at] = byte;
        }
        let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(bytes.len())).collect();
        cuts.extend((0..bytes.len()).filter(|at| before_line_breaks && bytes[*at] == b'\n'));
        cuts.push(bytes.len());
        cuts.sort_unstable();

        let mut pieces = Seen::default();
        cuts.iter().fold(Cursor::default(), |cursor, cut| pieces.read(&bytes[..*cut], &cursor));
        prop_assert!(pieces.events.len() > 10);
        prop_assert_eq!(pieces, Seen::of(&bytes));
    }

    #[test]
    fn a_record_that_follows_a_torn_one_is_kept(tear in any::<prop::sample::Index>(), line in 0..40usize) {
        let bytes = real_transcript();
        let torn = bytes.split(|byte| *byte == b'\n').nth(line).unwrap();
        let torn = &torn[..1 + tear.index(torn.len() - 1)];
        let seen = Seen::of([torn, prompt("kept").as_bytes(), b"\n"].concat());
        prop_assert_eq!((seen.lines(), seen.damaged), (vec!["USER: kept".to_owned()], 1));
    }
}

#[test]
fn every_recoverable_record_is_kept_and_the_rest_is_counted() {
    let mut bytes = format!("\u{feff}{}\r\n\n", prompt("bom and crlf")).into_bytes();
    bytes.extend(format!("{}{}\n", prompt("glued"), prompt("together")).bytes());
    bytes.extend(format!("{}\n", prompt(r"half \ud83d")).bytes());
    assert_eq!(Seen::of(&bytes).damaged, 0);

    bytes.extend(format!("\0\0\0\0{}\n[1,2]\nnot json\n{{}}\n", prompt("after nuls")).bytes());
    bytes.extend(prompt("bad # byte").bytes().map(|byte| if byte == b'#' { 0xff } else { byte }));
    bytes.extend(format!("\n{}\n", "{\"a\":".repeat(200_000)).bytes());
    bytes.extend(format!("{}\n{}\n", prompt(&"x".repeat(MAX_LINE)), prompt("last")).bytes());
    let seen = Seen::of(&bytes);
    let texts: Vec<_> = seen.lines().iter().map(|line| line[6..].replace('\u{fffd}', "")).collect();
    assert_eq!(
        texts,
        ["bom and crlf", "glued", "together", "half ", "after nuls", "bad  byte", "last"]
    );
    assert_eq!(seen.damaged, 7);
}

#[test]
fn a_message_embedded_in_a_torn_line_is_no_record() {
    let torn =
        r#"{"type":"progress","data":{"message":{"type":"user","message":{"content":"echo"}}"#;
    let seen = Seen::of(format!("{torn}\n"));
    assert_eq!((seen.events.len(), seen.damaged), (0, 1));
}

#[test]
fn a_replaced_or_shortened_file_is_read_afresh() {
    let padding = format!("{}\n", prompt(&"p".repeat(3000)));
    let file = |first: &str, last: &str| format!("{}\n{padding}{}\n", prompt(first), prompt(last));
    for changed in [file("uno", "two"), file("one", "dos"), prompt("one") + "\n", String::new()] {
        let mut seen = Seen::default();
        let cursor = seen.read(file("one", "two"), &Cursor::default());
        let cursor = seen.read(file("one", "two"), &cursor);
        assert_eq!((seen.events.len(), seen.restarts), (3, 0));
        seen.read(&changed, &cursor);
        assert_eq!((seen.events, seen.restarts), (Seen::of(&changed).events, 1));
    }
}

/// A meter takes a short way through most lines, which must lead where the long one does.
#[test]
fn a_meter_finds_the_same_calls_as_a_full_reading_wherever_a_line_was_cut() {
    struct Meter(Vec<Event>);
    impl EventSink for Meter {
        fn wants(&self) -> Wants {
            Wants::USAGE
        }

        fn event(&mut self, event: Event) {
            self.0.push(event);
        }
    }
    let compare = |text: &str| {
        let mut meter = Meter(Vec::new());
        let mut all = Seen::of(text).events;
        jsonl::read_all(text.as_bytes(), &claude::Transcript, &mut meter).unwrap();
        all.retain(|event| Wants::USAGE.includes(&event.kind));
        assert_eq!(meter.0, all, "{text}");
    };
    let text = String::from_utf8(real_transcript()).unwrap();
    compare(&text);
    let replies = text.lines().filter(|line| line.contains(r#""type":"assistant""#));
    let [cut, whole] = replies.take(2).collect::<Vec<_>>()[..] else { panic!() };
    cut.char_indices().for_each(|(at, _)| compare(&format!("{}{whole}\n", &cut[..at])));
}
