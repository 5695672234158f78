//! The stall reaper, which ends stalled turns and orphaned processes. It looks only at running
//! turns, in a loop of its own, so that no other work can delay it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;
use warden_core::time::between;
use warden_core::{Problem, Result, Runtime, RuntimeId};

use super::Loops;
use super::pass::{Scan, Tasks};
use crate::base::store::ActionKind;
use crate::base::{Record, Subject, keys};
use crate::polling::{BackgroundTasks, DAEMON_PATIENCE, OVERDUE};
use crate::surveyor::{Scope, Survey};

/// A process that has outlived its gateway.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Orphan {
    /// The runtime whose gateway started the process.
    pub runtime: RuntimeId,
    /// The agent that the process worked for.
    pub agent: String,
    /// The process id.
    pub pid: u32,
}

impl Loops {
    /// Runs the stall reaper once, and waits for the work that it starts. Implements
    /// `Supervisor::reap`.
    pub async fn reap(&self) -> Result<Scan> {
        self.base.ensure_may_act()?;
        let mut tasks = Tasks::new();
        let mut scan = self
            .reap_in(self.base.runtimes(), &mut BackgroundTasks::new(OVERDUE), &mut tasks)
            .await?;
        scan.taken = tasks.join_all().await.into_iter().flatten().collect();
        self.flush_all().await.map(|()| scan)
    }

    pub(super) async fn keep_reaping(self, mut runtimes: watch::Receiver<Vec<Arc<dyn Runtime>>>) {
        let mut tasks = Tasks::new();
        let settings = self.base.settings();
        let mut slow = BackgroundTasks::new(DAEMON_PATIENCE);
        // A turn that begins now cannot stall sooner than the lowest stall limit, so never wait
        // longer than that.
        let caps = settings.agent_limits.values().chain([&settings.limits]).map(|own| own.stall);
        let longest = caps.filter(|cap| !cap.is_zero()).fold(settings.poll_interval, Duration::min);
        loop {
            while tasks.try_join_next().is_some() {}
            let in_charge_of = runtimes.borrow_and_update().clone();
            let scan = self.reap_in(&in_charge_of, &mut slow, &mut tasks).await;
            // Errors are ignored here, because the passes report the same ones, including those of
            // the store.
            let soonest = scan.ok().and_then(|scan| scan.survey.look_again());
            let poll = self.polling.until_next_poll(longest);
            let wait = soonest.map_or(poll, |at| between(self.base.now(), at).min(poll));
            let _ = timeout(wait.max(Duration::from_millis(100)), runtimes.changed()).await;
        }
    }

    async fn reap_in(
        &self,
        runtimes: &[Arc<dyn Runtime>],
        slow: &mut BackgroundTasks<Survey>,
        tasks: &mut Tasks,
    ) -> Result<Scan> {
        let mut scan = Scan::default();
        let mut mine = Vec::new();
        let mut locks = Vec::new();
        for runtime in
            runtimes.iter().filter(|runtime| runtime.can_abort(warden_core::policy::Reason::Stall))
        {
            match self.base.runtime_lock(&**runtime, "reaper").try_take() {
                Ok(Some(lock)) => {
                    mine.push(runtime.clone());
                    locks.push(lock);
                }
                Ok(None) => scan.left_to_others.push(runtime.id().clone()),
                Err(error) => scan.survey.problems.push(Problem::new(None, &error)),
            }
        }
        self.base.note_the_time(Some(keys::LAST_REAP))?;
        let mut unlockable = std::mem::take(&mut scan.survey.problems);
        scan.survey = self.surveyor.survey_of(&mine, Scope::Running, slow).await?;
        scan.survey.problems.append(&mut unlockable);
        self.alert_about_fleet(&scan.survey)?;
        self.act_on(&scan.survey, tasks)?;
        for runtime in mine {
            let this = self.clone();
            tasks.spawn(async move {
                let ended = this.end_orphans(&*runtime).await;
                let fault = ended.and(this.alerts.flush().await).err()?;
                this.alerts.report_fault(None, &fault).ok().and(None)
            });
        }
        Ok(scan)
    }

    /// Lists the processes that outlived their gateway and that the reaper would end. Implements
    /// `Supervisor::orphans`.
    pub async fn orphans(&self) -> Result<Vec<Orphan>> {
        let mut all = Vec::new();
        for runtime in self.base.runtimes() {
            let orphans = self.orphans_of(&**runtime).await?.into_iter();
            all.extend(orphans.map(|(agent, pid)| Orphan {
                runtime: runtime.id().clone(),
                agent,
                pid,
            }));
        }
        Ok(all)
    }

    async fn orphans_of(&self, runtime: &dyn Runtime) -> Result<Vec<(String, u32)>> {
        let (Some(gateway), settings) = (runtime.gateway(), self.base.settings()) else {
            return Ok(Vec::new());
        };
        let mut orphans = gateway.orphans().await?;
        orphans.retain(|(agent, _)| settings.covers(agent) && settings.limits_of(agent).reap);
        Ok(orphans)
    }

    async fn end_orphans(&self, runtime: &dyn Runtime) -> Result<()> {
        let Some(gateway) = runtime.gateway() else { return Ok(()) };
        let Some(_alone) = self.base.runtime_lock(runtime, "orphans").try_take()? else {
            return Ok(());
        };
        for (agent, pid) in self.orphans_of(runtime).await? {
            if gateway.end_orphan(pid, self.base.settings().kill_grace).await? {
                let about = Subject::Agent(runtime.id(), &agent);
                let evidence = outlived(pid);
                tracing::info!("KILL complete{about}: {evidence}");
                let record =
                    Record::new(self.base.now(), about, ActionKind::Kill, "orphan", &evidence);
                self.base.store().commit(|changes| changes.record(&record))?;
            }
        }
        Ok(())
    }
}

/// The evidence text for ending the orphaned process `pid`.
pub fn outlived(pid: u32) -> String {
    format!("process {pid} outlived its gateway")
}
