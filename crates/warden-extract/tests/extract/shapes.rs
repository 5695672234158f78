use warden_core::{EventKind, Intent};

use crate::Seen;

#[test]
fn only_what_a_person_asked_is_a_prompt() {
    let seen = Seen::of(
        r#"{"type":"summary","summary":"An old title","leafUuid":"x"}
{"message":{"role":"user","content":[{"type":"text","text":"<system-reminder>x</system-reminder>"},{"type":"text","text":"look"},{"type":"image","source":{}}]},"type":"user"}
{"type":"user","isMeta":true,"message":{"content":"Caveat"}}
{"type":"user","message":{"content":"<command-name>/clear</command-name>"}}
{"type":"user","isSidechain":true,"message":{"content":"a subagent's brief"}}
{"type":"api-request-blob","message":{"role":"user","content":"look"}}
{"type":"of-the-future","message":"a string","timestamp":7}
{"type":"progress","data":{"message":{"type":"assistant","message":{"usage":{"input_tokens":9}}}}}
{"type":"attachment","attachment":{"type":"queued_command","prompt":"and this"}}
{"type":"assistant","message":{"model":"<synthetic>","content":[{"type":"text","text":"No response requested."}]}}
{"type":"user","message":{"content":[{"type":"text","text":"[Request interrupted by user]"}]}}
"#,
    );
    assert_eq!(seen.lines(), ["USER: look\n    [image]", "USER: and this", "INTERRUPTED"]);
    assert_eq!((seen.events.len(), seen.damaged), (4, 0));
}

#[test]
fn an_old_reply_with_several_blocks_and_no_ids_is_read() {
    let seen = Seen::of(
        r#"{"type":"assistant","uuid":"u1","message":{"model":"m","stop_reason":null,"usage":{"input_tokens":5,"cache_read_input_tokens":null},"content":[{"type":"of-the-future","text":7},{"type":"text","text":"On it"},{"type":"tool_use","id":"t","name":"Task","input":{"description":"Search"}}]}}
{"type":"assistant","isApiErrorMessage":true,"message":{"content":"API Error: 529 Overloaded"}}
"#,
    );
    let kinds: Vec<_> = seen.events.into_iter().map(|event| event.kind).collect();
    let [
        EventKind::Reply(reply),
        EventKind::ToolCall(call),
        EventKind::Usage(usage),
        EventKind::ApiError(error),
    ] = &kinds[..]
    else {
        panic!("{kinds:?}");
    };
    assert!(!reply.ends_turn);
    assert_eq!(call.intent, Intent::Spawn("Search".into()));
    assert_eq!((usage.call_id.as_str(), usage.context()), ("u1", 5));
    assert!(error.cause.is_outside());
}

#[test]
fn a_huge_result_keeps_its_start_wherever_the_cut_falls() {
    for padding in 0..12 {
        let output = "x".repeat(padding) + &r"\ud83d\ude00é".repeat(500);
        let seen = Seen::of(format!(
            r#"{{"type":"user","message":{{"content":[{{"type":"tool_result","tool_use_id":"t","content":"{output}"}}]}}}}"#
        ));
        let EventKind::ToolResult(result) = &seen.events[0].kind else { panic!() };
        assert!(result.excerpt.starts_with(&("x".repeat(padding) + &"😀é".repeat(40))));
    }
}
