//! Looking at the running turns alone, so that nothing else which we do can hold that up.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;
use warden_core::time::between;
use warden_core::{Problem, Result, Runtime, RuntimeId};

use crate::chat::Subject;
use crate::outbox::Lane;
use crate::pass::Tasks;
use crate::slow::{DAEMON_PATIENCE, OVERDUE, Slow};
use crate::survey::{Scope, fact};
use crate::{Record, Scan, Supervisor, Survey};

impl Supervisor {
    /// Ends each stalled turn and rotates its chat, and ends what a dead gateway left behind. It
    /// waits for all that it starts.
    pub async fn reap(&self) -> Result<Scan> {
        self.ensure_may_act()?;
        let mut tasks = Tasks::new();
        let mut scan = self.reap_in(self.runtimes(), &mut Slow::new(OVERDUE), &mut tasks).await?;
        scan.taken = tasks.join_all().await.into_iter().flatten().collect();
        self.drain_all().await.map(|()| scan)
    }

    pub(crate) async fn keep_reaping(self, mut runtimes: watch::Receiver<Vec<Arc<dyn Runtime>>>) {
        let (mut tasks, settings) = (Tasks::new(), self.settings());
        let mut slow = Slow::new(DAEMON_PATIENCE);
        // A turn that begins now stalls no sooner than the lowest cap.
        let caps = settings.agent_limits.values().chain([&settings.limits]).map(|own| own.stall);
        let longest = caps.filter(|cap| !cap.is_zero()).fold(settings.poll_interval, Duration::min);
        loop {
            while tasks.try_join_next().is_some() {}
            let in_charge_of = runtimes.borrow_and_update().clone();
            let scan = self.reap_in(&in_charge_of, &mut slow, &mut tasks).await;
            // The passes report the same faults, also those of the store.
            let soonest = scan.ok().and_then(|scan| scan.survey.look_again());
            let poll = self.0.rests.until_next_poll(longest);
            let wait = soonest.map_or(poll, |at| between(self.now(), at).min(poll));
            let _ = timeout(wait.max(Duration::from_millis(100)), runtimes.changed()).await;
        }
    }

    async fn reap_in(
        &self,
        runtimes: &[Arc<dyn Runtime>],
        slow: &mut Slow<Survey>,
        tasks: &mut Tasks,
    ) -> Result<Scan> {
        let (mut scan, mut mine, mut locks) = (Scan::default(), Vec::new(), Vec::new());
        for runtime in
            runtimes.iter().filter(|runtime| runtime.can_abort(warden_core::policy::Reason::Stall))
        {
            match self.latch(&**runtime, "reaper").try_take() {
                Ok(Some(lock)) => {
                    mine.push(runtime.clone());
                    locks.push(lock);
                }
                Ok(None) => scan.left_to_others.push(runtime.id().clone()),
                Err(error) => scan.survey.problems.push(Problem::new(None, &error)),
            }
        }
        self.note_the_time(Some(fact::LAST_REAP))?;
        let mut unlockable = std::mem::take(&mut scan.survey.problems);
        scan.survey = self.survey_of(&mine, Scope::Running, slow).await?;
        scan.survey.problems.append(&mut unlockable);
        self.alert_about_fleet(&scan.survey)?;
        self.act_on(&scan.survey, tasks)?;
        for runtime in mine {
            let supervisor = self.clone();
            tasks.spawn(async move {
                let ended = supervisor.end_orphans(&*runtime).await;
                let fault = ended.and(supervisor.drain(Lane::Alerts).await).err()?;
                supervisor.report_fault(None, &fault).ok().and(None)
            });
        }
        Ok(scan)
    }

    /// The processes that a dead gateway left behind and that [`reap`](Self::reap) would end, each as
    /// its runtime, its agent and its id. It acts on nothing.
    #[doc(hidden)]
    pub async fn orphans(&self) -> Result<Vec<(RuntimeId, String, u32)>> {
        let mut all = Vec::new();
        for runtime in self.runtimes() {
            let orphans = self.orphans_of(&**runtime).await?.into_iter();
            all.extend(orphans.map(|(agent, pid)| (runtime.id().clone(), agent, pid)));
        }
        Ok(all)
    }

    async fn orphans_of(&self, runtime: &dyn Runtime) -> Result<Vec<(String, u32)>> {
        let (Some(gateway), settings) = (runtime.gateway(), self.settings()) else {
            return Ok(Vec::new());
        };
        let mut orphans = gateway.orphans().await?;
        orphans.retain(|(agent, _)| settings.covers(agent) && settings.limits_of(agent).reap);
        Ok(orphans)
    }

    async fn end_orphans(&self, runtime: &dyn Runtime) -> Result<()> {
        let Some(gateway) = runtime.gateway() else { return Ok(()) };
        let Some(_alone) = self.latch(runtime, "orphans").try_take()? else { return Ok(()) };
        for (agent, pid) in self.orphans_of(runtime).await? {
            if gateway.end_orphan(pid, self.settings().kill_grace).await? {
                let (about, evidence) = (Subject::Agent(runtime.id(), &agent), outlived(pid));
                tracing::info!("KILL complete{about}: {evidence}");
                let record = Record::new(self.now(), about, "kill", "orphan", &evidence);
                self.store().commit(|changes| changes.record(&record))?;
            }
        }
        Ok(())
    }
}

pub fn outlived(pid: u32) -> String {
    format!("process {pid} outlived its gateway")
}
