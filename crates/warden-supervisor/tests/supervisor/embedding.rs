use warden_core::policy::{Gate, Level, Verdict};
use warden_supervisor::{Deed, Outcome};
use warden_tests::files_under;

use crate::*;

#[tokio::test]
async fn with_a_store_in_memory_a_rotation_touches_no_file_and_is_streamed() {
    let world = World::new().with_model(&[Some(SUMMARY)]);
    world.chat(|chat| (chat.layout.workspace, chat.layout.notes) = (None, None));
    world.bloat("Map the caves");
    let supervisor = world.builder().store(Storage::Memory).build().unwrap();
    let mut happenings = supervisor.subscribe();
    let (one, other) = tokio::join!(supervisor.scan(), supervisor.scan());
    let taken: Vec<_> = [one, other].into_iter().flat_map(|scan| scan.unwrap().taken).collect();
    assert!(matches!(&taken[..], [taken] if matches!(taken.outcome, Outcome::Rotated(None))));
    assert!(world.shown().contains("mapping the caves") && !world.shown().contains("Archived"));
    assert!(files_under(world.home.path()).is_empty());

    let recorded = supervisor.history(None, 9).unwrap();
    drop(supervisor);
    assert_eq!(Vec::from_iter(happenings.next().await), recorded);
    assert_eq!((happenings.next().await, happenings.missed()), (None, 0));
}

#[tokio::test]
async fn a_veto_holds_each_deed_back_for_as_long_as_it_stands() {
    let mut world = World::new();
    world.settings.restart_gateway = true;
    world.ask("Where is my parcel?");
    world.fail(400);
    world.wait(600);
    let forbidden = Arc::new(Mutex::new(vec![Deed::Restart, Deed::Wake, Deed::Rotate]));
    let asked = forbidden.clone();
    let supervisor =
        world.builder().veto(move |proposal| asked.lock().unwrap().contains(&proposal.deed));
    let supervisor = supervisor.build().unwrap();

    let held = supervisor.scan().await.unwrap().survey.chats.remove(0);
    assert!(matches!(held.decision.verdict, Verdict::Hold(Gate::Vetoed, _)));
    let manual = supervisor.rotate(&held.runtime, &world.key, "").await.unwrap();
    assert!(matches!(manual, Outcome::Held(Gate::Vetoed)) && world.history().is_empty());
    for history in [&["rotate failed"][..], &["rotate failed", "wake unanswered"]] {
        forbidden.lock().unwrap().pop();
        supervisor.scan().await.unwrap();
        assert_eq!(world.history(), history);
    }
}

#[tokio::test]
async fn events_in_memory_make_a_handoff_with_a_summary_and_no_secret() {
    let world = World::new().with_model(&[Some(SUMMARY)]);
    let supervisor = world.builder().build().unwrap();
    let prompt = Prompt::new("Never log API_KEY=made-up-secret-123. Is it done?");
    let first = supervisor.handoff_from([Event::new(None, EventKind::Prompt(prompt))], None).await;
    let text = supervisor.handoff_from([], Some(&first)).await.render_full();
    assert!(
        ["INCOMPLETE", "Never log", "mapping the caves"].iter().all(|part| text.contains(part)),
        "{text}"
    );
    assert!(!(text + &world.asked().concat()).contains("made-up-secret"));
}

#[test]
fn two_runtimes_cannot_share_an_id() {
    let error = World::new().builder().runtime(FakeRuntime::default()).build().err().unwrap();
    assert_eq!(error.to_string(), "two runtimes have the id fake");
}

/// A runtime that has no history, and that may have to restart its gateway to reset a chat.
struct Bare(FakeRuntime, bool);

#[async_trait]
impl Runtime for Bare {
    fn id(&self) -> &RuntimeId {
        self.0.id()
    }

    async fn list_sessions(&self) -> Result<Listing> {
        self.0.list_sessions().await
    }

    async fn read_state(&self, session: &SessionKey) -> Result<SessionState> {
        self.0.read_state(session).await
    }

    fn control(&self) -> Option<&dyn Control> {
        Some(self)
    }
}

#[async_trait]
impl Control for Bare {
    async fn reset(&self, session: &SessionKey, expected: &Mark) -> Result<Reset> {
        self.0.reset(session, expected).await
    }

    async fn reset_restarts_gateway(&self) -> bool {
        self.1
    }
}

fn on_bare_runtime(world: &World, restarts: bool) -> Supervisor {
    let clock = world.clock.clone();
    let runtime = Bare(world.runtime.clone(), restarts);
    let builder = Supervisor::builder().runtime(runtime).settings(world.settings.clone());
    builder
        .clock(move || Timestamp::from_second(clock.load(Ordering::SeqCst)).unwrap())
        .build()
        .unwrap()
}

#[tokio::test]
async fn a_fall_counts_as_a_compaction_only_where_there_is_no_history() {
    let world = World::new();
    for (supervisor, expected) in [
        (on_bare_runtime(&world, false), (1, Level::Yellow)),
        (world.builder().build().unwrap(), (0, Level::Green)),
    ] {
        for tokens in [450, 100, 90] {
            world.answer();
            world.chat(|chat| {
                (chat.state.context_tokens, chat.state.context_window) = (Some(tokens), Some(1000))
            });
            supervisor.scan().await.unwrap();
        }
        let chat = supervisor.survey().await.unwrap().chats.remove(0);
        assert_eq!((chat.compactions, chat.level), expected);
    }
}

#[tokio::test]
async fn resets_that_restart_the_gateway_are_spaced_out() {
    let mut world = World::new();
    world.settings.limits.cooldown = Duration::ZERO;
    world.settings.restart_cooldown = Duration::from_secs(1000);
    let supervisor = on_bare_runtime(&world, true);
    for generations in [2, 2, 3] {
        world.bloat("Go on");
        supervisor.scan().await.unwrap();
        assert_eq!(world.seen().generations.len(), generations);
    }
}

#[tokio::test]
async fn a_subscriber_gets_a_record_with_its_secrets_masked() {
    let supervisor = World::new().builder().store(Storage::Memory).build().unwrap();
    let mut happenings = supervisor.subscribe();
    let key = format!("sk-ant-{}", "a1".repeat(30));
    supervisor.record((supervisor.runtimes()[0].id(), "scout"), "lesson", &key, &key).unwrap();
    let streamed = happenings.next().await.unwrap();
    assert!(!format!("{streamed:?}").contains(&key), "{streamed:?}");
    assert_eq!(supervisor.history(None, 9).unwrap(), [streamed]);
}
