//! What stays in the store as chats come and go.

use std::collections::BTreeMap;

use rusqlite::Connection;
use warden_core::testing::FakeRuntime;
use warden_core::*;

use crate::{DAY, World};

impl World {
    fn rows(&self) -> BTreeMap<String, u32> {
        let store = Connection::open(self.home.join("state/warden.sqlite")).unwrap();
        let mut tables =
            store.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").unwrap();
        let count = |row: &rusqlite::Row<'_>| {
            let table: String = row.get(0)?;
            let rows =
                store.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0));
            Ok((table, rows?))
        };
        tables.query_map([], count).unwrap().map(Result::unwrap).collect()
    }

    async fn clean_up_after(&self, days: i64) -> Vec<String> {
        self.wait(days * DAY);
        self.builder().build().unwrap().clean_up(false).await.unwrap()
    }

    /// A chat that fails, is rotated and woken, and answers.
    async fn live_a_little(&self) {
        self.ask("Always sign as Scout.");
        self.fail(500);
        self.scan_after(600).await;
        self.answer();
        self.scan_after(600).await;
    }
}

#[tokio::test]
async fn no_table_grows_once_the_retentions_have_passed() {
    let mut world = World::new().with_model(&[Some(crate::SUMMARY)]);
    let mut sizes = Vec::new();
    for round in 0..30 {
        // The runtime drops its chat, and has another.
        world.runtime = FakeRuntime::default();
        world.key.channel = format!("chat:{round}");
        world.open(&world.key);
        world.live_a_little().await;
        assert_eq!(world.seen().wakes.len(), 1);
        assert_eq!(world.rows()["rotations"], 0, "a rotation that is over leaves the journal");
        world.clean_up_after(20).await;
        sizes.push(world.rows());
    }
    assert!(sizes[5]["history"] < sizes[25]["history"]);
    assert_eq!(sizes[25], sizes[29]);
}

/// Lists nothing, in one of the three ways in which that can go wrong.
struct Faulty(RuntimeId, &'static str);

#[async_trait]
impl Runtime for Faulty {
    fn id(&self) -> &RuntimeId {
        &self.0
    }

    async fn list_sessions(&self) -> Result<Listing> {
        let error = Error::new(ErrorKind::Io, "no");
        let mut listing = Listing::default();
        match self.1 {
            "fails" => return Err(error),
            "hangs" => std::future::pending().await,
            _ => listing.problems.push(Problem::new(None, &error)),
        }
        Ok(listing)
    }

    async fn read_state(&self, _: &SessionKey) -> Result<SessionState> {
        unreachable!()
    }
}

#[tokio::test]
async fn a_chat_is_forgotten_only_after_thirty_days_of_being_surely_gone() {
    let mut world = World::new();
    world.live_a_little().await;
    let stored = |world: &World| [world.rows()["chats"], world.rows()["readings"]];
    let own = world.runtime.clone();
    for (is_listed, days) in
        [(true, 100), (true, 100), (false, 1), (true, 29), (false, 29), (false, 29)]
    {
        world.runtime = if is_listed { own.clone() } else { FakeRuntime::default() };
        world.clean_up_after(days).await;
        assert_eq!(stored(&world), [1, 1]);
    }
    world.wait(2 * DAY);
    tokio::time::pause();
    for fault in ["fails", "hangs", "has a problem"] {
        let faulty = Faulty(world.runtime.id().clone(), fault);
        let now = world.now();
        let store = warden_supervisor::Storage::Folder(world.home.join("state"));
        let supervisor = warden_supervisor::Supervisor::builder().store(store).clock(move || now);
        let supervisor = supervisor.runtime(faulty).build().unwrap();
        assert_eq!(supervisor.clean_up(false).await.unwrap(), [""; 0], "{fault}");
    }
    let foreseen = world.builder().build().unwrap().clean_up(true).await.unwrap();
    assert_eq!(foreseen, ["delete our copies of 1 chats that have been gone for 30 days"]);
    assert_eq!((stored(&world), world.clean_up_after(0).await), ([1, 1], foreseen));
    assert_eq!(stored(&world), [0, 0]);
}
