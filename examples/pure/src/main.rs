//! From a Claude Code transcript to a verdict and a handoff, with no async runtime, store or clock:
//! `cargo run -p example-pure [TRANSCRIPT]`.

use warden_core::policy::{Evidence, Limits, decide};
use warden_core::{Activity, Mark, SessionKey, SessionState, Vitals, time};
use warden_extract::{Redacting, claude, jsonl};
use warden_memory::{Ending, Handoff, Observed};

const SAMPLE: &str = r#"
{"type":"user","timestamp":"2026-12-25T10:00:00Z","message":{"content":"Never log API_KEY=sk-made-up-0123456789. Fix the cart."}}
{"type":"assistant","timestamp":"2026-12-25T10:00:09Z","message":{"id":"m1","stop_reason":"end_turn","content":"The cart is fixed.","usage":{"input_tokens":171000}}}
"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let transcript = std::env::args().nth(1).map_or(Ok(SAMPLE.into()), std::fs::read)?;
    let mut events = Vec::new();
    jsonl::read_all(&transcript[..], &claude::Transcript, &mut Redacting(&mut events))?;
    let mut vitals = Vitals::default();
    let mut observed = Observed::default();
    for event in &events {
        vitals.add(event);
        observed.add(event);
    }

    let ended = vitals.last_progress.ok_or("the transcript holds no messages")?;
    let key = SessionKey::new("me", "this transcript");
    let mut state = SessionState::new(key, Mark::new("first", "all"), Activity::Idle, ended);
    state.context_window = Some(200_000);
    let evidence = Evidence::new(&state, &vitals, ended);
    let limits = Limits::default();
    let verdict = decide(&evidence, &limits, time::after(ended, limits.idle)).verdict;
    println!("{}: {verdict:?}\n", evidence.fill().level(&limits));

    let ending = observed.unfinished().map_or(Ending::Finished, Ending::CutOff);
    print!("{}", Handoff::build(&observed, None, ending).render(2000));
    Ok(())
}
