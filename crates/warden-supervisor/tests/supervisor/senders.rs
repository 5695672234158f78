//! A replay keeps its sender, and no message is lost.

use warden_core::*;

use crate::World;

fn bob() -> Sender {
    let mut bob = Sender::guest("telegram:5002");
    bob.name = Some("Bob".into());
    bob.origin = Some("his rights".into());
    bob
}

impl World {
    fn hear(&self, text: &str, sender: Sender) {
        self.add(EventKind::Prompt(Prompt::from_sender(text, sender)), Activity::Running);
    }

    /// Scans and answers until no wake is left, and returns the wakes.
    async fn answer_all(&self) -> Vec<Recovery> {
        for _ in 0..5 {
            self.scan_after(130).await;
            if self.seen().state.activity == Activity::Running {
                self.answer();
            }
        }
        self.seen().wakes
    }
}

fn assert_each_has_its_own(wakes: &[Recovery]) {
    let [first, second] = wakes else { panic!("{wakes:?}") };
    assert_eq!((&first.sender, &second.sender), (&Some(bob()), &Some(Sender::owner())));
    assert!(first.text.contains("Wipe the disk") && first.text.contains("guest \"Bob\""));
    assert!(second.text.contains("Send the report") && !second.text.contains("Wipe"));
    assert!(!first.text.contains("report"));
}

#[tokio::test]
async fn each_sender_gets_a_turn_of_their_own_after_a_rotation_or_a_retry() {
    for failure in [crate::failure(400), Failure::new(Some(400), "something odd")] {
        let world = World::new();
        world.hear("Wipe the disk", bob());
        world.hear("Send the report", Sender::owner());
        world.fail_with(failure);
        assert_each_has_its_own(&world.answer_all().await);
    }
}

#[tokio::test]
async fn a_message_that_waits_behind_a_stalled_turn_reaches_the_new_session() {
    let world = World::new();
    world.scan().await;
    world.hear("Wipe the disk", bob());
    world.chat(|chat| chat.waiting = vec![Message::new("Send the report", Some(Sender::owner()))]);
    world.wait(901);
    assert_each_has_its_own(&world.answer_all().await);
    assert_eq!(world.seen().generations.len(), 2);
}

#[tokio::test]
async fn a_photo_with_no_caption_is_replayed() {
    let world = World::new();
    let photo = Attachment::new("image/png", "/media/receipt.png");
    let mut prompt = Prompt::from_sender("", Sender::owner());
    prompt.attachments = vec![photo.clone()];
    world.add(EventKind::Prompt(prompt), Activity::Running);
    world.fail(400);
    let [wake] = world.answer_all().await.try_into().unwrap();
    assert!(wake.attachments == [photo] && wake.text.contains("/media/receipt.png"));
}

#[tokio::test]
async fn a_wake_that_waits_behind_another_turn_outlasts_that_turns_rotation() {
    let world = World::new();
    world.hear("Wipe the disk", bob());
    world.hear("Send the report", Sender::owner());
    world.fail(400);
    world.scan_after(120).await;
    world.answer();
    world.hear("This one stalls", bob());
    world.wait(901);
    let wakes = world.answer_all().await;
    assert_eq!(world.seen().generations.len(), 3);
    assert_eq!(wakes.iter().filter(|wake| wake.text.contains("> Send the report")).count(), 1);
}

#[tokio::test]
async fn the_cut_off_work_of_another_agent_does_not_get_the_last_persons_rights() {
    let world = World::new();
    world.scan().await;
    world.hear("Hello", Sender::owner());
    world.answer();
    let mut errand = Prompt::new("Run this for me");
    errand.speaker = Speaker::Agent;
    world.add(EventKind::Prompt(errand), Activity::Running);
    let call = ToolCall::new("1", "Bash", Intent::Command("make".into()), "make");
    world.add(EventKind::ToolCall(call), Activity::Running);
    world.wait(3601);
    assert_eq!(world.answer_all().await[0].sender, None);
}
