use proptest::prelude::*;
use warden_core::{MemoryForm, Timestamp};
use warden_memory::files::*;

const START: &str = "<!-- SESSION-WARDEN-START -->";
const END: &str = "<!-- SESSION-WARDEN-END -->";

fn caption(channel: &str) -> Caption {
    Caption::new(channel, "s1", Timestamp::UNIX_EPOCH)
}

fn block(body: &str) -> String {
    format!(
        "{START}\n## Previous Session Context\n_Updated: 1970-01-01T00:00:00Z | Channel: c_\n\n{body}\n{END}\n"
    )
}

fn updated(memory: &str, body: &str) -> String {
    String::from_utf8(with_block(memory.as_bytes(), Some(&caption("c")), body)).unwrap()
}

/// An agent's own text, with stray markers that form no pair: ends first, then starts.
fn own_text() -> impl Strategy<Value = Vec<u8>> {
    let part = |marker: &'static str| {
        let line = prop_oneof![
            4 => prop::collection::vec(any::<u8>(), 0..12),
            1 => prop::sample::select(vec![marker, "```", "", "\r", "## Previous Session Context"]).prop_map(Vec::from),
        ];
        prop::collection::vec(line, 0..8).prop_map(|lines| lines.join(&b'\n'))
    };
    (part(END), part(START)).prop_map(|(ends, starts)| [ends, starts].concat())
}

fn hostile_body() -> impl Strategy<Value = String> {
    let line =
        prop::sample::select(vec![START, END, "```", "## Previous Session Context", "text", ""]);
    prop::collection::vec(line, 0..6).prop_map(|lines| lines.join("\n"))
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_lesson_is_only_added_once_and_outlasts_the_next_block(
        own in own_text(), body in hostile_body(), lesson in "[a-z]{9}( <!-- SESSION-WARDEN-START -->|\n## x)?",
    ) {
        let memory = with_block(&own, None, &body);
        let lessons = [lesson.clone()];
        let (taught, added) = with_lessons(&memory, MemoryForm::Markdown, &lessons);
        let mut rest = taught.iter();
        prop_assert!(added.len() == 1 && memory.iter().all(|byte| rest.any(|own| own == byte)));
        prop_assert_eq!(&with_lessons(&taught, MemoryForm::Markdown, &lessons).0, &taught);
        let later = with_block(&taught, None, "another");
        let bullet = format!("\n- {}", &lesson[..9]);
        prop_assert!(String::from_utf8_lossy(&later).contains(&bullet));
    }

    #[test]
    fn a_block_update_is_idempotent_and_keeps_all_other_bytes(
        own in own_text(), first in hostile_body(), second in hostile_body(), later in "[a-z ]{1,20}\n",
    ) {
        let update = |memory: &[u8], body: &str| with_block(memory, Some(&caption("c")), body);
        let once = update(&own, &first);
        prop_assert!(once.starts_with(&own));
        prop_assert_eq!(&update(&once, &first), &once);
        prop_assert_eq!(update(&once, &second), update(&own, &second));

        let appended = update(&[&once, later.as_bytes()].concat(), &second);
        prop_assert!(appended.starts_with(&own));
        prop_assert!(appended.windows(later.len()).any(|window| window == later.as_bytes()));
    }
}

#[test]
fn blocks_of_the_bash_tool_move_to_the_end_and_its_crash_buffer_stays() {
    let buffer = "<!-- CRASH-BUFFER-START -->\nhello?\n<!-- CRASH-BUFFER-END -->\n";
    let old = format!("{}# Mine\n{buffer}{}", block("on top"), block("doubled"));
    assert_eq!(updated(&old, "new"), format!("# Mine\n{buffer}\n{}", block("new")));
}

#[test]
fn a_lone_marker_costs_no_text() {
    for own in [
        format!("{START}\nmine\n\n"),
        format!("mine\n{END}\n\n"),
        format!("{START}\nmine\n{END}\n\n"),
        format!("~~~\n{}~~~\n\n", block("an example")),
        format!("```\n{START}\nmine\n{END}\n```\n\n"),
    ] {
        assert_eq!(updated(&updated(&own, "one"), "two"), format!("{own}{}", block("two")));
    }
    let headless = block("old").replace(&format!("{START}\n"), "");
    assert_eq!(
        updated(&format!("{START}\nmine\n\n{headless}"), "new"),
        format!("{START}\nmine\n\n{}", block("new"))
    );
}

#[test]
fn stray_markers_on_either_side_of_a_block_cost_no_text() {
    let before = format!("{START}\n## Previous Session Context\nmine\n");
    let after = "also mine\n";
    let once = updated(&format!("{before}{}{after}{END}\n", block("old")), "one");
    let own = format!("{before}{after}&lt;!-- SESSION-WARDEN-END -->\n\n");
    assert_eq!(updated(&once, "two"), format!("{own}{}", block("two")));
}

#[test]
fn line_ends_and_a_byte_order_mark_are_kept() {
    let expected = format!("\u{feff}mine\n\n{}", block("new")).replace('\n', "\r\n");
    assert_eq!(
        updated(&format!("\u{feff}{}mine\n", block("old")).replace('\n', "\r\n"), "new"),
        expected
    );
}

#[test]
fn two_chats_share_context_and_index_without_overwriting_each_other() {
    let mut context =
        b"_Last updated: long ago | Session: s0 | Channel: a_\n\nfrom bash\n".to_vec();
    let mut index =
        b"# Index\n- [Session: a](session_a.md) \xe2\x80\x94 secret plans\n- [Mine](x.md)".to_vec();
    for (channel, body) in [("b", "b one"), ("a", "a one"), ("b", "b two")] {
        context = with_context(&context, &caption(channel), body);
        if body == "a one" {
            context = with_context(&context, &caption("b"), "b moves up");
            context.extend(b"My own note\n");
        }
        index = index_with(&index, &caption(channel), &note_name(channel, false));
    }
    let closing = "<!-- SESSION-WARDEN-SECTION-END -->\n";
    let header = "_Last updated: 1970-01-01T00:00:00Z | Session: s1 | Channel:";
    assert_eq!(
        String::from_utf8_lossy(&context),
        format!("{header} b_\n\nb two\n{closing}{header} a_\n\na one\n{closing}My own note\n")
    );
    assert_eq!(with_context(&context, &caption("a"), "a one"), context);

    let line = |chat| {
        format!("- [Session: {chat}](session_{chat}.md) — handoff; read it only in that chat\n")
    };
    assert_eq!(
        String::from_utf8_lossy(&index),
        format!("# Index\n{}- [Mine](x.md)\n{}", line("a"), line("b"))
    );
}

#[test]
fn a_note_names_its_owner_and_a_hostile_key_stays_text() {
    let key = "../x\n---\ntype: evil";
    assert_eq!(note_name(key, false), "session____x_---_type__evil.md");
    let text =
        note(&caption(key), "## Pending / unfinished\n- Ship it\n- None\n## Entities\n- [[a/b]]\n");
    assert_eq!(text.lines().filter(|line| *line == "---" || line.starts_with("type:")).count(), 3);
    assert_eq!(note_owner(&text), Some(caption(key).channel()));
    assert_eq!(pending_in_note(&text), ["Ship it"]);
}

#[test]
fn a_lesson_goes_under_the_real_heading_in_the_files_own_style() {
    let ours = block("## Lessons learned");
    let new = "## Lessons learned\n\n- New\n";
    let example = "```\n## Lessons learned\n```\n";
    for (memory, expected) in [
        (
            "\u{feff}## lessons LEARNED\r\n- Old".into(),
            "\u{feff}## lessons LEARNED\r\n- Old\r\n- New\r\n".into(),
        ),
        (
            "## Lessons learned\n### Git\n- Old\n# Next\n".into(),
            "## Lessons learned\n### Git\n- Old\n- New\n\n# Next\n".into(),
        ),
        (format!("{example}{ours}"), format!("{example}\n{new}\n{ours}")),
        (format!("{ours}Mine\n"), format!("{ours}Mine\n\n{new}")),
    ] {
        let taught = with_lessons(
            String::as_bytes(&memory),
            MemoryForm::Markdown,
            &["New".into(), "new!".into()],
        )
        .0;
        assert_eq!(String::from_utf8(taught), Ok(expected));
    }
}

#[test]
fn our_facts_are_told_from_noted_ones_and_from_what_the_agent_appended() {
    use warden_memory::files::ours::{File, take_out};
    let heading = "## Pre-Compaction Snapshot (10:05)\n";
    let appended = "- Open: renew the licence\n";
    let noted = "- Open: call Sam\n- Changed: the port is 7443\n";
    let notes = format!(
        "{heading}- The context of ada dm:sam is YELLOW: 70% used\n- Ran: `ls` ok\n{appended}\n\
         {heading}- Ran: `lookup walrus` ok\n\n{heading}{noted}"
    );
    let (rest, parts) = take_out(notes.as_bytes(), File::DailyNotes("ada"), Some("dm:sam"));
    assert_eq!(
        (String::from_utf8(rest).unwrap(), parts.len()),
        (format!("{appended}\n{heading}{noted}"), 2)
    );
}
