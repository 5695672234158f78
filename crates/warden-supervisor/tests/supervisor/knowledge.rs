use std::sync::{Arc, Mutex};

use warden_core::*;

use crate::World;

/// A store in which every page fits every query.
#[derive(Clone, Default)]
struct Shelf {
    pages: Arc<Mutex<Vec<Page>>>,
    is_down: bool,
}

#[async_trait]
impl Knowledge for Shelf {
    async fn put(&self, page: &Page) -> Result<()> {
        if self.is_down {
            return Err(Error::new(ErrorKind::Unavailable, "it is down"));
        }
        self.pages.lock().unwrap().push(page.clone());
        Ok(())
    }

    async fn search(&self, _query: &str, tag: Option<&str>, _limit: usize) -> Result<Vec<Page>> {
        let mut pages = self.pages.lock().unwrap().clone();
        pages.retain(|page| tag.is_none_or(|tag| page.tags.iter().any(|own| own == tag)));
        Ok(pages)
    }
}

#[tokio::test]
async fn a_recovery_is_told_of_its_own_past_and_of_other_chats_only_where_handoffs_are_shared() {
    for is_shared in [false, true] {
        let mut world = World::new();
        let shelf = Shelf::default();
        world.settings.share_handoffs = is_shared;
        let supervisor = world.builder().knowledge(shelf.clone()).build().unwrap();
        let own = supervisor.runtimes()[0].id().clone();
        for (runtime, agent, body) in [
            (&own, "scout", "A LESSON"),
            (&own, "scout", "ANOTHER CHAT"),
            (&own, "spy", "A STRANGER"),
            (&RuntimeId::new("other"), "scout", "A STRANGER'S LESSON"),
        ] {
            let tags = [Page::agents_tag(runtime, agent), Page::lessons_tag(runtime, agent)];
            let tags = [&*tags[0], &*tags[usize::from(body.ends_with("LESSON"))]];
            shelf.put(&Page::new(&[body], "x", "", body).by(agent).tagged(&tags)).await.unwrap();
        }
        world.bloat("Map the caves");
        supervisor.scan().await.unwrap();
        let rotation = shelf
            .pages
            .lock()
            .unwrap()
            .iter()
            .find(|page| page.tags.contains(&"rotation".into()))
            .cloned()
            .unwrap();
        assert!(rotation.body.contains("Map the caves"));

        world.ask("Where is the exit?");
        world.fail(400);
        world.wait(700);
        supervisor.scan().await.unwrap();
        let wake = &world.seen().wakes[0].text;
        let is_told = [&rotation.slug, "A LESSON", "ANOTHER CHAT", "A STRANGER"]
            .map(|words| wake.contains(words));
        assert_eq!(is_told, [true, true, is_shared, false], "{wake}");
    }
}

#[tokio::test]
async fn only_the_newest_text_of_a_page_waits_for_a_store_that_is_down() {
    let world = World::new();
    let shelf = Shelf::default();
    let down = world.builder().knowledge(Shelf { is_down: true, ..shelf.clone() }).build().unwrap();
    for (slug, body) in [("a", "old"), ("a-b", "other"), ("a", "new TOKEN=abcdefgh12345678")] {
        down.queue_page(&Page::new(&[slug], "x", "", body)).unwrap();
        down.deliver_pages().await.unwrap();
    }
    assert_eq!(down.condition().unwrap().stalled_stores.len(), 1);
    world.wait(15);
    world.builder().knowledge(shelf.clone()).build().unwrap().scan().await.unwrap();
    let bodies: Vec<_> = shelf.pages.lock().unwrap().iter().map(|page| page.body.clone()).collect();
    assert_eq!(bodies, ["other", "new TOKEN=[REDACTED]"]);
    assert!(down.condition().unwrap().stalled_stores.is_empty());
}
