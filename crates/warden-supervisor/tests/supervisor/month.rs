//! A month of a fleet, with the incidents of the bash tool's production played in.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use warden_core::testing::FakeChat;
use warden_core::*;
use warden_supervisor::{Record, Storage, Timing};

use crate::World;
use crate::notices::Pager;
use crate::upkeep::Counted;

const TICK: i64 = 1800;
const TICKS: i64 = 30 * 48;
const FAULTY: usize = 30;
/// The supervisor is out of cron for these two days.
const DOWNTIME: std::ops::Range<i64> = 20 * 48..22 * 48;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Bloat,
    Failure,
    Limit,
    Zombie,
    Stall,
    DeafStall,
    FrozenGateway,
    Loop,
    /// The message breaks every session that it reaches.
    Poison,
    /// A change to the runtime's flags breaks every wake.
    BrokenWakes,
    /// The woken agent works for 90 minutes.
    LongWake,
    WhileDown,
}

const FAULTS: [Fault; 11] = {
    use Fault::*;
    [
        Bloat,
        Failure,
        Limit,
        Zombie,
        Stall,
        DeafStall,
        FrozenGateway,
        Loop,
        Poison,
        BrokenWakes,
        LongWake,
    ]
};

struct Actor<'a>(&'a mut FakeChat, Timestamp);

impl Actor<'_> {
    fn did(&mut self, seconds_ago: u64, kind: EventKind, activity: Activity) {
        self.0.add(self.1 - std::time::Duration::from_secs(seconds_ago), kind, activity);
    }

    fn ask(&mut self, ago: u64, prompt: Prompt) {
        self.did(ago, EventKind::Prompt(prompt), Activity::Running);
    }

    fn answer(&mut self) {
        self.did(0, EventKind::Reply(Reply::new("Done.", true)), Activity::Idle);
    }

    fn call(&mut self, ago: u64, command: &str, returns: bool) {
        let id = self.0.generations.last().unwrap().len().to_string();
        let call = ToolCall::new(&id, "Bash", Intent::Command(command.into()), command);
        self.did(ago, EventKind::ToolCall(call), Activity::Running);
        if returns {
            self.did(
                ago,
                EventKind::ToolResult(ToolResult::new(&id, true, "no")),
                Activity::Running,
            );
        }
    }

    fn fail(&mut self, ago: u64, status: u16) {
        let failure = crate::failure(status);
        self.did(ago, EventKind::ApiError(failure.clone()), Activity::Failed(failure));
    }

    fn live_healthily(&mut self, number: usize, tick: i64, dice: &mut fastrand::Rng) {
        let phase = (tick + number as i64 * 7) % 96;
        match (number % 10, phase) {
            // At rest its process is gone, and heartbeats keep its time fresh.
            (0, 0) | (1..=3, 0) => self.ask(60, Prompt::new("A long job")),
            (0, 1) | (1, 2) | (2 | 3, 8) => self.answer(),
            (0, _) => (self.0.state.process, self.0.state.updated_at) = (Liveness::Gone, self.1),
            (1, 1) => self.call(1700, "make world", false),
            // The stored id is dead while a new turn runs.
            (2, 1..8) => {
                self.call(30, &format!("step {tick}"), true);
                self.0.state.process = Liveness::Gone;
            }
            (3, 1..8) => {
                self.call(30, &format!("errand {tick}"), true);
                self.0
                    .generations
                    .last_mut()
                    .unwrap()
                    .iter_mut()
                    .rev()
                    .take(2)
                    .for_each(|event| event.in_subagent = true);
            }
            // An hourly heartbeat runs one fixed command.
            (4, _) if number < 20 && tick < 200 && tick % 2 == 0 => {
                self.ask(20, Prompt::system("heartbeat"));
                self.call(10, "check mail", true);
            }
            (4, _) if self.0.state.activity == Activity::Running => self.answer(),
            (5, 0) => {
                self.0.state.personal = true;
                self.ask(1500, Prompt::new("A person's own, which hangs"));
            }
            (6, 0) => {
                self.0.state.declared = false;
                self.ask(900, Prompt::new("For a retired agent"));
                self.fail(800, 400);
            }
            (7.., _) if dice.u8(..100) == 0 => {
                self.ask(60, Prompt::new("A question"));
                self.answer();
            }
            _ => {}
        }
    }

    fn suffer(&mut self, fault: Fault, message: &str) {
        let is_quiet =
            matches!(fault, Fault::Stall | Fault::DeafStall | Fault::FrozenGateway | Fault::Zombie);
        self.ask(if is_quiet { 1801 } else { 300 }, Prompt::new(message));
        self.0.state.process =
            if fault == Fault::Zombie { Liveness::Gone } else { Liveness::Alive(77) };
        self.0.ignores_abort = fault == Fault::DeafStall;
        self.0.records_wakes = true;
        match fault {
            _ if is_quiet => {}
            Fault::Bloat => {
                self.answer();
                self.0.state.context_tokens = Some(3_000_000);
            }
            Fault::Loop => (0..6).for_each(|_| self.call(10, "retry", true)),
            _ => self.fail(200, if fault == Fault::Limit { 429 } else { 400 }),
        }
    }

    /// What becomes of a wake, `ticks` after the fault.
    fn carry_on(&mut self, fault: Fault, ticks: i64) {
        let is_woken =
            self.0.generations.last().unwrap().iter().rev().find_map(|event| match &event.kind {
                EventKind::Prompt(prompt) => Some(matches!(prompt.speaker, Speaker::Warden(_))),
                _ => None,
            });
        match fault {
            _ if is_woken != Some(true) || self.0.state.activity != Activity::Running => {}
            Fault::Poison => self.fail(200, 400),
            Fault::Limit if ticks < 3 => self.fail(200, 429),
            Fault::LongWake if ticks <= 3 => self.call(30, &format!("step {ticks}"), true),
            _ => self.answer(),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_healthy_session_is_touched_no_wake_loops_and_every_fault_is_mended_or_alerted() {
    let mut world = World::new().with_model(&[Some("I'm sorry, I cannot help with that.")]);
    world.settings.limits.enforce = true;
    let pager = Pager::default();
    let daily = Counted::new("daily", Timing::Daily(3, 30));
    let is_wake_broken = std::sync::Arc::new(std::sync::Mutex::new(None::<SessionKey>));
    let broken = is_wake_broken.clone();
    let runtime = world.runtime.clone();
    let builder = world.builder().store(Storage::Memory).notifier(pager.clone()).job(daily.clone());
    let supervisor = builder.on_step(move |step, _| {
        for key in
            broken.lock().unwrap().iter().filter(|_| step == warden_supervisor::Step::Recover)
        {
            runtime.chat(key, |chat| {
                chat.outage = Some(Error::new(ErrorKind::Refused, "unknown flag"))
            });
        }
    });
    let supervisor = supervisor.build().unwrap();
    let key = |kind: &str, number: usize| {
        SessionKey::new(format!("{kind}{}", number % 8), format!("{kind}{number}"))
    };
    let mut dice = fastrand::Rng::with_seed(5);
    let mut planted = Vec::new();
    let mut latest = HashMap::new();

    let healthy_chats = std::env::var("HEALTHY_CHATS").map_or(20, |count| count.parse().unwrap());
    for tick in 0..TICKS {
        world.clock.fetch_add(TICK, Ordering::SeqCst);
        for number in 0..healthy_chats {
            let live = |chat: &mut FakeChat| {
                Actor(chat, world.now()).live_healthily(number, tick, &mut dice)
            };
            world.runtime.chat(&key("healthy", number), live);
        }
        for (key, (fault, since)) in &latest {
            world.runtime.chat(key, |chat| Actor(chat, world.now()).carry_on(*fault, tick - since));
        }
        let is_due = tick % 20 == 10
            && tick < TICKS - 20
            && !(DOWNTIME.start - 20..DOWNTIME.end).contains(&tick);
        if is_due || tick == DOWNTIME.start + 1 {
            let fault =
                if is_due { FAULTS[planted.len() % FAULTS.len()] } else { Fault::WhileDown };
            let key = key("faulty", planted.len() % FAULTY);
            let message = format!("Parcel {}?", planted.len());
            world.runtime.chat(&key, |chat| {
                // Someone has written there since its last fault, and has had an answer.
                chat.outage = None;
                let mut actor = Actor(chat, world.now() - std::time::Duration::from_secs(1802));
                actor.ask(1, Prompt::new("Are you there?"));
                actor.answer();
                Actor(chat, world.now()).suffer(fault, &message);
            });
            if fault == Fault::FrozenGateway {
                world.runtime.with_gateway(|gateway| gateway.pulse = Pulse::Silent(None));
            }
            *is_wake_broken.lock().unwrap() = (fault == Fault::BrokenWakes).then(|| key.clone());
            latest.insert(key.clone(), (fault, tick));
            planted.push((fault, key, message, world.now()));
        }
        if !DOWNTIME.contains(&tick) {
            supervisor.scan().await.unwrap();
            supervisor.run_due_jobs().await.unwrap();
        }
    }

    let history = supervisor.history(None, u32::MAX).unwrap();
    let touched: Vec<_> = history
        .iter()
        .filter(|record| record.agent.as_ref().is_none_or(|agent| !agent.starts_with("faulty")))
        .collect();
    assert_eq!(touched, [&history[0]; 0]);
    for (fault, key, message, at) in &planted {
        let is_its = |record: &&Record| {
            record.channel.as_ref() == Some(&key.channel)
                && (0..3 * 86_400).contains(&record.at.duration_since(*at).as_secs())
        };
        let deeds: Vec<_> = history
            .iter()
            .rev()
            .filter(is_its)
            .map(|record| format!("{} {}", record.action, record.reason))
            .collect();
        let (expected, wakes) = expected(*fault);
        assert_eq!(deeds.join(", "), expected, "{fault:?} at {at}");
        let sent = world.runtime.chat(key, |chat| chat.wakes.clone());
        let own: Vec<_> = sent.iter().filter(|wake| wake.text.contains(message)).collect();
        assert!(
            own.len() == wakes && own.iter().all(|wake| wake.text.starts_with("INCOMPLETE:")),
            "{fault:?}: {own:?}"
        );
    }
    let count = |fault| planted.iter().filter(|plant| plant.0 == fault).count();
    assert!(FAULTS.iter().all(|fault| count(*fault) >= 5) && count(Fault::WhileDown) == 1);
    assert_eq!(
        world.runtime.with_gateway(|gateway| gateway.restarts),
        count(Fault::FrozenGateway) as u64
    );
    let alerts = history.iter().filter(|record| record.action == "alert").count();
    assert_eq!(
        pager.0.lock().unwrap().got.iter().filter(|alert| alert.cause != "recovery").count(),
        alerts
    );
    let handoff = world.runtime.chat(&planted[0].1, |chat| chat.current.clone()).unwrap();
    assert!(handoff.contains("Parcel") && !handoff.contains("sorry"), "{handoff}");
    assert_eq!(daily.runs(), 29, "two missed days are made up for once");
}

/// What the history must show of a fault, and how many wakes may quote its message.
fn expected(fault: Fault) -> (&'static str, usize) {
    match fault {
        Fault::Bloat => ("rotate tokens", 0),
        Fault::Failure | Fault::LongWake => ("rotate failed, wake unanswered", 1),
        Fault::Limit => ("alert outside, wake unanswered, wake unanswered, alert all-clear", 2),
        Fault::Zombie => ("rotate zombie, wake unanswered", 1),
        Fault::Stall => ("abort stall, rotate stall, wake unanswered", 1),
        Fault::DeafStall => ("kill stall, rotate stall, wake unanswered", 1),
        Fault::FrozenGateway => {
            ("kill stall, restart stall, alert restart, rotate stall, wake unanswered", 1)
        }
        Fault::Loop => ("alert loop, abort loop, rotate loop, wake unanswered", 1),
        Fault::Poison => ("rotate failed, wake unanswered, alert poison, rotate failed", 1),
        Fault::BrokenWakes => ("rotate failed, alert unanswered", 0),
        Fault::WhileDown => ("alert unanswered", 0),
    }
}
