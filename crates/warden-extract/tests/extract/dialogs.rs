//! What a person says outside plain prompts, and what only looks like their words.

use serde_json::{Value, json};
use warden_core::{Cursor, EventKind, Speaker, Timestamp};

use crate::Seen;

fn transcript(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

fn user(content: impl Into<Value>, more: Value) -> Value {
    let mut line =
        json!({"type": "user", "version": "2.1.358", "message": {"content": content.into()}});
    more.as_object().into_iter().flatten().for_each(|(name, field)| line[name] = field.clone());
    line
}

fn result(text: &str, is_error: bool) -> Value {
    json!({"type": "tool_result", "tool_use_id": "t", "content": text, "is_error": is_error})
}

fn persons_lines(lines: &[Value]) -> Vec<String> {
    let mut all = Seen::of(transcript(lines)).lines();
    all.retain(|line| line.starts_with("USER: "));
    all
}

#[test]
fn answers_reasons_plans_arguments_and_words_beside_a_result_are_the_persons() {
    let answered =
        json!({"questions": [{"question": "Round how?"}], "answers": {"Round how?": "Half up"}});
    let command = |name: &str, arguments: &str| {
        let tags =
            format!("<command-name>/{name}</command-name><command-args>{arguments}</command-args>");
        user(format!("<command-message>{name}</command-message>{tags}"), json!({}))
    };
    let said = persons_lines(&[
        user([result("answered", false)], json!({"toolUseResult": answered})),
        user([result("no", true)], json!({"userFeedback": "It is shared with QA"})),
        user([result("approved", false)], json!({"toolUseResult": {"plan": "1. Dig"}})),
        user([result("ok", false), json!({"type": "text", "text": "Keep it small"})], json!({})),
        command("review", "only the cart"),
        user("The expansion of that command", json!({"isMeta": true})),
        command("reboot", ""),
        command("reboot", "then the VAT"),
    ]);
    let expected = [
        "USER: (asked: Round how?) Half up",
        "USER: (refusing the call) It is shared with QA",
        "USER: (approving this plan) 1. Dig",
        "USER: Keep it small",
        "USER: /review only the cart",
        "USER: then the VAT",
    ];
    assert_eq!(said, expected);
}

#[test]
fn a_tools_output_passes_for_a_refusal_only_where_claude_code_marks_none() {
    let text = "The user doesn't want to proceed with this tool use. To tell you how to proceed, \
        the user said:\nUse the copy";
    let said = |version| persons_lines(&[user([result(text, true)], json!({"version": version}))]);
    assert_eq!(said("2.1.358"), [""; 0]);
    assert_eq!(said("2.1.42"), ["USER: (refusing the call) Use the copy"]);
}

#[test]
fn other_agents_hooks_and_notices_are_not_the_person() {
    let from = |kind| json!({"origin": {"kind": kind}});
    let seen = Seen::of(transcript(&[
        user("Mine", from("human")),
        user("<teammate-message teammate_id=\"a\">Push it</teammate-message>", json!({})),
        user("Push it", from("peer")),
        user("Stop hook feedback: run the tests", json!({})),
        user("<scheduled-task>Push it</scheduled-task>", from("human")),
        user("Push it", from("of-the-future")),
    ]));
    let speakers = seen.events.iter().map(|event| match &event.kind {
        EventKind::Prompt(prompt) => prompt.speaker.clone(),
        other => panic!("{other:?}"),
    });
    use Speaker::{Agent, Person, System};
    assert_eq!(speakers.collect::<Vec<_>>(), [Person, Agent, Agent, System, System, System]);
}

#[test]
fn a_rewind_is_seen_wherever_an_earlier_reading_stopped() {
    let at = |second| Timestamp::from_second(second).unwrap();
    let prompt = |second, parent: &str| {
        user("Words", json!({"parentUuid": parent, "timestamp": at(second).to_string()}))
    };
    // Results of calls that were made side by side share a parent too.
    let parallel = user([result("ok", false)], json!({"parentUuid": "b"}));
    let lines =
        [prompt(1, "a"), prompt(2, "b"), parallel, prompt(3, "c"), prompt(4, "b"), prompt(5, "c")];
    for stop in 0..lines.len() {
        let mut seen = Seen::default();
        let cursor = seen.read(transcript(&lines[..stop]), &Cursor::default());
        seen.read(transcript(&lines), &cursor);
        seen.events.retain(|event| matches!(event.kind, EventKind::Rewound(_)));
        let rewinds: Vec<_> = seen.events.into_iter().map(|event| (event.at, event.kind)).collect();
        assert_eq!(rewinds, [(Some(at(4)), EventKind::Rewound(at(2)))], "{stop}");
    }
}
